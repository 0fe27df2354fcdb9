# This module reads one cell of a raw table as a number, whether it came as text, a date or a duration.
#
# A convention is a column's way of writing: a decimal point or a comma, or the day, month or year first. A text may
# have a different value, called a reading, under each. A `Spelling` holds a column's convention and its unit.

cimport cython
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.math cimport NAN, isnan
from libc.stdint cimport uint8_t
from libc.string cimport memcmp

import datetime
import re

import numpy as np

from cgnb._runtime.cursor cimport Cursor, ends, take_spaces, take_word, width_here
from cgnb._runtime.dates cimport (DAY_FIRST, MONTH_FIRST, YEAR_FIRST, has_reading, read_date, read_duration,
                                  seconds_of_date)
from cgnb._runtime.numerals cimport COMMA, POINT, read_numeral

# These texts stand for a missing value. They are those of pandas.read_csv, and the question mark.
MARKERS = frozenset([
    "", "?", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN", "<NA>", "N/A", "NA",
    "NULL", "NaN", "None", "n/a", "nan", "null",
])
# Among numbers and dates, so do dashes, a spreadsheet's errors, and the \N that databases dump for a null.
cdef object PLACEHOLDER = re.compile(r"[-\u2010-\u2015\u2212]+|#\S+[!?]|#+|Err:\d+|\\N")
TRUTHS = dict.fromkeys(["true", "t", "yes", "y"], True) | dict.fromkeys(["false", "f", "no", "n"], False)
cdef dict TRUTH_BYTES = {word.encode(): truth for word, truth in TRUTHS.items()}


cpdef bint is_placeholder(str text) except -1:
    """Return whether the text stands for a missing value among numbers or dates."""
    text = str.strip(text)
    if text in MARKERS:
        return True
    return (text[0] == "E" or not text[0].isalnum()) and PLACEHOLDER.fullmatch(text) is not None


cpdef bint is_period(cell) except -1:
    """Return whether the cell is a pandas Period, which is read as the instant at which it starts."""
    return hasattr(cell, "to_timestamp") and hasattr(cell, "ordinal")


cdef Cursor cursor_on(str text) noexcept:
    """Return a cursor on the text, which is valid for as long as the text lives.

    A text with a lone surrogate has no UTF-8 form. It is no number either, so "!" stands in for it.
    """
    cdef Py_ssize_t length = 1
    cdef const char* start = "!"
    try:
        start = PyUnicode_AsUTF8AndSize(text, &length)
    except UnicodeEncodeError:
        length = 1
    return Cursor(<const uint8_t*>start, <const uint8_t*>start + length)


cdef object seconds_of(times):
    """Return an array or a scalar of NumPy's dates or durations as seconds, with NaN for NaT."""
    if times.dtype.kind == "M":
        times = times.astype("M8[s]") - np.datetime64(0, "s")
    elif np.datetime_data(times.dtype)[0] in "YM":
        times = times.astype("m8[s]")
    return times / np.timedelta64(1, "s")


