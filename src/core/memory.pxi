# Arrays and scratch space.

cdef extern from "numpy/arrayobject.h":
    object PyArray_Empty(int ndim, cnp.npy_intp* shape, cnp.dtype dtype, int fortran)


cdef inline double* doubles(cnp.ndarray array, Py_ssize_t size) except NULL:
    """The data of a contiguous float64 array of `size` items. No kernel takes a pointer on trust."""
    if array is None or cnp.PyArray_TYPE(array) != cnp.NPY_DOUBLE or not cnp.PyArray_ISCARRAY_RO(array):
        raise TypeError("expected a contiguous float64 array")
    if cnp.PyArray_SIZE(array) != size:
        raise ValueError(f"expected {size} values, got {cnp.PyArray_SIZE(array)}")
    return <double*>cnp.PyArray_DATA(array)


cdef inline cnp.ndarray new_vector(Py_ssize_t size, int kind):
    cdef cnp.npy_intp shape = size
    return cnp.PyArray_EMPTY(1, &shape, kind, 0)


cdef inline cnp.ndarray new_like(cnp.ndarray model, Py_ssize_t size):
    cdef cnp.npy_intp shape = size
    cdef cnp.dtype dtype = model.descr
    Py_INCREF(dtype)  # PyArray_Empty takes this reference
    return PyArray_Empty(1, &shape, dtype, 0)


cdef inline cnp.ndarray new_matrix(Py_ssize_t n_rows, Py_ssize_t n_cols):
    cdef cnp.npy_intp[2] shape = [n_rows, n_cols]
    return cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 0)


cdef inline void* zeroed(Py_ssize_t n_bytes) except NULL:
    """Zeroed memory, with room to start at `on_line`. The caller frees it."""
    cdef void* memory = calloc(n_bytes + LINE, 1)
    if memory == NULL:
        raise MemoryError()
    return memory


cdef inline double* on_line(void* memory) noexcept nogil:
    """The first cache-line boundary in `memory`: a vector that straddles two lines costs two loads."""
    return <double*>(<char*>memory + (LINE - <uintptr_t>memory % LINE) % LINE)
