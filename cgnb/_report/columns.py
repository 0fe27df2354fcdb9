"""Each column of X beside what the model learned of it."""

from __future__ import annotations

from typing import NamedTuple

from .._data.checks import Array
from .changes import GAP_ERRORS, Change, change, percent
from .training import Distribution, Learned, LevelCounts


class Column(NamedTuple):
    """One item of a report's `columns`."""

    name: str
    kind: str
    evidence: float | None
    gaps: int
    unseen: int
    training_gaps: float | None
    distribution: Distribution | None


class Seen(NamedTuple):
    """What the census found in one column."""

    n_rows: int
    gaps: int
    unseen: int
    ascending: Array  # the sample's values


def describe(learned: Learned, seen: Seen, n_training_rows: float) -> Column:
    training_gaps = None if learned.gaps is None else min(float(learned.gaps.sum()) / n_training_rows, 1.0)
    drawn = learned.values.beside(seen.ascending) if learned.values and len(seen.ascending) else None
    return Column(learned.name, learned.kind, learned.evidence, seen.gaps, seen.unseen, training_gaps, drawn)


def drift(learned: Learned, seen: Seen, column: Column, n_training_rows: float) -> list[Change]:
    """Of its gaps, its unseen levels and its other values."""
    changes = []
    before, now = column.training_gaps, seen.gaps / seen.n_rows
    if before not in (None, now) and (size := change(before or 0, n_training_rows, now, seen.n_rows, GAP_ERRORS)):
        changes.append(Change(float(size), f"{percent(now)} of it is empty, against {percent(before)} in training"))
    if isinstance(learned.values, LevelCounts) and seen.unseen:
        # By Good and Turing's rule, new levels are about as common as those that one row had.
        totals, n_values = learned.values.counts.sum(axis=1), seen.n_rows - seen.gaps
        expected, now = totals[totals <= 1].sum() / totals.sum(), seen.unseen / n_values
        if now > expected and (size := change(expected, totals.sum(), now, n_values)):
            changes.append(Change(float(size), f"{percent(now)} of its values are levels that training never saw"))
    if learned.values and learned.compared and len(seen.ascending) and (moved := learned.values.drift(seen.ascending)):
        changes.append(moved)
    return changes


def seriousness(column: Column, changes: list[Change]) -> float:
    """A change counts for more in a column that the model leans on."""
    return max(each.size for each in changes) * (0.1 + (column.evidence or 0))