@cython.final
cdef class Spelling:
    """A Spelling reads a column's cells as "numbers", "flags" (numbers, and words for true and false) or "dates".

    `unit` is the text before and after a number, which is dropped. `orders_names` says whether the year comes first
    beside a month's name too, if that is the convention.
    """

    def __cinit__(self, str reads, int convention=UNDECIDED, tuple unit=("", ""), bint orders_names=True):
        if reads not in ("numbers", "flags", "dates") or not UNDECIDED <= convention < CONVENTIONS:
            raise ValueError("no such spelling")
        self.dates, self.flags, self.convention = reads == "dates", reads == "flags", convention
        self.prefix, self.suffix = [text.encode("utf-8", "replace") for text in unit]
        self.orders_names = orders_names

    cdef Cursor strip_unit(self, Cursor text) noexcept:
        """Return the text within the unit, or all of it if it lacks the unit. "1 year" has the unit "years"."""
        cdef Py_ssize_t before = len(self.prefix), after = len(self.suffix)
        cdef const char* suffix = self.suffix
        cdef Cursor inner = text
        take_spaces(&inner)
        cdef Cursor rest = inner
        while not ends(&rest):
            rest.at += width_here(&rest)
            inner.end = rest.at
        if inner.end - inner.at < before + after:
            return text
        if after > 2 and suffix[after - 1] == c"s" and inner.end[-1] != c"s":
            after -= 1
        if memcmp(inner.at, <const char*>self.prefix, before) or memcmp(inner.end - after, suffix, after):
            return text
        return Cursor(inner.at + before, inner.end - after)

    cdef Readings readings_of(self, Cursor text) except *:
        """Return what the text means under each convention, and what it means if none is known."""
        cdef Readings found
        cdef double* values = found.values
        cdef int first = DAY_FIRST if self.dates else POINT, second = MONTH_FIRST if self.dates else COMMA
        cdef bint prefers_first = False
        values[YEAR_FIRST], found.has_dashes = NAN, 0
        if self.dates:
            found.has_dashes = read_date(text, values, self.orders_names and self.convention == YEAR_FIRST)
        elif self.prefix or self.suffix:
            prefers_first = read_numeral(self.strip_unit(text), values)
        else:
            prefers_first = read_numeral(text, values)
            if isnan(values[POINT]) and isnan(values[COMMA]):
                values[POINT] = values[COMMA] = read_truth(text) if self.flags else read_duration(text)
        if isnan(values[first]):
            found.alone = values[YEAR_FIRST] if isnan(values[second]) else values[second]
        else:
            found.alone = values[first] if prefers_first or not abs(values[first] - values[second]) > 0 else NAN
        return found

    cdef bint depends_on_convention(self, const Readings* found) noexcept:
        """Return whether the readings differ between conventions."""
        cdef int other
        for other in range(1, CONVENTIONS if self.dates else COMMA + 1):
            if found.values[other] != found.values[0] and not (isnan(found.values[other]) and isnan(found.values[0])):
                return True
        return False

    cdef bint would_decide(self, text) except -1:
        """Return whether learning the text could reveal a convention that is not known yet."""
        if self.convention != UNDECIDED or self.flags:
            return False
        cdef Readings found = self.readings_of(cursor_on(<str>text))
        return self.depends_on_convention(&found)

    cdef bint read_text(self, Cursor text, double* out) except -1:
        """Write the text's value to `out`, with NaN for a missing value.

        Return False unless it has just one reading.
        """
        cdef Readings found = self.readings_of(text)
        out[0] = found.alone if self.convention == UNDECIDED else found.values[self.convention]
        if not isnan(out[0]) or text.at == text.end:
            return True
        return is_placeholder((<const char*>text.at)[:text.end - text.at].decode("utf-8", "replace"))

    cdef bint read(self, cell, double* out) except -1:
        """Write the value of a text, a date or a duration to `out`. Return False if the cell cannot be read."""
        if isinstance(cell, str):
            return self.read_text(cursor_on(<str>cell), out)
        if isinstance(cell, (bytes, bytearray)):
            return self.read(cell.decode("utf-8", "replace"), out)
        if isinstance(cell, np.datetime64 if self.dates else np.timedelta64):
            out[0] = seconds_of(cell)
        elif self.dates and isinstance(cell, datetime.date):
            out[0] = seconds_of_date(cell) if cell == cell else NAN  # pandas' NaT counts as a date.
        elif self.dates and is_period(cell):
            out[0] = seconds_of_date(cell.to_timestamp())
        elif not self.dates and isinstance(cell, datetime.timedelta):
            out[0] = cell.total_seconds()
        elif not self.dates and isinstance(cell, datetime.time):
            out[0] = (1e6 * (3600 * cell.hour + 60 * cell.minute + cell.second) + cell.microsecond) / 1e6
        else:
            return False
        return True

    def value(self, cell) -> float | None:
        """Return the value of a cell that is not a plain number, or None if it cannot be read."""
        cdef double x
        return x if self.read(cell, &x) else None

    def readings(self, str text not None) -> list:
        """Return the text's value under each convention that gives it one."""
        cdef Readings found = self.readings_of(cursor_on(text))
        return [x for x in found.values if not isnan(x)]


cdef Spelling NUMBERS = Spelling("numbers"), DATES = Spelling("dates")


def classify_text(str text not None) -> str:
    """Return which sort of cell the text is: "missing", "number", "date", "word", or "padded" for one such as "007"."""
    cdef Cursor cursor = cursor_on(text)
    cdef Readings found = NUMBERS.readings_of(cursor)
    if has_reading(found.values):
        text = text.strip()
        return "padded" if len(text) > 1 and text[0] == "0" and text.isdigit() else "number"
    found = DATES.readings_of(cursor)
    if has_reading(found.values):
        return "date"
    return "missing" if is_placeholder(text) else "word"


cdef double read_truth(Cursor text) except? -1:
    """Return 1 for a word that means true, 0 for one that means false, and otherwise NaN."""
    take_spaces(&text)
    truth = take_word(&text, TRUTH_BYTES)
    return truth if truth is not None and ends(&text) else NAN
