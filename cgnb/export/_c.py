"""A program as C99: constant tables, and a loop over the columns and classes of each node that is stored."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence, Sized
from itertools import chain

import numpy as np

from .._data.checks import Array, shown
from .._model.model import Model
from ._graph import (
    Branch,
    Cellwise,
    Codes,
    Constant,
    Node,
    Numbers,
    Product,
    Reduction,
    Search,
    Take,
    is_index,
    starts_of,
)
from ._inputs import check_no_nul
from ._levels import WHITE_SPACE, Spellings
from ._program import Program, program_of

MOST_NUMBERS = 2**24
MOST_STACK = 2**19  # bytes
LONGEST_STRING = 4095  # bytes that C99 promises in a literal

OPERATIONS = {
    "add": "({} + {})",
    "subtract": "({} - {})",
    "multiply": "({} * {})",
    "divide": "({} / {})",
    "less": "({} < {})",
    "at_most": "({} <= {})",
    "equal": "({} == {})",
    "both": "({} && {})",
    "where": "({} ? {} : {})",
    "missing": "isnan({})",
    "abs": "fabs({})",
    "floor": "floor({})",
    "exp": "exp({})",
    "log": "log({})",
    "index": "(long){}",
    "square": "{model}_square({})",
    "minimum": "{model}_minimum({}, {})",
    "maximum": "{model}_maximum({}, {})",
}

HEAD = """\
/* Written by cgnb. Compile it without -ffast-math, and link the maths library.
 *
 * Column j is numbers[j], or text[j] (UTF-8) if it is text. NaN and NULL are gaps. It writes each class's probability,
 * and returns the winner's number. For a row that the model refuses it writes NaN, and returns -1.
 *
{legend}
 */
#include <float.h>
#include <math.h>
#include <string.h>

#if DBL_MANT_DIG != 53 || defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "This model needs IEEE 754 doubles, with infinity and NaN."
#endif

/* A fused multiply-add would round differently from one machine to the next. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off")
#elif defined(_MSC_VER) && !defined(__clang__)
#pragma fp_contract(off)
#else
#pragma STDC FP_CONTRACT OFF
#endif

{signature};
"""

HELPERS = {  # only those in use are written, since any other draws a warning
    "square": "static double NAME_square(double x) { return x * x; }",
    "minimum": "static double NAME_minimum(double x, double y) { return x < y ? x : y; }",
    "maximum": "static double NAME_maximum(double x, double y) { return x > y ? x : y; }",
    "search": """\
/* The place of the last key that is at most x, or else 0. */
static long NAME_search(const double *keys, long n, double x)
{
    long low = 0;
    for (; n > 1; n -= n / 2)
        low = keys[low + n / 2] <= x ? low + n / 2 : low;
    return low;
}""",
    "find": """\
/* The code of the text's first `length` bytes, among the sorted keys from `low` up to `high`, or else -1. */
static long NAME_find(const char *const *keys, const long *codes, long low, long high, const char *text, size_t length)
{
    while (low < high) {
        long middle = (low + high) / 2;
        int order = strncmp(text, keys[middle], length);
        if (order == 0 && keys[middle][length] == 0)
            return codes[middle];
        if (order <= 0)
            high = middle;
        else
            low = middle + 1;
    }
    return -1;
}""",
    "trim": """\
/* Moves the text past its white space, and returns its length without that at its end. */
static size_t NAME_trim(const char **text)
{
    static const char *const spaces[] = {SPACES};
    size_t length = strlen(*text), i;
    for (i = 0; length && i < sizeof spaces / sizeof *spaces; i++) {
        size_t size = strlen(spaces[i]);
        if (size <= length && memcmp(*text, spaces[i], size) == 0)
            *text += size, length -= size, i = (size_t)-1;
        else if (size <= length && memcmp(*text + length - size, spaces[i], size) == 0)
            length -= size, i = (size_t)-1;
    }
    return length;
}""",
    "code": """\
/* The code of a text among n levels: n for a gap, n + 1 if it is none of them, and n + 2 if that cannot be told.
 *
 * A column has n; where its exact keys, its folded keys and its replacements start, and where those end; and whether it
 * matches loosely, by number and by date. A replacement is followed by what it becomes.
 */
