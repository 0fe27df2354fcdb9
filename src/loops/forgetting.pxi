# Merging and subtracting moments in double-double arithmetic, with a running estimate of their rounding errors.
#
# Forgetting rows is a merge with a negative count. That cancels digits, and the estimates say how many are left.

# This is the relative error allowed for one merge: a pair has 106 bits, and each of several steps loses a little.
cdef double PAIR_ROUNDING = 2.0 ** -100

# The error of the count is a share of it. The other two are absolute.
cdef struct Errors:
    vec count
    vec mean
    vec variance

# These are the moments of a vector of columns, to twice the digits.
cdef struct Precise:
    Pair count
    Pair mean
    Pair variance
    Errors errors


cdef inline Precise load_precise(const double* moments, const double* rounding, Py_ssize_t stride,
                                 Py_ssize_t left) noexcept nogil:
    """Load a vector of columns from `moments` (PLANES, stride) and `rounding` (ROUNDING_PLANES, stride)."""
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
    """Store a vector of columns where `load_precise` reads them."""
    store_moments(moments, stride, left, moments_of(a.count.high, a.mean.high, a.mean.low, a.variance.high))
    store_some(rounding + COUNT_REST * stride, a.count.low, left)
    store_some(rounding + VARIANCE_REST * stride, a.variance.low, left)
    store_some(rounding + COUNT_ERROR * stride, a.errors.count, left)
    store_some(rounding + MEAN_ERROR * stride, a.errors.mean, left)
    store_some(rounding + VARIANCE_ERROR * stride, a.errors.variance, left)


cdef inline Errors propagate_errors(Errors errors, vec share, vec step) noexcept nogil:
    """Return what one side's errors add to a merge's, if it has that share of the weight and its mean moves by `step`.
    """
    cdef vec distance = magnitude(step), size = magnitude(share)
    cdef vec mean = v_fma(errors.count, distance, errors.mean)
    errors.variance = v_mul(size, v_fma(v_add(errors.mean, mean), distance, errors.variance))
    errors.count = v_mul(size, errors.count)
    errors.mean = v_mul(size, mean)
    return errors


cdef inline vec add_in_quadrature(vec a, vec b) noexcept nogil:
    """Return a little over hypot(a, b), which is how independent errors add."""
    cdef vec larger = v_max(a, b), smaller = v_select(v_lt(a, b), a, b)
    return v_select(positive(smaller), v_fma(v_mul(v_set(0.5), smaller), v_div(smaller, larger), larger), larger)


cdef inline Precise merge_precisely(Precise a, Precise b, bint one_row) noexcept nogil:
    """Return the moments of a and b together, by Chan's formula. A negative count in b takes its rows out.

    If b is `one_row`, its variance and errors are not read. Where b's count is 0, a is returned unchanged.
    """
    cdef Precise out
    out.count = pair_add(a.count, b.count)
    cdef Pair a_share = pair_div(a.count, out.count)
    cdef Pair b_share = pair_div(b.count, out.count)
    cdef Pair delta = pair_add(b.mean, pair_negative(a.mean))
    cdef Pair from_a = pair_mul(b_share, delta), to_b = pair_mul(a_share, delta)
    cdef mask swap = v_lt(a.count.high, b.count.high)
    out.mean = pair_add(pair_select(swap, b.mean, a.mean), pair_select(swap, pair_negative(to_b), from_a))
    cdef Pair within = pair_mul(a_share, a.variance), between = pair_mul(from_a, to_b)
    cdef vec relative = v_set(PAIR_ROUNDING)
    cdef Errors errors = propagate_errors(a.errors, a_share.high, from_a.high)
    cdef Errors more
    errors.count = v_fma(relative, magnitude(a_share.high), errors.count)
    errors.mean = v_fma(relative, v_add(magnitude(out.mean.high), magnitude(from_a.high)), errors.mean)
    errors.variance = v_fma(relative, v_add(magnitude(within.high), magnitude(between.high)), errors.variance)
    if not one_row:
        within = pair_add(within, pair_mul(b_share, b.variance))
        more = propagate_errors(b.errors, b_share.high, to_b.high)
        errors.count = add_in_quadrature(errors.count, more.count)
        errors.mean = add_in_quadrature(errors.mean, more.mean)
        errors.variance = add_in_quadrature(errors.variance, more.variance)
    out.variance = pair_add(within, between)
    out.errors = errors
    cdef mask idle = v_eq(b.count.high, v_set(0))
    out.mean = pair_select(idle, a.mean, out.mean)
    out.variance = pair_select(idle, a.variance, out.variance)
    out.errors.count = v_select(idle, a.errors.count, errors.count)
    out.errors.mean = v_select(idle, a.errors.mean, errors.mean)
    out.errors.variance = v_select(idle, a.errors.variance, errors.variance)
    return out


# exported
cdef void merge_class_precisely(double* a, double* a_rounding, const double* b, const double* b_rounding,
                                Py_ssize_t width) noexcept nogil:
    """Merge one class's moments b into a. Each is (PLANES, width), with its rounding (ROUNDING_PLANES, width)."""
    cdef Py_ssize_t v, j
    for v in range(ceil_div(width, LANES)):
        j = v * LANES
        store_precise(a + j, a_rounding + j, width, width - j,
                      merge_precisely(load_precise(a + j, a_rounding + j, width, width - j),
                                      load_precise(b + j, b_rounding + j, width, width - j), False))
