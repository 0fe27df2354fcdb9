"""No call keeps memory or references. Compiled code allocates through Python, so tracemalloc sees its memory too."""

import gc
import re
import sys
import tracemalloc
import weakref
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from support import ESTIMATORS, STREAMING, blobs, sample_for_all

from cgnb import GaussianNB
from cgnb._runtime.dispatch import compiled

X, Y = sample_for_all(90)
SOURCES = sorted(Path(__file__).parents[2].glob("src/**/*.p[xy][idx]"))


@pytest.fixture
def traced():
    def held():
        gc.collect()
        (sys._clear_internal_caches if sys.version_info >= (3, 13) else sys._clear_type_cache)()
        return tracemalloc.get_traced_memory()[0]

    gc.freeze()  # the test session's objects would make each collection slow
    tracemalloc.start()
    yield held
    tracemalloc.stop()
    gc.unfreeze()


def test_tracemalloc_sees_the_kernels_memory(traced):
    job = compiled.Job()
    before = traced()
    job.run(1, False)
    assert traced() - before > 64


@pytest.mark.skipif(not SOURCES, reason="needs the Cython source")
def test_no_kernel_allocates_out_of_its_sight():
    assert not [path.name for path in SOURCES if re.search(r"libc\.stdlib cimport.*alloc", path.read_text("utf-8"))]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_no_call_of_any_estimator_leaks(name, traced):
    model, row, bad = ESTIMATORS[name]().fit(X, Y), X[0].tolist(), X.copy()
    bad[50, 5] = np.inf

    def use_every_method():
        model.fit(X, Y, np.ones(len(Y)))
        if name in STREAMING:
            model.partial_fit(X, Y).forget(X[:9], Y[:9]).decay(0.5).merge(model)
            model.learn_one(row, "a").learn_one(row, "b").forget_one(row, "a")
        model.predict_one(row), model.predict_proba_one(dict(enumerate(row)))
        for method in "predict", "predict_proba", "explain", "score_samples", "decision_function":
            for rows in (X, X[:2], X.tolist(), bad, [row, "?"]) if hasattr(model, method) else ():
                with suppress(ValueError):
                    getattr(model, method)(rows)
        with suppress(ValueError):
            model.fit(bad, Y)

    def held_after_use():
        use_every_method()
        return traced(), [sys.getrefcount(item) for item in (X, Y, row, bad, row[0])]

    # Caches and free lists fill in time, but a leak grows with every round.
    held, references = held_after_use()
    for _ in range(60):
        before = held
        held, later = held_after_use()
        if held == before:
            break
    assert held == before
    assert later == references


@pytest.mark.parametrize(("n_features", "collect"), [(4, True), (2000, False)])
def test_a_replaced_model_is_freed_and_a_large_one_at_once(n_features, collect):
    rows, labels = blobs(20, n_features)
    model = GaussianNB().fit(rows, labels)
    model.predict_one(rows[0])
    old = weakref.ref(model._finish_model())
    model.decay(0.5)
    if collect:
        gc.collect()
    assert old() is None
