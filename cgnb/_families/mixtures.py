"""The joint family that models each class as a mixture of a few normal clusters, and casts one vote."""

from __future__ import annotations

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, Settings
from .._statistics.clusters import Clusters
from .._statistics.row_counts import PRIVACY_ROWS
from .._terms.base import Link, Term
from .._terms.mixture import Mixture
from .base import Family

NAME = "mixture term"
# Each cluster's covariance gets this many rows of the pooled one, which is twice the rows of the smallest cluster.
POOLED_ROWS = 10
# This is added to every variance. It is small beside a normal score's 1, but hides a coordinate that tuning scaled
# down.
COVARIANCE_RIDGE = 0.03
# A lead counts in full up to a few nats, and then only by its logarithm, since real tails are heavier than normal ones.
TEMPERATURE = 4.0
LINK = Link(700 / TEMPERATURE, True)  # The lead is capped at 700, about where e^-lead underflows.


class Mixtures(Family[Clusters]):
    """The family of WeightedNB's mixture term. Tuning finds its centres before any batch is measured."""

    name = "mixtures"
    statistics_type = Clusters
    is_joint = True
    lags = True
    vote_names = (NAME,)

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: Clusters | None) -> Clusters:
        assert known is not None, "cgnb/_tuning/clustering.py finds the centres first"
        return known.of_batch(batch, n_jobs)

    def build_terms(self) -> list[Term]:
        """Return the mixture term. A class of under five rows gets one broad cluster, that of all the rows."""
        clusters, ridge = self.statistics, COVARIANCE_RIDGE * np.eye(len(self.statistics.coordinates.sources))
        is_small = clusters.is_small(clusters.weight) | (clusters.n_rows < PRIVACY_ROWS)
        used = (clusters.sums[:, :, 0, 0] > 0) & ~is_small[:, None]
        weights, means, covariances = _moments(clusters.sums[used])
        pooled = np.tensordot(weights / weights.sum(), covariances, 1)
        borrowed = POOLED_ROWS / (POOLED_ROWS + weights / clusters.row_weight)
        covariances += borrowed[:, None, None] * (pooled - covariances)
        sizes, classes = used.sum(axis=1), np.nonzero(used)[0]
        log_shares = np.log(weights) - np.log(np.bincount(classes, weights)[classes])
        if not sizes.all():
            places = np.cumsum(sizes)[sizes == 0]
            mean, covariance = np.zeros(len(ridge)), np.eye(len(ridge))
            if used.any():
                _, mean, covariance = _moments(clusters.sums[used].mean(axis=0))
            log_shares = np.insert(log_shares, places, 0)
            means, covariances = np.insert(means, places, mean, 0), np.insert(covariances, places, covariance, 0)
        return [
            Mixture(
                columns=self.columns,
                **clusters.coordinates._asdict(),
                sizes=np.maximum(sizes, 1),
                log_shares=log_shares,
                means=means,
                covariances=covariances + ridge,
                temperature=TEMPERATURE,
                name=NAME,
                link=LINK,
            )
        ]


def _moments(sums: Array) -> tuple[Array, Array, Array]:
    """Return the weights, means and covariances that follow from clusters' sums."""
    weights = sums[..., 0, 0]
    means = sums[..., 0, 1:] / weights[..., None]
    return weights, means, sums[..., 1:, 1:] / weights[..., None, None] - means[..., None] * means[..., None, :]
