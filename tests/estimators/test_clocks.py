"""A numeric column that runs one way through the rows does not vote beyond the times that it has seen."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cgnb

N_ROWS = 600


def log_of_events(n_rows=N_ROWS):
    """A measurement and a timestamp. The class grows commoner with time, so the timestamp earns a weight."""
    rng = np.random.default_rng(0)
    shares = np.sort(rng.random(n_rows))
    y = (rng.random(n_rows) < np.where(shares > 0.5, 0.9, 0.1)).astype(int)
    return np.column_stack([rng.normal(y), 1.6e9 + 1e7 * shares]), y


def in_batches(model, X, y):
    for start in range(0, len(y), 70):
        model.partial_fit(X[start : start + 70], y[start : start + 70])
    return model


def row_by_row(model, X, y):
    for row, label in zip(X.tolist(), y.tolist(), strict=True):
        model.learn_one(row, label)
    return model


def reloaded(model):
    model.save(file := io.BytesIO())
    return cgnb.load(io.BytesIO(file.getvalue()))


TRAININGS = {
    "fit": lambda model, X, y: model.fit(X, y),
    "newest first": lambda model, X, y: model.fit(X[::-1], y[::-1]),
    "stream": lambda model, X, y: model.fit(iter(np.array_split(X, 7)), y),
    "batches": in_batches,
    "rows": row_by_row,
    "saved": lambda model, X, y: reloaded(model.fit(X, y)),
    "pickled halfway": lambda model, X, y: in_batches(
        pickle.loads(pickle.dumps(model.fit(X[:300], y[:300]))), X[300:], y[300:]
    ),
}


def votes_on_future(model):
    future, missing = model.predict_proba([[0.3, 1.7e9], [0.3, np.nan]])
    return not np.array_equal(future, missing)


@pytest.mark.parametrize("mixtures", [False, True])
@pytest.mark.parametrize("training", TRAININGS)
def test_a_clock_votes_on_the_past_and_not_on_the_future(training, mixtures):
    X, y = log_of_events(200 if mixtures and training == "rows" else N_ROWS)
    model = TRAININGS[training](cgnb.WeightedNB(mixtures=mixtures), X, y)
    assert model.predict_proba_one([0.3, 1.7e9]) == model.predict_proba_one([0.3, np.nan])
    if mixtures:  # They lag behind the rows that were learned in place, until any other call.
        model.predict(X)
    one_by_one = [list(model.predict_proba_one([0.3, time]).values()) for time in (1.7e9, np.nan, X[-1, 1])]
    rows = np.tile([[0.3, 1.7e9], [0.3, np.nan], [0.3, X[-1, 1]]], (40, 1))  # These are enough to fill a tile.
    proba = model.predict_proba(rows)
    assert_allclose(one_by_one, proba[:3], atol=1e-9)
    assert_array_equal(proba[0], proba[1])
    assert proba[2, 1] > proba[1, 1] + 0.05
    assert_array_equal(model.explain(rows[:1]).values, model.explain(rows[1:2]).values)


def test_a_column_in_no_order_still_votes_beyond_its_values():
    X, y = log_of_events()
    order = np.random.default_rng(0).permutation(N_ROWS)
    assert votes_on_future(cgnb.WeightedNB().fit(X[order], y[order]))


def test_a_small_table_that_was_typed_in_order_has_no_clock():
    model = cgnb.WeightedNB().fit(np.arange(20.0)[:, None], np.arange(20) >= 10)
    assert model.predict([[-5], [25]]).tolist() == [False, True]


def test_ties_missing_values_rows_without_weight_and_one_late_row_leave_a_clock():
    X, y = log_of_events()
    X[:, 1] = X[:, 1].round(-5)
    X[400, 1], weights = X[0, 1], np.arange(N_ROWS) % 5 > 0
    X[~weights, 1], X[401, 1] = np.random.default_rng(0).uniform(0, 2e9, N_ROWS // 5), X[0, 1]
    X[7::11, 1] = np.nan
    model = cgnb.WeightedNB().fit(X, y, weights)
    inside, future = model.explain([[0.3, 1.609e9], [0.3, 1.7e9]]).values[:, 1, 1]
    assert inside > 0.2
    assert abs(future) < 0.05  # Being present may still vote.


@pytest.mark.parametrize(
    "read", [lambda times: times + np.resize([0, 9e4, -6e4], N_ROWS), lambda times: times // 5e6 * 5e6]
)
def test_a_clock_may_be_slightly_out_of_order_or_take_one_step(read):
    X, y = log_of_events()
    X[:, 1] = read(X[:, 1])
    model = cgnb.WeightedNB().fit(X, y)
    assert model.weights_[1] > 0.3
    assert not votes_on_future(model)


def test_forgetting_rows_that_were_out_of_order_restores_a_clock():
    X, y = log_of_events()
    strays = np.random.default_rng(0).permutation(N_ROWS)[:200]
    rows, labels = X[strays] + [0.5, 0], y[strays]
    model = cgnb.WeightedNB().partial_fit(X, y).partial_fit(rows, labels)
    assert votes_on_future(model)
    assert not votes_on_future(model.forget(rows, labels))


def test_no_file_or_pickle_has_a_clock_s_first_or_last_value():
    X, y = log_of_events()
    model = cgnb.WeightedNB().fit(X, y)
    for stored in pickle.dumps(model), pickle.dumps(reloaded(model)):
        assert X[0, 1].tobytes() not in stored
        assert X[-1, 1].tobytes() not in stored


@pytest.mark.parametrize("kind", ["gaussian", "lognormal", "gamma", "poisson"])
@pytest.mark.parametrize("training", TRAININGS)
def test_a_clock_of_a_stated_kind_votes_on_all_the_past_and_not_on_the_future(training, kind):
    X, y = log_of_events()
    X[:, 1] = (X[:, 1] - 1.6e9) // 1e4 + 1001
    model = TRAININGS[training](cgnb.WeightedNB(kinds={1: kind}), X, y)
    latest = X[-40 if training == "rows" else -1, 1]  # Single rows move the range only when the weights are tuned.
    rows = np.tile([[0.3, 2100], [0.3, np.nan], [0.3, latest], [0.3, X[0, 1]]], (200, 1))
    one_by_one = [list(model.predict_proba_one(row).values()) for row in rows[:4]]
    proba = model.predict_proba(rows)
    assert_allclose(one_by_one, proba[:4], atol=1e-9)
    assert_array_equal(proba[0], proba[1])
    assert proba[2, 1] - 0.05 > proba[1, 1] > proba[3, 1] + 0.05
    assert_array_equal(model.predict(rows), proba.argmax(axis=1))
    assert X[0, 1].tobytes() not in pickle.dumps(model)


def test_a_batch_too_small_for_tuning_still_advances_a_clock_of_a_stated_kind():
    X, y = log_of_events()
    model = reloaded(cgnb.WeightedNB(kinds={1: "gaussian"}).fit(X, y))
    assert not votes_on_future(model.partial_fit([[0.0, 1.7e9], [0.1, 1.61e9]], [1, 1], sample_weight=[0, 1]))
    assert votes_on_future(model.partial_fit([[0.0, 1.7e9], [0.1, 1.61e9]], [1, 1]))
