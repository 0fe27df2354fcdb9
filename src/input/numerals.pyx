# This module parses numbers as people write them: -1.5e3, 8.90%, $1,234.50, (12.00), $(12.00) or 1 234,5 €.
#
# A text is read once with a decimal point and once with a decimal comma, and spellings.pyx chooses between them.

from cpython.conversion cimport PyOS_string_to_double
from libc.math cimport NAN, isfinite
from libc.stdint cimport int64_t

from cgnb._runtime.cursor cimport Cursor, ends, peek, take, take_digits, take_sign, take_spaces

cdef enum:
    LONGEST_NUMERAL = 400  # This many bytes hold the largest double written out in full, with its 309 digits.
    EXACT_DIGITS = 15  # A double holds every whole number of this many digits.

# This holds a number's text in the plain form that C reads.
cdef struct Digits:
    char[LONGEST_NUMERAL + 1] text
    int length

CURRENCY_SIGNS = "$£¥₹€¢₩₽₺₪₫₴₦₱฿"
cdef str SIGNS = CURRENCY_SIGNS
cdef str POINT_SIGNS = SIGNS[:4]  # These currencies are written with a decimal point.


cdef inline void append_character(Digits* digits, char character) noexcept:
    digits.text[digits.length] = character
    digits.length += 1


cdef inline int copy_digits(Cursor* text, Digits* digits) noexcept:
    """Take the digits that come next and append them to `digits`. Return how many there were."""
    cdef int before = digits.length
    while text.at < text.end and c"0" <= text.at[0] <= c"9":
        append_character(digits, text.at[0])
        text.at += 1
    return digits.length - before


cdef Py_UCS4 take_currency(Cursor* text) noexcept:
    """Take a currency sign and return it, or 0 if none is here. A dollar may name its country, as in US$ and R$."""
    cdef Cursor rest = text[0]
    while rest.at - text.at < 2 and "A" <= peek(&rest) <= "Z":
        rest.at += 1
    cdef Py_UCS4 sign = peek(&rest)
    if not (sign == "$" or (sign >= 0x80 and rest.at == text.at and sign in SIGNS)):
        return 0
    take(&rest, sign)
    take_spaces(&rest)
    text[0] = rest
    return sign


cdef bint copy_whole_part(Cursor* text, Digits* digits, Py_UCS4 mark) noexcept:
    """Take the digits before the decimal `mark`, and append them without their group separators.

    Return False if the groups are not thousands. With commas they may be lakhs too, as in 12,34,567.
    """
    cdef int size = copy_digits(text, digits)
    cdef Py_UCS4 separator = peek(text)
    cdef Cursor rest = text[0]
    if separator == mark or separator not in ",.' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\u2019":
        return True
    take(&rest, separator)
    if not "0" <= peek(&rest) <= "9":
        return True
    if not 1 <= size <= 3 or digits.text[0] == c"0":
        return False
    cdef int usual = 2 if size < 3 and separator == "," else 3
    size = usual
    while take(&rest, separator) or rest.at > text.at:
        if not "0" <= peek(&rest) <= "9":
            break
        if size != 3 and size != usual:
            return False
        size = copy_digits(&rest, digits)
        text[0] = rest
    return size == 3


cdef double read_with_mark(Cursor text, Py_UCS4 mark, Py_UCS4* currency) except? -1:
    """Return the text's value with that decimal mark, or NaN. Write its currency sign, or 0, to `currency`."""
    cdef Digits digits
    digits.length = 0
    take_spaces(&text)
    cdef bint bracketed = take(&text, "(")  # Accountants write a loss in brackets.
    cdef int sign = -1 if bracketed else take_sign(&text)
    currency[0] = take_currency(&text)
    if not sign and take(&text, "("):
        bracketed, sign = True, -1
    sign = sign or take_sign(&text)
    if currency[0] and sign < 0 and not bracketed and ends(&text):
        return 0    # A spreadsheet's accounting format writes zero as "$ -".
    if not copy_whole_part(&text, &digits, mark):
        return NAN
    cdef int count = digits.length
    if take(&text, mark):
        append_character(&digits, c".")
        count += copy_digits(&text, &digits)
    if take(&text, "e") or take(&text, "E"):
        append_character(&digits, c"e")
        if take_sign(&text) < 0:
            append_character(&digits, c"-")
        if not copy_digits(&text, &digits):
            return NAN
    if not sign and count and c"0" <= text.at[-1] <= c"9" and take(&text, "-"):    # Ledgers write the sign last.
        sign = -1
    take_spaces(&text)
    cdef bint closed = bracketed and take(&text, ")")
    take_spaces(&text)
    if not currency[0] and not take(&text, "%"):
        currency[0] = take_currency(&text)
    if not count or (bracketed and not closed and not take(&text, ")")) or not ends(&text):
        return NAN
    append_character(&digits, 0)
    cdef double x = PyOS_string_to_double(digits.text, NULL, NULL)
    if not isfinite(x):
        return NAN
    return -x if sign < 0 else x


cdef bint read_usual_numeral(Cursor text, double* readings) noexcept:
    """Write the readings of a text such as -12 or 0.25, and return True. Any other text gives False.

    Most numbers are written so, and this reads them several times as fast as `read_with_mark` does. The digits and the
    power of ten are both exact doubles, so one division rounds correctly.
    """
    cdef int64_t whole, fraction = 0, scale = 1
    cdef double sign = -1 if take(&text, "-") else 1
    cdef bint starts_with_zero = peek(&text) == "0"
    cdef int n_whole = take_digits(&text, &whole)
    cdef bint has_point = take(&text, ".")
    cdef int n_decimals = take_digits(&text, &fraction)
    if text.at < text.end or not n_whole or n_whole + n_decimals > EXACT_DIGITS:
        return False
    for _ in range(n_decimals):
        scale *= 10
    cdef double digits = sign * (whole * scale + fraction)
    cdef bint may_be_thousands = n_decimals == 3 and n_whole <= 3 and not starts_with_zero
    readings[POINT] = digits / scale
    readings[COMMA] = digits if may_be_thousands or not has_point else NAN
    return True


cdef bint read_numeral(Cursor text, double* readings) except -1:
    """Write the text's value with each decimal mark to `readings`, of shape (2,), or NaN where it has none.

    Return whether the mark is taken to be a point if nothing else tells. It is for 1.234 and $1,234, but not for 1,234
    or 1.234 €.
    """
    cdef bint has_point = False, has_comma = False
    cdef Py_UCS4 currency = 0
    cdef Py_ssize_t i
    if read_usual_numeral(text, readings):
        return True
    readings[POINT] = readings[COMMA] = NAN
    if text.end - text.at > LONGEST_NUMERAL:
        return False
    for i in range(text.end - text.at):
        has_point |= text.at[i] == c"."
        has_comma |= text.at[i] == c","
    readings[POINT] = readings[COMMA] = read_with_mark(text, ".", &currency)
    if has_point or has_comma:
        readings[COMMA] = read_with_mark(text, ",", &currency)
    return currency in POINT_SIGNS if currency else not has_comma
