"""How SQL reads a table's cells. The query cannot know a column's type, so it asks the engine as it runs."""

from __future__ import annotations

from collections.abc import Callable
from decimal import Decimal

from ._dialects import Dialect, choose
from ._inputs import Input, doubles_of, numerals_of

WHITE_SPACE = " \t\n\r\v\f"


def read_cell(each: Input, dialect: Dialect) -> str:
    """A double or a level's code, as `Numbers` and `Codes` give them. Infinity, or a NULL code, refuses the row."""
    column = "t." + dialect.quoted(each.name)  # SQLite takes a lone quoted name for a string if no column has it
    return read_code(each, column, dialect) if each.levels else read_number(each, column, dialect)


def read_number(each: Input, column: str, dialect: Dialect) -> str:
    text = dialect.trim(dialect.spelling(column), WHITE_SPACE)
    return choose(
        (dialect.holds(column, "floats", "integers", "decimals", "bools"), dialect.double(column)),
        (f"{column} IS NULL" + f" OR {text} = ''" * each.takes_text, "NULL"),
        (dialect.is_numeral(text), f"CAST({text} AS {dialect.double_type})"),
        otherwise=dialect.number(float("inf")),
    )


def read_code(each: Input, column: str, dialect: Dialect) -> str:
    assert each.levels is not None
    gap, unseen = len(each.levels), len(each.levels) + 1

    def code_of(cell: object) -> int:
        return unseen if (code := each.code(cell)) is None else code

    def found(lookup: Callable[[str, dict], str], key: str, codes: dict, otherwise: object = unseen) -> str:
        return f"coalesce({lookup(key, codes)}, {otherwise})" if codes else str(otherwise)

    text, double = dialect.spelling(column), dialect.double(column)
    texts = {level: code for code, level in enumerate(each.levels)}
    numerals = {key: code for number, code in numerals_of(each).items() for key in numeral_keys(number)}
    # The engine may spell these otherwise than the library that training read them with.
    unmatched = choose((dialect.holds(column, "bytes", "times"), "NULL"), otherwise=unseen)
    return choose(
        (f"{column} IS NULL OR {dialect.holds(column, 'floats', 'decimals')} AND {double} IS NULL", gap),
        (dialect.holds(column, "floats"), found(dialect.find_double, double, doubles_of(each))),
        (dialect.holds(column, "decimals"), found(dialect.find_text, numeral_key(text), numerals)),
        (dialect.holds(column, "bools"), choose((f"{double} = 1", code_of(True)), otherwise=code_of(False))),
        otherwise=found(dialect.find_text, text, texts, unmatched),
    )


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
