# This module scores the lookup form of term, in which a cell selects an entry of a table.
#
# An entry holds one log-likelihood for each class. `CategoryTerm` selects it by a category's code, and `ValueTerm` by
# an exact value. `KnotTerm` interpolates between the entries of two knots, which is how kernel densities are scored.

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
from cgnb._runtime.term cimport Screen, Term, Workspace
from cgnb._runtime.tiles cimport FEW_ROWS, LINE, PANEL, TILE, Row, ceil_div, fill, first_bits, round_up
from cgnb._runtime.values cimport ABSENT, Index, ValueTable, find_slot

# Every table starts with two special entries. Each is stored twice, because interpolation also reads the next entry.
cdef enum:
    SKIPPED = 0         # This entry is all zeros, for a cell that has no vote.
    REFUSED = 2         # This entry is all NaN, for an invalid cell.
    FIRST_ENTRY = 4     # The columns' own entries start here.


cdef class LookupTerm(Term):
    """This is the base class of the lookup terms. A subclass supplies `locate`.

    `entries` has shape (n_entries, n_classes). The first sizes[0] belong to column 0, the next sizes[1] to column 1,
    and so on.
    """

    cdef double* table          # (FIRST_ENTRY + n_entries, padded)
    cdef Py_ssize_t* starts     # (width + 1,): where each column's entries start, counted from FIRST_ENTRY
    cdef bint interpolates

    def __cinit__(self, term, context, cnp.ndarray entries, cnp.ndarray sizes, *_):
        self.starts = starts_of(sizes, self.width, self)
        self.table = self.zeros((FIRST_ENTRY + self.starts[self.width]) * self.padded)
        fill(self.table + REFUSED * self.padded, NAN, 2 * self.padded)
        self.copy_entries(entries, self.starts[self.width], self.table + FIRST_ENTRY * self.padded)
        self.row_work *= 2

    cdef void locate(self, Py_ssize_t col, Py_ssize_t width, Py_ssize_t n, Py_ssize_t stride, double* cells,
                     int32_t* places) noexcept nogil:
        """Write to `places` the index of each cell's entry, for n rows of `width` columns from `col` on.

        `cells` and `places` have shape (width, stride). A term that interpolates replaces each cell with the fraction
        of the way to the next entry.
        """

    cdef inline int32_t unmatched(self, double x) noexcept nogil:
        """Return the special entry for a cell that has none of its own."""
        return SKIPPED if fabs(x) <= DBL_MAX or (self.skips_missing and x != x) else REFUSED

    cdef inline Lookup find(self, Py_ssize_t col, Py_ssize_t width, Py_ssize_t n, Py_ssize_t stride, double* cells,
                            int32_t* places) noexcept nogil:
        """Locate the cells' entries, and return the record from which the loops add them up."""
        self.locate(col, width, n, stride, cells, places)
        cdef double* fractions = cells if self.interpolates else NULL
        return Lookup(self.table, self.n_classes, self.padded, width, places, fractions)

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        cdef double[PANEL] values
        cdef int32_t[PANEL] places
        cdef Py_ssize_t panel, width
        for panel in range(ceil_div(self.width, PANEL)):
            width = min(<Py_ssize_t>PANEL, self.width - panel * PANEL)
            memcpy(values, cells.values + panel * PANEL, sizeof(double) * width)
            loops.add_lookup_row(self.find(panel * PANEL, width, 1, 1, values, places), scores)

    cdef void add_tile(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Workspace* work,
                       double* scores) noexcept nogil:
        cdef int32_t* places = <int32_t*>work.stage
        cdef Py_ssize_t panel, width
        for panel in range(ceil_div(self.width, PANEL)):
            width = min(<Py_ssize_t>PANEL, self.width - panel * PANEL)
            self.load_panel(rows, first, n, panel * PANEL, width, work.stage, work.panel)
            loops.add_lookup_panel(self.find(panel * PANEL, width, n, TILE, work.panel, places), n, scores)

    cdef void vote(self, Py_ssize_t col, Py_ssize_t width, const double* cells, double* scores) noexcept nogil:
        cdef double[PANEL] values
        cdef int32_t[PANEL] places
        memcpy(values, cells, sizeof(double) * width)
        loops.fill_lookup_votes(self.find(col, width, 1, 1, values, places), scores)


@cython.final
cdef class CategoryTerm(LookupTerm):
    """This term reads a cell as a category's code, without its fraction. A code that has no entry is skipped."""

    cdef void locate(self, Py_ssize_t col, Py_ssize_t width, Py_ssize_t n, Py_ssize_t stride, double* cells,
                     int32_t* places) noexcept nogil:
        cdef Strays strays = Strays(SKIPPED, SKIPPED, REFUSED, SKIPPED if self.skips_missing else REFUSED)
        loops.locate_categories(cells, width, n, stride, self.starts + col, FIRST_ENTRY, strays, places)


