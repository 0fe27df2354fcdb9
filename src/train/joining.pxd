# Joins neighbouring bins until few enough are left, but never across a boundary between classes.

from libc.math cimport sqrt

from cgnb._runtime.layouts cimport Bins
from cgnb._runtime.memory cimport Owner


cdef struct Run:        # Neighbouring bins that have been joined. It is stored at the place of the first.
    Py_ssize_t previous, next
    double low, high
    double width        # This is at least high - low, and more than 0 for a single value.
    double rows
    double total        # These are effective rows, and so are those `below` it.
    double below
    double between      # These are the effective rows between the two nearest boundaries.

cdef struct Stretch:    # The bins from `first` up to `stop`, in which a boundary is sought.
    Py_ssize_t first, stop

cdef struct Offer:      # The cost of joining a run to the next. It is a float, so that rounding seldom breaks a tie.
    float cost
    int place


cdef class Joiner(Owner):
    cdef Run* runs
    cdef Offer* offers          # A tournament: each node holds the cheaper of its two children.
    cdef Py_ssize_t n_leaves
    cdef Stretch* stretches
    cdef bint* is_boundary      # For each bin, whether a boundary follows it.
    cdef double* in_column      # Each class's effective rows, as are the next two.
    cdef double* in_stretch
    cdef double* on_left
    cdef double* inverses       # These are 1 over `in_stretch`, or 0.

    # Mark at most that many boundaries, and return their number. It must be called before `join`.
    cdef Py_ssize_t find_boundaries(self, const Bins* bins, Py_ssize_t most) noexcept nogil
    # Join the bins in place, down to that size. Those with fewer rows than `crowd` are joined in any case.
    # `is_boundary` then describes the joined bins.
    cdef void join(self, Bins* bins, Py_ssize_t size, double crowd) noexcept nogil

    cdef Py_ssize_t best_cut(self, const Bins* bins, Stretch stretch) noexcept nogil
    cdef bint sides_differ(self, const Bins* bins, Stretch left) noexcept nogil
    cdef bint bins_differ(self, const Bins* bins, Stretch stretch) noexcept nogil
    cdef double start_runs(self, const Bins* bins, bint are_pieces) noexcept nogil
    cdef void update_offer(self, Py_ssize_t place, Py_ssize_t n_bins, double total, double crowd) noexcept nogil


cdef inline double bulk(double below, double weight, double total) noexcept nogil:
    """Return a bin's share of the weight over (r (1 - r))^(3/4), where r is its middle rank.

    Bins of equal bulk are near equal steps of the normal score, and a column's bulk sums to about 7.4.
    """
    cdef double rank = (below + weight / 2) / total, root = sqrt(max(rank * (1 - rank), 1e-30))
    return weight / total / (root * sqrt(root))
