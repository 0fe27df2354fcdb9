# The lookup form: a table with an entry, of one value for each class, for each category or knot of each column.

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, NAN, fabs, log
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

from cgnb._runtime cimport loops
from cgnb._runtime.layouts cimport UNIT_ROUNDOFF, Axis, Lookup, Strays, position_on
from cgnb._runtime.memory cimport doubles, starts_of
from cgnb._runtime.prefetching cimport Prefetcher
from cgnb._runtime.rows cimport Dense, Rows
from cgnb._runtime.search cimport LEAST_TREE, place_of, plant_tree, search_among
from cgnb._runtime.term cimport Screen, Term, Work
from cgnb._runtime.tiles cimport FEW_ROWS, LINE, PANEL, TILE, Row, ceil_div, fill, first_bits, round_up
from cgnb._runtime.values cimport ABSENT, Index, ValueTable, find_slot

cdef enum:
    SKIPPED = 0     # entries that every table starts with: zeros, and NaN. Each has a twin to interpolate towards.
    REFUSED = 2
    FIRST_ENTRY = 4


cdef class LookupTerm(Term):
    """`entries` is entries x classes, and column j has sizes[j] of them. A subclass finds a cell's."""

    cdef double* table
    cdef Py_ssize_t* starts
    cdef bint interpolates

    def __cinit__(self, term, context, cnp.ndarray entries, cnp.ndarray sizes, *_):
        self.starts = starts_of(sizes, self.width, self)
        self.table = self.zeros((FIRST_ENTRY + self.starts[self.width]) * self.padded)
        fill(self.table + REFUSED * self.padded, NAN, 2 * self.padded)
        self.copy_entries(entries, self.starts[self.width], self.table + FIRST_ENTRY * self.padded)
        self.row_work *= 2

    cdef void locate(self, Py_ssize_t col, Py_ssize_t width, Py_ssize_t n, Py_ssize_t stride, double* cells,
                     int32_t* places) noexcept nogil:
        """Find the entries of n cells in some columns. To interpolate, replace each by its fraction of the way."""

    cdef inline int32_t unmatched(self, double x) noexcept nogil:
        return SKIPPED if fabs(x) <= DBL_MAX or (self.skips_missing and x != x) else REFUSED

    cdef inline Lookup find(self, Py_ssize_t col, Py_ssize_t width, Py_ssize_t n, Py_ssize_t stride, double* cells,
                            int32_t* places) noexcept nogil:
        self.locate(col, width, n, stride, cells, places)
        cdef double* fractions = cells if self.interpolates else NULL
        return Lookup(self.table, self.n_classes, self.padded, width, places, fractions)

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        cdef double[PANEL] values
        cdef int32_t[PANEL] places
        cdef Py_ssize_t panel, width
        for panel in range(ceil_div(self.width, PANEL)):
            width = min(<Py_ssize_t>PANEL, self.width - panel * PANEL)
            memcpy(values, cells.values + panel * PANEL, 8 * width)
            loops.add_lookup_row(self.find(panel * PANEL, width, 1, 1, values, places), scores)

    cdef void add_tile(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work, double* scores) noexcept nogil:
        cdef int32_t* places = <int32_t*>work.stage
        cdef Py_ssize_t panel, width
        for panel in range(ceil_div(self.width, PANEL)):
            width = min(<Py_ssize_t>PANEL, self.width - panel * PANEL)
            self.load_panel(rows, first, n, panel * PANEL, width, work.stage, work.panel)
            loops.add_lookup_panel(self.find(panel * PANEL, width, n, TILE, work.panel, places), n, scores)

    cdef void vote(self, Py_ssize_t col, Py_ssize_t width, const double* cells, double* scores) noexcept nogil:
        cdef double[PANEL] values
        cdef int32_t[PANEL] places
        memcpy(values, cells, 8 * width)
        loops.lookup_votes(self.find(col, width, 1, 1, values, places), scores)


@cython.final
cdef class CategoryTerm(LookupTerm):
    """A cell is its category's code, with any fraction dropped. LabelCodes that have no entry are skipped."""

    cdef void locate(self, Py_ssize_t col, Py_ssize_t width, Py_ssize_t n, Py_ssize_t stride, double* cells,
                     int32_t* places) noexcept nogil:
        cdef Strays strays = Strays(SKIPPED, SKIPPED, REFUSED, SKIPPED if self.skips_missing else REFUSED)
        loops.locate_categories(cells, width, n, stride, self.starts + col, FIRST_ENTRY, strays, places)


