# This module has the training jobs of the discrete models. They add up each class's weighted sum of each feature, or
# its weighted count of each category. training.pyx describes the arguments that they share.

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_MAX
from libc.stdint cimport int32_t
from libc.string cimport memset

from cgnb._runtime cimport loops
from cgnb._runtime.jobs cimport DONE
from cgnb._runtime.layouts cimport FIT_TILE_ROWS, SPAN_ENTRIES, Reading, Span, Strays
from cgnb._runtime.memory cimport doubles, starts_of
from cgnb._runtime.rows cimport Sparse
from cgnb._runtime.tiles cimport PANEL, TILE, Row, ceil_div, round_up, row_in
from cgnb._runtime.training cimport DenseTraining, LabelledRows, Piece, SparseTraining, TrainingJob, count_piece_rows

cdef enum:
    NO_CODE = -1  # This stands for the place of a cell that is refused. No real place is negative.
    # Sparse rows are added in their order to at most this many sums. At 2 MB, it was still the quicker way.
    MOST_SUMS_IN_ORDER = 1 << 18


cdef Reading reading_of(reading) except *:
    """Return the C form of Python's `Reading`, which says how a cell becomes a count."""
    return Reading(low=reading.low, high=reading.high, threshold=reading.threshold)


cdef class DenseSums(DenseTraining):
    """This is the base of the jobs whose totals, of shape (n_classes, width), merge by addition.

    A subclass implements `add_rows`. In a block's partial result, the classes' sums lie `stored` doubles apart.
    """

    cdef Py_ssize_t width, stored

    cdef int set_width(self, cnp.ndarray totals, Py_ssize_t width, Py_ssize_t spare=0) except -1:
        """Give each class `width` sums and `spare` more that are thrown away, and cut the table into blocks."""
        self.total, self.width = doubles(totals, self.n_classes * width), width
        self.stored = loops.whole_vectors(width + spare)
        self.plan_blocks(width, self.stored)
        return 0

    cdef bint add_rows(self, Py_ssize_t first, Py_ssize_t stop, double* partial, double* stage) noexcept nogil:
        """Add the rows from `first` to `stop` to `partial`. At a bad cell, return False or leave NaN in the sums."""
        return False

    cdef bint summarise(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t col, double* partial,
                        double* stage) noexcept nogil:
        """Fill `partial` with those rows' sums, and return whether they are all finite."""
        cdef Py_ssize_t k
        memset(partial, 0, 8 * self.slot_size)
        if not self.add_rows(first, stop, partial, stage):
            return False
        for k in range(self.n_classes):
            if not loops.all_finite_from(partial + self.head + k * self.stored, self.width, -DBL_MAX):
                return False
        return True

    cdef void fold(self, Py_ssize_t slot) noexcept nogil:
        """Add the partial result in that slot to the totals."""
        cdef const double* partial = self.partial(slot)
        cdef Py_ssize_t k
        for k in range(self.n_classes):
            self.total_weight[k] += partial[k]
            loops.add_scaled(self.total + k * self.width, 1, partial + self.head + k * self.stored, self.width)


@cython.final
cdef class DenseCounts(DenseSums):
    """This job sums a dense table by class into `totals`, of shape (n_classes, n_features).

    `reading` gives the bounds within which a cell must lie, and any threshold at which it is binarized.
    """

    cdef Reading reading

    def __cinit__(self, part, weight, cnp.ndarray totals, reading):
        self.reading = reading_of(reading)
        self.set_width(totals, self.rows.n_cols)

    cdef bint add_rows(self, Py_ssize_t first, Py_ssize_t stop, double* partial, double* stage) noexcept nogil:
        cdef int32_t[FIT_TILE_ROWS] codes
        cdef Py_ssize_t n, stride
        cdef const double* x
        while first < stop:
            n = min(self.tile_rows, stop - first)
            x = self.rows.by_rows(first, n, 0, self.rows.n_cols, stage, &stride)
            self.codes.read(self.offset + first, n, codes)
            loops.add_counts(x, stride, n, codes, self.weights_from(first), self.reading, partial, partial + self.head,
                             self.stored)
            first += n
        return True


