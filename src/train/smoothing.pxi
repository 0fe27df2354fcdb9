# From moments to the means and variances that are scored. Compiled, because a stream does it after every row.

cpdef enum Rule:
    ADD_LARGEST = 0
    ADD_OWN = 1
    ADD_ABSOLUTE = 2
    FLOOR = 3


cdef inline vec class_variance(Moments moments, double ddof) noexcept nogil:
    if ddof == 0:
        return moments.variance
    cdef vec freedom = v_sub(moments.count, v_set(ddof))
    return v_keep(positive(freedom), v_mul(moments.variance, v_div(moments.count, freedom)))


cdef vec pooled_variance(const double* source, Py_ssize_t n_classes, Py_ssize_t stride, Py_ssize_t pitch,
                         Py_ssize_t left, double ddof) noexcept nogil:
    """Each class's planes lie `stride` after the last's."""
    cdef Py_ssize_t k
    cdef vec freedom = v_set(0), variance = v_set(0)
    cdef Moments moments
    for k in range(n_classes):
        freedom = v_add(freedom, v_max(v_set(0), v_sub(load_some(source + k * stride, left), v_set(ddof))))
    for k in range(n_classes):
        moments = load_moments(source + k * stride, pitch, left)
        variance = v_add(variance, v_mul(v_div(moments.count, freedom), moments.variance))
    return v_keep(positive(freedom), variance)


cdef inline vec smoothed(vec variance, vec pooled, vec extra, Rule rule, double pooling) noexcept nogil:
    if pooling:
        variance = v_add(v_mul(v_set(1 - pooling), variance), v_mul(v_set(pooling), pooled))
    return v_select(v_lt(variance, extra), extra, variance) if rule == FLOOR else v_add(variance, extra)


cdef void smooth_class(const double* moments, bint alive, const double* overall, const double* added, Py_ssize_t width,
                       Rule rule, double pooling, double ddof, double* means, double* variances) noexcept nogil:
    cdef Py_ssize_t v, j, left
    cdef Moments own, whole
    cdef vec variance
    for v in range(ceil_div(width, LANES)):
        j, left = v * LANES, width - v * LANES
        own, whole = load_moments(moments + j, width, left), load_moments(overall + j, width, left)
        own.variance = class_variance(own, ddof)
        own = either(positive(own.count), own, whole if alive else no_moments())
        variance = smoothed(own.variance, load_some(overall + PLANES * width + j, left), load_some(added + j, left),
                            rule, pooling)
        store_some(means + j, own.mean, left)
        store_some(variances + j, v_keep(positive(whole.count), variance), left)


def smooth(cnp.ndarray weight, cnp.ndarray moments, amount, Rule rule, double pooling, double ddof) -> tuple:
    """(means, variances, epsilon for each feature). `amount` is a float, or an array with one for each feature.

    A class that never saw a feature takes its overall moments. A feature that none saw has variance 0.
    """
    cdef Py_ssize_t k, j, n_classes = len(weight), width = cnp.PyArray_DIM(moments, 2)
    cdef const double* weights = doubles(weight, n_classes)
    cdef const double* source = doubles(moments, n_classes * PLANES * width)
    cdef const double* amounts = NULL if type(amount) is float else doubles(amount, width)
    cdef double largest = 0, same = amount if amounts == NULL else 0
    cdef cnp.ndarray means = new_matrix(n_classes, width), variances = new_matrix(n_classes, width)
    cdef cnp.ndarray epsilon = new_vector(width, cnp.NPY_DOUBLE)
    cdef double* out_mean = doubles(means, n_classes * width)
    cdef double* out_variance = doubles(variances, n_classes * width)
    cdef double* added = doubles(epsilon, width)
    cdef double* overall = <double*>zeroed(8 * (PLANES + 1) * width)    # and then the pooled variances
    for k in range(n_classes):
        merge_class(overall, width, source + k * PLANES * width, width, width)
    for j in range(width):
        if not overall[VARIANCE * width + j] <= largest:
            largest = overall[VARIANCE * width + j] if isfinite(overall[VARIANCE * width + j]) else INFINITY
    for j in range(width):
        added[j] = same if amounts == NULL else amounts[j]
        if added[j] and (rule == ADD_LARGEST or rule == ADD_OWN):
            added[j] *= largest if rule == ADD_LARGEST else overall[VARIANCE * width + j]
        if pooling and j % LANES == 0:
            store_some(overall + PLANES * width + j,
                       pooled_variance(source + j, n_classes, PLANES * width, width, width - j, ddof), width - j)
    for k in range(n_classes):
        smooth_class(source + k * PLANES * width, weights[k] != 0, overall, added, width, rule, pooling, ddof,
                     out_mean + k * width, out_variance + k * width)
    free(overall)
    return means, variances, epsilon
