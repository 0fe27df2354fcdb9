# The live terms that keep moments: normal and Poisson columns, and discriminant analysis.

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, fabs, log
from libc.string cimport memcpy, memset

from cgnb._runtime cimport loops
from cgnb._runtime.forgetting cimport DIAGONAL_TOLERANCE
from cgnb._runtime.guards cimport Findings, examine_columns, few_rows_shrinkage, scale_smoothing
from cgnb._runtime.layouts cimport ALL_PLANES, COUNT, MEAN, PLANES, REST, VARIANCE, Change, Planes, Survey, planes_of
from cgnb._runtime.learner cimport LiveTerm
from cgnb._runtime.loops cimport ADD_ABSOLUTE, ADD_LARGEST, Rule
from cgnb._runtime.memory cimport doubles
from cgnb._runtime.term cimport FAR_SCORE
from cgnb._runtime.tiles cimport GROUP, Row, acceptable, fill


cdef class LiveMoments(LiveTerm):
    """Its columns of a `Moments`, with the planes of rounding after the others, padded to whole vectors."""

    cdef object moments
    cdef cnp.ndarray table      # one class more than there are: the last holds a change until it is committed
    cdef Planes planes
    cdef double ddof

    def __cinit__(self, term, context, moments, double ddof, *_):
        self.moments, self.ddof = moments, ddof
        cdef cnp.npy_intp[3] shape = [self.n_classes + 1, ALL_PLANES, self.stride]
        self.table = cnp.PyArray_ZEROS(3, shape, cnp.NPY_DOUBLE, 0)
        self.table[:-1, :PLANES, :self.width] = moments.values
        self.table[:-1, PLANES:, :self.width] = moments.rounding
        self.planes = Planes(self.n_classes, self.width, self.stride, ddof, <double*>cnp.PyArray_DATA(self.table),
                             doubles(self.weights, self.width))
        self.size = self.n_classes * self.width

    def settle(self) -> None:
        self.moments.values[:] = self.table[:-1, :PLANES, :self.width]
        self.moments.rounding[:] = self.table[:-1, PLANES:, :self.width]

    cdef inline double* of_class(self, Py_ssize_t k) noexcept nogil:
        return planes_of(&self.planes, k)

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        if change.left < 2 * self.ddof * self.row_weight or not acceptable(cells.values, self.width, self.skips_missing):
            return False
        return loops.try_change(&self.planes, cells.values, change)

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        memcpy(self.of_class(change.k), self.of_class(self.n_classes), 8 * ALL_PLANES * self.stride)


