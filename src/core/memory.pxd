# Checked access to NumPy arrays' data, and `Owner`, the one type that allocates and frees other memory.

cimport numpy as cnp
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy

cdef extern from "Python.h" nogil:
    # These are the C library's functions, except that tracemalloc sees them. So do the tests of leaks and of limits.
    void* malloc "PyMem_RawMalloc" (size_t size)
    void* calloc "PyMem_RawCalloc" (size_t count, size_t size)
    void* realloc "PyMem_RawRealloc" (void* memory, size_t size)
    void free "PyMem_RawFree" (void* memory)


# Return the data of a contiguous float64 array of `size` items, and raise an error for any other array.
cdef double* doubles(cnp.ndarray array, Py_ssize_t size) except NULL
# These return uninitialised arrays: of a NumPy type number, of another array's dtype, and of float64.
cdef cnp.ndarray new_vector(Py_ssize_t size, int kind)
cdef cnp.ndarray new_like(cnp.ndarray model, Py_ssize_t size)
cdef cnp.ndarray new_matrix(Py_ssize_t n_rows, Py_ssize_t n_cols)


# An owner frees its buffers when it dies. Every class that needs memory of its own derives from it.
cdef class Owner:
    cdef void* newest   # Each buffer starts with the address of the one before.

    # These return a new buffer of zeros. It starts on a cache line, and a vector may be read past its end.
    cdef void* allocate_zeros(self, Py_ssize_t n_bytes) except NULL
    cdef double* zeros(self, Py_ssize_t n) except NULL


# Return the data of a contiguous 1-D array of any dtype, and raise an error for any other array.
cdef const char* key_data(cnp.ndarray keys) except NULL


cdef inline int64_t load_integer(const char* at, Py_ssize_t size, bint signed_) noexcept nogil:
    """Return the integer of `size` bytes at that address.

    It is copied, since Arrow does not promise aligned buffers.
    """
    cdef int16_t short_
    cdef int32_t medium
    cdef int64_t long_
    if size == 8:
        memcpy(&long_, at, 8)
        return long_
    if size == 4:
        memcpy(&medium, at, 4)
        return <int64_t>medium if signed_ else <int64_t><uint32_t>medium
    if size == 2:
        memcpy(&short_, at, 2)
        return <int64_t>short_ if signed_ else <int64_t><uint16_t>short_
    return <int64_t><int8_t>at[0] if signed_ else <int64_t><uint8_t>at[0]


# Return the bounds (n + 1,) of consecutive runs with the float64 `sizes` (n,). An impossible size counts as 0.
cdef Py_ssize_t* starts_of(cnp.ndarray sizes, Py_ssize_t n, Owner owner) except NULL
