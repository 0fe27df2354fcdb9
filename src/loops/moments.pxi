# The inner loops of GaussianNB's training: adding a tile of rows to each class's sums.
#
# For each class and column, the sums are those of w (x - shift) and w (x - shift)^2, where the shift starts as the
# class's first value. They have the shape (n_classes, PLANES, stride), and merging.pxi turns them into moments. There
# are three ways to add a tile, `add_by_rows`, `add_narrow_rows` and `add_by_classes`, and train/moments.pyx chooses
# among them. layouts.pxd describes `Tile` and `Chain`.

cdef enum:
    # This many vectors of a row are summed together. A shift and two sums for each fill 12 of AVX2's 16 registers.
    SPAN = 4
    # Rows of one vector are added in order from this many classes: 16 with AVX-512, and otherwise 3. With fewer, or
    # with runs of one label, a row would often wait for the sums that another has just stored.
    MANY_CLASSES = 3 + LANES // 8 * 13
    # Runs of one label are looked for in this many rows, which is a small part of a tile.
    SAMPLED_ROWS = 32
    # Up to this many classes are summed under masks: 4 with AVX-512, where a mask costs nothing, and otherwise 2.
    MASKED_CLASSES = 2 + LANES // 8 * 2
    # This many cells are prefetched: several times what arrives while one cache line is on its way.
    CELLS_AHEAD = 1024


cdef inline double add_vectors(Chain chain, Py_ssize_t col, double* sums, Py_ssize_t stride, Prefetcher* cursor,
                               int vectors, bint weighted, bint skips_missing) noexcept nogil:
    """Add a few vectors of columns, from `col` on, of a chain's rows to one class's `sums` (PLANES, stride).

    The sums stay in registers meanwhile. Return the class's weight with these rows.
    """
    cdef vec[SPAN] shift, total, squares, count
    cdef vec value, deviation, scaled, weight = v_set(1)
    cdef Py_ssize_t v, i = chain.first
    cdef double class_weight = chain.before
    cdef Prefetcher ahead = cursor[0]
    sums += col
    for v in range(vectors):
        shift[v] = v_load(sums + SHIFT * stride + v * LANES)
        total[v] = v_load(sums + SUM * stride + v * LANES)
        count[v] = v_load(sums + COUNT * stride + v * LANES)
        squares[v] = v_load(sums + SQUARES * stride + v * LANES)
    while i != NO_ROW:
        class_weight += chain.weights[i] if weighted else 1
        if weighted:
            weight = v_set(chain.weights[i])
        fetch(&ahead, ceil_div(8 * LANES * vectors, LINE))
        for v in range(vectors):
            value = v_load(chain.x + i * chain.stride + col + v * LANES)
            if skips_missing:  # The first value that is not missing becomes the shift.
                shift[v] = v_select(v_eq(shift[v], shift[v]), shift[v], value)
                count[v] = v_add(count[v], v_keep(v_eq(value, value), weight))
            deviation = v_sub(value, shift[v])
            deviation = v_keep(v_eq(value, value), deviation) if skips_missing else deviation
            scaled = v_mul(weight, deviation) if weighted else deviation
            total[v] = v_add(total[v], scaled)
            squares[v] = v_fma(scaled, deviation, squares[v])
        i = chain.following[i]
    for v in range(vectors):
        v_store(sums + SUM * stride + v * LANES, total[v])
        v_store(sums + SQUARES * stride + v * LANES, squares[v])
        if skips_missing:
            v_store(sums + SHIFT * stride + v * LANES, shift[v])
            v_store(sums + COUNT * stride + v * LANES, count[v])
    cursor[0] = ahead
    return class_weight


cdef inline double add_chain(Chain chain, double* sums, Py_ssize_t stride, Py_ssize_t width, Prefetcher* ahead,
                             bint weighted, bint skips_missing) noexcept nogil:
    """Add all the columns of a chain's rows to one class's sums, SPAN vectors at a time. Return the class's weight."""
    cdef Py_ssize_t col = 0
    cdef double weight = 0
    while col + (SPAN - 1) * LANES < width:
        weight = add_vectors(chain, col, sums, stride, ahead, SPAN, weighted, skips_missing)
        col += SPAN * LANES
    if col + 2 * LANES < width:
        return add_vectors(chain, col, sums, stride, ahead, 3, weighted, skips_missing)
    if col + LANES < width:
        return add_vectors(chain, col, sums, stride, ahead, 2, weighted, skips_missing)
    return add_vectors(chain, col, sums, stride, ahead, 1, weighted, skips_missing) if col < width else weight


