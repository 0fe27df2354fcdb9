"""Bernoulli, multinomial, complement and categorical naive Bayes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import softmax
from support import blobs

import cgnb
from cgnb import BernoulliNB, CategoricalNB, ComplementNB, MultinomialNB

X, Y = blobs(120, 5)
X = np.floor(np.abs(2 * X))
SHARED = [{}, {"alpha": 0.3, "fit_prior": False}, {"class_prior": [1, 2, 3]}]
OWN = {
    "MultinomialNB": [{"alpha": np.arange(5.0)}],
    "ComplementNB": [{"norm": True}, {"alpha": np.arange(5.0)}],
    "BernoulliNB": [{"binarize": 1}],
    "CategoricalNB": [{"min_categories": 20}, {"min_categories": [1, 30, 2, 3, 4]}],
}


def joined(value):
    return np.hstack(value) if isinstance(value, list | tuple) else value


@pytest.mark.parametrize(("name", "params"), [(name, params) for name, own in OWN.items() for params in SHARED + own])
def test_arguments_attributes_and_answers_are_scikit_learns(name, params):
    weights = np.random.default_rng(0).random(120)
    libraries = cgnb, pytest.importorskip("sklearn.naive_bayes")
    ours, theirs = (getattr(library, name)(**params).fit(X, Y, weights) for library in libraries)
    assert ours.get_params().keys() - theirs.get_params().keys() == {"half_life", "n_jobs"}
    for attribute in (attribute for attribute in vars(theirs) if attribute.endswith("_")):
        assert_allclose(joined(getattr(ours, attribute)), joined(getattr(theirs, attribute)), 1e-12, err_msg=attribute)
    assert_allclose(ours.predict_joint_log_proba(X), theirs.predict_joint_log_proba(X), rtol=1e-12)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("n_classes", [1, 2, 3, 4, 5, 8, 19])
@pytest.mark.parametrize("n_features", [1, 7, 64, 203])
@pytest.mark.parametrize("scale", [1, 1e-315, 1e305])  # The vector logarithm does not reach the last two.
def test_the_log_tables_are_those_of_the_formulas(n_classes, n_features, scale):
    rng = np.random.default_rng(n_features)
    rows, y = rng.integers(0, 2, (2 * n_classes, n_features)), np.arange(2 * n_classes) // 2
    alpha, weights = scale * rng.uniform(0.1, 1, n_features), np.full(len(y), scale / n_classes)

    def log_shares(counts):
        return np.log(counts + alpha) - np.log((counts + alpha).sum(axis=1, keepdims=True))

    counts = weights[0] * (rows[::2] + rows[1::2])
    others = log_shares((1 - np.eye(n_classes)) @ counts)
    sums = others.sum(axis=1, keepdims=True)
    expected = [
        (MultinomialNB(alpha=alpha), log_shares(counts)),
        (ComplementNB(alpha=alpha), -others),
        (ComplementNB(alpha=alpha, norm=True), others / np.where(sums, sums, 1)),
        (BernoulliNB(alpha=alpha), np.log(counts + alpha) - np.log(2 * weights[0] + 2 * alpha)),
    ]
    # Before 1.26.3, NumPy can report an overflow that did not happen when it divides by a subnormal number.
    false_overflow = scale < 1 and np.lib.NumpyVersion(np.__version__) < "1.26.3"
    for model, logs in expected:
        with np.errstate(over="ignore" if false_overflow else "warn"):
            assert_allclose(model.fit(rows, y, weights).feature_log_prob_, logs, rtol=0, atol=1e-12)


def test_without_smoothing_bernoulli_estimates_the_share_of_ones():
    shares = [(X[k == Y] > 0).mean(axis=0) for k in range(3)]
    assert_allclose(np.exp(BernoulliNB(alpha=0).fit(X, Y).feature_log_prob_), shares)


@pytest.mark.parametrize(
    ("make", "rows", "expected"),
    [
        (MultinomialNB, [[1, 0, 0], [0, 2, 0], [0, 0, 0], [1, 1, 0], [0, 0, 1]], [1, 0, 0.75, 0.75, 0.75]),
        (BernoulliNB, [[1, 0, 0], [0, 2, 0], [0, 0, 0], [1, 1, 0], [1, 0, 1]], [1, 0, 0.75, 0.75, 0.75]),
        (CategoricalNB, [[1, 0, 0], [0, 1, 0], [0, 0, 0], [1, 1, 0], [9, 1, 9]], [1, 0, 0.75, 0.75, 0]),
        (ComplementNB, [[1, 0, 0], [0, 2, 0], [0, 0, 0], [1, 1, 0], [0, 0, 1]], [1, 0, 0.5, 0.5, 0.5]),
    ],
)
def test_without_smoothing_an_impossible_row_gets_the_prior(make, rows, expected):
    model = make(alpha=0).fit([[1, 0, 0]] * 3 + [[0, 1, 0]], [0, 0, 0, 1])
    for form in rows, np.tile(rows, (70, 1)):
        assert_allclose(model.predict_proba(form)[:5, 0], expected, atol=1e-300)
        assert not np.isnan(model.predict_joint_log_proba(form)).any()
    assert_allclose([model.predict_proba_one(row)[0] for row in rows], expected, atol=1e-300)
    why = model.explain(rows)
    assert_allclose(softmax(why.base_values + why.values.sum(axis=1))[:, 0], expected, atol=1e-300)
    assert all("nan" not in str(row) for row in why)
    if make is not CategoricalNB:
        matrix = pytest.importorskip("scipy.sparse").csr_array(np.array(rows))
        assert_allclose(model.predict_proba(matrix)[:, 0], expected, atol=1e-300)


def test_without_smoothing_a_class_with_no_counts_is_uniform():
    assert_allclose(
        np.exp(MultinomialNB(alpha=0).fit([[0, 0], [1, 3]], [0, 1]).feature_log_prob_), [[0.5, 0.5], [0.25, 0.75]]
    )


def test_force_alpha():
    with pytest.warns(UserWarning, match="alpha too small"):
        model = MultinomialNB(alpha=0, force_alpha=False).fit([[1, 0]], [0])
    assert model.feature_log_prob_[0, 1] == pytest.approx(np.log(1e-10))


@pytest.mark.parametrize("model", [MultinomialNB(), ComplementNB(), CategoricalNB(), BernoulliNB(binarize=None)])
def test_a_negative_cell_is_named(model):
    good = X > 0
    bad = np.where(np.arange(600).reshape(120, 5) == 357, -1, good)
    calls = [lambda X: model.fit(X, Y)]
    if isinstance(model, BernoulliNB):
        calls.append(model.fit(good, Y).predict)
    for call in calls:
        with pytest.raises(ValueError, match="Negative values.*row 71, column 2"):
            call(bad)


def test_without_a_threshold_bernoulli_needs_zero_to_one():
    with pytest.raises(ValueError, match="from 0 to 1.*row 1, column 0"):
        BernoulliNB(binarize=None).fit([[1], [2]], [0, 1])


def test_counts_beyond_float64_are_refused():
    with pytest.raises(ValueError, match="more than float64"):
        MultinomialNB().fit([[1e308]] * 2, [0, 0])
    with pytest.raises(ValueError, match="more than float64"):
        MultinomialNB().fit([[1e308], [1]], [0, 1]).partial_fit([[1e308]], [0])
    with pytest.raises(ValueError, match="too large at row 0"):
        MultinomialNB().fit(X, Y).predict([[1e308] * 5])


def test_fractions_are_truncated_and_high_codes_skipped():
    model = CategoricalNB().fit(X, Y)
    assert_array_equal(
        CategoricalNB().fit(X + 0.9, Y).predict_proba(np.where(X, X + 0.5, -0.5)), model.predict_proba(X)
    )
    for code in model.n_categories_[4], 1e300:
        skipped = model.predict_proba(np.c_[X[:, :4], np.full(120, code)])
        assert_allclose(skipped, CategoricalNB().fit(X[:, :4], Y).predict_proba(X[:, :4]))


@pytest.mark.parametrize("code", [2**28, 2**40, 1e300])
def test_a_huge_code_is_refused(code):
    with pytest.raises(ValueError, match="too large.*column 1"):
        CategoricalNB().fit([[0, 0], [1, code]], [0, 1])
