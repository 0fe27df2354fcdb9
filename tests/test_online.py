"""The laws of learning and forgetting one row at a time. The oracle is one `fit` of the rows that remain."""

import copy
import io
import pickle
import sys
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import STREAMING, assert_as_one_fit, sample_for_all

import cgnb

X, Y = sample_for_all(150)
QUERIES = sample_for_all(12, seed=1)[0]
FRACTIONS = np.random.default_rng(0).uniform(0.5, 3, len(Y))
PRIORS = [0.2, 0.3, 0.5]
MODELS = {
    **STREAMING,
    "gaussian, floor": lambda: cgnb.GaussianNB(smoothing="floor", var_smoothing=np.linspace(0.1, 1, 6), priors=PRIORS),
    "multinomial, uniform": lambda: cgnb.MultinomialNB(alpha=0.1, fit_prior=False),
    "multinomial, each alpha": lambda: cgnb.MultinomialNB(alpha=np.arange(1, 7)),
    "complement, plain": cgnb.ComplementNB,
    "bernoulli, unsmoothed": lambda: cgnb.BernoulliNB(binarize=2.5, alpha=0),
    "linear, shrunk": lambda: cgnb.LinearDiscriminantAnalysis(shrinkage=0.2, priors=PRIORS, ddof=1),
    "quadratic, shrunk": lambda: cgnb.QuadraticDiscriminantAnalysis(shrinkage=0.1),
}
SPARSE = ["gaussian", "bernoulli", "multinomial", "complement"]
each = pytest.mark.parametrize("name", MODELS)


def fit(name, rows, weights=None):
    return MODELS[name]().fit(X[rows], Y[rows], None if weights is None else weights[rows])


def assert_alike(model, expected, tolerance=1e-9, other_bins=None):
    """One-row calls come first, while the learner still answers them.

    `other_bins` is for kernel columns, whose bins one-row learning redraws only at times.
    """
    answers = [
        (list(model.predict_proba_one(x).values()), model.predict_proba(x[None])[0], model.predict_one(x))
        for x in QUERIES
    ]
    by_row, by_table, labels = zip(*answers, strict=True)
    assert_allclose([by_row, by_table], [model.predict_proba(QUERIES)] * 2, rtol=tolerance, atol=1e-14)
    assert_array_equal(labels, model.predict(QUERIES))
    assert_as_one_fit(model, expected, QUERIES, tolerance, other_bins)


def reloaded(model):
    model.save(file := io.BytesIO())
    return cgnb.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("name", STREAMING)
def test_a_stream_from_nothing_equals_one_fit(name):
    model = MODELS[name]()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        for i in np.argsort(Y, kind="stable")[::-1]:
            assert model.learn_one(X[i], Y[i], FRACTIONS[i]) is model
    assert_alike(model, fit(name, slice(None), FRACTIONS), other_bins=0.012)


@each
@pytest.mark.parametrize("weights", [np.ones(len(Y)), FRACTIONS], ids=["whole", "fractions"])
def test_a_window_equals_a_fit_of_its_rows(name, weights):
    model, forms = fit(name, slice(90), weights), [np.array, list, tuple, lambda x: dict(enumerate(x))]
    for i in range(60):
        model.learn_one(forms[i % 4](X[90 + i]), Y[90 + i], weights[90 + i])
        assert model.forget_one(forms[i % 3](X[i]), Y[i], weights[i]) is model
        model.predict_one(X[i])
        if i == 20:
            model = reloaded(model)
    assert_alike(model, fit(name, slice(60, None), weights), other_bins=0.03)


@each
def test_forgetting_a_batch_after_decay(name):
    model = fit(name, slice(100), FRACTIONS).decay(0.9).partial_fit(X[100:], Y[100:], sample_weight=FRACTIONS[100:])
    weights = FRACTIONS * np.where(np.arange(len(Y)) < 100, 0.9, 1)
    assert model.forget(X[70:120], Y[70:120], weights[70:120]) is model
    assert_alike(model, fit(name, np.r_[:70, 120:150], weights))


@each
def test_a_table_of_one_row_takes_the_same_path(name):
    by_row, by_table = fit(name, slice(140)), fit(name, slice(140))
    for i in range(140, 150):
        by_row.learn_one(X[i], Y[i], 2).forget_one(X[i - 140], Y[i - 140])
        by_table.partial_fit(X[[i]], Y[[i]], ["a", "b", "c"], [2]).forget([X[i - 140].tolist()], [Y[i - 140]])
    assert pickle.dumps(by_table) == pickle.dumps(by_row)


@pytest.mark.parametrize("name", STREAMING)
def test_a_class_that_is_forgotten(name):
    gone, rest = Y == "b", Y != "b"
    fitted, streamed = fit(name, slice(None), FRACTIONS), MODELS[name]().partial_fit(X, Y, sample_weight=FRACTIONS)
    for model in fitted, streamed:
        model.forget(X[gone], Y[gone], FRACTIONS[gone])
    assert_alike(fitted, fit(name, slice(None), FRACTIONS * rest))
    assert_alike(streamed, fit(name, rest, FRACTIONS))
    with pytest.raises(ValueError, match="zero"):
        fitted.forget(X[rest], Y[rest], FRACTIONS[rest]).predict_one(X[0])
    assert_alike(fitted.partial_fit(X, Y), fit(name, slice(None)))


