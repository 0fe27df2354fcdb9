# This module has the elementary operations on a `Bins` record, which is one column's histogram for every class.
#
# A bin's rows are taken to lie evenly between its edges. `counts` holds their weights, with shape (n_bins, n_classes),
# and `rows` their number. `totals` holds their effective rows: the weights in units of each class's typical weight. A
# crowd is five rows or more, which is enough that no single row can be read from a saved model.

cimport numpy as cnp
from libc.math cimport INFINITY, fabs, floor, frexp, ldexp
from libc.string cimport memcpy, memmove

from cgnb._runtime.layouts cimport Bins
from cgnb._runtime.memory cimport Owner, doubles, new_matrix, new_vector
from cgnb._runtime.tiles cimport total_of

cnp.import_array()

# Python reads the constants of bins.pxd under these names.
LARGEST_BINNED = LARGEST_VALUE
CROWD_ROWS = CROWD


# Between Python and C


cdef Bins allocate_bins(Owner owner, Py_ssize_t room, Py_ssize_t n_classes, const double* per_weight) except *:
    """Return empty bins with room for `room`, in memory that the owner frees."""
    cdef double* memory = owner.zeros(room * (4 + n_classes))
    return Bins(size=0, n_classes=n_classes, lows=memory, highs=memory + room, rows=memory + 2 * room,
                totals=memory + 3 * room, counts=memory + 4 * room, per_weight=per_weight)


cdef Bins view_column(table, Py_ssize_t j, const double* per_weight, double* totals) except *:
    """Return a view of column j of a Python `BinTable`. `totals` has room for its bins, and this fills it."""
    cdef Py_ssize_t start = table.starts[j], stop = table.starts[j + 1], n_bins, n_classes
    n_bins, n_classes = table.counts.shape
    if not 0 <= start <= stop <= n_bins:
        raise ValueError("expected a column's bins")
    cdef Bins bins = Bins(size=stop - start, n_classes=n_classes, lows=doubles(table.lows, n_bins) + start,
                          highs=doubles(table.highs, n_bins) + start, rows=doubles(table.rows, n_bins) + start,
                          totals=totals, counts=doubles(table.counts, n_bins * n_classes) + start * n_classes,
                          per_weight=per_weight)
    total_bins(&bins)
    return bins


cdef cnp.ndarray copy_vector(const double* values, Py_ssize_t size):
    cdef cnp.ndarray vector = new_vector(size, cnp.NPY_DOUBLE)
    memcpy(cnp.PyArray_DATA(vector), values, 8 * size)
    return vector


cdef tuple export_bins(const Bins* bins):
    """Return copies of the lows, highs, rows and counts, as `BinTable.stack` takes them."""
    cdef Py_ssize_t n = bins.size
    cdef cnp.ndarray counts = new_matrix(n, bins.n_classes)
    memcpy(cnp.PyArray_DATA(counts), bins.counts, 8 * n * bins.n_classes)
    return copy_vector(bins.lows, n), copy_vector(bins.highs, n), copy_vector(bins.rows, n), counts


# Moving counts


cdef inline void total_bin(Bins* bins, Py_ssize_t b) noexcept nogil:
    """Compute the effective rows of bin b from its counts."""
    cdef const double* counts = bins.counts + b * bins.n_classes
    cdef Py_ssize_t k
    cdef double total = 0
    for k in range(bins.n_classes):
        total += counts[k] * bins.per_weight[k]
    bins.totals[b] = total


cdef void total_bins(Bins* bins) noexcept nogil:
    """Compute `totals` from the counts."""
    cdef Py_ssize_t b
    for b in range(bins.size):
        total_bin(bins, b)


