"""The laws that every estimator obeys when threads share it."""

import copy
import pickle
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import ESTIMATORS, STREAMING, assert_as_one_fit, sample_for_all

X, Y = sample_for_all()
QUERIES = sample_for_all(20, seed=1)[0]


@pytest.fixture(autouse=True)
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def together(*calls):
    """The results of calls that start at the same moment, each in its own thread."""
    start = threading.Barrier(len(calls))
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: (start.wait(), call())[1], calls))


def updates(name):
    """One of each way to change a fitted model."""
    yield lambda model: model.fit(X[:150], Y[:150])
    if name != "complement":
        yield lambda model: setattr(model, "class_prior_", [0.6, 0.3, 0.1])
    if name in STREAMING:
        yield lambda model: model.partial_fit(X[150:], Y[150:])
        yield lambda model: model.decay(0.5)
        for row in range(4):
            yield lambda model, row=row: model.partial_fit(X[[row]], Y[[row]])


def answers(model):
    """From separate calls, each of which may see another version of the model."""
    return [
        model.predict_proba(QUERIES).ravel(),
        list(model.predict_proba_one(QUERIES[0]).values()),
        pickle.loads(pickle.dumps(model)).predict_proba(QUERIES).ravel(),
    ]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_reader_sees_one_whole_version(name):
    model, twin, done = ESTIMATORS[name]().fit(X, Y), ESTIMATORS[name]().fit(X, Y), threading.Event()
    versions = [answers(twin)]
    for update in updates(name):
        update(twin)
        versions.append(answers(twin))

    def write():
        try:
            for update in updates(name):
                update(model)
                done.wait(0.002)
        finally:
            done.set()
        return []

    def read():
        seen = [answers(model)]
        while not done.is_set():
            seen.append(answers(model))
        return seen

    for seen in together(write, read, read):
        for reading in seen:
            for call, answer in enumerate(reading):
                assert any(np.allclose(answer, version[call], rtol=1e-9, atol=0) for version in versions)
    assert_allclose(model.predict_proba(QUERIES), twin.predict_proba(QUERIES), rtol=1e-9)


@pytest.mark.parametrize("name", STREAMING)
def test_a_row_that_comes_while_a_reader_finishes_the_draft_is_learned_as_ever(name):
    model, twin = (STREAMING[name]().fit(X[:150], Y[:150]).learn_one(X[150], Y[150]) for _ in range(2))
    model._state.learner.close()  # This is as far as the reader has got.
    for each in model, twin:
        each.learn_one(X[151], Y[151])
    assert type(model._state) is type(twin._state)
    assert_allclose(model.predict_proba(QUERIES), twin.predict_proba(QUERIES), rtol=1e-9)


@pytest.mark.parametrize("name", STREAMING)
def test_concurrent_writers_lose_nothing(name):
    model = STREAMING[name]().partial_fit(X[:120], Y[:120])

    def writer(rows, batches):
        return lambda: [model.partial_fit(X[batch], Y[batch]) for batch in np.split(rows, batches)]

    rows = np.arange(120, 240)
    together(writer(rows[:10], 10), writer(rows[10:20], 10), writer(rows[20:60], 10), writer(rows[60:-3], 3))
    # Single rows redraw a kernel column's bins only at times, so a batch must come last.
    assert_as_one_fit(model.partial_fit(X[-3:], Y[-3:]), STREAMING[name]().fit(X, Y), QUERIES)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_threads_may_race_to_the_first_prediction(name):
    model = ESTIMATORS[name]().fit(X, Y)
    fresh = copy.deepcopy(model)
    for proba in together(*[lambda: fresh.predict_proba(X)] * 3):
        assert_array_equal(proba, model.predict_proba(X))


@pytest.mark.parametrize("name", STREAMING)
def test_a_slow_update_is_not_starved_by_quick_ones(name):
    rows, labels = sample_for_all(20_000)
    model, done = STREAMING[name]().fit(X, Y), threading.Event()

    def learn():
        try:
            model.partial_fit(rows, labels)
        finally:
            done.set()

    def fade():
        for _ in range(50_000):
            if done.wait(0.0001):
                return "it finished"
            model.decay(1)

    assert together(learn, fade)[1] == "it finished"
    assert model.class_count_.sum() == len(X) + len(rows)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_copying_never_touches_the_warning_filters(name, monkeypatch):
    model = ESTIMATORS[name]().fit(X, Y)
    with monkeypatch.context() as patch:
        for function in "catch_warnings", "simplefilter", "filterwarnings":
            patch.setattr(warnings, function, None)
        twin = pickle.loads(pickle.dumps(copy.deepcopy(model)))
        assert_array_equal(twin.fit(X, Y).predict(QUERIES), model.predict(QUERIES))
