# The default guards keep a variance that is too small from deciding the answer. docs/method.md gives the rules.
#
# This module weighs what all the columns show together. loops/guards.pxi has the floors of each class and column.
# A `MomentTable` points to the classes' moments (n_classes, PLANES, width), and each column's overall variance.

cimport numpy as cnp
from libc.math cimport pow, sqrt

from cgnb._runtime cimport loops
from cgnb._runtime.layouts cimport COUNT, PLANES, TOLERANCE, VARIANCE, Constants, Findings, MomentTable, Range
from cgnb._runtime.memory cimport doubles, new_vector

cdef Range SPARSE_COLUMNS = Range(1.5, 3.5)     # Noise seldom looks sparse in this many columns at once.
cdef Range STRENGTH = Range(0.3, 0.5)           # One column with these separations gets 74% and 84% of two classes.
cdef Range OUTVOTING = Range(1.5, 3)            # This much summed separation overrules one constant class.
# Shared smoothing swamps the columns if it takes this much of one's separation, or this share of their sum.
# On breast_cancer, which must give scikit-learn's model, it takes 0.14 and 0.09.
cdef Range COLUMN_LOSS = Range(0.2, 0.3)
cdef Range SUMMED_LOSS = Range(0.12, 0.2)
# Smoothing below these shares of a column's least or overall variance takes under 0.01 of its separation.
cdef double HARMLESS_TO_LEAST = 0.01
cdef double HARMLESS_TO_OVERALL = 1e-5


cdef inline double degree(double x, Range bounds) noexcept nogil:
    """Return 0 up to the low bound and 1 from the high one, with a straight line between them."""
    if not x > bounds.low:
        return 0
    return 1 if x >= bounds.high else (x - bounds.low) / (bounds.high - bounds.low)


cdef double separation(const MomentTable* table, Py_ssize_t j, double smoothing) noexcept nogil:
    """Return how well column j separates the classes: from 0, if they share one mean and one variance, to 1.

    It is 1 - (weighted mean of the classes' deviations)^2 / overall variance, with `smoothing` added to every variance.
    """
    cdef const double* planes
    cdef double total = 0, deviation = 0
    cdef Py_ssize_t k
    for k in range(table.n_classes):
        total += table.moments[k * table.class_stride + COUNT * table.stride + j]
    for k in range(table.n_classes):
        planes = table.moments + k * table.class_stride + j
        deviation += planes[COUNT * table.stride] / total * sqrt(planes[VARIANCE * table.stride] + smoothing)
    return 1 - deviation * deviation / (table.overall[j] + smoothing)


cdef double summed_separation(const MomentTable* table, const double* left_out, double enough) noexcept nogil:
    """Return the columns' summed separation, but stop at `enough`. `left_out` is a share of each column, or NULL."""
    cdef double share, summed = 0
    cdef Py_ssize_t j
    for j in range(table.width):
        if summed >= enough:
            break
        share = 1 if left_out == NULL else 1 - left_out[j]
        if table.overall[j] and share:
            summed += share * separation(table, j, 0)
    return summed


cdef double measure_swamping(const MomentTable* table, const double* least_variances, double shared) noexcept nogil:
    """Return the degree to which adding `shared` to every variance would hide what separates the classes."""
    cdef double loss, largest_loss = 0, summed_loss = 0
    cdef Py_ssize_t j
    for j in range(table.width):
        if table.overall[j] and shared > max(HARMLESS_TO_LEAST * least_variances[j],
                                             HARMLESS_TO_OVERALL * table.overall[j]):
            loss = separation(table, j, 0) - separation(table, j, shared)
            if loss >= COLUMN_LOSS.high:
                return 1
            largest_loss = max(largest_loss, loss)
            summed_loss += loss
    cdef double summed = summed_separation(table, NULL, summed_loss / SUMMED_LOSS.low)
    return max(degree(largest_loss, COLUMN_LOSS), degree(summed_loss / max(summed, TOLERANCE), SUMMED_LOSS))


cdef bint has_flags(const MomentTable* table, double* scratch) noexcept nogil:
    """Return whether any column holds both 0 and 1, and nothing else. `scratch` has room for stride numbers."""
    cdef Py_ssize_t j
    loops.mark_flags(table, scratch)
    for j in range(table.width):
        if scratch[j]:
            return True
    return False


cdef Findings examine_columns(const MomentTable* table, double shared, double* scratch) noexcept nogil:
    """Return the findings.

    `shared` is the smoothing that would be added to every column, or 0 if each has its own. `scratch` has room for 2 x
    stride numbers.
    """
    cdef double* least_variances = scratch
    cdef double* constancies = scratch + table.stride
    cdef Constants constants = loops.find_constants(table, least_variances, constancies)
    cdef Findings findings = Findings(constants.need_floors, degree(constants.sparse_columns, SPARSE_COLUMNS), 0, 0, 0)
    cdef double vetoes = max(constants.vetoes, 1)
    if constants.need_floors:
        findings.strength = degree(summed_separation(table, constancies, STRENGTH.high), STRENGTH)
    if constants.vetoes:
        findings.outvoting = degree(summed_separation(table, constancies, OUTVOTING.high * vetoes) / vetoes, OUTVOTING)
    if shared:
        findings.swamping = measure_swamping(table, least_variances, shared)
    if findings.swamping and not findings.needs_floors:
        findings.needs_floors = has_flags(table, scratch)
    return findings


cdef void scale_smoothing(const MomentTable* table, double amount, double largest, double swamping,
                          double* added) noexcept nogil:
    """Fill `added` with each column's smoothing, which swamping moves from `amount` times the `largest` overall
    variance to `amount` times the column's own.
    """
    cdef Py_ssize_t j
    for j in range(table.width):
        added[j] = amount * table.overall[j]
        if swamping < 1:
            added[j] = pow(added[j], swamping) * pow(amount * largest, 1 - swamping)


def find_flags(cnp.ndarray moments) -> list[bool]:
    """Return for each column whether it holds both 0 and 1, and nothing else.

    `moments` has shape (n_classes, PLANES, n_features).
    """
    cdef Py_ssize_t n_classes = len(moments), width = cnp.PyArray_DIM(moments, 2)
    cdef MomentTable table = MomentTable(n_classes, width, width, PLANES * width,
                                         doubles(moments, n_classes * PLANES * width), NULL, 1)
    cdef cnp.ndarray marks = new_vector(width, cnp.NPY_DOUBLE)
    loops.mark_flags(&table, doubles(marks, width))
    return (marks > 0).tolist()


cpdef double few_rows_shrinkage(double squares, double width, double freedom) noexcept nogil:
    """Return the share by which a correlation matrix is drawn towards the identity when its rows are few.

    `squares` is the sum of its squared entries, `width` its number of columns and `freedom` its degrees of freedom. The
    share is Chen, Wiesel, Eldar and Hero's oracle approximation (2010), faded out from 2 to 2.5 rows a column.
    """
    if width < 2 or squares <= width:
        return 0
    freedom = max(freedom, 1)
    cdef double share = ((1 - 2 / width) * squares + width * width) / ((freedom + 1 - 2 / width) * (squares - width))
    cdef double fading = 5 - 2 * freedom / (width - 1)
    return min(share, 1) * min(fading, 1) if fading > TOLERANCE else 0
