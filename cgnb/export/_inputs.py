"""Which of a model's terms and categories an export holds, and how each column arrives: as doubles, or as text."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.checks import shown
from .._encoding.encoding import Encoding
from .._model.model import Model
from .._terms.base import Term
from ._categories import CategoryTables


class Input(NamedTuple):
    """One column, as an export takes it."""

    name: str
    encoding: Encoding = Encoding()  # An estimator of arrays has only this blank one.
    is_text: bool = False
    tables: CategoryTables | None = None  # These are there if the export looks up the column's categories.
    may_be_doubtful: bool = False  # If so, a lookup can give the code of a doubtful text.


def list_voting_terms(model: Model) -> list[Term]:
    """Return the posterior's terms without their columns of weight 0, so that an export holds nothing of those."""
    terms = []
    for term in model.posterior_terms:
        if np.all(term.weight):
            terms.append(term)
        elif np.any(term.weight):
            kept = np.flatnonzero(term.weight).tolist()
            terms.append(replace(term.select(kept), columns=term.columns[kept], weight=term.column_weights[kept]))
    return terms


def list_inputs(model: Model) -> list[Input]:
    """Return an input for each of the model's columns, whether or not the export reads it."""
    encoder = model.encoder
    names = [name if encoder.named else f"x{j}" for j, name in enumerate(encoder.names)]
    if not encoder.reader.raw:
        return [Input(name) for name in names]
    inputs, needed = [], _find_needed_categories(model)
    for j, (name, encoding) in enumerate(zip(names, encoder.encodings, strict=True)):
        if encoding.kind == "text" and j in needed:
            raise ValueError(
                f"The column {shown(name)} is free text, which no export can hold. Train with it as 'ignore' in kinds."
            )
        is_text = encoding.kind == "text" or not all(map(_fits_double, encoding.categories))
        if encoding.kind == "categorical" and j in needed:
            tables = CategoryTables(encoding, needed[j])
            inputs.append(Input(name, encoding, is_text, tables, is_text and bool(tables.by_padded_spelling)))
        else:
            inputs.append(Input(name, encoding, is_text))
    return inputs


def _find_needed_categories(model: Model) -> dict[int, set[int]]:
    """Return, for each column that can change an answer, the codes of the categories that can.

    A mixture knows only a few of a column's commonest categories. A model that refuses unseen categories needs all.
    """
    sizes = [len(encoding.categories) for encoding in model.encoder.encodings]
    needed: dict[int, set[int]] = defaultdict(set)
    if model.encoder.refuses_unseen:
        needed.update({j: set(range(size)) for j, size in enumerate(sizes) if size})
    for term in list_voting_terms(model):
        for j, codes in term.list_used_categories(sizes):
            needed[j].update(codes)
    return needed


def _fits_double(category: str | float) -> bool:
    """Return whether the category is a number that a double holds exactly."""
    return not isinstance(category, str) and abs(category) <= sys.float_info.max and float(category) == category


def check_distinct(names: Iterable[str], normalise: Callable[[str], object], target: str) -> None:
    """Raise if the target would take two of the names for one. `normalise` gives what it compares."""
    seen: dict[object, str] = {}
    for name in names:
        if (key := normalise(name)) in seen:
            raise ValueError(f"The names {shown(seen[key])} and {shown(name)} collide in {target}: rename a column.")
        seen[key] = name


def check_no_nul(text: str, target: str) -> None:
    """Raise if the text has a NUL character, which would end it early in the target."""
    if "\0" in text:
        raise ValueError(f"{shown(text)} holds a NUL character, which text in {target} cannot.")
