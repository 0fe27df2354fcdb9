# Kernel densities on the scale of ranks, where one bandwidth suits any column.
#
# A bin stands at the normal score of its middle rank. Knots are evenly spaced on that scale, and so lie close together
# in the column's own units wherever the rows do. A bin's position is counted in knots, where the kernel smooths.

cimport numpy as cnp
from libc.float cimport DBL_EPSILON, DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, erf, exp, fabs, pow, sqrt
from libc.stdint cimport int16_t
from libc.string cimport memcpy, memset

from cgnb._runtime cimport loops
from cgnb._runtime.histograms cimport BINS, bins_in
from cgnb._runtime.layouts cimport MOST_KNOTS, MOST_STEPS, MOST_STRETCH, RANK_RADIUS, Bins, Ranking
from cgnb._runtime.memory cimport doubles, new_matrix, new_vector
from cgnb._runtime.tiles cimport fill, total_of

cdef enum:
    NEIGHBOURS = 4          # bins on each side, with whose extent a gap is compared

cdef double RANK_STEPS = 2.75       # knots in a bandwidth: interpolation then errs by about 1% at most
cdef double PADDING = 50            # rows imagined beyond each end, so that a bandwidth spans some ten rows even there
cdef double MOST_ROWS = 2.0 ** 20   # with more, the bandwidth would be finer than the bins
cdef double BACKGROUND = 1e-9       # rows at every knot, so that where there are no others the classes tie
cdef double[2 * RANK_RADIUS + 1] RANK_KERNEL


cdef void sample_kernel() noexcept:
    """A normal curve, scaled to sum to 1."""
    cdef Py_ssize_t tap
    for tap in range(2 * RANK_RADIUS + 1):
        RANK_KERNEL[tap] = exp(-0.5 * pow((tap - <Py_ssize_t>RANK_RADIUS) / RANK_STEPS, 2))
    cdef double total = total_of(RANK_KERNEL, 2 * RANK_RADIUS + 1)
    for tap in range(2 * RANK_RADIUS + 1):
        RANK_KERNEL[tap] /= total


sample_kernel()


cdef void build_ladder(double total, double row, Ladder* ladder) noexcept nogil:
    cdef double* ranks = ladder.ranks
    cdef double n = min(max(total / row, 1), MOST_ROWS)
    cdef double padded = 1 + 2 * PADDING / n, step = 0.7 * pow(n, -0.2) / padded / RANK_STEPS
    cdef Py_ssize_t i = MOST_STEPS
    ranks[i] = total / 2
    while i > 0 and ranks[i] > 0:
        i -= 1
        ranks[i] = total * (0.5 - padded / 2 * erf((MOST_STEPS - i) * step * sqrt(0.5)))
        ranks[2 * MOST_STEPS - i] = total - ranks[i]
    ladder.total, ladder.lowest = total, i
    for i in range(ladder.lowest, 2 * MOST_STEPS - ladder.lowest):
        ladder.sharpness[i] = 1 / max(ranks[i + 1] - ranks[i], DBL_MIN)


cdef void rank_bins(const Bins* bins, const double* totals, const Ladder* ladder, double* positions,
                    int16_t* last_bins) noexcept nogil:
    """Each bin's position, and the last bin in each interval. The first bin is a kernel's reach from knot 0."""
    cdef double[BINS] added
    cdef double afforded = stretch_gaps(bins.centres, bins.size, added)
    cdef double low, high, sharpness, position, knot = RANK_RADIUS - 1, below = 0, stretch = 0
    cdef Py_ssize_t b = 0, i = ladder.lowest
    while b < bins.size:
        low, high, sharpness = ladder.ranks[i], ladder.ranks[i + 1], ladder.sharpness[i]
        if high >= ladder.total:
            high = INFINITY
        while b < bins.size and below + totals[b] / 2 <= high:
            stretch += added[b]
            position = knot + min((below + totals[b] / 2 - low) * sharpness, 1) + afforded * stretch
            positions[b], last_bins[<Py_ssize_t>position] = position, <int16_t>b
            below += totals[b]
            b += 1
        i += 1
        if b:
            knot += 1


cdef double stretch_gaps(const double* centres, Py_ssize_t size, double* added) noexcept nogil:
    """Ranks cannot see an empty stretch. One that is wider than its neighbourhood gets up to a kernel's reach.

    Writes the knots that the gap before each bin asks for, and returns the share of them that can be afforded.
    """
    cdef double[BINS + 2 * NEIGHBOURS] padded
    cdef double* at = padded + <Py_ssize_t>NEIGHBOURS
    cdef double gap, around
    cdef Py_ssize_t b, n_gaps = 0
    fill(padded, centres[0], NEIGHBOURS)
    memcpy(at, centres, 8 * size)
    fill(at + size, centres[size - 1], NEIGHBOURS)
    added[0] = 0
    for b in range(1, size):
        gap, around = at[b] - at[b - 1], (at[b - 1] - at[b - 1 - NEIGHBOURS]) + (at[b + NEIGHBOURS] - at[b])
        added[b] = min(max(RANK_STEPS * (gap - around) / max(around, DBL_MIN), 0), <double>RANK_RADIUS)
        n_gaps += gap > around
    if n_gaps * RANK_RADIUS <= MOST_STRETCH:
        return 1
    return <double>MOST_STRETCH / max(total_of(added, size), <double>MOST_STRETCH)


