# One column's bins, and how they change as rows are learned and forgotten. docs/method.md gives the rules.

from libc.math cimport INFINITY, nextafter

from cgnb._runtime.layouts cimport Bins

cdef extern from *:
    const double LARGEST_VALUE "0x1p500"  # so that a variance cannot overflow


# A view of column j of some histograms. `totals` is room for its bins' weights, which this fills.
cdef Bins bins_of(histograms, Py_ssize_t j, double* totals) except *
# Add the rows of `new` to bins that have room for MOST_BINS. `spare` has room for as many counts.
# `row` is the weight that counts as one row.
cdef void add_rows(Bins* bins, const Bins* new, double row, double* spare) noexcept nogil
# The same, to take them out. Each class must have as much in all the bins together.
cdef void remove_rows(Bins* bins, const Bins* taken, double row, double* spare) noexcept nogil


cdef inline double after(double x) noexcept nogil:
    """The upper edge of a bin that holds x alone."""
    return nextafter(x, INFINITY)


cdef inline double knot_of(const Bins* bins, Py_ssize_t b) noexcept nogil:
    return (bins.lows[b] + nextafter(bins.highs[b], -INFINITY)) / 2
