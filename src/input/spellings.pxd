cimport cython

from cgnb._runtime.cursor cimport Cursor

cdef enum:
    CONVENTIONS = 3     # at most
    UNDECIDED = -1

cdef struct Readings:
    double[CONVENTIONS] values  # under each convention; NaN where it has none
    double alone                # where no convention is known; NaN if that is ambiguous
    double has_dashes           # 1 for a date such as 01-04-24, and otherwise 0


# It lasts as long as the text.
cdef Cursor cursor_on(str text) noexcept
# From an array or a scalar of NumPy's dates or durations to seconds, with NaN for NaT.
cdef object seconds_of(times)


@cython.final
cdef class Spelling:
    cdef bint dates, flags
    cdef int convention
    cdef bint orders_names
    cdef bytes prefix, suffix   # The unit, in UTF-8.

    cdef Cursor without_unit(self, Cursor text) noexcept
    cdef Readings readings_of(self, Cursor text) except *
    cdef bint depends_on_convention(self, const Readings* found) noexcept
    # Whether learning the text could tell a convention that is not known yet.
    cdef bint would_decide(self, text) except -1
    # False unless it has one reading, or stands for a missing value, which gives NaN.
    cdef bint read_text(self, Cursor text, double* out) except -1
    # Text, a date or a duration. False for any other cell.
    cdef bint read(self, cell, double* out) except -1
