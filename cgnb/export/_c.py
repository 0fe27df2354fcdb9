"""Writes a program as C99: constant tables, and a loop over the columns and classes of each stored node."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence, Sized
from itertools import chain

import numpy as np

from .._data.checks import Array, shown
from .._encoding.encoding import WHITE_SPACE
from .._model.model import Model
from ._graph import (
    Branch,
    Cellwise,
    Constant,
    KeySearch,
    Node,
    Numbers,
    Product,
    Reduction,
    Take,
    TextCodes,
    find_starts,
    is_index,
)
from ._inputs import check_no_nul
from ._program import Program, build_program

MAX_C_NUMBERS = 2**24  # These take 128 MB as doubles, and several times that as text for the compiler.
MAX_STACK_BYTES = 2**19  # This is the stack of a thread on macOS, other than the main one.
LONGEST_STRING = 4095  # C99 promises this many bytes in a string literal.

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
 * Column j is numbers[j], or text[j] (UTF-8) if it is text. NaN and NULL are missing values.
 * The function writes each class's probability, and returns the winner's number. For a row that the model refuses, it
 * writes NaN and returns -1.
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

HELPERS = {  # Only those in use are written, since any other draws a warning.
    "square": "static double NAME_square(double x) { return x * x; }",
    "minimum": "static double NAME_minimum(double x, double y) { return x < y ? x : y; }",
    "maximum": "static double NAME_maximum(double x, double y) { return x > y ? x : y; }",
    "search": """\
/* Returns the place of the last key that is at most x, or else 0. */
static long NAME_search(const double *keys, long n, double x)
{
    long low = 0;
    for (; n > 1; n -= n / 2)
        low = keys[low + n / 2] <= x ? low + n / 2 : low;
    return low;
}""",
    "find": """\
/* Returns the code of the text's first `length` bytes, among the sorted keys from `low` up to `high`, or else -1. */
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
/* Moves the text past the first n_spaces kinds of white space, and returns its length without those at its end. */
static size_t NAME_trim(const char **text, size_t n_spaces)
{
    static const char *const spaces[] = {SPACES};
    size_t length = strlen(*text), i;
    for (i = 0; length && i < n_spaces; i++) {
        size_t size = strlen(spaces[i]);
        if (size <= length && memcmp(*text, spaces[i], size) == 0)
            *text += size, length -= size, i = (size_t)-1;
        else if (size <= length && memcmp(*text + length - size, spaces[i], size) == 0)
            length -= size, i = (size_t)-1;
    }
    return length;
}""",
    "code": """\
/* Returns a text's code among n categories: n if it is missing, n + 1 if it is unseen, and n + 2 if that is doubtful.
 *
 * A column has n; where its exact keys, its folded keys and its replacements start, and where those end; how many
 * kinds of white space it trims; and whether it matches by number and by date. A replacement is followed by what it
 * becomes.
 */
