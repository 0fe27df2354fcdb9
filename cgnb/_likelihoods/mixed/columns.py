"""Each column of a mixed table: its kind, and how its cells become the numbers that the other models take."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..._data.checks import Array, shown
from ..._data.raw import Column, Level, RawTable, kind_of, level_of
from ..._data.tables import parses
from ..._runtime.reporting import warn
from ..._terms.transforms import Transform
from .box_cox import best_transform
from .kinds import KINDS

FEW_TEXTS = 20  # with fewer cells, it is no surprise if most are distinct


def in_order(levels: Iterable[Level]) -> tuple[Level, ...]:
    return tuple(sorted(set(levels), key=lambda level: (isinstance(level, str), level)))


class Encoding(NamedTuple):
    """The names of the fields are keys of the model file."""

    kind: str | None = None  # None until a value is observed
    levels: tuple[Level, ...] = ()
    exponent: float = 0.0  # of the Box-Cox transform
    log_centre: float = 0.0  # subtracted from log x before it

    def numbers(self, table: RawTable, column: Column, j: int, training: bool = False) -> Array:
        """Each cell's number or its level's code, and NaN for what is to be skipped."""
        if self.kind is None:
            return np.full(table.n_rows, np.nan)
        if self.kind == "categorical":
            codes, distinct = column.coded()
            known = {level: code for code, level in enumerate(self.levels)}
            levels = [None if value is None else level_of(value) for value in distinct]
            if not training:
                self.warn_of_other_type(table.column_name(j), [level for level in levels if level is not None])
            return np.array([np.nan if level is None else known.get(level, np.nan) for level in levels], float)[codes]
        x, domain = table.numbers_in(column, j, self.kind), self.transforms[0]
        outside = ~domain.allows(x) & (x == x)
        if outside.any():
            i = int(np.argmax(outside))
            what = "infinity" if np.isinf(x[i]) else shown(x[i])
            raise ValueError(f"X holds {what} at {table.place(i, j)}, but a {self.kind} column needs {domain.needs}.")
        return x

    def warn_of_other_type(self, name: str, levels: list[Level]) -> None:
        ours, theirs = ({isinstance(level, str) for level in some} for some in (self.levels, levels))
        if ours and theirs and not ours & theirs:
            now, then = ("text", "numbers") if True in theirs else ("numbers", "text")
            warn(f"{name} holds {now}, but held {then} in training, so all its values are unseen and skipped.")

    @property
    def keeps(self) -> str | None:
        return self.kind and KINDS[self.kind].keeps

    @property
    def transforms(self) -> tuple[Transform, ...]:
        if self.kind == "boxcox":
            return (Transform("box-cox", self.exponent, self.log_centre),)
        return KINDS[self.kind].transforms if self.kind else ()

    def joined(self, other: Encoding, name: str) -> Encoding:
        if self.kind and other.kind and self.kind != other.kind:
            raise ValueError(f"Cannot merge: {name} is {self.kind} in some rows and {other.kind} in others. Set kinds.")
        if self.levels == other.levels or not (self.kind and other.kind):
            return self if self.kind else other
        return self._replace(levels=in_order(self.levels + other.levels))


def learn_column(
    table: RawTable, j: int, kind: str | None, stated: bool, classes: Array, weights: Array
) -> tuple[Encoding, Array]:
    """The column's encoding as these rows show it, and its numbers. `kind` is None if it is still open."""
    column = table.column(j)
    values, distinct, _ = column
    observed = values == values if distinct is None else np.array([value is not None for value in distinct])[values]
    observed &= weights > 0
    if kind is None and observed.any():
        kind = column.kind or kind_of(distinct[values[np.argmax(observed)]] if distinct else 0)
    encoding = Encoding(kind, (False, True) if kind == "bernoulli" else ())
    if kind == "categorical":
        column = Column(*column.coded(), column.kind)
        counts = np.bincount(column.values[observed], minlength=len(column.distinct or ())).tolist()
        seen = [(level_of(value), count) for value, count in zip(column.distinct or (), counts, strict=True) if count]
        encoding = encoding._replace(levels=in_order(level for level, _ in seen))
        if not stated and column.kind is None:
            _warn_of_odd_text(table.column_name(j), seen)
    x = encoding.numbers(table, column, j, training=True)
    if kind == "boxcox" and observed.any():
        encoding = Encoding(kind, (), *best_transform(x.astype(float), classes, weights))
    return encoding, np.where(observed, x, np.nan) if kind == "boxcox" else x


def _warn_of_odd_text(name: str, seen: list[tuple[Level, int]]) -> None:
    n_cells, remedy = sum(count for _, count in seen), "It is taken as categorical; name it in kinds to confirm that."
    words = [level for level, _ in seen if isinstance(level, str) and not parses(level)]
    if 2 * sum(count for level, count in seen if parses(level) and level is not True and level is not False) > n_cells:
        stray = f", apart from such as {shown(words[0])}" if words else ""
        warn(f"{name} is text, but mostly numbers{stray}. {remedy}")
    elif n_cells >= FEW_TEXTS and 2 * len(seen) > n_cells:
        warn(f"{name} has {len(seen)} distinct texts in {n_cells} cells. Are they IDs or dates? {remedy}")
