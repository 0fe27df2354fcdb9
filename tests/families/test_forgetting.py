"""Forgetting is right to 1e-6 or refused, and what is emptied leaves no residue."""

import io
import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import STREAMING, assert_as_one_fit, blobs, sample_for_all, with_missing

import cgnb
from cgnb import GaussianNB, LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis

NORMAL = [GaussianNB, LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis]


def is_refused(model, call):
    before = pickle.dumps(model)
    try:
        call()
    except ValueError as error:
        assert "Refit" in str(error)
        assert pickle.dumps(model) == before
        return True
    return False


def assert_moments_of(model, X, y, weights=None, tolerance=1e-6):
    """NumPy's two passes are the oracle, about each class's first row so that timestamps keep their digits."""
    for k in np.unique(y):
        rows, shares = X[y == k], None if weights is None else weights[y == k]
        mean = np.average(rows - rows[0], 0, shares)
        variance = np.average((rows - rows[0] - mean) ** 2, 0, shares)
        values = getattr(
            model._finish_model().family.statistics, "moments", model._finish_model().family.statistics
        ).values[k]
        assert_allclose(values[3], variance, rtol=tolerance)
        assert (np.abs(values[1] - rows[0] + values[2] - mean) <= tolerance * np.sqrt(variance) + 1e-12).all()


@pytest.mark.parametrize("make", NORMAL)
@pytest.mark.parametrize("n", [12, 200, 2000])
def test_an_outlier_in_a_fit(make, n):
    (X, y), refused = blobs(n, 3, 2), []
    for size in 10.0 ** np.r_[1:9:0.25, 12, 30, 100]:
        for place in 0, n // 2:
            outlier = X[0] * [size, 1, 1]
            model = make().fit(np.insert(X, place, outlier, 0), np.insert(y, place, 1))
            if is_refused(model, lambda model=model, outlier=outlier: model.forget_one(outlier, 1)):
                refused.append(size)
            else:
                assert_moments_of(model, X, y)
                assert_allclose(model.predict_proba(X[:9]), make().fit(X, y).predict_proba(X[:9]), atol=1e-6)
    assert 1e3 < min(refused) < 1e8


def test_an_outlier_that_was_learned_in_place_can_be_far_wilder():
    X, y = blobs(100, 3, 2)
    model = GaussianNB().fit(X, y).learn_one([1e8, 0, 0], 1)
    assert_moments_of(model.forget_one([1e8, 0, 0], 1), X, y)
    stored = pickle.dumps(GaussianNB().fit(X, y).learn_one([1e7, 0, 0], 1))
    assert_moments_of(pickle.loads(stored).forget_one([1e7, 0, 0], 1), X, y)
    assert is_refused(model.learn_one([1e30, 0, 0], 1), lambda: model.forget_one([1e30, 0, 0], 1))


def test_digits_that_are_lost_in_stages_stay_lost_in_a_file():
    (X, y), outliers = blobs(40, 1, 2), 10.0 ** np.arange(10, 0, -1)[:, None]
    model, refusals = GaussianNB().fit(np.r_[X, outliers], np.r_[y, [0] * 10]), 0
    for outlier in outliers:
        model = pickle.loads(pickle.dumps(model))
        if refusals := is_refused(model, lambda model=model, outlier=outlier: model.forget_one(outlier, 0)):
            break
    assert refusals


@pytest.mark.parametrize("make", [GaussianNB, cgnb.MultinomialNB, cgnb.CategoricalNB, cgnb.KernelNB])
def test_a_wild_weight(make):
    X, y = blobs(60, 3, 2)
    X, weights = np.abs(3 * X).round(), np.linspace(0.1, 2, 60)
    expected, refused = make().fit(X, y, weights).predict_proba(X), []
    for weight in 10.0 ** np.arange(0, 30):
        model = make().fit(X, y, weights).learn_one(X[0], 1, weight)
        if is_refused(model, lambda model=model, weight=weight: model.forget_one(X[0], 1, weight)):
            refused.append(weight)
        else:
            assert_allclose(model.predict_proba(X), expected, atol=1e-6)
    assert 1e4 < min(refused) < 1e17


