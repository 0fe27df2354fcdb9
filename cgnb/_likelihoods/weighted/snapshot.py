"""WeightedNB's snapshot: a mixed model's terms, each times its weight, and a bias for each class."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._data.batch import Batch
from ..._data.checks import Array
from ..._data.labels import Classes
from ..._data.reader import Reader
from ..._data.tables import Table
from ..._runtime.reporting import quiet
from ..._statistics.base import widened
from ..._storage.state import State
from ..._terms.base import Term
from ..mixed.columns import Encoding
from ..mixed.reading import MixedReader, suggested_kind
from ..mixed.snapshot import MixedSnapshot, stated_kinds
from ..mixed.training import summarise
from ..snapshot import Settings, lazy
from .correlations import N_TERMS, Correlations
from .sampling import Sample, compacted, recoded
from .statistics import WeightedStatistics


@dataclass(frozen=True, eq=False, repr=False)
class WeightedSnapshot(MixedSnapshot):
    """Until its weights are learned it is a plain mixed model, with samples of its rows to learn them from."""

    statistics: WeightedStatistics
    vote_weights: Array | None = None  # of each column, and then of each term over several
    class_biases: Array | None = None
    samples: tuple[Sample, ...] = ()

    statistics_type = WeightedStatistics
    reader = Reader("WeightedNB", raw=True)

    # Learning

    @classmethod
    def summarise(cls, settings: Settings, batch: Batch, n_jobs: int | None, known: Self | None) -> WeightedStatistics:
        """As for a mixed model, but numbers get kernel densities."""
        table = batch.table
        stated = stated_kinds(settings["kinds"], table.columns if known is None else known.schema.columns, table.n_cols)
        encodings = [Encoding()] * table.n_cols if known is None else list(known.encodings)
        unsettled = [j for j, encoding in enumerate(encodings) if not stated[j] and not encoding.kind]
        for j in unsettled:
            if suggested_kind(table, j, batch.weights.values) == "gaussian":
                encodings[j] = Encoding("kernel")
        mixed = summarise(batch, stated, encodings, n_jobs)
        for j in unsettled:
            if encodings[j].kind and not len(mixed.histograms.features[j].centres):
                mixed.encodings[j] = Encoding()
        if known is None or (theirs := known.statistics.correlations) is None:
            return WeightedStatistics.of(mixed, None)
        numbers = MixedReader(table, mixed.encodings, [kind is not None for kind in stated], n_jobs).for_terms(False)
        with quiet():
            ours = Correlations.from_batch(batch._replace(table=numbers), theirs.columns, theirs.origins, n_jobs)
        return WeightedStatistics.of(mixed, ours)

    def training_numbers(self, table: Table, n_jobs: int | None) -> Table:
        """As `numbers`, where a row without weight may hold a level that is not known."""
        return MixedReader(table, self.encodings, self.declared, n_jobs).for_terms(False)

    @classmethod
    def of_batch(cls, settings: Settings, batch: Batch, n_jobs: int | None, known: Self | None = None) -> Self:
        """With a sample of the rows, unless the weights are known."""
        model = super().of_batch(settings, batch, n_jobs, known)
        if known is not None and not known.samples:
            return model
        with quiet():
            sample = Sample.of(batch._replace(table=model.training_numbers(batch.table, n_jobs)))
        return replace(model, samples=(sample,))

    def plus(self, other: Self) -> Self:
        both = super().plus(other)
        if not other.samples:
            return both
        places = both.schema.classes.places(other.schema.classes)
        theirs = (
            each._replace(numbers=recoded(each.numbers, other.encodings, both.encodings)).with_classes(places)
            for each in other.samples
        )
        return replace(both, samples=compacted((*both.samples, *theirs)))

    def with_classes(self, classes: Classes) -> Self:
        places = classes.places(self.schema.classes)
        return replace(
            super().with_classes(classes),
            class_biases=None if self.class_biases is None else widened(self.class_biases, places, len(classes)),
            samples=tuple(each.with_classes(places) for each in self.samples),
        )

    # Terms

    @lazy
    def weights(self) -> Array:
        return np.ones(self.n_votes) if self.vote_weights is None else self.vote_weights

    @property
    def n_votes(self) -> int:
        return self.schema.n_features + (N_TERMS if self.statistics.correlations else 0)

    @property
    def biases(self) -> Array:
        return np.zeros(len(self.schema.classes)) if self.class_biases is None else self.class_biases

    @lazy
    def log_priors(self) -> Array:
        """With the biases."""
        return MixedSnapshot(self.settings, self.schema, self.statistics, self.assigned_priors).log_priors + self.biases

    def build_terms(self) -> list[Term]:
        terms = [term.weighted(self.weights[term.columns]) for term in super().build_terms()]
        if self.statistics.correlations:
            weights = self.weights[self.schema.n_features :].tolist()
            terms += map(Term.weighted, self.statistics.correlations.terms(), weights)
        return terms

    @property
    def can_be_live(self) -> bool:
        return super().can_be_live and not self.statistics.correlations

    def live_terms(self) -> list[Term]:
        return [term.weighted(self.weights[term.columns]) for term in super().live_terms()]

    @property
    def n_parameters(self) -> None:
        return None

    # Saving

    def dump(self, state: State) -> None:
        super().dump(state)
        state.needs_format(2)
        state.put("vote_weights", self.weights)
        state.put("biases", self.biases)

    @classmethod
    def restore(cls, state: State, settings: Settings) -> Self:
        mixed = super().restore(state, settings)
        biases = state.floats("biases", (len(mixed.schema.classes),), signed=True)
        return replace(mixed, vote_weights=state.floats("vote_weights", (mixed.n_votes,)), class_biases=biases)

    def __reduce__(self) -> tuple[object, ...]:
        return *super().__reduce__(), {"samples": self.samples}
