"""The lookup form: a table's rows, interpolated between two knots."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled
from .._storage.state import State
from .base import Context, Outline
from .lookup import Lookup


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class KnotLookup(Lookup):
    """Piecewise linear in (x - origin) / step, with an entry at each knot, and held beyond the outermost.

    A column without knots adds nothing.
    """

    knots: tuple[Array, ...]  # ascending
    origins: Array
    steps: Array
    per_interval: Array  # of bools: whether a joint score also has an interval's mass over its width
    masses: tuple[Array, ...] = ()  # of the interval that each knot starts; by default 1
    is_density: bool = True  # if not, a joint score has only the entries, and does not fall away from the knots

    def compile(self, context: Context) -> compiled.Term:
        knots = np.concatenate(self.knots)
        masses = np.concatenate(self.masses) if self.masses else np.ones(len(knots))
        context = context._replace(joint=context.joint and self.is_density)
        return compiled.KnotTerm(self, context, *self.stacked(), knots, masses, self.origins, self.steps)

    @classmethod
    def restore(cls, state: State, columns: Array, n_classes: int) -> Self:
        sizes, steps, per_interval = (state.floats(name, columns.shape) for name in ("sizes", "steps", "per_interval"))
        knots, masses = state.floats("knots", (None,), signed=True), state.floats("masses", (None,))
        fits = not (sizes % 1).any() and sizes.sum() == len(knots) == len(masses)
        state.require(bool(fits and steps.all() and masses.all()), "invalid knots")
        tables, starts = state.floats("logs", (len(knots), n_classes), signed=True), sizes.cumsum()[:-1].astype(int)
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
