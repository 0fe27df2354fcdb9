"""What differs between SQL engines. `Dialect` has what most share."""

from __future__ import annotations

import json
import math
import string
import struct
from collections.abc import Sequence
from typing import ClassVar, TypeAlias

from .._data.checks import shown
from .._runtime.dispatch import kernels
from ._inputs import check_no_nul

Cell: TypeAlias = str | float  # an expression, or a constant

BRANCHES = 4  # of each CASE in a search
MANY_KEYS = 100
NUMERAL = "^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9][0-9]?)?$"  # with under 200 digits, it fits a double
DURATION = "^([0-9]{1,6} days?|([0-9]{1,6} days? )?[0-9]{1,6}:[0-5][0-9](:[0-5][0-9]([.][0-9]{1,6})?)?)$"
SIGNS = kernels.CURRENCY_SIGNS
SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"


class Dialect:
    name: str
    most_columns: int  # of a SELECT
    fence = ""  # ends a step, so that the planner does not copy its expressions into every use
    minimum, maximum = "least", "greatest"
    raises = False  # on overflow and underflow
    double_type = "float8"
    types: ClassVar[dict[str, str]]  # the engine's names for each sort of cell that `holds` asks about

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

    def operand(self, x: float) -> str:
        """A finite number that meets a double in arithmetic."""
        return self.number(x)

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

    def search(self, x: str, keys: Sequence[str], results: Sequence[str]) -> str:
        return search(x, keys, results)

    def take(self, values: list[float], index: str) -> str:
        raise NotImplementedError

    # Cells. Each expression must be valid for a column of any type, though it runs only where its sort is held.

    def holds(self, column: str, *sorts: str) -> str:
        raise NotImplementedError

    def double(self, column: str) -> str:
        """A number or a bool as a double, with NULL for NaN."""
        raise NotImplementedError

    def spelling(self, column: str) -> str:
        """Any cell as text, which compares by its bytes whatever the column's collation."""
        raise NotImplementedError

    def trim(self, text: str, characters: str) -> str:
        return f"trim({text}, {self.string(characters)})"

    def lower(self, text: str) -> str:
        """Of ASCII alone."""
        return f"translate({text}, '{string.ascii_uppercase}', '{string.ascii_lowercase}')"

    def has_any(self, text: str, characters: str) -> str:
        return f"translate({text}, '{characters}', '') <> {text}"

    # Each of these gives a double, or else NULL.

    def plain_numeral(self, text: str) -> str:
        return choose((f"{text} ~ '{NUMERAL}' AND length({text}) < 200", f"CAST({text} AS float8)"))

    def numeral(self, text: str, mark: str) -> str:
        """With that decimal mark, and any thousands separators, currency sign or per cent sign."""
        separators, space = ",."[mark == ","] + SPACES, f"[{SPACES}]?"
        whole = f"([0-9]+|[1-9][0-9]?[0-9]?([{separators}][0-9]{{3}})+)"
        digits = f"({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][+-]?[0-9][0-9]?)?"
        pattern = f"^(-?[{SIGNS}]{space}|[+-]?){digits}({space}[%{SIGNS}])?$"
        plain = f"translate({text}, '{mark}{separators}%{SIGNS}', '.')"
        return choose((f"{text} ~ '{pattern}' AND length({text}) < 200", f"CAST({plain} AS float8)"))

    def duration(self, text: str) -> str:
        """Or a time of day, in seconds."""
        return choose((f"{text} ~ '{DURATION}'", f"CAST(extract(epoch FROM CAST({text} AS interval)) AS float8)"))

    def find_text(self, text: str, codes: dict[str, int]) -> str:
        """Its code, or NULL."""
        raise NotImplementedError

    def find_double(self, x: str, codes: dict[float, int]) -> str:
        raise NotImplementedError


