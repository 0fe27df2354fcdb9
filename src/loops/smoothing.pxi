# Turning the classes' moments into the variances that are scored: ddof, the guards' floors, pooling and smoothing.


cdef inline vec corrected_count(Moments moments, double ddof) noexcept nogil:
    """Return the divisor of a variance, which is count - ddof but not below 0.

    Rows that differ are at least two however little they weigh, so their divisor is at least half the count.
    """
    cdef vec least = v_keep(positive(moments.variance), v_mul(moments.count, v_set(0.5)))
    return v_max(v_sub(moments.count, v_set(ddof)), least)


cdef inline vec class_variance(Moments moments, double ddof) noexcept nogil:
    """Return the variance with the corrected count as its divisor, or 0 where that is 0."""
    if ddof == 0:
        return moments.variance
    cdef vec freedom = corrected_count(moments, ddof)
    return v_keep(positive(freedom), v_mul(moments.variance, v_div(moments.count, freedom)))


cdef vec pooled_variance(const double* source, Py_ssize_t n_classes, Py_ssize_t class_stride, Py_ssize_t stride,
                         Py_ssize_t left, double ddof) noexcept nogil:
    """Return the variance within the classes, for a vector of columns. The classes lie `class_stride` apart."""
    cdef Py_ssize_t k
    cdef vec freedom = v_set(0), variance = v_set(0)
    cdef Moments moments
    for k in range(n_classes):
        freedom = v_add(freedom, corrected_count(load_moments(source + k * class_stride, stride, left), ddof))
    for k in range(n_classes):
        moments = load_moments(source + k * class_stride, stride, left)
        variance = v_add(variance, v_mul(v_div(moments.count, freedom), moments.variance))
    return v_keep(positive(freedom), variance)


cdef inline vec apply_floors(vec variance, const double* floors, Py_ssize_t at, Py_ssize_t left) noexcept nogil:
    """Return the variance, raised to the floors from floors[at] on. `floors` may be NULL."""
    return variance if floors == NULL else v_max(variance, load_some(floors + at, left))


cdef inline vec smooth_variance(vec variance, vec pooled, vec extra, Rule rule, double pooling) noexcept nogil:
    """Return the variance, mixed with the share `pooling` of the pooled one, and then smoothed by `extra`."""
    if pooling:
        variance = v_add(v_mul(v_set(1 - pooling), variance), v_mul(v_set(pooling), pooled))
    return v_select(v_lt(variance, extra), extra, variance) if rule == FLOOR else v_add(variance, extra)


# exported
cdef void pool_variances(const double* moments, Py_ssize_t n_classes, Py_ssize_t width, double ddof,
                         double* out) noexcept nogil:
    """Fill `out` (width,) with each column's variance within the classes, from `moments` (n_classes, PLANES, width)."""
    cdef Py_ssize_t v, j
    for v in range(ceil_div(width, LANES)):
        j = v * LANES
        store_some(out + j, pooled_variance(moments + j, n_classes, PLANES * width, width, width - j, ddof), width - j)


# exported
cdef void smooth_class(const double* moments, bint counted, const double* overall, const double* floors,
                       const double* added, Py_ssize_t width, Rule rule, double pooling, double ddof, double* means,
                       double* variances) noexcept nogil:
    """Fill `means` and `variances` (width,) with what one class is scored by, from its `moments` (PLANES, width).

    `overall` (PLANES + 1, width) is the moments of all classes together, and then the pooled variances. A class that
    has weight (`counted`) takes the overall moments in a column where it has no value. `added` (width,) is the
    smoothing, and `floors` (width,) may be NULL.
    """
    cdef Py_ssize_t v, j, left
    cdef Moments own, whole
    cdef vec variance
    for v in range(ceil_div(width, LANES)):
        j, left = v * LANES, width - v * LANES
        own = load_moments(moments + j, width, left)
        whole = load_moments(overall + j, width, left)
        own.variance = apply_floors(class_variance(own, ddof), floors, j, left)
        own = select_moments(positive(own.count), own, whole if counted else no_moments())
        variance = smooth_variance(own.variance, load_some(overall + PLANES * width + j, left),
                                   load_some(added + j, left), rule, pooling)
        store_some(means + j, own.mean, left)
        store_some(variances + j, v_keep(positive(whole.count), variance), left)