cdef inline void add_row(const double* x, double weight, double* sums, Py_ssize_t stride, bint prefetches,
                         uintptr_t later) noexcept nogil:
    """Add the row `x` to one class's `sums` (PLANES, stride). If it `prefetches`, ask for the row at `later`."""
    cdef Py_ssize_t v, j
    cdef vec deviation, scaled
    for v in range(stride // LANES):
        j = v * LANES
        if prefetches:
            prefetch(later + 8 * j)
        deviation = v_sub(v_load(x + j), v_load(sums + SHIFT * stride + j))
        scaled = v_mul(v_set(weight), deviation)
        v_store(sums + SUM * stride + j, v_add(v_load(sums + SUM * stride + j), scaled))
        v_store(sums + SQUARES * stride + j, v_fma(scaled, deviation, v_load(sums + SQUARES * stride + j)))
    if prefetches:
        prefetch(later + 8 * stride - 8)    # A row seldom starts on a cache line, so it reaches into one more.


cdef inline double* sums_of(const Tile* tile, Py_ssize_t k) noexcept nogil:
    """Return class k's sums, of shape (PLANES, stride)."""
    return tile.sums + k * PLANES * tile.stride


cdef void begin_sums(const Tile* tile, double* sums, const double* x) noexcept nogil:
    """Zero one class's sums. On the first pass, its first row `x` also becomes its shifts."""
    memset(sums + COUNT * tile.stride, 0, 8 * tile.stride)
    memset(sums + SUM * tile.stride, 0, 16 * tile.stride)
    if tile.fresh:
        memcpy(sums + SHIFT * tile.stride, x, 8 * round_up(tile.width, LANES))


cdef inline void link_rows(Tile* tile, Prefetcher* cursor) noexcept nogil:
    """Link each class's rows in order, by filling the tile's `firsts` and `following`."""
    cdef Py_ssize_t i, b, n = tile.n_rows
    cdef int32_t[BATCH] batch
    cdef int32_t* firsts = tile.firsts
    cdef int32_t* following = tile.chain.following
    cdef int32_t* codes = tile.codes
    cdef Prefetcher ahead = cursor[0]
    for i in range(n, round_up(n, BATCH)):
        codes[i] = <int32_t>tile.n_classes
    for i in range(ceil_div(n, BATCH) - 1, -1, -1):
        fetch(&ahead, 1)
        for b in range(BATCH):
            batch[b] = codes[i * BATCH + b]
        for b in range(BATCH - 1, -1, -1):
            following[i * BATCH + b], firsts[batch[b]] = firsts[batch[b]], <int32_t>(i * BATCH + b)
    firsts[tile.n_classes], cursor[0] = NO_ROW, ahead


cdef Py_ssize_t order_rows(Tile* tile, bint gathers, int32_t* order) noexcept nogil:
    """Fill `order` with the rows that have weight, by class if it `gathers`, and return how many there are."""
    cdef Py_ssize_t i, k, n = 0
    cdef Prefetcher idle = idle_prefetcher()
    if gathers:
        link_rows(tile, &idle)
        for k in range(tile.n_classes):
            i, tile.firsts[k] = tile.firsts[k], NO_ROW
            while i != NO_ROW:
                order[n] = <int32_t>i
                n, i = n + 1, tile.chain.following[i]
    else:
        for i in range(tile.n_rows):
            order[n] = <int32_t>i
            n += tile.codes[i] < tile.n_classes
    return n


# exported
cdef void add_by_rows(Tile* tile, bint gathers) noexcept nogil:
    """Add a tile to sums in memory, one whole row at a time. If it `gathers`, the rows are taken in order of class."""
    cdef int32_t[FIT_TILE_ROWS + CELLS_AHEAD] order
    cdef Py_ssize_t stride = tile.stride, early = ceil_div(CELLS_AHEAD, stride), n = order_rows(tile, gathers, order)
    cdef Py_ssize_t place, i, k, next_class
    cdef Chain chain = tile.chain
    cdef const int32_t* codes = tile.codes
    cdef double* sums = tile.sums
    cdef uintptr_t later
    for i in range(early):   # These are the next tile's first rows, which are only prefetched.
        order[n + i] = <int32_t>(tile.n_rows + i)
    tile.codes[tile.n_rows] = 0
    next_class = codes[order[0]]
    for place in range(n):
        i, later = order[place], <uintptr_t>chain.x + 8 * order[place + early] * chain.stride
        k, next_class = next_class, codes[order[place + 1]]     # tiles.pxd says at BATCH why this is read early.
        if tile.weights[k] == 0:
            begin_sums(tile, sums + k * PLANES * stride, chain.x + i * chain.stride)
        if not tile.weighted:
            tile.weights[k] += 1
            add_row(chain.x + i * chain.stride, 1, sums + k * PLANES * stride, stride, True, later)
        else:
            tile.weights[k] += chain.weights[i]
            add_row(chain.x + i * chain.stride, chain.weights[i], sums + k * PLANES * stride, stride, True, later)


cdef inline void add_in_order(const Tile* tile, Prefetcher ahead, int vectors, bint weighted) noexcept nogil:
    """Add a tile whose rows are one or two vectors wide to sums in memory, in the rows' own order."""
    cdef Py_ssize_t run, b, i, k, stride = vectors * LANES, x_stride = tile.chain.stride
    cdef const double* x = tile.chain.x
    cdef const double* weights = tile.chain.weights
    cdef const int32_t* codes = tile.codes
    cdef double* class_weights = tile.weights
    cdef double* all_sums = tile.sums
    cdef double* sums
    cdef int32_t[BATCH] batch
    for run in range(tile.n_rows // BATCH):
        fetch(&ahead, 1 + BATCH * ceil_div(8 * stride, LINE))
        for b in range(BATCH):
            batch[b] = codes[run * BATCH + b]
        for b in range(BATCH):
            i, k = run * BATCH + b, batch[b]
            sums = all_sums + k * PLANES * stride
            if class_weights[k] == 0:
                begin_sums(tile, sums, x)
            class_weights[k] += weights[i] if weighted else 1
            add_row(x, weights[i] if weighted else 1, sums, stride, False, 0)
            x += x_stride


cdef inline void add_masked(const Tile* tile, Prefetcher ahead, int classes, bint weighted) noexcept nogil:
    """Add a tile whose rows are one vector wide to sums in registers. Each row goes to every class, under a mask."""
    cdef vec[QUAD] count, total, squares
    cdef double[QUAD * LANES] numbers   # Each class's number fills a vector, or clang would compare lane by lane.
    cdef double[LANES] lanes
    cdef vec deviation, scaled, weight
    cdef mask own
    cdef Py_ssize_t run, b, c, i
    for c in range(classes):
        if tile.weights[c] == 0:    # A class with no row here keeps a weight of 0, and is begun again later.
            i = 0
            while i < tile.n_rows - 1 and tile.codes[i] != c:
                i += 1
            begin_sums(tile, sums_of(tile, c), tile.chain.x + i * tile.chain.stride)
    for c in range(classes):
        v_store(numbers + c * LANES, v_set(c))
        count[c] = v_set(tile.weights[c])
        total[c] = v_load(sums_of(tile, c) + SUM * LANES)
        squares[c] = v_load(sums_of(tile, c) + SQUARES * LANES)
    for run in range(tile.n_rows // BATCH):
        fetch(&ahead, 1 + BATCH)
        for b in range(BATCH):
            i = run * BATCH + b
            deviation = v_sub(v_load(tile.chain.x + i * tile.chain.stride),
                              v_load(tile.sums + (tile.codes[i] * PLANES + SHIFT) * LANES))
            weight = v_set(tile.chain.weights[i] if weighted else 1)
            scaled = v_mul(weight, deviation) if weighted else deviation
            for c in range(classes):
                own = v_eq(v_load(numbers + tile.codes[i] * LANES), v_set(c))
                count[c] = v_add(count[c], v_keep(own, weight))
                total[c] = v_add(total[c], v_keep(own, scaled))
                squares[c] = v_fma(v_keep(own, scaled), deviation, squares[c])
    for c in range(classes):
        v_store(sums_of(tile, c) + SUM * LANES, total[c])
        v_store(sums_of(tile, c) + SQUARES * LANES, squares[c])
        v_store(lanes, count[c])
        tile.weights[c] = lanes[0]


cdef inline bint add_narrow(const Tile* tile, Prefetcher ahead, bint weighted) noexcept nogil:
    """Add a tile of narrow rows under masks or in order. Return False, and add nothing, if neither suits it."""
    cdef Py_ssize_t i, repeats = 0
    if tile.stride == LANES and 2 <= tile.n_classes <= MASKED_CLASSES:
        if tile.n_classes == 2:
            add_masked(tile, ahead, 2, weighted)
        elif tile.n_classes == 3:
            add_masked(tile, ahead, 3, weighted)
        else:
            add_masked(tile, ahead, 4, weighted)
        return True
    for i in range(SAMPLED_ROWS):
        repeats += tile.codes[i] == tile.codes[i + 1]
    if tile.n_classes < (MANY_CLASSES if tile.stride == LANES else QUAD + 1) or repeats > SAMPLED_ROWS // 2:
        return False
    if tile.stride == LANES:
        add_in_order(tile, ahead, 1, weighted)
    else:
        add_in_order(tile, ahead, 2, weighted)
    return True


# exported
cdef bint add_narrow_rows(const Tile* tile, Prefetcher ahead) noexcept nogil:
    """Add a tile whose rows are one or two vectors wide, and all have weight.

    Return False, and add nothing, if another way would be faster.
    """
    if tile.stride > 2 * LANES or tile.n_rows <= SAMPLED_ROWS or tile.n_rows % BATCH:
        return False
    return add_narrow(tile, ahead, True) if tile.weighted else add_narrow(tile, ahead, False)


# exported
cdef void add_by_classes(Tile* tile, Prefetcher ahead) noexcept nogil:
    """Add a tile one class at a time, so that the class's sums stay in registers."""
    cdef Py_ssize_t c, k, n = tile.n_rows
    cdef Chain chain = tile.chain
    link_rows(tile, &ahead)
    for c in range(min(tile.n_classes, n)):
        k = c if tile.n_classes <= n else tile.codes[c]
        chain.first, tile.firsts[k] = tile.firsts[k], NO_ROW
        if chain.first == NO_ROW:
            continue
        chain.before = tile.weights[k]
        if tile.weights[k] == 0:
            begin_sums(tile, sums_of(tile, k), chain.x + chain.first * chain.stride)
        if tile.skips_missing:
            tile.weights[k] = add_chain(chain, sums_of(tile, k), tile.stride, tile.width, &ahead, True, True)
        elif tile.weighted:
            tile.weights[k] = add_chain(chain, sums_of(tile, k), tile.stride, tile.width, &ahead, True, False)
        else:
            tile.weights[k] = add_chain(chain, sums_of(tile, k), tile.stride, tile.width, &ahead, False, False)


# exported
cdef void merge_zeros(double* moments, Py_ssize_t stride, double weight, double unit) noexcept nogil:
    """Merge the zeros that a sparse table does not store into the `moments` (PLANES + 1, stride) of one class.

    Their weight is the class's `weight` less that of the stored entries. For a full column that is exactly 0, since
    both weights were added in the same order. Counts are `unit` times the weights.
    """
    cdef Moments zeros = no_moments()
    cdef Py_ssize_t v
    cdef double* at
    for v in range(stride // LANES):
        at = moments + v * LANES
        zeros.count = v_mul(v_max(v_set(0), v_sub(v_set(weight), v_load(at + STORED * stride))), v_set(unit))
        store_moments(at, stride, LANES, merge_moments(load_moments(at, stride, LANES), zeros))
