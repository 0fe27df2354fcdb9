"""WeightedNB's weights go on learning. The oracle is one fit of all the rows."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cgnb import WeightedNB
from cgnb._tuning import optimiser

N = 1500
RNG = np.random.default_rng(0)
Y = RNG.choice(3, 2 * N, p=[0.5, 0.3, 0.2])
SIGNALS = RNG.normal(size=(2 * N, 3)) + 1.5 * np.eye(3)[Y]
X = np.column_stack([SIGNALS, SIGNALS[:, [0, 0, 0]] + 0.1 * RNG.normal(size=(2 * N, 3)), RNG.normal(size=2 * N)])


def loss(model):
    return -model.predict_log_proba(X[N:])[np.arange(N), Y[N:]].mean()


def streamed(rows, size, x=X, **params):
    model = WeightedNB(**params)
    for start in range(0, len(rows), size):
        model.partial_fit(x[rows[start : start + size]], Y[rows[start : start + size]])
    return model


def one_at_a_time(model, rows):
    for i in rows:
        model.learn_one(X[i].tolist(), int(Y[i]))
    return model


BEST = loss(WeightedNB().fit(X[:N], Y[:N]))


@pytest.mark.parametrize("dense_size", [0, 512])
def test_small_batches_end_near_one_fit(dense_size, monkeypatch):
    monkeypatch.setattr(optimiser, "DENSE_SIZE", dense_size)
    assert loss(streamed(np.arange(N), 50)) < BEST + (0.015 if dense_size else 0.03)


def test_single_rows_start_a_model_and_end_near_one_fit():
    assert loss(one_at_a_time(WeightedNB(), range(N))) < BEST + 0.015


def test_a_column_that_comes_only_in_the_last_batch_gets_its_weight():
    late = np.where((np.arange(2 * N) < 200)[:, None] & (np.arange(7) == 1), np.nan, X)
    model = WeightedNB().partial_fit(late[:200], Y[:200])
    assert model.weights_[1] == 0
    assert model.partial_fit(late[200:N], Y[200:N]).weights_[1] == pytest.approx(1, abs=0.3)


def test_a_first_batch_of_one_class_does_not_fix_the_weights():
    first = np.flatnonzero(Y[:N] == 0)[:50]
    assert loss(streamed(np.r_[first, np.setdiff1d(np.arange(N), first)], 50)) < BEST + 0.02


@pytest.mark.parametrize("key", [Y, X[:, 1]], ids=["class", "column"])
def test_sorted_rows_do_not_mislead_the_weights(key):
    model, whole = streamed(np.argsort(key[:N], kind="stable"), 100, SIGNALS), WeightedNB().fit(SIGNALS[:N], Y[:N])
    assert model.score(SIGNALS[N:], Y[N:]) > whole.score(SIGNALS[N:], Y[N:]) - 0.03


def test_asking_between_rows_changes_no_answer_and_stops_no_learning():
    model = WeightedNB().fit(X[:30], Y[:30])
    weights = model.weights_
    for i in range(30, 90):
        live = one_at_a_time(model, [i]).predict_proba_one(X[0].tolist())
        assert_allclose(model.predict_proba(X[:2])[0], list(live.values()), atol=1e-9)
    assert (model.weights_ != weights).any()


def test_a_copy_goes_on_learning_as_the_original_does():
    model = one_at_a_time(streamed(np.arange(300), 100), range(300, 310))
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(*(one_at_a_time(each, range(310, 400)).predict_proba(X[:50]) for each in (model, copy)))


@pytest.mark.parametrize("at_once", [True, False])
def test_the_weights_tell_nothing_of_a_forgotten_row(at_once):
    def stored(value):
        row, model = [value, 0.0, 0.0], WeightedNB(kinds=dict.fromkeys(range(3), "gaussian"))
        if at_once:
            model.fit(np.r_[SIGNALS[:300], [row]], np.r_[Y[:300], 1])
        else:
            model.fit(SIGNALS[:300], Y[:300]).learn_one(row, 1)
        model.forget_one(row, 1).save(file := io.BytesIO())
        arrays = np.load(io.BytesIO(file.getvalue()))
        return np.concatenate([arrays[name].ravel() for name in arrays if "." not in name or "experience" in name][2:])

    steps = np.diff([stored(value) for value in np.linspace(-1, 1, 24)], axis=0)
    assert np.abs(np.sign(steps).sum(axis=0)).max() < 12
