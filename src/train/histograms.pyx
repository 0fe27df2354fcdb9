# Each feature's weighted histogram, in at most BINS occupied bins that follow the data's scale.
#
# The floats are cut into spans of four octaves. A bin is the floats of one span that agree in all but their last
# `shift` bits. Every span has the same allowance of bins, the largest that the feature can afford, and takes the least
# shift that keeps within it. More rows can only raise a shift, and the bins nest. So the result does not depend on the
# order of the rows or on how they were batched.

cimport cython
cimport numpy as cnp
from libc.math cimport fabs
from libc.stdint cimport int16_t, int32_t, uint8_t, uint16_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from cgnb._runtime.jobs cimport DONE
from cgnb._runtime.layouts cimport Bins
from cgnb._runtime.memory cimport doubles, new_matrix, new_vector
from cgnb._runtime.prefetching cimport prefetch
from cgnb._runtime.rows cimport Dense
from cgnb._runtime.tiles cimport GROUP, TILE, Column, acceptable, ceil_div, total_of
from cgnb._runtime.training cimport TrainingJob

MAX_BINS, LARGEST_BINNED, MAX_SHIFT = BINS, LARGEST_VALUE, SPAN_SHIFT


cdef inline Py_ssize_t occupied(const double* centres, Py_ssize_t n, int shift) noexcept nogil:
    """How many bins those ascending values of one span fill."""
    cdef Py_ssize_t b, count = 1
    for b in range(1, n):
        count += (bits_of(centres[b - 1]) ^ bits_of(centres[b])) >> shift != 0
    return count


cdef int least_shift(const double* centres, Py_ssize_t n, int shift, Py_ssize_t allowance) noexcept nogil:
    """From `shift` up, the first at which those values fill no more bins than the allowance."""
    cdef int trial = shift, enough = SPAN_SHIFT
    while shift < enough:
        if occupied(centres, n, trial) <= allowance:
            enough = trial
        else:
            shift = trial + 1
        trial = (shift + enough) // 2
    return shift


cdef Py_ssize_t largest_allowance(const Py_ssize_t* wants, Py_ssize_t n_spans) noexcept nogil:
    """The most bins that each span can be offered, if none takes more than it wants."""
    cdef Py_ssize_t s, trial, taken, affordable = 1, too_many = BINS + 1
    while affordable + 1 < too_many:
        trial, taken = (affordable + too_many) // 2, 0
        for s in range(n_spans):
            taken += min(wants[s], trial)
        if taken <= BINS:
            affordable = trial
        else:
            too_many = trial
    return affordable


cdef struct Spans:      # those that have bins
    Py_ssize_t count
    Py_ssize_t allowance
    Py_ssize_t[SPANS + 1] starts
    uint8_t[SPANS] shifts   # the largest among each one's bins


cdef void survey(const Bins* bins, Spans* spans) noexcept nogil:
    """Of ascending bins."""
    cdef Py_ssize_t[SPANS] wants
    cdef Py_ssize_t b, stop, start = 0, s = 0
    cdef uint8_t shift
    while start < bins.size:
        stop, shift = start + 1, 0
        while stop < bins.size and span_of(bins.centres[stop]) == span_of(bins.centres[start]):
            stop += 1
        for b in range(start, stop):
            shift = max(shift, bins.shifts[b])
        # A span that has a shift has already been refused what it wanted.
        wants[s] = BINS if shift else occupied(bins.centres + start, stop - start, 0)
        spans.starts[s], spans.shifts[s] = start, shift
        start, s = stop, s + 1
    spans.count, spans.starts[s], spans.allowance = s, bins.size, largest_allowance(wants, s)


cdef bint is_crowded(const Bins* bins) noexcept nogil:
    cdef Spans spans
    cdef Py_ssize_t s
    survey(bins, &spans)
    for s in range(spans.count):
        if spans.starts[s + 1] - spans.starts[s] > spans.allowance:
            return True
    return False


cdef void coarsen(Bins* bins) noexcept nogil:
    cdef Spans spans
    cdef Py_ssize_t b, k, s, start, stop, size = 0, n_classes = bins.n_classes
    cdef double centre
    cdef uint8_t shift
    survey(bins, &spans)
    for s in range(spans.count):
        start, stop = spans.starts[s], spans.starts[s + 1]
        shift = <uint8_t>least_shift(bins.centres + start, stop - start, spans.shifts[s], spans.allowance)
        for b in range(start, stop):
            centre = centre_of(bins.centres[b], shift)
            if size and centre == bins.centres[size - 1]:
                for k in range(n_classes):
                    bins.counts[(size - 1) * n_classes + k] += bins.counts[b * n_classes + k]
                continue
            if size < b:
                memcpy(bins.counts + size * n_classes, bins.counts + b * n_classes, 8 * n_classes)
            bins.centres[size], bins.shifts[size] = centre, shift
            size += 1
    bins.size = size


