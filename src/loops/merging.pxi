# The moments (count, mean and variance) of one class, and how two sets of them merge, a vector of columns at a time.
#
# In memory a class's moments have the shape (PLANES, stride), as layouts.pxd describes. `left` is the number of columns
# from the vector's first to the end of the array.

# The mean is mean + rest, where `rest` is what one double rounds away. The variance is divided by the count.
cdef struct Moments:
    vec count
    vec mean
    vec rest
    vec variance


cdef inline Moments moments_of(vec count, vec mean, vec rest, vec variance) noexcept nogil:
    cdef Moments moments
    moments.count = count
    moments.mean = mean
    moments.rest = rest
    moments.variance = variance
    return moments


cdef inline Moments no_moments() noexcept nogil:
    return moments_of(v_set(0), v_set(0), v_set(0), v_set(0))


cdef inline Moments load_moments(const double* at, Py_ssize_t stride, Py_ssize_t left) noexcept nogil:
    return moments_of(load_some(at + COUNT * stride, left), load_some(at + MEAN * stride, left),
                      load_some(at + REST * stride, left), load_some(at + VARIANCE * stride, left))


cdef inline void store_moments(double* at, Py_ssize_t stride, Py_ssize_t left, Moments moments) noexcept nogil:
    store_some(at + COUNT * stride, moments.count, left)
    store_some(at + MEAN * stride, moments.mean, left)
    store_some(at + REST * stride, moments.rest, left)
    store_some(at + VARIANCE * stride, moments.variance, left)


cdef inline Moments select_moments(mask which, Moments yes, Moments no) noexcept nogil:
    """Return `yes` in the lanes where the mask is true, and `no` in the others."""
    return moments_of(v_select(which, yes.count, no.count), v_select(which, yes.mean, no.mean),
                      v_select(which, yes.rest, no.rest), v_select(which, yes.variance, no.variance))


cdef inline Moments moments_around(vec count, vec origin, vec offset, vec variance) noexcept nogil:
    """Return the moments whose mean is origin + offset, with nothing rounded away (Knuth's two-sum)."""
    cdef vec mean = v_add(origin, offset)
    cdef vec moved = v_sub(mean, origin)
    return moments_of(count, mean, v_add(v_sub(origin, v_sub(mean, moved)), v_sub(offset, moved)), variance)


cdef inline Moments merge_moments(Moments one, Moments other) noexcept nogil:
    """Return the moments of both sets of rows together, by Chan's formula, as a step from the heavier set."""
    cdef mask swap = v_lt(one.count, other.count)
    cdef Moments a = select_moments(swap, other, one)
    cdef Moments b = select_moments(swap, one, other)
    cdef vec count = v_add(a.count, b.count), share = v_div(b.count, count)
    cdef vec delta = v_add(v_sub(b.mean, a.mean), v_sub(b.rest, a.rest))
    cdef vec step = v_mul(share, delta)
    cdef vec change = v_add(v_mul(share, v_sub(b.variance, a.variance)), v_mul(step, v_sub(delta, step)))
    cdef Moments both = moments_around(count, a.mean, v_add(a.rest, step), v_add(a.variance, change))
    return select_moments(positive(b.count), both, a)


# exported
cdef bint merge_class(double* into, Py_ssize_t into_stride, const double* source, Py_ssize_t stride,
                      Py_ssize_t width) noexcept nogil:
    """Merge `source` (PLANES, stride) into `into` (PLANES, into_stride).

    Return False if a mean or a variance is no longer finite.
    """
    cdef Py_ssize_t j, v
    cdef Moments both
    cdef vec probe = v_set(0)
    for v in range(ceil_div(width, LANES)):
        j = v * LANES
        both = merge_moments(load_moments(into + j, into_stride, width - j),
                             load_moments(source + j, stride, width - j))
        store_moments(into + j, into_stride, width - j, both)
        probe = v_add(probe, v_add(v_sub(both.mean, both.mean), v_sub(both.variance, both.variance)))
    return v_bits(v_eq(probe, probe)) == lanes_among(LANES)


# exported
cdef bint recentre(double* sums, Py_ssize_t width, Py_ssize_t stride) noexcept nogil:
    """Move each shift in `sums` (PLANES, stride) that cancels too many digits to its column's mean.

    Return whether one moved, in which case the rows must be summed again. The sums are loaded as moments, so `mean` is
    the shift, `rest` the sum of the deviations from it, and `variance` the sum of their squares.
    """
    cdef Py_ssize_t v, moved = 0
    cdef Moments at
    cdef vec offset
    cdef mask cancels
    for v in range(ceil_div(width, LANES)):
        at = load_moments(sums + v * LANES, stride, LANES)
        offset = v_div(at.rest, at.count)
        cancels = v_lt(v_mul(at.variance, v_set(1 - 1.0 / MAX_CANCELLATION)), v_mul(at.rest, offset))
        if v_bits(cancels) & lanes_among(width - v * LANES):
            v_store(sums + SHIFT * stride + v * LANES, v_select(cancels, v_add(at.mean, offset), at.mean))
            moved = True
    return moved


# exported
cdef bint finish_sums(double* sums, Py_ssize_t width, Py_ssize_t stride, double unit) noexcept nogil:
    """Turn `sums` (PLANES, stride) into moments in place, and multiply the counts by `unit`.

    Return False if a sum of squares is not finite. The fields are read as in `recentre`.
    """
    cdef Py_ssize_t v
    cdef Moments at, done
    cdef vec offset, variance
    for v in range(ceil_div(width, LANES)):
        at = load_moments(sums + v * LANES, stride, LANES)
        if ~v_bits(v_lt(at.variance, v_set(INFINITY))) & lanes_among(width - v * LANES):
            return False
        offset = v_div(at.rest, at.count)
        variance = v_div(v_max(v_set(0), v_sub(at.variance, v_mul(at.rest, offset))), at.count)
        done = moments_around(v_mul(at.count, v_set(unit)), at.mean, offset, variance)
        store_moments(sums + v * LANES, stride, LANES, select_moments(positive(at.count), done, no_moments()))
    return True
