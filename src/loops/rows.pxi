# Reading X: converting any common dtype and layout to float64, a tile at a time, and simple passes over the result.

ctypedef fused number:
    double
    float
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef inline double to_double(number x) noexcept nogil:
    """Return the double that is nearest to x.

    Before AVX-512, no vector instruction converts a 64-bit integer, so each half is placed in a double's mantissa.
    """
    cdef uint64_t bits
    cdef double high, low
    if number is int64_t:
        bits = (<uint64_t>x >> 32) ^ 0x4530000080000000ULL
        memcpy(&high, &bits, 8)     # 2^84 + 2^63 + the high half * 2^32
        bits = (<uint64_t>x & 0xFFFFFFFFULL) | 0x4330000000000000ULL
        memcpy(&low, &bits, 8)      # 2^52 + the low half
        return (high - (2.0 ** 84 + 2.0 ** 63 + 2.0 ** 52)) + low
    else:
        return <double>x


cdef inline void widen_as(const number* source, Py_ssize_t step, Py_ssize_t n, double* out) noexcept nogil:
    """Convert n numbers that lie `step` bytes apart to float64, in `out` (n,)."""
    cdef Py_ssize_t i
    if step == sizeof(number):  # The compiler vectorises this case.
        for i in range(n):
            out[i] = to_double(source[i])
    else:
        for i in range(n):
            out[i] = <double>(<const number*>(<const char*>source + i * step))[0]


# exported
cdef void widen(Column column, Py_ssize_t first, Py_ssize_t n, double* out) noexcept nogil:
    """Convert n items of a column, from row `first` on, to float64 in `out` (n,)."""
    cdef const char* at = column.data + first * column.step
    cdef Py_ssize_t i
    if column.kind == CODED:
        for i in range(n):
            out[i] = column.meanings[min((<const uint32_t*>at)[i], column.last)]
    elif column.kind == REAL + 8:
        widen_as(<const double*>at, column.step, n, out)
    elif column.kind == REAL + 4:
        widen_as(<const float*>at, column.step, n, out)
    elif column.kind == SIGNED + 8:
        widen_as(<const int64_t*>at, column.step, n, out)
    elif column.kind == SIGNED + 4:
        widen_as(<const int32_t*>at, column.step, n, out)
    elif column.kind == SIGNED + 2:
        widen_as(<const int16_t*>at, column.step, n, out)
    elif column.kind == SIGNED + 1:
        widen_as(<const int8_t*>at, column.step, n, out)
    elif column.kind == UNSIGNED + 8:
        widen_as(<const uint64_t*>at, column.step, n, out)
    elif column.kind == UNSIGNED + 4:
        widen_as(<const uint32_t*>at, column.step, n, out)
    elif column.kind == UNSIGNED + 2:
        widen_as(<const uint16_t*>at, column.step, n, out)
    else:
        widen_as(<const uint8_t*>at, column.step, n, out)


# exported
cdef void widen_across(const Column* columns, Py_ssize_t width, Py_ssize_t i, double* out) noexcept nogil:
    """Convert row i of `columns` (width,) to float64, in `out` (width,)."""
    cdef Py_ssize_t j
    for j in range(width):
        widen(columns[j], i, 1, out + j)


# exported
cdef void transpose(const double* source, Py_ssize_t stride, Py_ssize_t n, Py_ssize_t width, double* panel,
                    Prefetcher* cursor) noexcept nogil:
    """Transpose `source` (n, stride) into `panel` (width, TILE).

    It moves whole squares of LANES by LANES. The last rows' square overlaps the one before, if there is one.
    """
    cdef Py_ssize_t i, j, row, last = max(0, n - LANES)
    cdef Prefetcher ahead = cursor[0]
    for j in range(ceil_div(width, LANES)):
        for i in range(ceil_div(n, LANES)):
            fetch(&ahead, ceil_div(LANES * LANES * 8, 2 * LINE))
            row = min(i * LANES, last)
            transpose_square(source + row * stride + j * LANES, stride, panel + j * LANES * TILE + row, TILE)
    cursor[0] = ahead


# exported
cdef void turn_columns(const Column* columns, Py_ssize_t width, Py_ssize_t n_rows, Py_ssize_t first, Py_ssize_t n,
                       double* strip, double* out, Py_ssize_t stride) noexcept nogil:
    """Transpose n rows of at most GROUP `columns`, from row `first` on, into `out` (n, stride).

    Each column has `n_rows` items in all. One that cannot be read in place as whole vectors of float64 is first
    converted into the scratch space `strip` (width, n rounded up to whole vectors).
    """
    cdef const double* sources[GROUP]
    cdef Py_ssize_t i, j, tall = round_up(n, LANES)
    cdef Column column
    for j in range(GROUP):
        column = columns[min(j, width - 1)]
        if column.kind == REAL + 8 and column.step == 8 and first + tall <= n_rows:
            sources[j] = <const double*>column.data + first
        else:
            sources[j] = strip + min(j, width - 1) * tall
            if j < width:
                widen(column, first, n, strip + j * tall)
    for i in range(tall // LANES):
        for j in range(ceil_div(width, LANES)):
            v_transpose(sources + j * LANES, i * LANES, out + (i * stride + j) * LANES, stride)


# exported
cdef bint all_finite_from(const double* values, Py_ssize_t n, double least) noexcept nogil:
    """Return whether all of `values` (n,) are finite, and none is below `least`."""
    cdef Py_ssize_t i, bad = 0
    for i in range(n):
        bad += not (values[i] >= least) & (values[i] <= DBL_MAX)
    return bad == 0


# exported
cdef void binarise(double* values, Py_ssize_t n, double threshold) noexcept nogil:
    """Replace each of `values` (n,) by 1 if it is above the threshold, and otherwise by 0. NaN and infinity stay."""
    cdef Py_ssize_t i
    for i in range(n):
        values[i] = (1.0 if values[i] > threshold else 0.0) if fabs(values[i]) <= DBL_MAX else values[i]


# exported
cdef void add_scaled(double* target, double times, const double* source, Py_ssize_t n) noexcept nogil:
    """Add `times` times `source` (n,) to `target` (n,)."""
    cdef Py_ssize_t i
    for i in range(n):
        target[i] += times * source[i]


# exported
cdef bint all_below(const int32_t* columns, Py_ssize_t n, uint32_t n_cols) noexcept nogil:
    """Return whether all of `columns` (n,) lie from 0 up to, but not at, n_cols."""
    cdef uint32_t largest = 0
    cdef Py_ssize_t e
    for e in range(n):
        largest = max(largest, <uint32_t>columns[e])
    return largest < n_cols


# exported
cdef bint read_entries(Column values, const void* indices, bint wide_indices, Py_ssize_t first, Py_ssize_t n,
                       uint32_t n_cols, Row* out) noexcept nogil:
    """Copy n entries of a sparse matrix, from `first` on, to `out`. Return whether their columns are all below n_cols.

    The `indices` are int64 if they are wide, and otherwise int32.
    """
    cdef int32_t* columns = out.columns
    cdef uint32_t outside = 0
    cdef Py_ssize_t e
    if wide_indices:
        for e in range(n):
            columns[e] = <int32_t>(<const int64_t*>indices)[first + e]
            outside |= (<const uint64_t*>indices)[first + e] >= n_cols
    else:
        for e in range(n):
            columns[e] = (<const int32_t*>indices)[first + e]
            outside |= (<const uint32_t*>indices)[first + e] >= n_cols
    widen(values, first, n, out.values)
    return not outside
