# Each class's weighted sum of each feature, and its weighted count of each category.

cdef struct Reading:    # how a cell becomes a count: it must lie strictly between low and high
    double low
    double high
    double threshold    # if not NaN, a cell counts 1 above it and 0 otherwise


cdef Reading reading_of(tuple bounds) except *:
    return Reading(bounds[0], bounds[1], bounds[2])


cdef inline double count_of(double x, Reading reading) noexcept nogil:
    """NaN for a cell out of bounds."""
    if not reading.low < x < reading.high:
        return NAN
    return x if reading.threshold != reading.threshold else <double>(x > reading.threshold)


cdef inline vec v_count_of(vec x, Reading reading) noexcept nogil:
    cdef vec count = x
    if reading.threshold == reading.threshold:
        count = v_keep(v_lt(v_set(reading.threshold), x), v_set(1))
    count = v_select(v_lt(x, v_set(reading.high)), count, v_set(NAN))
    return v_select(v_lt(v_set(reading.low), x), count, v_set(NAN))


cdef class DenseSums(DenseTraining):
    """Statistics that merge by addition: `width` for each class. A subclass adds rows to them."""

    cdef Py_ssize_t width, stored

    cdef int set_width(self, cnp.ndarray totals, Py_ssize_t width, Py_ssize_t spare=0) except -1:
        self.total, self.width = doubles(totals, self.n_classes * width), width
        self.stored = round_up(width + spare, LANES)
        self.cut(width, self.stored)
        return 0

    cdef bint add_rows(self, Py_ssize_t first, Py_ssize_t stop, double* partial, double* stage) noexcept nogil:
        """A bad cell gives False, or NaN in the sums."""
        return False

    cdef bint summarise(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t col, double* partial,
                        double* stage) noexcept nogil:
        cdef Py_ssize_t k
        memset(partial, 0, 8 * self.slot_size)
        if not self.add_rows(first, stop, partial, stage):
            return False
        for k in range(self.n_classes):
            if not acceptable(partial + self.head + k * self.stored, self.width, False):
                return False
        return True

    cdef void fold(self, Py_ssize_t slot) noexcept nogil:
        cdef const double* partial = self.partial(slot)
        cdef Py_ssize_t k, j
        for k in range(self.n_classes):
            self.total_weight[k] += partial[k]
            for j in range(self.width):
                self.total[k * self.width + j] += partial[self.head + k * self.stored + j]


