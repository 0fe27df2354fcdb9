"""The lookup form: a term that reads each class's score from a table.

The table's row is chosen by a category, by the two knots around a number, or by a number's exact value.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled
from .._storage.state import State
from .base import Context, Outline, Term, hellinger_distance, hellinger_parts, times_weight
from .transforms import IDENTITY


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Lookup(Term):
    """A term with one table for each column. A subclass says how a cell chooses its entry."""

    tables: tuple[Array, ...]  # Each has shape (n_entries, n_classes).

    def select(self, positions: list[int]) -> Self:
        return replace(self, tables=tuple(self.tables[j] for j in positions))

    def stack_tables(self) -> tuple[Array, Array]:
        """Return all the weighted tables as one array, shape (n_entries, n_classes), and each table's length."""
        sizes = np.array([len(table) for table in self.tables])
        weight = self.folded_weight
        weights = np.repeat(weight, sizes) if isinstance(weight, np.ndarray) else weight
        entries = np.empty((sizes.sum(), self.tables[0].shape[1]))  # Transposed tables would give Fortran order.
        return times_weight(np.concatenate(self.tables, out=entries), weights), sizes.astype(float)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CategoryLookup(Lookup):
    """A lookup by category code. A cell's fraction is dropped, and a finite code outside the table adds nothing."""

    def compile(self, context: Context) -> compiled.Term:
        return compiled.CategoryTerm(self, context, *self.stack_tables())

    def outline(self, class_weights: Array) -> Outline:
        return Outline(np.arange(len(self.tables[0])), "probability", bars=True)

    def class_distances(self, priors: Array, total_weight: float) -> Array:
        possible = priors > 0
        return np.array([hellinger_distance(np.exp(table.T)[possible], priors[possible]) for table in self.tables])

    def n_categories(self, position: int) -> int:
        return len(self.tables[position])

    def unseen_category_terms(self, n_rows: float) -> list[Term]:
        """Return a term that makes a code beyond the table as rare as the rarest category, and rarer than one row."""
        if self.transform != IDENTITY:
            return []
        n_columns = len(self.tables)
        n_classes = self.tables[0].shape[1]
        rarest = [table.min(where=table > -np.inf, initial=-np.log1p(n_rows)) for table in self.tables]
        # Two knots that nearly coincide make a step, which is 0 for every known code.
        step = KnotLookup(
            columns=self.columns,
            tables=tuple(np.outer([0, log_probability], np.ones(n_classes)) for log_probability in rarest),
            knots=tuple(len(table) - np.array([2.0**-20, 0]) for table in self.tables),
            origins=np.zeros(n_columns),
            steps=np.ones(n_columns),
            per_interval=np.zeros(n_columns, bool),
            is_density=False,
        )
        return [step]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class KnotLookup(Lookup):
    """A lookup that is piecewise linear in (x - origin) / step, with one entry at each knot.

    It is constant beyond the outermost knots. A column without knots adds nothing.
    """

    knots: tuple[Array, ...]  # Each column's knots ascend.
    origins: Array  # (n_columns,)
    steps: Array  # (n_columns,)
    # Where this is true, a column's entries are log ratios to the density of all rows. A joint score then adds the log
    # of that density, which is an interval's mass divided by its width. The shape is (n_columns,).
    per_interval: Array
    masses: tuple[Array, ...] = ()  # Each knot has the mass of the interval that it starts. The default is 1.
    is_density: bool = True  # If false, a joint score is just the entries, with no tails beyond the knots.

    def compile(self, context: Context) -> compiled.Term:
        knots = np.concatenate(self.knots)
        masses = np.concatenate(self.masses) if self.masses else np.ones(len(knots))
        context = context._replace(joint=context.joint and self.is_density)
        return compiled.KnotTerm(self, context, *self.stack_tables(), knots, masses)

    @classmethod
    def restore(cls, state: State, columns: Array, n_classes: int) -> Self:
        """Read and check a table that was saved with a model, as format 1 saved kernel densities."""
        sizes, steps, per_interval = (state.floats(name, columns.shape) for name in ("sizes", "steps", "per_interval"))
        knots = state.floats("knots", (None,), signed=True)
        masses = state.floats("masses", (None,))
        fits = not (sizes % 1).any() and sizes.sum() == len(knots) == len(masses)
        state.require(bool(fits and steps.all() and masses.all()), "invalid knots")
        tables = state.floats("logs", (len(knots), n_classes), signed=True)
        starts = sizes.cumsum()[:-1].astype(int)
        return cls(
            columns=columns,
            tables=tuple(np.split(tables, starts)),
            knots=tuple(np.split(knots, starts)),
            origins=state.floats("origins", columns.shape, signed=True),
            steps=steps,
            per_interval=per_interval > 0,
            masses=tuple(np.split(masses, starts)),
        )

    def select(self, positions: list[int]) -> Self:
        return replace(
            super().select(positions),
            knots=tuple(self.knots[j] for j in positions),
            origins=self.origins[positions],
            steps=self.steps[positions],
            per_interval=self.per_interval[positions],
            masses=self.masses and tuple(self.masses[j] for j in positions),
        )

    def outline(self, class_weights: Array) -> Outline:
        if not len(self.knots[0]):
            return Outline(self.origins, "probability", bars=True)
        knots = self.knots[0]
        positions = (knots[:-1] + knots[1:]) / 2 if self.per_interval[0] else knots
        return Outline(self.origins + positions * self.steps, "density")

    def bin_log_ratios(self, position: int) -> Array | None:
        return self.tables[position].T if self.per_interval[position] else None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ValueLookup(Lookup):
    """A lookup by a number's exact value. A finite cell that is not among its column's `values` adds nothing."""

    values: tuple[Array, ...]  # Each column has at least one value, and they ascend.
    totals: tuple[Array, ...]  # Each value has the total weight of its training rows.

    def compile(self, context: Context) -> compiled.Term:
        indexes = tuple(compiled.table_of(values, np.zeros((len(values), 2, 1)), 1) for values in self.values)
        return compiled.ValueTerm(self, context, *self.stack_tables(), indexes)

    def select(self, positions: list[int]) -> Self:
        values = tuple(self.values[j] for j in positions)
        totals = tuple(self.totals[j] for j in positions)
        return replace(super().select(positions), values=values, totals=totals)

    def class_distances(self, priors: Array, total_weight: float) -> Array:
        """Return each column's distance. A value's share of a class is its share of all rows times exp(its entry)."""
        possible = priors > 0
        distances = []
        for table, totals in zip(self.tables, self.totals, strict=True):
            masses = np.exp(table.T[possible]) * (totals / total_weight)
            distances.append(hellinger_parts(masses, priors[possible]).sum())
        return np.array(distances)
