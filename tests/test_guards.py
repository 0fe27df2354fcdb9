"""What keeps a variance, a count or an eigenvalue away from 0 must not decide the answer."""

import copy
import functools
import io

import numpy as np
import pytest
from guard_oracle import guarded_variances
from numpy.testing import assert_allclose
from support import blobs

import cgnb
from cgnb import GaussianNB, GaussianNBCV, MixedNB
from cgnb import LinearDiscriminantAnalysis as LDA

N = 3000


def sample(share=0.5, n=N):
    """A generator, labels, and a column of noise."""
    rng = np.random.default_rng(0)
    return rng, (rng.random(n) < share).astype(int), rng.normal(size=n)


def accuracy(model, X, y, rows=N // 2):
    return model.fit(X[:rows], y[:rows]).score(X[rows:], y[rows:])


def loss(model, X, y):
    half = len(y) // 2
    return -model.fit(X[:half], y[:half]).predict_log_proba(X[half:])[np.arange(half), y[half:]].mean()


def swamped():
    rng, y, noise = sample()
    stamps, three = 1.7e9 + rng.uniform(0, 3e7, N), rng.integers(0, 3, N)
    return {
        "a timestamp": (np.c_[noise + 4 * y, stamps], y),
        "classes that differ in spread": (np.c_[noise * (1 + 9 * y), stamps], y),
        "an amount": (np.c_[noise + 3 * y, 5 * noise[::-1] + 8 * y, 1e5 * rng.normal(size=N)], y),
        "tiny units": (np.c_[1e-7 * (noise + 4 * y), noise[::-1]], y),
        "a timestamp that tells one class": (np.c_[noise + 4 * (three == 1), stamps + 1e9 * (three == 2)], three),
    }


def vetoing():
    """A good column, and then others that are constant in a class and say next to nothing."""
    rng, y, noise = sample(0.01)
    flags, half = rng.random((N, 5)) < 0.02, np.arange(N) % 2
    others = {
        "flags": (flags, y),
        "flags that are nearly always set": (~flags, y),
        "standardised flags": ((flags - flags.mean(axis=0)) / flags.std(axis=0), y),
        "flags and a timestamp": (np.c_[flags, 1.7e9 + rng.uniform(0, 3e7, N)], y),
        "counts": (rng.poisson(0.04, (N, 5)), y),
        "amounts": (flags[:, :3] * rng.exponential(30, (N, 3)), y),
        "very rare flags in large classes": (rng.random((N, 20)) < 0.001, half),
        "flags that one class never has": ((rng.random((N, 2)) < 0.05) * half[:, None], half),
    }
    return {name: (np.c_[noise + 3 * labels, columns], labels) for name, (columns, labels) in others.items()}


def separating():
    rng, y, noise = sample()
    start, three = 1.7e9 + rng.uniform(0, 3e7, N), rng.integers(0, 3, N)
    return {
        "a duration": (np.c_[start, start + 60 + 10 * noise + 60 * y], y),
        "a duration that rounding hides": (np.c_[start, start + 0.01 * noise + y], y),
        "a sum": (np.c_[noise, noise[::-1], noise + noise[::-1] + y / 1000], y),
        "a constant": (np.c_[1e-6 * y, noise], y),
        "nothing else": (y[:, None] * 1.0, y),
        "a constant that tells one class": (np.c_[three == 2, noise + 6 * (three == 1)], three),
        "beside copies": (np.c_[noise, noise, np.ones(N), start, start + noise[::-1] + 20 * y], y),
    }


def wide(width, n=1100):
    y = np.arange(n) % 2
    X = np.random.default_rng(0).normal(size=(n, width)) + np.outer(y, np.arange(width) < 20)
    return X * np.logspace(-3, 3, width), y


def counted():
    rng, y, noise = sample()
    return {
        "visits": (np.c_[noise + y, np.where(y, rng.integers(1, 4, N), 1)], y),
        "mostly none": (np.c_[noise + y, y * rng.poisson(0.3, N)], y),
        "a flag at first": (np.c_[noise + y, (rng.random(N) < 0.3) * (1 + y * (np.arange(N) > 120))], y),
    }


SWAMPED, VETOING, SEPARATING, COUNTED = swamped(), vetoing(), separating(), counted()


@pytest.mark.parametrize("Model", [GaussianNB, GaussianNBCV, MixedNB])
@pytest.mark.parametrize("name", SWAMPED)
def test_a_wide_column_does_not_swamp_the_others(Model, name):
    X, y = SWAMPED[name]
    assert accuracy(Model(), X, y) > accuracy(GaussianNB(var_smoothing=0), X, y) - 0.01 > 0.85


@pytest.mark.parametrize("Model", [GaussianNB, GaussianNBCV, MixedNB])
@pytest.mark.parametrize("name", VETOING)
def test_a_column_that_is_constant_in_a_class_is_no_veto(Model, name):
    X, y = VETOING[name]
    assert accuracy(Model(), X, y) > accuracy(GaussianNB(), X[:, :1], y) - (0.04 if name == "amounts" else 0.02)


@pytest.mark.parametrize("Model", [GaussianNB, MixedNB])
@pytest.mark.parametrize("centre", [0, 5])
def test_a_class_that_is_stuck_among_measurements_is_still_told(Model, centre):
    _, y, noise = sample()
    assert accuracy(Model(), np.c_[noise + y, y * (centre + noise[::-1])], y) > 0.99


@pytest.mark.parametrize("Model", [GaussianNB, MixedNB])
@pytest.mark.parametrize("n_columns", [2, 6])
def test_a_class_that_is_silent_in_several_noisy_columns_is_still_told(Model, n_columns):
    rng, y, noise = sample()
    assert accuracy(Model(), np.c_[noise + y, 7 + y[:, None] * rng.normal(size=(N, n_columns))], y) > 0.99


@pytest.mark.parametrize("Model", [GaussianNB, MixedNB])
@pytest.mark.parametrize("share", [0.02, 0.1, 0.4])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1, 1), (-0.013, 7.7), (-0.013, "centred")])
def test_an_amount_that_is_mostly_zero_is_no_veto_whatever_one_more_row_holds(Model, share, scale, shift):
    rng, y, noise = sample(0.3)
    amounts = (y == 0) * (rng.random(N) < share) * rng.uniform(1, 50, N)
    without = accuracy(Model(), (noise + 2.5 * y)[:, None], y)
    for amount in 0, 1e-9, 0.01, 1, 5, 25:
        amounts[np.argmax(y)] = amount
        column = scale * (amounts - amounts.mean()) if shift == "centred" else scale * amounts + shift
        assert accuracy(Model(), np.c_[noise + 2.5 * y, column], y) > without - 0.05


