# Taking rows back out of moments and of sums, while knowing how many digits are left. docs/online.md gives the rules.

cdef extern from *:
    const double DIAGONAL_TOLERANCE "1e-07"  # between a covariance's diagonal and the precise moments
    const double RESIDUE "0x1p-34"  # less than this share of a sum's peak is taken for nothing
    const double HEAVIEST "1024.0"  # the most that a weight counts in the typical one, so that it can be forgotten


cdef bint is_exact(double value, double taken, double peak) noexcept nogil
# NaN unless it is a sound sum. A negative amount is forgotten.
cdef double changed_sum(double value, double amount, double peak, double class_peak, double total) noexcept nogil
# The typical weight of some rows that weigh `total`, once others that weigh `change` join them or, if negative, leave.
# `whole` says that what is left is a whole number.
cpdef double typical_after(double typical, double total, double other, double change, bint whole) noexcept nogil
# The weight that counts as one row: 1, unless the typical weight is too small for a frequency.
cpdef double row_weight_of(double typical) noexcept nogil
