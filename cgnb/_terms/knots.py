"""The lookup form: a table's rows, interpolated between two knots."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import kernels
from .base import Context, Outline
from .lookup import Lookup


@dataclass(frozen=True, eq=False, kw_only=True)
class KnotLookup(Lookup):
    """Piecewise linear in (x - origin) / step, with an entry at each knot, and held beyond the outermost.

    A column without knots adds nothing.
    """

    knots: tuple[Array, ...]  # ascending
    origins: Array
    steps: Array
    per_interval: Array  # of bools: whether a joint score divides the entry by the width of its interval

    def compile(self, context: Context) -> kernels.Term:
        return kernels.KnotTerm(self, context, *self.stacked(), np.concatenate(self.knots), self.origins, self.steps)

    def select(self, positions: list[int]) -> Self:
        return replace(
            super().select(positions),
            knots=tuple(self.knots[j] for j in positions),
            origins=self.origins[positions],
            steps=self.steps[positions],
            per_interval=self.per_interval[positions],
        )

    def outline(self, alive: Array) -> Outline:
        if not len(self.knots[0]):
            return Outline(self.origins, "probability", bars=True)
        knots = self.knots[0]
        positions = (knots[:-1] + knots[1:]) / 2 if self.per_interval[0] else knots
        return Outline(self.origins + positions * self.steps, "density")
