# This module says what each character is, and folds text, in the same way on every Python.
#
# Each Python has its own version of Unicode, so the roles come from a table of our own. Python is asked only to
# normalise and to fold the case of the characters of Unicode 14, which the oldest supported Python has. Unicode's
# stability policy keeps those results the same in later versions.

from cpython.mem cimport PyMem_Free
from cpython.unicode cimport Py_UNICODE_ISALPHA, PyUnicode_4BYTE_KIND, PyUnicode_AsUCS4Copy, PyUnicode_FromKindAndData
from libc.stdint cimport uint8_t, uint32_t

import unicodedata

cdef extern from "input/characters.h":
    const uint32_t* CHARACTER_RUNS
    enum: N_CHARACTER_RUNS

cdef enum:
    # So many digits, together or in groups, may be a phone or account number, of which a model must keep no trace.
    LONG_NUMBER = 7
    LONGEST_NUMBER = 30  # An international bank account number has up to this many digits in its national part.
    LONGEST_SEPARATOR = 4  # This many characters part two groups of digits in "(555) - 1234".
    LONG_VOWEL = 0x30FC  # This Japanese letter looks like a hyphen, and is often typed for one.
    ANY_DIGIT = 68  # This "D" stands for each digit of a long number. No other capital is left in folded text.

cdef enum:
    FIRST_WIDE = 0xFF01  # The full-width forms of "!" to "~" run from this code point to the next.
    LAST_WIDE = 0xFF5E

ctypedef fused Character:
    uint8_t
    uint32_t

cdef uint8_t[0x110000] TRAITS  # This holds each code point's role and flags, or 0 until it is first met.


cdef uint8_t search_table(uint32_t code) noexcept nogil:
    """Return the role and flags of the last run that starts at or before the code point."""
    cdef Py_ssize_t low = 0, high = N_CHARACTER_RUNS, middle
    while high - low > 1:
        middle = (low + high) // 2
        if CHARACTER_RUNS[middle] >> 8 <= code:
            low = middle
        else:
            high = middle
    return <uint8_t>CHARACTER_RUNS[low]


cdef inline uint8_t traits_of(Py_UCS4 character) noexcept nogil:
    """Return the character's role, plus its flags."""
    if not TRAITS[character]:
        TRAITS[character] = search_table(character)
    return TRAITS[character]


cdef uint8_t role_of(Py_UCS4 character) noexcept nogil:
    """Return the character's role."""
    return traits_of(character) & ROLE_BITS


cdef bint is_digit(Py_UCS4 character) noexcept nogil:
    """Return whether the character is a digit, in any script."""
    return traits_of(character) & DIGIT != 0


cdef bint is_letter(Py_UCS4 character) noexcept:
    """Return what `str.isalpha` does in Unicode 14."""
    return Py_UNICODE_ISALPHA(character) and not traits_of(character) & VERBATIM


cdef bint fold_ascii(const uint8_t* text, Py_ssize_t length, uint8_t* out) noexcept nogil:
    """Write the `length` bytes of the folded text to `out`, and return whether the text is ASCII, as it must be.

    The result is that of `fold_text`, with 0 for each character that is part of no word.
    """
    cdef Py_ssize_t i
    cdef uint32_t n_digits = 0
    cdef uint8_t all_bits = 0, byte, lower, is_numeral, is_alphabetic
    for i in range(length):  # Multiplying by 0 or 1 chooses, so that compilers can vectorise this loop.
        byte = text[i]
        lower = byte | 32
        is_numeral, is_alphabetic = <uint8_t>(byte - ord("0")) < 10, <uint8_t>(lower - ord("a")) < 26
        out[i] = lower * (is_numeral | is_alphabetic | (byte == ord("$")))
        all_bits |= byte
        n_digits += is_numeral
    if n_digits >= LONG_NUMBER:
        hide_long_numbers(text, length, n_digits, out)
    return all_bits < 128


cpdef str fold_text(str text):
    """Return the text as its words are hashed.

    That is without invisible characters, in Unicode's form NFKC, without case, and with only the shape of each long
    number.
    """
    cdef Py_UCS4 character
    cdef Py_ssize_t n_digits = 0
    text = fold_letters(text)
    for character in text:
        n_digits += is_digit(character)
    if n_digits < LONG_NUMBER:
        return text
    cdef uint32_t* copy = <uint32_t*>PyUnicode_AsUCS4Copy(text)
    try:
        hide_long_numbers(copy, len(text), n_digits, copy)
        return PyUnicode_FromKindAndData(PyUnicode_4BYTE_KIND, copy, len(text))
    finally:
        PyMem_Free(copy)


cpdef str fold_letters(str text):
    """Return what `fold_text` does, but with every digit as it is."""
    cdef Py_UCS4 character
    cdef uint8_t traits
    cdef bint has_wide_forms = False
    for character in text:
        traits = traits_of(character)
        if traits & VERBATIM or traits & ROLE_BITS == INVISIBLE:
            return casefold(normalize("NFKC", drop_invisible(text)))
        has_wide_forms |= FIRST_WIDE <= <uint32_t>character <= LAST_WIDE
    return unicodedata.normalize("NFKC", narrow_wide_forms(text) if has_wide_forms else text).casefold()


