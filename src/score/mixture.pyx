# The mixture form: the log of the summed densities of a class's normal clusters, at a row's coordinates.

cimport cython
cimport numpy as cnp
from libc.math cimport sqrt
from libc.string cimport memcpy

from cgnb._runtime cimport loops
from cgnb._runtime.layouts cimport MOST_CLUSTERS, MOST_COORDINATES, Mixture, cluster_size
from cgnb._runtime.memory cimport Owner, doubles, new_matrix, starts_of
from cgnb._runtime.rows cimport Dense
from cgnb._runtime.term cimport Term, Work
from cgnb._runtime.tiles cimport GROUP, TILE, Row, ceil_div

cdef enum:
    KNOTS = 16  # of each coordinate. A power of two, for the search

N_CLUSTERS, N_COORDINATES, N_KNOTS = MOST_CLUSTERS, MOST_COORDINATES, KNOTS


@cython.final
cdef class Curves(Owner):
    """The compiled `Coordinates` of cgnb/_statistics/clusters.py, for rows of n_columns."""

    cdef Py_ssize_t width, n_columns
    cdef Py_ssize_t[MOST_COORDINATES] sources
    cdef double[MOST_COORDINATES * KNOTS] knots, values

    def __cinit__(self, coordinates, Py_ssize_t n_columns):
        self.width, self.n_columns = len(coordinates.sources), n_columns
        if not 0 < self.width <= MOST_COORDINATES or not all([0 <= j < n_columns for j in coordinates.sources]):
            raise ValueError("expected a few coordinates, each of one of the columns")
        for j, source in enumerate(coordinates.sources.tolist()):
            self.sources[j] = source
        memcpy(self.knots, doubles(coordinates.knots, self.width * KNOTS), 8 * self.width * KNOTS)
        memcpy(self.values, doubles(coordinates.values, self.width * KNOTS), 8 * self.width * KNOTS)

    cdef inline double at(self, Py_ssize_t j, double x) noexcept nogil:
        """Coordinate j of its cell."""
        cdef const double* knot = self.knots + j * KNOTS
        cdef const double* value = self.values + j * KNOTS
        cdef Py_ssize_t low = 0, step = KNOTS // 2
        if x != x:
            return 0
        x = max(x, knot[0])
        while step:
            low += step * (knot[low + step] <= x)
            step >>= 1
        if low == KNOTS - 1:
            return value[low]
        return value[low] + (x - knot[low]) / (knot[low + 1] - knot[low]) * (value[low + 1] - value[low])

    cdef inline void place(self, const double* cells, double* point) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.width):
            point[j] = self.at(j, cells[self.sources[j]])

    def points(self, cnp.ndarray rows not None):
        cdef Py_ssize_t i, n = len(rows)
        cdef cnp.ndarray out = new_matrix(n, self.width)
        cdef const double* cells = doubles(rows, n * self.n_columns)
        cdef double* points = doubles(out, n * self.width)
        with nogil:
            for i in range(n):
                self.place(cells + i * self.n_columns, points + i * self.width)
        return out


@cython.final
cdef class MixtureTerm(Term):
    """Class k has the next sizes[k] clusters. The scores are multiplied by `factor`, and then get the constants."""

    cdef Curves curves
    cdef Mixture form

    def __cinit__(self, term, context, cnp.ndarray sizes, cnp.ndarray log_shares, cnp.ndarray means,
                  cnp.ndarray covariances, double factor, cnp.ndarray constants):
        self.curves = Curves(term, self.width)
        if sizes.min() < 1 or sizes.max() > MOST_CLUSTERS:
            raise ValueError("expected a few clusters in each class")
        cdef Py_ssize_t* starts = starts_of(sizes, self.n_classes, self)
        cdef Py_ssize_t k, c, width = self.curves.width, n_clusters = starts[self.n_classes], lanes = loops.n_lanes
        cdef Py_ssize_t place = 0, size = cluster_size(width)
        cdef const double* log_share = doubles(log_shares, n_clusters)
        cdef const double* mean = doubles(means, n_clusters * width)
        cdef const double* covariance = doubles(covariances, n_clusters * width * width)
        cdef double* room = self.zeros((2 * width + 1) * width)
        cdef double* table = self.zeros((n_clusters + lanes * ceil_div(self.n_classes, GROUP)) * size)
        for k in range(self.n_classes):
            if k % GROUP == 0:
                place = loops.whole_vectors(place)
            for c in range(starts[k], starts[k + 1]):
                write_cluster(log_share[c], mean + c * width, covariance + c * width * width, width, room,
                              table + place // lanes * lanes * size + place % lanes)
                place += 1
        self.form = Mixture(self.n_classes, width, starts, factor, table)
        self.set_constants(constants)
        self.row_work, self.tile_spare = 3 * width + n_clusters * (2 + 0.04 * size), TILE * MOST_COORDINATES

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        cdef double[MOST_COORDINATES] point
        self.curves.place(cells.values, point)
        loops.add_mixture(&self.form, point, 1, scores, 1)

    cdef void add_tile(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work, double* scores) noexcept nogil:
        cdef Py_ssize_t i, j
        for j in range(self.form.width):
            loops.widen(rows.column(self.column(self.curves.sources[j])), first, n, work.panel)
            self.apply_range(self.curves.sources[j], work.panel, n)
            for i in range(n):
                work.spare[i * MOST_COORDINATES + j] = self.curves.at(j, work.panel[i])
        loops.add_mixture(&self.form, work.spare, n, scores, TILE)


cdef int write_cluster(double log_share, const double* mean, const double* covariance, Py_ssize_t width, double* room,
                       double* lane) except -1:
    """Into its lane of the table. `room` has two matrices and a row."""
    cdef double* whitener = room + width * width
    cdef double* offset
    cdef Py_ssize_t i, j, lanes = loops.n_lanes
    memcpy(room, covariance, 8 * width * width)
    lane[0] = -log_share - loops.invert_factor(room, width, False, 0, whitener + width * width, whitener)
    if lane[0] != lane[0]:
        raise ValueError("The model is corrupt: a cluster of its mixture has no valid covariance.")
    for i in range(width):
        lane = offset = lane + lanes
        for j in range(i + 1):
            lane += lanes
            lane[0] = whitener[i * width + j] * sqrt(0.5)
            offset[0] -= lane[0] * mean[j]
    return 0
