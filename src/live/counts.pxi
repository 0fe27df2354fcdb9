# The live terms that keep counts. Those of features take sparse rows, and read only the counts that a row names.


cdef class LiveCounts(LiveTerm):
    """Changes a `Counts` in place."""

    cdef object owner
    cdef double* counts
    cdef double* peaks
    cdef double* totals         # of each class's counts
    cdef double* spare          # two numbers and a vector for each class, for a form to use
    cdef double alpha

    def __cinit__(self, term, context, counts, double alpha, *_):
        self.owner, self.alpha, self.size = (counts.values, counts.fine), alpha, self.n_classes * self.width
        self.counts, self.peaks = doubles(counts.values, self.size), doubles(counts.fine, self.size)
        self.totals = self.reserve((3 + LANES) * self.n_classes)
        self.spare = self.totals + self.n_classes
        memcpy(self.totals, doubles(counts.values.sum(axis=1), self.n_classes), 8 * self.n_classes)

    cdef inline bint readable(self, const Row* cells) noexcept nogil:
        cdef Py_ssize_t e, faults = 0
        for e in range(cells.count):
            faults += not (cells.values[e] >= 0) & (cells.values[e] <= DBL_MAX)
        return faults == 0

    cdef inline double count_after(self, const Row* cells, Py_ssize_t e, Change change) noexcept nogil:
        cdef Py_ssize_t at = change.k * self.width + cells.columns[e]
        cdef double peak = self.peaks[at] if change.weight < 0 else 0
        return changed_sum(self.counts[at], change.weight * cells.values[e], peak, peak, change.total)

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        cdef Py_ssize_t e
        cdef double total = self.totals[change.k]
        for e in range(cells.count):
            total += self.count_after(cells, e, change) - self.counts[change.k * self.width + cells.columns[e]]
        return self.readable(cells) and TOLERANCE * self.totals[change.k] <= total <= DBL_MAX

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        cdef Py_ssize_t e, at
        cdef double count, gain = 0
        for e in range(cells.count):
            at, count = change.k * self.width + cells.columns[e], self.count_after(cells, e, change)
            if change.weight < 0 and not is_exact(self.counts[at], change.weight * cells.values[e], self.peaks[at]):
                self.peaks[at] = max(self.peaks[at], self.counts[at]) if count else 0
            gain, self.counts[at] = gain + (count - self.counts[at]), count
        self.totals[change.k] += gain

    cdef inline vec gathered(self, Py_ssize_t k, const int32_t* columns, Py_ssize_t left) noexcept nogil:
        """Class k's counts of the next columns, and zeros past those that are left."""
        cdef double[LANES] lanes
        cdef const double* counts = self.counts + k * self.width
        cdef int i
        for i in range(LANES):
            lanes[i] = counts[columns[i]] if i < left else 0
        return v_load(lanes)


cdef inline vec times(vec x, vec logs) noexcept nogil:
    """Where x is 0, a log that is NaN does not matter."""
    return v_keep(positive(x), v_mul(x, logs))


@cython.final
cdef class LiveMultinomial(LiveCounts):
    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        cdef Py_ssize_t k, v, e
        cdef vec unit, shares, total
        for k in range(self.n_classes):
            unit, total = v_set(1 / (self.totals[k] + self.alpha * self.width)), v_set(0)
            for v in range(ceil_div(cells.count, LANES)):
                e = v * LANES
                shares = v_mul(v_add(self.gathered(k, cells.columns + e, cells.count - e), v_set(self.alpha)), unit)
                total = v_add(total, times(load_some(cells.values + e, cells.count - e), log_or_nan(shares)))
            scores[k] += sum_of_lanes(total)
        if not self.readable(cells):
            scores[0] = NAN


