"""skl2onnx converts a pipeline that ends in one of our estimators."""

import numpy as np
import pytest
from engines import session_of
from numpy.testing import assert_allclose, assert_array_equal
from support import ESTIMATORS, sample_for_all

import cgnb

skl2onnx = pytest.importorskip("skl2onnx")

from skl2onnx.common.data_types import DoubleTensorType, StringTensorType  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402
from sklearn.preprocessing import FunctionTransformer, StandardScaler  # noqa: E402

X, Y = sample_for_all()
cgnb.export.register_skl2onnx()


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_converts(name):
    pipeline = make_pipeline(FunctionTransformer(), ESTIMATORS[name]()).fit(X, Y)
    labels, proba = session_of(skl2onnx.to_onnx(pipeline, X, options={"zipmap": False})).run(None, {"X": X})
    assert_array_equal(labels, pipeline.predict(X))
    assert_allclose(proba, pipeline.predict_proba(X), rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("opset", "dtype", "y"), [(None, np.float32, Y), (13, np.float64, Y == "a"), (18, np.float32, 2.0 * (Y == "a"))]
)
def test_its_conventions_hold(opset, dtype, y):
    rows = np.vstack([X, 1e4 * X[:1]]).astype(dtype)
    pipeline = make_pipeline(StandardScaler(), cgnb.GaussianNB()).fit(X, y)
    labels, maps = session_of(skl2onnx.to_onnx(pipeline, rows, target_opset=opset)).run(None, {"X": rows})
    assert_array_equal(labels, pipeline.predict(rows))
    assert_allclose([[each[k] for k in pipeline.classes_] for each in maps], pipeline.predict_proba(rows), atol=1e-5)


@pytest.mark.parametrize("y", [Y, Y == "a", 2.0 * (Y == "a")])
@pytest.mark.parametrize("nocl", [False, True])
def test_the_classes_can_be_an_output(y, nocl):
    pipeline = make_pipeline(StandardScaler(), cgnb.GaussianNB()).fit(X, y)
    options = {"zipmap": False, "output_class_labels": True, "nocl": nocl}
    labels, proba, classes = session_of(skl2onnx.to_onnx(pipeline, X, options=options)).run(None, {"X": X})
    assert_array_equal(classes, range(len(classes)) if nocl else pipeline.classes_)
    assert_array_equal(labels, classes[proba.argmax(axis=1)])


def test_text_comes_in_an_input_of_its_own():
    rows = np.array([["a", 1.0], ["b", 2.0], ["b", 2.5], ["a", 4.0]], object)
    pipeline = make_pipeline(cgnb.MixedNB()).fit(rows, [0, 0, 1, 1])
    types = [("kind", StringTensorType([None, 1])), ("size", DoubleTensorType([None, 1]))]
    session = session_of(skl2onnx.convert_sklearn(pipeline, initial_types=types, options={"zipmap": False}))
    proba = session.run(None, {"kind": rows[:, :1], "size": rows[:, 1:].astype(float)})[1]
    assert_allclose(proba, pipeline.predict_proba(rows))
    for width, message in (2, "'x0' needs strings"), (3, "has 2 columns"):
        with pytest.raises(ValueError, match=message):
            skl2onnx.convert_sklearn(pipeline, initial_types=[("X", DoubleTensorType([None, width]))])
