# Taking rows back out of moments and of sums, while knowing how many digits are left. docs/online.md gives the rules.

cimport numpy as cnp
from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport NAN, fabs, floor

from cgnb._runtime cimport loops
from cgnb._runtime.layouts cimport ROUNDING_PLANES, OUTLIER_FALL, PLANES, SLACK, TOLERANCE
from cgnb._runtime.memory cimport doubles, new_vector

cdef double SUM_ROUNDING = 2.0 ** -42   # of a sum of many floats, as a share of the most that it has been
cdef double LARGEST_EXACT = 2.0 ** 32   # beyond this a sum may look whole only because its fraction was rounded away
globals().update(TOLERANCE=TOLERANCE, DIAGONAL_TOLERANCE=DIAGONAL_TOLERANCE, OUTLIER_FALL=OUTLIER_FALL,
                 SLACK=SLACK, RESIDUE=RESIDUE, LARGEST_EXACT=LARGEST_EXACT)


def merge_precisely(cnp.ndarray moments, cnp.ndarray rounding, cnp.ndarray more_moments,
                    cnp.ndarray more_rounding) -> None:
    """Merge the second pair into the first, class by class and in place. Nothing is checked."""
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
    return max(value, peak) < LARGEST_EXACT and value == floor(value) and taken == floor(taken)


cdef double sum_less(double value, double taken, double peak, double class_peak, double total) noexcept nogil:
    cdef double left = value - taken, error = SUM_ROUNDING * max(value, peak)
    if taken == 0 or is_exact(value, taken, peak):
        return left
    if fabs(left) <= RESIDUE * max(value, class_peak):
        left, error = 0, error + fabs(left)
    return left if left < 0 or error <= TOLERANCE * (left + max(1e-3 * total, min(0.1 * total, 1))) else NAN


def sums_less(cnp.ndarray values, cnp.ndarray taken, cnp.ndarray peaks, cnp.ndarray class_peaks, double total):
    """`sum_less` for four vectors."""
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
    if not total + change > 0:
        return 1
    if other == typical:
        return typical
    cdef double after = typical * (total / (total + change)) + other * (change / (total + change))
    if change < 0 and whole and min(typical, other) >= 1:  # a weight of 2 may take back two rows of 1
        return max(after, 1)
    return after if 0 < after <= DBL_MAX else typical


cpdef double row_weight_of(double typical) noexcept nogil:
    """Up to 1/4 it is the typical weight, and from 1/2 it is 1."""
    return min(max(typical, 4 * typical * typical, DBL_MIN), 1)
