# This module has the elementary operations on a `Bins` record, which is one column's histogram for every class.
#
# A bin's rows are taken to lie evenly between its edges. `counts` holds their weights by class, and `rows` their
# number. `totals` holds their effective rows: the weights in units of each class's typical weight. A crowd is five rows
# or more, which is enough that no single row can be read from a saved model.
#
# The bins that are smoothed are dense: they have a count for every class. All others are sparse, since many classes
# that lie apart need many bins, each of which holds few of them. A sparse bin has one "entry" for each class that it
# holds, in any order. To gain entries, a bin is written again after all the others, and `reserve_entries` later takes
# back the space that it left.

cimport numpy as cnp
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memmove, memset

from cgnb._runtime.layouts cimport Bins
from cgnb._runtime.memory cimport Owner, doubles, free, malloc, new_vector
from cgnb._runtime.tiles cimport total_of

cnp.import_array()

# Python reads the constant of bins.pxd under this name.
LARGEST_BINNED = LARGEST_VALUE


# Memory


cdef Bins empty_bins(Py_ssize_t n_classes, const double* per_weight, bint is_sparse) noexcept nogil:
    """Return a record without bins or memory."""
    cdef Bins bins
    memset(&bins, 0, sizeof(Bins))
    bins.n_classes, bins.per_weight, bins.is_sparse = n_classes, per_weight, is_sparse
    return bins


cdef int reserve_bins(Owner owner, Bins* bins, Py_ssize_t size) except -1:
    """Make room for that many bins in all, in memory that the owner frees."""
    if size <= bins.room:
        return 0
    cdef Bins old = bins[0]
    cdef Py_ssize_t room = size + size // 4 + 8  # Growing by a share keeps the cost of copying linear.
    cdef double* memory = owner.zeros(room * (6 if bins.is_sparse else 4 + bins.n_classes))
    bins.room, bins.lows, bins.highs = room, memory, memory + room
    bins.rows, bins.totals = memory + 2 * room, memory + 3 * room
    if bins.is_sparse:
        bins.firsts, bins.stops = <Py_ssize_t*>(memory + 4 * room), <Py_ssize_t*>(memory + 5 * room)
    else:
        bins.counts = memory + 4 * room
    move_between(bins, 0, &old, 0, old.size)
    return 0


cdef int reserve_entries(Bins* bins, Py_ssize_t n_more) except -1:
    """Make room to write that many more entries. The caller must later call `free_entries`."""
    if bins.n_entries + n_more <= bins.entry_room:
        return 0
    cdef Bins old = bins[0]
    cdef Py_ssize_t b, room = (count_entries(bins) + n_more) * 3 // 2  # Half again keeps the cost of copying linear.
    cdef double* memory = <double*>malloc(room * (sizeof(double) + sizeof(int32_t)))
    if memory == NULL:
        raise MemoryError()
    bins.counts, bins.classes, bins.n_entries, bins.entry_room = memory, <int32_t*>(memory + room), 0, room
    for b in range(bins.size):
        copy_entries(bins, b, &old, b, 1)
    free_entries(&old)
    return 0


cdef void free_entries(Bins* bins) noexcept nogil:
    """Free what `reserve_entries` allocated."""
    free(bins.counts)


cdef int copy_bins(Owner owner, Bins* target, const Bins* source) except -1:
    """Overwrite the target with a copy of the source. If the target is sparse, the source must be too."""
    cdef Py_ssize_t b, e, n_classes = target.n_classes
    reserve_bins(owner, target, source.size)
    if target.is_sparse:
        target.size = target.n_entries = 0
        reserve_entries(target, count_entries(source))
    target.size = source.size
    move_between(target, 0, source, 0, source.size)
    if target.is_sparse:
        for b in range(source.size):
            copy_entries(target, b, source, b, 1)
    elif source.is_sparse:
        memset(target.counts, 0, 8 * source.size * n_classes)
        for b in range(source.size):
            for e in range(source.firsts[b], source.stops[b]):
                target.counts[b * n_classes + source.classes[e]] = source.counts[e]
    return 0


# Between Python and C


