"""A list of terms, compiled for each way in which it is used."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from .._data.checks import Array
from .._data.labels import Classes
from .._data.tables import Table
from .._encoding.encoder import Encoder
from .._runtime.dispatch import compiled
from .._terms.base import Context, Term
from .._terms.transforms import rounded_like
from .._terms.words import WordLookup

WIDE = 1024  # features, beyond which one row is scored as a sparse one if it can be
LARGEST_WHOLE_HALF = 2048  # float16 holds every whole number up to here


@dataclass(frozen=True, eq=False, repr=False)
class Scorers:
    terms: list[Term]
    starts: Array  # what the terms are added to
    class_weights: Array
    encoder: Encoder
    classes: Classes
    joint: bool = False
    ranges: Array | None = None  # as in `Context`
    scorers: dict[tuple[bool, bool, float], compiled.Scorer] = field(default_factory=dict)
    compiled_terms: dict[tuple[bool, bool, float], list[compiled.Term]] = field(default_factory=dict)

    def get(self, table: Table | None = None, *, sparse: bool = False, votes: bool = False) -> compiled.Scorer:
        """With a table, the terms compare its cells with their threshold in its own precision, and score its text."""
        threshold = self.threshold
        if threshold and table is not None:
            threshold = max(threshold, rounded_like(threshold, table.float_type))  # no cell lies above a lower one
        if table is not None and self.texts:
            return self.compile(sparse, votes, threshold, table)
        if (sparse, votes, threshold) not in self.scorers:
            self.scorers[sparse, votes, threshold] = self.compile(sparse, votes, threshold)
        return self.scorers[sparse, votes, threshold]

    def for_one_row(self) -> compiled.Scorer:
        return self.get(sparse=self.encoder.reader.absent_zeros and self.encoder.schema.n_features > WIDE)

    def voter(self, names: list[str], table: Table | None = None) -> compiled.Voter:
        return compiled.Voter(self.get(table, votes=True), self.class_weights, names)

    @property
    def threshold(self) -> float:
        """That cells are compared with, or 0."""
        return next((term.transform.parameter for term in self.terms if term.transform.name == "threshold"), 0.0)

    @compiled.lazy
    def texts(self) -> list[WordLookup]:
        return [term for term in self.terms if isinstance(term, WordLookup)]

    def compile(self, sparse: bool, votes: bool, threshold: float, table: Table | None = None) -> compiled.Scorer:
        """Text is scored first, as one row's is by the scorer itself, so that the bits agree."""
        encoder, labels = self.encoder, self.classes.array
        context = Context(
            self.class_weights, encoder.schema.n_features, encoder.skips_missing, sparse, self.joint, votes, self.ranges
        )
        if (sparse, votes, threshold) not in self.compiled_terms:
            terms = [term for term in self.terms if not isinstance(term, WordLookup)]
            if threshold != self.threshold:
                terms = [replace(term, transform=term.transform._replace(parameter=threshold)) for term in terms]
            self.compiled_terms[sparse, votes, threshold] = [term.compile(context) for term in terms]
        of_texts = [] if table is None else [term.for_rows(table).compile(context) for term in self.texts]
        scorer = compiled.Scorer(of_texts + self.compiled_terms[sparse, votes, threshold], self.starts, context)
        scorer.texts = tuple(term.for_one_row() for term in self.texts) or None
        if labels.dtype.hasobject:  # the kernels copy labels of a fixed size. For objects they write class numbers
            labels = np.arange(len(labels), dtype=np.min_scalar_type(len(labels)))
        encoder.bind(scorer, labels, self.classes.values)
        if threshold and (threshold > LARGEST_WHOLE_HALF or float(np.float16(threshold)) != threshold):
            scorer.threshold = threshold
        return scorer
