"""WeightedNB(mixtures=True)."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import blobs, with_missing

from cgnb import WeightedNB


def chessboard(n, noise=0, seed=0):
    """Each class has several clumps."""
    X = np.random.default_rng(seed).uniform(0, 3, (n, 2 + noise))
    return X, X[:, :2].astype(int).sum(axis=1) % 2


def accuracy(X, y, **params):
    half = len(y) // 2
    return WeightedNB(**params).fit(X[:half], y[:half]).score(X[half:], y[half:])


def test_it_sees_what_correlations_cannot_even_beside_noise():
    plain = accuracy(*chessboard(6000), mixtures=True)
    assert plain > 0.9 > 0.83 > accuracy(*chessboard(6000), correlations=True)
    assert accuracy(*chessboard(6000, 10), mixtures=True) > plain - 0.04


def test_the_vote_is_that_of_its_normal_clusters():
    X, y = blobs(900, 3, 3)
    model = WeightedNB(mixtures=True).fit(np.sin(2 * X), y)
    term, rows = model._finish_model().terms[-1], with_missing(np.sin(2 * X[:40]))
    curves = zip(term.columns[term.sources], term.knots, term.values, strict=True)
    points = np.nan_to_num([np.interp(rows[:, j], knots, values) for j, knots, values in curves]).T
    offsets = points[:, None] - term.means
    squares = np.einsum("nci,cij,ncj->nc", offsets, np.linalg.inv(term.covariances), offsets)
    logs = term.log_shares - (squares + np.linalg.slogdet(term.covariances)[1]) / 2
    scores = np.logaddexp.reduceat(logs, np.cumsum(term.sizes) - term.sizes, axis=1) / term.temperature
    votes = -2 * np.log1p(scores.max(axis=1, keepdims=True) - scores) * model.correlation_weights_["mixture term"]
    assert votes.any()
    assert_allclose(model.explain(rows).values[:, -1], votes - votes.mean(axis=1, keepdims=True), atol=1e-10)


@pytest.mark.parametrize(("n", "d", "k"), [(2, 1, 2), (20, 3, 2), (20, 3, 10), (60, 2000, 2), (1200, 3, 400)])
def test_it_is_safe_to_turn_on(n, d, k):
    X, y = blobs(n, d, k)
    X = np.column_stack([with_missing(X), np.ones(n), np.full(n, np.nan)])
    assert_allclose(WeightedNB(mixtures=True).fit(X, y).predict_proba(X).sum(axis=1), 1)


def test_it_costs_nothing_where_it_does_not_help():
    X, y = blobs(4000, 8, 2)
    assert accuracy(X, y, mixtures=True) > accuracy(X, y) - 0.01


def test_a_cluster_holds_five_rows_also_after_forgetting():
    X, y = chessboard(400)
    model = WeightedNB(mixtures=True).fit(X, y)
    for _ in range(2):
        rows = model._finish_model().parts[-1].statistics.sums[:, :, 0, 0]
        assert rows[rows > 0].min() >= 5
        model.forget(X[:150], y[:150])
        X, y = X[150:], y[150:]


def test_later_rows_join_their_clusters_and_can_be_taken_back():
    X, y = chessboard(3000)
    model = WeightedNB(mixtures=True).fit(iter(np.split(X[:2000], 4)), y[:2000])
    before = model._finish_model().parts[-1].statistics.sums
    model.partial_fit(X[2000:2990], y[2000:2990])
    for row, label in zip(X[2990:], y[2990:], strict=True):
        model.learn_one(row, label)
    assert model.score(*chessboard(1000, seed=1)) > 0.9
    assert_allclose(model.forget(X[2000:], y[2000:])._finish_model().parts[-1].statistics.sums, before, atol=1e-9)
