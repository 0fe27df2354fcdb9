"""GaussianNBCV: smoothing, pooling and a temperature, chosen by held-out log-loss."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data.batch import Batch
from .._data.checks import check_priors, choice, shown, whole
from .._likelihoods.snapshot import Settings
from .._likelihoods.tuned import TunedSnapshot
from .._statistics import folds
from .attributes import fitted
from .gaussian import MISSING, GaussianEstimator
from .protocol import UNCHANGED


class GaussianNBCV(GaussianEstimator[TunedSnapshot]):
    """GaussianNB with its smoothing, pooling and softmax temperature chosen by held-out log-loss.

    Parameters
    ----------
    cv : a number of stratified folds, a scikit-learn splitter, or a list of (train, test) row numbers
    priors, missing, n_jobs : as for GaussianNB
    """

    _snapshot_type = TunedSnapshot

    best_params_ = fitted[Settings](
        lambda snapshot: snapshot.candidates[snapshot.best], "The chosen arguments of GaussianNB."
    )
    temperature_ = fitted[float](lambda snapshot: snapshot.temperature, "What the log-likelihoods are divided by.")
    cv_results_ = fitted[Settings](lambda snapshot: snapshot.results, "Each candidate's best temperature and score.")

    def __init__(
        self, cv: Any = 5, *, priors: ArrayLike | None = None, missing: str = "raise", n_jobs: int | None = None
    ) -> None:
        self.cv = cv
        self.priors = priors
        self.missing = missing
        self.n_jobs = n_jobs

    def _settings(self) -> Settings:
        return {"priors": check_priors(self.priors), "missing": choice("missing", self.missing, MISSING)}

    def _splits(self, X: object, batch: Batch, groups: ArrayLike | None) -> list[folds.Split]:
        codes, cv, weights = batch.labels.codes.array(), self.cv, batch.weights.values
        if hasattr(cv, "get_n_splits") or (hasattr(cv, "split") and not isinstance(cv, str | bytes)):
            return folds.given(cv.split(X, codes, groups), len(codes))
        if groups is not None:
            raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold().")
        if isinstance(cv, Iterable) and not isinstance(cv, str | bytes):
            return folds.given(cv, len(codes))
        if cv is not None and not isinstance(cv, Integral):
            raise ValueError(f"cv must be a number of folds, a splitter or a list of splits; got {shown(cv)}.")
        rows = np.arange(len(codes)) if weights is None else np.flatnonzero(weights)
        return folds.stratified(codes, rows, whole("cv", 5 if cv is None else cv, 2))

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None) -> Self:
        """Choose among the candidates, and learn from all the rows. `groups` goes to the splitter."""
        batch = TunedSnapshot.reader.batch(X, y, sample_weight, None, self.n_jobs)
        untuned = self._summarise([batch]).check()
        _ = untuned.log_priors  # raises if no class is possible
        return self._adopt(untuned.tuned(batch, self._splits(X, batch, groups), self.n_jobs))

    def set_fit_request(
        self, *, sample_weight: bool | str | None = UNCHANGED, groups: bool | str | None = UNCHANGED
    ) -> Self:
        """Ask for metadata to be routed to `fit`."""
        return self._request("fit", sample_weight=sample_weight, groups=groups)

    def _saved_params(self) -> dict[str, object]:
        """A file holds no objects, so a splitter is saved as the default."""
        return {**super()._saved_params(), "cv": self.cv if isinstance(self.cv, Integral) else 5}
