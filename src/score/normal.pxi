# Gaussian scores: offset[k] - the sum over features of ((x - mean) * scale)^2, with scale = 1 / sqrt(2 variance).
#
# The subtraction comes first, so timestamps lose nothing. Tiles have rows in lanes and single rows have classes
# in lanes; both add a panel's terms in feature order and then the panels in order, so their bits agree.
# With gaps, each observed feature brings its own log standard deviation, in place of the offset's.

cdef enum:
    CENTRE = 0      # a feature's parameters for a group of classes: GROUP of each
    SCALE = GROUP
    LOG_DEVIATION = 2 * GROUP
    STRIP = 2 * LANES   # rows held in registers
    STRIP_LINES = (8 * STRIP + LINE - 1) // LINE
    TILE_STEPS = TILE // STRIP * STRIP_LINES    # prefetches for each feature and quad of classes
    GROUP_VECTORS = GROUP // LANES

# Scores this far below zero have rounding errors near 1e-9: such rows are rescored as differences between classes.
cdef double FAR_SCORE = 4194304
cdef double TWO_PI = 6.283185307179586
cdef double PRODUCT_RANGE = 2.0 ** 500  # a product within it was made of normal numbers, and so kept its digits


cdef inline Py_ssize_t depth_of(bint gaps) noexcept nogil:
    return 3 * GROUP if gaps else 2 * GROUP


cdef inline vec add_term(vec total, vec x, vec centre, vec scale, vec log_deviation, bint gaps) noexcept nogil:
    cdef vec t = v_mul(v_sub(x, centre), scale)
    if gaps:
        return v_add(total, v_keep(v_eq(x, x), v_fma(t, t, log_deviation)))
    return v_fma(t, t, total)


cdef inline void score_strips(const double* panel, Py_ssize_t width, Py_ssize_t n, const double* table,
                              const double* offsets, double* scores, Ahead* cursor, int classes,
                              bint gaps) noexcept nogil:
    """One panel's terms for up to QUAD classes. They start from `offsets`, or from `scores` if that is NULL."""
    cdef vec[QUAD][2] sums
    cdef vec x0, x1, centre, scale, log_deviation
    cdef const double* p
    cdef double* out
    cdef Py_ssize_t strip, j, c, half
    cdef Ahead ahead = cursor[0]
    for strip in range(ceil_div(n, STRIP)):
        for c in range(classes):
            sums[c][0] = sums[c][1] = v_set(0)
        for j in range(width):
            fetch(&ahead, STRIP_LINES)
            x0, x1 = v_load(panel + j * TILE + strip * STRIP), v_load(panel + j * TILE + strip * STRIP + LANES)
            p = table + j * depth_of(gaps)
            for c in range(classes):
                centre, scale, log_deviation = v_set(p[CENTRE + c]), v_set(p[SCALE + c]), v_set(p[LOG_DEVIATION + c] if gaps else 0)
                sums[c][0] = add_term(sums[c][0], x0, centre, scale, log_deviation, gaps)
                sums[c][1] = add_term(sums[c][1], x1, centre, scale, log_deviation, gaps)
        for c in range(classes):
            for half in range(2):
                out = scores + c * TILE + strip * STRIP + half * LANES
                v_store(out, v_sub(v_load(out) if offsets == NULL else v_set(offsets[c]), sums[c][half]))
    cursor[0] = ahead


cdef inline void score_quad(const double* panel, Py_ssize_t width, Py_ssize_t n, const double* table,
                            const double* offsets, double* scores, Ahead* ahead, Py_ssize_t classes,
                            bint gaps) noexcept nogil:
    """Constant arguments let the compiler unroll each case into registers."""
    if classes >= 4:
        score_strips(panel, width, n, table, offsets, scores, ahead, 4, gaps)
    elif classes == 3:
        score_strips(panel, width, n, table, offsets, scores, ahead, 3, gaps)
    else:
        score_strips(panel, width, n, table, offsets, scores, ahead, 2, gaps)


cdef inline void score_group(const double* x, Py_ssize_t n_features, const double* table, const double* offsets,
                             double* scores, bint gaps) noexcept nogil:
    """One row's scores for a group of classes."""
    cdef vec[GROUP_VECTORS] sums, totals
    cdef Py_ssize_t panel, j, v
    cdef const double* p
    for v in range(GROUP_VECTORS):
        totals[v] = v_load(offsets + v * LANES)
    for panel in range(ceil_div(n_features, PANEL)):
        for v in range(GROUP_VECTORS):
            sums[v] = v_set(0)
        for j in range(panel * PANEL, min(n_features, (panel + 1) * PANEL)):
            for v in range(GROUP_VECTORS):
                p = table + j * depth_of(gaps) + v * LANES
                sums[v] = add_term(sums[v], v_set(x[j]), v_load(p + CENTRE), v_load(p + SCALE),
                                   v_load(p + LOG_DEVIATION) if gaps else v_set(0), gaps)
        for v in range(GROUP_VECTORS):
            totals[v] = v_sub(totals[v], sums[v])
    for v in range(GROUP_VECTORS):
        v_store(scores + v * LANES, totals[v])


