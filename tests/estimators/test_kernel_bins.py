"""A kernel column's bins: they follow the rows in any order, and show none of them."""

import io
import pickle
import tracemalloc
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import kernel_counts, with_missing

from cgnb import GaussianNB, KernelNB, WeightedNB

pytestmark = pytest.mark.filterwarnings("ignore:y has .* distinct values")  # Some tests have hundreds of classes.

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
    "whole numbers": np.argsort(RNG.random(150)).reshape(2, -1)[Y ^ (NOISE > 1.5), RNG.integers(75, size=2 * N)] * 1.0,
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


def log_loss(model, x, y):
    return -model.predict_log_proba(x)[np.arange(len(y)), y].mean()


def assert_as_good_as_one_fit(model, x, y=Y):
    """Of a model that has learned the first N rows, on the others."""
    whole = KernelNB().fit(x[:N], y[:N])
    assert_array_equal(model.class_count_, whole.class_count_)
    assert_allclose(kernel_counts(model), kernel_counts(whole), rtol=1e-9)
    assert model.score(x[N:], y[N:]) > whole.score(x[N:], y[N:]) - 0.01
    assert log_loss(model, x[N:], y[N:]) < log_loss(whole, x[N:], y[N:]) + 0.02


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


@pytest.mark.parametrize("name", [name for name in COLUMNS if name != "whole numbers"])
@pytest.mark.parametrize("size", [1, 300, N])
def test_a_window_that_moves_on_from_wider_rows(name, size):
    x = COLUMNS[name][:, None]
    wide = x.mean() + 100 * x.std() * NOISE[::-1, None][:N]
    model = KernelNB().fit(wide, Y[:N])
    for start in range(0, N, size):
        rows = slice(start, start + size)
        if size == 1:
            model.learn_one(x[start].tolist(), int(Y[start])).forget_one(wide[start].tolist(), int(Y[start]))
        else:
            model.partial_fit(x[rows], Y[rows]).forget(wide[rows], Y[rows])
    assert_as_good_as_one_fit(model, x)


@columns
@pytest.mark.parametrize(("factor", "times"), [(1000, 1), (1000, 20), (0.001, 1), (2.54, 5)])
def test_a_batch_in_the_wrong_unit_can_be_forgotten(x, factor, times):
    wrong = factor * np.tile(x[N:], (times, 1)) * np.linspace(1, 1.01, N * times)[:, None], np.tile(Y[N:], times)
    assert_as_good_as_one_fit(KernelNB().fit(x[:N], Y[:N]).partial_fit(*wrong).forget(*wrong), x)


