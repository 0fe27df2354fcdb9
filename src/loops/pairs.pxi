# Double-double arithmetic on vectors (Dekker, 1971). A pair is the unrounded sum of two doubles, and has 32 digits.

cdef struct Pair:
    vec high
    vec low


cdef inline Pair pair_of(vec high, vec low) noexcept nogil:
    cdef Pair pair
    pair.high, pair.low = high, low
    return pair


cdef inline Pair exact_sum(vec a, vec b) noexcept nogil:
    """Return a + b as its rounded value and its rounding error (Knuth's two-sum)."""
    cdef vec high = v_add(a, b)
    cdef vec moved = v_sub(high, a)
    return pair_of(high, v_add(v_sub(a, v_sub(high, moved)), v_sub(b, moved)))


cdef inline vec fused(vec a, vec b, vec c) noexcept nogil:
    """Return a * b + c, rounded once even in a build whose v_fma rounds twice."""
    cdef double[LANES] x, y, z
    cdef int i
    v_store(x, a)
    v_store(y, b)
    v_store(z, c)
    for i in range(LANES):
        z[i] = fma(x[i], y[i], z[i])
    return v_load(z)


cdef inline vec negative(vec x) noexcept nogil:
    return v_sub(v_set(0), x)


cdef inline vec magnitude(vec x) noexcept nogil:
    return v_max(x, negative(x))


cdef inline Pair pair_negative(Pair a) noexcept nogil:
    return pair_of(negative(a.high), negative(a.low))


cdef inline Pair pair_select(mask which, Pair yes, Pair no) noexcept nogil:
    return pair_of(v_select(which, yes.high, no.high), v_select(which, yes.low, no.low))


cdef inline Pair pair_add(Pair a, Pair b) noexcept nogil:
    """Return a + b."""
    cdef Pair total = exact_sum(a.high, b.high)
    return exact_sum(total.high, v_add(total.low, v_add(a.low, b.low)))


cdef inline Pair pair_mul(Pair a, Pair b) noexcept nogil:
    """Return a * b. The fused multiply-add recovers what the product of the high parts rounds away."""
    cdef vec high = v_mul(a.high, b.high)
    return pair_of(high, v_fma(a.high, b.low, v_fma(a.low, b.high, fused(a.high, b.high, negative(high)))))


cdef inline Pair pair_div(Pair a, Pair b) noexcept nogil:
    """Return a / b, as the quotient of the high parts and a correction from the remainder."""
    cdef vec high = v_div(a.high, b.high)
    cdef vec remainder = v_add(fused(negative(high), b.high, a.high), v_fma(negative(high), b.low, a.low))
    return pair_of(high, v_div(remainder, b.high))
