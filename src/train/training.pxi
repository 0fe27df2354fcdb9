# What the training jobs share: labels and weights, and the two ways of cutting a table into blocks.

cdef enum:
    BLOCK_CELLS = 131072    # at least, so that a block outweighs handing it to a thread
    CELLS_PER_SUM = 32      # at least, for each number in a block's result, so that a block outweighs merging it
    PARTIAL_BYTES = 1 << 20  # for a wave's partial results, beyond one for each thread
    # A tile is converted, and prefetched, at a time. It has enough rows of each class to repay loading its sums,
    # as long as it and the next stay in a 512 KB L2 cache.
    TILE_ROWS_PER_CLASS = 16
    LEAST_TILE_CELLS = 2048
    MOST_TILE_CELLS = 32768
    FIT_TILE_ROWS = 512     # at most, for the arrays on the stack
    COLUMN_RUN = 16         # at least, from a column-major table, to use whole cache lines


cdef inline bint acceptable(const double* x, Py_ssize_t n, bint gaps) noexcept nogil:
    """No infinity, and no NaN unless gaps are allowed."""
    cdef Py_ssize_t j
    for j in range(n):
        if not fabs(x[j]) <= DBL_MAX and not (gaps and x[j] != x[j]):
            return False
    return True


cdef class TrainingJob(Job):
    """Adds the statistics of `rows`, whose labels and weights start at `offset`, to `weight` and `totals`."""

    cdef Codes codes
    cdef object owned
    cdef readonly bint overflowed   # in merging two blocks' moments
    cdef Py_ssize_t offset, n_classes
    cdef const double* weights  # NULL: all 1
    cdef double* total_weight   # of each class
    cdef double* total          # a subclass finds it, since it knows the shape

    def __cinit__(self, Rows rows not None, Codes codes not None, cnp.ndarray weights, Py_ssize_t offset,
                  cnp.ndarray weight, cnp.ndarray totals, *_):
        if not 0 <= offset <= codes.n_rows - rows.n_rows:
            raise ValueError("more rows than labels")
        self.codes, self.offset, self.n_classes, self.owned = codes, offset, codes.n_classes, (weights, weight, totals)
        self.total_weight = doubles(weight, self.n_classes)
        if weights is not None:
            self.weights = doubles(weights, codes.n_rows) + offset

    cdef inline double weight_of(self, Py_ssize_t i) noexcept nogil:
        return 1 if self.weights == NULL else self.weights[i]


