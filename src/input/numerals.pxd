# This declares the parser of numbers, which numerals.pyx documents.

from cgnb._runtime.cursor cimport Cursor

# A number's decimal mark is one of these.
cdef enum:
    POINT
    COMMA

cdef bint read_numeral(Cursor text, double* readings) except -1
