# Weight, mean and variance of each class and feature, in one pass over a dense X.
#
# A class's rows are always added in their order, so the bits are the same whichever of these ways is taken:
#   a row at a time, to sums in memory        for rows that lie in place, since memory is fastest read straight through
#   a class at a time, to sums in registers   for narrow rows, gaps, and tiles that had to be converted

cdef enum:
    SPAN = 4    # vectors of a row summed together: a shift and two sums for each fill 12 of AVX2's 16 registers
    ABREAST_ROWS = 32   # of each class in a tile, to repay the extra loop of `add_abreast`
    WIDE_ROW = 32       # cells at least, for a row to outlast the wait for the sums that the last one stored
    CACHED_SUMS = 8192      # with more, rows are fetched in order of class, so that one class's sums stay in cache
    GATHERED_ROW = 64   # cells at least, since memory is slow to give shorter runs out of order
    CELLS_AHEAD = 1024  # prefetched: several times what arrives while one line is on its way
    SLAB_SUMS = 32768   # a table of one block with more sums than fit L2 is cut into slabs of columns instead
    SLAB_RUN = 256      # columns at least, since memory is slow to read and write in shorter runs

cdef struct Chain:      # one class's rows in a tile: row i is followed by row following[i], and the last by -1
    const double* x
    Py_ssize_t pitch
    int32_t* following
    Py_ssize_t first
    const double* weights
    double before       # the class's weight without these rows

cdef struct Tile:       # a run of rows
    Chain chain         # all but `first` and `before`
    Py_ssize_t n_rows
    Py_ssize_t width
    int32_t* codes      # a row of weight 0 has a spare class, after the last, which is dropped
    int32_t* firsts     # each class's first row, or -1
    bint fresh          # whether this is the block's first pass, which chooses the shifts


cdef inline double add_vectors(Chain chain, Py_ssize_t col, double* sums, Py_ssize_t pitch, Ahead* cursor,
                               int vectors, bint weighted, bint gaps) noexcept nogil:
    """Add a chain's cells, in a few vectors from `col` on, to sums held in registers. Returns the class's weight."""
    cdef vec[SPAN] shift, total, squares, count
    cdef vec value, deviation, scaled, weight = v_set(1)
    cdef Py_ssize_t v, i = chain.first
    cdef double class_weight = chain.before
    cdef Ahead ahead = cursor[0]
    sums += col
    for v in range(vectors):
        shift[v], total[v] = v_load(sums + SHIFT * pitch + v * LANES), v_load(sums + SUM * pitch + v * LANES)
        count[v], squares[v] = v_load(sums + COUNT * pitch + v * LANES), v_load(sums + SQUARES * pitch + v * LANES)
    while i >= 0:
        class_weight += chain.weights[i] if weighted else 1
        if weighted:
            weight = v_set(chain.weights[i])
        fetch(&ahead, ceil_div(8 * LANES * vectors, LINE))
        for v in range(vectors):
            value = v_load(chain.x + i * chain.pitch + col + v * LANES)
            if gaps:  # a cell's first observed value becomes its shift
                shift[v] = v_select(v_eq(shift[v], shift[v]), shift[v], value)
                count[v] = v_add(count[v], v_keep(v_eq(value, value), weight))
            deviation = v_sub(value, shift[v])
            deviation = v_keep(v_eq(value, value), deviation) if gaps else deviation
            scaled = v_mul(weight, deviation) if weighted else deviation
            total[v], squares[v] = v_add(total[v], scaled), v_fma(scaled, deviation, squares[v])
        i = chain.following[i]
    for v in range(vectors):
        v_store(sums + SUM * pitch + v * LANES, total[v])
        v_store(sums + SQUARES * pitch + v * LANES, squares[v])
        if gaps:
            v_store(sums + SHIFT * pitch + v * LANES, shift[v])
            v_store(sums + COUNT * pitch + v * LANES, count[v])
    cursor[0] = ahead
    return class_weight


cdef inline double add_chain(Chain chain, double* sums, Py_ssize_t pitch, Py_ssize_t width, Ahead* ahead,
                             bint weighted, bint gaps) noexcept nogil:
    """Constant arguments let the compiler unroll each case into registers."""
    cdef Py_ssize_t col = 0
    cdef double weight = 0
    while col + (SPAN - 1) * LANES < width:
        weight = add_vectors(chain, col, sums, pitch, ahead, SPAN, weighted, gaps)
        col += SPAN * LANES
    if col + 2 * LANES < width:
        return add_vectors(chain, col, sums, pitch, ahead, 3, weighted, gaps)
    if col + LANES < width:
        return add_vectors(chain, col, sums, pitch, ahead, 2, weighted, gaps)
    return add_vectors(chain, col, sums, pitch, ahead, 1, weighted, gaps) if col < width else weight


