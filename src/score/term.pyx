# This module holds the base class of the compiled terms, and the transforms that cells pass through first.
#
# A term computes each class's log-likelihood of some columns. Each form of term (normal, lookup, linear, quadratic and
# mixture) is a subclass in a module of its own. term.pxd describes the fields.

import numpy as np

cimport numpy as cnp
from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, NAN, expm1, fabs, floor, lgamma, log, log1p
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from cgnb._runtime cimport loops
from cgnb._runtime.calendar cimport hour_of, month_of, weekday_of
from cgnb._runtime.memory cimport Owner, doubles
from cgnb._runtime.prefetching cimport Prefetcher
from cgnb._runtime.rows cimport Dense, Rows, Sparse
from cgnb._runtime.tiles cimport GROUP, TILE, Row, acceptable, first_bits, round_up

# These are the transforms of cgnb/_terms/transforms.py, by name.
cdef dict TRANSFORM_KINDS = {
    "identity": IDENTITY, "log": LOGARITHM, "box-cox": BOX_COX, "threshold": THRESHOLD, "share": SHARE, "flag": FLAG,
    "count": WHOLE_COUNT, "hour": HOUR, "weekday": WEEKDAY, "month": MONTH, "is_missing": IS_MISSING,
}


cdef Transform read_transform(transform) except *:
    """Return the C struct for a Python `Transform`."""
    return Transform(TRANSFORM_KINDS[transform.name], transform.parameter, transform.centre)


cdef inline double log_ratio(double x, double scale) noexcept nogil:
    """Return log(x / scale), without losing digits when x is close to the scale."""
    if scale == 1:
        return log(x)
    if scale / 2 < x < 2 * scale:
        return log1p((x - scale) / scale)
    return log(x) - log(scale)


def log_ratios(values, double scale):
    """Return log(x / scale) for each of the values, as a float64 array of their shape.

    NumPy's own logarithm may differ in the last bit from the one that learns a single row. A constant column would then
    seem to vary.
    """
    cdef cnp.ndarray logs = np.array(values, np.float64, order="C")
    cdef Py_ssize_t i, n = cnp.PyArray_SIZE(logs)
    cdef double* cells = doubles(logs, n)
    with nogil:
        for i in range(n):
            cells[i] = log_ratio(cells[i], scale)
    return logs


cdef inline double apply_transform(double x, Transform transform) noexcept nogil:
    """Return one transformed cell.

    A missing value stays NaN, except under IS_MISSING. A value outside the transform's domain becomes infinity, which
    every term refuses.
    """
    if transform.kind == IS_MISSING:
        return x != x
    if transform.kind == IDENTITY or not fabs(x) <= DBL_MAX:
        return x
    if transform.kind == HOUR:
        return hour_of(x)
    if transform.kind == WEEKDAY:
        return weekday_of(x)
    if transform.kind == MONTH:
        return month_of(x)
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
    """Transform n values in place."""
    cdef Py_ssize_t i
    if transform.kind == THRESHOLD:
        loops.binarise(values, n, transform.parameter)
    elif transform.kind != IDENTITY:
        for i in range(n):
            values[i] = apply_transform(values[i], transform)


cdef inline double mask_outside(Range range_, double x) noexcept nogil:
    """Return NaN for a finite x outside the range. Infinity stays, so that it is refused."""
    return x if range_.low <= x < range_.high or fabs(x) > DBL_MAX else NAN


cdef inline bint has_measure(Transform transform) noexcept nogil:
    """Return whether `log_measure` can be other than 0 for this transform."""
    return transform.kind == LOGARITHM or transform.kind == BOX_COX or transform.kind == WHOLE_COUNT


cdef inline double log_measure(double x, Transform transform) noexcept nogil:
    """Return what turns a term's score into a log density of x itself.

    That is the log of the transform's derivative, or log(1 / x!) for a count.
    """
    if x != x or not has_measure(transform):
        return 0
    if transform.kind == WHOLE_COUNT:
        return -lgamma(x + 1)
    if transform.kind == LOGARITHM:
        return -log(x)
    return transform.parameter * (log(x) - transform.centre) - log(x)


cdef class Screen(Owner):
    """A screen finds the winning class of most rows more cheaply than their exact scores can be computed."""

    cdef uint64_t find_winners(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Workspace* work,
                               double* out) noexcept nogil:
        """Write the winning classes of the n rows from `first` on to `out`, of shape (TILE,).

        Return a mask with a bit set for each row whose winner is in doubt.
        """
        return first_bits(n)


