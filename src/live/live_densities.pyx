# This module holds the live term of kernel densities, which learns one row in place (see learner.pyx).
#
# Each column has two histograms: fine "pieces", which are the statistics, and coarser "bins", which are drawn from the
# pieces and smoothed into a density. A row is added to both, and the bins are drawn again only once they are out of
# date. To score a cell, only the two bins beside it are smoothed.
#
# The methods that are marked `with gil` may allocate memory. If that fails they change nothing and return False, and
# Python reports the error. The row is then declined, or learned without cutting, joining or redrawing.

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_EPSILON, DBL_MAX
from libc.math cimport INFINITY, NAN, fabs, floor
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memmove, memset

from cgnb._runtime cimport loops
from cgnb._runtime.binning cimport (EXACT_VALUES, MOST_BINS, Binner, blend_typical, fill_per_weight, has_room,
                                    per_weight_of)
from cgnb._runtime.bins cimport (CROWD, FADED, LARGEST_VALUE, add_count, after, copy_bins, copy_entries, copy_vector,
                                 count_entries, cover_negative_count, crowd_distance, drop_faded_bins, empty_bins,
                                 export_bins, find_bin, find_count, find_nearest_bin, free_entries, holds, limit_rows,
                                 middle_of, move_bins, reserve_bins, reserve_entries, snap, total_bin, total_bins,
                                 view_column)
from cgnb._runtime.forgetting cimport RESIDUE, changed_sum
from cgnb._runtime.layouts cimport Bins, Change, smoothing_room
from cgnb._runtime.learner cimport LiveTerm
from cgnb._runtime.memory cimport doubles
from cgnb._runtime.term cimport Range
from cgnb._runtime.tiles cimport Row, acceptable, count_below, total_of

cnp.import_array()

# A bin is out of date once the rows added or removed since it was drawn exceed CROWD plus the next two shares. So
# drawing takes a bounded time for each row, even if the rows come in ascending order.
cdef double SHARE_OF_BIN = 0.25         # This is a share of the bin's own rows.
cdef double SHARE_OF_COLUMN = 0.002     # This is a share of the column's rows.
# In a small column this share of its rows replaces CROWD, or it would grow by half before its bins were drawn again.
cdef double SHARE_OF_SMALL_COLUMN = 0.01
# A bin is also out of date once a class has doubled in it. The relative changes then sum to log 2, which is about 0.7.
cdef double SHARE_OF_CLASS = 0.7