@pytest.mark.parametrize("make", [cgnb.KernelNB, lambda: GaussianNB(ddof=1), cgnb.MixedNB])
@pytest.mark.parametrize("unit", [1, 1e-3, 1e-12])
@pytest.mark.parametrize("way", ["batch", "row", "stored"])
def test_heavy_weights_that_are_forgotten_in_stages(make, unit, way):
    """What counts as one row follows from the weights, and no single stage cancels many of its digits."""
    X, y = blobs(40, 3, 2)
    X, weights, n_right = np.abs(3 * X).round(), unit * np.linspace(0.1, 2, 40), 0
    expected = make().fit(X, y, weights)
    for n_heavy in range(1, 8):
        heavy = 1.01 * unit * 30.0 ** np.arange(n_heavy, 0, -1)
        model = make().fit(np.r_[X, X[[0] * n_heavy]], np.r_[y, [1] * n_heavy], np.r_[weights, heavy])
        try:
            for weight in heavy.tolist():
                model = pickle.loads(pickle.dumps(model)) if way == "stored" else model
                if way == "row":
                    model.forget_one(X[0].tolist(), 1, weight)
                else:
                    model.forget(X[[0, 0]], [1, 1], [weight, 0])
        except ValueError as error:
            assert "Refit" in str(error)
        else:
            n_right += 1
            assert_as_one_fit(model, expected, X, 1e-6, other_bins=0.1 if way == "stored" else None)
    assert 2 <= n_right < 7


@pytest.mark.parametrize("weight", [1e5, 1e7, 1e9])
def test_a_huge_frequency_leaves_no_trace_that_a_decay_could_show(weight):
    X, y = blobs(60, 3, 2)
    X, weights = np.abs(3 * X).round(), np.arange(60) % 4 + 1
    model = cgnb.KernelNB().fit(X, y, weights).learn_one(X[0], 1, weight).forget_one(X[0], 1, weight).decay(0.9)
    assert_allclose(model.predict_proba(X), cgnb.KernelNB().fit(X, y, 0.9 * weights).predict_proba(X), atol=1e-6)


def test_a_heavy_class_cannot_take_the_scale_of_the_others_with_it():
    X, y = blobs(40, 2, 2)
    model = GaussianNB(ddof=1).partial_fit(X, y, sample_weight=np.linspace(1e-12, 2e-12, 40)).learn_one([0, 0], 2)
    assert is_refused(model, lambda: model.forget_one([0, 0], 2))


def test_a_wild_count():
    model = cgnb.MultinomialNB().fit([[0.3, 1], [2, 0.7]], [0, 1]).learn_one([1e17, 1], 0)
    assert is_refused(model, lambda: model.forget_one([1e17, 1], 0))


@pytest.mark.large
@pytest.mark.parametrize(("step", "weighted"), [(1, False), (500, True)])
def test_a_window_over_a_million_timestamps(step, weighted):
    rng, n = np.random.default_rng(step), 1_001_000
    X, y = (
        1.7e9 + rng.exponential(1, (n, 1)).cumsum(0),
        rng.choice(3, n, p=[0.7, 0.28, 0.02] if weighted else [0.7, 0.295, 0.005]),
    )
    weights, y[-3:] = rng.uniform(0.1, 2, n) if weighted else np.ones(n), range(3)
    model = GaussianNB().partial_fit(X[:1000], y[:1000], range(3), weights[:1000])
    if step == 1:
        rows = list(zip(X.tolist(), y.tolist(), weights.tolist(), strict=True))
        for old, new in zip(rows, rows[1000:], strict=False):
            model.learn_one(*new).forget_one(*old)
    else:
        for start in range(0, n - 1000, step):
            old, new = slice(start, start + step), slice(start + 1000, start + 1000 + step)
            model.partial_fit(X[new], y[new], sample_weight=weights[new]).forget(X[old], y[old], weights[old])
    assert_moments_of(model, X[-1000:], y[-1000:], weights[-1000:])