cdef inline double excess(double x, const double* a, const double* b) noexcept nogil:
    """Class a's squared term less class b's, as a difference times a sum: what they share cancels exactly."""
    cdef double sign = 1
    if a[SCALE] > b[SCALE]:
        a, b, sign = b, a, -1
    cdef double difference = (x - b[CENTRE]) * (a[SCALE] - b[SCALE]) + (b[CENTRE] - a[CENTRE]) * a[SCALE]
    if difference == 0:
        return 0
    return sign * difference * ((x - a[CENTRE]) * a[SCALE] + (x - b[CENTRE]) * b[SCALE])


cdef struct Balance:    # gains and losses apart, so that overflow on both sides gives NaN and not a guess
    double gains
    double losses


cdef inline void weigh(Balance* balance, double loss) noexcept nogil:
    if loss < 0:
        balance.gains -= loss
    else:
        balance.losses += loss


cdef class GaussianScores(Scorer):
    """What the dense and sparse forms share: the rescue of far rows."""

    cdef bint gaps
    cdef void* memory
    cdef double* offsets

    def __dealloc__(self):
        free(self.memory)

    cdef double lead(self, const Row* row, Py_ssize_t k, Py_ssize_t rival) noexcept nogil:
        """Class k's score less the rival's."""
        return NAN

    cdef bint rescue(self, const Row* row, double* scores) noexcept nogil:
        cdef Py_ssize_t k, winner = -1
        if not acceptable(row.values, row.count, self.gaps):
            return False
        if self.joint:  # a density too small for float64
            for k in range(self.n_classes):
                scores[k] = scores[k] if scores[k] == scores[k] else -INFINITY
            return True
        for k in range(self.n_classes):
            if self.offsets[k] > -INFINITY and (winner < 0 or self.lead(row, k, winner) > 0):
                winner = k
        for k in range(self.n_classes):
            scores[k] = self.lead(row, k, winner) if self.offsets[k] > -INFINITY else -INFINITY
            if not scores[k] < INFINITY:
                return False
        return True


