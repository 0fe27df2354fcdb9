# This module takes rows back out of moments and sums. Subtraction cancels digits, so it tracks how many are left, and
# gives NaN in place of a sum that has too few. docs/online.md gives the rules.

cimport numpy as cnp
from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport NAN, fabs, floor, sqrt

from cgnb._runtime cimport loops
from cgnb._runtime.layouts cimport ROUNDING_PLANES, OUTLIER_FALL, PLANES, SLACK, TOLERANCE
from cgnb._runtime.memory cimport doubles, new_vector

# A long sum is taken to be wrong by this share of the most that it has been, which is 1,024 roundings.
cdef double SUM_ROUNDING = 2.0 ** -42
# The sum of the squared weights is taken to be wrong by this share of the most that it has been, which is 64 roundings.
# It only sets the scale of the smoothing, so it has a smaller margin than the counts.
cdef double SQUARES_ROUNDING = 2.0 ** -46
# Beyond this, a sum may look whole only because its fraction was rounded away.
cdef double LARGEST_EXACT = 2.0 ** 32
# Python reads these C constants under the same names.
globals().update(TOLERANCE=TOLERANCE, DIAGONAL_TOLERANCE=DIAGONAL_TOLERANCE, OUTLIER_FALL=OUTLIER_FALL,
                 SLACK=SLACK, RESIDUE=RESIDUE, LARGEST_EXACT=LARGEST_EXACT)


def merge_precisely(cnp.ndarray moments, cnp.ndarray rounding, cnp.ndarray more_moments,
                    cnp.ndarray more_rounding) -> None:
    """Merge the second set of moments into the first, class by class and in place, without checking the result.

    The moments have shape (n_classes, PLANES, n_features). Each `rounding` holds what its moments lost to rounding, and
    has shape (n_classes, ROUNDING_PLANES, n_features).
    """
    cdef Py_ssize_t n_classes = len(moments), width = cnp.PyArray_DIM(moments, 2)
    cdef double* a = doubles(moments, n_classes * PLANES * width)
    cdef double* a_rounding = doubles(rounding, n_classes * ROUNDING_PLANES * width)
    cdef const double* b = doubles(more_moments, n_classes * PLANES * width)
    cdef const double* b_rounding = doubles(more_rounding, n_classes * ROUNDING_PLANES * width)
    for _ in range(n_classes):
        loops.merge_class_precisely(a, a_rounding, b, b_rounding, width)
        a, a_rounding = a + PLANES * width, a_rounding + ROUNDING_PLANES * width
        b, b_rounding = b + PLANES * width, b_rounding + ROUNDING_PLANES * width


cdef bint is_exact(double value, double taken, double peak) noexcept nogil:
    """Return whether `value - taken` has no rounding error, because both are small whole numbers."""
    return max(value, peak) < LARGEST_EXACT and value == floor(value) and taken == floor(taken)


cdef double sum_less(double value, double taken, double peak, double class_peak, double total) noexcept nogil:
    """Return `value - taken`: 0 for a mere residue, negative if too much was taken, and NaN if too few digits are left.

    `peak` is the most that the sum is known to have been, and `class_peak` the most that it may have been. `total` is
    the weight that the whole model keeps. An error of a billionth of that is accepted, and so, in a small model, is an
    error of a millionth of a row.
    """
    cdef double left = value - taken, error = SUM_ROUNDING * max(value, peak)
    if taken == 0 or is_exact(value, taken, peak):
        return left
    if fabs(left) <= RESIDUE * max(value, class_peak):
        left, error = 0, error + fabs(left)
    cdef double accepted_error = TOLERANCE * (left + max(1e-3 * total, min(0.1 * total, 1)))
    return left if left < 0 or error <= accepted_error else NAN


def sums_less(cnp.ndarray values, cnp.ndarray taken, cnp.ndarray peaks, cnp.ndarray class_peaks, double total):
    """Return `sum_less` of each element of four arrays of shape (n,)."""
    cdef Py_ssize_t i, n = len(values)
    cdef const double* value = doubles(values, n)
    cdef const double* less = doubles(taken, n)
    cdef const double* peak = doubles(peaks, n)
    cdef const double* class_peak = doubles(class_peaks, n)
    cdef cnp.ndarray out = new_vector(n, cnp.NPY_DOUBLE)
    cdef double* left = doubles(out, n)
    for i in range(n):
        left[i] = sum_less(value[i], less[i], peak[i], class_peak[i], total)
    return out


cpdef double typical_after(double typical, double total, double other, double change, bint whole) noexcept nogil:
    """Return the typical weight of a set of rows after others join or leave it.

    The rows weigh `total`, and their typical weight is `typical`. The others weigh `change`, which is negative if they
    leave, and their typical weight is `other`. `whole` says that the weights left are whole numbers.
    """
    if not total + change > 0:
        return 1
    if other == typical:
        return typical
    cdef double after = typical * (total / (total + change)) + other * (change / (total + change))
    if change < 0 and whole and min(typical, other) >= 1:  # A weight of 2 may take back two rows of 1.
        return max(after, 1)
    return after if 0 < after <= DBL_MAX else typical


cpdef double norm_of(double typical, double total) noexcept nogil:
    """Return the root of the sum of the squared weights, which unlike that sum can neither overflow nor underflow."""
    return sqrt(typical) * sqrt(total)


cpdef bint loses_typical(double typical, double other, double taken, double left, double peak_norm) noexcept nogil:
    """Return whether forgetting some rows would leave too few digits in the weight that counts as one row.

    The rows weigh `taken` and leave `left`. The typical weight is `typical` before, and `other` among those rows.
    `peak_norm` is the most that `norm_of` has been.
    """
    if other == typical or not left > 0:
        return False
    cdef double after = typical + (typical - other) * (taken / left)
    cdef double error = SQUARES_ROUNDING * (peak_norm / left) * peak_norm
    return not (error <= TOLERANCE * fabs(after) or row_weight_of(max(after - error, 0)) == 1)


cpdef double row_weight_of(double typical) noexcept nogil:
    """Return the weight that counts as one row: 1, unless the typical weight is too small to be a frequency.

    It equals a typical weight of up to 1/4, and rises from there to reach 1 at a typical weight of 1/2.
    """
    return min(max(typical, 4 * typical * typical, DBL_MIN), 1)
