"""A window over ordinary rows is never refused, and ends as the model of the rows that are in it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cgnb

WINDOW = 40
MODELS = {
    "gaussian": cgnb.GaussianNB,
    "mixed": cgnb.MixedNB,
    "linear": cgnb.LinearDiscriminantAnalysis,
    "quadratic": lambda: cgnb.QuadraticDiscriminantAnalysis(reg_param=0.01),
    "multinomial": cgnb.MultinomialNB,
}


def stream():
    """Return rows whose classes come in runs, so that each dwindles to two rows that nearly agree, and then goes."""
    rng, n = np.random.default_rng(0), 400
    y = np.repeat([0, 1, 2, 0, 3, 1, 2, 0, 1, 3], [20, 60, 20, 20, 20, 20, 100, 100, 20, 20])
    X = rng.normal(5, 1, (n, 4)) + y[:, None]
    ends = np.flatnonzero(np.diff(y))
    X[ends, :2] = X[ends - 1, :2] + 1e-6 * rng.normal(size=(len(ends), 2))
    X[:, 2] = np.e / 7 + (np.arange(n) % 70 == 0)  # This is a scaled flag, which is often constant in the window.
    X[:, 3] *= 1e5 * (y == 1)
    return X, y


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("first", "step"), [(1, 1), (WINDOW, 1), (2, 2)])
def test_a_window_in_which_classes_come_and_go(name, weighted, first, step):
    (X, y), make = stream(), MODELS[name]
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y)) ** weighted
    model = make().partial_fit(X[:first], y[:first], sample_weight=weights[:first])
    for start in range(first, len(y), step):
        new, old = slice(start, start + step), slice(start - WINDOW, start - WINDOW + step)
        model.partial_fit(X[new], y[new], sample_weight=weights[new])
        if start >= WINDOW:
            model.forget(X[old], y[old], weights[old])
    expected = make().fit(X[-WINDOW:], y[-WINDOW:], weights[-WINDOW:])
    assert_allclose(model.predict_proba(X[-WINDOW:]), expected.predict_proba(X[-WINDOW:]), atol=1e-6)


@pytest.mark.parametrize("name", ["gaussian", "linear"])
@pytest.mark.parametrize("step", [1, 20])
@pytest.mark.parametrize("base", [0, 0.1 + 0.2])
def test_a_window_over_bursts_between_which_a_column_is_constant(name, step, base):
    rng, n, make = np.random.default_rng(2), 1200, MODELS[name]
    y = rng.integers(0, 4, n)
    X = np.c_[rng.normal(y), base + (np.arange(n) // 120 % 2) * rng.lognormal(0, 2, n)]
    weights, model = rng.uniform(0.1, 3, n), make()
    for start in range(0, 1080, step):
        new, old = slice(start, start + step), slice(start - 60, start - 60 + step)
        model.partial_fit(X[new], y[new], range(4), weights[new])
        if start >= 60:
            model.forget(X[old], y[old], weights[old])
    last = slice(1020, 1080)
    assert_allclose(model.predict_proba(X), make().fit(X[last], y[last], weights[last]).predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("make", [cgnb.LinearDiscriminantAnalysis, cgnb.QuadraticDiscriminantAnalysis])
def test_a_large_amount_among_small_ones_leaves_a_covariance_right(make):
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    X = rng.normal(size=(40, 3)) + y[:, None]
    model = make(store_covariance=True).fit(X, y).learn_one([1e6, 0, 0], 1).forget_one([1e6, 0, 0], 1)
    assert_allclose(model.covariance_, make(store_covariance=True).fit(X, y).covariance_, atol=1e-8)


@pytest.mark.parametrize("option", ["correlations", "mixtures"])
@pytest.mark.parametrize("step", [1, 10])
def test_a_window_with_terms_over_several_columns(option, step):
    X, y = stream()
    model = cgnb.WeightedNB(**{option: True}).partial_fit(X[:WINDOW], y[:WINDOW])
    for start in range(WINDOW, 200, step):
        new, old = slice(start, start + step), slice(start - WINDOW, start - WINDOW + step)
        model.partial_fit(X[new], y[new]).forget(X[old], y[old])
    last = slice(200 - WINDOW, 200)
    assert (
        np.mean(model.predict(X[last]) == cgnb.WeightedNB(**{option: True}).fit(X[last], y[last]).predict(X[last]))
        > 0.9
    )
