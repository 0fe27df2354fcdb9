"""The SQL that differs between engines: literals, arithmetic, lookups, and reading a cell of unknown type."""

from __future__ import annotations

import json
import math
import string
import struct
from collections.abc import Sequence
from typing import ClassVar, TypeAlias

import numpy as np

from .._data.checks import shown
from .._runtime.dispatch import compiled
from .._statistics.dates import DAY
from ._inputs import check_no_nul

Cell: TypeAlias = str | float  # A value is an SQL expression, or a constant.

NUMBER_TYPES = "floats", "integers", "decimals", "bools"
BRANCHES = 4  # Each CASE of a search has this many, which halves the nesting of a binary search.
MANY_KEYS = 100  # From about this many constants, SQLite's time to compile them, which is quadratic, starts to show.
# With under 200 characters and two digits of exponent, a numeral fits a double. PostgreSQL would raise for more.
NUMERAL = "^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9][0-9]?)?$"
CLOCK = "[0-9]{1,6}:[0-5][0-9](:[0-5][0-9]([.][0-9]{1,6})?)?"
DURATION = f"^-?({CLOCK}|[0-9]{{1,6}} days?((,? | [+]){CLOCK})?)$"
DAY_UNITS = " day ", " days ", " day, ", " days, ", " day +", " days +"  # These may stand before a clock.
POSTGRES_EPOCH = 946684800  # PostgreSQL counts from the year 2000, which began this many seconds after 1970.
CURRENCY_SIGNS = compiled.CURRENCY_SIGNS
SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"


