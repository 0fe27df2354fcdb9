# Lookup between two knots: kernel densities.

cdef enum:
    STEPS = 4   # knots in a bandwidth, where they are evenly spaced
    REACH = 4   # bandwidths from a kernel's centre to where it is cut off
    GUIDES_PER_KNOT = 2     # so that where knots are about evenly spaced, no more than one lies between two guides

cdef double GRID_LIMIT = 2.0 ** 40  # steps from the origin: further out, evenly spaced knots would not be exact
KNOT_STEPS, KERNEL_REACH, FURTHEST_KNOT = STEPS, REACH, GRID_LIMIT

cdef struct Knot:
    double position
    double sharpness    # 1 / the distance to the next

cdef struct Axis:       # how one column's values find their intervals, which are numbered as their first entries are
    double origin
    double step
    double low          # positions are held between this and the next
    double high
    double scale        # guides in a unit of position
    int32_t* guides     # evenly spaced: the first interval that can hold a position between each and the next
    int32_t stride      # a power of two: the first of the halving steps from there
    int32_t last        # interval; 0 if the column has no knots
    bint per_interval


cdef inline double position_on(const Axis* axis, double x) noexcept nogil:
    """NaN is held at the low end."""
    cdef double position = (x - axis.origin) / axis.step
    position = position if position > axis.low else axis.low
    return position if position < axis.high else axis.high


cdef inline int32_t guide_before(const Axis* axis, double position) noexcept nogil:
    return <int32_t>((position - axis.low) * axis.scale)


cdef inline int32_t advanced(const Knot* knots, int32_t interval, int32_t stride, int32_t last,
                             double position) noexcept nogil:
    cdef int32_t further = min(interval + stride, last)
    return interval + (further - interval) * (knots[further].position <= position)


cdef void lay_guides(Axis* axis, const Knot* knots, int32_t first, Py_ssize_t n_guides) noexcept nogil:
    cdef int32_t start, interval = first
    cdef Py_ssize_t guide
    axis.scale, axis.stride = min((n_guides - 1) / (axis.high - axis.low), DBL_MAX), 1
    for guide in range(n_guides):
        axis.guides[guide] = start = interval
        while interval < axis.last and guide_before(axis, knots[interval + 1].position) <= guide:
            interval += 1
        while 2 * axis.stride <= interval - start:
            axis.stride *= 2


