"""KernelNB."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import with_missing

from cgnb import GaussianNB, KernelNB

N = 6000
RNG = np.random.default_rng(0)
Y = np.arange(N) % 2
NOISE = RNG.normal(size=N)
TWO_MODES = np.where(Y, NOISE / 3 + RNG.choice([-1, 1], N), NOISE * 1.05)
COLUMNS = {
    "two modes": TWO_MODES,
    "timestamps": 1.7e9 + TWO_MODES,
    "tiny": TWO_MODES * 1e-120,
    "ties": np.round(2 * TWO_MODES),
    "zero-heavy": np.where(RNG.random(N) < 0.6 + 0.35 * Y, 0, np.exp(NOISE)),
    "outliers": np.r_[1e30, -1e100, 1e9, TWO_MODES[3:]],
    "zero-heavy with an outlier": np.r_[1e12, np.where(RNG.random(N) < 0.6 + 0.35 * Y, 0, np.exp(NOISE))[1:]],
}
columns = pytest.mark.parametrize("x", [x[:, None] for x in COLUMNS.values()], ids=COLUMNS)


@columns
def test_it_learns_awkward_columns(x):
    assert KernelNB().fit(x[:4000], Y[:4000]).score(x[4000:], Y[4000:]) > 0.62


def test_a_gaussian_cannot():
    assert GaussianNB().fit(TWO_MODES[:, None], Y).score(TWO_MODES[:, None], Y) < 0.58


def twin(lows, highs, counts):
    """The recipe in docs/method.md: the knots, and the log of each class's density there over the pooled one."""
    totals, n = counts.sum(axis=1), counts.sum(axis=0)
    ranks = (totals.cumsum() - totals / 2) / n.sum()
    z = 4.91 * (ranks**0.14 - (1 - ranks) ** 0.14)
    squares = (z[:, None] - z @ counts / n) ** 2
    scatters = (squares * counts).sum(axis=0)
    variances = (scatters + 10 * (scatters.sum() / n.sum() + 1e-4)) / (n + 10)
    start = (totals * (ranks**-0.86 + (1 - ranks) ** -0.86))[:, None] * np.exp(-squares / variances / 2)
    start *= n / start.sum(axis=0)
    steps = np.diff(z, prepend=z[0])[:, None] / (0.4 * np.sqrt(variances) * n**-0.2)
    places = np.log(1 + steps + steps**2 / 2).cumsum(axis=0)
    kernel = np.exp(-np.abs(places[:, None] - places))
    seen, expected, pooled = ((kernel * each).sum(axis=1) for each in (counts, start, totals[:, None]))
    shares = 0.9 * start / totals[:, None] * (seen + 3) / (expected + 3) + 0.1 * seen / pooled
    excess = counts - shares * totals[:, None]
    chance = 4 * (shares * totals[:, None] * np.maximum(1 - shares, 0) + 1)
    shares += (1 - chance / np.maximum(excess**2, chance)) * excess / totals[:, None]
    return (lows + np.nextafter(highs, -np.inf)) / 2, np.log((n.sum() * shares + 1) / (n + 1))


@columns
@pytest.mark.parametrize("n_classes", [2, 11])
def test_the_density_follows_its_recipe(x, n_classes):
    y = np.minimum(np.arange(N) % 14, n_classes - 1)
    y = np.where(Y, y, 0)
    model = KernelNB().fit(x, y)
    knots, logs = twin(*model._finish_model().family.statistics.bins(0))
    scores = np.column_stack([np.interp(x[:200, 0], knots, each) for each in logs.T]) + np.log(model.class_prior_)
    assert_allclose(model.predict_proba(x[:200]), np.exp(scores) / np.exp(scores).sum(axis=1)[:, None], rtol=1e-8)


@pytest.mark.parametrize("bandwidth", [0.1, 0.5, 3])
@pytest.mark.parametrize("x", [TWO_MODES, NOISE + Y + 20 * (np.arange(N) % 3), np.round(2 * TWO_MODES)])
def test_a_stated_bandwidth_is_that_of_a_normal_kernel(x, bandwidth):
    densities = np.column_stack([np.exp(-(((x[:300, None] - x[k == Y]) / bandwidth) ** 2) / 2).mean(1) for k in (0, 1)])
    model = KernelNB(bandwidth=bandwidth).fit(x[:, None], Y)
    error = model.predict_proba(x[:300, None]) - densities / densities.sum(axis=1)[:, None]
    assert np.abs(error).mean() < 0.004 / bandwidth + 0.002


