"""Numbers that are names get a second vote by their exact value."""

import io
import pickle
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cgnb
from cgnb._runtime.dispatch import compiled
from cgnb._statistics import values as statistics


def postcodes(n_rows=3000, n_codes=150, n_classes=2, scale=1.0):
    """A code that gives the class nine times in ten, and a measurement that says little."""
    rng = np.random.default_rng(0)
    codes, which = rng.choice(np.arange(10000, 99999), n_codes, replace=False), rng.integers(0, n_codes, n_rows)
    y = np.where(rng.random(n_rows) < 0.9, which % n_classes, rng.integers(0, n_classes, n_rows))
    return np.column_stack([codes[which] * scale, rng.normal(0.3 * y)]), y


def second_votes(model):
    """From each value of the first column that votes, to its unweighted vote in each class."""
    [term] = (term for term in model._finish_model().terms if hasattr(term, "values"))
    return dict(zip(term.values[0].tolist(), term.tables[0], strict=True))


def expected_votes(values, y, weights):
    votes, shares = {}, np.bincount(y, weights) / weights.sum()
    for value, n_rows in Counter(values[weights > 0].tolist()).items():
        seen = np.bincount(y, weights * (values == value))
        if n_rows >= 5:
            votes[value] = np.log((seen + 1) / (seen.sum() * shares + 1))
    return votes


def assert_same_votes(votes, expected):
    assert votes.keys() == expected.keys()
    assert_allclose([votes[value] for value in expected], list(expected.values()), atol=1e-9)


def stored_forms(model):
    model.save(file := io.BytesIO())
    with np.load(io.BytesIO(file.getvalue())) as arrays:
        return b"".join(bytes(arrays[name]) for name in arrays if not name.endswith("json")), pickle.dumps(model)


@pytest.mark.parametrize(("n_classes", "scale"), [(2, 1.0), (5, 1.0), (2, -1 / 7), (2, 1e9)])
def test_codes_are_learned_whatever_numbers_they_are(n_classes, scale):
    X, y = postcodes(4000, n_classes=n_classes, scale=scale)
    model = cgnb.WeightedNB().fit(X[:3000], y[:3000])
    assert list(model.value_weights_) == [0]
    assert model.score(X[3000:], y[3000:]) > 0.89
    assert model.feature_importances_[0] > 0.9


def test_a_quantity_with_ties_gets_no_second_vote():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 5000)
    assert cgnb.WeightedNB().fit(rng.normal(40 + 8 * y, 10).round()[:, None], y).value_weights_ == {}


def test_the_votes_follow_from_the_weighted_counts():
    X, y = postcodes(1500)
    weights = np.random.default_rng(1).integers(0, 4, len(y)).astype(float)
    assert_same_votes(second_votes(cgnb.WeightedNB().fit(X, y, weights)), expected_votes(X[:, 0], y, weights))


def test_streams_batches_rows_and_forgetting_count_as_one_fit_does():
    X, y = postcodes(1500)
    expected = expected_votes(X[:, 0], y, np.ones(len(y)))
    assert_same_votes(second_votes(cgnb.WeightedNB().fit(iter(np.array_split(X, 30)), y)), expected)
    model = cgnb.WeightedNB()
    for rows in np.array_split(np.arange(1200), 20):
        model.partial_fit(X[rows], y[rows])
    for row, label in zip(X[1200:].tolist(), y[1200:].tolist(), strict=True):
        model.learn_one(row, label)
    live = [list(model.predict_proba_one(row).values()) for row in X[:200].tolist()]
    assert_allclose(live, model.predict_proba(X[:200]), atol=1e-9)
    assert_same_votes(second_votes(model), expected)
    model.forget(X[:300], y[:300])
    for row, label in zip(X[300:400].tolist(), y[300:400].tolist(), strict=True):
        model.forget_one(row, label)
    assert_same_votes(second_votes(model), expected_votes(X[400:, 0], y[400:], np.ones(1100)))


def test_the_second_vote_is_shown_with_its_column():
    X, y = postcodes()
    model = cgnb.WeightedNB().fit(X, y)
    explanation = model.explain(X[:70])
    assert explanation.values.shape == (70, 2, 2)
    scores = explanation.base_values + explanation.values.sum(axis=1)
    assert_allclose(scores[:, 1] - scores[:, 0], np.diff(model.predict_log_proba(X[:70]))[:, 0], atol=1e-9)
    _, cell, vote = model.reasons_one(X[0].tolist())[0]
    assert cell == X[0, 0]
    assert_allclose(vote, np.ptp(explanation.values[0, 0]))


@pytest.mark.parametrize("weight", [1.0, 50.0, 1e-3])
def test_a_value_is_stored_only_while_five_rows_have_it(weight):
    X, y = postcodes()
    code = np.float64(54321.125)
    rows, labels, weights = np.column_stack([np.full(5, code), np.arange(5) / 7]), np.arange(5) % 2, np.full(5, weight)
    model = cgnb.WeightedNB().fit(np.r_[X, rows[:4]], np.r_[y, labels[:4]], np.r_[np.ones(len(y)), weights[:4]])
    assert not any(code.tobytes() in stored for stored in stored_forms(model))
    model.partial_fit(rows[4:], labels[4:], sample_weight=weights[4:])
    assert all(code.tobytes() in stored for stored in stored_forms(model))
    model.forget(rows[:1], labels[:1], sample_weight=weights[:1])
    assert code not in second_votes(model)
    assert code not in second_votes(pickle.loads(pickle.dumps(model)))


def test_a_saved_model_keeps_its_answers_and_goes_on_counting():
    X, y = postcodes()
    model = cgnb.WeightedNB().fit(X[:2900], y[:2900])
    copy = pickle.loads(pickle.dumps(model))
    assert_allclose(copy.predict_proba(X), model.predict_proba(X), rtol=0, atol=0)
    assert_same_votes(second_votes(copy.partial_fit(X[2900:], y[2900:])), expected_votes(X[:, 0], y, np.ones(3000)))


def test_a_full_table_keeps_the_common_values(monkeypatch):
    monkeypatch.setattr(statistics, "MOST_VALUES", 400)
    X, y = postcodes(6000, 60)
    X[::2, 0] = 1e6 + np.random.default_rng(0).permutation(3000)
    model = cgnb.WeightedNB().fit(X, y)
    assert second_votes(model).keys() == set(X[1::2, 0].tolist())
    assert max(table.size for table in model._finish_model().parts[1].statistics.tables) <= 400


def test_measurements_that_never_repeat_take_no_memory():
    X = np.random.default_rng(0).normal(size=20000)
    tracemalloc.start()
    table = compiled.ValueTable(2, 2**18)
    for part in np.split(X, 200):
        table.add(compiled.table_of(part, np.ones((100, 2, 2)) * [1, 0], 200), [0, 1], 1)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert table.is_closed
    assert size < 100_000
