# The normal form: constant - the sum over columns of ((x - mean) * scale)^2, with scale = 1 / sqrt(2 variance).
#
# The subtraction comes first, so timestamps lose nothing. Tiles have rows in lanes and single rows have classes
# in lanes; both add a panel's squares in column order and then the panels in order, so their bits agree.
# With gaps, each observed column brings its own log standard deviation, in place of the constant's.

cdef enum:
    CENTRE = 0      # a feature's parameters for a group of classes: GROUP of each
    SCALE = GROUP
    LOG_DEVIATION = 2 * GROUP

cdef double FAR_VOTE = 1024  # a square beyond this is taken relative to another class's
cdef double TWO_PI = 6.283185307179586
cdef double PRODUCT_RANGE = 2.0 ** 500  # a product within it was made of normal numbers, and so kept its digits


cdef inline Py_ssize_t depth_of(bint gaps) noexcept nogil:
    return 3 * GROUP if gaps else 2 * GROUP


cdef inline vec add_square(vec total, vec x, vec centre, vec scale, vec log_deviation, bint gaps) noexcept nogil:
    cdef vec t = v_mul(v_sub(x, centre), scale)
    if gaps:
        return v_add(total, v_keep(v_eq(x, x), v_fma(t, t, log_deviation)))
    return v_fma(t, t, total)


