# This declares `Spelling`, which reads a raw table's cell as a number. spellings.pyx documents it.

cimport cython

from cgnb._runtime.cursor cimport Cursor

cdef enum:
    CONVENTIONS = 3  # Dates have three orders, and numbers have two decimal marks.
    UNDECIDED = -1  # The column's convention is not known yet.

# These are the possible meanings of one text.
cdef struct Readings:
    double[CONVENTIONS] values  # This is its value under each convention, or NaN where it has none.
    double alone  # This is its value if no convention is known, or NaN if that is ambiguous.
    double has_dashes  # This is 1 for a date such as 01-04-24, and otherwise 0.


cdef Cursor cursor_on(str text) noexcept
cdef object seconds_of(times)


@cython.final
cdef class Spelling:
    cdef bint dates, flags
    cdef int convention
    cdef bint orders_names
    cdef bytes prefix, suffix  # These are the unit's text before and after a number, in UTF-8.

    cdef Cursor strip_unit(self, Cursor text) noexcept
    cdef Readings readings_of(self, Cursor text) except *
    cdef bint depends_on_convention(self, const Readings* found) noexcept
    cdef bint would_decide(self, text) except -1
    cdef bint read_text(self, Cursor text, double* out) except -1
    cdef bint read(self, cell, double* out) except -1
