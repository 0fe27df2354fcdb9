# Scoring the normal form in float64: on tiles, on single rows and on sparse rows.
#
# Each cell takes ((x - centre) * scale)^2 from a class's score. If missing values are skipped, a cell that is present
# also takes its log deviation, which otherwise is part of the class's constant. layouts.pxd describes the table.


cdef inline vec add_square(vec total, vec x, vec centre, vec scale, vec log_deviation,
                           bint skips_missing) noexcept nogil:
    """Return `total` plus what the cells `x` take from their scores. A skipped missing value takes nothing."""
    cdef vec t = v_mul(v_sub(x, centre), scale)
    if skips_missing:
        return v_add(total, v_keep(v_eq(x, x), v_fma(t, t, log_deviation)))
    return v_fma(t, t, total)


cdef inline void score_strips(const double* panel, Py_ssize_t width, Py_ssize_t n, const double* table, double* scores,
                              Prefetcher* cursor, int classes, int vectors, bint skips_missing) noexcept nogil:
    """Subtract a panel's squares from `scores` (classes, TILE), for at most QUAD classes and `vectors` of rows at a
    time.
    """
    cdef vec[QUAD][2 * ABREAST] sums
    cdef vec[2 * ABREAST] x
    cdef vec centre, scale, log_deviation
    cdef const double* p
    cdef double* out
    cdef Py_ssize_t strip, i, j, c, v
    cdef Prefetcher ahead = cursor[0]
    for strip in range(ceil_div(n, vectors * LANES)):
        i = strip * vectors * LANES
        for c in range(classes):
            for v in range(vectors):
                sums[c][v] = v_set(0)
        for j in range(width):
            fetch(&ahead, STRIP_LINES * vectors // 2)
            for v in range(vectors):
                x[v] = v_load(panel + j * TILE + i + v * LANES)
            p = table + j * depth_of(skips_missing)
            for c in range(classes):
                centre = v_set(p[CENTRE + c])
                scale = v_set(p[SCALE + c])
                log_deviation = v_set(p[LOG_DEVIATION + c] if skips_missing else 0)
                for v in range(vectors):
                    sums[c][v] = add_square(sums[c][v], x[v], centre, scale, log_deviation, skips_missing)
        for c in range(classes):
            for v in range(vectors):
                out = scores + c * TILE + i + v * LANES
                v_store(out, v_sub(v_load(out), sums[c][v]))
    cursor[0] = ahead


cdef inline void score_quad(const double* panel, Py_ssize_t width, Py_ssize_t n, const double* table, double* scores,
                            Prefetcher* ahead, Py_ssize_t classes, bint skips_missing) noexcept nogil:
    """Score a panel for the next QUAD of the `classes` that remain.

    Fewer classes take more rows at a time, since independent sums keep the processor from waiting.
    """
    if n <= STRIP:
        score_strips(panel, width, n, table, scores, ahead, 4, 2, skips_missing)
    elif classes >= 4:
        score_strips(panel, width, n, table, scores, ahead, 4, ABREAST, skips_missing)
    elif classes == 3:
        score_strips(panel, width, n, table, scores, ahead, 3, ABREAST, skips_missing)
    else:
        score_strips(panel, width, n, table, scores, ahead, 2, 2 * ABREAST, skips_missing)


# exported
cdef void add_normal_panel(const double* panel, Py_ssize_t width, Py_ssize_t n, const double* table,
                           Py_ssize_t n_features, Py_ssize_t n_classes, bint skips_missing, double* scores,
                           Prefetcher* ahead) noexcept nogil:
    """Add the log-likelihoods of n rows of `panel` (width, TILE) to `scores` (n_classes, TILE).

    The table has `n_features` columns in all, and `table` points at the panel's first.
    """
    cdef Py_ssize_t quad, k
    for quad in range(ceil_div(n_classes, QUAD)):
        k = quad * QUAD
        if skips_missing:
            score_quad(panel, width, n, table + normal_place(k, 0, n_features, True), scores + k * TILE, ahead,
                       n_classes - k, True)
        else:
            score_quad(panel, width, n, table + normal_place(k, 0, n_features, False), scores + k * TILE, ahead,
                       n_classes - k, False)


cdef inline void score_group(const double* x, Py_ssize_t n_features, const double* table, double* scores,
                             bint skips_missing) noexcept nogil:
    """Add the log-likelihoods of the row `x` (n_features,) to `scores` (GROUP,).

    It sums a panel at a time, so that the row is rounded as it would be in a tile.
    """
    cdef vec[GROUP_VECTORS] sums, totals
    cdef Py_ssize_t panel, j, v
    cdef const double* p
    for v in range(GROUP_VECTORS):
        totals[v] = v_load(scores + v * LANES)
    for panel in range(ceil_div(n_features, PANEL)):
        for v in range(GROUP_VECTORS):
            sums[v] = v_set(0)
        for j in range(panel * PANEL, min(n_features, (panel + 1) * PANEL)):
            for v in range(GROUP_VECTORS):
                p = table + j * depth_of(skips_missing) + v * LANES
                sums[v] = add_square(sums[v], v_set(x[j]), v_load(p + CENTRE), v_load(p + SCALE),
                                     v_load(p + LOG_DEVIATION) if skips_missing else v_set(0), skips_missing)
        for v in range(GROUP_VECTORS):
            totals[v] = v_sub(totals[v], sums[v])
    for v in range(GROUP_VECTORS):
        v_store(scores + v * LANES, totals[v])


# exported
cdef void add_normal_row(const double* x, Py_ssize_t width, const double* table, Py_ssize_t padded, bint skips_missing,
                         double* scores) noexcept nogil:
    """Add the log-likelihoods of the row `x` (width,) to `scores` (padded,)."""
    cdef Py_ssize_t group, k
    for group in range(padded // GROUP):
        k = group * GROUP
        if skips_missing:
            score_group(x, width, table + normal_place(k, 0, width, skips_missing), scores + k, True)
        else:
            score_group(x, width, table + normal_place(k, 0, width, skips_missing), scores + k, False)


# exported
cdef void fill_normal_votes(const double* cells, Py_ssize_t width, const double* table, Py_ssize_t n_features,
                            Py_ssize_t n_classes, double* scores) noexcept nogil:
    """Fill `scores` (width, padded) with each class's log-likelihood of each of `cells` (width,).

    The table must be one that skips missing values, and `table` points at the cells' first column.
    """
    cdef Py_ssize_t v, j, padded = round_up(n_classes, GROUP)
    cdef const double* cell
    cdef vec x, square
    for v in range(ceil_div(n_classes, LANES)):
        for j in range(width):
            x = v_set(cells[j])
            cell = table + normal_place(v * LANES, j, n_features, True)
            square = add_square(v_set(0), x, v_load(cell + CENTRE), v_load(cell + SCALE),
                                v_load(cell + LOG_DEVIATION), True)
            v_store(scores + j * padded + v * LANES, v_sub(v_set(0), square))


cdef inline void prefetch_entry(const double* entry, Py_ssize_t size) noexcept nogil:
    """Prefetch the start of a column's `size` parameters. The hardware follows a longer run by itself."""
    prefetch_bytes(<uintptr_t>entry, min(8 * size, <Py_ssize_t>(8 * LINE)))


cdef inline vec column_cost(const SparseNormal* form, Py_ssize_t v, Py_ssize_t j, double x,
                            bint replaces_zero) noexcept nogil:
    """Return what x in column j takes from vector v of the scores, less what 0 takes if x `replaces_zero`."""
    cdef const double* p = sparse_cell(form, v * LANES, j)
    cdef vec centre = v_load(p + CENTRE), scale = v_load(p + SCALE)
    cdef vec log_deviation = v_load(p + LOG_DEVIATION) if form.skips_missing else v_set(0)
    cdef vec cost = add_square(v_set(0), v_set(x), centre, scale, log_deviation, form.skips_missing)
    if replaces_zero:
        return v_sub(cost, add_square(v_set(0), v_set(0), centre, scale, log_deviation, form.skips_missing))
    return cost


# exported
cdef void add_sparse_normal_row(const SparseNormal* form, const Row* row, double* scores) noexcept nogil:
    """Add a sparse row to `scores` (padded,), which already count a 0 in every column that is not far."""
    cdef Py_ssize_t v, e, entry
    cdef const int32_t* far
    cdef bint has_far = form.far[0] < form.width
    cdef vec total
    if form.n_classes > LANES:  # One pass would ask for these soon enough by itself.
        for e in range(row.count):
            prefetch_entry(sparse_cell(form, 0, row.columns[e]), form.stride)
    for v in range(ceil_div(form.n_classes, LANES)):
        total = v_load(scores + v * LANES)
        for e in range(row.count):
            if not (has_far and form.is_far[row.columns[e]]):
                total = v_sub(total, column_cost(form, v, row.columns[e], row.values[e], True))
        far, entry = form.far, 0
        while far[0] < form.width:
            total = v_sub(total, column_cost(form, v, far[0], stored_value(row, far[0], &entry), False))
            far += 1
        v_store(scores + v * LANES, total)
