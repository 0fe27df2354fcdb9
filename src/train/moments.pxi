# Weight, mean and variance of each class and feature, in one pass over a dense X.

cdef enum:
    SPAN = 4    # vectors of a row summed together: a shift and two sums for each fill 12 of AVX2's 16 registers
    ABREAST_ROWS = 32   # of each class in a tile, to repay the extra loop of `add_abreast`
    SLAB_SUMS = 32768   # a table of one block with more sums than fit L2 is cut into slabs of columns instead
    SLAB_RUN = 256      # columns at least, since memory is slow to read and write in shorter runs

cdef struct Chain:      # one class's rows in a tile: row i is followed by row following[i], and the last by -1
    const double* x
    Py_ssize_t pitch
    const int32_t* following
    Py_ssize_t first
    const double* weights
    double before       # the class's weight without these rows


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
    if col + LANES < width:
        weight = add_vectors(chain, col, sums, pitch, ahead, 2, weighted, gaps)
        col += 2 * LANES
    return add_vectors(chain, col, sums, pitch, ahead, 1, weighted, gaps) if col < width else weight


cdef inline void add_abreast(Chain tile, int32_t* firsts, double* weights, double* sums, Ahead* cursor,
                             int classes) noexcept nogil:
    """A row of one vector has to wait for the last one's link and sums, so 2 or 3 classes advance together.

    It stops when one chain ends, and leaves the rest of the others in `firsts`. The bits are those of `add_chain`.
    """
    cdef vec[3] shift, total, squares
    cdef Py_ssize_t[3] i
    cdef vec deviation
    cdef Py_ssize_t c, count = 0
    cdef Ahead ahead = cursor[0]
    for c in range(classes):
        if weights[c] == 0:  # it has no shift yet
            return
        i[c], shift[c] = firsts[c], v_load(sums + (c * PLANES + SHIFT) * LANES)
        total[c], squares[c] = v_load(sums + (c * PLANES + SUM) * LANES), v_load(sums + (c * PLANES + SQUARES) * LANES)
    while i[0] | i[1] | i[classes - 1] >= 0:
        fetch(&ahead, classes)
        count += 1
        for c in range(classes):
            deviation = v_sub(v_load(tile.x + i[c] * tile.pitch), shift[c])
            total[c], squares[c] = v_add(total[c], deviation), v_fma(deviation, deviation, squares[c])
            i[c] = tile.following[i[c]]
    for c in range(classes):
        firsts[c], weights[c] = <int32_t>i[c], weights[c] + count
        v_store(sums + (c * PLANES + SUM) * LANES, total[c])
        v_store(sums + (c * PLANES + SQUARES) * LANES, squares[c])
    cursor[0] = ahead


