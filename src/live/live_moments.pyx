# This module holds the live terms that keep moments: normal, Poisson and gamma columns, and discriminant analysis.
#
# A live term learns one row in place (see learner.pyx). A plane is one statistic, such as the mean, for every column.
# layouts.pxd names the planes.

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, fabs, log, log1p
from libc.string cimport memcpy, memset

from cgnb._runtime cimport loops
from cgnb._runtime.forgetting cimport DIAGONAL_TOLERANCE
from cgnb._runtime.gamma cimport log_peak, solve_for_shape
from cgnb._runtime.guards cimport examine_columns, few_rows_shrinkage, scale_smoothing
from cgnb._runtime.layouts cimport (ALL_PLANES, COUNT, MEAN, PLANES, REST, VARIANCE, Change, Findings, MomentTable,
                                    Planes, planes_of)
from cgnb._runtime.learner cimport LiveTerm
from cgnb._runtime.loops cimport ADD_ABSOLUTE, ADD_LARGEST, Rule
from cgnb._runtime.memory cimport doubles
from cgnb._runtime.term cimport FAR_SCORE
from cgnb._runtime.tiles cimport GROUP, Row, acceptable, fill


cdef class LiveMoments(LiveTerm):
    """This is the base class of the live terms of a `Moments`.

    It works on a copy that is padded to whole vectors, in which the planes of rounding errors follow the others.
    """

    cdef object moments
    cdef cnp.ndarray table      # (n_classes + 1, ALL_PLANES, stride): the last holds a change before its commit
    cdef Planes planes
    cdef double ddof            # the rows that a variance's divisor leaves out; 0 unless a subclass sets it

    def __cinit__(self, term, context, moments, parameters):
        self.moments = moments
        cdef cnp.npy_intp[3] shape = [self.n_classes + 1, ALL_PLANES, self.stride]
        self.table = cnp.PyArray_ZEROS(3, shape, cnp.NPY_DOUBLE, 0)
        self.table[:-1, :PLANES, :self.width] = moments.values
        self.table[:-1, PLANES:, :self.width] = moments.rounding
        self.planes = Planes(self.n_classes, self.width, self.stride, 0, <double*>cnp.PyArray_DATA(self.table),
                             doubles(self.weights, self.width))
        self.size = self.n_classes * self.width

    def settle(self) -> None:
        """Copy the table back into the Python `Moments`."""
        self.moments.values[:] = self.table[:-1, :PLANES, :self.width]
        self.moments.rounding[:] = self.table[:-1, PLANES:, :self.width]

    cdef inline double* of_class(self, Py_ssize_t k) noexcept nogil:
        """Return class k's planes, of shape (ALL_PLANES, stride)."""
        return planes_of(&self.planes, k)

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        """Compute the class's new moments in the table's last place, and return whether they are valid."""
        if not acceptable(cells.values, self.width, self.skips_missing):
            return False
        return loops.try_change(&self.planes, cells.values, change)

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        """Replace the class's moments with those that `admits` computed."""
        memcpy(self.of_class(change.k), self.of_class(self.n_classes), sizeof(double) * ALL_PLANES * self.stride)


