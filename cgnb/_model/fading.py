"""What `half_life` does: a row's weight halves with each `half_life` later rows, and what has faded away is dropped.

A batch is measured with each row weighed by its age at the batch's end, and the model before it is scaled by the
batch's length. So the batching does not matter. A draft gets the same result without rescaling: see `Draft`.

Categories, words and the like are dropped only at *checkpoints*, which lie between two rows at fixed counts of rows.
A draft ends at a checkpoint, and the next one begins by dropping them. So it agrees with a batch.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, check_weights
from .._runtime.dispatch import compiled
from . import learning
from .layout import adapt_to_encoder, prune_encoder
from .model import Model
from .vocabulary import drop_unused_words

# A category, word, date or value is dropped once its weight is below this share of one row's, after 30 half-lives. If
# it comes again, it lacks at most that much, which is all that dropping lets the batching change.
FADED_AWAY = 1e-9
# A class keeps its statistics far longer, since stated priors may give it a say. Below this share of one row they are
# dropped, well before they could underflow.
CLASS_FADED_AWAY = 1e-100
OLDEST = 440  # A row of more half-lives than this weighs under 1e-132, which is nothing even beside such a class.
# Checkpoints are this many half-lives apart, and at least this many rows. Each costs a draft a pass over the model.
CHECKPOINT_HALF_LIVES = 8
LEAST_CHECKPOINT_ROWS = 512
DRAFT_HALF_LIVES = 100  # A draft's weights grow by at most 2^100, which leaves room for their squares.
LONGEST_COUNTED = 2.0**50  # Counts of rows take a longer half-life as this one, so that they stay finite.


def fading_factor(n_rows: int, half_life: float) -> float:
    """Return what so many later rows multiply a weight by. It is never 0, so that statistics can be scaled by it."""
    return 0.5 ** min(n_rows / half_life, OLDEST)


def fading_factors(n_rows: int, half_life: float, oldest: float = OLDEST) -> Array:
    """Return what each of so many rows has faded by after the last, shape (n_rows,). Beyond `oldest` half-lives, 0."""
    factors = np.zeros(n_rows)
    n_recent = int(min(n_rows, oldest * half_life + 1))
    factors[n_rows - n_recent :] = np.exp2(np.arange(1 - n_recent, 1) / half_life)
    return factors


def weigh_by_age(batch: Batch, half_life: float, oldest: float = OLDEST) -> Batch:
    """Return the batch with the weights that its rows have after the last one. `oldest` is as in `fading_factors`."""
    weights = fading_factors(batch.table.n_rows, half_life, oldest)
    if batch.weights.values is not None:
        weights *= batch.weights.values
    return batch._replace(weights=check_weights(weights, len(weights), 1))


def follow(earlier: Model | None, later: Model, n_rows_before: int = 0) -> Model:
    """Return the model of the earlier rows, if any, and then the later ones, which have a half-life.

    `n_rows_before` counts the stream's rows before both, which places the checkpoints.
    """
    half_life, start, both = later.settings["half_life"], n_rows_before, later
    if earlier is not None:
        start += earlier.age
        both = learning.merge(learning.scale(earlier, fading_factor(later.age, half_life)), later)
    return drop_faded(both, range(start, start + later.age), start + later.age)


def drop_faded(model: Model, rows: range, age: int) -> Model:
    """Return the model without what had faded away at the last checkpoint, if that comes just before one of the rows.

    `rows` are numbers in the stream, and the model's weights are as they stand after `age` of its rows.
    """
    half_life, row_weight = model.settings["half_life"], compiled.row_weight_of(model.typical_weight)
    model = _drop_faint_classes(model, CLASS_FADED_AWAY * row_weight)
    checkpoint = rows[-1] - rows[-1] % _checkpoint_rows(half_life)
    if not checkpoint or checkpoint not in rows:
        return model
    # What weighs less than this now had faded away at the checkpoint, and has not come since.
    return _drop_faint(model, FADED_AWAY * row_weight * fading_factor(age - checkpoint, half_life))


def rows_for_draft(model: Model) -> int:
    """Return how many rows one draft of the model, which has a half-life, may learn."""
    half_life: float = model.settings["half_life"]
    if model.age < 2:  # Until its first fading, a model's counts of cells may lie only in its statistics.
        return 0
    most = int(DRAFT_HALF_LIVES * min(half_life, LONGEST_COUNTED))
    if model.encoder.schema.has_vocabulary or any(part.statistics.has_keys for part in model.parts):
        spacing = _checkpoint_rows(half_life)
        return min(most, spacing - model.age % spacing)
    return most


def discount_faded_rows(model: Model) -> Model:
    """Return the model with no class counted as more rows than still matter in it, if it has a half-life.

    Otherwise rows that have faded to nothing would let a file hold the covariances of one fresh row. A class keeps as
    many as its weight stands for, or as its sample shows if that is more, since old rows of like age hide each other.
    """
    if not model.age:
        return model
    n_rows = model.weight / compiled.row_weight_of(model.typical_weight)
    n_rows = np.rint(np.maximum(n_rows, model.begun_sample.effective_rows()))
    parts = tuple(part._replace(statistics=part.statistics.cap_rows(n_rows)) for part in model.parts)
    return replace(model, parts=parts)


def _checkpoint_rows(half_life: float) -> int:
    """Return the number of rows from one checkpoint to the next."""
    return max(int(CHECKPOINT_HALF_LIVES * min(half_life, LONGEST_COUNTED)), LEAST_CHECKPOINT_ROWS)


def _drop_faint_classes(model: Model, least: float) -> Model:
    """Return the model in which a class that weighs less than `least` has no rows. It stays among the classes."""
    is_faint = (model.weight > 0) & (model.weight < least)
    if not is_faint.any() or not (model.weight >= least).any():
        return model
    places = np.where(is_faint, -1, np.arange(len(is_faint))).tolist()
    return replace(learning.move_classes(model, model.classes, places), calibration=model.calibration)


def _drop_faint(model: Model, least: float) -> Model:
    """Return the model without the categories, words, dates and values that weigh less than `least`."""
    parts = tuple(part._replace(statistics=part.statistics.drop_faint(least)) for part in model.parts)
    model = drop_unused_words(replace(model, parts=parts), least)
    if not model.encoder.encodings:
        return model
    counts = {j: each.drop_faint(least) for j, each in model.cell_counts.items()}
    return adapt_to_encoder(replace(model, cell_counts=counts), prune_encoder(model, known=model))
