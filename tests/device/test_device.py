"""GaussianNB on a GPU gives the host's model, answers and errors. Without a device, stand-ins run the same kernels."""

import importlib
import importlib.util
import pickle
import platform
import shutil
import sys

import numpy as np
import pytest
import stand_ins
from numpy.testing import assert_allclose, assert_array_equal
from support import python

import cgnb
from cgnb import GaussianNB

pytestmark = pytest.mark.subprocess  # The stand-in starts the compiler.
METHODS = "predict", "predict_proba", "predict_log_proba"


@pytest.fixture(scope="module")
def cp():
    if importlib.util.find_spec("cupy") and importlib.import_module("cupy").is_available():
        yield sys.modules["cupy"]
        return
    if not shutil.which("c++") or (platform.libc_ver()[0] != "glibc" and sys.platform != "darwin"):
        pytest.skip("There is neither a GPU nor a C++ compiler for this Python.")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", stand_ins.cupy)
        yield stand_ins.cupy


@pytest.fixture
def torch(cp, monkeypatch):
    if cp is stand_ins.cupy:
        monkeypatch.setitem(sys.modules, "torch", stand_ins.torch)
    elif not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("This PyTorch has no CUDA.")
    return sys.modules["torch"]


def make_rows(n_rows=1001, n_cols=4, n_classes=3, dtype=np.float64):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(n_rows) % n_classes)
    means, spreads = rng.normal(size=(2, n_classes, n_cols)) / np.sqrt(n_cols)
    return rng.normal(means[y], np.exp(spreads[y] / 2)).astype(dtype), y


def assert_same_model(ours, host):
    assert_array_equal(ours.classes_, host.classes_, strict=True)
    assert_allclose(ours.class_count_, host.class_count_, rtol=1e-13)
    assert (abs(ours.theta_ - host.theta_) <= 1e-12 * np.sqrt(host.var_) + np.spacing(abs(host.theta_))).all()
    assert_allclose(ours.var_, host.var_, rtol=1e-11)


def assert_same_answers(cp, model, X):
    for method in METHODS:
        answer, expected = getattr(model, method)(X), getattr(model, method)(X.get())
        assert isinstance(answer, cp.ndarray) and answer.device == X.device and answer.dtype == expected.dtype
        assert_allclose(answer.get(), expected, rtol=1e-9, atol=1e-15 * (method == "predict_log_proba"))


def assert_same_error(cp, call, *arguments):
    with pytest.raises(ValueError) as on_host:
        call(*arguments)
    with pytest.raises(ValueError) as on_device:
        call(*map(cp.asarray, arguments))
    assert str(on_device.value) == str(on_host.value)