@cython.final
cdef class LiveNormal(LiveMoments):
    """This live term smooths the variances and scores the normal form in one step.

    A flag is a column of `may_be_flags` that has held only 0 and 1. It is scored as a categorical column.
    `parameters` is a `LiveNormalParameters` from cgnb/_families/gaussian.py.
    """

    cdef double* amounts        # (stride,): each column's smoothing, which `rule` interprets
    cdef Rule rule
    cdef double pooling         # how far each class's variance is drawn towards the pooled one
    cdef double alpha           # the smoothing of the flags
    cdef bint pooled            # as in `LiveCategories`
    cdef Py_ssize_t* may_be_flags   # the columns to score as categories while they hold only 0 and 1
    cdef Py_ssize_t n_may_be_flags
    cdef MomentTable guarded    # what the guards read

    # The remaining fields are scratch space, which `add_row` fills for each row.
    cdef double* overall            # (PLANES, stride): the moments over all classes, and then the loop's sums
    cdef double* overall_variances  # (stride,): the plane of `overall` that holds the variances
    cdef double* is_flag            # (stride,): nonzero for a column that holds only 0 and 1
    cdef double* floors             # (n_classes, stride): the least variances, or NULL without the guards
    cdef double* guard_scratch      # (2, stride)
    cdef double* scaled_amounts     # (stride,): each column's smoothing, if a shared amount would swamp some

    def __cinit__(self, term, context, moments, parameters):
        cdef cnp.ndarray amounts = parameters.amounts
        cdef list may_be_flags = parameters.may_be_flags
        self.ddof = parameters.ddof
        self.planes.ddof = self.ddof
        self.amounts = self.zeros(self.stride)
        self.overall = self.zeros(PLANES * self.stride + GROUP * self.n_classes)
        self.overall_variances = self.overall + VARIANCE * self.stride
        self.is_flag = self.zeros(self.stride)
        self.floors = self.zeros(self.n_classes * self.stride) if parameters.guarded else NULL
        self.guard_scratch = self.zeros(2 * self.stride)
        self.scaled_amounts = self.zeros(self.stride)
        self.guarded = MomentTable(self.n_classes, self.width, self.stride, ALL_PLANES * self.stride,
                                   self.planes.values, self.overall_variances, 1)
        self.rule = parameters.rule
        self.pooling = parameters.pooling
        self.alpha = parameters.flag_alpha
        self.pooled = parameters.flags_pooled
        self.limit = FAR_SCORE
        memcpy(self.amounts, doubles(amounts, self.width), sizeof(double) * self.width)
        self.may_be_flags = <Py_ssize_t*>self.allocate_zeros(len(may_be_flags) * sizeof(Py_ssize_t))
        for j in may_be_flags:
            self.may_be_flags[self.n_may_be_flags] = range(self.width)[j]
            self.n_may_be_flags += 1

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        """Score the flags, apply the guards to the variances, and then score the other columns as normal."""
        cdef double largest = loops.merge_all_classes(&self.planes, self.overall)
        cdef double shared = self.amounts[0] * largest if self.rule == ADD_LARGEST else 0
        cdef Findings findings = Findings(False, 0, 0, 0, 0)
        cdef Py_ssize_t i, j
        self.planes.ddof = self.ddof * self.row_weight
        self.guarded.row_weight = self.row_weight
        if largest != largest or not acceptable(cells.values, self.width, self.skips_missing):
            scores[0] = NAN
        if self.n_may_be_flags:
            loops.mark_flags(&self.guarded, self.is_flag)
        for i in range(self.n_may_be_flags):
            j = self.may_be_flags[i]
            if self.is_flag[j]:
                self.add_flag(j, cells.values[j], scores)
                self.overall_variances[j] = 0  # The normal score leaves out a column with no variance.
        if self.floors != NULL:
            findings = examine_columns(&self.guarded, shared, self.guard_scratch)
        if findings.needs_floors:
            loops.guard_variances(&self.guarded, &findings, self.floors)
        cdef const double* amounts = self.amounts
        cdef Rule rule = self.rule
        if findings.swamping:
            scale_smoothing(&self.guarded, self.amounts[0], largest, findings.swamping, self.scaled_amounts)
            amounts = self.scaled_amounts
            rule = ADD_ABSOLUTE
        loops.add_live_normal(&self.planes, cells.values, self.floors if findings.needs_floors else NULL, amounts, rule,
                              largest, self.pooling, self.overall, scores)

    cdef void add_flag(self, Py_ssize_t j, double x, double* scores) noexcept nogil:
        """Add the score of x in the flag column j, as `LiveCategories` would. Decline any number but 0 and 1."""
        cdef double share
        cdef double prior_weight = 2 * self.alpha * (self.row_weight if self.pooled else self.unit)
        cdef double added = prior_weight * (self.share_of(self.overall + j, x) if self.pooled else 0.5)
        cdef const double* planes
        cdef Py_ssize_t k
        if x != x:
            return
        for k in range(self.n_classes):
            planes = self.of_class(k) + j if self.of_class(k)[COUNT + j] else self.overall + j
            share = (planes[COUNT] * self.share_of(planes, x) + added) / (planes[COUNT] + prior_weight)
            scores[k] += self.planes.weights[j] * log(share) if x == 0 or x == 1 else NAN

    cdef inline double share_of(self, const double* planes, double x) noexcept nogil:
        """Return the share of a flag's rows that equal x, given a pointer to its column in the first plane."""
        return planes[MEAN * self.stride] if x else (1 - planes[MEAN * self.stride]) - planes[REST * self.stride]


