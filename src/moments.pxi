# Weight, mean and variance of each class and feature, in one pass over X.
#
# A class's cells are four planes. The mean is MEAN + REST: with one float, the mean of a long stream of
# timestamps would stop moving. While a block is being summed the same planes hold a shift and two sums.

cdef enum:
    COUNT = 0
    MEAN = 1
    REST = 2
    VARIANCE = 3
    PLANES = 4
    SHIFT = MEAN
    SUM = REST
    SQUARES = VARIANCE

    # A shift far from the mean cancels digits. Past this factor the block is summed again, around its mean.
    MAX_CANCELLATION = 1024
    MAX_PASSES = 48         # each pass brings the shift some 15 digits nearer; float64 spans 630

cdef struct Cell:
    double count
    double mean
    double rest
    double variance


cdef inline Cell get_cell(const double* at, Py_ssize_t pitch) noexcept nogil:
    return Cell(at[COUNT * pitch], at[MEAN * pitch], at[REST * pitch], at[VARIANCE * pitch])


cdef inline void put_cell(double* at, Py_ssize_t pitch, Cell cell) noexcept nogil:
    at[COUNT * pitch], at[MEAN * pitch] = cell.count, cell.mean
    at[REST * pitch], at[VARIANCE * pitch] = cell.rest, cell.variance


cdef inline Cell cell_around(double count, double origin, double offset, double variance) noexcept nogil:
    """The cell whose mean is origin + offset, with nothing rounded away (Knuth's two-sum)."""
    cdef double mean = origin + offset
    cdef double moved = mean - origin
    return Cell(count, mean, (origin - (mean - moved)) + (offset - moved), variance)


cdef inline Cell merged(Cell a, Cell b) noexcept nogil:
    """Chan's formula, as a step from the heavier side."""
    if b.count > a.count:
        a, b = b, a
    if b.count == 0:
        return a
    cdef double share = b.count / (a.count + b.count)
    cdef double delta = (b.mean - a.mean) + (b.rest - a.rest)
    cdef double step = share * delta
    return cell_around(a.count + b.count, a.mean, a.rest + step,
                       a.variance + (share * (b.variance - a.variance) + step * (delta - step)))


cdef inline Cell summed(double count, double shift, double total, double squares, double unit) noexcept nogil:
    """The cell of these sums about `shift`. Its count is in the caller's weights, `unit` times the block's."""
    if count == 0:
        return Cell(0, 0, 0, 0)
    cdef double offset = total / count
    return cell_around(count * unit, shift, offset, max(0.0, squares - total * offset) / count)


cdef inline bint cancels(double count, double total, double squares) noexcept nogil:
    return count > 0 and total * (total / count) > squares * (1 - 1.0 / MAX_CANCELLATION)


cdef void merge_class(double* into, Py_ssize_t width, const double* source, Py_ssize_t pitch) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        put_cell(into + j, width, merged(get_cell(into + j, width), get_cell(source + j, pitch)))


def merge_moments(cnp.ndarray weight, cnp.ndarray cells, cnp.ndarray more_weight, cnp.ndarray more_cells,
                  list places not None) -> None:
    """Merge class c of the second pair into class places[c] of the first, in place."""
    cdef Py_ssize_t c, k, n_classes = len(weight), width = cnp.PyArray_DIM(cells, 2), size = PLANES * width
    cdef double* weights = doubles(weight, n_classes)
    cdef double* into = doubles(cells, n_classes * size)
    cdef const double* more_weights = doubles(more_weight, len(places))
    cdef const double* source = doubles(more_cells, len(places) * size)
    for c, k in enumerate(places):
        if not 0 <= k < n_classes:
            raise IndexError(k)
        weights[k] += more_weights[c]
        merge_class(into + k * size, width, source + c * size, width)


def all_finite(cnp.ndarray array not None) -> bool:
    """As numpy.isfinite(array).all(), less a microsecond."""
    cdef Py_ssize_t i, size = cnp.PyArray_SIZE(array), bad = 0
    cdef const double* values = doubles(array, size)
    for i in range(size):
        bad += not fabs(values[i]) <= DBL_MAX
    return bad == 0


