"""GaussianNBCV."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import softmax
from support import assert_same_gaussians, blobs, with_missing

import cgnb
from cgnb import GaussianNB, GaussianNBCV

X, Y = blobs(150, 4)
X = np.repeat(X, 6, axis=1)  # copies make naive Bayes six times too sure


def refitted_score(rows, y, weights, splits, params, temperature, **options):
    total = count = 0
    for train, test in splits:
        model = GaussianNB(**params, **options).fit(rows[train], y[train], weights[train])
        joint, log_priors = model.predict_joint_log_proba(rows[test]), np.log(model.class_prior_)
        right = softmax((joint - log_priors) / temperature + log_priors)[np.arange(len(test)), y[test]]
        total, count = total + weights[test] @ np.log(np.maximum(right, 2.0**-52)), count + weights[test].sum()
    return total / count


def test_it_is_the_best_candidate_tempered():
    model = GaussianNBCV(priors=[0.2, 0.3, 0.5], missing="ignore").fit(with_missing(X, 0.05), Y)
    plain = GaussianNB(priors=[0.2, 0.3, 0.5], missing="ignore", **model.best_params_).fit(with_missing(X, 0.05), Y)
    assert model.best_params_ == model.cv_results_["params"][model.cv_results_["rank_test_score"].argmin()]
    assert 2 < model.temperature_ < 12
    assert_same_gaussians(model, plain)
    assert_array_equal(model.predict_joint_log_proba(X), plain.predict_joint_log_proba(X))
    assert_array_equal(model.score_samples(X), plain.score_samples(X))
    log_priors = np.log(plain.class_prior_)
    likelihoods = plain.predict_joint_log_proba(X) - log_priors
    assert_allclose(model.predict_proba(X), softmax(log_priors + likelihoods / model.temperature_))
    assert_allclose(model.explain(X).values * model.temperature_, plain.explain(X).values, atol=1e-13)
    assert not hasattr(model, "partial_fit")


@pytest.mark.parametrize("name", ["5", "KFold", "GroupKFold", "ShuffleSplit", "TimeSeriesSplit", "RepeatedKFold"])
def test_the_scores_are_those_of_refitting(name, tmp_path):
    selection = pytest.importorskip("sklearn.model_selection")
    seeded = {"random_state": 0} if name in ("ShuffleSplit", "RepeatedKFold") else {}
    cv = 5 if name == "5" else getattr(selection, name)(n_splits=3, **seeded)
    groups = np.arange(150) // 10 if name == "GroupKFold" else None
    model = GaussianNBCV(cv).fit(X, Y, groups=groups)
    results, splits = model.cv_results_, list(selection.check_cv(cv, Y, classifier=True).split(X, Y, groups))
    for c in 0, 38, 99:
        expected = refitted_score(X, Y, np.ones(150), splits, results["params"][c], results["temperature"][c])
        assert results["mean_test_score"][c] == pytest.approx(expected, rel=1e-9)
    model.save(tmp_path / "model")
    assert_array_equal(cgnb.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


def test_classes_rarer_than_the_folds():
    y = np.r_[3, 4, 4, Y[3:]]
    model = GaussianNBCV().fit(X, y)
    assert model.classes_.tolist() == [0, 1, 2, 3, 4]
    assert model.score(X, y) > 0.6


def test_with_nothing_to_hold_out_it_is_the_default_model():
    model = GaussianNBCV().fit(X[:3], [0, 1, 2])
    assert model.temperature_ == 1
    assert_same_gaussians(model, GaussianNB().fit(X[:3], [0, 1, 2]))


@pytest.mark.parametrize("cv", [1, 0, 2.5, True, "five", [], [([0, 1], [150])], [([0.5], [1])]])
def test_a_bad_cv_is_named(cv):
    with pytest.raises(ValueError, match="cv"):
        GaussianNBCV(cv).fit(X, Y)


@pytest.mark.parametrize(
    "case", ["plain", "weights", "missing", "priors", "timestamps", "outlier", "constant", "sparse"]
)
@pytest.mark.parametrize("n_classes", [2, 7])
def test_the_scores_temper_the_likelihood_alone(case, n_classes):
    rng = np.random.default_rng(n_classes)
    y = rng.choice(n_classes, 600, p=(shares := np.arange(2, n_classes + 2)) / shares.sum())
    rows = np.repeat(rng.normal(size=(600, 5)) + rng.normal(size=(n_classes, 5))[y], 7, axis=1)
    weights = rng.integers(0, 4, 600) if case == "weights" else None
    options = {"missing": {"missing": "ignore"}, "priors": {"priors": shares[::-1] / shares.sum()}}.get(case, {})
    rows = with_missing(rows, 0.1) if case == "missing" else rows + 1.7e9 * (case == "timestamps")
    rows[5, 0] += 1e5 * (case == "outlier")
    rows[:, 1] *= case != "constant"
    splits = [(np.flatnonzero(~held), np.flatnonzero(held)) for held in np.arange(600) % 4 == np.c_[:3]]
    form = pytest.importorskip("scipy.sparse").csr_array(rows) if case == "sparse" else rows
    results = GaussianNBCV(splits, **options).fit(form, y, weights).cv_results_
    for c in 0, 17, 64, 99:
        arguments = splits, results["params"][c], results["temperature"][c]
        expected = refitted_score(rows, y, np.ones(600) if weights is None else weights, *arguments, **options)
        assert results["mean_test_score"][c] == pytest.approx(expected, rel=1e-6 if case == "timestamps" else 1e-8)


def test_splits_are_not_held_together():
    rows, y = blobs(20_000, 1, 2)
    splits = ((np.arange(i + 5, 20_000), np.arange(i, i + 5)) for i in range(40))
    tracemalloc.start()
    try:
        GaussianNBCV(splits).fit(rows, y)
        assert tracemalloc.get_traced_memory()[1] < 20 * rows.nbytes
    finally:
        tracemalloc.stop()


def test_groups_are_routed_to_the_splitter():
    sklearn, selection = pytest.importorskip("sklearn"), pytest.importorskip("sklearn.model_selection")
    groups, folds = np.arange(150) % 7, selection.GroupKFold(2)
    with sklearn.config_context(enable_metadata_routing=True):
        runs = selection.cross_validate(
            GaussianNBCV(folds), X, Y, cv=folds, params={"groups": groups}, return_estimator=True, error_score="raise"
        )
    train, _ = next(folds.split(X, Y, groups))
    alone = GaussianNBCV(folds).fit(X[train], Y[train], groups=groups[train])
    assert_array_equal(runs["estimator"][0].cv_results_["mean_test_score"], alone.cv_results_["mean_test_score"])
