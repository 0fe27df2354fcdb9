# This module holds the live term of kernel densities, which learns one row in place (see learner.pyx).
#
# Each column has two histograms: fine "pieces", which are the statistics, and coarser "bins", which are drawn from the
# pieces and smoothed into a density. A row is added to both, and the bins are drawn again only once they are out of
# date. To score a cell, only the two bins beside it are smoothed.

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_EPSILON, DBL_MAX
from libc.math cimport INFINITY, NAN, fabs, floor
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memmove, memset

from cgnb._runtime cimport loops
from cgnb._runtime.binning cimport EXACT_VALUES, MOST_BINS, USUAL_BINS, Binner, blend_typical, fill_per_weight, has_room
from cgnb._runtime.bins cimport (CROWD, FADED, LARGEST_VALUE, after, allocate_bins, crowd_distance, export_bins,
                                 find_bin, find_nearest_bin, holds, middle_of, move_bins, snap, subtract_bins,
                                 total_bins, view_column)
from cgnb._runtime.forgetting cimport RESIDUE, changed_sum
from cgnb._runtime.layouts cimport Bins, Change, smoothing_room
from cgnb._runtime.learner cimport LiveTerm
from cgnb._runtime.memory cimport doubles, new_vector
from cgnb._runtime.term cimport Range
from cgnb._runtime.tiles cimport Row, acceptable, count_below, total_of

cnp.import_array()

# A bin is out of date once the rows added or removed since it was drawn exceed CROWD plus the next two shares. So
# drawing takes a bounded time for each row, even if the rows come in ascending order.
cdef double SHARE_OF_BIN = 0.25         # This is a share of the bin's own rows.
cdef double SHARE_OF_COLUMN = 0.002     # This is a share of the column's rows.
# A bin is also out of date once a class has doubled in it. The relative changes then sum to log 2, which is about 0.7.
cdef double SHARE_OF_CLASS = 0.7

cdef struct Column:
    Bins pieces
    # Inserting a piece would move the counts of all later ones, which are many numbers if there are many classes. So
    # new counts go at the end of `pieces.counts`, and `sort_counts` puts them in order before anything reads them all.
    int32_t* places         # for each piece, its row of `pieces.counts`
    bint is_sorted          # whether each piece's place is its own number
    Bins bins
    double* wear            # for each bin, how far it is from fresh (0) to out of date (1)
    double total            # the column's effective number of rows
    Py_ssize_t room         # how many pieces, and how many bins, there is memory for
    Py_ssize_t most_pieces  # With more pieces than this, some may have to be joined.


