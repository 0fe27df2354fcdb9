"""KernelNB."""

from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import with_gaps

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


@columns
def test_sorted_shards_merge_to_the_bins_that_the_rule_names(x, tmp_path):
    shards = [KernelNB().partial_fit(x[rows], Y[rows]) for rows in np.array_split(np.argsort(x[:, 0]), 7)]
    whole, merged = KernelNB().fit(x, Y), reduce(KernelNB.merge, shards)
    assert_array_equal(merged.predict_joint_log_proba(x), whole.predict_joint_log_proba(x))
    whole.save(tmp_path / "model")
    with np.load(tmp_path / "model") as file:
        width, edges, counts = file["widths"].item(), file["edges"], file["bin_counts"]
    exact = len(np.unique(x)) <= 1024
    expected = np.unique(x if exact else x // width * width, return_counts=True)
    assert_array_equal([edges, counts.sum(axis=0)], expected)
    assert len(edges) <= 1024
    assert exact or len(np.unique(x // (width / 2))) > 1024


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
    assert_allclose(np.exp(joint).sum(axis=0) / 200, 0.5, rtol=2e-3)


def test_a_far_query_has_a_bounded_vote_for_the_nearer_class():
    model = KernelNB().fit(np.c_[NOISE + 6 * Y, NOISE[::-1] + 6 * Y], Y)
    assert model.predict([[1e300, 3], [-1e300, 3], [1e6, 3]]).tolist() == [1, 0, 1]
    assert np.abs(model.explain([[1e300, 3]]).values).max() < np.log(N)
    assert model.predict_joint_log_proba([[1e6, 3]]).max() < -1e9


def test_gaps():
    X = with_gaps(np.c_[TWO_MODES, NOISE])
    model, seen = KernelNB(missing="ignore", priors=[0.4, 0.6]).fit(X, Y), ~np.isnan(X[:, 0])
    alone = KernelNB(priors=[0.4, 0.6]).fit(X[seen, :1], Y[seen])
    assert_allclose(model.predict_proba([[0.3, None], [None, None]]), [alone.predict_proba([[0.3]])[0], [0.4, 0.6]])


def test_limits():
    with pytest.raises(ValueError, match="too large at row 1, column 0"):
        KernelNB().fit([[0], [1e200]], [0, 1])
    with pytest.raises(ValueError, match="1024 bins"):
        KernelNB().fit(np.zeros((2, 200_000)), [0, 1])
