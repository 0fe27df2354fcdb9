"""Linear discriminant analysis with fewer rows than features."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cgnb
from cgnb import LinearDiscriminantAnalysis as LDA
from cgnb._model.marginals import marginal_scores
from cgnb._statistics import low_rank

pytestmark = pytest.mark.filterwarnings("error")
PRIORS = [0.1, 0.2, 0.3, 0.4]


def spectra(n_rows, n_features, seed=0):
    """Correlated features in unlike units, with classes that overlap."""
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % 4
    shared = np.random.default_rng(9).normal(size=(8, n_features))
    noise = rng.normal(size=(n_rows, n_features)) + rng.normal(size=(n_rows, 3)) @ shared[4:7]
    return (noise + shared[y] * 2 / n_features**0.5) * np.exp(shared[7] / 2) + 5, y


X, Y = spectra(40, 150)
NEW = spectra(30, 150, 1)[0]


@pytest.mark.parametrize(
    ("n_features", "params"),
    [
        (10_000, {"shrinkage": None}),
        (150, {"shrinkage": None, "priors": PRIORS}),
        (150, {"solver": "lsqr", "shrinkage": 0.3, "priors": PRIORS}),
        (150, {"solver": "eigen", "shrinkage": "auto"}),
    ],
)
def test_it_is_scikit_learns(n_features, params):
    library = pytest.importorskip("sklearn", minversion="1.9") and pytest.importorskip("sklearn.discriminant_analysis")
    rows, new = spectra(40, n_features)[0], spectra(30, n_features, 1)[0]
    ours, theirs = (make(**params).fit(rows, Y) for make in (LDA, library.LinearDiscriminantAnalysis))
    assert_allclose(ours.predict_proba(new), theirs.predict_proba(new), atol=1e-9)
    if "solver" in params:
        assert_allclose(ours.covariance_, theirs.covariance_, atol=1e-10)
    else:
        assert_allclose(ours.decision_function(new), theirs.decision_function(new), atol=1e-9)
        assert_allclose(np.abs(ours.transform(new)), np.abs(theirs.transform(new)), atol=1e-9)


@pytest.mark.parametrize("shrinkage", [None, 0, 1e-14, 0.01, 1, "auto"])
@pytest.mark.parametrize("far", [0, 1e5])
def test_it_answers_as_whole_matrices_do(shrinkage, far, monkeypatch):
    rows, weights = X + far * (Y == 3)[:, None], np.r_[0, 3, 0.5, 0.5, np.ones(36)]
    if shrinkage != 1e-14:
        rows[:, 7] = 2
    wide = LDA(shrinkage=shrinkage, ddof=1).fit(rows, Y, weights)
    monkeypatch.setattr(low_rank, "LEAST_FEATURES", 1000)
    with warnings.catch_warnings(action="ignore"):
        whole = LDA(shrinkage=shrinkage, ddof=1).fit(rows, Y, weights)
    for method in "predict_log_proba", "predict_joint_log_proba":
        assert_allclose(getattr(wide, method)(NEW), getattr(whole, method)(NEW), rtol=1e-7, atol=1e-7)
    assert_allclose(wide.transform(NEW)[:, 0], whole.transform(NEW)[:, 0], rtol=1e-7)
    assert_array_equal(wide.predict_joint_log_proba(NEW[:1]), wide.predict_joint_log_proba(NEW)[:1])
    pair = [marginal_scores(model._finish_model(), NEW[:, [3, 9]], [3, 9]) for model in (wide, whole)]
    assert_allclose(*pair, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("shrinkage", [None, 0.2])
@pytest.mark.parametrize(("n_rows", "step"), [(40, 1), (40, 7), (400, 60), (400, 330)])
def test_batches_and_merges_equal_one_fit(shrinkage, n_rows, step):
    rows, y = spectra(n_rows, 150)
    rows += 1e6
    expected, stream = LDA(shrinkage=shrinkage).fit(rows, y).predict_proba(NEW + 1e6), LDA(shrinkage=shrinkage)
    for start in range(0, n_rows, step):
        stream.partial_fit(rows[start : start + step], y[start : start + step])
    first, rest = (LDA(shrinkage=shrinkage).partial_fit(rows[part], y[part]) for part in np.s_[:step, step:])
    for model in stream, first.merge(rest), rest.merge(first), stream.decay(0.5):
        assert_allclose(model.predict_proba(NEW + 1e6), expected, atol=1e-7)


@pytest.mark.parametrize("shrinkage", [None, 0.2, "auto"])
def test_it_is_saved_small_and_goes_on_learning(shrinkage, tmp_path):
    model = LDA(shrinkage=shrinkage).fit(X, Y)
    model.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 2 * X.nbytes
    for copy in cgnb.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict_proba(NEW), model.predict_proba(NEW))
        if shrinkage != "auto":
            expected = LDA(shrinkage=shrinkage).fit(np.r_[X, NEW], np.r_[Y, Y[:30]])
            assert_allclose(copy.partial_fit(NEW, Y[:30]).coef_, expected.coef_, atol=1e-9)


@pytest.mark.parametrize("gone", [[5], [0, 1, 2, 4, 8], list(range(3, 40, 4)), list(range(24))])
def test_it_forgets(gone):
    kept = np.setdiff1d(np.arange(40), gone)
    model, expected = LDA(shrinkage=0.1).fit(X, Y), LDA(shrinkage=0.1).partial_fit(X[kept], Y[kept], range(4))
    assert_allclose(model.forget(X[gone], Y[gone]).predict_proba(NEW), expected.predict_proba(NEW), atol=1e-9)
    model.learn_one(NEW[0], 1)
    assert_allclose(model.predict_proba(X), expected.partial_fit(NEW[:1], [1]).predict_proba(X), atol=1e-9)


def test_too_many_cells_are_refused_at_once():
    with pytest.raises(ValueError, match="rows x features"):
        LDA().fit(np.broadcast_to(0.0, (1000, 300_000)), np.arange(1000) % 2)
