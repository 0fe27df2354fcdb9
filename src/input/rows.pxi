# Reading X where it lies: any common dtype and layout becomes float64 a tile at a time.

ctypedef fused number:
    double
    float
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef enum:
    UNSIGNED = 16   # an item's kind is its size in bytes plus one of these
    SIGNED = 32
    REAL = 48
    LOAD_STEPS = TILE * 8 // LINE // 2  # prefetches for each column of a tile that is loaded: half of its lines
    CODED = 64      # int32 places in a table of numbers

cdef struct Column:     # a run of numbers
    const char* data
    Py_ssize_t step     # in bytes
    int kind
    uint32_t last           # of CODED items; higher ones are read as this
    const double* meanings  # of CODED items

cdef struct Row:
    double* values
    int32_t* columns    # of the values, in a sparse row
    Py_ssize_t count

cdef struct Ahead:      # a cursor that prefetches the next tile, a little at each step of the work on this one
    uintptr_t at
    uintptr_t step
    uintptr_t end       # of this column's run; never reached in a row-major table
    const Column* column
    Py_ssize_t columns_left
    Py_ssize_t first
    Py_ssize_t n
    Py_ssize_t pace     # 256ths of a column's cell in a step

cdef char IDLE_TARGET   # what a cursor with nothing to do prefetches, since an unmapped address is slow


cdef inline void next_column(Ahead* ahead) noexcept nogil:
    if ahead.columns_left == 0:
        ahead.step, ahead.end = 0, <uintptr_t>-1
        return
    ahead.at = <uintptr_t>ahead.column.data + <uintptr_t>(ahead.first * ahead.column.step)
    ahead.end = ahead.at + <uintptr_t>(ahead.n * ahead.column.step) + LINE
    ahead.step = <uintptr_t>(ahead.pace * ahead.column.step) // 256 + 1
    ahead.column += 1
    ahead.columns_left -= 1


cdef inline Ahead idle_cursor() noexcept nogil:
    return Ahead(<uintptr_t>&IDLE_TARGET, 0, <uintptr_t>-1, NULL, 0, 0, 0, 0)


cdef inline void fetch(Ahead* ahead, int steps) noexcept nogil:
    """A burst of prefetches would stall or be dropped, so the inner loops each take a few steps."""
    cdef int step
    for step in range(steps):
        prefetch(ahead.at)
        ahead.at += ahead.step
    if ahead.at >= ahead.end:
        next_column(ahead)


cdef bint describe(cnp.ndarray array, int axis, Column* column) noexcept:
    """False if `widen` cannot read the array."""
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
    """Returns its length."""
    array, meanings = source if type(source) is tuple else (source, None)
    if not isinstance(array, cnp.ndarray) or array.ndim != 1 or not describe(array, 0, column):
        raise TypeError("expected a readable column")
    if meanings is not None:
        if column.kind != SIGNED + 4 or column.step != 4 or len(meanings) == 0:
            raise TypeError("expected contiguous int32 codes")
        column.kind, column.last, column.meanings = CODED, len(meanings) - 1, doubles(meanings, len(meanings))
    return len(array)


def readable(cnp.ndarray array not None) -> bool:
    """Whether the kernels read this array in place."""
    cdef Column column
    return describe(array, 0, &column)


cdef inline double to_double(number x) noexcept nogil:
    """The nearest double. Before AVX-512 a 64-bit integer has no vector conversion, so its halves become mantissas."""
    cdef uint64_t bits
    cdef double high, low
    if number is int64_t:
        bits = (<uint64_t>x >> 32) ^ 0x4530000080000000ULL
        memcpy(&high, &bits, 8)     # 2^84 + 2^63 + the high half * 2^32
        bits = (<uint64_t>x & 0xFFFFFFFFULL) | 0x4330000000000000ULL
        memcpy(&low, &bits, 8)      # 2^52 + the low half
        return (high - (2.0 ** 84 + 2.0 ** 63 + 2.0 ** 52)) + low
    else:
        return <double>x


cdef inline void widen_as(const number* source, Py_ssize_t step, Py_ssize_t n, double* out) noexcept nogil:
    cdef Py_ssize_t i
    if step == sizeof(number):  # the compiler vectorises this one
        for i in range(n):
            out[i] = to_double(source[i])
    else:
        for i in range(n):
            out[i] = <double>(<const number*>(<const char*>source + i * step))[0]