@cython.final
cdef class DenseMoments(DenseTraining):
    """`moments` is classes x PLANES x features."""

    cdef double unit    # a power of two that divides the weights, so that their size cannot overflow a sum
    cdef bint gaps

    def __cinit__(self, rows, codes, weights, offset, weight, cnp.ndarray moments, double unit, bint gaps):
        self.unit, self.gaps, self.total = unit, gaps, doubles(moments, self.n_classes * PLANES * self.rows.n_cols)
        self.cut(PLANES * self.rows.n_cols, PLANES * self.pitch + 1)  # and one for `firsts`
        self.work += 2.0 * PLANES * self.n_classes * self.rows.n_cols
        if self.n_blocks == 1 and self.n_classes * PLANES * self.pitch > SLAB_SUMS:
            self.set_pitch(min(self.pitch, round_up(1 + SLAB_SUMS // (self.n_classes * PLANES), SLAB_RUN)))
            self.cut(PLANES * self.rows.n_cols, PLANES * self.pitch + 1)

    cdef bint summarise(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t col, double* partial,
                        double* stage) noexcept nogil:
        cdef Py_ssize_t passes, k, width = min(self.pitch, self.rows.n_cols - col)
        cdef bint moved
        for passes in range(MAX_PASSES):
            if not self.add_rows(first, stop, col, partial, stage, passes == 0):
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
            memset(partial, 0, 8 * self.head if col + width < self.rows.n_cols else 0)
        return True

    cdef inline double* sums(self, double* partial, Py_ssize_t k) noexcept nogil:
        return partial + self.head + k * PLANES * self.pitch

    cdef bint add_rows(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t col, double* partial, double* stage,
                       bint fresh) noexcept nogil:
        """A tile at a time, and within it a class at a time."""
        cdef int32_t[FIT_TILE_ROWS] codes, following
        cdef double[FIT_TILE_ROWS] weights
        cdef Py_ssize_t c, k, n, pitch = self.pitch, width = min(pitch, self.rows.n_cols - col)
        cdef int32_t* firsts = <int32_t*>self.sums(partial, self.n_classes)
        cdef Chain chain = Chain(NULL, 0, &following[0], 0, &weights[0], 0)
        cdef double* sums
        cdef Ahead ahead
        cdef bint abreast = (pitch == LANES and self.tile_rows >= ABREAST_ROWS * self.n_classes
                             and self.weights == NULL and not self.gaps)
        memset(partial, 0, 8 * self.head)
        memset(firsts, -1, 4 * (self.n_classes + 1))
        while first < stop:
            n = min(self.tile_rows, stop - first)
            chain.x = self.rows.by_rows(first, n, col, width, stage, &chain.pitch)
            ahead = self.rows.ahead(first + n, n if self.n_slabs == 1 else 0,
                                    n * ceil_div(8 * pitch, LINE) + ceil_div(n, BATCH))
            self.codes.read(self.offset + first, n, codes)
            if not self.link(first, n, width, chain, codes, firsts, following, weights, &ahead):
                return False
            for k in range(0, self.n_classes - 1 if abreast else 0, 2):
                if self.n_classes - k == 3:
                    add_abreast(chain, firsts + k, partial + k, self.sums(partial, k), &ahead, 3)
                else:
                    add_abreast(chain, firsts + k, partial + k, self.sums(partial, k), &ahead, 2)
            for c in range(min(self.n_classes, n)):
                k = c if self.n_classes <= n else codes[c]
                chain.first, firsts[k], sums = firsts[k], -1, self.sums(partial, k)
                if chain.first < 0:
                    continue
                chain.before = partial[k]
                if partial[k] == 0:
                    self.begin(sums, chain.x + chain.first * chain.pitch, width, fresh)
                if self.gaps:
                    partial[k] = add_chain(chain, sums, pitch, width, &ahead, True, True)
                elif self.weights != NULL:
                    partial[k] = add_chain(chain, sums, pitch, width, &ahead, True, False)
                else:
                    partial[k] = add_chain(chain, sums, pitch, width, &ahead, False, False)
            first += n
        return True

    cdef inline bint link(self, Py_ssize_t first, Py_ssize_t n, Py_ssize_t width, Chain tile, int32_t* codes,
                          int32_t* firsts, int32_t* following, double* weights, Ahead* cursor) noexcept nogil:
        """Chain each class's rows in order. Those of weight 0 are checked, and go to a spare class that is dropped."""
        cdef Py_ssize_t i, b
        cdef int32_t[BATCH] batch
        cdef double shrink = 1 / self.unit
        cdef Ahead ahead = cursor[0]
        for i in range(n if self.gaps or self.weights != NULL else 0):
            weights[i] = self.weight_of(first + i) * shrink
            if weights[i] == 0:
                codes[i] = <int32_t>self.n_classes
                if not acceptable(tile.x + i * tile.pitch, width, self.gaps):
                    return False
        for i in range(n, round_up(n, BATCH)):
            codes[i] = <int32_t>self.n_classes
        for i in range(ceil_div(n, BATCH) - 1, -1, -1):
            fetch(&ahead, 1)
            for b in range(BATCH):
                batch[b] = codes[i * BATCH + b]
            for b in range(BATCH - 1, -1, -1):
                following[i * BATCH + b], firsts[batch[b]] = firsts[batch[b]], <int32_t>(i * BATCH + b)
        firsts[self.n_classes], cursor[0] = -1, ahead
        return True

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