cdef struct Order:
    uint64_t[ROOM] keys     # ascending as the centres do: integers compare sooner than floats
    uint16_t[ROOM] bins


cdef inline void merge_runs(const Order* runs, Py_ssize_t left, Py_ssize_t middle, Py_ssize_t stop,
                            Order* merged) noexcept nogil:
    """With no branch on the keys."""
    cdef Py_ssize_t taken, right = middle, at = left
    cdef bint from_right
    while left < middle and right < stop:
        from_right = runs.keys[right] < runs.keys[left]
        taken = left + from_right * (right - left)
        merged.keys[at], merged.bins[at] = runs.keys[taken], runs.bins[taken]
        at, left, right = at + 1, left + 1 - from_right, right + from_right
    taken = left if left < middle else right
    while at < stop:
        merged.keys[at], merged.bins[at] = runs.keys[taken], runs.bins[taken]
        at, taken = at + 1, taken + 1


cdef void sort_bins(const Bins* source, Bins* target) noexcept nogil:
    """Only the newest are out of order. They are sorted, and then merged with the rest."""
    cdef Order[2] orders
    cdef Order* order = orders
    cdef Order* merged = orders + 1
    cdef Py_ssize_t b, pair, run = 1, n = source.size, n_old = min(n, 1), n_classes = source.n_classes
    cdef uint64_t bits
    for b in range(n):
        bits = bits_of(source.centres[b])
        order.keys[b], order.bins[b] = ~bits if bits >> 63 else bits | <uint64_t>1 << 63, <uint16_t>b
        merged.keys[b], merged.bins[b] = order.keys[b], order.bins[b]
    while n_old < n and order.keys[n_old - 1] < order.keys[n_old]:
        n_old += 1
    while run < n - n_old:
        for pair in range(ceil_div(n - n_old, 2 * run)):
            b = n_old + 2 * run * pair
            merge_runs(order, b, min(b + run, n), min(b + 2 * run, n), merged)
        order, merged, run = merged, order, 2 * run
    merge_runs(order, 0, n_old, n, merged)
    for b in range(n):
        target.centres[b], target.shifts[b] = source.centres[merged.bins[b]], source.shifts[merged.bins[b]]
        memcpy(target.counts + b * n_classes, source.counts + merged.bins[b] * n_classes, 8 * n_classes)
    target.size = n


cdef Bins bins_in(tuple arrays) except *:
    cdef cnp.ndarray centres = arrays[0], shifts = arrays[1], counts = arrays[2]
    cdef Py_ssize_t size = len(centres)
    if counts.ndim != 2 or cnp.PyArray_NBYTES(shifts) != size or not cnp.PyArray_ISCARRAY_RO(shifts):
        raise ValueError("expected a feature's bins")
    return Bins(size, counts.shape[1], doubles(centres, size), <uint8_t*>cnp.PyArray_DATA(shifts),
                doubles(counts, size * counts.shape[1]))


cdef tuple new_bins(Py_ssize_t size, Py_ssize_t n_classes):
    return new_vector(size, cnp.NPY_DOUBLE), new_vector(size, cnp.NPY_UINT8), new_matrix(size, n_classes)


cdef tuple arrays_of(const Bins* bins):
    cdef tuple arrays = new_bins(bins.size, bins.n_classes)
    cdef Bins copy = bins_in(arrays)
    copy_bins(bins, 0, bins.size, &copy, 0)
    return arrays


def merge_bins(ours, theirs, double faded) -> tuple:
    """The bins of two features that have the same classes. Those that weigh no more than `faded` are dropped."""
    cdef Bins[2] sides = [bins_in(tuple(ours)), bins_in(tuple(theirs))]
    cdef Py_ssize_t[2] at = [0, 0]
    cdef Py_ssize_t side, n_classes = sides[0].n_classes
    if sides[1].n_classes != n_classes:
        raise ValueError("expected the same classes")
    cdef tuple room = new_bins(sides[0].size + sides[1].size, n_classes)
    cdef Bins both = bins_in(room)
    both.size = 0
    while at[0] < sides[0].size or at[1] < sides[1].size:
        side = at[0] == sides[0].size or (at[1] < sides[1].size and sides[1].centres[at[1]] < sides[0].centres[at[0]])
        if total_of(sides[side].counts + at[side] * n_classes, n_classes) > faded:
            copy_bins(&sides[side], at[side], 1, &both, both.size)
            both.size += 1
        at[side] += 1
    coarsen(&both)
    return arrays_of(&both)


cdef struct Tally:      # bins in order of arrival, and a hash table that finds them
    Bins bins
    uint8_t[SPANS] shifts
    uint64_t[SPANS] masks       # the bits that each span keeps: what they leave of a float is its bin's key
    uint64_t[SPANS] multipliers
    uint64_t[ROOM] keys
    int16_t[1 << SLOT_BITS] slots  # a bin's number, or -1


