# This module sums each class's covariance matrix, or the pooled one, in a second pass over a dense X.
#
# A row is centred, scaled by the root of its share of the class's weight, and queued. A full queue is multiplied by
# itself in registers. Only the upper triangle is computed.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from cgnb._runtime cimport loops
from cgnb._runtime.layouts cimport FIT_TILE_ROWS, MEAN, PLANES, PRODUCT_STEPS, QUEUE_ROWS, REST, Queues, matrix_of
from cgnb._runtime.memory cimport doubles
from cgnb._runtime.prefetching cimport Prefetcher
from cgnb._runtime.tiles cimport GROUP, QUAD, ceil_div, round_up
from cgnb._runtime.training cimport DenseTraining

cdef enum:
    BLOCK_ROWS_PER_CLASS = 512  # With this many rows, a block's work outweighs adding up its matrices.


@cython.final
cdef class DenseScatter(DenseTraining):
    """This job adds the rows' products about their class means to the upper triangles of `covariances`.

    `covariances` has shape (n_classes, n_features, n_features), or (1, n_features, n_features) if the classes pool
    theirs. `moments`, of shape (n_classes, PLANES, n_features), are those of the whole table. The weights of class k
    are divided by weight[k], which is not changed. training.pyx describes the other arguments.

    A block's partial result holds the length of each queue, and then each matrix followed by its queue.
    """

    cdef double* means
    cdef Py_ssize_t n_matrices

    def __cinit__(self, part, weight, cnp.ndarray covariances, cnp.ndarray moments):
        cdef Py_ssize_t k, width = self.rows.n_cols
        cdef const double* source = doubles(moments, self.n_classes * PLANES * width)
        self.n_matrices = 1 if len(covariances) == 1 else self.n_classes
        self.total = doubles(covariances, self.n_matrices * width * width)
        self.set_stride(round_up(width, GROUP))
        self.slot_size = self.head + self.n_matrices * self.stride * (self.stride + QUEUE_ROWS)
        self.plan_row_blocks(BLOCK_ROWS_PER_CLASS * self.n_matrices * width)
        self.work += 0.02 * self.rows.cells * width
        self.means = self.zeros(2 * self.n_classes * self.stride)
        for k in range(self.n_classes):
            memcpy(self.means + 2 * k * self.stride, source + (k * PLANES + MEAN) * width, 8 * width)
            memcpy(self.means + (2 * k + 1) * self.stride, source + (k * PLANES + REST) * width, 8 * width)

    cdef inline Queues queues(self, double* partial) noexcept nogil:
        """Return a view of a block's partial result."""
        return Queues(width=self.rows.n_cols, stride=self.stride, means=self.means, weights=self.total_weight,
                      lengths=partial, matrices=partial + self.head, pooled=self.n_matrices == 1)

    cdef bint summarise(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t col, double* partial,
                        double* stage) noexcept nogil:
        """Fill `partial` with the products of the rows from `first` to `stop`.

        The first pass has checked their cells.
        """
        cdef int32_t[FIT_TILE_ROWS] codes
        cdef Py_ssize_t k, n, stride, width = self.rows.n_cols
        # Multiplying one queue takes about this many steps, over which the prefetching is spread.
        cdef Py_ssize_t products = ceil_div(width, QUAD) * ceil_div(width, 5 * loops.n_lanes)
        cdef const double* x
        cdef Prefetcher ahead
        cdef Queues queues = self.queues(partial)
        memset(partial, 0, 8 * self.slot_size)
        while first < stop:
            n = min(self.tile_rows, stop - first)
            x = self.rows.by_rows(first, n, 0, width, stage, &stride)
            ahead = self.rows.prefetcher(first + n, n, ceil_div(n * products * PRODUCT_STEPS, QUEUE_ROWS))
            self.codes.read(self.offset + first, n, codes)
            loops.queue_rows(&queues, x, stride, n, codes, self.weights_from(first), &ahead)
            first += n
        for k in range(self.n_matrices):
            loops.flush_queue(&queues, k, &ahead)
        return True

    cdef void fold(self, Py_ssize_t slot) noexcept nogil:
        """Add the upper triangles of the matrices in that slot to the totals."""
        cdef Py_ssize_t k, i, j, width = self.rows.n_cols
        cdef Queues queues = self.queues(self.partial(slot))
        cdef const double* source
        cdef double* into
        for k in range(self.n_matrices):
            for i in range(width):
                source, into = matrix_of(&queues, k) + i * self.stride, self.total + (k * width + i) * width
                for j in range(i, width):
                    into[j] += source[j]