@pytest.mark.parametrize(
    ("shape", "dtype", "view"),
    [
        ((1001, 4, 3), "f8", lambda X: X),
        ((1, 4, 1), "f8", lambda X: X),
        ((1001, 4, 3), "i4", lambda X: X),
        ((1500, 33, 23), "f8", lambda X: X[::-1]),
        ((900, 36, 3), "f4", lambda X: X),
        ((900, 40, 3), "f4", lambda X: X[:, 1:37]),
        ((900, 36, 3), "f4", lambda X: X[:, ::-2]),
        ((1200, 2, 300), "f8", lambda X: X),
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_any_shape_and_layout_gives_the_hosts_model_and_answers(cp, shape, dtype, view, order):
    X, y = make_rows(*shape, dtype)
    X, y = view(cp.asarray(np.array(X, order=order))), cp.asarray(3 * y + 1)
    model = GaussianNB().fit(X, y)
    assert_same_model(model, GaussianNB().fit(X.get(), y.get()))
    assert_same_answers(cp, model, X)
    assert model.score(X, y) == model.score(X.get(), y.get())


@pytest.mark.parametrize("missing", ["raise", "ignore"])
@pytest.mark.parametrize("scale", [None, 1, 1e-200, 1e200])
def test_weights_missing_values_and_awkward_columns(cp, missing, scale):
    X, y = make_rows(n_cols=6)
    rng = np.random.default_rng(1)
    X[:, 0] += 1.7e9  # This is a timestamp.
    X[:, 1] = 0.1
    X[y == 1, 2] = 0.3
    X[0, 3] = 1e7  # The first shift is then an outlier.
    if missing == "ignore":
        X[rng.random(X.shape) < 0.2] = X[y == 2, 4] = X[5] = np.nan
    weights = None if scale is None else scale * rng.integers(0, 4, len(y)) * (np.arange(len(y)) > 0)
    host = GaussianNB(missing=missing).fit(X, y, weights)
    for given in [weights] if scale is None else [weights, cp.asarray(weights)]:
        model = GaussianNB(missing=missing).fit(cp.asarray(X), y, given)
        assert_same_model(model, host)
        assert model.score(cp.asarray(X), y, given) == host.score(X, y, weights)
    assert_same_answers(cp, model, cp.asarray(X))


def test_rows_and_classes_without_weight_leave_no_trace(cp):
    X, y = make_rows()
    weights = (y != 0) * (np.arange(len(y)) > 20)
    X[:21] = 1e300
    model = GaussianNB().fit(cp.asarray(X), y, weights)
    assert_same_model(model, GaussianNB().fit(X, y, weights))
    assert_same_answers(cp, model, cp.asarray(X[21:]))


@pytest.mark.parametrize(
    "labels", [[-5, 0, 2], [1, 4096, 10**12], [1.0, 2.0, 7.0], [True, False, True], np.uint8([0, 9, 255])], ids=str
)
def test_labels_that_are_numbers_stay_on_the_device(cp, labels):
    X, y = make_rows()
    y = np.array(labels)[y]
    model = GaussianNB().fit(cp.asarray(X), cp.asarray(y))
    assert_same_model(model, GaussianNB().fit(X, y))
    assert_same_answers(cp, model, cp.asarray(X))


@pytest.mark.parametrize("dtype", [str, object])
def test_other_labels_come_as_numpy(cp, dtype):
    X, y = make_rows()
    y = np.array(["low", "mid", "high"], dtype)[y]
    model = GaussianNB().fit(cp.asarray(X), y)
    X[::7] *= 1e9
    assert_array_equal(model.predict(cp.asarray(X)), model.predict(X), strict=True)
    assert model.score(cp.asarray(X), y) == model.score(X, y)


def test_batches_from_either_side_equal_one_fit_and_repeat_exactly(cp):
    X, y = make_rows()
    X, y = X[np.argsort(y)], np.sort(y)

    def train():
        model = GaussianNB().partial_fit(cp.asarray(X[:200]), cp.asarray(y[:200])).partial_fit(X[200:400], y[200:400])
        return model.learn_one(X[400], y[400]).partial_fit(cp.asarray(X[401:]), cp.asarray(y[401:]))

    model = train()
    assert_same_model(pickle.loads(pickle.dumps(model)), GaussianNB().fit(X, y))
    assert_array_equal(model.predict_proba(cp.asarray(X)).get(), train().predict_proba(cp.asarray(X)).get())
    assert_same_answers(cp, model.learn_one(X[0], y[0]), cp.asarray(X))


def test_far_rows_and_ties_get_the_hosts_answers(cp):
    model = GaussianNB.from_parameters([[0, 0], [1e-6, 0], [1e-6, 0]], np.ones((3, 2)))
    X = cp.asarray(np.array([[1, 0], [1e6, 1e9], [-1, 0], [-1e6, 1e12], [1e100, 0], [3e3, 0]]))
    assert_same_answers(cp, model, X)
    assert model.predict(X).get().tolist() == [1, 1, 0, 0, 1, 1]


@pytest.mark.parametrize(("missing", "cell"), [("raise", np.nan), ("raise", -np.inf), ("ignore", np.inf)])
def test_a_bad_cell_gets_the_hosts_error_and_changes_nothing(cp, missing, cell):
    X, y = make_rows()
    model = GaussianNB(missing=missing).fit(X, y)
    before = pickle.dumps(model)
    X[[3, 40]] *= 1e9
    X[[700, 900], [2, 1]] = cell
    for call in model.fit, model.partial_fit, model.score:
        assert_same_error(cp, call, X, y)
    assert_same_error(cp, model.fit, X, y, 1.0 * (np.arange(len(y)) < 500))
    assert_same_error(cp, model.predict_proba, X)
    assert pickle.dumps(model) == before


def test_other_bad_input_gets_the_hosts_error(cp):
    X, y = make_rows()
    model = GaussianNB().fit(X, y)
    for arguments in (X[0], y), (X[:0], y[:0]), (X, y[1:]), (X, y + 0.5), (X, y, -1.0 * y), (X * 1e200, y):
        assert_same_error(cp, GaussianNB().fit, *arguments)
    assert_same_error(cp, model.partial_fit, X, y + 1)
    assert_same_error(cp, model.partial_fit, X[:, :2], y)
    assert_same_error(cp, model.predict, X[:, :2])
    assert_same_error(cp, GaussianNB().predict, X)


def test_tensors_come_back_as_tensors_even_if_they_require_gradients(cp, torch):
    X, y = make_rows(900, 36, 3, np.float32)
    tensor, labels = torch.from_dlpack(cp.asarray(X)).requires_grad_(), torch.from_dlpack(cp.asarray(y))
    model = GaussianNB().fit(tensor, labels)
    assert_same_model(model, GaussianNB().fit(X, y))
    for method in METHODS:
        answer = getattr(model, method)(tensor)
        assert isinstance(answer, torch.Tensor) and answer.device == tensor.device
        assert_allclose(cp.from_dlpack(answer).get(), getattr(model, method)(X), rtol=1e-9, atol=1e-15)
    with pytest.raises(TypeError, match=r"needs a host array: pass X.detach\(\)"):
        cgnb.KernelNB().fit(tensor, y)


def test_only_the_moments_come_to_the_host(cp):
    if cp is not stand_ins.cupy:
        pytest.skip("Only the stand-in counts its copies.")
    X, y = map(cp.asarray, make_rows(50_000))
    stand_ins.copied_to_host.clear()
    GaussianNB().fit(X, y).partial_fit(X, y).predict_proba(X)
    assert 0 < sum(stand_ins.copied_to_host) < y.size * y.itemsize / 4


def test_every_other_call_asks_for_a_host_array(cp):
    X, y = make_rows()
    X, rows, labels = abs(X), cp.asarray(abs(X)), cp.asarray(y)
    model = GaussianNB().fit(X, y)
    others = [getattr(cgnb, name) for name in cgnb.__all__ if hasattr(getattr(cgnb, name), "fit")]
    calls = [lambda Other=Other: Other().fit(rows, y) for Other in others if Other is not GaussianNB]
    calls += [
        lambda: cgnb.GaussianNBCV().fit(X, y).predict(rows),
        lambda: cgnb.KernelNB().fit(X, labels),
        lambda: cgnb.KernelNB().fit(X, y, sample_weight=labels),
        lambda: model.predict_joint_log_proba(rows),
        lambda: model.score_samples(rows),
        lambda: model.predict_top(rows, 2),
        lambda: model.explain(rows),
        lambda: model.forget(rows, y),
        lambda: model.predict_one(rows[0]),
        lambda: model.learn_one(rows[0], 0),
    ]
    for call in calls:
        with pytest.raises(TypeError, match="needs a host array"):
            call()


def test_labels_and_weights_on_the_device_may_go_with_rows_on_the_host(cp):
    X, y = make_rows()
    model = GaussianNB().fit(X, cp.asarray(y), cp.asarray(y + 1.0)).partial_fit(X, cp.asarray(y))
    assert_same_model(model, GaussianNB().fit(X, y, y + 1.0).partial_fit(X, y))
    assert model.score(X, cp.asarray(y)) == model.score(X, y)


def test_the_host_imports_neither_library():
    code = "import sys, cgnb; cgnb.GaussianNB().fit([[1], [2]], [0, 1]).score([[1]], [0]); print(*sys.modules)"
    assert not {"cupy", "torch", "cgnb._device"} & set(python(code).stdout.split())
