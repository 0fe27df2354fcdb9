"""A program as SQL: a chain of steps, in which each cell of a stored node is a column."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from .._data.checks import shown
from .._model.model import Model
from ._cells import read_cell
from ._dialects import DIALECTS, Cell, Dialect
from ._graph import Branch, Cellwise, Codes, Constant, Lines, Node, Numbers, Product, Reduction, Search, Take
from ._inputs import check_distinct, inputs_of
from ._program import Program, program_of

MOST_OPERATIONS = 2**19  # engines take minutes to plan more
CHAIN = 32  # operands in one chain or call: engines limit an expression's depth, and a function's arguments
QUOTED_OR_NAMED = re.compile(r"""'[^']*'|"[^"]*"|@(\w+)""")  # so that an @ in users' text is left alone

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
    if dialect_name not in list(DIALECTS):
        raise ValueError(f"dialect must be 'duckdb', 'postgres' or 'sqlite'; got {shown(dialect_name)}.")
    dialect, parts, kept = DIALECTS[dialect_name], names_in(table, "table"), names_in(keep, "keep")
    if not parts:
        raise ValueError("table must be a name, or a tuple for a qualified one; got ().")
    labels = model.classes.values
    results = ["prediction", *(f"probability_{k}" for k in range(len(labels)))]
    # `read_cell` finds every code, or refuses the row itself.
    inputs = [each._replace(is_text=bool(each.levels), may_doubt=False) for each in inputs_of(model)]
    program = program_of(model, inputs, dialect.raises, is_sql=True)
    for names in kept + results, [each.name for each in program.inputs] + results:
        check_distinct(names, dialect.identity, dialect.name)
    writer = Writer(program, dialect)
    writer.check_size(len(kept))

    carried = [f"kept{n}" for n in range(len(kept))]
    source, steps = ".".join(map(dialect.quoted, parts)) + " AS t", []
    stem = "stage" if dialect.identity(parts[-1]).startswith(b"step") else "step"  # or a step might hide the table
    first, *later = writer.readings
    selections = [[f"t.{dialect.quoted(a)} AS {b}" for a, b in zip(kept, carried, strict=True)] + first]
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
        f"{value} AS {dialect.quoted(name)}" for value, name in zip(values, kept + results, strict=True)
    )
    return f"SELECT\n  {columns}\nFROM (WITH {', '.join(steps)}\nSELECT * FROM {source}) AS scored"


def names_in(names: str | Sequence[str], argument: str) -> list[str]:
    listed = [names] if isinstance(names, str) or not np.iterable(names) else list(names)
    if not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{argument} must be a name or a tuple of names; got {shown(names)}.")
    return listed


def numbered(text: str, j: int) -> str:
    """With each @name as column j's."""
    return QUOTED_OR_NAMED.sub(lambda found: f"{found[1]}{j}" if found[1] else found[0], text)


def chained(items: Sequence[str], join: Callable[[Sequence[str]], str]) -> str:
    while len(items) > 1:
        groups = [items[at : at + CHAIN] for at in range(0, len(items), CHAIN)]
        items = [join(group) if len(group) > 1 else group[0] for group in groups]
    return items[0]