def test_a_value_that_one_class_keeps_using_is_not_smoothed_away():
    x = np.where((np.arange(N) % 16 == 1), 0.5, NOISE)[:, None]
    assert KernelNB().fit(x, Y).predict_proba([[0.5]])[0, 1] > 0.85


def test_a_rare_class_keeps_its_tail():
    y = RNG.random(len(MANY_Y)) < 0.005
    model = KernelNB().fit(np.exp(3.5 + 0.9 * y + MANY_NOISE)[:, None], y)
    usual, *large = model.predict_proba([[30], [300], [1000], [10_000]])[:, 1]
    assert min(large) > 3 * usual  # the truth is 0.003, and then 0.024, 0.067 and 0.36


def test_many_small_classes_do_as_well_as_normals():
    rng, y = np.random.default_rng(0), np.arange(4000) % 100
    X = rng.normal(size=(100, 16))[y] + rng.normal(size=(4000, 16))
    ours, theirs = (make().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) for make in (KernelNB, GaussianNB))
    assert ours > theirs


def accuracy(x, y):
    half = len(y) // 2
    return KernelNB().fit(x[:half, None], y[:half]).score(x[half:, None], y[half:])


MANY_Y = np.arange(100_000) % 2
MANY_NOISE = RNG.normal(size=len(MANY_Y))


@pytest.mark.parametrize("shape", [np.exp, np.sinh, lambda z: -np.exp(-z), lambda z: np.exp(5 * z) * 1e-30])
def test_a_heavy_tail_costs_nothing(shape):
    assert accuracy(shape(3 * (MANY_NOISE + 1.5 * MANY_Y)), MANY_Y) > 0.765  # 0.773 is attainable


@pytest.mark.parametrize(("centre", "low", "high"), [(0, 0, 1e6), (1000, -1e9, 1e9), (1.7e9, 0, 1e6)])
def test_one_per_cent_of_junk_costs_only_those_rows(centre, low, high):
    x = centre + MANY_NOISE + 3 * MANY_Y
    x[::101] = np.random.default_rng(1).uniform(low, high, len(x[::101]))
    assert accuracy(x, MANY_Y) > 0.92  # 0.929


def test_narrow_classes_beside_wide_ones():
    y = np.arange(N) % 4
    assert accuracy(np.array([0, 0.1, 50, -60])[y] + np.array([0.01, 0.01, 10, 10])[y] * NOISE, y) > 0.99


@pytest.mark.parametrize("n", [100, N])
def test_a_few_rows_apart_from_the_rest_keep_their_class(n):
    y = np.arange(n) < 5
    x = (NOISE[:n] + 100 * y)[:, None]
    assert KernelNB().fit(x, y).score(x, y) == 1


@pytest.mark.parametrize("centre", [0, 1000])
def test_rows_that_have_faded_hold_no_bins(centre):
    model, x = KernelNB().partial_fit(1e4 * NOISE[:, None], Y).decay(1e-12), (centre + Y + 0.1 * NOISE)[:, None]
    assert_allclose(model.partial_fit(x, Y).predict_proba(x), KernelNB().fit(x, Y).predict_proba(x), atol=1e-9)


@pytest.mark.parametrize("bandwidth", [None, 0.2])
@pytest.mark.parametrize("weight", [1 / N, 1e-200])
def test_small_weights_count_as_the_rows_that_they_are(weight, bandwidth):
    x = TWO_MODES[:, None]
    light, plain = (KernelNB(bandwidth=bandwidth).fit(x, Y, np.full(N, each)) for each in (weight, 1))
    assert_allclose(light.predict_joint_log_proba(x), plain.predict_joint_log_proba(x), atol=1e-8)
    assert_allclose(light.bandwidth_, plain.bandwidth_)


@pytest.mark.parametrize("skewed", [False, True])
def test_the_density_is_near_the_true_one(skewed):
    z, y = np.linspace(-1, 2, 50), MANY_Y[:20_000]
    x, queries = (np.exp(2 * each) if skewed else each for each in (MANY_NOISE[:20_000] + y, z))
    truth = -((z[:, None] - [0, 1]) ** 2 + np.log(8 * np.pi)) / 2 - skewed * (2 * z + np.log(2))[:, None]
    error = np.abs(KernelNB().fit(x[:, None], y).predict_joint_log_proba(queries[:, None]) - truth)
    assert error.mean() < 0.08
    assert error.max() < 0.3


