# What the training jobs share: labels and weights, and the two ways of cutting a table into blocks.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t
from libc.string cimport memset

from cgnb._runtime cimport loops
from cgnb._runtime.forgetting cimport HEAVIEST
from cgnb._runtime.jobs cimport DONE, Job
from cgnb._runtime.labels cimport LabelCodes
from cgnb._runtime.layouts cimport FIT_TILE_ROWS
from cgnb._runtime.memory cimport Owner, doubles, new_vector
from cgnb._runtime.rows cimport Dense, Rows, Sparse
from cgnb._runtime.tiles cimport GROUP, LINE, ceil_div, round_up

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
    COLUMN_RUN = 16         # at least, from a column-major table, to use whole cache lines


@cython.final
cdef class LargestWeight(Job):
    """Finds `largest` and `typical` in one read of the weights. Fails if one is negative, infinite or NaN."""

    cdef readonly double largest
    cdef double total, squares
    cdef cnp.ndarray owned
    cdef double* partials   # the three above, for each slot
    cdef const double* weights
    cdef Py_ssize_t n

    def __cinit__(self, cnp.ndarray weights not None):
        self.owned, self.n = weights, cnp.PyArray_SIZE(weights)
        self.weights = doubles(weights, self.n)
        self.n_blocks, self.work = ceil_div(self.n, BLOCK_CELLS), 0.5 * self.n

    cdef Py_ssize_t reserve(self, Py_ssize_t wave, int threads) except -1:
        self.partials = self.zeros(3 * wave)
        return wave

    cdef Py_ssize_t block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil:
        cdef Py_ssize_t first = index * BLOCK_CELLS
        cdef double* partial = self.partials + 3 * slot
        cdef Py_ssize_t n = min(<Py_ssize_t>BLOCK_CELLS, self.n - first)
        partial[0] = loops.largest_weight(self.weights + first, n, HEAVIEST, partial + 1)
        return DONE if partial[0] >= 0 else first

    cdef void fold(self, Py_ssize_t slot) noexcept nogil:
        self.largest = max(self.largest, self.partials[3 * slot])
        self.total += self.partials[3 * slot + 1]
        self.squares += self.partials[3 * slot + 2]

    @property
    def typical(self) -> float:
        """The weights' own weighted mean. Where the squares underflow or overflow, the largest stands in."""
        return self.squares / self.total if 1e-290 < self.squares < 1e308 else min(self.largest, HEAVIEST) or 1.0


cdef class TrainingJob(Job):
    def __cinit__(self, Rows rows not None, LabelCodes codes not None, cnp.ndarray weights, Py_ssize_t offset,
                  cnp.ndarray weight, cnp.ndarray totals, *_):
        if not 0 <= offset <= codes.n_rows - rows.n_rows:
            raise ValueError("more rows than labels")
        self.codes, self.offset, self.n_classes, self.owned = codes, offset, codes.n_classes, (weights, weight, totals)
        self.total_weight = doubles(weight, self.n_classes)
        if weights is not None:
            self.weights = doubles(weights, codes.n_rows) + offset


cdef class DenseTraining(TrainingJob):
    def __cinit__(self, Dense rows not None, *_):
        self.rows, self.head, self.work = rows, round_up(self.n_classes, GROUP), rows.n_rows * (2 + 0.4 * rows.n_cols)
        self.set_stride(loops.whole_vectors(rows.n_cols))

    cdef void set_stride(self, Py_ssize_t stride) noexcept:
        cdef Py_ssize_t run
        self.stride, self.n_slabs = stride, ceil_div(self.rows.n_cols, stride)
        self.tile_rows = self.n_classes * max(<Py_ssize_t>TILE_ROWS_PER_CLASS, TILE_CELLS_PER_CLASS // self.stride)
        self.tile_rows = max(self.tile_rows, LEAST_TILE_CELLS // self.stride)
        self.tile_rows = max(1, min(self.tile_rows, MOST_TILE_CELLS // self.stride))
        if not self.rows.row_major:  # memory delivers long runs faster; the tile's turned copy needs room too
            run = max(<Py_ssize_t>COLUMN_RUN, MOST_TILE_CELLS // 2 // self.stride)
            self.tile_rows = max(self.tile_rows, min(run, self.rows.n_rows // 32))
        self.tile_rows = min(self.tile_rows, self.rows.n_rows, <Py_ssize_t>FIT_TILE_ROWS)
        cdef Py_ssize_t staged = self.tile_rows if self.rows.row_major else loops.whole_vectors(self.tile_rows)
        self.scratch_bytes = 8 * staged * (self.stride + GROUP)

    cdef void cut(self, Py_ssize_t sums, Py_ssize_t stored) noexcept:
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

    cdef bint summarise(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t col, double* partial,
                        double* stage) noexcept nogil:
        return False

    cdef Py_ssize_t block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil:
        cdef Py_ssize_t first = index // self.n_slabs * self.block_rows, col = index % self.n_slabs * self.stride
        cdef Py_ssize_t stop = min(self.rows.n_rows, first + self.block_rows)
        if self.rows.n_cols % loops.n_lanes and stop + loops.n_lanes > self.rows.safe_rows:
            memset(scratch, 0, self.scratch_bytes)  # subnormal garbage in the padding lanes would be slow
        return DONE if self.summarise(first, stop, col, self.partial(slot), scratch) else first


cdef class SparseTraining(TrainingJob):
    def __cinit__(self, Sparse rows not None, *_):
        cdef Py_ssize_t i, n = rows.n_rows
        cdef Owner memory = Owner()
        cdef int32_t* codes = <int32_t*>memory.zeroed(4 * n)
        self.codes.read(self.offset, n, codes)
        self.rows, self.n_blocks, self.scratch_bytes = rows, self.n_classes, 12 * rows.n_cols
        self.work = 20.0 * n + 4 * rows.cells + 10.0 * self.n_classes * rows.n_cols
        self.starts = <Py_ssize_t*>self.zeroed((self.n_classes + 2) * sizeof(Py_ssize_t))
        self.order = <Py_ssize_t*>self.zeroed(n * sizeof(Py_ssize_t))
        for i in range(n):
            self.starts[codes[i] + 2] += 1
        for i in range(self.n_classes):
            self.starts[i + 2] += self.starts[i + 1]
        for i in range(n):
            self.order[self.starts[codes[i] + 1]] = i
            self.starts[codes[i] + 1] += 1
