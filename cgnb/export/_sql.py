"""Writes a program as one SQL query: a chain of steps, in which each cell of a stored node is a column."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from .._data.checks import shown
from .._model.model import Model
from ._dialects import DIALECTS, Cell, Dialect
from ._graph import Branch, Cellwise, Constant, KeySearch, Lines, Node, Numbers, Product, Reduction, Take, TextCodes
from ._inputs import check_distinct, list_inputs
from ._program import Program, build_program
from ._sql_cells import read_cell

MAX_OPERATIONS = 2**19  # Engines take minutes to plan more.
CHAIN = 32  # Longer sums and calls are grouped, since SQLite allows a depth of 1,000, and 127 arguments.
# This matches quoted text too, so that an @ in users' text is not taken for the name of a stage's value.
QUOTED_OR_NAMED = re.compile(r"""'[^']*'|"[^"]*"|@(\w+)""")

OPERATIONS = {
    "add": "({} + {})",
    "subtract": "({} - {})",
    "divide": "({} / {})",
    "less": "{} < {}",
    "at_most": "{} <= {}",
    "equal": "{} = {}",
    "both": "{} AND {}",
    "where": "CASE WHEN {} THEN {} ELSE {} END",
    "missing": "{} IS NULL",
    "abs": "abs({})",
    "floor": "floor({})",
    "exp": "exp({})",
    "log": "ln({})",
}


def write_sql(model: Model, table: str | tuple[str, ...], dialect_name: str, keep: Sequence[str]) -> str:
    """Return the query that `to_sql` describes."""
    if dialect_name not in list(DIALECTS):
        raise ValueError(f"dialect must be 'duckdb', 'postgres' or 'sqlite'; got {shown(dialect_name)}.")
    dialect = DIALECTS[dialect_name]
    parts, kept = check_names(table, "table"), check_names(keep, "keep")
    if not parts:
        raise ValueError("table must be a name, or a tuple for a qualified one; got ().")
    labels = model.classes.values
    results = ["prediction", *(f"probability_{k}" for k in range(len(labels)))]
    # In SQL every category arrives as a code, and `read_cell` itself refuses a doubtful text.
    inputs = [each._replace(is_text=each.tables is not None, may_be_doubtful=False) for each in list_inputs(model)]
    program = build_program(model, inputs, dialect.raises_on_overflow, is_sql=True)
    for names in kept + results, [each.name for each in program.inputs] + results:
        check_distinct(names, dialect.normalise_name, dialect.name)
    writer = Writer(program, dialect)
    writer.check_size(len(kept))

    carried = [f"kept{n}" for n in range(len(kept))]
    source, steps = ".".join(map(dialect.quote, parts)) + " AS t", []
    # A step must not have the table's name, which it would hide.
    stem = "stage" if dialect.normalise_name(parts[-1]).startswith(b"step") else "step"
    first, *later = writer.readings
    selections = [[f"t.{dialect.quote(a)} AS {b}" for a, b in zip(kept, carried, strict=True)] + first]
    selections += [carried + each for each in later]
    selections.append([*carried, f"{writer.all_read()} AS all_read", *writer.columns(0)])
    selections += [[*carried, "all_read", *writer.columns(n)] for n in range(1, writer.n_steps)]
    for n, selection in enumerate(selections):
        columns = ",\n    ".join(selection or ["0"])
        steps.append(f"{stem}{n} AS (\n  SELECT {columns}\n  FROM {source}{dialect.fence}\n)")
        source = f"{stem}{n}"

    cases = " ".join(f"WHEN {k} THEN {dialect.label(label)}" for k, label in enumerate(labels))
    answers = [f"CASE {writer.text(program.winner)} {cases} END"]
    answers += [writer.text(program.probabilities, k) for k in range(len(labels))]
    accepted = f"all_read AND {writer.text(program.accepted)}"
    values = [*carried, *(f"CASE WHEN {accepted} THEN {answer} END" for answer in answers)]
    columns = ",\n  ".join(
        f"{value} AS {dialect.quote(name)}" for value, name in zip(values, kept + results, strict=True)
    )
    return f"SELECT\n  {columns}\nFROM (WITH {', '.join(steps)}\nSELECT * FROM {source}) AS scored"


def check_names(names: str | Sequence[str], argument: str) -> list[str]:
    """Return one name or a sequence of names as a list, and raise for anything else."""
    listed = [names] if isinstance(names, str) or not np.iterable(names) else list(names)
    if not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{argument} must be a name or a tuple of names; got {shown(names)}.")
    return listed


def number_names(text: str, j: int) -> str:
    """Replace each @name with the name followed by the column's number j."""
    return QUOTED_OR_NAMED.sub(lambda found: f"{found[1]}{j}" if found[1] else found[0], text)


