# One column's bins, and how they change as rows are learned and forgotten. docs/method.md gives the rules.
#
# A bin's rows are taken to lie evenly in it. To learn, the line is cut at the old edges and some new ones, the pieces
# are joined until few enough are left, and the counts are poured into them. Every new edge is `snapped` to a grid.

from libc.math cimport INFINITY, fabs, floor, frexp, ldexp, sqrt
from libc.string cimport memcpy, memmove, memset

from cgnb._runtime.layouts cimport MOST_BINS, MOST_PIECES, Bins, Repeat
from cgnb._runtime.memory cimport doubles, new_vector
from cgnb._runtime.tiles cimport count_below, fill, total_of

cimport numpy as cnp

cnp.import_array()

cdef enum:
    MOST_CUTS = 2 * (MOST_PIECES + MOST_BINS)

cdef double CROWD = 5 - 1e-8    # rows that may show a value which they share, give or take rounding
cdef double FADED = 1e-7        # of a row: what weighs no more holds no bin
cdef double HEAVY = 0.25        # the bulk above which new rows cut a bin: over twice what MOST_BINS equal ones have
cdef double MISPLACING = 3      # what a join adds to its cost, as a factor, if it would misplace all of its rows
MAX_BINS, LARGEST_BINNED, HEAVY_BULK = MOST_BINS, LARGEST_VALUE, HEAVY

cdef struct Cuts:   # ascending
    Py_ssize_t size
    double[MOST_CUTS] at

cdef struct Piece:  # a bin to be
    double low, high, weight
    double old      # the part of its weight that was learned before
    double below    # the weight of those before it
    double cost     # of joining the next; negative if that is due in any case


cdef Bins bins_of(histograms, Py_ssize_t j, double* totals) except *:
    cdef Py_ssize_t n_columns, room, n_classes
    n_columns, room, n_classes = histograms.counts.shape
    if not (0 <= j < n_columns and room <= MOST_PIECES):
        raise ValueError("expected a column's bins")
    cdef double* lows = doubles(histograms.lows, n_columns * room) + j * room
    cdef double* highs = doubles(histograms.highs, n_columns * room) + j * room
    cdef double* counts = doubles(histograms.counts, n_columns * room * n_classes) + j * room * n_classes
    cdef Bins bins = Bins(count_below(lows, room, INFINITY), n_classes, lows, highs, counts, totals, NULL)
    weigh(&bins)
    return bins


def change_bins(histograms, other, double row, bint forgets) -> None:
    """Add the other's rows to histograms of the same columns and classes, in place, or take them out."""
    cdef double[MOST_PIECES] totals, their_totals
    cdef Bins bins, theirs
    cdef Py_ssize_t j
    n_columns, room, n_classes = histograms.counts.shape
    if room != MOST_BINS or other.counts.shape[::2] != (n_columns, n_classes):
        raise ValueError("expected histograms that match")
    cdef cnp.ndarray owned = new_vector(MOST_BINS * n_classes, cnp.NPY_DOUBLE)
    cdef double* spare = doubles(owned, MOST_BINS * n_classes)
    for j in range(n_columns):
        bins, theirs = bins_of(histograms, j, totals), bins_of(other, j, their_totals)
        bins.repeats = <Repeat*>doubles(histograms.repeats, 2 * n_columns * MOST_BINS) + j * MOST_BINS
        if theirs.size and forgets:
            remove_rows(&bins, &theirs, row, spare)
        elif theirs.size:
            add_rows(&bins, &theirs, row, spare)


# Moving counts


cdef void weigh(Bins* bins) noexcept nogil:
    cdef Py_ssize_t b
    for b in range(bins.size):
        bins.totals[b] = total_of(bins.counts + b * bins.n_classes, bins.n_classes)


cdef inline Bins pooled(const Bins* bins, double* totals) noexcept nogil:
    """The same bins, with one class that has those weights."""
    return Bins(bins.size, 1, bins.lows, bins.highs, totals, totals, NULL)


