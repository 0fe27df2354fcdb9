"""The scorer's sum of weighted, transformed and linked terms, against each form's formula in NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import log_softmax

from cgnb._model.scoring import JOINT, LOG_PROBA
from cgnb._runtime.dispatch import compiled
from cgnb._runtime.threads import run
from cgnb._terms.base import Context, Link
from cgnb._terms.linear import Linear
from cgnb._terms.lookup import CategoryLookup
from cgnb._terms.normal import Normal
from cgnb._terms.quadratic import Quadratic
from cgnb._terms.transforms import LOG


def predict(terms, rows, n_classes, output):
    context = Context(np.ones(n_classes), rows.shape[1], skips_missing=True, joint=output == JOINT)
    scorer = compiled.Scorer([term.compile(context) for term in terms], np.zeros(n_classes), context)
    out = scorer.allocate(len(rows), output)
    assert run(compiled.Prediction(scorer, compiled.Dense(rows), output, out, 0), 1)
    return out


def covariances(rng, n_classes, width):
    roots = rng.normal(size=(n_classes, width, width + 3))
    return roots @ roots.swapaxes(1, 2)


def log_normal(x, means, covariances):
    squares = [((x - m) @ np.linalg.inv(c) * (x - m)).sum(axis=1) for m, c in zip(means, covariances, strict=True)]
    return -(np.transpose(squares) + np.linalg.slogdet(2 * np.pi * covariances)[1]) / 2


@pytest.mark.parametrize(("n", "d", "k"), [(3, 1, 2), (65, 5, 3), (70, 33, 9), (130, 9, 17)])
def test_a_weighted_sum_of_every_form(n, d, k):
    rng = np.random.default_rng([n, d, k])
    places = rng.permutation(3 * d).reshape(3, d)
    rows = rng.lognormal(size=(n, 3 * d))
    rows[rng.random(rows.shape) < 0.1] = np.nan
    x, weights = rows[:, places][:, :, None, :], rng.random((3, d)) * (rng.random((3, d)) < 0.8)
    means, variances, slopes, intercepts = rng.lognormal(size=(4, k, d))
    tables, origins, spreads = rng.normal(size=(d, 3, k)), rng.random(d), covariances(rng, k, d)
    linked = {"origins": origins, "weight": 0.7}
    terms = [
        Normal(columns=places[0], transform=LOG, means=means, variances=variances, weight=weights[0]),
        Linear(columns=places[1], slopes=slopes, intercepts=intercepts, origins=origins, weight=weights[1]),
        CategoryLookup(columns=places[2], tables=tuple(tables), weight=weights[2]),
        Linear(columns=places[0], slopes=slopes, constants=means[:, 0].copy(), link=Link(2.0, False), **linked),
        replace(Quadratic.of_normals(places[1], means, spreads, 1e-4), link=Link(700.0, True), **linked),
    ]
    logs = np.log(x[:, 0])
    expected = np.nansum(
        (-((logs - means) ** 2 / variances + np.log(2 * np.pi * variances)) / 2 - logs) * weights[0], 2
    )
    expected += np.nansum(((x[:, 1] - origins) * slopes + intercepts) * weights[1], 2)
    for j, codes in enumerate(x[:, 2, 0].T):
        expected[codes < 3] += weights[2, j] * tables[j, codes[codes < 3].astype(int)]
    filled = np.where(np.isnan(x), origins, x)[:, :, 0]
    linear, quadratic = (filled[:, 0] - origins) @ slopes.T + means[:, 0], log_normal(filled[:, 1], means, spreads)
    expected -= 0.7 * np.minimum(linear.max(axis=1, keepdims=True) - linear, 2)
    expected -= 0.7 * 2 * np.log1p(np.minimum(quadratic.max(axis=1, keepdims=True) - quadratic, 700))
    for form in rows, np.asfortranarray(rows):
        assert_allclose(predict(terms, form, k, JOINT), expected, rtol=1e-10, atol=1e-10)
        assert_allclose(predict(terms, form, k, LOG_PROBA), log_softmax(expected), rtol=1e-10, atol=1e-9)
    assert_array_equal(predict(terms, rows[:1], k, LOG_PROBA), predict(terms, rows, k, LOG_PROBA)[:1])


@pytest.mark.parametrize(("d", "k"), [(1, 2), (3, 1), (4, 3), (7, 5), (8, 2), (9, 9), (33, 3), (70, 2)])
def test_the_quadratic_form_around_every_edge(d, k):
    rng = np.random.default_rng([d, k])
    rows, means, spreads = rng.normal(size=(101, d)), rng.normal(size=(k, d)), covariances(rng, k, d)
    terms = [Quadratic.of_normals(np.arange(d), means, spreads, 1e-4)]
    joint = predict(terms, rows, k, JOINT)
    assert_allclose(joint, log_normal(rows, means, spreads), rtol=1e-10)
    assert_array_equal(predict(terms, rows[:2], k, JOINT), joint[:2])
