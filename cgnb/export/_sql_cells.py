"""SQL that reads a table's cells as the model does. A query cannot know a column's type, so it asks as it runs.

A column is read in a list of stages. The last stage defines "cell", which is a double or a category's code. Infinity,
or a NULL code, refuses the row. Typed dates and durations never become text, whose form depends on the connection.
"""

from __future__ import annotations

import math
import string
from collections.abc import Callable
from decimal import Decimal

from .._encoding.conventions import MARKS, NO_UNIT, Unit
from .._encoding.encoding import WHITE_SPACE, Encoding
from .._runtime.dispatch import compiled
from ._categories import LARGEST_EXACT_INTEGER, CategoryTables
from ._dialects import CURRENCY_SIGNS, NUMBER_TYPES, Dialect, case_when
from ._inputs import Input
from ._sql_dates import Stage, parse_date
from ._transforms import FURTHEST

MAX_REPLACEMENTS = 200  # Each call of replace nests in the last, and engines allow a depth of 1,000 in all.


def read_cell(column: Input, dialect: Dialect) -> list[Stage]:
    """Return the stages that read one column of the table `t`."""
    cell = "t." + dialect.quote(column.name)  # SQLite takes a lone quoted name for a string if no column has it.
    if column.tables is not None:
        return read_category(cell, column.tables, dialect)
    if column.encoding.reads == "dates":
        return read_date(cell, column.encoding, dialect)
    if column.encoding.kind is None:
        return read_plain_number(cell, dialect)
    return read_number(cell, column.encoding, dialect)


def or_refused(value: str, dialect: Dialect) -> str:
    """Return the value, with infinity in place of NULL, since NULL would be taken for a missing value."""
    return f"coalesce({value}, {dialect.number(float('inf'))})"


def is_missing_text(encoding: Encoding, dialect: Dialect) -> str:
    """Return the test of whether @text is NULL or marks a missing value."""
    return f"@text IS NULL OR @text IN ({', '.join(map(dialect.string, sorted(encoding.missing_markers)))})"


def read_plain_number(cell: str, dialect: Dialect) -> list[Stage]:
    """Read as the estimators of arrays do. This takes one stage, since they may have thousands of columns."""
    is_number = f"{cell} IS NULL OR {dialect.has_type(cell, *NUMBER_TYPES)}"
    parsed = dialect.parse_plain_number(dialect.trim(dialect.as_text(cell), string.whitespace))
    return [{"cell": case_when((is_number, dialect.as_double(cell)), otherwise=or_refused(parsed, dialect))}]


def read_number(cell: str, encoding: Encoding, dialect: Dialect) -> list[Stage]:
    """Read a numeric column of a raw table, which may hold numbers, durations or their text."""
    typed = [(f"{cell} IS NULL OR {dialect.has_type(cell, *NUMBER_TYPES)}", dialect.as_double(cell))]
    if dialect.has_time_types:
        typed.append((dialect.has_type(cell, "durations"), dialect.as_duration(cell)))
    texts = [(test, "NULL") for test, _ in typed]
    if dialect.has_time_types:
        texts.append((dialect.has_type(cell, "dates"), "'a date'"))  # This is no numeral, so it refuses the row.
    text = case_when(*texts, otherwise=dialect.trim(dialect.as_text(cell), WHITE_SPACE))
    bare = remove_unit(encoding.unit, dialect)
    # Accountants write a negative number in brackets.
    signed = case_when((f"{bare} LIKE '(%)'", f"'-' || substr({bare}, 2, length({bare}) - 2)"), otherwise=bare)
    number = "@number"
    if encoding.kind == "kernel":
        ends = [(f"@number = {dialect.number(sign * math.inf)}", dialect.number(sign * FURTHEST)) for sign in (1, -1)]
        number = case_when(*ends, otherwise=number)
    parsed = or_refused(parse_number(encoding, dialect), dialect)
    return [
        {"number": case_when(*typed), "text": text},
        {"signed": signed},
        {"cell": case_when((is_missing_text(encoding, dialect), number), otherwise=parsed)},
    ]


