"""GaussianNBCV."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import softmax
from support import assert_same_gaussians, blobs, with_gaps

import cgnb
from cgnb import GaussianNB, GaussianNBCV

X, Y = blobs(150, 4)
X = np.repeat(X, 6, axis=1)  # copies make naive Bayes six times too sure


def test_it_is_the_best_candidate_tempered():
    model = GaussianNBCV(priors=[0.2, 0.3, 0.5], missing="ignore").fit(with_gaps(X, 0.05), Y)
    plain = GaussianNB(priors=[0.2, 0.3, 0.5], missing="ignore", **model.best_params_).fit(with_gaps(X, 0.05), Y)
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
        losses = []
        for train, test in splits:
            joint = GaussianNB(**results["params"][c]).fit(X[train], Y[train]).predict_joint_log_proba(X[test])
            losses.extend(np.log(softmax(joint / results["temperature"][c])[np.arange(len(test)), Y[test]]))
        assert results["mean_test_score"][c] == pytest.approx(np.mean(losses), rel=1e-9)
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