@pytest.mark.parametrize("make", [GaussianNB, lambda: GaussianNB(smoothing="feature"), LinearDiscriminantAnalysis])
@pytest.mark.parametrize("constant", [0.0, 3.7, np.pi, 1.7e9])
def test_a_column_that_becomes_constant(make, constant):
    X, y = blobs(300, 3, 3)
    X[:, 1], X[0, 1] = constant, constant + 17
    model, expected = make().fit(X, y).forget_one(X[0], y[0]), make().fit(X[1:], y[1:])
    assert_moments_of(model, X[1:], y[1:])
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_forgetting_down_to_nothing_with_gaps(seed):
    X, y = blobs(60, 4, 2, seed)
    X, weights = with_missing(X, 0.3, seed), np.linspace(0.1, 1.9, 60) if seed % 2 else np.ones(60)
    model = GaussianNB(missing="ignore").fit(X, y, weights)
    for i in range(57):
        expected = GaussianNB(missing="ignore").fit(X, y, weights * (np.arange(60) > i))
        model.forget_one(X[i], y[i], weights[i])
        assert_allclose(model.var_, expected.var_, rtol=1e-6)
        assert_allclose(model.theta_, expected.theta_, atol=1e-9)
    model.forget(X[57:], y[57:], weights[57:]).save(file := io.BytesIO())
    with np.load(io.BytesIO(file.getvalue())) as arrays:
        assert not any(arrays[name].any() for name in arrays.keys() - {"cgnb", "classes"})


def test_the_last_category_goes_with_its_rows():
    X, y = [[0, 1], [1, 0], [5, 3]], [0, 1, 1]
    model = cgnb.CategoricalNB(min_categories=[1, 3]).fit(X, y, [0.1, 0.2, 0.3]).learn_one(X[2], 1, 0.6)
    assert_array_equal(model.forget_one(X[2], 1, 0.9).n_categories_, [2, 3])


@pytest.mark.parametrize(
    ("make", "row"),
    [
        (GaussianNB, [9, 1]),
        (cgnb.MultinomialNB, [0, 4]),
        (cgnb.BernoulliNB, [1, 0]),
        (cgnb.CategoricalNB, [2, 1]),
        (cgnb.MixedNB, [9, 1]),
    ],
)
def test_a_row_that_was_never_learned(make, row):
    model = make().fit([[0, 1], [1, 1], [2, 0]], [0, 0, 1]).learn_one([1, 1], 0)
    with pytest.raises(ValueError, match="cannot have been learned.* class 0, column"):
        model.forget_one(row, 0)


def test_a_category_that_only_they_had_is_gone_from_the_file():
    rows = [
        {"name": name, "age": age, "pet": None} for name, age in [("ann", 30), ("bob", 41), ("ann", 35), ("bob", 52)]
    ]
    secret, model, expected = {"name": "zelda", "age": 77.5, "pet": "axolotl"}, cgnb.MixedNB(), cgnb.MixedNB()
    model.learn_one(secret, 0, 0.1).learn_one(secret, 1, 0.7).learn_one(secret, 0, 0.2)
    for i, row in enumerate(rows * 2):
        model.learn_one(row, i % 3 % 2)
        expected.learn_one(row, i % 3 % 2)
    model.forget_one(secret, 0, 0.3).forget_one(secret, 1, 0.7).save(file := io.BytesIO())
    assert (model.categories_, model.kinds_) == (expected.categories_, expected.kinds_)
    assert b"zelda" not in file.getvalue() and b"axolotl" not in file.getvalue()
    assert model.predict_proba_one(secret) == pytest.approx(expected.predict_proba_one(secret))
    with pytest.raises(ValueError, match="cannot have been learned.*'name'"):
        model.forget_one({**rows[0], "name": "zelda"}, 0)


def test_bins_that_are_emptied_go():
    X, y = blobs(6000, 2, 2)
    model = cgnb.KernelNB().fit(np.r_[X, X[:9] + 1e6], np.r_[y, y[:9]]).forget(X[:9] + 1e6, y[:9])
    expected = cgnb.KernelNB().fit(X[3000:], y[3000:]).predict_proba(X)
    assert np.abs(model.forget(X[:3000], y[:3000]).predict_proba(X) - expected).mean() < 0.01
    assert all(model._finish_model().family.statistics.knots(j).max() < 100 for j in range(2))


