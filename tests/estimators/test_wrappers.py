"""What other libraries do to a model, and the data that their pipelines give it."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs

import cgnb

pytest.importorskip("sklearn")
pd = pytest.importorskip("pandas")
from sklearn import base, naive_bayes, pipeline, preprocessing  # noqa: E402

X, Y = blobs(120, 3)
FRAME = pd.DataFrame(X, columns=list("uvw"))


@pytest.mark.parametrize("make", [cgnb.GaussianNB, cgnb.MixedNB, cgnb.LinearDiscriminantAnalysis])
@pytest.mark.filterwarnings("error:X does not have valid")
def test_shaps_kernel_explainer(make):
    shap = pytest.importorskip("shap")
    model = make().fit(FRAME, Y)
    explainer = shap.KernelExplainer(model.predict_proba, FRAME[:10])
    values = explainer.shap_values(FRAME[10:12], silent=True)
    assert_allclose(explainer.expected_value + values.sum(axis=1), model.predict_proba(FRAME[10:12]), atol=1e-9)
    assert model.feature_names_in_.tolist() == list("uvw")


def test_names_can_be_cleared_but_not_changed():
    model = cgnb.GaussianNB().fit(FRAME, Y)
    twin = copy.copy(model)
    twin.feature_names_in_ = None
    assert not hasattr(twin, "feature_names_in_")
    assert_array_equal(twin.predict_proba(X), model.predict_proba(FRAME))
    with pytest.raises(AttributeError, match="only be cleared"):
        model.feature_names_in_ = ["a", "b", "c"]


def test_dask_mls_wrappers():
    wrappers, da = pytest.importorskip("dask_ml.wrappers"), pytest.importorskip("dask.array")
    lazy, y, expected = da.from_array(X, (40, 3)), da.from_array(Y, 40), cgnb.GaussianNB().fit(X, Y)
    incremental = wrappers.Incremental(cgnb.GaussianNB(), scoring="accuracy").fit(lazy, y, classes=[0, 1, 2])
    for wrapper in incremental, wrappers.ParallelPostFit(cgnb.GaussianNB()).fit(X, Y):
        assert_array_equal(wrapper.classes_, [0, 1, 2])
        assert_allclose(wrapper.theta_, expected.theta_)
        assert_allclose(wrapper.predict_proba(lazy).compute(), expected.predict_proba(X))
        assert wrapper.score(lazy, y) == pytest.approx(expected.score(X, Y))


def test_nested_parameters():
    class Scaled(cgnb.GaussianNB):
        def __init__(self, scaler=None):
            super().__init__()
            self.scaler = scaler

    model = Scaled().set_params(scaler__with_mean=False, scaler=preprocessing.StandardScaler())
    assert base.clone(model).get_params()["scaler__with_mean"] is False
    assert list(model.get_params(deep=False)) == ["scaler"]
    for bad in {"scaler__nope": 1}, {"nope__copy": 1}:
        with pytest.raises(ValueError, match="nope"):
            model.set_params(**bad)


@pytest.mark.parametrize("name", ["MultinomialNB", "ComplementNB"])
def test_scaled_rows_below_the_training_range(name):
    ours, theirs = (
        pipeline.make_pipeline(preprocessing.MinMaxScaler(), getattr(library, name)()).fit(X, Y)
        for library in (cgnb, naive_bayes)
    )
    assert_allclose(ours.predict_proba(X - 3), theirs.predict_proba(X - 3))
    row = ours[0].transform(X[:1] - 9)[0]
    assert_allclose(list(ours[1].predict_proba_one(row).values()), theirs[1].predict_proba([row])[0])
    assert_allclose(ours[1].explain([row]).values.sum(axis=2), 0, atol=1e-12)


def test_an_encoders_unknown_code_is_skipped():
    codes = (X > 0) * 1
    model, rest = cgnb.CategoricalNB().fit(codes, Y), cgnb.CategoricalNB().fit(codes[:, 1:], Y)
    assert_allclose(model.predict_proba(np.where([1, 0, 0], -1, codes)), rest.predict_proba(codes[:, 1:]))
    assert model.predict_proba_one([-1, 0, 1]) == pytest.approx(rest.predict_proba_one([0, 1]))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("threshold", [0.1, 0.3, 0.7])
def test_a_threshold_is_compared_in_the_arrays_own_precision(dtype, threshold):
    rows = np.where(X > 0, 1, np.where(X > -1, np.float32(threshold), threshold)).astype(dtype)
    on = rows > dtype(threshold)
    expected = naive_bayes.BernoulliNB().fit(on, Y).predict_proba(on)
    forms = [rows, pd.DataFrame(rows), list(rows)]
    if dtype != np.float16:
        forms.append(pytest.importorskip("scipy.sparse").csr_matrix(rows))
    for form in forms:
        assert_allclose(cgnb.BernoulliNB(binarize=threshold).fit(form, Y).predict_proba(form), expected)
    model = cgnb.BernoulliNB(binarize=threshold)
    for row, label in zip(rows, Y, strict=True):
        model.learn_one(row, label)
    assert_allclose([list(model.predict_proba_one(row).values()) for row in rows], expected)
    why = model.explain(rows)
    assert_array_equal((why.base_values + why.values.sum(axis=1)).argmax(axis=1), expected.argmax(axis=1))


def test_to_sklearn_shares_nothing():
    model = cgnb.GaussianNB(priors=[0.2, 0.3, 0.5]).fit(X, Y)
    before = pickle.dumps(model)
    for value in vars(model.to_sklearn()).values():
        if isinstance(value, list | np.ndarray):
            value[:] = value[::-1]
    assert pickle.dumps(model) == before


def test_mixed_tags_say_that_it_takes_text():
    pytest.importorskip("sklearn")
    assert cgnb.MixedNB().__sklearn_tags__().input_tags.string
