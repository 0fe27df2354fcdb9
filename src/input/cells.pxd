# This declares the functions that read one row of Python objects, which cells.pyx documents.

cimport cython
cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_Check
from cpython.object cimport PyObject

from cgnb._runtime.tiles cimport Row

# `RowCoder.read` returns one of these outcomes.
cdef enum:
    UNREAD  # The row is unusual, and is left to the Python layer.
    KNOWN_ROW  # The row holds nothing that is new to the model.
    NOVEL_ROW  # The row can be scored, but learning it would add to the model's categories, kinds or conventions.


cdef inline bint read_number(PyObject* cell, double* out) except -1:
    """Write the cell to `out` and return True, if it is a float, an integer that fits one, or None (as NaN)."""
    if PyFloat_Check(<object>cell):
        out[0] = PyFloat_AS_DOUBLE(<object>cell)
        return True
    return read_other_number(cell, out)


cdef bint read_other_number(PyObject* cell, double* out) except -1
cdef bint read_cells(object row, Py_ssize_t width, double* out) except -1
cdef bint read_row(object row, Py_ssize_t width, double* out) except -1
cpdef Py_ssize_t read_lists(list rows, Py_ssize_t first, cnp.ndarray out) except -1
cdef tuple entries_of_dict(mapping, dict places)
cdef tuple entries_of_matrix(row, Py_ssize_t width)
cdef bint read_entries(tuple entries, Py_ssize_t width, Row* out) except -1
cdef void drop_zeros(Row* row) noexcept nogil
cdef void add_zeros(const Row* sparse, Row* dense) noexcept nogil


@cython.final
cdef class RowCoder:
    cdef tuple encodings
    # Each column has a Spelling, a dict of its categories' codes, or None if it is ignored or free text.
    cdef tuple readers
    cdef bint refuse_unseen

    cdef int read(self, row, Py_ssize_t width, double* out) except -1
