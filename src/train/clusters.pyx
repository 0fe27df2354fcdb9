# Each point joins the nearest centre of its class.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from cgnb._runtime cimport loops
from cgnb._runtime.jobs cimport DONE, Job
from cgnb._runtime.layouts cimport MOST_CLUSTERS, MOST_COORDINATES
from cgnb._runtime.memory cimport doubles

cdef enum:
    MOST_BLOCKS = 16    # each reads all the labels


@cython.final
cdef class Gathering(Job):
    """With p for 1 and then the point, adds weight * p[i] * p[j] to sums[class, cluster, i, j], for as many i as fit.

    `centres` is classes x coordinates x clusters. A block has classes of its own, so their sums keep the rows' order.
    """

    cdef Py_ssize_t n_points, width, n_clusters, depth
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
        _, self.n_clusters, self.depth, _ = (<object>sums).shape
        if not 0 < self.n_clusters <= MOST_CLUSTERS or self.width > MOST_COORDINATES or self.depth > self.width + 1:
            raise ValueError("expected a few clusters and coordinates")
        if len(codes) != self.n_points or codes.min() < 0 or codes.max() >= n_classes:
            raise ValueError("expected a class for each point")
        codes = cnp.PyArray_FROM_OTF(codes, cnp.NPY_INT32, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST)
        self.owned, self.codes = (points, codes, weights, sums), <const int32_t*>cnp.PyArray_DATA(codes)
        self.points, self.weights = doubles(points, self.n_points * self.width), doubles(weights, self.n_points)
        self.sums = doubles(sums, n_classes * self.n_clusters * self.depth * (self.width + 1))
        self.centres = self.zeros(size)     # a copy, past whose end a vector may be read
        memcpy(self.centres, doubles(centres, n_classes * self.width * self.n_clusters), 8 * size)
        self.n_blocks = min(n_classes, <Py_ssize_t>MOST_BLOCKS)
        self.work = self.n_points * (20 + 0.1 * self.width * (self.n_clusters + self.depth))

    cdef Py_ssize_t block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil:
        cdef double[1 + MOST_COORDINATES] p
        cdef Py_ssize_t row, k, nearest, i, width = self.width
        cdef double* sums
        p[0] = 1
        for row in range(self.n_points):
            k = self.codes[row]
            if k % MOST_BLOCKS != index or self.weights[row] == 0:
                continue
            memcpy(p + 1, self.points + row * width, 8 * width)
            nearest = loops.nearest_centre(p + 1, width, self.centres + k * width * self.n_clusters, self.n_clusters)
            sums = self.sums + (k * self.n_clusters + nearest) * self.depth * (width + 1)
            for i in range(self.depth):
                loops.add_scaled(sums + i * (width + 1), self.weights[row] * p[i], p, width + 1)
        return DONE