class Dialect:
    """Writes SQL in the form that most engines share. Its methods take and return the text of expressions."""

    name: str
    max_columns: int  # This is the limit of one SELECT.
    fence = ""  # This ends each step, so that the planner does not copy the step's expressions into every use.
    minimum, maximum = "least", "greatest"
    raises_on_overflow = False  # If so, underflow raises too.
    has_time_types = True
    double_type = "float8"
    # These are the engine's type names in each group that `has_type` takes. A client turns a cell of a "respelled" type
    # into an object whose text is not the engine's.
    types: ClassVar[dict[str, str]]

    def normalise_name(self, name: str) -> bytes:
        """Return what the engine compares when it decides whether two names are one."""
        return name.encode().lower()

    def quote(self, name: str) -> str:
        """Return a table's or a column's name as a quoted identifier."""
        check_no_nul(name, "SQL")
        if not name:
            raise ValueError("A name in SQL cannot be empty.")
        return '"' + name.replace('"', '""') + '"'

    def string(self, text: str) -> str:
        """Return a literal for the text."""
        check_no_nul(text, "SQL")
        return "'" + text.replace("'", "''") + "'"

    def number(self, x: float) -> str:
        """Return a literal for a double. A plain 0.1 would be a decimal."""
        if not math.isfinite(x):
            return f"'{x}'::float8"
        return repr(x) if "e" in repr(x) else f"{x!r}e0"

    def operand(self, x: float) -> str:
        """Return a literal for a finite number that meets a double in arithmetic, and so needs no cast."""
        return self.number(x)

    def blob(self, data: bytes) -> str:
        """Return a literal for the bytes."""
        return f"unhex('{data.hex()}')"

    def label(self, label: object) -> str:
        """Return a literal for a class's label, of the label's own type."""
        if isinstance(label, str):
            return self.string(label)
        if isinstance(label, bytes):
            return self.blob(label)
        return self.number(label) if isinstance(label, float) else str(label).upper()

    def text(self, cell: Cell) -> str:
        """Return an expression as it is, or a constant as a literal."""
        return cell if isinstance(cell, str) else self.number(cell)

    def multiply(self, x: Cell, y: Cell) -> str:
        return f"({self.text(x)} * {self.text(y)})"

    def index(self, x: str) -> str:
        """Return x as an integer, without its fraction."""
        return f"CAST(trunc({x}) AS integer)"

    def search(self, x: str, keys: Sequence[str], results: Sequence[str]) -> str:
        """Return the result of the last ascending key that is at most x, or else the first result."""
        return search(x, keys, results)

    def take(self, values: list[float], index: str) -> str:
        """Return the value at an index that counts from 0."""
        raise NotImplementedError

    # Reading cells. Each expression must compile for a column of any type, though it runs only for the right one.

    def has_type(self, column: str, *groups: str) -> str:
        """Return the test of whether the cell's type is in one of those groups of `types`."""
        raise NotImplementedError

    def as_double(self, column: str) -> str:
        """Return a number or a bool as a double, with NULL for NaN."""
        raise NotImplementedError

    def as_text(self, column: str) -> str:
        """Return any cell as text that compares by its bytes, whatever the column's collation."""
        raise NotImplementedError

    def as_date(self, column: str) -> str:
        """Return a typed date or timestamp as whole seconds since 1970, or else NULL. One without a zone is in UTC."""
        raise NotImplementedError

    def as_duration(self, column: str) -> str:
        """Return a typed interval or time of day as seconds, or else NULL. Months count as its Python client's do."""
        raise NotImplementedError

    def trim(self, text: str, characters: str) -> str:
        return f"trim({text}, {self.string(characters)})"

    def lower(self, text: str) -> str:
        """Return the text with its ASCII letters, and no others, in lower case."""
        return f"translate({text}, '{string.ascii_uppercase}', '{string.ascii_lowercase}')"

    def has_any(self, text: str, characters: str) -> str:
        """Return the test of whether the text has any of the characters."""
        return f"translate({text}, '{characters}', '') <> {text}"

    # Parsing text. Each of these gives a double, or else NULL.

    def parse_plain_number(self, text: str) -> str:
        """Parse a numeral as a program would write it, such as -1.5e3."""
        return case_when((f"{text} ~ '{NUMERAL}' AND length({text}) < 200", f"CAST({text} AS float8)"))

    def parse_formatted_number(self, text: str, mark: str) -> str:
        """Parse a numeral with that decimal mark, any thousands separators, and one currency or per cent sign."""
        separators, space = ",."[mark == ","] + SPACES, f"[{SPACES}]?"
        thousands = "|".join(f"([{separator}][0-9]{{3}})+" for separator in separators)
        whole = f"([0-9]+|[1-9][0-9]?[0-9]?({thousands}))"
        digits = f"({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][+-]?[0-9][0-9]?)?"
        pattern = f"^(-?[{CURRENCY_SIGNS}]{space}{digits}|[+-]?{digits}({space}[%{CURRENCY_SIGNS}])?)$"
        plain = f"translate({text}, '{mark}{separators}%{CURRENCY_SIGNS}', '.')"
        return case_when((f"{text} ~ '{pattern}' AND length({text}) < 200", f"CAST({plain} AS float8)"))

    def parse_duration(self, text: str) -> str:
        """Parse a time of day or a duration as seconds. In "-1 days +23:00:00" the sign is the days' alone."""
        # Only the clock is left to the engine, since PostgreSQL's IntervalStyle changes what a leading sign means.
        clock = f"coalesce(nullif(regexp_replace({text}, '^(.*days?,? ?[+]?|-)', ''), ''), '0:00')"
        seconds = f"CAST(extract(epoch FROM CAST({clock} AS interval)) AS float8)"
        value = case_when(
            (f"{text} LIKE '%day%'", f"CAST(split_part({text}, ' ', 1) AS float8) * {DAY} + {seconds}"),
            (f"{text} LIKE '-%'", f"-{seconds}"),
            otherwise=seconds,
        )
        return case_when((f"{text} ~ '{DURATION}'", value))

    def find_text(self, text: str, codes: dict[str, int]) -> str:
        """Return the text's code, or NULL if it has none."""
        raise NotImplementedError

    def find_double(self, x: str, codes: dict[float, int]) -> str:
        """Return the double's code, or NULL if it has none."""
        raise NotImplementedError


