"""Linear analysis keeps one covariance, unless its parameters need each class's."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import blobs

from cgnb import LinearDiscriminantAnalysis as LDA


def within_classes(X, y, weights):
    """Return the pooled covariance by NumPy's two passes."""
    means = np.array(
        [np.average(X[y == k], 0, weights[y == k]) if (y == k).any() else X[0] for k in range(y.max() + 1)]
    )
    return np.cov(X - means[y], rowvar=False, aweights=weights, ddof=0)


def plain():
    return LDA(shrinkage=None, store_covariance=True)


@pytest.mark.parametrize(("n_rows", "width", "n_classes"), [(300, 1, 3), (700, 37, 60), (900, 300, 9), (1100, 1000, 4)])
def test_a_fit_has_the_pooled_covariance(n_rows, width, n_classes):
    X, y = blobs(n_rows, width, n_classes)
    weights = np.random.default_rng(0).uniform(0, 2, n_rows) * (np.arange(n_rows) % 50 > 0)
    model = plain().partial_fit(X + 1e6, y, sample_weight=weights)
    assert_allclose(model.covariance_, within_classes(X, y, weights), atol=1e-8)


@pytest.mark.parametrize("width", [5, 130])
@pytest.mark.parametrize("step", [1, 40, 200])
def test_streaming_merging_and_forgetting_keep_it(width, step):
    """At 130 features the small batches are of low rank. The rows are sorted, so that classes come and go."""
    X, y = blobs(600, width, 6)
    X, y, weights = X[np.argsort(y)], np.sort(y), np.linspace(0.5, 2, 600)
    model = plain()
    for start in range(0, 400, step):
        rows = slice(start, start + step)
        model.partial_fit(X[rows], y[rows], sample_weight=weights[rows])
    model = pickle.loads(pickle.dumps(model.merge(plain().partial_fit(X[400:], y[400:], sample_weight=weights[400:]))))
    assert_allclose(model.covariance_, within_classes(X, y, weights), atol=1e-10)
    for start in range(0, 200, step):
        rows = slice(start, start + step)
        model.forget(X[rows], y[rows], weights[rows])
    assert_allclose(model.covariance_, within_classes(X[200:], y[200:], weights[200:]), atol=1e-10)


@pytest.mark.parametrize("params", [{}, {"priors": "uniform"}, {"shrinkage": 0.1}])
@pytest.mark.parametrize("step", [100, 600])
def test_the_size_does_not_follow_classes_times_features_squared(params, step):
    (X, y), model = blobs(600, 130, 50), LDA(**params)
    for start in range(0, 600, step):
        model.partial_fit(X[start : start + step], y[start : start + step])
    assert len(pickle.dumps(model)) < 8 * (130**2 + 5 * 50 * 130)


def test_a_thousand_classes_of_768_features():
    rng, y = np.random.default_rng(0), np.arange(3000) % 1000
    X = rng.normal(size=(1000, 768))[y] + rng.normal(size=(3000, 768))
    assert LDA().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.99


@pytest.mark.parametrize("width", [5, 130])
def test_stated_priors_weight_the_classes_covariances_in_a_stream(width):
    X, y = blobs(300, width, 2)
    X *= 1 + y[:, None]
    model = LDA(priors=[0.9, 0.1], store_covariance=True)
    for start in range(0, 300, 50):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[start : start + 50], y[start : start + 50])))
    first, second = (np.cov(X[y == k], rowvar=False, ddof=0) for k in range(2))
    assert_allclose(model.covariance_, 0.9 * first + 0.1 * second, atol=1e-10)


def test_parameters_that_need_what_was_not_kept_are_refused():
    X, y = blobs(100, 3, 2)
    model = LDA(shrinkage=0.1).fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="only the pooled one. Refit"):
        model.set_params(priors=[0.9, 0.1]).partial_fit(X, y)
    assert_allclose(model.predict_proba(X), before)
