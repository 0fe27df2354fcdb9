"""Sparse input gives what the same numbers give dense."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs

import cgnb

sparse = pytest.importorskip("scipy.sparse")
MODELS = [cgnb.GaussianNB, cgnb.MultinomialNB, cgnb.ComplementNB, cgnb.BernoulliNB]
models = pytest.mark.parametrize("make", MODELS)


def thin(n=300, d=40, k=3, seed=0):
    X, y = blobs(n, d, k, seed)
    return np.where(np.random.default_rng(seed).random(X.shape) < 0.15, np.ceil(np.abs(3 * X)), 0), y


def check(make, X, y, form, weights=None):
    dense, model = make().fit(X, y, weights), make().fit(form, y, weights)
    assert_array_equal(model.predict(form), dense.predict(X))
    assert_allclose(model.predict_proba(form), dense.predict_proba(X), atol=1e-9)
    assert_allclose(model.predict_joint_log_proba(form), dense.predict_joint_log_proba(X), rtol=1e-9)


@models
@pytest.mark.parametrize("k", [1, 2, 7, 8, 9, 17])
def test_any_number_of_classes(make, k):
    X, y = thin(k=k)
    check(make, X, y, sparse.csr_array(X), np.random.default_rng(0).integers(0, 3, len(y)) / 3)


@models
def test_any_format_and_dtype(make):
    X, y = thin()
    for name in "csr", "csc", "coo", "lil", "dok", "bsr":
        check(make, X, y, getattr(sparse, f"{name}_matrix")(X))
    for dtype in "f4", "i8", "u1", "g":
        check(make, X, y, sparse.csr_array(X.astype(dtype)))
    wide = sparse.csr_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    check(make, X, y, wide)


@models
@pytest.mark.parametrize("copies", [1, 2, 9])
def test_unsorted_and_repeated_entries_are_read_and_left_alone(make, copies):
    X, y = thin()
    tidy = sparse.csr_array(X[:, ::-1])
    parts = np.repeat(tidy.data, copies), np.repeat(39 - tidy.indices, copies), tidy.indptr * copies
    messy = sparse.csr_array(parts, X.shape, copy=True)
    check(make, X * copies, y, messy)
    assert_array_equal(messy.indices, parts[1])


@pytest.mark.parametrize("stored", [1, 0.999, 0.5])
def test_a_timestamp_column(stored):
    X, y = thin(2000)
    rng = np.random.default_rng(0)
    X[:, 7] = (1.7e9 + 30 * y + rng.normal(0, 20, len(y))) * (rng.random(len(y)) < stored)
    for smoothing in "max", "feature":
        check(lambda smoothing=smoothing: cgnb.GaussianNB(smoothing=smoothing), X, y, sparse.csr_array(X))


def test_columns_that_are_empty_in_a_class_or_everywhere():
    X, y = thin()
    X[:, 0], X[:, 1], X[y == 0, 2], X[y == 1, 3] = 0, 5, 0, 2
    check(cgnb.GaussianNB, X, y, sparse.csr_array(X))


def test_a_stored_nan_is_a_missing_value():
    X, y = thin()
    X[::7, ::3] = np.nan
    check(lambda: cgnb.GaussianNB(missing="ignore"), X, y, sparse.csr_array(X))


def test_self_tuning_and_explanations():
    X, y = thin()
    dense, model = cgnb.GaussianNBCV().fit(X, y), cgnb.GaussianNBCV().fit(sparse.csr_array(X), y)
    assert_allclose(model.cv_results_["mean_test_score"], dense.cv_results_["mean_test_score"], rtol=1e-8)
    assert_allclose(model.explain(sparse.csr_array(X)).values, dense.explain(X).values, atol=1e-10)


@models
def test_bad_entries_are_named(make):
    X, y = thin()
    model, form = make().fit(X, y), sparse.csr_array(X)
    X[12, 34] = np.nan
    form.indices[5] = 40
    for call in model.predict, lambda X: model.fit(X, y):
        with pytest.raises(ValueError, match="NaN.*row 12, column 34"):
            call(sparse.csr_array(X))
        with pytest.raises(ValueError, match="ind(ex|ices)"):
            call(form)


@models
def test_the_matrix_is_never_made_dense(make):
    n = 20_000
    X = sparse.csr_array((np.ones(n), np.arange(n), np.arange(n + 1)), (n, n))
    tracemalloc.start()
    try:
        make().fit(X, np.arange(n) % 2).predict_proba(X)
        assert tracemalloc.get_traced_memory()[1] < 500 * n
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("make", [cgnb.CategoricalNB, cgnb.KernelNB, cgnb.MixedNB, cgnb.LinearDiscriminantAnalysis])
def test_the_other_models_say_that_they_need_dense_rows(make):
    X, y = thin()
    with pytest.raises(TypeError, match="does not take sparse data"):
        make().fit(sparse.csr_array(X), y)
