"""One fitted model, which never changes. Prediction reads an estimator's model once, and training replaces it."""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, final

import numpy as np

from .._data.checks import Array, Settings, check_length
from .._data.labels import Classes
from .._encoding.counted import CellCounts
from .._encoding.encoder import Encoder
from .._encoding.encoding import Encoding
from .._encoding.reader import Reader
from .._families.base import Background, Family
from .._families.priors import Priors, in_order
from .._runtime.dispatch import compiled
from .._statistics.base import Statistics
from .._storage.state import State
from .._terms.base import Term
from .calibration import Calibration
from .sample import Sample
from .scorers import Scorers

lazy = compiled.lazy

# In parameters. A larger model's one-row calls outweigh their reference counts, and its memory should not wait for the
# garbage collector.
SMALL_MODEL = 2048


class Recipe(NamedTuple):
    """What one estimator's models are made of."""

    reader: Reader
    family: type[Family]  # of every column; in a raw table, of those that hold numbers
    kinds: Mapping[str, type[Family]] = {}  # that a column of a raw table may have
    joint_families: tuple[type[Family], ...] = ()  # that its models may have
    is_weighted: bool = False  # whether its votes have learned weights
    priors_name: str = "priors"  # of the parameter
    priors_count: bool = True  # whether the priors enter the scores
    companions: tuple[type[Family], ...] = ()  # joint families that always read the same columns as `family`
    surveyed: Mapping[int, Encoding] = {}  # how to read some columns, for one partition of a table that was surveyed


class Part(NamedTuple):
    """All that a model keeps for one family."""

    family: type[Family]
    columns: Array
    statistics: Statistics


