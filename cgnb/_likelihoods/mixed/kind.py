"""What a kind of column says about itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ..._data.checks import Array
from ..._statistics.counts import CategoryCounts
from ..._statistics.histograms import Histograms
from ..._statistics.moments import Moments
from ..._terms.base import Term
from ..._terms.transforms import Transform
from ..snapshot import Settings, Snapshot


class Group(NamedTuple):
    """Columns of one kind that pass through the same transforms, with their statistics."""

    snapshot: Snapshot  # for its settings, and for messages
    columns: Array
    transforms: tuple[Transform, ...]
    moments: list[Moments]  # of x after each transform
    counts: list[Array]  # each column's, classes x levels
    histograms: Histograms  # of all the model's columns


class LiveGroup(NamedTuple):
    """Columns of one kind, with the statistics of all the model's columns for a live term to change."""

    settings: Settings
    columns: Array
    moments: Moments
    categories: CategoryCounts
    histograms: Histograms


class Kind(NamedTuple):
    build_terms: Callable[[Group], list[Term]]
    transforms: tuple[Transform, ...]  # at most two. The first says which numbers the column can hold
    keeps: str = "moments"  # after each transform; or "counts" of its levels, or "histograms"
    n_parameters: int | None = 2  # in each class, beside its levels'; None if that has no meaning
    build_live: Callable[[LiveGroup], Term] | None = None  # without one, a row takes the same merge as many
