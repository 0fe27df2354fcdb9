# One-row learning for normal and Poisson columns: changing the moments by a row, and scoring a row straight from them.
#
# These loops handle only ordinary cases. A result of False, or a score of NaN, sends the row to the general code.


cdef inline vec log_or_nan(vec x) noexcept nogil:
    """Return log(x), or NaN outside the range that `logarithm` covers."""
    return v_select(v_lt(v_set(2.0 ** -1021), v_keep(v_lt(x, v_set(2.0 ** 1021)), x)), logarithm(x), v_set(NAN))


cdef inline Moments moments_at(const Planes* planes, Py_ssize_t k, Py_ssize_t j) noexcept nogil:
    """Return class k's moments in the vector of columns from j on."""
    return load_moments(planes_of(planes, k) + j, planes.stride, LANES)


cdef inline int find_exact_constants(const Planes* planes, vec x, Py_ssize_t j, Precise own) noexcept nogil:
    """Return a bit for each cell that may be the exact value of a constant which forgetting left inexact in some class.
    """
    cdef int found = 0, constant = v_bits(v_eq(own.variance.high, v_set(0)))
    cdef Py_ssize_t k
    cdef Moments other
    cdef vec difference, error
    if constant & lanes_among(planes.width - j):
        for k in range(planes.n_classes):
            other = moments_at(planes, k, j)
            error = v_load(planes_of(planes, k) + (PLANES + MEAN_ERROR) * planes.stride + j)
            error = v_keep(v_eq(other.variance, v_set(0)), v_mul(error, v_set(SLACK)))
            difference = v_max(magnitude(v_sub(x, other.mean)), v_mul(magnitude(x), v_set(2.0 ** -70)))
            found |= v_bits(v_lt(difference, error))
    return found & constant & v_bits(v_eq(x, x))


cdef inline int find_doubtful_columns(Precise before, Precise after, Change change) noexcept nogil:
    """Return a bit for each column that forgetting a row nearly empties, leaves with few digits, or rids of an outlier.
    """
    cdef vec count = after.count.high, variance = after.variance.high
    cdef int outliers = v_bits(v_lt(v_mul(variance, v_set(OUTLIER_FALL)), before.variance.high))
    cdef int emptied = v_bits(v_lt(count, v_set(TOLERANCE * change.peak))) & v_bits(v_lt(count, v_set(-change.weight)))
    cdef int imprecise = v_bits(v_lt(v_mul(variance, v_set(TOLERANCE / SLACK)), after.errors.variance))
    # Among 16 rows or fewer, a variance can fall that far without any outlier.
    cdef int many_rows = v_bits(v_lt(v_set(16 * min(-change.weight, 1)), count))
    return emptied | imprecise | (outliers & many_rows)


