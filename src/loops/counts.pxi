# Loops for the models that count: summing cells by class, finding each category's place in a table, and taking logs.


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


cdef inline void convert_to_counts(Row* row, Reading reading) noexcept nogil:
    """Replace a row's values by what they count for, up to a whole number of vectors."""
    cdef double* values = row.values
    cdef Py_ssize_t v
    for v in range(ceil_div(row.count, LANES)):
        v_store(values + v * LANES, v_count_of(v_load(values + v * LANES), reading))


cdef inline void add_entries(Row row, double weight, double* sums) noexcept nogil:
    """Add a sparse row's values, times its weight, to `sums` (n_cols,)."""
    cdef int32_t[BATCH] batch
    cdef Py_ssize_t b, e
    for b in range(row.count // BATCH):
        for e in range(BATCH):
            batch[e] = row.columns[b * BATCH + e]
        for e in range(BATCH):
            sums[batch[e]] += weight * row.values[b * BATCH + e]
    for e in range(row.count // BATCH * BATCH, row.count):
        sums[row.columns[e]] += weight * row.values[e]


# exported
cdef void add_sparse_counts(Row* row, double weight, Reading reading, double* sums) noexcept nogil:
    """Add a sparse row's counts, times its weight, to `sums` (n_cols,). A cell that is out of bounds adds NaN.

    The row's values are overwritten, up to a whole number of vectors.
    """
    convert_to_counts(row, reading)
    add_entries(row[0], weight, sums)


# exported
cdef void add_span_counts(Span* span, const int32_t* codes, const double* weights, Reading reading, double* sums,
                          Py_ssize_t n_cols) noexcept nogil:
    """Do what `add_sparse_counts` does for each row of a span, with `sums` (n_classes, n_cols).

    `codes` and `weights` are the rows' classes and weights. If `weights` is NULL, every weight is 1.
    """
    cdef Py_ssize_t i
    convert_to_counts(&span.entries, reading)
    for i in range(span.n_rows):
        add_entries(take_span_row(span, i), 1 if weights == NULL else weights[i], sums + codes[i] * n_cols)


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


cdef inline vec log_of_count(vec x) noexcept nogil:
    """Return log(x) for any finite x that is not negative. The C library takes those that `logarithm` cannot."""
    cdef double[LANES] counts, logs
    cdef int i, usual = v_bits(v_lt(v_set(2.0 ** -1021), x)) & v_bits(v_lt(x, v_set(2.0 ** 1021)))
    if usual == lanes_among(LANES):
        return logarithm(x)
    v_store(counts, x)
    v_store(logs, logarithm(x))
    for i in range(LANES):
        if not usual >> i & 1:
            logs[i] = log(counts[i]) if counts[i] else -INFINITY
    return v_load(logs)


cdef inline vec keep_first(vec x, Py_ssize_t n) noexcept nogil:
    """Return x with 0 in all but its first n lanes."""
    cdef double[LANES] lanes
    v_store(lanes, x)
    return load_some(lanes, n)


# exported
cdef void take_log_shares(double* tile, Py_ssize_t n_classes, Py_ssize_t n, const double* alphas, const double* totals,
                          Py_ssize_t n_features, double least) noexcept nogil:
    """Replace n counts of each class in `tile` (n_classes, TILE) by log((count + alpha) / total), or at least `least`.

    `alphas` is (TILE,) and `totals` is (n_classes,). In a class whose total is 0, the features have equal shares.
    """
    cdef Py_ssize_t k, v
    cdef vec logs, log_total, stand_in
    cdef double* at
    for k in range(n_classes):
        stand_in, log_total = v_set(0 if totals[k] else 1), log_of_count(v_set(totals[k] or <double>n_features))
        for v in range(ceil_div(n, LANES)):
            at = tile + k * TILE + v * LANES
            logs = log_of_count(v_add(v_add(v_load(at), v_load(alphas + v * LANES)), stand_in))
            v_store(at, v_max(v_sub(logs, log_total), v_set(least)))


# exported
cdef void take_complements(double* tile, Py_ssize_t n_classes, Py_ssize_t n, double* room) noexcept nogil:
    """Replace n counts of each class in `tile` (n_classes, TILE) by the sums of the other classes' counts.

    The classes before and after each one are summed apart, since subtracting from the total would lose digits. `room`
    (n_classes, TILE) is scratch space.
    """
    cdef double[TILE] before, after
    cdef double own
    cdef Py_ssize_t k, j
    fill(before, 0, n)
    fill(after, 0, n)
    for k in range(n_classes):
        for j in range(n):
            room[k * TILE + j] = before[j]
            before[j] += tile[k * TILE + j]
    for k in range(n_classes - 1, -1, -1):
        for j in range(n):
            own = tile[k * TILE + j]
            tile[k * TILE + j] = room[k * TILE + j] + after[j]
            after[j] += own


# exported
cdef double take_log_odds(double* counts, Py_ssize_t n, const double* alphas, double weight) noexcept nogil:
    """Replace n of the `counts` (TILE,) of ones, in a class of that weight, by the smoothed log odds of a 1.

    Return the sum of the log probabilities of a 0, where that is possible. `alphas` is (TILE,). Without weight or
    smoothing, 0 and 1 are equally likely.
    """
    cdef Py_ssize_t v
    cdef vec alpha, ones, zeros, log_zeros, whole = v_set(weight)
    cdef vec last_alpha = v_set(NAN), log_total = v_set(0), logs = v_set(0)
    for v in range(ceil_div(n, LANES)):
        alpha, ones = v_load(alphas + v * LANES), v_load(counts + v * LANES)
        alpha = v_select(positive(v_add(whole, alpha)), alpha, v_set(0.5))
        if v_bits(v_eq(alpha, last_alpha)) != lanes_among(LANES):
            last_alpha, log_total = alpha, log_of_count(v_add(whole, v_add(alpha, alpha)))
        zeros = v_add(v_max(v_sub(whole, ones), v_set(0)), alpha)
        log_zeros = log_of_count(zeros)
        v_store(counts + v * LANES, v_sub(log_of_count(v_add(ones, alpha)), log_zeros))
        logs = v_add(logs, keep_first(v_keep(positive(zeros), v_sub(log_zeros, log_total)), n - v * LANES))
    return sum_of_lanes(logs)


# exported
cdef void sum_and_scale(double* tile, Py_ssize_t n_classes, Py_ssize_t n, const double* factors,
                        double* sums) noexcept nogil:
    """Add each class's n values in `tile` (n_classes, TILE) to its sum, and then multiply them by its factor."""
    cdef Py_ssize_t k, v
    cdef vec values, total
    for k in range(n_classes):
        total = v_set(0)
        for v in range(ceil_div(n, LANES)):
            values = load_some(tile + k * TILE + v * LANES, n - v * LANES)
            total = v_add(total, values)
            v_store(tile + k * TILE + v * LANES, v_mul(values, v_set(factors[k])))
        sums[k] += sum_of_lanes(total)
