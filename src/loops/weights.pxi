# The rows' weights.


cdef double largest_weight(const double* weights, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t v
    cdef vec weight, largest = v_set(0)
    cdef int valid = lanes_among(LANES)
    for v in range(ceil_div(n, LANES)):
        weight = load_some(weights + v * LANES, n - v * LANES)
        valid &= v_bits(v_lt(weight, v_set(INFINITY))) & ~v_bits(v_lt(weight, v_set(0)))
        largest = v_max(largest, weight)
    return largest_lane(largest) if valid == lanes_among(LANES) else NAN


cdef bint read_weights(const double* weights, Py_ssize_t first, Py_ssize_t n, double unit, double* out) noexcept nogil:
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
