# Cells to counts, and codes to their places in a table.


cdef inline vec v_count_of(vec x, Reading reading) noexcept nogil:
    cdef vec count = x
    if reading.threshold == reading.threshold:
        count = v_keep(v_lt(v_set(reading.threshold), x), v_set(1))
    count = v_select(v_lt(x, v_set(reading.high)), count, v_set(NAN))
    return v_select(v_lt(v_set(reading.low), x), count, v_set(NAN))


# exported
cdef void add_counts(const double* x, Py_ssize_t stride, Py_ssize_t n, const int32_t* codes, const double* weights,
                     Reading reading, double* class_weights, double* sums, Py_ssize_t stored) noexcept nogil:
    cdef Py_ssize_t i, v
    cdef double weight
    cdef double* at
    for i in range(n):
        weight, at = 1 if weights == NULL else weights[i], sums + codes[i] * stored
        class_weights[codes[i]] += weight
        for v in range(stored // LANES):
            v_store(at + v * LANES, v_fma(v_count_of(v_load(x + i * stride + v * LANES), reading), v_set(weight),
                                          v_load(at + v * LANES)))


cdef inline void locate_codes(const double* x, Py_ssize_t n, int32_t start, double size, Strays strays,
                              int32_t* places) noexcept nogil:
    """Each code's place in a run of `size` from `start`, with any fraction dropped. The compiler vectorises it."""
    cdef Py_ssize_t i
    cdef double place, end = size if size else -1
    for i in range(n):
        place = x[i] if x[i] < end else <double>(strays.above - start)
        place = place if x[i] > -1 else <double>(strays.below - start)
        place = place if fabs(x[i]) < INFINITY else <double>(strays.infinite - start)
        place = place if x[i] == x[i] else <double>(strays.missing - start)
        places[i] = start + <int32_t>place


cdef inline bint locate_columns(const double* cells, Py_ssize_t width, Py_ssize_t n, Py_ssize_t stride,
                                const Py_ssize_t* starts, Py_ssize_t offset, Strays strays,
                                int32_t* places) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef int32_t any_place = 0
    for j in range(width):
        locate_codes(cells + j * stride, n, <int32_t>(offset + starts[j]), starts[j + 1] - starts[j], strays,
                     places + j * stride)
        for i in range(n):
            any_place |= places[j * stride + i]
    return any_place >= 0


# exported
cdef bint locate_categories(const double* cells, Py_ssize_t width, Py_ssize_t n, Py_ssize_t stride, const Py_ssize_t* starts,
                        Py_ssize_t offset, Strays strays, int32_t* places) noexcept nogil:
    if n == 1:  # a constant spares each column the start of a vector loop
        return locate_columns(cells, width, 1, stride, starts, offset, strays, places)
    return locate_columns(cells, width, n, stride, starts, offset, strays, places)
