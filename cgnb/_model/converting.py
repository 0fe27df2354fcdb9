"""Converting a column's statistics when new rows show that it should be read in another way, for example as dates.

A column can be converted while the counts of its distinct cells are known: rows are rebuilt from the counts, and
measured again. A categorical column's statistics are those counts. Any other column keeps them in `Model.cell_counts`,
until there are too many distinct cells or the model is saved.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, check_weights
from .._data.columns import array_column
from .._data.frames import FrameTable
from .._data.labels import Labels
from .._encoding.cells import Cells
from .._encoding.counted import CellCounts, Entries
from .._encoding.deciding import are_plain_words, repeats_can_change_kind
from .._encoding.encoder import Encoder
from .._encoding.encoding import Encoding
from .._runtime.dispatch import compiled
from .._statistics.counts import CategoryCounts
from .choosing import MIXED_ROWS, Chooser
from .layout import adapt_to_encoder, statistics_among
from .missing_votes import update_missing_votes
from .model import Model, Part

# A cell is rebuilt once for each row that had it, because bins and odd cells are counted in rows. At most this many
# copies are made, and they share the weight. That is far more than a value needs to get a bin of its own.
MOST_CELL_COPIES = 256
# Deciding a kind takes milliseconds. So training decides again only when this share of the rows is new, which keeps the
# number of decisions logarithmic in the rows. Any other use of the model decides at once.
REVISED_SHARE = 1 / 8
# Two models do not merge if one's fixed kind would turn more than this share of all rows into missing values. A few
# such rows are odd cells, but a quarter means that the two columns hold different things.
MOST_LOST = 0.25


def counts_of(model: Model, j: int) -> CellCounts | None:
    """Return the counts of a column's cells, or None if the way in which it is read can no longer change."""
    encoding = model.encoder.encodings[j]
    if j in model.cell_counts:
        return model.cell_counts[j]
    if encoding.kind is None:
        return CellCounts.empty()
    if not encoding.provisional:
        return None
    _, columns, statistics = next(part for part in model.parts if part.family.name == encoding.kind)
    assert isinstance(statistics, CategoryCounts)
    position = int(columns.searchsorted(j))
    weights = statistics.values[:, statistics.starts[position] : statistics.starts[position + 1]]
    return CellCounts.of_table(encoding.categories, weights, compiled.row_weight_of(model.typical_weight))


def revisable_columns(model: Model) -> list[int]:
    """Return the columns whose kind or convention may still change as more rows come."""
    return [j for j, encoding in enumerate(model.encoder.encodings) if encoding.provisional or j in model.cell_counts]


def revise(model: Model) -> Model:
    """Return the model with the kinds of its unrevised columns decided again from all its rows."""
    chooser = Chooser.of(model.recipe, model.settings, model.encoder.schema)
    new_counts = {}
    for j in model.unrevised:
        encoding = model.encoder.encodings[j]
        if encoding.provisional and j not in model.cell_counts and are_plain_words(encoding.categories):
            continue
        if (counts := counts_of(model, j)) is not None:
            model = convert(model, j, chooser.choose(j, counts), counts)
            new_counts[j] = counts
    return update_missing_votes(replace(with_counts(model, new_counts), unrevised={}))


def refuse_ambiguity(model: Model) -> None:
    """Raise for a column whose convention is still open, now that no more rows will come."""
    for j, counts in model.cell_counts.items():
        if model.encoder.encodings[j].kind is None:
            chooser = Chooser.of(model.recipe, model.settings, model.encoder.schema)
            chooser.refuse_ambiguity(j, counts, model.encoder.column_name(j))


class KindRecords(NamedTuple):
    """The `cell_counts` and `unrevised` shares that a model should have after a merge or a subtraction."""

    counts: dict[int, CellCounts | None]
    unrevised: dict[int, float]

    def apply(self, merged: Model) -> Model:
        """Return the merged model with these records."""
        if not self.counts and not self.unrevised and not merged.unrevised:
            return merged
        return replace(with_counts(merged, self.counts), unrevised=self.unrevised)


