# What the training jobs share: labels and weights, and the two ways of cutting a table into blocks.

cdef enum:
    BLOCK_CELLS = 131072    # at least, so that a block outweighs handing it to a thread
    CELLS_PER_SUM = 32      # at least, for each number in a block's result, so that a block outweighs merging it
    PART_CELLS = 1 << 20    # converted at a time by Python. Smaller blocks end where its parts do
    PARTIAL_BYTES = 1 << 20  # for a wave's partial results, beyond one for each thread
    # A tile is converted, and prefetched, at a time. It has enough rows of each class to repay loading its sums,
    # as long as it and the next stay in a 512 KB L2 cache.
    TILE_ROWS_PER_CLASS = 16
    TILE_CELLS_PER_CLASS = 512
    LEAST_TILE_CELLS = 2048
    MOST_TILE_CELLS = 32768
    FIT_TILE_ROWS = 2048    # at most, for the arrays on the stack
    COLUMN_RUN = 16         # at least, from a column-major table, to use whole cache lines


cdef inline bint acceptable(const double* x, Py_ssize_t n, bint gaps) noexcept nogil:
    """No infinity, and no NaN unless gaps are allowed."""
    cdef Py_ssize_t j
    for j in range(n):
        if not fabs(x[j]) <= DBL_MAX and not (gaps and x[j] != x[j]):
            return False
    return True


@cython.final
cdef class LargestWeight(Job):
    """Finds `largest` in one read of the weights. Fails if one is negative, infinite or NaN."""

    cdef readonly double largest
    cdef cnp.ndarray owned, partials
    cdef const double* weights
    cdef Py_ssize_t n

    def __cinit__(self, cnp.ndarray weights not None):
        self.owned, self.n = weights, cnp.PyArray_SIZE(weights)
        self.weights = doubles(weights, self.n)
        self.n_blocks, self.work = ceil_div(self.n, BLOCK_CELLS), 0.5 * self.n

    cdef Py_ssize_t reserve(self, Py_ssize_t wave, int threads) except -1:
        self.partials = new_vector(wave * LANES, cnp.NPY_DOUBLE)
        return wave

    cdef Py_ssize_t block(self, Py_ssize_t index, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t v, first = index * BLOCK_CELLS, n = min(<Py_ssize_t>BLOCK_CELLS, self.n - first)
        cdef vec weight, largest = v_set(0)
        cdef int valid = lanes_among(LANES)
        for v in range(ceil_div(n, LANES)):
            weight = load_some(self.weights + first + v * LANES, n - v * LANES)
            valid &= v_bits(v_lt(weight, v_set(INFINITY))) & ~v_bits(v_lt(weight, v_set(0)))
            largest = v_max(largest, weight)
        v_store(<double*>cnp.PyArray_DATA(self.partials) + slot * LANES, largest)
        return DONE if valid == lanes_among(LANES) else first

    cdef void fold(self, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t lane
        for lane in range(LANES):
            self.largest = max(self.largest, (<double*>cnp.PyArray_DATA(self.partials))[slot * LANES + lane])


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

    cdef bint read_weights(self, Py_ssize_t first, Py_ssize_t n, double unit, double* out) noexcept nogil:
        """Write n weights over `unit`, to whole vectors. Returns whether all are above 0."""
        cdef Py_ssize_t v, i
        cdef vec weight, shrink = v_set(1 / unit)
        cdef int zeros = 0
        if self.weights == NULL:
            fill(out, 1 / unit, n)
            return True
        for v in range(ceil_div(n, LANES)):
            i = v * LANES
            prefetch(<uintptr_t>(self.weights + first + n + i))
            weight = v_mul(load_some(self.weights + first + i, n - i), shrink)
            v_store(out + i, weight)
            zeros |= v_bits(v_eq(weight, v_set(0))) & lanes_among(n - i)
        return not zeros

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
        self.tile_rows = self.n_classes * max(<Py_ssize_t>TILE_ROWS_PER_CLASS, TILE_CELLS_PER_CLASS // self.pitch)
        self.tile_rows = max(self.tile_rows, LEAST_TILE_CELLS // self.pitch)
        self.tile_rows = max(1, min(self.tile_rows, MOST_TILE_CELLS // self.pitch))
        if not self.rows.row_major:  # memory delivers long runs faster; the tile's turned copy needs room too
            run = max(<Py_ssize_t>COLUMN_RUN, MOST_TILE_CELLS // 2 // self.pitch)
            self.tile_rows = max(self.tile_rows, min(run, self.rows.n_rows // 32))
        self.tile_rows = min(self.tile_rows, self.rows.n_rows, <Py_ssize_t>FIT_TILE_ROWS)

    cdef void cut(self, Py_ssize_t sums, Py_ssize_t stored) noexcept:
        """Each class has that many sums, which with their padding take `stored` doubles."""
        self.slot_size = round_up(self.head + self.n_classes * stored, GROUP)
        cdef Py_ssize_t least_cells = CELLS_PER_SUM * self.n_classes * sums
        # Four times as many make the merging cheaper still, as long as that leaves blocks for the threads.
        self.cut_rows(max(least_cells, min(4 * least_cells, PART_CELLS // 2)))

    cdef void cut_rows(self, Py_ssize_t least_cells) noexcept:
        cdef Py_ssize_t n_rows = self.rows.n_rows
        self.block_rows = 1
        while self.block_rows * self.rows.n_cols < max(<Py_ssize_t>BLOCK_CELLS, least_cells):
            self.block_rows *= 2
        if n_rows > self.block_rows and self.block_rows * self.rows.n_cols > PART_CELLS:
            # Blocks so large are few: an even number of equal ones keeps threads from waiting for the last.
            self.block_rows = ceil_div(n_rows, round_up(ceil_div(n_rows, self.block_rows), 2))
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
        cdef bint padded = self.rows.n_cols % LANES != 0 and stop + LANES > self.rows.safe_rows
        cdef void* stage = calloc(size, 1) if padded else malloc(size)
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
