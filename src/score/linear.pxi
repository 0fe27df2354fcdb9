# The linear form: the sum over columns of (x - origin) * slope + intercept. A gap adds neither.


cdef inline void add_strips(const double* panel, Py_ssize_t width, Py_ssize_t n, const double* origins,
                            const double* table, Py_ssize_t pitch, double* scores, Ahead* cursor,
                            int classes) noexcept nogil:
    """One panel's products for a few classes. `origins` is NULL if there are none left to subtract."""
    cdef vec[QUAD + 1][2] sums
    cdef vec[2] x
    cdef Py_ssize_t strip, j, c, half
    cdef Ahead ahead = cursor[0]
    for strip in range(ceil_div(n, STRIP)):
        for c in range(classes):
            for half in range(2):
                sums[c][half] = v_load(scores + c * TILE + strip * STRIP + half * LANES)
        for j in range(width):
            fetch(&ahead, STRIP_LINES)
            for half in range(2):
                x[half] = v_load(panel + j * TILE + strip * STRIP + half * LANES)
                if origins != NULL:
                    x[half] = v_sub(x[half], v_set(origins[j]))
            for c in range(classes):
                for half in range(2):
                    sums[c][half] = v_fma(x[half], v_set(table[j * pitch + c]), sums[c][half])
        for c in range(classes):
            for half in range(2):
                v_store(scores + c * TILE + strip * STRIP + half * LANES, sums[c][half])
    cursor[0] = ahead


cdef inline Py_ssize_t passes_for(Py_ssize_t n_classes) noexcept nogil:
    """A pass takes 4 or 5 classes: fewer sums would wait on one another, and more not fit AVX2's registers."""
    return ceil_div(n_classes, QUAD + 1)


cdef void add_products(const double* panel, Py_ssize_t width, Py_ssize_t n, const double* origins, const double* table,
                       Py_ssize_t n_classes, double* scores, Ahead* ahead) noexcept nogil:
    cdef Py_ssize_t left, k = 0, pitch = round_up(n_classes, GROUP)
    for left in range(passes_for(n_classes), 0, -1):
        if n_classes - k > left * QUAD:
            add_strips(panel, width, n, origins, table + k, pitch, scores + k * TILE, ahead, QUAD + 1)
            k += QUAD + 1
        else:
            add_strips(panel, width, n, origins, table + k, pitch, scores + k * TILE, ahead, QUAD)
            k += QUAD


