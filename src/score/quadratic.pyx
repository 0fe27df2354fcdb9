# The quadratic form: constant - |A (x - mean)|^2, where A is zero below its diagonal.

cimport cython
cimport numpy as cnp
from libc.string cimport memcpy

from cgnb._runtime cimport loops
from cgnb._runtime.layouts cimport Quadratic, block_start, factor_entry, observed_cell
from cgnb._runtime.memory cimport doubles
from cgnb._runtime.prefetching cimport Prefetcher
from cgnb._runtime.rows cimport Dense
from cgnb._runtime.term cimport Balance, Squares, Work, weigh
from cgnb._runtime.tiles cimport GROUP, PANEL, QUAD, TILE, Row, ceil_div, round_up


@cython.final
cdef class QuadraticTerm(Squares):
    """`factors` is classes x rank x columns, or has one matrix for all classes. A missing value stands at `origins`."""

    cdef Quadratic form

    def __cinit__(self, term, context, cnp.ndarray means, cnp.ndarray factors, cnp.ndarray constants,
                  cnp.ndarray origins, bint negative):
        cdef Py_ssize_t k, i, j, width = self.width, n_tables = len(factors), rank = cnp.PyArray_DIM(factors, 1)
        cdef const double* source = doubles(factors, n_tables * rank * width)
        if rank > width or n_tables not in (1, self.n_classes):
            raise ValueError("expected a factor for each class, no taller than it is wide")
        cdef Py_ssize_t n_blocks = max(1, ceil_div(rank, GROUP))  # a block of zeros still shows NaN and infinity
        cdef Py_ssize_t size = block_start(n_blocks, width)
        self.form = Quadratic(self.n_classes, width, n_blocks, size if n_tables > 1 else 0, self.skips_missing,
                              -1 if negative else 1, self.zeros(self.n_classes * width), self.zeros(width),
                              self.zeros(n_tables * size))
        memcpy(self.form.means, doubles(means, self.n_classes * width), 8 * self.n_classes * width)
        memcpy(self.form.origins, doubles(origins, width), 8 * width)
        for k in range(n_tables):
            for i in range(rank):
                for j in range(i, width):
                    factor_entry(&self.form, k, i, j)[0] = source[(k * rank + i) * width + j]
        self.set_constants(constants)
        self.row_work = self.n_classes * (width + 0.04 * size)
        self.tile_spare = round_up(width, PANEL) * TILE + width * loops.n_band_rows

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        loops.add_quadratic_row(&self.form, cells, scores)

    cdef void add_tile(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work, double* scores) noexcept nogil:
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
        """Each square less the rival's, as a difference times a sum, so that what the two share cancels."""
        cdef Balance balance = Balance(0, 0)
        cdef const double* mean = self.form.means + k * self.width
        cdef const double* rival_mean = self.form.means + rival * self.width
        cdef double x, ours, theirs, difference, total
        cdef Py_ssize_t i, j
        for i in range(min(self.form.n_blocks * GROUP, self.width)):
            difference = total = 0
            for j in range(i, self.width):
                x = observed_cell(&self.form, cells.values[j], j)
                ours, theirs = factor_entry(&self.form, k, i, j)[0], factor_entry(&self.form, rival, i, j)[0]
                difference += (x - rival_mean[j]) * (ours - theirs) + (rival_mean[j] - mean[j]) * ours
                total += (x - mean[j]) * ours + (x - rival_mean[j]) * theirs
            if difference != 0:
                weigh(&balance, self.form.sign * difference * total)
        return balance.gains - balance.losses
