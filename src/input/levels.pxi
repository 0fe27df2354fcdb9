# One row of a mixed table, as a list of Python objects, to the numbers that the terms read.

from libc.math cimport isnan

cdef enum:          # what became of one of the caller's own rows
    UNREAD          # it is left to the Python layer
    KNOWN_ROW
    NOVEL_ROW       # it can be scored, but learning it would add to the model's levels or kinds


@cython.final
cdef class RowCoder:
    """Column j has levels[j], or None if it holds numbers, which may be written as text if it is declared[j]."""

    cdef tuple levels, codes, declared
    cdef bint refuse_unseen

    def __cinit__(self, list levels not None, list declared not None, bint refuse_unseen):
        if len(levels) != len(declared):
            raise ValueError("expected one of each for each column")
        self.levels, self.declared, self.refuse_unseen = tuple(levels), tuple(declared), refuse_unseen
        self.codes = tuple([None if each is None else <dict?>each.codes for each in levels])

    cdef int read(self, row, Py_ssize_t width, double* out) except -1:
        cdef Py_ssize_t j
        cdef int outcome = KNOWN_ROW
        if type(row) is cnp.ndarray and row.ndim == 1 and row.dtype.kind in "biufOU":
            row = row.tolist()
        if type(row) is not list and type(row) is not tuple:
            return UNREAD
        cdef tuple cells = tuple(row)   # a lookup may run Python code, which could change a list
        if not len(cells) == width == len(self.codes):
            return UNREAD
        for j in range(width):
            cell = cells[j]
            if self.codes[j] is None:
                if read_number(<PyObject*>cell, out + j):
                    continue
                code = parse_number(cell) if type(cell) is str and self.declared[j] else None
                if code is None:
                    return UNREAD
            elif cell is None or (type(cell) is float and isnan(PyFloat_AS_DOUBLE(cell))):
                code = None
            else:
                code = self.code_of(cell, j)
                if code is None:
                    if not self.skips(cell, j):
                        return UNREAD
                    outcome = NOVEL_ROW
            read_number(<PyObject*>code, out + j)   # None is a gap
        return outcome

    cdef inline object code_of(self, cell, Py_ssize_t j):
        if type(cell) is str or type(cell) is int:
            return (<dict>self.codes[j]).get(str(cell))
        return self.levels[j].code(cell)

    cdef bint skips(self, cell, Py_ssize_t j) except -1:
        """Whether an unseen cell needs neither an error nor a warning that its type has changed."""
        if self.refuse_unseen or type(cell) not in (str, int, float, bool):
            return False
        return not self.levels[j] or (type(self.levels[j][0]) is str) == (type(cell) is str)
