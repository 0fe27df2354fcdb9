# This declares the elementary operations on one column's bins, which bins.pyx documents.

cimport numpy as cnp
from libc.math cimport INFINITY, nextafter
from libc.stdint cimport int32_t

from cgnb._runtime.layouts cimport Bins
from cgnb._runtime.memory cimport Owner

cdef extern from *:
    # Values must be smaller than this, so that a variance cannot overflow.
    const double LARGEST_VALUE "0x1p500"
    # A crowd is five rows, the fewest that may reveal a value which they share. The 1e-8 allows for rounding.
    const double CROWD "(5 - 1e-8)"
    # A bin with no more effective rows than this is dropped. It is far above rounding, and far below one row.
    const double FADED "1e-7"

# These are the target bins among which a source bin's rows are shared, and the share of the source that they cover.
cdef struct Reach:
    Py_ssize_t first, stop
    double covered


cdef Bins empty_bins(Py_ssize_t n_classes, const double* per_weight, bint is_sparse) noexcept nogil
cdef int reserve_bins(Owner owner, Bins* bins, Py_ssize_t size) except -1
cdef int reserve_entries(Bins* bins, Py_ssize_t n_more) except -1
cdef void free_entries(Bins* bins) noexcept nogil
cdef int copy_bins(Owner owner, Bins* target, const Bins* source) except -1
cdef void* integers(cnp.ndarray array, int kind, Py_ssize_t size) except NULL
cdef Bins view_column(table, Py_ssize_t j, const double* per_weight, double* totals) except *
cdef cnp.ndarray copy_vector(const double* values, Py_ssize_t size)
cdef tuple export_bins(const Bins* bins)

cdef Py_ssize_t count_entries(const Bins* bins) noexcept nogil
cdef void add_count(Bins* bins, Py_ssize_t b, Py_ssize_t k, double weight) noexcept nogil
cdef void copy_entries(Bins* target, Py_ssize_t t, const Bins* source, Py_ssize_t s, double share) noexcept nogil
cdef void total_bin(Bins* bins, Py_ssize_t b) noexcept nogil
cdef void total_bins(Bins* bins) noexcept nogil
cdef void move_bins(Bins* bins, Py_ssize_t to, Py_ssize_t first, Py_ssize_t n) noexcept nogil
cdef Py_ssize_t find_bin(const Bins* bins, double x) noexcept nogil
cdef Py_ssize_t find_nearest_bin(const Bins* bins, double x) noexcept nogil
cdef Py_ssize_t find_reaches(const Bins* source, const Bins* target, Reach* reaches) noexcept nogil
cdef void spread(const Bins* source, const double* amounts, const Bins* target, double* sums) noexcept nogil
cdef void cover_negative_count(Bins* bins, Py_ssize_t b, Py_ssize_t k) noexcept nogil
cdef void limit_rows(Bins* bins, Py_ssize_t b, bint whole) noexcept nogil
cdef void drop_faded_bins(Bins* bins) noexcept nogil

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


cdef inline double overlap(const Bins* source, Py_ssize_t s, const Bins* target, Py_ssize_t t) noexcept nogil:
    """Return the share of source bin s that lies in target bin t, which it must meet."""
    cdef double low = source.lows[s], high = source.highs[s]
    if target.lows[t] <= low and high <= target.highs[t]:
        return 1
    return (min(high, target.highs[t]) - max(low, target.lows[t])) / (high - low)


cdef inline double* find_count(const Bins* bins, Py_ssize_t b, Py_ssize_t k) noexcept nogil:
    """Return the address of class k's weight in bin b, or NULL if the bin has no entry for that class."""
    cdef Py_ssize_t e
    if not bins.is_sparse:
        return bins.counts + b * bins.n_classes + k
    for e in range(bins.firsts[b], bins.stops[b]):
        if bins.classes[e] == k:
            return bins.counts + e
    return NULL


cdef inline void begin_entries(Bins* bins, Py_ssize_t b) noexcept nogil:
    """Leave sparse bin b without entries, and make it the one that is written next."""
    bins.firsts[b] = bins.stops[b] = bins.n_entries


cdef inline void add_entries(Bins* target, Py_ssize_t t, const Bins* source, Py_ssize_t s, double share,
                             Py_ssize_t* slots) noexcept nogil:
    """Add a share of source bin s's entries to target bin t, which must be the last that was begun, and have room.

    `slots` (n_classes,) remembers the entry at which each class was last written. It never needs to be cleared, since
    a slot is believed only if it lies in bin t and has that class.
    """
    cdef Py_ssize_t e, slot, first = target.firsts[t], stop = target.n_entries
    cdef int32_t k
    for e in range(source.firsts[s], source.stops[s]):
        k = source.classes[e]
        slot = slots[k]
        if first <= slot < stop and target.classes[slot] == k:
            target.counts[slot] += share * source.counts[e]
        elif source.counts[e]:
            slots[k], target.classes[stop], target.counts[stop] = stop, k, share * source.counts[e]
            stop += 1
    target.stops[t] = target.n_entries = stop
