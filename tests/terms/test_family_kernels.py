"""The other models' compiled loops against plain NumPy, on sizes around every vector, panel, tile and block edge."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import log_softmax, softmax, twin_fit, twin_joint
from support import blobs, with_missing

import cgnb

SHAPES = (
    [(n, 5, 6) for n in (1, 4, 5, 63, 64, 65, 129)]
    + [(70, d, 5) for d in (1, 3, 4, 7, 8, 9, 31, 32, 33, 65, 1025)]
    + [(70, 7, k) for k in (1, 2, 3, 4, 7, 8, 9, 17)]
    + [(16385, 4, 3)]
)
shapes = pytest.mark.parametrize(("n", "d", "k"), SHAPES)


def counts(n, d, k):
    X, y = blobs(max(n, 3 * k), d, k)
    return np.floor(np.abs(2 * X)), y, np.random.default_rng(0).integers(1, 5, len(y)) / 4


def check(model, X, joint):
    assert_allclose(model.predict_joint_log_proba(X), joint, rtol=1e-12, atol=1e-12)
    for form in X, np.asfortranarray(X):
        assert_allclose(model.predict_log_proba(form), log_softmax(joint), rtol=1e-10, atol=1e-9)
        assert_array_equal(model.predict(form), model.predict_log_proba(form).argmax(axis=1))


@shapes
def test_multinomial(n, d, k):
    X, y, w = counts(n, d, k)
    model, sums = cgnb.MultinomialNB().fit(X.astype("u1"), y, w), (np.eye(k)[y].T * w) @ X
    assert_array_equal(model.feature_count_, sums)
    check(model, X[:n], X[:n] @ np.log((sums + 1).T / (sums + 1).sum(axis=1)) + np.log(np.bincount(y, w) / w.sum()))
    assert_array_equal(model.predict_proba(X[:1]), model.predict_proba(X)[:1])


@shapes
def test_bernoulli(n, d, k):
    X, y, w = counts(n, d, k)
    model, on = cgnb.BernoulliNB(binarize=1).fit(np.asfortranarray(X), y, w), X > 1
    p = (((np.eye(k)[y].T * w) @ on).T + 1) / (np.bincount(y, w) + 2)
    check(model, X[:n], on[:n] @ np.log(p) + ~on[:n] @ np.log1p(-p) + np.log(np.bincount(y, w) / w.sum()))


@shapes
def test_categorical(n, d, k):
    X, y, w = counts(n, d, k)
    joint = np.log(np.bincount(y, w) / w.sum())
    for codes in X.T.astype(int):
        table = np.eye(codes.max() + 1)[codes].T @ (np.eye(k)[y] * w[:, None]) + 1
        joint = joint + np.log(table / table.sum(axis=0))[codes[:n]]
    check(cgnb.CategoricalNB().fit(X, y, w), X[:n], joint)


@pytest.mark.parametrize(("n", "d", "k"), [shape for shape in SHAPES if shape[1] < 100])
def test_linear_discriminants(n, d, k):
    X, y = blobs(200, d, k)
    means, queries = twin_fit(X, y)[0], blobs(n, d, k, seed=1)[0]
    covariance = (X - means[y]).T @ (X - means[y]) / 200
    squares = [((queries - m) @ np.linalg.inv(covariance) * (queries - m)).sum(axis=1) for m in means]
    joint = np.log(np.bincount(y) / 200) - (np.transpose(squares) + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2
    check(cgnb.LinearDiscriminantAnalysis().fit(X, y), queries, joint)


@pytest.mark.parametrize(("d", "k"), [(1, 2), (7, 3), (8, 5), (9, 9), (17, 1)])
def test_kernel_densities(d, k):
    X, y = blobs(1500, d, k)
    model = cgnb.KernelNB(bandwidth=cgnb.KernelNB().fit(X, y).bandwidth_).fit(X, y)
    queries, h, sizes = X[:70], model.bandwidth_, np.bincount(y)
    bumps = np.exp(-(((queries[:, None] - X) / h) ** 2) / 2) / (h * np.sqrt(2 * np.pi))
    densities = (bumps.swapaxes(1, 2) @ np.eye(k)[y] + bumps.mean(axis=1)[:, :, None]) / (sizes + 1)
    error = model.predict_joint_log_proba(queries) - np.log(densities).sum(axis=1) - np.log(sizes / 1500)
    assert np.median(np.abs(error)) < 0.01 * d
    assert (
        np.quantile(np.abs(error), 0.95) < 0.15 * d**0.5
    )  # the rest lie in the tails, where five rows make a wide bin


@pytest.mark.parametrize(("d", "k"), [(1, 2), (7, 3), (33, 9), (70, 17)])
def test_knots_are_found_however_they_are_spaced(d, k):
    X, y = blobs(1200, d, k)
    X[:, ::2], X[:, 1::3] = np.sinh(4 * X[:, ::2]), X[:, 1::3].round()
    model = cgnb.KernelNB(missing="ignore").fit(X[:1000], y[:1000])
    [term], queries = model._finish_model().terms, X[900:] * 1.1
    queries[::97, -1] = np.nan
    scores = np.log(model.class_prior_) + sum(
        np.nan_to_num([np.interp(x - origin, knots, logs) for logs in table.T]).T
        for x, origin, knots, table in zip(queries.T, term.origins, term.knots, term.tables, strict=True)
    )
    assert_allclose(model.predict_proba(queries), softmax(scores), atol=1e-11)


@pytest.mark.parametrize(("d", "k"), [(1, 2), (5, 1), (33, 3), (7, 17)])
def test_the_screen_of_knots_gives_the_labels_of_float64(d, k):
    X, y = blobs(600, d, k)
    weights = np.r_[np.ones(600), 1 + 1e-7 * np.cos(np.arange(600))]  # each class gets a twin that nearly ties
    queries = np.repeat(with_missing(X, 0.01), 4 * k, axis=0) * np.linspace(0.5, 2, 2400 * k)[:, None]
    plain = cgnb.KernelNB(missing="ignore").fit(X, y)
    for model in plain, cgnb.KernelNB(missing="ignore").fit(np.r_[X, X], np.r_[y, y + k], weights):
        assert np.array_equal(model.predict(queries), model.predict_log_proba(queries).argmax(axis=1))
    queries[777, -1] = np.inf
    with pytest.raises(ValueError, match="row 777"):
        plain.predict(queries)


@pytest.mark.parametrize(("n", "k"), [(10, 2), (130, 5), (262, 9)])
def test_held_out_losses_at_every_temperature(n, k):
    X, y = blobs(3 * k + n, 5, k)
    weights, held_out = np.random.default_rng(0).random(len(y)), np.arange(n)
    train = np.concatenate([np.flatnonzero(y == c)[-3:] for c in range(k)])
    results = cgnb.GaussianNBCV([(train, held_out)]).fit(X, y, weights).cv_results_
    temperatures = 1024 / np.sqrt(2) ** np.arange(28)
    for c in 0, 19, 57, 99:
        model = cgnb.GaussianNB(**results["params"][c]).fit(X[train], y[train], weights[train])
        joint = twin_joint(model.theta_, model.var_, model.class_prior_, X[:n])
        log_priors = np.log(model.class_prior_)
        proba = [softmax((joint - log_priors) / t + log_priors)[held_out, y[:n]].clip(2**-52) for t in temperatures]
        losses = np.average(-np.log(proba), 1, weights[:n])
        assert results["mean_test_score"][c] == pytest.approx(-losses.min(), rel=1e-9)
        assert results["temperature"][c] == pytest.approx(temperatures[losses.argmin()])
