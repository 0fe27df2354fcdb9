"""What a family is. Writing one is the only way to add a model or a kind of column."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Generic, NamedTuple, TypeVar

from .._data.batch import Batch
from .._data.checks import Array, Settings, check_size, shown
from .._data.labels import Classes
from .._data.tables import Columns, column_name
from .._runtime.dispatch import compiled
from .._statistics.base import Statistics
from .._statistics.removal import Removal
from .._storage.state import State
from .._terms.base import Term
from .._terms.transforms import IDENTITY, Transform
from .priors import Priors

S = TypeVar("S", bound=Statistics)
lazy = compiled.lazy


class Background(NamedTuple):
    """What a family may know of the model that it is part of."""

    settings: Settings
    priors: Priors
    given: State | None  # parameters that do not follow from the statistics
    classes: Classes
    names: Columns
    declared: list[int]  # the columns whose kinds were stated
    row_weight: float  # that counts as one row: 1, unless the weights are too small to be frequencies
    value_weights: Array | None = None  # of each column's vote by exact value, if any has one

    def describe(self, k: int, j: int | None = None) -> str:
        """A class, and one of the model's columns, for a message."""
        name = f"class {shown(self.classes.values[k])}"
        return name if j is None else f"{name}, {column_name(self.names, j)}"


@dataclass(frozen=True, eq=False, repr=False)
class Family(Generic[S]):
    """It says which statistics some columns need, and turns them into terms. It never reads, scores or saves.

    An instance is one model's share of it, and never changes, so whatever is `lazy` is computed once.
    """

    columns: Array  # their places in a row. The statistics number them from 0
    statistics: S
    background: Background

    name: ClassVar[str]  # in `kinds`, and in a model file
    statistics_type: ClassVar[type[Statistics]]
    domain: ClassVar[Transform] = IDENTITY  # says which numbers a column of this kind can hold
    naive: ClassVar[bool] = True  # whether its terms have votes
    is_joint: ClassVar[bool] = False  # whether it is no column's kind, but reads columns that have their own
    companion: ClassVar[bool] = False  # whether it is a joint family whose columns follow those of the kind for numbers
    vote_names: ClassVar[tuple[str, ...]] = ()  # of its terms that are each one vote, in order

    # What a family supplies

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: S | None) -> S:
        """The statistics of a batch of its own columns, as numbers. `known` are those that they will join."""
        raise NotImplementedError

    def build_terms(self) -> list[Term]:
        """Those whose sum is log p(its columns | class). Raises if the statistics define none."""
        raise NotImplementedError

    # What it may refine

    @classmethod
    def measure_again(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: S) -> S:
        """As `measure`, for rows that `known` already has, as in the folds of a cross-validation."""
        return cls.measure(batch, settings, n_jobs, known)

    @classmethod
    def blank(cls, weight: Array, n_columns: int) -> S:
        """Return the statistics of rows with those class weights and no values. Only a companion needs this."""
        raise NotImplementedError

    @lazy
    def posterior_terms(self) -> list[Term]:
        """Those that give the posterior. They may leave out what is the same in every class."""
        return self.terms

    @property
    def can_be_live(self) -> bool:
        """Whether it has `live_terms`. Without them, one row takes the same merge as many."""
        return False

    def live_terms(self) -> list[Term]:
        """Those that change the statistics in place. Only a `Draft` may ask for them."""
        raise NotImplementedError

    @property
    def n_parameters(self) -> int | None:
        """The number of free parameters, where that has a meaning."""
        return None

    @classmethod
    def check_size(cls, n_classes: int, n_columns: int) -> None:
        check_size(n_classes * n_columns)

    def check(self) -> None:
        """Raise for what no further rows could mend."""

    def check_can_learn(self) -> None:
        """Raise if the statistics cannot be merged or decayed."""

    def stored_statistics(self) -> S:
        """Return as much of the statistics as a file or a pickle may have."""
        return self.statistics

    def subtract(self, taken: S, removal: Removal) -> S:
        """The statistics without those of some rows."""
        return self.statistics.subtract(taken, removal)

    # What it is given

    @lazy
    def terms(self) -> list[Term]:
        return self.build_terms()

    @property
    def settings(self) -> Settings:
        return self.background.settings

    @property
    def row_weight(self) -> float:
        return self.background.row_weight

    @property
    def class_weights(self) -> Array:
        return self.background.priors.class_weights


def should_skip_missing(settings: Settings) -> bool:
    return settings.get("missing") == "ignore"
