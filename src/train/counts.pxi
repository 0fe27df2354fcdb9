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
    """Statistics that merge by addition: `width` for each class. A subclass adds one row to them."""

    cdef Py_ssize_t width, stored

    cdef int set_width(self, cnp.ndarray totals, Py_ssize_t width) except -1:
        self.total, self.width, self.stored = doubles(totals, self.n_classes * width), width, round_up(width, LANES)
        self.cut(width, self.stored)
        return 0

    cdef bint add(self, const double* x, double weight, double* sums) noexcept nogil:
        """A bad cell gives False, or NaN in the sums."""
        return False

    cdef bint summarise(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t col, double* partial,
                        double* stage) noexcept nogil:
        cdef int32_t[FIT_TILE_ROWS] codes
        cdef Py_ssize_t i, k, n, pitch
        cdef const double* x
        memset(partial, 0, 8 * self.slot_size)
        while first < stop:
            n = min(self.tile_rows, stop - first)
            x = self.rows.by_rows(first, n, 0, self.rows.n_cols, stage, &pitch)
            self.codes.read(self.offset + first, n, codes)
            for i in range(n):
                partial[codes[i]] += self.weight_of(first + i)
                if not self.add(x + i * pitch, self.weight_of(first + i), partial + self.head + codes[i] * self.stored):
                    return False
            first += n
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

    cdef bint add(self, const double* x, double weight, double* sums) noexcept nogil:
        cdef Reading reading = self.reading
        cdef Py_ssize_t v
        cdef vec count
        for v in range(self.stored // LANES):
            count = v_count_of(v_load(x + v * LANES), reading)
            v_store(sums + v * LANES, v_fma(count, v_set(weight), v_load(sums + v * LANES)))
        return True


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


cdef inline bint is_code(double x, bint gaps) noexcept nogil:
    """Fractions are truncated, so that anything above -1 is a category's number."""
    return -1 < x < INFINITY or (gaps and x != x)


@cython.final
cdef class CategoryCounts(DenseSums):
    """Feature j has sizes[j] categories, which follow those of feature j - 1. Higher codes are skipped."""

    cdef Py_ssize_t* starts
    cdef bint gaps

    def __cinit__(self, rows, codes, weights, offset, weight, cnp.ndarray totals, cnp.ndarray sizes, bint gaps):
        self.starts, self.gaps = starts_of(sizes, self.rows.n_cols), gaps
        self.set_width(totals, self.starts[self.rows.n_cols])
        self.work *= 3

    def __dealloc__(self):
        free(self.starts)

    cdef bint add(self, const double* x, double weight, double* sums) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.rows.n_cols):
            if -1 < x[j] < self.starts[j + 1] - self.starts[j] and self.starts[j + 1] > self.starts[j]:
                sums[self.starts[j] + <Py_ssize_t>x[j]] += weight
            elif not is_code(x[j], self.gaps):
                return False
        return True
