# The live term of kernel densities. It smooths only about the two knots beside each cell of a row.

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport uint8_t
from libc.string cimport memmove, memset

from cgnb._runtime cimport loops
from cgnb._runtime.densities cimport Ladder, build_ladder, place_knots, smooth_bins, sum_counts
from cgnb._runtime.forgetting cimport changed_sum
from cgnb._runtime.histograms cimport (BINS, LARGEST_VALUE, arrays_of, bins_in, centre_of, coarsen, copy_bins,
                                       is_crowded, span_of)
from cgnb._runtime.layouts cimport RANK_RADIUS, TOLERANCE, Bins, Change, Ranking
from cgnb._runtime.learner cimport LiveTerm
from cgnb._runtime.tiles cimport Row, acceptable, count_below, total_of

cdef struct Feature:
    Bins bins           # with room for one more than BINS
    double* totals      # of each bin
    double* seen        # of each class


cdef inline uint8_t shift_near(const Bins* bins, double x) noexcept nogil:
    """That of x's span. If the span has any bin, one is next to x."""
    cdef Py_ssize_t b, above = count_below(bins.centres, bins.size, x)
    for b in range(max(above - 1, 0), min(above + 1, bins.size)):
        if span_of(bins.centres[b]) == span_of(x):
            return bins.shifts[b]
    return 0


cdef inline Py_ssize_t find_bin(const Bins* bins, double x) noexcept nogil:
    """The one that holds x, or -1."""
    cdef double centre = centre_of(x, shift_near(bins, x))
    cdef Py_ssize_t b = count_below(bins.centres, bins.size, centre)
    return b if b < bins.size and bins.centres[b] == centre else -1


cdef void move_bins(Feature* feature, Py_ssize_t first, Py_ssize_t to) noexcept nogil:
    """Open or close a place, by moving all from `first` on."""
    cdef Py_ssize_t n = feature.bins.size - first
    copy_bins(&feature.bins, first, n, &feature.bins, to)
    memmove(feature.totals + to, feature.totals + first, 8 * n)
    feature.bins.size = to + n


cdef void add_bin(Feature* feature, double x, Py_ssize_t k, double weight) noexcept nogil:
    cdef Bins* bins = &feature.bins
    cdef uint8_t shift = shift_near(bins, x)
    cdef Py_ssize_t b = count_below(bins.centres, bins.size, x)
    move_bins(feature, b, b + 1)
    memset(bins.counts + b * bins.n_classes, 0, 8 * bins.n_classes)
    bins.centres[b], bins.shifts[b] = centre_of(x, shift), shift
    bins.counts[b * bins.n_classes + k] = feature.totals[b] = weight
    feature.seen[k] += weight
    if is_crowded(bins):
        coarsen(bins)
        sum_counts(bins, feature.totals, feature.seen)


