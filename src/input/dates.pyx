# This module converts dates, times of day and durations to seconds, from text or from Python's objects.
#
# A date becomes whole seconds since 1970 in UTC, and one without a zone is taken to be in UTC. A text such as 01/02/03
# has a reading in each order of day, month and year, and spellings.pyx chooses among them.

from cpython.unicode cimport Py_UNICODE_ISALNUM
from libc.math cimport NAN, floor, isnan
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcmp

import datetime

from cgnb._runtime.characters cimport is_letter
from cgnb._runtime.cursor cimport DAY, Cursor, ends, peek, take, take_digits, take_sign, take_spaces, take_word

# A field is one of the three parts of a written date: a number or a month's name.
cdef struct Field:
    int64_t value
    int width  # This counts the digits, and is 0 for a month's name.
    Py_UCS4 separator  # This character follows the field.

# These tables are for `take_word`. Months and weekdays are known by their full names and their first three letters.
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
# Each zone is this many hours ahead of UTC. The names are those of RFC 5322, and other common ones.
cdef dict ZONES = {
    b"z": 0, b"ut": 0, b"utc": 0, b"gmt": 0, b"cet": 1, b"cest": 2,
    b"est": -5, b"edt": -4, b"cst": -6, b"cdt": -5, b"mst": -7, b"mdt": -6, b"pst": -8, b"pdt": -7,
    b"wet": 0, b"west": 1, b"bst": 1, b"eet": 2, b"eest": 3, b"msk": 3, b"sgt": 8, b"hkt": 8, b"jst": 9, b"kst": 9,
    b"aest": 10, b"aedt": 11, b"nzst": 12, b"nzdt": 13, b"hst": -10, b"akst": -9, b"akdt": -8,
}
# A common year has this many days before each month, and before its end.
cdef int[13] DAYS_BEFORE = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365]
cdef int64_t DAYS_BEFORE_1970 = 719162  # They are counted from 1 January of the year 1.
# Each part of an ISO 8601 duration has this many seconds. Years and months are the Gregorian averages, as in NumPy.
cdef dict DATE_PARTS = {b"y": 31556952, b"m": 2629746, b"w": 7 * DAY, b"d": DAY}
cdef dict TIME_PARTS = {b"h": 3600, b"m": 60, b"s": 1}

cdef enum:  # Where the rest of a text says little, only these years make it a date and not a code.
    FIRST_LIKELY_YEAR = 1800
    LAST_LIKELY_YEAR = 2199

cdef enum:
    MOST_YEARS = 10000  # Python's dates end before this year.


