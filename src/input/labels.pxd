# This declares `LabelCodes`, which gives each row's class number. labels.pyx documents it.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint64_t

from cgnb._runtime.memory cimport Owner


@cython.final
cdef class LabelCodes(Owner):
    cdef readonly Py_ssize_t n_rows, n_classes
    cdef cnp.ndarray keys
    cdef const char* data
    cdef int size  # A key has this many bytes.
    cdef int32_t* table  # This maps a key's low bits to its class. It is NULL if they are the class already.
    cdef uint64_t low_bits  # This mask picks those bits.

    cdef void read(self, Py_ssize_t first, Py_ssize_t n, int32_t* out) noexcept nogil