cdef inline Py_ssize_t first_past(const Bins* bins, double x) noexcept nogil:
    """The bin that holds x, or else the next."""
    cdef Py_ssize_t b = count_below(bins.highs, bins.size, x)
    return b + (b < bins.size and bins.highs[b] == x)


cdef inline Py_ssize_t holder(const Bins* bins, double x) noexcept nogil:
    """The bin that holds x, or -1."""
    cdef Py_ssize_t b = first_past(bins, x)
    return b if b < bins.size and bins.lows[b] <= x else -1


cdef inline bint left_is_nearer(const Bins* bins, Py_ssize_t left, Py_ssize_t right, double x) noexcept nogil:
    """Of two bins on either side of x, one of which may lie past the end."""
    return right == bins.size or (left >= 0 and x - bins.highs[left] < bins.lows[right] - x)


cdef void pour(Bins source, Bins target, double sign) noexcept nogil:
    """Share each bin's counts among those that it overlaps, or else give them to the nearest."""
    cdef Py_ssize_t s, t, k, first, stop, n = source.n_classes
    cdef double low, high, covered, share
    for s in range(source.size if target.size else 0):
        low, high, covered = source.lows[s], source.highs[s], 0
        first = stop = first_past(&target, low)
        while stop < target.size and target.lows[stop] < high:
            covered += min(high, target.highs[stop]) - max(low, target.lows[stop])
            stop += 1
        if stop == first:
            first -= left_is_nearer(&target, first - 1, first, low)
            stop = first + 1
        for t in range(first, stop):
            share = 1 if stop == first + 1 else (min(high, target.highs[t]) - max(low, target.lows[t])) / covered
            for k in range(n):
                target.counts[t * n + k] += sign * share * source.counts[s * n + k]


cdef void borrow(Bins* bins, Py_ssize_t b, Py_ssize_t k) noexcept nogil:
    """Make up a negative count from the nearest bins, to which a cut gave some of the rows."""
    cdef Py_ssize_t other, left = b - 1, right = b + 1, n = bins.n_classes
    cdef double lent, owed = -bins.counts[b * n + k], middle = knot_of(bins, b)
    bins.counts[b * n + k] = 0
    while owed > 0 and (left >= 0 or right < bins.size):
        if left_is_nearer(bins, left, right, middle):
            other, left = left, left - 1
        else:
            other, right = right, right + 1
        lent = min(max(bins.counts[other * n + k], 0), owed)
        bins.counts[other * n + k] -= lent
        owed -= lent


cdef void shorten(Bins* bins, Py_ssize_t size) noexcept nogil:
    """Clear all from there on."""
    bins.size = size
    fill(bins.lows + size, INFINITY, MOST_BINS - size)
    fill(bins.highs + size, INFINITY, MOST_BINS - size)
    memset(bins.counts + size * bins.n_classes, 0, 8 * (MOST_BINS - size) * bins.n_classes)
    memset(bins.repeats + size, 0, (MOST_BINS - size) * sizeof(Repeat))


# Edges that show no row


cdef double reach(const Bins* bins, double x, double crowd) noexcept nogil:
    """The least distance from x, to one side, that holds that weight. Infinite if neither side does."""
    cdef Py_ssize_t b, side
    cdef double near, far, weight, wanted, least = INFINITY
    for side in range(-1, 2, 2):
        b, wanted = first_past(bins, x) if side > 0 else count_below(bins.lows, bins.size, x) - 1, crowd
        while 0 <= b < bins.size:
            near = max(bins.lows[b] - x if side > 0 else x - bins.highs[b], 0)
            far = bins.highs[b] - x if side > 0 else x - bins.lows[b]
            weight = bins.totals[b] * ((far - near) / (bins.highs[b] - bins.lows[b]))
            if weight >= wanted:
                least = min(least, near + (far - near) * (wanted / weight))
                break
            wanted, b = wanted - weight, b + side
    return least


