"""`half_life`, against explicit sample weights of 0.5 ** (age / half_life)."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import STREAMING, assert_as_one_fit, has_bins, sample_for_all

import cgnb
from cgnb._tuning import drifting

X, Y = sample_for_all()
QUERIES = sample_for_all(40, seed=1)[0]
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(Y))
each = pytest.mark.parametrize("name", STREAMING)
pytestmark = pytest.mark.filterwarnings("ignore:ddof=1")


def faded(n_rows, half_life):
    return 0.5 ** (np.arange(n_rows)[::-1] / half_life)


def make(name, half_life=50):
    return STREAMING[name]().set_params(half_life=half_life)


def stream(model, rows, labels):
    for row, label in zip(rows, labels, strict=True):
        model.learn_one(row, label)
    return model


def one_by_one(model, rows):
    return [list(model.predict_proba_one(row).values()) for row in rows]


@each
@pytest.mark.parametrize("weights", [np.ones(len(Y)), WEIGHTS], ids=["plain", "weighted"])
def test_any_batching_weighs_rows_by_age(name, weights):
    expected = STREAMING[name]().fit(X, Y, weights * faded(len(Y), 50))
    batched, by_row = make(name), make(name)
    for rows in np.split(np.arange(len(Y)), [9, 10, 11, 100, 101]):
        batched.partial_fit(X[rows], Y[rows], sample_weight=weights[rows])
    for row, label, weight in zip(X, Y, weights, strict=True):
        by_row.learn_one(row, label, weight)
    assert_allclose(
        one_by_one(by_row, QUERIES), expected.predict_proba(QUERIES), atol=0.2 if has_bins(expected) else 1e-9
    )
    for model in make(name).fit(X, Y, weights), batched, by_row:
        assert_as_one_fit(model, expected, QUERIES, other_bins=0.02)


@each
def test_a_saved_model_goes_on_fading(name):
    model, file = make(name).fit(X[:150], Y[:150]), io.BytesIO()
    model.save(file)
    for copy in cgnb.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model)):
        assert copy.half_life == 50
        assert_as_one_fit(stream(copy, X[150:], Y[150:]), make(name).fit(X, Y), QUERIES, other_bins=0.04)


@each
def test_forgetting_needs_the_present_weight(name):
    model, weights = stream(make(name), X, Y), faded(len(Y), 50)
    for call in lambda: model.forget_one(X[200], Y[200]), lambda: model.forget(X[:2], Y[:2]):
        with pytest.raises(ValueError, match="present weight"):
            call()
    model.forget_one(X[200], Y[200], weights[200]).forget(X[100:110], Y[100:110], weights[100:110])
    weights[[200, *range(100, 110)]] = 0
    assert_as_one_fit(model, STREAMING[name]().fit(X, Y, weights), QUERIES, 1e-7, other_bins=0.02)


@each
def test_merged_rows_keep_their_present_weights(name):
    merged = make(name).fit(X[:100], Y[:100]).merge(make(name).fit(X[100:], Y[100:]))
    expected = STREAMING[name]().fit(X, Y, np.r_[faded(100, 50), faded(140, 50)])
    assert_as_one_fit(merged, expected, QUERIES, other_bins=0.02)
    with pytest.raises(ValueError, match="half_life is 50"):
        merged.merge(expected)


@each
def test_a_class_that_has_faded_away_has_no_rows(name):
    rows = np.r_[np.arange(len(Y)), np.tile(np.flatnonzero(Y != "a"), 12)]
    whole, by_row = make(name, 4).fit(X[rows], Y[rows]), stream(make(name, 4), X[rows], Y[rows])
    assert whole.class_count_[0] == by_row.class_count_[0] == 0
    assert_allclose(by_row.class_count_, whole.class_count_)
    assert not by_row.predict_proba(QUERIES)[:, 0].any()
    assert by_row.learn_one(X[0], "a").class_count_[0] == pytest.approx(1)


@pytest.mark.parametrize("half_life", [0, -1, np.nan, np.inf, "5", True])
def test_a_bad_half_life_is_refused(half_life):
    with pytest.raises(ValueError, match="half_life"):
        cgnb.GaussianNB(half_life=half_life).learn_one([1.0], "a")


@pytest.mark.parametrize("half_life", [1e-300, 0.5, 1e308])
def test_an_extreme_half_life(half_life):
    with np.errstate(over="ignore"):
        expected = faded(len(Y), half_life).sum()
    for model in make("gaussian", half_life).partial_fit(X, Y), stream(make("gaussian", half_life), X, Y):
        assert model.class_count_.sum() == pytest.approx(expected)


def test_dask_refuses():
    array = pytest.importorskip("dask.array")
    with pytest.raises(ValueError, match="half_life.*partial_fit"):
        cgnb.dask.fit(make("gaussian"), array.from_array(X), Y)


def word(number):
    return "".join("abcdefghij"[int(digit)] for digit in str(number))


def endless_rows(n_rows):
    """Return rows whose categories, words, dates and values keep being replaced by new ones, and their labels."""
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, n_rows).tolist()
    rows = [
        {
            "shop": f"shop {word(i // 20)} {rng.integers(2) * label}",
            "note": f"the {word(i)} and a {word(i // 7 + label)}",
            "day": str(np.datetime64("2020-01-01") + np.timedelta64(i, "D")),
            "size": i // 6 + label,
        }
        for i, label in enumerate(labels)
    ]
    return rows, labels


KINDS = {"shop": "categorical", "note": "text", "day": "date", "size": "kernel"}


@pytest.mark.parametrize("estimator", [cgnb.MixedNB, cgnb.WeightedNB])
@pytest.mark.parametrize("kinds", [KINDS, None], ids=["stated", "inferred"])
def test_what_has_faded_away_is_dropped_from_memory(estimator, kinds):
    rows, labels = endless_rows(4200)
    model, sizes = estimator(kinds=kinds, half_life=16), []
    for start in range(0, len(rows), 300):
        model.partial_fit(rows[start : start + 300], labels[start : start + 300])
        held = model._finish_model()
        n_cells = sum(counts.entries().size for counts in held.cell_counts.values())
        n_sampled = len(held.sample.rows.codes) if held.sample else 0
        sizes.append([len(pickle.dumps(model)), n_cells, n_sampled])
    assert (np.max(sizes[9:], axis=0) <= 1.2 * np.max(sizes[:7], axis=0)).all()
    assert rows[0]["shop"] not in model.categories_["shop"]
    assert rows[-200]["shop"] in model.categories_["shop"]


def test_dropping_does_not_depend_on_the_batches():
    rows, labels = endless_rows(1300)
    kinds = {**KINDS, "size": "gaussian"}
    whole = cgnb.MixedNB(kinds=kinds, half_life=12).fit(rows, labels)
    by_row = stream(cgnb.MixedNB(kinds=kinds, half_life=12), rows, labels)
    assert_allclose(one_by_one(by_row, rows[-50:]), whole.predict_proba(rows[-50:]), atol=1e-7)
    assert by_row.categories_ == whole.categories_
    assert_as_one_fit(by_row, whole, rows[-50:], 1e-7)


@pytest.mark.parametrize("estimator", [cgnb.MultinomialNB, cgnb.BernoulliNB, cgnb.ComplementNB])
def test_a_vocabulary_drops_faded_words(estimator):
    labels = np.random.default_rng(0).integers(0, 2, 1300).tolist()
    rows = [{"the": 1, word(i): 1, word(i // 9 + label) + "s": 2} for i, label in enumerate(labels)]
    whole, by_row = estimator(half_life=12).fit(rows, labels), stream(estimator(half_life=12), rows, labels)
    assert_allclose(one_by_one(by_row, rows[-50:]), whole.predict_proba(rows[-50:]), atol=1e-7)
    assert set(by_row.feature_names_in_) == set(whole.feature_names_in_)
    assert word(500) not in whole.feature_names_in_
    assert word(1000) in whole.feature_names_in_


@pytest.mark.parametrize("how", ["fit", "batches", "rows", "loaded"])
def test_weights_and_mixtures_follow_the_recent_rows(how):
    """The class first follows column 0, and then whether columns 1 and 2 have the same sign."""
    rows = np.random.default_rng(0).normal(size=(2600, 3))
    labels = np.where(np.arange(len(rows)) < 1200, rows[:, 0] > 0, rows[:, 1] * rows[:, 2] > 0)
    model = cgnb.WeightedNB(mixtures=True, half_life=128)
    if how == "fit":
        model.fit(rows[:2400], labels[:2400])
    elif how == "batches":
        for batch in np.split(np.arange(2400), 8):
            model.partial_fit(rows[batch], labels[batch])
    else:
        assert model.partial_fit(rows[:1200], labels[:1200]).score(rows[:1200], labels[:1200]) > 0.9
        model = pickle.loads(pickle.dumps(model)) if how == "loaded" else model
        stream(model, rows[1200:2400], labels[1200:2400])
    assert_allclose(model.class_count_, np.bincount(labels[:2400], faded(2400, 128)))
    assert model.score(rows[2400:], labels[2400:]) > 0.85


def test_a_column_that_stops_telling_loses_its_weight():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(5000, 3))
    labels = np.where(np.arange(len(rows)) < 2500, rows[:, 0], rows[:, 1]) > rng.normal(0, 0.5, len(rows))
    model = stream(cgnb.WeightedNB(half_life=200), rows[:2500], labels[:2500])
    assert_allclose(model.weights_, [1, 0, 0], atol=0.25)
    assert_allclose(stream(model, rows[2500:], labels[2500:]).weights_, [0, 1, 0], atol=0.25)


@pytest.mark.parametrize("n_fresh", [1, 4])
@pytest.mark.parametrize("how", ["fit", "rows"])
def test_faded_rows_do_not_count_towards_the_five_that_a_stored_covariance_needs(n_fresh, how):
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(1500, 3)), rng.integers(0, 2, 1500)
    labels[:50] = labels[-n_fresh:] = 2
    model = cgnb.WeightedNB(mixtures=True, half_life=50)
    model = model.fit(rows, labels) if how == "fit" else stream(model, rows, labels)
    arrays = model._dump().arrays
    for name in "correlations.scatter.moments", "mixtures.sums":
        assert arrays[name][0].any()
        assert not arrays[name][2].any()
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(rows), model.predict_proba(rows), atol=1e-9)


@pytest.mark.parametrize("half_life", [30, 400])
def test_any_batching_tunes_the_same_weights(half_life):
    """Gaussian columns have no bins, so only the tunings that a large batch skips can make a difference."""
    rng = np.random.default_rng(0)
    rows, angles = rng.normal(size=(1500, 3)), np.arange(1500) / 300
    labels = rows[:, 0] * np.cos(angles) + rows[:, 1] * np.sin(angles) > rng.normal(0, 0.5, 1500)
    whole, batched, by_row = (
        cgnb.WeightedNB(kinds=dict.fromkeys(range(3), "gaussian"), half_life=half_life) for _ in range(3)
    )
    for batch in np.split(np.arange(1500), [7, 300, 301, 555, 1100, 1490]):
        batched.partial_fit(rows[batch], labels[batch])
    stream(by_row, rows, labels)
    for model in whole.fit(rows, labels), batched:
        assert_allclose(model.weights_, by_row.weights_, atol=0.04)
        assert_allclose(model.predict_proba(rows[-100:]), by_row.predict_proba(rows[-100:]), atol=0.015)


def test_a_batch_that_fails_after_a_tuning_changes_nothing():
    rows, labels = np.tile(X, (3, 1)).astype(float), np.tile(Y, 3)
    model = cgnb.WeightedNB(kinds={1: "gaussian"}, half_life=30).partial_fit(X, Y)
    before, rows[700, 1] = pickle.dumps(model), np.inf
    with pytest.raises(ValueError, match="row 700"):
        model.partial_fit(rows, labels)
    assert pickle.dumps(model) == before


def test_joint_terms_lag_by_at_most_a_half_life():
    rows = np.random.default_rng(0).normal(size=(1200, 2))
    labels = (rows[:, 0] * rows[:, 1] > 0) != (np.arange(1200) >= 900)
    model = cgnb.WeightedNB(correlations=True, half_life=64).partial_fit(rows[:900], labels[:900])
    stream(model, rows[900:1030], labels[900:1030])  # Two half-lives pass, and no tuning is due.
    assert np.mean([model.predict_one(row) for row in rows[1030:]] == labels[1030:]) > 0.7


@pytest.mark.parametrize("run_length", [1, 16])
def test_joint_terms_are_doubted_only_where_neighbouring_rows_are_alike(run_length, monkeypatch):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2000, 2))
    labels = rows[:, 0] * rows[:, 1] > rng.normal(0, 1, 2000 // run_length).repeat(run_length)
    weights = []
    for doubt in drifting.DOUBT, 0:
        monkeypatch.setattr(drifting, "DOUBT", doubt)
        model = cgnb.WeightedNB(correlations=True, half_life=256).fit(rows, labels)
        weights.append(sum(model.correlation_weights_.values()))
    assert weights[0] < weights[1] / 2 if run_length > 1 else weights[0] == pytest.approx(weights[1], rel=0.1)
