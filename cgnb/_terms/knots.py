"""The lookup form: a table's rows, interpolated between two knots."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import kernels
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
    per_interval: Array  # of bools: whether a joint score divides the entry by the width of its interval

    def compile(self, context: Context) -> kernels.Term:
        term = self
        if context.joint:
            pairs = zip(self.tables, self.per_interval, strict=True)
            tables = tuple(table - _log_area(table[:, context.alive > 0]) if own else table for table, own in pairs)
            term = replace(self, tables=tables)
        return kernels.KnotTerm(term, context, *term.stacked(), np.concatenate(self.knots), self.origins, self.steps)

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


def _log_area(logs: Array) -> float:
    """Under the interpolated curves, on average. Straight lines between the logs lose a little of it."""
    falls = np.maximum(np.abs(np.diff(logs, axis=0)), 1e-9)
    areas = np.exp(np.maximum(logs[:-1], logs[1:])) * -np.expm1(-falls) / falls
    return float(np.log(areas.sum(axis=0).mean()))
