"""The graph in which a model is written once. It has a few operations, and every target implements them.

A node is a value that is computed for each row: an array of classes x columns, where an axis of length 1 broadcasts.
Arithmetic is IEEE 754's. Engines disagree on how NaN and NULL compare, so a value that may be either stands only on the
left of `<`, `<=` or `equal`. The test then fails everywhere, and no test is ever negated.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence, Sized
from typing import TypeAlias

import numpy as np

from .._data.checks import Array

Operand: TypeAlias = "Node | Array | float"

TESTS = "less", "at_most", "equal", "both", "missing"
# An operation with this number on its right changes nothing.
NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1}
# A larger cellwise node is computed again at each use, which spares SQL's columns and C's stack.
MAX_STORED_CELLS = 256


class Node:
    """A value of shape (n_classes, width). Python's operators build further nodes from it."""

    __array_ufunc__ = None  # This makes an array on the left defer to the methods below.

    def __init__(self, shape: tuple[int, ...], *operands: Node) -> None:
        self.n_classes, self.width = self.shape = shape
        self.operands = operands

    @property
    def size(self) -> int:
        return self.n_classes * self.width

    @property
    def arrays(self) -> Sequence[Array]:
        """The model's parameters that this node holds."""
        return ()

    def __add__(self, other: Operand) -> Node:
        return self._apply("add", other)

    def __sub__(self, other: Operand) -> Node:
        return self._apply("subtract", other)

    def __mul__(self, other: Operand) -> Node:
        return self._apply("multiply", other)

    def __truediv__(self, other: Operand) -> Node:
        return self._apply("divide", other)

    def __lt__(self, other: Node | float) -> Node:
        return Cellwise("less", self, other)

    def __le__(self, other: float) -> Node:
        return Cellwise("at_most", self, other)

    def __gt__(self, other: float) -> Node:
        return Cellwise("less", other, self)

    def __ge__(self, other: float) -> Node:
        return Cellwise("at_most", other, self)

    def __and__(self, other: Node) -> Node:
        return Cellwise("both", self, other)

    def __abs__(self) -> Node:
        return Cellwise("abs", self)

    def _apply(self, operation: str, other: Operand) -> Node:
        result = Cellwise(operation, self, other)
        right = result.operands[1]
        changes_nothing = isinstance(right, Constant) and (right.values == NEUTRAL[operation]).all()
        return self if changes_nothing and result.shape == self.shape else result


class Constant(Node):
    """An array that is the same for every row."""

    def __init__(self, values: Array | float) -> None:
        self.values = np.atleast_2d(np.asarray(values, float))
        super().__init__(self.values.shape)

    @property
    def arrays(self) -> Sequence[Array]:
        return [self.values]


class Numbers(Node):
    """The row's cells in some columns, as doubles of shape (1, columns)."""

    def __init__(self, columns: Array) -> None:
        super().__init__((1, len(columns)))
        self.columns: list[int] = columns.tolist()


class TextCodes(Node):
    """The codes of the row's texts in some columns, of shape (1, columns). _categories.py defines the codes."""

    def __init__(self, columns: Array) -> None:
        super().__init__((1, len(columns)))
        self.columns: list[int] = columns.tolist()


class Cellwise(Node):
    """An operation on each cell of its operands, which are broadcast together."""

    def __init__(self, operation: str, *operands: Operand) -> None:
        nodes = [each if isinstance(each, Node) else Constant(each) for each in operands]
        super().__init__(np.broadcast_shapes(*(each.shape for each in nodes)), *nodes)
        self.operation = operation


class KeySearch(Node):
    """This finds, in each column, the index of the last ascending key that is at most x, or else 0.

    NaN gives any index.
    """

    def __init__(self, keys: list[Array], x: Node) -> None:
        super().__init__(x.shape, x)
        self.keys = keys

    @property
    def arrays(self) -> Sequence[Array]:
        return self.keys


class Take(Node):
    """This takes each column's entry at the index, from a table of shape (entries, classes) or (entries,)."""

    def __init__(self, tables: Iterable[Array], index: Node) -> None:
        self.tables = [table.reshape(len(table), -1).astype(float) for table in tables]
        super().__init__((self.tables[0].shape[1], len(self.tables)), index)

    @property
    def arrays(self) -> Sequence[Array]:
        return self.tables


class Lines(Node):
    """This evaluates, in each column, the line that starts at the last knot that is at most x.

    Only SQL uses it, since it makes the query shorter.
    """

    def __init__(self, knots: list[Array], values: list[Array], slopes: list[Array], x: Node) -> None:
        super().__init__((values[0].shape[1], len(knots)), x)
        self.knots, self.values, self.slopes = knots, values, slopes

    @property
    def arrays(self) -> Sequence[Array]:
        return [*self.knots, *self.values, *self.slopes]


