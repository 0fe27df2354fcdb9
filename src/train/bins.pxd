# The elementary operations on one column's bins. A bin's rows are taken to lie evenly in it.

from libc.math cimport INFINITY, nextafter

from cgnb._runtime.layouts cimport Bins
from cgnb._runtime.memory cimport Owner

cdef extern from *:
    # Values must be smaller than this, so that a variance cannot overflow.
    const double LARGEST_VALUE "0x1p500"
    # Five rows may show a value that they share. The rest allows for rounding.
    const double CROWD "(5 - 1e-8)"
    # A bin with no more effective rows than this is dropped. It is far above rounding, and far below one row.
    const double FADED "1e-7"


# Return empty bins with room for `room`, in memory that the owner frees.
cdef Bins allocate_bins(Owner owner, Py_ssize_t room, Py_ssize_t n_classes, const double* per_weight) except *
# Return a view of column j of a Python `BinTable`. `totals` has room for its bins, and this fills it.
cdef Bins view_column(table, Py_ssize_t j, const double* per_weight, double* totals) except *
# Return copies of the lows, highs, rows and counts, as `BinTable.stack` takes them.
cdef tuple export_bins(const Bins* bins)

# Compute `totals` from the counts.
cdef void total_bins(Bins* bins) noexcept nogil
# Copy n bins from place `first` of the source to place `to` of the target. The two may overlap.
cdef void move_bins(Bins* target, Py_ssize_t to, const Bins* source, Py_ssize_t first, Py_ssize_t n) noexcept nogil
# Return the bin that holds x, or else the next one.
cdef Py_ssize_t find_bin(const Bins* bins, double x) noexcept nogil
# Return the bin that holds x, or else the nearest one. There must be some.
cdef Py_ssize_t find_nearest_bin(const Bins* bins, double x) noexcept nogil
# Add `sign` times each source bin's counts to the target bins that it overlaps, or else to the nearest one.
cdef void pour_counts(const Bins* source, Bins* target, double sign) noexcept nogil
# Add `sign` times one number of each source bin to the target bins, each taking the share that it covers.
# A bin that has faded adds nothing.
cdef void spread(const Bins* source, const double* amounts, const Bins* target, double* sums,
                 double sign) noexcept nogil
# Take rows out, and drop the bins that are left empty. With `whole` weights, a bin keeps no more rows than weight.
cdef void subtract_bins(Bins* bins, const Bins* taken, bint whole) noexcept nogil

# Return the least distance from x within which, on one side, a crowd of rows lies.
cdef double crowd_distance(const Bins* bins, double x) noexcept nogil
# Return x moved down (side -1) or up (side 1) onto a grid, whose step is the largest power of two within `step`.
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
