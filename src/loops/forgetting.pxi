# Merging moments of twice the digits, while estimating their errors. A negative count takes rows out.

cdef double PAIR_ROUNDING = 2.0 ** -100
cdef struct Errors:
    vec count
    vec mean
    vec variance

cdef struct Precise:
    Pair count
    Pair mean
    Pair variance
    Errors errors


cdef inline Precise load_precise(const double* moments, const double* rounding, Py_ssize_t stride,
                                 Py_ssize_t left) noexcept nogil:
    cdef Moments coarse = load_moments(moments, stride, left)
    cdef Precise out
    out.count = pair_of(coarse.count, load_some(rounding + COUNT_REST * stride, left))
    out.mean = pair_of(coarse.mean, coarse.rest)
    out.variance = pair_of(coarse.variance, load_some(rounding + VARIANCE_REST * stride, left))
    out.errors.count = load_some(rounding + COUNT_ERROR * stride, left)
    out.errors.mean = load_some(rounding + MEAN_ERROR * stride, left)
    out.errors.variance = load_some(rounding + VARIANCE_ERROR * stride, left)
    return out


cdef inline void store_precise(double* moments, double* rounding, Py_ssize_t stride, Py_ssize_t left,
                               Precise a) noexcept nogil:
    store_moments(moments, stride, left, moments_of(a.count.high, a.mean.high, a.mean.low, a.variance.high))
    store_some(rounding + COUNT_REST * stride, a.count.low, left)
    store_some(rounding + VARIANCE_REST * stride, a.variance.low, left)
    store_some(rounding + COUNT_ERROR * stride, a.errors.count, left)
    store_some(rounding + MEAN_ERROR * stride, a.errors.mean, left)
    store_some(rounding + VARIANCE_ERROR * stride, a.errors.variance, left)


cdef inline Errors carried(Errors errors, vec share, vec step) noexcept nogil:
    """What one side's errors become when it is that share of the whole, whose mean is `step` from its own."""
    cdef vec distance = magnitude(step), size = magnitude(share)
    cdef vec mean = v_fma(errors.count, distance, errors.mean)
    errors.variance = v_mul(size, v_fma(v_add(errors.mean, mean), distance, errors.variance))
    errors.count, errors.mean = v_mul(size, errors.count), v_mul(size, mean)
    return errors


cdef inline vec in_quadrature(vec a, vec b) noexcept nogil:
    """A little over hypot(a, b): independent errors do not all point one way."""
    cdef vec larger = v_max(a, b), smaller = v_select(v_lt(a, b), a, b)
    return v_select(positive(smaller), v_fma(v_mul(v_set(0.5), smaller), v_div(smaller, larger), larger), larger)


cdef inline Precise precisely_merged(Precise a, Precise b, bint one_row) noexcept nogil:
    """Chan's formula. A negative count in b takes its rows out. One row has no variance and no errors."""
    cdef Precise out
    out.count = pair_add(a.count, b.count)
    cdef Pair a_share = pair_div(a.count, out.count), b_share = pair_div(b.count, out.count)
    cdef Pair delta = pair_add(b.mean, pair_negative(a.mean))
    cdef Pair from_a = pair_mul(b_share, delta), to_b = pair_mul(a_share, delta)
    cdef mask swap = v_lt(a.count.high, b.count.high)
    out.mean = pair_add(pair_select(swap, b.mean, a.mean), pair_select(swap, pair_negative(to_b), from_a))
    cdef Pair within = pair_mul(a_share, a.variance), between = pair_mul(from_a, to_b)
    cdef vec relative = v_set(PAIR_ROUNDING)
    cdef Errors errors = carried(a.errors, a_share.high, from_a.high), more
    errors.count = v_fma(relative, magnitude(a_share.high), errors.count)
    errors.mean = v_fma(relative, v_add(magnitude(out.mean.high), magnitude(from_a.high)), errors.mean)
    errors.variance = v_fma(relative, v_add(magnitude(within.high), magnitude(between.high)), errors.variance)
    if not one_row:
        within, more = pair_add(within, pair_mul(b_share, b.variance)), carried(b.errors, b_share.high, to_b.high)
        errors.count, errors.mean = in_quadrature(errors.count, more.count), in_quadrature(errors.mean, more.mean)
        errors.variance = in_quadrature(errors.variance, more.variance)
    out.variance, out.errors = pair_add(within, between), errors
    cdef mask idle = v_eq(b.count.high, v_set(0))
    out.mean, out.variance = pair_select(idle, a.mean, out.mean), pair_select(idle, a.variance, out.variance)
    out.errors.count = v_select(idle, a.errors.count, errors.count)
    out.errors.mean = v_select(idle, a.errors.mean, errors.mean)
    out.errors.variance = v_select(idle, a.errors.variance, errors.variance)
    return out


# exported
cdef void merge_class_precisely(double* a, double* a_rounding, const double* b, const double* b_rounding,
                                Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t v, j
    for v in range(ceil_div(width, LANES)):
        j = v * LANES
        store_precise(a + j, a_rounding + j, width, width - j,
                      precisely_merged(load_precise(a + j, a_rounding + j, width, width - j),
                                       load_precise(b + j, b_rounding + j, width, width - j), False))