class DuckDB(Dialect):
    name = "DuckDB"
    most_columns = 10_000  # it has no limit of its own, but plans wide queries slowly
    types: ClassVar = {
        "floats": "FLOAT|DOUBLE",
        "integers": "[A-Z]*INT|U?INTEGER|BIGNUM",
        "decimals": "DECIMAL.*",
        "bools": "BOOLEAN",
        "bytes": "BLOB",
        "times": "DATE|TIME.*|INTERVAL",
    }

    def holds(self, column: str, *sorts: str) -> str:
        return f"typeof({column}) ~ '^({'|'.join(self.types[sort] for sort in sorts)})$'"

    def double(self, column: str) -> str:
        return f"nullif(TRY_CAST({column} AS float8), 'nan'::float8)"

    def spelling(self, column: str) -> str:
        return f"CAST({column} AS text)"

    def trim(self, text: str, characters: str) -> str:
        """Only where an end may need it, since DuckDB builds the set of characters anew for each cell."""
        return f"CASE WHEN {text} ~ '^[!-~](.*[!-~])?$' THEN {text} ELSE {super().trim(text, characters)} END"

    def find_text(self, text: str, codes: dict[str, int]) -> str:
        place = f"CAST(enum_code(TRY_CAST({text} AS ENUM({', '.join(map(self.string, codes))}))) AS integer)"
        return place if list(codes.values()) == list(range(len(codes))) else f"{list(codes.values())}[{place} + 1]"

    def find_double(self, x: str, codes: dict[float, int]) -> str:
        keys = {f"{key:.16e}": code for key, code in codes.items()} | ({f"{-0.0:.16e}": codes[0]} if 0 in codes else {})
        return self.find_text(f"printf('%.16e', {x})", keys)

    def take(self, values: list[float], index: str) -> str:
        return f"[{', '.join(map(self.number, values))}][{index} + 1]"


class PostgreSQL(Dialect):
    name = "PostgreSQL"
    most_columns = 1600
    # No limit, but the planner takes a tenth of the cost at each. Otherwise JIT compiles the query, for minutes.
    fence = " LIMIT (SELECT NULL::bigint)"
    raises = True
    types: ClassVar = {
        "floats": "float4,float8",
        "integers": "int2,int4,int8",
        "decimals": "numeric",
        "bools": "bool",
        "bytes": "bytea",
        "times": "date,time,timetz,timestamp,timestamptz,interval",
    }

    def identity(self, name: str) -> bytes:
        return name.encode()[:63].decode(errors="ignore").encode()

    def string(self, text: str) -> str:
        """An escape string means the same whatever standard_conforming_strings is."""
        return "E" + super().string(text).replace("\\", "\\\\") if "\\" in text else super().string(text)

    def number(self, x: float) -> str:
        return f"'{x!r}'::float8"

    def operand(self, x: float) -> str:
        return repr(x)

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

    def holds(self, column: str, *sorts: str) -> str:
        """`coalesce` turns a domain into its base type."""
        names = ",".join(self.types[sort] for sort in sorts)
        return f"pg_typeof(coalesce({column}, NULL)) = ANY('{{{names}}}'::regtype[])"

    def double(self, column: str) -> str:
        """By way of text, the one type that every other has a cast to."""
        text = f"{column}::text"
        casts = f"WHEN 'bool'::regtype THEN {text}::bool::int WHEN 'float4'::regtype THEN {text}::float4"
        return f"nullif(CASE pg_typeof(coalesce({column}, NULL)) {casts} ELSE {text}::float8 END, 'nan')"

    def spelling(self, column: str) -> str:
        """As a client gets it. A cast would drop the padding of a char(n), and add a mask to an inet."""
        return f'concat({column}) COLLATE "C"'

    def find_text(self, text: str, codes: dict[str, int]) -> str:
        check_no_nul("".join(codes), "SQL")
        return f"CAST({self.string(json.dumps(codes, ensure_ascii=False))}::jsonb ->> ({text}) AS integer)"

    def find_double(self, x: str, codes: dict[float, int]) -> str:
        keys = {struct.pack(">d", key).hex(): code for key, code in codes.items()}
        return self.find_text(f"encode(float8send({x} + 0), 'hex')", keys)  # the sum makes 0 of -0

    def take(self, values: list[float], index: str) -> str:
        return f"('{{{','.join(map(repr, values))}}}'::float8[])[{index} + 1]"