cdef double midnight(int64_t year, int64_t month, int64_t day) noexcept:
    """Return the start of that day in seconds since 1970, or NaN if there is no such day."""
    cdef bint leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    cdef int64_t past = year - 1
    if year < 1 or not 1 <= month <= 12:
        return NAN
    if not 1 <= day <= DAYS_BEFORE[month] - DAYS_BEFORE[month - 1] + (leap and month == 2):
        return NAN
    day += DAYS_BEFORE[month - 1] + (leap and month > 2) - 1
    return <double>(365 * past + past // 4 - past // 100 + past // 400 + day - DAYS_BEFORE_1970) * <double>DAY


cdef double day_of(Field year, Field month, Field day) noexcept:
    """Return the midnight of the day that the fields name, or NaN. Two-digit years are 1969 to 2068, as in POSIX."""
    if year.width not in (2, 4) or month.width > 2 or day.width not in (1, 2):
        return NAN
    cdef int64_t century = 0
    if year.width == 2:
        century = 1900 if year.value >= 69 else 2000
    return midnight(century + year.value, month.value, day.value)


cdef inline bint take_letter(Cursor* text, char lower_case) noexcept:
    """Take that ASCII letter, in either case."""
    return take(text, <Py_UCS4>lower_case) or take(text, <Py_UCS4>(lower_case - 0x20))


cdef double take_fraction(Cursor* text, double seconds, double step) noexcept:
    """Take any decimal fraction, and return the seconds with that fraction of a step added."""
    cdef int64_t digits, too_fine
    if not (take(text, ".") or take(text, ",")):
        return seconds
    cdef double scale = 10.0 ** take_digits(text, &digits)
    while take_digits(text, &too_fine):
        pass
    return (seconds * scale + digits * step) / scale


cdef double take_clock(Cursor* text, bint in_date) except? -1:
    """Take H:MM with any seconds, their fraction, and AM or PM. Return it as seconds, or NaN if none is here.

    Within a date, a minute may have a fraction too, and a leap second counts as the second before it.
    """
    cdef Cursor rest = text[0]
    cdef int64_t hours, minutes, seconds = 0
    if not (0 < take_digits(&rest, &hours) < 10 and take(&rest, ":") and take_digits(&rest, &minutes) == 2):
        return NAN
    cdef bint has_seconds = take(&rest, ":")
    if has_seconds and take_digits(&rest, &seconds) != 2:
        return NAN
    if in_date and seconds == 60:
        seconds = 59
    cdef Cursor fraction = rest
    if has_seconds or in_date:
        take_fraction(&rest, 0, 0)
    fraction.end = rest.at
    take_spaces(&rest)
    half_day = take_word(&rest, HALF_DAYS)
    if minutes > 59 or seconds > 59 or (half_day is not None and hours > 12):
        return NAN
    if half_day is not None:
        hours = hours % 12 + <int>half_day
    text[0] = rest
    return take_fraction(&fraction, 3600 * hours + 60 * minutes + seconds, 1 if has_seconds else 60)


cdef double take_basic_clock(Cursor* text) noexcept:
    """Take hh, hhmm or hhmmss with any fraction, as ISO 8601 allows after a T. Return NaN if none is here."""
    cdef int64_t digits
    cdef int width = take_digits(text, &digits)
    if width not in (2, 4, 6):
        return NAN
    cdef double step = 1  # A fraction is one of the last unit given, which has this many seconds.
    if width == 2:
        digits *= 10000
        step = 3600
    elif width == 4:
        digits *= 100
        step = 60
    cdef int64_t hours = digits // 10000, minutes = digits // 100 % 100, seconds = digits % 100
    if minutes > 59 or seconds > 60:
        return NAN
    return take_fraction(text, 3600 * hours + 60 * minutes + min(seconds, 59), step)


cdef void skip_zone_name(Cursor* text) noexcept:
    """Skip what names a zone after its offset: UTC, Europe/Paris, (CET) or RFC 9557's [Europe/Paris][u-ca=iso8601]."""
    cdef Py_UCS4 closing
    cdef Cursor rest = text[0]
    take_spaces(&rest)
    while is_letter(peek(&rest)):
        while is_letter(peek(&rest)) or peek(&rest) in "/_-+" or "0" <= peek(&rest) <= "9":
            take(&rest, peek(&rest))
        text[0] = rest
        take_spaces(&rest)
    while peek(&rest) in "([":
        closing = ")" if peek(&rest) == "(" else "]"
        while not take(&rest, closing):
            if not take(&rest, peek(&rest)):
                return
        text[0] = rest


cdef bint starts_with_zone_name(Cursor text) noexcept:
    """Return whether a name such as IST, ChST, Asia/Kolkata or Pacific Standard Time comes next."""
    cdef Py_ssize_t length = 0, n_capitals = 0
    while "a" <= peek(&text) <= "z" or "A" <= peek(&text) <= "Z":
        n_capitals += peek(&text) <= "Z"
        length += 1
        text.at += 1
    cdef Py_ssize_t n_last = len(" Time")
    if n_capitals and text.end - text.at >= n_last and memcmp(text.end - n_last, b" Time", n_last) == 0:
        return True
    return (n_capitals >= 3 and length <= 5) or (n_capitals > 0 and length > 1 and peek(&text) == "/")


cdef double take_zone(Cursor* text) except? -1:
    """Return how many seconds ahead of UTC the zone is: 0 if none is here, and NaN if its offset is impossible.

    A name that is not in ZONES gives 0 too, as IST may be in India, Ireland or Israel. The time then stays as written.
    """
    cdef int64_t hours, minutes = 0
    take_spaces(text)
    name = take_word(text, ZONES)
    if name is None and starts_with_zone_name(text[0]):
        skip_zone_name(text)
        return 0
    cdef int sign = 0 if name else take_sign(text)
    if not sign:
        if name is not None and peek(text) != "/":
            skip_zone_name(text)
        return 3600 * (name or 0)
    cdef int width = take_digits(text, &hours)
    if width == 4:
        hours, minutes = hours // 100, hours % 100
    elif width not in (1, 2) or (take(text, ":") and take_digits(text, &minutes) != 2):
        return NAN
    skip_zone_name(text)
    return sign * (3600 * hours + 60 * minutes) if hours < 24 and minutes < 60 else NAN


cdef double take_time(Cursor* text) except? -1:
    """Take a time of day and its zone. Return whole seconds from midnight in UTC, or NaN if none is here."""
    cdef Cursor rest = text[0]
    cdef bint is_announced = take_word(&rest, BEFORE_CLOCK) is not None
    take_spaces(&rest)
    cdef double clock = take_clock(&rest, True)
    if isnan(clock) and is_announced:
        clock = take_basic_clock(&rest)
    if not clock <= DAY:
        return NAN
    clock = floor(clock) - take_zone(&rest)
    take_spaces(&rest)
    if not isnan(clock):
        text[0] = rest
    return clock


cdef bint take_field(Cursor* text, Field* field) except -1:
    """Take a number or a month's name, and the separator after it: any one character but an ASCII letter or a digit."""
    field.width = take_digits(text, &field.value)
    if field.width:
        take_word(text, ORDINALS)
    elif (month := take_word(text, MONTHS)) is not None:
        field.value = month
    else:
        return False
    take_spaces(text)
    field.separator = peek(text)
    if field.separator < 0x80 and (field.separator == 0 or Py_UNICODE_ISALNUM(field.separator)):
        field.separator = " "
    else:
        take(text, field.separator)
        take_spaces(text)
    return True


cdef double first_of_month(Field first, Field second) noexcept:
    """Return the start of a month such as 2021-03, 03/2021, March 2021 or 2021年3月, or else NaN."""
    cdef Field year = first if first.width == 4 else second, month = second if first.width == 4 else first
    cdef bint is_named = month.width == 0 or (first.width == 4 and is_letter(month.separator))
    if not (is_named or (month.width == 2 and first.separator in "/-")):
        return NAN
    if year.width != 4 or not FIRST_LIKELY_YEAR <= year.value <= LAST_LIKELY_YEAR:
        return NAN
    return midnight(year.value, month.value, 1)


cdef double day_of_year(int64_t year, int64_t day) noexcept:
    """Return the midnight of a year's day, counted from 1, or NaN if it has none."""
    cdef double start = midnight(year, 1, 1) + (day - 1) * <double>DAY
    return start if day >= 1 and start < midnight(year + 1, 1, 1) else NAN


cdef double take_week(Cursor* text, int64_t year) noexcept:
    """Take what follows the W of a week date: ww, wwd or ww-d. Return that day's midnight, or NaN."""
    cdef int64_t week, weekday = 1
    cdef int width = take_digits(text, &week)
    if width == 3:
        week, weekday = week // 10, week % 10
    elif width != 2 or (take(text, "-") and take_digits(text, &weekday) != 1):
        return NAN
    # A week belongs to the year of its Thursday, and 1970 began on one.
    cdef double week_length = 7 * DAY, new_year = midnight(year, 1, 1)
    cdef double thursday = (week - 1 - floor(-new_year / week_length)) * week_length
    if not (1 <= weekday <= 7 and new_year <= thursday < midnight(year + 1, 1, 1)):
        return NAN
    return thursday + (weekday - 4) * <double>DAY


cdef double take_iso_day(Cursor* text) noexcept:
    """Take an ISO 8601 day that is not three plain fields: 20210304, 2021-063, 2021-W09-4 or +012021-03-04.

    Return its midnight, or NaN.
    """
    cdef int64_t year, month, day
    cdef bint is_expanded = take(text, "+")
    cdef int width = take_digits(text, &year)
    if is_expanded:
        if not (4 <= width <= 6 and take(text, "-") and take_digits(text, &month) == 2 and take(text, "-")):
            return NAN
        return midnight(year, month, day) if take_digits(text, &day) == 2 else NAN
    cdef int64_t scale = 10000 if width == 8 else 1000 if width == 7 else 1
    year, day = year // scale, year % scale
    if not FIRST_LIKELY_YEAR <= year <= LAST_LIKELY_YEAR:
        return NAN
    if width == 8:
        return midnight(year, day // 100, day % 100)
    if width == 7:
        return day_of_year(year, day)
    if width != 4:
        return NAN
    cdef bint has_dash = take(text, "-")
    if take_letter(text, b"w"):
        return take_week(text, year)
    return day_of_year(year, day) if has_dash and take_digits(text, &day) == 3 else NAN


cdef inline int two_digits(const uint8_t* at) noexcept:
    """Return the number in the next two bytes, which must be digits."""
    return 10 * (at[0] - c"0") + at[1] - c"0"


cdef double read_usual_date(Cursor text) noexcept:
    """Return 2021-03-04 or 2021-03-04T10:30:00 as seconds, with a space for the T or a final Z, or else NaN.

    Most dates are written so, and this reads them several times as fast as `read_instant` does.
    """
    cdef const char* form = "0000-00-00T00:00:00Z"
    cdef const uint8_t* at = text.at
    cdef Py_ssize_t i, length = text.end - at
    if length not in (10, 19, 20):
        return NAN
    for i in range(length):
        if not (c"0" <= at[i] <= c"9" if form[i] == c"0" else at[i] == form[i] or (i == 10 and at[i] == c" ")):
            return NAN
    cdef double day = midnight(100 * two_digits(at) + two_digits(at + 2), two_digits(at + 5), two_digits(at + 8))
    if length == 10:
        return day
    cdef int hours = two_digits(at + 11), minutes = two_digits(at + 14), seconds = two_digits(at + 17)
    return day + (3600 * hours + 60 * minutes + seconds) if hours < 24 and minutes < 60 and seconds < 60 else NAN


cdef bint read_date(Cursor text, double* readings, bint year_first) except -1:
    """Write the date in each order to `readings`, of shape (3,), or NaN. An ISO 8601 interval means its start.

    Beside a month's name, a two-digit year is last unless `year_first`. Return whether the text is three numbers with
    dashes between them, where such a year may as well be at either end.
    """
    readings[DAY_FIRST] = readings[MONTH_FIRST] = readings[YEAR_FIRST] = read_usual_date(text)
    if has_reading(readings):
        return True
    cdef bint has_dashes = read_instant(text, readings, year_first)
    if has_reading(readings):
        return has_dashes
    read_interval(text, readings, year_first)
    return False


cdef int read_interval(Cursor text, double* readings, bint year_first) except -1:
    """Write the start of an ISO 8601 interval to `readings`, which hold NaN, if the text is one.

    Its two parts are a start and an end, or one of them and a duration. R5/ or R/ before them repeats it.
    """
    cdef int64_t n_repeats
    cdef double[3] ends_at
    take_spaces(&text)
    if take(&text, "R"):
        take(&text, "-")
        take_digits(&text, &n_repeats)
        if not take(&text, "/"):
            return 0
    cdef Cursor first = Cursor(text.at, text.at), second = text
    cdef bint is_in_brackets = False  # The slash in [Europe/Paris] parts nothing.
    while is_in_brackets or not take_interval_mark(&second):
        is_in_brackets = peek(&second) == "[" or (is_in_brackets and peek(&second) != "]")
        if not take(&second, peek(&second)):
            return 0
        first.end = second.at
    read_instant(second, ends_at, year_first)
    if not isnan(read_iso_duration(first)):
        if has_reading(ends_at) and ends_at[DAY_FIRST] == ends_at[MONTH_FIRST]:
            readings[DAY_FIRST] = readings[MONTH_FIRST] = readings[YEAR_FIRST] = go_back(first, second, ends_at[0])
    elif has_reading(ends_at) or not isnan(read_iso_duration(second)) or is_short_end(first, second):
        read_instant(first, readings, year_first)
    return 0


cdef bint take_interval_mark(Cursor* text) noexcept:
    """Take a slash, or the two hyphens that stand for one in a file's name."""
    cdef Cursor rest = text[0]
    if not (take(&rest, "/") or (take(&rest, "-") and take(&rest, "-"))):
        return False
    text[0] = rest
    return True


cdef bint is_short_end(Cursor start, Cursor end) noexcept:
    """Return whether an interval's end is open, as "..", or leaves out what it shares with the start, as 15T17:00."""
    cdef Cursor rest = end
    if take(&rest, ".") and take(&rest, "."):
        return ends(&rest)
    if end.end - end.at < len("dd") or end.end - end.at >= start.end - start.at or not starts_as_iso(start):
        return False
    while "0" <= peek(&end) <= "9" or peek(&end) in "-:.+TWZ":
        end.at += 1
    return ends(&end)


cdef bint starts_as_iso(Cursor text) noexcept:
    """Return whether the text starts with a year and a hyphen, or has a T after its digits. 20210304/17 is a key."""
    cdef int64_t digits
    cdef int width = take_digits(&text, &digits)
    return (width == 4 and peek(&text) == "-") or peek(&text) == "T"


cdef double go_back(Cursor duration, Cursor end, double seconds) except? -1:
    """Return the instant that lies a duration before `end`, which is at `seconds`. Whole months follow the calendar."""
    cdef Cursor rest = duration, day = Cursor(end.at, end.at)
    cdef int64_t whole, n_months = 0
    cdef double[3] midnights
    take(&rest, "P")
    while take_digits(&rest, &whole) and peek(&rest) in "YM" and whole < MOST_YEARS:
        n_months += whole * (12 if peek(&rest) == "Y" else 1)
        rest.at += 1
    seconds -= read_iso_duration(duration) - n_months * <double>DATE_PARTS[b"m"]
    while day.end < end.end and day.end[0] not in b"T ":
        day.end += 1
    read_instant(day, midnights, False)
    return floor(seconds - midnights[DAY_FIRST] + go_back_months(midnights[DAY_FIRST], n_months))


cdef double go_back_months(double day, int64_t n_months) except? -1:
    """Return the midnight so many months before another, or NaN. A month that is too short gives its last day."""
    if not day < midnight(MOST_YEARS, 1, 1):
        return NAN
    date = datetime.date.fromordinal(<int64_t>(day / <double>DAY) + DAYS_BEFORE_1970 + 1)
    year, month = divmod(12 * date.year + date.month - 1 - n_months, 12)
    cdef double first = midnight(year, month + 1, 1)
    cdef double next_first = midnight(year + (month == 11), (month + 1) % 12 + 1, 1)
    return first + min((date.day - 1) * <double>DAY, next_first - first - <double>DAY)


cdef bint has_reading(const double* readings) noexcept:
    """Return whether any of a text's three readings is a value."""
    return not (isnan(readings[DAY_FIRST]) and isnan(readings[MONTH_FIRST]) and isnan(readings[YEAR_FIRST]))


cdef bint read_instant(Cursor text, double* readings, bint year_first) except -1:
    """Do as `read_date` does, for a text that is no interval."""
    cdef Field[3] fields
    cdef int order, count = 0
    cdef double time = NAN
    take_spaces(&text)
    cdef Cursor rest = text
    cdef double instant = take_iso_day(&rest)
    if not isnan(instant) and not ends(&rest):
        instant += take_time(&rest)
    readings[DAY_FIRST] = readings[MONTH_FIRST] = readings[YEAR_FIRST] = instant if ends(&rest) else NAN
    if has_reading(readings):
        return False
    if take_word(&text, WEEKDAYS):
        take(&text, ",")
        take_spaces(&text)
    while count < 3 and take_field(&text, fields + count):
        count += 1
        if count >= 2 and isnan(time):  # ctime writes the year after the time.
            time = take_time(&text)
    if count < 2 or not ends(&text) or (count == 2 and not isnan(time)):
        return False
    if count == 2:
        readings[DAY_FIRST] = readings[MONTH_FIRST] = readings[YEAR_FIRST] = first_of_month(fields[0], fields[1])
        return False
    read_day(fields[0], fields[1], fields[2], readings, year_first)
    for order in range(3):
        readings[order] += 0 if isnan(time) else time
    return fields[0].separator == "-"


cdef void read_day(Field first, Field second, Field third, double* readings, bint year_first) noexcept:
    """Write the midnight that three fields mean in each order. Where they are no date, nothing is written."""
    cdef double only
    if first.width and second.width and first.width != 4:
        if first.separator != second.separator or (third.width != 4 and first.separator not in "/-."):
            return
        if first.separator == "." and second.width == 1 and third.width != 4:
            return  # 1.2.10 is a version.
    if first.width == 4 or (year_first and second.width == 0 and first.width == 2 and third.width != 4):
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


cdef double read_dated_duration(Cursor text) except? -1:
    """Return the seconds in what follows the P of a duration that is written like a date, or NaN.

    Examples are 0003-06-04T12:30:05, 00030604T123005 and 0003-185. With neither a dash nor a T, it is taken for a key.
    """
    cdef int64_t years, months = 0, days = 0
    cdef double clock = 0
    cdef int width = take_digits(&text, &years)
    if width == 8:
        years, months, days = years // 10000, years // 100 % 100, years % 100
    elif width == 7:
        years, days = years // 1000, years % 1000
    elif width == 4 and take(&text, "-"):
        width = take_digits(&text, &months)
        if width == 3:
            months, days = 0, months
        elif width != 2 or (take(&text, "-") and take_digits(&text, &days) != 2):
            return NAN
    else:
        return NAN
    if take(&text, "T"):
        clock = take_clock(&text, False)
        if isnan(clock):
            clock = take_basic_clock(&text)
    elif width >= 7:
        return NAN
    if months > 12 or days > (30 if months else 365) or not ends(&text):
        return NAN
    return years * <double>DATE_PARTS[b"y"] + months * <double>DATE_PARTS[b"m"] + days * <double>DAY + clock


cdef double read_iso_duration(Cursor text) except? -1:
    """Return the seconds in a duration such as P1DT2H30M or -PT0.5S, or NaN. Java signs each part, as in PT-1H."""
    cdef int64_t whole
    cdef double amount, seconds = 0
    cdef dict parts = DATE_PARTS
    cdef int part_sign, sign = take_sign(&text) or 1
    if not take(&text, "P"):
        return NAN
    if not isnan(amount := read_dated_duration(text)):
        return sign * amount
    while True:
        if parts is DATE_PARTS and take(&text, "T"):
            parts = TIME_PARTS
        part_sign = take_sign(&text) or 1
        if not take_digits(&text, &whole):
            return NAN
        amount = take_fraction(&text, whole, 1)
        if text.at == text.end or (step := parts.get(bytes([text.at[0] | 0x20]))) is None:
            return NAN
        text.at += 1
        seconds += part_sign * amount * <double>step
        if ends(&text):
            return sign * seconds


cdef double read_duration(Cursor text) except? -1:
    """Return the seconds in a duration or a time of day, or NaN. A time with a zone is given in UTC.

    In "-1 days +23:00:00", as pandas and Python write it, the sign is the days' alone.
    """
    cdef int64_t days
    take_spaces(&text)
    cdef double clock = read_iso_duration(text)
    if not isnan(clock):
        return clock
    cdef int sign = -1 if take(&text, "-") else 1
    cdef bint is_time = take(&text, "T")
    cdef Cursor start = text
    clock = take_clock(&text, False)
    if not isnan(clock):
        if ends(&text):
            return sign * clock
        return in_utc(clock, text, text.at - start.at >= len("hh:mm:ss")) if sign > 0 else NAN
    if is_time or not (take_digits(&text, &days) and take_spaces(&text) and take_word(&text, DAYS)):
        return NAN
    take(&text, ",")
    clock = 0
    if not ends(&text):
        take(&text, "+")
        clock = take_clock(&text, False)
    return sign * days * <double>DAY + clock if ends(&text) else NAN


cdef double in_utc(double clock, Cursor zone, bint has_seconds) except? -1:
    """Return a time of day in UTC, or NaN unless the text is a zone. 09:00-10:00 is more likely a range than a zone."""
    if clock > DAY or (peek(&zone) == "-" and not has_seconds):
        return NAN
    clock -= take_zone(&zone)
    return clock - DAY * floor(clock / DAY) if ends(&zone) else NAN


cdef double seconds_of_date(date) except? -1:
    """Return the whole seconds since 1970 in UTC of a datetime.date or a datetime.datetime."""
    cdef double seconds = midnight(date.year, date.month, date.day)
    if not hasattr(date, "hour"):
        return seconds
    ahead = date.utcoffset()
    return floor(seconds + 3600 * date.hour + 60 * date.minute + date.second - (ahead.total_seconds() if ahead else 0))