static long NAME_code(const char *const *keys, const long *codes, const long *column, const char *text)
{
    char folded[LONGEST + 16];
    size_t length, i, size = 0;
    long code, n = column[0], r;
    if (!text)
        return n;
    if ((code = NAME_find(keys, codes, column[1], column[2], text, strlen(text))) >= 0)
        return code;
    length = NAME_trim(&text, (size_t)column[5]);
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
    """Return the file that `to_c` describes."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"name must be a C identifier, such as 'fruit'; got {shown(name)}.")
    program = build_program(model)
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
    """Return a literal for a double."""
    return repr(x) if math.isfinite(x) else {"inf": "HUGE_VAL", "-inf": "-HUGE_VAL", "nan": "(double)NAN"}[repr(x)]


def string(text: str) -> str:
    """Return a string literal that is also safe within a comment. Whatever is not plain becomes an octal escape."""
    return '"' + re.sub(rb"[^\w .,:;<=>&()+-]", lambda byte: b"\\%03o" % ord(byte[0]), text.encode()).decode() + '"'


def indent(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def loops(statement: str, **lengths: int) -> list[str]:
    """Return the statement inside a loop for each variable, with the first outermost. A length of 1 needs no loop."""
    lines = [statement]
    for variable, length in reversed(lengths.items()):
        if length > 1:
            lines = [f"for (long {variable} = 0; {variable} < {length}; {variable}++)", *indent(lines)]
    return lines


def subscripts(shape: Sequence[int], *variables: str) -> str:
    """Return a subscript for each axis. An axis of length 1 is left out, as it is from declarations."""
    return "".join(f"[{variable}]" for length, variable in zip(shape, variables, strict=True) if length > 1)


class Writer:
    """Writes the function's body, and collects the tables that it uses. In the C, k is a class and j a column.

    Classes are the last axis of every array and the innermost loop, so that compilers can vectorise over them.
    """

    def __init__(self, program: Program, name: str) -> None:
        self.program, self.schedule, self.name = program, program.schedule, name
        self.tables: dict[str, str] = {}  # These are the declarations, by name.
        self.table_names: dict[tuple[str, str], str] = {}
        stored = filter(self.is_stored, self.schedule.nodes)
        self.names = {node: f"v{n}" for n, node in enumerate(stored)}
        if (n_numbers := self.schedule.n_numbers) > MAX_C_NUMBERS:
            raise ValueError(f"The model is too large for C: it needs {n_numbers:,} numbers, and the limit is 2^24.")
        if (stack := 8 * sum(node.size for node in self.names)) > MAX_STACK_BYTES:
            raise ValueError(f"The model is too large for C: it needs {stack:,} bytes of stack, and the limit is 2^19.")

    def is_stored(self, node: Node) -> bool:
        """Return whether the node gets a variable. Any that needs a loop of its own does."""
        if isinstance(node, Product | Reduction | Branch):
            return True
        return not isinstance(node, Numbers) and self.schedule.is_worth_storing(node)

    def body(self) -> list[str]:
        """Return the function's lines."""
        _, accepted, winner, probabilities, _ = self.program
        lines = ["(void)numbers;", "(void)text;", *self.write_block(None), f"int accepted = {self.cell(accepted)};"]
        k = "k" if probabilities.n_classes > 1 else "0"
        write = f"probabilities[{k}] = accepted ? {self.cell(probabilities)} : {number(math.nan)};"
        lines += loops(write, k=probabilities.n_classes)
        return indent([*lines, f"return accepted ? (int){self.cell(winner)} : -1;"])

    def write_block(self, branch: Branch | None) -> list[str]:
        """Return the lines for the stored nodes on a branch's rare side, or for those outside any branch."""
        return [line for node in self.names if self.schedule.branch_of[node] is branch for line in self.store(node)]

    def store(self, node: Node) -> list[str]:
        """Return the lines that declare and compute one node."""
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
                inner = [*self.write_block(node), *loops(f"{target} = {self.cell(rare)};", **axes)]
                first, lines = self.cell(usual), [f"if (!{self.cell(test)}) {{", *indent(inner), "}"]
            case _:
                first, lines = self.expression(node, "j"), []
        if node.size == 1:
            return [f"{declaration} = {first};", *lines]
        return [f"{declaration};", *loops(f"{target} = {first};", **axes), *lines]

    def cell(self, node: Node, j: str = "j") -> str:
        """Return the node's value in class k and the given column: its variable, or else its expression."""
        if node in self.names:
            return self.names[node] + subscripts(node.shape[::-1], j, "k")
        return self.expression(node, j)

    def expression(self, node: Node, j: str) -> str:
        """Return the expression that computes the node in class k and the given column."""
        operands = [self.cell(operand, j) for operand in node.operands]
        match node:
            case Constant():
                return self.array(node.values.T, j, "k")
            case Numbers():
                return f"numbers[{self.places(node.columns, j)}]"
            case Cellwise():
                return OPERATIONS[node.operation].format(*operands, model=self.name)
            case Take():
                entry = f"{self.places(find_starts(node.tables)[:-1], j)} + {operands[0]}"
                return self.declare_table(np.concatenate(node.tables)) + subscripts((2, node.n_classes), entry, "k")
            case KeySearch():
                starts, sizes = self.spans(node.keys, j)
                keys = self.declare_table(np.concatenate(node.keys))
                return f"{self.name}_search({keys} + {starts}, {sizes}, {operands[0]})"
            case TextCodes():
                tables = self.declare_spellings(node.columns, j)
                return f"{self.name}_code({tables}, text[{self.places(node.columns, j)}])"
        raise NotImplementedError(node)

    # Tables

    def declare_spellings(self, columns: list[int], j: str) -> str:
        """Declare the text columns' lookup tables, and return the first three arguments of the helper "code"."""
        entries: list[tuple[str, int]] = []
        rows = []
        for column in columns:
            tables = self.program.inputs[column].tables
            assert tables is not None
            row = [tables.n_categories, len(entries)]
            foldings = [(text, 0) for text in chain(*tables.foldings.items())]
            for run in sorted(tables.by_spelling.items()), sorted(tables.by_folded_spelling.items()), foldings:
                entries += run
                row.append(len(entries))
            row += [len(tables.encoding.padding), int(tables.has_numbers), int(tables.has_dates)]
            rows.append("{" + ", ".join(map(str, row)) + "}")
        keys = self.declare("char *const", "[]", [category_string(text) for text, _ in entries])
        codes = self.declare("long", "[]", [str(code) for _, code in entries])
        return f"{keys}, {codes}, {self.declare('long', '[][8]', rows)}[{j if len(columns) > 1 else 0}]"

    def array(self, values: Array, *variables: str) -> str:
        """Return an element of a constant array, or a literal if all its elements are equal."""
        if (values == values.flat[0]).all() or values.size == 1:
            return number(float(values.flat[0]))
        return self.declare_table(values.squeeze()) + subscripts(values.shape, *variables)

    def places(self, values: Iterable[int], j: str) -> str:
        """Return an expression for the j-th of these whole numbers. It needs a table only if they are irregular."""
        first, *others = whole = [int(value) for value in values]
        if all(value == first for value in others):
            return str(first)
        if whole == list(range(first, first + len(whole))):
            return f"{first} + {j}" if first else j
        return f"{self.declare('long', '[]', list(map(str, whole)))}[{j}]"

    def spans(self, arrays: Sequence[Sized], j: str) -> tuple[str, str]:
        """Return expressions for the start and the length of the j-th array, once they are joined."""
        return self.places(find_starts(arrays)[:-1], j), self.places(map(len, arrays), j)

    def declare_table(self, values: Array) -> str:
        """Declare a constant array of doubles, and return its name."""
        values = values[:, 0] if values.shape[1:] == (1,) else values
        return self.declare("double", "".join(f"[{n}]" for n in values.shape), list(map(initialiser, values.tolist())))

    def declare(self, kind: str, shape: str, items: list[str]) -> str:
        """Declare a constant array, and return its name. Equal arrays share one declaration."""
        declaration = f"static const {kind} {{}}{shape} = "
        contents = wrap_lines(items)
        name = self.table_names.setdefault((declaration, contents), f"{self.name}_table{len(self.table_names)}")
        self.tables[name] = f"{declaration.format(name)}{{\n{contents}\n}};"
        return name


def initialiser(values: list | float) -> str:
    """Return a number as a literal, or nested lists of numbers in braces."""
    return "{" + ", ".join(map(initialiser, values)) + "}" if isinstance(values, list) else number(values)


def wrap_lines(items: list[str]) -> str:
    """Return the items on indented lines of about 120 characters."""
    step = max(1, 120 // max(len(item) + 2 for item in items))
    return "\n".join("    " + ", ".join(items[at : at + step]) + "," for at in range(0, len(items), step))


def category_string(text: str) -> str:
    """Return a string literal for a category, and raise if C cannot hold it."""
    check_no_nul(text, "C")
    if len(text.encode()) > LONGEST_STRING:
        raise ValueError(
            f"The category {shown(text)} is too long for C, whose strings may have {LONGEST_STRING} bytes."
        )
    return string(text)
