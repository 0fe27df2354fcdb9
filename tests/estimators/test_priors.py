"""Priors as "uniform", or by label."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import ESTIMATORS, sample_for_all

import cgnb

X, Y = sample_for_all()
BY_LABEL = {"c": 0.2, "a": 0.5, "b": 0.3}


def reloaded(model):
    model.save(file := io.BytesIO())
    return cgnb.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize(("priors", "listed"), [("uniform", [1 / 3] * 3), (BY_LABEL, [0.5, 0.3, 0.2])])
def test_they_equal_the_list(name, priors, listed):
    key = "priors" if "priors" in ESTIMATORS[name]().get_params() else "class_prior"
    ours, theirs = (ESTIMATORS[name]().set_params(**{key: each}).fit(X, Y) for each in (priors, listed))
    for model in ours, reloaded(ours):
        assert model.get_params()[key] == priors
        assert_allclose(model.class_prior_, listed)
        assert_allclose(model.predict_proba(X), theirs.predict_proba(X))


@pytest.mark.parametrize("make", [cgnb.GaussianNB, cgnb.LinearDiscriminantAnalysis])
@pytest.mark.parametrize("priors", ["uniform", BY_LABEL])
def test_the_classes_may_come_later(make, priors):
    first, rest = Y != "a", Y == "a"
    model = make(priors=priors).partial_fit(X[first], Y[first])
    assert_allclose(model.class_prior_, [0.5, 0.5] if priors == "uniform" else [0.6, 0.4])
    for x in X[rest]:
        model.learn_one(x, "a")
    assert_allclose(model.predict_proba(X), make(priors=priors).fit(X, Y).predict_proba(X))


def test_other_ways_to_give_them():
    model = cgnb.GaussianNB(priors={b"\xff": 0.9, b"a": 0.1}).fit([[0], [1], [2], [4]], [b"a", b"a", b"\xff", b"\xff"])
    assert reloaded(model).class_prior_.tolist() == [0.1, 0.9]
    model.class_prior_ = "uniform"
    assert model.class_prior_.tolist() == [0.5, 0.5]
    given = cgnb.GaussianNB.from_parameters(np.eye(3), np.ones((3, 3)), BY_LABEL, ["b", "c", "a"])
    assert given.class_prior_.tolist() == [0.5, 0.3, 0.2]
    shares = pytest.importorskip("pandas").Series(BY_LABEL)
    assert cgnb.GaussianNB(priors=shares).fit(X, Y).class_prior_.tolist() == [0.5, 0.3, 0.2]


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ("equal", "'uniform'"),
        ({"a": 0.5, "b": 0.5}, "lack the class 'c'"),
        (BY_LABEL | {"d": 0}, "name 'd'"),
        (BY_LABEL | {"a": 1}, "should be 1"),
        (BY_LABEL | {"a": -1}, r"priors\['a'\]"),
    ],
)
def test_bad_priors(priors, message):
    with pytest.raises(ValueError, match=message):
        cgnb.GaussianNB(priors=priors).fit(X, Y)
