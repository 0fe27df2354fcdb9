"""The rows that a draft has learned in place, and what is brought up to date from them when it is finished.

The compiled learner updates only the statistics that have live terms. It also keeps a journal of its rows if the model
has more: counts of distinct cells, families that lag, or a sample. Those then take the rows as one batch.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.checks import check_weights
from .._data.labels import Labels
from .._encoding.cells import Cells
from .._encoding.counted import CellCounts
from .._encoding.deciding import repeats_can_change_kind
from .._encoding.encoder import stated_kinds
from .._encoding.witnesses import Witnesses
from .._runtime.dispatch import compiled
from .._runtime.warnings import quiet
from .._statistics.deferred import DeferredSum
from .._statistics.removal import CannotForget, Removal
from .choosing import MIXED_ROWS
from .converting import REVISED_SHARE, drop_joint_families, revisable_columns, with_counts
from .model import Model, Part

# A journal holds at most this many rows. The general merge that follows them then costs each about a microsecond.
JOURNAL_ROWS = 4096
# A new draft copies the counts of text. So a journal may also hold a row for each so many of them, at a like cost.
ENTRIES_FOR_A_ROW = 32
# A family that lags is at most this many rows behind. Starting a new draft then costs each row about as much as
# learning it does.
LAGGING_ROWS = 256
LEAST_LAGGING_ROWS = 64  # Nor is it more than a half-life behind, unless that is shorter than this.


def journal_size(model: Model) -> int:
    """Return how many rows a draft of that model may take before kinds must be decided or terms built again."""
    n_entries = sum(each.total.n_entries for _, _, each in model.parts if isinstance(each, DeferredSum))
    size = max(JOURNAL_ROWS, n_entries // ENTRIES_FOR_A_ROW)
    if any(part.family.lags for part in model.parts):
        size = int(np.clip(model.settings["half_life"] or LAGGING_ROWS, LEAST_LAGGING_ROWS, LAGGING_ROWS))
    # Dates stay dates while every cell is one, and the learner declines any other.
    undecided = [counts for j, counts in model.cell_counts.items() if model.encoder.encodings[j].kind != "date"]
    if not undecided:
        return size
    # Deciding a kind costs as much as learning thousands of rows in place, so a draft may double the rows first.
    until_revision = max(float(model.weight.sum()) / compiled.row_weight_of(model.typical_weight), model.age)
    # In columns that have held only numbers, the learner itself declines a word, so more rows can safely wait.
    if all(counts.has_only_numbers(0) for counts in undecided):
        until_revision = max(until_revision, MIXED_ROWS)
    return int(np.ceil(min(size, until_revision)))


class Journal(NamedTuple):
    """The rows that a draft has learned and those that it has forgotten. Each batch has all the model's classes."""

    learned: Batch | None
    forgotten: Batch | None

    @classmethod
    def read(cls, learner: compiled.Learner, model: Model) -> Journal:
        """Return the journal of a closed learner. `model` is the one that it has changed."""
        rows, codes, weights = learner.journal()
        slots = list(range(len(model.classes)))

        def batch_of(is_chosen: np.ndarray) -> Batch | None:
            """Return the rows where the mask is true, or None if there are none."""
            chosen = np.flatnonzero(is_chosen)
            if not len(chosen):
                return None
            table = model.encoder.reader.table([rows[i] for i in chosen.tolist()]).set_names(
                model.encoder.schema.columns
            )
            labels, sizes = (
                Labels(model.classes, compiled.LabelCodes(codes[chosen], slots, slots)),
                abs(weights[chosen]),
            )
            return Batch(table, labels, check_weights(None if (sizes == 1).all() else sizes, len(chosen), 1))

        return cls(batch_of(weights > 0), batch_of(weights < 0))

    def apply(self, model: Model, before: Model) -> Model:
        """Return the finished draft's model with these rows in all of it but its sample. It began as `before`."""
        return self.count_cells(self.catch_up(model), before)

    def catch_up(self, model: Model) -> Model:
        """Return the model with these rows in the statistics of its families that lag."""
        try:
            parts = tuple(self.update_part(part, model) if part.family.lags else part for part in model.parts)
        except CannotForget:
            # Each row passed the live terms' checks, but together they leave too few digits, and it is too late to
            # refuse them. The next tuning measures these families anew.
            return drop_joint_families(model)
        return replace(model, parts=parts)

    def update_part(self, part: Part, model: Model) -> Part:
        """Return one part of the model with the learned rows added, and then the forgotten ones taken out."""
        family, columns, statistics = part
        places = list(range(len(model.classes)))

        def measure(batch: Batch) -> Part:
            """Return the family's part for these rows alone."""
            with quiet():
                numbers = Cells(batch.table, model.encoder.encodings, 1).for_scoring(False, columns.tolist())
                known = part.statistics.for_classes(places)
                return part._replace(statistics=family.measure(batch._replace(table=numbers), model.settings, 1, known))

        if self.learned is not None:
            statistics = statistics.merge(measure(self.learned).statistics, places)
        if self.forgotten is not None:
            assert model.peaks is not None
            removal = Removal(model.weight, np.maximum(model.peaks, statistics.weight), model.typical_weight)
            statistics = statistics.subtract(measure(self.forgotten).statistics, removal)
        return Part(family, columns, statistics)

    def count_cells(self, model: Model, before: Model) -> Model:
        """Return the model with these rows in its cell counts, and with its kinds marked as unrevised."""
        if not (columns := revisable_columns(model)):
            return model
        counts = dict(model.cell_counts)
        stated = stated_kinds(model.settings["kinds"], model.encoder.schema)
        for batch, change in (self.learned, CellCounts.merge), (self.forgotten, CellCounts.subtract):
            if batch is not None:
                witnesses = Witnesses(batch, stated)
                counts = {j: change(each, CellCounts.count_column(batch, j, witnesses)) for j, each in counts.items()}
        growth = 1 - (before.age / model.age if model.age else before.weight.sum() / model.weight.sum())
        has_forgotten = growth <= 0 or self.forgotten is not None
        unrevised = dict(model.unrevised)
        for j in columns:
            categories = model.encoder.encodings[j].categories
            if has_forgotten or j in counts or (j not in unrevised and repeats_can_change_kind(categories)):
                unrevised[j] = unrevised.get(j, 0) + (REVISED_SHARE if has_forgotten else growth)
        return replace(with_counts(model, counts), unrevised=unrevised)