class Writer:
    """Step 0 takes the readings. A stored node is made in the first step that has its operands, and passed on."""

    def __init__(self, program: Program, dialect: Dialect) -> None:
        self.program, self.schedule, self.dialect = program, program.schedule, dialect
        self.names: dict[Node, str] = {}
        self.first_step: dict[Node, int] = {}
        self.last_step: dict[Node, int] = {}  # whose output holds it
        self.sources: dict[Node, set[Node]] = {}  # the stored nodes that a use of this one refers to
        for node in self.schedule.nodes:
            self.sources[node] = set().union(*(self.sources[operand] for operand in node.operands))
            if isinstance(node, Numbers | Codes) or self.schedule.worth_keeping(node):
                self.store(node)
        results = set().union(
            *(self.sources[each] for each in (program.accepted, program.winner, program.probabilities))
        )
        readers = [node for node in self.names if isinstance(node, Numbers | Codes)]
        self.read = sorted({j for node in readers for j in node.columns})
        self.n_steps = 1 + max(self.first_step.values(), default=0)
        self.last_step.update(dict.fromkeys(results, self.n_steps - 1))

    def store(self, node: Node) -> None:
        sources, branch = self.sources[node], self.schedule.branch_of[node]
        if branch is not None:
            sources = sources | self.sources[branch.operands[0]]
        step = 1 + max((self.first_step[source] for source in sources), default=-1)
        for source in sources:
            self.last_step[source] = max(self.last_step[source], step - 1)
        self.names[node], self.sources[node] = f"v{len(self.names)}", {node}
        self.first_step[node] = self.last_step[node] = step

    def held_by(self, step: int) -> list[Node]:
        return [node for node in self.names if self.first_step[node] <= step <= self.last_step[node]]

    def check_size(self, n_kept: int) -> None:
        widths = [sum(node.size for node in self.held_by(step)) for step in range(self.n_steps)]
        n_columns = n_kept + 1 + max(*widths, *map(len, self.readings), self.program.probabilities.size)
        too_large = f"The model is too large for {self.dialect.name}: it needs"
        if n_columns > (most := self.dialect.most_columns):
            raise ValueError(f"{too_large} {n_columns:,} columns in one SELECT, and the limit is {most:,}.")
        if (n_operations := self.count_operations()) > MOST_OPERATIONS:
            raise ValueError(f"{too_large} about {n_operations:,.0f} operations, and the limit is 2^19.")

    def count_operations(self) -> float:
        """In the query's text, without writing it."""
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
        """The columns of each step. A stage's value is passed on until the last stage that needs it."""
        readings = {j: read_cell(self.program.inputs[j], self.dialect) for j in self.read}
        steps: list[list[str]] = [[] for _ in range(max(map(len, readings.values()), default=1))]
        for j, stages in readings.items():
            needed = ["cell"]
            for step, stage in zip(steps[::-1], [{}] * (len(steps) - len(stages)) + stages[::-1], strict=True):
                step += [f"{name}{j}" for name in needed if name not in stage]
                step += [f"{numbered(text, j)} AS {name}{j}" for name, text in stage.items()]
                used = [name for text in stage.values() for name in QUOTED_OR_NAMED.findall(text) if name]
                needed = list(dict.fromkeys([name for name in needed if name not in stage] + used))
        return steps

    def all_read(self) -> str:
        tests = [f"cell{j} IS NOT NULL" for j in self.read if self.program.inputs[j].levels]
        return chained(tests or ["TRUE"], lambda group: f"({' AND '.join(group)})")

    def columns(self, step: int) -> list[str]:
        passed, made = [], []
        for node in self.held_by(step):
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
        return self.dialect.text(self.cell(node, k, j))

    def cell(self, node: Node, k: int, j: int) -> Cell:
        k, j = k % node.n_classes, j % node.width
        return f"{self.names[node]}_{k}_{j}" if node in self.names else self.expression(node, k, j)

    def expression(self, node: Node, k: int, j: int) -> Cell:
        dialect = self.dialect
        match node, node.operands:
            case Constant(), _:
                return float(node.values[k, j])
            case Numbers(), _:
                return f"cell{node.columns[j]}"
            case Codes(), _:
                return f"coalesce(cell{node.columns[j]}, 0)"
            case Cellwise(), operands:
                return self.apply(node.operation, [self.cell(operand, k, j) for operand in operands])
            case Branch(), operands:
                return self.apply("where", [self.cell(operand, k, j) for operand in operands])
            case Search(), [x]:
                keys = list(map(dialect.number, node.keys[j].tolist()))
                return dialect.search(self.text(x, k, j), keys, list(map(str, range(len(keys)))))
            case Take(), [index]:
                values = node.tables[j][:, k]
                return dialect.take(values.tolist(), self.text(index, k, j)) if values.any() else 0.0
            case Lines(), [x]:
                return self.lines(node, self.text(x, k, j), k, j)
            case Product(), [x]:
                factors = node.matrices[k % len(node.matrices), j].tolist()
                products = [dialect.times(self.cell(x, k, i), factor) for i, factor in enumerate(factors) if factor]
                return self.reduce("add", products) if products else 0.0
            case Reduction(), [x]:
                places = [(k, i) if node.axis else (i, j) for i in range(x.shape[node.axis])]
                return self.reduce(node.operation, [self.text(x, *place) for place in places])
        raise NotImplementedError(node)

    def lines(self, node: Lines, x: str, k: int, j: int) -> Cell:
        values, slopes = node.values[j][:, k], node.slopes[j][:, k]
        if not (values.any() or slopes.any()):
            return 0.0
        knots, values_text, slopes_text = (
            list(map(self.dialect.operand, each.tolist())) for each in (node.knots[j], values, slopes)
        )
        lines = [f"{a} + {b} * ({x} - {knot})" for a, b, knot in zip(values_text, slopes_text, knots, strict=True)]
        return f"({self.dialect.search(x, knots, lines)})"

    def apply(self, operation: str, cells: list[Cell]) -> str:
        if operation in ("multiply", "square"):
            return self.dialect.times(cells[0], cells[-1])
        texts = list(map(self.dialect.text, cells))
        if operation in ("minimum", "maximum"):
            return self.reduce(operation, texts)
        return self.dialect.index(*texts) if operation == "index" else OPERATIONS[operation].format(*texts)

    def reduce(self, operation: str, texts: list[str]) -> str:
        if operation == "add":
            return chained(texts, lambda group: f"({' + '.join(group)})")
        function = self.dialect.minimum if operation == "minimum" else self.dialect.maximum
        return chained(texts, lambda group: f"{function}({', '.join(group)})")
