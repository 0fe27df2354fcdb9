"""How SQL reads a table's cells. The query cannot know a column's type, so it asks the engine as it runs.

A reading is some stages, of which the last names "cell": a double or a level's code, as `Numbers` and `Codes` give
them. Infinity, or a NULL code, refuses the row.
"""

from __future__ import annotations

import string
from collections.abc import Callable
from decimal import Decimal

from .._encoding.conventions import MARKS
from .._encoding.encoding import Encoding
from .._runtime.dispatch import kernels
from ._dialects import Dialect, choose
from ._inputs import Input
from ._levels import WHITE_SPACE, Spellings, code_of, doubles_of, numerals_of
from ._sql_dates import Stage, date_stages

MOST_REPLACEMENTS = 200  # each nests the last, and engines limit an expression's depth


def read_cell(each: Input, dialect: Dialect) -> list[Stage]:
    column = "t." + dialect.quoted(each.name)  # SQLite takes a lone quoted name for a string if no column has it
    encoding, refused = each.encoding, dialect.number(float("inf"))
    text = dialect.trim(dialect.spelling(column), WHITE_SPACE)
    if each.levels:
        return read_code(encoding, column, dialect)
    is_gap = f"@text IS NULL OR @text IN ({', '.join(map(dialect.string, sorted(encoding.gaps)))})"
    if encoding.reads == "dates":
        cell = choose((is_gap, "NULL"), otherwise=f"coalesce(@seconds, {refused})")
        first = {"text": choose((f"{column} IS NOT NULL", text))}
        return [first, *date_stages(encoding.convention, dialect), {"cell": cell}]
    is_number = f"{column} IS NULL OR {dialect.holds(column, 'floats', 'integers', 'decimals', 'bools')}"
    if encoding.kind is None:  # as the estimators of arrays read, and in one stage, since they may have many columns
        value = dialect.plain_numeral(dialect.trim(dialect.spelling(column), string.whitespace))
        return [{"cell": choose((is_number, dialect.double(column)), otherwise=f"coalesce({value}, {refused})")}]
    first = {"number": choose((is_number, dialect.double(column))), "text": choose((is_number, "NULL"), otherwise=text)}
    return [
        first,
        {"signed": choose(("@text LIKE '(%)'", "'-' || substr(@text, 2, length(@text) - 2)"), otherwise="@text")},
        {"cell": choose((is_gap, "@number"), otherwise=f"coalesce({read_numeral(encoding, dialect)}, {refused})")},
    ]


def read_numeral(encoding: Encoding, dialect: Dialect) -> str:
    """What @text means, or NULL. It follows src/input/spellings.pyx, but gives NULL for some rarer spellings."""
    with_point, with_comma = (dialect.numeral("@signed", mark) for mark in ".,")
    if encoding.convention is None:
        prefers_point = "@text LIKE '%$%' OR NOT (@text LIKE '%,%' OR @text LIKE '%€%')"
        value = choose((f"{prefers_point} OR {with_comma} IS NULL", with_point), (f"{with_point} IS NULL", with_comma))
    else:
        value = with_point if encoding.convention == MARKS[0] else with_comma
    if encoding.reads == "numbers":
        return f"{value}, {dialect.duration('@text')}"
    truths = {word: int(truth) for word, truth in kernels.TRUTHS.items()}
    return f"{value}, {dialect.find_text(dialect.lower('@text'), truths)}"


def read_code(encoding: Encoding, column: str, dialect: Dialect) -> list[Stage]:
    levels, gap, unseen = encoding.levels, len(encoding.levels), len(encoding.levels) + 1

    def found(lookup: Callable[[str, dict], str], key: str, codes: dict) -> str:
        return lookup(key, codes) if codes else "CAST(NULL AS integer)"

    text, double, spellings = dialect.spelling(column), dialect.double(column), Spellings.of(encoding)
    numerals = {key: code for number, code in numerals_of(encoding).items() for key in numeral_keys(number)}
    is_foreign = not (encoding.exact or levels.by_number)  # numbers, where words were learned
    other_number = "NULL" if is_foreign else unseen
    of_floats = found(dialect.find_double, double, doubles_of(encoding))
    of_numerals = found(dialect.find_text, numeral_key(text), numerals)
    of_bools = choose((f"{double} = 1", code_of(encoding, True)), otherwise=code_of(encoding, False))
    typed = choose(
        (f"{column} IS NULL OR {dialect.holds(column, 'floats', 'decimals')} AND {double} IS NULL", gap),
        (dialect.holds(column, "floats"), f"coalesce({of_floats}, {other_number})"),
        (dialect.holds(column, "decimals", "integers"), f"coalesce({of_numerals}, {other_number})"),
        (dialect.holds(column, "bools"), of_bools),
    )
    # The engine may spell bytes and times otherwise than the library that training read them with.
    unmatched = choose(
        (dialect.holds(column, "floats", "decimals", "integers"), other_number),
        (dialect.holds(column, "bytes", "times"), "NULL"),
        otherwise=unseen,
    )
    trimmed = text if encoding.exact else dialect.trim(text, WHITE_SPACE)
    stages = [{"typed": typed, "text": trimmed, "unmatched": unmatched}]
    tries = ["@typed", dialect.find_text("@text", spellings.exact)]
    if encoding.exact:
        return [*stages, {"cell": f"coalesce({', '.join(tries)}, @unmatched)"}]

    folded, doubts = dialect.lower("@text"), []
    if len(spellings.replacements) > MOST_REPLACEMENTS:
        doubts.append(dialect.has_any("@text", "".join(spellings.replacements)))
    else:
        for old, new in spellings.replacements.items():
            folded = f"replace({folded}, {dialect.string(old)}, {dialect.string(new)})"
    tries.append(found(dialect.find_text, folded, spellings.folded))
    if levels.by_number:
        doubles = {float(x): code for x, code in levels.by_number.items() if code is not None and abs(x) < 2**53}
        number = f"coalesce({dialect.plain_numeral('@text')}, {dialect.duration('@text')})"
        tries.append(found(dialect.find_double, number, doubles))
        doubts.append(
            f"abs({number}) >= {dialect.number(2.0**53)} AND (@text LIKE '0%' OR {dialect.has_any('@text', '.eE+')})"
        )
    if levels.by_date:
        stages += date_stages(None, dialect)
        dates = {seconds: code for seconds, code in levels.by_date.items() if code is not None}
        tries.append(found(dialect.find_double, "@seconds", dates))
        tries.append(choose(("@seconds IS NOT NULL", unseen)))
        doubts.append(dialect.has_any("@text", "0123456789"))
    last = choose((" OR ".join(doubts), "NULL"), otherwise="@unmatched") if doubts else "@unmatched"
    return [*stages, {"cell": f"coalesce({', '.join(tries)}, {last})"}]


def numeral_key(text: str) -> str:
    """A number's sign and digits, without the zeros around them. No digit is lost, as it might be in a double."""
    digits = choose((f"{text} LIKE '%.%'", f"rtrim(rtrim({text}, '0'), '.')"), otherwise=text)
    sign = choose((f"{text} LIKE '-%'", "'-'"), otherwise="'+'")
    return f"{sign} || ltrim({digits}, '+-0')"


def numeral_keys(number: Decimal) -> list[str]:
    """What `numeral_key` can give for it."""
    whole, _, fraction = f"{number.copy_abs():f}".partition(".")
    digits = f"{whole}.{fraction}".strip("0").removesuffix(".")
    return [sign + digits for sign, fits in [("+", number >= 0), ("-", number <= 0)] if fits]