@cython.final
cdef class LinearTerm(Term):
    """`slopes` and `intercepts` are columns x classes. The intercepts are None if the constants include them.

    A slope of minus infinity rules out any x but 0, and one of infinity any but 1.
    """

    cdef double* slopes
    cdef double* intercepts     # may be NULL
    cdef double* origins
    cdef bint centres           # whether any origin is other than 0
    cdef Py_ssize_t* required   # each class's number of slopes of infinity

    def __cinit__(self, term, context, cnp.ndarray slopes, cnp.ndarray intercepts, cnp.ndarray origins,
                  cnp.ndarray constants):
        cdef Py_ssize_t j, k, size = self.width * self.padded
        self.slopes = self.reserve(size * (1 if intercepts is None else 2) + self.width)
        self.copy_entries(slopes, self.width, self.slopes)
        self.origins = self.slopes + size
        if intercepts is not None:
            self.intercepts, self.origins = self.slopes + size, self.slopes + 2 * size
            self.copy_entries(intercepts, self.width, self.intercepts)
        memcpy(self.origins, doubles(origins, self.width), 8 * self.width)
        self.set_constants(constants)
        self.required = <Py_ssize_t*>zeroed(self.n_classes * sizeof(Py_ssize_t))
        for j in range(self.width):
            self.centres |= self.origins[j] != 0
            for k in range(self.n_classes):
                if self.slopes[j * self.padded + k] == INFINITY:
                    self.required[k] += 1
                    self.limit = -1  # a sparse row may lack that entry, and then nothing in its scores would show it
        if self.sparse:
            self.row_work = self.width * (2 + 0.2 * self.padded)

    def __dealloc__(self):
        free(self.required)

    cdef inline double centred(self, double x, Py_ssize_t j) noexcept nogil:
        return 0 if self.gaps and x != x else x - self.origins[j]

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        if self.sparse:
            self.add_sparse_row(cells, scores)
            return
        cdef Py_ssize_t v, panel, j, stop
        cdef vec total
        for v in range(ceil_div(self.n_classes, LANES)):
            total = v_load(scores + v * LANES)
            for panel in range(ceil_div(self.width, PANEL)):
                stop = min(self.width, (panel + 1) * PANEL)
                for j in range(panel * PANEL, stop):
                    total = v_fma(v_set(self.centred(cells.values[j], j)),
                                  v_load(self.slopes + j * self.padded + v * LANES), total)
                if self.intercepts != NULL:
                    for j in range(panel * PANEL, stop):
                        if cells.values[j] == cells.values[j]:
                            total = v_add(total, v_load(self.intercepts + j * self.padded + v * LANES))
            v_store(scores + v * LANES, total)

    cdef inline void add_sparse_row(self, const Row* cells, double* scores) noexcept nogil:
        """Its origins are 0, and its intercepts among the constants."""
        cdef Py_ssize_t e
        for e in range(-ENTRIES_AHEAD, cells.count):
            if e + ENTRIES_AHEAD < cells.count:
                prefetch_entry(self.slopes + cells.columns[e + ENTRIES_AHEAD] * self.padded, self.n_classes)
            if e >= 0:
                add_times(self.slopes + cells.columns[e] * self.padded, cells.values[e], scores, self.n_classes)

    cdef void add_tile(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work, double* scores) noexcept nogil:
        cdef Py_ssize_t panel, col, width, steps = passes_for(self.n_classes) * TILE_STEPS + self.load_steps()
        cdef Ahead ahead = rows.ahead(first + TILE, TILE, self.width * steps)
        cdef bint plain = not self.gaps and self.intercepts == NULL
        cdef const double* origins
        for panel in range(ceil_div(self.width, PANEL)):
            col = panel * PANEL
            width = min(<Py_ssize_t>PANEL, self.width - col)
            self.load_panel(rows, first, n, col, width, work.stage, work.panel, &ahead)
            if not plain:
                self.centre_panel(work.panel, col, width, work.stage)
            origins = self.origins + col if plain and self.centres else NULL
            add_products(work.panel, width, n, origins, self.slopes + col * self.padded, self.n_classes, scores, &ahead)
            if self.intercepts != NULL:
                add_products(work.stage, width, n, NULL, self.intercepts + col * self.padded, self.n_classes, scores,
                             &ahead)

    cdef inline void centre_panel(self, double* panel, Py_ssize_t col, Py_ssize_t width,
                                  double* observed) noexcept nogil:
        """Subtract the origins, and make gaps 0. For intercepts, `observed` gets 0 for a gap and otherwise 1."""
        cdef Py_ssize_t j, v, at
        cdef vec x, origin
        for j in range(width):
            origin = v_set(self.origins[col + j])
            for v in range(TILE // LANES):
                at = j * TILE + v * LANES
                x = v_sub(v_load(panel + at), origin)
                v_store(panel + at, v_keep(v_eq(x, x), x) if self.gaps else x)
                if self.intercepts != NULL:
                    v_store(observed + at, v_keep(v_eq(x, x), v_set(1)))

    cdef void vote(self, Py_ssize_t col, Py_ssize_t width, const double* cells, double* scores) noexcept nogil:
        cdef Py_ssize_t v, j, at, padded = self.padded
        cdef const double* slopes = self.slopes + col * padded
        cdef const double* intercepts = self.intercepts + col * padded if self.intercepts != NULL else NULL
        cdef const double* origins = self.origins + col
        cdef vec x, slope, product, allowed, zero = v_set(0)
        for v in range(ceil_div(self.n_classes, LANES)):
            for j in range(width):
                at = j * padded + v * LANES
                x, slope = v_set(cells[j] - origins[j]), v_load(slopes + at)
                allowed = v_keep(positive(slope), v_set(1))  # by an infinite slope
                product = v_select(v_eq(v_sub(slope, slope), zero), v_mul(x, slope),
                                   v_select(v_eq(x, allowed), zero, v_set(-INFINITY)))
                if intercepts != NULL:
                    product = v_add(product, v_load(intercepts + at))
                v_store(scores + at, v_keep(v_eq(x, x), product))

    cdef bint add_carefully(self, const Row* cells, double* scores) noexcept nogil:
        """With the infinite slopes apart, so that any infinity left is an overflow."""
        cdef Py_ssize_t e, j, k, met
        cdef double x, slope, total
        cdef bint forbidden
        for k in range(self.n_classes):
            total, met, forbidden = 0, 0, False
            for e in range(cells.count):
                j = cells.columns[e] if self.sparse else e
                x, slope = self.centred(cells.values[e], j), self.slopes[j * self.padded + k]
                total += x * (slope if isfinite(slope) else 0)
                if self.intercepts != NULL and cells.values[e] == cells.values[e]:
                    total += self.intercepts[j * self.padded + k]
                forbidden |= slope == -INFINITY and x != 0
                met += slope == INFINITY and x == 1
            if not isfinite(total):
                return False
            scores[k] += -INFINITY if forbidden or met < self.required[k] else total
        return True
