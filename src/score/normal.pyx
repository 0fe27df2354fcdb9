# The normal form: constant - the sum over columns of ((x - mean) * scale)^2, with scale = 1 / sqrt(2 variance).
#
# The subtraction comes first, so timestamps lose nothing. Tiles have rows in lanes and single rows have classes
# in lanes; both add a panel's squares in column order and then the panels in order, so their bits agree.
# With missing values, each observed column brings its own log standard deviation, in place of the constant's.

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
from cgnb._runtime.term cimport IDENTITY, Balance, Screen, Squares, Work, weigh
from cgnb._runtime.tiles cimport GROUP, PANEL, QUAD, TILE, Row, ceil_div, fill, first_bits, stored_value

cdef double FAR_VOTE = 1024  # a square beyond this is taken relative to another class's
cdef double TWO_PI = 6.283185307179586
cdef double PRODUCT_RANGE = 2.0 ** 500  # a product within it was made of normal numbers, and so kept its digits


cdef inline double excess(double x, const double* a, const double* b) noexcept nogil:
    """Class a's squared term less class b's, as a difference times a sum: what they share cancels exactly."""
    cdef double sign = 1
    if a[SCALE] > b[SCALE]:
        a, b, sign = b, a, -1
    cdef double difference = (x - b[CENTRE]) * (a[SCALE] - b[SCALE]) + (b[CENTRE] - a[CENTRE]) * a[SCALE]
    if difference == 0:
        return 0
    return sign * difference * ((x - a[CENTRE]) * a[SCALE] + (x - b[CENTRE]) * b[SCALE])


cdef inline double loss(double x, const double* a, const double* b, bint skips_missing) noexcept nogil:
    """What a cell takes from class a's score, less what it takes from class b's."""
    if x != x:
        return 0
    return excess(x, a, b) + (a[LOG_DEVIATION] - b[LOG_DEVIATION] if skips_missing else 0)


