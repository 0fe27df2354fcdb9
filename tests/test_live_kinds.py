"""Every kind of column and every joint family learns a row in place, and ends as `partial_fit` would."""

import math
import pickle
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import blobs, with_missing

import cgnb
from cgnb._model.draft import Draft
from cgnb._model.journal import LAGGING_ROWS


@pytest.fixture
def merges(monkeypatch):
    """Return a list that grows by one whenever a row takes the general route."""
    calls, measure = [], cgnb._estimators.base.measure

    def counted(*arguments):
        calls.append(1)
        return measure(*arguments)

    for module in cgnb._estimators.base, cgnb._estimators.streaming:
        monkeypatch.setattr(module, "measure", counted)
    return calls


def proba_by_rows(model, rows):
    return np.array([list(model.predict_proba_one(x).values()) for x in rows])


def joint_model(option, n_rows, missing=0.0):
    """Return a WeightedNB whose weights stand for the next thousand rows, and 1,000 more rows than it has learned."""
    X, y = blobs(n_rows + 1000, 3, 3)
    X[:, 1] += X[:, 0] * (y - 1)
    X = with_missing(X, missing)
    model = cgnb.WeightedNB(kinds=dict.fromkeys(range(3), "gaussian"), **{option: True})
    return model.fit(X[:n_rows], y[:n_rows]).partial_fit(X[:50], y[:50]), X, y


@pytest.mark.parametrize("option", ["correlations", "mixtures"])
@pytest.mark.parametrize("missing", [0, 0.1])
def test_joint_families_end_as_partial_fit_would(option, missing, merges):
    model, X, y = joint_model(option, 12_000, missing)
    expected, weights = pickle.loads(pickle.dumps(model)), np.linspace(0.5, 2, len(y))
    merges.clear()
    for i in range(12_000, 12_300):
        model.learn_one(dict(enumerate(X[i].tolist())), y[i], weights[i]).predict_one(X[i])
        model.forget_one(X[i - 12_000], y[i - 12_000])
    assert len(merges) <= 1
    expected.partial_fit(X[12_000:12_300], y[12_000:12_300], sample_weight=weights[12_000:12_300])
    expected.forget(X[:300], y[:300])
    assert any(model.correlation_weights_.values())
    assert_allclose(model.predict_proba(X[-50:]), expected.predict_proba(X[-50:]), atol=1e-9)


def test_one_row_answers_lag_by_a_bounded_number_of_rows():
    model, X, y = joint_model("correlations", 12_000)
    shifted, queries = X[12_000 : 12_000 + LAGGING_ROWS] * [1, -1, 1], X[-20:]
    for x, label in zip(shifted, y[12_000:], strict=False):
        model.learn_one(x, label, 20)
    model.learn_one(X[0], y[0], 1e-9)  # The terms catch up before this row, which is too light to show.
    assert_allclose(proba_by_rows(model, queries), model.predict_proba(queries), atol=1e-9)


def test_correlations_refuse_a_row_in_its_own_call():
    X, y = blobs(3000, 3, 2)
    model = cgnb.WeightedNB(correlations=True).fit(X, y).partial_fit(X[:50], y[:50]).learn_one(X[0], y[0])
    with pytest.raises(ValueError, match="cannot have been learned"):
        model.forget_one([1e4, 0, 0], y[0])
    assert model.class_count_.sum() == 3051
    assert len(model.correlation_weights_) == 3


def dates_of(name, rng, n):
    """Return seconds since 1970 that come in one of several ways."""
    day = 86400
    if name == "rising":
        return 1.6e9 + np.arange(n) * day / 3
    if name == "decades":
        return rng.uniform(-20, 40, n) * 365 * day
    if name == "pauses":
        return rng.choice([-3e9, 1e9, 1.01e9, 6e9], n) + rng.uniform(0, 50 * day, n)
    return 1.7e9 + rng.integers(0, 70, n) * day