cdef inline void add_abreast(Chain tile, int32_t* firsts, double* weights, double* sums, Ahead* cursor,
                             int classes, bint weighted) noexcept nogil:
    """A row of one vector has to wait for the last one's link and sums, so 2 or 3 classes advance together.

    It stops when one chain ends, and leaves the rest of the others in `firsts`. The bits are those of `add_chain`.
    """
    cdef vec[3] shift, total, squares
    cdef double[3] weight
    cdef Py_ssize_t[3] i
    cdef vec deviation, scaled
    cdef Py_ssize_t c, count = 0
    cdef Ahead ahead = cursor[0]
    for c in range(classes):
        if weights[c] == 0:  # it has no shift yet
            return
        i[c], weight[c], shift[c] = firsts[c], weights[c], v_load(sums + (c * PLANES + SHIFT) * LANES)
        total[c], squares[c] = v_load(sums + (c * PLANES + SUM) * LANES), v_load(sums + (c * PLANES + SQUARES) * LANES)
    while i[0] | i[1] | i[classes - 1] >= 0:
        fetch(&ahead, classes)
        count += 1
        for c in range(classes):
            deviation = scaled = v_sub(v_load(tile.x + i[c] * tile.pitch), shift[c])
            if weighted:
                weight[c] += tile.weights[i[c]]
                scaled = v_mul(v_set(tile.weights[i[c]]), deviation)
            total[c], squares[c] = v_add(total[c], scaled), v_fma(scaled, deviation, squares[c])
            i[c] = tile.following[i[c]]
    for c in range(classes):
        firsts[c], weights[c] = <int32_t>i[c], weight[c] if weighted else weight[c] + count
        v_store(sums + (c * PLANES + SUM) * LANES, total[c])
        v_store(sums + (c * PLANES + SQUARES) * LANES, squares[c])
    cursor[0] = ahead


