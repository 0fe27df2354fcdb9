# Scoring the lookup form: each cell names an entry of a table, with a score for each class, and the entries are summed.
#
# A cell that lies between two knots also has a fraction, by which it is interpolated towards the next entry.


cdef inline vec sum_entries(const double* table, Py_ssize_t padded, const int32_t* places, const double* fractions,
                            Py_ssize_t width, Py_ssize_t stride) noexcept nogil:
    """Return the sum of one row's `width` entries, for a vector of classes.

    The row's `places` and `fractions` lie `stride` apart. If `fractions` is NULL, nothing is interpolated.
    """
    cdef vec low, total = v_set(0)
    cdef const double* entry
    cdef Py_ssize_t j
    if fractions == NULL:
        for j in range(width):
            total = v_add(total, v_load(table + places[j * stride] * padded))
        return total
    for j in range(width):
        entry = table + places[j * stride] * padded
        low = v_load(entry)
        total = v_add(total, v_fma(v_set(fractions[j * stride]), v_sub(v_load(entry + padded), low), low))
    return total


cdef inline vec sum_at(Lookup found, Py_ssize_t k, Py_ssize_t at, Py_ssize_t width, Py_ssize_t stride) noexcept nogil:
    """Return `sum_entries` for the classes from k on, and the cells from place `at` on."""
    return sum_entries(found.table + k, found.padded, found.places + at,
                       found.fractions + at if found.fractions else NULL, width, stride)


# exported
cdef void add_lookup_row(Lookup found, double* scores) noexcept nogil:
    """Add one row's entries to `scores` (padded,)."""
    cdef Py_ssize_t v
    for v in range(ceil_div(found.n_classes, LANES)):
        v_store(scores + v * LANES, v_add(v_load(scores + v * LANES), sum_at(found, v * LANES, 0, found.width, 1)))


# exported
cdef void fill_lookup_votes(Lookup found, double* scores) noexcept nogil:
    """Fill `scores` (width, padded) with the entry of each of one row's cells."""
    cdef Py_ssize_t v, j
    for v in range(ceil_div(found.n_classes, LANES)):
        for j in range(found.width):
            v_store(scores + j * found.padded + v * LANES, sum_at(found, v * LANES, j, 1, 1))


# exported
cdef void add_lookup_panel(Lookup found, Py_ssize_t n, double* scores) noexcept nogil:
    """Add the entries of n rows, whose places are (width, TILE), to `scores` (n_classes, TILE).

    A square of rows and classes is summed with a class in each lane, and then transposed.
    """
    cdef double[LANES * LANES] sums, turned
    cdef Py_ssize_t v, strip, lane
    cdef double* out
    for v in range(ceil_div(found.n_classes, LANES)):
        for strip in range(ceil_div(n, LANES)):
            for lane in range(LANES):
                v_store(sums + lane * LANES,
                        sum_at(found, v * LANES, min(strip * LANES + lane, n - 1), found.width, TILE))
            transpose_square(sums, LANES, turned, LANES)
            for lane in range(min(<Py_ssize_t>LANES, found.n_classes - v * LANES)):
                out = scores + (v * LANES + lane) * TILE + strip * LANES
                v_store(out, v_add(v_load(out), v_load(turned + lane * LANES)))


# exported
cdef void add_narrow_entries(const float* table, Py_ssize_t n_classes, const int32_t* places, const double* panel,
                             Py_ssize_t width, Py_ssize_t n, float* fractions, float* scores,
                             Prefetcher* ahead) noexcept nogil:
    """Add n rows' interpolated entries, in float32, to `scores` (n, n_classes rounded up to whole vectors).

    `table` is (entries, n_classes). `places` and `panel`, which holds the fractions, are (width, TILE), as is the
    scratch space `fractions`. The lanes past the last class hold no meaningful value.
    """
    cdef Py_ssize_t i, v, j, w, group, stride = round_up(n_classes, FLANES)
    cdef const float* entry
    cdef fvec low, rise
    cdef fvec[WAYS] totals  # Several rows are summed side by side, so that no addition waits for the one before.
    for i in range(width * TILE):
        fractions[i] = <float>panel[i]
    for group in range(n // WAYS):
        fetch(ahead, WAYS * PANEL * 8 // LINE)
        for v in range(stride // FLANES):
            i = group * WAYS
            for w in range(WAYS):
                totals[w] = f_load(scores + (i + w) * stride + v * FLANES)
            for j in range(width):
                for w in range(WAYS):
                    entry = table + places[j * TILE + i + w] * n_classes + v * FLANES
                    low = f_load(entry)
                    rise = f_fma(low, f_set(-1), f_load(entry + n_classes))
                    totals[w] = f_add(totals[w], f_fma(f_set(fractions[j * TILE + i + w]), rise, low))
            for w in range(WAYS):
                f_store(scores + (i + w) * stride + v * FLANES, totals[w])
