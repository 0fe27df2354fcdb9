# The live term of discriminant analysis. A covariance is factored again when a row is scored after it has changed.


@cython.final
cdef class LiveScatter(LiveMoments):
    """Changes the covariances in place. With `shares`, the classes pool them: by weight if those are negative."""

    cdef object owner
    cdef double* covariances
    cdef const double* shares_of    # NULL for quadratic analysis
    cdef double shrinkage, ridge, least_eigenvalue
    cdef double* matrix     # width x width, to work in
    cdef double* gap        # a row less a mean
    cdef double* whiteners  # width x width for each class, or one for all. Lower triangles
    cdef double* log_scales  # NaN if the rank may not be full, and infinity if the covariance has changed

    def __cinit__(self, term, context, moments, double ddof, cnp.ndarray covariances, cnp.ndarray shares,
                  double shrinkage, double ridge, double tolerance):
        cdef Py_ssize_t square = self.width * self.width, n_whiteners = self.n_classes if shares is None else 1
        self.owner, self.size, self.limit = (covariances, shares), self.n_classes * square, FAR_SCORE
        self.covariances = doubles(covariances, self.size)
        self.shares_of = NULL if shares is None else doubles(shares, self.n_classes)
        self.shrinkage, self.ridge = shrinkage, ridge
        self.least_eigenvalue = max(tolerance * tolerance, 4 * self.width * DBL_EPSILON)
        self.matrix = self.reserve((1 + n_whiteners) * square + self.width + n_whiteners)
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
        self.log_scales[change.k if self.shares_of == NULL else 0] = INFINITY

    cdef void estimate(self, Py_ssize_t k) noexcept nogil:
        """Put class k's covariance in `matrix`, or the pooled one, as the snapshots define them."""
        cdef Py_ssize_t c, j, d = self.width
        cdef double share, shares = 0, weight = 0, freedom = 0, trace = 0
        memset(self.matrix, 0, 8 * d * d)
        for c in range(self.n_classes):
            if self.weight[c] and (self.shares_of != NULL or c == k):
                share = self.weight[c] if self.shares_of == NULL or self.shares_of[c] < 0 else self.shares_of[c]
                shares, weight = shares + share, weight + self.weight[c]
                freedom += max(self.weight[c] - self.ddof, 0)
                for j in range(d * d):
                    self.matrix[j] += share * self.covariances[c * d * d + j]
        share = (1 - self.ridge) * weight / freedom / shares if freedom else 0
        for j in range(d):
            trace += self.matrix[j * d + j]
        for j in range(d * d):
            self.matrix[j] *= share * (1 - self.shrinkage)
        for j in range(d):
            self.matrix[j * d + j] += share * self.shrinkage * trace / d + self.ridge

    cdef double factor(self, double* whitener) noexcept nogil:
        """Invert the Cholesky factor of `matrix` by elimination. Returns the log of its determinant, or NaN.

        The trace of the inverse correlation matrix bounds the least eigenvalue. Pooled constants are left out.
        """
        cdef Py_ssize_t p, i, j, d = self.width, rank = 0
        cdef double* matrix = self.matrix
        cdef double scale, step, log_scale = 0, trace = 0
        memset(whitener, 0, 8 * d * d)
        for p in range(d):
            whitener[p * d + p], self.gap[p] = matrix[p * d + p] != 0, matrix[p * d + p]
        for p in range(d):
            if self.gap[p] == 0 and self.shares_of != NULL:
                continue
            for i in range(p + 1, d):
                step = matrix[p * d + i] / matrix[p * d + p]
                for j in range(i, d):
                    matrix[i * d + j] -= step * matrix[p * d + j]
                for j in range(p + 1):
                    whitener[i * d + j] -= step * whitener[p * d + j]
            scale = 1 / sqrt(matrix[p * d + p])
            for j in range(p + 1):
                whitener[p * d + j] *= scale
                trace += whitener[p * d + j] * self.gap[j] * whitener[p * d + j]
            log_scale, rank = log_scale + log(scale), rank + 1
        return log_scale if rank and trace * self.least_eigenvalue < 1 else NAN

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        cdef Py_ssize_t k, i, j, own, d = self.width
        cdef double z, squares
        for k in range(self.n_classes):
            if not self.weight[k]:
                continue
            own = k if self.shares_of == NULL else 0
            if self.log_scales[own] == INFINITY:
                self.estimate(k)
                self.log_scales[own] = self.factor(self.whiteners + own * d * d)
            for j in range(d):
                self.gap[j] = cells.values[j] - self.of_class(k)[MEAN * self.pitch + j]
            squares = 0
            for i in range(d):
                z = 0
                for j in range(i + 1):
                    z += self.whiteners[(own * d + i) * d + j] * self.gap[j]
                squares += z * z
            scores[k] += self.log_scales[own] - squares / 2