cdef inline void add_row(const double* x, double weight, double* sums, Py_ssize_t pitch,
                         uintptr_t later) noexcept nogil:
    """Add one row to sums in memory, and prefetch the row at `later`."""
    cdef Py_ssize_t v, j
    cdef vec deviation, scaled
    for v in range(pitch // LANES):
        j = v * LANES
        prefetch(later + 8 * j)
        deviation = v_sub(v_load(x + j), v_load(sums + SHIFT * pitch + j))
        scaled = v_mul(v_set(weight), deviation)
        v_store(sums + SUM * pitch + j, v_add(v_load(sums + SUM * pitch + j), scaled))
        v_store(sums + SQUARES * pitch + j, v_fma(scaled, deviation, v_load(sums + SQUARES * pitch + j)))
    prefetch(later + 8 * pitch - 8)     # a row seldom starts on a line


@cython.final
cdef class DenseMoments(DenseTraining):
    """`moments` is classes x PLANES x features."""

    cdef double unit    # a power of two that divides the weights, so that their size cannot overflow a sum
    cdef bint gaps
    cdef bint by_rows, gathers  # whether rows in place are added one at a time, and then whether in order of class

    def __cinit__(self, rows, codes, weights, offset, weight, cnp.ndarray moments, double unit, bint gaps):
        self.unit, self.gaps, self.total = unit, gaps, doubles(moments, self.n_classes * PLANES * self.rows.n_cols)
        self.cut(PLANES * self.rows.n_cols, PLANES * self.pitch + 1)  # and one for `firsts`
        self.work += 2.0 * PLANES * self.n_classes * self.rows.n_cols
        if self.n_blocks == 1 and self.n_classes * PLANES * self.pitch > SLAB_SUMS:
            self.set_pitch(min(self.pitch, round_up(1 + SLAB_SUMS // (self.n_classes * PLANES), SLAB_RUN)))
            self.cut(PLANES * self.rows.n_cols, PLANES * self.pitch + 1)
        self.by_rows = self.rows.n_cols >= WIDE_ROW and self.n_slabs == 1 and not gaps
        self.gathers = self.pitch >= GATHERED_ROW and self.n_classes * PLANES * self.pitch > CACHED_SUMS

    cdef bint summarise(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t col, double* partial,
                        double* stage) noexcept nogil:
        cdef Py_ssize_t passes, k, width = min(self.pitch, self.rows.n_cols - col)
        cdef bint moved
        for passes in range(MAX_PASSES):
            if not self.add_block(first, stop, col, partial, stage, passes == 0):
                return False
            moved = False
            for k in range(self.n_classes):
                if partial[k]:
                    if not self.gaps:
                        fill(self.sums(partial, k) + COUNT * self.pitch, partial[k], self.pitch)
                    moved |= recentre(self.sums(partial, k), width, self.pitch)
            if not moved:
                break
        for k in range(self.n_classes):
            if partial[k] and not finish_sums(self.sums(partial, k), width, self.pitch, self.unit):
                return False
        if self.n_slabs > 1:  # no other block has these columns, and the last one brings the weights
            self.deliver(partial, col, width)
            if col + width < self.rows.n_cols:
                memset(partial, 0, 8 * self.head)
        return True

    cdef inline double* sums(self, double* partial, Py_ssize_t k) noexcept nogil:
        return partial + self.head + k * PLANES * self.pitch

    cdef bint add_block(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t col, double* partial, double* stage,
                        bint fresh) noexcept nogil:
        cdef int32_t[FIT_TILE_ROWS + 1] codes, following
        cdef double[FIT_TILE_ROWS] weights
        cdef Py_ssize_t in_place, width = min(self.pitch, self.rows.n_cols - col)
        cdef Tile tile = Tile(Chain(NULL, 0, &following[0], 0, &weights[0], 0), 0, width, &codes[0],
                              <int32_t*>self.sums(partial, self.n_classes), fresh)
        memset(partial, 0, 8 * self.head)
        memset(tile.firsts, -1, 4 * (self.n_classes + 1))
        while first < stop:
            in_place = (self.rows.safe_rows - first) // LANES * LANES if self.by_rows else 0
            tile.n_rows = min(in_place, <Py_ssize_t>FIT_TILE_ROWS) if in_place > 0 else self.tile_rows
            tile.n_rows = min(tile.n_rows, stop - first)
            tile.chain.x = self.rows.by_rows(first, tile.n_rows, col, tile.width, stage, &tile.chain.pitch)
            self.codes.read(self.offset + first, tile.n_rows, codes)
            if self.gaps or self.weights != NULL:
                if not self.read_weights(first, tile.n_rows, self.unit, weights) and not self.drop_weightless(&tile):
                    return False
            first += tile.n_rows
            if in_place > 0:
                self.add_by_rows(&tile, partial)
            else:
                self.add_by_classes(&tile, partial, first)
        return True

    cdef bint drop_weightless(self, Tile* tile) noexcept nogil:
        """False if such a row holds a bad cell, which no sum would show."""
        cdef Py_ssize_t i
        for i in range(tile.n_rows):
            if tile.chain.weights[i] == 0:
                tile.codes[i] = <int32_t>self.n_classes
                if not acceptable(tile.chain.x + i * tile.chain.pitch, tile.width, self.gaps):
                    return False
        return True

    cdef inline void link(self, Tile* tile, Ahead* cursor) noexcept nogil:
        """Chain each class's rows in order."""
        cdef Py_ssize_t i, b, n = tile.n_rows
        cdef int32_t[BATCH] batch
        cdef int32_t* firsts = tile.firsts
        cdef int32_t* following = tile.chain.following
        cdef int32_t* codes = tile.codes
        cdef Ahead ahead = cursor[0]
        for i in range(n, round_up(n, BATCH)):
            codes[i] = <int32_t>self.n_classes
        for i in range(ceil_div(n, BATCH) - 1, -1, -1):
            fetch(&ahead, 1)
            for b in range(BATCH):
                batch[b] = codes[i * BATCH + b]
            for b in range(BATCH - 1, -1, -1):
                following[i * BATCH + b], firsts[batch[b]] = firsts[batch[b]], <int32_t>(i * BATCH + b)
        firsts[self.n_classes], cursor[0] = -1, ahead

    cdef Py_ssize_t order_rows(self, Tile* tile, int32_t* order) noexcept nogil:
        """List the rows that have weight, in the order in which to read them, and count them."""
        cdef Py_ssize_t i, k, n = 0
        cdef Ahead idle = idle_cursor()
        if self.gathers:
            self.link(tile, &idle)
            for k in range(self.n_classes):
                i, tile.firsts[k] = tile.firsts[k], -1
                while i >= 0:
                    order[n] = <int32_t>i
                    n, i = n + 1, tile.chain.following[i]
        else:
            for i in range(tile.n_rows):
                order[n] = <int32_t>i
                n += tile.codes[i] < self.n_classes
        return n

    cdef void add_by_rows(self, Tile* tile, double* partial) noexcept nogil:
        cdef int32_t[FIT_TILE_ROWS + CELLS_AHEAD] order
        cdef Py_ssize_t pitch = self.pitch, lead = ceil_div(CELLS_AHEAD, pitch), n = self.order_rows(tile, order)
        cdef Py_ssize_t place, i, k, next_class
        cdef Chain chain = tile.chain
        cdef const int32_t* codes = tile.codes
        cdef double* sums = self.sums(partial, 0)
        cdef uintptr_t later
        for i in range(lead):   # the next tile's first rows, which are only prefetched
            order[n + i] = <int32_t>(tile.n_rows + i)
        tile.codes[tile.n_rows] = 0
        next_class = codes[order[0]]
        for place in range(n):
            i, later = order[place], <uintptr_t>chain.x + 8 * order[place + lead] * chain.pitch
            k, next_class = next_class, codes[order[place + 1]]     # read early, for the reason given at BATCH
            if partial[k] == 0:
                self.begin(sums + k * PLANES * pitch, chain.x + i * chain.pitch, tile.width, tile.fresh)
            if self.weights == NULL:
                partial[k] += 1
                add_row(chain.x + i * chain.pitch, 1, sums + k * PLANES * pitch, pitch, later)
            else:
                partial[k] += chain.weights[i]
                add_row(chain.x + i * chain.pitch, chain.weights[i], sums + k * PLANES * pitch, pitch, later)

    cdef void add_by_classes(self, Tile* tile, double* partial, Py_ssize_t next_row) noexcept nogil:
        cdef Py_ssize_t c, k, n = tile.n_rows, steps = n * ceil_div(8 * self.pitch, LINE) + ceil_div(n, BATCH)
        cdef Ahead ahead = self.rows.ahead(next_row, n if self.n_slabs == 1 else 0, steps)
        cdef Chain chain = tile.chain
        self.link(tile, &ahead)
        if not self.gaps and self.pitch == LANES and self.tile_rows >= ABREAST_ROWS * self.n_classes:
            self.add_in_pairs(tile, partial, &ahead)
        for c in range(min(self.n_classes, n)):
            k = c if self.n_classes <= n else tile.codes[c]
            chain.first, tile.firsts[k] = tile.firsts[k], -1
            if chain.first < 0:
                continue
            chain.before = partial[k]
            if partial[k] == 0:
                self.begin(self.sums(partial, k), chain.x + chain.first * chain.pitch, tile.width, tile.fresh)
            if self.gaps:
                partial[k] = add_chain(chain, self.sums(partial, k), self.pitch, tile.width, &ahead, True, True)
            elif self.weights != NULL:
                partial[k] = add_chain(chain, self.sums(partial, k), self.pitch, tile.width, &ahead, True, False)
            else:
                partial[k] = add_chain(chain, self.sums(partial, k), self.pitch, tile.width, &ahead, False, False)

    cdef void add_in_pairs(self, Tile* tile, double* partial, Ahead* ahead) noexcept nogil:
        """With an odd number of classes, the last three go together."""
        cdef Py_ssize_t k
        for k in range(0, self.n_classes - 1, 2):
            if self.n_classes - k == 3 and self.weights == NULL:
                add_abreast(tile.chain, tile.firsts + k, partial + k, self.sums(partial, k), ahead, 3, False)
            elif self.n_classes - k == 3:
                add_abreast(tile.chain, tile.firsts + k, partial + k, self.sums(partial, k), ahead, 3, True)
            elif self.weights == NULL:
                add_abreast(tile.chain, tile.firsts + k, partial + k, self.sums(partial, k), ahead, 2, False)
            else:
                add_abreast(tile.chain, tile.firsts + k, partial + k, self.sums(partial, k), ahead, 2, True)

    cdef void begin(self, double* sums, const double* x, Py_ssize_t width, bint fresh) noexcept nogil:
        """Start a class's sums, on the first pass around its first row."""
        memset(sums + COUNT * self.pitch, 0, 8 * self.pitch)
        memset(sums + SUM * self.pitch, 0, 16 * self.pitch)
        if fresh:
            memcpy(sums + SHIFT * self.pitch, x, 8 * round_up(width, LANES))

    cdef void deliver(self, double* partial, Py_ssize_t col, Py_ssize_t width) noexcept nogil:
        cdef Py_ssize_t k, plane, n_cols = self.rows.n_cols
        cdef double* into
        for k in range(self.n_classes):
            into = self.total + k * PLANES * n_cols + col
            if partial[k] and self.total_weight[k]:
                if not merge_class(into, n_cols, self.sums(partial, k), self.pitch, width):
                    self.overflowed = True
            elif partial[k]:
                for plane in range(PLANES):
                    memcpy(into + plane * n_cols, self.sums(partial, k) + plane * self.pitch, 8 * width)

    cdef void fold(self, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t k
        if self.n_slabs == 1:
            self.deliver(self.partial(slot), 0, self.rows.n_cols)
        for k in range(self.n_classes):
            self.total_weight[k] += self.partial(slot)[k] * self.unit
