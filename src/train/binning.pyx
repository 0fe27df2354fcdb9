# This module keeps the histogram of each column of a kernel density up to date as rows are learned or forgotten.
#
# A column has two histograms. Its pieces are fine bins whose edges are rows' own values, so they stay in memory. Its
# bins are drawn from the pieces: they are fewer, and their edges show no row. bins.pyx defines "crowd" and "effective
# rows", and joining.pyx "boundary" and "bulk". docs/method.md gives the rules.

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_MIN
from libc.math cimport exp, log
from libc.string cimport memmove, memset

from cgnb._runtime.bins cimport (CROWD, FADED, after, allocate_bins, crowd_distance_at, export_bins, move_bins,
                                 pour_counts, snap, spread, subtract_bins, view_column)
from cgnb._runtime.joining cimport Joiner, bulk
from cgnb._runtime.layouts cimport Bins
from cgnb._runtime.memory cimport Owner, doubles, new_matrix, new_vector
from cgnb._runtime.tiles cimport total_of

cnp.import_array()

cdef enum:
    MOST_COUNTS = 1 << 21       # Beyond the usual bins, a column's bins x classes stay within 16 MB.
    BINS_PER_BOUNDARY = 3       # Each class between two boundaries then has a middle and two flanks.
    FEW_BOUNDARIES = 32  # This many fit among the usual bins. Each further one adds BINS_PER_BOUNDARY bins.
    # Finding out whether pieces are too many costs more than adding a small batch. So it is done only when their number
    # passes a multiple of this, which is half of what joining makes room for.
    CHECKED_PIECES = 32
    OTHER_BINS = 16  # A quarter of the usual bins is kept for the stretches that have no boundary.

# New rows cut a piece that has more bulk than this, which is over twice the bulk of equal pieces.
cdef double HEAVY = 0.1
# They also cut a piece that holds this share of a class, so that a class has four pieces or more.
cdef double CROWDED = 0.25
# A flank is the end that is cut off a wide bin. A smaller share of the bin would seldom hold enough rows.
cdef double FLANK = 0.125
# More effective rows than this would tell nothing more, and their squares could overflow.
cdef double MOST_ROWS = 2.0 ** 50

# Python reads the constants under these names.
USUAL_BIN_COUNT = USUAL_BINS
MOST_BIN_COUNT = MOST_BINS
CROWDED_SHARE = CROWDED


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


