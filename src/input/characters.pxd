# This declares what a character is to the splitting of words, and how text is folded. characters.pyx documents it.

from libc.stdint cimport uint8_t

# A character has one of these roles.
cdef enum:
    SPACE = 1  # It ends a word.
    LETTER = 2  # It is part of a word, as marks and digits are too.
    SYMBOL = 3  # It is a word by itself.
    UNSPACED = 4  # It is a word by itself, and makes another with an unspaced neighbour.
    INVISIBLE = 5  # Folding removes it.
    ROLE_BITS = 7

# It may also have these flags.
cdef enum:
    DIGIT = 8
    EMOJI = 16
    VERBATIM = 32  # It is never normalised or changed in case, since it is an emoji or is newer than Unicode 14.


cdef uint8_t role_of(Py_UCS4 character) noexcept nogil
cdef bint is_digit(Py_UCS4 character) noexcept nogil
cdef bint is_letter(Py_UCS4 character) noexcept
cdef bint fold_ascii(const uint8_t* text, Py_ssize_t length, uint8_t* out) noexcept nogil
cpdef str fold_text(str text)
cpdef str fold_letters(str text)
cpdef str drop_invisible(str text)