cdef inline void set_shift(Tally* tally, Py_ssize_t span, uint8_t shift) noexcept nogil:
    """Neighbouring bins then hash a golden ratio apart, so that they seldom collide."""
    tally.shifts[span], tally.masks[span] = shift, ~(<uint64_t>0) << shift
    tally.multipliers[span] = 0x9E3779B97F4A7C15ULL >> shift | 1


cdef inline uint64_t bin_key(const Tally* tally, uint64_t bits) noexcept nogil:
    return bits & tally.masks[bits >> SPAN_SHIFT]


cdef inline Py_ssize_t first_slot(const Tally* tally, uint64_t bits) noexcept nogil:
    return bin_key(tally, bits) * tally.multipliers[bits >> SPAN_SHIFT] >> (64 - SLOT_BITS)


cdef inline int16_t* slot_of(Tally* tally, double x) noexcept nogil:
    cdef Py_ssize_t at = first_slot(tally, bits_of(x))
    while tally.slots[at] >= 0 and tally.keys[tally.slots[at]] != bin_key(tally, bits_of(x)):
        at = (at + 1) % (1 << SLOT_BITS)
    return tally.slots + at


cdef void start_tally(Tally* tally) noexcept nogil:
    cdef Py_ssize_t span
    memset(tally.slots, -1, sizeof(tally.slots))
    for span in range(SPANS):
        set_shift(tally, span, 0)


cdef void make_room(Tally* tally, Bins* spare) noexcept nogil:
    """Coarsen the bins into the spare memory, which takes the place of theirs."""
    cdef Py_ssize_t b
    sort_bins(&tally.bins, spare)
    coarsen(spare)
    tally.bins, spare[0] = spare[0], tally.bins
    memset(tally.slots, -1, sizeof(tally.slots))
    for b in range(tally.bins.size):
        set_shift(tally, span_of(tally.bins.centres[b]), tally.bins.shifts[b])
        tally.keys[b] = bin_key(tally, bits_of(tally.bins.centres[b]))
        slot_of(tally, tally.bins.centres[b])[0] = <int16_t>b


cdef Py_ssize_t bin_of(Tally* tally, double x) noexcept nogil:
    """The bin that holds x, which is added if there is none."""
    cdef Bins* bins = &tally.bins
    cdef int16_t* slot = slot_of(tally, x)
    cdef Py_ssize_t b = bins.size
    if slot[0] < 0:
        bins.shifts[b] = tally.shifts[span_of(x)]
        bins.centres[b], tally.keys[b] = centre_of(x, bins.shifts[b]), bin_key(tally, bits_of(x))
        memset(bins.counts + b * bins.n_classes, 0, 8 * bins.n_classes)
        bins.size, slot[0] = b + 1, <int16_t>b
    return slot[0]


cdef struct Slab:       # some rows of a block's features
    Py_ssize_t n_rows
    int32_t[SLAB_ROWS] codes
    double[SLAB_ROWS] weights
    double[SLAB_ROWS * GROUP] values  # tiles x features x rows