@cython.final
cdef class ValueTerm(LookupTerm):
    """A cell's entry is its place among the values of its column's table. Other finite cells are skipped."""

    cdef tuple tables
    cdef Index* indexes

    def __cinit__(self, term, context, entries, sizes, tuple tables not None):
        cdef Py_ssize_t j
        self.tables, self.indexes = tables, <Index*>self.zeroed(self.width * sizeof(Index))
        for j in range(self.width):
            if not isinstance(tables[j], ValueTable) or tables[j].size != self.starts[j + 1] - self.starts[j]:
                raise ValueError("expected an entry for each value")
            self.indexes[j] = (<ValueTable>tables[j]).index

    cdef void locate(self, Py_ssize_t col, Py_ssize_t width, Py_ssize_t n, Py_ssize_t stride, double* cells,
                     int32_t* places) noexcept nogil:
        cdef Py_ssize_t j, at
        cdef int32_t place, first
        for j in range(width):
            first = <int32_t>(FIRST_ENTRY + self.starts[col + j])
            for at in range(j * stride, j * stride + n):
                place = find_slot(self.indexes + col + j, cells[at])[0]
                places[at] = self.unmatched(cells[at]) if place == ABSENT else first + place


# Lookup between two knots: kernel densities.

cdef enum:
    STEPS = 4   # knots in a bandwidth, where they are evenly spaced
    REACH = 4   # bandwidths from a kernel's centre to where it is cut off
    GUIDES_PER_KNOT = 4     # so that seldom more than one knot lies between two
    MOST_SCREENED = 100000  # columns

cdef double GRID_LIMIT = 2.0 ** 40  # steps from the origin: further out, evenly spaced knots would not be exact
KNOT_STEPS, KERNEL_REACH, FURTHEST_KNOT = STEPS, REACH, GRID_LIMIT


