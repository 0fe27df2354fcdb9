"""Threads, forks, signals and leaks."""

import gc
import os
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import ESTIMATORS, assert_same_gaussians, blobs, python, sample_for_all

import cgnb
from cgnb import GaussianNB
from cgnb._runtime import threads as _threads

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's fork and /proc")
OPENMP = cgnb.runtime_info()["threading"] == "openmp"


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("pool", [False, True])
@pytest.mark.parametrize("shape", [(200_000, 3, 2), (20_000, 70, 12)])
def test_the_same_bits_at_any_thread_count(shape, pool, monkeypatch):
    monkeypatch.setattr(_threads, "OPENMP_WORK", np.inf if pool else 0)
    X, y = blobs(*shape)
    single = GaussianNB(n_jobs=1).fit(X, y)
    for n_jobs in 2, 3, 7, None, -2:
        model = GaussianNB(n_jobs=n_jobs).fit(X, y)
        assert_same_gaussians(model, single)
        assert_array_equal(model.predict_proba(X), single.predict_proba(X))
        assert_array_equal(model.predict(X), single.predict(X))
    X[[9000, 19_000], 1] = np.nan
    with pytest.raises(ValueError, match="row 9000,"):
        model.set_params(n_jobs=4).predict(X)


@pytest.mark.usefixtures("eager_switching")
def test_readers_see_a_whole_model_while_it_learns():
    X, y = blobs(300, 4, 30)
    batches = np.split(np.argsort(y), 30)  # each brings a new class
    twin, model, done = GaussianNB(), GaussianNB().partial_fit(X[batches[0]], y[batches[0]]), threading.Event()
    versions = {twin.partial_fit(X[rows], y[rows]).predict_proba(X).tobytes() for rows in batches}

    def read():
        seen = {model.predict_proba(X).tobytes()}
        while not done.is_set():
            seen.add(model.predict_proba(X).tobytes())
            assert sum(model.predict_proba_one(X[0]).values()) == pytest.approx(1)
        return seen

    with ThreadPoolExecutor(3) as pool:
        readers = [pool.submit(read) for _ in range(3)]
        try:
            for rows in batches[1:]:
                model.partial_fit(X[rows], y[rows])
                done.wait(0.002)
        finally:
            done.set()
        assert set.union(*(reader.result() for reader in readers)) <= versions


@pytest.mark.usefixtures("eager_switching")
def test_concurrent_writers_lose_no_rows():
    X, y = blobs(3000, 4, 7)
    model = GaussianNB()
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda i: model.partial_fit(X[i : i + 2], y[i : i + 2]), range(0, 3000, 2)))
    assert_array_equal(model.class_count_, np.bincount(y))
    assert_allclose(model.var_, GaussianNB().fit(X, y).var_, rtol=1e-12)


@linux
@pytest.mark.subprocess
def test_only_large_calls_start_threads():
    code = """
        import os, pickle
        from support import blobs
        threads = lambda: len(os.listdir("/proc/self/task"))
        X, y = blobs(200_000, 16)
        before = threads()
        from cgnb import GaussianNB
        model = pickle.loads(pickle.dumps(GaussianNB(n_jobs=2).fit(X[:500], y[:500])))
        model.predict_proba(X[:500])
        print(threads() - before)
        model.predict_proba(X)
        print(threads() - before)
    """
    small, large = python(code).stdout.split()
    assert small == "0"
    assert large == "1"


def test_callers_that_share_the_pool_get_their_own_answers():
    X, y = blobs(6000, 16, 4)
    model = GaussianNB(n_jobs=1).fit(X, y)
    expected = model.predict_proba(X)
    model.set_params(n_jobs=3)
    with ThreadPoolExecutor(5) as callers:
        assert all(callers.map(lambda i: np.array_equal(model.predict_proba(X[i:]), expected[i:]), range(400)))


@linux
@pytest.mark.subprocess
def test_a_short_call_does_not_wait_for_a_worker_that_never_runs():
    # The worker is sent a signal whose handler is the C library's `pause`, so it stands still for good.
    code = """
        import ctypes, os, signal, time
        from support import blobs
        from cgnb import GaussianNB
        X, y = blobs(20_000, 16)
        model = GaussianNB(n_jobs=1).fit(X, y)
        expected, before = model.predict(X), set(os.listdir("/proc/self/task"))
        model.set_params(n_jobs=2).predict(X)
        [worker] = set(os.listdir("/proc/self/task")) - before
        libc = ctypes.CDLL(None)
        if hasattr(libc, "tgkill"):
            libc.signal(signal.SIGUSR1, libc.pause)
            libc.tgkill(os.getpid(), int(worker), signal.SIGUSR1)
            time.sleep(0.05)
        signal.alarm(30)
        print(all((model.predict(X) == expected).all() for _ in range(3)))
    """
    assert python(code).stdout.strip() == "True"


