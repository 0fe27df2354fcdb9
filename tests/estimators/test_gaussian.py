"""GaussianNB's parameters, attributes and constructors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_same_gaussians, blobs

from cgnb import GaussianNB

X, Y = blobs()


@pytest.mark.parametrize(
    "params",
    [
        *({"var_smoothing": bad} for bad in (-1, np.nan, np.inf, "1e-9", None, True, [1, 1], [[1] * 5], [-1] * 5)),
        *({"priors": bad} for bad in ([0.5, 0.5], [0.5, 0.5, 0.5], [2, -1, 0], [[1, 0, 0]], "x", [np.nan] * 3, [])),
        *({"pooling": bad} for bad in (-0.1, 1.1, np.nan, [0])),
        *({"smoothing": bad} for bad in ("Max", None, ["max"])),
        *({"ddof": bad} for bad in (2, 0.5, "0", None)),
        *({"n_jobs": bad} for bad in (0, 1.5, "2")),
        {"missing": "drop"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named_and_changes_nothing(params):
    model = GaussianNB().fit(X, Y).set_params(**params)
    for train in model.fit, model.partial_fit:
        with pytest.raises(ValueError, match=next(iter(params))):
            train(X + 1, Y)
    assert_same_gaussians(model, GaussianNB().fit(X, Y))


def test_parameters_take_effect_at_the_next_training_call():
    priors = np.array([0.2, 0.3, 0.5])
    model = GaussianNB(priors=priors).fit(X[:100], Y[:100])
    priors[:] = 1, 0, 0
    model.set_params(pooling=1)
    assert_same_gaussians(model, GaussianNB(priors=[0.2, 0.3, 0.5]).fit(X[:100], Y[:100]))
    assert_allclose(model.partial_fit(X[100:], Y[100:]).var_, GaussianNB(pooling=1).fit(X, Y).var_)


def test_epsilon_counts_weights_and_all_batches():
    model = GaussianNB().partial_fit(X[:50], Y[:50], sample_weight=2).partial_fit(X[50:], Y[50:])
    assert model.epsilon_ == pytest.approx(1e-9 * np.vstack([X[:50], X]).var(axis=0).max(), rel=1e-12, abs=0)
    assert_allclose(GaussianNB(smoothing="feature").fit(X, Y).epsilon_, 1e-9 * X.var(axis=0))


def test_ddof_counts_the_rows_if_weights_sum_to_one():
    assert_allclose(GaussianNB(ddof=1).fit(X, Y, np.full(200, 1 / 200)).var_, GaussianNB(ddof=1).fit(X, Y).var_)


def test_new_classes_may_arrive_in_an_open_stream():
    model = GaussianNB().partial_fit([[1], [2]], ["m", "m"]).partial_fit([[9], [5]], ["zebra", "a"])
    assert model.classes_.tolist() == ["a", "m", "zebra"]
    assert model.theta_.ravel().tolist() == [5, 1.5, 9]


def test_other_models_refuse_an_unknown_label():
    for model in GaussianNB().fit(X, Y), GaussianNB().partial_fit(X, Y, classes=[2, 1, 0]):
        with pytest.raises(ValueError, match="unknown label 7 at row 1"):
            model.partial_fit(X[:2], [0, 7])
        with pytest.raises(ValueError, match="not the same"):
            model.partial_fit(X, Y, classes=[0, 1, 2, 3])
        assert model.class_count_.sum() == 200


def test_a_stream_may_begin_with_no_weight():
    model = GaussianNB().partial_fit(X, Y, sample_weight=np.zeros(200))
    with pytest.raises(ValueError, match="weight is zero"):
        model.predict(X)
    assert_same_gaussians(model.partial_fit(X, Y), GaussianNB().fit(X, Y))


def test_from_parameters_sorts_the_classes_and_keeps_the_values():
    means = np.array([[1.0], [2.0], [3.0]])
    model = GaussianNB.from_parameters(means, [[4], [5], [6]], [0.1, 0.2, 0.7], ["c", "a", "b"])
    means[:] = 0
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert (model.theta_.ravel().tolist(), model.var_.ravel().tolist()) == ([2, 3, 1], [5, 6, 4])
    assert model.class_prior_.tolist() == [0.2, 0.7, 0.1]
    for update in lambda: model.partial_fit([[1]], ["a"]), lambda: model.decay(0.5), lambda: model.merge(model):
        with pytest.raises(ValueError, match="cannot be updated"):
            update()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0], [1]], [[1]]), "one shape"),
        (([0, 1], [1, 1]), "2-dimensional"),
        (([[0], [np.nan]], [[1], [1]]), "means holds nan at row 1, column 0"),
        (([[0], [1]], [[1], [-1]]), "variances holds -1.0 at row 1"),
        (([[0], [1]], [[1], [0]]), "variance is 0 in class 1"),
        (([[0], [1]], [[1], [1]], [1]), "1 priors"),
        (([[0], [1]], [[1], [1]], None, ["a", "a"]), "1 distinct"),
    ],
)
def test_from_parameters_refuses_what_is_no_model(arguments, message):
    with pytest.raises(ValueError, match=message):
        GaussianNB.from_parameters(*arguments)


def test_assigned_priors_take_effect_and_last_until_fit():
    priors = [0.7, 0.2, 0.1]
    model = GaussianNB().fit(X[:100], Y[:100])
    model.predict(X)
    model.class_prior_ = priors
    assert_array_equal(model.predict_proba(X), GaussianNB(priors=priors).fit(X[:100], Y[:100]).predict_proba(X))
    for bad in [1, 0], [1, 1, 1], None:
        with pytest.raises(ValueError, match="prior"):
            model.class_prior_ = bad
    assert model.partial_fit(X[100:], Y[100:]).class_prior_.tolist() == priors
    assert_same_gaussians(model.fit(X, Y), GaussianNB().fit(X, Y))


def test_the_size_limit_is_checked_before_anything_is_allocated():
    wide = np.broadcast_to(0.0, (600, 2**19))
    with pytest.raises(ValueError, match="limit is 2\\^28"):
        GaussianNB().fit(wide, np.arange(600))
    with pytest.raises(ValueError, match="limit is 2\\^28"):
        GaussianNB().partial_fit(wide[:1], [0], classes=np.arange(600))


def test_labels_that_look_like_ids_get_a_warning():
    with pytest.warns(UserWarning, match="200 distinct values in 200 rows") as caught:
        GaussianNB().fit(X, np.arange(200))
    assert caught[0].filename == __file__


def test_score_is_weighted_accuracy():
    model, weights = GaussianNB().fit(X, Y), np.arange(200)
    assert model.score(X, Y, weights) == pytest.approx(np.average(model.predict(X) == Y, weights=weights))
    assert model.score(X, Y + 3) == 0
    assert model.score(X, Y.astype(str)) == model.score(X, Y)
    with pytest.raises(ValueError, match="mix types"):
        model.score(X, np.array(["a", "b", "c"])[Y])


@pytest.mark.parametrize(
    ("row", "label", "classes", "message"),
    [
        ([[0, np.nan]], [0], None, "NaN.*row 0, column 1"),
        (np.array([[np.inf, 0]]), np.array([0]), None, "infinity.*row 0, column 0"),
        ([[0, "1"]], [0], None, "text"),
        ([[0, 1e200]], [0], None, "overflows"),
        ([[0, 1, 2]], [0], None, "3 features"),
        ([[0, 1]], [7], None, "unknown label 7"),
        ([[0, 1]], [0.5], None, "continuous"),
        ([[0, 1]], np.array([0], "M8[ns]"), None, "dates"),
        ([[0, 1]], [0, 1], None, "Inconsistent"),
        ([[0, 1]], [0], np.arange(3), "not the same"),
    ],
)
def test_a_single_row_is_checked_like_a_batch(row, label, classes, message):
    model = GaussianNB().fit([[0, 1], [1, 0], [2, 2]], [0, 0, 1])
    with pytest.raises(ValueError, match=message):
        model.partial_fit(row, label, classes)
    assert model.class_count_.tolist() == [2, 1]