# exported
cdef bint try_change(const Planes* planes, const double* cells, Change change) noexcept nogil:
    """Write the class's moments, with the row `cells` (width,) added or forgotten, to the spare place after the last
    class.

    Return False if the change is not an ordinary one. The class's own moments are not touched.
    """
    cdef const double* old = planes_of(planes, change.k)
    cdef double* new = planes_of(planes, planes.n_classes)
    cdef Py_ssize_t v, j, rounding = PLANES * planes.stride
    cdef vec x, probe, zero = v_set(0)
    cdef Precise before, after, row
    cdef int faults
    for v in range(planes.stride // LANES):
        j = v * LANES
        x = load_some(cells + j, planes.width - j)
        row.count = pair_of(v_keep(v_eq(x, x), v_set(change.weight)), zero)
        row.mean = pair_of(x, zero)
        before = load_precise(old + j, old + rounding + j, planes.stride, LANES)
        after = merge_precisely(before, row, True)
        probe = v_add(v_add(after.mean.high, after.variance.high), after.errors.variance)
        faults = ~v_bits(v_eq(v_sub(probe, probe), zero))
        faults |= find_exact_constants(planes, x, j, before)
        if change.weight < 0:
            faults |= v_bits(v_eq(x, x)) & find_doubtful_columns(before, after, change)
        if faults & lanes_among(planes.width - j):
            return False
        store_precise(new + j, new + rounding + j, planes.stride, min(<Py_ssize_t>LANES, planes.width - j), after)
    return True


cdef inline Moments overall_moments(const Planes* planes, Py_ssize_t j) noexcept nogil:
    """Return the moments of all classes together, in the columns from j on. A constant has a variance of exactly 0."""
    cdef Py_ssize_t k
    cdef Moments own, whole = no_moments()
    cdef vec difference, shift = v_set(0)
    for k in range(planes.n_classes):
        own = moments_at(planes, k, j)
        whole.count = v_add(whole.count, own.count)
        whole.mean = v_select(positive(own.count), own.mean, whole.mean)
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
cdef double merge_all_classes(const Planes* planes, double* room) noexcept nogil:
    """Fill `room` (PLANES, stride) with the moments of all classes together.

    Return the largest of their variances, or NaN if the variances' sum overflows.
    """
    cdef Py_ssize_t v
    cdef vec probe = v_set(0), widest = v_set(0)
    cdef Moments whole
    for v in range(planes.stride // LANES):
        whole = overall_moments(planes, v * LANES)
        store_moments(room + v * LANES, planes.stride, LANES, whole)
        probe = v_add(probe, whole.variance)
        widest = v_max(widest, whole.variance)
    return largest_lane(widest) if sum_of_lanes(probe) <= DBL_MAX else NAN


# exported
cdef void add_live_normal(const Planes* planes, const double* cells, const double* floors, const double* amounts,
                          Rule rule, double largest, double pooling, double* room, double* scores) noexcept nogil:
    """Smooth the variances, and add the normal log-likelihoods of the row `cells` (width,) to `scores` (n_classes,).

    `room` holds what `merge_all_classes` wrote, and then a vector of scratch space for each class. `largest` is what
    that returned. `amounts` (stride,) is the smoothing, and `floors` (n_classes, stride) may be NULL.
    """
    cdef double* costs = room + PLANES * planes.stride
    cdef Py_ssize_t k, v, j
    cdef vec x, extra, pooled, weights, variance, cost
    cdef Moments own, whole
    cdef mask counts
    memset(costs, 0, 8 * LANES * planes.n_classes)
    for v in range(planes.stride // LANES):
        j = v * LANES
        x = load_some(cells + j, planes.width - j)
        whole = load_moments(room + j, planes.stride, LANES)
        weights = load_some(planes.weights + j, planes.width - j)
        extra = v_load(amounts + j)
        pooled = v_set(0)
        counts = positive(v_keep(v_eq(x, x), whole.variance))  # A constant column is left out.
        if rule == ADD_LARGEST or rule == ADD_OWN:
            extra = v_mul(extra, whole.variance if rule == ADD_OWN else v_set(largest))
        if pooling:
            pooled = pooled_variance(planes.values + j, planes.n_classes, ALL_PLANES * planes.stride, planes.stride,
                                     LANES, planes.ddof)
        for k in range(planes.n_classes):
            own = moments_at(planes, k, j)
            own.variance = apply_floors(class_variance(own, planes.ddof), floors, k * planes.stride + j, LANES)
            own = select_moments(positive(own.count), own, whole)
            variance = smooth_variance(own.variance, pooled, extra, rule, pooling)
            cost = v_sub(x, own.mean)
            cost = v_keep(counts, v_add(v_div(v_mul(cost, cost), variance), log_or_nan(variance)))
            v_store(costs + k * LANES, v_fma(weights, cost, v_load(costs + k * LANES)))
    for k in range(planes.n_classes):
        scores[k] -= sum_of_lanes(v_load(costs + k * LANES)) / 2


# exported
cdef void add_live_poisson(const Planes* planes, const double* cells, double alpha, double* scores) noexcept nogil:
    """Add the Poisson log-likelihoods of the row `cells` (width,) to `scores` (n_classes,).

    Each rate is the class's mean, shrunk towards the overall mean by `alpha` rows.
    """
    cdef Py_ssize_t k, v, j
    cdef vec x, mean, share, rate, score
    cdef Moments own
    for v in range(planes.stride // LANES):
        j = v * LANES
        x = load_some(cells + j, planes.width - j)
        mean = overall_moments(planes, j).mean
        for k in range(planes.n_classes):
            own = moments_at(planes, k, j)
            share = v_keep(positive(own.count), v_div(own.count, v_add(own.count, v_set(alpha))))
            rate = v_fma(share, own.mean, v_mul(v_sub(v_set(1), share), mean))
            score = v_mul(load_some(planes.weights + j, planes.width - j), v_sub(v_mul(x, log_or_nan(rate)), rate))
            scores[k] += sum_of_lanes(v_keep(positive(v_keep(v_eq(x, x), mean)), score))
