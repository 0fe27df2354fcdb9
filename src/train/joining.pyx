# This module joins neighbouring bins until few enough are left, always taking the cheapest join.
#
# It first finds the boundaries, which are the edges where the mix of classes changes, and never joins across one. A
# join's cost is its bulk: its share of the rows, scaled up in the tails (see joining.pxd). bins.pyx defines "crowd" and
# "effective rows", and docs/method.md gives the rules.

cimport cython
from libc.math cimport fabs, log
from libc.stdint cimport UINT32_MAX, UINT64_MAX, uint32_t
from libc.string cimport memcpy, memset

from cgnb._runtime.bins cimport (CROWD, FADED, add_entries, after, begin_entries, count_entries, crowd_distance_at,
                                 reserve_entries)
from cgnb._runtime.layouts cimport Bins
from cgnb._runtime.memory cimport Owner
from cgnb._runtime.tiles cimport total_of

# A join that would misplace all of its rows costs this many times its bulk more. It was chosen on public data sets.
cdef double MISPLACING = 3
# A boundary must set right this share of some class. Two normals a deviation apart then have some 16 at most.
cdef double LEAST_GAIN = 0.002
# Bins differ enough to matter if Pearson's statistic exceeds chance by this much a row, as 35% and 65% would.
cdef double LEAST_CONTRAST = 0.1
# All the rows between two boundaries count for at least this bulk, which is that of three or four usual bins.
cdef double LEAST_BULK = 0.4

cdef enum:
    N_DUE_COSTS = 2  # Costs below this mark the joins that are due in any case. All others are raised by it.


cdef inline double log_ratio_term(double seen, double expected) noexcept nogil:
    """Return one cell's term of the G statistic."""
    return 2 * seen * log(seen / expected) if seen > FADED and expected > 0 else 0


cdef inline uint32_t join_cost(const Run* left, const Run* right, double total, double crowd) noexcept nogil:
    """Return the bulk of two runs together, and more as they differ in density or lie apart, as an offer holds it.

    The join is due in any case if one of them is no crowd, and they fill half of their range.
    """
    cdef uint32_t bits
    cdef double both = left.total + right.total, span = max(right.high - left.low, left.width + right.width)
    cdef double left_share = left.width / span, right_share = right.width / span
    cdef const Run* fuller = right if right.rows > left.rows else left
    if min(left.rows, right.rows) < crowd and left_share + right_share > 0.499 and after(fuller.low) < fuller.high:
        return 0 if left.rows < crowd else 1  # Bins grow from the left, and so end just above a crowd.
    cdef double misplaced = 1 - min(left.total / both, left_share) - min(right.total / both, right_share)
    cdef double cost = max(bulk(left.below, both, total), LEAST_BULK * both / left.between)
    cdef float rounded = <float>fabs(cost * (1 + MISPLACING * misplaced))
    memcpy(&bits, &rounded, sizeof(bits))  # The bits of positive floats are in the same order as their values.
    return N_DUE_COSTS + bits


