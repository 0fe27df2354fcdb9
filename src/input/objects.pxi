# Rows held as Python lists and tuples. Anything unusual is left to the Python layer.

cdef tuple NARROW_FLOATS = tuple([cnp.PyArray_DescrFromType(kind).type for kind in (cnp.NPY_FLOAT32, cnp.NPY_FLOAT16)])


cdef inline bint read_number(PyObject* cell, double* out) except -1:
    """False unless it is a float, an integer that fits one, or None, which gives NaN."""
    if PyFloat_Check(<object>cell):
        out[0] = PyFloat_AS_DOUBLE(<object>cell)
    elif PyLong_Check(<object>cell):
        try:
            out[0] = PyLong_AsDouble(<object>cell)
        except OverflowError:
            return False
    elif <object>cell is None:
        out[0] = NAN
    elif type(<object>cell) in NARROW_FLOATS:
        out[0] = <object>cell
    else:
        return False
    return True


cdef bint read_cells(object row, Py_ssize_t width, double* out) except -1:
    """Read `width` plain numbers, None as NaN. Runs no Python code, so the row cannot change under it."""
    cdef PyObject** cells
    cdef Py_ssize_t j
    if type(row) is not list and type(row) is not tuple:
        return False
    with cython.critical_section(row):
        if PySequence_Fast_GET_SIZE(row) != width:
            return False
        cells = PySequence_Fast_ITEMS(row)
        for j in range(width):
            if not read_number(cells[j], out + j):
                return False
    return True


cdef bint read_row(object row, Py_ssize_t width, double* out) except -1:
    """Read a plain list, tuple or 1-D array of `width` numbers."""
    cdef Column column
    if type(row) is not cnp.ndarray:
        return read_cells(row, width, out)
    if cnp.PyArray_NDIM(row) != 1 or cnp.PyArray_DIM(row, 0) != width or not describe(row, 0, &column):
        return False
    widen(column, 0, width, out)
    return True


def read_lists(list rows not None, Py_ssize_t first, cnp.ndarray out not None) -> int:
    """Fill `out` from rows[first:]. Returns the first row that is not plain, or len(rows)."""
    cdef Py_ssize_t i, n = len(rows), width = cnp.PyArray_DIM(out, 1)
    cdef double* target = doubles(out, n * width)
    for i in range(first, n):
        if not read_row(rows[i], width, target + i * width):
            return i
    return n
