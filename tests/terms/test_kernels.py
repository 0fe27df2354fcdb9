"""The compiled loops against the oracle, on sizes around every vector, panel, tile and block edge."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import exact_proba, log_softmax, twin_fit, twin_joint
from support import assert_same_gaussians, blobs, layouts, with_missing

from cgnb import GaussianNB

ROWS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 68, 69, 127, 128, 129, 511, 512, 513, 581]
FEATURES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 97]
CLASSES = [1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 15, 16, 17, 33]
SHAPES = (
    [(n, 5, 6) for n in ROWS]
    + [(n, d, 5) for d in FEATURES for n in (70, 530)]
    + [(n, 7, k) for k in CLASSES for n in (70, 530)]
    + [(9, 1100, 3)]
)
DTYPES = ["f2", "f4", "f8", "g", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
def test_scores_equal_the_twin(n, d, k, missing):
    model = GaussianNB(missing="ignore" if missing else "raise").fit(*blobs(12 * k, d, k))
    X = with_missing(blobs(n, d, k, seed=1)[0], 0.2 * missing)
    joint = twin_joint(model.theta_, model.var_, model.class_prior_, X)
    assert_allclose(model.predict_joint_log_proba(X), joint, rtol=1e-13, atol=1e-13)
    assert_allclose(model.predict_log_proba(X), log_softmax(joint), rtol=1e-12, atol=1e-11)
    assert_allclose(model.predict_proba(X), np.exp(log_softmax(joint)), rtol=1e-10, atol=1e-300)
    assert_array_equal(model.predict(X), joint.argmax(axis=1))


@pytest.mark.parametrize("variant", ["plain", "weights", "missing"])
@pytest.mark.parametrize(
    ("n", "d", "k"),
    [(90, d, 3) for d in [*FEATURES, 1023, 1024, 1025]]
    + [(n, 4, 3) for n in (255, 256, 257, 16383, 16384, 16385)]
    + [(n, 65, 2) for n in (1023, 1024, 1025, 5000)]
    + [(3000, 3, 100), (600, 4097, 2), (1200, 255, 40), (1200, 257, 40), (1200, 771, 40)],
)
def test_moments_equal_the_twin(n, d, k, variant):
    X, y = blobs(n, d, k)
    weights = np.random.default_rng(0).integers(0, 4, n) / 3 if variant == "weights" else None
    X = with_missing(X, 0.2 * (variant == "missing"))
    means, variances = twin_fit(X, y, weights)
    for form in X, np.asfortranarray(X):
        model = GaussianNB(var_smoothing=0, missing="ignore" if variant == "missing" else "raise").fit(form, y, weights)
        assert_allclose(model.theta_, means, rtol=0, atol=1e-13)
        assert_allclose(model.var_, variances, rtol=1e-12)


@pytest.mark.parametrize("d", [1, 2, 4, 8])
@pytest.mark.parametrize("order", ["2 classes", "3 classes", "7 classes", "sorted", "rare"])
def test_narrow_rows_count_once_when_classes_go_abreast(d, order):
    rng, rows = np.random.default_rng(d), np.arange(1501)
    y = {
        **{f"{k} classes": rng.integers(0, k, 1501) for k in (2, 3, 7)},
        "sorted": rows // 501,
        "rare": np.isin(rows, [1, 700, 1023, 1500]).astype(int),
    }[order]
    X = rng.normal(1000, 1, (1501, d))
    model, (means, variances) = GaussianNB(var_smoothing=0).fit(X, y), twin_fit(X, y, None)
    assert_array_equal(model.class_count_, np.bincount(y))
    assert_allclose(model.theta_, means, rtol=1e-14)
    assert_allclose(model.var_, variances, rtol=1e-11)
    assert_same_gaussians(model, GaussianNB(var_smoothing=0).fit(X, y, np.ones(1501)))
    for row in 1024, 1499:
        with pytest.raises(ValueError, match=f"row {row}, column 0"):
            GaussianNB().fit(np.where(rows[:, None] == row, np.nan, X), y)


@pytest.mark.parametrize(("d", "k"), [(3, 3), (20, 4), (32, 3), (45, 7), (67, 60), (300, 9)])
def test_every_way_through_the_rows_gives_the_same_bits(d, k):
    X, y = blobs(4500, d, k)
    weights = np.random.default_rng(0).integers(0, 4, 4500) / 3
    weights[2048:4200] = 0
    for given in None, weights:
        in_place, turned = (GaussianNB().fit(form, y, given) for form in (X, np.asfortranarray(X)))
        assert_array_equal(in_place.theta_, turned.theta_)
        assert_array_equal(in_place.var_, turned.var_)
    X[3000, d - 1] = np.inf
    with pytest.raises(ValueError, match=f"row 3000, column {d - 1}"):
        GaussianNB().fit(X, y, weights)


@pytest.mark.parametrize("bad", [-1e-320, np.nan, np.inf])
@pytest.mark.parametrize("row", [0, 131_072, 140_002])
def test_a_bad_weight_is_found_wherever_it_lies(bad, row):
    rows = np.arange(140_003)
    with pytest.raises(ValueError, match=f"sample_weight holds .* at row {row}"):
        GaussianNB().fit(rows[:, None], rows % 2, np.where(rows == row, bad, 1))


def test_the_logarithm_is_accurate():
    model = GaussianNB.from_parameters([[0]] + [[1]] * 40, [[1]] * 41)
    X = np.linspace(-9, 0.5, 20001)[:, None]
    assert_allclose(model.predict_log_proba(X)[:, 0], -np.log1p(40 * np.exp(X[:, 0] - 0.5)), rtol=1e-14, atol=5e-15)


def test_a_short_wide_table_is_cut_into_columns_without_a_trace():
    X, y = blobs(200, 1030, 40)
    X[:40] += 1e9 * (np.arange(1030) % 7 == 0)  # some columns must be summed twice
    unguarded = {"smoothing": "absolute", "var_smoothing": 1e-9}  # The guards depend on the other columns by design.
    whole = GaussianNB(**unguarded).fit(X, y, np.arange(200) % 9)
    for columns in np.array_split(np.arange(1030), 30):
        part = GaussianNB(**unguarded).fit(X[:, columns], y, np.arange(200) % 9)
        assert_array_equal(part.theta_, whole.theta_[:, columns])
        assert_array_equal(part.var_, whole.var_[:, columns])
        assert_array_equal(part.class_count_, whole.class_count_)
    for form in X.astype(np.float32), X.astype(X.dtype.newbyteorder()):
        assert_same_gaussians(GaussianNB().fit(form, y), GaussianNB().fit(form.astype(float), y))
    X[9, 1029] = np.inf
    with pytest.raises(ValueError, match="row 9, column 1029"):
        GaussianNB().fit(X, y, np.arange(200) % 9)


@pytest.mark.parametrize("spread", [1, 30, 140])
def test_the_normaliser_holds_for_variances_of_any_size(spread):
    rng = np.random.default_rng(spread)
    variances = 10 ** rng.uniform(-2 * spread, 2 * spread, (3, 200))
    variances[1:] = rng.permuted(variances[[0, 0]], axis=1) * [[1.001], [0.999]]
    model, X = GaussianNB.from_parameters(np.zeros((3, 200)), variances), np.zeros((1, 200))
    joint = twin_joint(model.theta_, variances, model.class_prior_, X)
    assert_allclose(model.predict_joint_log_proba(X), joint, rtol=0, atol=1e-10)
    assert_allclose(model.predict_log_proba(X), log_softmax(joint), rtol=0, atol=1e-9)


@pytest.mark.parametrize("d", [1, 5, 32])
def test_one_row_is_learned_with_the_bits_of_a_batch(d):
    """A weight of 1 sends the row through a training job."""
    X, y = blobs(60, d, 3)
    short, long = (GaussianNB().partial_fit(X[:9] + 1.7e9, y[:9], [0, 1, 2, 3]) for _ in range(2))
    for i, row in enumerate(X + 1.7e9):
        batch, label = ([row.tolist()], [int(y[i])]) if i % 2 else (row[None], y[i, None] + i // 50)
        short.partial_fit(batch, label, np.arange(4) if i % 3 else None)
        assert_same_gaussians(short, long.partial_fit(batch, label, sample_weight=[1]))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("d", [1, 3, 8, 37])
def test_every_dtype_and_layout_gives_the_bits_of_float64(dtype, d):
    X, y = blobs(530, d, 4)
    X = (X > 0 if dtype == "?" else np.abs(X * 9) if dtype[0] == "u" else X * 9).astype(dtype)
    clean = X.astype(float)
    expected = GaussianNB().fit(clean, y)
    for name, form in {"as it is": X, **layouts(X)}.items():
        assert_same_gaussians(GaussianNB().fit(form, y), expected)
        assert_array_equal(expected.predict_proba(form), expected.predict_proba(clean), name)
        assert_array_equal(expected.predict(form), expected.predict(clean), name)
        assert expected.predict_proba_one(form[3]) == expected.predict_proba_one(clean[3])


@pytest.mark.parametrize("dtype", ["i8", "u8", "i4", "u4"])
def test_integers_of_any_size_convert_as_numpy_does(dtype):
    info, rng = np.iinfo(dtype), np.random.default_rng(0)
    values = rng.integers(info.min, info.max, 500, dtype) >> rng.integers(0, info.bits, 500).astype(dtype)
    values[:2] = info.min, info.max
    assert_array_equal(GaussianNB().fit(values[None], [0]).theta_[0], values.astype(float))


def test_a_broadcast_array_is_read_rightly():
    X, y = blobs(100, 9, 3)
    model = GaussianNB().fit(X, y)
    for view in np.broadcast_to(X[0], (100, 9)), np.broadcast_to(X[:, :1], (100, 9)):
        assert_array_equal(model.predict_proba(view), model.predict_proba(view.copy()))


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize(("d", "k"), [(1, 2), (4, 3), (33, 10), (70, 17), (600, 2)])
def test_a_row_gets_the_same_bits_alone_and_in_a_batch(d, k, missing):
    X, y = blobs(200, d, k)
    X = with_missing(X, 0.1 * missing)
    model = GaussianNB(missing="ignore" if missing else "raise").fit(X, y)
    proba, labels = model.predict_proba(X), model.predict(X)
    for i in range(0, 200, 9):
        assert_array_equal(model.predict_proba(X[i : i + 1])[0], proba[i])
        assert list(model.predict_proba_one(X[i].tolist()).values()) == proba[i].tolist()
        assert model.predict_one(X[i]) == labels[i]


def test_the_exponential_is_accurate_over_its_whole_range():
    model = GaussianNB.from_parameters([[0], [1]], [[1], [1]])
    X = np.linspace(-720, 0.5, 20001)[:, None]
    proba, expected = model.predict_proba(X)[:, 1], np.exp(model.predict_log_proba(X)[:, 1])
    assert_allclose(proba, expected, rtol=1e-14, atol=4e-308)
    assert proba[0] == 0


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("k", [1, 2, 9])
def test_a_bad_cell_is_found_wherever_it_lies(bad, k):
    X, y = blobs(581, 35, k)
    X[:, 7] = 1  # left out of the scores, but still checked
    model = GaussianNB().fit(X, y)
    weights = np.arange(581) % 64
    for i, j in (0, 0), (63, 31), (64, 32), (300, 7), (576, 34), (580, 34):
        spoilt = X.copy()
        spoilt[i, j] = bad
        for call in model.predict, model.predict_proba, model.predict_joint_log_proba:
            with pytest.raises(ValueError, match=f"row {i}, column {j}\\b"):
                call(spoilt)
        for w in None, weights:
            with pytest.raises(ValueError, match=f"row {i}, column {j}\\b"):
                GaussianNB().fit(spoilt, y, w)


def near_ties(model, rng, n):
    """Rows on the boundary between two classes, then moved off it by amounts from 1e-16 to 1e-2."""
    a, b = (model.theta_[rng.integers(len(model.theta_), size=n)] for _ in range(2))
    span, side = b - a, model.predict_log_proba(a).argmax(axis=1)
    for _ in range(60):
        middle = a + (b - a) / 2
        same = (model.predict_log_proba(middle).argmax(axis=1) == side)[:, None]
        a, b = np.where(same, middle, a), np.where(same, b, middle)
    return a + span * (rng.choice([-1, 1], (n, 1)) * 10 ** rng.uniform(-16, -2, (n, 1)))


@pytest.mark.parametrize(("d", "k"), [(1, 2), (5, 3), (6, 5), (33, 2), (40, 12), (300, 4)])
@pytest.mark.parametrize(
    ("offset", "scale"), [(0, 1), (1.7e9, 1), (1.7e9, 1e-3), (0, 1e-17), (0, 1e17), (0, 1e-42), (0, 1e39), (0, 1e150)]
)
def test_the_float32_screen_never_changes_a_label(d, k, offset, scale):
    rng = np.random.default_rng([d, k])
    X, y = blobs(1000, d, k)
    X = offset + scale * X
    model = GaussianNB().fit(X, y)
    X[::16] = near_ties(model, rng, 63)  # few enough that their tiles stay on the screen
    X[5::200] = offset + (X[5::200] - offset) * 1e3
    assert_array_equal(model.predict(X), [model.predict_one(row) for row in X])
    ties = near_ties(model, rng, 600)
    assert_array_equal(model.predict(ties), [model.predict_one(row) for row in ties])


@pytest.mark.parametrize("seed", range(6))
def test_the_screen_holds_when_narrow_classes_lie_far_from_the_centre(seed):
    rng = np.random.default_rng(seed)
    means = np.repeat(rng.normal(0, 10.0 ** (seed + 1), (3, 8)), 2, axis=0) + rng.normal(size=(6, 8))
    model = GaussianNB.from_parameters(means, rng.uniform(0.5, 2, (6, 8)))
    X = means[rng.integers(6, size=3000)] + rng.normal(size=(3000, 8))
    assert_array_equal(model.predict(X), twin_joint(means, model.var_, model.class_prior_, X).argmax(axis=1))


def test_exact_ties_go_to_the_first_class_in_every_form():
    model = GaussianNB.from_parameters([[9], [-1], [1], [-1], [1]], np.ones((5, 1)))
    for n in 1, 64, 1000:
        assert_array_equal(model.predict(np.zeros((n, 1))), 1)


def test_far_rows_in_a_tile_are_rescored_exactly():
    means, variances = np.array([[0.0, 0], [0, 1], [1, 2], [5, 5]]), np.array([[1.0, 1], [1, 2], [1, 1], [0.5, 1]])
    model = GaussianNB.from_parameters(means, variances)
    X = np.random.default_rng(0).normal(size=(70, 2))
    X[::5, 0] = -(10.0 ** np.arange(3, 283, 20))
    expected = exact_proba(means, variances, model.class_prior_, X)
    assert_allclose(model.predict_proba(X), expected, atol=1e-9)
    assert_array_equal(model.predict(np.tile(X, (10, 1))), np.tile(expected.argmax(axis=1), 10))
