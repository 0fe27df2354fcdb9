# The live terms that keep moments: normal and Poisson columns, and discriminant analysis.

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, fabs
from libc.string cimport memcpy, memset

from cgnb._runtime cimport loops
from cgnb._runtime.forgetting cimport DIAGONAL_TOLERANCE
from cgnb._runtime.layouts cimport ALL_PLANES, COUNT, MEAN, PLANES, REST, VARIANCE, Change, Planes, planes_of
from cgnb._runtime.learner cimport LiveTerm
from cgnb._runtime.loops cimport Rule
from cgnb._runtime.memory cimport doubles
from cgnb._runtime.term cimport FAR_SCORE
from cgnb._runtime.tiles cimport GROUP, Row, acceptable, fill


cdef class LiveMoments(LiveTerm):
    """Its columns of a `Moments`, with the fine planes after the others, padded to whole vectors."""

    cdef object moments
    cdef cnp.ndarray table      # one class more than there are: the last holds a change until it is committed
    cdef Planes planes
    cdef double ddof

    def __cinit__(self, term, context, moments, double ddof, *_):
        self.moments, self.ddof = moments, ddof
        cdef cnp.npy_intp[3] shape = [self.n_classes + 1, ALL_PLANES, self.pitch]
        self.table = cnp.PyArray_ZEROS(3, shape, cnp.NPY_DOUBLE, 0)
        self.table[:-1, :PLANES, :self.width] = moments.values
        self.table[:-1, PLANES:, :self.width] = moments.fine
        self.planes = Planes(self.n_classes, self.width, self.pitch, ddof, <double*>cnp.PyArray_DATA(self.table),
                             doubles(self.weights, self.width))
        self.size = self.n_classes * self.width

    def settle(self) -> None:
        self.moments.values[:] = self.table[:-1, :PLANES, :self.width]
        self.moments.fine[:] = self.table[:-1, PLANES:, :self.width]

    cdef inline double* of_class(self, Py_ssize_t k) noexcept nogil:
        return planes_of(&self.planes, k)

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        if not acceptable(cells.values, self.width, self.gaps) or change.left < 2 * self.ddof:  # which may warn
            return False
        return loops.try_change(&self.planes, cells.values, change)

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        memcpy(self.of_class(change.k), self.of_class(self.n_classes), 8 * ALL_PLANES * self.pitch)


@cython.final
cdef class LiveNormal(LiveMoments):
    """`smooth` and the normal form in one."""

    cdef double* amounts
    cdef double* room
    cdef Rule rule
    cdef double pooling

    def __cinit__(self, term, context, moments, double ddof, cnp.ndarray amounts, Rule rule, double pooling):
        self.amounts, self.room = self.zeros(self.pitch), self.zeros(PLANES * self.pitch + GROUP * self.n_classes)
        self.rule, self.pooling, self.limit = rule, pooling, FAR_SCORE
        memcpy(self.amounts, doubles(amounts, self.width), 8 * self.width)

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        if not acceptable(cells.values, self.width, self.gaps):
            scores[0] = NAN
        loops.add_live_normal(&self.planes, cells.values, self.amounts, self.rule, self.pooling, self.room, scores)


@cython.final
cdef class LivePoisson(LiveMoments):
    cdef double alpha

    def __cinit__(self, term, context, moments, double ddof, double alpha):
        self.alpha = alpha

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        if not acceptable(cells.values, self.width, self.gaps):
            scores[0] = NAN
        loops.add_live_poisson(&self.planes, cells.values, self.alpha, scores)


# The live term of discriminant analysis. A covariance is factored again when a row is scored after it has changed.


