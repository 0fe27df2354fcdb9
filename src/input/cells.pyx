# This module reads one row that is held as Python objects: a list, a tuple, a dict or a sparse row.
#
# It is the fast path of the methods that take a single row. A function returns False or None for anything unusual, and
# the Python layer then converts the row or explains what is wrong with it.

cimport cython
cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsDouble, PyLong_Check
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from libc.math cimport NAN, floor, isnan
from libc.stdint cimport int32_t
from libc.string cimport memset

from cgnb._runtime cimport loops
from cgnb._runtime.memory cimport doubles
from cgnb._runtime.rows cimport describe
from cgnb._runtime.spellings cimport Spelling
from cgnb._runtime.tiles cimport Column, Row

cdef tuple NARROW_FLOATS = tuple([cnp.PyArray_DescrFromType(kind).type for kind in (cnp.NPY_FLOAT32, cnp.NPY_FLOAT16)])


cdef bint read_other_number(PyObject* cell, double* out) except -1:
    """Do what `read_number` does, for a cell that is not a Python float."""
    if PyLong_Check(<object>cell):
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
    """Write a list or tuple of `width` plain numbers to `out`, with NaN for None, and return whether it was one.

    No Python code runs meanwhile, so the row cannot change.
    """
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
    """Write a list, tuple or 1-D array of `width` plain numbers to `out`, and return whether it was one."""
    cdef Column column
    if type(row) is not cnp.ndarray:
        return read_cells(row, width, out)
    if cnp.PyArray_NDIM(row) != 1 or cnp.PyArray_DIM(row, 0) != width or not describe(row, 0, &column):
        return False
    loops.widen(column, 0, width, out)
    return True


cpdef Py_ssize_t read_lists(list rows, Py_ssize_t first, cnp.ndarray out) except -1:
    """Fill `out`, of shape (len(rows), width), from row `first` on.

    Return the first row that is not plain, or len(rows).
    """
    cdef Py_ssize_t i, n = len(rows), width = out.shape[1] if out is not None else 0
    cdef double* target = doubles(out, n * width)
    for i in range(first, n):
        if not read_row(rows[i], width, target + i * width):
            return i
    return n


# These functions read a row that is given as its entries: a dict whose absent keys are zeros, or a SciPy sparse row.


cdef inline object plain_integer(cell):
    """Return a NumPy integer as a Python int, and any other cell as it is."""
    return int(cell) if isinstance(cell, cnp.integer) and cell.dtype.kind != "m" else cell


cdef tuple entries_of_dict(mapping, dict places):
    """Return a dict's columns and values, as two lists.

    `places` maps each name to its column, or is None if the keys are column numbers.
    """
    cdef dict row = dict(mapping)  # Another thread may change the caller's dict.
    cdef list columns = [], cells = []
    for name, cell in row.items():
        column = plain_integer(name) if places is None else places.get(name)
        if column is not None or places is None:  # An unknown word is skipped.
            columns.append(column)
            cells.append(plain_integer(cell))
    return columns, cells


cdef tuple entries_of_matrix(row, Py_ssize_t width):
    """Return a sparse row's columns and values, or None unless it is one CSR or COO row of that width."""
    layout = getattr(row, "format", None)
    if type(layout) is not str or layout not in ("csr", "coo") or row.shape not in ((1, width), (width,)):
        return None
    if layout == "csr" and row.indptr.tolist() != [0, len(row.data)]:
        return None
    return row.indices if layout == "csr" else row.col, row.data


cdef bint read_entries(tuple entries, Py_ssize_t width, Row* out) except -1:
    """Write `out.count` columns and values to `out`. Return whether they are plain numbers in distinct columns."""
    cdef Py_ssize_t e
    cdef bint ascending = True
    if not read_row(entries[0], out.count, out.values):
        return False
    for e in range(out.count):
        if not 0 <= out.values[e] < width or out.values[e] != floor(out.values[e]):
            return False
        out.columns[e] = <int32_t>out.values[e]
        ascending &= e == 0 or out.columns[e] > out.columns[e - 1]
    if not ascending and type(entries[0]) is not list and len(set(entries[0].tolist())) < out.count:
        return False
    return read_row(entries[1], out.count, out.values)


cdef void drop_zeros(Row* row) noexcept nogil:
    """Make a dense row sparse."""
    cdef Py_ssize_t j, count = 0
    for j in range(row.count):
        row.values[count], row.columns[count] = row.values[j], <int32_t>j
        count += row.values[j] != 0
    row.count = count


cdef void add_zeros(const Row* sparse, Row* dense) noexcept nogil:
    """Write a sparse row out in full, as `dense.count` values."""
    cdef Py_ssize_t e
    memset(dense.values, 0, 8 * dense.count)
    for e in range(sparse.count):
        dense.values[sparse.columns[e]] = sparse.values[e]


cdef object reader_for(encoding):
    """Return what reads a column's cells: a dict of category codes, a Spelling, or None if they are not read here."""
    if encoding.reads == "categories":
        return <dict?>encoding.categories.codes
    if encoding.reads in ("nothing", "words"):
        return None
    return <Spelling?>encoding.spelling


@cython.final
cdef class RowCoder:
    """This converts one row of a raw table to the numbers that the terms read, as its columns' encodings say.

    With `refuse_unseen`, a category that was not seen in training is an error.
    """

    def __cinit__(self, tuple encodings not None, bint refuse_unseen):
        self.encodings, self.refuse_unseen = encodings, refuse_unseen
        self.readers = tuple([reader_for(encoding) for encoding in encodings])

    cdef int read(self, row, Py_ssize_t width, double* out) except -1:
        """Write the row's `width` numbers to `out`, and return UNREAD, KNOWN_ROW or NOVEL_ROW."""
        cdef Py_ssize_t j
        cdef int outcome = KNOWN_ROW
        if type(row) is cnp.ndarray and row.ndim == 1 and row.dtype.kind in "biufOU":
            row = row.tolist()
        if type(row) is not list and type(row) is not tuple:
            return UNREAD
        cdef tuple cells = tuple(row)  # A lookup may run Python code, which could change a list.
        if not len(cells) == width == len(self.readers):
            return UNREAD
        for j in range(width):
            cell, reader = cells[j], self.readers[j]
            if reader is None:
                out[j] = 0
            elif cell is None or (type(cell) is float and isnan(PyFloat_AS_DOUBLE(cell))):
                out[j] = NAN
            elif type(reader) is not dict:
                if (<Spelling>reader).dates or not read_number(<PyObject*>cell, out + j):
                    if not (<Spelling>reader).read(cell, out + j):
                        return UNREAD
                    if isinstance(cell, str) and (<Spelling>reader).would_decide(cell):
                        outcome = NOVEL_ROW
            elif (type(cell) is str or type(cell) is int) and (code := (<dict>reader).get(str(cell))) is not None:
                out[j] = code
            elif (found := self.encodings[j].find_in_row(cell, self.refuse_unseen)) is None:
                return UNREAD
            else:
                out[j], novel = found
                outcome = NOVEL_ROW if novel else outcome
        return outcome
