"""Count models that are trained on dicts of words, so that each column is a word and the columns can change.

Such a model has a column for exactly the words that some class has counted.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.names import Columns
from .._encoding.matching import places_of_words
from .._encoding.records import NO_WORD
from .model import Model

LEAST_ROOM = 64  # A draft has room for at least this many new words, which is a short text's worth.


def select_words(model: Model, words: Columns) -> Model:
    """Return the model with those words as its columns. A new word has no counts, and other words are dropped."""
    assert words is not None
    old = model.encoder.schema
    [part] = model.parts
    schema = old._replace(n_features=len(words), columns=words, has_vocabulary=True)
    if words != old.columns:
        part.family.check_size(len(model.classes), len(words))
        statistics = part.column_statistics.move_columns(places_of_words(model.encoder.keys, schema), len(words))
        part = part._replace(columns=np.arange(len(words)), statistics=statistics)
    return replace(model, encoder=replace(model.encoder, schema=schema), parts=(part,))


def unite_words(ours: Model, theirs: Model) -> tuple[Model, Model]:
    """Return both models with the union of their words as columns. The words of `ours` keep their positions."""
    if not ours.encoder.joins_words(theirs.encoder):
        return ours, theirs
    words = tuple(dict.fromkeys([*ours.encoder.keys, *theirs.encoder.keys]))
    return select_words(ours, words), select_words(theirs, words)


def add_spare_columns(model: Model) -> Model:
    """Return the model with spare columns for new words. Doubling the columns makes copies ever rarer."""
    words = model.encoder.keys
    room: list[Any] = [object() for _ in range(max(len(words), LEAST_ROOM))]
    return select_words(model, (*words, *room))


def remove_spare_columns(model: Model, words: tuple[str | int, ...]) -> Model:
    """Return the model with `words` naming its first columns, and with the unused columns removed."""
    schema = model.encoder.schema
    schema = schema._replace(columns=(*words, *model.encoder.keys[len(words) :]))
    return drop_unused_words(replace(model, encoder=replace(model.encoder, schema=schema)))


def drop_unused_words(model: Model, least: float = 0) -> Model:
    """Return the model without the words that have no counts, or less than `least`. A forgotten row leaves no word."""
    if not model.encoder.schema.has_vocabulary:
        return model
    used = model.family.statistics.values.max(axis=0) > least
    words = model.encoder.keys
    if used.all():
        return model
    return select_words(model, tuple(words[j] for j in np.flatnonzero(used).tolist()) or (NO_WORD,))
