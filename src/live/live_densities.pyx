# The live term of kernel densities. A row goes into each column's pieces and into its bins, which are drawn afresh
# only once they are out of date. To score a row, it smooths only for the two knots beside each cell.

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, NAN, fabs, floor
from libc.string cimport memcmp, memcpy, memmove, memset

from cgnb._runtime cimport loops
from cgnb._runtime.binning cimport EXACT_VALUES, MOST_BINS, USUAL_BINS, Binner, fill_per_weight, has_room
from cgnb._runtime.bins cimport (CROWD, FADED, LARGEST_VALUE, after, allocate_bins, crowd_distance, export_bins,
                                 find_bin, find_nearest_bin, holds, middle_of, move_bins, snap, subtract_bins,
                                 total_bins, view_column)
from cgnb._runtime.forgetting cimport changed_sum, typical_after
from cgnb._runtime.layouts cimport Bins, Change, smoothing_room
from cgnb._runtime.learner cimport LiveTerm
from cgnb._runtime.memory cimport doubles, new_vector
from cgnb._runtime.term cimport Range
from cgnb._runtime.tiles cimport Row, acceptable, count_below, total_of

cnp.import_array()

# A bin is out of date once the rows that came or went since it was drawn are a crowd, plus these shares of its own
# rows and of the column's. So drawing costs a bounded time a row, even where the rows come in ascending order.
cdef double SHARE_OF_BIN = 0.25
cdef double SHARE_OF_COLUMN = 0.002
cdef double SHARE_OF_CLASS = 0.7    # It is also out of date once it has seen a class double, since log 2 is 0.7.

cdef struct Column:
    Bins pieces
    Bins bins
    double* wear            # For each bin, how far it is from fresh (0) to out of date (1).
    double total            # These are its effective rows.
    Py_ssize_t room         # This is for pieces, and for bins too.
    Py_ssize_t most_pieces  # With more than this, they may have to be thinned out.


