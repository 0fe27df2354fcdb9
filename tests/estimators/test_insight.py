"""Explanations, importances, densities and samples."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import softmax, twin_joint
from support import blobs, with_missing

import cgnb
from cgnb import GaussianNB

X, Y = blobs(300, 12)


def test_a_vote_is_the_log_likelihood_less_its_mean_over_the_classes_with_weight():
    model, rows = GaussianNB(missing="ignore").partial_fit(X, Y, [0, 1, 2, 3]), with_missing(X[:20])
    terms = np.stack([twin_joint(model.theta_[:3, [j]], model.var_[:3, [j]], 1, rows[:, [j]]) for j in range(12)], 1)
    why = model.explain(rows)
    assert_allclose(why.values[:, :, :3], terms - terms.mean(axis=2, keepdims=True), atol=1e-13)
    assert not why.values[:, :, 3].any()
    assert why.base_values[3] == -np.inf
    assert (why.feature_names[:2], why.classes.tolist()) == (["x0", "x1"], [0, 1, 2, 3])


def test_a_far_value_that_all_classes_share_has_no_vote():
    model = GaussianNB.from_parameters([[0, 0, 7], [0, 1, 7]], [[1, 1, 0], [1, 1, 0]])
    assert_allclose(model.explain([[1e200, 1, 8]]).values, [[[0, 0], [-0.25, 0.25], [0, 0]]])


def test_one_row_prints_as_a_table():
    model = GaussianNB.from_parameters([[160, 0], [180, 1]], [[25, 1], [25, 1]], [0.2, 0.8], ["A", "B"])
    why = model.explain([[0, 0], [172, 0]])
    assert [line.split() for line in str(pickle.loads(pickle.dumps(why[1]))).splitlines()] == [
        "B (p = 0.923) over A (p = 0.0768)".split(),  # noqa: SIM905
        ["feature", "vote"],
        ["x0", "+1.60"],
        ["x1", "-0.50"],
        ["(prior)", "+1.39"],
        ["log-odds", "+2.49"],
    ]
    assert "2 rows x 2 features x 2 classes" in str(why)
    assert "(4 more)" in str(GaussianNB().fit(X, Y).explain(X[:1]))


def test_too_many_votes_are_refused():
    with pytest.raises(ValueError, match="fewer rows"):
        GaussianNB().fit(X, Y).explain(np.broadcast_to(X[0], (10**8, 12)))


def test_a_kernel_column_that_is_mostly_zero_has_the_importance_of_its_flag():
    rng, y = np.random.default_rng(0), np.arange(4000) % 2
    paid = rng.random(4000) < 0.03 + 0.2 * y
    rows = np.c_[paid * rng.uniform(1000, 2000, 4000), paid]
    assert_allclose(cgnb.KernelNB().fit(rows, y).feature_importances_, 0.5, atol=0.08)


def test_importances_rank_separation_whatever_the_units():
    rng, y = np.random.default_rng(0), np.arange(2000) % 2
    noise, rare = rng.normal(size=(4, 2000)), np.arange(2000) == 0
    rows = np.c_[noise[0] + 3 * y, noise[1] + y, noise[2] * (1 + 2 * y), rare, noise[3], np.ones(2000)]
    shares = GaussianNB().fit(rows, y).feature_importances_
    assert shares.sum() == pytest.approx(1)
    assert shares[0] > shares[1] > shares[2] > 10 * max(shares[3:5]) > shares[5] == 0
    assert_allclose(
        GaussianNB(smoothing="feature").fit(rows * 10.0 ** np.arange(6), y).feature_importances_, shares, 1e-4
    )


def test_importances_are_hellinger_distances():
    model = GaussianNB.from_parameters([[0, 0], [1, 0]], [[1, 1], [1, 9]])
    x = np.linspace(-30, 30, 6001)[:, None, None]
    densities = np.exp(-((x - model.theta_) ** 2) / [[2, 6], [2, 14]]) / np.sqrt(np.pi * np.array([[2, 6], [2, 14]]))
    distances = 1 - np.sqrt(densities.prod(axis=1)).sum(axis=0) / 100
    assert_allclose(model.feature_importances_, distances / distances.sum())


def test_with_one_class_all_features_are_equal():
    assert_allclose(GaussianNB().fit(X, Y * 0).feature_importances_, 1 / 12)


def test_select_from_model():
    selection = pytest.importorskip("sklearn.feature_selection")
    rows = X + 5 * np.outer(Y, np.arange(12) == 4)
    assert selection.SelectFromModel(GaussianNB(), max_features=1).fit(rows, Y).get_support(True).tolist() == [4]


def test_score_samples_is_a_log_density():
    model = GaussianNB(priors=[0.1, 0.2, 0.3, 0.4]).partial_fit(X[:, :1], Y, [0, 1, 2, 3])
    assert np.exp(model.score_samples(np.arange(-20, 20, 0.01)[:, None])).sum() / 100 == pytest.approx(1)
    assert model.score_samples([[1e200]]) == -np.inf


def test_samples_follow_the_model():
    model = GaussianNB(priors=[0.5, 0.3, 0.2]).fit(X, np.array(["a", "b", "c"])[Y])
    again = GaussianNB().fit(*model.sample(100_000, random_state=0))
    for name in "theta_", "var_", "class_prior_":
        assert_allclose(getattr(again, name), getattr(model, name), rtol=0.04, atol=0.03)
    assert_allclose(softmax(model.predict_joint_log_proba(X)), again.predict_proba(X), atol=0.06)
    for seed in lambda: 1, lambda: np.random.default_rng(1), lambda: np.random.RandomState(1):
        assert_array_equal(model.sample(5, seed())[0], model.sample(5, seed())[0])
    with pytest.raises(ValueError, match="n must be an integer"):
        model.sample(-1)


@pytest.mark.parametrize(
    ("kind", "draw"),
    [
        ("gamma", lambda rng, y: rng.gamma(2 + 3 * y)),
        ("poisson", lambda rng, y: rng.poisson(2 + 3 * y)),
        ("kernel", lambda rng, y: rng.normal(y)),
        ("categorical", lambda rng, y: rng.binomial(3, 0.3 + 0.4 * y)),
    ],
)
def test_every_kinds_importance_is_its_hellinger_distance(kind, draw):
    rng, y = np.random.default_rng(0), np.arange(2000) % 2
    rows = np.c_[draw(rng, y), rng.random(2000) < 0.2 + 0.5 * y]
    model = cgnb.MixedNB(kinds={0: kind, 1: "bernoulli"}).fit(rows, y)
    grids = {"poisson": np.arange(40), "categorical": np.arange(4), "kernel": np.arange(-6, 7, 0.01)}
    distances = []
    for j, x in enumerate([grids.get(kind, np.arange(0.01, 40, 0.01)), [0, 1]]):
        points = np.where(np.arange(2) == j, np.c_[x], np.nan)
        masses = np.exp(model.predict_joint_log_proba(points))
        distances.append(1 - np.sqrt((masses / masses.sum(axis=0)).prod(axis=1)).sum())
    assert_allclose(model.feature_importances_, distances / np.sum(distances), rtol=0.02)


@pytest.mark.parametrize("name", ["Multinomial", "Complement", "Bernoulli", "Categorical", "Kernel", "Mixed"])
def test_recursive_elimination_finds_the_feature_that_matters(name):
    selection = pytest.importorskip("sklearn.feature_selection")
    rows = np.random.default_rng(0).poisson(1 + 3 * np.outer(Y == 1, np.arange(6) == 4))
    assert selection.RFE(getattr(cgnb, f"{name}NB")(), n_features_to_select=2).fit(rows, Y).support_[4]


def test_importances_of_many_classes_are_near_the_sum_over_all_pairs():
    rng, n_classes = np.random.default_rng(0), 600
    means = rng.normal(size=(n_classes, 4)) * [0, 0.3, 1, 10]
    variances, priors = rng.lognormal(size=(n_classes, 4)), rng.dirichlet(np.full(n_classes, 0.3))
    widened = (variances + priors @ variances) / 2
    summed = widened + widened[:, None]
    overlaps = np.sqrt(2 * np.sqrt(widened * widened[:, None]) / summed)
    distances = priors @ (priors @ (1 - overlaps * np.exp(-((means - means[:, None]) ** 2) / summed / 4)))
    model = cgnb.GaussianNB.from_parameters(means, variances, priors=priors)
    assert_allclose(model.feature_importances_, distances / distances.sum(), atol=0.003)
