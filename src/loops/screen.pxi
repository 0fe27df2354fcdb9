# The float32 screen: scoring the normal form with twice the lanes, to find the rows whose label is beyond doubt.
#
# A class's cost is minus its score, shifted so that no part is negative. Costs have the shape (n_classes, TILE). The
# winner is certain if the second least cost exceeds `ratio` times the least plus `margin`. docs/method.md derives that
# bound. To narrow is to subtract a column's origin and round to float32.

cdef enum:
    # A vector holds this many floats.
    FLANES = 2 * LANES
    # A strip is two vectors of rows, as in float64.
    FSTRIP = 2 * FLANES
    # This many vectors of rows are judged together.
    FVECTORS = ABREAST
    # Memory must stay busy throughout, so narrowing and scoring each prefetch half a line for each line of X.
    COST_STEPS = (4 * FSTRIP + LINE - 1) // LINE


# For a vector of rows, these are the two least costs so far, and the class that has the least.
cdef struct Standing:
    fvec best
    fvec second
    fvec winner


cdef inline Standing no_standing() noexcept nogil:
    cdef Standing standing
    standing.best = f_set(INFINITY)
    standing.second = f_set(INFINITY)
    standing.winner = f_set(0)
    return standing


cdef inline Standing update_standing(Standing standing, fvec cost, fvec number) noexcept nogil:
    """Return the standing after class `number` has entered it with that cost."""
    standing.winner = f_select(f_lt(cost, standing.best), number, standing.winner)
    standing.second = f_min(standing.second, f_max(cost, standing.best))
    standing.best = f_min(cost, standing.best)
    return standing


cdef inline uint64_t write_winners(Standing standing, float ratio, float margin, double* out) noexcept nogil:
    """Write the winners to `out` (FLANES,), and return a bit for each one that is certain."""
    cdef float[FLANES] winners
    cdef fvec needed = f_fma(standing.best, f_set(ratio), f_set(margin))
    cdef Py_ssize_t i
    f_store(winners, standing.winner)
    for i in range(FLANES):
        out[i] = winners[i]
    return f_bits(f_lt(needed, standing.second)) & f_bits(f_lt(standing.best, f_set(<float>COST_RANGE)))


cdef inline fvec add_cost(fvec total, fvec z, fvec shift, fvec scale, fvec log_deviation,
                          bint skips_missing) noexcept nogil:
    """Return `total` plus the cost of the narrowed cells `z`. A skipped missing value costs nothing."""
    cdef fvec t = f_fma(z, scale, shift)
    if skips_missing:
        return f_add(total, f_keep(f_eq(z, z), f_fma(t, t, log_deviation)))
    return f_fma(t, t, total)


