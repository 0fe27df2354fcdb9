"""A date's text as seconds since 1970, in SQL that every engine takes. It follows src/input/dates.pyx.

The engines' own parsers differ, and some raise. Rarer spellings, such as those with a weekday, give NULL.
"""

from __future__ import annotations

import string
from typing import TypeAlias

from ._dialects import Dialect, choose

Stage: TypeAlias = dict[str, str]  # expressions by name. Those of later stages refer to them as @name

DIGITS, LETTERS = string.digits, string.ascii_lowercase
MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:size]: month for month, name in enumerate(MONTH_NAMES.split(), 1) for size in (3, 9)} | {"sept": 9}
MARCH_OF_YEAR_0 = -719468  # in days since 1970


def date_stages(convention: str | None, dialect: Dialect) -> list[Stage]:
    """From @text to @seconds."""

    def number(digits: str) -> str:
        is_number = f"length({digits}) BETWEEN 1 AND 4 AND ltrim({digits}, '{DIGITS}') = ''"
        return choose((is_number, f"CAST({digits} AS {dialect.double_type})"))

    century = choose(
        ("length(@year_text) = 4", 0), ("length(@year_text) = 2", "CASE WHEN @year_text < '69' THEN 2000 ELSE 1900 END")
    )
    return [
        _split(dialect.lower("@text"), DIGITS + LETTERS, "first", "after_first"),
        _split("ltrim(substr(@after_first, 2))", DIGITS + LETTERS, "second", "after_second"),
        _split("ltrim(substr(@after_second, 2))", DIGITS, "third", "time"),
        _split("ltrim(@time, ' t,')", DIGITS + ":", "clock", "after_clock")
        | {"order": _order(convention, number("@first"), number("@second"))},
        {
            "year_text": "CASE @order WHEN 'year first' THEN @first ELSE @third END",
            "month_text": "CASE @order WHEN 'month first' THEN @first ELSE @second END",
            "day_text": "CASE @order WHEN 'year first' THEN @third WHEN 'month first' THEN @second "
            "WHEN 'day first' THEN @first END",
            "padded": choose(("@clock LIKE '_:%'", "'0' || @clock"), otherwise="@clock"),
            "suffix": f"trim(CASE WHEN @after_clock LIKE '.%' THEN ltrim(substr(@after_clock, 2), '{DIGITS}') "
            "ELSE @after_clock END)",
        },
        {
            "year": f"nullif({number('@year_text')} + {century}, 0)",
            "month": f"coalesce({number('@month_text')}, {dialect.find_text('@month_text', MONTHS)})",
            "day": choose(("@day_text = '' AND @after_second = ''", 1), ("length(@day_text) < 3", number("@day_text"))),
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
    """The leading run of those characters, and the rest."""
    after = f"ltrim({text}, '{characters}')"
    return {run: f"substr({text}, 1, length({text}) - length({after}))", rest: after}


def _order(convention: str | None, first: str, second: str) -> str:
    """Of the three fields. NULL if they are no date, or if only a convention could tell."""
    mark, next_mark = "substr(@after_first, 1, 1)", "substr(@after_second, 1, 1)"
    is_month = f"@after_second = '' AND length(@second) = 2 AND {mark} IN ('-', '/') AND {first} BETWEEN 1800 AND 2199"
    alike = f"{mark} = {next_mark} AND {mark} IN ('-', '/', '.')"
    version = f"{mark} = '.' AND length(@second) = 1 AND length(@third) <> 4"
    alone = choose((f"{first} > 12", "'day first'"), (f"{second} > 12 OR {first} = {second}", "'month first'"))
    return choose(
        (is_month, "'year first'"),
        (f"@third = '' OR {mark} || {next_mark} <> '' AND ltrim({mark} || {next_mark}, '-/., ') <> ''", "NULL"),
        (f"{first} IS NULL", "'month first'"),
        (f"{second} IS NULL", "CASE length(@first) WHEN 4 THEN 'year first' ELSE 'day first' END"),
        (f"NOT ({alike}) OR length(@second) > 2", "NULL"),
        ("length(@first) = 4", "'year first'"),
        (version, "NULL"),
        otherwise=alone if convention is None else f"'{convention}'",
    )


def _midnight() -> str:
    """Years are counted from March, so that a leap day is the last."""

    def days_before(month: str) -> str:
        year, from_march = f"(@year + floor(({month} - 3) / 12.0))", f"({month} - 3 - 12 * floor(({month} - 3) / 12.0))"
        leap_days = f"floor({year} / 4) - floor({year} / 100) + floor({year} / 400)"
        return f"(365 * {year} + {leap_days} + floor((153 * {from_march} + 2) / 5))"

    exists = f"@month BETWEEN 1 AND 12 AND @day BETWEEN 1 AND {days_before('@month + 1')} - {days_before('@month')}"
    return choose((exists, f"86400 * ({days_before('@month')} + @day + {MARCH_OF_YEAR_0 - 1})"))


def _time_of_day() -> str:
    hours = choose(
        ("@half_day IS NULL AND @hours < 24", "@hours"),
        ("@hours = 12", "@half_day"),
        ("@hours < 12", "@hours + @half_day"),
    )
    is_offset = "length(@zone) IN (3, 5) AND @zone_hours < 24 AND @zone_minutes < 60"
    sign = "CASE substr(@zone, 1, 1) WHEN '+' THEN 1 WHEN '-' THEN -1 END"
    ahead = choose(
        ("@zone IN ('', 'z', 'utc', 'gmt')", 0), (is_offset, f"{sign} * (3600 * @zone_hours + 60 * @zone_minutes)")
    )
    is_clock = "(@padded LIKE '__:__' OR @padded LIKE '__:__:__') AND @minutes < 60 AND @rest < 60"
    return choose(("@time = ''", 0), (is_clock, f"3600 * {hours} + 60 * @minutes + @rest - {ahead}"))
