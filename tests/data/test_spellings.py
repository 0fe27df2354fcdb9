"""One cell's text as a number or a date, against Python's own formatting and parsing."""

import math
from datetime import UTC, date, datetime, time, timedelta, timezone

import numpy as np
import pytest

from cgnb._runtime.dispatch import compiled

NUMBERS, FLAGS, DATES = map(compiled.Spelling, ("numbers", "flags", "dates"))
POINT, COMMA = compiled.Spelling("numbers", 0), compiled.Spelling("numbers", 1)
DAY_FIRST, MONTH_FIRST, YEAR_FIRST = (compiled.Spelling("dates", order) for order in range(3))


def seconds(*fields):
    return datetime(*fields, tzinfo=UTC).timestamp()


def test_any_double_comes_back_under_either_mark():
    rng = np.random.default_rng(0)
    for x in (rng.normal(size=500) * 10.0 ** rng.integers(-300, 300, 500)).tolist():
        assert NUMBERS.value(repr(x)) == COMMA.value(repr(x).replace(".", ",")) == x
    for x in (rng.normal(size=500) * 10.0 ** rng.integers(0, 13, 500)).round(2).tolist():
        for separator in ", '\xa0\u202f":
            text = f"{x:,.2f}".replace(",", separator)
            assert POINT.value(text) == COMMA.value(text.translate(str.maketrans(",.", ".,"))) == x


@pytest.mark.parametrize(
    ("text", "value"),
    {
        " 8.90% ": 8.9, "-$5": -5, "$-5": -5, "($1,234.50)": -1234.5, "R$ 1.234,5": 1234.5, "12,5 €": 12.5, "£.5": 0.5,
        "\u22123": -3, "+7.": 7, "1E-3": 0.001, "$1,234": 1234, "1.234": 1.234, "0,123": 0.123, "1234,567": 1234.567,
        "1,234,567": 1234567, "1.234.567": 1234567, "12,34,567": 1234567, "007": 7, "5 %": 5,
        "1:02:03": 3723, "12:30 am": 1800, "2:30PM": 52200, "-0:00:01.5": -1.5, "-1 days +23:00:00": -3600,
        "2 days, 0:00:01": 172801, "3 days": 259200, " $(1,234.50)": -1234.5, "(12) €": -12, " $-   ": 0,
        "P1DT2H3M4.5S": 93784.5, "-PT0,5H": -1800, "P2W": 1209600, "PT-1H-30M": -5400, "P1Y": 31556952,
        "10:30:00Z": 37800, "T10:30": 37800, "1,234.50-": -1234.5, "00:30:00+01:00": 84600,
    }.items(),
)  # fmt: skip
def test_numbers_as_people_write_them(text, value):
    assert NUMBERS.value(text) == value


@pytest.mark.parametrize(
    "text",
    ["5more", "735-739", "1,2,3", "1,23,4", "1.2.3", "1,234.567,8", "12 34", "1_000", "inf", "1e999", "1e", "e5", "$",
     "P", "PT", "P1H", "09:00-10:00",
     ".", "--1", "(1", "$5%", "A1", "0x10", "1:2", "1:60", "1\0", "\ud800", "9" * 500, "yes", "2021-03-04"],
)  # fmt: skip
def test_what_is_no_number(text):
    assert NUMBERS.readings(text) == [] and NUMBERS.value(text) is None


def test_the_usual_forms_of_a_number_are_read_as_they_are_after_a_space():
    rng = np.random.default_rng(0)
    for size, n_decimals in rng.integers([-3, 0], [18, 8], (2000, 2)).tolist():
        text = f"{rng.normal() * 10.0**size:0{rng.integers(1, 7)}.{n_decimals}f}"
        assert NUMBERS.readings(text) == NUMBERS.readings(f" {text}")
        assert NUMBERS.value(text) == float(text)


