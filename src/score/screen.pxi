# Gaussian winners in float32, at twice the lanes and two operations a term, wherever rounding cannot change them.
#
# A class's cost is minus its score. docs/method.md derives |computed - exact| <= rho * exact + beta for it.

cdef enum:
    SCREEN_ROWS = 512       # with fewer, building the tables takes longer than they save
    FLANES = 2 * LANES
    FSTRIP = 2 * FLANES
    STAGED_ROWS = 16        # converted at a time, so that they stay in L1 beside the panel
    # Memory must stay busy throughout, so narrowing and scoring each prefetch half a line for each line of X.
    COST_STEPS = (4 * FSTRIP + LINE - 1) // LINE
    MAX_SCREEN_CLASSES = 1 << 24    # float32 counts exactly up to here

cdef double UNIT_ROUNDOFF = 2.0 ** -24
cdef double SCALE_RANGE = 2.0 ** 60     # within it, what underflows in float32 is far below beta
cdef double COST_RANGE = 2.0 ** 100     # below it, a rival whose cost overflowed has truly lost


cdef inline fvec add_cost(fvec total, fvec z, fvec shift, fvec scale, fvec log_deviation, bint gaps) noexcept nogil:
    cdef fvec t = f_fma(z, scale, shift)
    if gaps:
        return f_add(total, f_keep(f_eq(z, z), f_fma(t, t, log_deviation)))
    return f_fma(t, t, total)


