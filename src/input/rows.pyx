# This module reads X without copying it whole. Any common dtype and layout is converted to float64 a tile at a time,
# where a tile is a few rows that fit in the cache. core/tiles.pxd has the sizes and the `Column` and `Row` records.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t, uintptr_t

from cgnb._runtime cimport loops
from cgnb._runtime.jobs cimport DONE, OUT_OF_MEMORY, Job
from cgnb._runtime.layouts cimport SPAN_ENTRIES, Span
from cgnb._runtime.memory cimport Owner, calloc, doubles, free
from cgnb._runtime.prefetching cimport LOAD_STEPS, Prefetcher, fetch, idle_prefetcher, next_column, prefetch
from cgnb._runtime.tiles cimport CODED, GROUP, LINE, REAL, SIGNED, TILE, UNSIGNED, Column, Row, ceil_div, round_up

cdef enum:
    # A sparse row is read in runs of this many entries. Most short texts take one, so the branches are predictable.
    ENTRY_RUN = 32
    # This many cache lines of an upcoming row's values are prefetched, which covers most short texts.
    PREFETCHED_LINES = 8
    # A block of the search for duplicates has about this many entries, or as many as the matrix has columns.
    SEARCH_ENTRIES = 131072


cdef bint describe(cnp.ndarray array, int axis, Column* column) noexcept:
    """Fill `column` with the array's address, type and step along that axis. Return whether `widen` can read it."""
    cdef int size = cnp.PyArray_ITEMSIZE(array)
    if cnp.PyArray_ISFLOAT(array) and (size == 4 or size == 8):
        column.kind = REAL + size
    elif cnp.PyArray_ISSIGNED(array):
        column.kind = SIGNED + size
    elif cnp.PyArray_ISUNSIGNED(array) or cnp.PyArray_TYPE(array) == cnp.NPY_BOOL:
        column.kind = UNSIGNED + size
    else:
        return False
    column.data = cnp.PyArray_BYTES(array)
    column.step = cnp.PyArray_STRIDE(array, axis)
    return cnp.PyArray_ISBEHAVED_RO(array)


cdef Py_ssize_t describe_column(source, Column* column) except -1:
    """Fill `column` from a 1-D array, or from a pair of codes and their numbers, and return its length."""
    array, meanings = source if type(source) is tuple else (source, None)
    if not isinstance(array, cnp.ndarray) or array.ndim != 1 or not describe(array, 0, column):
        raise TypeError("expected a readable column")
    if meanings is not None:
        if column.kind != SIGNED + 4 or column.step != 4 or len(meanings) == 0:
            raise TypeError("expected contiguous int32 codes")
        column.kind, column.last, column.meanings = CODED, len(meanings) - 1, doubles(meanings, len(meanings))
    return len(array)


def readable(cnp.ndarray array not None) -> bool:
    """Return whether the compiled code can read this array in place."""
    cdef Column column
    return describe(array, 0, &column)


cdef class Rows(Owner):
    """This is the base of the tables of numbers, with shape (n_rows, n_cols). Subclasses know the layout."""

    cdef bint copy_row(self, Py_ssize_t i, Row* out) noexcept nogil:
        """Copy row i to `out`, whose buffers hold n_cols items. Return False if the table is malformed there."""
        return False


