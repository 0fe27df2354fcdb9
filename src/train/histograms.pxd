# Each feature's weighted histogram, in at most BINS occupied bins that follow the data's scale.

from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memmove

from cgnb._runtime.layouts cimport Bins

cdef enum:
    BINS = 1024
    SPAN_SHIFT = 54         # what a float's bits keep beyond this is its span
    SPANS = 1024            # no more than BINS, so that each can have a bin
    ROOM = BINS + 256       # bins gathered before they are sorted and coarsened
    SLOT_BITS = 12          # of a hash: few enough slots are in use that a search seldom takes a second step
    SLAB_ROWS = 4096         # of one feature at a time, to repay bringing its bins into the L1 cache

cdef extern from *:
    const double LARGEST_VALUE "0x1p500"  # so that a variance cannot overflow


cdef inline uint64_t bits_of(double x) noexcept nogil:
    cdef uint64_t bits
    x += 0.0  # -0 is 0
    memcpy(&bits, &x, 8)
    return bits


cdef inline Py_ssize_t span_of(double x) noexcept nogil:
    return bits_of(x) >> SPAN_SHIFT


cdef inline double centre_of(double x, int shift) noexcept nogil:
    """The middle of the bin that holds x."""
    cdef uint64_t bits = (bits_of(x) >> shift << shift) | (<uint64_t>1 << shift >> 1)
    memcpy(&x, &bits, 8)
    return x


cdef inline void copy_bins(const Bins* source, Py_ssize_t first, Py_ssize_t n, Bins* target,
                           Py_ssize_t at) noexcept nogil:
    cdef Py_ssize_t width = source.n_classes
    memmove(target.centres + at, source.centres + first, 8 * n)
    memmove(target.shifts + at, source.shifts + first, n)
    memmove(target.counts + at * width, source.counts + first * width, 8 * n * width)


# Whether a span has more than its allowance.
cdef bint is_crowded(const Bins* bins) noexcept nogil
# Give ascending bins the shifts that the rule names, and join those that then coincide.
cdef void coarsen(Bins* bins) noexcept nogil
# A view of one feature's centres, shifts and counts.
cdef Bins bins_in(tuple arrays) except *
cdef tuple arrays_of(const Bins* bins)
