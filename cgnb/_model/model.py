"""The fitted model: its classes, encoder and statistics, and the terms and scorers that follow from them.

A model never changes. Prediction reads an estimator's model once, and training replaces it with a new one.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast, final

import numpy as np

from .._data.checks import Array, Settings, check_length
from .._data.labels import Classes
from .._encoding.encoder import Encoder
from .._encoding.reader import Reader
from .._families.base import Background, Family
from .._families.given import Given, GivenNormals, SmoothingSearch
from .._families.priors import Priors, in_order
from .._runtime.dispatch import compiled
from .._statistics.base import ColumnStatistics, Statistics
from .._terms.base import Term
from .scorers import Scorers

if TYPE_CHECKING:  # Only the models of raw tables have these, so the others need not import them.
    from .._encoding.counted import CellCounts
    from .._encoding.encoding import Encoding
    from .calibration import Calibration
    from .sample import Sample

T = TypeVar("T")
lazy = compiled.lazy

# Up to this many parameters, a model turns off reference counting: see `share_cheaply`. A larger model spends far more
# time on arithmetic than on counting, and its memory should be freed without waiting for the garbage collector.
SMALL_MODEL = 2048


class Recipe(NamedTuple):
    """The fixed choices that make one estimator class differ from another."""

    reader: Reader
    family: type[Family]  # It models every column, or in a raw table every column of numbers.
    kinds: Mapping[str, type[Family]] = {}  # These are the kinds that a column of a raw table may have.
    joint_families: tuple[type[Family], ...] = ()  # Its models may have these, beside each column's own family.
    is_weighted: bool = False  # If true, the votes have learned weights.
    priors_name: str = "priors"  # This is the name of the estimator's parameter for priors.
    priors_count: bool = True  # If true, the priors are added to the scores.
    companions: tuple[type[Family], ...] = ()  # These joint families always read the same columns as `family`.
    surveyed: Mapping[int, Encoding] = {}  # `cgnb.survey` has fixed how to read these columns in every partition.


class Part(NamedTuple):
    """One family of a model, with the columns that it reads and its statistics of them."""

    family: type[Family]
    columns: Array
    statistics: Statistics

    @property
    def column_statistics(self) -> ColumnStatistics:
        """Return the statistics, for a caller that knows that they keep each column apart."""
        return cast(ColumnStatistics, self.statistics)


@final
@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An encoder, some classes and a list of families. The scores are the log priors plus the families' terms.

    New models are made from it by `dataclasses.replace`, which does not copy the cached (`lazy`) attributes.
    """

    recipe: Recipe
    settings: Settings
    encoder: Encoder
    classes: Classes
    weight: Array  # (n_classes,). This is each class's total row weight, which every family's statistics repeat.
    parts: tuple[Part, ...]
    closed: bool = True  # If true, an unknown label is an error.
    assigned_priors: list[float] | None = None  # The user assigned these after training.
    peaks: Array | None = None  # (n_classes,). Each class's largest weight so far bounds the error of forgetting.
    calibration: Calibration | None = None
    given: Given | None = None  # These parameters do not follow from the statistics. Further learning drops them.
    typical_weight: float = 1.0  # This is sum(w ** 2) / sum(w) over the rows' weights w.
    peak_norm: float = 0.0  # The largest sqrt(sum(w ** 2)) before any forgetting bounds the error of `typical_weight`.
    # These count the distinct cells of each column whose kind may still change. They are never saved.
    cell_counts: Mapping[int, CellCounts] = field(default_factory=dict)
    # These columns' kinds are due to be decided again. Each has the share of the rows that came since the last time.
    unrevised: Mapping[int, float] = field(default_factory=dict)
    sample: Sample | None = None  # WeightedNB tunes its weights on these rows. They are never saved.
    age: int = 0  # This many rows were learned with a half-life. It places the checkpoints of `fading`.

    @property
    def begun_sample(self) -> Sample:
        """Return the sample, or else an empty one that remembers the model's present weights."""
        from .sample import Sample

        return self.sample or Sample.begin(len(self.classes), self.encoder.schema.n_features, self.calibration)

    def cached(self, compute: Callable[[Model], T]) -> T:
        """Return compute(self), computing it only once. This is `lazy` for the modules that build on this one."""
        if compute not in self._cache:
            self._cache[compute] = compute(self)
        result: T = self._cache[compute]
        return result

    @lazy
    def _cache(self) -> dict[object, Any]:
        return {}

    @lazy
    def priors(self) -> Priors:
        """Return the class priors: assigned, stated as a parameter, given with the model, uniform, or learned."""
        n_classes = len(self.classes)
        weights = self.weight
        unlearned = None
        if isinstance(self.given, GivenNormals):
            weights = weights if weights.any() else np.ones(n_classes)
            unlearned = self.given.priors
        elif not self.settings.get("fit_prior", True):
            unlearned = np.full(n_classes, 1 / n_classes)
        stated = self.assigned_priors or in_order(self.settings.get(self.recipe.priors_name), self.classes)
        return Priors(weights, stated, unlearned, self.recipe.priors_count)

    @property
    def lists_priors(self) -> bool:
        """Return whether the priors were stated as a list. The classes must then keep their positions."""
        return isinstance(self.assigned_priors or self.settings.get(self.recipe.priors_name), list)

    @property
    def class_weights(self) -> Array:
        """Return the classes' weights, or 1 each in a model made from parameters. A class with 0 takes no part."""
        return self.priors.class_weights

    @lazy
    def background(self) -> Background:
        """Return what the families may know about this model."""
        declared = [j for j, encoding in enumerate(self.encoder.encodings) if encoding.declared]
        names = self.encoder.schema.columns
        row_weight = compiled.row_weight_of(self.typical_weight)
        facts = Background(self.settings, self.priors, self.given, self.classes, names, declared, row_weight)
        if (learned := self.calibration) is None:
            return facts
        return facts._replace(value_weights=learned.value_weights, token_shares=learned.token_shares)

    @lazy
    def families(self) -> list[Family]:
        """Return an instance of each part's family."""
        return [family(columns, statistics, self.background) for family, columns, statistics in self.parts]

    @property
    def family(self) -> Any:
        """Return the first family, which is the only one unless the model reads raw tables."""
        return self.families[0]

    @property
    def n_parameters(self) -> int | None:
        """Return the number of free parameters, or None if that has no clear meaning for this model."""
        counts = [family.n_parameters for family in self.families]
        if None in counts or self.calibration is not None:
            return None
        learns_priors = self.priors.count and not self.priors.stated and self.settings.get("fit_prior", True)
        return sum(filter(None, counts)) + learns_priors * (len(self.classes) - 1)

    # Checks

    def check(self) -> Model:
        """Raise for any fault that further rows could not mend, and otherwise return the model."""
        for family in self.families:
            family.check()
        self.check_priors()
        return self

    def check_priors(self) -> None:
        """Raise if the stated or assigned priors do not fit the classes, unless more classes may still come."""
        in_order(self.settings.get(self.recipe.priors_name), self.classes, complete=self.closed)
        if not self.closed and self.priors.await_classes and self.assigned_priors is None:
            return
        for priors in self.settings.get(self.recipe.priors_name), self.assigned_priors:
            check_length(self.recipe.priors_name, priors, len(self.classes), "class")

    def check_ready(self) -> None:
        """Raise now any error that prediction would raise because of the model. Building the terms finds them all."""
        self.posterior_terms  # noqa: B018

    # Terms

    @lazy
    def log_priors(self) -> Array:
        """Return the log priors plus any learned biases, shape (n_classes,)."""
        return self.priors.logs if self.calibration is None else self.priors.logs + self.calibration.biases

    @lazy
    def terms(self) -> list[Term]:
        """Return the terms whose sum is log p(row | class)."""
        self.priors.check_possible()
        return self.apply_weights([term for family in self.families for term in family.terms])

    @property
    def base_values(self) -> Array:
        """Return the values that the posterior's terms are added to, shape (n_classes,)."""
        if isinstance(self.given, SmoothingSearch) and self.given.biases is not None:
            return self.log_priors + self.given.biases
        return self.log_priors

    @lazy
    def posterior_terms(self) -> list[Term]:
        """Return the terms that give the posterior. They may leave out what is the same in every class."""
        self.priors.check_possible()
        return self.apply_weights([term for family in self.families for term in family.posterior_terms])

    def apply_weights(self, terms: list[Term]) -> list[Term]:
        """Return the terms with the learned weights applied, if the model has any."""
        return terms if self.calibration is None else self.calibration.apply_weights(terms, self.encoder)

    @lazy
    def ranges(self) -> Array | None:
        """Return the range in which each column votes, shape (n_features, 2), or None if no column is a clock."""
        if self.calibration is None or self.calibration.clocks is None:
            return None
        return self.calibration.clocks.ranges(self.families)

    @property
    def vote_names(self) -> list[str]:
        """Return the names of the votes: first the columns, and then the named terms."""
        return self.encoder.names + [name for part in self.parts for name in part.family.vote_names]

    @property
    def n_votes(self) -> int:
        return self.encoder.schema.n_features + sum(len(part.family.vote_names) for part in self.parts)

    # Compiled forms

    @lazy
    def scorers(self) -> Scorers:
        """Return the scorers of the posterior."""
        return Scorers(
            self.posterior_terms, self.base_values, self.class_weights, self.encoder, self.classes, ranges=self.ranges
        )

    @lazy
    def joint_scorers(self) -> Scorers:
        """Return the scorers of the joint log-likelihood, which keeps what is the same in every class."""
        return Scorers(
            self.terms, self.log_priors, self.class_weights, self.encoder, self.classes, joint=True, ranges=self.ranges
        )

    @lazy
    def density_scorers(self) -> Scorers:
        """Return the scorers of log p(row, class) as a true density, by which unusual rows are found.

        They leave out the learned weights and the joint families, which only serve to tell the classes apart.
        """
        starts = self.priors.logs - np.logaddexp.reduce(self.priors.logs)
        terms = [term for family in self.families if not family.is_joint for term in family.build_density_terms()]
        n_rows = float(self.class_weights.sum())
        unseen = [extra for term in terms for extra in term.unseen_category_terms(n_rows)]
        return Scorers(terms + unseen, starts, self.class_weights, self.encoder, self.classes, joint=True)

    @lazy
    def scorer(self) -> compiled.Scorer:
        """Return the scorer of the posterior for dense rows."""
        return self.scorers.get()

    @lazy
    def row_scorer(self) -> compiled.Scorer:
        """Return the scorer of the posterior for one-row calls."""
        scorer = self.scorers.for_one_row()
        self.share_cheaply(self, scorer)
        return scorer

    @lazy
    def voter(self) -> compiled.Voter:
        """Return the compiled object that computes the votes."""
        return self.scorers.voter(self.vote_names)

    def share_cheaply(self, *shared: object) -> None:
        """Turn off reference counting for those objects, if Python has no GIL and the model is small.

        Threads that make one-row calls would otherwise contend for the counts.
        """
        if compiled.FREE_THREADED and (self.n_parameters or np.inf) <= SMALL_MODEL:
            for each in shared:
                compiled.stop_counting(each)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the model for Dask's workers.

        The fields go in an inner pickle, because Dask would deliver their arrays unaligned. The sample is sent only
        between the partitions of one training call, before there are weights.
        """
        sent = self if self.calibration is None else replace(self, sample=None)
        return _unpickled, (pickle.dumps([getattr(sent, each.name) for each in fields(self)], protocol=4),)


def _unpickled(pickled: bytes) -> Model:
    """Return the model that `Model.__reduce__` pickled."""
    return Model(*pickle.loads(pickled))
