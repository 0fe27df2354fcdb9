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


def shuffled(X):
    """Return X as a CSR matrix whose rows hold their entries in random order, as TfidfVectorizer's do."""
    tidy = sparse.csr_array(X)
    rows = np.repeat(np.arange(len(X)), np.diff(tidy.indptr))
    order = np.lexsort((np.random.default_rng(0).random(tidy.nnz), rows))
    return sparse.csr_array((tidy.data[order], tidy.indices[order], tidy.indptr), X.shape)


@models
@pytest.mark.parametrize("k", [2, 3, 5, 37, 130])
def test_large_classes_are_summed_in_pieces_with_the_same_bits_at_any_thread_count(make, k):
    X, y = thin(12_000, 150, k)
    y[2000:] = 0
    X[:100] += 1  # These rows are too long to be read in whole runs.
    X /= 3
    form, weights = shuffled(X), np.random.default_rng(0).integers(0, 3, len(y)) / 3
    check(make, X, y, form, weights)
    single = make(n_jobs=1).fit(form, y, weights).predict_proba(form)
    for n_jobs in 2, 5:
        assert_array_equal(make(n_jobs=n_jobs).fit(form, y, weights).predict_proba(form), single)
    assert_array_equal(make().fit(form, y, weights).predict_proba(form[[7000]]), single[[7000]])


@models
@pytest.mark.parametrize(("dtype", "k"), [("f8", 2), ("f8", 9), ("f4", 2), ("i8", 3)])
def test_rows_of_any_length_lie_together(make, dtype, k):
    rng = np.random.default_rng(0)
    lengths = rng.choice([0, 1, 31, 32, 33, 1024, 2047, 2048, 2049, 2100], 200)
    X = rng.integers(1, 4, (200, 2100)) * (rng.permuted(np.tile(np.arange(2100), (200, 1)), axis=1) < lengths[:, None])
    check(make, X, np.arange(200) % k, shuffled(X.astype(dtype)), rng.integers(0, 3, 200) / 3)


@models
@pytest.mark.parametrize("entry", [0, 3, 150_001, -1])
def test_one_duplicate_in_a_large_matrix_counts_as_the_sum(make, entry):
    X, y = thin(8000, 150)
    X[:, :5] += 1
    form = shuffled(X)
    row = np.searchsorted(form.indptr, entry % form.nnz, "right") - 1
    first, last = form.indptr[row], form.indptr[row + 1] - 1
    form.indices[entry] = form.indices[first if entry % form.nnz == last else last]
    check(make, form.toarray(), y, form)


@models
@pytest.mark.parametrize("values", [[3.0, -1.0], [True, True], np.uint8([200, 100])])
def test_duplicates_mean_what_they_do_in_scipy(make, values):
    form = sparse.csr_array((np.tile(values, 4), np.repeat([0, 1, 0, 2], 2), [0, 2, 4, 6, 8]), (4, 50))
    check(make, form.toarray(), [0, 1, 1, 0], form)


@models
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("index", [-1, 150, 2**31 - 1])
def test_a_bad_index_in_an_unsorted_matrix_is_refused(make, dtype, index):
    X, y = thin(300, 150)
    model, form = make().fit(X, y), shuffled(X)
    form.indices, form.indptr = form.indices.astype(dtype), form.indptr.astype(dtype)
    form.indices[1000] = index
    for call in model.predict, lambda X: model.fit(X, y):
        with pytest.raises(ValueError, match="ind(ex|ices)"):
            call(form)


@pytest.mark.parametrize("stored", [1, 0.999, 0.5])
def test_a_timestamp_column(stored):
    X, y = thin(2000)
    rng = np.random.default_rng(0)
    X[:, 7] = (1.7e9 + 30 * y + rng.normal(0, 20, len(y))) * (rng.random(len(y)) < stored)
    for smoothing in "max", "feature":
        check(lambda smoothing=smoothing: cgnb.GaussianNB(smoothing=smoothing), X, y, shuffled(X))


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
@pytest.mark.parametrize("entry", [0, 100_000, -1])
def test_bad_entries_of_a_large_matrix_are_refused(make, entry):
    X, y = thin(8000, 150)
    form = shuffled(X)
    form.data[entry] = np.inf
    row = np.searchsorted(form.indptr, entry % form.nnz, "right") - 1
    with pytest.raises(ValueError, match=f"infinity.*row {row}, column {form.indices[entry]}"):
        make().fit(form, y)
    form.data[entry], form.indices[entry] = 1, 150
    with pytest.raises(ValueError, match="ind(ex|ices)"):
        make().fit(form, y)


@models
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_one_row_may_have_its_label_and_weight_in_series(make, library):
    series, (X, y) = pytest.importorskip(library).Series, thin()
    form, labels, weights = sparse.csr_array(X), y.astype(str).tolist(), np.linspace(1, 2, len(y))
    model = make().fit(form[3:], labels[3:], weights[3:])
    for i in range(3):
        model.partial_fit(form[[i]], series(labels[i : i + 1]), sample_weight=series(weights[i : i + 1]))
    with pytest.raises(ValueError, match="missing value"):
        model.partial_fit(form[[0]], series([None, "0"])[:1])
    assert_allclose(model.predict_proba(form), make().fit(form, labels, weights).predict_proba(form), atol=1e-9)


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