cdef inline void cost_strips(const float* panel, Py_ssize_t width, const float* table, const float* starts,
                             float* costs, Prefetcher* cursor, int classes, bint skips_missing) noexcept nogil:
    """Add a panel's costs for at most QUAD classes, a strip of rows at a time."""
    cdef fvec[QUAD][2] sums
    cdef fvec z0, z1, shift, scale, log_deviation
    cdef const float* p
    cdef float* out
    cdef Py_ssize_t strip, j, c, half
    cdef Prefetcher ahead = cursor[0]
    for strip in range(TILE // FSTRIP):
        for c in range(classes):
            sums[c][0] = sums[c][1] = f_set(0)
        for j in range(width):
            fetch(&ahead, COST_STEPS)
            z0 = f_load(panel + j * TILE + strip * FSTRIP)
            z1 = f_load(panel + j * TILE + strip * FSTRIP + FLANES)
            p = table + j * depth_of(skips_missing)
            for c in range(classes):
                shift = f_set(p[CENTRE + c])
                scale = f_set(p[SCALE + c])
                log_deviation = f_set(p[LOG_DEVIATION + c] if skips_missing else 0)
                sums[c][0] = add_cost(sums[c][0], z0, shift, scale, log_deviation, skips_missing)
                sums[c][1] = add_cost(sums[c][1], z1, shift, scale, log_deviation, skips_missing)
        for c in range(classes):
            for half in range(2):
                out = costs + c * TILE + strip * FSTRIP + half * FLANES
                f_store(out, f_add(f_load(out) if starts == NULL else f_set(starts[c]), sums[c][half]))
    cursor[0] = ahead


cdef inline void cost_quad(const float* panel, Py_ssize_t width, const float* table, const float* starts, float* costs,
                           Prefetcher* ahead, Py_ssize_t classes, bint skips_missing) noexcept nogil:
    """Add a panel's costs for the next QUAD of the `classes` that remain."""
    if classes >= 4:
        cost_strips(panel, width, table, starts, costs, ahead, 4, skips_missing)
    elif classes == 3:
        cost_strips(panel, width, table, starts, costs, ahead, 3, skips_missing)
    else:
        cost_strips(panel, width, table, starts, costs, ahead, 2, skips_missing)


# exported
cdef void add_costs(const float* panel, Py_ssize_t width, const float* table, Py_ssize_t n_features,
                    Py_ssize_t n_classes, bint skips_missing, const float* starts, float* costs,
                    Prefetcher* ahead) noexcept nogil:
    """Add the costs of `panel` (width, TILE) to `costs` (n_classes, TILE).

    The table has `n_features` columns in all, and `table` points at the panel's first. Unless it is NULL, `starts`
    (n_classes,) replaces what `costs` held.
    """
    cdef Py_ssize_t quad, k
    cdef const float* own
    for quad in range(ceil_div(n_classes, QUAD)):
        k = quad * QUAD
        own = table + normal_place(k, 0, n_features, skips_missing)
        if skips_missing:
            cost_quad(panel, width, own, starts + k if starts else NULL, costs + k * TILE, ahead, n_classes - k, True)
        else:
            cost_quad(panel, width, own, starts + k if starts else NULL, costs + k * TILE, ahead, n_classes - k, False)


cdef inline void judge_classes(const float* panel, Py_ssize_t width, const float* table, const float* starts,
                               Py_ssize_t k, Standing* standing, int classes, Prefetcher* ahead,
                               bint fetches) noexcept nogil:
    """Enter the costs of one or two classes, from k on, in `standing` (FVECTORS,) without storing them."""
    cdef fvec[2][FVECTORS] sums
    cdef const float* p = table + normal_place(k, 0, width, False)
    cdef Py_ssize_t j, c, v
    for c in range(classes):
        for v in range(FVECTORS):
            sums[c][v] = f_set(starts[k + c])
    for j in range(width):
        if fetches:
            fetch(ahead, FVECTORS * COST_STEPS // 2)
        for c in range(classes):
            for v in range(FVECTORS):
                sums[c][v] = add_cost(sums[c][v], f_load(panel + j * TILE + v * FLANES), f_set(p[CENTRE + c]),
                                      f_set(p[SCALE + c]), f_set(0), False)
        p += depth_of(False)
    for c in range(classes):
        for v in range(FVECTORS):
            standing[v] = update_standing(standing[v], sums[c][v], f_set(<float>(k + c)))


# exported
cdef uint64_t judge_panel(const float* panel, Py_ssize_t width, const float* table, Py_ssize_t n_classes,
                          const float* starts, float ratio, float margin, double* out,
                          Prefetcher* cursor) noexcept nogil:
    """Do `add_costs` and `judge_costs` in one pass, for a model that has one panel and skips no missing values."""
    cdef Standing[FVECTORS] standing
    cdef Py_ssize_t strip, pair, v, i, n_fetching = min(n_classes // 2, <Py_ssize_t>FETCHING_PAIRS)
    cdef uint64_t certain = 0
    cdef Prefetcher ahead = cursor[0]
    for strip in range(TILE // (FVECTORS * FLANES)):
        i = strip * FVECTORS * FLANES
        for v in range(FVECTORS):
            standing[v] = no_standing()
        for pair in range(n_fetching):
            judge_classes(panel + i, width, table, starts, 2 * pair, standing, 2, &ahead, True)
        for pair in range(n_fetching, n_classes // 2):
            judge_classes(panel + i, width, table, starts, 2 * pair, standing, 2, &ahead, False)
        if n_classes % 2:
            judge_classes(panel + i, width, table, starts, n_classes - 1, standing, 1, &ahead, False)
        for v in range(FVECTORS):
            certain |= write_winners(standing[v], ratio, margin, out + i + v * FLANES) << (i + v * FLANES)
    return certain


cdef inline void narrow_columns(const double* x, Py_ssize_t stride, Py_ssize_t n, const double* origins, float* out,
                                Prefetcher* cursor, int columns) noexcept nogil:
    """Narrow a few columns of `x` (n, stride) into `out` (columns, TILE).

    Given a literal for `columns`, the compiler leaves the others out of the transpose.
    """
    cdef double[LANES * LANES] low, high
    cdef vec origin
    cdef Py_ssize_t i, j
    cdef Prefetcher ahead = cursor[0]
    for i in range(n // FLANES):
        fetch(&ahead, ceil_div(columns * COST_STEPS, 2))
        transpose_square(x + i * FLANES * stride, stride, low, LANES)
        transpose_square(x + (i * FLANES + LANES) * stride, stride, high, LANES)
        for j in range(columns):
            origin = v_set(origins[j])
            f_store(out + j * TILE + i * FLANES,
                    f_narrow(v_sub(v_load(low + j * LANES), origin), v_sub(v_load(high + j * LANES), origin)))
    cursor[0] = ahead


# exported
cdef void narrow_panel(const double* panel, Py_ssize_t width, const double* origins, float* out,
                       Prefetcher* ahead) noexcept nogil:
    """Subtract `origins` (width,) from `panel` (width, TILE), and round it to float32 in `out` (width, TILE)."""
    cdef Py_ssize_t j, v, at
    cdef vec origin, low, high
    for j in range(width):
        origin = v_set(origins[j])
        fetch(ahead, TILE // FSTRIP * COST_STEPS)
        for v in range(TILE // FLANES):
            at = j * TILE + v * FLANES
            low = v_load(panel + at)
            high = v_load(panel + at + LANES)
            f_store(out + at, f_narrow(v_sub(low, origin), v_sub(high, origin)))


# exported
cdef void narrow_rows(const double* x, Py_ssize_t stride, Py_ssize_t n, Py_ssize_t width, const double* origins,
                      float* out, Prefetcher* ahead) noexcept nogil:
    """Do what `narrow_panel` does from the rows `x` (n, stride), which are transposed in registers on the way."""
    cdef Py_ssize_t v, j
    for v in range(ceil_div(width, LANES)):
        j = v * LANES
        if width - j > LANES // 2:
            narrow_columns(x + j, stride, n, origins + j, out + j * TILE, ahead, LANES)
        elif width - j > 2 or LANES < 8:
            narrow_columns(x + j, stride, n, origins + j, out + j * TILE, ahead, LANES // 2)
        else:
            narrow_columns(x + j, stride, n, origins + j, out + j * TILE, ahead, 2)


# exported
cdef uint64_t judge_costs(const float* costs, Py_ssize_t n_classes, float ratio, float margin,
                          double* out) noexcept nogil:
    """Write each row's class of least cost to `out` (TILE,), and return a bit for each row where that is certain."""
    cdef Standing[FVECTORS] standing
    cdef Py_ssize_t strip, k, v, i
    cdef uint64_t certain = 0
    for strip in range(TILE // (FVECTORS * FLANES)):
        i = strip * FVECTORS * FLANES
        for v in range(FVECTORS):
            standing[v] = no_standing()
        for k in range(n_classes):
            for v in range(FVECTORS):
                standing[v] = update_standing(standing[v], f_load(costs + k * TILE + i + v * FLANES), f_set(<float>k))
        for v in range(FVECTORS):
            certain |= write_winners(standing[v], ratio, margin, out + i + v * FLANES) << (i + v * FLANES)
    return certain
