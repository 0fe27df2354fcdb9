"""SQL that parses a date's text as seconds since 1970. It follows src/input/dates.pyx.

The engines' own parsers differ, and some raise, so this uses only string functions that all of them have. Rarer
spellings, such as those with a weekday, give NULL.
"""

from __future__ import annotations

import string
from typing import TypeAlias

from ._dialects import Dialect, case_when

Stage: TypeAlias = dict[str, str]  # A stage has expressions by name. Later stages refer to them as @name.

DIGITS, LETTERS = string.digits, string.ascii_lowercase
MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:size]: month for month, name in enumerate(MONTH_NAMES.split(), 1) for size in (3, 9)} | {"sept": 9}
MARCH_OF_YEAR_0 = -719468  # The first of March of the year 0 was this many days after 1970 began.


def parse_date(convention: str | None, dialect: Dialect) -> list[Stage]:
    """Return the stages that turn @text into @seconds. `convention` is the order of day and month, if it is known.

    They cut the text into three fields and a time, decide which field is which, and then turn the parts into numbers.
    """

    def number(digits: str) -> str:
        """Return one to four digits as a double, and any other text as NULL."""
        is_number = f"length({digits}) BETWEEN 1 AND 4 AND ltrim({digits}, '{DIGITS}') = ''"
        return case_when((is_number, f"CAST({digits} AS {dialect.double_type})"))

    century = case_when(
        ("length(@year_text) = 4", 0), ("length(@year_text) = 2", "CASE WHEN @year_text < '69' THEN 2000 ELSE 1900 END")
    )
    time = case_when(("@time LIKE 't%' OR @time LIKE ',%'", "ltrim(substr(@time, 2))"), otherwise="ltrim(@time)")
    has_fraction = "@after_clock LIKE '.%' AND length(@clock) > 6"  # Only seconds have one.
    return [
        _split(dialect.lower("@text"), DIGITS + LETTERS, "first", "after_first"),
        _split("ltrim(substr(@after_first, 2))", DIGITS + LETTERS, "second", "after_second"),
        _split("ltrim(substr(@after_second, 2))", DIGITS, "third", "time"),
        _split(time, DIGITS + ":", "clock", "after_clock")
        | {"order": _field_order(convention, number("@first"), number("@second"))},
        {
            "year_text": "CASE @order WHEN 'year first' THEN @first ELSE @third END",
            "month_text": "CASE @order WHEN 'month first' THEN @first ELSE @second END",
            "day_text": "CASE @order WHEN 'year first' THEN @third WHEN 'month first' THEN @second "
            "WHEN 'day first' THEN @first END",
            "padded": case_when(("@clock LIKE '_:%'", "'0' || @clock"), otherwise="@clock"),
            "suffix": f"trim(CASE WHEN {has_fraction} THEN ltrim(substr(@after_clock, 2), '{DIGITS}') "
            "ELSE @after_clock END)",
        },
        {
            "year": f"nullif({number('@year_text')} + {century}, 0)",
            "month": f"coalesce({number('@month_text')}, {dialect.find_text('@month_text', MONTHS)})",
            "day": case_when(
                ("@day_text = '' AND @after_second = ''", 1), ("length(@day_text) < 3", number("@day_text"))
            ),
            "hours": number("substr(@padded, 1, 2)"),
            "minutes": number("substr(@padded, 4, 2)"),
            "rest": number("substr(@padded || ':00', 7, 2)"),
            "half_day": "CASE substr(@suffix, 1, 2) WHEN 'am' THEN 0 WHEN 'pm' THEN 12 END",
            "zone": "replace(CASE WHEN substr(@suffix, 1, 2) IN ('am', 'pm') THEN trim(substr(@suffix, 3)) "
            "ELSE @suffix END, ':', '')",
        },
        {"zone_hours": number("substr(@zone, 2, 2)"), "zone_minutes": number("substr(@zone || '00', 4, 2)")},
        {"seconds": f"{_midnight()} + {_time_of_day()}"},
    ]


def _split(text: str, characters: str, run: str, rest: str) -> Stage:
    """Return a stage that names the text's leading run of those characters `run`, and what follows it `rest`."""
    after = f"ltrim({text}, '{characters}')"
    return {run: f"substr({text}, 1, length({text}) - length({after}))", rest: after}


def _field_order(convention: str | None, first: str, second: str) -> str:
    """Return the order of the three fields. It is NULL if they are no date, or if only a convention could tell."""
    mark, next_mark = "substr(@after_first, 1, 1)", "substr(@after_second, 1, 1)"
    is_month = f"@after_second = '' AND length(@second) = 2 AND {mark} IN ('-', '/') AND {first} BETWEEN 1800 AND 2199"
    alike = f"{mark} = {next_mark} AND {mark} IN ('-', '/', '.')"
    version = f"{mark} = '.' AND length(@second) = 1 AND length(@third) <> 4"
    before_name = "NULL" if convention == "year first" else "'day first'"  # This is the order of 21-Jan-04.
    alone = case_when((f"{first} > 12", "'day first'"), (f"{second} > 12 OR {first} = {second}", "'month first'"))
    return case_when(
        (is_month, "'year first'"),
        (f"@third = '' OR {mark} || {next_mark} <> '' AND ltrim({mark} || {next_mark}, '-/., ') <> ''", "NULL"),
        (f"{first} IS NULL", "'month first'"),
        (f"{second} IS NULL", case_when(("length(@first) = 4", "'year first'"), otherwise=before_name)),
        (f"NOT ({alike}) OR length(@second) > 2", "NULL"),
        ("length(@first) = 4", "'year first'"),
        (version, "NULL"),
        otherwise=alone if convention is None else f"'{convention}'",
    )


def _midnight() -> str:
    """Return the seconds from 1970 to the start of the day. Years count from March, so that a leap day is last."""

    def days_before(month: str) -> str:
        year, from_march = f"(@year + floor(({month} - 3) / 12.0))", f"({month} - 3 - 12 * floor(({month} - 3) / 12.0))"
        leap_days = f"floor({year} / 4) - floor({year} / 100) + floor({year} / 400)"
        return f"(365 * {year} + {leap_days} + floor((153 * {from_march} + 2) / 5))"

    exists = f"@month BETWEEN 1 AND 12 AND @day BETWEEN 1 AND {days_before('@month + 1')} - {days_before('@month')}"
    return case_when((exists, f"86400 * ({days_before('@month')} + @day + {MARCH_OF_YEAR_0 - 1})"))


def _time_of_day() -> str:
    """Return the seconds from that midnight in UTC to the time, or 0 if the text has no time."""
    hours = case_when(
        ("@half_day IS NULL AND @hours < 24", "@hours"),
        ("@hours = 12", "@half_day"),
        ("@hours < 12", "@hours + @half_day"),
    )
    is_offset = "length(@zone) IN (3, 5) AND @zone_hours < 24 AND @zone_minutes < 60"
    sign = "CASE substr(@zone, 1, 1) WHEN '+' THEN 1 WHEN '-' THEN -1 END"
    ahead = case_when(
        ("@zone IN ('', 'z', 'utc', 'gmt')", 0), (is_offset, f"{sign} * (3600 * @zone_hours + 60 * @zone_minutes)")
    )
    is_clock = "(@padded LIKE '__:__' OR @padded LIKE '__:__:__') AND @minutes < 60 AND @rest < 60"
    return case_when(("@time = ''", 0), (is_clock, f"3600 * {hours} + 60 * @minutes + @rest - {ahead}"))