@cython.final
cdef class LiveComplement(LiveCounts):
    cdef double* sums           # of a row's logs, for each class
    cdef double* others         # a vector for each class
    cdef double* log_sums       # with `norm`, each class's sum over all features of log(others + alpha)
    cdef bint norm

    def __cinit__(self, term, context, counts, double alpha, cnp.ndarray log_sums):
        self.sums, self.log_sums, self.others = self.spare, self.spare + self.n_classes, self.spare + 2 * self.n_classes
        self.norm = log_sums is not None
        if self.norm:
            memcpy(self.log_sums, doubles(log_sums, self.n_classes), 8 * self.n_classes)

    cdef inline void find_others(self, const int32_t* columns, Py_ssize_t left) noexcept nogil:
        """For each class, alpha plus the other classes' counts. From both ends: a subtraction would cancel."""
        cdef vec own, before = v_set(self.alpha), after = v_set(0)
        cdef Py_ssize_t k
        for k in range(self.n_classes):
            v_store(self.others + k * LANES, before)
            before = v_add(before, self.gathered(k, columns, left))
        for k in range(self.n_classes - 1, -1, -1):
            own = self.gathered(k, columns, left)
            v_store(self.others + k * LANES, v_add(v_load(self.others + k * LANES), after))
            after = v_add(after, own)

    cdef void count_logs(self, const Row* cells, double sign) noexcept nogil:
        cdef Py_ssize_t k, v, e
        cdef vec x, logs
        for v in range(ceil_div(cells.count, LANES)):
            e = v * LANES
            x = load_some(cells.values + e, cells.count - e)
            self.find_others(cells.columns + e, cells.count - e)
            for k in range(self.n_classes):
                logs = log_or_nan(v_load(self.others + k * LANES))
                self.log_sums[k] += sign * sum_of_lanes(v_keep(positive(x), logs))

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        if self.norm:
            self.count_logs(cells, -1)
        LiveCounts.commit(self, cells, change)
        if self.norm:
            self.count_logs(cells, 1)

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        cdef Py_ssize_t k, c, v, e
        cdef double length = 0, log_total, total
        cdef vec x
        memset(self.sums, 0, 8 * self.n_classes)
        for v in range(ceil_div(cells.count, LANES)):
            e = v * LANES
            x = load_some(cells.values + e, cells.count - e)
            length += sum_of_lanes(x)
            self.find_others(cells.columns + e, cells.count - e)
            for k in range(self.n_classes):
                self.sums[k] += sum_of_lanes(times(x, log_or_nan(v_load(self.others + k * LANES))))
        for k in range(self.n_classes):
            total = self.alpha * self.width
            for c in range(self.n_classes):
                total += self.totals[c] if c != k else 0
            log_total = log(total)
            total = self.log_sums[k] - self.width * log_total if self.norm and self.width > 1 else -1
            scores[k] += (self.sums[k] - length * log_total) / total
        if not self.readable(cells):
            scores[0] = NAN


@cython.final
cdef class LiveBernoulli(LiveCounts):
    """Every absent feature counts too. Those that no row has had are all alike, so only the others are visited."""

    cdef cnp.ndarray used       # their columns, in no order
    cdef cnp.ndarray is_used
    cdef Py_ssize_t n_used
    cdef double* blanks         # each class's score for a row of zeros

    def __cinit__(self, term, context, counts, double alpha):
        cdef Py_ssize_t k
        self.is_used, self.used = counts.values.any(axis=0), new_vector(self.width, cnp.NPY_INT32)
        self.n_used, self.blanks = self.is_used.sum(), self.spare
        self.used[:self.n_used] = self.is_used.nonzero()[0]
        for k in range(self.n_classes):
            self.score_blank(k, self.weight[k])

    cdef inline vec zeros_of(self, vec ones, double weight) noexcept nogil:
        return v_add(v_max(v_set(0), v_sub(v_set(weight), ones)), v_set(self.alpha))

    cdef void score_blank(self, Py_ssize_t k, double weight) noexcept nogil:
        cdef const int32_t* used = <const int32_t*>cnp.PyArray_DATA(self.used)
        cdef vec zeros, total = v_set(0), unit = v_set(1 / (weight + 2 * self.alpha))
        cdef Py_ssize_t v, n_vectors = ceil_div(self.n_used, LANES)
        for v in range(n_vectors):
            zeros = self.zeros_of(self.gathered(k, used + v * LANES, self.n_used - v * LANES), weight)
            total = v_add(total, log_or_nan(v_mul(zeros, unit)))
        cdef double unused = (self.width - n_vectors * LANES) * log1p(-self.alpha / (weight + 2 * self.alpha))
        self.blanks[k] = sum_of_lanes(total) + unused

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        """No count may end above its class's weight."""
        cdef const int32_t* used = <const int32_t*>cnp.PyArray_DATA(self.used)
        cdef const double* counts = self.counts + change.k * self.width
        cdef double most = change.left + RESIDUE * change.peak
        cdef Py_ssize_t e, above = 0
        if change.weight < 0:
            for e in range(self.n_used):
                above += counts[used[e]] > most
            for e in range(cells.count):
                above += (self.count_after(cells, e, change) > most) - (counts[cells.columns[e]] > most)
        return above == 0 and LiveCounts.admits(self, cells, change)

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        cdef uint8_t* is_used = <uint8_t*>cnp.PyArray_DATA(self.is_used)
        cdef Py_ssize_t e
        LiveCounts.commit(self, cells, change)
        for e in range(cells.count):
            if not is_used[cells.columns[e]]:
                (<int32_t*>cnp.PyArray_DATA(self.used))[self.n_used] = cells.columns[e]
                is_used[cells.columns[e]], self.n_used = True, self.n_used + 1
        self.score_blank(change.k, change.left)

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        cdef Py_ssize_t k, v, e
        cdef vec ones, odds, total
        for k in range(self.n_classes):
            total = v_set(0)
            for v in range(ceil_div(cells.count, LANES)):
                e = v * LANES
                ones = self.gathered(k, cells.columns + e, cells.count - e)
                odds = v_div(v_add(ones, v_set(self.alpha)), self.zeros_of(ones, self.weight[k]))
                total = v_add(total, times(load_some(cells.values + e, cells.count - e), log_or_nan(odds)))
            scores[k] += sum_of_lanes(total) + self.blanks[k]
        if not self.readable(cells):
            scores[0] = NAN


