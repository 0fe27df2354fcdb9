# Dates, times of day and durations, as text or as Python's objects. Each becomes seconds: a date's are whole, and since
# 1970 in UTC. A date without a zone is in UTC.

from libc.math cimport NAN, floor, isnan
from libc.stdint cimport int64_t

from cgnb._runtime.cursor cimport DAY, Cursor, ends, peek, take, take_digits, take_spaces, take_word

cdef struct Field:
    int64_t value
    int width           # in digits; 0 for a month's name
    Py_UCS4 separator   # after it

cdef dict MONTHS = {
    name[:length]: month
    for month, name in enumerate(
        b"january february march april may june july august september october november december".split(), 1)
    for length in (3, 9)
} | {b"sept": 9}
cdef dict WEEKDAYS = {
    name[:length]: True
    for name in b"monday tuesday wednesday thursday friday saturday sunday".split() for length in (3, 9)
}
cdef dict ORDINALS = dict.fromkeys([b"st", b"nd", b"rd", b"th"], True)
cdef dict BEFORE_CLOCK = dict.fromkeys([b"t", b"at"], True)
cdef dict DAYS = dict.fromkeys([b"day", b"days"], True)
cdef dict HALF_DAYS = {b"am": 0, b"pm": 12}
cdef dict ZONES = {     # hours ahead of UTC: the names of RFC 5322, and central Europe's
    b"z": 0, b"ut": 0, b"utc": 0, b"gmt": 0, b"cet": 1, b"cest": 2,
    b"est": -5, b"edt": -4, b"cst": -6, b"cdt": -5, b"mst": -7, b"mdt": -6, b"pst": -8, b"pdt": -7,
}
cdef int[13] DAYS_BEFORE = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365]    # each month, and the end
cdef int64_t DAYS_BEFORE_1970 = 719162


