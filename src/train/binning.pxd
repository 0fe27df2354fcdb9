# This declares `Binner`, which keeps a column's pieces as rows are learned and draws its bins from them. binning.pyx
# documents its methods, and docs/method.md gives the rules.
#
# Pieces are fine bins whose edges are rows' own values, so they stay in memory. Bins are fewer, and show no row.

from cgnb._runtime.bins cimport Reach
from cgnb._runtime.joining cimport Joiner
from cgnb._runtime.layouts cimport Bins
from cgnb._runtime.memory cimport Owner

cdef enum:
    USUAL_BINS = 64     # A column has this many unless its classes need more. Their knots fill eight cache lines.
    MOST_BINS = 2048    # This is the limit. `most_bins_for` lowers it beyond 1,024 classes.
    # A column with no more distinct values than this has a piece for each. That covers 8-bit data, such as pixels.
    EXACT_VALUES = 256
    # Joining makes room for this many new pieces, so that it seldom has to be done.
    SPARE_PIECES = 64


cdef class Binner(Owner):
    cdef Joiner joiner
    cdef Bins result            # The last pieces or bins that were made, which are sparse.
    cdef Py_ssize_t room        # The next three fields have room for this many cuts.
    cdef double* cuts           # The edges that the result may have, ascending.
    cdef double* sums           # Working space, with one number for each cut.
    cdef Reach* reaches[2]      # Working space for each of the two sets that are poured into the result.
    cdef Py_ssize_t n_cuts
    cdef const double* class_weights
    cdef Py_ssize_t most_bins

    cdef int combine(self, const Bins* old, const Bins* new) except -1
    cdef int subtract(self, const Bins* old, const Bins* taken, bint whole) except -1
    cdef Py_ssize_t thin_out(self, Bins* pieces) except -1
    cdef int split(self, const Bins* old, const Bins* new) except -1
    cdef int draw(self, const Bins* pieces) except -1
    cdef bint is_heavy(self, double own, double below, double total) noexcept nogil
    cdef bint is_crowded(self, Py_ssize_t k, double weight) noexcept nogil

    cdef int begin(self, Py_ssize_t n_pieces) except -1
    cdef void cut_at(self, double x) noexcept nogil
    cdef int fill_result(self, const Bins* first, const Bins* second) except -1
    cdef int pour(self, const Bins* first, const Bins* second, double sign) except -1
    cdef bint is_overfull(self, const Bins* old, Py_ssize_t p, const Bins* new, Py_ssize_t first, double below,
                          double total) noexcept nogil
    cdef int add_flanks(self, Py_ssize_t most) except -1


cdef double blend_typical(double typical, double other, double change, double total) noexcept nogil
cdef double per_weight_of(double weight, double typical, bint whole) noexcept nogil
cdef bint fill_per_weight(const double* weight, const double* typical, const double* fractional,
                          Py_ssize_t n_classes, double* per_weight) noexcept nogil


cdef inline bint has_room(const Bins* pieces) noexcept nogil:
    """Return whether there are fewer pieces than joining ever leaves, so that every new row may cut one."""
    return pieces.size < EXACT_VALUES - SPARE_PIECES
