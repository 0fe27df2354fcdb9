# Lookup between two knots: kernel densities.

cdef enum:
    STEPS = 4   # knots in a bandwidth, where they are evenly spaced
    REACH = 4   # bandends from a kernel's centre to where it is cut off
    GUIDES_PER_KNOT = 2     # so that where knots are about evenly spaced, no more than one lies between two guides
    MOST_SCREENED = 100000  # columns

cdef double GRID_LIMIT = 2.0 ** 40  # steps from the origin: further out, evenly spaced knots would not be exact
KNOT_STEPS, KERNEL_REACH, FURTHEST_KNOT = STEPS, REACH, GRID_LIMIT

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


cdef inline int32_t advanced(const double* knots, int32_t interval, int32_t stride, int32_t last,
                             double position) noexcept nogil:
    cdef int32_t further = min(interval + stride, last)
    return interval + (further - interval) * (knots[further] <= position)


cdef void lay_guides(Axis* axis, const double* knots, int32_t first, Py_ssize_t n_guides) noexcept nogil:
    cdef int32_t start, interval = first
    cdef Py_ssize_t guide
    axis.scale, axis.stride = min((n_guides - 1) / (axis.high - axis.low), DBL_MAX), 1
    for guide in range(n_guides):
        axis.guides[guide] = start = interval
        while interval < axis.last and guide_before(axis, knots[interval + 1]) <= guide:
            interval += 1
        while 2 * axis.stride <= interval - start:
            axis.stride *= 2


@cython.final
cdef class KnotTerm(LookupTerm):
    """Entries are interpolated between each column's sizes[j] ascending `knots`, and held beyond the outermost."""

    cdef double* knots      # one for each entry
    cdef Axis* axes
    cdef int32_t* guides

    def __cinit__(self, term, context, entries, sizes, cnp.ndarray knots, cnp.ndarray origins, cnp.ndarray steps):
        cdef Py_ssize_t j, e, size, n = self.starts[self.width]
        cdef const double* positions = doubles(knots, n)
        cdef list per_interval = term.per_interval.tolist()
        cdef Axis* axis
        self.knots = <double*>zeroed(8 * (FIRST_ENTRY + n))
        memcpy(self.knots + <Py_ssize_t>FIRST_ENTRY, positions, 8 * n)
        self.axes = <Axis*>zeroed(self.width * sizeof(Axis))
        self.guides = <int32_t*>zeroed(GUIDES_PER_KNOT * n * sizeof(int32_t))
        for j in range(self.width):
            size, axis = self.starts[j + 1] - self.starts[j], self.axes + j
            if size < 2:
                continue
            for e in range(self.starts[j], self.starts[j + 1] - 1):
                if not DBL_MIN <= positions[e + 1] - positions[e] <= DBL_MAX / size:
                    raise ValueError("expected ascending knots")
            axis.origin, axis.step = doubles(origins, self.width)[j], doubles(steps, self.width)[j]
            axis.low, axis.high = positions[self.starts[j]], positions[self.starts[j + 1] - 1]
            axis.last, axis.per_interval = <int32_t>(FIRST_ENTRY + self.starts[j + 1] - 2), per_interval[j]
            axis.guides = self.guides + GUIDES_PER_KNOT * self.starts[j]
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
        cdef const double* knot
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
                    knot = self.knots + places[at]
                    cells[at] = (position - knot[0]) / (knot[1] - knot[0])
                else:
                    places[at], cells[at] = self.unmatched(cells[at]), 0

    cdef inline bint locate_run(self, Axis axis, Py_ssize_t n, double* cells, int32_t* places) noexcept nogil:
        """Each step for all the cells in turn, so that their loads overlap. False leaves a run with a gap as it was."""
        cdef double[TILE] positions, ends
        cdef const double* knots = self.knots
        cdef Py_ssize_t i, unusual = 0
        cdef int32_t stride = axis.stride
        for i in range(n):
            unusual += not fabs(cells[i]) <= DBL_MAX
            positions[i] = position_on(&axis, cells[i])
            places[i] = guide_before(&axis, positions[i])
        if unusual:
            return False
        for i in range(n):
            places[i] = axis.guides[places[i]]
        while stride:
            for i in range(n):
                places[i] = advanced(knots, places[i], stride, axis.last, positions[i])
            stride //= 2
        for i in range(n):
            cells[i], ends[i] = knots[places[i]], knots[places[i] + 1]
        for i in range(n):
            cells[i] = (positions[i] - cells[i]) / (ends[i] - cells[i])
        return True

    cdef Screen screen(self, const double* offsets, Rows rows):
        """Only for enough cells to repay narrowing the table, and for few enough columns that its bound holds."""
        if self.joint or rows.cells < self.starts[self.width] * self.n_classes or self.width > MOST_SCREENED:
            return None
        cdef KnotScreen screen = KnotScreen()
        screen.prepare(self, offsets)
        return screen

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
        cdef const double* knot = self.knots + self.interval(axis, position_on(axis, x))
        cdef double beyond, measure = 0, width = knot[1] - knot[0], position = (x - axis.origin) / axis.step
        if axis.per_interval:
            measure = -log(width * axis.step)
            beyond = min(fabs(position - position_on(axis, x)) / width, GRID_LIMIT)
        else:  # an interval of more than one step is an empty stretch
            position = max(-GRID_LIMIT, min(position, GRID_LIMIT))
            beyond = min(fabs(position - knot[0]), fabs(position - knot[1]))
            if width == 1 and knot[0] <= position <= knot[1]:
                beyond = 0
        beyond /= <double>STEPS
        return measure - beyond * (<double>REACH + beyond / 2)


