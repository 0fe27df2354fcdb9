# What the compiled forms of term share. Each is built from a term of cgnb/_terms, and never changes.

cimport numpy as cnp
from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, NAN, expm1, fabs, floor, fmod, lgamma, log, log1p
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from cgnb._runtime cimport loops
from cgnb._runtime.memory cimport Owner, doubles
from cgnb._runtime.prefetching cimport Prefetcher
from cgnb._runtime.rows cimport Dense, Rows
from cgnb._runtime.tiles cimport GROUP, TILE, Row, acceptable, first_bits, round_up

# What a cell passes through before a term sees it. cgnb/_terms/transforms.py says what each one means.
#
# A missing value stays NaN, except in IS_MISSING. A value outside the transform's domain becomes infinity, which every term refuses.

cdef dict TRANSFORM_KINDS = {
    "identity": IDENTITY, "log": LOGARITHM, "box-cox": BOX_COX, "threshold": THRESHOLD, "share": SHARE, "flag": FLAG,
    "count": WHOLE_COUNT, "hour": HOUR, "weekday": WEEKDAY, "month": MONTH, "is_missing": IS_MISSING,
}


cdef Transform transform_of(transform) except *:
    return Transform(TRANSFORM_KINDS[transform.name], transform.parameter, transform.centre)


cdef inline double log_ratio(double x, double scale) noexcept nogil:
    if scale / 2 < x < 2 * scale:
        return log1p((x - scale) / scale)
    return log(x) if scale == 1 else log(x) - log(scale)