cdef str narrow_wide_forms(str text):
    """Return the text with ASCII in place of its full-width forms, as NFKC would give it.

    Those are the usual punctuation of Chinese and Japanese. Without them a text is mostly normal already, which Python
    finds out some fifty times sooner than it normalises.
    """
    cdef uint32_t* copy = <uint32_t*>PyUnicode_AsUCS4Copy(text)
    cdef Py_ssize_t i
    try:
        for i in range(len(text)):
            if FIRST_WIDE <= copy[i] <= LAST_WIDE:
                copy[i] -= FIRST_WIDE - ord("!")
        return PyUnicode_FromKindAndData(PyUnicode_4BYTE_KIND, copy, len(text))
    finally:
        PyMem_Free(copy)


cpdef str drop_invisible(str text):
    """Return the text without soft hyphens, joiners, variation selectors, marks of direction and the like."""
    cdef Py_UCS4 character
    for character in text:
        if role_of(character) == INVISIBLE:
            return "".join([character for character in text if role_of(character) != INVISIBLE])
    return text


cdef inline bint is_any_digit(Character character) noexcept nogil:
    """Return what `is_digit` does, without the table for ASCII."""
    return ord("0") <= character <= ord("9") or (character >= 128 and is_digit(character))


cdef bint is_separator(const Character* text, Py_ssize_t length) noexcept nogil:
    """Return whether those characters, which lie between two digits, may part the groups of one number.

    A few spaces or signs of punctuation may. A comma or a semicolon may only by itself: "1, 2" is a list.
    """
    cdef Py_ssize_t i
    if length > LONGEST_SEPARATOR:
        return False
    for i in range(length):
        if role_of(text[i]) != SPACE and text[i] != <uint32_t>LONG_VOWEL:
            return False
        if length > 1 and (text[i] == ord(",") or text[i] == ord(";")):
            return False
    return True


cdef bint has_only_numbers(const Character* text, Py_ssize_t length) noexcept nogil:
    """Return whether the text has nothing but digits, spaces and commas."""
    cdef Py_ssize_t i
    for i in range(length):
        if not (is_digit(text[i]) or text[i] == ord(" ") or text[i] == ord(",")):
            return False
    return True


cdef void hide_long_numbers(const Character* text, Py_ssize_t length, Py_ssize_t n_digits,
                            Character* out) noexcept nogil:
    """Write ANY_DIGIT to `out` wherever the text, which has `n_digits` digits, has one of a long number.

    `out` may be the text itself. A text of nothing but numbers that is too long to be one is a list, as when codes
    stand for words.
    """
    cdef bint is_list = n_digits > LONGEST_NUMBER and has_only_numbers(text, length)
    cdef Py_ssize_t i, j, size = 0  # The present number has `size` digits so far.
    cdef Py_ssize_t start = 0, stop = 0  # Those that are not hidden lie from `start`, and the last ends at `stop`.
    for i in range(length):
        if not is_any_digit(text[i]):
            continue
        if i > stop and (is_list or not is_separator(text + stop, i - stop)):
            start, size = i, 0
        stop, size = i + 1, size + 1
        if size >= LONG_NUMBER:
            for j in range(start, stop):
                if is_any_digit(text[j]):
                    out[j] = ANY_DIGIT
            start = stop


cdef list split_at_verbatim(str text):
    """Return the text in pieces. Those at the odd places are its VERBATIM characters."""
    cdef list pieces = []
    cdef Py_UCS4 character
    cdef Py_ssize_t i, start = 0
    for i, character in enumerate(text):
        if traits_of(character) & VERBATIM:
            pieces += text[start:i], text[i:i + 1]
            start = i + 1
    pieces.append(text[start:])
    return pieces


cpdef str normalize(str form, str text):
    """Return what `unicodedata.normalize` does in Unicode 14, except that emoji are left alone."""
    cdef list pieces = split_at_verbatim(text)
    for i in range(0, len(pieces), 2):
        pieces[i] = unicodedata.normalize(form, pieces[i])
    return "".join(pieces)


cpdef str casefold(str text):
    """Return what `str.casefold` does in Unicode 14."""
    cdef list pieces = split_at_verbatim(text)
    for i in range(0, len(pieces), 2):
        pieces[i] = pieces[i].casefold()
    return "".join(pieces)


def count_letters(str text not None) -> int:
    """Return the number of the text's characters that are letters in Unicode 14."""
    cdef Py_UCS4 character
    return sum([is_letter(character) for character in text])


def space_out(str text not None) -> str:
    """Return the visible text with spaces around each emoji, and a space for other signs and punctuation beyond ASCII.

    Every other character beyond ASCII is then part of a word, so a pattern needs no Unicode tables to find the words.
    """
    cdef list pieces = []
    cdef Py_UCS4 character
    for character in drop_invisible(text):
        if traits_of(character) & EMOJI:
            pieces.append(f" {character} ")
        elif character < 128 or role_of(character) in (LETTER, UNSPACED):
            pieces.append(character)
        else:
            pieces.append(" ")
    return "".join(pieces)