@cython.final
cdef class KnotTerm(LookupTerm):
    """Entries are interpolated between each column's sizes[j] ascending `knots`, and held beyond the outermost."""

    cdef Knot* knots        # one for each entry
    cdef Axis* axes
    cdef int32_t* guides

    def __cinit__(self, term, context, entries, sizes, cnp.ndarray knots, cnp.ndarray origins, cnp.ndarray steps):
        cdef Py_ssize_t j, e, size, n = self.starts[self.width]
        cdef const double* positions = doubles(knots, n)
        cdef list per_interval = term.per_interval.tolist()
        cdef Axis* axis
        self.knots = <Knot*>zeroed((FIRST_ENTRY + n) * sizeof(Knot))
        self.axes = <Axis*>zeroed(self.width * sizeof(Axis))
        self.guides = <int32_t*>zeroed(GUIDES_PER_KNOT * n * sizeof(int32_t))
        for j in range(self.width):
            size, axis = self.starts[j + 1] - self.starts[j], self.axes + j
            if size < 2:
                continue
            for e in range(self.starts[j], self.starts[j + 1] - 1):
                if not DBL_MIN <= positions[e + 1] - positions[e] <= DBL_MAX / size:
                    raise ValueError("expected ascending knots")
                self.knots[FIRST_ENTRY + e] = Knot(positions[e], 1 / (positions[e + 1] - positions[e]))
            axis.origin, axis.step = doubles(origins, self.width)[j], doubles(steps, self.width)[j]
            axis.low, axis.high = positions[self.starts[j]], positions[self.starts[j + 1] - 1]
            axis.last, axis.per_interval = <int32_t>(FIRST_ENTRY + self.starts[j + 1] - 2), per_interval[j]
            axis.guides = self.guides + GUIDES_PER_KNOT * self.starts[j]
            self.knots[axis.last + 1].position = axis.high
            if not axis.per_interval:
                axis.low, axis.high = max(axis.low, -GRID_LIMIT), min(axis.high, GRID_LIMIT)
            lay_guides(axis, self.knots, <int32_t>(FIRST_ENTRY + self.starts[j]), GUIDES_PER_KNOT * size)
        self.interpolates, self.shares, self.weights = True, self.joint, term.column_weights
        self.row_work *= 2

    def __dealloc__(self):
        free(self.knots)
        free(self.axes)
        free(self.guides)

    cdef inline int32_t interval(self, const Axis* axis, double position) noexcept nogil:
        cdef int32_t stride = axis.stride, interval = axis.guides[guide_before(axis, position)]
        while stride:
            interval, stride = advanced(self.knots, interval, stride, axis.last, position), stride // 2
        return interval

    cdef void locate(self, Py_ssize_t col, Py_ssize_t width, Py_ssize_t n, Py_ssize_t pitch, double* cells,
                     int32_t* places) noexcept nogil:
        cdef Py_ssize_t j, at
        cdef const Axis* axis
        cdef double position
        for j in range(width):
            axis = self.axes + col + j
            if n > FEW_ROWS and axis.last and self.locate_run(axis[0], n, cells + j * pitch, places + j * pitch):
                continue
            for at in range(j * pitch, j * pitch + n):
                if axis.last and fabs(cells[at]) <= DBL_MAX:
                    position = position_on(axis, cells[at])
                    places[at] = self.interval(axis, position)
                    cells[at] = (position - self.knots[places[at]].position) * self.knots[places[at]].sharpness
                else:
                    places[at], cells[at] = self.unmatched(cells[at]), 0

    cdef inline bint locate_run(self, Axis axis, Py_ssize_t n, double* cells, int32_t* places) noexcept nogil:
        """Each step for all the cells in turn, so that their loads overlap. False leaves a run with a gap as it was."""
        cdef double[TILE] positions
        cdef const Knot* knots = self.knots
        cdef Py_ssize_t i, unusual = 0
        cdef int32_t place, stride = axis.stride
        for i in range(n):
            unusual += not fabs(cells[i]) <= DBL_MAX
            positions[i] = position_on(&axis, cells[i])
            places[i] = guide_before(&axis, positions[i])
        if unusual:
            return False
        for i in range(n):
            places[i] = axis.guides[places[i]]
        while stride > 1:
            for i in range(n):
                places[i] = advanced(knots, places[i], stride, axis.last, positions[i])
            stride //= 2
        for i in range(n):
            places[i] = place = advanced(knots, places[i], 1, axis.last, positions[i])
            cells[i] = (positions[i] - knots[place].position) * knots[place].sharpness
        return True

    cdef double shared(self, const Row* row) noexcept nogil:
        cdef const double* weights = <const double*>cnp.PyArray_DATA(self.weights)
        cdef Py_ssize_t j
        cdef double total = 0
        for j in range(self.width):
            if self.axes[j].last and fabs(row.values[self.column(j)]) <= DBL_MAX:
                total += weights[j] * self.shared_by(self.axes + j, row.values[self.column(j)])
        return total

    cdef inline double shared_by(self, const Axis* axis, double x) noexcept nogil:
        """Away from the knots, every class's density falls as the nearest kernel does."""
        cdef const Knot* knot = self.knots + self.interval(axis, position_on(axis, x))
        cdef double beyond, measure = 0, position = (x - axis.origin) / axis.step
        if axis.per_interval:
            measure = log(knot.sharpness / axis.step)
            beyond = min(fabs(position - position_on(axis, x)) * knot.sharpness, GRID_LIMIT)
        else:  # an interval of more than one step is an empty stretch
            position = max(-GRID_LIMIT, min(position, GRID_LIMIT))
            beyond = min(fabs(position - knot[0].position), fabs(position - knot[1].position))
            if knot.sharpness == 1 and knot[0].position <= position <= knot[1].position:
                beyond = 0
        beyond /= <double>STEPS
        return measure - beyond * (<double>REACH + beyond / 2)
