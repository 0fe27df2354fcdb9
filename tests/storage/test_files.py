"""Model files and pickles: what is released keeps loading, and what is damaged is refused."""

import io
import json
import os
import pickle
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import assert_same_gaussians, blobs

import cgnb
from cgnb import GaussianNB

X, Y = blobs(30, 2)
MODEL = GaussianNB().fit(X, Y)


@pytest.fixture
def path(tmp_path):
    MODEL.save(tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, header=(), save=np.savez, **changes):
    with np.load(path, allow_pickle=False) as file:
        arrays = {**file, **changes}
    arrays["cgnb"] = np.frombuffer(json.dumps(json.loads(arrays["cgnb"].tobytes()) | dict(header)).encode(), np.uint8)
    with open(path, "wb") as file:
        save(file, **{name: array for name, array in arrays.items() if array is not None})


def test_exactly_that_path_is_written(path):
    assert os.listdir(path.parent) == ["model"]


class Pipe:
    """As a socket or an object store's body: it cannot seek, and takes a little at a time."""

    def __init__(self, content=b""):
        self.buffer = io.BytesIO(content)
        self.read = self.buffer.read

    def write(self, data):
        return self.buffer.write(data[:500])


def test_open_files(path):
    MODEL.save(pipe := Pipe())
    assert_same_gaussians(cgnb.load(Pipe(pipe.buffer.getvalue())), MODEL)
    with open(path, "w+b") as file:
        file.write(b"a prefix")
        MODEL.save(file)
        file.seek(8)
        assert_same_gaussians(cgnb.load(file), MODEL)
        assert not file.closed
        with pytest.raises(ValueError, match="model' is truncated"):
            cgnb.load(file)
    with pytest.raises(ValueError, match="The file is not a cgnb model"):
        cgnb.load(io.BytesIO(b"a,b"))


@pytest.mark.parametrize("call", [cgnb.load, MODEL.save])
@pytest.mark.parametrize("file", [io.StringIO(), 3, None])
def test_what_is_not_a_binary_file(call, file):
    with pytest.raises(TypeError, match="open in binary mode"):
        call(file)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full_disk(file, **arrays):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(OSError, match="No space"):
        GaussianNB().fit(X + 1, Y).save(path)
    assert os.listdir(path.parent) == ["model"]
    assert_same_gaussians(cgnb.load(path), MODEL)


@pytest.mark.parametrize(
    "y", [[True, False], ["é", "<b>"], [b"a", b"b"], [10**30, 1], ["a", "a\0"], np.array([1, 2], "u1")]
)
def test_labels_survive(path, y):
    model = GaussianNB().fit(X[:2], y)
    model.save(path)
    assert cgnb.load(path).classes_.tolist() == model.classes_.tolist()
    assert cgnb.load(path).classes_.dtype == model.classes_.dtype


def test_given_parameters_assigned_priors_and_pending_arguments_survive(path):
    given = GaussianNB.from_parameters([[0, 1], [1, 2]], [[1, 2], [3, 4]])
    given.class_prior_ = [0.9, 0.1]
    pending = GaussianNB(var_smoothing=np.array([1, 2])).fit(X, Y).set_params(pooling=np.float32(1))
    for model in given, pending:
        model.save(path)
        for copy in cgnb.load(path), pickle.loads(pickle.dumps(model)):
            assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
            assert copy.pooling == model.pooling


def test_a_pickle_names_nothing_private():
    MODEL.predict(X)
    assert b"_runtime" not in pickle.dumps(MODEL)
    assert b"cgnb._" not in pickle.dumps(MODEL)


def test_every_truncation_is_refused(path):
    whole = path.read_bytes()
    for size in range(0, len(whole), 7):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="truncated"):
            cgnb.load(path)


def test_no_damaged_byte_gives_a_different_model(path):
    whole, refused = path.read_bytes(), 0
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ (1 << at % 8)]) + whole[at + 1 :])
        try:
            assert_same_gaussians(cgnb.load(path), MODEL)
        except ValueError:
            refused += 1
    assert refused > len(whole) / 2


def test_foreign_files(path):
    other = io.BytesIO()
    np.savez(other, weights=X)
    for content in b"a,b\n1,2\n", pickle.dumps(MODEL), other.getvalue():
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a cgnb model file"):
            cgnb.load(path)


def test_newer_files_and_pickles(path):
    rewrite(path, {"format": 5})
    with pytest.raises(ValueError, match="newer cgnb"):
        cgnb.load(path)
    state = MODEL.__getstate__()
    state["_model"]["header"]["format"] = 5
    with pytest.raises(ValueError, match="newer cgnb"):
        GaussianNB().__setstate__(state)


@pytest.mark.parametrize(
    "changes",
    [
        {"weight": None},
        {"weight": np.array([1.0, -1, 1])},
        {"weight": np.ones(4)},
        {"moments": np.full((3, 4, 2), np.nan)},
        {"moments": -np.ones((3, 4, 2))},
        {"classes": np.array([2, 1, 0])},
        {"classes": np.array([0, 0, 1])},
        {"rounding": -np.ones((3, 5, 2))},
        {"peaks": np.ones(2)},
        {"classes": np.array([0, 1, 2], object)},
        {"header": {"n_features": 10**12}},
        {"header": {"columns": ["a"]}},
        {"header": {"estimator": "load"}},
        {"header": {"settings": {"pooling": 7}}},
        {"header": {"params": {"colour": 1}}},
        {"header": {"format": "1"}},
        {"save": np.savez_compressed},
    ],
    ids=lambda change: repr(change).partition(" at 0x")[0],
)
def test_inconsistent_contents(path, changes):
    rewrite(path, **changes)
    with pytest.raises(ValueError, match="corrupt"):
        cgnb.load(path)


def test_an_array_that_claims_terabytes(path):
    rewrite(path, moments=None)
    with zipfile.ZipFile(path, "a") as archive, archive.open("moments.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    with pytest.raises(ValueError, match="corrupt.*claims"):
        cgnb.load(path)
