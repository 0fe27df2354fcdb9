# This declares the arithmetic of forgetting rows, which forgetting.pyx documents.

from libc.float cimport DBL_MAX
from libc.math cimport NAN

cdef extern from *:
    # A covariance's diagonal may differ from the precise moments by this share, a tenth of the six digits that are
    # kept.
    const double DIAGONAL_TOLERANCE "1e-07"
    # A remainder below this share of a sum's peak is taken for 0. It is 256 times the rounding of a long sum.
    const double RESIDUE "0x1p-34"
    # A weight counts for at most this in the typical weight, so that a huge one can be forgotten without a trace.
    const double HEAVIEST "1024.0"


cdef bint is_exact(double value, double taken, double peak) noexcept nogil
cdef double sum_less(double value, double taken, double peak, double class_peak, double total) noexcept nogil
cpdef double typical_after(double typical, double total, double other, double change, bint whole) noexcept nogil
cpdef double norm_of(double typical, double total) noexcept nogil
cpdef bint loses_typical(double typical, double other, double taken, double left, double peak_norm) noexcept nogil
cpdef double row_weight_of(double typical) noexcept nogil


cdef inline double changed_sum(double value, double amount, double peak, double class_peak,
                               double total) noexcept nogil:
    """Return the sum with `amount` added, or forgotten if it is negative. Return NaN if the result is unsound."""
    if amount >= 0:
        value += amount
    else:
        value = sum_less(value, -amount, peak, class_peak, total)
    return value if 0 <= value <= DBL_MAX else NAN
