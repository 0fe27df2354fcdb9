# This module scores the quadratic form of term, which serves discriminant analysis.
#
# A class's score is a constant minus |A (x - mean)|^2. The factor A is upper triangular, and is stored in blocks of
# GROUP rows.

cimport cython
cimport numpy as cnp
from libc.string cimport memcpy

from cgnb._runtime cimport loops
from cgnb._runtime.layouts cimport Quadratic, block_start, factor_entry, observed_cell
from cgnb._runtime.memory cimport doubles
from cgnb._runtime.prefetching cimport Prefetcher
from cgnb._runtime.rows cimport Dense
from cgnb._runtime.term cimport Balance, Squares, Workspace, add_to_balance
from cgnb._runtime.tiles cimport GROUP, PANEL, QUAD, TILE, Row, ceil_div, round_up


@cython.final
cdef class QuadraticTerm(Squares):
    """This is a compiled quadratic term. `parameters` is a `QuadraticParameters` of cgnb/_terms/quadratic.py."""

    cdef Quadratic form

    def __cinit__(self, term, context, parameters):
        cdef cnp.ndarray factors = parameters.factors
        cdef Py_ssize_t k, i, j
        cdef Py_ssize_t width = self.width
        cdef Py_ssize_t n_tables = len(factors)
        cdef Py_ssize_t rank = cnp.PyArray_DIM(factors, 1)
        cdef const double* source = doubles(factors, n_tables * rank * width)
        cdef const double* means = doubles(parameters.means, self.n_classes * width)
        if rank > width or n_tables not in (1, self.n_classes):
            raise ValueError("expected a factor for each class, no taller than it is wide")
        cdef Py_ssize_t n_blocks = max(1, ceil_div(rank, GROUP))  # Even a block of zeros lets NaN reach the sum.
        cdef Py_ssize_t size = block_start(n_blocks, width)
        cdef double* own_means = self.zeros(self.n_classes * width)
        cdef double* own_origins = self.zeros(width)
        cdef double* own_factors = self.zeros(n_tables * size)
        cdef Py_ssize_t class_stride = size if n_tables > 1 else 0
        cdef double sign = -1 if parameters.negative else 1
        self.form = Quadratic(self.n_classes, width, n_blocks, class_stride, self.skips_missing, sign, own_means,
                              own_origins, own_factors)
        memcpy(self.form.means, means, sizeof(double) * self.n_classes * width)
        memcpy(self.form.origins, doubles(parameters.origins, width), sizeof(double) * width)
        for k in range(n_tables):
            for i in range(rank):
                for j in range(i, width):
                    factor_entry(&self.form, k, i, j)[0] = source[(k * rank + i) * width + j]
        self.set_constants(parameters.constants)
        self.row_work = self.n_classes * (width + 0.04 * size)
        self.tile_spare = round_up(width, PANEL) * TILE + width * loops.n_band_rows

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        loops.add_quadratic_row(&self.form, cells, scores)

    cdef void add_tile(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Workspace* work,
                       double* scores) noexcept nogil:
        """Load all the tile's columns into `work.spare`, since each square needs them all, and add the scores."""
        cdef Py_ssize_t panel, j, width = self.width
        cdef Py_ssize_t quads = min(self.form.n_blocks * GROUP // QUAD, ceil_div(width, QUAD))
        cdef double* columns = work.spare
        cdef Prefetcher ahead = rows.prefetcher(first + TILE, TILE,
                                                self.n_classes * quads * (TILE // loops.n_band_rows))
        for panel in range(ceil_div(width, PANEL)):
            j = panel * PANEL
            self.load_panel(rows, first, n, j, min(<Py_ssize_t>PANEL, width - j), work.stage, columns + j * TILE)
        loops.add_quadratic_tile(&self.form, columns, n, columns + round_up(width, PANEL) * TILE, scores, &ahead)

    cdef double advantage(self, const Row* cells, Py_ssize_t k, Py_ssize_t rival) noexcept nogil:
        """Return class k's score minus the rival's.

        Each pair of squares is subtracted as a difference times a sum, so that what the two share cancels.
        """
        cdef Balance balance = Balance(0, 0)
        cdef const double* mean = self.form.means + k * self.width
        cdef const double* rival_mean = self.form.means + rival * self.width
        cdef double x, ours, theirs, difference, total
        cdef Py_ssize_t i, j
        for i in range(min(self.form.n_blocks * GROUP, self.width)):
            difference = 0
            total = 0
            for j in range(i, self.width):
                x = observed_cell(&self.form, cells.values[j], j)
                ours = factor_entry(&self.form, k, i, j)[0]
                theirs = factor_entry(&self.form, rival, i, j)[0]
                difference += (x - rival_mean[j]) * (ours - theirs) + (rival_mean[j] - mean[j]) * ours
                total += (x - mean[j]) * ours + (x - rival_mean[j]) * theirs
            if difference != 0:
                add_to_balance(&balance, self.form.sign * difference * total)
        return balance.gains - balance.losses
