"""Reads the `costs` argument of decisions, which gives the cost of each action when each class is the true one."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence, Sized
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.dispatch import compiled
from .checks import Array, check_floats, check_number, shown
from .labels import Classes

CostsLike: TypeAlias = ArrayLike | Sequence[Sequence[ArrayLike]] | Mapping[Any, Mapping[Any, ArrayLike]]


class Costs(NamedTuple):
    """This record holds checked costs. A cost is one number, or it varies and has a number for each row of X."""

    matrix: Array  # shape (n_actions, n_classes), with 0 for a cost that varies
    actions: list[Hashable]
    # Each cost that varies has its name and its numbers here, under its index in the flattened matrix.
    by_row: Mapping[int, tuple[str, Array]] = {}

    def of_rows(self, start: int, n_rows: int) -> Array:
        """Return the costs that vary, for the rows from `start` on, with shape (n_rows, len(by_row))."""
        out = np.empty((n_rows, len(self.by_row)))
        for column, (name, numbers) in zip(out.T, self.by_row.values(), strict=True):
            if len(numbers) < start + n_rows:
                raise ValueError(f"{name} has {len(numbers)} numbers, but X has more rows than that.")
            column[:] = numbers[start : start + n_rows]
        return out

    def check_rows(self, n_rows: int) -> None:
        """Raise a ValueError unless each cost that varies has `n_rows` numbers."""
        for name, numbers in self.by_row.values():
            if len(numbers) != n_rows:
                raise ValueError(f"{name} has {len(numbers)} numbers, but needs one for each row: {n_rows}.")

    def of_only_row(self) -> Array:
        """Return all the costs for an X of one row, with shape (n_actions, n_classes)."""
        self.check_rows(1)
        matrix = self.matrix.copy()
        matrix.put(list(self.by_row), self.of_rows(0, 1))
        return matrix

    def names(self, classes: Classes) -> Array:
        """Return the actions as an array of shape (n_actions,), in a dtype that changes none of them."""
        if self.actions is classes.values:
            return classes.array
        if len(set(map(type, self.actions))) == 1 and isinstance(self.actions[0], str | int | float):
            plain = np.array(self.actions)
            if plain.tolist() == self.actions:
                return plain
        return np.fromiter(self.actions, object, len(self.actions))


def read_costs(costs: Any, classes: Classes) -> Costs:
    """Return checked costs from any form that users may pass.

    The forms are a matrix of true classes by decided classes, a frame of true classes by actions, and a dict of the
    form {action: {true class: cost}}.
    """
    if (plain := compiled.plain_costs(costs, classes.values)) is not None:
        return Costs(plain, list(costs) if isinstance(costs, dict) else classes.values)
    if hasattr(costs, "iloc") and hasattr(costs, "columns"):
        if not (costs.index.is_unique and costs.columns.is_unique):
            raise ValueError("costs names a class or an action twice.")
        costs = costs.to_dict()
    elif hasattr(costs, "get_columns"):  # polars has no index, so its rows are the classes in order.
        return Costs(_read_matrix(costs.to_numpy(), len(classes), len(costs.columns)), costs.columns)
    if not isinstance(costs, Mapping) and _is_square_with_arrays(costs, len(classes)):
        return _read_each(classes.values, [list(column) for column in zip(*costs, strict=True)], classes)
    if not isinstance(costs, Mapping):
        return Costs(_read_matrix(costs, len(classes), len(classes)), classes.values)
    if not costs:
        raise ValueError("costs is empty: it needs at least one action.")
    return _read_each(
        list(costs), [_costs_of(action, by_class, classes) for action, by_class in costs.items()], classes
    )


def _is_array(cost: object) -> bool:
    """Return whether this is a sequence of costs, and not a single one."""
    return isinstance(cost, Sized) and not isinstance(cost, str | bytes | Mapping) and getattr(cost, "ndim", 1) > 0


def _is_square_with_arrays(costs: Any, n_classes: int) -> bool:
    """Return whether this is an n_classes x n_classes matrix in which some cost is an array."""
    square = (
        _is_array(costs) and len(costs) == n_classes and all(_is_array(row) and len(row) == n_classes for row in costs)
    )
    return square and any(_is_array(cost) for row in costs for cost in row)


def _read_each(actions: list[Hashable], rows: list[list[object]], classes: Classes) -> Costs:
    """Return the costs in which rows[a][k] is that of action a in class k: a number, or one for each row of X."""
    matrix, by_row = np.zeros((len(rows), len(classes))), {}
    for place, (a, k) in enumerate(np.ndindex(matrix.shape)):
        name = f"The cost of {shown(actions[a])} in class {shown(classes.values[k])}"
        if _is_array(rows[a][k]):
            by_row[place] = name, check_floats(name, rows[a][k], signed=True)
        else:
            matrix[a, k] = check_number(name, rows[a][k], least=-1.7e308)
    return Costs(matrix, actions, by_row)


def _read_matrix(costs: object, n_classes: int, n_actions: int) -> Array:
    """Check a matrix of shape (n_classes, n_actions), and return its transpose."""
    matrix = check_floats("costs", costs, 2, signed=True)
    if matrix.shape != (n_classes, n_actions):
        raise ValueError(
            f"costs needs a row for each true class and a column for each decision, {n_classes} x {n_actions}; got "
            f"{matrix.shape[0]} x {matrix.shape[1]}. For other actions, pass {{action: {{true class: cost}}}}."
        )
    return np.ascontiguousarray(matrix.T)


def _costs_of(action: object, by_class: Any, classes: Classes) -> list[object]:
    """Return one action's costs in the order of the classes, from a dict that has exactly those classes."""
    if hasattr(by_class, "to_dict"):
        by_class = by_class.to_dict()
    if not isinstance(by_class, Mapping):
        raise ValueError(f"costs[{shown(action)}] must map each true class to a cost; got {shown(by_class)}.")
    for label in classes.values:
        if label not in by_class:
            raise ValueError(
                f"costs has no cost of the action {shown(action)} for the true class {shown(label)}; "
                f"it has them for {shown(list(by_class))}."
            )
    if len(by_class) > len(classes):
        unknown = next(label for label in by_class if label not in classes.index)
        raise ValueError(f"costs names {shown(unknown)}, which is not one of the classes {shown(classes.values)}.")
    return [by_class[label] for label in classes.values]
