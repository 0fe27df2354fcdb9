# The vector operations that every header in simd/ supplies, and the tile sizes built on them.

cdef extern from "simd/simd.h" nogil:
    enum: LANES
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
    void v_transpose(const double** rows, Py_ssize_t at, double* target, Py_ssize_t target_pitch)  # rows[i] + at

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

    bint same_32_bytes(const void*, const void*, const void* mask)
    void prefetch(uintptr_t address)

cdef enum:
    LINE = 64    # bytes in a cache line
    TILE = 64    # rows scored together: one bit each in a 64-bit word
    PANEL = 32   # features transposed together: TILE x PANEL doubles take half of a 32 KB L1 cache
    QUAD = 4     # classes held in registers: times two row vectors, enough sums to keep two FMA units busy
    GROUP = 8    # classes whose parameters lie side by side: a multiple of QUAD and of every LANES


cdef inline Py_ssize_t ceil_div(Py_ssize_t n, Py_ssize_t size) noexcept nogil:
    return (n + size - 1) // size


cdef inline Py_ssize_t round_up(Py_ssize_t n, Py_ssize_t size) noexcept nogil:
    return ceil_div(n, size) * size


cdef inline void prefetch_bytes(uintptr_t start, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(ceil_div(n, LINE)):
        prefetch(start + line * LINE)


cdef inline void transpose_square(const double* source, Py_ssize_t pitch, double* target,
                                  Py_ssize_t target_pitch) noexcept nogil:
    cdef const double* rows[LANES]
    cdef int i
    for i in range(LANES):
        rows[i] = source + i * pitch
    v_transpose(rows, 0, target, target_pitch)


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


cdef inline void fill(double* target, double value, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        target[i] = value