@cython.final
cdef class LiveDensities(LiveTerm):
    """This live term learns in a copy of a `Histograms`, and writes the result back in `settle`."""

    cdef object histograms
    cdef Binner binner
    cdef Column* columns
    cdef cnp.ndarray new_weights    # (n_classes,): the classes' weights, including the row being committed
    cdef cnp.ndarray per_weight     # (n_classes,): how many effective rows a unit of weight counts as
    cdef double* typical            # (n_classes,): `typical` of the histograms' `RowWeights`
    cdef double* fractional         # (n_classes,): `fractional` of the same
    cdef bint whole                 # whether all sample weights are whole numbers
    cdef double* one_row            # (n_classes,): the row's weight in its class, and 0 in the others
    cdef double* new_per_weight     # (n_classes,): scratch space for `note_weight`
    cdef double* spare_counts       # (n_classes,): scratch space for `sort_counts`
    cdef double* log_densities      # (2, padded): the smoothed log densities of the two bins beside a cell
    cdef double* smoothing_scratch

    def __cinit__(self, term, context, histograms, parameters):
        pieces = histograms.pieces
        bins = histograms.table
        if not (len(bins.sizes) == self.width and bins.counts.shape[1] == pieces.counts.shape[1] == self.n_classes):
            raise ValueError("these bins do not suit this term")
        self.histograms = histograms
        self.new_weights = histograms.weight.copy()
        self.per_weight = histograms.per_weight.copy()
        self.whole = histograms.row_weights.are_whole
        self.typical = doubles(histograms.row_weights.typical, self.n_classes)
        self.fractional = doubles(histograms.row_weights.fractional, self.n_classes)
        self.columns = <Column*>self.allocate_zeros(self.width * sizeof(Column))
        cdef const double* wear = doubles(histograms.kept_wear, len(bins.lows))
        cdef Py_ssize_t j, most_room = 0
        for j in range(self.width):
            self.load_column(self.columns + j, pieces, bins, j, wear)
            wear += self.columns[j].bins.size
            most_room = max(most_room, self.columns[j].room)
        self.binner = Binner(most_room + 1, self.new_weights, self.per_weight)
        self.one_row = self.zeros(self.n_classes)
        self.new_per_weight = self.zeros(self.n_classes)
        self.spare_counts = self.zeros(self.n_classes)
        self.log_densities = self.zeros(2 * self.padded)
        self.smoothing_scratch = self.zeros(smoothing_room(most_room, self.padded))

    cdef int load_column(self, Column* column, pieces, bins, Py_ssize_t j, const double* wear) except -1:
        """Copy column j of the two tables, with room to grow."""
        cdef const double* per_weight = doubles(self.per_weight, self.n_classes)
        cdef Py_ssize_t p
        column.room = max(pieces.sizes[j], bins.sizes[j]) * 3 // 2 + <Py_ssize_t>(2 * USUAL_BINS)
        column.pieces = allocate_bins(self, column.room, self.n_classes, per_weight)
        column.bins = allocate_bins(self, column.room, self.n_classes, per_weight)
        column.wear = self.zeros(column.room)
        column.places = <int32_t*>self.allocate_zeros(column.room * sizeof(int32_t))
        column.is_sorted = True
        for p in range(column.room):
            column.places[p] = <int32_t>p
        replace_bins(&column.pieces, view_column(pieces, j, per_weight, column.pieces.totals))
        replace_bins(&column.bins, view_column(bins, j, per_weight, column.bins.totals))
        memcpy(column.wear, wear, sizeof(double) * column.bins.size)
        column.total = total_of(column.bins.totals, column.bins.size)
        column.most_pieces = max(<Py_ssize_t>EXACT_VALUES, column.pieces.size)
        return 0

    def settle(self) -> None:
        """Give the histograms each column's pieces, bins and wear."""
        cdef Py_ssize_t j, n_bins = 0
        pieces, bins = [], []
        for j in range(self.width):
            self.sort_counts(self.columns + j)
            pieces.append(export_bins(&self.columns[j].pieces))
            bins.append(export_bins(&self.columns[j].bins))
            n_bins += self.columns[j].bins.size
        cdef cnp.ndarray wear = new_vector(n_bins, cnp.NPY_DOUBLE)
        cdef double* place = doubles(wear, n_bins)
        for j in range(self.width):
            memcpy(place, self.columns[j].wear, sizeof(double) * self.columns[j].bins.size)
            place += self.columns[j].bins.size
        self.histograms.settle(pieces, bins, wear)

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        """Return whether every cell is valid and has room, and forgetting leaves its class some weight there."""
        cdef double x, seen
        cdef Py_ssize_t j, b
        cdef const Column* column
        if change.total > DBL_MAX / 2:
            return False
        for j in range(self.width):
            x = cells.values[j]
            column = self.columns + j
            seen = 0
            if x != x and self.skips_missing:
                continue
            if not fabs(x) < LARGEST_VALUE or column.pieces.size + 2 > column.room:
                return False
            if change.weight < 0:
                for b in range(column.bins.size):
                    seen += column.bins.counts[b * self.n_classes + change.k]
                if not changed_sum(seen, change.weight, seen, change.peak, change.total) > 0:
                    return False
        return True

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        """Add each observed cell to its column, or remove it, as a histogram of one bin."""
        cdef const double* per_weight = self.binner.result.per_weight
        if change.weight == 0:
            return
        self.note_weight(change)
        cdef double low, high
        cdef double one = 1
        cdef double total = fabs(change.weight) * per_weight[change.k]
        cdef Bins cell = Bins(size=1, n_classes=self.n_classes, lows=&low, highs=&high, rows=&one, totals=&total,
                              counts=self.one_row, per_weight=per_weight)
        cdef Py_ssize_t j
        cdef const Bins* bins
        self.one_row[change.k] = fabs(change.weight)
        for j in range(self.width):
            low = cells.values[j] + 0.0  # This makes -0 into 0.
            high = after(low)
            if low == low and change.weight > 0:
                self.learn_cell(self.columns + j, &cell, change)
            elif low == low:
                self.forget_cell(self.columns + j, &cell, change)
            bins = &self.columns[j].bins
            if self.ranges != NULL and self.ranges[j].high < INFINITY and bins.size:  # A clock's range grows too.
                self.ranges[j] = Range(bins.lows[0], bins.highs[bins.size - 1])
        self.one_row[change.k] = 0

    cdef void note_weight(self, Change change) noexcept nogil:
        """Update the row weights as `RowWeights` would, and total the bins again if `per_weight` changes."""
        cdef double* weights = <double*>cnp.PyArray_DATA(self.new_weights)
        cdef double* per_weight = <double*>cnp.PyArray_DATA(self.per_weight)
        cdef Py_ssize_t j, k = change.k
        cdef double size = fabs(change.weight), step
        cdef bint is_small
        cdef Column* column
        if size != floor(size) or size >= 1 / DBL_EPSILON:
            self.fractional[k] += change.weight
            if change.weight < 0 and self.fractional[k] < RESIDUE * weights[k]:
                self.fractional[k] = 0
        self.typical[k] = blend_typical(self.typical[k], size, change.weight, change.left)
        if not self.fractional[k]:  # A weight of 2 may take back two rows of 1.
            self.typical[k] = min(max(self.typical[k], 1), change.left)
        weights[k] = change.left
        self.whole = fill_per_weight(weights, self.typical, self.fractional, self.n_classes, self.new_per_weight)
        for k in range(self.n_classes):
            step = self.new_per_weight[k] - per_weight[k]
            if not step:
                continue
            is_small = fabs(step) < per_weight[k] / 2  # Adding a larger step could cancel the totals' digits.
            per_weight[k] = self.new_per_weight[k]
            for j in range(self.width):
                column = self.columns + j
                if is_small:
                    if self.unit == 1:  # With a half-life this is every row, so the pieces wait for `redraw`.
                        adjust_totals(&column.pieces, column.places, k, step)
                    adjust_totals(&column.bins, NULL, k, step)
                else:
                    self.sort_counts(column)
                    total_bins(&column.pieces)
                    total_bins(&column.bins)
                column.total = total_of(column.bins.totals, column.bins.size)

    cdef void learn_cell(self, Column* column, const Bins* cell, Change change) noexcept nogil:
        """Add a cell to the column's pieces and bins, and draw the bins again if they are out of date."""
        column.total += cell.totals[0]
        self.add_to_pieces(column, cell, change.k)
        cdef Py_ssize_t b = find_or_add_bin(column, cell)
        if b >= 0:
            add_to_bin(&column.bins, b, cell, change.k)
        if b < 0 or add_wear(column, b, cell, change):
            self.redraw(column)

    cdef void forget_cell(self, Column* column, const Bins* cell, Change change) noexcept nogil:
        """Remove a cell from the column's pieces and bins, and draw the bins again if they are out of date."""
        cdef Py_ssize_t size = column.bins.size
        cdef Py_ssize_t b = find_nearest_bin(&column.bins, cell.lows[0])
        column.total -= cell.totals[0]
        self.sort_counts(column)
        subtract_bins(&column.pieces, cell, self.whole)
        subtract_bins(&column.bins, cell, self.whole)
        if column.bins.size < size or add_wear(column, b, cell, change) or shows_rows(column, b):
            self.redraw(column)

    cdef void add_to_pieces(self, Column* column, const Bins* cell, Py_ssize_t k) noexcept nogil:
        """Add a cell of class k to the pieces as `Binner.combine` would, with no copy unless a piece must be cut."""
        cdef Bins* pieces = &column.pieces
        cdef Py_ssize_t p = find_bin(pieces, cell.lows[0])
        cdef Bins piece = view_piece(column, p)
        if not holds(pieces, p, cell.lows[0]):
            replace_pieces(column, p, 0, cell)
        elif self.must_cut(column, p, cell, k):
            self.binner.split(&piece, cell)
            if self.binner.result.size:  # Otherwise both have faded away.
                replace_pieces(column, p, 1, &self.binner.result)
        else:
            add_to_bin(&piece, 0, cell, k)
        if pieces.size > column.most_pieces:
            self.sort_counts(column)
            column.most_pieces = max(self.binner.thin_out(pieces), pieces.size + pieces.size // 8)

    cdef void sort_counts(self, Column* column) noexcept nogil:
        """Move each piece's counts to its own row, by following the cycles of `places`."""
        cdef double* counts = column.pieces.counts
        cdef Py_ssize_t first, p, source, n = self.n_classes
        if column.is_sorted:
            return
        for first in range(column.pieces.size):
            if column.places[first] == first:
                continue
            memcpy(self.spare_counts, counts + first * n, sizeof(double) * n)
            p = first
            while column.places[p] != p:
                source, column.places[p] = column.places[p], <int32_t>p
                memcpy(counts + p * n, self.spare_counts if source == first else counts + source * n,
                       sizeof(double) * n)
                p = source
        column.is_sorted = True

    cdef bint must_cut(self, const Column* column, Py_ssize_t p, const Bins* cell, Py_ssize_t k) noexcept nogil:
        """Return whether piece p is to be cut at the cell, rather than take it."""
        cdef const Bins* pieces = &column.pieces
        if pieces.lows[p] == cell.lows[0] and pieces.highs[p] == cell.highs[0]:
            return False
        if has_room(pieces) or pieces.totals[p] <= FADED:
            return True
        if self.binner.is_crowded(k, view_piece(column, p).counts[k]):
            return True
        # The rank takes a sum over the pieces, so it is looked at only for every fourth row.
        return <long long>pieces.rows[p] % 4 == 0 and self.binner.is_heavy(pieces, p, total_of(pieces.totals, p),
                                                                           column.total)

    cdef void redraw(self, Column* column) noexcept nogil:
        """Draw the column's bins from its pieces, and reset their wear."""
        self.sort_counts(column)
        if self.unit != 1:
            total_bins(&column.pieces)
        self.binner.draw(&column.pieces, column.room)
        replace_bins(&column.bins, self.binner.result)
        memset(column.wear, 0, sizeof(double) * column.bins.size)
        column.total = total_of(column.bins.totals, column.bins.size)

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        cdef const double* weights = <const double*>cnp.PyArray_DATA(self.weights)
        cdef Py_ssize_t j
        if not acceptable(cells.values, self.width, self.skips_missing):
            scores[0] = NAN
            return
        for j in range(self.width):
            if cells.values[j] == cells.values[j] and self.columns[j].bins.size > 1 and weights[j]:
                self.add_density(&self.columns[j].bins, cells.values[j], weights[j], scores)

    cdef void add_density(self, const Bins* bins, double x, double weight, double* scores) noexcept nogil:
        """Add the weighted log densities at x, interpolated between the middles of the two bins beside it."""
        cdef Py_ssize_t b = count_below(bins.highs, bins.size - 1, x)
        b = min(max(b - (x < middle_of(bins, b)), 0), bins.size - 2)
        cdef double low = middle_of(bins, b)
        cdef double fraction = min(max((x - low) / (middle_of(bins, b + 1) - low), 0), 1)
        cdef double* logs = self.log_densities
        loops.smooth_bins(bins, b, b + 2, self.smoothing_scratch, logs)
        loops.add_scaled(scores, weight * (1 - fraction), logs, self.n_classes)
        loops.add_scaled(scores, weight * fraction, logs + self.padded, self.n_classes)


cdef inline void adjust_totals(Bins* bins, const int32_t* places, Py_ssize_t k, double step) noexcept nogil:
    """Update the bins' totals after class k's `per_weight` has changed by that step. `places` may be NULL."""
    cdef Py_ssize_t b, place, size = bins.size, n_classes = bins.n_classes
    cdef const double* counts = bins.counts + k
    cdef double* totals = bins.totals
    for b in range(size):
        place = b if places == NULL else places[b]
        totals[b] = fabs(totals[b] + step * counts[place * n_classes])  # Rounding must not make it negative.


cdef inline void replace_bins(Bins* target, Bins source) noexcept nogil:
    """Overwrite the target with a copy of the source."""
    target.size = source.size
    move_bins(target, 0, &source, 0, source.size)


cdef inline Bins view_piece(const Column* column, Py_ssize_t p) noexcept nogil:
    """Return a view of piece p alone."""
    cdef const Bins* pieces = &column.pieces
    return Bins(1, pieces.n_classes, pieces.lows + p, pieces.highs + p, pieces.rows + p, pieces.totals + p,
                pieces.counts + column.places[p] * pieces.n_classes, pieces.per_weight)


cdef void replace_pieces(Column* column, Py_ssize_t p, Py_ssize_t n_old, const Bins* new) noexcept nogil:
    """Put the new pieces in place of the n_old from p on, which are no more than they."""
    cdef Bins piece, without_counts = column.pieces
    cdef Py_ssize_t i, size = column.pieces.size, n_later = size - p - n_old
    without_counts.n_classes = 0
    move_bins(&without_counts, p + new.size, &without_counts, p + n_old, n_later)
    memmove(column.places + p + new.size, column.places + p + n_old, sizeof(int32_t) * n_later)
    for i in range(new.size):
        if i >= n_old:
            column.places[p + i] = <int32_t>(size + i - n_old)
        piece = view_piece(column, p + i)
        move_bins(&piece, 0, new, i, 1)
    column.pieces.size += new.size - n_old
    column.is_sorted = False


cdef inline void add_to_bin(Bins* bins, Py_ssize_t b, const Bins* cell, Py_ssize_t k) noexcept nogil:
    """Add a cell of class k to bin b."""
    bins.counts[b * bins.n_classes + k] += cell.counts[k]
    bins.totals[b] += cell.totals[0]
    bins.rows[b] += 1


cdef Py_ssize_t find_or_add_bin(Column* column, const Bins* cell) noexcept nogil:
    """Return the bin that holds the cell, which may be a new and empty one, or -1 if there is no room for that."""
    cdef Bins* bins = &column.bins
    cdef double x = cell.lows[0]
    cdef Py_ssize_t b = find_bin(bins, x)
    if holds(bins, b, x):
        return b
    if not 0 < bins.size < min(column.room, <Py_ssize_t>MOST_BINS):
        return -1
    cdef double step = crowd_distance(&column.pieces, x) / 4
    cdef double wear = column.wear[find_nearest_bin(bins, x)]
    cdef double low = max(snap(x, step, -1), bins.highs[b - 1] if b else -DBL_MAX)
    cdef double high = min(snap(cell.highs[0], step, 1), bins.lows[b] if b < bins.size else DBL_MAX)
    move_bins(bins, b + 1, bins, b, bins.size - b)
    memmove(column.wear + b + 1, column.wear + b, sizeof(double) * (bins.size - b))
    memset(bins.counts + b * bins.n_classes, 0, sizeof(double) * bins.n_classes)
    bins.lows[b] = low
    bins.highs[b] = high
    bins.rows[b] = 0
    bins.totals[b] = 0
    column.wear[b] = wear
    bins.size += 1
    return b


cdef inline bint add_wear(Column* column, Py_ssize_t b, const Bins* cell, Change change) noexcept nogil:
    """Note that the cell came to bin b or left it, and return whether the bin is now out of date."""
    cdef double allowed = CROWD + SHARE_OF_BIN * column.bins.totals[b] + SHARE_OF_COLUMN * column.total
    column.wear[b] += max(cell.totals[0] / allowed, fabs(change.weight) / (SHARE_OF_CLASS * change.left))
    return column.wear[b] >= 1


cdef bint shows_rows(const Column* column, Py_ssize_t changed) noexcept nogil:
    """Return whether a bin's edge is now so precise that it could reveal one of the remaining rows.

    Only the bins next to the changed one, and those with fewer than CROWD rows, are checked.
    """
    cdef const Bins* bins = &column.bins
    cdef Py_ssize_t b
    if not column.pieces.size:
        return True
    for b in range(bins.size):
        if bins.rows[b] < CROWD or changed - 1 <= b <= changed + 1:
            if snap(bins.lows[b], crowd_distance(&column.pieces, bins.lows[b]) / 16, -1) != bins.lows[b]:
                return True
            if snap(bins.highs[b], crowd_distance(&column.pieces, bins.highs[b]) / 16, 1) != bins.highs[b]:
                return True
    return False
