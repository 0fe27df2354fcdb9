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

    def compile(self, context: Context) -> kernels.Term:
        return kernels.KnotTerm(self, context, *self.stacked(), np.concatenate(self.knots), self.origins, self.steps)

    def select(self, positions: list[int]) -> Self:
        knots = tuple(self.knots[j] for j in positions)
        return replace(
            super().select(positions), knots=knots, origins=self.origins[positions], steps=self.steps[positions]
        )

    def outline(self, alive: Array) -> Outline:
        if not len(self.knots[0]):
            return Outline(self.origins, "probability", bars=True)
        return Outline(self.origins + self.knots[0] * self.steps, "density")