cdef double crowd_span(const Bins* old, const Bins* new, double x, double crowd) noexcept nogil:
    """The reach of a crowd from x. Failing that it is the span of all rows or, if they are too few, their magnitude."""
    cdef double low = new.lows[0], high = new.highs[new.size - 1]
    cdef double span = min(reach(old, x, crowd), reach(new, x, crowd))
    if span < INFINITY:
        return span
    if old.size:
        low, high = min(low, old.lows[0]), max(high, old.highs[old.size - 1])
    if total_of(old.totals, old.size) + total_of(new.totals, new.size) >= crowd:
        return high - low
    span = max(fabs(low), fabs(high), high - low)
    return span if span > 2.0 ** -990 else 1


cdef double snapped(double x, double step, int side) noexcept nogil:
    """Moved to that side onto a grid, whose step is the largest power of two within that one.

    The grids nest, so that an edge seldom moves twice. Their points are thirds, which no round number is.
    """
    cdef int exponent
    if step <= max(fabs(x) * 2.0 ** -50, 2.0 ** -1000):  # as where a crowd shares the value
        return x
    frexp(step, &exponent)
    step = ldexp(1, exponent - 1)
    cdef double thirds = 3 * (floor(x / step) - 2 * side) + (1 if exponent & 1 else 2)
    while side * (thirds * step / 3 - x) < 0:
        thirds += 3 * side
    return thirds * step / 3


# Cutting and joining


cdef inline double bulk(double below, double weight, double total) noexcept nogil:
    """Of a bin above that weight. Bins of equal bulk are near equal steps of the normal score, and sum to 7.4."""
    cdef double rank = (below + weight / 2) / total, root = sqrt(max(rank * (1 - rank), 1e-30))
    return weight / total / (root * sqrt(root))


cdef void cut_at(Cuts* cuts, double x) noexcept nogil:
    cdef Py_ssize_t place = cuts.size
    while place and cuts.at[place - 1] >= x:    # from the end, since cuts come nearly in order
        place -= 1
    if place == cuts.size:
        cuts.at[place] = x
        cuts.size += 1
    elif cuts.at[place] != x:
        memmove(cuts.at + place + 1, cuts.at + place, 8 * (cuts.size - place))
        cuts.at[place] = x
        cuts.size += 1


cdef double join_cost(const Piece* left, double total, double crowd) noexcept nogil:
    """The bulk of two pieces together, and more as they differ in density or lie apart."""
    cdef const Piece* right = left + 1
    cdef const Piece* heavier = right if right.weight > left.weight else left
    cdef double weight = left.weight + right.weight, span = right.high - left.low
    cdef double left_share = (left.high - left.low) / span, right_share = (right.high - right.low) / span
    cdef double misplaced = 1 - min(left.weight / weight, left_share) - min(right.weight / weight, right_share)
    cdef double cost = bulk(left.below, weight, total) * (1 + MISPLACING * misplaced)
    cdef bint light = min(left.weight, right.weight) < crowd and after(heavier.low) < heavier.high
    cdef bint fresh = left.old < 0.49 * left.weight and right.old < 0.49 * right.weight
    if light and fresh and left_share + right_share > 0.499:
        return -2 if left.weight < crowd else -1  # from the left, so that bins end just above a crowd
    return cost


cdef Py_ssize_t join(Piece* pieces, Py_ssize_t size, double total, double crowd) noexcept nogil:
    """Join the cheapest neighbours, again and again. Returns how many are left."""
    cdef Py_ssize_t p, best
    cdef double to_beat
    for p in range(size - 1):
        pieces[p].cost = join_cost(pieces + p, total, crowd)
    while size > 1:
        best, to_beat = 0, INFINITY
        for p in range(size - 1):
            if pieces[p].cost < to_beat:
                best, to_beat = p, pieces[p].cost - 1e-9 * fabs(pieces[p].cost)  # so that rounding breaks no tie
        if size <= MOST_BINS and not pieces[best].cost < 0:
            break
        pieces[best].high = pieces[best + 1].high
        pieces[best].weight += pieces[best + 1].weight
        pieces[best].old += pieces[best + 1].old
        size -= 1
        memmove(pieces + best + 1, pieces + best + 2, (size - best - 1) * sizeof(Piece))
        for p in range(max(best - 1, 0), min(best + 1, size - 1)):
            pieces[p].cost = join_cost(pieces + p, total, crowd)
    return size