cdef class DenseTraining(TrainingJob):
    """A block is a run of rows. Its partial result is each class's weight and then, from `head`, each class's sums."""

    cdef Dense rows
    cdef Py_ssize_t block_rows, tile_rows, pitch, head, slot_size
    cdef Py_ssize_t n_slabs     # above 1, a block is instead `pitch` columns of all the rows
    cdef cnp.ndarray memory

    def __cinit__(self, Dense rows not None, *_):
        self.rows, self.head, self.work = rows, round_up(self.n_classes, GROUP), rows.n_rows * (2 + 0.4 * rows.n_cols)
        self.set_pitch(round_up(rows.n_cols, LANES))

    cdef void set_pitch(self, Py_ssize_t pitch) noexcept:
        cdef Py_ssize_t run
        self.pitch, self.n_slabs = pitch, ceil_div(self.rows.n_cols, pitch)
        self.tile_rows = max(TILE_ROWS_PER_CLASS * self.n_classes, LEAST_TILE_CELLS // self.pitch)
        self.tile_rows = max(1, min(self.tile_rows, MOST_TILE_CELLS // self.pitch))
        if not self.rows.row_major:  # memory delivers long runs faster; the tile's turned copy needs room too
            run = max(<Py_ssize_t>COLUMN_RUN, MOST_TILE_CELLS // 2 // self.pitch)
            self.tile_rows = max(self.tile_rows, min(run, self.rows.n_rows // 32))
        self.tile_rows = min(self.tile_rows, self.rows.n_rows, <Py_ssize_t>FIT_TILE_ROWS)

    cdef void cut(self, Py_ssize_t sums, Py_ssize_t stored) noexcept:
        """Each class has that many sums, which with their padding take `stored` doubles."""
        self.slot_size = round_up(self.head + self.n_classes * stored, GROUP)
        self.block_rows = 1
        while self.block_rows * self.rows.n_cols < max(<Py_ssize_t>BLOCK_CELLS, CELLS_PER_SUM * self.n_classes * sums):
            self.block_rows *= 2
        self.n_blocks = ceil_div(self.rows.n_rows, self.block_rows) * self.n_slabs

    cdef Py_ssize_t reserve(self, Py_ssize_t wave, int threads) except -1:
        wave = min(wave, threads * (1 + PARTIAL_BYTES // (8 * self.slot_size * threads)))
        self.memory = new_vector(wave * self.slot_size + LINE // 8, cnp.NPY_DOUBLE)  # NumPy asks for huge pages
        return wave

    cdef inline double* partial(self, Py_ssize_t slot) noexcept nogil:
        return on_line(cnp.PyArray_DATA(self.memory)) + slot * self.slot_size

    cdef bint summarise(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t col, double* partial,
                        double* stage) noexcept nogil:
        """False if those rows hold a bad cell, or their sums overflow."""
        return False

    cdef Py_ssize_t block(self, Py_ssize_t index, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t first = index // self.n_slabs * self.block_rows, col = index % self.n_slabs * self.pitch
        cdef Py_ssize_t stop = min(self.rows.n_rows, first + self.block_rows)
        cdef Py_ssize_t staged = self.tile_rows if self.rows.row_major else round_up(self.tile_rows, LANES)
        cdef Py_ssize_t size = 8 * staged * (self.pitch + GROUP) + LINE
        # Padding lanes are zeroed, since subnormal garbage in them is slow.
        cdef void* stage = calloc(size, 1) if self.rows.n_cols % LANES else malloc(size)
        if stage == NULL:
            return OUT_OF_MEMORY
        cdef bint valid = self.summarise(first, stop, col, self.partial(slot), on_line(stage))
        free(stage)
        return DONE if valid else first


cdef class SparseTraining(TrainingJob):
    """A block is one class, so its sums stay in cache and there is nothing to fold."""

    cdef Sparse rows
    cdef Py_ssize_t* starts     # class k's rows are order[starts[k]:starts[k + 1]], ascending
    cdef Py_ssize_t* order

    def __cinit__(self, Sparse rows not None, *_):
        cdef Py_ssize_t i, n = rows.n_rows
        cdef int32_t code
        self.rows, self.n_blocks = rows, self.n_classes
        self.work = 20.0 * n + 4 * rows.cells + 10.0 * self.n_classes * rows.n_cols
        self.starts = <Py_ssize_t*>zeroed((self.n_classes + 2) * sizeof(Py_ssize_t))
        self.order = <Py_ssize_t*>zeroed(n * sizeof(Py_ssize_t))
        for i in range(n):
            self.codes.read(self.offset + i, 1, &code)
            self.starts[code + 2] += 1
        for i in range(self.n_classes):
            self.starts[i + 2] += self.starts[i + 1]
        for i in range(n):
            self.codes.read(self.offset + i, 1, &code)
            self.order[min(self.starts[code + 1], n - 1)] = i
            self.starts[code + 1] += 1

    def __dealloc__(self):
        free(self.starts)
        free(self.order)

    cdef inline bint member(self, Py_ssize_t place, Row* row) noexcept nogil:
        """Read the row at that place in `order`. A class's rows lie apart, so the next is fetched meanwhile."""
        self.rows.prefetch_row(self.order[min(place + 1, self.rows.n_rows - 1)])
        return self.rows.row(self.order[place], row)