@cython.final
cdef class LivePoisson(LiveMoments):
    """This live term scores Poisson columns, whose rates are the classes' smoothed means."""

    cdef double alpha
    cdef bint in_rows   # whether alpha is a number of rows, or a weight

    def __cinit__(self, term, context, moments, smoothing):
        self.alpha = smoothing.alpha
        self.in_rows = smoothing.pooled

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        if not acceptable(cells.values, self.width, self.skips_missing):
            scores[0] = NAN
        cdef double alpha = self.alpha * (self.row_weight if self.in_rows else self.unit)
        loops.add_live_poisson(&self.planes, cells.values, alpha, scores)


@cython.final
cdef class LiveGamma(LiveMoments):
    """This live term scores gamma columns as cgnb/_families/gamma.py does. Its own moments are those of x.

    `parameters` is a `LiveGammaParameters` from that file.
    """

    cdef LiveMoments logs       # the moments of log x
    cdef double amount          # the share of the logs' overall variance that smoothing adds
    cdef MomentTable guarded    # what the guards read

    # The remaining fields are scratch space.
    cdef double* log_cells      # (width,)
    cdef double* overall        # (PLANES, stride): the moments of x over all classes
    cdef double* overall_logs   # (PLANES, stride): the same for log x
    cdef double* floors         # (n_classes, stride): the least variances of log x, or NULL without the guards
    cdef double* guard_scratch  # (2, stride)

    def __cinit__(self, term, context, moments, parameters):
        self.logs = LiveMoments(term, context, parameters.logs, None)
        self.amount = parameters.amount
        self.log_cells = self.zeros(self.width)
        self.overall = self.zeros(PLANES * self.stride)
        self.overall_logs = self.zeros(PLANES * self.stride)
        self.floors = self.zeros(self.n_classes * self.stride) if parameters.guarded else NULL
        self.guard_scratch = self.zeros(2 * self.stride)
        self.guarded = MomentTable(self.n_classes, self.width, self.stride, ALL_PLANES * self.stride,
                                   self.logs.planes.values, self.overall_logs + VARIANCE * self.stride, 1)

    def settle(self) -> None:
        """Copy both tables back into their Python `Moments`."""
        LiveMoments.settle(self)
        self.logs.settle()

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        """Return whether both sets of moments admit the change. A value that is not positive gets an infinite log."""
        cdef Row logs = Row(self.log_cells, cells.columns, self.width)
        cdef Py_ssize_t j
        for j in range(self.width):
            self.log_cells[j] = INFINITY if cells.values[j] <= 0 else log(cells.values[j])
        return self.logs.admits(&logs, change) and LiveMoments.admits(self, cells, change)

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        self.logs.commit(cells, change)
        LiveMoments.commit(self, cells, change)

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        cdef Findings findings = Findings(False, 0, 0, 0, 0)
        cdef Py_ssize_t j
        cdef double x, largest = loops.merge_all_classes(&self.planes, self.overall)
        loops.merge_all_classes(&self.logs.planes, self.overall_logs)
        self.guarded.row_weight = self.row_weight
        if self.floors != NULL:
            findings = examine_columns(&self.guarded, 0, self.guard_scratch)
        if findings.needs_floors:
            loops.guard_variances(&self.guarded, &findings, self.floors)
        if largest != largest or not acceptable(cells.values, self.width, self.skips_missing):
            scores[0] = NAN
        for j in range(self.width):
            x = cells.values[j]
            if x <= 0:
                scores[0] = NAN
            elif x == x and self.planes.weights[j] and self.guarded.overall[j]:  # A constant column does not vote.
                self.add_column(j, x, findings.needs_floors, scores)

    cdef void add_column(self, Py_ssize_t j, double x, bint has_floors, double* scores) noexcept nogil:
        """Add the scores of x in column j. A class that never saw the column has the moments of all classes there."""
        cdef double epsilon = self.amount * self.guarded.overall[j]
        cdef double mean, log_variance, log_ratio, shape, excess, score
        cdef const double* own
        cdef const double* own_logs
        cdef bint has_values
        cdef Py_ssize_t k
        for k in range(self.n_classes):
            has_values = self.of_class(k)[COUNT + j] > 0
            own = (self.of_class(k) if has_values else self.overall) + j
            own_logs = (self.logs.of_class(k) if has_values else self.overall_logs) + j
            mean, log_variance = own[MEAN * self.stride], own_logs[VARIANCE * self.stride]
            if log_variance < 1e-9:
                log_ratio = own[VARIANCE * self.stride] / mean / mean / 6 + log_variance / 3
            else:
                log_ratio = max(log(mean) - own_logs[MEAN * self.stride], 0)
            if has_values and has_floors:
                log_ratio += max(self.floors[k * self.stride + j] - log_variance, 0) / 2
            log_ratio += epsilon / 2
            shape, excess = solve_for_shape(log_ratio), (x - mean) / mean
            score = shape * ((log1p(excess) if excess > -0.5 else log(x) - log(mean)) - excess) + log_peak(shape)
            scores[k] += self.planes.weights[j] * score if log_ratio > 1e-300 and score > -INFINITY else NAN