cdef void rebuild(Bins* bins, const Bins* old, const Bins* new, Cuts* cuts, double row) noexcept nogil:
    """Fill empty bins with two sets of rows, between some of those cuts."""
    cdef double[MOST_CUTS] old_weights, new_weights
    cdef Piece[MOST_CUTS] pieces
    cdef Py_ssize_t b, size = 0
    cdef double weight, total = 0
    cdef Bins between = Bins(cuts.size - 1, 1, &cuts.at[0], &cuts.at[1], NULL, NULL, NULL)
    memset(old_weights, 0, 8 * cuts.size)
    memset(new_weights, 0, 8 * cuts.size)
    pour(pooled(old, old.totals), pooled(&between, old_weights), 1)
    pour(pooled(new, new.totals), pooled(&between, new_weights), 1)
    for b in range(between.size):
        weight = old_weights[b] + new_weights[b]
        if weight > FADED * row:
            pieces[size] = Piece(cuts.at[b], cuts.at[b + 1], weight, old_weights[b], total, 0)
            size, total = size + 1, total + weight
    bins.size = join(pieces, size, total, CROWD * row)
    for b in range(bins.size):
        bins.lows[b], bins.highs[b] = pieces[b].low, pieces[b].high
    pour(old[0], bins[0], 1)
    pour(new[0], bins[0], 1)
    weigh(bins)


cdef struct Aside:  # room for all of some bins but their counts
    double[MOST_BINS] lows, highs, totals
    Repeat[MOST_BINS] repeats


cdef Bins set_aside(Bins* bins, Aside* room, double* spare) noexcept nogil:
    """Move them there, with the totals that the room already has."""
    cdef Bins moved = Bins(bins.size, bins.n_classes, &room.lows[0], &room.highs[0], spare, &room.totals[0],
                           &room.repeats[0])
    memcpy(moved.lows, bins.lows, 8 * bins.size)
    memcpy(moved.highs, bins.highs, 8 * bins.size)
    memcpy(moved.counts, bins.counts, 8 * bins.size * bins.n_classes)
    memcpy(moved.repeats, bins.repeats, sizeof(Repeat) * bins.size)
    shorten(bins, 0)
    return moved


# Learning and forgetting


cdef void note_repeats(Bins* bins, const Bins* new, double crowd) noexcept nogil:
    """A bin closes in on a value once a crowd has repeated it, if it holds less than a crowd of others."""
    cdef Py_ssize_t s, b
    cdef Repeat* repeat
    for s in range(new.size):
        b = holder(bins, new.lows[s])
        if b >= 0 and new.highs[s] == after(new.lows[s]):
            repeat = bins.repeats + b
            repeat[0] = Repeat(new.lows[s], new.totals[s] + (repeat.weight if repeat.value == new.lows[s] else 0))
            if repeat.weight >= crowd > bins.totals[b] - repeat.weight:
                bins.lows[b], bins.highs[b] = new.lows[s], new.highs[s]


cdef bint needs_cut(const Bins* bins, const Bins* old, const Bins* new, Py_ssize_t s, int side,
                    double row) noexcept nogil:
    """Whether an edge of a new bin lies in none, or in a heavy one. `bins` has the totals of old and new together."""
    cdef double x = new.lows[s] if side < 0 else new.highs[s]
    cdef Py_ssize_t b = first_past(bins, x) if side < 0 else count_below(bins.highs, bins.size, x)
    if b == bins.size or x < bins.lows[b] or (side > 0 and x == bins.lows[b]) or old.totals[b] <= FADED * row:
        return True
    cdef double below = total_of(bins.totals, b)
    if bulk(below, bins.totals[b], below + total_of(bins.totals + b, bins.size - b)) <= HEAVY:
        return False
    cdef Repeat repeat = bins.repeats[b]
    if repeat.value == new.lows[s] and repeat.weight > new.totals[s] and bins.totals[b] - repeat.weight < CROWD * row:
        return False  # it may yet close in
    return after(bins.lows[b]) < bins.highs[b]


