# This module has the base classes of the jobs that compute statistics from labelled rows.
#
# A job (see core/jobs.pyx) is cut into blocks, which threads compute and which are then folded into the totals in
# order, so the result does not depend on the number of threads. A dense table is cut by rows, and a sparse one by
# class and then by rows.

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
    # A block has at least this many cells (1 MB), so that its work outweighs handing it to a thread.
    BLOCK_CELLS = 131072
    # A block has at least this many cells for each number in its result, so that its work outweighs merging it.
    CELLS_PER_SUM = 32
    # Python converts this many cells at a time. Smaller blocks end where its parts do.
    PART_CELLS = 1 << 20
    # Beyond one for each thread, the partial results that wait to be folded take at most this much memory.
    PARTIAL_BYTES = 1 << 20
    # A tile is converted, and prefetched, at a time. It has enough rows of each class to repay loading its sums,
    # as long as it and the next stay in a 512 KB L2 cache.
    TILE_ROWS_PER_CLASS = 16
    TILE_CELLS_PER_CLASS = 512
    LEAST_TILE_CELLS = 2048
    MOST_TILE_CELLS = 32768
    # At least this many rows are read from each column of a column-major table, to use whole cache lines.
    COLUMN_RUN = 16
    # A piece of a sparse matrix has at least this many entries for each number in its result, which must be cleared and
    # merged. So the partial results take at most half a byte for each entry.
    ENTRIES_PER_SUM = 16
    # A large sparse matrix is cut into about this many pieces, which is enough for most machines' cores.
    MOST_PIECES = 64


@cython.final
cdef class LargestWeight(Job):
    """This job finds the `largest` and the `typical` of the sample weights, of shape (n_rows,), in one read.

    It fails if a weight is negative, infinite or NaN.
    """

    cdef readonly double largest
    cdef double total, squares
    cdef cnp.ndarray owned
    cdef double* partials  # Each slot has a block's largest weight, total and sum of squares.
    cdef const double* weights
    cdef Py_ssize_t n

    def __cinit__(self, cnp.ndarray weights not None):
        self.owned, self.n = weights, cnp.PyArray_SIZE(weights)
        self.weights = doubles(weights, self.n)
        self.n_blocks, self.work = ceil_div(self.n, BLOCK_CELLS), 0.5 * self.n

    cdef Py_ssize_t reserve(self, Py_ssize_t wave, int threads) except -1:
        self.partials = self.zeros(3 * wave)
        return wave

    cdef Py_ssize_t do_block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil:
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
        """Return the weights' own weighted mean, or the largest weight if their squares underflow or overflow."""
        if 1e-290 < self.squares < 1e308:
            return self.squares / self.total
        return min(self.largest, HEAVIEST) or 1.0


@cython.final
cdef class LabelledRows:
    """This record holds one part of a batch: its `rows`, and the whole batch's class `codes` and sample `weights`.

    The part starts at row `offset` of the batch. `weights` has shape (n_batch_rows,), or is None if all are 1.
    """

    def __cinit__(self, Rows rows not None, LabelCodes codes not None, cnp.ndarray weights, Py_ssize_t offset):
        if not 0 <= offset <= codes.n_rows - rows.n_rows:
            raise ValueError("more rows than labels")
        self.rows = rows
        self.codes = codes
        self.weights = weights
        self.offset = offset


cdef class TrainingJob(Job):
    """A training job adds the statistics of the rows in `part` to `totals`, and their weights to `weight`.

    `weight` has shape (n_classes,). Each subclass gives the shape of `totals`, and may take further arguments.
    """

    def __cinit__(self, LabelledRows part not None, cnp.ndarray weight, cnp.ndarray totals, *_):
        self.codes = part.codes
        self.offset = part.offset
        self.n_classes = part.codes.n_classes
        self.owned = part, weight, totals
        self.total_weight = doubles(weight, self.n_classes)
        if part.weights is not None:
            self.weights = doubles(part.weights, part.codes.n_rows) + part.offset


