"""Quadratic and linear discriminant analysis."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import softmax
from support import blobs

import cgnb
from cgnb import LinearDiscriminantAnalysis as LDA
from cgnb import QuadraticDiscriminantAnalysis as QDA

X, Y = blobs(200, 5, 4)
X = X @ np.random.default_rng(0).normal(size=(5, 5)) + 3
PRIORS = [0.1, 0.2, 0.3, 0.4]
both = pytest.mark.parametrize("make", [LDA, QDA])


def beside(name, params, y=Y):
    theirs = pytest.importorskip("sklearn", minversion="1.9") and pytest.importorskip("sklearn.discriminant_analysis")
    models = [getattr(library, name)(store_covariance=True, **params).fit(X, y) for library in (cgnb, theirs)]
    for read in (lambda m: m.predict_proba(X), lambda m: m.covariance_, lambda m: m.means_, lambda m: m.priors_):
        assert_allclose(*map(read, models), atol=1e-10)
    return models


@pytest.mark.parametrize(("params", "y"), [({}, Y), ({}, Y % 2), ({"priors": PRIORS, "n_components": 2}, Y)])
def test_lda_is_scikit_learns(params, y):
    ours, theirs = beside("LinearDiscriminantAnalysis", params, y)
    for name in "coef_", "intercept_", "xbar_", "explained_variance_ratio_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)
    signs = np.sign(ours.scalings_[0] * theirs.scalings_[0])
    assert_allclose(ours.scalings_ * signs, theirs.scalings_, atol=1e-9)
    assert_allclose(ours.transform(X) * signs[: params.get("n_components")], theirs.transform(X), atol=1e-9)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize(("params", "y"), [({}, Y), ({}, Y % 2), ({"priors": PRIORS, "reg_param": 0.2}, Y)])
def test_qda_is_scikit_learns(params, y):
    ours, theirs = beside("QuadraticDiscriminantAnalysis", params, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)
    assert_allclose(ours.scalings_, theirs.scalings_, rtol=1e-9)
    assert_allclose(np.abs(ours.rotations_), np.abs(theirs.rotations_), atol=1e-9)


@pytest.mark.parametrize("name", ["LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"])
@pytest.mark.parametrize("shrinkage", [0.3, "auto"])
@pytest.mark.parametrize("priors", [None, PRIORS])
def test_shrinkage_is_scikit_learns_with_any_solver(name, shrinkage, priors):
    ours, _ = beside(name, {"solver": "eigen", "shrinkage": shrinkage, "priors": priors})
    assert_array_equal(type(ours)(shrinkage=shrinkage, priors=priors).fit(X, Y).predict_proba(X), ours.predict_proba(X))


def test_ddof():
    covariances = [np.cov(X[k == Y].T) for k in range(4)]
    assert_allclose(QDA(ddof=1, store_covariance=True).fit(X, Y).covariance_, covariances)
    assert_allclose(LDA(ddof=1, store_covariance=True).fit(X, Y).covariance_, np.mean(covariances, axis=0))


@both
def test_units_and_origins_do_not_matter(make):
    rows = np.round(X * 64) / 64
    moved = (rows + [0, 1.7e9, 0, 0, 0]) * 2.0 ** np.array([-300, 0, 40, -20, 300])  # noqa: RUF005
    assert_allclose(make().fit(moved, Y).predict_proba(moved), make().fit(rows, Y).predict_proba(rows), atol=1e-5)


@pytest.mark.parametrize(("extra", "cause"), [(X[:, 0] - X[:, 1], "collinear"), (X[:, 0] ** 2 * (Y != 0), "column 5")])
def test_a_singular_class_stops_fit_at_once_and_a_stream_only_at_prediction(extra, cause):
    rows, stream = np.c_[X, extra], QDA()
    for call in lambda: QDA().fit(rows, Y), lambda: stream.partial_fit(rows, Y).predict(rows):
        with pytest.raises(np.linalg.LinAlgError, match=f"class 0 .*{cause}.*reg_param"):
            call()
    assert stream.partial_fit(np.c_[X, X[::-1, 0]], Y).score(rows, Y) > 0.5


def test_singular_means_a_correlation_eigenvalue_below_tol_squared():
    least = min(np.linalg.eigvalsh(np.corrcoef(X[k == Y].T))[0] for k in range(4))
    assert QDA(tol=least**0.5 * 0.999).fit(X, Y).score(X, Y) > 0.5
    with pytest.raises(np.linalg.LinAlgError):
        QDA(tol=least**0.5 * 1.001).fit(X, Y)


@pytest.mark.parametrize("model", [QDA(reg_param=0.1), QDA(shrinkage=0.1), QDA(shrinkage="auto"), LDA(shrinkage=0.1)])
def test_fewer_rows_than_features(model):
    rows, y = blobs(15, 40)
    assert model.fit(rows, y).score(rows, y) == 1


def test_lda_takes_constant_and_collinear_columns():
    rows = np.c_[X, np.full(200, 0.1), X[:, 0] + X[:, 1], X[:, 2]]
    assert_allclose(LDA().fit(rows, Y).predict_proba(rows), LDA().fit(X, Y).predict_proba(X), atol=1e-9)
    assert LDA().fit(np.c_[X, Y], Y).score(np.c_[X, Y], Y) == 1


@both
def test_one_far_class_does_not_blur_the_others(make):
    rows, y = np.r_[X, X + 1e9], np.r_[Y, np.full(200, 4)]
    near = make().fit(np.r_[X, X + 300], y).predict_proba(X)
    assert_allclose(make().fit(rows, y).predict_proba(X), near, atol=1e-4)


@both
def test_a_far_row_is_answered_rightly_or_refused(make):
    square = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    model = make().fit(np.r_[square, square + np.array([0, 1])], [0] * 4 + [1] * 4)
    assert_allclose(model.predict_proba([[1e100, 1.5]])[0, 1], 1 / (1 + np.exp(-1)))
    assert model.predict([[0, 1e100], [0, -1e100]]).tolist() == [1, 0]
    with pytest.raises(ValueError, match="too large at row 0"):
        make().fit(X / 100, Y).predict([[1e308] * 5])


@pytest.mark.parametrize(
    "params",
    [{"covariance_estimator": object()}, {"solver": "qr"}, {"shrinkage": 2}, {"shrinkage": "yes"}, {"n_components": 4}],
)
def test_a_bad_parameter_is_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        LDA(**params).fit(X, Y)


@pytest.mark.parametrize(("make", "width"), [(QDA, 12_000), (LDA, 17_000)])
def test_the_size_limit_counts_features_twice(make, width):
    with pytest.raises(ValueError, match="features x features"):
        make().fit(np.broadcast_to(0.0, (width, width)), np.arange(width) % 2)


def test_transform_gives_frames_on_request():
    pd = pytest.importorskip("pandas")
    frame = LDA().set_output(transform="pandas").fit_transform(pd.DataFrame(X, range(5, 205)), Y)
    assert (frame.index[0], frame.columns[2]) == (5, "lineardiscriminantanalysis2")
    assert_allclose(frame, LDA().fit_transform(X, Y))


@both
@pytest.mark.parametrize("shape", [(700, 1, 2), (3000, 13, 7), (20_000, 33, 2), (900, 260, 2)])
def test_covariances_are_numpys_in_any_layout(make, shape):
    rows, y = blobs(*shape)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    rows = np.round(rows * 1024) / 1024
    each = [np.atleast_2d(np.cov(rows[y == k].T, fweights=weights[y == k], ddof=0)) for k in range(shape[2])]
    expected = each if make is QDA else np.average(each, axis=0, weights=np.bincount(y, weights))
    forms = rows + 1.7e9, np.asfortranarray(rows), rows.astype(np.float32)
    extra = {"reg_param": 1e-14} if make is QDA else {}
    for form in forms:
        model = make(store_covariance=True, **extra).partial_fit(form, y, sample_weight=weights)
        assert_allclose(model.covariance_, expected, atol=1e-12)


@both
@pytest.mark.parametrize("n_classes", [2, 3, 4])
@pytest.mark.parametrize("distance", [3, 1e4, 1.7e9])
def test_decision_function_agrees_with_predict(make, n_classes, distance):
    y = np.arange(300) % n_classes
    rows = np.random.default_rng(0).normal(size=(300, 2)) + np.array([[distance, 0], [0, 0], [3, 0], [1, 2]])[y]
    model = make().fit(rows, y)
    means = model.means_
    rows = np.r_[rows, (means[:, None] / 2 + means / 2).reshape(-1, 2), [[1e100, 1], [1, -1e30]]]
    scores = model.decision_function(rows)
    scores = np.c_[np.zeros(len(rows)), scores] if n_classes == 2 else scores
    assert_array_equal(scores.argmax(axis=1), model.predict(rows))
    assert_allclose(softmax(scores), model.predict_proba(rows), atol=1e-5)


@pytest.mark.parametrize("rank", [1, 4])
def test_the_eigen_solver_gives_all_the_components(rank):
    y, rng = np.arange(30) % 3, np.random.default_rng(0)
    rows = np.repeat(rng.normal(size=(10, rank)), 3, 0) * np.ones(4) + 2.0 * y[:, None]  # the means lie on a line
    model = LDA("eigen").fit(rows, y)
    out = model.transform(rows)
    assert (out.shape[1], len(model.get_feature_names_out()), len(model.explained_variance_ratio_)) == (2, 2, 2)
    assert_allclose(out[y == 0].var(axis=0), [1, rank > 1], atol=1e-9)
    assert_allclose(out[:, :1], LDA().fit_transform(rows, y), atol=1e-9)


@pytest.mark.parametrize("distance", [3, 1e4])
@pytest.mark.parametrize("n_rows", [1, 5, 200])
def test_decision_function_and_transform_follow_the_fitted_attributes(distance, n_rows):
    y = np.arange(200) % 4
    rows = np.random.default_rng(0).normal(size=(200, 3)) + np.diag([distance, 2, 3, 0])[y, :3]
    model, rows = LDA().fit(rows, y), rows[:n_rows]
    assert_allclose(model.decision_function(rows), rows @ model.coef_.T + model.intercept_, rtol=1e-7, atol=1e-5)
    assert_allclose(model.transform(rows), (rows - model.xbar_) @ model.scalings_, atol=1e-9)


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("n_classes", [1, 2, 3])
def test_transform_names_a_bad_cell(value, n_classes):
    rows = np.random.default_rng(0).normal(size=(30, 2))
    model = LDA().fit(rows, np.arange(30) % n_classes)
    assert model.transform(rows).shape == (30, n_classes - 1)
    rows[7, 1] = value
    with pytest.raises(ValueError, match="row 7, column 1"):
        model.transform(rows)
