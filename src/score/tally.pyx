# What a report counts of each row's probabilities beside its true class.

cimport numpy as cnp
from libc.stdint cimport int32_t

from cgnb._runtime.memory cimport doubles, key_data, new_matrix, new_vector


def tally(cnp.ndarray proba not None, cnp.ndarray truth not None, cnp.ndarray confusion not None,
          cnp.ndarray calibration not None):
    """Add to the counts of true x predicted classes, and to each bin's rows, probabilities and hits.

    A true class beyond the model's has probability 0. Returns each row's probability of its true class, and the
    probabilities as classes x rows, with the true class's negated. Of two classes only the second is given and binned.
    """
    cdef Py_ssize_t i, k, winner, judged, n_rows = len(truth), n_classes = proba.size // n_rows
    cdef Py_ssize_t n_labels = len(confusion), n_bins = len(calibration), first = n_classes == 2
    if truth.dtype != "int32" or truth.min() < 0 or truth.max() >= n_labels:
        raise ValueError("expected class numbers")
    cdef const int32_t* labels = <const int32_t*>key_data(truth)
    cdef const double* row = doubles(proba, n_rows * n_classes)
    cdef double* counts = doubles(confusion, n_labels * n_classes)
    cdef double* bins = doubles(calibration, 3 * n_bins)
    cdef cnp.ndarray of_truth = new_vector(n_rows, cnp.NPY_DOUBLE), signed_ = new_matrix(n_classes - first, n_rows)
    cdef double* of_label = doubles(of_truth, n_rows)
    cdef double* turned = doubles(signed_, signed_.size)
    cdef double* sums
    cdef double best
    with nogil:
        for i in range(n_rows):
            winner, best = 0, row[0]
            for k in range(1, n_classes):
                winner += (k - winner) * (row[k] > best)  # a branch would often be mispredicted
                best = max(best, row[k])
            for k in range(first, n_classes):
                turned[(k - first) * n_rows + i] = row[k] * (1 - 2 * (k == labels[i]))
            of_label[i] = row[labels[i]] if labels[i] < n_classes else 0
            counts[labels[i] * n_classes + winner] += 1
            judged = 1 if first else winner
            sums = bins + 3 * min(<size_t><Py_ssize_t>(row[judged] * n_bins), <size_t>n_bins - 1)
            sums[0], sums[1], sums[2] = sums[0] + 1, sums[1] + row[judged], sums[2] + (judged == labels[i])
            row += n_classes
    return of_truth, signed_