static long NAME_code(const char *const *keys, const long *codes, const long *column, const char *text)
{
    char folded[LONGEST + 16];
    size_t length, i, size = 0;
    long code, n = column[0], r;
    if (!text)
        return n;
    if ((code = NAME_find(keys, codes, column[1], column[2], text, strlen(text))) >= 0 || !column[5])
        return code < 0 ? n + 1 : code;
    length = NAME_trim(&text);
    if ((code = NAME_find(keys, codes, column[1], column[2], text, length)) >= 0)
        return code;
    for (i = 0; i < length && size <= LONGEST;) {
        for (r = text[i] & 128 ? column[3] : column[4]; r < column[4]; r += 2)
            if (strncmp(text + i, keys[r], strlen(keys[r])) == 0)
                break;
        if (r < column[4]) {
            memcpy(folded + size, keys[r + 1], strlen(keys[r + 1]));
            size += strlen(keys[r + 1]), i += strlen(keys[r]);
        } else {
            folded[size++] = 'A' <= text[i] && text[i] <= 'Z' ? (char)(text[i] + 32) : text[i];
            i++;
        }
    }
    if ((code = NAME_find(keys, codes, column[2], column[3], folded, size)) >= 0)
        return code;
    if (column[6] && strchr("0123456789+-.", *text) && strspn(text, "0123456789+-.:eE AaPpMm") >= length)
        return n + 1 + (*text == '0' || strspn(text, "0123456789") < length);
    return n + 1 + (column[7] && strpbrk(text, "0123456789"));
}""",
}


def write_c(model: Model, name: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"name must be a C identifier, such as 'fruit'; got {shown(name)}.")
    program = program_of(model)
    writer = Writer(program, name)
    body = "\n".join(writer.body())
    signature = f"int {name}_predict(const double *numbers, const char *const *text, double *probabilities)"
    legend = [f"column {j}: {string(each.name)}{', text' * each.is_text}" for j, each in enumerate(program.inputs)]
    legend += [f"class {k}: {string(str(label))}" for k, label in enumerate(model.classes.values)]
    head = HEAD.format(legend="\n".join(f" * {line}" for line in legend), signature=signature)
    calls = body + HELPERS["code"].replace("NAME", name) * (f"{name}_code(" in body)
    blanks = {"NAME": name, "SPACES": ", ".join(map(string, WHITE_SPACE)), "LONGEST": str(LONGEST_STRING)}
    helpers = [
        re.sub("|".join(blanks), lambda blank: blanks[blank[0]], code)
        for helper, code in HELPERS.items()
        if f"{name}_{helper}(" in calls
    ]
    return "\n\n".join([head.rstrip(), *writer.tables.values(), *helpers, f"{signature}\n{{\n{body}\n}}\n"])


def number(x: float) -> str:
    return repr(x) if math.isfinite(x) else {"inf": "HUGE_VAL", "-inf": "-HUGE_VAL", "nan": "(double)NAN"}[repr(x)]


def string(text: str) -> str:
    """A literal that is also safe within a comment: whatever is not plain becomes an octal escape."""
    return '"' + re.sub(rb"[^\w .,:;<=>&()+-]", lambda byte: b"\\%03o" % ord(byte[0]), text.encode()).decode() + '"'


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def loops(statement: str, **lengths: int) -> list[str]:
    """The first is the outermost. A variable that needs no loop is 0."""
    lines = [statement]
    for variable, length in reversed(lengths.items()):
        if length > 1:
            lines = [f"for (long {variable} = 0; {variable} < {length}; {variable}++)", *indented(lines)]
    return lines


def subscripts(shape: Sequence[int], *variables: str) -> str:
    """Axes of length 1 are left out, of declarations too."""
    return "".join(f"[{variable}]" for length, variable in zip(shape, variables, strict=True) if length > 1)


class Writer:
    """Classes are the last axis of every array and the innermost loop, so that compilers can vectorise over them."""

    def __init__(self, program: Program, name: str) -> None:
        self.program, self.schedule, self.name = program, program.schedule, name
        self.tables: dict[str, str] = {}  # declarations by name
        self.table_names: dict[tuple[str, str], str] = {}
        stored = filter(self.is_stored, self.schedule.nodes)
        self.names = {node: f"v{n}" for n, node in enumerate(stored)}
        if (n_numbers := self.schedule.n_numbers) > MOST_NUMBERS:
            raise ValueError(f"The model is too large for C: it needs {n_numbers:,} numbers, and the limit is 2^24.")
        if (stack := 8 * sum(node.size for node in self.names)) > MOST_STACK:
            raise ValueError(f"The model is too large for C: it needs {stack:,} bytes of stack, and the limit is 2^19.")

    def is_stored(self, node: Node) -> bool:
        if isinstance(node, Product | Reduction | Branch):
            return True
        return not isinstance(node, Numbers) and self.schedule.worth_keeping(node)

    def body(self) -> list[str]:
        _, accepted, winner, probabilities, _ = self.program
        lines = ["(void)numbers;", "(void)text;", *self.block(None), f"int accepted = {self.cell(accepted)};"]
        k = "k" if probabilities.n_classes > 1 else "0"
        write = f"probabilities[{k}] = accepted ? {self.cell(probabilities)} : {number(math.nan)};"
        lines += loops(write, k=probabilities.n_classes)
        return indented([*lines, f"return accepted ? (int){self.cell(winner)} : -1;"])

    def block(self, branch: Branch | None) -> list[str]:
        return [line for node in self.names if self.schedule.branch_of[node] is branch for line in self.store(node)]

    def store(self, node: Node) -> list[str]:
        name, axes, target = self.names[node], {"j": node.width, "k": node.n_classes}, self.cell(node)
        declaration = f"{'long' if is_index(node) else 'double'} {name}"
        declaration += subscripts(node.shape[::-1], *map(str, node.shape[::-1]))
        match node, node.operands:
            case Product(), [x]:
                factor = self.array(node.matrices.T, "i", "j", "k")
                first, lines = "0", loops(f"{target} += {factor} * {self.cell(x, j='i')};", i=x.width, **axes)
            case Reduction(), [x]:
                first = "0" if node.operation == "add" else number(-math.inf)
                update = OPERATIONS[node.operation].format(target, self.cell(x), model=self.name)
                lines = loops(f"{target} = {update};", j=x.width, k=x.n_classes)
            case Branch(), [test, usual, rare]:
                inner = [*self.block(node), *loops(f"{target} = {self.cell(rare)};", **axes)]
                first, lines = self.cell(usual), [f"if (!{self.cell(test)}) {{", *indented(inner), "}"]
            case _:
                first, lines = self.expression(node, "j"), []
        if node.size == 1:
            return [f"{declaration} = {first};", *lines]
        return [f"{declaration};", *loops(f"{target} = {first};", **axes), *lines]

    def cell(self, node: Node, j: str = "j") -> str:
        """The node's value in class k and that column."""
        if node in self.names:
            return self.names[node] + subscripts(node.shape[::-1], j, "k")
        return self.expression(node, j)

    def expression(self, node: Node, j: str) -> str:
        operands = [self.cell(operand, j) for operand in node.operands]
        match node:
            case Constant():
                return self.array(node.values.T, j, "k")
            case Numbers():
                return f"numbers[{self.places(node.columns, j)}]"
            case Cellwise():
                return OPERATIONS[node.operation].format(*operands, model=self.name)
            case Take():
                entry = f"{self.places(starts_of(node.tables)[:-1], j)} + {operands[0]}"
                return self.table(np.concatenate(node.tables)) + subscripts((2, node.n_classes), entry, "k")
            case Search():
                starts, sizes = self.spans(node.keys, j)
                return f"{self.name}_search({self.table(np.concatenate(node.keys))} + {starts}, {sizes}, {operands[0]})"
            case Codes():
                return f"{self.name}_code({self.spellings(node.columns, j)}, text[{self.places(node.columns, j)}])"
        raise NotImplementedError(node)

    # Tables

    def spellings(self, columns: list[int], j: str) -> str:
        """The first three arguments of the helper "code"."""
        entries: list[tuple[str, int]] = []
        rows = []
        for encoding in (self.program.inputs[column].encoding for column in columns):
            exact, folded, replacements = Spellings.of(encoding)
            row = [len(encoding.levels), len(entries)]
            for run in (
                sorted(exact.items()),
                sorted(folded.items()),
                [(text, 0) for text in chain(*replacements.items())],
            ):
                entries += run
                row.append(len(entries))
            row += [
                int(bool(each)) for each in (not encoding.exact, encoding.levels.by_number, encoding.levels.by_date)
            ]
            rows.append("{" + ", ".join(map(str, row)) + "}")
        keys = self.declare("char *const", "[]", [level(text) for text, _ in entries])
        codes = self.declare("long", "[]", [str(code) for _, code in entries])
        return f"{keys}, {codes}, {self.declare('long', '[][8]', rows)}[{j if len(columns) > 1 else 0}]"

    def array(self, values: Array, *variables: str) -> str:
        if (values == values.flat[0]).all() or values.size == 1:
            return number(float(values.flat[0]))
        return self.table(values.squeeze()) + subscripts(values.shape, *variables)

    def places(self, values: Iterable[int], j: str) -> str:
        """Whole numbers, one for each column."""
        first, *others = whole = [int(value) for value in values]
        if all(value == first for value in others):
            return str(first)
        if whole == list(range(first, first + len(whole))):
            return f"{first} + {j}" if first else j
        return f"{self.declare('long', '[]', list(map(str, whole)))}[{j}]"

    def spans(self, arrays: Sequence[Sized], j: str) -> tuple[str, str]:
        return self.places(starts_of(arrays)[:-1], j), self.places(map(len, arrays), j)

    def table(self, values: Array) -> str:
        values = values[:, 0] if values.shape[1:] == (1,) else values
        return self.declare("double", "".join(f"[{n}]" for n in values.shape), list(map(braced, values.tolist())))

    def declare(self, kind: str, shape: str, items: list[str]) -> str:
        """The name of a constant array. Equal ones are shared."""
        declaration = f"static const {kind} {{}}{shape} = "
        contents = wrapped(items)
        name = self.table_names.setdefault((declaration, contents), f"{self.name}_table{len(self.table_names)}")
        self.tables[name] = f"{declaration.format(name)}{{\n{contents}\n}};"
        return name


def braced(values: list | float) -> str:
    return "{" + ", ".join(map(braced, values)) + "}" if isinstance(values, list) else number(values)


def wrapped(items: list[str]) -> str:
    step = max(1, 120 // max(len(item) + 2 for item in items))
    return "\n".join("    " + ", ".join(items[at : at + step]) + "," for at in range(0, len(items), step))


def level(text: str) -> str:
    check_no_nul(text, "C")
    if len(text.encode()) > LONGEST_STRING:
        raise ValueError(f"The level {shown(text)} is too long for C, whose strings may have {LONGEST_STRING} bytes.")
    return string(text)
