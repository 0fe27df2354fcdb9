# Loops for the models that count: summing cells by class, and finding each category's place in a table.


cdef inline vec v_count_of(vec x, Reading reading) noexcept nogil:
    """Return what each cell counts for, or NaN if it is out of bounds."""
    cdef vec count = x
    if reading.threshold == reading.threshold:
        count = v_keep(v_lt(v_set(reading.threshold), x), v_set(1))
    count = v_select(v_lt(x, v_set(reading.high)), count, v_set(NAN))
    return v_select(v_lt(v_set(reading.low), x), count, v_set(NAN))


# exported
cdef void add_counts(const double* x, Py_ssize_t stride, Py_ssize_t n, const int32_t* codes, const double* weights,
                     Reading reading, double* class_weights, double* sums, Py_ssize_t stored) noexcept nogil:
    """Add the rows `x` (n, stride) to `sums` (n_classes, stored), and their weights to `class_weights` (n_classes,).

    `codes` (n,) are their classes. If `weights` is NULL, every weight is 1. A cell that is out of bounds adds NaN.
    """
    cdef Py_ssize_t i, v
    cdef double weight
    cdef double* at
    for i in range(n):
        weight = 1 if weights == NULL else weights[i]
        at = sums + codes[i] * stored
        class_weights[codes[i]] += weight
        for v in range(stored // LANES):
            v_store(at + v * LANES, v_fma(v_count_of(v_load(x + i * stride + v * LANES), reading), v_set(weight),
                                          v_load(at + v * LANES)))


# exported
cdef void add_sparse_counts(Row* row, double weight, Reading reading, double* sums) noexcept nogil:
    """Add a sparse row's counts, times its weight, to `sums` (n_cols,). A cell that is out of bounds adds NaN.

    The row's values are overwritten, up to a whole number of vectors.
    """
    cdef int32_t[BATCH] batch
    cdef double* values = row.values
    cdef const int32_t* columns = row.columns
    cdef Py_ssize_t v, b, e, count = row.count
    for v in range(ceil_div(count, LANES)):
        v_store(values + v * LANES, v_mul(v_count_of(v_load(values + v * LANES), reading), v_set(weight)))
    for b in range(count // BATCH):
        for e in range(BATCH):
            batch[e] = columns[b * BATCH + e]
        for e in range(BATCH):
            sums[batch[e]] += values[b * BATCH + e]
    for e in range(count // BATCH * BATCH, count):
        sums[columns[e]] += values[e]


cdef inline void locate_codes(const double* x, Py_ssize_t n, int32_t start, double size, Strays strays,
                              int32_t* places) noexcept nogil:
    """Fill `places` (n,) with `start` plus each category code in `x` (n,), with any fraction dropped.

    The column has `size` categories, and any other cell gets its place in `strays`. The compiler vectorises this loop.
    """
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
    """Call `locate_codes` for each column, and return False if any place is negative."""
    cdef Py_ssize_t i, j
    cdef int32_t any_place = 0
    for j in range(width):
        locate_codes(cells + j * stride, n, <int32_t>(offset + starts[j]), starts[j + 1] - starts[j], strays,
                     places + j * stride)
        for i in range(n):
            any_place |= places[j * stride + i]
    return any_place >= 0


# exported
cdef bint locate_categories(const double* cells, Py_ssize_t width, Py_ssize_t n, Py_ssize_t stride,
                            const Py_ssize_t* starts, Py_ssize_t offset, Strays strays, int32_t* places) noexcept nogil:
    """Fill `places` (width, stride) with the place in a table of each code in n rows of `cells` (width, stride).

    Column j's categories begin at offset + starts[j], and `starts` is (width + 1,). Return False if a place is
    negative.
    """
    if n == 1:  # The literal spares each column the set-up of a vector loop.
        return locate_columns(cells, width, 1, stride, starts, offset, strays, places)
    return locate_columns(cells, width, n, stride, starts, offset, strays, places)
