"""The best few of many classes."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs

import cgnb


@pytest.mark.parametrize(("n_classes", "k"), [(1, 1), (2, 2), (9, 4), (70, 5), (70, 70), (301, 40)])
@pytest.mark.parametrize("n_rows", [1, 5, 67, 200])
def test_ties_underflow_and_far_rows(n_classes, k, n_rows):
    random = np.random.default_rng(k)
    means, priors = random.integers(0, 4, (n_classes, 3)), np.where(np.arange(n_classes) % 5 == 1, 0, 1)
    model = cgnb.GaussianNB.from_parameters(means, np.ones(means.shape), priors / priors.sum())
    X = random.normal(2, 1, (n_rows, 3)) * random.choice([1, 1, 1e3, 1e7], (n_rows, 1))
    order = np.argsort(-model.predict_log_proba(X), kind="stable")[:, :k]
    labels, proba = model.predict_top(X, k)
    assert_array_equal(labels, order)
    assert_allclose(proba, np.take_along_axis(model.predict_proba(X), order, 1), rtol=1e-12)
    assert model.predict_top_one(X[-1], k) == list(zip(labels[-1], proba[-1], strict=True))


def test_streams_sparse_rows_and_a_model_that_is_learning():
    X, y = blobs(300, 4, 6)
    X = np.abs(X) * (X > 0)
    model = cgnb.MultinomialNB().fit(X, np.array(list("abcdef"), object)[y])
    labels, proba = model.predict_top(X, 3)
    for form in iter(np.array_split(X, 7)), pytest.importorskip("scipy.sparse").csr_array(X):
        other = model.predict_top(form, 3)
        assert_array_equal(other[0], labels)
        assert_allclose(other[1], proba)
    top = model.learn_one(X[0], "a").predict_top_one(X[1], 6)
    assert dict(top) == pytest.approx(model.predict_proba_one(X[1]))
    assert top == sorted(top, key=lambda pair: -pair[1])


@pytest.mark.parametrize("k", [0, -1, 1.0, True, "2", None, 4])
def test_a_bad_k_is_named(k):
    X, y = blobs()
    model = cgnb.GaussianNB().fit(X, y)
    for call in lambda: model.predict_top(X, k), lambda: model.predict_top_one(X[0], k):
        with pytest.raises(ValueError, match="^k "):
            call()


def test_no_array_of_rows_by_classes_is_made():
    X, _ = blobs(20_000, 2)
    model = cgnb.GaussianNB.from_parameters(X[:500], np.ones((500, 2))).set_params(n_jobs=1)
    tracemalloc.start()
    model.predict_top(X, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 500 / 2