cdef inline double calendar_part(double seconds, TransformKind kind) noexcept nogil:
    """Return the hour, weekday or month. `month_of` in cgnb/_terms/transforms.py explains the constants.

    The calendar repeats every four centuries, so the time is moved to where it is a positive integer.
    """
    cdef double cycle = 146097.0 * 86400
    cdef uint64_t time = <int64_t>((seconds if fabs(seconds) < cycle else fmod(seconds, cycle)) + cycle)
    if kind == HOUR:
        return <int>(time // 3600 % 24)
    cdef unsigned int days = <unsigned int>(time // 86400)
    if kind == WEEKDAY:
        return <int>((days + 3) % 7)
    cdef unsigned int day_of_century = (4 * (days + 719468) + 3) % 146097 // 4
    cdef unsigned int day_of_year = (4 * day_of_century + 3) % 1461 // 4
    return <int>(((5 * day_of_year + 2) // 153 + 2) % 12)


cdef inline double transformed(double x, Transform transform) noexcept nogil:
    if transform.kind == IS_MISSING:
        return x != x
    if transform.kind == IDENTITY or not fabs(x) <= DBL_MAX:
        return x
    if transform.kind == HOUR or transform.kind == WEEKDAY or transform.kind == MONTH:
        return calendar_part(x, transform.kind)
    if transform.kind == THRESHOLD:
        return x > transform.parameter
    if transform.kind == SHARE:
        return x if -DBL_MIN < x <= 1 else INFINITY
    if transform.kind == FLAG:
        return x if x == 0 or x == 1 else INFINITY
    if transform.kind == WHOLE_COUNT:
        return x if 0 <= x <= 2.0 ** 53 and x == floor(x) else INFINITY
    if x <= 0:
        return INFINITY
    if transform.kind == LOGARITHM:
        return log_ratio(x, transform.parameter)
    if transform.parameter == 0:
        return log(x) - transform.centre
    return expm1(transform.parameter * (log(x) - transform.centre)) / transform.parameter


cdef void transform_run(double* values, Py_ssize_t n, Transform transform) noexcept nogil:
    cdef Py_ssize_t i
    if transform.kind == THRESHOLD:
        loops.binarise(values, n, transform.parameter)
    elif transform.kind != IDENTITY:
        for i in range(n):
            values[i] = transformed(values[i], transform)


cdef inline double within(Range range_, double x) noexcept nogil:
    """Return NaN for a finite x outside the range. Infinity stays, so that it is refused."""
    return x if range_.low <= x < range_.high or fabs(x) > DBL_MAX else NAN


cdef inline bint has_measure(Transform transform) noexcept nogil:
    return transform.kind == LOGARITHM or transform.kind == BOX_COX or transform.kind == WHOLE_COUNT


cdef inline double log_measure(double x, Transform transform) noexcept nogil:
    """What makes a term's score a density of x itself: the log of the transform's slope, or of 1 / x! for a count."""
    if x != x or not has_measure(transform):
        return 0
    if transform.kind == WHOLE_COUNT:
        return -lgamma(x + 1)
    if transform.kind == LOGARITHM:
        return -log(x)
    return transform.parameter * (log(x) - transform.centre) - log(x)


cdef class Screen(Owner):
    cdef uint64_t winners(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work, double* out) noexcept nogil:
        return first_bits(n)


cdef class Term(Owner):
    def __cinit__(self, term, context, *_):
        cdef cnp.ndarray columns = cnp.PyArray_FROM_OTF(term.columns, cnp.NPY_INTP, cnp.NPY_ARRAY_IN_ARRAY)
        cdef const Py_ssize_t* column = <const Py_ssize_t*>cnp.PyArray_DATA(columns)
        cdef Py_ssize_t j, n_features = context.n_features
        self.n_classes, self.width = len(context.class_weights), cnp.PyArray_SIZE(columns)
        self.padded, self.transform = round_up(self.n_classes, GROUP), transform_of(term.transform)
        self.skips_missing, self.sparse, self.joint = context.skips_missing, context.sparse, context.joint
        self.limit, self.row_work = INFINITY, self.width * (0.4 + 0.1 * self.n_classes)
        self.has_common = self.joint and has_measure(self.transform)
        self.constants = self.zeros(self.padded)
        self.linked = term.link is not None
        if self.linked:
            self.largest_shortfall, self.logarithmic_link = term.link
            self.link_weight = term.weight
        if self.has_common:
            self.weights = term.column_weights
        cdef bint whole = self.width == n_features
        for j in range(self.width):
            whole &= column[j] == j
            if not 0 <= column[j] < n_features:
                raise IndexError(column[j])
        if not self.width or (self.sparse and not whole):
            raise ValueError("a term needs a column, and all of them if rows are sparse")
        if not whole:
            self.columns = <Py_ssize_t*>self.zeroed(self.width * sizeof(Py_ssize_t))
            memcpy(self.columns, column, self.width * sizeof(Py_ssize_t))
        if context.ranges is not None and self.transform.kind == IDENTITY:
            self.keep_ranges(context.ranges[columns])

    cdef int keep_ranges(self, cnp.ndarray ranges) except -1:
        cdef const double* ends = doubles(ranges, 2 * self.width)
        cdef Py_ssize_t j
        for j in range(self.width):
            if self.ranges == NULL and ends[2 * j + 1] < INFINITY:
                self.ranges = <Range*>memcpy(self.zeros(2 * self.width), ends, self.width * sizeof(Range))
        return 0

    cdef int set_constants(self, cnp.ndarray constants) except -1:
        memcpy(self.constants, doubles(constants, self.n_classes), 8 * self.n_classes)
        return 0

    cdef int copy_entries(self, cnp.ndarray entries, Py_ssize_t n, double* table) except -1:
        cdef const double* source = doubles(entries, n * self.n_classes)
        cdef Py_ssize_t e
        for e in range(n):
            memcpy(table + e * self.padded, source + e * self.n_classes, 8 * self.n_classes)
        return 0

    # Reading

    cdef Row cells_of(self, const Row* row, double* room) noexcept nogil:
        cdef Row cells = self.cells_to_learn(row, room)
        cdef Py_ssize_t j
        if self.ranges == NULL:
            return cells
        for j in range(self.width):
            room[j] = within(self.ranges[j], cells.values[j])
        return Row(room, row.columns, self.width)

    cdef Row cells_to_learn(self, const Row* row, double* room) noexcept nogil:
        cdef Py_ssize_t j, count = row.count if self.columns == NULL else self.width
        if self.columns == NULL and self.transform.kind == IDENTITY:
            return row[0]
        for j in range(count):
            room[j] = row.values[self.column(j)]
        transform_run(room, count, self.transform)
        return Row(room, row.columns, count)

    cdef void load_panel(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Py_ssize_t col, Py_ssize_t width,
                         double* stage, double* panel, Prefetcher* ahead=NULL) noexcept nogil:
        cdef Py_ssize_t j
        if self.columns == NULL:
            rows.by_columns(first, n, col, width, stage, panel, ahead)
        else:
            for j in range(width):
                loops.widen(rows.column(self.columns[col + j]), first, n, panel + j * TILE)
        if self.transform.kind != IDENTITY:
            for j in range(width):
                transform_run(panel + j * TILE, n, self.transform)
        for j in range(width if self.ranges else 0):
            self.apply_range(col + j, panel + j * TILE, n)

    cdef void apply_range(self, Py_ssize_t j, double* values, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t i
        if self.ranges != NULL and self.ranges[j].high < INFINITY:
            for i in range(n):
                values[i] = within(self.ranges[j], values[i])

    # What a form supplies. `cells` comes from `cells_of`, and scores have room for `padded` classes.

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        pass

    cdef void add_tile(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work, double* scores) noexcept nogil:
        pass

    cdef void vote(self, Py_ssize_t col, Py_ssize_t width, const double* cells, double* scores) noexcept nogil:
        pass

    cdef bint add_carefully(self, const Row* cells, double* scores) noexcept nogil:
        if not acceptable(cells.values, cells.count, self.skips_missing):
            return False
        self.add_row(cells, scores)
        return True

    cdef double advantage(self, const Row* cells, Py_ssize_t k, Py_ssize_t rival) noexcept nogil:
        return 0

    cdef double common_score(self, const Row* row) noexcept nogil:
        cdef const double* weights = <const double*>cnp.PyArray_DATA(self.weights)
        cdef double total = 0
        cdef Py_ssize_t j
        for j in range(self.width):
            if weights[j]:
                total += weights[j] * log_measure(row.values[self.column(j)], self.transform)
        return total

    cdef Screen screen(self, const double* offsets, Rows rows):
        return None

    # Links

    cdef void link(self, const double* own, double* scores, Py_ssize_t stride) noexcept nogil:
        cdef Py_ssize_t k
        cdef double difference, best = -INFINITY
        for k in range(self.n_classes):
            best = max(own[k * stride], best)
        for k in range(self.n_classes):
            difference = best - own[k * stride] if best < INFINITY else NAN
            if difference > self.largest_shortfall:
                difference = self.largest_shortfall
            scores[k * stride] -= self.link_weight * (2 * log1p(difference) if self.logarithmic_link else difference)


cdef class Squares(Term):
    def __cinit__(self, *_):
        self.limit = INFINITY if self.joint or self.linked else FAR_SCORE

    cdef bint add_carefully(self, const Row* cells, double* scores) noexcept nogil:
        cdef Py_ssize_t k
        if not acceptable(cells.values, cells.count, self.skips_missing):
            return False
        if self.joint:
            self.add_row(cells, scores)
            for k in range(self.n_classes):
                if scores[k] != scores[k]:  # a density too small for float64
                    scores[k] = -INFINITY
        return True