cdef inline void score_strips(const double* panel, Py_ssize_t width, Py_ssize_t n, const double* table,
                              double* scores, Ahead* cursor, int classes, int vectors, bint gaps) noexcept nogil:
    """One panel's squares for up to QUAD classes, so many vectors of rows at a time."""
    cdef vec[QUAD][2 * ABREAST] sums
    cdef vec[2 * ABREAST] x
    cdef vec centre, scale, log_deviation
    cdef const double* p
    cdef double* out
    cdef Py_ssize_t strip, i, j, c, v
    cdef Ahead ahead = cursor[0]
    for strip in range(ceil_div(n, vectors * LANES)):
        i = strip * vectors * LANES
        for c in range(classes):
            for v in range(vectors):
                sums[c][v] = v_set(0)
        for j in range(width):
            fetch(&ahead, STRIP_LINES * vectors // 2)
            for v in range(vectors):
                x[v] = v_load(panel + j * TILE + i + v * LANES)
            p = table + j * depth_of(gaps)
            for c in range(classes):
                centre, scale = v_set(p[CENTRE + c]), v_set(p[SCALE + c])
                log_deviation = v_set(p[LOG_DEVIATION + c] if gaps else 0)
                for v in range(vectors):
                    sums[c][v] = add_square(sums[c][v], x[v], centre, scale, log_deviation, gaps)
        for c in range(classes):
            for v in range(vectors):
                out = scores + c * TILE + i + v * LANES
                v_store(out, v_sub(v_load(out), sums[c][v]))
    cursor[0] = ahead


cdef inline void score_quad(const double* panel, Py_ssize_t width, Py_ssize_t n, const double* table,
                            double* scores, Ahead* ahead, Py_ssize_t classes, bint gaps) noexcept nogil:
    """Constant arguments let the compiler unroll each case into registers. The more sums, the fewer stalls."""
    if n <= STRIP:
        score_strips(panel, width, n, table, scores, ahead, 4, 2, gaps)
    elif classes >= 4:
        score_strips(panel, width, n, table, scores, ahead, 4, ABREAST, gaps)
    elif classes == 3:
        score_strips(panel, width, n, table, scores, ahead, 3, ABREAST, gaps)
    else:
        score_strips(panel, width, n, table, scores, ahead, 2, 2 * ABREAST, gaps)


cdef inline void score_group(const double* x, Py_ssize_t n_features, const double* table, double* scores,
                             bint gaps) noexcept nogil:
    """One row's scores for a group of classes."""
    cdef vec[GROUP_VECTORS] sums, totals
    cdef Py_ssize_t panel, j, v
    cdef const double* p
    for v in range(GROUP_VECTORS):
        totals[v] = v_load(scores + v * LANES)
    for panel in range(ceil_div(n_features, PANEL)):
        for v in range(GROUP_VECTORS):
            sums[v] = v_set(0)
        for j in range(panel * PANEL, min(n_features, (panel + 1) * PANEL)):
            for v in range(GROUP_VECTORS):
                p = table + j * depth_of(gaps) + v * LANES
                sums[v] = add_square(sums[v], v_set(x[j]), v_load(p + CENTRE), v_load(p + SCALE),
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


cdef inline double loss(double x, const double* a, const double* b, bint gaps) noexcept nogil:
    """What a cell takes from class a's score, less what it takes from class b's."""
    if x != x:
        return 0
    return excess(x, a, b) + (a[LOG_DEVIATION] - b[LOG_DEVIATION] if gaps else 0)


@cython.final
cdef class NormalTerm(Squares):
    """`weight` is a float, or an array with one for each column. Variances of classes with weight are not subnormal,
    unless those classes are alike in that column.
    """

    cdef double* table      # groups x columns x depth
    cdef double* products   # of each class's relative variances, so that one logarithm serves many columns
    cdef Py_ssize_t first_alive

    def __cinit__(self, term, context, cnp.ndarray means, cnp.ndarray variances, weight):
        cdef Py_ssize_t j, k, width = self.width
        cdef const double* mean = doubles(means, self.n_classes * width)
        cdef const double* variance = doubles(variances, self.n_classes * width)
        cdef const double* alive = doubles(context.alive, self.n_classes)
        cdef const double* weights = NULL if type(weight) is float else doubles(weight, width)
        cdef double same = weight if weights == NULL else 0
        self.gaps |= context.votes  # a column's vote needs its own log deviation
        self.products = self.reserve(self.padded + self.padded // GROUP * width * depth_of(self.gaps))
        self.table = self.products + self.padded
        fill(self.products, 1, self.n_classes)
        while self.first_alive < self.n_classes - 1 and not alive[self.first_alive]:
            self.first_alive += 1
        for j in range(width):
            if self.matters(mean + j, variance + j, alive):
                self.enter(j, mean, variance, alive, same if weights == NULL else weights[j], weights == NULL)
        for k in range(self.n_classes):
            self.constants[k] -= same * log(self.products[k]) / 2

    cdef inline double* cell(self, Py_ssize_t k, Py_ssize_t j) noexcept nogil:
        return self.table + (k // GROUP * self.width + j) * depth_of(self.gaps) + k % GROUP

    cdef bint matters(self, const double* mean, const double* variance, const double* alive) noexcept:
        """A column that is alike in all classes keeps scale 0: it adds nothing, yet NaN and infinity still show."""
        cdef Py_ssize_t k, first = self.first_alive * self.width
        for k in range(self.n_classes):
            if alive[k] and (mean[k * self.width] != mean[first] or variance[k * self.width] != variance[first]):
                return True
        return self.joint and variance[first] != 0

    cdef void enter(self, Py_ssize_t j, const double* mean, const double* variance, const double* alive,
                    double weight, bint same_weights) noexcept:
        cdef Py_ssize_t k, width = self.width
        cdef double log_deviation, product, least = INFINITY, half = weight / 2, root = sqrt(half)
        cdef double* cell
        for k in range(self.n_classes):
            if alive[k]:
                least = min(least, variance[k * width + j])
        # A posterior needs log deviations only relative to the least, which keeps them small and not negative.
        cdef double unit = TWO_PI if self.joint else 1 / least, base = -log(TWO_PI) if self.joint else log(least)
        for k in range(self.n_classes):
            if alive[k]:
                cell = self.cell(k, j)
                cell[CENTRE], cell[SCALE] = mean[k * width + j], root / sqrt(variance[k * width + j])
                product = self.products[k] * (variance[k * width + j] * unit)
                if same_weights and not self.gaps and 1 / PRODUCT_RANGE < product < PRODUCT_RANGE:
                    self.products[k] = product
                    continue
                log_deviation = half * (log(variance[k * width + j]) - base)
                if self.gaps:
                    cell[LOG_DEVIATION] = log_deviation
                else:
                    self.constants[k] -= log_deviation + half * log(self.products[k])
                    self.products[k] = 1

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        cdef Py_ssize_t group, k
        for group in range(self.padded // GROUP):
            k = group * GROUP
            if self.gaps:
                score_group(cells.values, self.width, self.cell(k, 0), scores + k, True)
            else:
                score_group(cells.values, self.width, self.cell(k, 0), scores + k, False)

    cdef void add_tile(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work, double* scores) noexcept nogil:
        cdef Py_ssize_t panel, quad, k, col, width, quads = ceil_div(self.n_classes, QUAD)
        cdef Ahead ahead = rows.ahead(first + TILE, TILE, self.width * (quads * TILE_STEPS + self.load_steps()))
        cdef const double* table
        for panel in range(ceil_div(self.width, PANEL)):
            col = panel * PANEL
            width = min(<Py_ssize_t>PANEL, self.width - col)
            self.load_panel(rows, first, n, col, width, work.stage, work.panel, &ahead)
            for quad in range(quads):
                k = quad * QUAD
                table = self.cell(k, col)
                if self.gaps:
                    score_quad(work.panel, width, n, table, scores + k * TILE, &ahead, self.n_classes - k, True)
                else:
                    score_quad(work.panel, width, n, table, scores + k * TILE, &ahead, self.n_classes - k, False)

    cdef void vote(self, Py_ssize_t col, Py_ssize_t width, const double* cells, double* scores) noexcept nogil:
        cdef Py_ssize_t v, j, padded = self.padded
        cdef const double* table
        cdef const double* cell
        cdef vec x, square
        for v in range(ceil_div(self.n_classes, LANES)):
            table = self.cell(v * LANES, col)
            for j in range(width):
                x, cell = v_set(cells[j]), table + j * depth_of(True)
                square = add_square(v_set(0), x, v_load(cell + CENTRE), v_load(cell + SCALE),
                                    v_load(cell + LOG_DEVIATION), True)
                v_store(scores + j * padded + v * LANES, v_sub(v_set(0), square))
        cdef const double* references = scores + self.first_alive
        for j in range(width):
            if not references[j * padded] >= -FAR_VOTE:
                self.vote_from_afar(col + j, cells[j], scores + j * padded)

    cdef void vote_from_afar(self, Py_ssize_t j, double x, double* scores) noexcept nogil:
        cdef const double* reference = self.cell(self.first_alive, j)
        cdef Py_ssize_t k
        for k in range(self.n_classes):  # the widest class, whose square is the last to overflow
            if 0 < self.cell(k, j)[SCALE] < reference[SCALE]:
                reference = self.cell(k, j)
        for k in range(self.n_classes):
            scores[k] = -excess(x, self.cell(k, j), reference) - self.cell(k, j)[LOG_DEVIATION]

    cdef double lead(self, const Row* cells, Py_ssize_t k, Py_ssize_t rival) noexcept nogil:
        cdef Balance balance = Balance(0, 0)
        cdef Py_ssize_t j
        for j in range(self.width):
            weigh(&balance, loss(cells.values[j], self.cell(k, j), self.cell(rival, j), self.gaps))
        return balance.gains - balance.losses

    cdef Screen screen(self, const double* offsets, Rows rows):
        if self.n_classes == 1 or rows.n_rows < SCREEN_ROWS or self.columns != NULL or self.transform.kind != IDENTITY:
            return None
        cdef NormalScreen screen = NormalScreen()
        return screen if screen.prepare(self, offsets) else None


def all_normal(cnp.ndarray values not None) -> bool:
    """Whether all are positive, finite and not subnormal."""
    cdef Py_ssize_t i, size = cnp.PyArray_SIZE(values), bad = 0
    cdef const double* value = doubles(values, size)
    for i in range(size):
        bad += not DBL_MIN <= value[i] <= DBL_MAX
    return bad == 0