@cython.final
cdef class SparseCountsByClass(SparseTraining):
    """This job sums a CSR matrix one class at a time. It takes the arguments of `DenseCounts`."""

    cdef Reading reading

    def __cinit__(self, part, weight, cnp.ndarray totals, reading):
        self.reading, self.scratch_bytes = reading_of(reading), 12 * loops.whole_vectors(self.rows.n_cols)
        self.plan_pieces(totals, self.rows.n_cols)

    cdef bint summarise(self, Piece* piece, double* scratch) noexcept nogil:
        cdef Py_ssize_t place
        cdef double weight, piece_weight = 0
        cdef Row row = row_in(scratch, loops.whole_vectors(self.size))
        for place in range(piece.first, piece.stop):
            if not self.read_member(place, &row):
                return False
            weight = self.weight_of(self.order[place])
            piece_weight += weight
            loops.add_sparse_counts(&row, weight, self.reading, piece.totals)
        piece.weight = piece_weight
        return loops.all_finite_from(piece.totals, self.size, -DBL_MAX)

    cdef void merge(self, double* totals, const double* partial) noexcept nogil:
        loops.add_scaled(totals, 1, partial, self.size)


@cython.final
cdef class SparseCountsInOrder(TrainingJob):
    """This job sums a CSR matrix in the order of its rows. It takes the arguments of `DenseCounts`.

    A block is a run of rows, and its partial result has every class's sums and then the classes' weights.
    """

    cdef Sparse rows
    cdef Reading reading
    cdef Py_ssize_t block_rows
    cdef Py_ssize_t size        # n_classes * n_cols
    cdef Py_ssize_t room        # The scratch space holds this many entries.
    cdef double* partials       # (n_slots, size + n_classes)

    def __cinit__(self, LabelledRows part, weight, cnp.ndarray totals, reading):
        cdef Sparse rows = part.rows
        self.rows, self.reading, self.size = rows, reading_of(reading), self.n_classes * rows.n_cols
        self.total, self.work = doubles(totals, self.size), 10.0 * rows.n_rows + rows.cells
        self.room = loops.whole_vectors(max(rows.n_cols, <Py_ssize_t>SPAN_ENTRIES))
        self.scratch_bytes = 12 * self.room
        # An even number of equal blocks keeps threads from waiting for the last.
        cdef Py_ssize_t n_blocks = ceil_div(rows.n_rows, count_piece_rows(rows, self.size))
        self.block_rows = ceil_div(rows.n_rows, round_up(n_blocks, 2))
        self.n_blocks = ceil_div(rows.n_rows, self.block_rows)

    cdef Py_ssize_t reserve(self, Py_ssize_t wave, int threads) except -1:
        self.partials = self.zeros(wave * (self.size + self.n_classes))
        return wave

    cdef Py_ssize_t do_block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil:
        cdef Py_ssize_t i, first = index * self.block_rows, stop = min(self.rows.n_rows, first + self.block_rows)
        cdef double* sums = self.partials + slot * (self.size + self.n_classes)
        cdef int32_t[TILE] codes
        cdef Span span
        span.entries = row_in(scratch, self.room)
        memset(sums, 0, sizeof(double) * (self.size + self.n_classes))
        while first < stop:
            if self.rows.read_span(first, min(<Py_ssize_t>TILE, stop - first), False, &span):
                self.codes.read(self.offset + first, span.n_rows, codes)
                loops.add_span_counts(&span, codes, self.weights_from(first), self.reading, sums, self.rows.n_cols)
            elif self.rows.read_row(first, first, &span.entries):  # The row is longer than a span.
                span.n_rows = 1
                self.codes.read(self.offset + first, 1, codes)
                loops.add_sparse_counts(&span.entries, self.weight_of(first), self.reading,
                                        sums + codes[0] * self.rows.n_cols)
            else:
                return first
            for i in range(span.n_rows):
                sums[self.size + codes[i]] += self.weight_of(first + i)
            first += span.n_rows
        return DONE if loops.all_finite_from(sums, self.size, -DBL_MAX) else 0

    cdef void fold(self, Py_ssize_t slot) noexcept nogil:
        cdef const double* sums = self.partials + slot * (self.size + self.n_classes)
        loops.add_scaled(self.total, 1, sums, self.size)
        loops.add_scaled(self.total_weight, 1, sums + self.size, self.n_classes)


