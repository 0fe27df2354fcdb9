from cgnb._runtime.cursor cimport Cursor

cdef enum:  # the orders in which three numbers may be a date
    DAY_FIRST
    MONTH_FIRST
    YEAR_FIRST

cdef bint read_date(Cursor text, double* readings, bint year_first) except -1
cdef double read_duration(Cursor text) except? -1
cdef double seconds_of_date(date) except? -1
