from cgnb._runtime.cursor cimport Cursor

cdef enum:  # the decimal marks
    POINT
    COMMA

cdef bint read_numeral(Cursor text, double* readings) except -1
