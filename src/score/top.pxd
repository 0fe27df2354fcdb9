# The few largest of many values.

from cgnb._runtime.scorer cimport Scorer


# The places of the largest values, in descending order, and among equals the first.
cdef list largest(const double* values, Py_ssize_t n, Py_ssize_t top)
# A plain row's best classes, as (label, probability). None leaves the row to the Python layer.
cpdef list top_of_row(Scorer scorer, x, Py_ssize_t top)