@cython.final
cdef class LiveScatter(LiveMoments):
    """Changes covariances in place. With `pool_weights`, the classes pool them: by weight if those are negative."""

    cdef object owner
    cdef double* covariances
    cdef const double* pool_weights    # NULL for quadratic analysis
    cdef double shrinkage, ridge, least_eigenvalue
    cdef double* matrix     # width x width, to work in
    cdef double* gap        # a row less a mean
    cdef double* whiteners  # width x width for each class, or one for all. Lower triangles
    cdef double* log_scales  # NaN if the rank may not be full, and infinity if the covariance has changed

    def __cinit__(self, term, context, moments, double ddof, cnp.ndarray covariances, cnp.ndarray pool_weights,
                  double shrinkage, double ridge, double tolerance):
        cdef Py_ssize_t square = self.width * self.width, n_whiteners = self.n_classes if pool_weights is None else 1
        self.owner, self.size, self.limit = (covariances, pool_weights), self.n_classes * square, FAR_SCORE
        self.covariances = doubles(covariances, self.size)
        self.pool_weights = NULL if pool_weights is None else doubles(pool_weights, self.n_classes)
        self.shrinkage, self.ridge = shrinkage, ridge
        self.least_eigenvalue = max(tolerance * tolerance, 4 * self.width * DBL_EPSILON)
        self.matrix = self.zeros((1 + n_whiteners) * square + self.width + n_whiteners)
        self.whiteners, self.gap = self.matrix + square, self.matrix + (1 + n_whiteners) * square
        self.log_scales = self.gap + self.width
        fill(self.log_scales, INFINITY, n_whiteners)

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        """Leaves the new covariance in `matrix`."""
        if not LiveMoments.admits(self, cells, change):
            return False
        cdef const double* old = self.of_class(change.k)
        cdef const double* new = self.of_class(self.n_classes)
        cdef Py_ssize_t i, j, d = self.width
        cdef const double* covariance = self.covariances + change.k * d * d
        cdef double variance, keep = old[COUNT] / new[COUNT], both = keep * (change.weight / new[COUNT])
        for j in range(d):
            self.gap[j] = (cells.values[j] - old[MEAN * self.pitch + j]) - old[REST * self.pitch + j]
        for i in range(d):
            for j in range(d):
                self.matrix[i * d + j] = keep * covariance[i * d + j] + both * (self.gap[i] * self.gap[j])
            variance = new[VARIANCE * self.pitch + i]
            if not fabs(self.matrix[i * d + i] - variance) <= DIAGONAL_TOLERANCE * variance:
                return False
        return True

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        LiveMoments.commit(self, cells, change)
        memcpy(self.covariances + change.k * self.width * self.width, self.matrix, 8 * self.width * self.width)
        self.log_scales[change.k if self.pool_weights == NULL else 0] = INFINITY

    cdef void estimate(self, Py_ssize_t k) noexcept nogil:
        """Put class k's covariance in `matrix`, or the pooled one, as the snapshots define them."""
        cdef Py_ssize_t c, j, d = self.width
        cdef double share, all_shares = 0, weight = 0, freedom = 0, trace = 0
        memset(self.matrix, 0, 8 * d * d)
        for c in range(self.n_classes):
            if self.weight[c] and (self.pool_weights != NULL or c == k):
                share = self.weight[c]
                if self.pool_weights != NULL and self.pool_weights[c] >= 0:
                    share = self.pool_weights[c]
                all_shares, weight = all_shares + share, weight + self.weight[c]
                freedom += max(self.weight[c] - self.ddof, 0)
                loops.add_scaled(self.matrix, share, self.covariances + c * d * d, d * d)
        share = (1 - self.ridge) * weight / freedom / all_shares if freedom else 0
        for j in range(d):
            trace += self.matrix[j * d + j]
        for j in range(d * d):
            self.matrix[j] *= share * (1 - self.shrinkage)
        for j in range(d):
            self.matrix[j * d + j] += share * self.shrinkage * trace / d + self.ridge

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        cdef Py_ssize_t k, i, j, own, d = self.width
        cdef double z, squares
        for k in range(self.n_classes):
            if not self.weight[k]:
                continue
            own = k if self.pool_weights == NULL else 0
            if self.log_scales[own] == INFINITY:
                self.estimate(k)
                self.log_scales[own] = loops.invert_factor(self.matrix, d, self.pool_weights != NULL,
                                                           self.least_eigenvalue, self.gap,
                                                           self.whiteners + own * d * d)
            for j in range(d):
                self.gap[j] = cells.values[j] - self.of_class(k)[MEAN * self.pitch + j]
            squares = 0
            for i in range(d):
                z = 0
                for j in range(i + 1):
                    z += self.whiteners[(own * d + i) * d + j] * self.gap[j]
                squares += z * z
            scores[k] += self.log_scales[own] - squares / 2
