"""A kernel column's bins: they follow the rows in any order, and show none of them."""

import io
import pickle
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import with_gaps

from cgnb import KernelNB

N = 3000
RNG = np.random.default_rng(0)
Y, NOISE = RNG.integers(2, size=2 * N), RNG.normal(size=2 * N)
SALARIES = (50_000 * np.exp(NOISE / 2 + Y)).round(2)[:1000]
COLUMNS = {
    "heavy tail": np.exp(3 * (NOISE + 2 * Y)),
    "timestamps": 1.7e9 + NOISE + 2 * Y,
    "a city": np.where(RNG.random(2 * N) < 0.1, RNG.uniform(25, 49, 2 * N), 40.7 + 0.002 * (NOISE + 4 * Y)),
    "a scaled flag": (RNG.random(2 * N) < 0.2 + 0.5 * Y) / 0.497 - 0.9,
    "zero-heavy": np.where(RNG.random(2 * N) < 0.4 + 0.4 * Y, 0, np.exp(NOISE + Y) / 1000),
    "ties": np.round(np.where(Y, NOISE / 2 + RNG.choice([-2, 2], 2 * N), 2 * NOISE)),
}
columns = pytest.mark.parametrize("x", [x[:, None] for x in COLUMNS.values()], ids=COLUMNS)


def streamed(X, y, size, model=None):
    model = model or KernelNB().partial_fit(X[:1], y[:1], classes=[0, 1]).forget(X[:1], y[:1])
    for start in range(0, len(y), size):
        if size == 1:
            model.learn_one(X[start].tolist(), int(y[start]))
        else:
            model.partial_fit(X[start : start + size], y[start : start + size])
    return model


def assert_as_good_as_one_fit(model, x):
    assert_array_equal(model.class_count_, np.bincount(Y[:N]))
    assert_allclose(model._model.family.statistics.table.counts.sum(axis=0), model.class_count_)
    assert model.score(x[N:], Y[N:]) > KernelNB().fit(x[:N], Y[:N]).score(x[N:], Y[N:]) - 0.01


@columns
@pytest.mark.parametrize("size", [1, 70, 500])
@pytest.mark.parametrize("order", ["shuffled", "rising", "falling", "by class"])
def test_a_stream_in_any_order_is_as_good_as_one_fit(x, size, order):
    rows = np.argsort({"shuffled": np.arange(N), "rising": x[:N, 0], "falling": -x[:N, 0], "by class": Y[:N]}[order])
    assert_as_good_as_one_fit(streamed(x[rows], Y[rows], size), x)


@columns
@pytest.mark.parametrize("sort", [False, True])
def test_shards_merge(x, sort):
    shards = np.array_split(np.argsort(x[:N, 0]) if sort else np.arange(N), 25)
    assert_as_good_as_one_fit(reduce(KernelNB.merge, [KernelNB().partial_fit(x[rows], Y[rows]) for rows in shards]), x)


@columns
@pytest.mark.parametrize("size", [1, 300, N])
def test_a_window_that_moves_on_from_wider_rows(x, size):
    wide = x.mean() + 100 * x.std() * NOISE[::-1, None][:N]
    model = KernelNB().fit(wide, Y[:N])
    for start in range(0, N, size):
        rows = slice(start, start + size)
        if size == 1:
            model.learn_one(x[start].tolist(), int(Y[start])).forget_one(wide[start].tolist(), int(Y[start]))
        else:
            model.partial_fit(x[rows], Y[rows]).forget(wide[rows], Y[rows])
    assert_as_good_as_one_fit(model, x)


@pytest.mark.parametrize("weights", [np.ones(N), RNG.random(N)], ids=["equal", "unequal"])
def test_rows_learned_in_place_reach_the_answers_of_the_general_merge(weights):
    X = with_gaps(np.column_stack(list(COLUMNS.values())))
    live, merged = (KernelNB(missing="ignore").fit(X[:20], Y[:20], weights[:20]) for _ in range(2))
    for i in range(20, 300):
        live.learn_one(X[i].tolist(), int(Y[i]), float(weights[i]))
        merged.partial_fit(X[[i]], Y[[i]], sample_weight=weights[[i]])
    answers, expected = [list(live.predict_proba_one(x).values()) for x in X[-30:]], merged.predict_proba(X[-30:])
    assert_allclose([answers, live.predict_proba(X[-30:])], [expected, expected], atol=1e-9)


@pytest.mark.parametrize("rest", [0, np.nan, "light"])
def test_the_few_rows_that_matter_in_a_large_batch_get_their_bins(rest):
    x, y, weights = np.full(200_000, 1.0 if rest == "light" else rest), np.arange(200_000) % 2, np.ones(200_000)
    rows = RNG.choice(len(x), 300, replace=False)
    if rest == "light":
        x, weights = RNG.uniform(0, 1e4, len(x)), weights / 1e6
    x[rows], weights[rows] = 50 + NOISE[:300] + 6 * y[rows], 1
    assert KernelNB(missing="ignore").fit(x[:, None], y, weights).score(x[rows, None], y[rows]) > 0.98


def shown(model, values):
    """Those that a file or a pickle holds, or nearly."""
    file = io.BytesIO()
    model.save(file)
    with np.load(io.BytesIO(file.getvalue())) as arrays:
        stored = np.concatenate([each.ravel() for each in arrays.values() if each.dtype.kind == "f"])
    pickled, knots = pickle.dumps(model), model._model.family.statistics.knots(0)
    return [v for v in values if np.abs(np.r_[stored, knots] - v).min() < 0.004 or np.float64(v).tobytes() in pickled]


@pytest.mark.parametrize("n", [1, 2, 4, 9, 60, 1000])
@pytest.mark.parametrize("values", [SALARIES, SALARIES.round(-3) + np.arange(1000) * 2**20], ids=["cents", "round"])
def test_no_row_is_shown(n, values):
    x, y = values[:n, None], Y[:n]
    shards = [KernelNB().partial_fit(x[rows], y[rows]) for rows in np.array_split(np.arange(n), min(n, 7))]
    left = KernelNB().fit(values[:, None], Y[:1000]).partial_fit(x, y).forget(values[:, None], Y[:1000])
    models = [KernelNB().fit(x, y), KernelNB(bandwidth=1e-3).fit(x, y), streamed(x, y, 1), streamed(x, y, 3), left]
    for model in *models, reduce(KernelNB.merge, shards), KernelNB().fit(x, y, np.r_[0.5, np.full(n - 1, 0.01)]):
        assert not shown(model, values)


@pytest.mark.parametrize("later", [0, 500])
@pytest.mark.parametrize("one_row", [False, True])
def test_a_value_is_shown_only_while_five_rows_have_it(later, one_row):
    value, x = 61_234.56, SALARIES[:, None]
    for weight in 4, 5:
        model = KernelNB().fit(np.r_[[[value]], x[:40]], np.r_[0, Y[:40]], np.r_[weight, np.ones(40)])
        assert bool(shown(model, [value])) == (weight == 5)
    streamed(x[40 : 40 + later], Y[40 : 40 + later], 50, model)
    assert not shown(model.forget_one([value], 0) if one_row else model.forget([[value]], [0]), [value])


def test_a_fit_leaves_few_rows_in_a_bin_only_if_they_lie_apart():
    x = np.r_[NOISE[:200], 1e6][:, None]
    lows, highs, counts = KernelNB().fit(x, Y[:201])._model.family.statistics.bins(0)
    assert counts.sum(axis=1)[1:-2].min() > 4.99
    assert counts[-1].sum() == 1
    assert highs[-1] - lows[-1] > 1e5