@pytest.mark.parametrize("Model", [GaussianNB, MixedNB])
@pytest.mark.parametrize("n_amounts", [2, 3, 4, 5])
@pytest.mark.parametrize("is_standardised", [False, True])
def test_an_amount_in_a_few_rows_does_not_overrule_good_columns(Model, n_amounts, is_standardised):
    rng, y, noise = sample()
    amounts = np.zeros(N)
    amounts[np.flatnonzero(y)[:n_amounts]] = rng.lognormal(3, 1, n_amounts)
    amounts = (amounts - amounts[: N // 2].mean()) / amounts.std() if is_standardised else amounts
    X = np.c_[noise + 2.5 * y, amounts]
    assert accuracy(Model(), X, y) > accuracy(Model(), X[:, :1], y) - 0.02


@pytest.mark.parametrize(("n_amounts", "gap"), [(125, 1), (3, 2.5)])
def test_where_noise_has_the_moments_of_rare_amounts_the_guard_is_the_lesser_harm(n_amounts, gap):
    """One class is 0. The other has a few amounts, or noise whose mean is 0.3 or 0.045 deviations from 0.

    The two tables have the same moments, and so the same model. A veto is perfect on the noise, and on the amounts is
    sure of wrong answers. The guard is never much worse than leaving the column out.
    """
    rng, y, noise = sample()
    good, rows = noise + gap * y, np.flatnonzero(y)
    amounts, readings, draws = np.zeros(N), np.zeros(N), rng.normal(size=len(rows))
    amounts[rows[:n_amounts]] = 20
    readings[rows] = amounts[rows].mean() + amounts[rows].std() * (draws - draws.mean()) / draws.std()
    tables = np.c_[good, amounts], np.c_[good, readings]
    assert_allclose(*(GaussianNB().fit(X, y).var_ for X in tables), rtol=1e-9)

    def training_loss(model, X):
        return -model.fit(X, y).predict_log_proba(X)[np.arange(N), y].mean()

    without = training_loss(GaussianNB(), good[:, None])
    assert max(training_loss(GaussianNB(), X) for X in tables) < without + 0.02
    assert training_loss(GaussianNB(var_smoothing=1e-9), tables[0]) > 7 * without


def one_hot(rng, n_rows, n_categories):
    """Return the flags of six columns of categories, which are ever rarer and say nothing of the class."""
    shares = 1 / np.arange(1, n_categories + 1)
    codes = rng.choice(n_categories, (n_rows, 6), p=shares / shares.sum())
    return np.eye(n_categories)[codes].reshape(n_rows, -1)


@pytest.mark.parametrize("is_standardised", [False, True])
def test_a_sparse_table_keeps_a_real_difference_in_spread(is_standardised):
    rng, y, noise = sample(0.2)
    X = np.c_[np.where(y, 20 + 12 * noise, noise), one_hot(rng, N, 150)]
    X = X[:, X.any(axis=0)]
    X = (X - X.mean(axis=0)) / X.std(axis=0) if is_standardised else X
    model = GaussianNB().fit(X, y)
    assert model.var_[0, 0] == pytest.approx(X[y == 0, 0].var(), rel=1e-5)
    assert (model.var_[:, 1:] > X[:, 1:].var(axis=0) / 4).all()


def test_flags_beside_a_wide_column_do_not_vote_by_their_chance_variances():
    """Each flag is set in both classes, so no variance is 0. scikit-learn's smoothing would swamp the good column."""
    rng, y, noise = sample(0.25, 1600)
    flags = one_hot(rng, 1600, 30)
    flags = flags[:, flags[:800][y[:800] == 0].any(axis=0) & flags[:800][y[:800] == 1].any(axis=0)]
    X = np.c_[noise + 2 * y, 1e6 * rng.normal(size=1600), flags]
    assert accuracy(GaussianNB(), X, y, 800) > accuracy(GaussianNB(var_smoothing=0), X, y, 800) + 0.1


def test_a_flag_that_two_classes_fix_has_the_same_floor_in_any_units():
    rng, y = np.random.default_rng(0), np.arange(300) % 3
    X = np.c_[rng.normal(y), np.where(y == 2, rng.random(300) < 0.4, y)]
    scaled = GaussianNB().fit((X - 0.37) * [1, -2.3], y).var_ / [1, 2.3**2]
    assert_allclose(scaled, GaussianNB().fit(X, y).var_, rtol=1e-6)


@pytest.mark.parametrize("Model", [GaussianNB, MixedNB])
@pytest.mark.parametrize(("centre", "spread"), [(990, 3), (500, 1), (1300, 0.01)])
def test_a_rare_class_in_a_narrow_range_keeps_its_variance(Model, centre, spread):
    rng, y, noise = sample(0.005, 40_000)
    X = np.where(y, centre + spread * noise, rng.lognormal(6.5, 1, len(y)))[:, None]
    assert Model().fit(X, y).predict_proba([[centre]])[0, 1] > 0.4


@pytest.mark.parametrize("Model", [GaussianNB, MixedNB])
@pytest.mark.parametrize("amount", [-3.7, 1e-6, 250])
def test_the_first_row_to_differ_in_a_constant_column_is_no_veto(Model, amount):
    _, y, noise = sample()
    assert accuracy(Model(), np.c_[noise + 3 * y, amount * (np.arange(N) == 0)], y) > 0.92


@pytest.mark.parametrize("Model", [GaussianNB, MixedNB])
def test_no_further_row_undoes_a_model_of_one_row_for_each_class(Model):
    rng, y = np.random.default_rng(0), np.arange(1000) % 20
    X = 3 * rng.normal(size=(20, 10))[y] + rng.normal(size=(1000, 10))
    model = Model().partial_fit(X[:20], y[:20])
    assert min(model.learn_one(X[i], y[i]).score(X[100:], y[100:]) for i in range(20, 100)) > 0.9


@pytest.mark.parametrize("Model", [GaussianNB, MixedNB])
@pytest.mark.parametrize(("flag_share", "class_share", "n_flags"), [(0.02, 0.01, 5), (0.001, 0.5, 20)])
def test_standardised_flags_with_balanced_weights_are_no_veto(Model, flag_share, class_share, n_flags):
    rng, y, noise = sample(class_share, 4000)
    flags = rng.random((4000, n_flags)) < flag_share
    X = np.c_[noise + 3 * y, (flags - flag_share) / np.sqrt(flag_share)]
    weights = (1000 / np.bincount(y[:2000]))[y[:2000]]
    assert Model().fit(X[:2000], y[:2000], weights).score(X[2000:], y[2000:]) > 0.88


def guarded_tables():
    """Yield tables in which the guards act to every degree: with sparse, silent, narrow and wide columns."""
    for seed in range(60):
        rng = np.random.default_rng(seed)
        n_classes, width = rng.integers(2, 6), rng.integers(1, 14)
        y = np.repeat(np.arange(n_classes), rng.integers(1, rng.choice([3, 20, 600]), n_classes))
        spreads = rng.choice([0, 0.03, 0.2, 1, 1], (n_classes, width))
        shares = rng.choice([0.01, 0.3, 1], width)
        X = spreads[y] * rng.exponential(size=(len(y), width)) * (rng.random((len(y), width)) < shares)
        X += rng.choice([0, 0, 0, 5], width) * y[:, None]
        X[:, 0] = X[:, 0] > 0
        yield np.c_[X, 10 ** rng.uniform(0, 4.5) * rng.normal(size=len(y))], y


def test_the_variances_are_those_that_the_docs_define():
    for X, y in guarded_tables():
        assert_allclose(GaussianNB().fit(X, y).var_, guarded_variances(X, y), rtol=1e-6)


def test_the_variances_follow_a_new_rows_weight_without_a_jump():
    """Bisection closes in on the steepest change, which stays large only at a jump."""
    for X, y in guarded_tables():
        # A column of 0 and 1 is no longer one after the least trace of another value, and a constant one is not scored.
        X = X[:, 1:][:, np.ptp(X[:, 1:], axis=0) > 0]
        model, row = GaussianNB().fit(X, y), X.mean(axis=0) + X.std(axis=0)

        @functools.cache
        def logs(weight, model=model, row=row):
            return np.log(copy.copy(model).partial_fit([row, row], [0, 0], None, [weight, 0]).var_ + 1e-6)

        low, high = 0.0, 3.0
        for _ in range(45):
            middle = (low + high) / 2
            left, right = (np.abs(logs(middle) - logs(end)).max() for end in (low, high))
            low, high = (low, middle) if left > right else (middle, high)
        assert_allclose(logs(low), logs(high), atol=0.01)


def test_one_row_calls_use_the_same_variances_as_a_fit():
    for X, y in guarded_tables():
        model = GaussianNB().fit(X, y).learn_one(X[0], y[0])
        expected = GaussianNB().fit(np.r_[X, X[:1]], np.r_[y, y[:1]]).predict_proba(X[::37])
        assert_allclose([[*model.predict_proba_one(row).values()] for row in X[::37]], expected, atol=1e-6)


def test_a_class_of_one_row_takes_the_rows_around_it():
    X, y = blobs(100, 3, 2)
    assert GaussianNB().fit(np.r_[X, [[9, 9, 9]]], np.r_[y, 2]).predict_one([9.5, 8, 9]) == 2


def test_ordinary_data_and_stated_guards_give_scikit_learns_model():
    pytest.importorskip("sklearn", minversion="1.9")  # an older one has another LDA
    from sklearn import datasets, discriminant_analysis, naive_bayes

    TheirNB, TheirLDA = naive_bayes.GaussianNB, discriminant_analysis.LinearDiscriminantAnalysis
    for load in datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer:
        X, y = load(return_X_y=True)
        for ours, theirs in (GaussianNB, TheirNB), (LDA, TheirLDA):
            assert_allclose(ours().fit(X, y).predict_proba(X), theirs().fit(X, y).predict_proba(X), atol=1e-8)
    for X, y in (SWAMPED | VETOING).values():
        assert_allclose(GaussianNB(var_smoothing=1e-9).fit(X, y).var_, TheirNB().fit(X, y).var_, 1e-9)
    for X, y in SEPARATING["a duration"], wide(60, 80), wide(200, 80):
        for stated in {"tol": 1e-4}, {"shrinkage": None}:
            assert_allclose(LDA(**stated).fit(X, y).predict_proba(X), TheirLDA().fit(X, y).predict_proba(X), atol=1e-6)


def test_the_list_function_keeps_its_fixed_guard():
    X, y = VETOING["flags"]
    expected = GaussianNB(var_smoothing=1e-9).fit(X[:900], y[:900]).predict(X).tolist()
    assert cgnb.gaussian_naive_bayes(X[:900].tolist(), y[:900].tolist(), X.tolist()) == expected
    assert GaussianNB().fit(X[:900], y[:900]).predict(X).tolist() != expected


@pytest.mark.parametrize("alpha", ["auto", 0.5])
def test_numbers_that_are_all_0_or_1_vote_as_bools_do(alpha):
    rng, y, noise = sample(0.2, 400)
    flags = rng.random((400, 3)) < [0.02, 0.5, 0] + 0.2 * y[:, None]
    weights, models, tables = rng.uniform(0, 0.01, 400), [], []
    for kind in bool, int:
        tables.append(
            [[x, kind(a), kind(b), None if x > 1 else kind(c)] for x, (a, b, c) in zip(noise, flags, strict=True)]
        )
        models.append(MixedNB(alpha=alpha).fit(tables[-1], y, weights))
    assert_allclose(*map(MixedNB.predict_joint_log_proba, models, tables), atol=1e-9)
    assert_allclose(*(model.feature_importances_ for model in models), atol=1e-9)


@pytest.mark.parametrize("name", ["visits", "mostly none"])
def test_a_count_that_is_constant_in_one_class_helps(name):
    X, y = COUNTED[name]
    assert loss(MixedNB(), X, y) < loss(MixedNB(), X[:, :1], y) - 0.02


def test_many_rare_categories_do_not_favour_a_rare_class():
    rng, y, noise = sample(0.03, 14_000)
    X, kinds = np.c_[noise + 1.4 * y, rng.zipf(1.3, (len(y), 3))], dict.fromkeys([1, 2, 3], "categorical")
    assert loss(MixedNB(kinds=kinds), X, y) < loss(MixedNB(), X[:, :1], y) + 0.015


def test_categories_are_drawn_towards_their_pooled_shares():
    """Class 0 has a, a, a, b and class 1 has b, b. Each imagines two rows: one a and one b, and then 2/3 and 4/3."""
    X, y = [["a"]] * 3 + [["b"]] * 3, [0, 0, 0, 0, 1, 1]
    assert_allclose(np.exp(MixedNB().fit(X, y).predict_joint_log_proba([["a"]])), [[4 / 6 * 4 / 6, 2 / 6 * 1 / 4]])
    joint = MixedNB().fit([*X[1:], ["b"]], y).predict_joint_log_proba([["a"]])
    assert_allclose(np.exp(joint), [[4 / 6 * (2 + 2 / 3) / 6, 2 / 6 * (2 / 3) / 4]])


@pytest.mark.parametrize(
    "make",
    [
        lambda: MixedNB(kinds={1: "categorical", 2: "poisson"}, ddof=1),
        lambda: GaussianNB(ddof=1),
        lambda: LDA(ddof=1),
        lambda: cgnb.QuadraticDiscriminantAnalysis(ddof=1, reg_param=0.1),
    ],
)
def test_weights_that_sum_to_one_count_as_the_rows_that_they_are(make):
    rng, y, noise = sample(0.2, 300)
    X = np.c_[noise + y, rng.integers(0, 2 + y), rng.poisson(1 + y), rng.random(300) < 0.3 * y]
    assert_allclose(make().fit(X, y, np.full(300, 1 / 300)).predict_proba(X), make().fit(X, y).predict_proba(X), 1e-7)


@pytest.mark.parametrize("name", SEPARATING)
def test_lda_uses_a_direction_that_separates(name):
    X, y = SEPARATING[name]
    model = LDA()
    assert accuracy(model, X, y) > 0.99
    assert LDA().fit(model.transform(X), y).score(model.transform(X), y) > 0.99


def test_lda_leaves_out_a_direction_that_only_rounding_gives():
    X, y = blobs(500, 3, 3)
    summed = np.c_[X, X.sum(axis=1)].astype(np.float32)
    queries = summed + np.array([0, 0, 0, 0.01])
    assert_allclose(LDA().fit(summed, y).predict_proba(queries), LDA(tol=1e-4).fit(summed, y).predict_proba(queries))


@pytest.mark.parametrize("width", [60, 98, 127, 500])
def test_lda_shrinks_when_rows_are_few(width):
    X, y = wide(width)
    assert accuracy(LDA(), np.c_[X, np.ones(len(y))], y, rows=100) > 0.88


@pytest.mark.parametrize(
    ("Model", "data"),
    [
        *[(GaussianNB, data) for data in (SWAMPED | VETOING | COUNTED).values()],
        *[(MixedNB, data) for data in (VETOING | COUNTED).values()],
        *[(LDA, SEPARATING[name]) for name in ("a sum", "a constant", "a constant that tells one class")],
        (LDA, wide(70)),
        (LDA, wide(140)),
    ],
)
@pytest.mark.parametrize("weight", [1, 0.001])
def test_rows_merges_and_files_equal_one_fit(Model, data, weight):
    X, y = (array[:240] for array in data)

    def fit(start, stop):
        return Model().partial_fit(X[start:stop], y[start:stop], np.unique(y), np.full(stop - start, weight))

    model = fit(0, 50).merge(fit(50, 90))
    for stop in range(91, 240):
        model.learn_one(X[stop - 1], y[stop - 1], weight)
        if stop % 30 == 0:
            model.forget_one(X[stop // 30 - 4], y[stop // 30 - 4], weight)
            expected = fit(stop // 30 - 3, stop).predict_proba(X[-20:])
            assert_allclose([[*model.predict_proba_one(row).values()] for row in X[-20:]], expected, atol=1e-6)
    model.save(file := io.BytesIO())
    assert_allclose(cgnb.load(io.BytesIO(file.getvalue())).predict_proba(X), fit(4, 239).predict_proba(X), atol=1e-6)