def test_what_is_ambiguous_needs_a_convention():
    assert [each.value("1,234") for each in (NUMBERS, POINT, COMMA)] == [None, 1234, 1.234]
    assert NUMBERS.value("1.234 €") is None and POINT.value("1,5") is None
    expected = [None, seconds(2005, 4, 3), seconds(2005, 3, 4), seconds(2003, 4, 5)]
    assert [each.value("03/04/05") for each in (DATES, DAY_FIRST, MONTH_FIRST, YEAR_FIRST)] == expected


def test_markers_are_pandas_and_the_question_mark():
    parsers = pytest.importorskip("pandas._libs.parsers")
    assert parsers.STR_NA_VALUES | {"?"} == compiled.MARKERS
    assert all(math.isnan(each.value(f" {text}\xa0")) for text in compiled.MARKERS for each in (NUMBERS, DATES))


def test_flags_take_words_for_true_and_false():
    assert [FLAGS.value(text) for text in ("Yes", "f", " TRUE ", "0", "maybe", "not")] == [1, 0, 1, 0, None, None]


@pytest.mark.parametrize(
    "pattern",
    ["%Y-%m-%d", "%Y/%m/%d %H:%M", "%Y-%m-%dT%H:%M:%S.%fZ", "%Y-%m-%d %H:%M:%S%z", "%m/%d/%Y %I:%M:%S %p", "%m-%d-%y",
     "%d.%m.%Y", "%d.%m.%y %H:%M", "%d/%m/%Y, %H:%M", "%d-%b-%y", "%d%b%Y", "%d %B %Y", "%B %d, %Y",
     "%b. %d, %Y at %I:%M%p",
     "%A, %B %d, %Y", "%a, %d %b %Y %H:%M:%S %z", "%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S %z %Y",
     "%d/%b/%Y:%H:%M:%S %z", "%Y-%m", "%b %Y", "%m/%Y", "%y-%m-%d"],
)  # fmt: skip
def test_dates_read_as_strptime_reads_them(pattern):
    rng = np.random.default_rng(0)
    spelling = {"%m": MONTH_FIRST, "%y": YEAR_FIRST}.get(pattern[:2], DAY_FIRST)
    for instant, minutes in zip(rng.uniform(0, 4e9, 60).tolist(), rng.integers(-48, 48, 60).tolist(), strict=True):
        text = datetime.fromtimestamp(instant, timezone(timedelta(minutes=15 * minutes))).strftime(pattern)
        parsed = datetime.strptime(text, pattern)
        assert spelling.value(text) == math.floor(parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()), text


def test_other_spellings_of_one_instant():
    texts = ["March 4th, 2021 2:30 PM", "2021-3-4 9:30 EST", "2021-03-04 20:00:00+05:30", "2021-03-04 14:30:00 UTC"]
    cells = [
        *texts,
        datetime(2021, 3, 4, 14, 30, 0, 999),
        datetime(2021, 3, 4, 15, 30, tzinfo=timezone(timedelta(hours=1))),
    ]
    assert set(map(DATES.value, cells)) == {seconds(2021, 3, 4, 14, 30)}
    assert DATES.value(date(1, 1, 1)) == DATES.value("0001-01-01") == seconds(1, 1, 1)
    assert NUMBERS.value(time(1, 2, 3, 500)) == NUMBERS.value(timedelta(0, 3723, 500)) == NUMBERS.value("1:02:03.0005")


@pytest.mark.parametrize(
    "text",
    ["2021-02-29", "1900-02-29", "2021-13-01", "13/13/2021", "1.2.10", "4-4-2", "12.5-20", "1 2 20",
     "2021-W53", "2021-366", "20211304", "2021", "May", "May 5",
     "2021-03-04 25:00", "2021-03-04 10:00 lunch", "2021-03-04x", "735-739", "555-12-1234", "1234-05", "10:30"],
)  # fmt: skip
def test_what_is_no_date(text):
    assert DATES.readings(text) == []


