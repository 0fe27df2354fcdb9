# This module has the assignment step of k-means: each point is added to the nearest centre of its own class.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from cgnb._runtime cimport loops
from cgnb._runtime.jobs cimport DONE, Job
from cgnb._runtime.layouts cimport MOST_CLUSTERS, MOST_COORDINATES
from cgnb._runtime.memory cimport doubles

cdef enum:
    MOST_CLUSTER_BLOCKS = 16  # Every block reads all the labels, so more blocks would repeat that work too often.


@cython.final
cdef class Gathering(Job):
    """This job adds each point's weight, coordinates and their products to the sums of its nearest cluster.

    `points` has shape (n_points, width), and `codes` and `weights` have shape (n_points,). `centres` has shape
    (n_classes, width, n_clusters), and `sums` has shape (n_classes, n_clusters, n_sum_rows, width + 1).

    Let p be the point with a 1 put before it. Then weight * p[i] * p[j] is added to sums[class, cluster, i, j], for
    each i below n_sum_rows. No two blocks share a class, so each sum is added up in the order of the rows.
    """

    cdef Py_ssize_t n_points, width, n_clusters, n_sum_rows
    cdef const double* points
    cdef const double* weights
    cdef const int32_t* codes
    cdef double* centres
    cdef double* sums
    cdef object owned

    def __cinit__(self, cnp.ndarray points not None, codes, cnp.ndarray weights, cnp.ndarray centres not None,
                  cnp.ndarray sums not None):
        cdef Py_ssize_t n_classes = len(centres), size = cnp.PyArray_SIZE(centres)
        self.n_points, self.width = (<object>points).shape
        _, self.n_clusters, self.n_sum_rows, _ = (<object>sums).shape
        if (not 0 < self.n_clusters <= MOST_CLUSTERS or self.width > MOST_COORDINATES
                or self.n_sum_rows > self.width + 1):
            raise ValueError("expected a few clusters and coordinates")
        if len(codes) != self.n_points or codes.min() < 0 or codes.max() >= n_classes:
            raise ValueError("expected a class for each point")
        codes = cnp.PyArray_FROM_OTF(codes, cnp.NPY_INT32, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST)
        self.owned, self.codes = (points, codes, weights, sums), <const int32_t*>cnp.PyArray_DATA(codes)
        self.points, self.weights = doubles(points, self.n_points * self.width), doubles(weights, self.n_points)
        self.sums = doubles(sums, n_classes * self.n_clusters * self.n_sum_rows * (self.width + 1))
        self.centres = self.zeros(size)  # The copy is padded, so a SIMD vector may be read past its end.
        memcpy(self.centres, doubles(centres, n_classes * self.width * self.n_clusters), 8 * size)
        self.n_blocks = min(n_classes, <Py_ssize_t>MOST_CLUSTER_BLOCKS)
        self.work = self.n_points * (20 + 0.1 * self.width * (self.n_clusters + self.n_sum_rows))

    cdef Py_ssize_t do_block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil:
        """Add the points of every class whose number is `index` modulo MOST_CLUSTER_BLOCKS."""
        cdef double[1 + MOST_COORDINATES] p
        cdef Py_ssize_t row, k, nearest, i, width = self.width
        cdef double* sums
        p[0] = 1
        for row in range(self.n_points):
            k = self.codes[row]
            if k % MOST_CLUSTER_BLOCKS != index or self.weights[row] == 0:
                continue
            memcpy(p + 1, self.points + row * width, 8 * width)
            nearest = loops.nearest_centre(p + 1, width, self.centres + k * width * self.n_clusters, self.n_clusters)
            sums = self.sums + (k * self.n_clusters + nearest) * self.n_sum_rows * (width + 1)
            for i in range(self.n_sum_rows):
                loops.add_scaled(sums + i * (width + 1), self.weights[row] * p[i], p, width + 1)
        return DONE