cdef void* integers(cnp.ndarray array, int kind, Py_ssize_t size) except NULL:
    """Return the data of a contiguous array of `size` integers of that NumPy type, or raise an error."""
    if not (cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), kind) and cnp.PyArray_ISCARRAY_RO(array)
            and cnp.PyArray_SIZE(array) == size):
        raise TypeError(f"expected {size} contiguous integers")
    return cnp.PyArray_DATA(array)


cdef Bins view_column(table, Py_ssize_t j, const double* per_weight, double* totals) except *:
    """Return a view of column j of a Python `BinTable` or `PieceTable`.

    `totals` has room for the column's bins, and this fills it. It may be NULL.
    """
    cdef Bins bins = empty_bins(table.n_classes, per_weight, table.is_sparse)
    cdef Py_ssize_t start = table.starts[j], stop = table.starts[j + 1], n_bins = len(table.lows)
    if not 0 <= start <= stop <= n_bins:
        raise ValueError("expected a column's bins")
    bins.size, bins.totals = stop - start, totals
    bins.lows, bins.highs = doubles(table.lows, n_bins) + start, doubles(table.highs, n_bins) + start
    bins.rows = doubles(table.rows, n_bins) + start
    if bins.is_sparse:
        bins.firsts = <Py_ssize_t*>integers(table.bounds, cnp.NPY_INTP, n_bins + 1) + start
        bins.stops, bins.n_entries = bins.firsts + 1, bins.firsts[n_bins - start]
        bins.classes = <int32_t*>integers(table.classes, cnp.NPY_INT32, bins.n_entries)
        bins.counts = doubles(table.counts, bins.n_entries)
    else:
        bins.counts = doubles(table.counts, n_bins * bins.n_classes) + start * bins.n_classes
    if totals != NULL:
        total_bins(&bins)
    return bins


cdef cnp.ndarray copy_vector(const double* values, Py_ssize_t size):
    """Return a new array of those values."""
    cdef cnp.ndarray vector = new_vector(size, cnp.NPY_DOUBLE)
    if size:
        memcpy(cnp.PyArray_DATA(vector), values, 8 * size)
    return vector


cdef tuple export_bins(const Bins* bins):
    """Return a copy of the column, as `BinTable.stack` takes it or, if it is sparse, as `PieceTable.stack` does."""
    cdef Py_ssize_t b, e, n = bins.size, n_written = 0
    lows, highs, rows = copy_vector(bins.lows, n), copy_vector(bins.highs, n), copy_vector(bins.rows, n)
    if not bins.is_sparse:
        return lows, highs, rows, copy_vector(bins.counts, n * bins.n_classes).reshape(n, bins.n_classes)
    cdef cnp.ndarray lengths = new_vector(n, cnp.NPY_INTP), classes = new_vector(count_entries(bins), cnp.NPY_INT32)
    cdef cnp.ndarray counts = new_vector(len(classes), cnp.NPY_DOUBLE)
    for b in range(n):
        (<Py_ssize_t*>cnp.PyArray_DATA(lengths))[b] = bins.stops[b] - bins.firsts[b]
        for e in range(bins.firsts[b], bins.stops[b]):
            (<int32_t*>cnp.PyArray_DATA(classes))[n_written] = bins.classes[e]
            (<double*>cnp.PyArray_DATA(counts))[n_written] = bins.counts[e]
            n_written += 1
    return lows, highs, rows, lengths, classes, counts


def sparse_counts(cnp.ndarray counts not None) -> tuple:
    """Return the lengths, classes and counts of a `PieceTable` that has these counts, of shape (n_bins, n_classes)."""
    cdef Py_ssize_t b, k, first, n_entries = 0, n_bins = len(counts), n_classes = (<object>counts).shape[1]
    cdef const double* dense = doubles(counts, n_bins * n_classes)
    for k in range(n_bins * n_classes):
        n_entries += dense[k] != 0
    # Every count is written and only some are kept, which saves a branch. So there is room for one more.
    cdef cnp.ndarray lengths = new_vector(n_bins, cnp.NPY_INTP), classes = new_vector(n_entries + 1, cnp.NPY_INT32)
    cdef cnp.ndarray kept = new_vector(n_entries + 1, cnp.NPY_DOUBLE)
    cdef int32_t* entry_classes = <int32_t*>cnp.PyArray_DATA(classes)
    cdef double* entry_counts = <double*>cnp.PyArray_DATA(kept)
    n_entries = 0
    for b in range(n_bins):
        first = n_entries
        for k in range(n_classes):
            entry_classes[n_entries], entry_counts[n_entries] = <int32_t>k, dense[b * n_classes + k]
            n_entries += dense[b * n_classes + k] != 0
        (<Py_ssize_t*>cnp.PyArray_DATA(lengths))[b] = n_entries - first
    return lengths, classes[:n_entries], kept[:n_entries]