cdef double midnight(int64_t year, int64_t month, int64_t day) noexcept:
    """NaN if there is no such day."""
    cdef bint leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    cdef int64_t past = year - 1
    if year < 1 or not 1 <= month <= 12:
        return NAN
    if not 1 <= day <= DAYS_BEFORE[month] - DAYS_BEFORE[month - 1] + (leap and month == 2):
        return NAN
    day += DAYS_BEFORE[month - 1] + (leap and month > 2) - 1
    return <double>(365 * past + past // 4 - past // 100 + past // 400 + day - DAYS_BEFORE_1970) * <double>DAY


cdef double day_of(Field year, Field month, Field day) noexcept:
    if year.width not in (2, 4) or month.width > 2 or day.width not in (1, 2):
        return NAN
    cdef int64_t century = 0 if year.width == 4 else 1900 if year.value >= 69 else 2000
    return midnight(century + year.value, month.value, day.value)


cdef double take_clock(Cursor* text) except? -1:
    """H:MM, with any seconds, their fraction, and AM or PM. NaN if none is here."""
    cdef Cursor rest = text[0]
    cdef int64_t hours, minutes, seconds = 0, fraction = 0
    cdef double unit = 1
    if not (0 < take_digits(&rest, &hours) < 10 and take(&rest, ":") and take_digits(&rest, &minutes) == 2):
        return NAN
    if take(&rest, ":"):
        if take_digits(&rest, &seconds) != 2:
            return NAN
        if take(&rest, ".") or take(&rest, ","):
            unit = 10.0 ** take_digits(&rest, &fraction)
    take_spaces(&rest)
    half_day = take_word(&rest, HALF_DAYS)
    if minutes > 59 or seconds > 59 or (half_day is not None and hours > 12):
        return NAN
    if half_day is not None:
        hours = hours % 12 + <int>half_day
    text[0] = rest
    return ((3600 * hours + 60 * minutes + seconds) * unit + fraction) / unit


cdef double take_zone(Cursor* text) except? -1:
    """How far ahead of UTC it is: 0 if none is here, and NaN if it is no zone."""
    cdef int64_t hours, minutes = 0
    name = take_word(text, ZONES)
    if name:
        return 3600 * name
    cdef int sign = 1 if take(text, "+") else -1 if take(text, "-") else 0
    if not sign:
        return 0
    cdef int width = take_digits(text, &hours)
    if width == 4:
        hours, minutes = hours // 100, hours % 100
    elif width not in (1, 2) or (take(text, ":") and take_digits(text, &minutes) != 2):
        return NAN
    return sign * (3600 * hours + 60 * minutes) if hours < 24 and minutes < 60 else NAN


cdef double take_time(Cursor* text) except? -1:
    """A time of day and its zone, as whole seconds from midnight in UTC. NaN if none is here."""
    cdef Cursor rest = text[0]
    take_word(&rest, BEFORE_CLOCK)
    take_spaces(&rest)
    cdef double clock = take_clock(&rest)
    if not clock <= DAY:
        return NAN
    clock = floor(clock) - take_zone(&rest)
    take_spaces(&rest)
    if not isnan(clock):
        text[0] = rest
    return clock


cdef bint take_field(Cursor* text, Field* field) except -1:
    field.width = take_digits(text, &field.value)
    if field.width:
        take_word(text, ORDINALS)
    elif (month := take_word(text, MONTHS)) is not None:
        field.value = month
    else:
        return False
    field.separator = peek(text)
    if field.separator in "/-.,:":
        take(text, field.separator)
    take_spaces(text)
    return True


cdef double first_of_month(Field first, Field second) noexcept:
    """Of 2021-03, 03/2021 or March 2021."""
    cdef Field year = first if first.width == 4 else second, month = second if first.width == 4 else first
    cdef bint is_month = month.width == 0 or (month.width == 2 and first.separator in "/-")
    return midnight(year.value, month.value, 1) if is_month and year.width == 4 and 1800 <= year.value < 2200 else NAN


cdef void read_date(Cursor text, double* readings) except *:
    """Write what the text means in each of the three orders, or NaN."""
    cdef Field[3] fields
    cdef int order, count = 0
    cdef double time = NAN
    readings[DAY_FIRST] = readings[MONTH_FIRST] = readings[YEAR_FIRST] = NAN
    take_spaces(&text)
    if take_word(&text, WEEKDAYS):
        take(&text, ",")
        take_spaces(&text)
    while count < 3 and take_field(&text, fields + count):
        count += 1
        if count >= 2 and isnan(time):  # ctime writes the year after it
            time = take_time(&text)
    if count < 2 or not ends(&text) or (count == 2 and not isnan(time)):
        return
    if count == 2:
        readings[DAY_FIRST] = readings[MONTH_FIRST] = readings[YEAR_FIRST] = first_of_month(fields[0], fields[1])
        return
    read_day(fields[0], fields[1], fields[2], readings)
    for order in range(3):
        readings[order] += 0 if isnan(time) else time


cdef void read_day(Field first, Field second, Field third, double* readings) noexcept:
    cdef double only
    if first.width and second.width:
        if first.separator != second.separator or first.separator not in "/-.":
            return
        if first.separator == "." and second.width == 1 and first.width != 4 and third.width != 4:
            return  # 1.2.10 is a version
    if first.width == 4:
        only = day_of(first, second, third)
    elif first.width == 0:
        only = day_of(third, first, second)
    elif second.width == 0:
        only = day_of(third, second, first)
    else:
        readings[DAY_FIRST], readings[MONTH_FIRST] = day_of(third, second, first), day_of(third, first, second)
        readings[YEAR_FIRST] = day_of(first, second, third)
        return
    readings[DAY_FIRST] = readings[MONTH_FIRST] = readings[YEAR_FIRST] = only


cdef double read_duration(Cursor text) except? -1:
    """Of a time of day too. In "-1 days +23:00:00", as pandas and Python write it, the sign is the days' alone."""
    cdef int64_t days
    take_spaces(&text)
    cdef int sign = -1 if take(&text, "-") else 1
    cdef double clock = take_clock(&text)
    if not isnan(clock):
        return sign * clock if ends(&text) else NAN
    if not (take_digits(&text, &days) and take_spaces(&text) and take_word(&text, DAYS)):
        return NAN
    take(&text, ",")
    clock = 0
    if not ends(&text):
        take(&text, "+")
        clock = take_clock(&text)
    return sign * days * <double>DAY + clock if ends(&text) else NAN


cdef double seconds_of_date(date) except? -1:
    """Of a datetime.date or a datetime.datetime."""
    cdef double seconds = midnight(date.year, date.month, date.day)
    if not hasattr(date, "hour"):
        return seconds
    ahead = date.utcoffset()
    return floor(seconds + 3600 * date.hour + 60 * date.minute + date.second - (ahead.total_seconds() if ahead else 0))
