"""Files and pickles of every released format keep loading. Their fixtures are never written again."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import has_bins

import cgnb

FIXTURES = Path(__file__).parents[1] / "fixtures"
ANSWERS = {
    version: {
        key: array for path in FIXTURES.glob(f"format_{version}/answers*") for key, array in np.load(path).items()
    }
    for version in (1, 2, 3, 4)
}
CASES = [(version, key.removeprefix("proba.")) for version in ANSWERS for key in ANSWERS[version] if "proba." in key]
READERS = {"npz": cgnb.load, "pickle": lambda path: pickle.loads(path.read_bytes())}


def read(name, form, version=1):
    path = FIXTURES / f"format_{version}" / f"{name}.{form}"
    if b"numpy._core" in path.read_bytes():
        pytest.importorskip("numpy", minversion="1.26.1")  # the first to read NumPy 2's pickles
    return READERS[form](path)


@pytest.mark.filterwarnings("ignore:Odd cells")  # One fixture has some, since its file records that.
@pytest.mark.parametrize("form", READERS)
@pytest.mark.parametrize(("version", "name"), CASES)
def test_the_answers_are_those_of_the_writer(version, name, form):
    model, answers = read(name, form, version), ANSWERS[version]
    X = answers.get(f"X.{name}", answers.get("X"))
    y = answers.get(f"y.{name}", answers["y"])[: len(X)]
    assert_array_equal(model.classes_, np.unique(y))
    assert_allclose(model.predict_proba(X), answers[f"proba.{name}"], rtol=0, atol=1e-9)
    if f"more.{name}" not in answers:
        return
    if isinstance(model, cgnb.WeightedNB) or has_bins(model):  # which go on by today's method
        accuracy = model.score(X, y)
        assert model.partial_fit(X, y).score(X, y) >= accuracy - 0.05
    else:
        assert_allclose(model.partial_fit(X, y).predict_proba(X), answers[f"more.{name}"], rtol=0, atol=1e-9)


def test_every_estimator_has_a_fixture():
    estimators = {name for name in cgnb.__all__ if hasattr(getattr(cgnb, name), "fit")}
    assert {type(read(name, "npz", version)).__name__ for version, name in CASES} == estimators


@pytest.mark.parametrize("form", READERS)
def test_arguments_names_and_assigned_priors_are_kept(form):
    model = read("named", form)
    assert (model.smoothing, model.pooling, model.missing, model.n_jobs) == ("feature", 0.25, "ignore", 1)
    assert model.feature_names_in_.tolist() == ["length", "größe"]
    assert model.class_prior_.tolist() == [0.125, 0.875]
    assert model.theta_.tolist() == [[1, 10], [5, 30]]
    assert model.predict_one({"length": 1}) == "no"


@pytest.mark.parametrize("version", ANSWERS)
def test_pickles_that_name_functions_classes_and_errors(version):
    things = read("others", "pickle", version)
    for copy in things, pickle.loads(pickle.dumps(things)):
        for name in "load", "gaussian_naive_bayes", "runtime_info":
            assert copy[name] is getattr(cgnb, name)
        assert isinstance(copy["error"], ValueError) and isinstance(copy["error"], AttributeError)
        assert copy["cls"] is cgnb.MixedNB
        assert copy["unfitted"].get_params().keys() == cgnb.MixedNB().get_params().keys()
        assert (copy["unfitted"].alpha, copy["unfitted"].var_smoothing) == (2, 1e-9)
        assert copy["method"]([1.5]) == 1
        assert_allclose(copy["explanation"][0].values, [[[-1, 1]]])
