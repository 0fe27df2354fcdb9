# This module scores the normal form of term, which is Gaussian naive Bayes.
#
# A class's score is a constant minus the sum over columns of ((x - mean) * scale)^2, where scale is 1 / sqrt(2
# variance). The subtraction comes first, so that large values such as timestamps lose no digits. If missing values are
# skipped, the log standard deviations are not in the constant: each observed cell subtracts its own.
#
# `NormalTerm` scores dense rows, `SparseNormalTerm` sparse ones, and `NormalScreen` finds labels in float32. Tiles and
# single rows both add the squares in column order, a panel at a time, so their results agree to the bit.

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, log, sqrt
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcpy

from cgnb._runtime cimport loops
from cgnb._runtime.layouts cimport (CENTRE, COST_RANGE, FETCHING_PAIRS, LOG_DEVIATION, SCALE, UNIT_ROUNDOFF,
                                    SparseNormal, depth_of, normal_place, sparse_cell)
from cgnb._runtime.memory cimport doubles
from cgnb._runtime.prefetching cimport Prefetcher
from cgnb._runtime.rows cimport Dense, Rows
from cgnb._runtime.term cimport IDENTITY, Balance, Screen, Squares, Workspace, add_to_balance
from cgnb._runtime.tiles cimport GROUP, PANEL, QUAD, TILE, Row, ceil_div, fill, first_bits, stored_value

# A square of 1024 has a rounding error near 1e-13. A larger one votes by its difference from another class's square.
cdef double FAR_VOTE = 1024
cdef double TWO_PI = 6.283185307179586
# This is about the square root of float64's range. A product within it has neither overflowed nor underflowed.
cdef double PRODUCT_RANGE = 2.0 ** 500


cdef inline double square_difference(double x, const double* a, const double* b) noexcept nogil:
    """Return the square of x in class a minus that in class b, given each class's parameters.

    It is computed as a difference times a sum, so that what the two squares share cancels exactly.
    """
    cdef double sign = 1
    if a[SCALE] > b[SCALE]:
        a, b, sign = b, a, -1
    cdef double difference = (x - b[CENTRE]) * (a[SCALE] - b[SCALE]) + (b[CENTRE] - a[CENTRE]) * a[SCALE]
    if difference == 0:
        return 0
    return sign * difference * ((x - a[CENTRE]) * a[SCALE] + (x - b[CENTRE]) * b[SCALE])


cdef inline double cost_difference(double x, const double* a, const double* b, bint skips_missing) noexcept nogil:
    """Return what the cell x takes from class a's score, minus what it takes from class b's."""
    if x != x:
        return 0
    return square_difference(x, a, b) + (a[LOG_DEVIATION] - b[LOG_DEVIATION] if skips_missing else 0)


