"""GaussianNBCV: smoothing, pooling and a temperature, chosen by held-out log-loss."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral
from typing import Any, Self

import numpy as np

from .._data.checks import Array, check_priors, choice, number, shown, whole
from .._likelihoods.gaussian import GaussianSnapshot
from .._likelihoods.snapshot import Settings
from .._runtime.dispatch import kernels
from .._runtime.threads import run
from .._statistics import folds
from .._storage.state import State
from .base import fitted
from .gaussian import MISSING, SMOOTHINGS, GaussianEstimator
from .protocol import UNCHANGED
from .streaming import Batch

CANDIDATES: list[Settings] = [  # GaussianNB's defaults come first, and win ties
    {"smoothing": smoothing, "var_smoothing": float(f"1e{exponent}"), "pooling": pooling}
    for pooling in (0.0, 0.25, 0.5, 0.75, 1.0)
    for exponent in range(-9, 1)
    for smoothing in ("max", "feature")
]
HOTTEST = 1024.0
TEMPERATURES = HOTTEST * 2 ** (-np.arange(kernels.N_TEMPERATURES) / 2)
MILDEST_FIRST = np.argsort(np.abs(np.log(TEMPERATURES)), kind="stable")


class TunedSnapshot(GaussianSnapshot):
    owner = "GaussianNBCV"
    extras = ("candidates", "temperatures", "losses", "best", "temperature")
    candidates: list[Settings]
    temperatures: Array  # each candidate's best
    losses: Array

    def tuned(self, candidates: list[Settings], temperatures: Array, losses: Array) -> Self:
        self.candidates, self.temperatures, self.losses = candidates, temperatures, losses
        best = int(np.argmin(losses))
        self.best, self.temperature = candidates[best], float(temperatures[best])
        return self

    @property
    def smoothing(self) -> Settings:
        return {**self.best, "ddof": 0}

    @property
    def results(self) -> dict[str, Any]:
        return {
            "params": self.candidates,
            **{f"param_{name}": np.array([params[name] for params in self.candidates]) for name in self.best},
            "temperature": self.temperatures,
            "mean_test_score": -self.losses,
            "rank_test_score": np.searchsorted(np.sort(self.losses), self.losses) + 1,
        }

    def dump(self, state: State) -> None:
        super().dump(state)
        state.put("candidates", self.candidates)
        state.put("temperatures", self.temperatures)
        state.put("losses", self.losses)

    @classmethod
    def restore(cls, state: State, settings: Settings) -> Self:
        candidates = [_check_candidate(**params) for params in state.value("candidates", list)]
        temperatures, losses = (state.floats(name, (len(candidates),)) for name in ("temperatures", "losses"))
        state.require(bool(candidates and temperatures.all()), "no candidates, or a temperature of 0")
        return super().restore(state, settings).tuned(candidates, temperatures, losses)


def _check_candidate(smoothing: Any, var_smoothing: Any, pooling: Any) -> Settings:
    return {
        "smoothing": choice("smoothing", smoothing, SMOOTHINGS),
        "var_smoothing": number("var_smoothing", var_smoothing),
        "pooling": number("pooling", pooling, 1),
    }


def held_out_losses(settings: Settings, batch: Batch, splits: list[folds.Split], n_jobs: int | None) -> Array:
    """Candidates x temperatures: the weighted mean log-loss of all held-out rows."""
    schema, codes, (weights, unit) = batch.schema(), batch.labels.codes.array(), batch.weights
    losses, total = np.zeros((len(CANDIDATES), len(TEMPERATURES))), 0.0
    all_moments = folds.training_moments(batch, splits, settings["missing"] == "ignore", n_jobs)
    for (_, rows), moments in zip(splits, all_moments, strict=True):
        # A row whose class is not among the training rows says nothing about the candidates.
        rows = rows[(moments.weight[codes[rows]] > 0) & (True if weights is None else weights[rows] > 0)]
        if not len(rows):
            continue
        table, truth = batch.table.take(rows), codes[rows].astype(float)
        shares = np.ones(len(rows)) if weights is None else weights[rows] / unit
        total += shares.sum()
        for candidate, loss in zip(CANDIDATES, losses, strict=True):
            model = GaussianSnapshot({**settings, **candidate, "ddof": 0}, schema, moments)
            try:
                scorer = model.scorer_for(False, table.sparse)
            except ValueError:  # a variance of 0
                loss += kernels.LARGEST_LOSS * shares.sum()
                continue
            [(_, part)] = model.scorer_input(table, False, n_jobs)
            out = np.zeros(len(TEMPERATURES))
            answered = run(kernels.TemperedLoss(scorer, part, truth, shares, HOTTEST, out), n_jobs)
            loss += out if answered else kernels.LARGEST_LOSS * shares.sum()
    return losses / (total or 1)


class GaussianNBCV(GaussianEstimator):
    """GaussianNB with its smoothing, pooling and softmax temperature chosen by held-out log-loss.

    Parameters
    ----------
    cv : a number of stratified folds, a scikit-learn splitter, or a list of (train, test) row numbers
    priors, missing, n_jobs : as for GaussianNB
    """

    _model_type = TunedSnapshot

    best_params_ = fitted[dict[str, Any]](lambda model: model.best, "The chosen arguments of GaussianNB.")
    temperature_ = fitted[float](lambda model: model.temperature, "What the joint scores are divided by.")
    cv_results_ = fitted[dict[str, Any]](lambda model: model.results, "Each candidate's best temperature and score.")

    def __init__(self, cv: Any = 5, *, priors: Any = None, missing: str = "raise", n_jobs: int | None = None) -> None:
        self.cv = cv
        self.priors = priors
        self.missing = missing
        self.n_jobs = n_jobs

    def _settings(self) -> Settings:
        return {"priors": check_priors(self.priors), "missing": choice("missing", self.missing, MISSING)}

    def _splits(self, X: Any, batch: Batch, groups: Any) -> list[folds.Split]:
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose among the candidates, and learn from all the rows. `groups` goes to the splitter."""
        settings = self._settings()
        batch = Batch.read(TunedSnapshot.read(X), y, sample_weight, self.n_jobs)
        TunedSnapshot.check_size(len(batch.labels.classes), batch.table.n_cols)
        batch.warn_of_ids()
        model = TunedSnapshot(settings, batch.schema(), TunedSnapshot.from_batch(settings, *batch, self.n_jobs, None))
        model.check_priors()
        model.check_possible()
        losses = held_out_losses(settings, batch, self._splits(X, batch, groups), self.n_jobs)
        best = MILDEST_FIRST[np.argmin(losses[:, MILDEST_FIRST], axis=1)]
        return self._adopt(model.tuned(CANDIDATES, TEMPERATURES[best], losses.min(axis=1)))

    def set_fit_request(
        self, *, sample_weight: bool | str | None = UNCHANGED, groups: bool | str | None = UNCHANGED
    ) -> Self:
        """Ask for metadata to be routed to `fit`."""
        return self._request("fit", sample_weight=sample_weight, groups=groups)

    def _saved_params(self) -> dict[str, Any]:
        """A file holds no objects, so a splitter is saved as the default."""
        return {**super()._saved_params(), "cv": self.cv if isinstance(self.cv, Integral) else 5}