def reconcile(ours: Model, theirs: Model, revises: bool) -> tuple[Model, Model, KindRecords]:
    """Convert two models so that they read each column alike, and return them with the records for their merge.

    `ours` must have every class of `theirs`. Where the two already agree, the kind is decided again only once enough
    rows are new, and never if `revises` is false. If one model cannot convert a column, the other adopts its reading.
    """
    records = KindRecords({}, {})
    if not (columns := sorted({*revisable_columns(ours), *revisable_columns(theirs)})):
        return ours, theirs, records
    chooser = Chooser.of(ours.recipe, theirs.settings, ours.encoder.schema)
    total = ours.weight.sum() + theirs.weight.sum()
    for j in columns:
        old, new = ours.encoder.encodings[j], theirs.encoder.encodings[j]
        share = ours.unrevised.get(j, 0)
        # If both models read the column as provisional categories, their statistics are its cell counts.
        counts_are_statistics = (
            old.provisional and new.provisional and j not in ours.cell_counts and j not in theirs.cell_counts
        )
        if not (counts_are_statistics and _only_repeats(new, old)):
            share += theirs.weight.sum() / (total or 1)
        is_due = not _reads_alike(old, new) or (revises and share >= REVISED_SHARE)
        if share and not is_due:
            records.unrevised[j] = share
        if counts_are_statistics and not is_due:
            continue
        our_counts, their_counts = counts_of(ours, j), counts_of(theirs, j)
        if our_counts is None or their_counts is None:
            records.counts[j] = None
            encoding = old if our_counts is None else new
            most_lost = MOST_LOST * total
        else:
            both = our_counts.merge(their_counts.move_classes(ours.classes.places(theirs.classes)))
            records.counts[j] = both
            is_last_chance = both.is_past_cap  # The counts are about to be dropped, which fixes the kind.
            encoding = chooser.choose(j, both) if is_due or is_last_chance else new
            most_lost = np.inf
            if is_last_chance and encoding.kind is None:
                chooser.refuse_ambiguity(j, both, ours.encoder.column_name(j))
        if our_counts is not None:
            ours = convert(ours, j, encoding, our_counts, most_lost)
        if their_counts is not None:
            theirs = convert(theirs, j, encoding, their_counts, most_lost)
    if ours.n_votes != theirs.n_votes:
        ours, theirs = drop_joint_families(ours), drop_joint_families(theirs)
    return ours, theirs, records


def read_as_in(model: Model, known: Model) -> Model:
    """Return `model`, which holds some of the rows of `known`, with its columns read as `known` reads them."""
    for j in revisable_columns(model):
        if (counts := counts_of(model, j)) is not None:
            model = convert(model, j, known.encoder.encodings[j], counts)
    return model


def counts_left(ours: Model, theirs: Model) -> KindRecords:
    """Return the records that `ours` should have once the rows of `theirs` are forgotten. Their classes must match."""
    records = KindRecords({}, dict.fromkeys(revisable_columns(ours), REVISED_SHARE))
    for j, counts in ours.cell_counts.items():
        taken = counts_of(theirs, j)
        records.counts[j] = None if taken is None else counts.subtract(taken)
    return records


def with_counts(model: Model, new_counts: Mapping[int, CellCounts | None]) -> Model:
    """Return the model with those cell counts.

    Counts are not kept if they have too many distinct cells, if the statistics already hold them, or if many rows have
    shown only numbers.
    """
    if not new_counts:
        return model
    kept, encodings = dict(model.cell_counts), list(model.encoder.encodings)
    for j, counts in new_counts.items():
        kept.pop(j, None)
        is_inferred = counts is not None and encodings[j].kind == "categorical" and not encodings[j].declared
        encodings[j] = encodings[j]._replace(provisional=is_inferred)
        if counts is None or counts.is_past_cap or (is_inferred and _statistics_suffice(counts, encodings[j])):
            continue
        if encodings[j].reads == "numbers" and counts.has_only_numbers(MIXED_ROWS):
            continue
        if counts.pieces or encodings[j].kind is not None:
            kept[j] = counts
    return replace(model, encoder=replace(model.encoder, encodings=tuple(encodings)), cell_counts=kept)


def _statistics_suffice(counts: CellCounts, encoding: Encoding) -> bool:
    """Return whether the statistics of a categorical column can stand for its cell counts.

    They have no witnesses. With weights they have no numbers of rows either, which only a few words can do without.
    """
    return (are_plain_words(encoding.categories) or counts.is_unweighted) and counts.recurrence().is_plain