@cython.final
cdef class Joiner(Owner):
    """A Joiner finds the boundaries in one column's sparse bins, and joins the bins between them."""

    def __cinit__(self, Py_ssize_t n_classes):
        self.in_column, self.in_stretch = self.zeros(n_classes), self.zeros(n_classes)
        self.on_left, self.inverses = self.zeros(n_classes), self.zeros(n_classes)
        self.present = <Py_ssize_t*>self.allocate_zeros(n_classes * sizeof(Py_ssize_t))
        self.slots = <Py_ssize_t*>self.allocate_zeros(n_classes * sizeof(Py_ssize_t))

    cdef int reserve(self, Py_ssize_t size) except -1:
        """Make working space for that many bins."""
        cdef Py_ssize_t room = size + size // 2 + 1
        if size >= self.room:
            self.runs = <Run*>self.allocate_zeros(room * sizeof(Run))
            self.offers = <Offer*>self.allocate_zeros(4 * (room + 1) * sizeof(Offer))
            self.stretches = <Stretch*>self.allocate_zeros((2 * room + 1) * sizeof(Stretch))
            self.is_boundary = <bint*>self.allocate_zeros(room * sizeof(bint))
            self.room = room
        return 0

    cdef Py_ssize_t find_boundaries(self, const Bins* bins, Py_ssize_t most) except -1:
        """Mark at most that many boundaries, and return their number. It must be called before `join`.

        Cut the column in two, then each side, and so on, for as long as the classes differ within them.
        """
        cdef Py_ssize_t cut, n_searched = 0, n_found = 0
        cdef Stretch stretch
        self.reserve(bins.size)
        memset(self.is_boundary, 0, bins.size * sizeof(bint))
        self.stretches[0] = Stretch(0, bins.size)
        self.sum_stretch(bins, self.stretches[0])
        memcpy(self.in_column, self.in_stretch, 8 * bins.n_classes)
        while n_searched <= 2 * n_found and n_found < most:
            stretch = self.stretches[n_searched]
            n_searched += 1
            cut = self.best_cut(bins, stretch)
            if cut and (self.sides_differ(bins, Stretch(stretch.first, cut)) or self.bins_differ(bins, stretch)):
                self.is_boundary[cut - 1] = True
                self.stretches[2 * n_found + 1] = Stretch(stretch.first, cut)
                self.stretches[2 * n_found + 2] = Stretch(cut, stretch.stop)
                n_found += 1
        return n_found

    cdef void sum_stretch(self, const Bins* bins, Stretch stretch) noexcept nogil:
        """Find the classes that are present in those bins, and fill `in_stretch` and `inverses` for them."""
        cdef Py_ssize_t b, e, i, k, n_present = 0
        cdef double* in_stretch = self.in_stretch
        for i in range(self.n_present):
            in_stretch[self.present[i]] = 0
        for b in range(stretch.first, stretch.stop):
            for e in range(bins.firsts[b], bins.stops[b]):
                k = bins.classes[e]
                if bins.counts[e] > 0:
                    if in_stretch[k] == 0:
                        self.present[n_present] = k
                        n_present += 1
                    in_stretch[k] += bins.counts[e]
        self.n_present, self.stretch_total = n_present, 0
        for i in range(n_present):
            k = self.present[i]
            in_stretch[k] *= bins.per_weight[k]
            self.inverses[k] = 1 / in_stretch[k] if in_stretch[k] > FADED else 0
            self.on_left[k] = 0
            self.stretch_total += in_stretch[k]

    cdef Py_ssize_t best_cut(self, const Bins* bins, Stretch stretch) noexcept nogil:
        """Return the first bin of the right side, or 0 if no cut leaves a crowd on both. This calls `sum_stretch`.

        The best cut has the largest sum over the classes of (left - expected)^2 / in_stretch.
        """
        cdef Py_ssize_t b, e, k, best = 0
        cdef double* on_left = self.on_left
        cdef const double* inverses = self.inverses
        cdef double score, added, squares = 0, best_score = 0, left_total = 0, left_rows = 0
        cdef double rows = total_of(bins.rows + stretch.first, stretch.stop - stretch.first)
        if rows < 2 * CROWD or stretch.stop - stretch.first < 2:
            return 0
        self.sum_stretch(bins, stretch)
        cdef double total = self.stretch_total
        for b in range(stretch.first, stretch.stop - 1):
            left_total += bins.totals[b]
            left_rows += bins.rows[b]
            for e in range(bins.firsts[b], bins.stops[b]):
                k = bins.classes[e]
                added = bins.counts[e] * bins.per_weight[k]
                squares += added * (2 * on_left[k] + added) * inverses[k]
                on_left[k] += added
            score = squares - left_total * left_total / total
            if score > best_score + 1e-12 * total and min(left_rows, rows - left_rows) >= CROWD:
                best, best_score = b + 1, score
        return best

    cdef bint sides_differ(self, const Bins* bins, Stretch left) noexcept nogil:
        """Return whether the left side of the last stretch differs from the right beyond chance, and enough to matter.

        The G statistic must pay 2 for each class that is there, and twice the log of the rows for the choice of place.
        """
        cdef Py_ssize_t b, e, i, k
        cdef double both, expected, statistic = 0, n_present = 0, total = self.stretch_total
        cdef double share = total_of(bins.totals + left.first, left.stop - left.first) / total
        cdef bint matters = False
        for i in range(self.n_present):
            self.on_left[self.present[i]] = 0
        for b in range(left.first, left.stop):
            for e in range(bins.firsts[b], bins.stops[b]):
                self.on_left[bins.classes[e]] += bins.counts[e] * bins.per_weight[bins.classes[e]]
        for i in range(self.n_present):
            k = self.present[i]
            both = self.in_stretch[k]
            if both > FADED:
                expected = share * both
                statistic += log_ratio_term(self.on_left[k], expected)
                statistic += log_ratio_term(both - self.on_left[k], both - expected)
                n_present += min(both, 1)
                matters |= fabs(self.on_left[k] - expected) > LEAST_GAIN * self.in_column[k]
        return matters and statistic > 2 * n_present + 2 * log(max(total, 1))

    cdef bint bins_differ(self, const Bins* bins, Stretch stretch) noexcept nogil:
        """Return whether the bins of the last stretch differ in their classes, as they may where no two sides do.

        That finds classes which alternate, as among codes. Pearson's statistic must be twice what chance gives.
        """
        cdef Py_ssize_t b, e, i
        cdef double rows, squares, ratios = 0, n_present = 0, total = self.stretch_total
        for b in range(stretch.first, stretch.stop):
            squares = 0
            for e in range(bins.firsts[b], bins.stops[b]):
                rows = bins.counts[e] * bins.per_weight[bins.classes[e]]
                squares += rows * rows * self.inverses[bins.classes[e]]
            ratios += squares / max(bins.totals[b], FADED)
        for i in range(self.n_present):
            n_present += self.inverses[self.present[i]] > 0
        cdef double by_chance = (stretch.stop - stretch.first - 1) * (n_present - 1)
        cdef double excess = total * (ratios - 1) - by_chance
        return excess > max(by_chance + 4 * log(max(total, 2)), LEAST_CONTRAST * total)

    cdef double start_runs(self, const Bins* bins, bint are_pieces) noexcept nogil:
        """Make each bin a run of its own, and return the effective rows of all."""
        cdef Py_ssize_t b, stop = 0
        cdef double width, between = 0, below = 0
        for b in range(bins.size):
            if b == stop:
                stop += 1
                while stop < bins.size and not self.is_boundary[stop - 1]:
                    stop += 1
                between = total_of(bins.totals + b, stop - b)
            width = bins.highs[b] - bins.lows[b]
            if are_pieces:  # Their edges are the rows' own values, and a lone row stands for some room around it.
                width = max(width, crowd_distance_at(bins, bins.lows[b], b) / CROWD)
            self.runs[b] = Run(previous=b - 1, next=b + 1, low=bins.lows[b], high=bins.highs[b], width=width,
                               rows=bins.rows[b], total=bins.totals[b], below=below, between=between)
            below += bins.totals[b]
        return below

    cdef int join(self, Bins* bins, Py_ssize_t size, double crowd) except -1:
        """Join the bins in place, down to that size.

        Those with fewer rows than `crowd` are joined in any case. `is_boundary` then describes the joined bins.
        """
        cdef Py_ssize_t b, member, n_left = bins.size
        reserve_entries(bins, count_entries(bins))
        cdef double total = self.start_runs(bins, crowd == 0)
        cdef Run* run
        cdef Run* absorbed
        self.n_leaves = 1
        while self.n_leaves < bins.size:
            self.n_leaves *= 2
        for b in range(2 * self.n_leaves):
            self.offers[b] = UINT64_MAX
        for b in range(bins.size):
            self.offers[self.n_leaves + b] = self.offer_at(b, bins.size, total, crowd)
        for b in range(self.n_leaves - 1, 0, -1):
            self.offers[b] = min(self.offers[2 * b], self.offers[2 * b + 1])

        # The root of the tree, at place 1, is the cheapest join.
        while self.offers[1] >> 32 < N_DUE_COSTS or (n_left > size and self.offers[1] < UINT64_MAX):
            b = self.offers[1] & UINT32_MAX
            run = self.runs + b
            member, absorbed = run.next, self.runs + run.next
            run.high, run.next = absorbed.high, absorbed.next
            run.width = max(run.high - run.low, run.width, absorbed.width)
            run.rows += absorbed.rows
            run.total += absorbed.total
            absorbed.next = bins.size  # It makes no more offers.
            if run.next < bins.size:
                self.runs[run.next].previous = b
            self.update_offer(member, bins.size, total, crowd)
            self.update_offer(b, bins.size, total, crowd)
            if b:
                self.update_offer(run.previous, bins.size, total, crowd)
            n_left -= 1

        # Each run that is left becomes one bin. Its entries get their place only once its members' have been read.
        cdef Py_ssize_t first = 0, stop = 0
        cdef Bins joined = bins[0]
        joined.firsts, joined.stops = &first, &stop
        member = 0
        for b in range(n_left):
            run = self.runs + member
            bins.lows[b], bins.highs[b], bins.rows[b], bins.totals[b] = run.low, run.high, run.rows, run.total
            self.is_boundary[b] = self.is_boundary[run.next - 1]
            begin_entries(&joined, 0)
            for member in range(member, run.next):
                add_entries(&joined, 0, bins, member, 1, self.slots)
            bins.firsts[b], bins.stops[b] = first, stop
            member = run.next
        bins.size, bins.n_entries = n_left, joined.n_entries
        return 0

    cdef Offer offer_at(self, Py_ssize_t place, Py_ssize_t n_bins, double total, double crowd) noexcept nogil:
        """Return the offer to join the run at that place to the next, which is UINT64_MAX if they may not join."""
        cdef const Run* run = self.runs + place
        if run.next < n_bins and not self.is_boundary[run.next - 1]:
            return <Offer>join_cost(run, self.runs + run.next, total, crowd) << 32 | <Offer>place
        return UINT64_MAX

    cdef void update_offer(self, Py_ssize_t place, Py_ssize_t n_bins, double total, double crowd) noexcept nogil:
        """Compute the offer at that place again, and update the tree."""
        cdef Py_ssize_t node = self.n_leaves + place
        cdef Offer* offers = self.offers
        cdef Offer cheapest = self.offer_at(place, n_bins, total, crowd)
        offers[node] = cheapest
        while node > 1:  # Stopping early, where a node does not change, would cost more in mispredicted branches.
            cheapest = min(cheapest, offers[node ^ 1])
            node >>= 1
            offers[node] = cheapest
