# This declares the elementary operations on one column's bins, which bins.pyx documents.

from libc.math cimport INFINITY, nextafter

from cgnb._runtime.layouts cimport Bins
from cgnb._runtime.memory cimport Owner

cdef extern from *:
    # Values must be smaller than this, so that a variance cannot overflow.
    const double LARGEST_VALUE "0x1p500"
    # A crowd is five rows, the fewest that may reveal a value which they share. The 1e-8 allows for rounding.
    const double CROWD "(5 - 1e-8)"
    # A bin with no more effective rows than this is dropped. It is far above rounding, and far below one row.
    const double FADED "1e-7"


cdef Bins allocate_bins(Owner owner, Py_ssize_t room, Py_ssize_t n_classes, const double* per_weight) except *
cdef Bins view_column(table, Py_ssize_t j, const double* per_weight, double* totals) except *
cdef tuple export_bins(const Bins* bins)

cdef void total_bins(Bins* bins) noexcept nogil
cdef void move_bins(Bins* target, Py_ssize_t to, const Bins* source, Py_ssize_t first, Py_ssize_t n) noexcept nogil
cdef Py_ssize_t find_bin(const Bins* bins, double x) noexcept nogil
cdef Py_ssize_t find_nearest_bin(const Bins* bins, double x) noexcept nogil
cdef void pour_counts(const Bins* source, Bins* target, double sign) noexcept nogil
cdef void spread(const Bins* source, const double* amounts, const Bins* target, double* sums,
                 double sign) noexcept nogil
cdef void subtract_bins(Bins* bins, const Bins* taken, bint whole) noexcept nogil

cdef double crowd_distance(const Bins* bins, double x) noexcept nogil
cdef double crowd_distance_at(const Bins* bins, double x, Py_ssize_t start) noexcept nogil
cdef double snap(double x, double step, int side) noexcept nogil


cdef inline double after(double x) noexcept nogil:
    """Return the upper edge of a bin that holds x alone."""
    return nextafter(x, INFINITY)


cdef inline bint holds(const Bins* bins, Py_ssize_t b, double x) noexcept nogil:
    """Return whether there is a bin b, and x lies in it."""
    return b < bins.size and bins.lows[b] <= x < bins.highs[b]


cdef inline double middle_of(const Bins* bins, Py_ssize_t b) noexcept nogil:
    """Return the middle of bin b, which is its value if it holds only one."""
    return (bins.lows[b] + nextafter(bins.highs[b], -INFINITY)) / 2
