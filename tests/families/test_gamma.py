"""The kind "gamma", against SciPy and exact arithmetic."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import softmax

import cgnb

RNG = np.random.default_rng(0)
Y = np.arange(400) % 2


def fit(x, y=Y, weights=None, **params):
    return cgnb.MixedNB(kinds={0: "gamma"}, **params).fit(np.c_[x], y, weights)


@pytest.mark.parametrize(("shape", "scale"), [(0.05, 1), (0.7, 1e-40), (3, 1e60), (500, 2), (4e4, 1)])
def test_it_is_scipys_maximum_likelihood(shape, scale):
    gamma = pytest.importorskip("scipy.stats").gamma
    x, weights = RNG.gamma(shape * (1 + 0.1 * Y)) * scale, RNG.integers(0, 4, 400)
    fits = [gamma.fit(np.repeat(x, weights * (k == Y)), floc=0) for k in (0, 1)]
    joint = np.transpose([gamma.logpdf(x, *fitted) for fitted in fits]) + np.log(
        np.bincount(Y, weights) / weights.sum()
    )
    model = fit(x, Y, weights, var_smoothing=0)
    assert_allclose(model.predict_joint_log_proba(np.c_[x]), joint, rtol=1e-7, atol=1e-7)
    assert_allclose(model.predict_proba(np.c_[x]), softmax(joint), atol=1e-7)
    assert model.n_parameters_ == 5


def test_timestamps_keep_their_digits():
    x = 1.7e9 + RNG.normal(300 * Y, 200 + 100 * Y)
    with localcontext(prec=60):
        joint = []
        for k in 0, 1:
            values = [Decimal(value) for value in x[k == Y]]
            mean = sum(values) / 200
            shape = 1 / (2 * (mean.ln() - sum(value.ln() for value in values) / 200))  # exact to 1 part in 1e13
            ratios = [Decimal(value) / mean for value in x[:20]]
            joint.append([float(shape * (ratio.ln() - ratio + 1) + shape.ln() / 2) for ratio in ratios])
    assert_allclose(fit(x, var_smoothing=0).predict_proba(np.c_[x[:20]]), softmax(np.transpose(joint)), atol=1e-7)


def test_missing_values_constants_and_a_class_that_never_saw_it():
    x = np.random.default_rng(0).gamma(2 + Y)
    assert_allclose(fit(x).predict_proba([[None]]), [[0.5, 0.5]])
    for column in np.where(Y, np.nan, x), np.full(400, 3.0), np.full(400, np.nan):
        assert_allclose(fit(column).predict_proba([[1.0], [3.0]]), 0.5, atol=1e-9)
    stuck = fit(np.where(Y, 3.0, x)).predict_proba([[3.0], [3.1], [0.3]])[:, 1]
    assert 0.65 < stuck[0] < 0.9, "it votes, and does not rule out the other class, whose rows could often be 3"
    assert stuck[1] == pytest.approx(stuck[0], abs=0.02)
    assert stuck[2] < 0.01
    with pytest.raises(ValueError, match="variance is 0 in class 1, column 0"):
        fit(np.where(Y, 3.0, x), var_smoothing=0)


@pytest.mark.parametrize("kind", ["gamma", "lognormal", "boxcox"])
@pytest.mark.parametrize("stray", [0, 1e-6, 0.01, 1])
def test_one_more_row_does_not_switch_the_guard_off(kind, stray):
    rng, y = np.random.default_rng(0), np.arange(2000) % 2
    X = np.c_[3 + (y == 0) * (rng.random(2000) < 0.05) * rng.uniform(1, 50, 2000), rng.normal(10 + 2.5 * y)]
    X[1, 0] += stray
    assert cgnb.MixedNB(kinds={0: kind, 1: kind}).fit(X, y).score(X, y) > 0.85


def test_two_rows_of_each_class_are_no_worse_than_one():
    rng, y, kinds = np.random.default_rng(0), np.arange(1000) % 20, dict.fromkeys(range(10), "gamma")
    X = rng.normal(30, 3, (20, 10))[y] + rng.normal(size=(1000, 10))
    model = cgnb.MixedNB(kinds=kinds).fit(X[:39], y[:39]).learn_one(X[39], y[39])
    by_rows = [list(model.predict_proba_one(row).values()) for row in X[40:60]]
    assert_allclose(by_rows, model.predict_proba(X[40:60]), atol=1e-9)
    assert model.score(X[40:], y[40:]) > 0.95


@pytest.mark.parametrize("value", [0, -1, np.inf])
def test_it_needs_positive_numbers(value):
    model = fit([1.0, 2, 3, 5], Y[:4])
    for call in model.predict, lambda X: model.predict_one(X[0]), lambda X: model.partial_fit(X, [0]):
        with pytest.raises(ValueError, match="row 0, column 0, but a gamma column needs finite numbers above 0"):
            call([[value]])
