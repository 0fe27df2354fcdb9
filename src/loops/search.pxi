# Finding which interval between ascending edges each of a tile's cells falls in. core/search.pxd describes the search.

cdef enum:
    # All of a tile's vectors descend the tree side by side, since each step must wait for the one before.
    VECTORS = TILE // LANES


cdef inline void descend(const EdgeSearch* search, const double* x, double* places, double* fractions) noexcept nogil:
    """Fill `places` (TILE,) with the interval of each of `x` (TILE,), counted from the first edge, by the tree.

    Unless it is NULL, `fractions` (TILE,) receives how far through its interval each value lies.
    """
    # A node is kept as its number plus 2^52, which puts the number in the lowest bits, where v_pick reads it.
    cdef vec[VECTORS] nodes, edges, lows, highs
    cdef vec last = v_set(search.edges[search.last + 1] if fractions else 0)
    cdef Py_ssize_t depth, w, run, first
    cdef mask left
    for w in range(VECTORS):
        nodes[w] = v_set(2.0 ** 52 + 1)
        lows[w] = v_set(search.edges[search.first])
        highs[w] = last
    for depth in range(search.height):
        first = (1 << depth) // 16 * 16
        for w in range(VECTORS):
            edges[w] = v_pick(search.tree + first, nodes[w])
        for run in range(1, first // 16):
            for w in range(VECTORS):
                left = v_lt(nodes[w], v_set(2.0 ** 52 + first + 16 * run))
                edges[w] = v_select(left, edges[w], v_pick(search.tree + first + 16 * run, nodes[w]))
        for w in range(VECTORS):
            left = v_lt(v_load(x + w * LANES), edges[w])
            nodes[w] = v_fma(nodes[w], v_set(2), v_select(left, v_set(-2.0 ** 52), v_set(1 - 2.0 ** 52)))
            lows[w] = v_select(left, lows[w], edges[w])
            highs[w] = v_select(left, edges[w], highs[w])
    for w in range(VECTORS):
        if fractions:
            highs[w] = v_sub(v_select(v_lt(highs[w], last), highs[w], last), lows[w])
            v_store(fractions + w * LANES, v_mul(v_sub(v_load(x + w * LANES), lows[w]), v_div(v_set(1), highs[w])))
        v_store(places + w * LANES, v_sub(nodes[w], v_set(2.0 ** 52 + (1 << search.height))))


cdef inline void find_places(const EdgeSearch* search, const double* x, Py_ssize_t n, int32_t* places) noexcept nogil:
    """Fill `places` (n,) with the last edge that is not above each of `x` (n,). n is at most TILE."""
    cdef double[TILE] found
    cdef int64_t[TILE] runs
    cdef Py_ssize_t i
    if CAN_PICK and search.tree != NULL and n == TILE:
        descend(search, x, found, NULL)
        for i in range(TILE):
            places[i] = min(search.first + <int32_t>found[i], search.last)
        return
    for i in range(n):
        runs[i] = run_of(search, held(search, x[i]))
    for i in range(n):
        places[i] = place_in_run(search, runs[i], x[i])


# exported
cdef bint locate_run(Axis axis, const double* inverse_widths, Py_ssize_t n, double* cells,
                     int32_t* places) noexcept nogil:
    """Fill `places` (n,) with the interval of each of `cells` (n,), and replace the cell by its fraction of the way.

    Return False, and change nothing, if a cell is NaN or infinite.
    """
    cdef double[TILE] positions
    cdef const EdgeSearch* search = &axis.search
    cdef Py_ssize_t i, unusual = 0
    for i in range(n):
        unusual += not fabs(cells[i]) <= DBL_MAX
        positions[i] = position_on(&axis, cells[i])
    if unusual:
        return False
    if not (CAN_PICK and search.tree != NULL and n == TILE):
        find_places(search, positions, n, places)
        for i in range(n):
            cells[i] = (positions[i] - search.edges[places[i]]) * inverse_widths[places[i]]
        return True
    descend(search, positions, positions, cells)
    for i in range(TILE):
        places[i] = search.first + <int32_t>positions[i]
    return True