class DuckDB(Dialect):
    """DuckDB's SQL. It knows a column's type as it plans, so the branches for other types cost nothing."""

    name = "DuckDB"
    max_columns = 10_000  # It has no limit of its own, but plans wide queries slowly.
    types: ClassVar = {
        "floats": "FLOAT|DOUBLE",
        "integers": "[A-Z]*INT|U?INTEGER|BIGNUM",
        "decimals": "DECIMAL.*",
        "bools": "BOOLEAN",
        "respelled": "BLOB",
        "dates": "DATE|TIMESTAMP(_[MN]?S| WITH TIME ZONE)?",
        "durations": "TIME(_NS| WITH TIME ZONE)?|INTERVAL",
    }

    def has_type(self, column: str, *groups: str) -> str:
        return f"typeof({column}) ~ '^({'|'.join(self.types[group] for group in groups)})$'"

    def as_double(self, column: str) -> str:
        return f"nullif(TRY_CAST({column} AS float8), 'nan'::float8)"

    def as_text(self, column: str) -> str:
        return f"CAST({column} AS text)"

    def as_date(self, column: str) -> str:
        def seconds(sql_type: str) -> str:
            value = f"TRY_CAST({column} AS {sql_type})"
            return case_when((f"isfinite({value})", f"floor(epoch_us({value}) / 1e6)"))

        # A cast between the two types of timestamp would use the connection's time zone.
        has_zone = f"typeof({column}) = 'TIMESTAMP WITH TIME ZONE'"
        return case_when((has_zone, seconds("timestamptz")), (self.has_type(column, "dates"), seconds("timestamp")))

    def as_duration(self, column: str) -> str:
        """Return seconds, with months of 30 days and years of 360, as DuckDB counts them for Python and Arrow."""
        units = {"year": 360 * DAY, "month": 30 * DAY, "day": DAY, "hour": 3600, "minute": 60}
        interval = f"TRY_CAST({column} AS interval)"
        parts = " + ".join(f"{unit}({interval}) * {seconds}e6" for unit, seconds in units.items())
        return case_when(
            (f"typeof({column}) = 'INTERVAL'", f"({parts} + microsecond({interval})) / 1e6"),
            (self.has_type(column, "durations"), f"epoch_us(TRY_CAST({column} AS time)) / 1e6"),
        )

    def trim(self, text: str, characters: str) -> str:
        """Trim only where an end may need it, since DuckDB builds the set of characters anew for each cell."""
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
    """PostgreSQL's SQL, in which an overflow or a failed cast stops the whole query."""

    name = "PostgreSQL"
    max_columns = 1600
    # This limits nothing, but makes the planner expect a tenth of the cost. Otherwise JIT compiles for minutes.
    fence = " LIMIT (SELECT NULL::bigint)"
    raises_on_overflow = True
    types: ClassVar = {
        "floats": "float4,float8",
        "integers": "int2,int4,int8",
        "decimals": "numeric",
        "bools": "bool",
        "respelled": "bytea,json,jsonb,int4range,int8range,numrange,daterange,tsrange,tstzrange",
        "dates": "date,timestamp,timestamptz",
        "durations": "time,timetz,interval",
    }

    def normalise_name(self, name: str) -> bytes:
        return name.encode()[:63].decode(errors="ignore").encode()

    def string(self, text: str) -> str:
        """Return an escape string, which means the same whatever standard_conforming_strings is."""
        return "E" + super().string(text).replace("\\", "\\\\") if "\\" in text else super().string(text)

    def number(self, x: float) -> str:
        return f"'{x!r}'::float8"

    def operand(self, x: float) -> str:
        return repr(x)

    def blob(self, data: bytes) -> str:
        return f"decode('{data.hex()}', 'hex')"

    def multiply(self, x: Cell, y: Cell) -> str:
        """A product that rounds to 0 is an error, so each factor is first made 0 or at least 1e-161."""
        if isinstance(y, str):
            return super().multiply(self.flush_to_zero(x), self.flush_to_zero(y))
        if abs(y) >= 1:
            return super().multiply(x, y)
        return super().multiply(self.flush_to_zero(x), y if abs(y) > 1e-161 else 0.0)

    def flush_to_zero(self, x: Cell) -> str:
        return f"({self.text(x)} + 1e-145 - 1e-145)"

    def has_type(self, column: str, *groups: str) -> str:
        """The `coalesce` turns a domain into its base type."""
        names = ",".join(self.types[group] for group in groups)
        return f"pg_typeof(coalesce({column}, NULL)) = ANY('{{{names}}}'::regtype[])"

    def as_double(self, column: str) -> str:
        """Return the cell as a double by way of text, which is the one type that every other has a cast to."""
        text = f"{column}::text"
        size = f"abs({text}::numeric)"  # A numeric beyond a double's range would raise in the cast.
        decimal = case_when(
            (f"{size} < 2.5e-324", "0"),
            (f"{size} > 1.7976931348623158e308 AND {size} <> 'nan'", f"sign({text}::numeric) * 'inf'::float8"),
            otherwise=f"{text}::float8",
        )
        casts = {"bool": f"{text}::bool::int", "numeric": decimal}
        casts |= {f"float{n_bytes}": self.read_float(column, n_bytes) for n_bytes in (4, 8)}
        return f"nullif({self.case_type(column, casts, otherwise=f'{text}::float8')}, 'nan')"

    def read_float(self, column: str, n_bytes: int) -> str:
        """Return a float from its text, which is quickest, or from its bits if the connection's text drops digits."""
        info, from_text = np.finfo(f"f{n_bytes}"), f"{column}::text::float{n_bytes}"
        largest_exponent, bias = 2**info.nexp - 1, info.maxexp - 1 + info.nmant
        significand = f"(bits & {2**info.nmant - 1}) + least(exponent, 1) * {2**info.nmant}"
        value = f"sign(bits) * ({significand}) * 2::float8 ^ (greatest(exponent, 1) - {bias})"
        value = case_when((f"exponent < {largest_exponent}", value), otherwise=from_text)  # It is infinity or NaN.
        bits = f"(SELECT {self.read_binary(column, 0, n_bytes)}::int8 AS bits) AS b"
        fields = f"(SELECT bits, (bits >> {info.nmant}) & {largest_exponent} AS exponent FROM {bits}) AS f"
        drops_digits = "(SELECT current_setting('extra_float_digits')::int < 1)"
        return case_when((drops_digits, f"(SELECT {value} FROM {fields})"), otherwise=from_text)

    def as_date(self, column: str) -> str:
        days, microseconds = self.read_binary(column, 0, 4), self.read_binary(column, 0, 8)
        timestamp = f"floor({microseconds}::numeric * 1e-6)"
        since_2000 = {"date": f"{days}::bigint * {DAY}", "timestamp": timestamp, "timestamptz": timestamp}
        # Infinity is stored as the largest or least integer.
        is_finite = case_when((self.has_type(column, "dates"), f"{days} NOT IN ({2**31 - 1}, {-(2**31)})"))
        return case_when((is_finite, f"({self.case_type(column, since_2000)} + {POSTGRES_EPOCH})::float8"))

    def as_duration(self, column: str) -> str:
        """Return seconds, with months of 30 days and years of 365, as psycopg counts them for Python."""
        time = f"{self.read_binary(column, 0, 8)}::float8"  # It is in microseconds.
        days, months = self.read_binary(column, 8, 4), self.read_binary(column, 12, 4)
        interval = f"{time} + ({days} + 30::float8 * {months} + 5 * ({months} / 12)) * {DAY}e6"
        return f"{self.case_type(column, {'time': time, 'timetz': time, 'interval': interval})} / 1e6"

    def case_type(self, column: str, results: dict[str, str], otherwise: str = "NULL") -> str:
        """Return the result that is listed for the column's type."""
        cases = " ".join(f"WHEN '{name}'::regtype THEN {result}" for name, result in results.items())
        return f"CASE pg_typeof(coalesce({column}, NULL)) {cases} ELSE {otherwise} END"

    def read_binary(self, column: str, offset: int, n_bytes: int) -> str:
        """Return an integer from the cell's binary form, which every type has, and which no setting changes."""
        start = 13 + offset  # A row's form begins with its width, and then its first cell's type and length.
        digits = f"encode(substr(record_send(ROW({column})), {start}, {n_bytes}), 'hex')"
        return f"('x' || {digits})::bit({8 * n_bytes})::int{n_bytes}"

    def as_text(self, column: str) -> str:
        """Return the text that a client gets. A cast would drop a char(n)'s padding, and add a mask to an inet."""
        return f'concat({column}) COLLATE "C"'

    def find_text(self, text: str, codes: dict[str, int]) -> str:
        check_no_nul("".join(codes), "SQL")
        return f"CAST({self.string(json.dumps(codes, ensure_ascii=False))}::jsonb ->> ({text}) AS integer)"

    def find_double(self, x: str, codes: dict[float, int]) -> str:
        keys = {struct.pack(">d", key).hex(): code for key, code in codes.items()}
        return self.find_text(f"encode(float8send({x} + 0), 'hex')", keys)  # Adding 0 turns -0 into 0.

    def take(self, values: list[float], index: str) -> str:
        return f"('{{{','.join(map(repr, values))}}}'::float8[])[{index} + 1]"


