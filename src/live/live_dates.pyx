# This module holds the live term of date columns, which learns one row in place (see learner.pyx).
#
# It gives the votes of cgnb/_families/dates.py straight from the counts. That family pools the periods into groups with
# about equal shares of the rows, so any row may move every group. Running totals over the periods let the groups be
# found by bisection, and counted by subtraction.

cimport cython
cimport numpy as cnp
from libc.math cimport NAN, ceil, fabs, floor, log1p, sqrt
from libc.string cimport memcpy, memmove

from cgnb._runtime cimport loops
from cgnb._runtime.calendar cimport hour_of, month_of, weekday_of
from cgnb._runtime.forgetting cimport changed_sum
from cgnb._runtime.layouts cimport Change
from cgnb._runtime.learner cimport LiveTerm
from cgnb._runtime.memory cimport doubles, new_matrix, new_vector
from cgnb._runtime.tiles cimport Row, acceptable, count_below, fill, total_of

cnp.import_array()

cdef enum:
    DAY = 86400
    # A column's counts have a row for each hour, each weekday and each month, and then one for each period.
    FIRST_WEEKDAY = 24
    FIRST_MONTH = FIRST_WEEKDAY + 7
    FIRST_PERIOD = FIRST_MONTH + 12
    SPARE_PERIODS = 256     # A column has room for twice its periods and this many more, which is over a year's.
    MOST_STRETCHES = 4      # A long pause exceeds a quarter of the range, so there are at most three.

cdef struct DateColumn:
    Py_ssize_t size, room   # how many periods it has, and how many there is memory for
    double* starts          # (room,): when each period starts, in ascending order
    double* counts          # (FIRST_PERIOD + room, n_classes)
    double* running         # (n_classes + 1, room + 1): the weight before each period, by class and then in all
    bint has_months         # whether months are counted, which they are not in a column from an older file
    # The fields below follow from `starts`, and are found again when a row is scored after those have changed.
    bint is_surveyed
    bint[12] covers         # whether enough of each month lies within the range
    Py_ssize_t[MOST_STRETCHES] stretch_ends     # the period after each run of periods that has no long pause


