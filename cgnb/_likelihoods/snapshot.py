"""One fitted model, which never changes. Prediction reads an estimator's snapshot once, and training replaces it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from .._data.batch import Batch, Schema
from .._data.checks import Array, check_length, check_priors, check_size, shown
from .._data.input import check_columns, feature_names
from .._data.labels import Classes
from .._data.reader import Reader
from .._data.tables import Table, column_name
from .._runtime.dispatch import kernels
from .._statistics.base import TOO_HEAVY, Statistics, widened
from .._statistics.removal import CannotForget, Removal, is_exact
from .._storage.schemas import dump_schema, restore_schema
from .._storage.state import State
from .._terms.base import Context, Term

S = TypeVar("S", bound=Statistics)
Settings = dict[str, Any]  # checked parameters, in forms that JSON keeps

WIDE = 1024  # features, beyond which one row is scored as a sparse one if it can be
lazy = kernels.lazy

# In parameters. A larger model's one-row calls outweigh their reference counts, and its memory should not wait for the
# garbage collector.
SMALL_MODEL = 2048


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot(Generic[S]):
    """A model supplies `summarise`, from rows to statistics, and `build_terms`, from statistics to terms.

    Every other snapshot is derived from this one by `dataclasses.replace`, which leaves what is `lazy` behind.
    """

    settings: Settings
    schema: Schema
    statistics: S
    assigned_priors: list[float] | None = None  # after training
    peaks: Array | None = field(default=None, kw_only=True)  # the most each class has weighed, if forgetting rounded it

    statistics_type: ClassVar[type[Statistics]]
    reader: ClassVar[Reader]
    priors_name: ClassVar[str] = "priors"
    naive: ClassVar[bool] = True  # whether its terms have votes

    # What a model supplies

    @classmethod
    def summarise(cls, settings: Settings, batch: Batch, n_jobs: int | None, known: Self | None) -> S:
        """The statistics of these rows. `known` is the model that they will join, if there is one."""
        raise NotImplementedError

    def build_terms(self) -> list[Term]:
        """Those whose sum is log p(row | class). Raises if the statistics define none."""
        raise NotImplementedError

    # What a model may refine

    @classmethod
    def check_size(cls, n_classes: int, n_features: int) -> None:
        check_size(n_classes * n_features)

    def check(self) -> Self:
        """Raise for what no further rows could mend."""
        for priors in self.settings.get(self.priors_name), self.assigned_priors:
            check_length(self.priors_name, priors, len(self.schema.classes), "class")
        return self

    def check_can_learn(self) -> None:
        """Raise if the statistics cannot be merged or decayed."""

    def check_ready(self) -> None:
        """Raise now what prediction would."""
        _ = self.log_priors, self.posterior_terms

    def check_cells(self, table: Table, first: int) -> None:
        """Raise for a cell that the terms refuse, from that row on, if there is one."""
        table.check_cells(first, self.gaps)

    @property
    def gaps(self) -> bool:
        return self.settings.get("missing") == "ignore"

    @property
    def can_be_live(self) -> bool:
        """Whether it has `live_terms`. Without them, one row takes the same merge as many."""
        return False

    def live_terms(self) -> list[Term]:
        """Those that change this snapshot's statistics in place. Only a `Draft` may ask for them."""
        raise NotImplementedError

    @property
    def takes_rows(self) -> bool:
        """Whether a row of numbers needs no step before the terms."""
        return True

    @property
    def row_coder(self) -> kernels.RowCoder | None:
        """Reads one row, if its cells need not be numbers."""
        return None

    def numbers(self, table: Table, n_jobs: int | None = 1) -> Table:
        """An accepted table as the terms read it: a level is its code, and a gap NaN."""
        return table

    def suiting(self, table: Table) -> Self:
        """The model for that table, if its answers depend on the precision of X."""
        return self

    def levels(self, j: int) -> Sequence[object] | None:
        """The levels that a column's numbers stand for, if they do."""
        return None

    @lazy
    def posterior_terms(self) -> list[Term]:
        """Those that give the posterior. They may leave out what is the same in every class."""
        return self.terms

    @property
    def n_parameters(self) -> int | None:
        """The number of free parameters, where that has a meaning."""
        return None

    # Learning

    @classmethod
    def of_batch(cls, settings: Settings, batch: Batch, n_jobs: int | None, known: Self | None = None) -> Self:
        """The model of these rows alone, which need not be fit to predict."""
        cls.check_size(len(batch.labels.classes), batch.table.n_cols)
        return cls(settings, batch.schema(), cls.summarise(settings, batch, n_jobs, known))

    def plus(self, other: Self) -> Self:
        """The model of both sets of rows, with the other's settings: the one way in which any model learns."""
        self.check_can_learn()
        other.check_can_learn()
        classes, ours = other.schema.classes, self
        if -1 in self.schema.classes.places(classes):
            ours = self.with_classes(self.schema.classes.union(classes))
        statistics = ours.statistics.add(other.statistics, ours.schema.classes.places(classes))
        same_priors = other.settings.get(self.priors_name) == self.settings.get(self.priors_name)
        assigned = self.assigned_priors if same_priors else None
        peaks = ours.peaks
        if other.peaks is not None:
            peaks = np.maximum(other.with_classes(ours.schema.classes).known_peaks, ours.known_peaks)
        schema = ours.schema._replace(targets=tuple(dict.fromkeys(ours.schema.targets + other.schema.targets)))
        return replace(
            ours, settings=other.settings, schema=schema, statistics=statistics, assigned_priors=assigned, peaks=peaks
        )

    def minus(self, other: Self) -> Self:
        """The model without the other's rows, and with the other's settings."""
        self.check_can_learn()
        other.check_can_learn()
        if -1 in self.schema.classes.places(other.schema.classes):
            raise ValueError("These rows cannot have been learned: the model no longer has their label.")
        weight, taken = self.statistics.weight, other.with_classes(self.schema.classes).statistics
        try:
            removal = Removal.of(weight, taken.weight, self.known_peaks)
            statistics = self.statistics_without(taken, removal)
        except CannotForget as refusal:
            raise ValueError(refusal.message(self.describe(refusal.k, refusal.j))) from None
        exact = is_exact(weight, taken.weight, removal.peaks)
        peaks = np.where(exact, self.known_peaks, removal.peaks) * (removal.weight > 0)
        same_priors = other.settings.get(self.priors_name) == self.settings.get(self.priors_name)
        assigned = self.assigned_priors if same_priors else None
        left = replace(self.with_statistics(statistics), settings=other.settings, assigned_priors=assigned, peaks=peaks)
        gone = (removal.weight == 0) & (weight > 0)
        if left.schema.closed or left.stated_priors or gone.all() or not gone.any():
            return left
        return left.with_classes(Classes(left.schema.classes.array[~gone]))

    def statistics_without(self, taken: S, removal: Removal) -> S:
        return self.statistics.subtract(taken, removal)

    def decayed(self, factor: float) -> Self:
        faded = self.with_statistics(self.statistics.scaled(factor))
        return faded if self.peaks is None else replace(faded, peaks=self.peaks * factor)

    @property
    def known_peaks(self) -> Array:
        return np.zeros(len(self.schema.classes)) if self.peaks is None else self.peaks

    def merged(self, other: Self) -> Self:
        """`plus`, for two models that were trained apart."""
        self.check_can_learn()
        other.check_can_learn()
        for name, value in self.settings.items():
            if other.settings[name] != value:
                raise ValueError(
                    f"Cannot merge models with different parameters: {name} is {value} and {other.settings[name]}."
                )
        if self.assigned_priors != other.assigned_priors:
            raise ValueError("Cannot merge models that were assigned different priors.")
        if self.named != other.named:
            raise ValueError("Cannot merge a model that has feature names with one that has none.")
        self.check_same_columns(other)
        return self.plus(other).closed_if(self.schema.closed and other.schema.closed)

    def check_same_columns(self, other: Self) -> None:
        ours, theirs = self.schema, other.schema
        check_columns(self.reader.owner, ours.n_features, ours.columns, theirs.n_features, theirs.columns)

    def with_classes(self, classes: Classes) -> Self:
        """Among those classes, of which the new ones have no rows."""
        self.check_size(len(classes), self.schema.n_features)
        places = classes.places(self.schema.classes)
        statistics = self.statistics.with_classes(places, len(classes))
        peaks = None if self.peaks is None else widened(self.peaks, places, len(classes))
        return replace(self, schema=self.schema._replace(classes=classes), statistics=statistics, peaks=peaks)

    def closed_if(self, closed: bool) -> Self:
        return self if closed == self.schema.closed else replace(self, schema=self.schema._replace(closed=closed))

    def with_statistics(self, statistics: S) -> Self:
        """After a change to what was learned, such as `decay`."""
        self.check_can_learn()
        return replace(self, statistics=statistics)

    def with_priors(self, priors: list[float]) -> Self:
        return replace(self, assigned_priors=priors)

    # Priors

    @property
    def stated_priors(self) -> list[float] | None:
        return self.assigned_priors or self.settings.get(self.priors_name)

    @lazy
    def priors(self) -> Array:
        return np.array(self.stated_priors) if self.stated_priors else self.learned_priors()

    def learned_priors(self) -> Array:
        weight = self.statistics.weight
        total = sum(weight.tolist())
        if total == np.inf:
            raise ValueError(TOO_HEAVY)
        return weight / total if total else weight

    @property
    def fixed_log_priors(self) -> Array | None:
        """Up to a constant, if learning leaves them as they are."""
        with np.errstate(divide="ignore"):
            return np.log(self.stated_priors) if self.stated_priors else None

    @property
    def biases(self) -> float | Array:
        """What the posterior adds to the log priors, beside its terms."""
        return 0.0

    @property
    def n_free_priors(self) -> int:
        return 0 if self.stated_priors else len(self.schema.classes) - 1

    @property
    def alive(self) -> Array:
        """Positive for the classes that take part."""
        return self.statistics.weight

    @lazy
    def log_priors(self) -> Array:
        """What the terms are added to. Minus infinity for a class without weight, whatever its prior."""
        logs = kernels.log_priors(self.priors, self.alive)
        if logs is not None:
            return logs
        if not self.alive.any():
            raise ValueError("Every sample weight is zero, so there is nothing to predict from.")
        raise ValueError("No class is possible: every class with training rows has a prior of 0.")

    @property
    def base_values(self) -> Array:
        """What the posterior's terms are added to."""
        return self.log_priors

    # Compiled forms

    @lazy
    def terms(self) -> list[Term]:
        _ = self.log_priors  # a model without rows says so first
        return self.build_terms()

    @lazy
    def scorer(self) -> kernels.Scorer:
        """For the posterior of dense rows."""
        return self.compile()

    @lazy
    def row_scorer(self) -> kernels.Scorer:
        """For one-row calls."""
        scorer = self.scorer_for(False, self.reader.absent_zeros and self.schema.n_features > WIDE)
        self.share_cheaply(self, scorer)
        return scorer

    def share_cheaply(self, *shared: object) -> None:
        """Without the GIL, keep a small model's one-row calls from counting their references to those objects."""
        if kernels.FREE_THREADED and (self.n_parameters or np.inf) <= SMALL_MODEL:
            for each in shared:
                kernels.stop_counting(each)

    @lazy
    def scorers(self) -> dict[tuple[bool, bool], kernels.Scorer]:
        return {}

    def scorer_for(self, joint: bool, sparse: bool) -> kernels.Scorer:
        if not joint and not sparse:
            return self.scorer
        if (joint, sparse) not in self.scorers:
            self.scorers[joint, sparse] = self.compile(joint=joint, sparse=sparse)
        return self.scorers[joint, sparse]

    @lazy
    def voter(self) -> kernels.Voter:
        return kernels.Voter(self.compile(votes=True), self.alive, self.vote_names)

    def compile(self, *, joint: bool = False, sparse: bool = False, votes: bool = False) -> kernels.Scorer:
        context = Context(self.alive, self.schema.n_features, self.gaps, sparse, joint, votes)
        starts, terms = (self.log_priors, self.terms) if joint else (self.base_values, self.posterior_terms)
        return self.bound(kernels.Scorer([term.compile(context) for term in terms], starts, context))

    def bound(self, scorer: kernels.Scorer) -> kernels.Scorer:
        """The scorer, told of the labels and of how to read a row."""
        classes, columns = self.schema.classes, self.schema.columns
        # The kernels copy labels of a fixed size. For objects they write class numbers.
        labels = classes.array
        if labels.dtype.hasobject:
            labels = np.arange(len(classes), dtype=np.min_scalar_type(len(classes)))
        repeats = columns is not None and len(set(columns)) < len(columns)
        scorer.bind(labels, classes.values, None if repeats else self.keys, self.takes_rows, self.reader)
        scorer.targets, scorer.coder = self.schema.targets, self.row_coder
        return scorer

    # Names

    @lazy
    def named(self) -> bool:
        return feature_names(self.schema.columns) is not None

    @property
    def all_columns(self) -> Array:
        return np.arange(self.schema.n_features)

    @property
    def keys(self) -> Sequence[str | int]:
        """Each column's name, or else its number."""
        return self.schema.columns or range(self.schema.n_features)

    @property
    def names(self) -> list[str]:
        return [key if isinstance(key, str) else f"x{key}" for key in self.keys]

    @property
    def vote_names(self) -> list[str]:
        return self.names + [str(term.name) for term in self.posterior_terms if term.link]

    def describe(self, k: int, j: int | None = None) -> str:
        name = f"class {shown(self.schema.classes.values[k])}"
        return name if j is None else f"{name}, {column_name(self.schema.columns, j)}"

    # Saving

    def dump(self, state: State) -> None:
        state.put("settings", self.settings)
        dump_schema(self.schema, state)
        state.put("assigned_priors", self.assigned_priors)
        self.statistics.dump(state)
        if self.peaks is not None and self.peaks.any():
            state.put("peaks", self.peaks)

    @classmethod
    def restore(cls, state: State, settings: Settings) -> Self:
        schema = restore_schema(state)
        cls.check_size(len(schema.classes), schema.n_features)
        statistics: Any = cls.statistics_type.restore(state, len(schema.classes), schema.n_features)
        assigned = check_priors(state.value("assigned_priors", list, type(None)))
        peaks = state.floats("peaks", (len(schema.classes),)) if state.has("peaks") else None
        return cls(settings, schema, statistics, assigned, peaks=peaks)

    def __reduce__(self) -> tuple[object, ...]:
        """For Dask's workers. `restore` copies the arrays, which may come off the wire unaligned."""
        self.dump(state := State({}, {}))
        return self.restore, (state, self.settings)
