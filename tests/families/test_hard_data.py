"""Seeded properties on data that breaks the usual shortcuts, against exact arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import exact_fit, exact_proba, twin_fit
from support import assert_same_gaussians, blobs, with_missing

from cgnb import GaussianNB

KINDS = {
    "plain": lambda X: X,
    "seconds": lambda X: 1.7e9 + 3 * X,
    "milliseconds": lambda X: 1.7e9 + 1e-3 * X,
    "a few steps apart": lambda X: 1.7e18 + 1024 * X,
    "huge": lambda X: 1e150 * X,
    "tiny": lambda X: 1e-150 * X,
    "mixed scales": lambda X: X * [1e-8, 1, 1e9],
    "wild first row": lambda X: np.vstack([np.full(3, 1e13), X[1:]]),
    "counts": lambda X: np.round(X),
}


def assert_exact(model, X, y, weights=None, **params):
    means, variances, priors = exact_fit(X, y, weights, **params)
    assert (np.abs(model.theta_ - means) <= np.spacing(np.abs(means)) + 1e-14 * np.sqrt(variances)).all()
    assert_allclose(model.var_, variances, rtol=1e-12)
    assert_allclose(model.class_prior_, priors, rtol=1e-13)
    expected = exact_proba(model.theta_, model.var_, priors, X[:8])
    assert_allclose(model.predict_proba(X[:8]), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(8))
def test_fit_and_any_split_equal_exact_arithmetic(kind, seed):
    rng = np.random.default_rng(seed)
    X, y = blobs(45, 3, 3, seed)
    X = with_missing(KINDS[kind](X), 0.2 * (seed == 7))
    weights = rng.integers(0, 5, 45).astype(float) if seed % 2 else None
    params = {
        "smoothing": ["max", "feature", "absolute", "floor"][seed % 4],
        "var_smoothing": [1e-9, rng.uniform(0.1, 1, 3)][seed // 4],
        "pooling": rng.choice([0, 0.3, 1]),
        "ddof": rng.integers(2),
    }
    options = {**params, "missing": "ignore" if seed == 7 else "raise"}
    assert_exact(GaussianNB(**options).fit(X, y, weights), X, y, weights, **params)
    stream = GaussianNB(**options)
    for rows in np.split(np.arange(45), np.unique(rng.integers(1, 45, 2**seed))):
        stream.partial_fit(X[rows], y[rows], sample_weight=None if weights is None else weights[rows])
    assert_exact(stream, X, y, weights, **params)


@pytest.mark.parametrize("size", [1e-320, 1e-300, 1e-9, 1e160, 1e300])
def test_the_size_of_the_weights_does_not_matter(size):
    X, y = blobs(40, 3)
    X *= 1e-20 if size < 1 else 1e20
    weights = np.arange(1, 41) * size
    model = GaussianNB().partial_fit(X[:9], y[:9], None, weights[:9]).partial_fit(X[9:], y[9:], None, weights[9:])
    assert_exact(model, X, y, weights)


@pytest.mark.parametrize(("outlier", "weight"), [(1e9, 1e-30), (1e100, 1e-250), (3, 1e18), (1e6, 1e-12)])
def test_a_first_row_of_extreme_weight(outlier, weight):
    X, y = blobs(60, 2, 2)
    weights = np.ones(60)
    X[0], weights[0] = outlier, weight
    assert_exact(GaussianNB(var_smoothing=0).fit(X, y, weights), X, y, weights, var_smoothing=0)


def test_rows_of_weight_zero_leave_no_trace():
    X, y = blobs()
    weighted = GaussianNB().fit(np.vstack([np.full(5, 1e300), X]), np.r_[0, y], np.r_[0, np.ones(200)])
    assert_same_gaussians(weighted, GaussianNB().fit(X, y))


def test_a_class_without_weight_has_probability_zero_whatever_its_prior():
    X, y = blobs()
    model = GaussianNB(priors=[0.8, 0.1, 0.1]).fit(X, y, y > 0)
    others = GaussianNB(priors=[0.5, 0.5]).fit(X[y > 0], y[y > 0])
    assert_allclose(model.predict_proba(X), np.c_[np.zeros(200), others.predict_proba(X)], rtol=1e-12)
    assert 0 not in model.predict(np.zeros((600, 5)))


def test_a_long_stream_of_timestamps_keeps_moving_its_mean():
    X = 1.7e9 + np.random.default_rng(0).normal(0, 1e-5, (3000, 1)) + np.linspace(0, 1e-4, 3000)[:, None]
    model = GaussianNB()
    for row in X:
        model.partial_fit(row[None], [0])
    assert_exact(model, X, np.zeros(3000))


@pytest.mark.parametrize("value", [0.1, 1.7e9 + 0.1, -1e300])
def test_a_constant_column_is_exact_and_changes_nothing(value):
    X, y = blobs(40_000, 2)
    weights = np.random.default_rng(0).random(40_000)
    model = GaussianNB(smoothing="feature").fit(np.c_[X, np.full(40_000, value)], y, weights)
    assert (model.theta_[:, 2] == value).all()
    assert not model.var_[:, 2].any()
    without, moved = GaussianNB(smoothing="feature").fit(X, y, weights), np.c_[X[:50], np.full(50, 1e308)]
    assert_allclose(model.predict_proba(moved), without.predict_proba(X[:50]), rtol=1e-10)
    assert_allclose(model.predict_joint_log_proba(moved), without.predict_joint_log_proba(X[:50]), rtol=1e-10)


def test_with_no_feature_left_the_posterior_is_the_prior():
    assert_allclose(GaussianNB().fit(np.ones((4, 2)), [0, 1, 1, 1]).predict_proba([[1, 7]]), [[0.25, 0.75]])


@pytest.mark.parametrize("far", [1e4, 1e9, 1e17, 1e100, 1e200, -1.7e308])
def test_a_sentinel_value_does_not_absorb_the_other_features(far):
    X, y = blobs(60, 3)
    X[:, 0] = y == 2  # classes 0 and 1 are alike in it
    query = np.c_[np.full(6, -abs(far)), X[:6, 1:]]
    for model in GaussianNB().fit(X, y), GaussianNB(pooling=1).fit(X[:, ::-1], y):
        expected = exact_proba(model.theta_, model.var_, model.class_prior_, query)
        assert_allclose(model.predict_proba(query), expected, rtol=0, atol=1e-9)
        assert not np.isnan(model.predict_joint_log_proba(query)).any()


def test_overflow_in_both_directions_is_refused():
    model = GaussianNB.from_parameters(np.zeros((2, 2)), [[1, 2], [2, 1]])
    with pytest.raises(ValueError, match="too large at row 1"):
        model.predict([[0, 0], [1e200, 2e200]])


@pytest.mark.parametrize(("scale", "message"), [(1e160, "column 1.*overflows"), (1e-160, "column 1.*too small")])
def test_variances_beyond_float64_are_refused(scale, message):
    X, y = blobs(30, 2)
    with pytest.raises(ValueError, match=message):
        GaussianNB(smoothing="feature").fit(X * [1, scale], y)


def test_weights_beyond_float64_are_refused():
    for y in [0, 0, 0, 0], [0, 1, 2, 3]:
        with pytest.raises(ValueError, match="weights add up"):
            GaussianNB().fit([[1], [2], [3], [4]], y, [1e308] * 4)


def test_zero_variance_stops_fit_at_once_and_a_stream_only_at_prediction():
    X, y, message = [[1, 1], [2, 1], [3, 2], [4, 3]], ["a", "a", "b", "b"], "variance is 0 in class 'a', column 1"
    with pytest.raises(ValueError, match=message):
        GaussianNB(var_smoothing=0).fit(X, y)
    stream = GaussianNB(var_smoothing=0).partial_fit(X, y)
    with pytest.raises(ValueError, match=message):
        stream.predict(X)
    assert_array_equal(stream.partial_fit([[0, 0]], ["a"]).predict(X), y)


@pytest.mark.large
@pytest.mark.parametrize("arrangement", ["random", "sorted", "wild first row"])
def test_a_million_float32_rows_far_from_zero(arrangement):
    rng = np.random.default_rng(0)
    X, y = rng.normal(1000, 1, (10**6, 3)).astype(np.float32), rng.integers(2, size=10**6)
    if arrangement == "sorted":
        y.sort()
    if arrangement == "wild first row":
        X[0] = 1e12
    model = GaussianNB(var_smoothing=0).fit(X, y)
    for k in range(2):
        columns = np.asfortranarray(X[y == k], float)  # NumPy sums these pairwise
        assert_allclose(model.theta_[k], columns.mean(axis=0), rtol=1e-13)
        assert_allclose(model.var_[k], columns.var(axis=0), rtol=1e-12)


@pytest.mark.large
def test_more_than_2_to_the_31_cells():
    n, d = 2**21 + 64, 1024
    X, y = np.zeros((n, d), np.uint8), np.zeros(n, np.int8)  # untouched pages take no memory
    X[-64:], y[-64:] = np.random.default_rng(0).integers(100, 200, (64, d)), 1
    model = GaussianNB(var_smoothing=1, smoothing="absolute").fit(X, y)
    means, variances = twin_fit(X[-128:], y[-128:])
    assert_allclose(model.theta_, means)
    assert_allclose(model.var_, variances + 1)
    assert_array_equal(model.predict(X), y)
