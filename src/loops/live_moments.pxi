# Learning and scoring one row straight from moments. A NaN score declines the row.


cdef inline vec log_or_nan(vec x) noexcept nogil:
    return v_select(v_lt(v_set(2.0 ** -1021), v_keep(v_lt(x, v_set(2.0 ** 1021)), x)), logarithm(x), v_set(NAN))


cdef inline Moments moments_at(const Planes* planes, Py_ssize_t k, Py_ssize_t j) noexcept nogil:
    return load_moments(planes_of(planes, k) + j, planes.stride, LANES)


cdef inline int sharpens(const Planes* planes, vec x, Py_ssize_t j, Precise own) noexcept nogil:
    """A bit for each cell that shows the exact value of a constant that forgetting left inexact, in any class."""
    cdef int found = 0, constant = v_bits(v_eq(own.variance.high, v_set(0)))
    cdef Py_ssize_t k
    cdef Moments other
    cdef vec difference, error
    if constant & lanes_among(planes.width - j):
        for k in range(planes.n_classes):
            other, error = moments_at(planes, k,
                                      j), v_load(planes_of(planes, k) + (PLANES + MEAN_ERROR) * planes.stride + j)
            error = v_keep(v_eq(other.variance, v_set(0)), v_mul(error, v_set(SLACK)))
            difference = v_max(magnitude(v_sub(x, other.mean)), v_mul(magnitude(x), v_set(2.0 ** -70)))
            found |= v_bits(v_lt(difference, error))
    return found & constant & v_bits(v_eq(x, x))


cdef inline int doubts(Precise before, Precise after, Change change) noexcept nogil:
    """A bit for each feature that forgetting a row nearly empties, or leaves with few digits or without an outlier."""
    cdef vec count = after.count.high, variance = after.variance.high
    cdef int outliers = v_bits(v_lt(v_mul(variance, v_set(OUTLIER_FALL)), before.variance.high))
    return (v_bits(v_lt(count, v_set(TOLERANCE * change.peak))) & v_bits(v_lt(count, v_set(-change.weight)))
            | v_bits(v_lt(v_mul(variance, v_set(TOLERANCE / SLACK)), after.errors.variance))
            | outliers & v_bits(v_lt(v_set(16 * min(-change.weight, 1)), count)))


