"""Held-out rows must be as new as later rows will be: neighbours, copies and groups do not vouch for each other."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cgnb import GaussianNBCV, WeightedNB
from cgnb._data.tables import ArrayTable, SparseTable
from cgnb._tuning import folds
from cgnb._tuning.copies import find_originals


def log_loss(model, X, y):
    return -model.predict_log_proba(X)[np.arange(len(y)), y].mean()


def customers(seed, n=2400):
    """Return rows with one telling number and one useless category of many values."""
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 2, n)
    return np.column_stack([rng.normal(y).astype(object), [f"b{k}" for k in rng.integers(0, 300, n)]]), y


@pytest.mark.parametrize("most_copies", [2, 5, 30])
def test_rows_that_a_join_has_multiplied_do_not_make_it_overconfident(most_copies):
    (X, y), rng = customers(0), np.random.default_rng(1)
    joined = rng.permutation(np.repeat(np.arange(400), rng.integers(1, most_copies + 1, 400)))
    once, repeated = (WeightedNB().fit(X[rows], y[rows]) for rows in (np.arange(400), joined))
    assert log_loss(repeated, X[400:], y[400:]) < log_loss(once, X[400:], y[400:]) + 0.05


def test_an_oversampled_class_is_not_learned_by_heart():
    rng = np.random.default_rng(0)
    y = np.r_[rng.random(3000) < 0.03, rng.random(2000) < 0.5].astype(int)
    X = rng.normal(size=(5000, 10)) + 0.6 * y[:, None]
    rows = np.r_[np.arange(3000), rng.choice(np.flatnonzero(y[:3000]), 2800)]
    assert WeightedNB(mixtures=True).fit(X[rows], y[rows]).score(X[3000:], y[3000:]) > 0.75


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize(("n_categories", "n_columns"), [(3, 1), (300, 1), (300, 2), (1000, 1)])
def test_rows_that_are_equal_by_chance_still_teach(n_categories, n_columns, noise):
    rng = np.random.default_rng(0)
    categories = rng.integers(0, n_categories, 4000)
    X, y = np.array([[f"c{k}"] * n_columns for k in categories]), (categories % 2) ^ (rng.random(4000) < noise)
    model = WeightedNB(kinds=dict.fromkeys(range(n_columns), "categorical")).fit(X[:3000], y[:3000])
    assert model.score(X[3000:], y[3000:]) > 0.92 - 1.5 * noise


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_copies_are_found_exactly(form):
    rng = np.random.default_rng(0)
    distinct, sources = rng.integers(0, 3, (200, 30)).astype(float), rng.integers(0, 200, 700)
    X = distinct[sources]
    table = ArrayTable(X) if form == "dense" else SparseTable(pytest.importorskip("scipy.sparse").csr_array(X))
    expected = [sources.tolist().index(source) for source in sources]
    assert_array_equal(find_originals(table, sources % 2, np.arange(700)), expected)


def test_neighbouring_rows_do_not_vouch_for_a_category_that_never_returns():
    rng = np.random.default_rng(0)
    days = np.arange(9000) // 30
    state = rng.normal(size=300)[days]
    y = (rng.random(9000) < 1 / (1 + np.exp(-2.5 * state))).astype(int)
    X = np.column_stack([state + 0.7 * rng.normal(size=9000), days])
    both, alone = WeightedNB(kinds={1: "categorical"}).fit(X[:6000], y[:6000]), WeightedNB().fit(X[:6000, :1], y[:6000])
    assert log_loss(both, X[6000:], y[6000:]) < log_loss(alone, X[6000:, :1], y[6000:]) + 0.01


@pytest.mark.parametrize("column", ["rises", "lingers"])
def test_neighbours_do_not_vouch_for_each_other_in_a_small_table(column):
    rng = np.random.default_rng(0)
    days = np.arange(4000) // 20
    state = rng.normal(size=200)[days]
    y = (rng.random(4000) < 1 / (1 + np.exp(-2.5 * state))).astype(int)
    day = np.arange(4000.0) if column == "rises" else rng.random(200)[days]
    X = np.column_stack([state + 0.7 * rng.normal(size=4000), day])
    both, alone = (WeightedNB(mixtures=True).fit(X[:800, :width], y[:800]) for width in (2, 1))
    assert log_loss(both, X[800:], y[800:]) < log_loss(alone, X[800:, :1], y[800:]) + 0.02


def test_shuffled_folds_are_stratified_and_do_not_depend_on_later_rows():
    codes = np.random.default_rng(0).choice(4, 500, p=[0.6, 0.3, 0.09, 0.01])
    dealt = folds.deal_rows(codes, 5, np.random.default_rng(1))
    assert all(np.ptp(np.bincount(dealt[codes == k], minlength=5)) <= 1 for k in range(4))
    assert_array_equal(folds.deal_rows(codes[:333], 5, np.random.default_rng(1)), dealt[:333])


def test_runs_leave_no_class_out_of_a_fold():
    codes = np.repeat([0, 1, 2, 3], [2500, 400, 7, 1200])
    dealt = folds.deal_rows(codes, 5, np.random.default_rng(0))
    assert all(set(dealt[codes == k]) == set(range(5)) for k in range(4))
    assert np.count_nonzero(np.diff(dealt)) < 40


def test_groups_need_no_splitter():
    (X, y), rng = customers(2), np.random.default_rng(3)
    visits = rng.permutation(np.repeat(np.arange(400), 4))
    rows = X[visits]
    rows[:, 0] += rng.normal(0, 0.01, len(rows))
    names = [f"customer {k}" for k in visits]
    grouped, plain = WeightedNB().fit(rows, y[visits], groups=names), WeightedNB().fit(rows, y[visits])
    assert log_loss(grouped, X[400:], y[400:]) < 0.65 < log_loss(plain, X[400:], y[400:])


@pytest.mark.parametrize("Model", [WeightedNB, GaussianNBCV])
@pytest.mark.parametrize(
    ("groups", "message"), [([1, 2], "one value for each"), ([7] * 4, "only one group"), ([1, None, 2, 2], "row 1")]
)
def test_bad_groups_are_named(Model, groups, message):
    with pytest.raises(ValueError, match=message):
        Model().fit([[1.0], [2.0], [3.0], [4.0]], [0, 1, 0, 1], groups=groups)


def test_gaussian_cv_keeps_copies_together():
    rng = np.random.default_rng(0)
    y = np.arange(2040) % 2
    X = rng.normal(size=(2040, 100)) + 0.15 * y[:, None]
    rows = np.tile(np.arange(40), 5)
    assert log_loss(GaussianNBCV().fit(X[rows], y[rows]), X[40:], y[40:]) < 0.8


@pytest.mark.parametrize("Model", [WeightedNB, GaussianNBCV])
def test_a_request_for_groups_ends_with_its_splitter(Model):
    sklearn, selection = pytest.importorskip("sklearn"), pytest.importorskip("sklearn.model_selection")
    with sklearn.config_context(enable_metadata_routing=True):
        model = Model(cv=selection.GroupKFold()).set_fit_request(sample_weight=True)
        assert model.get_metadata_routing().fit.requests == {"sample_weight": True, "groups": True}
        assert model.set_params(cv=5).get_metadata_routing().fit.requests["groups"] is None
        assert model.set_fit_request(groups=True).get_metadata_routing().fit.requests["groups"] is True
