# Checked access to NumPy arrays' data, and `Owner`, which frees all other memory. memory.pxd describes each function.

cimport numpy as cnp
from cpython.ref cimport Py_INCREF
from libc.float cimport DBL_MAX, DBL_MIN

from cgnb._runtime cimport loops
from cgnb._runtime.tiles cimport LINE, on_line

cdef extern from "numpy/arrayobject.h":
    object PyArray_Empty(int ndim, cnp.npy_intp* shape, cnp.dtype dtype, int fortran)


cdef double* doubles(cnp.ndarray array, Py_ssize_t size) except NULL:
    if array is None or cnp.PyArray_TYPE(array) != cnp.NPY_DOUBLE or not cnp.PyArray_ISCARRAY_RO(array):
        raise TypeError("expected a contiguous float64 array")
    if cnp.PyArray_SIZE(array) != size:
        raise ValueError(f"expected {size} values, got {cnp.PyArray_SIZE(array)}")
    return <double*>cnp.PyArray_DATA(array)


cdef cnp.ndarray new_vector(Py_ssize_t size, int kind):
    cdef cnp.npy_intp shape = size
    return cnp.PyArray_EMPTY(1, &shape, kind, 0)


cdef cnp.ndarray new_like(cnp.ndarray model, Py_ssize_t size):
    cdef cnp.npy_intp shape = size
    cdef cnp.dtype dtype = model.descr
    Py_INCREF(dtype)  # PyArray_Empty steals this reference.
    return PyArray_Empty(1, &shape, dtype, 0)


cdef cnp.ndarray new_matrix(Py_ssize_t n_rows, Py_ssize_t n_cols):
    cdef cnp.npy_intp[2] shape = [n_rows, n_cols]
    return cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 0)


cdef class Owner:
    """An owner keeps a linked list of the buffers that it has allocated, and frees them when it dies."""

    def __dealloc__(self):
        cdef void* buffer
        while self.newest != NULL:
            buffer, self.newest = self.newest, (<void**>self.newest)[0]
            free(buffer)

    cdef void* allocate_zeros(self, Py_ssize_t n_bytes) except NULL:
        cdef void** buffer = <void**>calloc(n_bytes + 2 * LINE, 1)
        if buffer == NULL:
            raise MemoryError()
        buffer[0], self.newest = self.newest, buffer
        return on_line(buffer + 1)

    cdef double* zeros(self, Py_ssize_t n) except NULL:
        return <double*>self.allocate_zeros(8 * n)


cdef const char* key_data(cnp.ndarray keys) except NULL:
    if keys.ndim != 1 or not cnp.PyArray_ISCARRAY_RO(keys):
        raise TypeError("expected a contiguous 1-D array")
    return cnp.PyArray_BYTES(keys)


def all_finite(cnp.ndarray array not None, bint either_sign=True) -> bool:
    """Return numpy.isfinite(array).all(), but a microsecond sooner.

    Unless `either_sign`, a negative value fails too.
    """
    cdef Py_ssize_t size = cnp.PyArray_SIZE(array)
    return loops.all_finite_from(doubles(array, size), size, -DBL_MAX if either_sign else 0)


def all_normal(cnp.ndarray values not None) -> bool:
    """Return whether all the float64 values are positive, finite and not subnormal."""
    return loops.all_finite_from(doubles(values, cnp.PyArray_SIZE(values)), cnp.PyArray_SIZE(values), DBL_MIN)


cdef Py_ssize_t* starts_of(cnp.ndarray sizes, Py_ssize_t n, Owner owner) except NULL:
    cdef const double* size = doubles(sizes, n)
    cdef Py_ssize_t j
    cdef Py_ssize_t* starts = <Py_ssize_t*>owner.allocate_zeros((n + 1) * sizeof(Py_ssize_t))
    for j in range(n):
        starts[j + 1] = starts[j] + (<Py_ssize_t>size[j] if 0 < size[j] < 2.0 ** 31 else 0)
    return starts
