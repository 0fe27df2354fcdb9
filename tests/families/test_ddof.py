"""Bessel's correction never more than doubles a variance, however little a class's rows weigh."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cgnb

LDA, QDA = cgnb.LinearDiscriminantAnalysis, cgnb.QuadraticDiscriminantAnalysis
MODELS = {
    "gaussian": lambda **more: cgnb.GaussianNB(ddof=1, var_smoothing=1e-12, **more),
    "pooled": lambda **more: cgnb.GaussianNB(ddof=1, var_smoothing=1e-12, pooling=1, **more),
    "mixed": lambda **more: cgnb.MixedNB(ddof=1, var_smoothing=1e-12, **more),
    "linear": lambda **more: LDA(ddof=1, shrinkage=None, **more),
    "quadratic": lambda **more: QDA(ddof=1, reg_param=1e-12, **more),
}
QUERIES = np.linspace(-2, 6, 9)[:, None]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("weight", [0.5, 0.500001, 0.51, 0.75, 1])
def test_two_light_rows_have_the_sample_variance_of_two_rows(name, weight):
    X, y = np.array([[0.0], [2], [1], [5]]), [0, 0, 1, 1]
    variances = np.array([5, 5] if name in ("pooled", "linear") else [2, 8])
    densities = np.exp(-((QUERIES - [1, 3]) ** 2) / variances / 2) / np.sqrt(variances)
    expected = densities / densities.sum(axis=1, keepdims=True)
    assert_allclose(MODELS[name]().fit(X, y, [weight] * 4).predict_proba(QUERIES), expected, 1e-8)
    stream = MODELS[name]()
    for row, label in zip(X, y, strict=True):
        stream.learn_one(row, label, weight)
    assert_allclose([list(stream.predict_proba_one(row).values()) for row in QUERIES], expected, 1e-8)


def test_a_class_of_one_row_adds_no_degree_of_freedom():
    X, y = [[0], [2], [7], [9]], [0, 0, 1, 2]
    assert_allclose(MODELS["pooled"]().fit(X, y).var_, 2)
    assert_allclose(MODELS["linear"](store_covariance=True).fit(X, y).covariance_, 2)


def test_a_class_keeps_its_spread_as_it_fades():
    model = MODELS["gaussian"](half_life=10).fit([[0], [2], [1], [4], [6]], [0, 0, 0, 1, 1])
    plain = cgnb.GaussianNB(var_smoothing=1e-12, half_life=10).fit([[0], [2], [1], [4], [6]], [0, 0, 0, 1, 1])
    for i in range(60):
        corrected, uncorrected = (each.learn_one([4 + i % 3], 1).var_[0, 0] for each in (model, plain))
        assert 1 < corrected / uncorrected < 2 + 1e-9
    assert_allclose(corrected, 2 * uncorrected)
