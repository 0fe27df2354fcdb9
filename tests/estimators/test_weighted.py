"""WeightedNB."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import softmax
from support import blobs, with_missing

import cgnb
from cgnb import MixedNB, WeightedNB
from cgnb._model import sample
from cgnb._tuning import optimiser
from cgnb._tuning import votes as held_out

N = 4000
RNG = np.random.default_rng(0)
Y = (RNG.random(N) < 0.3).astype(int)
FIRST, SECOND, NOISE = RNG.normal(size=(3, N)) + np.outer([1, 1, 0], Y)
TEXT = np.array(["a", "b", "c"], object)[(FIRST[::-1] > 1) + Y * (RNG.random(N) < 0.5)]
TABLE = np.column_stack([with_missing(FIRST).astype(object), SECOND, TEXT, NOISE > 0])
both = pytest.mark.parametrize("correlations", [False, True])


def loss(model, X, y):
    return -model.predict_log_proba(X)[np.arange(len(y)), y].mean()


def all_weights(model):
    return np.array([*model.weights_, *model.correlation_weights_.values()])


def test_copies_share_a_weight_and_useless_columns_get_none():
    X = np.column_stack([FIRST, SECOND, SECOND, SECOND, NOISE, np.ones(N), np.full(N, np.nan)])
    model = WeightedNB().fit(X[:3000], Y[:3000])
    assert_allclose(model.weights_, [1, 1 / 3, 1 / 3, 1 / 3, 0, 0, 0], atol=0.12)
    ideal = softmax(np.column_stack([0 * Y, FIRST + SECOND - 1 + np.log(3 / 7)]))[np.arange(N), Y]
    assert loss(model, X[3000:], Y[3000:]) < -np.log(ideal[3000:]).mean() + 0.01
    assert loss(MixedNB().fit(X[:3000], Y[:3000]), X[3000:], Y[3000:]) > loss(model, X[3000:], Y[3000:]) + 0.05


def test_a_column_of_ids_earns_nothing_though_it_fits_the_training_rows():
    model = WeightedNB(kinds={1: "categorical"}).fit(np.column_stack([FIRST, np.arange(N)]), Y)
    assert model.weights_[1] == pytest.approx(0, abs=1e-9)


def test_numbers_get_kernels_and_an_empty_column_stays_open():
    model = WeightedNB(kinds={1: "gaussian"}).fit(np.column_stack([TABLE, np.full(N, None)]), Y)
    assert model.kinds_ == {0: "kernel", 1: "gaussian", 2: "categorical", 3: "bernoulli", 4: None}
    assert WeightedNB().fit(np.c_[FIRST, FIRST * np.nan], Y).kinds_ == {0: "kernel", 1: None}


def test_the_answers_are_the_weighted_votes_of_a_mixed_model():
    X = TABLE[:, 1:]
    model, plain = WeightedNB().fit(X, Y), MixedNB(kinds={0: "kernel"}).fit(X, Y)
    expected = plain.explain(X[:50]).values * model.weights_[:, None]
    assert_allclose(model.explain(X[:50]).values, expected, atol=1e-12)
    expected = softmax(np.log(plain.class_prior_) + model.biases_ + expected.sum(axis=1))
    assert_allclose(model.predict_proba(X[:50]), expected, atol=1e-12)


def test_correlations_find_what_no_column_shows():
    X = with_missing(np.column_stack([NOISE, NOISE * np.where(Y, 1, -1) + 0.3 * NOISE[::-1]]), 0.02)
    assert WeightedNB().fit(X, Y).score(X, Y) < 0.72
    model = WeightedNB(correlations=True).fit(X, Y)
    assert model.score(X, Y) > 0.87
    names = ["linear term", "quadratic term", "shrunk quadratic term"]
    assert list(model.correlation_weights_) == names
    assert list(model.explain(X[:3]).feature_names) == ["x0", "x1", *names]
    at_mean = model.explain([[np.nanmean(X[:, 0]), 1], [np.nan, 1]]).values[:, 2:]
    assert_allclose(at_mean[0], at_mean[1], atol=1e-9)


def test_the_terms_over_several_columns_are_softened_discriminants():
    X, y = blobs(600, 4, 3)
    model, z = WeightedNB(correlations=True).fit(1.7e9 + X * [1, 10, 100, 1000], y), X / X.std(axis=0)
    votes = model.explain(1.7e9 + X * [1, 10, 100, 1000]).values[:, 4:]
    own = [np.cov(z[y == k].T, bias=True) for k in range(3)]
    cases = [([np.mean(own, axis=0)] * 3, 1e-4), (own, 0.01), (own, 0.3)]
    for place, (weight, (covariances, shrinkage)) in enumerate(
        zip(model.correlation_weights_.values(), cases, strict=True)
    ):
        scores = []
        for k, covariance in enumerate(covariances):
            shrunk, centred = (1 - shrinkage) * covariance + shrinkage * np.eye(4), z - z[y == k].mean(axis=0)
            scores.append(-((centred @ np.linalg.inv(shrunk) * centred).sum(axis=1) + np.linalg.slogdet(shrunk)[1]) / 2)
        gaps = (np.max(scores, axis=0) - scores).T
        linked = weight * (-2 * np.log1p(gaps) if place else -np.minimum(gaps, 50))
        assert_allclose(votes[:, place], linked - linked.mean(axis=1, keepdims=True), atol=1e-5)


@both
def test_priors_shift_the_answers_by_bayes_rule(correlations):
    model, stated = (WeightedNB(correlations=correlations, priors=p).fit(TABLE, Y) for p in (None, [0.1, 0.9]))
    expected = softmax(model.predict_log_proba(TABLE[:50]) + np.log(stated.class_prior_ / model.class_prior_))
    assert_allclose(stated.predict_proba(TABLE[:50]), expected, atol=1e-12)


@both
@pytest.mark.parametrize("kind", ["kernel", "gaussian", "lognormal", "gamma", "boxcox"])
def test_twenty_rows_with_a_lone_class_and_a_constant(correlations, kind):
    y = np.r_[2, np.arange(19) % 2]
    X = np.column_stack([np.exp(NOISE[:20] / 4 + 2 * y), np.ones(20), np.full(20, np.nan), NOISE[20:40]])
    model = WeightedNB(correlations=correlations, kinds={0: kind, 1: kind}).fit(X, y)
    assert model.score(X[1:], y[1:]) > 0.9
    assert_allclose(model.weights_[1:3], 0, atol=1e-9)


def test_without_rows_to_hold_out_every_weight_is_one():
    model = WeightedNB().fit([[0.0], [1.0]], [0, 1])
    assert model.weights_.tolist() == [1]
    assert model.predict([[0.0], [1.0]]).tolist() == [0, 1]


@both
def test_later_calls_update_the_densities(correlations):
    model = WeightedNB(correlations=correlations).partial_fit(TABLE[:1000, 1:], Y[:1000])
    first = WeightedNB(correlations=correlations).fit(TABLE[:1000, 1:], Y[:1000])
    assert_allclose(model.predict_proba(TABLE[:, 1:]), first.predict_proba(TABLE[:, 1:]), atol=1e-9)
    model.decay(0.5).partial_fit(TABLE[1001:, 1:], Y[1001:]).learn_one(TABLE[1000, 1:].tolist(), Y[1000])
    live = list(model.predict_proba_one(TABLE[1, 1:].tolist()).values())
    assert_allclose(live, model.predict_proba(TABLE[1:2, 1:])[0], atol=1e-12)
    times = np.where(np.arange(N) < 1000, 0.5, 1)
    whole = WeightedNB(correlations=correlations).fit(TABLE[:, 1:], Y, times)
    ours, theirs = all_weights(model), all_weights(whole)
    votes, expected = (each.explain(TABLE[:50, 1:]).values.transpose(0, 2, 1) for each in (model, whole))
    assert_allclose((votes * theirs)[..., 1:], (expected * ours)[..., 1:], atol=1e-9)
    assert np.abs(votes * theirs - expected * ours)[..., 0].mean() < 0.03  # the kernel column


@both
def test_rows_can_be_taken_back(correlations):
    X = np.column_stack([with_missing(FIRST), SECOND])[:600]
    model = WeightedNB(correlations=correlations, kinds={0: "gaussian", 1: "gaussian"}).fit(X[:500], Y[:500])
    before, weights = model.explain(X).values, all_weights(model)
    model.partial_fit(X[500:], Y[500:600]).forget(X[500:], Y[500:600])
    assert_allclose(model.explain(X).values * weights[:, None], before * all_weights(model)[:, None], atol=1e-9)


def test_priors_may_cover_classes_that_the_first_batch_lacks():
    model = WeightedNB(priors=[0.2, 0.3, 0.5]).partial_fit(TABLE, Y, classes=[0, 1, 2])
    assert_array_equal(model.weights_, WeightedNB().partial_fit(TABLE, Y).weights_)


def test_a_wild_cell_spoils_nothing():
    X = np.column_stack([FIRST, SECOND]) * 1e-8
    X[0] = 1e150
    assert WeightedNB(correlations=True).fit(X, Y).score(X[1:], Y[1:]) > 0.78


@both
def test_a_class_that_arrives_later_needs_little_bias(correlations):
    model = WeightedNB(correlations=correlations).partial_fit(np.c_[FIRST, SECOND], Y)
    biases = model.biases_
    model.partial_fit(np.c_[FIRST, SECOND][:500] + 9, [-1] * 500)
    assert_allclose(model.biases_, [0, *biases], atol=0.15)
    assert model.predict_one([9, 9]) == -1


def test_it_does_not_merge():
    with pytest.raises(ValueError, match="cannot merge"):
        WeightedNB().fit(TABLE, Y).merge(WeightedNB().fit(TABLE, Y))


@both
def test_a_stream_that_fits_in_the_sample_equals_one_fit(correlations):
    order = np.argsort(TEXT)[::-1]  # so that categories arrive out of order
    X, y = TABLE[order], Y[order]
    streamed = WeightedNB(correlations=correlations).fit(iter(np.split(X, [1, 5, 100, 2000])), y)
    assert_allclose(streamed.predict_proba(X), WeightedNB(correlations=correlations).fit(X, y).predict_proba(X))


@both
def test_a_long_stream_sorted_by_class_is_sampled(correlations, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 1500)
    y = np.r_[np.sort(Y), [2] * 10]
    X = np.column_stack([np.r_[NOISE, NOISE[:10] + 6] + y] * 2)
    model = WeightedNB(correlations=correlations).fit(iter(np.array_split(X, 150)), y)
    assert_array_equal(model.class_count_, np.bincount(y))
    assert loss(model, X, y) < loss(WeightedNB().fit(X, y), X, y) + 0.01
    assert model.predict_one([8.5, 8.5]) == 2
    with pytest.raises(ValueError, match="only a sample"):
        WeightedNB(cv=[(range(10), range(10, 20))]).partial_fit(X, y)


@both
def test_dask_learns_the_weights_from_all_partitions(correlations):
    da = pytest.importorskip("dask.array")
    X, y = np.column_stack([FIRST, SECOND, SECOND])[np.argsort(Y)], np.sort(Y)
    model = cgnb.dask.fit(WeightedNB(correlations=correlations), da.from_array(X, (300, 3)), y)
    expected = WeightedNB(correlations=correlations).fit(X, y)
    assert np.abs(model.predict_proba(X) - expected.predict_proba(X)).mean() < 0.01
    part = WeightedNB()._summarise_rows(X, y, None)
    assert_array_equal(np.column_stack(pickle.loads(pickle.dumps(part)).sample.rows.cells), X)


def test_the_folds_are_what_refits_would_give():
    """A split whose training rows are not all the others is refitted."""
    rows = np.arange(N)
    splits = [(rows[rows % 3 != fold], rows[rows % 3 == fold]) for fold in range(3)]
    X, y = np.vstack([TABLE, TABLE[:1]])[:, 2:], np.r_[Y, 0]
    X[:, 1], times = np.r_[FIRST.round(1), 0], np.r_[np.ones(N), 0]
    merged = WeightedNB(cv=splits, correlations=True).fit(X[:N], Y)
    refitted = WeightedNB(cv=splits, correlations=True).fit(X, y, times)
    assert_allclose(merged.predict_proba(X), refitted.predict_proba(X), atol=1e-10)


def test_splitters_and_seeds():
    selection = pytest.importorskip("sklearn.model_selection")
    X = np.column_stack([FIRST, SECOND, SECOND])
    for cv, groups in (selection.GroupKFold(3), np.arange(N) // 50), (selection.ShuffleSplit(8, random_state=0), None):
        assert_allclose(WeightedNB(cv=cv).fit(X, Y, groups=groups).weights_, [1, 0.5, 0.5], atol=0.15)
    seeds, few = (1, 1, 2, np.random.RandomState(0), None), np.random.default_rng(0).normal(Y[:100, None], 2, (100, 20))
    assert len({tuple(WeightedNB(random_state=seed).fit(few, Y[:100]).weights_) for seed in seeds}) == 4


def test_few_held_out_rows_keep_a_rare_class_and_its_share(monkeypatch):
    monkeypatch.setattr(held_out, "MOST_HELD_OUT_ROWS", 600)
    y = np.arange(N) < 200
    X = (NOISE + 2 * y)[:, None]
    assert WeightedNB().fit(X, y).predict_proba(X)[:, 1].mean() == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize("dense_size", [0, 1000])
def test_the_optimiser_finds_what_scipy_does(dense_size, monkeypatch):
    minimize = pytest.importorskip("scipy.optimize").minimize
    monkeypatch.setattr(optimiser, "DENSE_SIZE", dense_size)
    monkeypatch.setattr(optimiser, "LEAST_GAIN", 1e-9)
    rng, log_priors = np.random.default_rng(1), np.log([0.2, 0.3, 0.5])
    truth, times = rng.integers(0, 3, 400), rng.random(400)
    values = rng.normal(size=(5, 3, 400)) + np.eye(3)[truth].T * np.array([1, 0.5, 0.2, 0, -1])[:, None, None]
    blocks = [held_out.Votes(values[..., rows], log_priors, truth[rows], times[rows]) for rows in np.s_[:99, 99:]]
    means = np.einsum("k,vkn->vn", np.exp(log_priors), values)
    variances = np.einsum("k,vkn->vn", np.exp(log_priors), values**2) - means**2
    margins = (values[:, truth, np.arange(400)] - means) @ times / np.sqrt(variances @ times)
    bar = np.clip(margins.max() / 5, 1.5, 4)
    useful = np.where(margins > bar, 1 - (bar / margins) ** 2, 0)
    ties = 16 * useful + 2 * bar**2 * (1 - useful)

    def objective(point):
        weights, biases, common = np.split(point, [5, 8])
        proba = softmax(np.einsum("v,vkn->nk", weights, values) + log_priors + biases)
        student = 1.5 * np.log1p(ties * (weights - useful * common) ** 2 / 3).sum()
        penalty = student + 0.05 * np.sum((weights - useful) ** 2) + 0.5 * biases @ biases
        return penalty - times @ np.log(proba[np.arange(400), truth])

    best = minimize(objective, np.zeros(9), bounds=[(0, None)] * 5 + [(None, None)] * 4, tol=1e-14).x[:8]
    assert best[4] == 0
    assert_allclose(optimiser.fit_weights(blocks), best, atol=1e-4)


def test_some_rows_give_the_curvature_even_if_a_vote_is_rare(monkeypatch):
    rng = np.random.default_rng(2)
    truth = rng.integers(0, 2, 6000)
    values = rng.normal(size=(3, 2, 6000)) + np.eye(2)[truth].T
    values[2] *= 10 * (np.arange(6000) // 100 == 1)
    runs = np.split(np.arange(6000), 60)
    blocks = [held_out.Votes(values[..., rows], np.log([0.5, 0.5]), truth[rows], np.ones(100)) for rows in runs]
    by_some = optimiser.fit_weights(blocks)
    monkeypatch.setattr(optimiser, "ROWS_FOR_EACH", 6000)
    assert_allclose(by_some, optimiser.fit_weights(blocks), atol=2e-3)


def test_weights_from_few_held_out_rows_are_not_too_sure(monkeypatch):
    monkeypatch.setattr(held_out, "MOST_VOTES", 1)
    rng, y = np.random.default_rng(0), np.arange(4000) % 40
    X = (0.55 * rng.normal(size=(40, 24))[y] + rng.normal(size=(4000, 24))) @ rng.normal(size=(24, 150))
    X += 3 * rng.normal(size=X.shape)
    logs = WeightedNB().fit(X[:3000], y[:3000]).predict_log_proba(X[3000:])
    losses = [-np.log(softmax(logs * factor)[np.arange(1000), y[3000:]]).mean() for factor in (1, 0.5, 0.7, 0.85, 1.2)]
    assert losses[0] < min(losses) + 0.02


def test_no_more_rows_are_held_out_than_the_cap_however_many_the_classes(monkeypatch):
    def count_rows(blocks, learns_biases):
        counts.append(sum(len(votes.truth) for votes in blocks))
        return optimiser.fit_weights(blocks, learns_biases)

    counts, y = [], np.arange(2400) % 600
    monkeypatch.setattr(held_out, "MOST_VOTES", 1)
    monkeypatch.setattr("cgnb._tuning.weights.fit_weights", count_rows)
    X = np.random.default_rng(0).normal(size=(600, 6))[y] + 0.1 * RNG.normal(size=(2400, 6))
    model = WeightedNB(kinds=dict.fromkeys(range(6), "gaussian")).fit(X[:1800], y[:1800])
    assert counts == [held_out.LEAST_HELD_OUT_ROWS]
    assert model.score(X[1800:], y[1800:]) > 0.7