cdef void place_knots(const Bins* bins, const double* totals, const Ladder* ladder, Ranking* ranking) noexcept nogil:
    cdef double[BINS] positions
    cdef int16_t[MOST_KNOTS] last_bins  # before the next knot, where there is one
    cdef double* knots = ranking.knots
    cdef const double* centres = bins.centres
    cdef Py_ssize_t b, i, first, last, end = bins.size - 1
    memset(last_bins, 0, sizeof(last_bins))
    rank_bins(bins, totals, ladder, positions, last_bins)
    cdef double share, low_slope, high_slope
    # The value nearest 0: subtracting it costs no column any digits, and leaves timestamps room for knots.
    cdef double origin = min(max(0, centres[0]), centres[end])
    first, last, b = RANK_RADIUS, <Py_ssize_t>positions[end], 0
    for i in range(first, last + 1):
        b = max(b, last_bins[i - 1])
        share = (i - positions[b]) / (positions[b + 1] - positions[b])
        knots[i] = (centres[b] - origin) + share * (centres[b + 1] - centres[b])
    loops.even_out(knots + first, last + 1 - first)
    low_slope = outer_slope(centres, positions, end, 1)
    high_slope = outer_slope(centres + end, &positions[end], end, -1)
    for i in range(first):
        knots[i] = (centres[0] - origin) + (i - positions[0]) * low_slope
    for i in range(last + 1, last + RANK_RADIUS + 1):
        knots[i] = (centres[end] - origin) + (i - positions[end]) * high_slope
    ranking.origin, ranking.n_knots = origin, last + RANK_RADIUS + 1
    for i in range(1, ranking.n_knots):  # rounding may have made neighbours equal
        if knots[i] - knots[i - 1] < DBL_MIN:
            knots[i] = knots[i - 1] + max(fabs(knots[i - 1]) * DBL_EPSILON, DBL_MIN)


cdef inline double outer_slope(const double* centres, const double* positions, Py_ssize_t n_others,
                               Py_ssize_t inward) noexcept nogil:
    """The column's units in a knot, from an outermost bin to the first that is a bandwidth further in."""
    cdef Py_ssize_t b = 1
    while b < n_others and fabs(positions[b * inward] - positions[0]) < RANK_STEPS:
        b += 1
    return fabs(centres[b * inward] - centres[0]) / max(fabs(positions[b * inward] - positions[0]), 1)


cdef void smooth_bins(const Bins* bins, const Ranking* ranking, const double* seen, double row, Py_ssize_t first,
                      Py_ssize_t n, double* mass, double* logs) noexcept nogil:
    cdef Py_ssize_t i, k, tap, n_classes = bins.n_classes
    cdef double pooled, total = total_of(seen, n_classes), background = BACKGROUND * min(row / total, 1)
    cdef double* out
    loops.share_out(bins, ranking, first - RANK_RADIUS - 1, n + 2 * RANK_RADIUS + 2, mass)
    memset(logs, 0, 8 * n * n_classes)
    for tap in range(2 * RANK_RADIUS + 1):
        loops.add_scaled(logs, RANK_KERNEL[tap], mass + (tap + 1) * n_classes, n * n_classes)
    for i in range(n):
        out = logs + i * n_classes
        pooled = total_of(out, n_classes) / total
        for k in range(n_classes):
            out[k] = (out[k] + row * pooled) / (seen[k] + row) + background
    loops.take_logs(logs, n * n_classes)


cdef void sum_counts(const Bins* bins, double* totals, double* seen) noexcept nogil:
    cdef Py_ssize_t b, k
    memset(seen, 0, 8 * bins.n_classes)
    for b in range(bins.size):
        totals[b] = total_of(bins.counts + b * bins.n_classes, bins.n_classes)
        for k in range(bins.n_classes):
            seen[k] += bins.counts[b * bins.n_classes + k]


def smooth_by_rank(arrays, double row) -> tuple:
    """A feature's origin, its knots, and the log of each class's share of its rows at each (knots x classes)."""
    cdef Bins bins = bins_in(tuple(arrays))
    cdef Ladder ladder
    cdef Ranking ranking
    cdef double[BINS] totals
    if not 2 <= bins.size <= BINS:
        raise ValueError("expected from 2 to 1024 bins")
    cdef cnp.ndarray seen = new_vector(bins.n_classes, cnp.NPY_DOUBLE)
    sum_counts(&bins, totals, doubles(seen, bins.n_classes))
    cdef double total = total_of(totals, bins.size)
    if not 0 < total <= DBL_MAX / 2:
        raise ValueError("The sample weights add up to more than float64 can hold: rescale them.")
    build_ladder(total, row, &ladder)
    place_knots(&bins, totals, &ladder, &ranking)
    cdef Py_ssize_t n = ranking.n_knots, room = n + 2 * RANK_RADIUS + 2
    cdef cnp.ndarray knots = new_vector(n, cnp.NPY_DOUBLE), logs = new_matrix(n, bins.n_classes)
    cdef cnp.ndarray mass = new_matrix(room, bins.n_classes)
    memcpy(doubles(knots, n), ranking.knots, 8 * n)
    smooth_bins(&bins, &ranking, doubles(seen, bins.n_classes), row, 0, n, doubles(mass, room * bins.n_classes),
                doubles(logs, n * bins.n_classes))
    return ranking.origin, knots, logs