cdef void widen(Column column, Py_ssize_t first, Py_ssize_t n, double* out) noexcept nogil:
    cdef const char* at = column.data + first * column.step
    cdef Py_ssize_t i
    if column.kind == CODED:
        for i in range(n):
            out[i] = column.meanings[min((<const uint32_t*>at)[i], column.last)]
    elif column.kind == REAL + 8:
        widen_as(<const double*>at, column.step, n, out)
    elif column.kind == REAL + 4:
        widen_as(<const float*>at, column.step, n, out)
    elif column.kind == SIGNED + 8:
        widen_as(<const int64_t*>at, column.step, n, out)
    elif column.kind == SIGNED + 4:
        widen_as(<const int32_t*>at, column.step, n, out)
    elif column.kind == SIGNED + 2:
        widen_as(<const int16_t*>at, column.step, n, out)
    elif column.kind == SIGNED + 1:
        widen_as(<const int8_t*>at, column.step, n, out)
    elif column.kind == UNSIGNED + 8:
        widen_as(<const uint64_t*>at, column.step, n, out)
    elif column.kind == UNSIGNED + 4:
        widen_as(<const uint32_t*>at, column.step, n, out)
    elif column.kind == UNSIGNED + 2:
        widen_as(<const uint16_t*>at, column.step, n, out)
    else:
        widen_as(<const uint8_t*>at, column.step, n, out)


cdef inline void transpose(const double* source, Py_ssize_t pitch, Py_ssize_t n, Py_ssize_t width, double* panel,
                           Ahead* cursor) noexcept nogil:
    """Transpose n x width, in whole squares. The last rows' square overlaps the one before, if there is one."""
    cdef Py_ssize_t i, j, row, last = max(0, n - LANES)
    cdef Ahead ahead = cursor[0]
    for j in range(ceil_div(width, LANES)):
        for i in range(ceil_div(n, LANES)):
            fetch(&ahead, ceil_div(LANES * LANES * 8, 2 * LINE))
            row = min(i * LANES, last)
            transpose_square(source + row * pitch + j * LANES, pitch, panel + j * LANES * TILE + row, TILE)
    cursor[0] = ahead


cdef class Rows:
    """A table of numbers. Subclasses know its layout."""

    cdef readonly Py_ssize_t n_rows, n_cols
    cdef double cells   # stored, in all
    cdef object owner

    cdef bint row(self, Py_ssize_t i, Row* out) noexcept nogil:
        """Copy one row to buffers of n_cols items. False if the table is malformed there."""
        return False