class SQLite(Dialect):
    """Its NaN is NULL."""

    name = "SQLite"
    most_columns = 2000
    fence = " LIMIT -1 OFFSET 0"
    minimum, maximum = "min", "max"
    double_type = "real"
    types: ClassVar = {"floats": "real", "integers": "integer", "bytes": "blob"}

    def number(self, x: float) -> str:
        """Its parser can be off in the last bit, unless the digits lie well within the double's interval."""
        if not math.isfinite(x):
            return {"inf": "9e999", "-inf": "-9e999", "nan": "NULL"}[repr(x)]
        if x and not 1e-60 < abs(x) < 1e60:  # there some versions are further off, and can even overflow
            power = max(math.frexp(x)[1] - 53, -1074)
            return f"({int(math.ldexp(x, -power))} * pow(2, {power}))"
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

    def search(self, x: str, keys: Sequence[str], results: Sequence[str]) -> str:
        return search(x, self.operands(x, keys), results)

    def operands(self, x: str, keys: Sequence[str]) -> Sequence[str]:
        """SQLite compares each constant operand with all before it, so many must seem to depend on x."""
        return keys if len(keys) < MANY_KEYS else [f"ifnull({key}, {x})" for key in keys]

    def take(self, values: list[float], index: str) -> str:
        return self.search(index, list(map(str, range(len(values)))), list(map(self.number, values)))

    def holds(self, column: str, *sorts: str) -> str:
        names = ", ".join(f"'{self.types[sort]}'" for sort in sorts if sort in self.types)
        return f"typeof({column}) IN ({names})"

    def double(self, column: str) -> str:
        return f"CAST({column} AS real)"

    def spelling(self, column: str) -> str:
        return f"CAST({column} AS text) COLLATE BINARY"

    def lower(self, text: str) -> str:
        return f"lower({text})"

    def has_any(self, text: str, characters: str) -> str:
        return f"{text} GLOB '*[{characters}]*'"

    def plain_numeral(self, text: str) -> str:
        """The comparison converts the text only if all of it is a number."""
        return choose((f"CAST({text} AS numeric) = {text}", f"CAST({text} AS real)"))

    def numeral(self, text: str, mark: str) -> str:
        """It has no patterns, so any separators must be those that it would write itself."""
        text = choose((f"{text} LIKE '-$%'", f"'-' || substr({text}, 3)"), otherwise=text)
        bare = f"trim({text}, '%{SIGNS}{SPACES}')"
        if mark == ",":
            bare = f"replace(replace(replace({bare}, '.', ';'), ',', '.'), ';', ',')"
        grouped = "printf('%,d', CAST(plain AS integer)) || substr(plain, instr(plain || '.', '.'))"
        value = choose((f"bare IN (plain, {grouped})", self.plain_numeral("plain")))
        return f"(SELECT {value} FROM (SELECT bare, replace(bare, ',', '') AS plain FROM (SELECT {bare} AS bare)))"

    def duration(self, text: str) -> str:
        is_clock = f"substr({text} || ':00', 1, 8) GLOB '[0-9][0-9]:[0-9][0-9]:[0-9][0-9]' AND length({text}) < 9"
        return choose((is_clock, f"CAST(strftime('%s', '1970-01-01 ' || {text}) AS real)"))

    def find_text(self, text: str, codes: dict[str, int]) -> str:
        return self.find(text, [(self.string(key), codes[key]) for key in sorted(codes)])

    def find_double(self, x: str, codes: dict[float, int]) -> str:
        return self.find(x, [(self.number(key), codes[key]) for key in sorted(codes)])

    def find(self, x: str, entries: list[tuple[str, int]]) -> str:
        """Among ascending keys."""
        if len(entries) < MANY_KEYS:
            return f"CASE {x} {' '.join(f'WHEN {key} THEN {code}' for key, code in entries)} END"
        keys = self.operands("x", [key for key, _ in entries])
        results = [f"iif(x = {key}, {code}, NULL)" for key, (_, code) in zip(keys, entries, strict=True)]
        return f"(SELECT {search('x', keys, results)} FROM (SELECT {x} AS x))"


DIALECTS = {"duckdb": DuckDB(), "postgres": PostgreSQL(), "sqlite": SQLite()}


def choose(*cases: tuple[str, object], otherwise: object = "NULL") -> str:
    """The result of the first test that holds."""
    last = "" if otherwise == "NULL" else f" ELSE {otherwise}"
    return f"CASE {' '.join(f'WHEN {test} THEN {result}' for test, result in cases)}{last} END"


def search(x: str, keys: Sequence[str], results: Sequence[str]) -> str:
    """The result of the last ascending key that is at most x, or else the first."""
    if len(results) == 1:
        return results[0]
    step = math.ceil(len(results) / BRANCHES)
    *parts, last = (search(x, keys[at : at + step], results[at : at + step]) for at in range(0, len(results), step))
    cases = " ".join(f"WHEN {x} < {bound} THEN {part}" for bound, part in zip(keys[step::step], parts, strict=True))
    return f"CASE {cases} ELSE {last} END"
