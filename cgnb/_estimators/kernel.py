"""KernelNB."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .._data.checks import Array, check_priors, choice, number_or_each
from .._likelihoods.kernel import KernelSnapshot
from .._likelihoods.snapshot import Settings
from .attributes import fitted
from .gaussian import MISSING
from .naive import NaiveEstimator
from .streaming import StreamingEstimator


class KernelNB(NaiveEstimator[KernelSnapshot], StreamingEstimator[KernelSnapshot]):
    """Naive Bayes with a kernel density for each class and feature: for features that are skewed or have several modes.

    Parameters
    ----------
    bandwidth : the kernel's standard deviation: a number, or one for each feature; by default Silverman's rule
    priors, missing, n_jobs : as for GaussianNB
    """

    _snapshot_type = KernelSnapshot

    bandwidth_ = fitted[Array](lambda snapshot: snapshot.bandwidths, "Each feature's bandwidth; 0 if it is constant.")

    def __init__(
        self,
        *,
        priors: ArrayLike | None = None,
        bandwidth: ArrayLike | None = None,
        missing: str = "raise",
        n_jobs: int | None = None,
    ) -> None:
        self.priors = priors
        self.bandwidth = bandwidth
        self.missing = missing
        self.n_jobs = n_jobs

    def _settings(self) -> Settings:
        bandwidth = None if self.bandwidth is None else number_or_each("bandwidth", self.bandwidth)
        if bandwidth is not None and not np.all(bandwidth):
            raise ValueError("bandwidth must be above 0, or None to choose it from the data.")
        missing = choice("missing", self.missing, MISSING)
        return {"priors": check_priors(self.priors), "bandwidth": bandwidth, "missing": missing}

    def _input_tags(self) -> dict[str, bool]:
        return {"allow_nan": self.missing == "ignore"}
