# One row held as Python objects: a list, a tuple, a dict or a sparse row. Anything unusual is left to the Python layer.

cimport cython
cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_Check
from cpython.object cimport PyObject

from cgnb._runtime.tiles cimport Row

cdef enum:          # what became of one of the caller's own rows
    UNREAD          # it is left to the Python layer
    KNOWN_ROW
    NOVEL_ROW       # it can be scored, but learning it would add to the model's categories, kinds or conventions


cdef inline bint read_number(PyObject* cell, double* out) except -1:
    """False unless it is a float, an integer that fits one, or None, which gives NaN."""
    if PyFloat_Check(<object>cell):
        out[0] = PyFloat_AS_DOUBLE(<object>cell)
        return True
    return read_other_number(cell, out)


cdef bint read_other_number(PyObject* cell, double* out) except -1
# Read `width` plain numbers, None as NaN. Runs no Python code, so the row cannot change under it.
cdef bint read_cells(object row, Py_ssize_t width, double* out) except -1
# Read a plain list, tuple or 1-D array of `width` numbers.
cdef bint read_row(object row, Py_ssize_t width, double* out) except -1
# Fill `out` from rows[first:]. Returns the first row that is not plain, or len(rows).
cpdef Py_ssize_t read_lists(list rows, Py_ssize_t first, cnp.ndarray out) except -1
# (columns, values). `places` has each name's column, or is None if the keys are column numbers.
cdef tuple entries_of_dict(mapping, dict places)
# (columns, values), or None unless it is one row of that width in CSR or COO format.
cdef tuple entries_of_matrix(row, Py_ssize_t width)
# Read out.count of them. False unless they are plain numbers in distinct columns.
cdef bint read_entries(tuple entries, Py_ssize_t width, Row* out) except -1
# Make a dense row sparse.
cdef void drop_zeros(Row* row) noexcept nogil
cdef void add_zeros(const Row* sparse, Row* dense) noexcept nogil


# Reads a row of a raw table as its columns' encodings say.
@cython.final
cdef class RowCoder:
    cdef tuple encodings
    cdef tuple readers      # for each column a Spelling, its categories' codes, or None if it is ignored or free text
    cdef bint refuse_unseen

    cdef int read(self, row, Py_ssize_t width, double* out) except -1