@final
@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An encoder, classes and a list of families. Its scores are the log priors plus the families' terms.

    Other models are derived from it by `dataclasses.replace`, which leaves what is `lazy` behind.
    """

    recipe: Recipe
    settings: Settings
    encoder: Encoder
    classes: Classes
    weight: Array  # seen of each class. Every family's statistics have the same
    parts: tuple[Part, ...]
    closed: bool = True  # whether an unknown label is an error
    assigned_priors: list[float] | None = None  # after training
    peaks: Array | None = None  # the most that each class has weighed, if forgetting rounded it
    calibration: Calibration | None = None
    given: State | None = None  # parameters that do not follow from the statistics. They hold until it learns more
    typical_weight: float = 1.0  # the rows' weights' own weighted mean
    cell_counts: Mapping[int, CellCounts] = field(default_factory=dict)  # of text whose kind may change; never saved
    unrevised: Mapping[int, float] = field(default_factory=dict)  # the share of rows that a column's kind has not seen
    sample: Sample | None = None  # of the rows, to tune the weights from; never saved

    @property
    def begun_sample(self) -> Sample:
        """Return its sample, or else one of no rows that inherits its weights."""
        return self.sample or Sample.begin(len(self.classes), self.encoder.schema.n_features, self.calibration)

    @lazy
    def revised(self) -> Model:
        """A model of the same rows, whose kinds and conventions follow from all of them."""
        from .converting import revise

        return revise(self)

    @property
    def current(self) -> Model:
        """This model, or the revised one if that may differ."""
        return self.revised if self.unrevised else self

    @lazy
    def priors(self) -> Priors:
        n_classes, weights, unlearned = len(self.classes), self.weight, None
        if self.given is not None and self.given.has("priors"):
            weights = weights if weights.any() else np.ones(n_classes)
            unlearned = self.given.floats("priors", (n_classes,))
        elif not self.settings.get("fit_prior", True):
            unlearned = np.full(n_classes, 1 / n_classes)
        stated = self.assigned_priors or in_order(self.settings.get(self.recipe.priors_name), self.classes)
        return Priors(weights, stated, unlearned, self.recipe.priors_count)

    @property
    def lists_priors(self) -> bool:
        """Whether they go by the classes' places, which must then stay."""
        return isinstance(self.assigned_priors or self.settings.get(self.recipe.priors_name), list)

    @property
    def class_weights(self) -> Array:
        """Positive for the classes that take part: their weights, or 1 each in a model made from parameters."""
        return self.priors.class_weights

    @lazy
    def background(self) -> Background:
        declared = [j for j, encoding in enumerate(self.encoder.encodings) if encoding.declared]
        names, row_weight = self.encoder.schema.columns, compiled.row_weight_of(self.typical_weight)
        value_weights = None if self.calibration is None else self.calibration.value_weights
        return Background(
            self.settings, self.priors, self.given, self.classes, names, declared, row_weight, value_weights
        )

    @lazy
    def families(self) -> list[Family]:
        return [family(columns, statistics, self.background) for family, columns, statistics in self.parts]

    @property
    def family(self) -> Any:
        """The only one, in a model of arrays."""
        return self.families[0]

    @property
    def n_parameters(self) -> int | None:
        """The number of free parameters, where that has a meaning."""
        counts = [family.n_parameters for family in self.families]
        if None in counts or self.calibration is not None:
            return None
        learns_priors = self.priors.count and not self.priors.stated and self.settings.get("fit_prior", True)
        return sum(filter(None, counts)) + learns_priors * (len(self.classes) - 1)

    # Checks

    def check(self) -> Model:
        """Raise for what no further rows could mend."""
        for family in self.families:
            family.check()
        self.check_priors()
        return self

    def check_priors(self) -> None:
        in_order(self.settings.get(self.recipe.priors_name), self.classes, complete=self.closed)
        if not self.closed and self.priors.await_classes and self.assigned_priors is None:
            return
        for priors in self.settings.get(self.recipe.priors_name), self.assigned_priors:
            check_length(self.recipe.priors_name, priors, len(self.classes), "class")

    def check_ready(self) -> None:
        """Raise now what prediction would."""
        _ = self.posterior_terms

    # Terms

    @lazy
    def log_priors(self) -> Array:
        """What the terms are added to, with any biases."""
        return self.priors.logs if self.calibration is None else self.priors.logs + self.calibration.biases

    @lazy
    def terms(self) -> list[Term]:
        """Those whose sum is log p(row | class)."""
        _ = self.log_priors  # a model without rows says so first
        return self.weighted([term for family in self.families for term in family.terms])

    @property
    def base_values(self) -> Array:
        """What the posterior's terms are added to."""
        if self.given is None or not self.given.has("biases"):
            return self.log_priors
        return self.log_priors + self.given.floats("biases", (len(self.classes),), signed=True)

    @lazy
    def posterior_terms(self) -> list[Term]:
        """Those that give the posterior. They may leave out what is the same in every class."""
        _ = self.log_priors
        return self.weighted([term for family in self.families for term in family.posterior_terms])

    def weighted(self, terms: list[Term]) -> list[Term]:
        return terms if self.calibration is None else self.calibration.weighted(terms, self.encoder)

    @lazy
    def ranges(self) -> Array | None:
        """Return each column's range, outside which it does not vote. None if no column is a clock."""
        if self.calibration is None or self.calibration.is_clock is None:
            return None
        from .clocks import clock_ranges

        return clock_ranges(self.families, self.calibration.is_clock)

    @property
    def vote_names(self) -> list[str]:
        """Of the columns, and then of the terms that are each one vote."""
        return self.encoder.names + [name for part in self.parts for name in part.family.vote_names]

    @property
    def n_votes(self) -> int:
        return self.encoder.schema.n_features + sum(len(part.family.vote_names) for part in self.parts)

    @lazy
    def importances(self) -> Array:
        from .importances import importances

        return importances(self)

    # Compiled forms

    @lazy
    def scorers(self) -> Scorers:
        """For the posterior."""
        return Scorers(
            self.posterior_terms, self.base_values, self.class_weights, self.encoder, self.classes, ranges=self.ranges
        )

    @lazy
    def joint_scorers(self) -> Scorers:
        """For the scores with what is the same in every class."""
        return Scorers(
            self.terms, self.log_priors, self.class_weights, self.encoder, self.classes, joint=True, ranges=self.ranges
        )

    @lazy
    def density_scorers(self) -> Scorers:
        """For log p(row, class)."""
        from .density import density_terms

        starts = self.priors.logs - np.logaddexp.reduce(self.priors.logs)
        return Scorers(density_terms(self.families), starts, self.class_weights, self.encoder, self.classes, joint=True)

    @lazy
    def scorer(self) -> compiled.Scorer:
        """For the posterior of dense rows."""
        return self.scorers.get()

    @lazy
    def row_scorer(self) -> compiled.Scorer:
        """For one-row calls."""
        scorer = self.scorers.for_one_row()
        self.share_cheaply(self, scorer)
        return scorer

    @lazy
    def voter(self) -> compiled.Voter:
        return self.scorers.voter(self.vote_names)

    def share_cheaply(self, *shared: object) -> None:
        """Without the GIL, keep a small model's one-row calls from counting their references to those objects."""
        if compiled.FREE_THREADED and (self.n_parameters or np.inf) <= SMALL_MODEL:
            for each in shared:
                compiled.stop_counting(each)

    def __reduce__(self) -> tuple[object, ...]:
        """For Dask's workers. A pickle within the pickle keeps the arrays from coming off the wire unaligned.

        A sample travels only between the partitions of one training call, before there are weights.
        """
        sent = self if self.calibration is None else replace(self, sample=None)
        return _unpickled, (pickle.dumps([getattr(sent, each.name) for each in fields(self)], protocol=4),)


def _unpickled(pickled: bytes) -> Model:
    return Model(*pickle.loads(pickled))
