# Each feature's weighted histogram, at the finest power-of-two bin width that leaves at most BINS occupied.
#
# Bins of that kind nest, so the result does not depend on the order of the rows or on how they were batched.

cdef enum:
    BINS = 1024
    ROOM = BINS + 1         # the bin too many that makes a histogram coarsen
    HASH_SLOTS = 4096
    WIDEST = 512            # exponent of a width that takes every value allowed into two bins

cdef double LARGEST_VALUE = 2.0 ** 500  # so that a variance cannot overflow
MAX_BINS, LARGEST_BINNED = BINS, LARGEST_VALUE

cdef struct Bins:
    double* width
    double* size
    double* edges       # ROOM of them, in order of arrival
    double* counts      # ROOM x classes
    uint16_t[HASH_SLOTS] slots  # a bin's number + 1, or 0


cdef inline double edge_below(double x, double width) noexcept nogil:
    cdef double edge = floor(x / width) * width if fabs(x) < width * 2.0 ** 52 else x
    return (edge - width if edge > x else edge) + 0.0  # x / width may underflow, and -0 must hash as 0


cdef inline uint16_t* slot_of(uint16_t* slots, const double* edges, double edge) noexcept nogil:
    cdef uint64_t at = hash_bytes(<const char*>&edge, 8) % HASH_SLOTS
    while slots[at] and edges[slots[at] - 1] != edge:
        at = (at + 1) % HASH_SLOTS
    return slots + at


cdef Py_ssize_t regroup(Bins* bins, double width, double* edges, Py_ssize_t n_classes) noexcept nogil:
    """Index the bins at that width into `edges`, and count them. The counts follow if n_classes is not 0."""
    cdef Py_ssize_t b, k, size = 0
    cdef uint16_t* slot
    cdef double edge
    memset(bins.slots, 0, sizeof(bins.slots))
    for b in range(<Py_ssize_t>bins.size[0]):
        edge = edge_below(bins.edges[b], width)
        slot = slot_of(bins.slots, edges, edge)
        if slot[0] == 0:
            edges[size] = edge
            size += 1
            slot[0] = <uint16_t>size
        for k in range(n_classes if slot[0] - 1 != b else 0):
            bins.counts[(slot[0] - 1) * n_classes + k] += bins.counts[b * n_classes + k]
            bins.counts[b * n_classes + k] = 0
    return size


cdef void coarsen(Bins* bins, Py_ssize_t n_classes) noexcept nogil:
    cdef double[ROOM] trial
    cdef int too_fine = ilogb(bins.width[0]), enough = WIDEST, exponent = too_fine + 1  # usually the answer
    while too_fine + 1 < enough:
        if regroup(bins, ldexp(1, exponent), trial, 0) <= BINS:
            enough = exponent
        else:
            too_fine = exponent
        exponent = too_fine + (enough - too_fine) // 2
    bins.width[0] = ldexp(1, enough)
    bins.size[0] = regroup(bins, bins.width[0], bins.edges, n_classes)


@cython.final
cdef class Histograms(TrainingJob):
    """A block is a cache line's worth of features. `totals` is features x ROOM x classes.

    `widths`, `sizes` and `edges` (features x ROOM) carry the histograms from one job to the next.
    """

    cdef Dense rows
    cdef bint gaps
    cdef object outputs
    cdef double* widths
    cdef double* sizes
    cdef double* edges

    def __cinit__(self, Dense rows not None, codes, weights, offset, weight, cnp.ndarray totals, cnp.ndarray widths,
                  cnp.ndarray sizes, cnp.ndarray edges, bint gaps):
        self.rows, self.gaps, self.outputs = rows, gaps, (widths, sizes, edges)
        self.widths, self.sizes = doubles(widths, rows.n_cols), doubles(sizes, rows.n_cols)
        self.edges, self.total = doubles(edges, rows.n_cols * ROOM), doubles(totals, rows.n_cols * ROOM * self.n_classes)
        self.n_blocks, self.work = ceil_div(rows.n_cols, GROUP), 6 * rows.cells

    cdef Py_ssize_t block(self, Py_ssize_t index, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t j, col = index * GROUP, width = min(<Py_ssize_t>GROUP, self.rows.n_cols - col)
        cdef Bins* bins = <Bins*>malloc(width * sizeof(Bins))
        if bins == NULL:
            return OUT_OF_MEMORY
        for j in range(width):
            bins[j].width, bins[j].size = self.widths + col + j, self.sizes + col + j
            bins[j].edges = self.edges + (col + j) * ROOM
            bins[j].counts = self.total + (col + j) * ROOM * self.n_classes
            regroup(bins + j, bins[j].width[0], bins[j].edges, 0)
        cdef Py_ssize_t outcome = self.add_rows(col, width, bins)
        free(bins)
        return outcome

    cdef Py_ssize_t add_rows(self, Py_ssize_t col, Py_ssize_t width, Bins* bins) noexcept nogil:
        cdef int32_t[FIT_TILE_ROWS] codes
        cdef double[FIT_TILE_ROWS] x
        cdef Py_ssize_t i, j, n, first = 0
        while first < self.rows.n_rows:
            n = min(<Py_ssize_t>FIT_TILE_ROWS, self.rows.n_rows - first)
            self.codes.read(self.offset + first, n, codes)
            for i in range(n if col == 0 else 0):
                self.total_weight[codes[i]] += self.weight_of(first + i)
            for j in range(width):
                widen(self.rows.column(col + j), first, n, x)
                for i in range(n):
                    if not self.add(bins + j, x[i], codes[i], self.weight_of(first + i)):
                        return 0
            first += n
        return DONE

    cdef inline bint add(self, Bins* bins, double x, Py_ssize_t k, double weight) noexcept nogil:
        if weight == 0 or not fabs(x) < LARGEST_VALUE:
            return (weight == 0 or x != x) and acceptable(&x, 1, self.gaps)
        cdef double edge = edge_below(x, bins.width[0])
        cdef uint16_t* slot = slot_of(bins.slots, bins.edges, edge)
        if slot[0] == 0:
            bins.size[0] += 1
            slot[0] = <uint16_t>bins.size[0]
            bins.edges[slot[0] - 1] = edge
        bins.counts[(slot[0] - 1) * self.n_classes + k] += weight
        if slot[0] > BINS:
            coarsen(bins, self.n_classes)
        return True