cdef inline void cost_strips(const float* panel, Py_ssize_t width, const float* table, const float* starts,
                             float* costs, Ahead* cursor, int classes, bint gaps) noexcept nogil:
    cdef fvec[QUAD][2] sums
    cdef fvec z0, z1, shift, scale, log_deviation
    cdef const float* p
    cdef float* out
    cdef Py_ssize_t strip, j, c, half
    cdef Ahead ahead = cursor[0]
    for strip in range(TILE // FSTRIP):
        for c in range(classes):
            sums[c][0] = sums[c][1] = f_set(0)
        for j in range(width):
            fetch(&ahead, COST_STEPS)
            z0, z1 = f_load(panel + j * TILE + strip * FSTRIP), f_load(panel + j * TILE + strip * FSTRIP + FLANES)
            p = table + j * depth_of(gaps)
            for c in range(classes):
                shift, scale = f_set(p[CENTRE + c]), f_set(p[SCALE + c])
                log_deviation = f_set(p[LOG_DEVIATION + c] if gaps else 0)
                sums[c][0] = add_cost(sums[c][0], z0, shift, scale, log_deviation, gaps)
                sums[c][1] = add_cost(sums[c][1], z1, shift, scale, log_deviation, gaps)
        for c in range(classes):
            for half in range(2):
                out = costs + c * TILE + strip * FSTRIP + half * FLANES
                f_store(out, f_add(f_load(out) if starts == NULL else f_set(starts[c]), sums[c][half]))
    cursor[0] = ahead


cdef inline void cost_quad(const float* panel, Py_ssize_t width, const float* table, const float* starts,
                           float* costs, Ahead* ahead, Py_ssize_t classes, bint gaps) noexcept nogil:
    if classes >= 4:
        cost_strips(panel, width, table, starts, costs, ahead, 4, gaps)
    elif classes == 3:
        cost_strips(panel, width, table, starts, costs, ahead, 3, gaps)
    else:
        cost_strips(panel, width, table, starts, costs, ahead, 2, gaps)


cdef inline void narrow_columns(const double* x, Py_ssize_t pitch, Py_ssize_t n, const double* origins, float* out,
                                Ahead* cursor, int columns) noexcept nogil:
    """Centre and round a few columns of n rows. A constant `columns` lets the compiler transpose no others."""
    cdef double[LANES * LANES] low, high
    cdef vec origin
    cdef Py_ssize_t i, j
    cdef Ahead ahead = cursor[0]
    for i in range(n // FLANES):
        fetch(&ahead, ceil_div(columns * COST_STEPS, 2))
        transpose_square(x + i * FLANES * pitch, pitch, low, LANES)
        transpose_square(x + (i * FLANES + LANES) * pitch, pitch, high, LANES)
        for j in range(columns):
            origin = v_set(origins[j])
            f_store(out + j * TILE + i * FLANES,
                    f_narrow(v_sub(v_load(low + j * LANES), origin), v_sub(v_load(high + j * LANES), origin)))
    cursor[0] = ahead


@cython.final
cdef class NormalScreen(Screen):
    cdef Py_ssize_t n_classes, n_features
    cdef bint gaps
    cdef void* memory
    cdef double* origins    # each feature is centred once, in float64
    cdef float* starts
    cdef float* table       # laid out as the term's
    cdef float ratio, margin    # the runner-up must cost more than the winner * ratio + margin

    cdef bint prepare(self, NormalTerm term, const double* offsets) except -1:
        """False if float32 cannot hold this term."""
        cdef Py_ssize_t k, j, at, width = term.width
        cdef Py_ssize_t size = term.padded // GROUP * width * depth_of(term.gaps)
        cdef double shift, shift_squares, widest = 0
        cdef const double* cell
        self.n_classes, self.n_features, self.gaps = term.n_classes, width, term.gaps
        self.memory = zeroed(8 * (width + LANES) + 4 * (term.padded + size))
        self.origins = <double*>self.memory
        self.starts = <float*>(self.origins + width + LANES)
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
                if self.gaps:
                    self.table[at + LOG_DEVIATION] = <float>cell[LOG_DEVIATION]
                shift_squares += shift * shift
            if not shift_squares < COST_RANGE:
                return False
            widest = max(widest, shift_squares)
        cdef double rho = 1.1 * (64 + PANEL + ceil_div(width, PANEL)) * UNIT_ROUNDOFF
        cdef double beta = (0.6 * widest + 1) * UNIT_ROUNDOFF
        self.ratio, self.margin = <float>(1 + 3 * rho), <float>(3 * beta)
        return rho < 0.05 and self.n_classes < MAX_SCREEN_CLASSES

    def __dealloc__(self):
        free(self.memory)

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
        cdef Py_ssize_t panel, quad, k, col, width, quads = ceil_div(self.n_classes, QUAD)
        cdef bint direct = rows.row_major and n == TILE
        cdef Py_ssize_t steps = quads * self.n_features * (TILE // FSTRIP) * COST_STEPS
        cdef Ahead ahead = rows.ahead(first + TILE, TILE, steps + self.n_features * (TILE // FSTRIP) * COST_STEPS)
        cdef float* narrow = <float*>(work.panel if direct else work.stage)
        cdef float* costs = <float*>work.scores
        cdef const float* table
        cdef const float* starts
        for panel in range(ceil_div(self.n_features, PANEL)):
            col = panel * PANEL
            width = min(<Py_ssize_t>PANEL, self.n_features - col)
            if direct:
                self.narrow_rows(rows, first, col, width, work.stage, narrow, &ahead)
            else:
                rows.by_columns(first, n, col, width, work.stage, work.panel)
                self.narrow(work.panel, col, width, narrow, &ahead)
            for quad in range(quads):
                k = quad * QUAD
                table = self.table + (k // GROUP * self.n_features + col) * depth_of(self.gaps) + k % GROUP
                starts = self.starts + k if panel == 0 else NULL
                if self.gaps:
                    cost_quad(narrow, width, table, starts, costs + k * TILE, &ahead, self.n_classes - k, True)
                else:
                    cost_quad(narrow, width, table, starts, costs + k * TILE, &ahead, self.n_classes - k, False)
        return ~self.judge(costs, out) & first_bits(n)

    cdef inline void narrow(self, const double* panel, Py_ssize_t col, Py_ssize_t width, float* out,
                            Ahead* ahead) noexcept nogil:
        cdef Py_ssize_t j, v, at
        cdef vec origin, low, high
        for j in range(width):
            origin = v_set(self.origins[col + j])
            fetch(ahead, TILE // FSTRIP * COST_STEPS)
            for v in range(TILE // FLANES):
                at = j * TILE + v * FLANES
                low, high = v_load(panel + at), v_load(panel + at + LANES)
                f_store(out + at, f_narrow(v_sub(low, origin), v_sub(high, origin)))

    cdef inline void narrow_rows(self, Dense rows, Py_ssize_t first, Py_ssize_t col, Py_ssize_t width, double* stage,
                                 float* out, Ahead* ahead) noexcept nogil:
        """As `narrow`, from rows that are transposed in registers on the way."""
        cdef const double* x
        cdef float* target
        cdef Py_ssize_t strip, v, j, pitch
        cdef Py_ssize_t run = TILE if first + TILE <= rows.safe_rows else STAGED_ROWS
        for strip in range(TILE // run):
            x = rows.by_rows(first + strip * run, run, col, width, stage, &pitch)
            for v in range(ceil_div(width, LANES)):
                j = v * LANES
                target = out + j * TILE + strip * run
                if width - j > LANES // 2:
                    narrow_columns(x + j, pitch, run, self.origins + col + j, target, ahead, LANES)
                else:
                    narrow_columns(x + j, pitch, run, self.origins + col + j, target, ahead, LANES // 2)

    cdef inline uint64_t judge(self, const float* costs, double* out) noexcept nogil:
        """Write the winners. Returns a bit for each one that is certain."""
        cdef float[TILE] winners
        cdef Py_ssize_t v, k
        cdef fvec best, second, winner, cost, number, needed
        cdef uint64_t lanes, certain = 0
        for v in range(TILE // FLANES):
            best, second = f_load(costs + v * FLANES), f_set(INFINITY)
            winner = number = f_set(0)
            for k in range(1, self.n_classes):
                cost = f_load(costs + k * TILE + v * FLANES)
                number = f_add(number, f_set(1))
                winner = f_max(winner, f_keep(f_lt(cost, best), number))
                second = f_min(second, f_max(cost, best))
                best = f_min(cost, best)
            f_store(winners + v * FLANES, winner)
            needed = f_fma(best, f_set(self.ratio), f_set(self.margin))
            lanes = f_bits(f_lt(needed, second)) & f_bits(f_lt(best, f_set(<float>COST_RANGE)))
            certain |= lanes << (v * FLANES)
        for k in range(TILE):
            out[k] = winners[k]
        return certain
