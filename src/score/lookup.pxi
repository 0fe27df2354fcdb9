# The lookup form: a table with an entry, of one value for each class, for each level or knot of each column.

cdef enum:
    SKIPPED = 0     # entries that every table starts with: zeros, and NaN. Each has a twin to interpolate towards.
    REFUSED = 2
    FIRST_ENTRY = 4


cdef inline vec sum_entries(const double* table, Py_ssize_t padded, const int32_t* places, const double* shares,
                            Py_ssize_t width, Py_ssize_t pitch) noexcept nogil:
    """One row's sum over a panel, for a vector of classes. `shares` are the next entries', or NULL."""
    cdef vec low, total = v_set(0)
    cdef const double* entry
    cdef Py_ssize_t j
    if shares == NULL:
        for j in range(width):
            total = v_add(total, v_load(table + places[j * pitch] * padded))
        return total
    for j in range(width):
        entry = table + places[j * pitch] * padded
        low = v_load(entry)
        total = v_add(total, v_fma(v_set(shares[j * pitch]), v_sub(v_load(entry + padded), low), low))
    return total


cdef class LookupTerm(Term):
    """`entries` is entries x classes, and column j has sizes[j] of them. A subclass finds a cell's."""

    cdef double* table
    cdef Py_ssize_t* starts
    cdef bint interpolates

    def __cinit__(self, term, context, cnp.ndarray entries, cnp.ndarray sizes, *_):
        self.starts = starts_of(sizes, self.width)
        self.table = self.reserve((FIRST_ENTRY + self.starts[self.width]) * self.padded)
        fill(self.table + REFUSED * self.padded, NAN, 2 * self.padded)
        self.copy_entries(entries, self.starts[self.width], self.table + FIRST_ENTRY * self.padded)
        self.row_work *= 2

    def __dealloc__(self):
        free(self.starts)

    cdef void locate(self, Py_ssize_t col, Py_ssize_t width, Py_ssize_t n, Py_ssize_t pitch, double* cells,
                     int32_t* places) noexcept nogil:
        """Find the entries of n cells in each of some columns. To interpolate, replace each cell by its share."""

    cdef inline int32_t unmatched(self, double x) noexcept nogil:
        return SKIPPED if fabs(x) <= DBL_MAX or (self.gaps and x != x) else REFUSED

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        cdef double[PANEL] values
        cdef int32_t[PANEL] places
        cdef const double* shares = &values[0] if self.interpolates else NULL
        cdef Py_ssize_t panel, v, width
        cdef vec total
        for panel in range(ceil_div(self.width, PANEL)):
            width = min(<Py_ssize_t>PANEL, self.width - panel * PANEL)
            memcpy(values, cells.values + panel * PANEL, 8 * width)
            self.locate(panel * PANEL, width, 1, 1, values, places)
            for v in range(ceil_div(self.n_classes, LANES)):
                total = sum_entries(self.table + v * LANES, self.padded, places, shares, width, 1)
                v_store(scores + v * LANES, v_add(v_load(scores + v * LANES), total))

    cdef void add_tile(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work, double* scores) noexcept nogil:
        cdef int32_t* places = <int32_t*>work.stage
        cdef Py_ssize_t panel, width, v, strip
        for panel in range(ceil_div(self.width, PANEL)):
            width = min(<Py_ssize_t>PANEL, self.width - panel * PANEL)
            self.load_panel(rows, first, n, panel * PANEL, width, work.stage, work.panel)
            self.locate(panel * PANEL, width, n, TILE, work.panel, places)
            for v in range(ceil_div(self.n_classes, LANES)):
                for strip in range(ceil_div(n, LANES)):
                    self.add_square(places, work.panel, width, strip * LANES, n, v * LANES, scores)

    cdef inline void add_square(self, const int32_t* places, const double* shares, Py_ssize_t width, Py_ssize_t row,
                                Py_ssize_t n, Py_ssize_t k, double* scores) noexcept nogil:
        """LANES rows and LANES classes: summed with classes in the lanes, and then turned."""
        cdef double[LANES * LANES] sums, turned
        cdef Py_ssize_t lane, i
        cdef double* out
        for lane in range(LANES):
            i = min(row + lane, n - 1)
            v_store(sums + lane * LANES, sum_entries(self.table + k, self.padded, places + i,
                                                     shares + i if self.interpolates else NULL, width, TILE))
        transpose_square(sums, LANES, turned, LANES)
        for lane in range(min(<Py_ssize_t>LANES, self.n_classes - k)):
            out = scores + (k + lane) * TILE + row
            v_store(out, v_add(v_load(out), v_load(turned + lane * LANES)))

    cdef void vote(self, Py_ssize_t col, Py_ssize_t width, const double* cells, double* scores) noexcept nogil:
        cdef double[PANEL] values
        cdef int32_t[PANEL] places
        cdef const double* table = self.table
        cdef bint interpolates = self.interpolates
        cdef Py_ssize_t v, j, padded = self.padded
        memcpy(values, cells, 8 * width)
        self.locate(col, width, 1, 1, values, places)
        for v in range(ceil_div(self.n_classes, LANES)):
            for j in range(width):
                v_store(scores + j * padded + v * LANES,
                        sum_entries(table + v * LANES, padded, places + j, values + j if interpolates else NULL, 1, 1))


@cython.final
cdef class LevelTerm(LookupTerm):
    """A cell is its level's code, with any fraction dropped. Codes that have no entry are skipped."""

    cdef void locate(self, Py_ssize_t col, Py_ssize_t width, Py_ssize_t n, Py_ssize_t pitch, double* cells,
                     int32_t* places) noexcept nogil:
        cdef Strays strays = Strays(SKIPPED, SKIPPED, REFUSED, SKIPPED if self.gaps else REFUSED)
        cdef Py_ssize_t j, start, size
        for j in range(width):
            start, size = FIRST_ENTRY + self.starts[col + j], self.starts[col + j + 1] - self.starts[col + j]
            locate_codes(cells + j * pitch, n, <int32_t>start, size, strays, places + j * pitch)
