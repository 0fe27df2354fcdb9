"""GaussianNB beside scikit-learn, and inside it."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_same_gaussians, blobs

import cgnb
from cgnb import GaussianNB

sklearn = pytest.importorskip("sklearn")
from sklearn import base, calibration, datasets, model_selection, naive_bayes, pipeline, preprocessing  # noqa: E402

X, Y = blobs()


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_the_defaults_give_their_model(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    stated = {"var_smoothing": 1e-9} if name == "digits" else {}  # its constant pixels need the guards
    ours, theirs = GaussianNB(**stated).fit(X, y), naive_bayes.GaussianNB().fit(X, y)
    for attribute in "theta_", "var_", "epsilon_", "class_prior_", "class_count_":
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), rtol=1e-12, atol=1e-15)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-10)
    assert_allclose(ours.predict_joint_log_proba(X), theirs.predict_joint_log_proba(X), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: pipeline.make_pipeline(preprocessing.StandardScaler(), model),
        lambda model: model_selection.GridSearchCV(model, {"var_smoothing": [1e-9, 1]}, scoring="neg_log_loss"),
        lambda model: calibration.CalibratedClassifierCV(model, cv=3),
    ],
)
def test_meta_estimators_give_their_answers(wrap):
    order = np.argsort(Y)  # only stratified folds cope with this
    ours, theirs = (wrap(model).fit(X[order], Y[order]) for model in (GaussianNB(), naive_bayes.GaussianNB()))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


def test_clone_and_repr():
    clone = base.clone(GaussianNB(pooling=0.5).fit(X, Y))
    assert repr(clone) == "GaussianNB(pooling=0.5)"
    assert base.is_classifier(clone)
    with pytest.raises(sklearn.exceptions.NotFittedError):
        clone.predict(X)


def test_weights_are_routed():
    with sklearn.config_context(enable_metadata_routing=True):
        model = GaussianNB().set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        params = {"sample_weight": np.full(200, 3)}
        result = model_selection.cross_validate(model, X, Y, cv=2, params=params, return_estimator=True)
    assert result["estimator"][0].class_count_.sum() == 300


@pytest.mark.parametrize("priors", [None, [0.2, 0.3, 0.5]])
def test_models_move_both_ways_exactly(priors):
    pd = pytest.importorskip("pandas")
    frame, labels = pd.DataFrame(X, columns=list("abcde")), Y.astype(str)
    theirs = naive_bayes.GaussianNB(priors=priors, var_smoothing=1e-3)
    for rows in np.split(np.arange(200), 4):
        theirs.partial_fit(frame.iloc[rows], labels[rows], ["0", "1", "2"], rows + 1)
    ours = GaussianNB.from_sklearn(theirs)
    back = ours.to_sklearn()
    for model in ours, back:
        assert_same_gaussians(model, theirs)
        assert model.feature_names_in_.tolist() == list("abcde")
        assert_allclose(model.predict_proba(frame), theirs.predict_proba(frame), atol=1e-13)
    assert_allclose(ours.partial_fit(frame, labels).var_, back.partial_fit(frame, labels).var_, rtol=1e-2)


def test_an_exported_model_keeps_the_rules_for_constant_columns_and_empty_classes():
    wide = np.c_[X, np.ones(200)]
    ours = GaussianNB(smoothing="feature", priors=[0.25] * 4).partial_fit(wide, Y, [0, 1, 2, 3])
    with np.errstate(divide="ignore"):
        assert_allclose(ours.to_sklearn().predict_proba(wide), ours.predict_proba(wide), atol=1e-13)


def test_only_a_fitted_gaussian_model_is_imported():
    for model in naive_bayes.GaussianNB(), naive_bayes.BernoulliNB().fit(X, Y):
        with pytest.raises(ValueError, match="fitted scikit-learn GaussianNB"):
            GaussianNB.from_sklearn(model)


def test_either_class_catches_the_error_of_an_unfitted_estimator():
    with pytest.raises(cgnb.NotFittedError) as caught:
        cgnb.GaussianNB().predict([[1.0]])
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert isinstance(error, cgnb.NotFittedError)
        assert isinstance(error, sklearn.exceptions.NotFittedError)
        assert "not fitted yet" in str(error)