cdef void move_bins(Bins* target, Py_ssize_t to, const Bins* source, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
    """Copy n bins from place `first` of the source to place `to` of the target. The two may overlap."""
    cdef Py_ssize_t n_classes = source.n_classes
    memmove(target.lows + to, source.lows + first, 8 * n)
    memmove(target.highs + to, source.highs + first, 8 * n)
    memmove(target.rows + to, source.rows + first, 8 * n)
    memmove(target.totals + to, source.totals + first, 8 * n)
    memmove(target.counts + to * n_classes, source.counts + first * n_classes, 8 * n * n_classes)


cdef Py_ssize_t find_bin(const Bins* bins, double x) noexcept nogil:
    """Return the bin that holds x, or else the next one."""
    cdef Py_ssize_t half, b = 0, n = bins.size
    while n > 1:  # This bisection has no branch that depends on x, since half of those would be mispredicted.
        half = n // 2
        b += half * (bins.highs[b + half - 1] <= x)
        n -= half
    return b + (n == 1 and bins.highs[b] <= x)


cdef inline bint left_is_nearer(const Bins* bins, Py_ssize_t left, Py_ssize_t right, double x) noexcept nogil:
    """Return whether x is nearer to the left bin than to the right. Either may lie past its end of the column."""
    return right == bins.size or (left >= 0 and x - bins.highs[left] < bins.lows[right] - x)


cdef Py_ssize_t find_nearest_bin(const Bins* bins, double x) noexcept nogil:
    """Return the bin that holds x, or else the nearest one. There must be some."""
    cdef Py_ssize_t b = find_bin(bins, x)
    return b - left_is_nearer(bins, b - 1, b, x)


cdef inline double overlap(const Bins* source, Py_ssize_t s, const Bins* target, Py_ssize_t t) noexcept nogil:
    """Return the share of source bin s that lies in target bin t, which it must meet."""
    cdef double low = source.lows[s], high = source.highs[s]
    if target.lows[t] <= low and high <= target.highs[t]:
        return 1
    return (min(high, target.highs[t]) - max(low, target.lows[t])) / (high - low)


cdef void pour_counts(const Bins* source, Bins* target, double sign) noexcept nogil:
    """Add `sign` times each source bin's counts to the target bins that it overlaps, or else to the nearest one."""
    cdef Py_ssize_t s, t, k, first, stop, n = source.n_classes
    cdef double covered, share
    if not (source.size and target.size):
        return
    cdef Py_ssize_t reached = find_bin(target, source.lows[0])
    for s in range(source.size):
        while reached < target.size and target.highs[reached] <= source.lows[s]:
            reached += 1
        first, stop, covered = reached, reached, 0
        while stop < target.size and target.lows[stop] < source.highs[s]:
            covered += overlap(source, s, target, stop)
            stop += 1
        if covered == 0:
            first = find_nearest_bin(target, source.lows[s])
            stop = first + 1
        for t in range(first, stop):
            share = sign if stop == first + 1 else sign * overlap(source, s, target, t) / covered
            for k in range(n):
                target.counts[t * n + k] += share * source.counts[s * n + k]
            target.totals[t] += share * source.totals[s]


cdef void spread(const Bins* source, const double* amounts, const Bins* target, double* sums,
                 double sign) noexcept nogil:
    """Add `sign` times one number of each source bin to the target bins, each taking the share that it covers.

    A bin that has faded adds nothing.
    """
    cdef Py_ssize_t s, t, first = find_bin(target, source.lows[0]) if source.size else 0
    for s in range(source.size):
        while first < target.size and target.highs[first] <= source.lows[s]:
            first += 1
        t = first
        if sign > 0 and source.totals[s] <= FADED:
            continue
        while t < target.size and target.lows[t] < source.highs[s]:
            sums[t] += sign * amounts[s] * overlap(source, s, target, t)
            t += 1


cdef void cover_negative_count(Bins* bins, Py_ssize_t b, Py_ssize_t k) noexcept nogil:
    """Make up class k's negative count in bin b from the nearest bins, to which a cut gave some of its rows."""
    cdef Py_ssize_t other, left = b - 1, right = b + 1, n = bins.n_classes
    cdef double moved, shortfall = -bins.counts[b * n + k], middle = middle_of(bins, b)
    bins.counts[b * n + k] = 0
    while shortfall > 0 and (left >= 0 or right < bins.size):
        if left_is_nearer(bins, left, right, middle):
            other, left = left, left - 1
        else:
            other, right = right, right + 1
        moved = min(bins.counts[other * n + k], shortfall)
        if moved > 0:
            bins.counts[other * n + k] -= moved
            bins.rows[other] = max(bins.rows[other] - moved * bins.per_weight[k], 0)
            total_bin(bins, other)
            shortfall -= moved


cdef void subtract_bins(Bins* bins, const Bins* taken, bint whole) noexcept nogil:
    """Take rows out, and drop the bins that are left empty.

    With `whole` weights, a bin keeps no more rows than weight.
    """
    if not (bins.size and taken.size):
        return
    cdef Py_ssize_t b, k, size = 0
    cdef Py_ssize_t first = max(find_bin(bins, taken.lows[0]) - 1, 0)
    cdef Py_ssize_t stop = min(find_bin(bins, taken.highs[taken.size - 1]) + 1, bins.size)
    pour_counts(taken, bins, -1)
    spread(taken, taken.rows, bins, bins.rows, -1)
    for b in range(first, stop):
        for k in range(bins.n_classes):
            if bins.counts[b * bins.n_classes + k] < 0:
                cover_negative_count(bins, b, k)
        total_bin(bins, b)
        # A row may be forgotten in part, so a single value that keeps any weight keeps a row.
        bins.rows[b] = max(bins.rows[b], 1 if bins.highs[b] == after(bins.lows[b]) else 0)
        if whole:  # A weight of 2 may take back two rows of 1.
            bins.rows[b] = min(bins.rows[b], bins.totals[b])
    for b in range(bins.size):
        if bins.totals[b] > FADED:
            if size < b:
                move_bins(bins, size, bins, b, 1)
            size += 1
    bins.size = size


# Edges that show no row


cdef double crowd_distance(const Bins* bins, double x) noexcept nogil:
    """Return the least distance from x within which, on one side, a crowd of rows lies.

    If neither side has a crowd, it is the range of all the rows or, if they are no crowd either, their magnitude.
    """
    return crowd_distance_at(bins, x, find_bin(bins, x))


cdef double crowd_distance_at(const Bins* bins, double x, Py_ssize_t start) noexcept nogil:
    """Return the `crowd_distance` of x, for a caller that knows what `find_bin` would give, which is `start`."""
    cdef Py_ssize_t b, side
    cdef double near, far, rows, wanted, least = INFINITY
    for side in range(-1, 2, 2):  # The side is -1 below x, and 1 above it.
        b, wanted = start, CROWD
        if side < 0 and not (b < bins.size and bins.lows[b] < x):
            b -= 1
        while 0 <= b < bins.size:
            near = max(bins.lows[b] - x if side > 0 else x - bins.highs[b], 0)
            far = bins.highs[b] - x if side > 0 else x - bins.lows[b]
            rows = bins.rows[b] if bins.totals[b] > FADED else 0
            if bins.lows[b] < x < bins.highs[b]:
                rows *= far / (bins.highs[b] - bins.lows[b])
            if rows >= wanted:
                least = min(least, near + (far - near) * (wanted / rows))
                break
            wanted, b = wanted - rows, b + side
    if least < INFINITY:
        return least
    cdef double low = bins.lows[0], high = bins.highs[bins.size - 1]
    if total_of(bins.rows, bins.size) >= CROWD:
        return high - low
    cdef double magnitude = max(fabs(low), fabs(high), high - low)
    return magnitude if magnitude > 2.0 ** -990 else 1  # A smaller distance would be too fine for `snap`.


cdef double snap(double x, double step, int side) noexcept nogil:
    """Return x moved down (side -1) or up (side 1) onto a grid, whose step is the largest power of two within `step`.

    The grids nest, so that an edge seldom moves twice. Their points are thirds, which no round number is.
    """
    cdef int exponent
    if step <= max(fabs(x) * 2.0 ** -50, 2.0 ** -1000):  # A crowd shares the value, so it stays.
        return x
    frexp(step, &exponent)
    step = ldexp(1, exponent - 1)
    cdef double thirds = 3 * (floor(x / step) - 2 * side) + (1 if exponent & 1 else 2)
    while side * (thirds * step / 3 - x) < 0:
        thirds += 3 * side
    return thirds * step / 3
