"""The compiled scorers of one list of terms. Each is built at its first use, and then kept."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, cast

import numpy as np

from .._data.checks import Array
from .._data.labels import Classes
from .._data.tables import Table
from .._encoding.encoder import Encoder
from .._runtime.dispatch import compiled
from .._terms.base import Context, Term
from .._terms.transforms import round_like

if TYPE_CHECKING:
    from .._terms.text import TextLookup

# With more features than this, one row of counts is scored as a sparse row. Such rows are mostly words, and mostly 0.
MOST_DENSE_COUNTS = 1024
LARGEST_WHOLE_HALF = 2048  # float16 has 11 significant bits, so it holds every whole number up to 2^11.


@dataclass(frozen=True, eq=False, repr=False)
class Scorers:
    """Some terms, and a cache of their scorers. The caches' keys are (sparse, votes, threshold)."""

    terms: list[Term]
    starts: Array  # (n_classes,). The terms are added to these.
    class_weights: Array
    encoder: Encoder
    classes: Classes
    joint: bool = False
    ranges: Array | None = None  # This and `joint` are as in `Context`.
    scorers: dict[tuple[bool, bool, float], compiled.Scorer] = field(default_factory=dict)
    compiled_terms: dict[tuple[bool, bool, float], list[compiled.Term]] = field(default_factory=dict)

    def get(self, table: Table | None = None, *, sparse: bool = False, votes: bool = False) -> compiled.Scorer:
        """Return the scorer for dense or sparse rows, with or without each column's vote.

        Pass the table that will be scored, if there is one. Its texts are then scored, and its cells are compared with
        the threshold in its own precision.
        """
        threshold = self.threshold
        if threshold and table is not None:
            threshold = max(threshold, round_like(threshold, table.float_type))  # Rounding down changes no answer.
        if table is not None and self.texts:
            return self.compile(sparse, votes, threshold, table)
        if (sparse, votes, threshold) not in self.scorers:
            self.scorers[sparse, votes, threshold] = self.compile(sparse, votes, threshold)
        return self.scorers[sparse, votes, threshold]

    def for_one_row(self) -> compiled.Scorer:
        """Return the scorer for one-row calls."""
        return self.get(sparse=self.encoder.reader.absent_zeros and self.encoder.schema.n_features > MOST_DENSE_COUNTS)

    def voter(self, names: list[str], table: Table | None = None) -> compiled.Voter:
        """Return the compiled object that computes the votes, which have those names."""
        return compiled.Voter(self.get(table, votes=True), self.class_weights, names)

    @property
    def threshold(self) -> float:
        """Return the threshold above which a cell counts as 1 (BernoulliNB's `binarize`), or 0 if there is none."""
        return next((term.transform.parameter for term in self.terms if term.transform.name == "threshold"), 0.0)

    @compiled.lazy
    def texts(self) -> list[TextLookup]:
        """Return the terms of the text columns."""
        return [cast("TextLookup", term) for term in self.terms if term.reads_text]

    def compile(self, sparse: bool, votes: bool, threshold: float, table: Table | None = None) -> compiled.Scorer:
        """Build a new scorer.

        The text terms come first, as they do when the scorer reads one row itself, so that both ways give the same
        bits.
        """
        encoder, labels = self.encoder, self.classes.array
        context = Context(
            self.class_weights, encoder.schema.n_features, encoder.skips_missing, sparse, self.joint, votes, self.ranges
        )
        if (sparse, votes, threshold) not in self.compiled_terms:
            terms = [term for term in self.terms if not term.reads_text]
            if threshold != self.threshold:
                terms = [replace(term, transform=term.transform._replace(parameter=threshold)) for term in terms]
            self.compiled_terms[sparse, votes, threshold] = [term.compile(context) for term in terms]
        of_texts = [] if table is None else [term.for_rows(table).compile(context) for term in self.texts]
        scorer = compiled.Scorer(of_texts + self.compiled_terms[sparse, votes, threshold], self.starts, context)
        scorer.texts = tuple(term.for_one_row() for term in self.texts) or None
        if labels.dtype.hasobject:  # Compiled code copies only labels of a fixed size, so it writes class numbers.
            labels = np.arange(len(labels), dtype=np.min_scalar_type(len(labels)))
        encoder.bind(scorer, labels, self.classes.values)
        if threshold and (threshold > LARGEST_WHOLE_HALF or float(np.float16(threshold)) != threshold):
            scorer.threshold = threshold  # A narrow float type would round it, so the scorer must know of it.
        return scorer