@cython.final
cdef class LiveScatter(LiveMoments):
    """This is the live term of discriminant analysis. It changes the covariances in place.

    `parameters` is a `LiveScatterParameters` from cgnb/_families/discriminant.py. A changed covariance is factored
    again only when a row is next scored.
    """

    cdef object owner           # the arrays that the pointers refer to
    cdef double* covariances    # (n_classes or 1, width, width)
    cdef bint is_pooled         # whether there is just one covariance
    cdef const double* pool_weights     # (n_classes,), negative for the classes' own weights; NULL for no pooling
    cdef double shrinkage, ridge, least_eigenvalue
    cdef bint guarded
    cdef double* matrix         # (width, width): scratch space for a covariance
    cdef double* difference     # (width,): scratch space for a row minus a mean
    cdef double* variances      # (width,): scratch space for the diagonal that the moments imply
    cdef double* whiteners      # (n_classes or 1, width, width): the inverse Cholesky factors, lower triangular
    # These are the logs of the whiteners' determinants. One is NaN if the rank may not be full, and infinity if the
    # covariance has changed since it was factored.
    cdef double* log_scales

    def __cinit__(self, term, context, moments, parameters):
        cdef cnp.ndarray covariances = parameters.covariances
        cdef cnp.ndarray pool_weights = parameters.pool_weights
        cdef double tolerance = parameters.tolerance
        cdef Py_ssize_t square = self.width * self.width
        cdef Py_ssize_t n_whiteners = self.n_classes if pool_weights is None else 1
        self.ddof = parameters.ddof
        self.planes.ddof = self.ddof
        self.is_pooled = len(covariances) < self.n_classes
        self.owner = (covariances, pool_weights)
        self.limit = FAR_SCORE
        self.size = (1 if self.is_pooled else self.n_classes) * square
        self.covariances = doubles(covariances, self.size)
        self.pool_weights = NULL if pool_weights is None else doubles(pool_weights, self.n_classes)
        self.shrinkage = parameters.shrinkage
        self.ridge = parameters.ridge
        self.guarded = parameters.guarded
        self.least_eigenvalue = max(tolerance * tolerance, 4 * self.width * DBL_EPSILON)
        self.matrix = self.zeros(square)
        self.difference = self.zeros(self.width)
        self.variances = self.zeros(self.width)
        self.whiteners = self.zeros(n_whiteners * square)
        self.log_scales = self.zeros(n_whiteners)
        fill(self.log_scales, INFINITY, n_whiteners)

    cdef inline double* covariance_of(self, Py_ssize_t k) noexcept nogil:
        """Return the stored covariance that class k's rows go into, of shape (width, width)."""
        return self.covariances + (0 if self.is_pooled else k * self.width * self.width)

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        """Compute the new covariance in `matrix`. Return False if its diagonal has drifted from the precise moments."""
        if not LiveMoments.admits(self, cells, change):
            return False
        cdef const double* old = self.of_class(change.k)
        cdef const double* new = self.of_class(self.n_classes)
        cdef const double* covariance = self.covariance_of(change.k)
        cdef Py_ssize_t i, j, k, d = self.width
        cdef double before = old[COUNT], after = new[COUNT]  # the weight of the covariance's rows
        if self.is_pooled:
            for k in range(self.n_classes):
                if k != change.k:
                    before += self.weight[k]
                    after += self.weight[k]
        cdef double keep = before / after
        cdef double both = old[COUNT] / new[COUNT] * (change.weight / after)
        for j in range(d):
            self.difference[j] = (cells.values[j] - old[MEAN * self.stride + j]) - old[REST * self.stride + j]
        for i in range(d):
            for j in range(d):
                self.matrix[i * d + j] = keep * covariance[i * d + j] + both * (self.difference[i] * self.difference[j])

        cdef double* variances = self.variances
        for j in range(d):
            variances[j] = new[COUNT] / after * new[VARIANCE * self.stride + j]
        if self.is_pooled:
            for k in range(self.n_classes):
                if k != change.k:
                    loops.add_scaled(variances, self.weight[k] / after, self.of_class(k) + VARIANCE * self.stride, d)
        for j in range(d):
            if not fabs(self.matrix[j * d + j] - variances[j]) <= DIAGONAL_TOLERANCE * variances[j]:
                return False
        return True

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        """Store the new moments and covariance, and mark the whiteners that are now out of date."""
        LiveMoments.commit(self, cells, change)
        memcpy(self.covariance_of(change.k), self.matrix, sizeof(double) * self.width * self.width)
        self.log_scales[change.k if self.pool_weights == NULL else 0] = INFINITY
        if self.pool_weights == NULL and self.ddof and (self.row_weight != 1 or fabs(change.weight) != 1):
            fill(self.log_scales, INFINITY, self.n_classes)  # What counts as a row may change in every class.

    cdef double correct_weight(self, Py_ssize_t k) noexcept nogil:
        """Return the divisor of class k's covariance, as `Discriminant.divisors` computes it."""
        cdef double divisor = self.weight[k] - self.ddof * self.row_weight
        cdef Py_ssize_t j
        for j in range(self.width):
            if self.of_class(k)[VARIANCE * self.stride + j]:
                return max(divisor, self.weight[k] / 2)
        return max(divisor, 0)

    cdef void estimate_covariance(self, Py_ssize_t k) noexcept nogil:
        """Write class k's regularized covariance, or the pooled one, to `matrix`, as the Python family computes it."""
        cdef Py_ssize_t c, j, d = self.width
        cdef double share
        cdef double all_shares = 0
        cdef double weight = 0
        cdef double freedom = 0
        cdef double trace = 0
        memset(self.matrix, 0, sizeof(double) * d * d)
        for c in range(self.n_classes):
            if self.weight[c] and (self.pool_weights != NULL or c == k):
                share = self.weight[c]
                if self.pool_weights != NULL and self.pool_weights[c] >= 0:
                    share = self.pool_weights[c]
                all_shares = all_shares + share
                weight = weight + self.weight[c]
                freedom += self.correct_weight(c)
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
            self.guard_covariance()

    cdef void guard_covariance(self) noexcept nogil:
        """Shrink `matrix` towards its diagonal if there are few rows.

        A column that is constant within the classes but differs between them gets NaN, so that the row is declined.
        """
        cdef Py_ssize_t k, i, j
        cdef Py_ssize_t last = 0
        cdef Py_ssize_t means = MEAN * self.stride
        cdef Py_ssize_t d = self.width
        cdef double* matrix = self.matrix
        cdef double freedom = 0, squares = 0, n_varying = 0
        for k in range(self.n_classes):
            if self.weight[k]:
                freedom = freedom + max(self.weight[k] / self.row_weight - 1, 0)
                last = k
        for j in range(d):
            n_varying += matrix[j * d + j] != 0
            if matrix[j * d + j] != 0:
                continue
            for k in range(self.n_classes):
                if self.weight[k] and self.of_class(k)[means + j] != self.of_class(last)[means + j]:
                    matrix[j * d + j] = NAN
        # With enough rows there is no shrinkage whatever the correlations are, so they need not be summed.
        if not few_rows_shrinkage(n_varying + 1, n_varying, freedom):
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
        """Add each class's log density, first factoring any covariance that has changed."""
        cdef Py_ssize_t k, i, j, own, d = self.width
        cdef double z, squares
        for k in range(self.n_classes):
            if not self.weight[k]:
                continue
            own = k if self.pool_weights == NULL else 0
            if self.log_scales[own] == INFINITY:
                self.estimate_covariance(k)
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
