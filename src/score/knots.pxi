# Lookup between two knots: kernel densities.

cdef enum:
    STEPS = 4   # knots in a bandwidth
    REACH = 4   # bandwidths from a kernel's centre to where it is cut off

cdef double GRID_LIMIT = 2.0 ** 40  # steps from the origin: further out, knots would not be exact
KNOT_STEPS, KERNEL_REACH, FURTHEST_KNOT = STEPS, REACH, GRID_LIMIT


@cython.final
cdef class KnotTerm(LookupTerm):
    """Entries are interpolated between each column's sizes[j] `knots`, and held beyond the outermost.

    Knots are ascending whole numbers of steps from the column's origin. Empty stretches have none.
    """

    cdef object owned
    cdef Py_ssize_t* zeros      # the place of each column's knot 0
    cdef const double* knots
    cdef const double* origins
    cdef const double* steps

    def __cinit__(self, term, context, entries, sizes, cnp.ndarray knots, cnp.ndarray origins, cnp.ndarray steps):
        cdef Py_ssize_t j
        self.owned, self.knots = (knots, origins, steps), doubles(knots, self.starts[self.width])
        self.origins, self.steps = doubles(origins, self.width), doubles(steps, self.width)
        self.zeros = <Py_ssize_t*>zeroed(self.width * sizeof(Py_ssize_t))
        for j in range(self.width):
            self.zeros[j] = self.search(j, 0)
        self.interpolates, self.shares, self.weights = True, self.joint, term.column_weights
        self.row_work *= 2

    def __dealloc__(self):
        free(self.zeros)

    cdef inline bint counts(self, Py_ssize_t j, double x) noexcept nogil:
        return self.starts[j + 1] - self.starts[j] >= 2 and fabs(x) <= DBL_MAX

    cdef inline double position(self, Py_ssize_t j, double x) noexcept nogil:
        return max(-GRID_LIMIT, min((x - self.origins[j]) / self.steps[j], GRID_LIMIT))

    cdef inline Py_ssize_t search(self, Py_ssize_t j, double position) noexcept nogil:
        """The interval that holds a position, or the nearest."""
        cdef Py_ssize_t middle, low = self.starts[j], high = self.starts[j + 1] - 1
        while low + 1 < high:
            middle = (low + high) // 2
            low, high = (middle, high) if self.knots[middle] <= position else (low, middle)
        return low

    cdef inline Py_ssize_t interval(self, Py_ssize_t j, double position) noexcept nogil:
        cdef Py_ssize_t e = self.zeros[j] + <Py_ssize_t>floor(position)  # right, unless an empty stretch lies between
        if self.starts[j] <= e < self.starts[j + 1] - 1 and self.knots[e] <= position <= self.knots[e + 1]:
            return e
        return self.search(j, position)

    cdef void locate(self, Py_ssize_t col, Py_ssize_t width, Py_ssize_t n, Py_ssize_t pitch, double* cells,
                     int32_t* places) noexcept nogil:
        cdef Py_ssize_t i, j, e, at
        cdef double position
        for j in range(col, col + width):
            for i in range(n):
                at = (j - col) * pitch + i
                if not self.counts(j, cells[at]):
                    places[at], cells[at] = self.unmatched(cells[at]), 0
                    continue
                position = self.position(j, cells[at])
                e = self.interval(j, position)
                position = max(self.knots[e], min(position, self.knots[e + 1]))
                places[at] = <int32_t>(FIRST_ENTRY + e)
                cells[at] = (position - self.knots[e]) / (self.knots[e + 1] - self.knots[e])

    cdef double shared(self, const Row* row) noexcept nogil:
        """Away from the knots, every class's density falls as the nearest kernel does."""
        cdef const double* weights = <const double*>cnp.PyArray_DATA(self.weights)
        cdef Py_ssize_t j, e
        cdef double position, beyond, tails = 0
        for j in range(self.width):
            if self.counts(j, row.values[self.column(j)]):
                position = self.position(j, row.values[self.column(j)])
                e = self.interval(j, position)
                if not self.knots[e] <= position <= self.knots[e + 1] or self.knots[e + 1] - self.knots[e] > 1:
                    beyond = min(fabs(position - self.knots[e]), fabs(position - self.knots[e + 1])) / <double>STEPS
                    tails += weights[j] * beyond * (<double>REACH + beyond / 2)
        return -tails