@cython.final
cdef class Gaussian(GaussianScores):
    """Scores for the posterior, or with `joint` the log densities themselves.

    A class whose `weight` is 0 scores minus infinity. If a variance that matters is 0, subnormal or infinite,
    `fault` is its (class, feature) and the scorer must not be used. It is also set if no class is possible.
    """

    cdef double* table  # groups x features x depth
    cdef double* products   # of each class's relative variances, so that one logarithm serves many features
    cdef readonly object fault

    def __cinit__(self, cnp.ndarray means, cnp.ndarray variances, cnp.ndarray priors, cnp.ndarray weight,
                  double temperature, bint gaps, bint joint):
        cdef Py_ssize_t j, k, n_classes = len(weight), width = cnp.PyArray_DIM(means, 1)
        cdef const double* mean = doubles(means, n_classes * width)
        cdef const double* variance = doubles(variances, n_classes * width)
        cdef const double* prior = doubles(priors, n_classes)
        cdef const double* alive = doubles(weight, n_classes)
        cdef double top = -INFINITY
        self.set_shape(n_classes, width)
        self.gaps, self.joint, self.limit = gaps, joint, INFINITY if joint else FAR_SCORE
        self.memory = zeroed(8 * (2 * self.padded + self.padded // GROUP * width * depth_of(gaps)))
        self.offsets = on_line(self.memory)
        self.products, self.table = self.offsets + self.padded, self.offsets + 2 * self.padded
        fill(self.products, 1, n_classes)
        for j in range(width):
            if self.matters(mean + j, variance + j, alive) and not self.enter(j, mean, variance, alive, temperature):
                return
        for k in range(n_classes):
            self.offsets[k] += (log(prior[k]) - log(self.products[k]) / 2) / temperature if alive[k] else -INFINITY
            top = max(top, self.offsets[k])
        if top == -INFINITY:
            self.fault = 0, 0
        for k in range(0 if joint else n_classes):
            self.offsets[k] -= top

    cdef inline double* cell(self, Py_ssize_t k, Py_ssize_t j) noexcept nogil:
        return self.table + (k // GROUP * self.n_features + j) * depth_of(self.gaps) + k % GROUP

    cdef bint matters(self, const double* mean, const double* variance, const double* alive) noexcept:
        """A feature that is alike in all classes keeps scale 0: it adds nothing, yet NaN and infinity still show."""
        cdef Py_ssize_t k, first = -1, width = self.n_features
        for k in range(self.n_classes):
            if alive[k] and first < 0:
                first = k * width
            elif alive[k] and (mean[k * width] != mean[first] or variance[k * width] != variance[first]):
                return True
        return first >= 0 and (not variance[first] <= DBL_MAX or self.joint and variance[first] != 0)

    cdef bint enter(self, Py_ssize_t j, const double* mean, const double* variance, const double* alive,
                    double temperature) except -1:
        cdef Py_ssize_t k, width = self.n_features
        cdef double log_deviation, product, least = INFINITY, half = 0.5 / temperature, root = sqrt(half)
        cdef double* cell
        for k in range(self.n_classes):
            if alive[k]:
                if not DBL_MIN <= variance[k * width + j] <= DBL_MAX:
                    self.fault = k, j
                    return False
                least = min(least, variance[k * width + j])
        # A posterior needs log deviations only relative to the least, which keeps them small and not negative.
        cdef double unit = TWO_PI if self.joint else 1 / least, base = -log(TWO_PI) if self.joint else log(least)
        for k in range(self.n_classes):
            if alive[k]:
                cell = self.cell(k, j)
                cell[CENTRE], cell[SCALE] = mean[k * width + j], root / sqrt(variance[k * width + j])
                product = self.products[k] * (variance[k * width + j] * unit)
                if not self.gaps and 1 / PRODUCT_RANGE < product < PRODUCT_RANGE:
                    self.products[k] = product
                    continue
                log_deviation = half * (log(variance[k * width + j]) - base)
                if self.gaps:
                    cell[LOG_DEVIATION] = log_deviation
                else:
                    self.offsets[k] -= log_deviation + half * log(self.products[k])
                    self.products[k] = 1
        return True

    cdef void score_row(self, const Row* row, double* scores) noexcept nogil:
        cdef Py_ssize_t group, k
        for group in range(self.padded // GROUP):
            k = group * GROUP
            if self.gaps:
                score_group(row.values, self.n_features, self.cell(k, 0), self.offsets + k, scores + k, True)
            else:
                score_group(row.values, self.n_features, self.cell(k, 0), self.offsets + k, scores + k, False)

    cdef void score_tile(self, Rows rows, Py_ssize_t first, Py_ssize_t n, Work* work) noexcept nogil:
        cdef Py_ssize_t panel, quad, k, col, width, quads = ceil_div(self.n_classes, QUAD)
        cdef Ahead ahead = (<Dense>rows).ahead(first + TILE, TILE, quads * self.n_features * TILE_STEPS)
        cdef const double* offsets
        for panel in range(ceil_div(self.n_features, PANEL)):
            col = panel * PANEL
            width = min(<Py_ssize_t>PANEL, self.n_features - col)
            (<Dense>rows).by_columns(first, n, col, width, work.stage, work.panel)
            for quad in range(quads):
                k = quad * QUAD
                offsets = self.offsets + k if panel == 0 else NULL
                if self.gaps:
                    score_quad(work.panel, width, n, self.cell(k, col), offsets, work.scores + k * TILE, &ahead,
                               self.n_classes - k, True)
                else:
                    score_quad(work.panel, width, n, self.cell(k, col), offsets, work.scores + k * TILE, &ahead,
                               self.n_classes - k, False)

    cdef double lead(self, const Row* row, Py_ssize_t k, Py_ssize_t rival) noexcept nogil:
        cdef Balance balance = Balance(0, 0)
        cdef const double* a = self.cell(k, 0)
        cdef const double* b = self.cell(rival, 0)
        cdef Py_ssize_t j
        for j in range(self.n_features):
            if row.values[j] == row.values[j]:
                weigh(&balance, excess(row.values[j], a, b) + (a[LOG_DEVIATION] - b[LOG_DEVIATION] if self.gaps else 0))
            a += depth_of(self.gaps)
            b += depth_of(self.gaps)
        return (balance.gains - balance.losses) + (self.offsets[k] - self.offsets[rival])

    cdef Screen screen(self, Rows rows):
        if self.n_classes == 1 or rows.n_rows < SCREEN_ROWS:
            return None
        cdef GaussianScreen screen = GaussianScreen(self)
        return screen if screen.usable else None