@cython.final
cdef class DenseCounts(DenseSums):
    cdef Reading reading

    def __cinit__(self, rows, codes, weights, offset, weight, cnp.ndarray totals, tuple reading not None):
        self.reading = reading_of(reading)
        self.set_width(totals, self.rows.n_cols)

    cdef bint add_rows(self, Py_ssize_t first, Py_ssize_t stop, double* partial, double* stage) noexcept nogil:
        cdef int32_t[FIT_TILE_ROWS] codes
        cdef Py_ssize_t i, n, pitch
        cdef const double* x
        while first < stop:
            n = min(self.tile_rows, stop - first)
            x = self.rows.by_rows(first, n, 0, self.rows.n_cols, stage, &pitch)
            self.codes.read(self.offset + first, n, codes)
            for i in range(n):
                partial[codes[i]] += self.weight_of(first + i)
                self.add(x + i * pitch, self.weight_of(first + i), partial + self.head + codes[i] * self.stored)
            first += n
        return True

    cdef inline void add(self, const double* x, double weight, double* sums) noexcept nogil:
        cdef Reading reading = self.reading
        cdef Py_ssize_t v
        cdef vec count
        for v in range(self.stored // LANES):
            count = v_count_of(v_load(x + v * LANES), reading)
            v_store(sums + v * LANES, v_fma(count, v_set(weight), v_load(sums + v * LANES)))


@cython.final
cdef class SparseCounts(SparseTraining):
    cdef Reading reading

    def __cinit__(self, rows, codes, weights, offset, weight, cnp.ndarray totals, tuple reading not None):
        self.reading, self.total = reading_of(reading), doubles(totals, self.n_classes * self.rows.n_cols)

    cdef Py_ssize_t block(self, Py_ssize_t k, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t place, e, width = self.rows.n_cols
        cdef Reading reading = self.reading
        cdef double* sums = self.total + k * width
        cdef double weight, class_weight = 0
        cdef bint valid = True
        cdef Row row
        row.values = <double*>malloc(12 * width)
        if row.values == NULL:
            return OUT_OF_MEMORY
        row.columns = <int32_t*>(row.values + width)
        for place in range(self.starts[k], self.starts[k + 1]):
            valid = self.member(place, &row)
            if not valid:
                break
            weight = self.weight_of(self.order[place])
            class_weight += weight
            for e in range(row.count):
                sums[row.columns[e]] += weight * count_of(row.values[e], reading)
        free(row.values)
        self.total_weight[k] += class_weight
        return DONE if valid and acceptable(sums, width, False) else 0


cdef Py_ssize_t* starts_of(cnp.ndarray sizes, Py_ssize_t n) except NULL:
    """Where each of n runs of those sizes starts, and then where the last ends. The caller frees it."""
    cdef const double* size = doubles(sizes, n)
    cdef Py_ssize_t j
    cdef Py_ssize_t* starts = <Py_ssize_t*>zeroed((n + 1) * sizeof(Py_ssize_t))
    for j in range(n):
        starts[j + 1] = starts[j] + (<Py_ssize_t>size[j] if 0 < size[j] < 2.0 ** 31 else 0)
    return starts


cdef struct Strays:     # the places of cells that are not among a column's codes
    int32_t above
    int32_t below
    int32_t infinite
    int32_t gap


cdef inline void locate_codes(const double* x, Py_ssize_t n, int32_t start, double size, Strays strays,
                              int32_t* places) noexcept nogil:
    """Each code's place in a run of `size` from `start`, with any fraction dropped. The compiler vectorises it."""
    cdef Py_ssize_t i
    cdef double place, end = size if size else -1
    for i in range(n):
        place = x[i] if x[i] < end else <double>(strays.above - start)
        place = place if x[i] > -1 else <double>(strays.below - start)
        place = place if fabs(x[i]) < INFINITY else <double>(strays.infinite - start)
        place = place if x[i] == x[i] else <double>(strays.gap - start)
        places[i] = start + <int32_t>place


@cython.final
cdef class CategoryCounts(DenseSums):
    """Feature j has sizes[j] categories, which follow those of feature j - 1. Higher codes are skipped."""

    cdef Py_ssize_t* starts
    cdef bint gaps

    def __cinit__(self, rows, codes, weights, offset, weight, cnp.ndarray totals, cnp.ndarray sizes, bint gaps):
        self.starts, self.gaps = starts_of(sizes, self.rows.n_cols), gaps
        self.set_width(totals, self.starts[self.rows.n_cols], 1)
        self.work *= 3

    def __dealloc__(self):
        free(self.starts)

    cdef bint add_rows(self, Py_ssize_t first, Py_ssize_t stop, double* partial, double* _) noexcept nogil:
        cdef double[TILE * PANEL] stage, panel
        cdef int32_t[TILE * PANEL] places
        cdef int32_t[TILE] codes
        cdef Py_ssize_t i, j, n, run, col, width
        cdef double weight
        cdef double* sums
        while first < stop:
            n = min(<Py_ssize_t>TILE, stop - first)
            self.codes.read(self.offset + first, n, codes)
            for run in range(ceil_div(self.rows.n_cols, PANEL)):
                col = run * PANEL
                width = min(<Py_ssize_t>PANEL, self.rows.n_cols - col)
                self.rows.by_columns(first, n, col, width, stage, panel)
                if not self.locate(panel, n, col, width, places):
                    return False
                for i in range(n):  # a row's counts are all different, so they need not wait for each other
                    sums, weight = partial + self.head + codes[i] * self.stored, self.weight_of(first + i)
                    for j in range(width):
                        sums[places[j * TILE + i]] += weight
                    if col == 0:
                        partial[codes[i]] += weight
            first += n
        return True

    cdef inline bint locate(self, const double* panel, Py_ssize_t n, Py_ssize_t col, Py_ssize_t width,
                            int32_t* places) noexcept nogil:
        """What is skipped goes to a spare count after the others. False if a cell is no code."""
        cdef int32_t any_place = 0, spare = <int32_t>self.width
        cdef Strays strays = Strays(spare, -1, -1, spare if self.gaps else -1)
        cdef Py_ssize_t i, j, start, size
        for j in range(width):
            start, size = self.starts[col + j], self.starts[col + j + 1] - self.starts[col + j]
            locate_codes(panel + j * TILE, n, <int32_t>start, size, strays, places + j * TILE)
            for i in range(n):
                any_place |= places[j * TILE + i]
        return any_place >= 0