@pytest.mark.parametrize("make", [cgnb.KernelNB, GaussianNB])
def test_a_weight_of_two_takes_back_two_rows(make):
    X, y = blobs(40, 2, 2)
    model = make().fit(X, y).learn_one([0.5, 1], 0).learn_one([0.5, 1], 0).forget_one([0.5, 1], 0, 2)
    assert_as_one_fit(model, make().fit(X, y), X, 1e-12, other_bins=0.003)


@pytest.mark.parametrize("make", [cgnb.MixedNB, LinearDiscriminantAnalysis])
@pytest.mark.parametrize("step", [1, 5])
def test_a_window_in_which_a_scaled_column_is_often_constant(make, step):
    X, y = blobs(300, 2, 2)
    X[:, 1] = np.where(np.isin(np.arange(300), [3, 4, 6, 8, 150]), X[:, 1], np.e / 7)
    model = make().fit(X[:40], y[:40])
    for i in range(step, 260, step):
        model.partial_fit(X[i + 40 - step : i + 40], y[i + 40 - step : i + 40]).forget(X[i - step : i], y[i - step : i])
        expected = make().fit(X[i : i + 40], y[i : i + 40]).predict_proba(X[i : i + 1])
        assert_allclose(model.predict_proba(X[i : i + 1]), expected, atol=1e-7)


def stored_numbers(model):
    """Every float in its file. A pickle holds the same state."""
    model.save(file := io.BytesIO())
    with np.load(io.BytesIO(file.getvalue())) as members:
        header, arrays = json.loads(members["cgnb"].tobytes()), {"peaks": 0 * members["weight"], **members}
    assert pickle.loads(pickle.dumps(model)).__getstate__()["_model"]["arrays"].keys() == members.keys() - {"cgnb"}
    return np.hstack(
        [header["typical_weight"], *(array.ravel() for array in arrays.values() if array.dtype.kind == "f")]
    )


@pytest.mark.parametrize("by_row", [False, True])
@pytest.mark.parametrize("secret", ["value", "weight"])
@pytest.mark.parametrize("name", [*(name for name in STREAMING if "kernel" not in name), "wide"])
def test_nothing_that_is_stored_follows_a_forgotten_row(name, secret, by_row):
    """Noise in the last digits and a coarse step are all that may differ. Bins have their own tests."""
    (X, y), make = sample_for_all(60), STREAMING.get(name, LinearDiscriminantAnalysis)
    X, y = (np.exp(blobs(12, 130, 3)[0]), y[:12]) if name == "wide" else (X, y)
    weights, stored = np.linspace(0.1, 0.7, len(y)), []
    for size in np.linspace(2.01, 3.99, 20):
        row, weight = (np.r_[size, X[0, 1:]], 0.3) if secret == "value" else (X[1], size)
        if by_row:
            model = make().fit(X, y, weights).learn_one(row, y[0], weight).forget_one(row, y[0], weight)
        else:
            model = make().fit(np.r_[[row], X], np.r_[y[:1], y], np.r_[weight, weights])
            model.forget([row, row], y[[0, 0]], [weight, 0])
        stored.append(stored_numbers(model))
    steps = np.diff(stored, axis=0)
    assert (np.abs(steps) > 1e-9).sum(axis=0).max() <= 2
    assert np.abs(np.sign(steps).sum(axis=0)).max() < 15


def test_a_file_does_not_tell_which_words_a_forgotten_row_had():
    X, y = np.random.default_rng(0).uniform(0.1, 0.5, (40, 30)), np.arange(40) % 2
    models = [cgnb.MultinomialNB().fit(X, y).learn_one(row, 1).forget_one(row, 1) for row in 0.3 * np.eye(30)[:2]]
    assert_allclose(*map(stored_numbers, models), atol=1e-12)


def test_counts_that_fall_in_stages_stay_inexact_in_a_file():
    heavy = 0.3 * 7.0 ** np.arange(18, 0, -1)[:, None]
    model = cgnb.MultinomialNB().fit(np.r_[heavy, [[0.1]]], [0] * 19)
    with pytest.raises(ValueError, match="Refit"):
        for row in heavy:
            model = pickle.loads(pickle.dumps(model)).forget_one(row, 0)