@cython.final
cdef class Dense(Rows):
    """A 2-D array, or a list of its columns: each a 1-D array, or a pair of int32 codes and the numbers they stand for.

    Tiles are padded to whole vectors with whatever lies beside them; those lanes' results are never used.
    """

    cdef Column across      # an array's first row
    cdef Py_ssize_t down    # bytes from one row to the next
    cdef Column* columns    # NULL in a row-major table
    cdef bint row_major
    cdef Py_ssize_t safe_rows   # rows that can be read in place, padding included

    def __cinit__(self, source):
        cdef Py_ssize_t j
        cdef cnp.ndarray array
        if type(source) is list:
            self.owner = tuple(source)
            self.n_cols = len(source)
            self.columns = <Column*>zeroed(self.n_cols * sizeof(Column))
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
                self.safe_rows = self.n_rows - ceil_div(8 * (round_up(self.n_cols, LANES) - self.n_cols), self.down)
            if not self.row_major:
                self.columns = <Column*>zeroed(self.n_cols * sizeof(Column))
                for j in range(self.n_cols):
                    self.columns[j] = self.strided(j)
        self.cells = <double>self.n_rows * self.n_cols

    def __dealloc__(self):
        free(self.columns)

    cdef inline Column column(self, Py_ssize_t j) noexcept nogil:
        return self.strided(j) if self.columns == NULL else self.columns[j]

    cdef inline Column strided(self, Py_ssize_t j) noexcept nogil:
        return Column(self.across.data + j * self.across.step, self.down, self.across.kind, 0, NULL)

    cdef inline Column run(self, Py_ssize_t i) noexcept nogil:
        return Column(self.across.data + i * self.down, self.across.step, self.across.kind, 0, NULL)

    cdef bint row(self, Py_ssize_t i, Row* out) noexcept nogil:
        cdef Py_ssize_t j
        out.count = self.n_cols
        if self.columns == NULL:
            widen(self.run(i), 0, self.n_cols, out.values)
        else:
            for j in range(self.n_cols):
                widen(self.columns[j], i, 1, out.values + j)
        return True

    cdef inline Ahead ahead(self, Py_ssize_t first, Py_ssize_t n, Py_ssize_t steps) noexcept nogil:
        """A cursor that crosses n rows in `steps` steps."""
        cdef Ahead ahead = Ahead(<uintptr_t>&self.down, 0, <uintptr_t>-1, self.columns, self.n_cols, first, n, 0)
        if not self.row_major:
            ahead.pace = 256 * (n + 2 * GROUP) * self.n_cols // steps
            next_column(&ahead)
        elif self.down > 0:
            ahead.at, ahead.step = <uintptr_t>self.across.data + first * self.down, ceil_div(n * self.down, steps)
        return ahead

    cdef const double* by_rows(self, Py_ssize_t first, Py_ssize_t n, Py_ssize_t col, Py_ssize_t width,
                               double* stage, Py_ssize_t* pitch) noexcept nogil:
        """n x width cells, row after row, `pitch` apart: in place if possible, or else in `stage`.

        `stage` holds (n, rounded up) x (width, rounded up) doubles, and GROUP more columns if not row-major.
        """
        cdef Py_ssize_t i, j, tall = round_up(n, LANES)
        if first + tall <= self.safe_rows:
            pitch[0] = self.down // 8
            return <const double*>self.run(first).data + col
        if self.row_major and self.down == width * self.across.step:
            pitch[0] = width
            widen(self.run(first), 0, n * width, stage)
            return stage
        pitch[0] = round_up(width, LANES)
        if self.row_major:
            for i in range(n):
                widen(self.run(first + i), col, width, stage + i * pitch[0])
            return stage
        for j in range(ceil_div(width, GROUP)):  # so that each row gets a whole cache line at once
            self.turn_columns(first, n, col + j * GROUP, min(<Py_ssize_t>GROUP, width - j * GROUP),
                              stage + tall * pitch[0], stage + j * GROUP, pitch[0])
        return stage

    cdef inline void turn_columns(self, Py_ssize_t first, Py_ssize_t n, Py_ssize_t col, Py_ssize_t width,
                                  double* strip, double* out, Py_ssize_t pitch) noexcept nogil:
        """Up to GROUP columns into rows. Those that need converting pass through `strip`."""
        cdef const double* sources[GROUP]
        cdef Py_ssize_t i, j, tall = round_up(n, LANES)
        cdef Column column
        for j in range(GROUP):
            column = self.columns[col + min(j, width - 1)]
            if column.kind == REAL + 8 and column.step == 8 and first + tall <= self.n_rows:
                sources[j] = <const double*>column.data + first
            else:
                sources[j] = strip + min(j, width - 1) * tall
                if j < width:
                    widen(column, first, n, strip + j * tall)
        for i in range(tall // LANES):
            for j in range(ceil_div(width, LANES)):
                v_transpose(sources + j * LANES, i * LANES, out + (i * pitch + j) * LANES, pitch)

    cdef void by_columns(self, Py_ssize_t first, Py_ssize_t n, Py_ssize_t col, Py_ssize_t width,
                         double* stage, double* panel, Ahead* ahead=NULL) noexcept nogil:
        """At most TILE x PANEL cells, column after column, TILE apart.

        So that memory stays busy, `ahead` takes about LOAD_STEPS for each column.
        """
        cdef Ahead idle = idle_cursor()
        cdef Py_ssize_t j, pitch
        cdef const double* source
        if ahead == NULL:
            ahead = &idle
        if first + max(n, <Py_ssize_t>LANES) <= self.safe_rows:
            transpose(<const double*>self.run(first).data + col, self.down // 8, n, width, panel, ahead)
        elif self.row_major:
            source = self.by_rows(first, n, col, width, stage, &pitch)
            transpose(source, pitch, n, width, panel, ahead)
        else:
            for j in range(width):
                fetch(ahead, LOAD_STEPS)
                widen(self.columns[col + j], first, n, panel + j * TILE)


@cython.final
cdef class Sparse(Rows):
    """A CSR matrix. All but `repeats` take it to have no duplicate entries."""

    cdef Column values
    cdef const int64_t* starts
    cdef const void* indices
    cdef bint wide_indices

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

    cdef bint row(self, Py_ssize_t i, Row* out) noexcept nogil:
        cdef Py_ssize_t e, first = self.starts[i], count = self.starts[i + 1] - first
        cdef bint outside = False
        if first < 0 or count < 0 or count > self.n_cols or first + count > self.cells:
            return False
        if self.wide_indices:
            for e in range(count):
                outside |= (<const uint64_t*>self.indices)[first + e] >= <uint64_t>self.n_cols
                out.columns[e] = <int32_t>(<const int64_t*>self.indices)[first + e]
        else:
            for e in range(count):
                out.columns[e] = (<const int32_t*>self.indices)[first + e]
                outside |= <uint32_t>out.columns[e] >= <uint32_t>self.n_cols
        widen(self.values, first, count, out.values)
        out.count = count
        return not outside

    cdef inline void prefetch_row(self, Py_ssize_t i) noexcept nogil:
        cdef uintptr_t line, first = self.starts[i], size = 8 if self.wide_indices else 4
        for line in range(min(<uintptr_t>16, (<uintptr_t>self.starts[i + 1] - first) // 8 + 1)):
            prefetch(<uintptr_t>self.values.data + (first + 8 * line) * self.values.step)
            prefetch(<uintptr_t>self.indices + (first + 8 * line) * size)

    def repeats(self) -> bool:
        """Whether a row names a column twice, or is malformed. Far cheaper than sorting the rows."""
        cdef Py_ssize_t i, e
        cdef Py_ssize_t* last_row = <Py_ssize_t*>zeroed(self.n_cols * (sizeof(Py_ssize_t) + 12) + 8)
        cdef bint found = False
        cdef Row row
        row.values = on_line(last_row + self.n_cols)
        row.columns = <int32_t*>(row.values + self.n_cols)
        with nogil:
            for i in range(self.n_rows):
                if found or not self.row(i, &row):
                    found = True
                    break
                for e in range(row.count):
                    found |= last_row[row.columns[e]] == i + 1
                    last_row[row.columns[e]] = i + 1
        free(last_row)
        return found