@cython.final
cdef class LiveDensities(LiveTerm):
    """It learns in a copy of some `Histograms`, and gives them the result when it is settled."""

    cdef object histograms
    cdef Binner binner
    cdef Column* columns
    cdef cnp.ndarray new_weights    # These are the classes' weights with the row that is being committed.
    cdef cnp.ndarray per_weight
    cdef double* typical            # These two belong to the histograms' `RowWeights`.
    cdef double* fractional
    cdef bint whole
    cdef double* one_row            # This is the row's weight in each class.
    cdef double* spare              # This is working space for smoothing.

    def __cinit__(self, term, context, histograms):
        pieces, bins = histograms.pieces, histograms.table
        if not (len(bins.sizes) == self.width and bins.counts.shape[1] == pieces.counts.shape[1] == self.n_classes):
            raise ValueError("these bins do not suit this term")
        self.histograms, self.new_weights = histograms, histograms.weight.copy()
        self.per_weight, self.whole = histograms.per_weight.copy(), histograms.row_weights.are_whole
        self.typical = doubles(histograms.row_weights.typical, self.n_classes)
        self.fractional = doubles(histograms.row_weights.fractional, self.n_classes)
        self.columns = <Column*>self.zeroed(self.width * sizeof(Column))
        cdef const double* wear = doubles(histograms.kept_wear, len(bins.lows))
        cdef Py_ssize_t j, most_room = 0
        for j in range(self.width):
            self.load_column(self.columns + j, pieces, bins, j, wear)
            wear += self.columns[j].bins.size
            most_room = max(most_room, self.columns[j].room)
        self.binner = Binner(most_room + 1, self.new_weights, self.per_weight)
        self.one_row = self.zeros(self.n_classes)
        self.spare = self.zeros(2 * self.padded + smoothing_room(most_room, self.padded))

    cdef int load_column(self, Column* column, pieces, bins, Py_ssize_t j, const double* wear) except -1:
        """Copy column j of the two tables, with room to grow."""
        cdef const double* per_weight = doubles(self.per_weight, self.n_classes)
        column.room = max(pieces.sizes[j], bins.sizes[j]) * 3 // 2 + <Py_ssize_t>(2 * USUAL_BINS)
        column.pieces = allocate_bins(self, column.room, self.n_classes, per_weight)
        column.bins = allocate_bins(self, column.room, self.n_classes, per_weight)
        column.wear = self.zeros(column.room)
        replace_bins(&column.pieces, view_column(pieces, j, per_weight, column.pieces.totals))
        replace_bins(&column.bins, view_column(bins, j, per_weight, column.bins.totals))
        memcpy(column.wear, wear, 8 * column.bins.size)
        column.total = total_of(column.bins.totals, column.bins.size)
        column.most_pieces = max(<Py_ssize_t>EXACT_VALUES, column.pieces.size)
        return 0

    def settle(self) -> None:
        cdef Py_ssize_t j, n_bins = 0
        pieces, bins = [], []
        for j in range(self.width):
            pieces.append(export_bins(&self.columns[j].pieces))
            bins.append(export_bins(&self.columns[j].bins))
            n_bins += self.columns[j].bins.size
        cdef cnp.ndarray wear = new_vector(n_bins, cnp.NPY_DOUBLE)
        cdef double* place = doubles(wear, n_bins)
        for j in range(self.width):
            memcpy(place, self.columns[j].wear, 8 * self.columns[j].bins.size)
            place += self.columns[j].bins.size
        self.histograms.settle(pieces, bins, wear)

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        cdef double x, seen
        cdef Py_ssize_t j, b
        cdef const Column* column
        if change.total > DBL_MAX / 2:
            return False
        for j in range(self.width):
            x, column, seen = cells.values[j], self.columns + j, 0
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
        cdef const double* per_weight = self.binner.result.per_weight
        if change.weight == 0:
            return
        self.note_weight(change)
        cdef double low, high, one = 1, total = fabs(change.weight) * per_weight[change.k]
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
            if self.ranges != NULL and self.ranges[j].high < INFINITY and bins.size:  # A clock's range follows.
                self.ranges[j] = Range(bins.lows[0], bins.highs[bins.size - 1])
        self.one_row[change.k] = 0

    cdef void note_weight(self, Change change) noexcept nogil:
        """Follow `RowWeights.merge` and `subtract` for one row, and total the bins again if a class's unit changes."""
        cdef double* weights = <double*>cnp.PyArray_DATA(self.new_weights)
        cdef double* per_weight = <double*>cnp.PyArray_DATA(self.per_weight)
        cdef Py_ssize_t j, k = change.k
        cdef double size = fabs(change.weight)
        cdef Column* column
        if size != floor(size):
            self.fractional[k] += change.weight
        if self.fractional[k] < 1e-9 * weights[k] and change.weight < 0:
            self.fractional[k] = 0
        self.typical[k] = min(typical_after(self.typical[k], weights[k], size, change.weight, not self.fractional[k]),
                              change.left)
        weights[k] = change.left
        self.whole = fill_per_weight(weights, self.typical, self.fractional, self.n_classes, self.spare)
        if memcmp(per_weight, self.spare, 8 * self.n_classes):
            memcpy(per_weight, self.spare, 8 * self.n_classes)
            for j in range(self.width):
                column = self.columns + j
                total_bins(&column.pieces)
                total_bins(&column.bins)
                column.total = total_of(column.bins.totals, column.bins.size)

    cdef void learn_cell(self, Column* column, const Bins* cell, Change change) noexcept nogil:
        column.total += cell.totals[0]
        self.add_to_pieces(column, cell, change.k)
        cdef Py_ssize_t b = cover(column, cell)
        if b >= 0:
            add_to_bin(&column.bins, b, cell, change.k)
        if b < 0 or wear_out(column, b, cell, change):
            self.redraw(column)

    cdef void forget_cell(self, Column* column, const Bins* cell, Change change) noexcept nogil:
        cdef Py_ssize_t size = column.bins.size, b = find_nearest_bin(&column.bins, cell.lows[0])
        column.total -= cell.totals[0]
        subtract_bins(&column.pieces, cell, self.whole)
        subtract_bins(&column.bins, cell, self.whole)
        if column.bins.size < size or wear_out(column, b, cell, change) or shows_rows(column, b):
            self.redraw(column)

    cdef void add_to_pieces(self, Column* column, const Bins* cell, Py_ssize_t k) noexcept nogil:
        """Do what `Binner.combine` does, without a copy unless a piece must be cut."""
        cdef Bins* pieces = &column.pieces
        cdef Py_ssize_t p = find_bin(pieces, cell.lows[0])
        if not holds(pieces, p, cell.lows[0]):
            move_bins(pieces, p + 1, pieces, p, pieces.size - p)
            move_bins(pieces, p, cell, 0, 1)
            pieces.size += 1
        elif self.must_cut(column, p, cell, k):
            self.binner.split(pieces, p, cell)
        else:
            add_to_bin(pieces, p, cell, k)
        if pieces.size > column.most_pieces:
            column.most_pieces = max(self.binner.thin_out(pieces), pieces.size + pieces.size // 8)

    cdef bint must_cut(self, const Column* column, Py_ssize_t p, const Bins* cell, Py_ssize_t k) noexcept nogil:
        """Return whether piece p is to be cut at the cell, rather than take it."""
        cdef const Bins* pieces = &column.pieces
        if pieces.lows[p] == cell.lows[0] and pieces.highs[p] == cell.highs[0]:
            return False
        if has_room(pieces) or pieces.totals[p] <= FADED:
            return True
        if self.binner.is_crowded(k, pieces.counts[p * self.n_classes + k]):
            return True
        # The rank takes a sum over the pieces, so it is looked at only for every fourth row.
        return <long long>pieces.rows[p] % 4 == 0 and self.binner.is_heavy(pieces, p, total_of(pieces.totals, p),
                                                                           column.total)

    cdef void redraw(self, Column* column) noexcept nogil:
        self.binner.draw(&column.pieces, column.room)
        replace_bins(&column.bins, self.binner.result)
        memset(column.wear, 0, 8 * column.bins.size)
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
        cdef Py_ssize_t b = count_below(bins.highs, bins.size - 1, x)
        b = min(max(b - (x < middle_of(bins, b)), 0), bins.size - 2)
        cdef double low = middle_of(bins, b), fraction = min(max((x - low) / (middle_of(bins, b + 1) - low), 0), 1)
        cdef double* logs = self.spare
        loops.smooth_bins(bins, b, b + 2, self.spare + 2 * self.padded, logs)
        loops.add_scaled(scores, weight * (1 - fraction), logs, self.n_classes)
        loops.add_scaled(scores, weight * fraction, logs + self.padded, self.n_classes)


cdef inline void replace_bins(Bins* target, Bins source) noexcept nogil:
    target.size = source.size
    move_bins(target, 0, &source, 0, source.size)


cdef inline void add_to_bin(Bins* bins, Py_ssize_t b, const Bins* cell, Py_ssize_t k) noexcept nogil:
    bins.counts[b * bins.n_classes + k] += cell.counts[k]
    bins.totals[b] += cell.totals[0]
    bins.rows[b] += 1


cdef Py_ssize_t cover(Column* column, const Bins* cell) noexcept nogil:
    """Return the bin that holds the cell, which may be a new and empty one, or -1 if there is no room for that."""
    cdef Bins* bins = &column.bins
    cdef double x = cell.lows[0]
    cdef Py_ssize_t b = find_bin(bins, x)
    if holds(bins, b, x):
        return b
    if not 0 < bins.size < min(column.room, <Py_ssize_t>MOST_BINS):
        return -1
    cdef double step = crowd_distance(&column.pieces, x) / 4, wear = column.wear[find_nearest_bin(bins, x)]
    cdef double low = max(snap(x, step, -1), bins.highs[b - 1] if b else -DBL_MAX)
    cdef double high = min(snap(cell.highs[0], step, 1), bins.lows[b] if b < bins.size else DBL_MAX)
    move_bins(bins, b + 1, bins, b, bins.size - b)
    memmove(column.wear + b + 1, column.wear + b, 8 * (bins.size - b))
    memset(bins.counts + b * bins.n_classes, 0, 8 * bins.n_classes)
    bins.lows[b], bins.highs[b], bins.rows[b], bins.totals[b], column.wear[b] = low, high, 0, 0, wear
    bins.size += 1
    return b


cdef inline bint wear_out(Column* column, Py_ssize_t b, const Bins* cell, Change change) noexcept nogil:
    """Note that the cell came to bin b or left it, and return whether the bin is now out of date."""
    cdef double allowed = CROWD + SHARE_OF_BIN * column.bins.totals[b] + SHARE_OF_COLUMN * column.total
    column.wear[b] += max(cell.totals[0] / allowed, fabs(change.weight) / (SHARE_OF_CLASS * change.left))
    return column.wear[b] >= 1


cdef bint shows_rows(const Column* column, Py_ssize_t changed) noexcept nogil:
    """Return whether an edge is now far too fine for the rows that are left, near that bin or in one with no crowd."""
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