@cython.final
cdef class LiveDates(LiveTerm):
    """This live term learns in a copy of some `DateCounts`, and writes the result back in `settle`.

    `parameters` is a `LiveDateParameters` from cgnb/_families/dates.py.
    """

    cdef object dates
    cdef DateColumn* tables         # (width,)
    cdef double period, period_start, latest, long_pause, most_groups, least_days

    # The remaining fields are scratch space for scoring a cell.
    cdef Py_ssize_t* bounds     # each group's first period, and then the number of periods
    cdef Py_ssize_t group_room  # how many groups there is memory for
    cdef double* pooled         # (group_room, n_classes): the counts of the groups, or of the covered months
    cdef double* class_totals   # (n_classes,): each class's weight in the table that `find_trust` last read
    cdef double* trust          # (n_classes,): how far each class's ratios count in that table

    def __cinit__(self, term, context, dates, parameters):
        cdef Py_ssize_t j
        self.dates = dates
        self.period, self.period_start, self.latest, self.long_pause, self.most_groups, self.least_days = parameters
        monthless = dates.monthless_columns().tolist()
        self.tables = <DateColumn*>self.allocate_zeros(self.width * sizeof(DateColumn))
        for j in range(self.width):
            counts, starts = dates.table_of(j)
            self.load_column(self.tables + j, counts, starts)
            self.tables[j].has_months = j not in monthless
        self.group_room = max(<Py_ssize_t>self.most_groups + MOST_STRETCHES, 12)
        self.bounds = <Py_ssize_t*>self.allocate_zeros((self.group_room + 1) * sizeof(Py_ssize_t))
        self.pooled = self.zeros(self.group_room * self.n_classes)
        self.class_totals = self.zeros(self.n_classes)
        self.trust = self.zeros(self.n_classes)

    cdef int load_column(self, DateColumn* column, cnp.ndarray counts, cnp.ndarray starts) except -1:
        """Copy one column, with room to grow, and add up its running totals."""
        cdef Py_ssize_t p, k, n_counts = (FIRST_PERIOD + len(starts)) * self.n_classes
        cdef const double* own
        column.size = len(starts)
        column.room = 2 * column.size + SPARE_PERIODS
        column.starts = self.zeros(column.room)
        column.counts = self.zeros((FIRST_PERIOD + column.room) * self.n_classes)
        column.running = self.zeros((self.n_classes + 1) * (column.room + 1))
        memcpy(column.starts, doubles(starts, column.size), sizeof(double) * column.size)
        memcpy(column.counts, doubles(counts, n_counts), sizeof(double) * n_counts)
        for p in range(column.size):
            own = self.counts_at(column, FIRST_PERIOD + p)
            for k in range(self.n_classes + 1):
                running_of(column, k)[p + 1] = running_of(column, k)[p] + (
                    own[k] if k < self.n_classes else total_of(own, self.n_classes))
        self.size += n_counts
        return 0

    def settle(self) -> None:
        """Give the statistics each column's counts and the starts of its periods."""
        cdef cnp.ndarray counts, starts
        cdef Py_ssize_t j, n_periods, n_counts
        columns = []
        for j in range(self.width):
            n_periods = self.tables[j].size
            n_counts = (FIRST_PERIOD + n_periods) * self.n_classes
            counts = new_matrix(FIRST_PERIOD + n_periods, self.n_classes)
            starts = new_vector(n_periods, cnp.NPY_DOUBLE)
            memcpy(doubles(counts, n_counts), self.tables[j].counts, sizeof(double) * n_counts)
            memcpy(doubles(starts, n_periods), self.tables[j].starts, sizeof(double) * n_periods)
            columns.append((counts, starts))
        self.dates.settle(columns)

    cdef inline double* counts_at(self, const DateColumn* column, Py_ssize_t slot) noexcept nogil:
        """Return the classes' counts in one row of the column's table, of shape (n_classes,)."""
        return column.counts + slot * self.n_classes

    # Learning

    cdef inline double start_of(self, double x) noexcept nogil:
        """Return the start of the period that holds the time x."""
        return floor((floor(x / (DAY / 2)) * (DAY / 2) - self.period_start) / self.period) * self.period + (
            self.period_start)

    cdef Py_ssize_t find_slots(self, const DateColumn* column, double x, Py_ssize_t* slots) noexcept nogil:
        """Write the rows of the table that count x to `slots`, and return how many there are.

        The first is that of its period, or the place at which that would be inserted.
        """
        slots[0] = FIRST_PERIOD + count_below(column.starts, column.size, self.start_of(x))
        slots[1] = hour_of(x)
        slots[2] = FIRST_WEEKDAY + weekday_of(x)
        slots[3] = FIRST_MONTH + month_of(x)
        return 4 if column.has_months else 3

    cdef inline bint has_period(self, const DateColumn* column, Py_ssize_t p, double x) noexcept nogil:
        """Return whether the column has a period p, and that holds the time x."""
        return p < column.size and column.starts[p] == self.start_of(x)

    cdef inline double count_after(self, const DateColumn* column, Py_ssize_t slot, Change change) noexcept nogil:
        """Return what the class's count in that slot would be after the change, or NaN if that is not valid."""
        cdef double count = self.counts_at(column, slot)[change.k]
        return changed_sum(count, change.weight, count, change.peak, change.total)

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        """Return whether each date has room, or if it is forgotten, was counted and leaves its class other dates."""
        cdef Py_ssize_t[4] slots
        cdef Py_ssize_t i, j, n_slots
        cdef const DateColumn* column
        cdef double x, seen
        for j in range(self.width):
            x, column = cells.values[j], self.tables + j
            if x != x and self.skips_missing:
                continue
            if not fabs(x) < self.latest or column.size == column.room:
                return False
            if change.weight > 0:
                continue
            n_slots = self.find_slots(column, x, slots)
            seen = running_of(column, change.k)[column.size]
            if not self.has_period(column, slots[0] - FIRST_PERIOD, x):
                return False
            if not changed_sum(seen, change.weight, seen, change.peak, change.total) > 0:
                return False
            for i in range(n_slots):
                if not self.count_after(column, slots[i], change) >= 0:
                    return False
        return True

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.width):
            if cells.values[j] == cells.values[j]:
                self.count_date(self.tables + j, cells.values[j], change)

    cdef void count_date(self, DateColumn* column, double x, Change change) noexcept nogil:
        """Apply the change to the counts of the time x. A period comes with its first row, and goes with its last."""
        cdef Py_ssize_t[4] slots
        cdef Py_ssize_t i, n_slots = self.find_slots(column, x, slots)
        cdef Py_ssize_t p = slots[0] - FIRST_PERIOD
        cdef double* of_class = running_of(column, change.k)
        cdef double* of_all = running_of(column, self.n_classes)
        if not self.has_period(column, p, x):
            self.move_periods(column, p, p + 1)
            column.starts[p] = self.start_of(x)
            fill(self.counts_at(column, slots[0]), 0, self.n_classes)
        for i in range(n_slots):
            self.counts_at(column, slots[i])[change.k] = self.count_after(column, slots[i], change)
        for i in range(p + 1, column.size + 1):
            of_class[i] += change.weight
            of_all[i] += change.weight
        if not total_of(self.counts_at(column, slots[0]), self.n_classes):
            self.move_periods(column, p + 1, p)

    cdef void move_periods(self, DateColumn* column, Py_ssize_t source, Py_ssize_t target) noexcept nogil:
        """Move the periods from `source` on to `target`, which opens a place for a period or closes one."""
        cdef Py_ssize_t k, n = column.size - source
        memmove(column.starts + target, column.starts + source, sizeof(double) * n)
        memmove(self.counts_at(column, FIRST_PERIOD + target), self.counts_at(column, FIRST_PERIOD + source),
                sizeof(double) * n * self.n_classes)
        for k in range(self.n_classes + 1):
            memmove(running_of(column, k) + target, running_of(column, k) + source, sizeof(double) * (n + 1))
        column.size = target + n
        column.is_surveyed = False

    # Scoring

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        cdef const double* weights = <const double*>cnp.PyArray_DATA(self.weights)
        cdef Py_ssize_t j
        if not acceptable(cells.values, self.width, self.skips_missing):
            scores[0] = NAN
            return
        for j in range(self.width):
            if cells.values[j] == cells.values[j] and self.tables[j].size and weights[j]:
                self.add_date(self.tables + j, cells.values[j], weights[j], scores)

    cdef void add_date(self, DateColumn* column, double x, double weight, double* scores) noexcept nogil:
        """Add the weighted votes of the hour, the weekday, the curve over the date itself, and the month."""
        cdef double[12] month_weights   # what each month's vote is multiplied by
        cdef Py_ssize_t k, month
        if not column.is_surveyed:
            self.survey(column)
        cdef double total = self.find_trust(self.counts_at(column, 0), 24)
        self.add_vote(self.counts_at(column, hour_of(x)), total, weight, scores)
        total = self.find_trust(self.counts_at(column, FIRST_WEEKDAY), 7)
        self.add_vote(self.counts_at(column, FIRST_WEEKDAY + weekday_of(x)), total, weight, scores)
        fill(month_weights, 0, 12)
        month_weights[month_of(x)] = weight
        self.add_curve(column, x, weight, month_weights, scores)
        for month in range(12):
            for k in range(self.n_classes):
                self.pooled[month * self.n_classes + k] = (
                    self.counts_at(column, FIRST_MONTH + month)[k] * column.covers[month])
        total = self.find_trust(self.pooled, 12)
        for month in range(12):
            self.add_vote(self.pooled + month * self.n_classes, total, month_weights[month], scores)

    cdef void survey(self, DateColumn* column) noexcept nogil:
        """Find the column's long pauses, and the months that its range covers."""
        cdef double span = column.starts[column.size - 1] - column.starts[0]
        cdef double pause = max(self.long_pause, span / 4)
        cdef double[12] n_days
        cdef Py_ssize_t p, day, month, n_stretches = 0
        for p in range(1, column.size):
            if column.starts[p] - column.starts[p - 1] > pause:
                column.stretch_ends[n_stretches] = p
                n_stretches += 1
        column.stretch_ends[n_stretches] = column.size
        fill(n_days, 0, 12)
        if span < self.long_pause:
            for day in range(<Py_ssize_t>((span + self.period) / DAY)):
                n_days[month_of(column.starts[0] + day * DAY)] += 1
        for month in range(12):
            column.covers[month] = span >= self.long_pause or n_days[month] >= self.least_days
        column.is_surveyed = True

    cdef Py_ssize_t pool_groups(self, const DateColumn* column) noexcept nogil:
        """Fill `bounds` and `pooled` with the groups of periods, and return their number."""
        cdef const double* before = running_of(column, self.n_classes)
        cdef double total = before[column.size]
        cdef double scale = min(ceil(sqrt(total / self.row_weight)), self.most_groups) / (2 * total)
        cdef const Py_ssize_t* stretch_end = column.stretch_ends
        cdef Py_ssize_t k, stop, middle, high, first = 0, n_groups = 0
        cdef double next_share
        while first < column.size and n_groups < self.group_room:
            stretch_end += first == stretch_end[0]
            next_share = floor((before[first] + before[first + 1]) * scale + 1e-9) + 1
            stop, high = first + 1, stretch_end[0]
            while stop < high:
                middle = (stop + high) // 2
                if (before[middle] + before[middle + 1]) * scale + 1e-9 < next_share:
                    stop = middle + 1
                else:
                    high = middle
            for k in range(self.n_classes):
                self.pooled[n_groups * self.n_classes + k] = max(
                    running_of(column, k)[stop] - running_of(column, k)[first], 0)
            n_groups += 1
            self.bounds[n_groups] = stop
            first = stop
        return n_groups

    cdef inline double knot_of(self, const DateColumn* column, Py_ssize_t group) noexcept nogil:
        """Return the time in the middle of a group."""
        cdef Py_ssize_t twice = self.bounds[group] + self.bounds[group + 1]
        return column.starts[(twice - 1) // 2] / 2 + column.starts[twice // 2] / 2 + self.period / 2

    cdef void add_curve(self, const DateColumn* column, double x, double weight, double* month_weights,
                        double* scores) noexcept nogil:
        """Add the votes of the groups whose knots lie on either side of x, and take their seasons off `month_weights`.

        Between two groups the curve is linear. Beyond the end of a stretch it falls to 0 within a second.
        """
        cdef Py_ssize_t n_groups = self.pool_groups(column), later = 0
        cdef double total = self.find_trust(self.pooled, n_groups)
        cdef double of_earlier = 0, of_later = 0, earlier_knot
        while later < n_groups and self.knot_of(column, later) <= x:
            later += 1
        cdef Py_ssize_t border = self.bounds[later]
        if is_within_stretch(column, border):
            earlier_knot = self.knot_of(column, later - 1)
            of_later = (x - earlier_knot) / (self.knot_of(column, later) - earlier_knot)
            of_earlier = 1 - of_later
        else:
            if later > 0:
                of_earlier = min(column.starts[border - 1] + self.period - x, 1)
            if later < n_groups:
                of_later = min(x - (column.starts[border] - 1), 1)
        if of_earlier > 0:
            self.add_group(column, later - 1, total, weight * of_earlier, month_weights, scores)
        if of_later > 0:
            self.add_group(column, later, total, weight * of_later, month_weights, scores)

    cdef void add_group(self, const DateColumn* column, Py_ssize_t group, double total, double weight,
                        double* month_weights, double* scores) noexcept nogil:
        """Add one group's weighted vote, and take the mean vote of its rows' months off `month_weights`."""
        cdef const double* counts = self.pooled + group * self.n_classes
        cdef const double* before = running_of(column, self.n_classes)
        cdef double size = total_of(counts, self.n_classes)
        cdef Py_ssize_t p
        if not size:
            return
        self.add_vote(counts, total, weight, scores)
        for p in range(self.bounds[group], self.bounds[group + 1]):
            month_weights[month_of(column.starts[p] + self.period - 1)] -= weight / size * (before[p + 1] - before[p])

    cdef double find_trust(self, const double* counts, Py_ssize_t n) noexcept nogil:
        """Fill `class_totals` and `trust` from counts of shape (n, n_classes), and return the counts' sum.

        With `add_vote`, this is `log_ratios` of cgnb/_families/ratios.py for only the outcomes that are needed.
        """
        cdef Py_ssize_t i, k, n_classes = 0, n_outcomes = 0
        cdef const double* own
        cdef double* class_totals = self.class_totals
        cdef double* squares = self.trust  # Each class's part of the chi-square is summed here first.
        cdef double size, share, inverse, excess, chi_square = 0
        fill(class_totals, 0, self.n_classes)
        fill(squares, 0, self.n_classes)
        for i in range(n):
            loops.add_scaled(class_totals, 1, counts + i * self.n_classes, self.n_classes)
        cdef double total = total_of(class_totals, self.n_classes)
        for i in range(n):
            own = counts + i * self.n_classes
            size = total_of(own, self.n_classes)
            if size > 0:
                n_outcomes += 1
                share, inverse = size / total, 1 / size
                for k in range(self.n_classes):
                    excess = own[k] - class_totals[k] * share
                    squares[k] += excess * inverse * excess
        for k in range(self.n_classes):
            if class_totals[k] > 0:
                n_classes += 1
                chi_square += squares[k] / class_totals[k] * total
        cdef double chance = (n_classes - 1) * (n_outcomes - 1)
        cdef double beyond_chance = 0
        if n_classes > 1 and n_outcomes > 1:
            beyond_chance = 1 - chance / max(chi_square / self.row_weight, chance)
        for k in range(self.n_classes):
            share = self.class_totals[k] / (self.class_totals[k] + max(n_outcomes, 1) * self.row_weight)
            self.trust[k] = min(beyond_chance * share, 1 - 1e-12)
        return total

    cdef void add_vote(self, const double* counts, double total, double weight, double* scores) noexcept nogil:
        """Add the weighted vote of one outcome, whose `counts` are part of the table that `find_trust` last read."""
        cdef double expected, share = total_of(counts, self.n_classes) / total
        cdef Py_ssize_t k
        for k in range(self.n_classes):
            expected = self.class_totals[k] * share
            if weight and self.trust[k] and expected > 0:
                scores[k] += weight * log1p(self.trust[k] * (counts[k] - expected) / expected)


cdef inline double* running_of(const DateColumn* column, Py_ssize_t k) noexcept nogil:
    """Return class k's weight before each period and then in all of them. One k more gives that of all classes."""
    return column.running + k * (column.room + 1)


cdef inline bint is_within_stretch(const DateColumn* column, Py_ssize_t p) noexcept nogil:
    """Return whether there are periods p - 1 and p, with no long pause between them."""
    cdef const Py_ssize_t* stretch_end = column.stretch_ends
    while stretch_end[0] < p:
        stretch_end += 1
    return 0 < p < stretch_end[0]