@pytest.mark.parametrize("values", [(1, 1 + 2**-52), (1e-300, 1e150), (-(2.0**499), 2.0**499), (-0.0, 1e-290)])
def test_two_values_are_told_apart_however_they_lie(values):
    x = np.array(values)[Y[:40], None]
    assert KernelNB().fit(x, Y[:40]).score(x, Y[:40]) == 1


def test_the_bandwidth_is_silvermans_unless_given():
    X = np.c_[NOISE, np.exp(NOISE), np.ones(N)]
    rule = 0.9 * np.minimum(X.std(axis=0), np.subtract(*np.percentile(X, [75, 25], axis=0)) / 1.349) * N**-0.2
    assert_allclose(KernelNB().fit(X, Y).bandwidth_, rule, rtol=0.02)
    assert KernelNB(bandwidth=[0.5, 2, 1]).fit(X, Y).bandwidth_.tolist() == [0.5, 2, 0]
    for bad in 0, -1, [1, 2]:
        with pytest.raises(ValueError, match="bandwidth"):
            KernelNB(bandwidth=bad).fit(X, Y)


def test_each_density_integrates_to_one():
    model = KernelNB().fit((NOISE + 30 * (NOISE > 1) + Y)[:, None], Y)
    joint = model.predict_joint_log_proba(np.arange(-20, 60, 0.005)[:, None])
    assert_allclose(np.exp(joint).sum(axis=0) / 200, 0.5, rtol=2e-2)


def test_a_far_query_has_a_bounded_vote_for_the_nearer_class():
    model = KernelNB().fit(np.c_[NOISE + 6 * Y, NOISE[::-1] + 6 * Y], Y)
    assert model.predict([[1e300, 3], [-1e300, 3], [1e6, 3]]).tolist() == [1, 0, 1]
    assert np.abs(model.explain([[1e300, 3]]).values).max() < np.log(N)
    assert model.predict_joint_log_proba([[1e6, 3]]).max() < -1e9


def test_missing_value():
    X = with_missing(np.c_[TWO_MODES, NOISE])
    model, seen = KernelNB(missing="ignore", priors=[0.4, 0.6]).fit(X, Y), ~np.isnan(X[:, 0])
    alone = KernelNB(priors=[0.4, 0.6]).fit(X[seen, :1], Y[seen])
    assert_allclose(model.predict_proba([[0.3, None], [None, None]]), [alone.predict_proba([[0.3]])[0], [0.4, 0.6]])


def test_limits():
    with pytest.raises(ValueError, match="too large at row 1, column 0"):
        KernelNB().fit([[0], [1e200]], [0, 1])
    with pytest.raises(ValueError, match="64 bins"):
        KernelNB().fit(np.zeros((2, 2**21 + 1)), [0, 1])


@pytest.mark.parametrize("bandwidth", [1e-9, 0.01, 100])
def test_a_stated_bandwidth_takes_about_the_memory_of_the_default(bandwidth):
    x, y, peaks = np.arange(9000)[:, None] % 1000, np.arange(9000) % 3000, []
    for model in KernelNB(), KernelNB(bandwidth=bandwidth):
        tracemalloc.start()
        model.fit(x, y).predict(x[:1])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0]


def test_a_bandwidth_narrower_than_the_bins_is_still_that_of_a_normal_kernel(monkeypatch):
    """Such a bandwidth is evaluated only at the bins' middles, once evenly spaced knots would make a large table."""
    monkeypatch.setattr("cgnb._families.kernel.SMALL_TABLE", 0)
    x = np.round(2 * TWO_MODES) + 0.3 * (np.arange(N) % 3 == 0) * Y
    densities = np.column_stack([np.exp(-(((x[:300, None] - x[k == Y]) / 0.1) ** 2) / 2).mean(1) for k in (0, 1)])
    x = np.r_[x, 100 + np.arange(300) // 10]  # These lie apart, and need the most knots.
    model = KernelNB(bandwidth=0.1).fit(x[:, None], np.arange(len(x)) % 2)
    assert model._finish_model().family.slices == [None]
    assert np.abs(model.predict_proba(x[:300, None]) - densities / densities.sum(axis=1)[:, None]).mean() < 0.003