def join_in_groups(items: Sequence[str], join: Callable[[Sequence[str]], str]) -> str:
    """Join the items CHAIN at a time, and then the groups likewise, until one expression is left."""
    while len(items) > 1:
        groups = [items[at : at + CHAIN] for at in range(0, len(items), CHAIN)]
        items = [join(group) if len(group) > 1 else group[0] for group in groups]
    return items[0]


class Writer:
    """Lays a program's nodes out in steps, and writes their expressions.

    Step 0 takes the cells as they were read. A stored node is computed in the first step that has its operands, and is
    passed on until its last use. In the methods, k is a class and j is one of a node's columns.
    """

    def __init__(self, program: Program, dialect: Dialect) -> None:
        self.program, self.schedule, self.dialect = program, program.schedule, dialect
        self.names: dict[Node, str] = {}
        self.first_step: dict[Node, int] = {}
        self.last_step: dict[Node, int] = {}  # This is the last step whose output holds the node.
        self.sources: dict[Node, set[Node]] = {}  # These are the stored nodes that a use of the node refers to.
        for node in self.schedule.nodes:
            self.sources[node] = set().union(*(self.sources[operand] for operand in node.operands))
            if isinstance(node, Numbers | TextCodes) or self.schedule.is_worth_storing(node):
                self.store(node)
        results = set().union(
            *(self.sources[each] for each in (program.accepted, program.winner, program.probabilities))
        )
        readers = [node for node in self.names if isinstance(node, Numbers | TextCodes)]
        self.read = sorted({j for node in readers for j in node.columns})
        self.n_steps = 1 + max(self.first_step.values(), default=0)
        self.last_step.update(dict.fromkeys(results, self.n_steps - 1))

    def store(self, node: Node) -> None:
        """Give the node a name and a step, and keep its sources until that step."""
        sources, branch = self.sources[node], self.schedule.branch_of[node]
        if branch is not None:
            sources = sources | self.sources[branch.operands[0]]
        step = 1 + max((self.first_step[source] for source in sources), default=-1)
        for source in sources:
            self.last_step[source] = max(self.last_step[source], step - 1)
        self.names[node], self.sources[node] = f"v{len(self.names)}", {node}
        self.first_step[node] = self.last_step[node] = step

    def list_held_nodes(self, step: int) -> list[Node]:
        """Return the stored nodes that are among the step's output."""
        return [node for node in self.names if self.first_step[node] <= step <= self.last_step[node]]

    def check_size(self, n_kept: int) -> None:
        """Raise if the query would have more columns or operations than the engine can take."""
        widths = [sum(node.size for node in self.list_held_nodes(step)) for step in range(self.n_steps)]
        n_columns = n_kept + 1 + max(*widths, *map(len, self.readings), self.program.probabilities.size)
        too_large = f"The model is too large for {self.dialect.name}: it needs"
        if n_columns > (most := self.dialect.max_columns):
            raise ValueError(f"{too_large} {n_columns:,} columns in one SELECT, and the limit is {most:,}.")
        if (n_operations := self.count_operations()) > MAX_OPERATIONS:
            raise ValueError(f"{too_large} about {n_operations:,.0f} operations, and the limit is 2^19.")

    def count_operations(self) -> float:
        """Estimate the operations in the query's text, without writing it."""
        in_a_cell: dict[Node, float] = {}
        for node in self.schedule.nodes:
            operands = sum(1 if operand in self.names else in_a_cell[operand] for operand in node.operands)
            if isinstance(node, Product):
                in_a_cell[node] = (operands + 1) * np.count_nonzero(node.matrices, axis=2).mean()
            elif isinstance(node, Reduction):
                in_a_cell[node] = operands * node.operands[0].shape[node.axis]
            else:
                in_a_cell[node] = operands + max(1, sum(array.size for array in node.arrays) / node.size)
        return sum(node.size * in_a_cell[node] for node in self.names)

    @cached_property
    def readings(self) -> list[list[str]]:
        """The columns of each step that reads cells. A value is passed on until the last stage that needs it."""
        readings = {j: read_cell(self.program.inputs[j], self.dialect) for j in self.read}
        steps: list[list[str]] = [[] for _ in range(max(map(len, readings.values()), default=1))]
        for j, stages in readings.items():
            needed = ["cell"]
            for step, stage in zip(steps[::-1], [{}] * (len(steps) - len(stages)) + stages[::-1], strict=True):
                step += [f"{name}{j}" for name in needed if name not in stage]
                step += [f"{number_names(text, j)} AS {name}{j}" for name, text in stage.items()]
                used = [name for text in stage.values() for name in QUOTED_OR_NAMED.findall(text) if name]
                needed = list(dict.fromkeys([name for name in needed if name not in stage] + used))
        return steps

    def all_read(self) -> str:
        """Return the test of whether every categorical cell got a code."""
        tests = [f"cell{j} IS NOT NULL" for j in self.read if self.program.inputs[j].tables]
        return join_in_groups(tests or ["TRUE"], lambda group: f"({' AND '.join(group)})")

    def columns(self, step: int) -> list[str]:
        """Return the step's output: the cells that it passes on, and then those that it computes."""
        passed, made = [], []
        for node in self.list_held_nodes(step):
            branch = self.schedule.branch_of[node]
            for k, j in np.ndindex(node.shape):
                if self.first_step[node] < step:
                    passed.append(self.text(node, k, j))
                    continue
                value = self.dialect.text(self.expression(node, k, j))
                if branch is not None:
                    value = f"CASE WHEN {self.text(branch.operands[0])} THEN NULL ELSE {value} END"
                made.append(f"{value} AS {self.text(node, k, j)}")
        return [", ".join(passed), *made] if passed else made

    def text(self, node: Node, k: int = 0, j: int = 0) -> str:
        """Return `cell` as SQL, even if it is a constant."""
        return self.dialect.text(self.cell(node, k, j))

    def cell(self, node: Node, k: int, j: int) -> Cell:
        """Return one cell of a node: its column's name if the node is stored, and otherwise its expression."""
        k, j = k % node.n_classes, j % node.width
        return f"{self.names[node]}_{k}_{j}" if node in self.names else self.expression(node, k, j)

    def expression(self, node: Node, k: int, j: int) -> Cell:
        """Return the expression that computes one cell of a node."""
        dialect = self.dialect
        match node, node.operands:
            case Constant(), _:
                return float(node.values[k, j])
            case Numbers(), _:
                return f"cell{node.columns[j]}"
            case TextCodes(), _:
                return f"coalesce(cell{node.columns[j]}, 0)"
            case Cellwise(), operands:
                return self.apply(node.operation, [self.cell(operand, k, j) for operand in operands])
            case Branch(), operands:
                return self.apply("where", [self.cell(operand, k, j) for operand in operands])
            case KeySearch(), [x]:
                keys = list(map(dialect.number, node.keys[j].tolist()))
                return dialect.search(self.text(x, k, j), keys, list(map(str, range(len(keys)))))
            case Take(), [index]:
                values = node.tables[j][:, k]
                return dialect.take(values.tolist(), self.text(index, k, j)) if values.any() else 0.0
            case Lines(), [x]:
                return self.lines(node, self.text(x, k, j), k, j)
            case Product(), [x]:
                factors = node.matrices[k % len(node.matrices), j].tolist()
                products = [dialect.multiply(self.cell(x, k, i), factor) for i, factor in enumerate(factors) if factor]
                return self.reduce("add", products) if products else 0.0
            case Reduction(), [x]:
                places = [(k, i) if node.axis else (i, j) for i in range(x.shape[node.axis])]
                return self.reduce(node.operation, [self.text(x, *place) for place in places])
        raise NotImplementedError(node)

    def lines(self, node: Lines, x: str, k: int, j: int) -> Cell:
        """Return a search among the knots, in which each result is the line that starts at that knot."""
        values, slopes = node.values[j][:, k], node.slopes[j][:, k]
        if not (values.any() or slopes.any()):
            return 0.0
        knots, values_text, slopes_text = (
            list(map(self.dialect.operand, each.tolist())) for each in (node.knots[j], values, slopes)
        )
        lines = [f"{a} + {b} * ({x} - {knot})" for a, b, knot in zip(values_text, slopes_text, knots, strict=True)]
        return f"({self.dialect.search(x, knots, lines)})"

    def apply(self, operation: str, cells: list[Cell]) -> str:
        """Return a cellwise operation on those operands."""
        if operation in ("multiply", "square"):
            return self.dialect.multiply(cells[0], cells[-1])
        texts = list(map(self.dialect.text, cells))
        if operation in ("minimum", "maximum"):
            return self.reduce(operation, texts)
        return self.dialect.index(*texts) if operation == "index" else OPERATIONS[operation].format(*texts)

    def reduce(self, operation: str, texts: list[str]) -> str:
        """Return the sum ("add"), the "minimum" or the "maximum" of the expressions."""
        if operation == "add":
            return join_in_groups(texts, lambda group: f"({' + '.join(group)})")
        function = self.dialect.minimum if operation == "minimum" else self.dialect.maximum
        return join_in_groups(texts, lambda group: f"{function}({', '.join(group)})")