@cython.final
cdef class ValueTerm(LookupTerm):
    """This term looks a cell up in its column's `ValueTable`. A finite value that is not there is skipped."""

    cdef tuple tables
    cdef Index* indexes

    def __cinit__(self, term, context, entries, sizes, tuple tables not None):
        cdef Py_ssize_t j
        self.tables = tables
        self.indexes = <Index*>self.allocate_zeros(self.width * sizeof(Index))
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


cdef enum:
    # Evenly spaced knots are a quarter of a bandwidth apart, so that a density is nearly straight between two.
    STEPS = 4
    # A kernel is cut off at this many bandwidths from its centre, beyond which lies under 1e-4 of its mass.
    REACH = 4
    # A search starts from a grid of guides. With this many, there is seldom more than one knot between two guides.
    GUIDES_PER_KNOT = 4
    # The screen's error bound needs the number of columns times float32's roundoff to be far below 1.
    MAX_SCREENED_COLUMNS = 100000

# Positions are clipped to this many steps from the origin. Further out, evenly spaced knots would not be exact.
cdef double GRID_LIMIT = 2.0 ** 40

# Python reads the constants under these names.
KNOT_STEPS = STEPS
KERNEL_REACH = REACH
FURTHEST_KNOT = GRID_LIMIT


@cython.final
cdef class KnotTerm(LookupTerm):
    """This term interpolates linearly between the entries of ascending knots, and is constant beyond the outermost.

    `knots` and `masses` have shape (n_entries,). `term.origins` and `term.steps` have shape (width,): a cell's position
    among the knots is (x - origin) / step.
    """

    cdef double* knots              # each entry's position
    cdef double* inverse_widths     # 1 / the distance from each knot to the next
    cdef double* masses             # the probability of the interval that each knot starts
    cdef Axis* axes                 # (width,): how to find a cell among each column's knots
    cdef int32_t* guides            # the memory of the axes' searches

    def __cinit__(self, term, context, entries, sizes, cnp.ndarray knots, cnp.ndarray masses):
        cdef cnp.ndarray origins = term.origins
        cdef cnp.ndarray steps = term.steps
        cdef Py_ssize_t j, e, size, n = self.starts[self.width]
        cdef const double* positions = doubles(knots, n)
        cdef list per_interval = term.per_interval.tolist()
        cdef Axis* axis
        cdef double low, high
        cdef int32_t first
        self.knots = <double*>self.allocate_zeros(8 * (FIRST_ENTRY + n))
        memcpy(self.knots + <Py_ssize_t>FIRST_ENTRY, positions, sizeof(double) * n)
        self.inverse_widths = self.zeros(FIRST_ENTRY + n)
        self.masses = self.zeros(FIRST_ENTRY + n)
        memcpy(self.masses + <Py_ssize_t>FIRST_ENTRY, doubles(masses, n), sizeof(double) * n)
        self.axes = <Axis*>self.allocate_zeros(self.width * sizeof(Axis))
        self.guides = <int32_t*>self.allocate_zeros(GUIDES_PER_KNOT * n * sizeof(int32_t))
        cdef double* trees = self.zeros(2 * n + LEAST_TREE)
        for j in range(self.width):
            size = self.starts[j + 1] - self.starts[j]
            axis = self.axes + j
            if size < 2:
                continue
            for e in range(self.starts[j], self.starts[j + 1] - 1):
                if not DBL_MIN <= positions[e + 1] - positions[e] <= DBL_MAX / size:
                    raise ValueError("expected ascending knots")
                self.inverse_widths[FIRST_ENTRY + e] = 1 / (positions[e + 1] - positions[e])
            axis.origin = doubles(origins, self.width)[j]
            axis.step = doubles(steps, self.width)[j]
            low = positions[self.starts[j]]
            high = positions[self.starts[j + 1] - 1]
            axis.per_interval = per_interval[j]
            if not axis.per_interval:
                low = max(low, -GRID_LIMIT)
                high = min(high, GRID_LIMIT)
            first = <int32_t>(FIRST_ENTRY + self.starts[j])
            axis.search = search_among(self.knots, first, <int32_t>(first + size - 2), low, max(low, high),
                                       self.guides + GUIDES_PER_KNOT * self.starts[j], GUIDES_PER_KNOT * size)
            plant_tree(&axis.search, trees + 2 * self.starts[j])
        self.interpolates = True
        self.has_common = self.joint
        self.weights = term.column_weights
        self.row_work *= 2

    cdef void locate(self, Py_ssize_t col, Py_ssize_t width, Py_ssize_t n, Py_ssize_t stride, double* cells,
                     int32_t* places) noexcept nogil:
        cdef Py_ssize_t j, at
        cdef const Axis* axis
        cdef double position
        for j in range(width):
            axis = self.axes + col + j
            if n > FEW_ROWS and axis.search.last:
                if loops.locate_run(axis[0], self.inverse_widths, n, cells + j * stride, places + j * stride):
                    continue
            for at in range(j * stride, j * stride + n):
                if axis.search.last and fabs(cells[at]) <= DBL_MAX:
                    position = position_on(axis, cells[at])
                    places[at] = place_of(&axis.search, position)
                    cells[at] = (position - self.knots[places[at]]) * self.inverse_widths[places[at]]
                else:
                    places[at] = self.unmatched(cells[at])
                    cells[at] = 0

    cdef Screen screen(self, const double* offsets, Rows rows):
        """Return a screen if there are enough cells to repay copying the table, and few enough columns for its bound.
        """
        if self.joint or rows.cells < self.starts[self.width] * self.n_classes or self.width > MAX_SCREENED_COLUMNS:
            return None
        cdef KnotScreen screen = KnotScreen()
        screen.prepare(self, offsets)
        return screen

    cdef double common_score(self, const Row* row) noexcept nogil:
        """Return the weighted sum over the columns of what the table leaves out of every class's log density."""
        cdef const double* weights = <const double*>cnp.PyArray_DATA(self.weights)
        cdef Py_ssize_t j
        cdef double total = 0
        for j in range(self.width):
            if self.axes[j].search.last and fabs(row.values[self.column(j)]) <= DBL_MAX:
                total += weights[j] * self.column_common_score(self.axes + j, row.values[self.column(j)])
        return total

    cdef inline double column_common_score(self, const Axis* axis, double x) noexcept nogil:
        """Return one cell's common score. Away from the knots, the density falls as the nearest kernel does."""
        cdef const double* knot = self.knots + place_of(&axis.search, position_on(axis, x))
        cdef double beyond
        cdef double measure = 0
        cdef double width = knot[1] - knot[0]
        cdef double position = (x - axis.origin) / axis.step
        if axis.per_interval:
            measure = log(self.masses[knot - self.knots]) - log(width * axis.step)
            beyond = min(fabs(position - position_on(axis, x)) / width, GRID_LIMIT)
        else:  # An interval of more than one step held no training values.
            position = max(-GRID_LIMIT, min(position, GRID_LIMIT))
            beyond = min(fabs(position - knot[0]), fabs(position - knot[1]))
            if width == 1 and knot[0] <= position <= knot[1]:
                beyond = 0
        beyond /= <double>STEPS
        return measure - beyond * (<double>REACH + beyond / 2)


