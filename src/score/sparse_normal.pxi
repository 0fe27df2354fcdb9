# The normal form on sparse rows: the score of a row of zeros, corrected for each stored entry.
#
# That cancels digits where zero is many deviations from a class's mean, as with timestamps. Those "far" columns
# are left out of the zero row and scored directly. They are few: a column is far only if mostly stored.

cdef enum:
    ENTRIES_AHEAD = 6   # a stored entry's parameters are prefetched this many entries early

cdef double FAR_ZERO = 1024     # zero's squared term, past which a column is far


cdef inline void prefetch_entry(const double* entry, Py_ssize_t size) noexcept nogil:
    """The start of a column's parameters. The hardware follows a longer run by itself."""
    prefetch_bytes(<uintptr_t>entry, min(8 * size, <Py_ssize_t>(8 * LINE)))


@cython.final
cdef class SparseNormalTerm(Squares):
    cdef double* table      # features x groups x depth: a stored entry reads one run of memory
    cdef Py_ssize_t pitch
    cdef int32_t* far       # ascending, and ended by the width
    cdef uint8_t* is_far

    def __cinit__(self, term, context, NormalTerm dense not None):
        cdef Py_ssize_t j, k, group, n_far = 0, width = self.width, depth = depth_of(self.gaps)
        cdef const double* cell
        if dense.width != width or dense.n_classes != self.n_classes or dense.gaps != self.gaps:
            raise ValueError("expected the same term, for dense rows")
        self.row_work, self.pitch = width * (4.0 + self.padded), self.padded // GROUP * depth
        self.table = self.reserve(width * self.pitch + width + 1)
        self.far = <int32_t*>(self.table + width * self.pitch)
        self.is_far = <uint8_t*>(self.far + width + 1)
        memcpy(self.constants, dense.constants, 8 * self.padded)
        for j in range(width):
            for group in range(self.padded // GROUP):
                memcpy(self.cell(group * GROUP, j), dense.cell(group * GROUP, j), 8 * depth)
            for k in range(self.n_classes):
                self.is_far[j] |= not (self.cell(k, j)[CENTRE] * self.cell(k, j)[SCALE]) ** 2 <= FAR_ZERO
            if self.is_far[j]:
                self.far[n_far] = <int32_t>j
                n_far += 1
                continue
            for k in range(self.n_classes):
                cell = self.cell(k, j)
                self.constants[k] -= (cell[CENTRE] * cell[SCALE]) ** 2 + (cell[LOG_DEVIATION] if self.gaps else 0)
        self.far[n_far] = <int32_t>width

    cdef inline double* cell(self, Py_ssize_t k, Py_ssize_t j) noexcept nogil:
        return self.table + j * self.pitch + k // GROUP * depth_of(self.gaps) + k % GROUP

    cdef inline void add_column(self, Py_ssize_t j, double x, bint replaces_zero, double* scores) noexcept nogil:
        cdef Py_ssize_t v
        cdef const double* p
        cdef vec centre, scale, log_deviation, term
        for v in range(ceil_div(self.n_classes, LANES)):
            p = self.cell(v * LANES, j)
            centre, scale = v_load(p + CENTRE), v_load(p + SCALE)
            log_deviation = v_load(p + LOG_DEVIATION) if self.gaps else v_set(0)
            term = add_square(v_set(0), v_set(x), centre, scale, log_deviation, self.gaps)
            if replaces_zero:
                term = v_sub(term, add_square(v_set(0), v_set(0), centre, scale, log_deviation, self.gaps))
            v_store(scores + v * LANES, v_sub(v_load(scores + v * LANES), term))

    cdef inline double stored(self, const Row* row, Py_ssize_t j, Py_ssize_t* entry) noexcept nogil:
        """The row's value in column j. `entry` remembers the place, for ascending j."""
        while entry[0] < row.count and row.columns[entry[0]] < j:
            entry[0] += 1
        return row.values[entry[0]] if entry[0] < row.count and row.columns[entry[0]] == j else 0

    cdef void add_row(self, const Row* row, double* scores) noexcept nogil:
        cdef Py_ssize_t e, entry = 0
        cdef const int32_t* far = self.far
        for e in range(-ENTRIES_AHEAD, row.count):
            if e + ENTRIES_AHEAD < row.count:
                prefetch_entry(self.cell(0, row.columns[e + ENTRIES_AHEAD]), self.pitch)
            if e >= 0 and not self.is_far[row.columns[e]]:
                self.add_column(row.columns[e], row.values[e], True, scores)
        while far[0] < self.width:
            self.add_column(far[0], self.stored(row, far[0], &entry), False, scores)
            far += 1

    cdef inline double loss(self, Py_ssize_t j, double x, Py_ssize_t k, Py_ssize_t rival) noexcept nogil:
        return loss(x, self.cell(k, j), self.cell(rival, j), self.gaps)

    cdef double lead(self, const Row* row, Py_ssize_t k, Py_ssize_t rival) noexcept nogil:
        cdef Balance balance = Balance(0, 0)
        cdef Py_ssize_t e, j, entry = 0
        cdef const int32_t* far = self.far
        for e in range(row.count):
            j = row.columns[e]
            if not self.is_far[j]:
                weigh(&balance, self.loss(j, row.values[e], k, rival) - self.loss(j, 0, k, rival))
        while far[0] < self.width:
            weigh(&balance, self.loss(far[0], self.stored(row, far[0], &entry), k, rival))
            far += 1
        return balance.gains - balance.losses
