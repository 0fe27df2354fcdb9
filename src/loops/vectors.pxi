# The vector operations that every header in simd/ supplies, and the sizes and small functions that are built on them.
#
# A `vec` holds LANES doubles (8 with AVX-512, 4 with AVX2, 2 with SSE2 or NEON, and otherwise 1), and a `mask` holds a
# comparison's result for each lane. The names that begin with f are the same for float32, with twice the lanes.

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
    vec v_pick(const double*, vec)    # the table entry that the lowest 4 bits name; needs CAN_PICK
    # This transposes the square whose row i starts at rows[i] + at.
    void v_transpose(const double** rows, Py_ssize_t at, double* target, Py_ssize_t target_stride)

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
    # This many vectors hold a group of classes.
    GROUP_VECTORS = GROUP // LANES
    # A strip is the rows that are held in registers together.
    STRIP = 2 * LANES
    # QUAD sums for each of this many vectors of rows fit the registers: 4 with AVX-512's 32, and otherwise 2.
    ABREAST = 2 + LANES // 8 * 2
    # One column of a strip takes this many cache lines.
    STRIP_LINES = (8 * STRIP + LINE - 1) // LINE
    # Scoring a tile makes this many prefetches for each column and quad of classes.
    TILE_STEPS = TILE // STRIP * STRIP_LINES


cdef inline void transpose_square(const double* source, Py_ssize_t stride, double* target,
                                  Py_ssize_t target_stride) noexcept nogil:
    """Write the transpose of the (LANES, LANES) square at `source` to `target`."""
    cdef const double* rows[LANES]
    cdef int i
    for i in range(LANES):
        rows[i] = source + i * stride
    v_transpose(rows, 0, target, target_stride)


cdef inline mask positive(vec x) noexcept nogil:
    return v_lt(v_set(0), x)


cdef inline int lanes_among(Py_ssize_t left) noexcept nogil:
    """Return a bit for each lane that holds a value, when `left` values remain in an array."""
    return (1 << min(left, <Py_ssize_t>LANES)) - 1


cdef inline vec load_some(const double* source, Py_ssize_t left) noexcept nogil:
    """Load a vector from an array in which `left` values remain. The lanes past its end are 0."""
    cdef double[LANES] lanes
    cdef Py_ssize_t i
    if left >= LANES:
        return v_load(source)
    for i in range(LANES):
        lanes[i] = source[i] if i < left else 0
    return v_load(lanes)


cdef inline void store_some(double* target, vec values, Py_ssize_t left) noexcept nogil:
    """Store a vector in an array in which `left` places remain, and write nothing past its end."""
    cdef double[LANES] lanes
    cdef Py_ssize_t i
    if left >= LANES:
        v_store(target, values)
        return
    v_store(lanes, values)
    for i in range(left):
        target[i] = lanes[i]


cdef inline double sum_of_lanes(vec x) noexcept nogil:
    """Return the sum of a vector's lanes, added in pairs."""
    cdef double[LANES] lanes
    cdef int i, half = LANES // 2
    v_store(lanes, x)
    while half:
        for i in range(half):
            lanes[i] += lanes[half + i]
        half //= 2
    return lanes[0]


cdef inline double largest_lane(vec x) noexcept nogil:
    """Return the largest of a vector's lanes, none of which may be negative."""
    cdef double[LANES] lanes
    cdef double largest = 0
    cdef int i
    v_store(lanes, x)
    for i in range(LANES):
        largest = max(largest, lanes[i])
    return largest