@cython.final
cdef class LiveLevels(LiveTerm):
    """Changes its columns of a `CategoryCounts` in place. It declines a row that would add a level or remove one."""

    cdef object owner
    cdef double* counts
    cdef Py_ssize_t n_levels    # in all the model's columns
    cdef double* starts         # of each column's run
    cdef double* sizes
    cdef double* totals         # n_classes x pitch
    cdef double alpha

    def __cinit__(self, term, context, categories, double alpha):
        cdef Py_ssize_t k, j, level
        self.owner, self.alpha, self.n_levels = categories.values, alpha, categories.starts[-1]
        self.size = self.n_classes * self.n_levels
        self.counts, self.starts = doubles(self.owner, self.size), self.reserve((2 + self.n_classes) * self.pitch)
        self.sizes, self.totals = self.starts + self.pitch, self.starts + 2 * self.pitch
        for j in range(self.width):
            self.starts[j], self.sizes[j] = categories.starts[self.column(j)], categories.sizes[self.column(j)]
            for k in range(self.n_classes):
                for level in range(<Py_ssize_t>self.sizes[j]):
                    self.totals[k * self.pitch + j] += self.count_of(k, j, level)[0]

    cdef inline double* count_of(self, Py_ssize_t k, Py_ssize_t j, double x) noexcept nogil:
        return self.counts + k * self.n_levels + <Py_ssize_t>self.starts[j] + <Py_ssize_t>x

    cdef inline double count_after(self, Py_ssize_t j, double x, Change change) noexcept nogil:
        return changed_sum(self.count_of(change.k, j, x)[0], change.weight, 0, change.peak, change.total)

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        cdef Py_ssize_t j, k
        cdef double x, count
        for j in range(self.width):
            x = cells.values[j]
            if x != x and self.gaps:
                continue
            count = self.count_after(j, x, change) if 0 <= x < self.sizes[j] else NAN
            if count == 0:
                for k in range(self.n_classes):
                    count += self.count_of(k, j, x)[0] if k != change.k else 0
            if not count > 0 or self.totals[change.k * self.pitch + j] + change.weight < -TOLERANCE * change.weight:
                return False
        return True

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.width):
            if cells.values[j] == cells.values[j]:
                self.count_of(change.k, j, cells.values[j])[0] = self.count_after(j, cells.values[j], change)
                self.totals[change.k * self.pitch + j] += change.weight

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        cdef Py_ssize_t[LANES] places
        cdef double[LANES] known, counts
        cdef Py_ssize_t k, v, i, j
        cdef vec weights, extra, shares
        cdef double x
        for v in range(self.pitch // LANES):
            j = v * LANES
            for i in range(LANES):
                x = cells.values[j + i] if j + i < self.width else 0
                known[i] = 0 <= x < self.sizes[j + i]
                places[i] = self.count_of(0, j + i, x) - self.counts if known[i] else 0
                if not (0 <= x <= DBL_MAX or x != x and self.gaps):
                    scores[0] = NAN
            weights = v_mul(v_load(known), self.column_weights(j))
            extra = v_mul(v_load(self.sizes + j), v_set(self.alpha))
            for k in range(self.n_classes):
                for i in range(LANES):
                    counts[i] = self.counts[k * self.n_levels + places[i]] if known[i] else 0
                shares = v_div(v_add(v_load(counts), v_set(self.alpha)),
                               v_add(v_load(self.totals + k * self.pitch + j), extra))
                scores[k] += sum_of_lanes(times(weights, log_or_nan(shares)))
