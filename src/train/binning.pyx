# This module keeps the histogram of each column of a kernel density up to date as rows are learned or forgotten.
#
# A column has two histograms. Its pieces are fine bins whose edges are rows' own values, so they stay in memory. Its
# bins are drawn from the pieces: they are fewer, and their edges show no row. bins.pyx defines "crowd" and "effective
# rows", and joining.pyx "boundary" and "bulk". docs/method.md gives the rules.

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_MIN
from libc.math cimport exp, log
from libc.string cimport memcpy, memmove, memset

from cgnb._runtime.bins cimport (CROWD, FADED, Reach, add_entries, after, begin_entries, copy_entries,
                                 cover_negative_count, crowd_distance_at, drop_faded_bins, empty_bins, export_bins,
                                 find_reaches, free_entries, limit_rows, move_bins, overlap, reserve_bins,
                                 reserve_entries, snap, spread, view_column)
from cgnb._runtime.joining cimport Joiner, bulk
from cgnb._runtime.layouts cimport Bins
from cgnb._runtime.memory cimport Owner, doubles, new_vector
from cgnb._runtime.tiles cimport total_of

cnp.import_array()

cdef enum:
    MOST_COUNTS = 1 << 21       # Beyond the usual bins, a column's bins x classes stay within 16 MB.
    PIECES_PER_BOUNDARY = 6     # This is four for each of its bins, as in a column that has no boundaries.
    FEW_BOUNDARIES = 32  # This many fit among the usual bins. Each further one adds BINS_PER_BOUNDARY bins.
    # Finding out whether pieces are too many costs more than adding a small batch. So it is done only when their number
    # passes a multiple of this, which is half of what joining makes room for.
    CHECKED_PIECES = 32
    OTHER_BINS = 16  # A quarter of the usual bins is kept for the stretches that have no boundary.

# With 100 and 500 classes along one column, twice this many bins gained under 0.6 points, and lost in log-loss.
cdef double BINS_PER_BOUNDARY = 1.5
# New rows cut a piece that has more bulk than this, which is over twice the bulk of equal pieces.
cdef double HEAVY = 0.1
# They also cut a piece that holds this share of a class, so that a class has four pieces or more.
cdef double CROWDED = 0.25
# That takes two rows or more. Waiting for a crowd would smear most rows of a small class among its neighbours.
cdef double SEVERAL_ROWS = 1.5
# A flank is the end that is cut off a wide bin. A smaller share of the bin would seldom hold enough rows.
cdef double FLANK = 0.125
# More effective rows than this would tell nothing more, and their squares could overflow.
cdef double MOST_ROWS = 2.0 ** 50

# Python reads the constants under these names.
USUAL_BIN_COUNT = USUAL_BINS
MOST_BIN_COUNT = MOST_BINS


