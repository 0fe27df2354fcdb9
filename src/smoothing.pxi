# From moments to the means and variances that are scored. Compiled, because a stream does it after every row.

cpdef enum Rule:
    ADD_LARGEST = 0
    ADD_OWN = 1
    ADD_ABSOLUTE = 2
    FLOOR = 3


cdef inline double class_variance(Cell cell, double ddof) noexcept nogil:
    if ddof == 0:
        return cell.variance
    return cell.variance * (cell.count / (cell.count - ddof)) if cell.count > ddof else 0


cdef Cell overall_cell(const double* cells, Py_ssize_t n_classes, Py_ssize_t width) noexcept nogil:
    """One feature's moments over all classes: two passes, about the heaviest class's mean."""
    cdef Py_ssize_t k
    cdef Cell cell, top = get_cell(cells, width)
    cdef double count = 0, offset = 0, variance = 0, delta
    for k in range(n_classes):
        cell = get_cell(cells + k * PLANES * width, width)
        count += cell.count
        if cell.count > top.count:
            top = cell
    if count == 0:
        return Cell(0, 0, 0, 0)
    for k in range(n_classes):
        cell = get_cell(cells + k * PLANES * width, width)
        if cell.count:
            offset += cell.count / count * ((cell.mean - top.mean) + (cell.rest - top.rest))
    for k in range(n_classes):
        cell = get_cell(cells + k * PLANES * width, width)
        if cell.count:
            delta = (cell.mean - top.mean) + (cell.rest - top.rest) - offset
            variance += cell.count / count * cell.variance + cell.count / count * delta * delta
    return cell_around(count, top.mean, top.rest + offset, variance)


cdef double pooled_variance(const double* cells, Py_ssize_t n_classes, Py_ssize_t width, double ddof) noexcept nogil:
    cdef Py_ssize_t k
    cdef double freedom = 0, variance = 0
    for k in range(n_classes):
        freedom += max(0.0, cells[(k * PLANES + COUNT) * width] - ddof)
    for k in range(n_classes if freedom else 0):
        variance += cells[(k * PLANES + COUNT) * width] / freedom * cells[(k * PLANES + VARIANCE) * width]
    return variance


def smooth(cnp.ndarray weight, cnp.ndarray cells, amount, Rule rule, double pooling, double ddof) -> tuple:
    """(means, variances, epsilon for each feature). `amount` is a float, or an array with one for each feature.

    A class that never saw a feature takes its overall moments. A feature that none saw has variance 0.
    """
    cdef Py_ssize_t k, j, n_classes = len(weight), width = cnp.PyArray_DIM(cells, 2)
    cdef const double* weights = doubles(weight, n_classes)
    cdef const double* source = doubles(cells, n_classes * PLANES * width)
    cdef const double* amounts = NULL if type(amount) is float else doubles(amount, width)
    cdef double largest = 0, pooled = 0, variance, same = amount if amounts == NULL else 0
    cdef cnp.ndarray means = new_matrix(n_classes, width), variances = new_matrix(n_classes, width)
    cdef cnp.ndarray epsilon = new_vector(width, cnp.NPY_DOUBLE)
    cdef double* out_mean = doubles(means, n_classes * width)
    cdef double* out_variance = doubles(variances, n_classes * width)
    cdef double* added = doubles(epsilon, width)
    cdef Cell cell
    cdef Cell* overall = <Cell*>zeroed(width * sizeof(Cell))
    for j in range(width):
        overall[j] = overall_cell(source + j, n_classes, width)
        if not overall[j].variance <= largest:
            largest = overall[j].variance if isfinite(overall[j].variance) else INFINITY
    for j in range(width):
        added[j] = same if amounts == NULL else amounts[j]
        if added[j] and rule == ADD_LARGEST:
            added[j] *= largest
        elif added[j] and rule == ADD_OWN:
            added[j] *= overall[j].variance
        if pooling:
            pooled = pooled_variance(source + j, n_classes, width, ddof)
        for k in range(n_classes):
            cell = get_cell(source + k * PLANES * width + j, width)
            variance = class_variance(cell, ddof)
            if cell.count == 0:
                cell = overall[j] if weights[k] else Cell(0, 0, 0, 0)
                variance = cell.variance
            if pooling:
                variance = (1 - pooling) * variance + pooling * pooled
            out_mean[k * width + j] = cell.mean
            variance = max(variance, added[j]) if rule == FLOOR else variance + added[j]
            out_variance[k * width + j] = variance if overall[j].count else 0
    free(overall)
    return means, variances, epsilon