@cython.final
cdef class NormalTerm(Squares):
    """`weight` is a float, or an array with one for each column. Variances of classes with weight are not subnormal,
    unless those classes are alike in that column.
    """

    cdef double* table      # groups x columns x depth
    cdef double* products   # of each class's relative variances, so that one logarithm serves many columns
    cdef Py_ssize_t first_counted

    def __cinit__(self, term, context, cnp.ndarray means, cnp.ndarray variances, weight):
        cdef Py_ssize_t j, k, width = self.width
        cdef const double* mean = doubles(means, self.n_classes * width)
        cdef const double* variance = doubles(variances, self.n_classes * width)
        cdef const double* counted = doubles(context.class_weights, self.n_classes)
        cdef const double* weights = NULL if type(weight) is float else doubles(weight, width)
        cdef double same = weight if weights == NULL else 0
        self.skips_missing |= context.votes  # a column's vote needs its own log deviation
        self.products = self.zeros(self.padded + self.padded // GROUP * width * depth_of(self.skips_missing))
        self.table = self.products + self.padded
        fill(self.products, 1, self.n_classes)
        while self.first_counted < self.n_classes - 1 and not counted[self.first_counted]:
            self.first_counted += 1
        for j in range(width):
            if self.matters(mean + j, variance + j, counted):
                self.enter(j, mean, variance, counted, same if weights == NULL else weights[j], weights == NULL)
        for k in range(self.n_classes):
            self.constants[k] -= same * log(self.products[k]) / 2

    cdef inline double* cell(self, Py_ssize_t k, Py_ssize_t j) noexcept nogil:
        return self.table + normal_place(k, j, self.width, self.skips_missing)

    cdef bint matters(self, const double* mean, const double* variance, const double* counted) noexcept:
        """A column that is alike in all classes keeps scale 0: it adds nothing, yet NaN and infinity still show."""
        cdef Py_ssize_t k, first = self.first_counted * self.width
        for k in range(self.n_classes):
            if counted[k] and (mean[k * self.width] != mean[first] or variance[k * self.width] != variance[first]):
                return True
        return self.joint and variance[first] != 0

    cdef void enter(self, Py_ssize_t j, const double* mean, const double* variance, const double* counted,
                    double weight, bint same_weights) noexcept:
        cdef Py_ssize_t k, width = self.width
        cdef double log_deviation, product, least = INFINITY, half = weight / 2, root = sqrt(half)
        cdef double* cell
        for k in range(self.n_classes):
            if counted[k]:
                least = min(least, variance[k * width + j])
        # A posterior needs log deviations only relative to the least, which keeps them small and not negative.
        cdef double unit = TWO_PI if self.joint else 1 / least, base = -log(TWO_PI) if self.joint else log(least)
        for k in range(self.n_classes):
            if counted[k]:
                cell = self.cell(k, j)
                cell[CENTRE], cell[SCALE] = mean[k * width + j], root / sqrt(variance[k * width + j])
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

    cdef void add_tile(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work, double* scores) noexcept nogil:
        cdef Py_ssize_t panel, col, width, quads = ceil_div(self.n_classes, QUAD)
        cdef Prefetcher ahead = rows.prefetcher(first + TILE, TILE,
                                                self.width * (quads * loops.n_tile_steps + self.load_steps()))
        for panel in range(ceil_div(self.width, PANEL)):
            col = panel * PANEL
            width = min(<Py_ssize_t>PANEL, self.width - col)
            self.load_panel(rows, first, n, col, width, work.stage, work.panel, &ahead)
            loops.add_normal_panel(work.panel, width, n, self.cell(0, col), self.width, self.n_classes, self.skips_missing,
                                   scores, &ahead)

    cdef void vote(self, Py_ssize_t col, Py_ssize_t width, const double* cells, double* scores) noexcept nogil:
        cdef Py_ssize_t j, padded = self.padded
        loops.normal_votes(cells, width, self.cell(0, col), self.width, self.n_classes, scores)
        cdef const double* references = scores + self.first_counted
        for j in range(width):
            if not references[j * padded] >= -FAR_VOTE:
                self.vote_from_afar(col + j, cells[j], scores + j * padded)

    cdef void vote_from_afar(self, Py_ssize_t j, double x, double* scores) noexcept nogil:
        cdef const double* reference = self.cell(self.first_counted, j)
        cdef Py_ssize_t k
        for k in range(self.n_classes):  # the widest class, whose square is the last to overflow
            if 0 < self.cell(k, j)[SCALE] < reference[SCALE]:
                reference = self.cell(k, j)
        for k in range(self.n_classes):
            scores[k] = -excess(x, self.cell(k, j), reference) - self.cell(k, j)[LOG_DEVIATION]

    cdef double advantage(self, const Row* cells, Py_ssize_t k, Py_ssize_t rival) noexcept nogil:
        cdef Balance balance = Balance(0, 0)
        cdef Py_ssize_t j
        for j in range(self.width):
            weigh(&balance, loss(cells.values[j], self.cell(k, j), self.cell(rival, j), self.skips_missing))
        return balance.gains - balance.losses

    cdef Screen screen(self, const double* offsets, Rows rows):
        if self.n_classes == 1 or rows.n_rows < SCREEN_ROWS or self.columns != NULL or self.transform.kind != IDENTITY:
            return None
        cdef NormalScreen screen = NormalScreen()
        return screen if screen.prepare(self, offsets) else None


# Gaussian winners in float32, at twice the lanes and two operations a term, wherever rounding cannot change them.
#
# A class's cost is minus its score. docs/method.md derives |computed - exact| <= rho * exact + beta for it.

cdef enum:
    SCREEN_ROWS = 512       # with fewer, building the tables takes longer than they save
    STAGED_ROWS = 16        # converted at a time, so that they stay in L1 beside the panel
    MAX_SCREEN_CLASSES = 1 << 24    # float32 counts exactly up to here

cdef double SCALE_RANGE = 2.0 ** 60     # within it, what underflows in float32 is far below beta


@cython.final
cdef class NormalScreen(Screen):
    cdef Py_ssize_t n_classes, n_features
    cdef bint skips_missing
    cdef bint fused     # whether costs are judged as they come
    cdef double* origins    # each feature is centred once, in float64
    cdef float* starts
    cdef float* table       # laid out as the term's
    cdef float ratio, margin    # the runner-up must cost more than the winner * ratio + margin

    cdef bint prepare(self, NormalTerm term, const double* offsets) except -1:
        """False if float32 cannot hold this term."""
        cdef Py_ssize_t k, j, at, width = term.width
        cdef Py_ssize_t size = term.padded // GROUP * width * depth_of(term.skips_missing)
        cdef double shift, shift_squares, widest = 0
        cdef const double* cell
        self.n_classes, self.n_features, self.skips_missing = term.n_classes, width, term.skips_missing
        self.fused = width <= PANEL and not self.skips_missing
        self.origins, self.starts = self.zeros(width), <float*>self.zeroed(4 * (term.padded + size))
        self.table = self.starts + term.padded
        for j in range(width):
            if not self.centre(term, j):
                return False
        for k in range(self.n_classes):
            self.starts[k], shift_squares = <float>-offsets[k], 0
            for j in range(width):
                cell = term.cell(k, j)
                at, shift = cell - term.table, (self.origins[j] - cell[CENTRE]) * cell[SCALE]
                self.table[at + CENTRE], self.table[at + SCALE] = <float>shift, <float>cell[SCALE]
                if self.skips_missing:
                    self.table[at + LOG_DEVIATION] = <float>cell[LOG_DEVIATION]
                shift_squares += shift * shift
            if not shift_squares < COST_RANGE:
                return False
            widest = max(widest, shift_squares)
        cdef double rho = 1.1 * (64 + PANEL + ceil_div(width, PANEL)) * UNIT_ROUNDOFF
        cdef double beta = (0.6 * widest + 1) * UNIT_ROUNDOFF
        self.ratio, self.margin = <float>(1 + 3 * rho), <float>(3 * beta)
        return rho < 0.05 and self.n_classes < MAX_SCREEN_CLASSES

    cdef bint centre(self, NormalTerm term, Py_ssize_t j) noexcept:
        """The origin that makes the shifts, and so beta, least: the means weighted by precision."""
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

    cdef uint64_t winners(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work, double* out) noexcept nogil:
        cdef Py_ssize_t panel, strip, col, width, stride, run = TILE if first + TILE <= rows.safe_rows else STAGED_ROWS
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
                rows.by_columns(first, n, col, width, work.stage, work.panel)
                loops.narrow_panel(work.panel, width, self.origins + col, narrow, &ahead)
            if self.fused:
                return ~loops.judge_panel(narrow, width, self.table, self.n_classes, self.starts, self.ratio,
                                          self.margin, out, &ahead) & first_bits(n)
            loops.add_costs(narrow, width, self.table + col * depth_of(self.skips_missing), self.n_features, self.n_classes,
                            self.skips_missing, self.starts if panel == 0 else NULL, costs, &ahead)
        return ~loops.judge_costs(costs, self.n_classes, self.ratio, self.margin, out) & first_bits(n)


# The normal form on sparse rows: the score of a row of zeros, corrected for each stored entry.
#
# That cancels digits where zero is many deviations from a class's mean, as with timestamps. Those "far" columns
# are left out of the zero row and scored directly. They are few: a column is far only if mostly stored.

cdef double FAR_ZERO = 1024     # zero's squared term, past which a column is far


@cython.final
cdef class SparseNormalTerm(Squares):
    cdef SparseNormal form

    def __cinit__(self, term, context, NormalTerm dense not None):
        cdef Py_ssize_t j, k, group, n_far = 0, width = self.width, depth = depth_of(self.skips_missing)
        cdef const double* cell
        if dense.width != width or dense.n_classes != self.n_classes or dense.skips_missing != self.skips_missing:
            raise ValueError("expected the same term, for dense rows")
        self.row_work, self.form.stride = width * (4.0 + self.padded), self.padded // GROUP * depth
        self.form.n_classes, self.form.width, self.form.skips_missing = self.n_classes, width, self.skips_missing
        self.form.table = self.zeros(width * self.form.stride)
        self.form.far, self.form.is_far = <int32_t*>self.zeroed(4 * (width + 1)), <uint8_t*>self.zeroed(width)
        memcpy(self.constants, dense.constants, 8 * self.padded)
        for j in range(width):
            for group in range(self.padded // GROUP):
                memcpy(self.cell(group * GROUP, j), dense.cell(group * GROUP, j), 8 * depth)
            for k in range(self.n_classes):
                self.form.is_far[j] |= not (self.cell(k, j)[CENTRE] * self.cell(k, j)[SCALE]) ** 2 <= FAR_ZERO
            if self.form.is_far[j]:
                self.form.far[n_far] = <int32_t>j
                n_far += 1
                continue
            for k in range(self.n_classes):
                cell = self.cell(k, j)
                self.constants[k] -= (cell[CENTRE] * cell[SCALE]) ** 2 + (cell[LOG_DEVIATION] if self.skips_missing else 0)
        self.form.far[n_far] = <int32_t>width

    cdef inline double* cell(self, Py_ssize_t k, Py_ssize_t j) noexcept nogil:
        return sparse_cell(&self.form, k, j)

    cdef void add_row(self, const Row* row, double* scores) noexcept nogil:
        loops.add_sparse_normal_row(&self.form, row, scores)

    cdef inline double loss(self, Py_ssize_t j, double x, Py_ssize_t k, Py_ssize_t rival) noexcept nogil:
        return loss(x, self.cell(k, j), self.cell(rival, j), self.skips_missing)

    cdef double advantage(self, const Row* row, Py_ssize_t k, Py_ssize_t rival) noexcept nogil:
        cdef Balance balance = Balance(0, 0)
        cdef Py_ssize_t e, j, entry = 0
        cdef const int32_t* far = self.form.far
        for e in range(row.count):
            j = row.columns[e]
            if not self.form.is_far[j]:
                weigh(&balance, self.loss(j, row.values[e], k, rival) - self.loss(j, 0, k, rival))
        while far[0] < self.width:
            weigh(&balance, self.loss(far[0], stored_value(row, far[0], &entry), k, rival))
            far += 1
        return balance.gains - balance.losses
