# This module holds the live terms that keep counts: multinomial, complement, Bernoulli and categorical.
#
# A live term learns one row in place (see learner.pyx). The first three take sparse rows, and read only the counts of
# the columns that a row stores.

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_MAX
from libc.math cimport NAN, log, log1p
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from cgnb._runtime cimport loops
from cgnb._runtime.forgetting cimport RESIDUE, changed_sum, is_exact
from cgnb._runtime.layouts cimport TOLERANCE, Change, Panels
from cgnb._runtime.learner cimport LiveTerm
from cgnb._runtime.memory cimport doubles, new_vector
from cgnb._runtime.tiles cimport GROUP, PANEL, Row, ceil_div, fill, total_of

import numpy as np


cdef class LiveSums(LiveTerm):
    """This is the base class of the live terms that change an array of counts, of shape (n_classes, class_stride).

    To score a row, it gathers the counts for up to PANEL cells at a time into `panels`, where the loops sum them.
    `parameters` is a `LiveCountParameters`, or for categories a `LiveCategoryParameters`, from cgnb/_families.
    """

    cdef cnp.ndarray array
    cdef double* counts
    cdef Py_ssize_t class_stride
    cdef double stated_alpha
    cdef double alpha       # the stated alpha, times the `unit` at the last prediction
    cdef Panels panels

    def __cinit__(self, term, context, statistics, parameters):
        self.array = statistics.values
        self.alpha = self.stated_alpha = parameters.alpha
        self.class_stride = statistics.values.shape[1]
        self.size = self.n_classes * self.class_stride
        self.counts = doubles(self.array, self.size)
        self.panels = Panels(self.n_classes, self.alpha, self.zeros(PANEL * self.n_classes),
                             self.zeros(GROUP * self.n_classes))

    cdef inline Py_ssize_t gather(self, Py_ssize_t k, const int32_t* places, Py_ssize_t left) noexcept nogil:
        """Copy class k's counts at the next `places` to its panel, padded with zeros, and return how many were copied.

        `left` is the number of places that remain, of which at most PANEL are taken.
        """
        cdef Py_ssize_t i, n = min(left, <Py_ssize_t>PANEL)
        cdef const double* counts = self.counts + k * self.class_stride
        cdef double* panel = self.panels.counts + k * PANEL
        fill(panel + (n - 1) // GROUP * GROUP, 0, GROUP)
        for i in range(n):
            panel[i] = counts[places[i]]
        return n


cdef class LiveCounts(LiveSums):
    """This is the base class of the live terms of a `Counts`. A subclass supplies `add_panel` and `class_score`."""

    cdef cnp.ndarray rounding
    cdef double* peaks      # (n_classes, width): each count's largest value before an inexact subtraction
    cdef double* totals     # (n_classes,): the sum of each class's counts
    cdef double* class_sums  # (n_classes,): a running sum, whose meaning the subclass defines
    cdef uint8_t* is_word   # (width,): whether a column is in use, or NULL if all of them are
    cdef Py_ssize_t n_features
    cdef bint are_sums_stale    # whether rows have faded since `class_sums` was computed

    def __cinit__(self, term, context, counts, parameters):
        self.rounding = counts.rounding
        self.totals = self.zeros(self.n_classes)
        self.peaks = doubles(self.rounding, self.size)
        self.class_sums = self.zeros(self.n_classes)
        sums = self.array.sum(axis=1)  # A temporary would be freed before its data is read.
        memcpy(self.totals, doubles(sums, self.n_classes), sizeof(double) * self.n_classes)
        self.n_features = self.width

    def count_words(self) -> None:
        """Treat a column as a feature, from now on, only while some class has a count in it."""
        cdef Py_ssize_t j
        self.is_word = <uint8_t*>self.allocate_zeros(self.width)
        self.n_features = 0
        for j in range(self.width):
            self.update_word_flag(j)

    cdef inline void update_word_flag(self, Py_ssize_t j) noexcept nogil:
        """Note whether any class has a count in column j, and update the number of features."""
        cdef Py_ssize_t k
        cdef bint counted = False
        for k in range(self.n_classes):
            counted |= self.counts[k * self.width + j] > 0
        self.n_features += <Py_ssize_t>counted - self.is_word[j]
        self.is_word[j] = counted

    cdef inline bint are_valid_counts(self, const Row* cells) noexcept nogil:
        """Return whether every cell is finite and not negative."""
        return loops.all_finite_from(cells.values, cells.count, 0)

    cdef inline double count_after(self, const Row* cells, Py_ssize_t e, Change change) noexcept nogil:
        """Return what the count for the row's entry e would be after the change, or NaN if that is not valid."""
        cdef Py_ssize_t at = change.k * self.width + cells.columns[e]
        cdef double peak = self.peaks[at] if change.weight < 0 else 0
        return changed_sum(self.counts[at], change.weight * cells.values[e], peak, peak, change.total)

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        """Return whether the counts stay valid, and the class's total neither overflows nor nearly cancels."""
        cdef Py_ssize_t e
        cdef double total = self.totals[change.k]
        for e in range(cells.count):
            total += self.count_after(cells, e, change) - self.counts[change.k * self.width + cells.columns[e]]
        return self.are_valid_counts(cells) and TOLERANCE * self.totals[change.k] <= total <= DBL_MAX

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        """Update the class's counts, their peaks and their total."""
        cdef Py_ssize_t e, at
        cdef double count, gain = 0
        for e in range(cells.count):
            at = change.k * self.width + cells.columns[e]
            count = self.count_after(cells, e, change)
            if change.weight < 0 and not is_exact(self.counts[at], change.weight * cells.values[e], self.peaks[at]):
                self.peaks[at] = max(self.peaks[at], self.counts[at]) if count else 0
            gain += count - self.counts[at]
            self.counts[at] = count
            if self.is_word != NULL and (count > 0) != self.is_word[cells.columns[e]]:
                self.update_word_flag(cells.columns[e])
        self.totals[change.k] += gain
        self.are_sums_stale = self.unit != 1

    cdef void compute_class_sums(self) noexcept nogil:
        """Compute all of `class_sums` anew, for the present alpha."""

    cdef void add_panel(self, const double* x, Py_ssize_t n, const Change* change) noexcept nogil:
        """Add the scores of n cells x, whose counts are in the panels, to each class's sum there."""

    cdef double sum_panels(self, const Row* cells, const Change* change) noexcept nogil:
        """Pass the row to `add_panel` a panel at a time, and return the sum of its cells.

        `change` is NULL for a prediction, which skips the columns that are not in use.
        """
        cdef double[PANEL] known
        cdef const double* x
        cdef double length = 0
        cdef Py_ssize_t k, i, panel, first, n = 0
        for panel in range(ceil_div(cells.count, PANEL)):
            first = panel * PANEL
            for k in range(self.n_classes):
                n = self.gather(k, cells.columns + first, cells.count - first)
            x = cells.values + first
            if self.is_word != NULL and change == NULL:
                for i in range(n):
                    known[i] = x[i] * self.is_word[cells.columns[first + i]]
                x = known
            self.add_panel(x, n, change)
            length += total_of(x, n)
        return length

    cdef double class_score(self, Py_ssize_t k, double logs, double length) noexcept nogil:
        """Return class k's score, from the sum `logs` that `add_panel` made and the sum `length` of the row's cells."""
        return NAN

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        cdef Py_ssize_t k
        if self.are_sums_stale or self.alpha != self.stated_alpha * self.unit:
            self.alpha = self.panels.alpha = self.stated_alpha * self.unit
            self.compute_class_sums()
            self.are_sums_stale = False
        cdef double length = self.sum_panels(cells, NULL)
        if not self.are_valid_counts(cells):
            length = NAN
        for k in range(self.n_classes):
            scores[k] += self.class_score(k, loops.take_sum(&self.panels, k), length)


@cython.final
cdef class LiveMultinomial(LiveCounts):
    """This live term scores a row as the sum of x log((count + alpha) / (total + alpha n_features))."""

    cdef void add_panel(self, const double* x, Py_ssize_t n, const Change* change) noexcept nogil:
        loops.weigh_multinomial(&self.panels, x, n)

    cdef double class_score(self, Py_ssize_t k, double logs, double length) noexcept nogil:
        return logs - length * log(self.totals[k] + self.alpha * self.n_features)


@cython.final
cdef class LiveComplement(LiveCounts):
    """This live term scores a class by how badly the counts of all the other classes fit the row.

    With `norm`, `class_sums` holds each class's sum over the columns of log(alpha + the other classes' counts).
    """

    cdef bint norm

    def __cinit__(self, term, context, counts, parameters):
        self.norm = parameters.norm
        self.compute_class_sums()

    cdef void add_panel(self, const double* x, Py_ssize_t n, const Change* change) noexcept nogil:
        loops.weigh_complement(&self.panels, x, n, change)

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        """Update the sums that `norm` needs, and then the counts."""
        cdef Py_ssize_t k
        if self.norm and self.unit == 1:
            self.sum_panels(cells, &change)
            for k in range(self.n_classes):
                self.class_sums[k] += loops.take_sum(&self.panels, k)
        LiveCounts.commit(self, cells, change)

    cdef void compute_class_sums(self) noexcept nogil:
        cdef int32_t[PANEL] places
        cdef double[PANEL] ones
        cdef Py_ssize_t k, i, panel, n = 0
        if not self.norm:
            return
        fill(ones, 1, PANEL)
        for panel in range(ceil_div(self.width, PANEL)):
            for i in range(PANEL):
                places[i] = <int32_t>(panel * PANEL + i)
            for k in range(self.n_classes):
                n = self.gather(k, places, self.width - panel * PANEL)
            self.add_panel(ones, n, NULL)
        for k in range(self.n_classes):
            self.class_sums[k] = loops.take_sum(&self.panels, k)

    cdef double class_score(self, Py_ssize_t k, double logs, double length) noexcept nogil:
        cdef Py_ssize_t c
        cdef double others = self.alpha * self.n_features
        for c in range(self.n_classes):
            others += self.totals[c] if c != k else 0
        cdef double log_total = log(others)
        cdef double scale = -1
        if self.norm and self.n_features > 1:
            scale = self.class_sums[k] - self.n_features * log_total
            if self.n_features < self.width:
                scale -= (self.width - self.n_features) * log(self.alpha)
        return (logs - length * log_total) / scale


@cython.final
cdef class LiveBernoulli(LiveCounts):
    """This live term scores binary features, starting from each class's score for a row of zeros, in `class_sums`.

    Columns that have never had a count all add the same to that score, so only the others are visited.
    """

    cdef cnp.ndarray used       # the columns that have had a count, in no order
    cdef cnp.ndarray is_used
    cdef Py_ssize_t n_used

    def __cinit__(self, *_):
        self.is_used = self.array.any(axis=0)
        self.used = new_vector(self.width, cnp.NPY_INT32)
        self.n_used = self.is_used.sum()
        self.used[:self.n_used] = self.is_used.nonzero()[0]
        self.compute_class_sums()

    cdef void compute_class_sums(self) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.n_classes):
            self.score_zeros(k, self.weight[k])

    cdef void score_zeros(self, Py_ssize_t k, double weight) noexcept nogil:
        """Compute class k's score for a row of zeros, given the class's weight."""
        cdef const int32_t* used = <const int32_t*>cnp.PyArray_DATA(self.used)
        cdef Py_ssize_t n, panel
        cdef Py_ssize_t n_unused = self.width - loops.whole_vectors(self.n_used)
        cdef double unit = 1 / (weight + 2 * self.alpha)
        for panel in range(ceil_div(self.n_used, PANEL)):
            n = self.gather(k, used + panel * PANEL, self.n_used - panel * PANEL)
            loops.weigh_zeros(&self.panels, k, n, weight, unit)
        self.class_sums[k] = loops.take_sum(&self.panels, k) + n_unused * log1p(-self.alpha * unit)

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        """Return whether the change is valid, and leaves no count above its class's weight."""
        cdef const int32_t* used = <const int32_t*>cnp.PyArray_DATA(self.used)
        cdef const double* counts = self.counts + change.k * self.width
        cdef double most = change.left + RESIDUE * change.peak
        cdef Py_ssize_t e, above = 0
        if change.weight < 0:
            for e in range(self.n_used):
                above += counts[used[e]] > most
            for e in range(cells.count):
                above += (self.count_after(cells, e, change) > most) - (counts[cells.columns[e]] > most)
        return above == 0 and LiveCounts.admits(self, cells, change)

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        """Update the counts, the list of used columns and the class's score for a row of zeros."""
        cdef uint8_t* is_used = <uint8_t*>cnp.PyArray_DATA(self.is_used)
        cdef Py_ssize_t e
        LiveCounts.commit(self, cells, change)
        for e in range(cells.count):
            if not is_used[cells.columns[e]]:
                (<int32_t*>cnp.PyArray_DATA(self.used))[self.n_used] = cells.columns[e]
                is_used[cells.columns[e]] = True
                self.n_used = self.n_used + 1
        if not self.are_sums_stale:
            self.score_zeros(change.k, change.left)

    cdef void add_panel(self, const double* x, Py_ssize_t n, const Change* change) noexcept nogil:
        loops.weigh_bernoulli(&self.panels, x, n, self.weight)

    cdef double class_score(self, Py_ssize_t k, double logs, double length) noexcept nogil:
        if self.n_features < self.width:
            logs -= (self.width - self.n_features) * log1p(-self.alpha / (self.weight[k] + 2 * self.alpha))
        return logs + self.class_sums[k] if length == length else NAN


