"""The law of exports: every estimator gives its own answers, and its own refusals, on every engine."""

import numpy as np
import pytest
from engines import assert_same_answers, own_answers
from numpy.testing import assert_allclose
from support import ESTIMATORS, blobs, sample_for_all, with_missing

import cgnb

X, Y = sample_for_all()
QUERIES = sample_for_all(20, seed=1)[0]
ODD = [np.nan, np.inf, -np.inf, -0.5, 0.0, 5e-324, 1e-200, 0.5, 99.0, 1e9, -1e30, 1e200, -1e300]


def with_odd_cells(row, values=ODD):
    """The row with each value in each place."""
    return [np.where(np.arange(len(row)) == j, value, row) for j in range(len(row)) for value in values]


@pytest.mark.filterwarnings("ignore:.*unseen and skipped")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_export_gives_the_same_answers(engine, name):
    """With weights, a class that has none, and assigned priors."""
    rng = np.random.default_rng(0)
    y = np.where(np.arange(len(Y)) < 10, "0, with no weight", Y)
    model = ESTIMATORS[name]().fit(X, y, rng.integers(1, 4, len(Y)) * (y != "0, with no weight"))
    if name != "complement":
        model.class_prior_ = [0.4, 0.1, 0.3, 0.2]
    rows = [*QUERIES, *with_missing(QUERIES), *with_odd_cells(QUERIES[0]), np.full(6, np.nan)]
    if getattr(engine, "dialect", None) == "postgres" and name.startswith("weighted, "):
        # A kernel column takes infinity for 1e150. The correlations would square that, so PostgreSQL may refuse it.
        infinite = {f"x{j}": cells for j, cells in enumerate(np.array([row for row in rows if np.isinf(row).any()]).T)}
        proba, own = engine(model, infinite)[1], own_answers(model, infinite)[1]
        assert_allclose(np.where(np.isnan(proba), own, proba), own, rtol=0, atol=1e-9)
        rows = [row for row in rows if not np.isinf(row).any()]
    refused = assert_same_answers(engine, model, rows)
    assert not refused[: len(QUERIES)].any()
    assert refused.any() or name == "weighted"  # Its columns are all kernel columns, which take any number.


@pytest.mark.parametrize("name", ["gaussian", "kernel", "linear", "quadratic"])
def test_timestamps_keep_their_digits(engine, name):
    rows, y = blobs(d=3)
    rows = rows * [5, 1e7, 1e-90] + [1.7e9, 1.7e18, 0]
    model = ESTIMATORS[name]().set_params(**{"var_smoothing": 0} if name == "gaussian" else {}).fit(rows, y)
    assert not assert_same_answers(engine, model, rows[:40]).any()


def test_a_lone_number_that_float32_would_round_away_counts(engine):
    rows, y = blobs(d=1)
    model = cgnb.LinearDiscriminantAnalysis().fit(1e-60 * (rows + 5), y)
    assert_same_answers(engine, model, 1e-60 * (rows[:5] + 5))


def test_every_kind_of_column(engine):
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    kinds = ["gamma", "gamma", "lognormal", "boxcox", "poisson", "bernoulli", "kernel", "kernel", "gaussian", None]
    rows = np.c_[rng.gamma(2 + y), 1.7e9 + 1e5 * rng.normal(y), rng.lognormal(y, 1, (2, 200)).T, rng.poisson(1 + y)]
    rows = np.c_[rows, rng.random(200) < 0.3 + 0.4 * y, rng.normal(y), np.full((200, 3), [3, 3, np.nan])]
    model = cgnb.MixedNB(kinds={j: kind for j, kind in enumerate(kinds) if kind}).fit(rows, y)
    assert_same_answers(engine, model, [*with_missing(rows[:40]), *with_odd_cells(rows[0])])


@pytest.mark.parametrize("model", [cgnb.GaussianNB(), cgnb.GaussianNB(pooling=1), cgnb.LinearDiscriminantAnalysis()])
def test_far_rows_keep_the_differences_between_near_classes(engine, model):
    """Classes 1 and 2 are alike but for the last column, and class 0 lies far away. Squares would round that away."""
    rows = np.tile(blobs(d=3, k=1)[0], (3, 1))
    y = np.arange(600) // 200
    rows += np.array([[-1e4, 0, 0], [0, 0, 0], [0, 0, 1]])[y]
    queries = [[x, z, 0.4] for x in (0, 1e3, 1e7) for z in (0, 1e5)]
    assert not assert_same_answers(engine, model.fit(rows, y), queries).any()


def test_wide_discriminant_analysis_with_a_far_class(engine):
    rows, y = blobs(12, 40, 3)
    rows[y == 0, 0] += 1e5
    model = cgnb.LinearDiscriminantAnalysis(shrinkage=0.5).fit(rows, y)
    assert not assert_same_answers(engine, model, [*rows, *(rows + 0.3), *(rows + 1e4)]).any()


@pytest.mark.parametrize("kind", [cgnb.MultinomialNB, cgnb.BernoulliNB, cgnb.CategoricalNB])
def test_without_smoothing_classes_are_ruled_out(engine, kind):
    """A row that is impossible in every class gets the priors."""
    model = kind(alpha=0).fit([[1, 0, 0], [1, 1, 0], [0, 1, 1], [0, 0, 1], [0, 1, 1]], [0, 0, 1, 1, 1])
    assert not assert_same_answers(engine, model, list(np.ndindex(2, 2, 2))).any()


@pytest.mark.parametrize(
    "labels", [[5, -1], [2.0, 1e300], [True, False], [2**63 - 1, -(2**63)], [-1, -(2**63)], ["", "?"], ["only", "only"]]
)
def test_labels_keep_their_type_and_ties_go_to_the_first(engine, labels):
    model = cgnb.GaussianNB().fit([[-2], [0], [0], [2]], np.repeat(labels, 2))
    assert_same_answers(engine, model, [[-1], [1], [np.nan]])
    assert engine(model, {"x0": np.zeros(1)})[0] == [min(labels)]


def test_a_model_that_reads_no_column_gives_its_priors(engine):
    model = cgnb.MixedNB().fit(np.full((3, 2), np.nan), [0, 1, 1])
    assert_same_answers(engine, model, [[0, 1], [np.nan, np.inf]])


@pytest.mark.large
def test_gaussians_on_digits_fit_every_engine(engine):
    rows, y = pytest.importorskip("sklearn.datasets").load_digits(return_X_y=True)
    assert not assert_same_answers(engine, cgnb.GaussianNB().fit(rows[:200], y[:200]), rows[-100:] + 1).any()