@cython.final
cdef class LiveNormal(LiveMoments):
    """`smooth` and the normal form in one. Those of `may_be_flags` that hold only 0 and 1 are scored as categories."""

    cdef double* amounts
    cdef double* room
    cdef double* floors     # This is n_classes x stride, or NULL without the guards.
    cdef double* scratch    # This is 2 x stride.
    cdef double* added      # This is each column's smoothing, where the shared one would swamp them.
    cdef Survey survey
    cdef Rule rule
    cdef double pooling, alpha
    cdef bint pooled
    cdef Py_ssize_t* may_be_flags
    cdef Py_ssize_t n_may_be_flags

    def __cinit__(self, term, context, moments, double ddof, cnp.ndarray amounts, Rule rule, double pooling,
                  bint guarded, list may_be_flags, double alpha, bint pooled):
        self.amounts, self.room = self.zeros(self.stride), self.zeros(PLANES * self.stride + GROUP * self.n_classes)
        self.floors = self.zeros(self.n_classes * self.stride) if guarded else NULL
        self.scratch, self.added = self.zeros(2 * self.stride), self.zeros(self.stride)
        self.survey = Survey(self.n_classes, self.width, self.stride, ALL_PLANES * self.stride, self.planes.values,
                             self.room + VARIANCE * self.stride, 1)
        self.rule, self.pooling, self.alpha, self.pooled, self.limit = rule, pooling, alpha, pooled, FAR_SCORE
        memcpy(self.amounts, doubles(amounts, self.width), 8 * self.width)
        self.may_be_flags = <Py_ssize_t*>self.zeroed(len(may_be_flags) * sizeof(Py_ssize_t))
        for j in may_be_flags:
            self.may_be_flags[self.n_may_be_flags] = range(self.width)[j]
            self.n_may_be_flags += 1

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        cdef double largest = loops.survey_planes(&self.planes, self.room)
        cdef double shared = self.amounts[0] * largest if self.rule == ADD_LARGEST else 0
        cdef Findings findings = Findings(False, 0, 0, 0)
        cdef Py_ssize_t i, j
        self.planes.ddof, self.survey.row_weight = self.ddof * self.row_weight, self.row_weight
        if largest != largest or not acceptable(cells.values, self.width, self.skips_missing):
            scores[0] = NAN
        if self.n_may_be_flags:
            loops.mark_flags(&self.survey, self.scratch)
        for i in range(self.n_may_be_flags):
            j = self.may_be_flags[i]
            if self.scratch[j]:
                self.add_flag(j, cells.values[j], scores)
                self.room[VARIANCE * self.stride + j] = 0    # which leaves it out of the rest
        if self.floors != NULL:
            findings = examine_columns(&self.survey, shared, self.scratch)
        if findings.needs_floors:
            loops.guard_variances(&self.survey, findings.sparsity, findings.outvoting, self.floors)
        cdef const double* amounts = self.amounts
        cdef Rule rule = self.rule
        if findings.swamping:
            scale_smoothing(&self.survey, self.amounts[0], largest, findings.swamping, self.added)
            amounts, rule = self.added, ADD_ABSOLUTE
        loops.add_live_normal(&self.planes, cells.values, self.floors if findings.needs_floors else NULL, amounts, rule,
                              largest, self.pooling, self.room, scores)

    cdef void add_flag(self, Py_ssize_t j, double x, double* scores) noexcept nogil:
        """As LiveCategories would, from the moments. Any other number than 0 and 1 is declined."""
        cdef double imagined = 2 * self.alpha * (self.row_weight if self.pooled else 1), share
        cdef double added = imagined * (self.share_of(self.room + j, x) if self.pooled else 0.5)
        cdef const double* planes
        cdef Py_ssize_t k
        for k in range(self.n_classes if x == x else 0):
            planes = self.of_class(k) + j if self.of_class(k)[COUNT + j] else self.room + j
            share = (planes[COUNT] * self.share_of(planes, x) + added) / (planes[COUNT] + imagined)
            scores[k] += self.planes.weights[j] * log(share) if x == 0 or x == 1 else NAN

    cdef inline double share_of(self, const double* planes, double x) noexcept nogil:
        return planes[MEAN * self.stride] if x else (1 - planes[MEAN * self.stride]) - planes[REST * self.stride]


@cython.final
cdef class LivePoisson(LiveMoments):
    cdef double alpha
    cdef bint in_rows   # whether alpha is a number of rows, or a weight

    def __cinit__(self, term, context, moments, double ddof, double alpha, bint in_rows):
        self.alpha, self.in_rows = alpha, in_rows

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        if not acceptable(cells.values, self.width, self.skips_missing):
            scores[0] = NAN
        loops.add_live_poisson(&self.planes, cells.values, self.alpha * (self.row_weight if self.in_rows else 1),
                               scores)


# The live term of discriminant analysis. A covariance is factored again when a row is scored after it has changed.