class Product(Node):
    """Each class's matrix times its x, which must be finite. `matrices` has the shape (classes, results, columns)."""

    def __init__(self, matrices: Array, x: Node) -> None:
        super().__init__((max(len(matrices), x.n_classes), matrices.shape[1]), x)
        self.matrices = matrices.astype(float, copy=False)

    @property
    def arrays(self) -> Sequence[Array]:
        return [self.matrices]


class Reduction(Node):
    """The sum ("add") or the "maximum" of x along an axis."""

    def __init__(self, operation: str, axis: int, x: Node) -> None:
        super().__init__((x.n_classes, 1) if axis else (1, x.width), x)
        self.operation, self.axis = operation, axis


class Branch(Node):
    """The value `usual` where the test holds, and otherwise `rare`, which other rows need not compute."""

    def __init__(self, test: Node, usual: Node, rare: Node) -> None:
        super().__init__(usual.shape, test, usual, rare)


def where(test: Node, yes: Operand, no: Operand) -> Node:
    return Cellwise("where", test, yes, no)


def equal(x: Node, y: Operand) -> Node:
    return Cellwise("equal", x, y)


def missing(x: Node) -> Node:
    """Return the test of whether x is a missing value."""
    return Cellwise("missing", x)


def maximum(x: Node, y: Operand) -> Node:
    return Cellwise("maximum", x, y)


def clip(x: Node, low: Operand, high: Operand) -> Node:
    return Cellwise("minimum", maximum(x, low), high)


def square(x: Node) -> Node:
    return Cellwise("square", x)


def floor(x: Node) -> Node:
    return Cellwise("floor", x)


def exp(x: Node) -> Node:
    """Return e to the x. Keep x within 700 of 0, since beyond that PostgreSQL may raise."""
    return Cellwise("exp", x)


def log(x: Node) -> Node:
    """Return the natural logarithm of an x that is above 0."""
    return Cellwise("log", x)


def as_index(x: Node) -> Node:
    """Return x without its fraction, as an index for `Take`."""
    return Cellwise("index", x)


def dot(slopes: Array, x: Node) -> Node:
    """Return each class's sum of slopes times x. `slopes` has the shape (classes, columns)."""
    return Product(slopes[:, None], x)


def sum_columns(x: Node) -> Node:
    return x if x.width == 1 else Reduction("add", 1, x)


def sum_classes(x: Node) -> Node:
    return Reduction("add", 0, x)


def max_classes(x: Node) -> Node:
    """Return the largest value over the classes. With a NaN among them, the result may be anything."""
    return Reduction("maximum", 0, x)


def total(parts: Sequence[Node]) -> Node:
    """Return the sum of the nodes. It adds by halves, so that the expression stays shallow."""
    half = len(parts) // 2
    return total(parts[:half]) + total(parts[half:]) if half else parts[0]


def largest(parts: Sequence[Node]) -> Node:
    """Return the largest of the nodes in each cell. It goes by halves, since SQLite's parser takes no deep nesting."""
    half = len(parts) // 2
    return maximum(largest(parts[:half]), largest(parts[half:])) if half else parts[0]


def is_test(node: Node) -> bool:
    return isinstance(node, Cellwise) and node.operation in TESTS


def is_index(node: Node) -> bool:
    return isinstance(node, TextCodes | KeySearch) or (isinstance(node, Cellwise) and node.operation == "index")


def find_starts(arrays: Sequence[Sized]) -> Array:
    """Return where each array begins once they are joined, and then where the last ends."""
    return np.cumsum([0, *map(len, arrays)])


class Schedule:
    """The nodes that some results need, each after its operands, with a count of each one's uses."""

    def __init__(self, *results: Node) -> None:
        self.nodes: list[Node] = []
        self.branch_of: dict[Node, Branch | None] = {}  # This is the branch whose rare side alone needs the node.
        self.uses = Counter(results)
        for result in results:
            self.visit(result, None)

    def visit(self, node: Node, branch: Branch | None) -> None:
        """Add the node after its operands. `branch` is the one whose rare side is being visited, if any."""
        if node in self.branch_of:
            assert self.branch_of[node] in (None, branch), "what both sides need must come before the branch"
            return
        self.branch_of[node] = branch
        for operand in node.operands:
            self.visit(operand, node if isinstance(node, Branch) and operand is node.operands[2] else branch)
            broadcast = isinstance(node, Cellwise | Take) and operand.size < node.size
            self.uses[operand] += node.size if broadcast or isinstance(node, Product) else 1
            self.uses[operand] += isinstance(node, KeySearch | Lines)
        self.nodes.append(node)

    @property
    def n_numbers(self) -> int:
        """How many of the model's parameters the nodes hold."""
        return sum(array.size for node in self.nodes for array in node.arrays)

    def is_worth_storing(self, node: Node) -> bool:
        """Return whether to store the node's value, in place of computing it at each use."""
        if isinstance(node, Constant) or is_test(node) or self.uses[node] == 1:
            return False
        return node.size <= MAX_STORED_CELLS or not isinstance(node, Cellwise | Take) or node.width == 1