@cython.final
cdef class KnotScreen(Screen):
    """This screen scores a `KnotTerm` in float32, so that its table takes at most half as much cache.

    It pays when there are many columns or classes. docs/method.md derives its error bound.
    """

    cdef KnotTerm term
    cdef float* offsets
    cdef float* table       # (FIRST_ENTRY + n_entries, n_classes): each entry minus its largest value
    cdef float ratio, margin    # A winner is clear if runner-up * ratio < winner - margin.

    cdef int prepare(self, KnotTerm term, const double* offsets) except -1:
        """Copy the term's table and the offsets, of shape (n_classes,), to float32, and set the error bound."""
        cdef Py_ssize_t j, e, k, n_classes = term.n_classes
        cdef double top, spread, spreads = 0
        self.term = term
        self.offsets = <float*>self.allocate_zeros(4 * ((1 + FIRST_ENTRY + term.starts[term.width]) * n_classes))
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

    cdef uint64_t find_winners(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Workspace* work,
                               double* out) noexcept nogil:
        """Write the winners of a full tile, and return a mask of the doubtful rows. A partial tile is all doubtful."""
        cdef Py_ssize_t i, panel, width
        cdef Py_ssize_t n_classes = self.term.n_classes
        cdef Py_ssize_t stride = round_up(n_classes, 2 * loops.n_lanes)
        cdef int32_t* places = <int32_t*>work.stage
        cdef float* fractions = <float*>(places + PANEL * TILE)
        cdef float* scores = <float*>work.scores  # (n, stride)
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
        """Write one row's best class to `winner`, and return whether its lead exceeds the error bound."""
        cdef Py_ssize_t k, best = 0
        cdef float top = scores[0], second = -INFINITY
        for k in range(1, self.term.n_classes):
            best += (k - best) * (scores[k] > top)
            second = max(second, min(top, scores[k]))
            top = max(top, scores[k])
        winner[0] = best
        return second * self.ratio < top - self.margin
