# Taking rows back out of moments and of sums, while knowing how many digits are left. docs/online.md gives the rules.

cdef extern from *:
    const double DIAGONAL_TOLERANCE "1e-07"  # between a covariance's diagonal and the fine moments
    const double RESIDUE "0x1p-34"  # less than this share of a sum's peak is taken for nothing


cdef bint is_exact(double value, double taken, double peak) noexcept nogil
# NaN unless it is a sound sum. A negative amount is forgotten.
cdef double changed_sum(double value, double amount, double peak, double class_peak, double total) noexcept nogil
