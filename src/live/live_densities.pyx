# The live term of kernel densities. It smooths only for the two knots beside each cell of a row.

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_MAX
from libc.math cimport NAN, fabs

from cgnb._runtime cimport loops
from cgnb._runtime.bins cimport LARGEST_VALUE, add_rows, after, bins_of, knot_of, remove_rows
from cgnb._runtime.forgetting cimport changed_sum
from cgnb._runtime.layouts cimport MOST_BINS, Bins, Change, Repeat
from cgnb._runtime.learner cimport LiveTerm
from cgnb._runtime.memory cimport doubles
from cgnb._runtime.tiles cimport Row, acceptable, count_below

cnp.import_array()


@cython.final
cdef class LiveDensities(LiveTerm):
    """Changes the arrays of some `Histograms` in place, and settles their other numbers into them."""

    cdef object histograms
    cdef Bins* bins         # of each column
    cdef double* spare      # for as many counts as a column has, or for smoothing
    cdef double* one_row    # its weight in each class
    cdef double heaviest

    def __cinit__(self, term, context, histograms):
        if histograms.counts.shape != (self.width, MOST_BINS, self.n_classes):
            raise ValueError("these bins do not suit this term")
        self.histograms, self.heaviest = histograms, histograms.heaviest
        self.bins = <Bins*>self.zeroed(self.width * sizeof(Bins))
        self.spare, self.one_row = self.zeros(MOST_BINS * self.padded), self.zeros(self.n_classes)
        cdef double* totals = self.zeros(self.width * MOST_BINS)
        cdef Py_ssize_t j
        for j in range(self.width):
            self.bins[j] = bins_of(histograms, j, totals + j * MOST_BINS)
            self.bins[j].repeats = <Repeat*>doubles(histograms.repeats, 2 * self.width * MOST_BINS) + j * MOST_BINS

    def settle(self) -> None:
        self.histograms.heaviest = self.heaviest

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        cdef double x, seen
        cdef Py_ssize_t j, b
        if change.total > DBL_MAX / 2:
            return False
        for j in range(self.width):
            x, seen = cells.values[j], 0
            if x != x and self.gaps:
                continue
            if not fabs(x) < LARGEST_VALUE:
                return False
            if change.weight < 0:
                for b in range(self.bins[j].size):
                    seen += self.bins[j].counts[b * self.n_classes + change.k]
                if not changed_sum(seen, change.weight, seen, change.peak, change.total) > 0:
                    return False
        return True

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        cdef double low, high, weight = fabs(change.weight)
        cdef Bins cell = Bins(1, self.n_classes, &low, &high, self.one_row, &weight, NULL)
        cdef Py_ssize_t j
        self.heaviest = max(self.heaviest, min(change.weight, 1))
        self.one_row[change.k] = weight
        for j in range(self.width):
            low = cells.values[j] + 0.0  # -0 is 0
            high = after(low)
            if low == low and change.weight > 0:
                add_rows(self.bins + j, &cell, self.heaviest, self.spare)
            elif low == low:
                remove_rows(self.bins + j, &cell, self.heaviest, self.spare)
        self.one_row[change.k] = 0

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        cdef const double* weights = <const double*>cnp.PyArray_DATA(self.weights)
        cdef Py_ssize_t j
        if not acceptable(cells.values, self.width, self.gaps):
            scores[0] = NAN
            return
        for j in range(self.width):
            if cells.values[j] == cells.values[j] and self.bins[j].size > 1 and weights[j]:
                self.add_density(self.bins + j, cells.values[j], weights[j], scores)

    cdef void add_density(self, const Bins* bins, double x, double weight, double* scores) noexcept nogil:
        cdef Py_ssize_t b = count_below(bins.highs, bins.size - 1, x)
        b = min(max(b - (x < knot_of(bins, b)), 0), bins.size - 2)
        cdef double low = knot_of(bins, b), fraction = min(max((x - low) / (knot_of(bins, b + 1) - low), 0), 1)
        cdef double* logs = self.spare + 3 * self.padded
        loops.smooth_bins(bins, self.row_weight, b, b + 2, self.spare, logs)
        loops.add_scaled(scores, weight * (1 - fraction), logs, self.n_classes)
        loops.add_scaled(scores, weight * fraction, logs + self.padded, self.n_classes)