@each
def test_a_failed_call_changes_nothing(name):
    model = fit(name, slice(140)).learn_one(X[140], Y[140])
    before, bad = pickle.dumps(model), [*X[0, :5], np.inf]
    for call in model.learn_one, model.forget_one:
        for arguments, message in [
            ((bad, "a"), "infinity.* row 0, column 5"),
            ((X[0, :5], "a"), "5 features"),
            ((X[:2], "a"), "Expected one row"),
            (({6: 1.0}, "a"), "Unknown feature 6"),
            ((X[0], "d"), "unknown label 'd'"),
            ((X[0], None), "missing"),
            *[((X[0], "a", weight), "weight must be") for weight in (-1, np.nan, np.inf, "1")],
        ]:
            with pytest.raises(ValueError, match=message):
                call(*arguments)
    for call in lambda: model.forget_one(X[0], "a", 100), lambda: model.forget(X, Y):
        with pytest.raises(ValueError, match="cannot have been learned.* class '.'"):
            call()
    assert pickle.dumps(model) == before


@each
def test_copies_and_attributes_do_not_follow_the_learner(name):
    model = fit(name, slice(140)).learn_one(X[140], Y[140])
    twin, counts = copy.copy(model), model.class_count_
    for i in range(141, 150):
        model.learn_one(X[i], Y[i])
    assert counts.sum() == 141
    assert_alike(twin, fit(name, slice(141)), other_bins=0.01)


def test_new_parameters_count_from_the_next_row():
    model = fit("gaussian", slice(148)).learn_one(X[148], Y[148]).set_params(pooling=0.5)
    assert_alike(model.learn_one(X[149], Y[149]), cgnb.GaussianNB(pooling=0.5).fit(X, Y))
    model.class_prior_ = PRIORS
    assert_alike(model.forget_one(X[0], Y[0]), cgnb.GaussianNB(pooling=0.5, priors=PRIORS).fit(X[1:], Y[1:]))


@pytest.mark.parametrize("name", STREAMING)
def test_threads_lose_no_rows(name):
    def work(rows):
        for i in rows:
            model.learn_one(X[i], Y[i], 2).forget_one(X[i], Y[i])
            assert sum(model.predict_proba_one(X[i]).values()) == pytest.approx(1)
            if i % 10 == 0:
                model.partial_fit(X[:2], Y[:2]).forget(X[:2], Y[:2]).predict(QUERIES)

    model, interval = fit(name, slice(60)), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(work, np.arange(60, 150).reshape(3, -1)))
    finally:
        sys.setswitchinterval(interval)
    # The threads' order decides when kernel columns were last redrawn, so a last batch redraws them.
    assert_alike(model.partial_fit(X[:2], Y[:2]), fit(name, np.r_[:2, : len(Y)]))


@pytest.mark.parametrize("name", SPARSE)
@pytest.mark.parametrize("width", [6, 3000])
def test_sparse_rows(name, width):
    sparse = pytest.importorskip("scipy.sparse")
    dense = np.zeros((len(Y), width))
    dense[:, :: width // 6] = X * (X > 0.8)

    def repeated(x):
        columns = np.flatnonzero(x)[::-1].repeat(2)
        return sparse.csr_matrix((x[columns] / 2, columns, [0, len(columns)]), (1, width))

    forms = [lambda x: sparse.csr_matrix(x[None]), sparse.coo_array, lambda x: sparse.csc_array(x[None]), repeated]
    if name != "gaussian":
        forms.append(lambda x: {int(j): x[j] for j in np.flatnonzero(x)[::-1]})
        forms.append(lambda x: Counter({j: x[j] for j in np.flatnonzero(x)}))
    model, expected = MODELS[name](), MODELS[name]().fit(dense[10:60], Y[10:60])
    for i in range(60):
        model.learn_one(forms[i % len(forms)](dense[i]), Y[i])
    for i in range(10):
        model.forget_one(forms[i % len(forms)](dense[i]), Y[i])
    for form in forms:
        for each_model in model, expected:
            proba = list(each_model.predict_proba_one(form(dense[70])).values())
            assert_allclose(proba, expected.predict_proba(dense[[70]])[0], rtol=1e-8)
        assert_array_equal(expected.explain(form(dense[70])).values, expected.explain(dense[70]).values)
    with pytest.raises(ValueError, match="Expected one row"):
        model.learn_one(sparse.csr_matrix(dense[:2]), "a")
    with pytest.raises(TypeError, match="sparse"):
        fit("linear", slice(None)).predict_one(sparse.csr_matrix(X[:1]))


def test_the_first_row_fixes_the_columns():
    model = cgnb.MultinomialNB().learn_one({"free": 2, "lunch": 0}, "spam").learn_one({"lunch": 1}, "ham")
    assert model.feature_names_in_.tolist() == ["free", "lunch"]
    assert_array_equal(model.feature_count_, [[0, 1], [2, 0]])
    with pytest.raises(ValueError, match="Unknown feature 'c'"):
        cgnb.GaussianNB().learn_one({"a": 1, "b": 2}, 0).learn_one({"a": 1, "b": 2, "c": 3}, 0)
    with pytest.raises(ValueError, match="missing the feature 'b'"):
        cgnb.GaussianNB().learn_one({"a": 1, "b": 2}, 0).learn_one({"a": 1}, 0)
    with pytest.raises(ValueError, match="not fitted"):
        cgnb.GaussianNB().forget_one([1.0], 0)
