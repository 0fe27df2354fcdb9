"""MixedNB."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any, Self

from numpy.typing import ArrayLike

from .._data.checks import check_priors, choice, number, shown
from .._data.raw import Level
from .._likelihoods.mixed.columns import Encoding
from .._likelihoods.mixed.kinds import KINDS
from .._likelihoods.mixed.snapshot import MixedSnapshot
from .._likelihoods.snapshot import Settings
from .attributes import fitted
from .naive import NaiveEstimator
from .streaming import StreamingEstimator


def _columns(snapshot: MixedSnapshot) -> Iterator[tuple[str | int, Encoding]]:
    return zip(snapshot.keys, snapshot.encodings, strict=True)


class MixedNB(NaiveEstimator[MixedSnapshot], StreamingEstimator[MixedSnapshot]):
    """Naive Bayes for a raw table of numbers, bools, text and gaps. Missing cells and unseen categories are skipped.

    Parameters
    ----------
    kinds : maps a column's name or position to "gaussian", "lognormal", "boxcox", "gamma", "kernel",
        "bernoulli", "categorical" or "poisson". Otherwise numbers are Gaussian, bools Bernoulli, and the rest
        categorical.
    alpha : added to each category's count; a Poisson column's classes each get that many rows at its overall mean
    var_smoothing : a Gaussian column's variances each get this share of its overall variance
    priors, ddof, n_jobs : as for GaussianNB
    """

    _snapshot_type = MixedSnapshot

    kinds_ = fitted[dict[str | int, str | None]](
        lambda snapshot: {key: column.kind for key, column in _columns(snapshot)},
        "Each column's kind; None while it is open.",
    )
    categories_ = fitted[dict[str | int, tuple[Level, ...]]](
        lambda snapshot: {key: column.levels for key, column in _columns(snapshot) if column.levels},
        "The levels of each categorical or Bernoulli column.",
    )
    lambdas_ = fitted[dict[str | int, float]](
        lambda snapshot: {key: column.exponent for key, column in _columns(snapshot) if column.kind == "boxcox"},
        "The exponent of each Box-Cox column.",
    )

    def __init__(
        self,
        *,
        kinds: Mapping[Any, str] | None = None,
        priors: ArrayLike | None = None,
        alpha: float = 1.0,
        var_smoothing: float = 1e-9,
        ddof: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.kinds = kinds
        self.priors = priors
        self.alpha = alpha
        self.var_smoothing = var_smoothing
        self.ddof = ddof
        self.n_jobs = n_jobs

    def _settings(self) -> Settings:
        kinds = {} if self.kinds is None else self.kinds
        if not isinstance(kinds, Mapping) or not all(isinstance(key, str | Integral) for key in kinds):
            raise ValueError(f"kinds must map column names or positions to kinds; got {shown(kinds)}.")
        pairs = [
            [str(key) if isinstance(key, str) else int(key), choice(f"The kind of {shown(key)}", kind, tuple(KINDS))]
            for key, kind in kinds.items()
        ]
        return {
            "kinds": sorted(pairs, key=repr),
            "priors": check_priors(self.priors),
            "alpha": number("alpha", self.alpha),
            "var_smoothing": number("var_smoothing", self.var_smoothing),
            "ddof": choice("ddof", self.ddof, (0, 1)),
        }

    @classmethod
    def _from_saved(cls, params: Settings) -> Self:
        """`kinds` is saved as a list of pairs."""
        return cls(**{**params, "kinds": None if params.get("kinds") is None else dict(params["kinds"])})

    def _input_tags(self) -> dict[str, bool]:
        return {"allow_nan": True, "string": True}
