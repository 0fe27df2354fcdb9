# Scores that are read from a table with one entry, of a value for each class, per category or knot.


cdef class TableScorer(Scorer):
    cdef void* memory
    cdef double* offsets
    cdef double* table

    def __dealloc__(self):
        free(self.memory)

    cdef int set_table(self, cnp.ndarray entries, Py_ssize_t n, cnp.ndarray offsets, bint joint) except -1:
        """`entries` is n x classes."""
        cdef const double* source = doubles(entries, n * self.n_classes)
        cdef Py_ssize_t e
        self.joint, self.memory = joint, zeroed(8 * (n + 1) * self.padded)
        self.offsets = on_line(self.memory)
        self.table = self.offsets + self.padded
        memcpy(self.offsets, doubles(offsets, self.n_classes), 8 * self.n_classes)
        for e in range(n):
            memcpy(self.entry(e), source + e * self.n_classes, 8 * self.n_classes)
        return 0

    cdef inline double* entry(self, Py_ssize_t e) noexcept nogil:
        return self.table + e * self.padded

    cdef inline void add_entry(self, const double* entry, double times, double* scores) noexcept nogil:
        cdef Py_ssize_t v
        for v in range(ceil_div(self.n_classes, LANES)):
            v_store(scores + v * LANES, v_fma(v_set(times), v_load(entry + v * LANES), v_load(scores + v * LANES)))


@cython.final
cdef class Categories(TableScorer):
    """Feature j has sizes[j] entries. Higher codes are skipped, and so is a feature with none."""

    cdef Py_ssize_t* starts
    cdef bint gaps

    def __cinit__(self, cnp.ndarray entries, cnp.ndarray offsets, cnp.ndarray sizes, bint gaps, bint joint):
        self.set_shape(len(offsets), len(sizes))
        self.starts, self.gaps = starts_of(sizes, self.n_features), gaps
        self.set_table(entries, self.starts[self.n_features], offsets, joint)
        self.row_work *= 2

    def __dealloc__(self):
        free(self.starts)

    cdef void score_row(self, const Row* row, double* scores) noexcept nogil:
        cdef Py_ssize_t j, size
        cdef double x
        memcpy(scores, self.offsets, 8 * self.padded)
        for j in range(self.n_features):
            x, size = row.values[j], self.starts[j + 1] - self.starts[j]
            if -1 < x < size and size:
                self.add_entry(self.entry(self.starts[j] + <Py_ssize_t>x), 1, scores)
            elif size and not is_code(x, self.gaps):
                scores[0] = NAN


cdef enum:
    STEPS = 4   # knots in a bandwidth
    REACH = 4   # bandwidths from a kernel's centre to where it is cut off

cdef double GRID_LIMIT = 2.0 ** 40  # steps from the origin: further out, knots would not be exact
KNOT_STEPS, KERNEL_REACH, FURTHEST_KNOT = STEPS, REACH, GRID_LIMIT


@cython.final
cdef class Densities(TableScorer):
    """Log densities, interpolated between each feature's sizes[j] `knots`, and held beyond the outermost.

    Knots are ascending whole numbers of steps from the feature's origin. Empty stretches have none.
    """

    cdef object owned
    cdef Py_ssize_t* starts
    cdef Py_ssize_t* zeros      # the place of each feature's knot 0
    cdef const double* knots
    cdef const double* origins
    cdef const double* steps
    cdef bint gaps

    def __cinit__(self, cnp.ndarray entries, cnp.ndarray offsets, cnp.ndarray sizes, cnp.ndarray knots,
                  cnp.ndarray origins, cnp.ndarray steps, bint gaps, bint joint):
        cdef Py_ssize_t j, width = len(sizes)
        self.set_shape(len(offsets), width)
        self.starts, self.gaps, self.owned = starts_of(sizes, width), gaps, (knots, origins, steps)
        self.set_table(entries, self.starts[width], offsets, joint)
        self.knots = doubles(knots, self.starts[width])
        self.origins, self.steps = doubles(origins, width), doubles(steps, width)
        self.zeros = <Py_ssize_t*>zeroed(width * sizeof(Py_ssize_t))
        for j in range(width):
            self.zeros[j] = self.search(j, 0)
        self.row_work *= 5

    def __dealloc__(self):
        free(self.starts)
        free(self.zeros)

    cdef inline Py_ssize_t search(self, Py_ssize_t j, double t) noexcept nogil:
        """The interval that holds t, or the nearest."""
        cdef Py_ssize_t middle, low = self.starts[j], high = self.starts[j + 1] - 1
        while low + 1 < high:
            middle = (low + high) // 2
            low, high = (middle, high) if self.knots[middle] <= t else (low, middle)
        return low

    cdef void score_row(self, const Row* row, double* scores) noexcept nogil:
        cdef Py_ssize_t j, k, e
        cdef double t, within, share, beyond, tails = 0
        memcpy(scores, self.offsets, 8 * self.padded)
        for j in range(self.n_features):
            if self.starts[j + 1] - self.starts[j] < 2 or not fabs(row.values[j]) <= DBL_MAX:
                tails += 0 if acceptable(row.values + j, 1, self.gaps) else NAN
                continue
            t = max(-GRID_LIMIT, min((row.values[j] - self.origins[j]) / self.steps[j], GRID_LIMIT))
            e = self.zeros[j] + <Py_ssize_t>floor(t)  # right, unless an empty stretch lies between
            if not (self.starts[j] <= e < self.starts[j + 1] - 1 and self.knots[e] <= t <= self.knots[e + 1]):
                e = self.search(j, t)
            within = max(self.knots[e], min(t, self.knots[e + 1]))
            share = (within - self.knots[e]) / (self.knots[e + 1] - self.knots[e])
            self.add_entry(self.entry(e), 1 - share, scores)
            self.add_entry(self.entry(e + 1), share, scores)
            if self.joint and (within != t or self.knots[e + 1] - self.knots[e] > 1):
                beyond = min(fabs(t - self.knots[e]), fabs(t - self.knots[e + 1])) / <double>STEPS
                tails += beyond * (<double>REACH + beyond / 2)  # every class falls away as the nearest kernel does
        for k in range(self.n_classes if tails else 0):
            scores[k] -= tails


@cython.final
cdef class Given(Scorer):
    """For rows that are scores already."""

    def __cinit__(self, Py_ssize_t n_classes, bint joint):
        self.set_shape(n_classes, n_classes)
        self.takes_rows, self.joint, self.row_work = False, joint, 3 * n_classes

    cdef void score_row(self, const Row* row, double* scores) noexcept nogil:
        memcpy(scores, row.values, 8 * self.n_classes)
