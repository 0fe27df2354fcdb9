"""A model between one-row updates."""

from __future__ import annotations

from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np

from .._runtime.dispatch import kernels
from .._terms.base import Context
from .snapshot import Snapshot, lazy

M = TypeVar("M", bound=Snapshot)


class Draft(Generic[M]):
    """A private copy of a snapshot, which a compiled learner changes in place while it answers one-row calls.

    Any other use settles it: the learner stops, and the copy is from then on a snapshot like any other.
    """

    def __init__(self, snapshot: M, learner: kernels.Learner) -> None:
        self._snapshot, self.learner, self.schema = snapshot, learner, snapshot.schema
        self.reader, self.gaps, self.named = snapshot.reader, snapshot.gaps, snapshot.named
        vars(self)["row_scorer"] = learner

    @classmethod
    def of(cls, snapshot: M, parameters: dict[str, object]) -> Draft[M] | None:
        """None if the model has no live form. The learner declines once the estimator has other `parameters`."""
        if not snapshot.can_be_live:
            return None
        fixed, zeros = snapshot.fixed_log_priors, np.zeros(len(snapshot.schema.classes))
        biases = snapshot.biases + (zeros if fixed is None else fixed)
        arrays = np.array([snapshot.statistics.weight, snapshot.known_peaks, biases])
        copy = replace(snapshot.with_statistics(snapshot.statistics.drafted(arrays[0])), peaks=arrays[1])
        context = Context(arrays[0], copy.schema.n_features, copy.gaps, sparse=copy.reader.absent_zeros)
        scorer = copy.bound(kernels.Scorer([term.compile(context) for term in copy.live_terms()], zeros, context))
        return cls(copy, kernels.Learner(scorer, arrays, fixed is None, parameters))

    @lazy
    def settled(self) -> M:
        self.learner.close()
        vars(self).pop("row_scorer", None)
        return self._snapshot

    @lazy
    def row_scorer(self) -> kernels.Scorer | kernels.Learner:
        """The learner, until the draft is settled."""
        return self.settled.row_scorer

    @lazy
    def scorer(self) -> kernels.Scorer:
        return self.settled.scorer

    @lazy
    def voter(self) -> kernels.Voter:
        return self.settled.voter
