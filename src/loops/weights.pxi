# Checking, summing and rescaling the sample weights.


# exported
cdef double largest_weight(const double* weights, Py_ssize_t n, double heaviest, double* sums) noexcept nogil:
    """Return the largest of `weights` (n,), or NaN if one is negative, infinite or NaN.

    `sums` (2,) receives the sum of the weights, and the sum of weight * min(weight, heaviest).
    """
    cdef Py_ssize_t v
    cdef vec weight, largest = v_set(0), total = v_set(0), squares = v_set(0), cap = v_set(heaviest)
    cdef int valid = lanes_among(LANES)
    for v in range(ceil_div(n, LANES)):
        weight = load_some(weights + v * LANES, n - v * LANES)
        valid &= v_bits(v_lt(weight, v_set(INFINITY))) & ~v_bits(v_lt(weight, v_set(0)))
        largest = v_max(largest, weight)
        total = v_add(total, weight)
        squares = v_fma(weight, v_select(v_lt(weight, cap), weight, cap), squares)
    sums[0] = sum_of_lanes(total)
    sums[1] = sum_of_lanes(squares)
    return largest_lane(largest) if valid == lanes_among(LANES) else NAN


# exported
cdef bint read_weights(const double* weights, Py_ssize_t first, Py_ssize_t n, double unit, double* out) noexcept nogil:
    """Write n weights from row `first` on, divided by `unit`, to `out`. Return whether all are above 0.

    If `weights` is NULL, every weight is 1. `out` needs room for whole vectors.
    """
    cdef Py_ssize_t v, i
    cdef vec weight, shrink = v_set(1 / unit)
    cdef int zeros = 0
    if weights == NULL:
        fill(out, 1 / unit, n)
        return True
    for v in range(ceil_div(n, LANES)):
        i = v * LANES
        prefetch(<uintptr_t>(weights + first + n + i))
        weight = v_mul(load_some(weights + first + i, n - i), shrink)
        v_store(out + i, weight)
        zeros |= v_bits(v_eq(weight, v_set(0))) & lanes_among(n - i)
    return not zeros
