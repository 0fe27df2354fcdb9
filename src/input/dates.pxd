# This declares the parsers of dates and durations, which dates.pyx documents.

from cgnb._runtime.cursor cimport Cursor

# Three numbers may be a date in any of these orders.
cdef enum:
    DAY_FIRST
    MONTH_FIRST
    YEAR_FIRST

cdef bint read_date(Cursor text, double* readings, bint year_first) except -1
cdef bint has_reading(const double* readings) noexcept
cdef double read_duration(Cursor text) except? -1
cdef double seconds_of_date(date) except? -1