cdef struct Column:
    Bins pieces             # These are sparse. Their totals are only as recent as their last use.
    Bins bins               # These are dense.
    double* wear            # for each bin, how far it is from fresh (0) to out of date (1)
    Py_ssize_t wear_room
    double total            # the column's effective number of rows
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
    cdef double* new_per_weight     # (n_classes,): scratch space for `note_weight`
    cdef double* log_densities      # (2, padded): the smoothed log densities of the two bins beside a cell
    cdef double* smoothing_scratch
    cdef Py_ssize_t smoothed_room   # how many bins that is enough for

    def __cinit__(self, term, context, histograms, parameters):
        pieces = histograms.pieces
        bins = histograms.table
        if not (len(bins.sizes) == self.width and bins.n_classes == pieces.n_classes == self.n_classes):
            raise ValueError("these bins do not suit this term")
        self.histograms = histograms
        self.new_weights = histograms.weight.copy()
        self.per_weight = histograms.per_weight.copy()
        self.whole = histograms.row_weights.are_whole
        self.typical = doubles(histograms.row_weights.typical, self.n_classes)
        self.fractional = doubles(histograms.row_weights.fractional, self.n_classes)
        self.columns = <Column*>self.allocate_zeros(self.width * sizeof(Column))
        self.binner = Binner(self.new_weights, self.per_weight)
        self.new_per_weight = self.zeros(self.n_classes)
        self.log_densities = self.zeros(2 * self.padded)
        wear, most_pieces = histograms.upkeep
        cdef double* totals = self.zeros(max(pieces.sizes.max(), bins.sizes.max()))
        cdef Py_ssize_t j
        for j in range(self.width):
            self.load_column(self.columns + j, pieces, bins, j, totals)
            memcpy(self.columns[j].wear, doubles(wear, len(bins.lows)) + <Py_ssize_t>bins.starts[j],
                   sizeof(double) * self.columns[j].bins.size)
            self.columns[j].most_pieces = max(<Py_ssize_t>EXACT_VALUES, <Py_ssize_t>most_pieces[j])

    def __dealloc__(self):
        cdef Py_ssize_t j
        if self.columns != NULL:
            for j in range(self.width):
                free_entries(&self.columns[j].pieces)

    cdef int load_column(self, Column* column, pieces, bins, Py_ssize_t j, double* totals) except -1:
        """Copy column j of the two tables. `totals` is scratch space for either."""
        cdef const double* per_weight = self.binner.result.per_weight
        column.pieces = empty_bins(self.n_classes, per_weight, True)
        column.bins = empty_bins(self.n_classes, per_weight, False)
        cdef Bins stored = view_column(pieces, j, per_weight, totals)
        copy_bins(self, &column.pieces, &stored)
        stored = view_column(bins, j, per_weight, totals)
        self.reserve_dense_bins(column, stored.size + 1)
        copy_bins(self, &column.bins, &stored)
        column.total = total_of(column.bins.totals, column.bins.size)
        return 0

    cdef int reserve_dense_bins(self, Column* column, Py_ssize_t size) except -1:
        """Make room for that many bins in the column, for their wear, and for smoothing them."""
        reserve_bins(self, &column.bins, size)
        cdef Py_ssize_t room = column.bins.room
        cdef double* wear
        if self.smoothed_room < room:
            self.smoothing_scratch, self.smoothed_room = self.zeros(smoothing_room(room, self.padded)), room
        if column.wear_room < room:
            wear = self.zeros(room)
            if column.wear != NULL:
                memcpy(wear, column.wear, sizeof(double) * column.bins.size)
            column.wear, column.wear_room = wear, room
        return 0

    cdef bint make_room(self, Column* column) noexcept with gil:
        """Make room for what one row can add to the column. `has_room_for_row` says how much that is."""
        reserve_bins(self, &column.pieces, column.pieces.size + 2)
        reserve_entries(&column.pieces, self.n_classes)
        self.reserve_dense_bins(column, column.bins.size + 1)
        return True

    def settle(self) -> None:
        """Give the histograms each column's pieces and bins, and what their upkeep depends on."""
        cdef Py_ssize_t j
        pieces = [export_bins(&self.columns[j].pieces) for j in range(self.width)]
        bins = [export_bins(&self.columns[j].bins) for j in range(self.width)]
        wear = [copy_vector(self.columns[j].wear, self.columns[j].bins.size) for j in range(self.width)]
        self.histograms.settle(pieces, bins, wear, [self.columns[j].most_pieces for j in range(self.width)])

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        """Return whether every cell is valid and has room, and forgetting leaves its class some weight there."""
        cdef double x, seen
        cdef Py_ssize_t j, b
        cdef Column* column
        if change.total > DBL_MAX / 2:
            return False
        for j in range(self.width):
            x = cells.values[j]
            column = self.columns + j
            seen = 0
            if x != x and self.skips_missing:
                continue
            if not fabs(x) < LARGEST_VALUE or not (has_room_for_row(column) or self.make_room(column)):
                return False
            if change.weight < 0:
                for b in range(column.bins.size):
                    seen += column.bins.counts[b * self.n_classes + change.k]
                if not changed_sum(seen, change.weight, seen, change.peak, change.total) > 0:
                    return False
        return True

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        """Add each observed cell to its column, or remove it, as a histogram of one bin."""
        if change.weight == 0:
            return
        self.note_weight(change)
        cdef double low, high, one = 1, weight = fabs(change.weight)
        cdef double total = weight * self.binner.result.per_weight[change.k]
        cdef Py_ssize_t first = 0, stop = 1
        cdef int32_t k = <int32_t>change.k
        cdef Bins cell = empty_bins(self.n_classes, self.binner.result.per_weight, True)
        cell.size, cell.lows, cell.highs, cell.rows, cell.totals = 1, &low, &high, &one, &total
        cell.firsts, cell.stops, cell.classes, cell.counts = &first, &stop, &k, &weight
        cdef Py_ssize_t j
        cdef const Bins* bins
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

    cdef void note_weight(self, Change change) noexcept nogil:
        """Update the row weights as `RowWeights` would, and total the bins again if `per_weight` changes."""
        cdef double* weights = <double*>cnp.PyArray_DATA(self.new_weights)
        cdef Py_ssize_t k = change.k
        cdef double size = fabs(change.weight)
        cdef bint was_fractional = self.fractional[k] != 0
        if size != floor(size) or size >= 1 / DBL_EPSILON:
            self.fractional[k] += change.weight
            if change.weight < 0 and self.fractional[k] < RESIDUE * weights[k]:
                self.fractional[k] = 0
        self.typical[k] = blend_typical(self.typical[k], size, change.weight, change.left)
        if not self.fractional[k]:  # A weight of 2 may take back two rows of 1.
            self.typical[k] = min(max(self.typical[k], 1), change.left)
        weights[k] = change.left
        if was_fractional != (self.fractional[k] != 0):
            self.whole = fill_per_weight(weights, self.typical, self.fractional, self.n_classes, self.new_per_weight)
            for k in range(self.n_classes):
                self.set_per_weight(k, self.new_per_weight[k])
        else:
            self.set_per_weight(k, per_weight_of(weights[k], self.typical[k], self.whole))

    cdef void set_per_weight(self, Py_ssize_t k, double value) noexcept nogil:
        """Set class k's `per_weight`, and bring the bins' totals up to date."""
        cdef double* per_weight = <double*>cnp.PyArray_DATA(self.per_weight)
        cdef double step = value - per_weight[k]
        cdef bint is_small = fabs(step) < per_weight[k] / 2  # Adding a larger step could cancel the totals' digits.
        cdef Column* column
        cdef Py_ssize_t j
        if not step:
            return
        per_weight[k] = value
        for j in range(self.width):
            column = self.columns + j
            if is_small:
                adjust_totals(&column.bins, k, step)
            else:
                total_bins(&column.pieces)
                total_bins(&column.bins)
            column.total = total_of(column.bins.totals, column.bins.size)

    cdef void learn_cell(self, Column* column, const Bins* cell, Change change) noexcept nogil:
        """Add a cell to the column's pieces and bins, and draw the bins again if they are out of date."""
        column.total += cell.totals[0]
        self.add_to_pieces(column, cell)
        cdef Py_ssize_t b = find_or_add_bin(column, cell)
        if b >= 0:
            add_to_bin(&column.bins, b, cell)
        if b < 0 or add_wear(column, b, cell, change):
            self.redraw(column)

    cdef void forget_cell(self, Column* column, const Bins* cell, Change change) noexcept nogil:
        """Remove a cell from the column's pieces and bins, and draw the bins again if they are out of date."""
        cdef Py_ssize_t size = column.bins.size
        column.total -= cell.totals[0]
        take_cell(&column.pieces, cell, self.whole)
        cdef Py_ssize_t b = take_cell(&column.bins, cell, self.whole)
        if column.bins.size < size or add_wear(column, b, cell, change) or shows_rows(column, b):
            self.redraw(column)

    cdef void add_to_pieces(self, Column* column, const Bins* cell) noexcept nogil:
        """Add a cell to the pieces as `Binner.combine` would, with no copy unless a piece must be cut."""
        cdef Bins* pieces = &column.pieces
        cdef Py_ssize_t p = find_bin(pieces, cell.lows[0])
        if not holds(pieces, p, cell.lows[0]):
            replace_pieces(pieces, p, 0, cell)
        elif not (self.must_cut(column, p, cell) and self.cut_piece(pieces, p, cell)):
            add_to_bin(pieces, p, cell)
        if pieces.size > column.most_pieces:
            self.thin_out(column)

    cdef bint must_cut(self, Column* column, Py_ssize_t p, const Bins* cell) noexcept nogil:
        """Return whether piece p is to be cut at the cell, rather than take it."""
        cdef Bins* pieces = &column.pieces
        if pieces.lows[p] == cell.lows[0] and pieces.highs[p] == cell.highs[0]:
            return False
        if has_room(pieces) or pieces.totals[p] <= FADED:
            return True
        cdef const double* count = find_count(pieces, p, cell.classes[0])
        if count != NULL and self.binner.is_crowded(cell.classes[0], count[0] + cell.counts[0]):
            return True
        if <long long>pieces.rows[p] % 4:  # The rank takes a sum over the bins, so only every fourth row looks at it.
            return False
        total_bin(pieces, p)
        return self.binner.is_heavy(pieces.totals[p], total_below(&column.bins, pieces.lows[p]), column.total)

    cdef bint cut_piece(self, Bins* pieces, Py_ssize_t p, const Bins* cell) noexcept with gil:
        """Cut piece p at the cell, which becomes a piece of its own."""
        total_bin(pieces, p)
        cdef Bins piece = view_piece(pieces, p)
        self.binner.split(&piece, cell)
        reserve_entries(pieces, count_entries(&self.binner.result))
        if self.binner.result.size:  # Otherwise both have faded away.
            replace_pieces(pieces, p, 1, &self.binner.result)
        return True

    cdef bint thin_out(self, Column* column) noexcept with gil:
        """Join the column's pieces if they are too many, and decide when to look again."""
        total_bins(&column.pieces)
        cdef Py_ssize_t most = self.binner.thin_out(&column.pieces)
        column.most_pieces = max(most, column.pieces.size + column.pieces.size // 8)
        return True

    cdef bint redraw(self, Column* column) noexcept with gil:
        """Draw the column's bins from its pieces, and reset their wear."""
        total_bins(&column.pieces)
        self.binner.draw(&column.pieces)
        self.reserve_dense_bins(column, self.binner.result.size)
        copy_bins(self, &column.bins, &self.binner.result)
        memset(column.wear, 0, sizeof(double) * column.bins.size)
        column.total = total_of(column.bins.totals, column.bins.size)
        return True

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


cdef inline bint has_room_for_row(const Column* column) noexcept nogil:
    """Return whether the column has room for two more pieces, one more bin, and a piece's entries."""
    return (column.pieces.size + 2 <= column.pieces.room and column.bins.size < column.wear_room
            and column.pieces.n_entries + column.pieces.n_classes <= column.pieces.entry_room)


cdef inline void adjust_totals(Bins* bins, Py_ssize_t k, double step) noexcept nogil:
    """Update the dense bins' totals after class k's `per_weight` has changed by that step."""
    cdef Py_ssize_t b, size = bins.size, n_classes = bins.n_classes
    cdef const double* counts = bins.counts + k
    cdef double* totals = bins.totals
    for b in range(size):
        totals[b] = fabs(totals[b] + step * counts[b * n_classes])  # Rounding must not make it negative.


cdef double total_below(const Bins* bins, double x) noexcept nogil:
    """Return the effective rows below x."""
    cdef Py_ssize_t b = find_bin(bins, x)
    cdef double total = total_of(bins.totals, b)
    if holds(bins, b, x):
        total += bins.totals[b] * ((x - bins.lows[b]) / (bins.highs[b] - bins.lows[b]))
    return total


cdef inline Bins view_piece(const Bins* pieces, Py_ssize_t p) noexcept nogil:
    """Return a view of piece p alone."""
    cdef Bins piece = pieces[0]
    piece.size, piece.lows, piece.highs, piece.rows = 1, pieces.lows + p, pieces.highs + p, pieces.rows + p
    piece.totals, piece.firsts, piece.stops = pieces.totals + p, pieces.firsts + p, pieces.stops + p
    return piece


cdef void replace_pieces(Bins* pieces, Py_ssize_t p, Py_ssize_t n_old, const Bins* new) noexcept nogil:
    """Put the new pieces in place of the n_old from p on. There must be room for them and their entries."""
    cdef Py_ssize_t i
    move_bins(pieces, p + new.size, p + n_old, pieces.size - p - n_old)
    pieces.size += new.size - n_old
    for i in range(new.size):
        pieces.lows[p + i], pieces.highs[p + i] = new.lows[i], new.highs[i]
        pieces.rows[p + i], pieces.totals[p + i] = new.rows[i], new.totals[i]
        copy_entries(pieces, p + i, new, i, 1)


cdef inline void add_to_bin(Bins* bins, Py_ssize_t b, const Bins* cell) noexcept nogil:
    """Add a cell to bin b."""
    add_count(bins, b, cell.classes[0], cell.counts[0])
    bins.rows[b] += 1


cdef Py_ssize_t take_cell(Bins* bins, const Bins* cell, bint whole) noexcept nogil:
    """Take a cell out of the nearest bin as `Binner.subtract` would, and return which bin that was."""
    if not bins.size:
        return 0
    cdef Py_ssize_t k = cell.classes[0], b = find_nearest_bin(bins, cell.lows[0])
    add_count(bins, b, k, -cell.counts[0])
    bins.rows[b] -= holds(bins, b, cell.lows[0])
    cdef bint is_short = find_count(bins, b, k)[0] < 0
    if is_short:
        cover_negative_count(bins, b, k)
    limit_rows(bins, b, whole)
    if is_short or bins.totals[b] <= FADED:
        drop_faded_bins(bins)
    return b


cdef Py_ssize_t find_or_add_bin(Column* column, const Bins* cell) noexcept nogil:
    """Return the bin that holds the cell, which may be a new and empty one, or -1 if there is no room for that."""
    cdef Bins* bins = &column.bins
    cdef double x = cell.lows[0]
    cdef Py_ssize_t b = find_bin(bins, x)
    if holds(bins, b, x):
        return b
    if not 0 < bins.size < MOST_BINS:
        return -1
    cdef double step = crowd_distance(&column.pieces, x) / 4
    cdef double wear = column.wear[find_nearest_bin(bins, x)]
    cdef double low = max(snap(x, step, -1), bins.highs[b - 1] if b else -DBL_MAX)
    cdef double high = min(snap(cell.highs[0], step, 1), bins.lows[b] if b < bins.size else DBL_MAX)
    move_bins(bins, b + 1, b, bins.size - b)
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
    cdef double allowed = min(CROWD, SHARE_OF_SMALL_COLUMN * column.total)
    allowed += SHARE_OF_BIN * column.bins.totals[b] + SHARE_OF_COLUMN * column.total
    column.wear[b] += max(min(cell.totals[0], 1) / allowed, fabs(change.weight) / (SHARE_OF_CLASS * change.left))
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