cdef bint fill_per_weight(const double* weight, const double* typical, const double* fractional,
                          Py_ssize_t n_classes, double* per_weight) noexcept nogil:
    """Write each class's effective rows for a unit of its weight. Return whether all weights are whole numbers."""
    cdef Py_ssize_t k
    cdef bint whole = total_of(fractional, n_classes) == 0
    for k in range(n_classes):
        per_weight[k] = 1 / max(1 if whole else typical[k], weight[k] / MOST_ROWS, DBL_MIN)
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

    It has working space for `room` pieces. `class_weights` and `per_weight` have shape (n_classes,), and hold each
    class's weight and its effective rows for a unit of weight. They are not copied, so later changes are seen.
    """

    def __cinit__(self, Py_ssize_t room, cnp.ndarray class_weights, cnp.ndarray per_weight):
        cdef Py_ssize_t n_classes = len(class_weights), most_cuts = 2 * room + 2
        self.joiner = Joiner(most_cuts, n_classes)
        self.result = allocate_bins(self, most_cuts, n_classes, doubles(per_weight, n_classes))
        self.cuts, self.sums = self.zeros(most_cuts), self.zeros(most_cuts)
        self.class_weights, self.most_bins = doubles(class_weights, n_classes), most_bins_for(n_classes)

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

    cdef void fill_result(self, const Bins* first, const Bins* second) noexcept nogil:
        """Make a bin between every two cuts that has rows of either set. The second set may be NULL."""
        cdef Bins* result = &self.result
        cdef Bins between = Bins(max(self.n_cuts - 1, 0), 0, self.cuts, self.cuts + 1, NULL, NULL, NULL, NULL)
        cdef const Bins* sources[2]
        cdef Py_ssize_t b, n_sources = 1 + (second != NULL)
        sources[0], sources[1] = first, second
        memset(self.sums, 0, 8 * self.n_cuts)
        for b in range(n_sources):
            spread(sources[b], sources[b].totals, &between, self.sums, 1)
        result.size = 0
        for b in range(between.size):
            if self.sums[b] > FADED:
                result.lows[result.size], result.highs[result.size] = self.cuts[b], self.cuts[b + 1]
                result.size += 1
        memset(result.rows, 0, 8 * result.size)
        memset(result.totals, 0, 8 * result.size)
        memset(result.counts, 0, 8 * result.size * result.n_classes)
        for b in range(n_sources):
            spread(sources[b], sources[b].rows, result, result.rows, 1)
            pour_counts(sources[b], result, 1)

    cdef bint is_heavy(self, const Bins* pieces, Py_ssize_t p, double below, double total) noexcept nogil:
        """Return whether piece p holds too much of the column, given the effective rows below it and in all."""
        return bulk(below, pieces.totals[p], total) > HEAVY and pieces.totals[p] >= CROWD

    cdef bint is_crowded(self, Py_ssize_t k, double weight) noexcept nogil:
        """Return whether a piece with that weight of class k holds too much of it."""
        return weight > CROWDED * self.class_weights[k] and weight * self.result.per_weight[k] >= CROWD

    cdef void combine(self, const Bins* old, const Bins* new) noexcept nogil:
        """Make `result` the pieces of both sets of rows. They may be too many, until `thin_out`.

        New rows share an old piece where they can, since a cut must guess on which side its old rows lie.
        """
        cdef Py_ssize_t p, k, n = old.n_classes
        cdef Py_ssize_t s = 0  # This counts the new edges that have been passed. Each new piece has a low and a high.
        cdef double below = 0, total = total_of(old.totals, old.size) + total_of(new.totals, new.size)
        cdef bint is_cut = False
        cdef Bins* both = &self.result
        both.size = old.size
        move_bins(both, 0, old, 0, old.size)
        pour_counts(new, both, 1)
        self.n_cuts = 0
        for p in range(old.size):
            if old.totals[p] <= FADED:
                continue
            if s < 2 * new.size and edge_at(new, s) < old.highs[p]:  # A small batch has no edge in most pieces.
                is_cut = has_room(old) or self.is_heavy(both, p, below, total)
                for k in range(n):
                    is_cut = is_cut or self.is_crowded(k, both.counts[p * n + k])
            below += both.totals[p]
            while s < 2 * new.size and edge_at(new, s) < old.highs[p]:
                if is_cut or edge_at(new, s) < old.lows[p] or is_common_value(new, s >> 1):
                    self.cut_at(edge_at(new, s))
                s += 1
            self.cut_at(old.lows[p])
            self.cut_at(old.highs[p])
        for s in range(s, 2 * new.size):
            self.cut_at(edge_at(new, s))
        self.fill_result(old, new)

    cdef Py_ssize_t thin_out(self, Bins* pieces) noexcept nogil:
        """Join pieces in place, if they are more than the column may have. Return how many it may have."""
        if pieces.size <= EXACT_VALUES:
            return EXACT_VALUES
        cdef Py_ssize_t n_boundaries = self.joiner.find_boundaries(pieces, self.most_bins)
        cdef Py_ssize_t most = EXACT_VALUES + min(2 * BINS_PER_BOUNDARY * n_boundaries, 2 * self.most_bins)
        if pieces.size > most:
            self.joiner.join(pieces, most - SPARE_PIECES, 0)
        return most

    cdef void split(self, const Bins* old, const Bins* new) noexcept nogil:
        """Make `result` the three pieces or fewer that one old piece is cut into by one new piece within it."""
        self.n_cuts = 0
        self.cut_at(old.lows[0])
        self.cut_at(new.lows[0])
        self.cut_at(new.highs[0])
        self.cut_at(old.highs[0])
        self.fill_result(old, new)

    cdef void draw(self, const Bins* pieces, Py_ssize_t room) noexcept nogil:
        """Make `result` the bins of those pieces, and no more than `room`."""
        cdef Py_ssize_t p, most = min(room, self.most_bins)
        cdef double least_step, low, high, distance, edge
        self.n_cuts = 0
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
            size += BINS_PER_BOUNDARY * (n_boundaries - FEW_BOUNDARIES)
        self.joiner.join(&self.result, min(size, most), CROWD)
        self.add_flanks(min(most, self.n_cuts))  # There is room for a bin at each cut.

    cdef void add_flanks(self, Py_ssize_t most) noexcept nogil:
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


cdef void divide_bin(Bins* bins, Py_ssize_t b, double edge) noexcept nogil:
    """Cut bin b in two at that edge, if it lies inside. Each side gets the share of the rows that it covers."""
    if not bins.lows[b] < edge < bins.highs[b]:
        return
    cdef Py_ssize_t side, k, n = bins.n_classes
    cdef double share, width = bins.highs[b] - bins.lows[b]
    move_bins(bins, b + 1, bins, b, bins.size - b)
    bins.size += 1
    bins.highs[b] = bins.lows[b + 1] = edge
    for side in range(b, b + 2):
        share = (bins.highs[side] - bins.lows[side]) / width
        bins.rows[side] *= share
        bins.totals[side] *= share
        for k in range(n):
            bins.counts[side * n + k] *= share


cdef inline bint is_common_value(const Bins* pieces, Py_ssize_t p) noexcept nogil:
    """Return whether piece p is one value that a crowd shares."""
    return pieces.rows[p] >= CROWD and pieces.highs[p] == after(pieces.lows[p])


cdef inline double edge_at(const Bins* bins, Py_ssize_t place) noexcept nogil:
    """Return one of the edges in the order low, high, low, high and so on."""
    return bins.highs[place >> 1] if place & 1 else bins.lows[place >> 1]


# These functions work on whole tables. A list that they return holds columns, as `BinTable.stack` takes them.


cdef Binner binner_for(tuple tables, cnp.ndarray class_weights, cnp.ndarray per_weight):
    """Return a Binner that has room for one column of all those `BinTable`s together."""
    room = 0
    for table in tables:
        if table.counts.shape[1] != len(class_weights) or len(table.starts) != len(tables[0].starts):
            raise ValueError("expected bins of the same columns and classes")
        room += table.sizes.max(initial=0)
    return Binner(room, class_weights, per_weight)


def draw_bins(pieces, cnp.ndarray class_weights, cnp.ndarray per_weight) -> list:
    """Return the bins of those pieces."""
    cdef Binner binner = binner_for((pieces,), class_weights, per_weight)
    cdef double* totals = binner.zeros(len(pieces.lows))
    cdef Bins column
    columns = []
    for j in range(len(pieces.starts) - 1):
        column = view_column(pieces, j, binner.result.per_weight, totals)
        binner.draw(&column, MOST_BINS)
        columns.append(export_bins(&binner.result))
    return columns


def add_pieces(old, new, cnp.ndarray class_weights, cnp.ndarray per_weight) -> tuple:
    """Return the pieces of both sets of rows, as `BinTable.of_sizes` takes them.

    The two arrays have shape (n_classes,), and describe all the rows. With many classes, copying the counts costs more
    than adding a batch, so each column's pieces are made in their final place.
    """
    cdef Binner binner = binner_for((old, new), class_weights, per_weight)
    cdef double* old_totals = binner.zeros(len(old.lows))
    cdef double* new_totals = binner.zeros(len(new.lows))
    cdef Bins old_column, new_column
    cdef Bins* result = &binner.result
    cdef Py_ssize_t room = 2 * (len(old.lows) + len(new.lows))  # Each piece of either set gives two cuts at most.
    cdef Py_ssize_t n_classes = result.n_classes, size = 0
    lows, highs, rows = [new_vector(room, cnp.NPY_DOUBLE) for _ in range(3)]
    counts = new_matrix(room, n_classes)
    sizes = []
    for j in range(len(old.starts) - 1):
        old_column = view_column(old, j, result.per_weight, old_totals)
        new_column = view_column(new, j, result.per_weight, new_totals)
        result.lows, result.highs = doubles(lows, room) + size, doubles(highs, room) + size
        result.rows, result.counts = doubles(rows, room) + size, doubles(counts, room * n_classes) + size * n_classes
        binner.combine(&old_column, &new_column)
        if result.size // CHECKED_PIECES != old_column.size // CHECKED_PIECES:
            binner.thin_out(result)
        sizes.append(result.size)
        size += result.size
    for array in lows, highs, rows, counts:
        array.resize((size, *array.shape[1:]), refcheck=False)  # This frees the unused room. There are no views.
    return sizes, lows, highs, rows, counts


def subtract_pieces(old, taken, cnp.ndarray class_weights, cnp.ndarray per_weight, bint whole) -> list:
    """Return the old pieces without the taken rows. The other arguments describe the rows that are left."""
    cdef Binner binner = binner_for((old, taken), class_weights, per_weight)
    cdef double* totals = binner.zeros(len(old.lows) + len(taken.lows))
    cdef Bins column
    columns = []
    for j in range(len(old.starts) - 1):
        column = view_column(old, j, binner.result.per_weight, totals)
        binner.result.size = column.size
        move_bins(&binner.result, 0, &column, 0, column.size)
        column = view_column(taken, j, binner.result.per_weight, totals)
        subtract_bins(&binner.result, &column, whole)
        columns.append(export_bins(&binner.result))
    return columns