@cython.final
cdef class Histograms(TrainingJob):
    """A block is a cache line's worth of features. Rows that weigh no more than `faded` are left out.

    `totals` is room for the counts: features x min(rows, BINS) x classes.
    """

    cdef Dense rows
    cdef bint gaps
    cdef double faded
    cdef cnp.ndarray centres, shifts
    cdef Bins* results

    def __cinit__(self, Dense rows not None, codes, weights, offset, weight, cnp.ndarray totals, double faded,
                  bint gaps):
        cdef Py_ssize_t j, most = min(rows.n_rows, <Py_ssize_t>BINS), size = rows.n_cols * most
        self.rows, self.faded, self.gaps, self.total = rows, faded, gaps, doubles(totals, size * self.n_classes)
        self.centres, self.shifts = new_vector(size, cnp.NPY_DOUBLE), new_vector(size, cnp.NPY_UINT8)
        self.results = <Bins*>self.zeroed(rows.n_cols * sizeof(Bins))
        for j in range(rows.n_cols):
            self.results[j] = Bins(0, self.n_classes, doubles(self.centres, size) + j * most,
                                   <uint8_t*>cnp.PyArray_DATA(self.shifts) + j * most,
                                   self.total + j * most * self.n_classes)
        self.n_blocks, self.work = ceil_div(rows.n_cols, GROUP), rows.n_cols * (4.0 * rows.n_rows + 50 * most)
        cdef Py_ssize_t each = sizeof(Tally) + 8 * min(rows.n_rows, <Py_ssize_t>ROOM) * (self.n_classes + 2)
        self.scratch_bytes = sizeof(Slab) + (min(<Py_ssize_t>GROUP, rows.n_cols) + 1) * each

    def features(self) -> list:
        """Each feature's centres, shifts and counts."""
        return [arrays_of(self.results + j) for j in range(self.rows.n_cols)]

    cdef Py_ssize_t block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil:
        cdef Py_ssize_t j, col = index * GROUP, width = min(<Py_ssize_t>GROUP, self.rows.n_cols - col)
        cdef Py_ssize_t room = min(self.rows.n_rows, <Py_ssize_t>ROOM), each = room * (self.n_classes + 2)
        cdef Slab* slab = <Slab*>scratch
        cdef Tally* tallies = <Tally*>(slab + 1)  # the last one's bins are the spare
        cdef double* own
        for j in range(width + 1):
            own = <double*>(tallies + width + 1) + j * each
            tallies[j].bins = Bins(0, self.n_classes, own, <uint8_t*>(own + room), own + 2 * room)
            start_tally(tallies + j)
        return self.add_rows(col, width, slab, tallies, &tallies[width].bins)

    cdef Py_ssize_t add_rows(self, Py_ssize_t col, Py_ssize_t width, Slab* slab, Tally* tallies,
                             Bins* spare) noexcept nogil:
        cdef Py_ssize_t j, tile, first = 0
        while first < self.rows.n_rows:
            self.read_slab(first, col, width, slab)
            for j in range(width):
                for tile in range(ceil_div(slab.n_rows, TILE)):
                    self.fetch(first + SLAB_ROWS + (j * SLAB_ROWS + tile * TILE) // GROUP, col, width)
                    if tallies[j].bins.size + TILE > ROOM:
                        make_room(tallies + j, spare)
                    if not self.add_tile(tallies + j, slab, tile, j):
                        return first
            first += slab.n_rows
        for j in range(width):
            sort_bins(&tallies[j].bins, spare)
            coarsen(spare)
            copy_bins(spare, 0, spare.size, self.results + col + j, 0)
            self.results[col + j].size = spare.size
        return DONE

    cdef inline void fetch(self, Py_ssize_t first, Py_ssize_t col, Py_ssize_t width) noexcept nogil:
        """One tile's share of the next slab, whose cells lie too far apart for the hardware to foresee."""
        cdef Column left = self.rows.column(col), right = self.rows.column(col + width - 1)
        cdef Py_ssize_t i
        if self.rows.row_major:
            for i in range(first, first + TILE // GROUP):
                prefetch(<uintptr_t>left.data + <uintptr_t>(i * left.step))
                prefetch(<uintptr_t>right.data + <uintptr_t>(i * right.step))

    cdef void read_slab(self, Py_ssize_t first, Py_ssize_t col, Py_ssize_t width, Slab* slab) noexcept nogil:
        cdef double[TILE * GROUP] stage
        cdef Py_ssize_t i, tile
        memset(stage, 0, sizeof(stage))
        slab.n_rows = min(<Py_ssize_t>SLAB_ROWS, self.rows.n_rows - first)
        self.codes.read(self.offset + first, slab.n_rows, slab.codes)
        for i in range(slab.n_rows):
            slab.weights[i] = self.weight_of(first + i)
            if col == 0:
                self.total_weight[slab.codes[i]] += slab.weights[i]
            if slab.weights[i] <= self.faded:
                slab.weights[i] = 0
        for tile in range(ceil_div(slab.n_rows, TILE)):
            self.rows.by_columns(first + tile * TILE, min(<Py_ssize_t>TILE, slab.n_rows - tile * TILE), col, width,
                                 stage, slab.values + tile * GROUP * TILE)

    cdef inline bint add_tile(self, Tally* tally, const Slab* slab, Py_ssize_t tile, Py_ssize_t j) noexcept nogil:
        """False at a value that is not allowed. One that is found in a bin needs no check."""
        cdef const double* x = slab.values + (tile * GROUP + j) * TILE
        cdef const double* weights = slab.weights + tile * TILE
        cdef const int32_t* codes = slab.codes + tile * TILE
        cdef Py_ssize_t i, b, n_classes = self.n_classes
        cdef double* counts = tally.bins.counts
        cdef uint64_t bits
        for i in range(min(<Py_ssize_t>TILE, slab.n_rows - tile * TILE)):
            memcpy(&bits, x + i, 8)
            b = tally.slots[first_slot(tally, bits)]
            if b < 0 or tally.keys[b] != bin_key(tally, bits):
                if not acceptable(x + i, 1, self.gaps) or (weights[i] > 0 and fabs(x[i]) >= LARGEST_VALUE):
                    return False
                if weights[i] == 0 or x[i] != x[i]:
                    continue
                b = bin_of(tally, x[i])
            counts[b * n_classes + codes[i]] += weights[i]
        return True
