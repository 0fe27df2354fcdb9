"""cgnb.dask, on a real cluster of two processes."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import ESTIMATORS, STREAMING, assert_as_one_fit, sample_for_all

import cgnb

distributed = pytest.importorskip("distributed")
import dask  # noqa: E402
import dask.array as da  # noqa: E402
import dask.dataframe as dd  # noqa: E402
import pandas as pd  # noqa: E402

pytestmark = pytest.mark.subprocess
X, Y = sample_for_all()
X, Y = X[np.argsort(Y)], np.sort(Y)  # so that partitions lack classes
WEIGHTS = np.arange(240) % 3 + 1.0
CHUNKS = (0, 30, 1, 0, 49, *[20] * 8)


@pytest.fixture(scope="module", autouse=True)
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as local, distributed.Client(local):
        yield


@pytest.mark.parametrize("name", STREAMING)
def test_arrays_give_the_model_of_one_fit(name):
    lazy, estimator = da.from_array(X, (CHUNKS, 4)), STREAMING[name]()
    model, expected = (
        cgnb.dask.fit(estimator, lazy, da.from_array(Y, 100), WEIGHTS),
        STREAMING[name]().fit(X, Y, WEIGHTS),
    )
    assert (type(model), model.get_params()) == (type(estimator), estimator.get_params())
    labels, proba = cgnb.dask.predict(model, lazy), cgnb.dask.predict_proba(model, lazy)
    assert_as_one_fit(model, expected, X)
    expected = copy.copy(model)
    model.partial_fit(X[:9], Y[-9:])  # too late to change them
    assert (labels.shape, proba.shape) == ((240,), (240, 3))
    assert_array_equal(labels.compute(), expected.predict(X))
    assert_allclose(proba.compute(), expected.predict_proba(X), atol=1e-10)


@pytest.mark.parametrize("make", [cgnb.GaussianNB, cgnb.MixedNB])
def test_frames_with_empty_partitions(make):
    frame = pd.DataFrame(X, columns=list("uvwxyz")).assign(label=Y, weight=WEIGHTS)
    if make is cgnb.MixedNB:
        frame["u"] = pd.Series(np.where(X[:, 4], "on", "off")).where(frame.index > 50)
    lazy = dd.from_pandas(frame, npartitions=12)
    lazy, frame = (table[(table.index < 20) | (table.index > 70) | (table.v > 1e9)] for table in (lazy, frame))
    features = list("uvwxyz")
    expected = make().fit(frame[features], frame.label, frame.weight)
    for y in lazy.label, frame.label, da.from_array(frame.label.to_numpy(str), 50):
        model = cgnb.dask.fit(make(), lazy[features], y, lazy.weight)
        assert_allclose(model.predict_proba(frame[features]), expected.predict_proba(frame[features]), atol=1e-12)
    assert_array_equal(cgnb.dask.predict(model, lazy[features]).compute(), expected.predict(frame[features]))
    proba = cgnb.dask.predict_proba(model, lazy[features]).compute()
    assert (proba.columns.tolist(), proba.index.tolist()) == (["a", "b", "c"], frame.index.tolist())


@pytest.mark.parametrize("labels", [["a", "b"], [b"a", b"\xff"], [False, True]])
def test_predictions_can_be_written_to_parquet(labels, tmp_path):
    frame, y = pd.DataFrame({"x": [1.0, 2, 8, 9]}), np.repeat(labels, 2).tolist()
    lazy = dd.from_pandas(frame, 2)
    lazy.assign(prediction=cgnb.dask.predict(cgnb.GaussianNB().fit(frame, y), lazy)).to_parquet(tmp_path)
    assert pd.read_parquet(tmp_path).prediction.tolist() == y


def test_chunks_of_unknown_size():
    lazy, y = da.from_array(X, (50, 6)), da.from_array(Y, 50)
    model = cgnb.dask.fit(cgnb.GaussianNB(), lazy[lazy[:, 0] > 1], y[lazy[:, 0] > 1])
    assert_allclose(model.var_, cgnb.GaussianNB().fit(X[X[:, 0] > 1], Y[X[:, 0] > 1]).var_)
    assert_array_equal(cgnb.dask.predict(model, lazy[lazy[:, 0] > 1]).compute(), model.predict(X[X[:, 0] > 1]))


def test_columns_of_parquet_files_in_any_form(tmp_path):
    table, names = pd.DataFrame(X, columns=list("uvwxyz")).assign(label=Y, weight=WEIGHTS), list("uvwx")
    dd.from_pandas(table, npartitions=6).to_parquet(tmp_path)
    lazy, expected = dd.read_parquet(tmp_path), cgnb.GaussianNB().fit(table[names], Y, WEIGHTS)
    for rows in lazy[names], lazy[names].values:
        for y, weights in (lazy.label, lazy.weight.values), (lazy.label.repartition(npartitions=4), lazy.weight):
            assert_allclose(cgnb.dask.fit(cgnb.GaussianNB(), rows, y, weights).var_, expected.var_)


def test_each_task_asks_for_one_thread(monkeypatch):
    asked, real = set(), cgnb._runtime.threads.thread_count
    monkeypatch.setattr(cgnb._runtime.threads, "thread_count", lambda n_jobs: asked.add(n_jobs) or real(n_jobs))
    lazy, y = da.from_array(np.tile(X, (1000, 1)), (120_000, 6)), np.tile(Y, 1000)
    with dask.config.set(scheduler="synchronous"):
        cgnb.dask.predict(cgnb.dask.fit(cgnb.GaussianNB(), lazy, y), lazy).compute()
    assert asked == {1}


def test_errors():
    bad, lazy = X.copy(), da.from_array(X, (100, 6))
    bad[105, 2] = np.nan
    for estimator, rows, y, message in [
        (cgnb.GaussianNB(), da.from_array(bad, (100, 6)), Y, "partition 1.*row 5, column 2"),
        (cgnb.GaussianNB(), lazy, Y[1:], "240 rows, but y has 239"),
        (cgnb.GaussianNB(), lazy[:0], Y[:0], "no rows"),
        (cgnb.GaussianNB(), X, Y, "Dask array"),
        (cgnb.GaussianNBCV(), lazy, Y, "can merge"),
        (ESTIMATORS["box-cox"](), lazy, Y, "all the rows at once"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            cgnb.dask.fit(estimator, rows, y)