cdef class DenseTraining(TrainingJob):
    """This is the base of the training jobs on a dense table. A block is a run of rows.

    A block's partial result holds each class's weight and then, from place `head`, each class's sums. A subclass
    implements `summarise`, which fills it, and `fold`, which adds it to the totals.
    """

    def __cinit__(self, LabelledRows part, *_):
        cdef Dense rows = part.rows
        self.rows = rows
        self.head = round_up(self.n_classes, GROUP)
        self.work = rows.n_rows * (2 + 0.4 * rows.n_cols)
        self.set_stride(loops.whole_vectors(rows.n_cols))

    cdef void set_stride(self, Py_ssize_t stride) noexcept:
        """Set the padded number of columns in a block, and choose the size of a tile to suit it."""
        cdef Py_ssize_t run
        self.stride, self.n_slabs = stride, ceil_div(self.rows.n_cols, stride)
        self.tile_rows = self.n_classes * max(<Py_ssize_t>TILE_ROWS_PER_CLASS, TILE_CELLS_PER_CLASS // self.stride)
        self.tile_rows = max(self.tile_rows, LEAST_TILE_CELLS // self.stride)
        self.tile_rows = max(1, min(self.tile_rows, MOST_TILE_CELLS // self.stride))
        if not self.rows.row_major:
            # Memory delivers long runs faster. Half of the room is left for the tile's transposed copy.
            run = max(<Py_ssize_t>COLUMN_RUN, MOST_TILE_CELLS // 2 // self.stride)
            self.tile_rows = max(self.tile_rows, min(run, self.rows.n_rows // 32))
        self.tile_rows = min(self.tile_rows, self.rows.n_rows, <Py_ssize_t>FIT_TILE_ROWS)
        cdef Py_ssize_t staged = self.tile_rows if self.rows.row_major else loops.whole_vectors(self.tile_rows)
        self.scratch_bytes = 8 * staged * (self.stride + GROUP)

    cdef void plan_blocks(self, Py_ssize_t sums, Py_ssize_t stored) noexcept:
        """Cut the table into blocks, given that each class has that many sums, which take `stored` doubles."""
        self.slot_size = round_up(self.head + self.n_classes * stored, GROUP)
        cdef Py_ssize_t least_cells = CELLS_PER_SUM * self.n_classes * sums
        # Four times as many make the merging cheaper still, as long as that leaves blocks for the threads.
        self.plan_row_blocks(max(least_cells, min(4 * least_cells, PART_CELLS // 2)))

    cdef void plan_row_blocks(self, Py_ssize_t least_cells) noexcept:
        """Cut the table into blocks of whole rows, each with at least that many cells."""
        cdef Py_ssize_t n_rows = self.rows.n_rows
        self.block_rows = 1
        while self.block_rows * self.rows.n_cols < max(<Py_ssize_t>BLOCK_CELLS, least_cells):
            self.block_rows *= 2
        if n_rows > self.block_rows and self.block_rows * self.rows.n_cols > PART_CELLS:
            # Blocks so large are few: an even number of equal ones keeps threads from waiting for the last.
            self.block_rows = ceil_div(n_rows, round_up(ceil_div(n_rows, self.block_rows), 2))
        self.n_blocks = ceil_div(self.rows.n_rows, self.block_rows) * self.n_slabs

    cdef Py_ssize_t reserve(self, Py_ssize_t wave, int threads) except -1:
        """Allocate the partial results of up to `wave` blocks, and return how many there is room for."""
        wave = min(wave, threads * (1 + PARTIAL_BYTES // (8 * self.slot_size * threads)))
        self.memory = new_vector(wave * self.slot_size + LINE // 8, cnp.NPY_DOUBLE)  # NumPy asks for huge pages.
        return wave

    cdef bint summarise(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t col, double* partial,
                        double* stage) noexcept nogil:
        """Fill `partial` from the rows from `first` to `stop`. Return False at a bad cell or an overflow.

        The block's columns start at `col`, and `stage` is working space for one tile.
        """
        return False

    cdef Py_ssize_t do_block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil:
        """Summarise the block with that index into a slot. Return DONE, or its first row if that fails."""
        cdef Py_ssize_t first = index // self.n_slabs * self.block_rows, col = index % self.n_slabs * self.stride
        cdef Py_ssize_t stop = min(self.rows.n_rows, first + self.block_rows)
        if self.rows.n_cols % loops.n_lanes and stop + loops.n_lanes > self.rows.safe_rows:
            memset(scratch, 0, self.scratch_bytes)  # Subnormal garbage in the padding would be slow.
        return DONE if self.summarise(first, stop, col, self.partial(slot), scratch) else first


cdef class SparseTraining(TrainingJob):
    """This is the base of the training jobs on a CSR matrix.

    A block is a piece of one class's rows, so its sums stay in cache. A class's first piece is added straight to the
    totals, and only a large class has more. A subclass calls `plan_pieces`, and implements `summarise` and `merge`.
    """

    def __cinit__(self, LabelledRows part, *_):
        cdef Sparse rows = part.rows
        self.rows = rows
        self.work = 20.0 * rows.n_rows + 2 * rows.cells + 2.0 * self.n_classes * rows.n_cols

    cdef int plan_pieces(self, cnp.ndarray totals, Py_ssize_t size) except -1:
        """Cut the matrix into pieces, given the `totals`, in which each class has `size` doubles."""
        cdef Owner memory = Owner()
        cdef Py_ssize_t* starts = <Py_ssize_t*>memory.allocate_zeros((self.n_classes + 2) * sizeof(Py_ssize_t))
        cdef Py_ssize_t k, p, n, n_pieces, n_rows = self.rows.n_rows
        cdef Py_ssize_t piece_rows = count_piece_rows(self.rows, size)
        cdef Py_ssize_t most_partials = n_rows // piece_rows
        self.total, self.size = doubles(totals, self.n_classes * size), size
        self.order = <Py_ssize_t*>self.allocate_zeros(n_rows * sizeof(Py_ssize_t))
        sort_by_class(self.codes, self.offset, n_rows, starts, self.order)
        self.pieces = <Piece*>self.allocate_zeros((self.n_classes + most_partials) * sizeof(Piece))
        self.memory = new_vector(most_partials * size, cnp.NPY_DOUBLE)  # NumPy asks for huge pages.
        cdef double* unused = <double*>cnp.PyArray_DATA(self.memory)
        cdef Piece* piece
        for k in range(self.n_classes):
            n = starts[k + 1] - starts[k]
            n_pieces = ceil_div(n, piece_rows)
            for p in range(n_pieces):
                piece = self.pieces + self.n_blocks
                piece.k, piece.totals = k, self.total + k * size
                piece.first, piece.stop = starts[k] + n * p // n_pieces, starts[k] + n * (p + 1) // n_pieces
                if p > 0:
                    piece.totals, piece.is_partial = unused, True
                    unused += size
                self.n_blocks += 1
        return 0

    cdef bint summarise(self, Piece* piece, double* scratch) noexcept nogil:
        """Add a piece's rows to its `totals`, and set its `weight`. Return False at a bad cell or an overflow."""
        return False

    cdef void merge(self, double* totals, const double* partial) noexcept nogil:
        """Merge a partial result into its class's totals."""

    cdef Py_ssize_t do_block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil:
        """Summarise the piece with that index. Return DONE, or row 0 if that fails, since the rows are out of order."""
        cdef Piece* piece = self.pieces + index
        # Totals without weight are zeros already, but in fresh pages. Reading one of those before writing to it would
        # cost a second page fault, which interrupts every thread.
        if piece.is_partial or not self.total_weight[piece.k]:
            memset(piece.totals, 0, sizeof(double) * self.size)
        return DONE if self.summarise(piece, scratch) else 0

    cdef void fold(self, Py_ssize_t slot) noexcept nogil:
        cdef Piece* piece = self.pieces + self.first_block + slot
        self.total_weight[piece.k] += piece.weight
        if piece.is_partial:
            self.merge(self.total + piece.k * self.size, piece.totals)


cdef Py_ssize_t count_piece_rows(Sparse rows, Py_ssize_t size) noexcept:
    """Return the most rows that a block of a sparse matrix should have, if its partial result takes `size` doubles."""
    cdef double entries = max(<double>BLOCK_CELLS, <double>ENTRIES_PER_SUM * size, rows.cells / MOST_PIECES)
    return 1 + <Py_ssize_t>(rows.n_rows * min(1.0, entries / (rows.cells + 1)))


cdef int sort_by_class(LabelCodes labels, Py_ssize_t offset, Py_ssize_t n, Py_ssize_t* starts,
                       Py_ssize_t* order) except -1:
    """Sort the n rows from `offset` on by counting, so that class k's are order[starts[k]:starts[k + 1]], ascending.

    `starts` has shape (n_classes + 2,), and must hold zeros.
    """
    cdef Owner memory = Owner()
    cdef int32_t* codes = <int32_t*>memory.allocate_zeros(4 * n)
    cdef Py_ssize_t i, k
    labels.read(offset, n, codes)
    for i in range(n):
        starts[codes[i] + 2] += 1
    for k in range(labels.n_classes):
        starts[k + 2] += starts[k + 1]
    for i in range(n):  # Placing the rows moves each start into its final position.
        order[starts[codes[i] + 1]] = i
        starts[codes[i] + 1] += 1
    return 0
