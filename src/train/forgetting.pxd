# Taking rows back out of moments and of sums, while knowing how many digits are left. docs/online.md gives the rules.

from libc.float cimport DBL_MAX
from libc.math cimport NAN

cdef extern from *:
    const double DIAGONAL_TOLERANCE "1e-07"  # between a covariance's diagonal and the precise moments
    const double RESIDUE "0x1p-34"  # less than this share of a sum's peak is taken for nothing
    const double HEAVIEST "1024.0"  # the most that a weight counts in the typical one, so that it can be forgotten


cdef bint is_exact(double value, double taken, double peak) noexcept nogil
# What is left of a sum: 0 for a residue, negative if too much was taken, and NaN if too few digits are.
# `peak` is the most that the sum is known to have been, and `class_peak` the most that it may have been.
# `total` is the weight that the whole model keeps: an error of a billionth of that does not count, nor, in a small
# model, one of a millionth of a row.
cdef double sum_less(double value, double taken, double peak, double class_peak, double total) noexcept nogil
# The typical weight of some rows that weigh `total`, once others that weigh `change` join them or, if negative, leave.
# `whole` says that what is left is a whole number.
cpdef double typical_after(double typical, double total, double other, double change, bint whole) noexcept nogil
# The weight that counts as one row: 1, unless the typical weight is too small for a frequency.
cpdef double row_weight_of(double typical) noexcept nogil


cdef inline double changed_sum(double value, double amount, double peak, double class_peak,
                               double total) noexcept nogil:
    """NaN unless it is a sound sum. A negative amount is forgotten."""
    value = value + amount if amount >= 0 else sum_less(value, -amount, peak, class_peak, total)
    return value if 0 <= value <= DBL_MAX else NAN