# exported
cdef bint try_change(const Planes* planes, const double* cells, Change change) noexcept nogil:
    cdef const double* old = planes_of(planes, change.k)
    cdef double* new = planes_of(planes, planes.n_classes)
    cdef Py_ssize_t v, j, rounding = PLANES * planes.stride
    cdef vec x, probe, zero = v_set(0)
    cdef Precise before, after, row
    cdef int faults
    for v in range(planes.stride // LANES):
        j = v * LANES
        x = load_some(cells + j, planes.width - j)
        row.count, row.mean = pair_of(v_keep(v_eq(x, x), v_set(change.weight)), zero), pair_of(x, zero)
        before = load_precise(old + j, old + rounding + j, planes.stride, LANES)
        after = precisely_merged(before, row, True)
        probe = v_add(v_add(after.mean.high, after.variance.high), after.errors.variance)
        faults = ~v_bits(v_eq(v_sub(probe, probe), zero))
        faults |= sharpens(planes, x, j, before)
        if change.weight < 0:
            faults |= v_bits(v_eq(x, x)) & doubts(before, after, change)
        if faults & lanes_among(planes.width - j):
            return False
        store_precise(new + j, new + rounding + j, planes.stride, min(<Py_ssize_t>LANES, planes.width - j), after)
    return True


cdef inline Moments overall(const Planes* planes, Py_ssize_t j) noexcept nogil:
    """Of all classes together. A constant has variance 0 exactly."""
    cdef Py_ssize_t k
    cdef Moments own, whole = no_moments()
    cdef vec difference, shift = v_set(0)
    for k in range(planes.n_classes):
        own = moments_at(planes, k, j)
        whole.count, whole.mean = v_add(whole.count, own.count), v_select(positive(own.count), own.mean, whole.mean)
    cdef vec unit = v_keep(positive(whole.count), v_div(v_set(1), whole.count))
    for k in range(planes.n_classes):
        own = moments_at(planes, k, j)
        shift = v_fma(v_mul(own.count, unit), v_add(v_sub(own.mean, whole.mean), own.rest), shift)
    for k in range(planes.n_classes):
        own = moments_at(planes, k, j)
        difference = v_sub(v_add(v_sub(own.mean, whole.mean), own.rest), shift)
        whole.variance = v_fma(v_mul(own.count, unit), v_fma(difference, difference, own.variance), whole.variance)
    whole.mean = v_add(whole.mean, shift)
    return whole


# exported
cdef double survey_planes(const Planes* planes, double* room) noexcept nogil:
    cdef Py_ssize_t v
    cdef vec probe = v_set(0), widest = v_set(0)
    cdef Moments whole
    for v in range(planes.stride // LANES):
        whole = overall(planes, v * LANES)
        store_moments(room + v * LANES, planes.stride, LANES, whole)
        probe, widest = v_add(probe, whole.variance), v_max(widest, whole.variance)
    return largest_lane(widest) if sum_of_lanes(probe) <= DBL_MAX else NAN


# exported
cdef void add_live_normal(const Planes* planes, const double* cells, const double* floors, const double* amounts,
                          Rule rule, double largest, double pooling, double* room, double* scores) noexcept nogil:
    cdef double* costs = room + PLANES * planes.stride
    cdef Py_ssize_t k, v, j
    cdef vec x, extra, pooled, weights, variance, cost
    cdef Moments own, whole
    cdef mask counts
    memset(costs, 0, 8 * LANES * planes.n_classes)
    for v in range(planes.stride // LANES):
        j = v * LANES
        x, whole = load_some(cells + j, planes.width - j), load_moments(room + j, planes.stride, LANES)
        weights, extra, pooled = load_some(planes.weights + j, planes.width - j), v_load(amounts + j), v_set(0)
        counts = positive(v_keep(v_eq(x, x), whole.variance))  # a constant is left out
        if rule == ADD_LARGEST or rule == ADD_OWN:
            extra = v_mul(extra, whole.variance if rule == ADD_OWN else v_set(largest))
        if pooling:
            pooled = pooled_variance(planes.values + j, planes.n_classes, ALL_PLANES * planes.stride, planes.stride,
                                     LANES, planes.ddof)
        for k in range(planes.n_classes):
            own = moments_at(planes, k, j)
            own.variance = floored(class_variance(own, planes.ddof), floors, k * planes.stride + j, LANES)
            own = either(positive(own.count), own, whole)
            variance = smoothed(own.variance, pooled, extra, rule, pooling)
            cost = v_sub(x, own.mean)
            cost = v_keep(counts, v_add(v_div(v_mul(cost, cost), variance), log_or_nan(variance)))
            v_store(costs + k * LANES, v_fma(weights, cost, v_load(costs + k * LANES)))
    for k in range(planes.n_classes):
        scores[k] -= sum_of_lanes(v_load(costs + k * LANES)) / 2


# exported
cdef void add_live_poisson(const Planes* planes, const double* cells, double alpha, double* scores) noexcept nogil:
    cdef Py_ssize_t k, v, j
    cdef vec x, mean, share, rate, score
    cdef Moments own
    for v in range(planes.stride // LANES):
        j = v * LANES
        x, mean = load_some(cells + j, planes.width - j), overall(planes, j).mean
        for k in range(planes.n_classes):
            own = moments_at(planes, k, j)
            share = v_keep(positive(own.count), v_div(own.count, v_add(own.count, v_set(alpha))))
            rate = v_fma(share, own.mean, v_mul(v_sub(v_set(1), share), mean))
            score = v_mul(load_some(planes.weights + j, planes.width - j), v_sub(v_mul(x, log_or_nan(rate)), rate))
            scores[k] += sum_of_lanes(v_keep(positive(v_keep(v_eq(x, x), mean)), score))