@cython.final
cdef class LiveCategories(LiveSums):
    """This is the live term of a `CategoryCounts`. It declines a row that would remove a category.

    A row may add the category with a column's next code, if `CategoryCounts.add_spare` has made room for it.

    With `borrows`, a class that has no count in a column uses the counts of all the classes there. With `pooled`, alpha
    is a number of rows, which are shared among the categories in proportion to their counts over all classes.
    """

    cdef object categories  # the statistics, whose sizes `settle` updates
    cdef double* starts     # (width + 1,): where each column's categories start among a class's counts
    cdef double* sizes      # (stride,): each column's number of categories
    cdef double* totals     # (n_classes, stride): each class's total count in each column
    cdef bint borrows, pooled

    def __cinit__(self, term, context, categories, parameters):
        cdef Py_ssize_t k, j, category
        if not self.class_stride:
            raise ValueError("expected some categories")
        self.borrows = parameters.borrows
        self.pooled = parameters.pooled
        self.categories = categories
        self.starts = self.zeros(self.width + 1)
        self.starts[self.width] = self.class_stride
        self.sizes = self.zeros(self.stride)
        self.totals = self.zeros(self.n_classes * self.stride)
        for j in range(self.width):
            self.starts[j] = categories.starts[j]
            self.sizes[j] = categories.sizes[j]
            for k in range(self.n_classes):
                for category in range(<Py_ssize_t>self.sizes[j]):
                    self.totals[k * self.stride + j] += self.count_of(k, j, category)[0]

    def settle(self) -> None:
        """Give the statistics each column's number of categories."""
        self.categories.sizes = np.array([self.sizes[j] for j in range(self.width)], np.int64)

    cdef inline double* count_of(self, Py_ssize_t k, Py_ssize_t j, double x) noexcept nogil:
        """Return a pointer to class k's count of category x in column j."""
        return self.counts + k * self.class_stride + <Py_ssize_t>self.starts[j] + <Py_ssize_t>x

    cdef inline double count_after(self, Py_ssize_t j, double x, Change change) noexcept nogil:
        """Return what the count of category x in column j would be after the change."""
        return changed_sum(self.count_of(change.k, j, x)[0], change.weight, 0, change.peak, change.total)

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        """Return whether every cell is a known category or the next one, and then has a count in some class."""
        cdef Py_ssize_t j, k
        cdef double x, count, n_allowed
        for j in range(self.width):
            x = cells.values[j]
            if x != x and self.skips_missing:
                continue
            n_allowed = min(self.sizes[j] + 1, self.starts[j + 1] - self.starts[j])
            count = self.count_after(j, x, change) if 0 <= x < n_allowed else NAN
            if count == 0:
                for k in range(self.n_classes):
                    count += self.count_of(k, j, x)[0] if k != change.k else 0
            if not count > 0 or self.totals[change.k * self.stride + j] + change.weight < -TOLERANCE * change.weight:
                return False
        return True

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.width):
            if cells.values[j] == cells.values[j]:
                self.count_of(change.k, j, cells.values[j])[0] = self.count_after(j, cells.values[j], change)
                self.totals[change.k * self.stride + j] += change.weight
                self.sizes[j] += cells.values[j] == self.sizes[j]

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        """Add the weighted log probability of each cell's category. An unknown category adds nothing."""
        cdef int32_t[PANEL] places
        cdef double[PANEL] times
        cdef const double* weights = <const double*>cnp.PyArray_DATA(self.weights)
        cdef bint known
        cdef Py_ssize_t k, i, j, n, panel
        cdef double x
        self.panels.alpha = self.stated_alpha * (self.row_weight if self.pooled else self.unit)
        for panel in range(ceil_div(self.width, PANEL)):
            n = min(<Py_ssize_t>PANEL, self.width - panel * PANEL)
            for i in range(n):
                j = panel * PANEL + i
                x = cells.values[j]
                known = 0 <= x < self.sizes[j]
                times[i] = known * weights[j]
                places[i] = <int32_t>self.starts[j] + <int32_t>x if known else 0
                if not (0 <= x <= DBL_MAX or x != x and self.skips_missing):
                    scores[0] = NAN
            for k in range(self.n_classes):
                self.gather(k, places, n)
            j = panel * PANEL
            loops.weigh_categories(&self.panels, times, n, self.sizes + j, self.totals + j, self.stride, self.borrows,
                                   self.pooled)
        for k in range(self.n_classes):
            scores[k] += loops.take_sum(&self.panels, k)