cdef void add_rows(Bins* bins, const Bins* new, double row, double* spare) noexcept nogil:
    cdef Aside aside
    cdef Cuts cuts
    cdef Py_ssize_t s, b
    cdef int side
    cdef double edge, least_step
    cdef Bins old = pooled(bins, aside.totals)
    memcpy(old.totals, bins.totals, 8 * bins.size)
    pour(pooled(new, new.totals), pooled(bins, bins.totals), 1)
    note_repeats(bins, new, CROWD * row)
    cuts.size = 0
    for s in range(new.size):
        for side in range(-1, 2, 2):
            if needs_cut(bins, &old, new, s, side, row):
                # A new bin's outermost row may lie far from its others.
                edge, least_step = new.lows[s] if side < 0 else new.highs[s], (new.highs[s] - new.lows[s]) / 64
                cut_at(&cuts, snapped(edge, max(crowd_span(&old, new, edge, CROWD * row) / 4, least_step), side))
    if not cuts.size:
        pour(new[0], bins[0], 1)
        return
    old = set_aside(bins, &aside, spare)
    for b in range(old.size):
        if old.totals[b] > FADED * row:
            cut_at(&cuts, old.lows[b])
            cut_at(&cuts, old.highs[b])
    rebuild(bins, &old, new, &cuts, row)
    note_repeats(bins, new, INFINITY)
    for s in range(old.size):
        if old.repeats[s].weight and (b := holder(bins, old.repeats[s].value)) >= 0:
            bins.repeats[b] = old.repeats[s]


cdef void hide(Bins* bins, const Bins* taken, double row, double* spare) noexcept nogil:
    """Move the edges that are now far too fine for the rows that are left: a light bin's, or near those taken."""
    cdef Bins left, none = Bins(0, bins.n_classes, NULL, NULL, NULL, NULL, NULL)
    cdef Py_ssize_t b, first = first_past(bins, taken.lows[0]), last = first_past(bins, taken.highs[taken.size - 1])
    cdef Aside aside
    cdef Cuts cuts
    cdef int side
    cdef double edge, span
    cdef bint moved = False
    cuts.size = 0
    for b in range(bins.size):
        for side in range(-1, 2, 2):
            edge = bins.lows[b] if side < 0 else bins.highs[b]
            if bins.totals[b] < CROWD * row or first - 1 <= b <= last + 1:
                span = crowd_span(&none, bins, edge, CROWD * row)
                if snapped(edge, span / 16, side) != edge:
                    edge, moved = snapped(edge, span / 4, side), True
            cut_at(&cuts, edge)
    if moved:
        memcpy(aside.totals, bins.totals, 8 * bins.size)
        left = set_aside(bins, &aside, spare)
        rebuild(bins, &left, &none, &cuts, row)


cdef void remove_rows(Bins* bins, const Bins* taken, double row, double* spare) noexcept nogil:
    cdef Py_ssize_t b, k, size = 0, n = bins.n_classes, last = first_past(bins, taken.highs[taken.size - 1])
    pour(taken[0], bins[0], -1)
    for b in range(max(first_past(bins, taken.lows[0]) - 1, 0), min(last + 1, bins.size)):  # those that gave
        for k in range(n):
            if bins.counts[b * n + k] < 0:
                borrow(bins, b, k)
    weigh(bins)
    for b in range(bins.size):
        if bins.totals[b] > FADED * row:
            bins.lows[size], bins.highs[size], bins.totals[size] = bins.lows[b], bins.highs[b], bins.totals[b]
            bins.repeats[size] = bins.repeats[b] if holder(taken, bins.repeats[b].value) < 0 else Repeat(0, 0)
            if size < b:
                memmove(bins.counts + size * n, bins.counts + b * n, 8 * n)
            size += 1
    shorten(bins, size)
    hide(bins, taken, row, spare)