@cython.final
cdef class Dense(Rows):
    """This is a dense table, made from a 2-D array or from a list of its columns.

    Each column in a list is a 1-D array, or a pair of int32 codes and the numbers that they stand for. Tiles are padded
    to whole SIMD vectors with whatever lies beside them, and the padding's results are never used.
    """

    def __cinit__(self, source):
        cdef Py_ssize_t j
        cdef cnp.ndarray array
        if type(source) is list:
            self.owner = tuple(source)
            self.n_cols = len(source)
            self.columns = <Column*>self.allocate_zeros(self.n_cols * sizeof(Column))
            lengths = {describe_column(self.owner[j], self.columns + j) for j in range(self.n_cols)}
            if len(lengths) != 1:
                raise TypeError("expected columns of one length")
            self.n_rows = lengths.pop()
        else:
            self.owner = array = source
            if array.ndim != 2 or not describe(array, 1, &self.across):
                raise TypeError("expected a readable 2-D array")
            self.n_rows, self.n_cols = array.shape[0], array.shape[1]
            self.down = cnp.PyArray_STRIDE(array, 0)
            if self.n_cols == 1:
                self.across.step = cnp.PyArray_ITEMSIZE(array)
            self.row_major = abs(self.across.step) <= abs(self.down) or self.n_rows == 1
            if self.across.kind == REAL + 8 and self.across.step == 8 and self.down >= 8 and self.down % 8 == 0:
                self.safe_rows = self.n_rows - ceil_div(8 * (loops.whole_vectors(self.n_cols) - self.n_cols), self.down)
            if not self.row_major:
                self.columns = <Column*>self.allocate_zeros(self.n_cols * sizeof(Column))
                for j in range(self.n_cols):
                    self.columns[j] = self.strided(j)
        self.cells = <double>self.n_rows * self.n_cols

    cdef bint copy_row(self, Py_ssize_t i, Row* out) noexcept nogil:
        out.count = self.n_cols
        if self.columns == NULL:
            loops.widen(self.run(i), 0, self.n_cols, out.values)
        else:
            loops.widen_across(self.columns, self.n_cols, i, out.values)
        return True

    cdef Prefetcher prefetcher(self, Py_ssize_t first, Py_ssize_t n, Py_ssize_t steps) noexcept nogil:
        """Return a prefetcher that fetches n rows, from row `first`, in that many steps."""
        cdef Prefetcher ahead = Prefetcher(<uintptr_t>&self.down, 0, <uintptr_t>-1, self.columns, self.n_cols, first, n,
                                           0)
        if not self.row_major:
            ahead.pace = 256 * (n + 2 * GROUP) * self.n_cols // steps
            next_column(&ahead)
        elif self.down > 0:
            ahead.at, ahead.step = <uintptr_t>self.across.data + first * self.down, ceil_div(n * self.down, steps)
        return ahead

    cdef const double* by_rows(self, Py_ssize_t first, Py_ssize_t n, Py_ssize_t col, Py_ssize_t width,
                               double* stage, Py_ssize_t* stride) noexcept nogil:
        """Return a tile of shape (n, width), from row `first` and column `col`, and write its rows' stride.

        The tile is the table's own memory if possible, and otherwise a copy in `stage`. With n and width rounded up to
        whole SIMD vectors, `stage` must hold n x width doubles, or n x (width + GROUP) if the table is not row-major.
        """
        cdef Py_ssize_t i, j, tall = loops.whole_vectors(n)
        if first + tall <= self.safe_rows:
            stride[0] = self.down // 8
            return <const double*>self.run(first).data + col
        if self.row_major and self.down == width * self.across.step:
            stride[0] = width
            loops.widen(self.run(first), 0, n * width, stage)
            return stage
        stride[0] = loops.whole_vectors(width)
        if self.row_major:
            for i in range(n):
                loops.widen(self.run(first + i), col, width, stage + i * stride[0])
            return stage
        for j in range(ceil_div(width, GROUP)):  # Each row then gets a whole cache line at once.
            loops.turn_columns(self.columns + col + j * GROUP, min(<Py_ssize_t>GROUP, width - j * GROUP), self.n_rows,
                               first, n, stage + tall * stride[0], stage + j * GROUP, stride[0])
        return stage

    cdef void copy_transposed(self, Py_ssize_t first, Py_ssize_t n, Py_ssize_t col, Py_ssize_t width,
                              double* stage, double* panel, Prefetcher* ahead=NULL) noexcept nogil:
        """Copy a tile of up to TILE rows and PANEL columns to `panel`, with shape (width, TILE).

        `stage` is working space. So that memory stays busy, `ahead` takes about LOAD_STEPS steps for each column.
        """
        cdef Prefetcher idle = idle_prefetcher()
        cdef Py_ssize_t j, stride
        cdef const double* source
        if ahead == NULL:
            ahead = &idle
        if first + max(n, loops.n_lanes) <= self.safe_rows:
            loops.transpose(<const double*>self.run(first).data + col, self.down // 8, n, width, panel, ahead)
        elif self.row_major:
            source = self.by_rows(first, n, col, width, stage, &stride)
            loops.transpose(source, stride, n, width, panel, ahead)
        else:
            for j in range(width):
                fetch(ahead, LOAD_STEPS)
                loops.widen(self.columns[col + j], first, n, panel + j * TILE)


@cython.final
cdef class Sparse(Rows):
    """This is a CSR matrix, made from SciPy's data, indices and indptr.

    A row's entries are given as they are stored, in any order and with any duplicates. A row that has more entries than
    the matrix has columns counts as malformed.
    """

    def __cinit__(self, cnp.ndarray values not None, indices, starts, Py_ssize_t n_cols):
        self.wide_indices = indices.itemsize == 8
        indices = cnp.PyArray_FROM_OTF(
            indices, cnp.NPY_INT64 if self.wide_indices else cnp.NPY_INT32, cnp.NPY_ARRAY_IN_ARRAY)
        starts = cnp.PyArray_FROM_OTF(starts, cnp.NPY_INT64, cnp.NPY_ARRAY_IN_ARRAY)
        if values.ndim != 1 or not describe(values, 0, &self.values):
            raise TypeError("expected readable values")
        self.owner = values, indices, starts
        self.indices = cnp.PyArray_DATA(indices)
        self.starts = <const int64_t*>cnp.PyArray_DATA(starts)
        self.n_rows, self.n_cols, self.cells = len(starts) - 1, n_cols, min(len(values), len(indices))

    cdef bint copy_row(self, Py_ssize_t i, Row* out) noexcept nogil:
        return self.read_row(i, min(i + ROWS_AHEAD, self.n_rows - 1), out)

    cdef bint read_row(self, Py_ssize_t i, Py_ssize_t upcoming, Row* out) noexcept nogil:
        """Do what `row` does, and prefetch the start of an upcoming row. The hardware follows a long one by itself."""
        cdef uintptr_t ahead = self.starts[upcoming], index_size = 8 if self.wide_indices else 4
        cdef uintptr_t line
        for line in range(PREFETCHED_LINES):
            prefetch(<uintptr_t>self.values.data + ahead * self.values.step + line * LINE)
            prefetch(<uintptr_t>self.indices + ahead * index_size + line * LINE // 2)
        if not self.has_bounds(i):
            return False
        cdef Py_ssize_t first = self.starts[i], count = self.starts[i + 1] - first, n_read = round_up(count, ENTRY_RUN)
        out.count = count
        if n_read <= self.n_cols and first + n_read <= self.cells:
            if loops.read_entries(self.values, self.indices, self.wide_indices, first, n_read, self.n_cols, out):
                return True
        # The run would not fit, or it has a bad column, which may belong to a later row.
        return loops.read_entries(self.values, self.indices, self.wide_indices, first, count, self.n_cols, out)

    cdef bint read_span(self, Py_ssize_t first, Py_ssize_t n, bint in_place, Span* span) noexcept nogil:
        """Read as many of the n rows from `first` on as fit in a span. Return False if none does, or a column is bad.

        The buffers of `span.entries` hold SPAN_ENTRIES items. With `in_place`, entries that need no conversion are not
        copied there, and must not be changed.
        """
        cdef Py_ssize_t start = self.starts[first], stop = first, index_size = 8 if self.wide_indices else 4
        cdef Row* entries = &span.entries
        while stop < first + n and self.has_bounds(stop) and self.starts[stop + 1] - start <= SPAN_ENTRIES:
            stop += 1
        if stop == first:
            return False
        span.n_rows, span.starts, entries.count = stop - first, self.starts + first, self.starts[stop] - start
        span.values, span.indices = self.values, Column(<const char*>self.indices, index_size, 0, 0, NULL)
        if in_place and self.values.kind == REAL + 8 and self.values.step == 8 and not self.wide_indices:
            entries.values, entries.columns = <double*>self.values.data + start, <int32_t*>self.indices + start
            return loops.all_below(entries.columns, entries.count, self.n_cols)
        return loops.read_entries(self.values, self.indices, self.wide_indices, start, entries.count, self.n_cols,
                                  entries)

    cdef bint mark_columns(self, Py_ssize_t i, uint32_t* marks, uint32_t mark) noexcept nogil:
        """Set `marks` (n_cols,) to `mark` in row i's columns. Return False if one had it, or the row is malformed."""
        cdef const void* indices = self.indices
        cdef uint64_t j, n_cols = self.n_cols
        cdef bint wide = self.wide_indices
        cdef Py_ssize_t e
        if not self.has_bounds(i):
            return False
        for e in range(self.starts[i], self.starts[i + 1]):
            j = (<const int64_t*>indices)[e] if wide else (<const int32_t*>indices)[e]
            if j >= n_cols or marks[j] == mark:
                return False
            marks[j] = mark
        return True


@cython.final
cdef class DuplicateSearch(Job):
    """This job fails if a row of a sparse matrix has a column twice, or is malformed. Sorting would cost far more."""

    cdef Sparse rows
    cdef Py_ssize_t block_rows

    def __cinit__(self, Sparse rows not None):
        cdef double share = max(<Py_ssize_t>SEARCH_ENTRIES, rows.n_cols) / (rows.cells + 1)
        self.rows, self.block_rows = rows, 1 + <Py_ssize_t>min(share * rows.n_rows, 2.0 ** 30)
        self.n_blocks, self.work = ceil_div(rows.n_rows, self.block_rows), 10.0 * rows.n_rows + rows.cells

    cdef Py_ssize_t do_block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil:
        cdef Py_ssize_t i, first = index * self.block_rows, outcome = DONE
        cdef uint32_t* marks = <uint32_t*>calloc(self.rows.n_cols + 1, sizeof(uint32_t))
        if marks == NULL:
            return OUT_OF_MEMORY
        for i in range(first, min(self.rows.n_rows, first + self.block_rows)):
            if not self.rows.mark_columns(i, marks, <uint32_t>(i - first + 1)):
                outcome = i
                break
        free(marks)
        return outcome
