# This declares `Binner`, which keeps a column's pieces as rows are learned and draws its bins from them. binning.pyx
# documents its methods, and docs/method.md gives the rules.
#
# Pieces are fine bins whose edges are rows' own values, so they stay in memory. Bins are fewer, and show no row.

from cgnb._runtime.joining cimport Joiner
from cgnb._runtime.layouts cimport Bins
from cgnb._runtime.memory cimport Owner

cdef enum:
    USUAL_BINS = 64     # A column has this many unless its classes need more. Their knots fill eight cache lines.
    MOST_BINS = 2048    # This is the limit, and is enough for about as many classes.
    # A column with no more distinct values than this has a piece for each. That covers 8-bit data, such as pixels.
    EXACT_VALUES = 256
    # Joining makes room for this many new pieces, so that it seldom has to be done.
    SPARE_PIECES = 64


cdef class Binner(Owner):
    cdef Joiner joiner
    cdef Bins result            # The last pieces or bins that were made.
    cdef double* cuts           # The edges that the result may have, ascending.
    cdef Py_ssize_t n_cuts
    cdef double* sums           # Working space, with one number for each cut.
    cdef const double* class_weights
    cdef Py_ssize_t most_bins

    cdef void combine(self, const Bins* old, const Bins* new) noexcept nogil
    cdef Py_ssize_t thin_out(self, Bins* pieces) noexcept nogil
    cdef void split(self, const Bins* old, const Bins* new) noexcept nogil
    cdef void draw(self, const Bins* pieces, Py_ssize_t room) noexcept nogil
    cdef bint is_heavy(self, const Bins* pieces, Py_ssize_t p, double below, double total) noexcept nogil
    cdef bint is_crowded(self, Py_ssize_t k, double weight) noexcept nogil

    cdef void add_flanks(self, Py_ssize_t most) noexcept nogil
    cdef void cut_at(self, double x) noexcept nogil
    cdef void fill_result(self, const Bins* first, const Bins* second) noexcept nogil


cdef double blend_typical(double typical, double other, double change, double total) noexcept nogil
cdef bint fill_per_weight(const double* weight, const double* typical, const double* fractional,
                          Py_ssize_t n_classes, double* per_weight) noexcept nogil


cdef inline bint has_room(const Bins* pieces) noexcept nogil:
    """Return whether there are fewer pieces than joining ever leaves, so that every new row may cut one."""
    return pieces.size < EXACT_VALUES - SPARE_PIECES