@pytest.mark.subprocess
def test_the_default_honours_omp_num_threads():
    assert python("import cgnb; print(cgnb.runtime_info()['threads'])", OMP_NUM_THREADS="1").stdout.strip() == "1"


@linux
def test_the_default_honours_affinity():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert cgnb.runtime_info()["threads"] == 1
    finally:
        os.sched_setaffinity(0, cores)


@pytest.mark.skipif(not OPENMP, reason="threadpoolctl controls OpenMP")
def test_the_default_honours_threadpoolctl():
    with pytest.importorskip("threadpoolctl").threadpool_limits(1):
        assert cgnb.runtime_info()["threads"] == 1


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, _threads.MAX_THREADS),
        ("0::/pod/app", {"pod/cpu.max": "20000 100000", "pod/app/cpu.max": "400000 100000"}, 1),
        ("3:cpu,cpuacct:/x", {"cpu,cpuacct/cpu.cfs_quota_us": "300", "cpu,cpuacct/cpu.cfs_period_us": "100"}, 3),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, _threads.MAX_THREADS),
    ],
)
def test_a_container_quota_is_read(tmp_path, membership, files, cores):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert _threads.cpu_quota(str(tmp_path), str(tmp_path / "membership")) == cores


def test_the_default_honours_the_quota(monkeypatch):
    monkeypatch.setattr(_threads, "cpu_quota", lambda: 1)
    assert cgnb.runtime_info()["threads"] == 1


@linux
@pytest.mark.subprocess
@pytest.mark.parametrize("call", ["fit(X, y)", "partial_fit(X, y)", "predict(X)"])
def test_ctrl_c_stops_a_long_call_and_changes_nothing(call):
    # Left alone, the call would outlast the helper's time limit.
    code = f"""
        import os, signal, threading
        import numpy as np
        from cgnb import GaussianNB
        X, y = np.broadcast_to(np.arange(200_000.0), (10**7, 200_000)), np.zeros(10**7, np.int8)
        model = GaussianNB().fit(X[:2] + [[0], [1]], [0, 1])
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            model.{call}
        except KeyboardInterrupt:
            print(*model.class_count_)
    """
    assert python(code).stdout.split() == ["1.0", "1.0"]


def test_calls_leak_no_objects_or_references():
    X, y = blobs(100, 4)
    model, row, bad = GaussianNB().fit(X, y.astype(str)), X[0].tolist(), [1, np.nan, 2, 3]

    def calls(n):
        for _ in range(n):
            model.predict_one(row), model.predict_proba_one(row), model.predict(X), model.predict_proba(X[:1])
            model.partial_fit([row], ["1"])
            for call in model.predict_one, lambda x: model.fit([x], ["a"]), lambda x: model.predict([x, "?"]):
                try:
                    call(bad)
                except ValueError:
                    continue
        while gc.collect():  # without the GIL, a model and then its scorer each wait for a collection
            pass
        return tracemalloc.get_traced_memory()[0], [sys.getrefcount(item) for item in (X, row, bad, row[0])]

    tracemalloc.start()
    try:
        (before, references), (after, later) = calls(300), calls(2000)
    finally:
        tracemalloc.stop()
    assert after - before < 2000 * 8
    assert later == references


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("n_jobs", [0, "2"])
def test_a_bad_n_jobs_assigned_after_training_fails_the_next_call(name, n_jobs):
    X, y = sample_for_all(60)
    model = ESTIMATORS[name]().fit(X, y)
    model.n_jobs = n_jobs
    calls = [(method, [X[0]]) for method in ("predict_one", "predict_proba_one")]
    calls += [(method, [X[:1], y[:1]]) for method in ("score", "partial_fit")]
    calls += [(method, [X[:1]]) for method in ("predict", "predict_proba", "explain")]
    calls += [(method, [X[:1]]) for method in ("decision_function", "transform", "score_samples")]
    calls += [("reasons_one", [X[0]]), ("decide_one", [X[0], 1 - np.eye(3)]), ("learn_one", [X[0], y[0]])]
    for method, arguments in calls:
        if hasattr(model, method):
            with pytest.raises(ValueError, match="n_jobs must be"):
                getattr(model, method)(*arguments)