cdef inline void add_row(const double* x, vec weight, double* sums, Py_ssize_t pitch, bint gaps,
                         Ahead* ahead) noexcept nogil:
    cdef Py_ssize_t v
    cdef vec value, shift, deviation, weighted
    cdef mask seen
    cdef double* at
    for v in range(pitch // LANES):
        prefetch(ahead.at)
        ahead.at += ahead.step
        at = sums + v * LANES
        value, shift = v_load(x + v * LANES), v_load(at + SHIFT * pitch)
        if gaps:  # a cell's first observed value becomes its shift
            seen = v_eq(value, value)
            shift = v_select(v_eq(shift, shift), shift, value)
            v_store(at + SHIFT * pitch, shift)
            v_store(at + COUNT * pitch, v_add(v_load(at + COUNT * pitch), v_keep(seen, weight)))
            deviation = v_keep(seen, v_sub(value, shift))
        else:
            deviation = v_sub(value, shift)
        weighted = v_mul(weight, deviation)
        v_store(at + SUM * pitch, v_add(v_load(at + SUM * pitch), weighted))
        v_store(at + SQUARES * pitch, v_fma(weighted, deviation, v_load(at + SQUARES * pitch)))


@cython.final
cdef class DenseMoments(DenseTraining):
    """`cells` is classes x PLANES x features."""

    cdef double unit    # a power of two that divides the weights, so that their size cannot overflow a sum
    cdef bint gaps

    def __cinit__(self, rows, codes, weights, offset, weight, cnp.ndarray cells, double unit, bint gaps):
        self.unit, self.gaps, self.total = unit, gaps, doubles(cells, self.n_classes * PLANES * self.rows.n_cols)
        self.cut(PLANES * self.rows.n_cols, PLANES * self.pitch)

    cdef bint summarise(self, Py_ssize_t first, Py_ssize_t stop, double* partial, double* stage) noexcept nogil:
        cdef int passes
        for passes in range(MAX_PASSES):
            if not self.add_rows(first, stop, partial, stage, passes == 0):
                return False
            if not self.recentre(partial):
                break
        return self.finish(partial)

    cdef bint add_rows(self, Py_ssize_t first, Py_ssize_t stop, double* partial, double* stage,
                       bint fresh) noexcept nogil:
        cdef int32_t[FIT_TILE_CELLS] codes
        cdef Py_ssize_t i, n, x_pitch, pitch = self.pitch, width = self.rows.n_cols
        cdef const double* weights = self.weights
        cdef double* planes = partial + self.head
        cdef double weight = 1, shrink = 1 / self.unit
        cdef bint gaps = self.gaps
        cdef const double* x
        cdef double* sums
        cdef Ahead ahead
        memset(partial, 0, 8 * self.head)
        while first < stop:
            n = min(self.tile_rows, stop - first)
            x = self.rows.by_rows(first, n, 0, width, stage, &x_pitch)
            ahead = self.rows.ahead(first + n, n, n * pitch // LANES)
            self.codes.read(self.offset + first, n, codes)
            for i in range(n):
                if weights != NULL:
                    weight = weights[first + i] * shrink
                    if weight == 0:
                        if not acceptable(x + i * x_pitch, width, gaps):
                            return False
                        continue
                sums = planes + codes[i] * PLANES * pitch
                if partial[codes[i]] == 0:
                    self.begin(sums, x + i * x_pitch, fresh)
                partial[codes[i]] += weight
                if gaps:
                    add_row(x + i * x_pitch, v_set(weight), sums, pitch, True, &ahead)
                else:
                    add_row(x + i * x_pitch, v_set(weight), sums, pitch, False, &ahead)
            first += n
        return True

    cdef void begin(self, double* sums, const double* x, bint fresh) noexcept nogil:
        """Start a class's sums, on the first pass around its first row."""
        memset(sums + COUNT * self.pitch, 0, 8 * self.pitch)
        memset(sums + SUM * self.pitch, 0, 16 * self.pitch)
        if fresh:
            memcpy(sums + SHIFT * self.pitch, x, 8 * self.pitch)

    cdef bint recentre(self, double* partial) noexcept nogil:
        """Move each shift that cancels too much to its mean, and say whether there was one."""
        cdef Py_ssize_t k, j, pitch = self.pitch
        cdef double count
        cdef double* at
        cdef bint moved = False
        for k in range(self.n_classes):
            for j in range(self.rows.n_cols if partial[k] else 0):
                at = partial + self.head + k * PLANES * pitch + j
                count = at[COUNT * pitch] if self.gaps else partial[k]
                if cancels(count, at[SUM * pitch], at[SQUARES * pitch]):
                    at[SHIFT * pitch] += at[SUM * pitch] / count
                    moved = True
        return moved

    cdef bint finish(self, double* partial) noexcept nogil:
        """Turn sums into cells. False if NaN, infinity or overflow shows in them."""
        cdef Py_ssize_t k, j, pitch = self.pitch
        cdef double* at
        for k in range(self.n_classes):
            for j in range(self.rows.n_cols if partial[k] else 0):
                at = partial + self.head + k * PLANES * pitch + j
                if not at[SQUARES * pitch] <= DBL_MAX:
                    return False
                put_cell(at, pitch, summed(at[COUNT * pitch] if self.gaps else partial[k], at[SHIFT * pitch],
                                           at[SUM * pitch], at[SQUARES * pitch], self.unit))
        return True

    cdef void fold(self, Py_ssize_t slot) noexcept nogil:
        cdef const double* partial = self.partial(slot)
        cdef Py_ssize_t k, width = self.rows.n_cols
        for k in range(self.n_classes):
            if partial[k]:
                self.total_weight[k] += partial[k] * self.unit
                merge_class(self.total + k * PLANES * width, width,
                            partial + self.head + k * PLANES * self.pitch, self.pitch)
