# This module scores the mixture form of term, which WeightedNB uses for columns that depend on each other.
#
# A few of a row's cells are mapped to coordinates. A class's score is the log of the density of its Gaussian mixture at
# that point. The components of a mixture are called clusters.

cimport cython
cimport numpy as cnp
from libc.math cimport sqrt
from libc.string cimport memcpy

from cgnb._runtime cimport loops
from cgnb._runtime.layouts cimport MOST_CLUSTERS, MOST_COORDINATES, Mixture, cluster_size
from cgnb._runtime.memory cimport Owner, doubles, new_matrix, starts_of
from cgnb._runtime.rows cimport Dense
from cgnb._runtime.term cimport Term, Workspace
from cgnb._runtime.tiles cimport GROUP, TILE, Row, ceil_div

cdef enum:
    KNOTS = 16  # Each coordinate's curve has this many knots. The binary search needs a power of two.

# Python reads the constants under these names.
N_CLUSTERS = MOST_CLUSTERS
N_COORDINATES = MOST_COORDINATES
N_KNOTS = KNOTS


@cython.final
cdef class Curves(Owner):
    """This maps rows of n_columns cells to their coordinates, each by a piecewise linear curve of one cell.

    It is the compiled form of the Python class `Coordinates`.
    """

    cdef Py_ssize_t width, n_columns
    cdef Py_ssize_t[MOST_COORDINATES] sources               # the column that each coordinate comes from
    cdef double[MOST_COORDINATES * KNOTS] knots, values     # (width, KNOTS): the points that each curve joins

    def __cinit__(self, coordinates, Py_ssize_t n_columns):
        self.width = len(coordinates.sources)
        self.n_columns = n_columns
        if not 0 < self.width <= MOST_COORDINATES or not all([0 <= j < n_columns for j in coordinates.sources]):
            raise ValueError("expected a few coordinates, each of one of the columns")
        for j, source in enumerate(coordinates.sources.tolist()):
            self.sources[j] = source
        memcpy(self.knots, doubles(coordinates.knots, self.width * KNOTS), sizeof(double) * self.width * KNOTS)
        memcpy(self.values, doubles(coordinates.values, self.width * KNOTS), sizeof(double) * self.width * KNOTS)

    cdef inline double at(self, Py_ssize_t j, double x) noexcept nogil:
        """Return coordinate j for the cell x. A missing value gives 0, and the curve is flat beyond its ends."""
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
        """Write the coordinates of a row's cells, of shape (n_columns,), to `point`, of shape (width,)."""
        cdef Py_ssize_t j
        for j in range(self.width):
            point[j] = self.at(j, cells[self.sources[j]])

    def points(self, cnp.ndarray rows not None):
        """Return the coordinates, of shape (n_rows, width), of rows of shape (n_rows, n_columns)."""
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
    """This is a compiled mixture term. A class's score is its log density over the temperature, plus a constant.

    The clusters and the temperature are read from `term`, which is a `Mixture` of cgnb/_terms/mixture.py. `constants`
    has shape (n_classes,).
    """

    cdef Curves curves
    cdef Mixture form

    def __cinit__(self, term, context, cnp.ndarray constants):
        cdef cnp.ndarray sizes = term.sizes.astype(float)
        self.curves = Curves(term, self.width)
        if sizes.min() < 1 or sizes.max() > MOST_CLUSTERS:
            raise ValueError("expected a few clusters in each class")
        cdef Py_ssize_t* starts = starts_of(sizes, self.n_classes, self)
        cdef Py_ssize_t k, c
        cdef Py_ssize_t width = self.curves.width
        cdef Py_ssize_t n_clusters = starts[self.n_classes]
        cdef Py_ssize_t lanes = loops.n_lanes
        cdef Py_ssize_t place = 0, size = cluster_size(width)
        cdef const double* log_share = doubles(term.log_shares, n_clusters)
        cdef const double* mean = doubles(term.means, n_clusters * width)
        cdef const double* covariance = doubles(term.covariances, n_clusters * width * width)
        cdef double* lane
        cdef double* room = self.zeros((2 * width + 1) * width)
        cdef double* table = self.zeros((n_clusters + lanes * ceil_div(self.n_classes, GROUP)) * size)
        for k in range(self.n_classes):
            if k % GROUP == 0:
                place = loops.whole_vectors(place)
            for c in range(starts[k], starts[k + 1]):
                lane = table + place // lanes * lanes * size + place % lanes
                write_cluster(log_share[c], mean + c * width, covariance + c * width * width, width, room, lane)
                place += 1
        self.form = Mixture(self.n_classes, width, starts, 1 / term.temperature, table)
        self.set_constants(constants)
        self.row_work = 3 * width + n_clusters * (2 + 0.04 * size)
        self.tile_spare = TILE * MOST_COORDINATES

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        cdef double[MOST_COORDINATES] point
        self.curves.place(cells.values, point)
        loops.add_mixture(&self.form, point, 1, scores, 1)

    cdef void add_tile(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Workspace* work,
                       double* scores) noexcept nogil:
        cdef Py_ssize_t i, j
        for j in range(self.form.width):
            loops.widen(rows.column(self.column(self.curves.sources[j])), first, n, work.panel)
            self.apply_range(self.curves.sources[j], work.panel, n)
            for i in range(n):
                work.spare[i * MOST_COORDINATES + j] = self.curves.at(j, work.panel[i])
        loops.add_mixture(&self.form, work.spare, n, scores, TILE)


cdef int write_cluster(double log_share, const double* mean, const double* covariance, Py_ssize_t width, double* room,
                       double* lane) except -1:
    """Write one cluster's parameters into the table, one vector apart, starting at `lane`.

    First comes minus the log of its share and of its normalizing factor. Then, for each row of its whitening matrix,
    come an offset and the row's lower triangle. `room` is scratch space of shape (2 width + 1, width).
    """
    cdef double* whitener = room + width * width
    cdef double* offset
    cdef Py_ssize_t i, j, lanes = loops.n_lanes
    memcpy(room, covariance, sizeof(double) * width * width)
    lane[0] = -log_share - loops.invert_factor(room, width, False, 0, whitener + width * width, whitener)
    if lane[0] != lane[0]:
        raise ValueError("The model is corrupt: a cluster of its mixture has no valid covariance.")
    for i in range(width):
        lane += lanes
        offset = lane
        for j in range(i + 1):
            lane += lanes
            lane[0] = whitener[i * width + j] * sqrt(0.5)
            offset[0] -= lane[0] * mean[j]
    return 0
