# Keeps a column's pieces as rows are learned, and draws its bins from them. docs/method.md gives the rules.
#
# Pieces are fine bins whose edges are rows' own values, so they stay in memory. Bins are fewer, and show no row.

from cgnb._runtime.joining cimport Joiner
from cgnb._runtime.layouts cimport Bins
from cgnb._runtime.memory cimport Owner

cdef enum:
    USUAL_BINS = 64     # A column has this many unless its classes need more. Their knots fill eight cache lines.
    MOST_BINS = 2048    # This is the limit, and is enough for about as many classes.
    EXACT_VALUES = 256  # A column with no more distinct values than this has a piece for each.
    SPARE_PIECES = 64   # Joining makes room for this many new pieces, so that it seldom has to be done.


cdef class Binner(Owner):
    cdef Joiner joiner
    cdef Bins result            # The last pieces or bins that were made.
    cdef double* cuts           # The edges that the result may have, ascending.
    cdef Py_ssize_t n_cuts
    cdef double* sums           # Working space, with one number for each cut.
    cdef const double* class_weights
    cdef Py_ssize_t most_bins

    # Make `result` the pieces of both sets of rows. They may be too many, until `thin_out`.
    cdef void combine(self, const Bins* old, const Bins* new) noexcept nogil
    # Join pieces in place, if they are more than the column may have. Return how many it may have.
    cdef Py_ssize_t thin_out(self, Bins* pieces) noexcept nogil
    # Cut piece p in place, at the edges of one new piece within it. There must be room for two more.
    cdef void split(self, Bins* pieces, Py_ssize_t p, const Bins* new) noexcept nogil
    # Make `result` the bins of those pieces, and no more than `room`.
    cdef void draw(self, const Bins* pieces, Py_ssize_t room) noexcept nogil
    # Return whether piece p holds too much of the column, given the effective rows below it and in all.
    cdef bint is_heavy(self, const Bins* pieces, Py_ssize_t p, double below, double total) noexcept nogil
    # Return whether a piece with that weight of class k holds too much of it.
    cdef bint is_crowded(self, Py_ssize_t k, double weight) noexcept nogil

    cdef void add_flanks(self, Py_ssize_t most) noexcept nogil
    cdef void cut_at(self, double x) noexcept nogil
    cdef void fill_result(self, const Bins* first, const Bins* second) noexcept nogil


# Write each class's effective rows for a unit of its weight. Return whether all weights are whole numbers.
cdef bint fill_per_weight(const double* weight, const double* typical, const double* fractional,
                          Py_ssize_t n_classes, double* per_weight) noexcept nogil


cdef inline bint has_room(const Bins* pieces) noexcept nogil:
    """Return whether there are fewer pieces than joining ever leaves, so that every new row may cut one."""
    return pieces.size < EXACT_VALUES - SPARE_PIECES