cdef class Term(Owner):
    """A term adds each class's log-likelihood of some columns to a row's scores.

    A subclass supplies `add_row`, `add_tile` and `vote`. Tiles and single rows must add the same numbers in the same
    order, so that their results agree to the bit. An invalid cell must leave no class with a finite score.

    `term` is the Python term, and `context` is the `Context` of cgnb/_terms/base.py. Cython passes a subclass's further
    arguments to this constructor too, which ignores them.
    """

    def __cinit__(self, term, context, *_):
        cdef cnp.ndarray columns = cnp.PyArray_FROM_OTF(term.columns, cnp.NPY_INTP, cnp.NPY_ARRAY_IN_ARRAY)
        cdef const Py_ssize_t* column = <const Py_ssize_t*>cnp.PyArray_DATA(columns)
        cdef Py_ssize_t j, n_features = context.n_features
        self.n_classes = len(context.class_weights)
        self.width = cnp.PyArray_SIZE(columns)
        self.padded = round_up(self.n_classes, GROUP)
        self.transform = read_transform(term.transform)
        self.skips_missing = context.skips_missing
        self.sparse = context.sparse
        self.joint = context.joint
        self.limit = INFINITY
        self.row_work = self.width * (0.4 + 0.1 * self.n_classes)  # a rough cost to read a cell, and to score it
        self.has_common = self.joint and has_measure(self.transform)
        self.constants = self.zeros(self.padded)
        self.linked = term.link is not None
        if self.linked:
            self.largest_shortfall, self.logarithmic_link = term.link
            self.link_weight = term.weight
        if self.has_common:
            self.weights = term.column_weights
        cdef bint has_all_columns = self.width == n_features
        for j in range(self.width):
            has_all_columns &= column[j] == j
            if not 0 <= column[j] < n_features:
                raise IndexError(column[j])
        if not self.width or (self.sparse and not has_all_columns):
            raise ValueError("a term needs a column, and all of them if rows are sparse")
        if not has_all_columns:
            self.columns = <Py_ssize_t*>self.allocate_zeros(self.width * sizeof(Py_ssize_t))
            memcpy(self.columns, column, self.width * sizeof(Py_ssize_t))
        if context.ranges is not None and self.transform.kind != IS_MISSING:
            self.keep_ranges(context.ranges[columns])

    cdef int keep_ranges(self, cnp.ndarray ranges) except -1:
        """Copy the columns' ranges, of shape (width, 2), if any column is a clock."""
        cdef const double* ends = doubles(ranges, 2 * self.width)
        cdef Py_ssize_t j
        for j in range(self.width):
            if self.ranges == NULL and ends[2 * j + 1] < INFINITY:
                self.ranges = <Range*>memcpy(self.zeros(2 * self.width), ends, self.width * sizeof(Range))
        return 0

    cdef int set_constants(self, cnp.ndarray constants) except -1:
        """Copy the constants, of shape (n_classes,)."""
        memcpy(self.constants, doubles(constants, self.n_classes), sizeof(double) * self.n_classes)
        return 0

    cdef int copy_entries(self, cnp.ndarray entries, Py_ssize_t n, double* table) except -1:
        """Copy `entries`, of shape (n, n_classes), into `table`, of shape (n, padded)."""
        cdef const double* source = doubles(entries, n * self.n_classes)
        cdef Py_ssize_t e
        for e in range(n):
            memcpy(table + e * self.padded, source + e * self.n_classes, sizeof(double) * self.n_classes)
        return 0

    # The next methods read cells.

    cdef Row cells_to_score(self, const Row* row, double* room) noexcept nogil:
        """Return this term's transformed cells of a row. A clock's value outside its range becomes missing.

        The result points into the row or into `room`, of shape (width,).
        """
        cdef Py_ssize_t j
        if self.ranges == NULL:
            return self.cells_to_learn(row, room)
        for j in range(self.width):
            room[j] = mask_outside(self.ranges[j], row.values[self.column(j)])
        transform_run(room, self.width, self.transform)
        return Row(room, row.columns, self.width)

    cdef Row cells_to_learn(self, const Row* row, double* room) noexcept nogil:
        """Return this term's transformed cells of a row, as `cells_to_score` does, but with no ranges applied."""
        cdef Py_ssize_t j
        cdef Py_ssize_t count = row.count if self.columns == NULL else self.width
        if self.columns == NULL and self.transform.kind == IDENTITY:
            return row[0]
        for j in range(count):
            room[j] = row.values[self.column(j)]
        transform_run(room, count, self.transform)
        return Row(room, row.columns, count)

    cdef void load_panel(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Py_ssize_t col, Py_ssize_t width,
                         double* stage, double* panel, Prefetcher* ahead=NULL) noexcept nogil:
        """Write the transformed cells of n rows, in `width` of this term's columns from `col` on, to `panel`.

        `panel` and the scratch space `stage` have shape (PANEL, TILE).
        """
        cdef Py_ssize_t j
        if self.columns == NULL:
            rows.copy_transposed(first, n, col, width, stage, panel, ahead)
        else:
            for j in range(width):
                loops.widen(rows.column(self.columns[col + j]), first, n, panel + j * TILE)
        if self.ranges != NULL:
            for j in range(width):
                self.apply_range(col + j, panel + j * TILE, n)
        if self.transform.kind != IDENTITY:
            for j in range(width):
                transform_run(panel + j * TILE, n, self.transform)

    cdef void apply_range(self, Py_ssize_t j, double* values, Py_ssize_t n) noexcept nogil:
        """Replace with NaN those of the n values that lie outside column j's range, if it is a clock."""
        cdef Py_ssize_t i
        if self.ranges != NULL and self.ranges[j].high < INFINITY:
            for i in range(n):
                values[i] = mask_outside(self.ranges[j], values[i])

    # A subclass overrides the next methods. Their `cells` come from `cells_to_score`.

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        """Add one row's log-likelihoods, without the constants, to `scores`, of shape (padded,)."""

    cdef void add_tile(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Workspace* work,
                       double* scores) noexcept nogil:
        """Add the log-likelihoods of the n rows from `first` on to `scores`, of shape (padded, TILE)."""

    cdef Py_ssize_t score_span(self, Sparse rows, Py_ssize_t first, Py_ssize_t n, Workspace* work,
                               Py_ssize_t place) noexcept nogil:
        """Score up to n sparse rows from `first` on, for a model that has only this term, and return how many.

        The scores include `work.offsets`, and go to `work.scores` (padded, TILE) from row `place` on. By default no row
        is scored, and the scorer then calls `add_row` for each.
        """
        return 0

    cdef void vote(self, Py_ssize_t col, Py_ssize_t width, const double* cells, double* scores) noexcept nogil:
        """Write the log-likelihoods of up to PANEL cells, from column `col` on, to `scores`, of shape (width, padded).

        Each cell's log-likelihoods may be shifted by an amount that is the same in all classes.
        """

    cdef bint add_carefully(self, const Row* cells, double* scores) noexcept nogil:
        """Add the part of a suspect row's scores that `advantage` does not give. Return False to refuse the row."""
        if not acceptable(cells.values, cells.count, self.skips_missing):
            return False
        self.add_row(cells, scores)
        return True

    cdef double advantage(self, const Row* cells, Py_ssize_t k, Py_ssize_t rival) noexcept nogil:
        """Return the part of class k's score that `add_carefully` left out, minus that part of the rival's."""
        return 0

    cdef double common_score(self, const Row* row) noexcept nogil:
        """Return the part of a whole row's log density that is the same in all classes. Only joint scores need it."""
        cdef const double* weights = <const double*>cnp.PyArray_DATA(self.weights)
        cdef double total = 0
        cdef Py_ssize_t j
        for j in range(self.width):
            if weights[j]:
                total += weights[j] * log_measure(row.values[self.column(j)], self.transform)
        return total

    cdef Screen screen(self, const double* offsets, Rows rows):
        """Return a screen for a model that has only this term, or None if there is none for these rows."""
        return None

    cdef void link(self, const double* own, double* scores, Py_ssize_t stride) noexcept nogil:
        """Add one row's softened scores to `scores`. In both arrays, the classes lie `stride` apart.

        Each class loses its shortfall from the best class in `own`, capped at `largest_shortfall`. A logarithmic link
        takes 2 log(1 + shortfall) instead.
        """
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
    """This is the base class of the terms that subtract squares.

    Far from every class, the squares are so large that rounding hides their differences. Such a row is scored again by
    `advantage`, which computes the differences directly.
    """

    def __cinit__(self, *_):
        self.limit = INFINITY if self.joint or self.linked else FAR_SCORE

    cdef bint add_carefully(self, const Row* cells, double* scores) noexcept nogil:
        """Check the cells. Add the scores only if they are joint, since `advantage` gives them otherwise."""
        cdef Py_ssize_t k
        if not acceptable(cells.values, cells.count, self.skips_missing):
            return False
        if self.joint:
            self.add_row(cells, scores)
            for k in range(self.n_classes):
                if scores[k] != scores[k]:  # The density is too small for float64.
                    scores[k] = -INFINITY
        return True