@cython.final
cdef class KnotScreen(Screen):
    """Scores in float32, whose table takes under half the cache. docs/method.md derives the bound."""

    cdef KnotTerm term
    cdef float* offsets
    cdef float* table       # the entries less their largest, with no padding between them
    cdef float ratio, margin    # the runner-up's score * ratio must be below the winner's - margin

    cdef int prepare(self, KnotTerm term, const double* offsets) except -1:
        cdef Py_ssize_t j, e, k, n_classes = term.n_classes
        cdef double top, spread, spreads = 0
        self.term = term
        self.offsets = <float*>zeroed(4 * ((1 + FIRST_ENTRY + term.starts[term.width]) * n_classes + FLANES))
        self.table = self.offsets + n_classes
        for k in range(n_classes):
            self.offsets[k] = <float>offsets[k]
            self.table[REFUSED * n_classes + k] = NAN
        for j in range(term.width):
            spread = 0
            for e in range(FIRST_ENTRY + term.starts[j], FIRST_ENTRY + term.starts[j + 1]):
                top = -INFINITY
                for k in range(n_classes):
                    top = max(top, term.table[e * term.padded + k])
                for k in range(n_classes):
                    self.table[e * n_classes + k] = <float>(term.table[e * term.padded + k] - top)
                    spread = max(spread, top - term.table[e * term.padded + k])
            spreads += spread + 1
        self.ratio = <float>(1 - 3 * (term.width + 2) * UNIT_ROUNDOFF)
        self.margin = <float>(16 * UNIT_ROUNDOFF * spreads)
        return 0

    def __dealloc__(self):
        free(self.offsets)

    cdef uint64_t winners(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work, double* out) noexcept nogil:
        cdef Py_ssize_t i, panel, v, width, n_classes = self.term.n_classes, pitch = round_up(n_classes, FLANES)
        cdef int32_t* places = <int32_t*>work.stage
        cdef float* shares = <float*>(places + PANEL * TILE)
        cdef float* scores = <float*>work.scores  # rows x pitch
        cdef uint64_t doubtful = 0
        cdef Ahead ahead = rows.ahead(first + n, n, n * ceil_div(self.term.width, PANEL) * (PANEL * 8 // LINE))
        for i in range(n):
            for v in range(pitch // FLANES):
                f_store(scores + i * pitch + v * FLANES, f_load(self.offsets + v * FLANES))
        for panel in range(ceil_div(self.term.width, PANEL)):
            width = min(<Py_ssize_t>PANEL, self.term.width - panel * PANEL)
            self.term.load_panel(rows, first, n, panel * PANEL, width, work.stage, work.panel)
            self.term.locate(panel * PANEL, width, n, TILE, work.panel, places)
            for i in range(width * TILE):
                shares[i] = <float>work.panel[i]
            for i in range(n):
                fetch(&ahead, PANEL * 8 // LINE)
                for v in range(pitch // FLANES):
                    self.add_row(places + i, shares + i, width, v * FLANES, scores + i * pitch)
        for i in range(n):
            doubtful |= <uint64_t>(not self.is_clear(scores + i * pitch, out + i)) << i
        return doubtful

    cdef inline void add_row(self, const int32_t* places, const float* shares, Py_ssize_t width, Py_ssize_t k,
                             float* scores) noexcept nogil:
        """For a vector of classes. Lanes past the last class read the next entry, and are never used."""
        cdef Py_ssize_t j, n_classes = self.term.n_classes
        cdef const float* entry
        cdef fvec low, rise, total = f_load(scores + k)
        for j in range(width):
            entry = self.table + places[j * TILE] * n_classes + k
            low = f_load(entry)
            rise = f_fma(low, f_set(-1), f_load(entry + n_classes))
            total = f_add(total, f_fma(f_set(shares[j * TILE]), rise, low))
        f_store(scores + k, total)

    cdef inline bint is_clear(self, const float* scores, double* winner) noexcept nogil:
        cdef Py_ssize_t k, best = 0
        cdef float top = scores[0], second = -INFINITY
        for k in range(1, self.term.n_classes):
            best += (k - best) * (scores[k] > top)
            second, top = max(second, min(top, scores[k])), max(top, scores[k])
        winner[0] = best
        return second * self.ratio < top - self.margin
