# The vector operations that every header in simd/ supplies, and the tile sizes built on them.

cdef extern from "loops/simd/simd.h" nogil:
    enum: LANES, CAN_PICK
    ctypedef struct vec:
        pass
    ctypedef struct mask:
        pass
    vec v_load(const double*)
    void v_store(double*, vec)
    vec v_set(double)
    vec v_add(vec, vec)
    vec v_sub(vec, vec)
    vec v_mul(vec, vec)
    vec v_div(vec, vec)
    vec v_max(vec, vec)
    vec v_fma(vec a, vec b, vec c)    # a * b + c
    mask v_lt(vec, vec)
    mask v_eq(vec, vec)
    vec v_keep(mask, vec)             # 0 where the mask is false
    vec v_select(mask, vec yes, vec no)
    int v_bits(mask)                  # bit i is lane i
    vec v_to_exponent(vec)            # the lowest 12 bits become sign and exponent
    vec v_exponent(vec)               # 2^52 + sign and exponent, as a whole number
    vec v_pick(const double*, vec)    # one of 16, by the lowest 4 bits. Only if CAN_PICK
    void v_transpose(const double** rows, Py_ssize_t at, double* target, Py_ssize_t target_stride)  # rows[i] + at

    ctypedef struct fvec:
        pass
    ctypedef struct fmask:
        pass
    fvec f_load(const float*)
    void f_store(float*, fvec)
    fvec f_set(float)
    fvec f_add(fvec, fvec)
    fvec f_min(fvec, fvec)
    fvec f_max(fvec, fvec)
    fvec f_fma(fvec, fvec, fvec)
    fmask f_lt(fvec, fvec)
    fmask f_eq(fvec, fvec)
    fvec f_keep(fmask, fvec)
    fvec f_select(fmask, fvec, fvec)
    int f_bits(fmask)
    fvec f_narrow(vec low, vec high)

cdef enum:
    GROUP_VECTORS = GROUP // LANES
    STRIP = 2 * LANES   # rows held in registers
    ABREAST = 2 + LANES // 8 * 2    # vectors of rows whose QUAD sums fit the registers: AVX-512 has twice as many
    STRIP_LINES = (8 * STRIP + LINE - 1) // LINE
    TILE_STEPS = TILE // STRIP * STRIP_LINES    # prefetches for each column and quad of classes


cdef inline void transpose_square(const double* source, Py_ssize_t stride, double* target,
                                  Py_ssize_t target_stride) noexcept nogil:
    cdef const double* rows[LANES]
    cdef int i
    for i in range(LANES):
        rows[i] = source + i * stride
    v_transpose(rows, 0, target, target_stride)


cdef inline mask positive(vec x) noexcept nogil:
    return v_lt(v_set(0), x)


cdef inline int lanes_among(Py_ssize_t left) noexcept nogil:
    """A bit for each lane that holds one of the values that are left."""
    return (1 << min(left, <Py_ssize_t>LANES)) - 1


cdef inline vec load_some(const double* source, Py_ssize_t left) noexcept nogil:
    """A vector, with zeros past the values that are left."""
    cdef double[LANES] lanes
    cdef Py_ssize_t i
    if left >= LANES:
        return v_load(source)
    for i in range(LANES):
        lanes[i] = source[i] if i < left else 0
    return v_load(lanes)


cdef inline void store_some(double* target, vec values, Py_ssize_t left) noexcept nogil:
    cdef double[LANES] lanes
    cdef Py_ssize_t i
    if left >= LANES:
        v_store(target, values)
        return
    v_store(lanes, values)
    for i in range(left):
        target[i] = lanes[i]


cdef inline double sum_of_lanes(vec x) noexcept nogil:
    cdef double[LANES] lanes
    cdef int i, half = LANES // 2
    v_store(lanes, x)
    while half:
        for i in range(half):
            lanes[i] += lanes[half + i]
        half //= 2
    return lanes[0]


cdef inline double largest_lane(vec x) noexcept nogil:
    """Of values that are not negative."""
    cdef double[LANES] lanes
    cdef double largest = 0
    cdef int i
    v_store(lanes, x)
    for i in range(LANES):
        largest = max(largest, lanes[i])
    return largest