def _only_repeats(new: Encoding, old: Encoding) -> bool:
    """Return whether every new category is an old one, in a column whose kind such rows cannot change."""
    return new.categories.codes.keys() <= old.categories.codes.keys() and not repeats_can_change_kind(old.categories)


def _reads_alike(old: Encoding, new: Encoding) -> bool:
    """Return whether the new encoding reads all that the old one has read in the same way."""
    return (old.kind, old.unit) == (new.kind, new.unit) and old.convention in (None, new.convention)


def convert(model: Model, j: int, encoding: Encoding, counts: CellCounts, most_lost: float = np.inf) -> Model:
    """Return the model with column j read by that encoding, measured again from its cell counts.

    Raise if rows that weigh more than `most_lost` in all would become missing values.
    """
    old = model.encoder.encodings[j]
    if _reads_alike(old, encoding):
        return model
    model = drop_joint_families(model) if _has_joint_family_on(model, j) else model
    model = adapt_to_encoder(model, model.encoder.with_encoding(j, Encoding()), recode=False)
    if encoding.kind is None or not counts.pieces:
        return model
    batch = _rebuild_rows(model, j, counts.entries(), once=encoding.kind in ("categorical", "ignore"))
    cells = Cells(batch.table, [encoding], 1)
    batch = batch._replace(table=cells.for_training([0]))
    family = model.recipe.kinds[encoding.kind]
    companions = model.recipe.companions if family is model.recipe.family else ()
    parts = [
        Part(each, np.array([j]), each.measure(batch, model.settings, 1, None).with_weight(model.weight))
        for each in (family, *companions)
    ]
    [found] = cells.encodings_found()
    if found.odd.n_cells / batch.table.n_rows * model.weight.sum() > most_lost:
        raise ValueError(
            f"Cannot merge: {model.encoder.column_name(j)} is {encoding.kind} in some rows and {old.kind} in others. "
            "Set kinds, or use cgnb.survey."
        )
    return _replace_column(model, model.encoder.with_encoding(j, found), parts)


class RebuiltColumn(FrameTable):
    """A table of one column, rebuilt from counts.

    Its messages give no row numbers, since the user never saw these rows.
    """

    def __init__(self, cells: Array, name: str) -> None:
        super().__init__([array_column(cells)])
        self.name = name

    def column_name(self, j: int) -> str:
        return self.name

    def place(self, i: int, j: int) -> str:
        return self.name


def _rebuild_rows(model: Model, j: int, entries: Entries, once: bool) -> Batch:
    """Return a batch of one column with those entries' cells, classes and weights. With `once`, each is one row."""
    repeats = np.minimum(entries.n_rows, 1 if once else MOST_CELL_COPIES)
    weights = np.repeat(entries.weights / repeats, repeats)
    classes = list(range(len(model.classes)))
    return Batch(
        RebuiltColumn(np.repeat(entries.cells, repeats), model.encoder.column_name(j)),
        Labels(
            model.classes, compiled.LabelCodes(np.repeat(entries.classes, repeats).astype(np.int32), classes, classes)
        ),
        check_weights(None if (weights == 1).all() else weights, len(weights)),
    )


def _replace_column(model: Model, encoder: Encoder, new_parts: list[Part]) -> Model:
    """Return the model with that encoder, and with `new_parts` as the statistics of one column that was open."""
    parts = {part.family: part for part in model.parts}
    places = list(range(len(model.classes)))
    for new in new_parts:
        if (old := parts.get(new.family)) is None:
            parts[new.family] = new
        else:
            columns = np.union1d(old.columns, new.columns)
            both = statistics_among(old, columns).merge(statistics_among(new, columns), places)
            parts[new.family] = Part(new.family, columns, both.with_weight(model.weight))
    return adapt_to_encoder(replace(model, encoder=encoder, parts=tuple(parts.values())), encoder, recode=False)


def _has_joint_family_on(model: Model, j: int) -> bool:
    """Return whether column j is read by a joint family that has a vote of its own."""
    return any(family.vote_names and j in columns for family, columns, _ in model.parts)


def drop_joint_families(model: Model) -> Model:
    """Return the model without the joint families that have votes of their own.

    Their statistics span several columns, so they cannot be converted. They come back when the weights are next
    learned.
    """
    calibration = model.calibration and model.calibration.hand_to_columns(model.encoder.schema.n_features)
    return replace(
        model, parts=tuple(part for part in model.parts if not part.family.vote_names), calibration=calibration
    )
