# Loops for finding each row's few most probable classes, without sorting or storing all the probabilities.
#
# Of the other classes, only the sum of their exponentials is needed. A floor under the best scores rules most out.

cdef enum:
    # This many vectors hold one value for each row of a tile.
    TILE_VECTORS = TILE // LANES


# exported
cdef void find_floors(const double* scores, Py_ssize_t n_classes, Py_ssize_t n_groups, double* floors) noexcept nogil:
    """Fill `floors` (TILE,) with a score that at least `n_groups` of each row's classes reach.

    The classes of `scores` (n_classes, TILE) are dealt into that many groups, and the floor is the least of the groups'
    best scores.
    """
    cdef vec[TILE_VECTORS] tops
    cdef Py_ssize_t group, k, v
    fill(floors, INFINITY, TILE)
    for group in range(n_groups):
        for v in range(TILE_VECTORS):
            tops[v] = v_set(-INFINITY)
        k = group
        while k < n_classes:
            for v in range(TILE_VECTORS):
                tops[v] = v_max(tops[v], v_load(scores + k * TILE + v * LANES))
            k += n_groups
        for v in range(TILE_VECTORS):
            v_store(floors + v * LANES,
                    v_select(v_lt(tops[v], v_load(floors + v * LANES)), tops[v], v_load(floors + v * LANES)))


# exported
cdef void sum_and_mark(const double* scores, Py_ssize_t n_classes, const double* best, const double* floors,
                       double* totals, uint64_t* marks) noexcept nogil:
    """Fill `totals` (TILE,) with each row's sum of exp(score - best), from `scores` (n_classes, TILE).

    `marks` (n_classes,) receives a bit for each row in which the class's score reaches the row's floor.
    """
    cdef vec[WAYS] terms
    cdef Py_ssize_t k, run, w, i
    cdef uint64_t below
    fill(totals, 0, TILE)
    for k in range(n_classes):
        below = 0
        for run in range(TILE // (WAYS * LANES)):
            for w in range(WAYS):
                i = (run * WAYS + w) * LANES
                terms[w] = v_load(scores + k * TILE + i)
                below |= <uint64_t>v_bits(v_lt(terms[w], v_load(floors + i))) << i
                terms[w] = v_sub(terms[w], v_load(best + i))
            exponentiate(terms, WAYS)
            for w in range(WAYS):
                i = (run * WAYS + w) * LANES
                v_store(totals + i, v_add(v_load(totals + i), terms[w]))
        marks[k] = ~below


# exported
cdef void exponentiate_run(double* scores, Py_ssize_t n, double best) noexcept nogil:
    """Replace each of `scores` (n,) by exp(score - best)."""
    cdef vec term
    cdef Py_ssize_t v
    for v in range(ceil_div(n, LANES)):
        term = v_sub(load_some(scores + v * LANES, n - v * LANES), v_set(best))
        exponentiate(&term, 1)
        store_some(scores + v * LANES, term, n - v * LANES)
