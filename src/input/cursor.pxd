# This module has the small steps from which the parsers of numbers and dates are built.
#
# A `Cursor` reads a cell's UTF-8 text from left to right. A function named `take...` moves it past what it finds, and
# leaves it in place if that is not there.

from cpython.unicode cimport Py_UNICODE_ISSPACE
from libc.stdint cimport int64_t, uint8_t

cdef struct Cursor:
    const uint8_t* at
    const uint8_t* end

cdef enum:
    MOST_LETTERS = 9  # The longest words that are looked up are "September" and "Wednesday".
    DAY = 86400  # A day has this many seconds.


cdef inline Py_ssize_t width_here(const Cursor* text) noexcept:
    """Return the number of bytes in the next character."""
    cdef uint8_t lead = text.at[0]
    return min(<Py_ssize_t>(1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)), text.end - text.at)


cdef inline Py_UCS4 peek(const Cursor* text) noexcept:
    """Return the next character without moving, or 0 at the end."""
    if text.at == text.end or text.at[0] < 0x80:
        return 0 if text.at == text.end else text.at[0]
    cdef Py_ssize_t i, width = width_here(text)
    cdef int point = text.at[0] & (0x7F >> width)
    for i in range(1, width):
        point = point << 6 | text.at[i] & 0x3F
    return <Py_UCS4>point if 0x80 <= point <= 0x10FFFF else <Py_UCS4>0xFFFD


cdef inline bint take(Cursor* text, Py_UCS4 character) noexcept:
    """Take that character, and return whether it was next."""
    if text.at == text.end or peek(text) != character:
        return False
    text.at += width_here(text)
    return True


cdef inline int take_sign(Cursor* text) noexcept:
    """Return 1 for a plus, -1 for a minus, and 0 if neither is here."""
    return -1 if take(text, "-") or take(text, "\N{MINUS SIGN}") else take(text, "+")


cdef inline bint take_spaces(Cursor* text) noexcept:
    """Take any white space, and return whether there was some."""
    cdef const uint8_t* start = text.at
    while Py_UNICODE_ISSPACE(peek(text)):
        text.at += width_here(text)
    return text.at > start


cdef inline bint ends(Cursor* text) noexcept:
    """Take any white space, and return whether the text ends there."""
    take_spaces(text)
    return text.at == text.end


cdef inline int take_digits(Cursor* text, int64_t* value) noexcept:
    """Take up to 18 digits, which always fit an int64. Write their value, and return how many there were."""
    cdef int count = 0
    value[0] = 0
    while count < 18 and text.at < text.end and c"0" <= text.at[0] <= c"9":
        value[0] = 10 * value[0] + (text.at[0] - c"0")
        text.at += 1
        count += 1
    return count


cdef inline object take_word(Cursor* text, dict meanings):
    """Take a word of ASCII letters if its lower case is a key of `meanings`. Return its meaning, or None."""
    cdef char[MOST_LETTERS + 1] letters
    cdef Py_ssize_t count = 0
    while count <= MOST_LETTERS and text.at + count < text.end and c"a" <= text.at[count] | 0x20 <= c"z":
        letters[count] = text.at[count] | 0x20
        count += 1
    meaning = meanings.get(letters[:count]) if count else None
    if meaning is not None:
        text.at += count
    return meaning