def sum_entries(pieces, cnp.ndarray sums not None, bint by_column) -> None:
    """Add a `PieceTable`'s counts to `sums`, which has shape (n_columns, n_classes), or else (n_pieces, n_classes)."""
    cdef Py_ssize_t j, b, e, n_columns = len(pieces.starts) - 1, n_classes = pieces.n_classes
    cdef double* row = doubles(sums, (n_columns if by_column else len(pieces.lows)) * n_classes)
    cdef Bins column
    for j in range(n_columns):
        column = view_column(pieces, j, NULL, NULL)
        for b in range(column.size):
            for e in range(column.firsts[b], column.stops[b]):
                row[column.classes[e]] += column.counts[e]
            row += 0 if by_column else n_classes
        row += n_classes if by_column else 0


# Moving counts


cdef Py_ssize_t count_entries(const Bins* bins) noexcept nogil:
    """Return how many entries the sparse bins have."""
    cdef Py_ssize_t b, n_entries = 0
    for b in range(bins.size):
        n_entries += bins.stops[b] - bins.firsts[b]
    return n_entries


cdef void copy_entries(Bins* target, Py_ssize_t t, const Bins* source, Py_ssize_t s, double share) noexcept nogil:
    """Replace the entries of target bin t by a share of those of source bin s. There must be room for them."""
    cdef Py_ssize_t e, first = source.firsts[s], stop = source.stops[s], n_entries = target.n_entries
    target.firsts[t] = n_entries
    for e in range(first, stop):
        target.classes[n_entries], target.counts[n_entries] = source.classes[e], share * source.counts[e]
        n_entries += source.counts[e] != 0
    target.stops[t] = target.n_entries = n_entries


cdef void add_count(Bins* bins, Py_ssize_t b, Py_ssize_t k, double weight) noexcept nogil:
    """Add that weight of class k to bin b and to its total. Sparse bins must have room for n_classes entries."""
    cdef double* count = find_count(bins, b, k)
    bins.totals[b] += weight * bins.per_weight[k]
    if count != NULL:
        count[0] += weight
        return
    copy_entries(bins, b, bins, b, 1)
    bins.classes[bins.n_entries], bins.counts[bins.n_entries] = <int32_t>k, weight
    bins.n_entries += 1
    bins.stops[b] += 1


cdef void total_bin(Bins* bins, Py_ssize_t b) noexcept nogil:
    """Compute the effective rows of bin b from its counts."""
    cdef Py_ssize_t i
    cdef double total = 0
    if bins.is_sparse:
        for i in range(bins.firsts[b], bins.stops[b]):
            total += bins.counts[i] * bins.per_weight[bins.classes[i]]
    else:
        for i in range(bins.n_classes):
            total += bins.counts[b * bins.n_classes + i] * bins.per_weight[i]
    bins.totals[b] = total


cdef void total_bins(Bins* bins) noexcept nogil:
    """Compute `totals` from the counts."""
    cdef Py_ssize_t b
    for b in range(bins.size):
        total_bin(bins, b)


