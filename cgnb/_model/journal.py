"""A record of the rows that a draft has learned in place, kept until their cells can be counted together.

The compiled learner updates only the statistics. The counts of distinct cells, from which a column's kind is decided,
are brought up to date from the journal when the draft is finished.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from threading import Lock
from typing import Any

import numpy as np

from .._data.columns import array_column, object_array
from .._encoding.counted import CellCounts
from .._encoding.encoder import Encoder
from .._runtime.dispatch import compiled
from .choosing import MIXED_ROWS
from .converting import REVISED_SHARE, revisable_columns, with_counts
from .model import Model

# A journal holds at most this many rows. The general merge that follows them then costs each about a microsecond.
JOURNAL_ROWS = 4096


class Journal:
    """A wrapper of a draft's learner that records each row, and declines rows once the kinds are due to be decided."""

    def __init__(self, before: Model, learner: compiled.Learner) -> None:
        self.before, self.learner, self.lock = before, learner, Lock()
        self.rows: dict[int, list[tuple[object, object, object]]] = {1: [], -1: []}  # 1 is learned; -1 is forgotten.
        n_rows = float(before.weight.sum()) / compiled.row_weight_of(before.typical_weight)
        self.room = min(REVISED_SHARE * n_rows, JOURNAL_ROWS)
        # In columns that have held only numbers, the learner itself declines a word, so more rows can safely wait.
        if all(counts.has_only_numbers(0) for counts in before.cell_counts.values()):
            self.room = max(self.room, MIXED_ROWS)

    @classmethod
    def of(cls, before: Model, learner: compiled.Learner) -> Journal | None:
        """Return a journal for a draft of that model, or None if no column's kind can change."""
        return cls(before, learner) if revisable_columns(before) else None

    def learn(self, estimator: object, x: object, y: object, weight: object, sign: int) -> bool:
        """Learn or forget a row, and return whether it was accepted.

        The lock keeps the draft from being finished before the row is recorded.
        """
        with self.lock:
            if self.room <= 0 or not self.learner.learn(estimator, x, y, weight, sign):
                return False
            self.rows[sign].append((x.copy() if type(x) is dict or type(x) is list else copy.copy(x), y, weight))
            self.room -= 1
            return True

    def apply(self, model: Model) -> Model:
        """Return the finished draft's model with the rows in its cell counts, and its kinds marked as unrevised."""
        counts, encoder = dict(model.cell_counts), model.encoder
        for sign, noted in self.rows.items():
            if noted:
                rows, labels, weights = zip(*noted, strict=True)
                classes = np.array([model.classes.index[label] for label in labels])
                for j, old in counts.items():
                    column = array_column(object_array(_cells_of(rows, j, encoder)))
                    new = CellCounts.of_column(column, classes, np.array(weights, float))
                    counts[j] = old.merge(new) if sign > 0 else old.subtract(new)
        growth = 1 - self.before.weight.sum() / model.weight.sum()
        unrevised = dict(model.unrevised)
        has_forgotten = growth <= 0 or bool(self.rows[-1])
        for j in revisable_columns(model):
            if has_forgotten or j in counts or encoder.encodings[j].categories.by_number:
                unrevised[j] = unrevised.get(j, 0) + (REVISED_SHARE if has_forgotten else growth)
        return replace(with_counts(model, counts), unrevised=unrevised)


def _cells_of(rows: Iterable[Any], j: int, encoder: Encoder) -> Iterator[object]:
    """Return each row's cell in column j. The usual forms are read directly, which is ten times as fast."""
    key = encoder.keys[j]
    for row in rows:
        if type(row) is dict and key in row:
            yield row[key]
        else:
            cells: Any = row if type(row) in (list, tuple) else encoder.plain_row(row)
            yield cells[j]
