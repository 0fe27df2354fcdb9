"""Room in a draft for new categories, so that a stream of merchants or user IDs is learned in place.

A new category first gets the next code, and counts as a category once the learner has taken a row of it.
"""

from __future__ import annotations

from dataclasses import replace
from typing import cast

from .._data.categories import Categories, GrowingCategories
from .._encoding.deciding import FEW_CATEGORIES
from .._statistics.counts import CategoryCounts
from .model import Model

# A column has room up to the next power of two, or the next multiple of this many. The general merge that follows a
# full column decides its kind again. That costs each new category little, and comes at the same row whoever reads.
MOST_SPARE_CATEGORIES = 4096


def add_spare_categories(model: Model) -> Model:
    """Return the model with room in its categorical columns. Only a draft may use the result.

    A column of few categories gets none, since each new one may change its kind.
    """
    if (place := _find_categorical_part(model)) is None:
        return model
    _, columns, statistics = model.parts[place]
    counts = cast(CategoryCounts, statistics)
    steps = [min(1 << (size - 1).bit_length(), MOST_SPARE_CATEGORIES) for size in counts.sizes.tolist()]
    spare = -counts.sizes % steps * (counts.sizes > FEW_CATEGORIES)
    if not spare.any():
        return model
    try:
        counts = counts.add_spare(spare)
    except ValueError:  # The model is near its limit of size, which the general merge checks for each new category.
        return model
    growing = {
        j: cast(Categories, GrowingCategories(model.encoder.encodings[j].categories, n_spare))
        for j, n_spare in zip(columns.tolist(), spare.tolist(), strict=True)
        if n_spare
    }
    return _replace_categories(model, place, counts, growing)


def add_new_categories(model: Model, row: list[object]) -> bool:
    """Give the row's new categories their codes. Return False, with nothing changed, if it has none or no room."""
    new = []
    for encoding, cell in zip(model.encoder.encodings, row, strict=True):
        if encoding.reads == "categories" and (category := encoding.find_new_category(cell)) is not None:
            categories: object = encoding.categories
            if not isinstance(categories, GrowingCategories) or len(categories) == categories.most:
                return False
            new.append((categories, category))
    for growing, category in new:
        growing.add(category)
    return bool(new)


def remove_spare_categories(model: Model) -> Model:
    """Return a draft's model as an ordinary one, with only the categories of the rows that were learned.

    An inferred kind is marked as unrevised by the share of its column's categories that are new.
    """
    encodings = model.encoder.encodings
    if (place := _find_categorical_part(model)) is None:
        return model
    _, columns, statistics = model.parts[place]
    counts, frozen, unrevised = cast(CategoryCounts, statistics), {}, dict(model.unrevised)
    for j, size in zip(columns.tolist(), counts.sizes.tolist(), strict=True):
        categories: object = encodings[j].categories
        if isinstance(categories, GrowingCategories):
            frozen[j] = categories.freeze(size)
            if encodings[j].provisional and size > len(categories.known):
                unrevised[j] = unrevised.get(j, 0) + 1 - len(categories.known) / size
    if not frozen:
        return model
    return _replace_categories(replace(model, unrevised=unrevised), place, counts.remove_spare(), frozen)


def _find_categorical_part(model: Model) -> int | None:
    """Return the position among the model's parts of the one for categorical columns, if it has one."""
    return next((i for i, part in enumerate(model.parts) if part.family is model.recipe.kinds["categorical"]), None)


def _replace_categories(model: Model, place: int, counts: CategoryCounts, categories: dict[int, Categories]) -> Model:
    """Return the model with those counts in the part at that position, and those columns' categories."""
    parts, encodings = list(model.parts), list(model.encoder.encodings)
    parts[place] = parts[place]._replace(statistics=counts)
    for j, own in categories.items():
        encodings[j] = encodings[j]._replace(categories=own)
    return replace(model, parts=tuple(parts), encoder=replace(model.encoder, encodings=tuple(encodings)))