def remove_unit(unit: Unit, dialect: Dialect) -> str:
    """Return @text without the text that the column's numbers have around them, such as "kg", if it has that."""
    if unit == NO_UNIT:
        return "@text"
    prefix, suffix = unit
    cases = []
    is_plural = len(suffix) > 2 and suffix.endswith("s")  # A column in "years" may also have "1 year".
    for ending in [suffix, suffix[:-1]] if is_plural else [suffix]:
        n_around = len(prefix) + len(ending)
        inner = f"substr(@text, {len(prefix) + 1}, abs(length(@text) - {n_around}))"
        cases.append((f"@text = {dialect.string(prefix)} || {inner} || {dialect.string(ending)}", f"trim({inner})"))
    return case_when(*cases, otherwise="@text")


def parse_number(encoding: Encoding, dialect: Dialect) -> str:
    """Return the number that @text spells. It follows src/input/spellings.pyx, but gives NULL for rarer spellings."""
    with_point, with_comma = (dialect.parse_formatted_number("@signed", mark) for mark in ".,")
    if encoding.convention is None:
        prefers_point = f"@signed LIKE '%$%' OR NOT ({dialect.has_any('@signed', ',' + CURRENCY_SIGNS)})"
        value = case_when(
            (f"{prefers_point} OR {with_comma} IS NULL", with_point), (f"{with_point} IS NULL", with_comma)
        )
    else:
        value = with_point if encoding.convention == MARKS[0] else with_comma
    if encoding.unit != NO_UNIT:
        return value
    if encoding.reads == "numbers":
        return f"coalesce({value}, {dialect.parse_duration('@text')})"
    truths = {word: int(truth) for word, truth in compiled.TRUTHS.items()}
    return f"coalesce({value}, {dialect.find_text(dialect.lower('@text'), truths)})"


def read_date(cell: str, encoding: Encoding, dialect: Dialect) -> list[Stage]:
    """Read a column of dates or their text, as seconds since 1970."""
    typed = [(f"{cell} IS NULL", dialect.as_double("NULL"))]
    if dialect.has_time_types:
        typed.append((dialect.has_type(cell, "dates", "durations"), or_refused(dialect.as_date(cell), dialect)))
    text = case_when(*((test, "NULL") for test, _ in typed), otherwise=dialect.trim(dialect.as_text(cell), WHITE_SPACE))
    return [
        {"number": case_when(*typed), "text": text},
        *parse_date(encoding.convention, dialect),
        {"cell": case_when((is_missing_text(encoding, dialect), "@number"), otherwise=or_refused("@seconds", dialect))},
    ]