cdef void move_between(Bins* target, Py_ssize_t to, const Bins* source, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
    """Copy n bins from place `first` of the source to place `to` of the target. No entries are copied."""
    if not n:
        return
    memmove(target.lows + to, source.lows + first, 8 * n)
    memmove(target.highs + to, source.highs + first, 8 * n)
    memmove(target.rows + to, source.rows + first, 8 * n)
    memmove(target.totals + to, source.totals + first, 8 * n)
    if target.is_sparse:
        memmove(target.firsts + to, source.firsts + first, sizeof(Py_ssize_t) * n)
        memmove(target.stops + to, source.stops + first, sizeof(Py_ssize_t) * n)
    elif not source.is_sparse:
        memmove(target.counts + to * source.n_classes, source.counts + first * source.n_classes,
                8 * n * source.n_classes)


cdef void move_bins(Bins* bins, Py_ssize_t to, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
    """Move n bins from place `first` to place `to`."""
    move_between(bins, to, bins, first, n)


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


cdef Py_ssize_t find_reaches(const Bins* source, const Bins* target, Reach* reaches) noexcept nogil:
    """Give each source bin the target bins that it overlaps, or else the nearest one. The target must have some.

    Return how many entries they would get if none were of the same class.
    """
    cdef Py_ssize_t s, stop, first = 0, n_entries = 0
    cdef double covered
    for s in range(source.size):
        while first < target.size and target.highs[first] <= source.lows[s]:
            first += 1
        stop, covered = first, 0
        while stop < target.size and target.lows[stop] < source.highs[s]:
            covered += overlap(source, s, target, stop)
            stop += 1
        reaches[s] = Reach(first, stop, covered)
        if covered == 0:
            reaches[s].first = find_nearest_bin(target, source.lows[s])
            reaches[s].stop = reaches[s].first + 1
        n_entries += (reaches[s].stop - reaches[s].first) * (source.stops[s] - source.firsts[s])
    return n_entries


cdef void spread(const Bins* source, const double* amounts, const Bins* target, double* sums) noexcept nogil:
    """Add one number of each source bin to the target bins, each taking the share that it covers.

    A bin that has faded adds nothing.
    """
    cdef Py_ssize_t s, t, first = find_bin(target, source.lows[0]) if source.size else 0
    for s in range(source.size):
        while first < target.size and target.highs[first] <= source.lows[s]:
            first += 1
        t = first
        if source.totals[s] <= FADED:
            continue
        while t < target.size and target.lows[t] < source.highs[s]:
            sums[t] += amounts[s] * overlap(source, s, target, t)
            t += 1


# Forgetting


cdef void cover_negative_count(Bins* bins, Py_ssize_t b, Py_ssize_t k) noexcept nogil:
    """Make up class k's negative count in bin b from the nearest bins, to which a cut gave some of its rows."""
    cdef Py_ssize_t other, left = b - 1, right = b + 1
    cdef double* count = find_count(bins, b, k)
    cdef double moved, shortfall = -count[0], middle = middle_of(bins, b)
    count[0] = 0
    while shortfall > 0 and (left >= 0 or right < bins.size):
        if left_is_nearer(bins, left, right, middle):
            other, left = left, left - 1
        else:
            other, right = right, right + 1
        count = find_count(bins, other, k)
        if count != NULL and count[0] > 0:
            moved = min(count[0], shortfall)
            count[0] -= moved
            bins.rows[other] = max(bins.rows[other] - moved * bins.per_weight[k], 0)
            total_bin(bins, other)
            shortfall -= moved


cdef void limit_rows(Bins* bins, Py_ssize_t b, bint whole) noexcept nogil:
    """Total bin b after rows have left it, and keep its number of rows possible. `whole` is true of all weights."""
    total_bin(bins, b)
    # A row may be forgotten in part, so a single value that keeps any weight keeps a row.
    bins.rows[b] = max(bins.rows[b], 1 if bins.highs[b] == after(bins.lows[b]) else 0)
    if whole:  # A weight of 2 may take back two rows of 1.
        bins.rows[b] = min(bins.rows[b], bins.totals[b])


cdef void drop_faded_bins(Bins* bins) noexcept nogil:
    """Drop the bins that are empty, or nearly."""
    cdef Py_ssize_t b, size = 0
    for b in range(bins.size):
        if bins.totals[b] > FADED:
            if size < b:
                move_bins(bins, size, b, 1)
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
    cdef uint64_t bits
    if step <= max(fabs(x) * 2.0 ** -50, 2.0 ** -1000):  # A crowd shares the value, so it stays.
        return x
    memcpy(&bits, &step, 8)
    bits = bits >> 52 << 52  # Without its fraction, a float64 is the largest power of two within it.
    memcpy(&step, &bits, 8)
    cdef int64_t below = <int64_t>(x / step)
    below -= below * step > x  # The cast rounds towards 0.
    cdef double thirds = 3 * below + 1 + <int64_t>(bits >> 52 & 1 ^ 1) - 3 * side
    for _ in range(2):  # This is a search without branches, which would be mispredicted.
        thirds += 3 * side * (side * (thirds * step / 3 - x) < 0)
    return thirds * step / 3