def stream_of(name, n=500):
    """Return rows of a number and two columns of the kind that is named, their labels, and the stated kinds."""
    rng = np.random.default_rng(0)
    if name == "text":  # The words drift, so that they come and go. One class never has the second column.
        y = rng.integers(0, 3, n)
        texts = [" ".join(f"w{word}x" for word in rng.zipf(1.5, rng.integers(9)) + y[i] + i // 50) for i in range(n)]
        titles = [f"Été {text[:9]}" if label else np.nan for text, label in zip(texts[::-1], y, strict=True)]
        texts[::3] = [text.split() for text in texts[::3]]
        return [list(row) for row in zip(rng.normal(y), texts, titles, strict=True)], y, {1: "text", 2: "text"}
    if name.startswith("gamma"):
        y = rng.integers(0, 3, n)
        cells = with_missing(rng.gamma(0.05 + 3 * y[:, None], size=(n, 2)), 0.1)
        if name == "gamma, narrow":  # One class is constant, and another never has the second column.
            cells = np.where(y[:, None] == 0, 5000.0, 5000 + cells / 100)
            cells[y == 1, 1] = np.nan
        return np.column_stack([rng.normal(y), cells]).tolist(), y, {1: "gamma", 2: "gamma"}
    seconds = np.column_stack([dates_of(name, rng, n), dates_of("days", rng, n)]).astype(int)
    y = np.where(rng.random(n) < 0.7, (seconds[:, 0] // (20 * 86400) + seconds[:, 0] // 43200 % 2) % 3, 0)
    cells = seconds.astype("M8[s]").astype(object)
    cells[rng.random(cells.shape) < 0.1] = None
    return [[rng.normal(label), *own] for label, own in zip(y, cells, strict=True)], y, {1: "date", 2: "date"}


@pytest.mark.parametrize("name", ["rising", "decades", "pauses", "days", "gamma", "gamma, narrow", "text"])
@pytest.mark.parametrize("scale", [1, 1e-3])
def test_a_window_answers_as_a_fit_of_its_rows(name, scale, merges):
    rows, y, kinds = stream_of(name)
    weights = np.ones(len(y)) if scale == 1 else scale * np.random.default_rng(1).uniform(0.5, 2, len(y))
    model = cgnb.MixedNB(kinds=kinds).fit(rows[:200], y[:200], weights[:200])
    n_merges = 0
    for start in range(0, 300, 75):
        merges.clear()
        for i in range(start, start + 75):
            model.learn_one(rows[200 + i], y[200 + i], weights[200 + i]).forget_one(rows[i], y[i], weights[i])
        answers, n_merges = proba_by_rows(model, rows), n_merges + len(merges)
        assert not model._state.is_finished
        window = slice(start + 75, start + 275)
        expected = cgnb.MixedNB(kinds=kinds).fit(rows[window], y[window], weights[window]).predict_proba(rows)
        assert_allclose(answers, expected, atol=1e-9)
    assert_allclose(model.predict_proba(rows), expected, atol=1e-9)
    assert n_merges <= 6


@pytest.mark.parametrize("name", ["rising", "gamma", "text"])
@pytest.mark.parametrize("parameters", [{"alpha": 0.3}, {"half_life": 40}, {"alpha": 2, "half_life": 90}])
def test_a_stream_from_nothing_answers_as_one_fit(name, parameters):
    rows, y, kinds = stream_of(name)
    model = cgnb.MixedNB(kinds=kinds, **parameters)
    for x, label in zip(rows, y, strict=True):
        model.learn_one(x, label)
    expected = cgnb.MixedNB(kinds=kinds, **parameters).fit(rows, y).predict_proba(rows)
    assert_allclose(proba_by_rows(model, rows), expected, atol=1e-8)
    assert not model._state.is_finished
    assert_allclose(model.predict_proba(rows), expected, atol=1e-8)


@pytest.mark.parametrize("name", ["rising", "gamma", "text"])
def test_weighted_nb_learns_each_kind_in_place(name, merges):
    rows, y, kinds = stream_of(name)
    kinds[0] = "gaussian"
    model = cgnb.WeightedNB(kinds=kinds).fit(rows[:450], y[:450]).partial_fit(rows[450:460], y[450:460])
    expected = pickle.loads(pickle.dumps(model)).partial_fit(rows[460:470], y[460:470])
    merges.clear()
    for i in range(460, 470):
        model.learn_one(rows[i], y[i])
    assert not merges
    assert model._state.row_scorer is model._state.learner
    assert_allclose(proba_by_rows(model, rows), model.predict_proba(rows), atol=1e-9)
    model.forget(rows[:5], y[:5])  # This also brings the votes of missing values up to date.
    assert_allclose(model.predict_proba(rows), expected.forget(rows[:5], y[:5]).predict_proba(rows), atol=1e-9)


@pytest.mark.parametrize(
    ("name", "method", "cell"),
    [
        ("days", "forget_one", np.datetime64("1999-01-01")),
        ("days", "learn_one", np.inf),
        ("text", "forget_one", "w1x new"),
        ("gamma", "forget_one", 1e6),
        ("gamma", "learn_one", -1),
    ],
)
def test_a_refused_row_changes_nothing(name, method, cell):
    rows, y, kinds = stream_of(name)
    model = cgnb.MixedNB(kinds=kinds).fit(rows, y).learn_one(rows[0], y[0])
    before = proba_by_rows(model, rows)
    with pytest.raises(ValueError, match="column 1"):
        getattr(model, method)([rows[0][0], cell, rows[0][2]], y[0])
    assert_allclose(proba_by_rows(model, rows), before, atol=1e-9)


@pytest.mark.parametrize("name", ["decades", "gamma", "text"])
def test_threads_lose_no_rows(name):
    def work(numbers):
        for i in numbers:
            model.learn_one(rows[i], y[i], 2).forget_one(rows[i], y[i])
            assert sum(model.predict_proba_one(rows[i]).values()) == pytest.approx(1)
            if i % 100 == 0:
                model.predict(rows[:3])

    rows, y, kinds = stream_of(name)
    model, interval = cgnb.MixedNB(kinds=kinds).fit(rows[:50], y[:50]), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(work, np.arange(50, 500).reshape(3, -1)))
    finally:
        sys.setswitchinterval(interval)
    assert_allclose(model.predict_proba(rows), cgnb.MixedNB(kinds=kinds).fit(rows, y).predict_proba(rows), atol=1e-9)


@pytest.mark.parametrize("kind", ["gamma", "lognormal"])
def test_a_constant_class_stays_constant_between_a_batch_and_single_rows(kind):
    # Where NumPy has its own logarithm, it differs from the C library's in the last bit of a few of these.
    values = np.random.default_rng(0).uniform(0.5, 20, 200_000)
    differ = np.log(values) != [math.log(value) for value in values]
    for value in [*values[differ][:3], 1.3, 5000.0]:
        rows, y = [[value], [value * (1 + 1e-6)], [value], [value * (1 + 3e-6)]] * 10, [0, 1] * 20
        model = cgnb.MixedNB(kinds={0: kind}).fit(rows[:20], y[:20])
        for row, label in zip(rows[20:], y[20:], strict=True):
            model.learn_one(row, label)
        expected = cgnb.MixedNB(kinds={0: kind}).fit(rows, y).predict_proba(rows)
        assert_allclose(model.predict_proba(rows), expected, rtol=1e-5)


def test_threads_that_read_at_once_finish_a_draft_once(monkeypatch):
    def slow_finish(draft):
        calls.append(1)
        time.sleep(0.05)  # The other readers arrive meanwhile.
        return finish(draft)

    rows, y, kinds = stream_of("text")
    model, calls, finish = cgnb.MixedNB(kinds=kinds).fit(rows[:50], y[:50]).learn_one(rows[50], y[50]), [], Draft.finish
    monkeypatch.setattr(Draft, "finish", slow_finish)
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(model.predict_proba, [rows] * 3))
    assert len(calls) == 1
    assert_allclose(answers, [cgnb.MixedNB(kinds=kinds).fit(rows[:51], y[:51]).predict_proba(rows)] * 3, atol=1e-9)


# New categories

SALE_KINDS = {"shop": "categorical", "user": "categorical"}


def shop_name(number):
    return "shop" + "".join("abcdefghij"[int(digit)] for digit in str(number))


def make_sales(n_rows):
    """Return rows in which new shops and users keep coming, and their labels."""
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 3, n_rows).tolist()
    rows = []
    for i, label in enumerate(labels):
        shop = shop_name(3 * (i // 24 + rng.integers(12)) + (label if rng.random() < 0.8 else 0))
        user = None if i % 11 == 0 else f"u{rng.integers(40 + i // 5)}"
        rows.append({"shop": shop, "amount": rng.normal() + label, "user": user})
    return rows, labels


SALES, OUTCOMES = make_sales(1500)


def learn_each(model, rows, labels):
    for row, label in zip(rows, labels, strict=True):
        model.learn_one(row, label)
    return model


@pytest.mark.parametrize("kinds", [SALE_KINDS, None], ids=["stated", "inferred"])
@pytest.mark.parametrize("parameters", [{}, {"alpha": 0.5, "unseen": "raise"}, {"half_life": 30}])
def test_new_categories_are_learned_in_place(kinds, parameters, merges):
    model = cgnb.MixedNB(kinds=kinds, **parameters).partial_fit(SALES[:300], OUTCOMES[:300])
    merges.clear()
    learn_each(model, SALES[300:], OUTCOMES[300:])
    assert len(merges) <= 8
    live = proba_by_rows(model, SALES[-100:])
    expected = cgnb.MixedNB(kinds=kinds, **parameters).fit(SALES, OUTCOMES)
    assert_allclose(live, expected.predict_proba(SALES[-100:]), atol=1e-8)
    assert model.categories_ == expected.categories_
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(SALES[-100:]), live, atol=1e-8)


def test_weighted_nb_learns_new_categories_in_place(merges):
    model = cgnb.WeightedNB(mixtures=True).fit(SALES[:1200], OUTCOMES[:1200]).partial_fit(SALES[:5], OUTCOMES[:5])
    expected = pickle.loads(pickle.dumps(model)).partial_fit(SALES[1200:1260], OUTCOMES[1200:1260])
    n_known = len(model.categories_["shop"])
    merges.clear()
    learn_each(model, SALES[1200:1260], OUTCOMES[1200:1260])
    assert not merges
    assert len(model.categories_["shop"]) == len(expected.categories_["shop"]) > n_known
    assert_allclose(model.predict_proba(SALES[-300:]), expected.predict_proba(SALES[-300:]), atol=0.05)


def test_another_spelling_of_a_new_category_joins_it(merges):
    model, expected = (cgnb.MixedNB().fit(SALES[:300], OUTCOMES[:300]) for _ in range(2))
    merges.clear()
    learn_each(model, [{**SALES[0], "shop": shop} for shop in ("Kiosk", " kiosk", "KIOSK")], [0, 1, 1])
    assert not merges
    expected.partial_fit([{**SALES[0], "shop": "Kiosk"}] * 3, [0, 1, 1])
    assert model.categories_ == expected.categories_
    assert_allclose(model.predict_proba(SALES[:50]), expected.predict_proba(SALES[:50]))


def test_an_unseen_category_has_no_vote_beside_new_ones():
    model = learn_each(cgnb.MixedNB().fit(SALES[:300], OUTCOMES[:300]), SALES[300:400], OUTCOMES[300:400])
    unseen, missing = proba_by_rows(model, [{**SALES[0], "shop": shop} for shop in ("elsewhere", None)])
    assert_allclose(unseen, missing)


@pytest.mark.parametrize(("amount", "label"), [(np.inf, 0), (1.0, 7)])
def test_a_refused_row_leaves_no_category(amount, label):
    model, expected = (cgnb.MixedNB().fit(SALES[:300], OUTCOMES[:300]) for _ in range(2))
    learn_each(model, SALES[300:400], OUTCOMES[300:400])
    with pytest.raises(ValueError, match="amount|7"):
        model.learn_one({"shop": "Kiosk", "amount": amount, "user": "nobody"}, label)
    row = {"shop": "KIOSK", "amount": 1.0, "user": None}
    model.learn_one(row, 0)
    expected.partial_fit([*SALES[300:400], row], [*OUTCOMES[300:400], 0])
    assert model.categories_ == expected.categories_
    assert_allclose(model.predict_proba(SALES[:50]), expected.predict_proba(SALES[:50]))


def test_a_new_category_is_forgotten_with_its_row():
    model, row = cgnb.MixedNB().fit(SALES[:300], OUTCOMES[:300]), {**SALES[0], "shop": "kiosk"}
    before = model.categories_
    with pytest.raises(ValueError, match="cannot have been learned"):
        model.forget_one(row, 0)
    assert model.learn_one(row, 0).forget_one(row, 0).categories_ == before


@pytest.mark.parametrize("is_read", [False, True])
def test_a_draft_does_not_go_on_learning_keys_as_categories(is_read):
    model = cgnb.MixedNB()
    for i in range(150):
        model.learn_one({"id": shop_name(1000 + i), "x": float(i % 3)}, i % 2)
        if is_read:
            pickle.dumps(model)
    assert model._state.encoder.encodings[0].kind == "ignore"


def test_threads_share_the_new_categories():
    model = cgnb.MixedNB(kinds=SALE_KINDS).fit(SALES[:300], OUTCOMES[:300])

    def work(first):
        for i in range(300 + first, len(SALES), 4):
            model.predict_one(SALES[i])
            model.learn_one(SALES[i], OUTCOMES[i])
            if i % 97 == 0:
                pickle.dumps(model)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    expected = cgnb.MixedNB(kinds=SALE_KINDS).fit(SALES, OUTCOMES)
    assert_allclose(model.predict_proba(SALES), expected.predict_proba(SALES), atol=1e-9)