@pytest.mark.parametrize("weights", [np.ones(N), RNG.random(N)], ids=["equal", "unequal"])
def test_rows_learned_in_place_are_counted_as_one_fit_counts_them(weights):
    """Up to 256 values stay exact, so the bins are those of one fit as soon as a batch has them redrawn."""
    X = with_missing(np.column_stack(list(COLUMNS.values())))
    live = KernelNB(missing="ignore").fit(X[:20], Y[:20], weights[:20])
    for i in range(20, 250):
        live.learn_one(X[i].tolist(), int(Y[i]), float(weights[i]))
        if i % 5 == 0:
            live.forget_one(X[i // 5 - 4].tolist(), int(Y[i // 5 - 4]), float(weights[i // 5 - 4]))
    answers = [list(live.predict_proba_one(x).values()) for x in X[-30:]]
    assert_allclose(answers, live.predict_proba(X[-30:]), atol=1e-9)
    live.partial_fit(X[250:252], Y[250:252], sample_weight=weights[250:252])
    whole = KernelNB(missing="ignore").fit(X[46:252], Y[46:252], weights[46:252])
    assert_allclose(live.predict_proba(X[-30:]), whole.predict_proba(X[-30:]), atol=1e-9)


@pytest.mark.parametrize("size", [1, 100, 20_000])
def test_a_rare_class_in_a_narrow_range_is_found(size):
    rng = np.random.default_rng(0)
    y = (rng.random(20_000) < 0.005).astype(int)
    x = np.where(y, rng.normal(990, 3, len(y)), rng.lognormal(6.5, 1, len(y)))[:, None]
    inside, *outside = streamed(x, y, size).predict_proba([[990], [970], [1010]])[:, 1]
    assert inside > 0.5  # The truth is 0.64.
    assert max(outside) < 0.05


@pytest.mark.parametrize(("n_classes", "size"), [(100, 1), (100, 500), (100, 20_000), (500, 20_000)])
def test_one_column_separates_many_classes(n_classes, size):
    rng, y = np.random.default_rng(0), np.arange(22_000) % n_classes
    x = rng.normal(y, 0.15)[:, None]
    ours, normals = streamed(x[2000:], y[2000:], size, KernelNB()), GaussianNB().fit(x[2000:], y[2000:])
    assert ours.score(x[:2000], y[:2000]) > normals.score(x[:2000], y[:2000]) - 0.005


def test_small_classes_are_not_smeared_by_the_pieces_of_the_first_rows():
    rng = np.random.default_rng(0)
    y = rng.integers(800, size=16_000)
    x = rng.normal(y, 0.15)[:, None]
    assert streamed(x[2000:], y[2000:], 100, KernelNB()).score(x[:2000], y[:2000]) > 0.98  # 0.999 is attainable.


@pytest.mark.parametrize("n_classes", [2, 300])
@pytest.mark.parametrize("size", [1, 40, 1200])
def test_each_piece_holds_the_weights_of_its_own_rows(n_classes, size):
    """Many classes are counted in another way than few. With 150 values, every piece stays one value."""
    rng = np.random.default_rng(0)
    X, y = with_missing(rng.integers(150, size=(1200, 2)) * 1.0), np.arange(1200) % n_classes
    weights = rng.choice([0, 0.5, 1, 2.25], 1200, p=[0.1, 0.3, 0.3, 0.3])
    model = KernelNB(missing="ignore").fit(X[:300], y[:300], 0 * weights[:300] + 1)
    for start in range(0, 1200, size):
        model.partial_fit(X[start : start + size], y[start : start + size], sample_weight=weights[start : start + size])
    pieces = model.forget(X[:300], y[:300])._finish_model().family.statistics.pieces.to_bins()
    for j, x in enumerate(X.T):
        rows, expected = np.flatnonzero(~np.isnan(x) & (weights > 0)), np.zeros((150, n_classes))
        np.add.at(expected, (x[rows].astype(int), y[rows]), weights[rows])
        assert_array_equal(pieces.column(j).lows, np.unique(x[rows]))
        assert_array_equal(pieces.column(j).counts, expected[expected.any(axis=1)])
        assert_array_equal(pieces.column(j).rows, np.unique(x[rows], return_counts=True)[1])


def test_learning_classes_that_lie_apart_takes_memory_for_the_rows_alone():
    """A count for every piece and class would take 50 MB."""
    y, model = np.arange(30_000) % 3000, KernelNB(n_jobs=1)
    x = np.random.default_rng(0).normal(y, 0.15)[:, None]
    tracemalloc.start()
    model.partial_fit(x, y).partial_fit(x[:500] + 0.01, y[:500]).forget(x[:500], y[:500])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


@pytest.mark.parametrize("n_classes", [2, 60])
def test_reading_between_rows_does_not_change_the_bins(n_classes):
    y = np.arange(1500) % n_classes
    x = np.random.default_rng(0).normal(y, 0.3)[:, None]
    unread, read = (KernelNB().fit(x[:60], y[:60]) for _ in range(2))
    for i in range(60, 1500):
        for model in unread, read:
            model.learn_one(x[i].tolist(), int(y[i]))
        if i % 37 == 0:
            read.predict(x[:9])
    assert_allclose(read.predict_proba(x), unread.predict_proba(x), atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 50])
def test_noise_gets_no_more_than_the_usual_bins(n_classes):
    X = np.random.default_rng(0).normal(size=(N, 20))
    assert KernelNB().fit(X, np.arange(N) % n_classes)._finish_model().family.statistics.table.sizes.max() == 64


@pytest.mark.parametrize("make", [KernelNB, lambda **priors: KernelNB(bandwidth=0.3, **priors)])
@pytest.mark.parametrize("class_weights", [(0.51, 100.5), (0.51, 100), (1e-9, 3e-7)])
def test_class_weights_change_only_the_priors(make, class_weights):
    y, X = (np.arange(N) < 30).astype(int), np.c_[NOISE[:N], COLUMNS["zero-heavy"][:N]]
    weighted = make().fit(X, y, np.take(class_weights, y))
    assert_allclose(weighted.predict_proba(X), make(priors=weighted.class_prior_).fit(X, y).predict_proba(X), atol=1e-9)


def test_balanced_weights_do_not_overfit_a_rare_class():
    rng, y = np.random.default_rng(0), np.r_[np.arange(10_000) < 49, np.arange(2000) % 2].astype(int)
    X = rng.normal(size=(len(y), 10)) + 0.6 * y[:, None]
    weights = (5000 / np.bincount(y[:10_000]))[y[:10_000]]
    assert WeightedNB().fit(X[:10_000], y[:10_000], weights).score(X[10_000:], y[10_000:]) > 0.76  # 0.83 is attainable.


@pytest.mark.parametrize("weights", [RNG.integers(1, 9, N), RNG.uniform(1, 9, N)], ids=["whole", "fractions"])
def test_only_whole_weights_are_frequencies(weights):
    totals = np.bincount(Y[:N], weights)
    shares = weights / totals[Y[:N]]
    expected = totals if weights.dtype.kind == "i" else np.exp(-np.bincount(Y[:N], shares * np.log(shares)))
    model = KernelNB().fit(NOISE[:N, None], Y[:N], weights)
    assert_allclose(kernel_counts(model)[1, 0], expected)
    assert_allclose(kernel_counts(model.learn_one([0.0], 1, 0.5).forget_one([0.0], 1, 0.5))[1, 0], expected)
    assert_allclose(
        kernel_counts(
            model.partial_fit([[0], [1]], [0, 1], sample_weight=[0.5, 7.5]).forget([[0], [1]], [0, 1], [0.5, 7.5])
        )[1, 0],
        expected,
    )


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
    pickled, knots = pickle.dumps(model), model._finish_model().family.statistics.knots(0)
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


@pytest.mark.parametrize("weights", [RNG.uniform(500, 1500, 200), RNG.integers(500, 1500, 200), np.full(200, 5)])
def test_heavy_rows_are_not_shown(weights):
    x, y, by_row = SALARIES[:200, None], Y[:200], KernelNB()
    for row in zip(x.tolist(), y.tolist(), weights.tolist(), strict=True):
        by_row.learn_one(*row)
    shards = [KernelNB().partial_fit(x[i::4], y[i::4], sample_weight=weights[i::4]) for i in range(4)]
    stored = [pickle.loads(pickle.dumps(shard)) for shard in shards]
    for model in KernelNB().fit(x, y, weights), by_row, reduce(KernelNB.merge, shards), reduce(KernelNB.merge, stored):
        assert not shown(model, SALARIES)


@pytest.mark.parametrize("later", [0, 500])
@pytest.mark.parametrize("one_row", [False, True])
def test_a_value_is_shown_only_while_five_rows_have_it(later, one_row):
    value, x = 61_234.56, SALARIES[:, None]
    for copies in 4, 5:
        model = KernelNB().fit(np.r_[[[value]] * copies, x[:40]], np.r_[[0] * copies, Y[:40]])
        assert bool(shown(model, [value])) == (copies == 5)
    streamed(x[40 : 40 + later], Y[40 : 40 + later], 50, model)
    assert not shown(model.forget_one([value], 0) if one_row else model.forget([[value]], [0]), [value])


def test_a_fit_leaves_few_rows_in_a_bin_only_if_they_lie_apart():
    x = np.r_[NOISE[:200], 1e6][:, None]
    lows, highs, counts = KernelNB().fit(x, Y[:201])._finish_model().family.statistics.bins(0)
    assert counts.sum(axis=1)[1:-2].min() > 4.99
    assert counts[-1].sum() == 1
    assert highs[-1] - lows[-1] > 1e5
