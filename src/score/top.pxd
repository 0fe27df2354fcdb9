# This file declares the functions that find the few largest of many values. They are documented in top.pyx.

from cgnb._runtime.scorer cimport Scorer


cdef list find_largest(const double* values, Py_ssize_t n, Py_ssize_t top)
cpdef list top_of_row(Scorer scorer, x, Py_ssize_t top)