@cython.final
cdef class NormalTerm(Squares):
    """This is a compiled normal term for dense rows.

    `means` and `variances` have shape (n_classes, width). `weight` is a float, or an array of shape (width,). A class
    that has weight must have no subnormal variance, except in a column where all such classes are alike.
    """

    cdef double* table      # each class's parameters in each column, which `cell` finds
    cdef double* products   # (padded,): running products of variances, so that one logarithm serves many columns
    cdef Py_ssize_t first_seen_class   # the first class that has weight

    def __cinit__(self, term, context, cnp.ndarray means, cnp.ndarray variances, weight):
        cdef Py_ssize_t j, k, width = self.width
        cdef const double* mean = doubles(means, self.n_classes * width)
        cdef const double* variance = doubles(variances, self.n_classes * width)
        cdef const double* class_weights = doubles(context.class_weights, self.n_classes)
        cdef const double* weights = NULL if type(weight) is float else doubles(weight, width)
        cdef double shared_weight = weight if weights == NULL else 0
        self.skips_missing |= context.votes  # A column's vote needs its own log standard deviation.
        self.products = self.new_table(self.padded + self.padded // GROUP * width * depth_of(self.skips_missing))
        self.table = self.products + self.padded
        fill(self.products, 1, self.n_classes)
        while self.first_seen_class < self.n_classes - 1 and not class_weights[self.first_seen_class]:
            self.first_seen_class += 1
        for j in range(width):
            if self.is_informative(mean + j, variance + j, class_weights):
                self.fill_column(j, mean, variance, class_weights, shared_weight if weights == NULL else weights[j],
                                 weights == NULL)
        for k in range(self.n_classes):
            self.constants[k] -= shared_weight * log(self.products[k]) / 2

    cdef inline double* cell(self, Py_ssize_t k, Py_ssize_t j) noexcept nogil:
        """Return class k's parameters in column j, to be indexed by CENTRE, SCALE and LOG_DEVIATION."""
        return self.table + normal_place(k, j, self.width, self.skips_missing)

    cdef bint is_informative(self, const double* mean, const double* variance, const double* class_weights) noexcept:
        """Return whether a column affects the scores, given pointers to its mean and variance in class 0.

        A column that is alike in all classes keeps a scale of 0. It adds nothing, but NaN and infinity still reach the
        sum.
        """
        cdef Py_ssize_t k, at, first = self.first_seen_class * self.width
        for k in range(self.n_classes):
            at = k * self.width
            if class_weights[k] and (mean[at] != mean[first] or variance[at] != variance[first]):
                return True
        return self.joint and variance[first] != 0

    cdef void fill_column(self, Py_ssize_t j, const double* mean, const double* variance, const double* class_weights,
                          double weight, bint same_weights) noexcept:
        """Write column j's parameters to the table, and account for its log standard deviations."""
        cdef Py_ssize_t k, width = self.width
        cdef double log_deviation, product
        cdef double least = INFINITY
        cdef double half = weight / 2
        cdef double root = sqrt(half)
        cdef double* cell
        for k in range(self.n_classes):
            if class_weights[k]:
                least = min(least, variance[k * width + j])
        # A posterior needs the variances only relative to the least, which keeps their logs small and not negative.
        cdef double unit = TWO_PI if self.joint else 1 / least
        cdef double base = -log(TWO_PI) if self.joint else log(least)
        for k in range(self.n_classes):
            if class_weights[k]:
                cell = self.cell(k, j)
                cell[CENTRE] = mean[k * width + j]
                cell[SCALE] = root / sqrt(variance[k * width + j])
                product = self.products[k] * (variance[k * width + j] * unit)
                if same_weights and not self.skips_missing and 1 / PRODUCT_RANGE < product < PRODUCT_RANGE:
                    self.products[k] = product
                    continue
                log_deviation = half * (log(variance[k * width + j]) - base)
                if self.skips_missing:
                    cell[LOG_DEVIATION] = log_deviation
                else:
                    self.constants[k] -= log_deviation + half * log(self.products[k])
                    self.products[k] = 1

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        loops.add_normal_row(cells.values, self.width, self.table, self.padded, self.skips_missing, scores)

    cdef void add_tile(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Workspace* work,
                       double* scores) noexcept nogil:
        cdef Py_ssize_t panel, col, width
        cdef Py_ssize_t quads = ceil_div(self.n_classes, QUAD)
        cdef Prefetcher ahead = rows.prefetcher(first + TILE, TILE,
                                                self.width * (quads * loops.n_tile_steps + self.load_steps()))
        for panel in range(ceil_div(self.width, PANEL)):
            col = panel * PANEL
            width = min(<Py_ssize_t>PANEL, self.width - col)
            self.load_panel(rows, first, n, col, width, work.stage, work.panel, &ahead)
            loops.add_normal_panel(work.panel, width, n, self.cell(0, col), self.width, self.n_classes,
                                   self.skips_missing, scores, &ahead)

    cdef void vote(self, Py_ssize_t col, Py_ssize_t width, const double* cells, double* scores) noexcept nogil:
        """Write each cell's log-likelihoods, and replace those of far cells with differences between classes."""
        cdef Py_ssize_t j, padded = self.padded
        loops.fill_normal_votes(cells, width, self.cell(0, col), self.width, self.n_classes, scores)
        cdef const double* references = scores + self.first_seen_class
        for j in range(width):
            if not references[j * padded] >= -FAR_VOTE:
                self.vote_from_afar(col + j, cells[j], scores + j * padded)

    cdef void vote_from_afar(self, Py_ssize_t j, double x, double* scores) noexcept nogil:
        """Write a far cell's scores relative to the widest class, whose square is the last to overflow."""
        cdef const double* reference = self.cell(self.first_seen_class, j)
        cdef Py_ssize_t k
        for k in range(self.n_classes):
            if 0 < self.cell(k, j)[SCALE] < reference[SCALE]:
                reference = self.cell(k, j)
        for k in range(self.n_classes):
            scores[k] = -square_difference(x, self.cell(k, j), reference) - self.cell(k, j)[LOG_DEVIATION]

    cdef double advantage(self, const Row* cells, Py_ssize_t k, Py_ssize_t rival) noexcept nogil:
        """Return class k's score minus the rival's, summed from each column's difference."""
        cdef Balance balance = Balance(0, 0)
        cdef Py_ssize_t j
        for j in range(self.width):
            add_to_balance(&balance,
                           cost_difference(cells.values[j], self.cell(k, j), self.cell(rival, j), self.skips_missing))
        return balance.gains - balance.losses

    cdef Screen screen(self, const double* offsets, Rows rows):
        """Return a screen if there are enough rows, they need no transform, and float32 can hold the parameters."""
        if self.n_classes == 1 or rows.n_rows < SCREEN_ROWS or self.columns != NULL or self.transform.kind != IDENTITY:
            return None
        if self.ranges != NULL:
            return None
        cdef NormalScreen screen = NormalScreen()
        return screen if screen.prepare(self, offsets) else None


cdef enum:
    SCREEN_ROWS = 512       # With fewer rows, building the screen's tables takes longer than they save.
    STAGED_ROWS = 16        # This many rows are converted at a time, so that they stay in L1 beside the panel.
    MAX_SCREEN_CLASSES = 1 << 24    # Class indices are held in float32, which counts exactly up to here.

# If the scales lie between this and its inverse, whatever underflows in float32 is far below the error bound.
cdef double SCALE_RANGE = 2.0 ** 60


@cython.final
cdef class NormalScreen(Screen):
    """This screen scores a `NormalTerm` in float32, which has twice as many vector lanes as float64.

    A class's cost is minus its score. docs/method.md derives the bound |computed - exact| <= rho * exact + beta on it.
    A winner is accepted only if no error within that bound could change it.
    """

    cdef Py_ssize_t n_classes, n_features
    cdef bint skips_missing
    cdef bint fused     # whether all columns fit one panel, so that costs need not be stored
    cdef double* origins    # (n_features,): subtracted in float64, before cells are narrowed
    cdef float* starts      # (padded,): each class's cost before any column
    cdef float* table       # laid out like the term's table
    cdef float ratio, margin    # A winner is clear if the runner-up's cost > its cost * ratio + margin.

    cdef bint prepare(self, NormalTerm term, const double* offsets) except -1:
        """Build the float32 tables and the error bound. Return False if float32 cannot hold this term."""
        cdef Py_ssize_t k, j, at, width = term.width
        cdef Py_ssize_t size = term.padded // GROUP * width * depth_of(term.skips_missing)
        cdef double shift, shift_squares, widest = 0
        cdef const double* cell
        self.n_classes = term.n_classes
        self.n_features = width
        self.skips_missing = term.skips_missing
        self.fused = width <= PANEL and not self.skips_missing
        self.origins = self.zeros(width)
        self.starts = <float*>self.allocate_zeros(4 * (term.padded + size))
        self.table = self.starts + term.padded
        for j in range(width):
            if not self.choose_origin(term, j):
                return False
        for k in range(self.n_classes):
            self.starts[k] = <float>-offsets[k]
            shift_squares = 0
            for j in range(width):
                cell = term.cell(k, j)
                at = cell - term.table
                shift = (self.origins[j] - cell[CENTRE]) * cell[SCALE]
                self.table[at + CENTRE], self.table[at + SCALE] = <float>shift, <float>cell[SCALE]
                if self.skips_missing:
                    self.table[at + LOG_DEVIATION] = <float>cell[LOG_DEVIATION]
                shift_squares += shift * shift
            if not shift_squares < COST_RANGE:
                return False
            widest = max(widest, shift_squares)
        # docs/method.md derives these coefficients.
        cdef double rho = 1.1 * (64 + PANEL + ceil_div(width, PANEL)) * UNIT_ROUNDOFF
        cdef double beta = (0.6 * widest + 1) * UNIT_ROUNDOFF
        self.ratio = <float>(1 + 3 * rho)
        self.margin = <float>(3 * beta)
        return rho < 0.05 and self.n_classes < MAX_SCREEN_CLASSES

    cdef bint choose_origin(self, NormalTerm term, Py_ssize_t j) noexcept:
        """Set column j's origin to the precision-weighted mean of the classes' means, which keeps beta small.

        Return False if a scale is outside SCALE_RANGE.
        """
        cdef Py_ssize_t k
        cdef double scale, precision = 0
        for k in range(self.n_classes):
            scale = term.cell(k, j)[SCALE]
            if scale:
                if not 1 / SCALE_RANGE < scale < SCALE_RANGE:
                    return False
                precision += scale * scale
                self.origins[j] += (term.cell(k, j)[CENTRE] - self.origins[j]) * (scale * scale / precision)
        return True

    cdef uint64_t find_winners(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Workspace* work,
                               double* out) noexcept nogil:
        """Narrow the tile to float32 a panel at a time, write its winners, and return a mask of the doubtful rows."""
        cdef Py_ssize_t panel, strip, col, width, stride
        cdef Py_ssize_t run = TILE if first + TILE <= rows.safe_rows else STAGED_ROWS
        cdef Py_ssize_t passes = ceil_div(self.n_classes, QUAD)
        if self.fused:
            passes = min(self.n_classes // 2, <Py_ssize_t>FETCHING_PAIRS)
        cdef Py_ssize_t steps = (passes + 1) * self.n_features * loops.n_tile_steps // 2
        cdef Prefetcher ahead = rows.prefetcher(first + TILE, TILE, steps)
        cdef bint direct = rows.row_major and n == TILE
        cdef float* narrow = <float*>(work.panel if direct else work.stage)
        cdef float* costs = <float*>work.scores
        cdef const double* x
        for panel in range(ceil_div(self.n_features, PANEL)):
            col = panel * PANEL
            width = min(<Py_ssize_t>PANEL, self.n_features - col)
            if direct:
                for strip in range(TILE // run):
                    x = rows.by_rows(first + strip * run, run, col, width, work.stage, &stride)
                    loops.narrow_rows(x, stride, run, width, self.origins + col, narrow + strip * run, &ahead)
            else:
                rows.copy_transposed(first, n, col, width, work.stage, work.panel)
                loops.narrow_panel(work.panel, width, self.origins + col, narrow, &ahead)
            if self.fused:
                return ~loops.judge_panel(narrow, width, self.table, self.n_classes, self.starts, self.ratio,
                                          self.margin, out, &ahead) & first_bits(n)
            loops.add_costs(narrow, width, self.table + col * depth_of(self.skips_missing), self.n_features,
                            self.n_classes, self.skips_missing, self.starts if panel == 0 else NULL, costs, &ahead)
        return ~loops.judge_costs(costs, self.n_classes, self.ratio, self.margin, out) & first_bits(n)


# A column is far if the square of a zero exceeds this in some class. Cancelling such a square costs about 1e-13.
cdef double FAR_ZERO = 1024


@cython.final
cdef class SparseNormalTerm(Squares):
    """This is a compiled normal term for sparse rows, built from the same term for dense rows.

    It starts from the score of a row of zeros, and corrects that for each stored entry. That would lose digits where
    zero is many standard deviations from a class's mean, as with timestamps. Such "far" columns are left out of the row
    of zeros, and scored directly. They are few, because a column is far only if it is seldom zero.
    """

    cdef SparseNormal form

    def __cinit__(self, term, context, NormalTerm dense not None):
        cdef Py_ssize_t j, k, group
        cdef Py_ssize_t n_far = 0
        cdef Py_ssize_t width = self.width
        cdef Py_ssize_t depth = depth_of(self.skips_missing)
        cdef const double* cell
        cdef double log_deviation
        if dense.width != width or dense.n_classes != self.n_classes or dense.skips_missing != self.skips_missing:
            raise ValueError("expected the same term, for dense rows")
        self.row_work = width * (4.0 + self.padded)
        self.form.stride = self.padded // GROUP * depth
        self.form.n_classes = self.n_classes
        self.form.width = width
        self.form.skips_missing = self.skips_missing
        self.form.table = self.new_table(width * self.form.stride)
        self.form.far = <int32_t*>self.allocate_zeros(4 * (width + 1))
        self.form.is_far = <uint8_t*>self.allocate_zeros(width)
        memcpy(self.constants, dense.constants, sizeof(double) * self.padded)
        for j in range(width):
            for group in range(self.padded // GROUP):
                memcpy(self.cell(group * GROUP, j), dense.cell(group * GROUP, j), sizeof(double) * depth)
            for k in range(self.n_classes):
                self.form.is_far[j] |= not (self.cell(k, j)[CENTRE] * self.cell(k, j)[SCALE]) ** 2 <= FAR_ZERO
            if self.form.is_far[j]:
                self.form.far[n_far] = <int32_t>j
                n_far += 1
                continue
            for k in range(self.n_classes):
                cell = self.cell(k, j)
                log_deviation = cell[LOG_DEVIATION] if self.skips_missing else 0
                self.constants[k] -= (cell[CENTRE] * cell[SCALE]) ** 2 + log_deviation
        self.form.far[n_far] = <int32_t>width
        self.needs_order = n_far > 0  # The far columns and a row's entries are walked through together.

    cdef inline double* cell(self, Py_ssize_t k, Py_ssize_t j) noexcept nogil:
        """Return class k's parameters in column j."""
        return sparse_cell(&self.form, k, j)

    cdef void add_row(self, const Row* row, double* scores) noexcept nogil:
        loops.add_sparse_normal_row(&self.form, row, scores)

    cdef inline double cost_difference(self, Py_ssize_t j, double x, Py_ssize_t k, Py_ssize_t rival) noexcept nogil:
        """Return what the value x in column j takes from class k's score, minus what it takes from the rival's."""
        return cost_difference(x, self.cell(k, j), self.cell(rival, j), self.skips_missing)

    cdef double advantage(self, const Row* row, Py_ssize_t k, Py_ssize_t rival) noexcept nogil:
        """Return class k's score minus the rival's, from the stored entries and the far columns."""
        cdef Balance balance = Balance(0, 0)
        cdef Py_ssize_t e, j, entry = 0
        cdef const int32_t* far = self.form.far
        for e in range(row.count):
            j = row.columns[e]
            if not self.form.is_far[j]:
                add_to_balance(&balance,
                               self.cost_difference(j, row.values[e], k, rival) - self.cost_difference(j, 0, k, rival))
        while far[0] < self.width:
            add_to_balance(&balance, self.cost_difference(far[0], stored_value(row, far[0], &entry), k, rival))
            far += 1
        return balance.gains - balance.losses
