"""The base class of all families. A new model or kind of column is added by writing a subclass."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Generic, NamedTuple, TypeVar

from .._data.batch import Batch
from .._data.checks import Array, Settings, check_size, shown
from .._data.labels import Classes
from .._data.tables import Columns, column_name
from .._runtime.dispatch import compiled
from .._statistics.base import Statistics
from .._statistics.removal import Removal
from .._terms.base import Term
from .._terms.transforms import IDENTITY, Transform
from .given import Given
from .priors import Priors

S = TypeVar("S", bound=Statistics)
lazy = compiled.lazy


class Background(NamedTuple):
    """The facts about the whole model that a family may use."""

    settings: Settings
    priors: Priors
    given: Given | None  # Parameters that do not follow from the statistics.
    classes: Classes
    names: Columns
    declared: list[int]  # The columns whose kinds the user stated.
    row_weight: float  # The weight that counts as one row. It is 1, unless the weights are too small to be frequencies.
    value_weights: Array | None = None  # The weight of each column's vote by exact value, if any has one.
    token_shares: Array | None = None  # The shares of words, pairs and 4-grams in each column's vote, once tuned.

    def describe(self, k: int, j: int | None = None) -> str:
        """Return the words that name class k and, if it is given, the model's column j in a message."""
        name = f"class {shown(self.classes.values[k])}"
        return name if j is None else f"{name}, {column_name(self.names, j)}"


@dataclass(frozen=True, eq=False, repr=False)
class Family(ABC, Generic[S]):
    """A probability model for some columns: which statistics they need, and which terms follow from those.

    A subclass must supply `measure` and `build_terms`. It never reads raw cells, scores rows or writes files. An
    instance belongs to one model and never changes, so each `lazy` attribute is computed once.
    """

    columns: Array  # Their positions in a row. The statistics number them from 0.
    statistics: S
    background: Background

    name: ClassVar[str]  # Its name in the `kinds` parameter and in a model file.
    statistics_type: ClassVar[type[Statistics]]
    domain: ClassVar[Transform] = IDENTITY  # This says which numbers its columns may hold.
    naive: ClassVar[bool] = True  # Whether its score is a sum of votes.
    is_joint: ClassVar[bool] = False  # A joint family adds votes on columns that already have a kind.
    # If true, a draft scores with the terms that it began with, and measures its rows together when it is finished.
    lags: ClassVar[bool] = False
    vote_names: ClassVar[tuple[str, ...]] = ()  # The names of its terms that each cast one vote, in order.

    @classmethod
    @abstractmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: S | None) -> S:
        """Return the statistics of a batch that holds just its columns, as numbers.

        `known` is the statistics that the result will be merged with or subtracted from, if there are any.
        """

    @abstractmethod
    def build_terms(self) -> list[Term]:
        """Return terms whose scores sum to log p(its columns | class), or raise if the statistics define none."""

    # The methods below have defaults, which a subclass may override.

    @classmethod
    def measure_again(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: S) -> S:
        """Return the statistics of rows that `known` already includes, such as a fold of a cross-validation."""
        return cls.measure(batch, settings, n_jobs, known)

    @lazy
    def posterior_terms(self) -> list[Term]:
        """Return the terms that prediction uses. They may leave out anything that is the same in every class."""
        return self.terms

    def build_density_terms(self) -> list[Term]:
        """Return the terms by which `score_samples` finds unusual rows."""
        return self.terms

    @property
    def can_be_live(self) -> bool:
        """Return whether it has `live_terms`. If not, one row is learned by the same merge as a batch."""
        return self.lags

    def live_terms(self) -> list[Term]:
        """Return a draft's terms, which learn a row by changing the statistics in place unless the family lags."""
        return self.terms

    @property
    def n_parameters(self) -> int | None:
        """Return the number of free parameters, or None if that has no meaning for it."""
        return None

    @classmethod
    def check_size(cls, n_classes: int, n_columns: int) -> None:
        """Raise a ValueError if its statistics would be too large for that many classes and columns."""
        check_size(n_classes * n_columns)

    def check(self) -> None:
        """Raise a ValueError if the settings or statistics have a fault that no further rows could mend."""

    def check_can_learn(self) -> None:
        """Raise if the statistics cannot be merged or decayed."""

    def stored_statistics(self) -> S:
        """Return as much of the statistics as a file or a pickle may have."""
        return self.statistics

    def subtract(self, taken: S, removal: Removal) -> S:
        """Return its statistics without the rows of `taken`, or raise CannotForget."""
        return self.statistics.subtract(taken, removal)

    # The attributes below are for a subclass to use.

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


class Companion(Family[S]):
    """A joint family that always reads the columns that have the model's usual kind for numbers."""

    is_joint = True

    @classmethod
    @abstractmethod
    def blank(cls, weight: Array, n_columns: int) -> S:
        """Return the statistics of rows that have those class weights, and in which every value is missing."""


def should_skip_missing(settings: Settings) -> bool:
    """Return whether the settings skip missing values, which are otherwise an error."""
    return settings.get("missing") == "ignore"
