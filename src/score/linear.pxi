# Scores that are linear in the row: offset[k] + the sum over features of (count - origin) * weight[k].
#
# Tiles and single rows add the terms in the same order, so their bits agree.


cdef inline void add_products(const double* panel, Py_ssize_t width, Py_ssize_t n, const double* table,
                              Py_ssize_t pitch, double* scores, Ahead* cursor) noexcept nogil:
    """One panel's terms for QUAD classes."""
    cdef vec[QUAD][2] sums
    cdef Py_ssize_t strip, j, c, half
    cdef Ahead ahead = cursor[0]
    for strip in range(ceil_div(n, STRIP)):
        for c in range(QUAD):
            for half in range(2):
                sums[c][half] = v_load(scores + c * TILE + strip * STRIP + half * LANES)
        for j in range(width):
            fetch(&ahead, STRIP_LINES)
            for c in range(QUAD):
                for half in range(2):
                    sums[c][half] = v_fma(v_load(panel + j * TILE + strip * STRIP + half * LANES),
                                          v_set(table[j * pitch + c]), sums[c][half])
        for c in range(QUAD):
            for half in range(2):
                v_store(scores + c * TILE + strip * STRIP + half * LANES, sums[c][half])
    cursor[0] = ahead


@cython.final
cdef class Linear(TableScorer):
    """`weights` is features x classes. Minus infinity there forbids a count above 0, and infinity one below 1."""

    cdef Reading reading
    cdef cnp.ndarray owned
    cdef const double* origins
    cdef Py_ssize_t* required   # each class's number of infinite weights

    def __cinit__(self, cnp.ndarray weights, cnp.ndarray offsets, cnp.ndarray origins, tuple reading not None,
                  bint sparse, bint joint):
        cdef Py_ssize_t j, k
        self.set_shape(len(offsets), len(weights))
        self.set_table(weights, len(weights), offsets, joint)
        self.reading, self.sparse, self.takes_rows = reading_of(reading), sparse, not sparse
        self.owned, self.origins = origins, doubles(origins, self.n_features)
        self.required = <Py_ssize_t*>zeroed(self.n_classes * sizeof(Py_ssize_t))
        for j in range(self.n_features):
            for k in range(self.n_classes):
                self.required[k] += self.entry(j)[k] == INFINITY
        for k in range(self.n_classes):
            if self.required[k]:
                self.limit = -1  # a sparse row may lack that entry, and then nothing in its scores would show it
        if sparse:
            self.row_work = self.n_features * (2 + 0.2 * self.padded)

    def __dealloc__(self):
        free(self.required)

    cdef inline double count(self, const Row* row, Py_ssize_t e) noexcept nogil:
        return count_of(row.values[e], self.reading) - (0 if self.sparse else self.origins[e])

    cdef inline const double* weights(self, const Row* row, Py_ssize_t e) noexcept nogil:
        return self.entry(row.columns[e] if self.sparse else e)

    cdef void score_row(self, const Row* row, double* scores) noexcept nogil:
        cdef Py_ssize_t e
        memcpy(scores, self.offsets, 8 * self.padded)
        for e in range(-ENTRIES_AHEAD if self.sparse else 0, row.count):
            if self.sparse and e + ENTRIES_AHEAD < row.count:
                prefetch_entry(self.weights(row, e + ENTRIES_AHEAD), self.n_classes)
            if e >= 0:
                self.add_entry(self.weights(row, e), self.count(row, e), scores)

    cdef void score_tile(self, Rows rows, Py_ssize_t first, Py_ssize_t n, Work* work) noexcept nogil:
        if self.sparse:
            Scorer.score_tile(self, rows, first, n, work)
            return
        cdef Py_ssize_t panel, j, v, k, col, width, quads = ceil_div(self.n_classes, QUAD)
        cdef Ahead ahead = (<Dense>rows).ahead(first + TILE, TILE, quads * self.n_features * TILE_STEPS)
        cdef Reading reading = self.reading
        cdef double* at
        for k in range(quads * QUAD):
            for v in range(TILE // LANES):
                v_store(work.scores + k * TILE + v * LANES, v_set(self.offsets[k]))
        for panel in range(ceil_div(self.n_features, PANEL)):
            col = panel * PANEL
            width = min(<Py_ssize_t>PANEL, self.n_features - col)
            (<Dense>rows).by_columns(first, n, col, width, work.stage, work.panel)
            for j in range(width):
                for v in range(TILE // LANES):
                    at = work.panel + j * TILE + v * LANES
                    v_store(at, v_sub(v_count_of(v_load(at), reading), v_set(self.origins[col + j])))
            for k in range(quads):
                add_products(work.panel, width, n, self.entry(col) + k * QUAD, self.padded,
                             work.scores + k * QUAD * TILE, &ahead)

    cdef bint rescue(self, const Row* row, double* scores) noexcept nogil:
        """Score again with the infinite weights apart, so that any infinity left is an overflow."""
        cdef Py_ssize_t e, k, met
        cdef double count, weight, total
        cdef bint forbidden
        for k in range(self.n_classes):
            total, met, forbidden = 0, 0, False
            for e in range(row.count):
                count, weight = self.count(row, e), self.weights(row, e)[k]
                total += count * (weight if isfinite(weight) else 0)
                forbidden |= weight == -INFINITY and count > 0
                met += weight == INFINITY and count == 1
            if not isfinite(total):
                return False
            scores[k] = -INFINITY if forbidden or met < self.required[k] else self.offsets[k] + total
        return True
