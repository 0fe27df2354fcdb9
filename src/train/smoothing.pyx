# This module turns moments into the means and variances that are scored, by applying the guards, the pooling and the
# variance smoothing. It is compiled because a stream does that after every row.

cimport numpy as cnp
from libc.math cimport INFINITY, isfinite

from cgnb._runtime cimport loops
from cgnb._runtime.guards cimport examine_columns, scale_smoothing
from cgnb._runtime.layouts cimport PLANES, VARIANCE, Findings, MomentTable
from cgnb._runtime.loops cimport ADD_LARGEST, ADD_OWN, Rule
from cgnb._runtime.memory cimport Owner, doubles, new_matrix, new_vector


def smooth(cnp.ndarray weight, cnp.ndarray moments, smoothing, Rule rule, double row_weight) -> tuple:
    """Return the means and variances, of shape (n_classes, n_features), and each feature's epsilon.

    `weight` has shape (n_classes,), and `moments` has shape (n_classes, PLANES, n_features). `smoothing` is a
    `Smoothing` record, whose `amount` is a float or has one for each feature, and `rule` is the code of its rule.
    `row_weight` is the weight that counts as one row.

    A class that never saw a feature takes its overall moments. A feature that no class saw has variance 0.
    """
    amount = smoothing.amount
    if type(amount) is not float:
        amount = cnp.PyArray_FROM_OTF(amount, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_IN_ARRAY)
    cdef double pooling = smoothing.pooling, ddof = smoothing.ddof * row_weight
    cdef Py_ssize_t k, j, n_classes = len(weight), width = cnp.PyArray_DIM(moments, 2)
    cdef const double* weights = doubles(weight, n_classes)
    cdef const double* source = doubles(moments, n_classes * PLANES * width)
    cdef const double* amounts = NULL if type(amount) is float else doubles(amount, width)
    cdef double largest = 0, common_amount = amount if amounts == NULL else 0
    cdef cnp.ndarray means = new_matrix(n_classes, width), variances = new_matrix(n_classes, width)
    cdef cnp.ndarray epsilon = new_vector(width, cnp.NPY_DOUBLE)
    cdef double* out_mean = doubles(means, n_classes * width)
    cdef double* out_variance = doubles(variances, n_classes * width)
    cdef double* added = doubles(epsilon, width)
    cdef Owner memory = Owner()
    cdef double* overall = memory.zeros((PLANES + 3) * width)    # The pooled variances and the scratch follow.
    cdef double* scratch = overall + (PLANES + 1) * width
    cdef double* floors = NULL
    cdef MomentTable table = MomentTable(n_classes=n_classes, width=width, stride=width, class_stride=PLANES * width,
                                         moments=source, overall=overall + VARIANCE * width, row_weight=row_weight)
    cdef Findings findings = Findings(False, 0, 0, 0, 0)
    for k in range(n_classes):
        loops.merge_class(overall, width, source + k * PLANES * width, width, width)
    for j in range(width):
        if not overall[VARIANCE * width + j] <= largest:
            largest = overall[VARIANCE * width + j] if isfinite(overall[VARIANCE * width + j]) else INFINITY
    if smoothing.guarded:
        findings = examine_columns(&table, common_amount * largest if rule == ADD_LARGEST else 0, scratch)
    if findings.needs_floors:
        floors = memory.zeros(n_classes * width)
        loops.guard_variances(&table, &findings, floors)
    for j in range(width):
        added[j] = common_amount if amounts == NULL else amounts[j]
        if added[j] and (rule == ADD_LARGEST or rule == ADD_OWN):
            added[j] *= largest if rule == ADD_LARGEST else overall[VARIANCE * width + j]
    if findings.swamping:
        scale_smoothing(&table, common_amount, largest, findings.swamping, added)
    if pooling:
        loops.pool_variances(source, n_classes, width, ddof, overall + PLANES * width)
    for k in range(n_classes):
        loops.smooth_class(source + k * PLANES * width, weights[k] != 0, overall,
                           floors + k * width if floors != NULL else NULL, added, width, rule, pooling, ddof,
                           out_mean + k * width, out_variance + k * width)
    return means, variances, epsilon
