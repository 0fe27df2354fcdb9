"""The River classifier, against River's own checks and one `fit` of the same rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import blobs, with_missing

import cgnb

pytest.importorskip("river")
from river import checks, datasets, evaluate, metrics, preprocessing

each = pytest.mark.parametrize("make", [cgnb.GaussianNB, cgnb.MixedNB])


@pytest.mark.large
@each
def test_rivers_checks(make):
    checks.check_estimator(cgnb.river.Classifier(make()))


@each
def test_a_pipeline_is_validated_progressively(make):
    pipeline = preprocessing.StandardScaler() | cgnb.river.Classifier(make())
    assert evaluate.progressive_val_score(datasets.Phishing().take(300), pipeline, metrics.Accuracy()).get() > 0.75


@each
@pytest.mark.parametrize("first", [{}, {"a": 1.0}, {1: 2.0, 0: 1.0}, {("a", 1): 1.0}])
def test_the_first_row(make, first):
    model = cgnb.river.Classifier(estimator := make())
    assert (model.predict_one(first), model.predict_proba_one(first)) == (None, {})
    model.learn_one(first, "yes")
    assert model.predict_proba_one({"b": 3.0}) == model.predict_proba_one(first) == {"yes": 1.0}
    model.forget_one(first, "yes")
    assert model.predict_one(first) is None
    assert not hasattr(estimator, "classes_")


@pytest.mark.parametrize(
    "make", [lambda: cgnb.GaussianNB(missing="ignore"), lambda: cgnb.MixedNB(kinds={4: "gaussian"})]
)
@pytest.mark.parametrize("fitted", [0, 20])
def test_features_come_and_go(make, fitted):
    X, y = blobs(120, 7, 3)
    X = with_missing(X, 0.3)
    X[:30, 5:] = np.nan
    model = cgnb.river.Classifier(make().fit(X[:fitted, :5], y[:fitted]) if fitted else make())
    rows = [{j: value for j, value in enumerate(x) if value == value} for x in X.tolist()]
    for x, label in zip(rows[fitted:], y[fitted:], strict=True):
        model.learn_one(x, label)
    proba = [list(model.predict_proba_one({**x, "never learned": 1.0}).values()) for x in rows]
    assert_allclose(proba, make().fit(X, y).predict_proba(X), atol=1e-10)


@pytest.mark.parametrize("make", [cgnb.WeightedNB, cgnb.LinearDiscriminantAnalysis])
def test_the_first_row_fixes_the_columns(make):
    model, plain = cgnb.river.Classifier(make(half_life=100)), make(half_life=100)
    assert evaluate.progressive_val_score(datasets.Phishing().take(300), model.clone(), metrics.Accuracy()).get() > 0.75
    for i, (x, y) in enumerate(datasets.Phishing().take(60)):
        model.learn_one({**x, "later": 1.0} if i else x, y)
        plain.learn_one(x, y)
    assert model.predict_proba_one({**x, "later": 2.0}) == pytest.approx(plain.predict_proba_one(x))
    with pytest.raises(ValueError, match="present weight"):
        model.forget_one(x, y)
    model.forget_one({**x, "later": 1.0}, y, 1.0)


def test_discriminant_analysis_gives_the_priors_until_it_has_a_covariance():
    model = cgnb.river.Classifier(cgnb.LinearDiscriminantAnalysis())
    model.learn_one({"a": 1.0}, "low")
    model.learn_one({"a": 9.0}, "high")
    assert model.predict_proba_one({"a": 2.0}) == {"high": 0.5, "low": 0.5}
    model.learn_one({"a": 0.0}, "low")
    assert model.predict_one({"a": 2.0}) == "low"


def test_what_is_refused():
    with pytest.raises(TypeError, match="GaussianNB, MixedNB, WeightedNB or Linear"):
        cgnb.river.Classifier(cgnb.KernelNB())
    model = cgnb.river.Classifier(cgnb.GaussianNB())
    model.learn_one({"a": 1.0}, True)
    with pytest.raises(ValueError, match="text 'red'.*'a'"):
        model.predict_one({"a": "red"})
    with pytest.raises(ValueError, match="never seen 'b'"):
        model.forget_one({"b": 1.0}, True)