@pytest.mark.parametrize(
    "text",
    ["20210304T143000Z", "20210304T1430", "20210304T200000+0530", "2021-03-04T14.5",
     "2021-03-04T14:30,00000000000000000001+00",
     "2021-063T14:30", "2021063T1430Z", "2021-W09-4T14:30", "2021W094T1430", "+002021-03-04T14:30:00.000Z",
     "2021-03-04t14:30:00z", "2021-03-04T09:30\u221205:00", "2021-03-04T15:30+01:00[Europe/Paris][u-ca=iso8601]",
     "2021-03-04T14:30Z[UTC]", "2021-03-04 15:30:00 +0100 CET", "Thu, 04 Mar 2021 14:30:00 +0000 (UTC)",
     "Thu Mar 04 2021 15:30:00 GMT+0100 (Central European Standard Time)", "2021-03-04 09:30 AM EST",
     "2021-03-04 02:30 PM +00:00", "2021-03-04T14:30Z/P1D", "2021-03-04T14:30+00:00/2021-03-05", "2021年3月4日 14:30",
     "2021년 3월 4일 14:30", "2021:03:04 14:30:00", "2021 03 04 14:30"],
)  # fmt: skip
def test_standard_spellings_of_one_instant(text):
    assert DATES.value(text) == seconds(2021, 3, 4, 14, 30)


def test_week_dates_and_ordinal_dates_agree_with_the_calendar():
    for day in (date(1995, 1, 1) + timedelta(days) for days in range(0, 11000, 3)):
        year, week, weekday = day.isocalendar()
        texts = f"{year}-W{week:02}-{weekday}", f"{day.year}-{day.timetuple().tm_yday:03}"
        assert set(map(DATES.value, texts)) == {seconds(day.year, day.month, day.day)}


def test_a_leap_second_stays_in_its_day():
    assert DATES.value("2016-12-31T23:59:60Z") == DATES.value("20161231T235960Z") == seconds(2016, 12, 31, 23, 59, 59)


@pytest.mark.parametrize("zone", ["IST", "ACST", "ChST", "Asia/Kolkata", "America/Port-au-Prince"])
def test_a_zone_whose_offset_is_not_known_leaves_the_time_as_written(zone):
    assert NUMBERS.value(f"3:04 PM {zone}") == 15 * 3600 + 240
    for text in f"March 4, 2021 3:04 PM {zone}", f"2021-03-04T15:04:00 {zone}", f"Thu Mar 4 15:04:00 {zone} 2021":
        assert DATES.value(text) == seconds(2021, 3, 4, 15, 4)
    assert DATES.value("March 4, 2021 3:04 PM lunch") is None


def test_a_duration_written_like_a_date_equals_the_one_with_letters():
    for dated, lettered in {
        "P0003-06-04T12:30:05": "P3Y6M4DT12H30M5S",
        "P00030604T123005.5": "P3Y6M4DT12H30M5.5S",
        "-P0003-06-04": "-P3Y6M4D",
        "P0000-00-00T00:45": "PT45M",
        "P0003-06": "P3Y6M",
        "P0003-185": "P3Y185D",
    }.items():
        assert NUMBERS.value(dated) == NUMBERS.value(lettered) is not None
    assert [NUMBERS.value(key) for key in ("P00000123", "P0003-13-01", "P0003-06-04T", "P0003-6")] == [None] * 4


def test_the_usual_forms_of_a_date_are_read_as_they_are_after_a_space():
    rng = np.random.default_rng(0)
    for fields in rng.integers(0, [2500, 14, 33, 26, 62, 62], (2000, 6)).tolist():
        day, clock = "{:04}-{:02}-{:02}".format(*fields), "{:02}:{:02}:{:02}".format(*fields[3:])
        for text in day, f"{day}T{clock}", f"{day} {clock}Z":
            assert DATES.readings(text) == DATES.readings(f" {text} ")
