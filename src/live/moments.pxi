# The live terms that keep moments: normal and Poisson columns.

cdef enum:
    ALL_PLANES = PLANES + FINE_PLANES


cdef class LiveMoments(LiveTerm):
    """Its columns of a `Moments`, with the fine planes after the others, padded to whole vectors."""

    cdef object moments
    cdef cnp.ndarray table      # one class more than there are: the last holds a change until it is committed
    cdef double* planes
    cdef double ddof

    def __cinit__(self, term, context, moments, double ddof, *_):
        self.moments, self.ddof = moments, ddof
        cdef cnp.npy_intp[3] shape = [self.n_classes + 1, ALL_PLANES, self.pitch]
        self.table = cnp.PyArray_ZEROS(3, shape, cnp.NPY_DOUBLE, 0)
        self.table[:-1, :PLANES, :self.width] = moments.values
        self.table[:-1, PLANES:, :self.width] = moments.fine
        self.planes, self.size = <double*>cnp.PyArray_DATA(self.table), self.n_classes * self.width

    def settle(self) -> None:
        self.moments.values[:] = self.table[:-1, :PLANES, :self.width]
        self.moments.fine[:] = self.table[:-1, PLANES:, :self.width]

    cdef inline double* of_class(self, Py_ssize_t k) noexcept nogil:
        return self.planes + k * ALL_PLANES * self.pitch

    cdef inline Moments moments_at(self, Py_ssize_t k, Py_ssize_t j) noexcept nogil:
        return load_moments(self.of_class(k) + j, self.pitch, LANES)

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        cdef const double* old = self.of_class(change.k)
        cdef double* new = self.of_class(self.n_classes)
        cdef Py_ssize_t v, j, fine = PLANES * self.pitch
        cdef vec x, probe, zero = v_set(0)
        cdef Fine before, after, row
        cdef int faults
        if not acceptable(cells.values, self.width, self.gaps) or change.left < 2 * self.ddof:  # which may warn
            return False
        for v in range(self.pitch // LANES):
            j = v * LANES
            x = load_some(cells.values + j, self.width - j)
            row.count, row.mean = pair_of(v_keep(v_eq(x, x), v_set(change.weight)), zero), pair_of(x, zero)
            before = load_fine(old + j, old + fine + j, self.pitch, LANES)
            after = finely_merged(before, row, True)
            probe = v_add(v_add(after.mean.high, after.variance.high), after.errors.variance)
            faults = ~v_bits(v_eq(v_sub(probe, probe), zero))
            faults |= self.sharpens(x, j, before)
            if change.weight < 0:
                faults |= v_bits(v_eq(x, x)) & doubts(before, after, change)
            if faults & lanes_among(self.width - j):
                return False
            store_fine(new + j, new + fine + j, self.pitch, min(<Py_ssize_t>LANES, self.width - j), after)
        return True

    cdef inline int sharpens(self, vec x, Py_ssize_t j, Fine own) noexcept nogil:
        """A bit for each cell that shows the exact value of a constant that forgetting left inexact, in any class."""
        cdef int found = 0, constant = v_bits(v_eq(own.variance.high, v_set(0)))
        cdef Py_ssize_t k
        cdef Moments other
        cdef vec gap, error
        if constant & lanes_among(self.width - j):
            for k in range(self.n_classes):
                other, error = self.moments_at(k, j), v_load(self.of_class(k) + (PLANES + MEAN_ERROR) * self.pitch + j)
                error = v_keep(v_eq(other.variance, v_set(0)), v_mul(error, v_set(SLACK)))
                gap = v_max(magnitude(v_sub(x, other.mean)), v_mul(magnitude(x), v_set(2.0 ** -70)))
                found |= v_bits(v_lt(gap, error))
        return found & constant & v_bits(v_eq(x, x))

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        memcpy(self.of_class(change.k), self.of_class(self.n_classes), 8 * ALL_PLANES * self.pitch)

    cdef inline Moments overall(self, Py_ssize_t j) noexcept nogil:
        """Of all classes together. A constant has variance 0 exactly."""
        cdef Py_ssize_t k
        cdef Moments own, whole = no_moments()
        cdef vec gap, shift = v_set(0)
        for k in range(self.n_classes):
            own = self.moments_at(k, j)
            whole.count, whole.mean = v_add(whole.count, own.count), v_select(positive(own.count), own.mean, whole.mean)
        cdef vec unit = v_keep(positive(whole.count), v_div(v_set(1), whole.count))
        for k in range(self.n_classes):
            own = self.moments_at(k, j)
            shift = v_fma(v_mul(own.count, unit), v_add(v_sub(own.mean, whole.mean), own.rest), shift)
        for k in range(self.n_classes):
            own = self.moments_at(k, j)
            gap = v_sub(v_add(v_sub(own.mean, whole.mean), own.rest), shift)
            whole.variance = v_fma(v_mul(own.count, unit), v_fma(gap, gap, own.variance), whole.variance)
        whole.mean = v_add(whole.mean, shift)
        return whole


cdef inline int doubts(Fine before, Fine after, Change change) noexcept nogil:
    """A bit for each feature that forgetting a row nearly empties, or leaves with few digits or without an outlier."""
    cdef vec count = after.count.high, variance = after.variance.high
    cdef int outliers = v_bits(v_lt(v_mul(variance, v_set(OUTLIER_FALL)), before.variance.high))
    return (v_bits(v_lt(count, v_set(TOLERANCE * change.peak))) & v_bits(v_lt(count, v_set(-change.weight)))
            | v_bits(v_lt(v_mul(variance, v_set(TOLERANCE / SLACK)), after.errors.variance))
            | outliers & v_bits(v_lt(v_set(16 * min(-change.weight, 1)), count)))


@cython.final
cdef class LiveNormal(LiveMoments):
    """`smooth` and the normal form in one."""

    cdef double* amounts
    cdef double* whole          # four planes of overall moments
    cdef Rule rule
    cdef double pooling

    def __cinit__(self, term, context, moments, double ddof, cnp.ndarray amounts, Rule rule, double pooling):
        self.amounts = self.reserve((1 + PLANES) * self.pitch + LANES * self.n_classes)
        self.whole, self.rule, self.pooling, self.limit = self.amounts + self.pitch, rule, pooling, FAR_SCORE
        memcpy(self.amounts, doubles(amounts, self.width), 8 * self.width)

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        cdef double* costs = self.whole + PLANES * self.pitch
        cdef Py_ssize_t k, v, j
        cdef double largest = 0
        cdef vec x, extra, pooled, weights, variance, cost, probe = v_set(0), widest = v_set(0)
        cdef Moments own, whole
        cdef mask counts
        for v in range(self.pitch // LANES):
            whole = self.overall(v * LANES)
            store_moments(self.whole + v * LANES, self.pitch, LANES, whole)
            probe, widest = v_add(probe, whole.variance), v_max(widest, whole.variance)
        v_store(costs, widest)
        for j in range(LANES):
            largest = max(largest, costs[j])
        if not (acceptable(cells.values, self.width, self.gaps) and sum_of_lanes(probe) <= DBL_MAX):
            scores[0] = NAN
        memset(costs, 0, 8 * LANES * self.n_classes)
        for v in range(self.pitch // LANES):
            j = v * LANES
            x, whole = load_some(cells.values + j, self.width - j), load_moments(self.whole + j, self.pitch, LANES)
            weights, extra, pooled = self.column_weights(j), v_load(self.amounts + j), v_set(0)
            counts = positive(v_keep(v_eq(x, x), whole.variance))  # a constant is left out
            if self.rule == ADD_LARGEST or self.rule == ADD_OWN:
                extra = v_mul(extra, whole.variance if self.rule == ADD_OWN else v_set(largest))
            if self.pooling:
                pooled = pooled_variance(self.planes + j, self.n_classes, ALL_PLANES * self.pitch, self.pitch, LANES,
                                         self.ddof)
            for k in range(self.n_classes):
                own = self.moments_at(k, j)
                own.variance = class_variance(own, self.ddof)
                own = either(positive(own.count), own, whole)
                variance = smoothed(own.variance, pooled, extra, self.rule, self.pooling)
                cost = v_sub(x, own.mean)
                cost = v_keep(counts, v_add(v_div(v_mul(cost, cost), variance), log_or_nan(variance)))
                v_store(costs + k * LANES, v_fma(weights, cost, v_load(costs + k * LANES)))
        for k in range(self.n_classes):
            scores[k] -= sum_of_lanes(v_load(costs + k * LANES)) / 2


@cython.final
cdef class LivePoisson(LiveMoments):
    cdef double alpha

    def __cinit__(self, term, context, moments, double ddof, double alpha):
        self.alpha = alpha

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        cdef Py_ssize_t k, v, j
        cdef vec x, mean, share, rate, score
        cdef Moments own
        if not acceptable(cells.values, self.width, self.gaps):
            scores[0] = NAN
        for v in range(self.pitch // LANES):
            j = v * LANES
            x, mean = load_some(cells.values + j, self.width - j), self.overall(j).mean
            for k in range(self.n_classes):
                own = self.moments_at(k, j)
                share = v_keep(positive(own.count), v_div(own.count, v_add(own.count, v_set(self.alpha))))
                rate = v_fma(share, own.mean, v_mul(v_sub(v_set(1), share), mean))
                score = v_mul(self.column_weights(j), v_sub(v_mul(x, log_or_nan(rate)), rate))
                scores[k] += sum_of_lanes(v_keep(positive(v_keep(v_eq(x, x), mean)), score))