def read_category(cell: str, tables: CategoryTables, dialect: Dialect) -> list[Stage]:
    """Read a categorical column as codes. A typed cell is looked up by its value, and any other by its text."""
    text, double = dialect.as_text(cell), dialect.as_double(cell)
    # The model refuses a number where it learned only words.
    unmatched_number = "NULL" if tables.encoding.has_only_words else tables.unseen
    numerals = {key: code for number, code in tables.by_decimal.items() for key in list_numeral_keys(number)}
    float_code = look_up(dialect.find_double, double, tables.by_double)
    decimal_code = look_up(dialect.find_text, numeral_key(text), numerals)
    bool_code = case_when((f"{double} = 1", tables.find_code(True)), otherwise=tables.find_code(False))
    typed: list[tuple[str, object]] = [
        (f"{cell} IS NULL OR {dialect.has_type(cell, 'floats', 'decimals')} AND {double} IS NULL", tables.missing),
        (dialect.has_type(cell, "floats"), f"coalesce({float_code}, {unmatched_number})"),
        (dialect.has_type(cell, "decimals", "integers"), f"coalesce({decimal_code}, {unmatched_number})"),
        (dialect.has_type(cell, "bools"), bool_code),
    ]
    trimmed = dialect.trim(text, tables.encoding.padding)
    if dialect.has_time_types:
        date_code = look_up(dialect.find_double, dialect.as_date(cell), tables.by_date)
        duration_code = look_up(dialect.find_double, dialect.as_duration(cell), tables.by_double)
        typed.append((dialect.has_type(cell, "dates"), f"coalesce({date_code}, {tables.unseen})"))
        typed.append((dialect.has_type(cell, "durations"), f"coalesce({duration_code}, {unmatched_number})"))
        trimmed = case_when((dialect.has_type(cell, "dates", "durations"), "NULL"), otherwise=trimmed)
    unmatched = case_when(
        (dialect.has_type(cell, "floats", "decimals", "integers", "durations"), unmatched_number),
        (dialect.has_type(cell, "respelled"), "NULL"),  # It may be a known category in another spelling.
        otherwise=tables.unseen,
    )
    stages = [{"typed": case_when(*typed), "text": trimmed, "unmatched": unmatched}]
    if tables.has_dates:
        stages += parse_date(None, dialect)
    by_value, doubts = match_by_value(tables, dialect)
    lookups = ["@typed", look_up(dialect.find_text, "@text", tables.by_spelling), *by_value]
    last_resort = case_when((" OR ".join(doubts), "NULL"), otherwise="@unmatched") if doubts else "@unmatched"
    return [*stages, {"cell": f"coalesce({', '.join(lookups)}, {last_resort})"}]


def match_by_value(tables: CategoryTables, dialect: Dialect) -> tuple[list[str], list[str]]:
    """Return the lookups of @text without its case, as a number and as a date; and the tests that make it doubtful."""
    folded, doubts = dialect.lower("@text"), []
    if len(tables.foldings) > MAX_REPLACEMENTS:
        doubts.append(dialect.has_any("@text", "".join(tables.foldings)))
    else:
        for old, new in tables.foldings.items():
            folded = f"replace({folded}, {dialect.string(old)}, {dialect.string(new)})"
    lookups = [look_up(dialect.find_text, folded, tables.by_folded_spelling)]
    if tables.has_numbers:
        number = f"coalesce({dialect.parse_plain_number('@text')}, {dialect.parse_duration('@text')})"
        lookups.append(look_up(dialect.find_double, number, tables.by_parsed_number))
        is_inexact = f"abs({number}) >= {dialect.number(float(LARGEST_EXACT_INTEGER))}"
        doubts.append(f"{is_inexact} AND (@text LIKE '0%' OR {dialect.has_any('@text', '.eE+')})")
        doubts.append(f"{number} IS NULL AND @text LIKE '%:%' AND {dialect.has_any('@text', string.digits)}")
    if tables.has_dates:
        lookups.append(look_up(dialect.find_double, "@seconds", tables.by_parsed_date))
        lookups.append(case_when(("@seconds IS NOT NULL", tables.unseen)))
        doubts.append(dialect.has_any("@text", string.digits))
    return lookups, doubts


def look_up(find: Callable[[str, dict], str], key: str, codes: dict) -> str:
    """Return the dialect's search for a key among the codes, or NULL if there are none."""
    return find(key, codes) if codes else "CAST(NULL AS integer)"


def numeral_key(text: str) -> str:
    """Return a numeral's sign and digits, without the zeros around them. A double might lose digits."""
    digits = case_when((f"{text} LIKE '%.%'", f"rtrim(rtrim({text}, '0'), '.')"), otherwise=text)
    sign = case_when((f"{text} LIKE '-%'", "'-'"), otherwise="'+'")
    return f"{sign} || ltrim({digits}, '+-0')"


def list_numeral_keys(number: Decimal) -> list[str]:
    """Return the texts that `numeral_key` can give for a number. Zero has two."""
    whole, _, fraction = f"{number.copy_abs():f}".partition(".")
    digits = f"{whole}.{fraction}".strip("0").removesuffix(".")
    return [sign + digits for sign, fits in [("+", number >= 0), ("-", number <= 0)] if fits]