@cython.final
cdef class LiveScatter(LiveMoments):
    """Changes covariances in place. With `pool_weights`, the classes pool them: by weight if those are negative.

    `covariances` has a matrix for each class, or just the one that they pool by weight.
    """

    cdef object owner
    cdef double* covariances
    cdef bint is_pooled     # Then there is just one covariance.
    cdef const double* pool_weights    # NULL for quadratic analysis
    cdef double shrinkage, ridge, least_eigenvalue
    cdef bint guarded
    cdef double* matrix     # width x width, to work in
    cdef double* difference        # a row less a mean
    cdef double* whiteners  # width x width for each class, or one for all. Lower triangles
    cdef double* log_scales  # NaN if the rank may not be full, and infinity if the covariance has changed

    def __cinit__(self, term, context, moments, double ddof, cnp.ndarray covariances, cnp.ndarray pool_weights,
                  double shrinkage, double ridge, double tolerance, bint guarded):
        cdef Py_ssize_t square = self.width * self.width, n_whiteners = self.n_classes if pool_weights is None else 1
        self.is_pooled = len(covariances) < self.n_classes
        self.owner, self.limit = (covariances, pool_weights), FAR_SCORE
        self.size = (1 if self.is_pooled else self.n_classes) * square
        self.covariances = doubles(covariances, self.size)
        self.pool_weights = NULL if pool_weights is None else doubles(pool_weights, self.n_classes)
        self.shrinkage, self.ridge, self.guarded = shrinkage, ridge, guarded
        self.least_eigenvalue = max(tolerance * tolerance, 4 * self.width * DBL_EPSILON)
        self.matrix = self.zeros((1 + n_whiteners) * square + self.width + n_whiteners)
        self.whiteners, self.difference = self.matrix + square, self.matrix + (1 + n_whiteners) * square
        self.log_scales = self.difference + self.width
        fill(self.log_scales, INFINITY, n_whiteners)

    cdef inline double* covariance_of(self, Py_ssize_t k) noexcept nogil:
        return self.covariances + (0 if self.is_pooled else k * self.width * self.width)

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        """Leave the new covariance in `matrix`, and decline if its diagonal has drifted from the precise moments."""
        if not LiveMoments.admits(self, cells, change):
            return False
        cdef const double* old = self.of_class(change.k)
        cdef const double* new = self.of_class(self.n_classes)
        cdef const double* covariance = self.covariance_of(change.k)
        cdef Py_ssize_t i, j, k, d = self.width
        cdef double before = old[COUNT], after = new[COUNT]     # This is the weight of the covariance's rows.
        for k in range(self.n_classes if self.is_pooled else 0):
            if k != change.k:
                before, after = before + self.weight[k], after + self.weight[k]
        cdef double keep = before / after, both = old[COUNT] / new[COUNT] * (change.weight / after)
        for j in range(d):
            self.difference[j] = (cells.values[j] - old[MEAN * self.stride + j]) - old[REST * self.stride + j]
        for i in range(d):
            for j in range(d):
                self.matrix[i * d + j] = keep * covariance[i * d + j] + both * (self.difference[i] * self.difference[j])

        cdef double* variances = self.difference
        for j in range(d):
            variances[j] = new[COUNT] / after * new[VARIANCE * self.stride + j]
        for k in range(self.n_classes if self.is_pooled else 0):
            if k != change.k:
                loops.add_scaled(variances, self.weight[k] / after, self.of_class(k) + VARIANCE * self.stride, d)
        for j in range(d):
            if not fabs(self.matrix[j * d + j] - variances[j]) <= DIAGONAL_TOLERANCE * variances[j]:
                return False
        return True

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        LiveMoments.commit(self, cells, change)
        memcpy(self.covariance_of(change.k), self.matrix, 8 * self.width * self.width)
        self.log_scales[change.k if self.pool_weights == NULL else 0] = INFINITY
        if self.pool_weights == NULL and self.ddof and min(self.row_weight, fabs(change.weight)) < 1:
            fill(self.log_scales, INFINITY, self.n_classes)     # the weight of a row may change, for every class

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
                freedom += max(self.weight[c] - self.ddof * self.row_weight, 0)
                if not self.is_pooled:
                    loops.add_scaled(self.matrix, share, self.covariance_of(c), d * d)
        if self.is_pooled:
            loops.add_scaled(self.matrix, all_shares, self.covariances, d * d)
        share = (1 - self.ridge) * weight / freedom / all_shares if freedom else 0
        for j in range(d):
            trace += self.matrix[j * d + j]
        for j in range(d * d):
            self.matrix[j] *= share * (1 - self.shrinkage)
        for j in range(d):
            self.matrix[j * d + j] += share * self.shrinkage * trace / d + self.ridge
        if self.guarded:
            self.guard()

    cdef void guard(self) noexcept nogil:
        """Shrink `matrix` if the rows are few. A constant within the classes that separates them makes it NaN."""
        cdef Py_ssize_t k, i, j, last = 0, means = MEAN * self.stride, d = self.width
        cdef double* matrix = self.matrix
        cdef double freedom = 0, squares = 0, n_varying = 0
        for k in range(self.n_classes):
            if self.weight[k]:
                freedom, last = freedom + max(self.weight[k] / self.row_weight - 1, 0), k
        for j in range(d):
            n_varying += matrix[j * d + j] != 0
            for k in range(0 if matrix[j * d + j] else self.n_classes):
                if self.weight[k] and self.of_class(k)[means + j] != self.of_class(last)[means + j]:
                    matrix[j * d + j] = NAN
        if not few_rows_shrinkage(n_varying + 1, n_varying, freedom):   # whatever the correlations
            return
        for i in range(d):
            for j in range(d):
                if matrix[i * d + j]:
                    squares += (matrix[i * d + j] / matrix[i * d + i]) * (matrix[i * d + j] / matrix[j * d + j])
        cdef double kept = 1 - few_rows_shrinkage(squares, n_varying, freedom)
        for i in range(d):
            for j in range(d):
                matrix[i * d + j] *= 1 if i == j else kept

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
                                                           self.least_eigenvalue, self.difference,
                                                           self.whiteners + own * d * d)
            for j in range(d):
                self.difference[j] = cells.values[j] - self.of_class(k)[MEAN * self.stride + j]
            squares = 0
            for i in range(d):
                z = 0
                for j in range(i + 1):
                    z += self.whiteners[(own * d + i) * d + j] * self.difference[j]
                squares += z * z
            scores[k] += self.log_scales[own] - squares / 2
