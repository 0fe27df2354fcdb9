# This declares `Joiner`, which joins neighbouring bins until few enough are left. joining.pyx documents its methods.

from libc.math cimport sqrt
from libc.stdint cimport uint64_t

from cgnb._runtime.layouts cimport Bins
from cgnb._runtime.memory cimport Owner


# A run is some neighbouring bins that have been joined. It is stored at the place of the first.
cdef struct Run:
    Py_ssize_t previous, next
    double low, high
    double width        # This is at least high - low, and more than 0 for a single value.
    double rows
    double total        # These are effective rows, and so are those `below` it.
    double below
    double between      # These are the effective rows between the two nearest boundaries.

# A stretch is the bins from `first` up to `stop`, in which a boundary is sought.
cdef struct Stretch:
    Py_ssize_t first, stop

# An offer to join a run to the next has the cost in its upper half and the run's place in its lower half. So the least
# offer is the cheapest, and ties go to the left. The cost is a float32's bits, so that rounding seldom breaks a tie.
ctypedef uint64_t Offer


cdef class Joiner(Owner):
    cdef Run* runs
    cdef Offer* offers  # This is a tournament tree: each node holds the cheaper of its two children.
    cdef Py_ssize_t n_leaves
    cdef Stretch* stretches
    cdef bint* is_boundary  # This says of each bin whether a boundary follows it.
    cdef Py_ssize_t room
    cdef double* in_column      # This and the next two hold each class's effective rows.
    cdef double* in_stretch
    cdef double* on_left
    cdef double* inverses       # These are 1 over `in_stretch`, or 0.
    cdef Py_ssize_t* present    # These are the classes that have rows in the stretch, which alone are visited.
    cdef Py_ssize_t n_present
    cdef double stretch_total   # This is the sum of `in_stretch`.
    cdef Py_ssize_t* slots      # This is for `add_entries`.

    cdef Py_ssize_t find_boundaries(self, const Bins* bins, Py_ssize_t most) except -1
    cdef int join(self, Bins* bins, Py_ssize_t size, double crowd) except -1

    cdef int reserve(self, Py_ssize_t size) except -1
    cdef void sum_stretch(self, const Bins* bins, Stretch stretch) noexcept nogil
    cdef Py_ssize_t best_cut(self, const Bins* bins, Stretch stretch) noexcept nogil
    cdef bint sides_differ(self, const Bins* bins, Stretch left) noexcept nogil
    cdef bint bins_differ(self, const Bins* bins, Stretch stretch) noexcept nogil
    cdef double start_runs(self, const Bins* bins, bint are_pieces) noexcept nogil
    cdef Offer offer_at(self, Py_ssize_t place, Py_ssize_t n_bins, double total, double crowd) noexcept nogil
    cdef void update_offer(self, Py_ssize_t place, Py_ssize_t n_bins, double total, double crowd) noexcept nogil


cdef inline double bulk(double below, double weight, double total) noexcept nogil:
    """Return a bin's share of the weight over (r (1 - r))^(3/4), where r is its middle rank.

    Bins of equal bulk are near equal steps of the normal score, and a column's bulk sums to about 7.4.
    """
    cdef double rank = (below + weight / 2) / total, root = sqrt(max(rank * (1 - rank), 1e-30))
    return weight / total / (root * sqrt(root))