@cython.final
cdef class LiveDensities(LiveTerm):
    """Keeps its own copy of some of a `Histograms`' features, all smoothed by rank, and settles them into it."""

    cdef object histograms
    cdef Feature* features
    cdef double* mass       # scratch space for `smooth_bins`, and the logs at two knots
    cdef double* logs
    cdef double grain, faded_share
    cdef double lightest    # no bin weighs less

    def __cinit__(self, term, context, histograms, double faded_share):
        cdef Py_ssize_t j, b, room = BINS + 1, each = room * (self.n_classes + 3) + self.n_classes
        cdef Feature* feature
        cdef double* own
        cdef Bins given
        self.histograms, self.grain, self.faded_share = histograms, histograms.grain, faded_share
        self.features, self.lightest = <Feature*>self.zeroed(self.width * sizeof(Feature)), INFINITY
        self.logs = self.zeros((2 * RANK_RADIUS + 6) * self.n_classes)
        self.mass = self.logs + 2 * self.n_classes
        for j in range(self.width):
            given = bins_in(tuple(histograms.features[j]))
            if given.size > BINS or given.n_classes != self.n_classes:
                raise ValueError("these bins do not suit this term")
            feature, own = self.features + j, self.zeros(each)
            feature.bins = Bins(given.size, self.n_classes, own, <uint8_t*>(own + room), own + 3 * room)
            feature.totals, feature.seen = own + 2 * room, own + each - self.n_classes
            copy_bins(&given, 0, given.size, &feature.bins, 0)
            coarsen(&feature.bins)
            sum_counts(&feature.bins, feature.totals, feature.seen)
            for b in range(feature.bins.size):
                self.lightest = min(self.lightest, feature.totals[b])

    def settle(self) -> None:
        cdef list features = self.histograms.features
        for j in range(self.width):
            features[j] = features[j]._make(arrays_of(&self.features[j].bins))
        self.histograms.grain = self.grain

    cdef inline double grain_after(self, Change change) noexcept nogil:
        return self.grain + (fabs(change.weight) - self.grain) * (change.weight / change.total)

    cdef inline double count_after(self, const Bins* bins, Py_ssize_t b, Change change) noexcept nogil:
        cdef double count = bins.counts[b * self.n_classes + change.k]
        return changed_sum(count, change.weight, count, change.peak, change.total)

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        """Dropping what has faded is left to the general merge."""
        cdef double x, grain = self.grain_after(change)
        cdef Py_ssize_t j, b
        if change.weight < -1 and grain < 1 <= self.grain:  # that weight may stand for several rows of 1
            return False
        if not grain > max(TOLERANCE * self.grain, DBL_MIN) or change.total > DBL_MAX / 2:
            return False
        if min(self.lightest, fabs(change.weight)) <= self.faded_share * min(grain, 1):
            return False
        for j in range(self.width):
            x = cells.values[j]
            if x != x and self.gaps:
                continue
            if not fabs(x) < LARGEST_VALUE:
                return False
            if change.weight < 0:
                b = find_bin(&self.features[j].bins, x)
                if b < 0 or not self.count_after(&self.features[j].bins, b, change) >= 0:
                    return False
        return True

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        cdef Py_ssize_t j
        self.grain = self.grain_after(change)
        for j in range(self.width):
            if cells.values[j] == cells.values[j]:
                self.change_feature(self.features + j, cells.values[j], change)

    cdef void change_feature(self, Feature* feature, double x, Change change) noexcept nogil:
        cdef Py_ssize_t b = find_bin(&feature.bins, x)
        if b < 0:
            add_bin(feature, x, change.k, change.weight)
            self.lightest = min(self.lightest, change.weight)
            return
        cdef double* counts = feature.bins.counts + b * self.n_classes
        cdef double count = self.count_after(&feature.bins, b, change)
        feature.seen[change.k] += count - counts[change.k]
        counts[change.k] = count
        feature.totals[b] = total_of(counts, self.n_classes)
        if feature.totals[b]:
            self.lightest = min(self.lightest, feature.totals[b])
        else:
            move_bins(feature, b + 1, b)
        if feature.seen[change.k] < -change.weight:  # most of it has cancelled
            sum_counts(&feature.bins, feature.totals, feature.seen)

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        cdef const double* weights = <const double*>cnp.PyArray_DATA(self.weights)
        cdef Py_ssize_t j
        cdef Ladder ladder
        ladder.total = NAN
        if not acceptable(cells.values, self.width, self.gaps):
            scores[0] = NAN
            return
        for j in range(self.width):
            if cells.values[j] == cells.values[j] and self.features[j].bins.size > 1 and weights[j]:
                self.add_density(self.features + j, cells.values[j], weights[j], &ladder, scores)

    cdef void add_density(self, const Feature* feature, double x, double weight, Ladder* ladder,
                          double* scores) noexcept nogil:
        cdef Ranking ranking
        cdef const double* knots = ranking.knots
        cdef double row = max(min(self.grain, 1), DBL_MIN), total = total_of(feature.seen, self.n_classes)
        if total != ladder.total:
            build_ladder(total, row, ladder)
        place_knots(&feature.bins, feature.totals, ladder, &ranking)
        cdef double position = min(max(x - ranking.origin, knots[0]), knots[ranking.n_knots - 1])
        cdef Py_ssize_t i = max(count_below(knots, ranking.n_knots, position) - 1, 0)
        cdef double share = (position - knots[i]) / (knots[i + 1] - knots[i])
        smooth_bins(&feature.bins, &ranking, feature.seen, row, i, 2, self.mass, self.logs)
        loops.add_scaled(scores, weight * (1 - share), self.logs, self.n_classes)
        loops.add_scaled(scores, weight * share, self.logs + self.n_classes, self.n_classes)
