# Taking rows back out of moments and of sums, while knowing how many digits are left. docs/online.md gives the rules.
#
# A sliding window adds and subtracts for ever, and what each step rounds away stays behind as the data moves on.
# So moments that learn by rows, or forget, have five more planes: second floats, and estimates of the errors.

cdef enum:
    COUNT_REST = 0
    VARIANCE_REST = 1
    COUNT_ERROR = 2     # as a share of the count
    MEAN_ERROR = 3
    VARIANCE_ERROR = 4
    FINE_PLANES = 5

cdef double TOLERANCE = 1e-6
cdef double DIAGONAL_TOLERANCE = 1e-7   # between a covariance's diagonal and the fine moments
cdef double SLACK = 8                   # an error is estimated, and may be this many times larger in a constant
cdef double OUTLIER_FALL = 4            # a variance that falls by this factor has lost an outlier
cdef double PAIR_ROUNDING = 2.0 ** -100
cdef double SUM_ROUNDING = 2.0 ** -42   # of a sum of many floats, as a share of the most that it has been
cdef double RESIDUE = 2.0 ** -34        # less than this share of that is taken for nothing
cdef double LARGEST_EXACT = 2.0 ** 32   # beyond this a sum may look whole only because its fraction was rounded away
globals().update(TOLERANCE=TOLERANCE, DIAGONAL_TOLERANCE=DIAGONAL_TOLERANCE, OUTLIER_FALL=OUTLIER_FALL,
                 SLACK=SLACK, RESIDUE=RESIDUE, LARGEST_EXACT=LARGEST_EXACT)

cdef struct Errors:
    vec count
    vec mean
    vec variance

cdef struct Fine:
    Pair count
    Pair mean
    Pair variance
    Errors errors


cdef inline Fine load_fine(const double* moments, const double* fine, Py_ssize_t pitch, Py_ssize_t left) noexcept nogil:
    cdef Moments coarse = load_moments(moments, pitch, left)
    cdef Fine out
    out.count = pair_of(coarse.count, load_some(fine + COUNT_REST * pitch, left))
    out.mean = pair_of(coarse.mean, coarse.rest)
    out.variance = pair_of(coarse.variance, load_some(fine + VARIANCE_REST * pitch, left))
    out.errors.count = load_some(fine + COUNT_ERROR * pitch, left)
    out.errors.mean = load_some(fine + MEAN_ERROR * pitch, left)
    out.errors.variance = load_some(fine + VARIANCE_ERROR * pitch, left)
    return out


cdef inline void store_fine(double* moments, double* fine, Py_ssize_t pitch, Py_ssize_t left, Fine a) noexcept nogil:
    store_moments(moments, pitch, left, moments_of(a.count.high, a.mean.high, a.mean.low, a.variance.high))
    store_some(fine + COUNT_REST * pitch, a.count.low, left)
    store_some(fine + VARIANCE_REST * pitch, a.variance.low, left)
    store_some(fine + COUNT_ERROR * pitch, a.errors.count, left)
    store_some(fine + MEAN_ERROR * pitch, a.errors.mean, left)
    store_some(fine + VARIANCE_ERROR * pitch, a.errors.variance, left)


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


cdef inline Fine finely_merged(Fine a, Fine b, bint one_row) noexcept nogil:
    """Chan's formula. A negative count in b takes its rows out. One row has no variance and no errors."""
    cdef Fine out
    out.count = pair_add(a.count, b.count)
    cdef Pair a_share = pair_div(a.count, out.count), b_share = pair_div(b.count, out.count)
    cdef Pair delta = pair_add(b.mean, pair_negative(a.mean))
    cdef Pair from_a = pair_mul(b_share, delta), to_b = pair_mul(a_share, delta)
    cdef mask swap = v_lt(a.count.high, b.count.high)
    out.mean = pair_add(pair_select(swap, b.mean, a.mean), pair_select(swap, pair_negative(to_b), from_a))
    cdef Pair within = pair_mul(a_share, a.variance), between = pair_mul(from_a, to_b)
    cdef vec rounding = v_set(PAIR_ROUNDING)
    cdef Errors errors = carried(a.errors, a_share.high, from_a.high), more
    errors.count = v_fma(rounding, magnitude(a_share.high), errors.count)
    errors.mean = v_fma(rounding, v_add(magnitude(out.mean.high), magnitude(from_a.high)), errors.mean)
    errors.variance = v_fma(rounding, v_add(magnitude(within.high), magnitude(between.high)), errors.variance)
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


def merge_finely(cnp.ndarray moments, cnp.ndarray fine, cnp.ndarray more_moments, cnp.ndarray more_fine) -> None:
    """Merge the second pair into the first, class by class and in place. Nothing is checked."""
    cdef Py_ssize_t k, v, j, n_classes = len(moments), width = cnp.PyArray_DIM(moments, 2)
    cdef double* a = doubles(moments, n_classes * PLANES * width)
    cdef double* a_fine = doubles(fine, n_classes * FINE_PLANES * width)
    cdef const double* b = doubles(more_moments, n_classes * PLANES * width)
    cdef const double* b_fine = doubles(more_fine, n_classes * FINE_PLANES * width)
    for k in range(n_classes):
        for v in range(ceil_div(width, LANES)):
            j = v * LANES
            store_fine(a + j, a_fine + j, width, width - j,
                       finely_merged(load_fine(a + j, a_fine + j, width, width - j),
                                     load_fine(b + j, b_fine + j, width, width - j), False))
        a, a_fine = a + PLANES * width, a_fine + FINE_PLANES * width
        b, b_fine = b + PLANES * width, b_fine + FINE_PLANES * width


cdef inline bint is_exact(double value, double taken, double peak) noexcept nogil:
    return max(value, peak) < LARGEST_EXACT and value == floor(value) and taken == floor(taken)


cdef inline double sum_less(double value, double taken, double peak, double class_peak, double total) noexcept nogil:
    """What is left of a sum: 0 for a residue, negative if too much was taken, and NaN if too few digits are.

    `peak` is the most that the sum is known to have been, and `class_peak` the most that it may have been.
    `total` is the weight that the whole model keeps: a billionth of that does not count.
    """
    cdef double left = value - taken, error = SUM_ROUNDING * max(value, peak)
    if taken == 0 or is_exact(value, taken, peak):
        return left
    if fabs(left) <= RESIDUE * max(value, class_peak):
        left, error = 0, error + fabs(left)
    return left if left < 0 or error <= TOLERANCE * (left + 1e-3 * total) else NAN


def sums_less(cnp.ndarray values, cnp.ndarray taken, cnp.ndarray peaks, cnp.ndarray class_peaks, double total):
    """`sum_less` for four vectors."""
    cdef Py_ssize_t i, n = len(values)
    cdef const double* value = doubles(values, n)
    cdef const double* less = doubles(taken, n)
    cdef const double* peak = doubles(peaks, n)
    cdef const double* class_peak = doubles(class_peaks, n)
    cdef cnp.ndarray out = new_vector(n, cnp.NPY_DOUBLE)
    cdef double* left = doubles(out, n)
    for i in range(n):
        left[i] = sum_less(value[i], less[i], peak[i], class_peak[i], total)
    return out