class SQLite(Dialect):
    """SQLite's SQL. Each cell has its own type, dates are text, NaN is NULL, and there are no regular expressions."""

    name = "SQLite"
    max_columns = 2000
    fence = " LIMIT -1 OFFSET 0"
    minimum, maximum = "min", "max"
    double_type = "real"
    has_time_types = False
    types: ClassVar = {"floats": "real", "integers": "integer", "respelled": "blob"}

    def number(self, x: float) -> str:
        """Return a literal whose digits lie well within the double's interval, or SQLite may misread the last bit."""
        if not math.isfinite(x):
            return {"inf": "9e999", "-inf": "-9e999", "nan": "NULL"}[repr(x)]
        if x and not 1e-60 < abs(x) < 1e60:  # There some versions are further off, and can even overflow.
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
        return search(x, self.hide_constants(x, keys), results)

    def hide_constants(self, x: str, keys: Sequence[str]) -> Sequence[str]:
        """Make many keys seem to depend on x, since SQLite compares each constant with all those before it."""
        return keys if len(keys) < MANY_KEYS else [f"ifnull({key}, {x})" for key in keys]

    def take(self, values: list[float], index: str) -> str:
        return self.search(index, list(map(str, range(len(values)))), list(map(self.number, values)))

    def has_type(self, column: str, *groups: str) -> str:
        names = ", ".join(f"'{self.types[group]}'" for group in groups if group in self.types)
        return f"typeof({column}) IN ({names})"

    def as_double(self, column: str) -> str:
        return f"CAST({column} AS real)"

    def as_text(self, column: str) -> str:
        return f"CAST({column} AS text) COLLATE BINARY"

    def lower(self, text: str) -> str:
        return f"lower({text})"

    def has_any(self, text: str, characters: str) -> str:
        return f"{text} GLOB '*[{characters}]*'"

    def parse_plain_number(self, text: str) -> str:
        """The comparison converts the text only if all of it is a number."""
        return case_when((f"CAST({text} AS numeric) = {text}", f"CAST({text} AS real)"))

    def parse_formatted_number(self, text: str, mark: str) -> str:
        """It has no patterns, so any separators must be those that it would write itself."""
        bare = case_when(
            (f"{text} GLOB '-[{CURRENCY_SIGNS}]*'", f"'-' || substr({text}, 3)"),
            (f"{text} GLOB '[{CURRENCY_SIGNS}]*'", f"ltrim(substr({text}, 2), '{SPACES}')"),
            (f"{text} GLOB '*[%{CURRENCY_SIGNS}]'", f"rtrim(substr({text}, 1, length({text}) - 1), '{SPACES}')"),
            otherwise=text,
        )
        if mark == ",":
            bare = f"replace(replace(replace({bare}, '.', ';'), ',', '.'), ';', ',')"
        grouped = "printf('%,d', CAST(plain AS integer)) || substr(plain, instr(plain || '.', '.'))"
        value = case_when((f"bare IN (plain, {grouped})", self.parse_plain_number("plain")))
        return f"(SELECT {value} FROM (SELECT bare, replace(bare, ',', '') AS plain FROM (SELECT {bare} AS bare)))"

    def parse_duration(self, text: str) -> str:
        """It has no patterns, so the text is cut into parts, and each part is checked."""
        digits = f"'{string.digits}'"
        # "-2 days, 10:30:15.5" has the first number 2, the clock "10:30:15.5" and the tail ":30:15.5".
        unsigned = f"SELECT {text} LIKE '-%' AS is_negative, substr({text}, 1 + ({text} LIKE '-%')) AS body"
        first_number = f"SELECT *, ltrim(body, {digits}) AS rest FROM ({unsigned})"
        clocks = [(f"rest GLOB '{unit}[0-9]*'", f"substr(rest, {len(unit) + 1})") for unit in DAY_UNITS]
        clock = case_when(("rest IN (' day', ' days')", "'0:00'"), *clocks, otherwise="body")
        parts = f"SELECT *, ltrim(clock, {digits}) AS tail FROM (SELECT *, {clock} AS clock FROM ({first_number}))"
        has_fraction = f"tail GLOB ':[0-5][0-9]:[0-5][0-9].[0-9]*' AND ltrim(substr(tail, 8), {digits}) = ''"
        is_valid = (
            "length(body) - length(rest) BETWEEN 1 AND 6 AND length(clock) - length(tail) <= 6 AND length(tail) < 14 "
            f"AND (tail GLOB ':[0-5][0-9]' OR tail GLOB ':[0-5][0-9]:[0-5][0-9]' OR {has_fraction})"
        )
        whole = "3600 * CAST(clock AS integer) + 60 * substr(tail, 2, 2) + substr(tail, 5, 2)"
        seconds = f"(({whole}) * 1e6 + substr(substr(tail, 8) || '000000', 1, 6)) / 1e6"
        sign = "(1 - 2 * is_negative)"
        value = f"iif(clock = body, {sign} * {seconds}, {sign} * CAST(body AS integer) * {DAY} + {seconds})"
        return f"(SELECT {case_when((is_valid, value))} FROM ({parts}))"

    def find_text(self, text: str, codes: dict[str, int]) -> str:
        return self.find(text, [(self.string(key), codes[key]) for key in sorted(codes)])

    def find_double(self, x: str, codes: dict[float, int]) -> str:
        return self.find(x, [(self.number(key), codes[key]) for key in sorted(codes)])

    def find(self, x: str, entries: list[tuple[str, int]]) -> str:
        """Return the code of the entry whose key equals x. The keys ascend."""
        if len(entries) < MANY_KEYS:
            return f"CASE {x} {' '.join(f'WHEN {key} THEN {code}' for key, code in entries)} END"
        keys = self.hide_constants("x", [key for key, _ in entries])
        results = [f"iif(x = {key}, {code}, NULL)" for key, (_, code) in zip(keys, entries, strict=True)]
        return f"(SELECT {search('x', keys, results)} FROM (SELECT {x} AS x))"


DIALECTS = {"duckdb": DuckDB(), "postgres": PostgreSQL(), "sqlite": SQLite()}


def case_when(*cases: tuple[str, object], otherwise: object = "NULL") -> str:
    """Return a CASE that gives the result of the first test that holds."""
    last = "" if otherwise == "NULL" else f" ELSE {otherwise}"
    return f"CASE {' '.join(f'WHEN {test} THEN {result}' for test, result in cases)}{last} END"


def search(x: str, keys: Sequence[str], results: Sequence[str]) -> str:
    """Return nested CASEs that give the result of the last ascending key that is at most x, or else the first."""
    if len(results) == 1:
        return results[0]
    step = math.ceil(len(results) / BRANCHES)
    *parts, last = (search(x, keys[at : at + step], results[at : at + step]) for at in range(0, len(results), step))
    cases = " ".join(f"WHEN {x} < {bound} THEN {part}" for bound, part in zip(keys[step::step], parts, strict=True))
    return f"CASE {cases} ELSE {last} END"