def plan_sparse_counts(LabelledRows part not None, weight, cnp.ndarray totals not None, reading) -> TrainingJob:
    """Return a job that sums a CSR matrix by class. The arguments are those of `DenseCounts`.

    Reading the rows in their order takes about 0.6 of the time, but each block then needs sums for all the classes. So
    those must fit in the cache, and be few enough that the matrix still makes several blocks.
    """
    cdef Py_ssize_t size = cnp.PyArray_SIZE(totals)
    if size <= MOST_SUMS_IN_ORDER and count_piece_rows(part.rows, size) < part.rows.n_rows:
        return SparseCountsInOrder(part, weight, totals, reading)
    return SparseCountsByClass(part, weight, totals, reading)


@cython.final
cdef class CategoryCounting(DenseSums):
    """This job counts each class's weight in each category. `totals` has shape (n_classes, sum(sizes)).

    Feature j has sizes[j] categories, which follow those of feature j - 1. A higher code is skipped, and a negative or
    infinite one fails the job. So does NaN, unless `skips_missing` is set.
    """

    cdef Py_ssize_t* starts
    cdef bint skips_missing

    def __cinit__(self, part, weight, cnp.ndarray totals, cnp.ndarray sizes, bint skips_missing):
        self.starts, self.skips_missing = starts_of(sizes, self.rows.n_cols, self), skips_missing
        self.set_width(totals, self.starts[self.rows.n_cols], 1)
        self.work *= 3

    cdef bint add_rows(self, Py_ssize_t first, Py_ssize_t stop, double* partial, double* _) noexcept nogil:
        cdef double[TILE * PANEL] stage, panel
        cdef int32_t[TILE * PANEL] places
        cdef int32_t[TILE] codes
        cdef Py_ssize_t i, j, n, run, col, width
        cdef double weight
        cdef double* sums
        cdef int32_t spare = <int32_t>self.width  # Skipped cells are counted in a spare place, after the categories.
        cdef Strays strays = Strays(spare, NO_CODE, NO_CODE, spare if self.skips_missing else NO_CODE)
        while first < stop:
            n = min(<Py_ssize_t>TILE, stop - first)
            self.codes.read(self.offset + first, n, codes)
            for run in range(ceil_div(self.rows.n_cols, PANEL)):
                col = run * PANEL
                width = min(<Py_ssize_t>PANEL, self.rows.n_cols - col)
                self.rows.copy_transposed(first, n, col, width, stage, panel)
                if not loops.locate_categories(panel, width, n, TILE, self.starts + col, 0, strays, places):
                    return False
                # A row's cells go to different sums, so the additions need not wait for each other.
                for i in range(n):
                    sums, weight = partial + self.head + codes[i] * self.stored, self.weight_of(first + i)
                    for j in range(width):
                        sums[places[j * TILE + i]] += weight
                    if col == 0:
                        partial[codes[i]] += weight
            first += n
        return True


def add_by_class(ours, theirs, places) -> cnp.ndarray:
    """Return a copy of our sums with theirs added, or None if a result overflows.

    The classes are along the first axis of both arrays, and their class c is our class places[c]. Indexing with NumPy
    would copy those classes twice more.
    """
    cdef cnp.ndarray sums = cnp.PyArray_FROM_OTF(ours, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_CARRAY | cnp.NPY_ARRAY_ENSURECOPY)
    theirs = cnp.PyArray_FROM_OTF(theirs, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_IN_ARRAY)
    cdef Py_ssize_t k, n_classes = len(sums), width = cnp.PyArray_SIZE(sums) // max(n_classes, 1)
    cdef double* total = doubles(sums, n_classes * width)
    cdef const double* added = doubles(theirs, len(places) * width)
    for k in places:
        if not 0 <= k < n_classes:
            raise IndexError("no such class")
        loops.add_scaled(total + k * width, 1, added, width)
        if not loops.all_finite_from(total + k * width, width, -DBL_MAX):
            return None
        added += width
    return sums
