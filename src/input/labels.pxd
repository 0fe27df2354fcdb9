# Each row's class. Integer labels that lie close together serve as their own keys; `distinct` numbers all others.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint64_t

from cgnb._runtime.memory cimport Owner


# Each row's class number, looked up from its key when it is needed and never stored.
@cython.final
cdef class LabelCodes(Owner):
    cdef readonly Py_ssize_t n_rows, n_classes
    cdef cnp.ndarray keys
    cdef const char* data
    cdef int size
    cdef int32_t* table     # NULL if the low bits are the codes
    cdef uint64_t low_bits

    cdef void read(self, Py_ssize_t first, Py_ssize_t n, int32_t* out) noexcept nogil