cpdef Py_ssize_t most_bins_for(Py_ssize_t n_classes) noexcept:
    """Return the most bins that a column of that many classes may have."""
    return min(max(MOST_COUNTS // n_classes, <Py_ssize_t>USUAL_BINS), <Py_ssize_t>MOST_BINS)


cdef double blend_typical(double typical, double other, double change, double total) noexcept nogil:
    """Return a class's typical weight (see `RowWeights`) after some rows join or leave it, so that it weighs `total`.

    Those rows weigh `change`, which is negative if they leave, and their typical weight is `other`.
    """
    if change == 0 or other == typical or total == 0:
        return typical
    if change == total or typical == 0:
        return other
    cdef double blended = exp(log(typical) + (log(other) - log(typical)) * (change / total))
    return min(max(blended, total / MOST_ROWS), total)


def blend_typicals(cnp.ndarray typical, cnp.ndarray other, cnp.ndarray change, cnp.ndarray total) -> cnp.ndarray:
    """Return `blend_typical` of each element of four arrays of shape (n_classes,)."""
    cdef Py_ssize_t k, n = len(typical)
    cdef cnp.ndarray out = new_vector(n, cnp.NPY_DOUBLE)
    for k in range(n):
        doubles(out, n)[k] = blend_typical(doubles(typical, n)[k], doubles(other, n)[k], doubles(change, n)[k],
                                           doubles(total, n)[k])
    return out


cdef double per_weight_of(double weight, double typical, bint whole) noexcept nogil:
    """Return a class's effective rows for a unit of its weight. `whole` says that all weights are whole numbers."""
    return 1 / max(1 if whole else typical, weight / MOST_ROWS, DBL_MIN)


cdef bint fill_per_weight(const double* weight, const double* typical, const double* fractional,
                          Py_ssize_t n_classes, double* per_weight) noexcept nogil:
    """Write each class's effective rows for a unit of its weight. Return whether all weights are whole numbers."""
    cdef Py_ssize_t k
    cdef bint whole = total_of(fractional, n_classes) == 0
    for k in range(n_classes):
        per_weight[k] = per_weight_of(weight[k], typical[k], whole)
    return whole


def rows_per_weight(cnp.ndarray weight, cnp.ndarray typical, cnp.ndarray fractional) -> cnp.ndarray:
    """Return each class's effective rows for a unit of its weight. `RowWeights` explains the arguments."""
    cdef Py_ssize_t n = len(weight)
    cdef cnp.ndarray out = new_vector(n, cnp.NPY_DOUBLE)
    fill_per_weight(doubles(weight, n), doubles(typical, n), doubles(fractional, n), n, doubles(out, n))
    return out


@cython.final
cdef class Binner(Owner):
    """A Binner combines, splits and joins the pieces of one column at a time, and draws bins from them.

    All are sparse. `class_weights` and `per_weight` have shape (n_classes,), and hold each
    class's weight and its effective rows for a unit of weight. They are not copied, so later changes are seen.
    """

    def __cinit__(self, cnp.ndarray class_weights, cnp.ndarray per_weight):
        cdef Py_ssize_t n_classes = len(class_weights)
        self.joiner = Joiner(n_classes)
        self.result = empty_bins(n_classes, doubles(per_weight, n_classes), True)
        self.class_weights, self.most_bins = doubles(class_weights, n_classes), most_bins_for(n_classes)

    def __dealloc__(self):
        free_entries(&self.result)

    cdef int begin(self, Py_ssize_t n_pieces) except -1:
        """Clear the cuts and the result, and make room for what can be made from that many pieces."""
        self.n_cuts = self.result.size = self.result.n_entries = 0
        reserve_bins(self, &self.result, 2 * n_pieces + 2)  # A piece gives two cuts at most.
        if self.room < self.result.room:
            self.cuts, self.sums = self.zeros(self.result.room), self.zeros(self.result.room)
            for i in range(2):
                self.reaches[i] = <Reach*>self.allocate_zeros((self.result.room // 2) * sizeof(Reach))
            self.room = self.result.room
        return reserve_entries(&self.result, self.result.n_classes)

    cdef void cut_at(self, double x) noexcept nogil:
        """Insert a cut. The search starts from the end, since cuts come nearly in order."""
        cdef Py_ssize_t place = self.n_cuts
        while place and self.cuts[place - 1] >= x:
            place -= 1
        if place < self.n_cuts:
            if self.cuts[place] == x:
                return
            memmove(self.cuts + place + 1, self.cuts + place, 8 * (self.n_cuts - place))
        self.cuts[place] = x
        self.n_cuts += 1

    cdef int fill_result(self, const Bins* first, const Bins* second) except -1:
        """Make a bin between every two cuts that has rows of either set. The second set may be NULL."""
        cdef Bins* result = &self.result
        cdef Bins between = empty_bins(0, NULL, False)
        cdef Py_ssize_t b
        between.size, between.lows, between.highs = max(self.n_cuts - 1, 0), self.cuts, self.cuts + 1
        memset(self.sums, 0, 8 * self.n_cuts)
        spread(first, first.totals, &between, self.sums)
        if second != NULL:
            spread(second, second.totals, &between, self.sums)
        for b in range(between.size):
            result.lows[result.size], result.highs[result.size] = self.cuts[b], self.cuts[b + 1]
            result.size += self.sums[b] > FADED
        return self.pour(first, second, 1)

    cdef int pour(self, const Bins* first, const Bins* second, double sign) except -1:
        """Fill the result, of which only the edges are set, with the first set's rows and `sign` times the second's.

        Each source bin is shared among the bins that it overlaps, or else goes to the nearest one.
        """
        cdef Bins* result = &self.result
        cdef const Bins* source
        cdef const Reach* reaches
        cdef Py_ssize_t t, i, s, size = result.size, n_entries = 0, n_sources = 1 + (second != NULL)
        cdef Py_ssize_t[2] n_poured = [0, 0]
        cdef double share, rows, total
        if not size:
            return 0
        for i in range(n_sources):
            n_entries += find_reaches(second if i else first, result, self.reaches[i])
        result.size = result.n_entries = 0
        reserve_entries(result, min(n_entries, size * result.n_classes))
        result.size = size
        for t in range(size):
            begin_entries(result, t)
            rows = total = 0
            for i in range(n_sources):
                source, reaches, s = second if i else first, self.reaches[i], n_poured[i]
                while s < source.size and reaches[s].first <= t:
                    share = sign if i else 1
                    if reaches[s].stop > reaches[s].first + 1:
                        share *= overlap(source, s, result, t) / reaches[s].covered
                    add_entries(result, t, source, s, share, self.joiner.slots)
                    total += share * source.totals[s]
                    if reaches[s].covered and (source.totals[s] > FADED or share < 0):  # Faded rows are no crowd.
                        rows += share * source.rows[s]
                    if reaches[s].stop > t + 1:
                        break
                    s += 1
                n_poured[i] = s
            result.rows[t], result.totals[t] = rows, total
        return 0

    cdef bint is_heavy(self, double own, double below, double total) noexcept nogil:
        """Return whether a piece holds too much of the column, given the effective rows in it, below it and in all."""
        return own >= CROWD and bulk(below, own, total) > HEAVY

    cdef bint is_crowded(self, Py_ssize_t k, double weight) noexcept nogil:
        """Return whether a piece with that weight of class k holds too much of it."""
        return weight > CROWDED * self.class_weights[k] and weight * self.result.per_weight[k] > SEVERAL_ROWS

    cdef bint is_overfull(self, const Bins* old, Py_ssize_t p, const Bins* new, Py_ssize_t first, double below,
                          double total) noexcept nogil:
        """Return whether old piece p would be heavy or crowded with its new rows, which are in pieces from `first` on.

        `below` and `total` are as in `is_heavy`. The result's first bin serves as working space.
        """
        cdef Bins* both = &self.result
        cdef Py_ssize_t e, s = first
        cdef double share, own = old.totals[p]
        both.n_entries = 0
        begin_entries(both, 0)
        add_entries(both, 0, old, p, 1, self.joiner.slots)
        while s < new.size and new.lows[s] < old.highs[p]:
            if new.highs[s] > old.lows[p]:
                share = overlap(new, s, old, p)
                add_entries(both, 0, new, s, share, self.joiner.slots)
                own += share * new.totals[s]
            s += 1
        for e in range(both.n_entries):
            if self.is_crowded(both.classes[e], both.counts[e]):
                return True
        return self.is_heavy(own, below, total)

    cdef int combine(self, const Bins* old, const Bins* new) except -1:
        """Make `result` the pieces of both sets of rows. They may be too many, until `thin_out`.

        New rows share an old piece where they can, since a cut must guess on which side its old rows lie.
        """
        cdef Py_ssize_t p
        cdef Py_ssize_t s = 0  # This counts the new edges that have been passed. Each new piece has a low and a high.
        cdef double below = 0, total = total_of(old.totals, old.size) + total_of(new.totals, new.size)
        cdef bint is_cut = False
        self.begin(old.size + new.size)
        for p in range(old.size):
            if old.totals[p] <= FADED:
                continue
            if s < 2 * new.size and edge_at(new, s) < old.highs[p]:  # A small batch has no edge in most pieces.
                is_cut = has_room(old) or self.is_overfull(old, p, new, s >> 1, below, total)
            below += old.totals[p]
            while s < 2 * new.size and edge_at(new, s) < old.highs[p]:
                if is_cut or edge_at(new, s) < old.lows[p] or is_common_value(new, s >> 1):
                    self.cut_at(edge_at(new, s))
                below += new.totals[s >> 1] / 2
                s += 1
            self.cut_at(old.lows[p])
            self.cut_at(old.highs[p])
        for s in range(s, 2 * new.size):
            self.cut_at(edge_at(new, s))
        return self.fill_result(old, new)

    cdef int subtract(self, const Bins* old, const Bins* taken, bint whole) except -1:
        """Make `result` the old pieces without the taken rows. `whole` says that the weights left are whole numbers."""
        cdef Bins* result = &self.result
        cdef Py_ssize_t p, e
        self.begin(max(old.size, taken.size))
        if not old.size:
            return 0
        result.size = old.size
        memcpy(result.lows, old.lows, 8 * old.size)
        memcpy(result.highs, old.highs, 8 * old.size)
        self.pour(old, taken, -1)
        for p in range(result.size):
            for e in range(result.firsts[p], result.stops[p]):
                if result.counts[e] < 0:
                    cover_negative_count(result, p, result.classes[e])
            limit_rows(result, p, whole)
        drop_faded_bins(result)
        return 0

    cdef Py_ssize_t thin_out(self, Bins* pieces) except -1:
        """Join pieces in place, if they are more than the column may have. Return how many it may have."""
        if pieces.size <= EXACT_VALUES:
            return EXACT_VALUES
        cdef Py_ssize_t n_boundaries = self.joiner.find_boundaries(pieces, self.most_bins)
        cdef Py_ssize_t most = EXACT_VALUES + min(PIECES_PER_BOUNDARY * n_boundaries, 2 * self.most_bins)
        if pieces.size > most:
            self.joiner.join(pieces, most - SPARE_PIECES, 0)
        return most

    cdef int split(self, const Bins* old, const Bins* new) except -1:
        """Make `result` the three pieces or fewer that one old piece is cut into by one new piece within it."""
        self.begin(2)
        self.cut_at(old.lows[0])
        self.cut_at(new.lows[0])
        self.cut_at(new.highs[0])
        self.cut_at(old.highs[0])
        return self.fill_result(old, new)

    cdef int draw(self, const Bins* pieces) except -1:
        """Make `result` the bins of those pieces."""
        cdef Py_ssize_t p, most = self.most_bins
        cdef double least_step, low, high, distance, edge
        self.begin(pieces.size)
        for p in range(pieces.size):
            if pieces.totals[p] > FADED:
                low, high = pieces.lows[p], pieces.highs[p]
                least_step = (high - low) / 64  # A piece's outermost row may lie far from its others.
                distance = crowd_distance_at(pieces, low, p)
                edge = snap(low, max(distance / 4, least_step), -1)
                # If the last cut is not below the edge, it serves as this piece's lower edge too.
                if edge == low or not self.n_cuts or edge > self.cuts[self.n_cuts - 1]:
                    self.cut_at(edge)
                if high != after(low):
                    distance = crowd_distance_at(pieces, high, p + 1)
                self.cut_at(snap(high, max(distance / 4, least_step), 1))
        self.fill_result(pieces, NULL)
        cdef Py_ssize_t n_boundaries = self.joiner.find_boundaries(&self.result, most - OTHER_BINS)
        cdef Py_ssize_t size = USUAL_BINS
        if n_boundaries > FEW_BOUNDARIES:
            size += <Py_ssize_t>(BINS_PER_BOUNDARY * (n_boundaries - FEW_BOUNDARIES))
        self.joiner.join(&self.result, min(size, most), CROWD)
        return self.add_flanks(min(most, self.n_cuts))  # There is room for a bin at each cut.

    cdef int add_flanks(self, Py_ssize_t most) except -1:
        """Where a wide bin meets a narrow one at a boundary, cut off the wide one's near end.

        Scores are interpolated between the bins' middles, so a narrow class would otherwise claim much of the wide bin.
        """
        cdef Bins* bins = &self.result
        cdef Py_ssize_t b
        cdef double left, right
        # Going backwards keeps the places of the bins that are still to come.
        for b in range(bins.size - 2, -1, -1):
            if not self.joiner.is_boundary[b] or bins.size == most:
                continue
            left, right = bins.highs[b] - bins.lows[b], bins.highs[b + 1] - bins.lows[b + 1]
            if bins.lows[b + 1] - bins.lows[b] < FLANK * right and FLANK * bins.rows[b + 1] >= 2 * CROWD:
                divide_bin(bins, b + 1, snap(bins.lows[b + 1] + FLANK * right, FLANK * right / 2, 1))
            elif bins.highs[b + 1] - bins.highs[b] < FLANK * left and FLANK * bins.rows[b] >= 2 * CROWD:
                divide_bin(bins, b, snap(bins.highs[b] - FLANK * left, FLANK * left / 2, -1))
        return 0


cdef int divide_bin(Bins* bins, Py_ssize_t b, double edge) except -1:
    """Cut bin b in two at that edge, if it lies inside. Each side gets the share of the rows that it covers."""
    if not bins.lows[b] < edge < bins.highs[b]:
        return 0
    cdef Py_ssize_t side
    cdef double share, width = bins.highs[b] - bins.lows[b]
    reserve_entries(bins, 2 * (bins.stops[b] - bins.firsts[b]))
    move_bins(bins, b + 1, b, bins.size - b)
    bins.size += 1
    bins.highs[b] = bins.lows[b + 1] = edge
    for side in range(b, b + 2):
        share = (bins.highs[side] - bins.lows[side]) / width
        bins.rows[side] *= share
        bins.totals[side] *= share
        copy_entries(bins, side, bins, side, share)
    return 0


cdef inline bint is_common_value(const Bins* pieces, Py_ssize_t p) noexcept nogil:
    """Return whether piece p is one value that a crowd shares."""
    return pieces.rows[p] >= CROWD and pieces.highs[p] == after(pieces.lows[p])


cdef inline double edge_at(const Bins* bins, Py_ssize_t place) noexcept nogil:
    """Return one of the edges in the order low, high, low, high and so on."""
    return bins.highs[place >> 1] if place & 1 else bins.lows[place >> 1]


# These functions work on whole `PieceTable`s. They return a list of columns, as `PieceTable.stack` takes it. Their two
# arrays have shape (n_classes,), and describe all the rows of the result.


cdef double* allocate_totals(Binner binner, table) except NULL:
    """Return room for the totals of any column of the table, which must have the binner's classes."""
    if table.n_classes != binner.result.n_classes or not table.is_sparse:
        raise ValueError("expected pieces of the same classes")
    return binner.zeros(len(table.lows))


def draw_bins(pieces, cnp.ndarray class_weights, cnp.ndarray per_weight) -> list:
    """Return the bins of those pieces."""
    cdef Binner binner = Binner(class_weights, per_weight)
    cdef double* totals = allocate_totals(binner, pieces)
    cdef Bins column
    columns = []
    for j in range(len(pieces.starts) - 1):
        column = view_column(pieces, j, binner.result.per_weight, totals)
        binner.draw(&column)
        columns.append(export_bins(&binner.result))
    return columns


def add_pieces(old, new, cnp.ndarray class_weights, cnp.ndarray per_weight) -> list:
    """Return the pieces of both sets of rows."""
    cdef Binner binner = Binner(class_weights, per_weight)
    cdef double* old_totals = allocate_totals(binner, old)
    cdef double* new_totals = allocate_totals(binner, new)
    cdef Bins old_column, new_column
    columns = []
    for j in range(len(old.starts) - 1):
        old_column = view_column(old, j, binner.result.per_weight, old_totals)
        new_column = view_column(new, j, binner.result.per_weight, new_totals)
        binner.combine(&old_column, &new_column)
        if binner.result.size // CHECKED_PIECES != old_column.size // CHECKED_PIECES:
            binner.thin_out(&binner.result)
        columns.append(export_bins(&binner.result))
    return columns


def subtract_pieces(old, taken, cnp.ndarray class_weights, cnp.ndarray per_weight, bint whole) -> list:
    """Return the old pieces without the taken rows. `whole` says that the weights left are whole numbers."""
    cdef Binner binner = Binner(class_weights, per_weight)
    cdef double* old_totals = allocate_totals(binner, old)
    cdef double* taken_totals = allocate_totals(binner, taken)
    cdef Bins old_column, taken_column
    columns = []
    for j in range(len(old.starts) - 1):
        old_column = view_column(old, j, binner.result.per_weight, old_totals)
        taken_column = view_column(taken, j, binner.result.per_weight, taken_totals)
        binner.subtract(&old_column, &taken_column, whole)
        columns.append(export_bins(&binner.result))
    return columns


def find_crowded_classes(pieces, cnp.ndarray class_totals not None, cnp.ndarray per_weight) -> cnp.ndarray:
    """Return whether one piece of several values holds a crowd that is too much of a class.

    The result has shape (n_columns, n_classes). So has `class_totals`, the classes' weights in each column.
    """
    cdef Py_ssize_t j, p, e, k, n_columns = len(pieces.starts) - 1, n_classes = pieces.n_classes
    cdef const double* totals = doubles(class_totals, n_columns * n_classes)
    cdef cnp.ndarray crowded = cnp.PyArray_ZEROS(2, class_totals.shape, cnp.NPY_BOOL, 0)
    cdef Bins column
    for j in range(n_columns):
        column = view_column(pieces, j, doubles(per_weight, n_classes), NULL)
        for p in range(column.size):
            for e in range(column.firsts[p], column.stops[p]):
                k = column.classes[e]
                if (column.counts[e] > max(CROWDED * totals[j * n_classes + k], CROWD / column.per_weight[k])
                        and after(column.lows[p]) < column.highs[p]):
                    cnp.PyArray_BYTES(crowded)[j * n_classes + k] = True
    return crowded
