"""What differs between SQL engines. `Dialect` has what most share."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from typing import TypeAlias

from .._data.checks import shown
from ._inputs import check_no_nul

Cell: TypeAlias = str | float  # an expression, or a constant

BRANCHES = 4  # of each CASE in a search


class Dialect:
    name: str
    most_columns: int  # of a SELECT
    fence = ""  # ends a step, so that the planner does not copy its expressions into every use
    minimum, maximum = "least", "greatest"
    raises = False  # on overflow and underflow

    def identity(self, name: str) -> bytes:
        """Two names are one if this is the same."""
        return name.encode().lower()

    def quoted(self, name: str) -> str:
        check_no_nul(name, "SQL")
        if not name:
            raise ValueError("A name in SQL cannot be empty.")
        return '"' + name.replace('"', '""') + '"'

    def string(self, text: str) -> str:
        check_no_nul(text, "SQL")
        return "'" + text.replace("'", "''") + "'"

    def number(self, x: float) -> str:
        """A double, where a plain 0.1 would be a decimal."""
        if not math.isfinite(x):
            return f"'{x}'::float8"
        return repr(x) if "e" in repr(x) else f"{x!r}e0"

    def blob(self, data: bytes) -> str:
        return f"unhex('{data.hex()}')"

    def label(self, label: object) -> str:
        if isinstance(label, str):
            return self.string(label)
        if isinstance(label, bytes):
            return self.blob(label)
        return self.number(label) if isinstance(label, float) else str(label).upper()

    def text(self, cell: Cell) -> str:
        return cell if isinstance(cell, str) else self.number(cell)

    def times(self, x: Cell, y: Cell) -> str:
        return f"({self.text(x)} * {self.text(y)})"

    def index(self, x: str) -> str:
        return f"CAST(trunc({x}) AS integer)"

    def read(self, column: str, is_flag: bool) -> str:
        """As a double, with NULL for a gap."""
        return f"nullif(CAST({column} AS float8), 'nan'::float8)"

    def code(self, column: str, levels: list[str]) -> str:
        """The index of a text among the levels, by its bytes and whatever the column's collation. NULL if none."""
        raise NotImplementedError

    def take(self, values: list[float], index: str) -> str:
        raise NotImplementedError


class DuckDB(Dialect):
    name = "DuckDB"
    most_columns = 10_000  # it has no limit of its own, but plans wide queries slowly

    def code(self, column: str, levels: list[str]) -> str:
        enumeration = f"ENUM({', '.join(map(self.string, levels))})"
        return f"CAST(enum_code(TRY_CAST(CAST({column} AS text) AS {enumeration})) AS integer)"

    def take(self, values: list[float], index: str) -> str:
        return f"[{', '.join(map(self.number, values))}][{index} + 1]"


class PostgreSQL(Dialect):
    name = "PostgreSQL"
    most_columns = 1600
    # No limit, but the planner takes a tenth of the cost at each. Otherwise JIT compiles the query, for minutes.
    fence = " LIMIT (SELECT NULL::bigint)"
    raises = True

    def identity(self, name: str) -> bytes:
        return name.encode()[:63].decode(errors="ignore").encode()

    def string(self, text: str) -> str:
        """An escape string means the same whatever standard_conforming_strings is."""
        return "E" + super().string(text).replace("\\", "\\\\") if "\\" in text else super().string(text)

    def number(self, x: float) -> str:
        return f"'{x!r}'::float8"

    def blob(self, data: bytes) -> str:
        return f"decode('{data.hex()}', 'hex')"

    def times(self, x: Cell, y: Cell) -> str:
        """A product that rounds to 0 is an error, so each factor is first made 0 or at least 1e-161."""
        if isinstance(y, str):
            return super().times(self.flushed(x), self.flushed(y))
        if abs(y) >= 1:
            return super().times(x, y)
        return super().times(self.flushed(x), y if abs(y) > 1e-161 else 0.0)

    def flushed(self, x: Cell) -> str:
        return f"({self.text(x)} + 1e-145 - 1e-145)"

    def read(self, column: str, is_flag: bool) -> str:
        if is_flag:  # a boolean has no cast to a double
            spelt = f"CAST({column} AS text)"
            column = f"CASE {spelt} WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {spelt} END"
        return super().read(column, is_flag)

    def code(self, column: str, levels: list[str]) -> str:
        check_no_nul("".join(levels), "SQL")
        codes = json.dumps({level: code for code, level in enumerate(levels)}, ensure_ascii=False)
        return f"CAST({self.string(codes)}::jsonb ->> CAST({column} AS text) AS integer)"

    def take(self, values: list[float], index: str) -> str:
        return f"('{{{','.join(map(repr, values))}}}'::float8[])[{index} + 1]"


class SQLite(Dialect):
    """Its NaN is NULL."""

    name = "SQLite"
    most_columns = 2000
    fence = " LIMIT -1 OFFSET 0"
    minimum, maximum = "min", "max"

    def number(self, x: float) -> str:
        """Its parser can be off in the last bit, unless the digits lie well within the double's interval."""
        if not math.isfinite(x):
            return {"inf": "9e999", "-inf": "-9e999", "nan": "NULL"}[repr(x)]
        digits = f"{x:.18g}"
        return digits + ".0" * digits.lstrip("-").isdigit()

    def blob(self, data: bytes) -> str:
        return f"x'{data.hex()}'"

    def label(self, label: object) -> str:
        if isinstance(label, int) and not -(2**63) <= label < 2**63:
            raise ValueError(f"The label {shown(label)} is too large for SQLite, whose integers have 64 bits.")
        return super().label(label)

    def index(self, x: str) -> str:
        return f"CAST({x} AS integer)"

    def read(self, column: str, is_flag: bool) -> str:
        """Any column may hold text, and a cast would make 0 of what is no number. Infinity refuses it."""
        return f"CASE WHEN CAST({column} AS numeric) <> {column} THEN 9e999 ELSE CAST({column} AS real) END"

    def code(self, column: str, levels: list[str]) -> str:
        cases = " ".join(f"WHEN {self.string(level)} THEN {code}" for code, level in enumerate(levels))
        return f"CASE CAST({column} AS text) COLLATE BINARY {cases} END"

    def take(self, values: list[float], index: str) -> str:
        return search(index, list(map(str, range(len(values)))), list(map(self.number, values)))


DIALECTS = {"duckdb": DuckDB(), "postgres": PostgreSQL(), "sqlite": SQLite()}


def search(x: str, keys: Sequence[str], results: Sequence[str]) -> str:
    """The result of the last ascending key that is at most x, or else the first."""
    if len(results) == 1:
        return results[0]
    step = math.ceil(len(results) / BRANCHES)
    *parts, last = (search(x, keys[at : at + step], results[at : at + step]) for at in range(0, len(results), step))
    cases = " ".join(f"WHEN {x} < {bound} THEN {part}" for bound, part in zip(keys[step::step], parts, strict=True))
    return f"CASE {cases} ELSE {last} END"