@cython.final
cdef class KnotTerm(LookupTerm):
    """Entries are interpolated between each column's sizes[j] ascending `knots`, and held beyond the outermost."""

    cdef double* knots      # one for each entry
    cdef double* inverse_widths     # of the interval that each starts
    cdef double* masses
    cdef Axis* axes
    cdef int32_t* guides

    def __cinit__(self, term, context, entries, sizes, cnp.ndarray knots, cnp.ndarray masses, cnp.ndarray origins,
                  cnp.ndarray steps):
        cdef Py_ssize_t j, e, size, n = self.starts[self.width]
        cdef const double* positions = doubles(knots, n)
        cdef list per_interval = term.per_interval.tolist()
        cdef Axis* axis
        cdef double low, high
        cdef int32_t first
        self.knots = <double*>self.zeroed(8 * (FIRST_ENTRY + n))
        memcpy(self.knots + <Py_ssize_t>FIRST_ENTRY, positions, 8 * n)
        self.inverse_widths, self.masses = self.zeros(FIRST_ENTRY + n), self.zeros(FIRST_ENTRY + n)
        memcpy(self.masses + <Py_ssize_t>FIRST_ENTRY, doubles(masses, n), 8 * n)
        self.axes = <Axis*>self.zeroed(self.width * sizeof(Axis))
        self.guides = <int32_t*>self.zeroed(GUIDES_PER_KNOT * n * sizeof(int32_t))
        cdef double* trees = self.zeros(2 * n + LEAST_TREE)
        for j in range(self.width):
            size, axis = self.starts[j + 1] - self.starts[j], self.axes + j
            if size < 2:
                continue
            for e in range(self.starts[j], self.starts[j + 1] - 1):
                if not DBL_MIN <= positions[e + 1] - positions[e] <= DBL_MAX / size:
                    raise ValueError("expected ascending knots")
                self.inverse_widths[FIRST_ENTRY + e] = 1 / (positions[e + 1] - positions[e])
            axis.origin, axis.step = doubles(origins, self.width)[j], doubles(steps, self.width)[j]
            low, high, axis.per_interval = positions[self.starts[j]], positions[self.starts[j + 1] - 1], per_interval[j]
            if not axis.per_interval:
                low, high = max(low, -GRID_LIMIT), min(high, GRID_LIMIT)
            first = <int32_t>(FIRST_ENTRY + self.starts[j])
            axis.search = search_among(self.knots, first, <int32_t>(first + size - 2), low, max(low, high),
                                       self.guides + GUIDES_PER_KNOT * self.starts[j], GUIDES_PER_KNOT * size)
            plant_tree(&axis.search, trees + 2 * self.starts[j])
        self.interpolates, self.has_common, self.weights = True, self.joint, term.column_weights
        self.row_work *= 2

    cdef void locate(self, Py_ssize_t col, Py_ssize_t width, Py_ssize_t n, Py_ssize_t stride, double* cells,
                     int32_t* places) noexcept nogil:
        cdef Py_ssize_t j, at
        cdef const Axis* axis
        cdef double position
        for j in range(width):
            axis = self.axes + col + j
            if n > FEW_ROWS and axis.search.last and loops.locate_run(axis[0], self.inverse_widths, n,
                                                                      cells + j * stride, places + j * stride):
                continue
            for at in range(j * stride, j * stride + n):
                if axis.search.last and fabs(cells[at]) <= DBL_MAX:
                    position = position_on(axis, cells[at])
                    places[at] = place_of(&axis.search, position)
                    cells[at] = (position - self.knots[places[at]]) * self.inverse_widths[places[at]]
                else:
                    places[at], cells[at] = self.unmatched(cells[at]), 0

    cdef Screen screen(self, const double* offsets, Rows rows):
        """Only for enough cells to repay narrowing the table, and for few enough columns that its bound holds."""
        if self.joint or rows.cells < self.starts[self.width] * self.n_classes or self.width > MOST_SCREENED:
            return None
        cdef KnotScreen screen = KnotScreen()
        screen.prepare(self, offsets)
        return screen

    cdef double common_score(self, const Row* row) noexcept nogil:
        cdef const double* weights = <const double*>cnp.PyArray_DATA(self.weights)
        cdef Py_ssize_t j
        cdef double total = 0
        for j in range(self.width):
            if self.axes[j].search.last and fabs(row.values[self.column(j)]) <= DBL_MAX:
                total += weights[j] * self.common_score_of(self.axes + j, row.values[self.column(j)])
        return total

    cdef inline double common_score_of(self, const Axis* axis, double x) noexcept nogil:
        """Away from the knots, every class's density falls as the nearest kernel does."""
        cdef const double* knot = self.knots + place_of(&axis.search, position_on(axis, x))
        cdef double beyond, measure = 0, width = knot[1] - knot[0], position = (x - axis.origin) / axis.step
        if axis.per_interval:
            measure = log(self.masses[knot - self.knots]) - log(width * axis.step)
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
        self.offsets = <float*>self.zeroed(4 * ((1 + FIRST_ENTRY + term.starts[term.width]) * n_classes))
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

    cdef uint64_t winners(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work, double* out) noexcept nogil:
        cdef Py_ssize_t i, panel, width, n_classes = self.term.n_classes, stride = round_up(n_classes, 2 * loops.n_lanes)
        cdef int32_t* places = <int32_t*>work.stage
        cdef float* fractions = <float*>(places + PANEL * TILE)
        cdef float* scores = <float*>work.scores  # rows x stride
        cdef uint64_t doubtful = 0
        cdef Prefetcher ahead = rows.prefetcher(first + n, n,
                                                n * ceil_div(self.term.width, PANEL) * (PANEL * 8 // LINE))
        if n < TILE:
            return first_bits(n)
        for i in range(n):
            memcpy(scores + i * stride, self.offsets, 4 * stride)
        for panel in range(ceil_div(self.term.width, PANEL)):
            width = min(<Py_ssize_t>PANEL, self.term.width - panel * PANEL)
            self.term.load_panel(rows, first, n, panel * PANEL, width, work.stage, work.panel)
            self.term.locate(panel * PANEL, width, n, TILE, work.panel, places)
            loops.add_narrow_entries(self.table, n_classes, places, work.panel, width, n, fractions, scores, &ahead)
        for i in range(n):
            doubtful |= <uint64_t>(not self.is_clear(scores + i * stride, out + i)) << i
        return doubtful

    cdef inline bint is_clear(self, const float* scores, double* winner) noexcept nogil:
        cdef Py_ssize_t k, best = 0
        cdef float top = scores[0], second = -INFINITY
        for k in range(1, self.term.n_classes):
            best += (k - best) * (scores[k] > top)
            second, top = max(second, min(top, scores[k])), max(top, scores[k])
        winner[0] = best
        return second * self.ratio < top - self.margin
