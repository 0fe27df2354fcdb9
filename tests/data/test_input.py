"""X as people hold it gives the result of clean data, or a message naming the cause and the place."""

import datetime
import tracemalloc
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import assert_same_gaussians, blobs

from cgnb import GaussianNB

X, Y = blobs(60, 3)
X = np.round(X * 8) / 4
MODEL = GaussianNB().fit(X, Y)


def assert_as_clean(form, clean, y):
    expected, model = GaussianNB().fit(clean, y), GaussianNB().fit(form, y)
    assert_same_gaussians(model, expected)
    assert_array_equal(model.predict_proba(form), expected.predict_proba(clean))
    assert_array_equal(model.predict(form), expected.predict(clean))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        list,
        lambda X: tuple(map(tuple, X.tolist())),
        lambda X: [list(row) for row in X.astype(np.float32)],
        lambda X: [[Decimal(a), Fraction(b), c] for a, b, c in X.tolist()],
        lambda X: X.astype(object),
        np.matrix,
        np.ma.array,
        lambda X: np.ma.array(X, mask=False),
        memoryview,
    ],
)
def test_containers(convert):
    assert_as_clean(convert(X), X, Y)


@pytest.mark.parametrize("dtype", ["f8", "f4", ">f8"])
def test_memmap(tmp_path, dtype):
    X.astype(dtype).tofile(tmp_path / "X")
    assert_as_clean(np.memmap(tmp_path / "X", dtype, "r", shape=X.shape), X, Y)


@pytest.mark.parametrize("n", [60, 300, 5000])
def test_frames(n):
    pd = pytest.importorskip("pandas")
    clean, y = blobs(n, 6)
    clean = np.round(clean * 4)
    clean[:, 0] = clean[:, 0] > 0
    frame = pd.DataFrame(clean, columns=list("abcdef"), index=np.arange(n)[::-1])
    assert_as_clean(frame, clean, y)
    for dtypes in ["?", "i1", "f4", "i8", "f8", "f2"], ["boolean", "Int64", "Float32", "category", object, "f8"]:
        assert_as_clean(frame.astype(dict(zip("abcdef", dtypes, strict=True))), clean, y)


def test_polars_frames():
    pl = pytest.importorskip("polars")
    clean = np.c_[X, X[:, 0] > 0, np.round(X[:, 1])]
    frame = pl.DataFrame(clean, schema=list("abcde")).cast({"b": pl.Float32, "d": pl.Boolean, "e": pl.Int16})
    assert_as_clean(frame, clean, Y)
    assert_as_clean(pl.concat([frame[:7], frame[7:]], rechunk=False), clean, Y)
    assert GaussianNB().fit(frame, pl.Series(Y)).feature_names_in_.tolist() == list("abcde")
    with pytest.raises(ValueError, match=r"NaN.*row 1, column 0 \('a'\)"):
        GaussianNB().fit(pl.DataFrame({"a": [1, None]}), [0, 1])


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (np.nan, "NaN"),
        (None, "NaN"),
        (-np.inf, "infinity"),
        (10**400, "too large"),
        ("1,5", "text '1,5'"),
        ("1.5", "text '1.5'"),
        (b"?", "text"),
        (1j, "Complex"),
        (datetime.date(2020, 1, 1), "date"),
    ],
)
def test_a_bad_cell_is_placed(cell, message):
    rows = np.tile(X, (30, 1)).tolist()
    rows[1234][2] = cell
    for form in rows, np.array(rows, object):
        for call in MODEL.predict, lambda form: MODEL.fit(form, np.tile(Y, 30)):
            with pytest.raises(ValueError, match=f"{message}.* row 1234, column 2"):
                call(form)
    with pytest.raises(ValueError, match=f"{message}.* column 2"):
        MODEL.predict_one(rows[1234])


def test_the_stray_cell_that_made_a_column_text_is_the_one_named():
    with pytest.raises(ValueError, match=r"'\?' at row 1, column 2"):
        MODEL.predict(np.array([[1, 2, 3], [4, 5, "?"]]))
    pd = pytest.importorskip("pandas")
    with pytest.raises(ValueError, match=r"'1,5' at row 2, column 1 \('b'\)"):
        GaussianNB().fit(pd.DataFrame({"a": [1, 2, 3], "b": ["1.5", "2", "1,5"]}), [0, 1, 1])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([[1, 2, 3], [1, 2]], "ragged: row 1 has 2"),
        ([[1, 2, 3], 4], "row 1 is 4"),
        ([{"a": 1, "b": 2, "c": 3}], "row 0"),
        ([1, 2, 3], "Reshape"),
        (X[0], "Reshape"),
        (X[None], "2-dimensional"),
        ([[[1], [2], [3]]], "2 dimensions"),
        (None, "2-dimensional"),
        ([], "no rows"),
        (X[:0], "no rows"),
        (X[:, :0], "0 feature"),
        (X[:, :2], "X has 2 features, but GaussianNB is expecting 3"),
        (X + 0j, "Complex data not supported"),
        (X.astype(int).astype("M8[ns]"), "date"),
        (np.ma.masked_equal([[1, 2, 3], [4, -9, 6]], -9), "row 1, column 1"),
    ],
)
def test_what_is_not_a_table(bad, message):
    with pytest.raises(ValueError, match=message):
        MODEL.predict(bad)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 2], "2 values, but X has 3"),
        ([1, -1, 1], "-1.0 at row 1"),
        ([1, 1, np.nan], "nan at row 2"),
        ([np.inf, 1, 1], "inf at row 0"),
        ([1, "2", 1], "'2' at row 1"),
        ([[1], [1], [1]], "1-dimensional"),
        (np.ma.masked_equal([1, 9, 1], 9), "row 1"),
        ([0, 0, 0], "weight is zero"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        GaussianNB().fit(X[:3], [0, 1, 1], weights)


def test_columns_must_match():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(X, columns=list("abc"))
    model = GaussianNB().fit(frame, Y)
    with pytest.raises(ValueError, match="Expected 'b' at column 1, got 'c'"):
        model.predict(frame[list("acb")])
    with pytest.raises(ValueError, match=r"(?s)unseen at fit time:\n- z.*missing:\n- c"):
        model.predict(frame.rename(columns={"c": "z"}))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X)
    numbered = GaussianNB().fit(pd.DataFrame(X), Y)
    assert not hasattr(numbered, "feature_names_in_")
    with pytest.raises(ValueError, match="same order"):
        numbered.predict(pd.DataFrame(X)[[0, 2, 1]])


def test_one_row_in_every_form():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(X, columns=list("abc"))
    model, row = GaussianNB().fit(frame, Y), X[0].tolist()
    expected = dict(enumerate(model.predict_proba(frame)[0].tolist()))
    for x in row, tuple(row), X[0], X[0].astype(">f4"), frame.iloc[0], dict(zip("cba", row[::-1], strict=True)):
        assert model.predict_proba_one(x) == expected
        assert type(model.predict_one(x)) is int
    for x, message in [
        ({"a": 1, "b": 2}, "missing the feature 'c'"),
        ({"a": 1, "b": 2, "c": 3, "z": 4}, "Unknown feature 'z'"),
        ({"a": 1, "b": "?", "c": 3}, r"column 1 \('b'\)"),
        (frame.iloc[0][::-1], "same order"),
        (row[:2], "2 features"),
        (X[:1], "one row"),
        ("abc", "one row"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict_one(x)


@pytest.mark.large
@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", ">f8"])
def test_input_is_never_converted_whole(dtype):
    big, y = np.tile(X, (8000, 8)).astype(dtype), np.tile(Y, 8000)
    tracemalloc.start()
    try:
        model = GaussianNB().fit(big, y)
        labels = model.predict(big)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak - labels.nbytes < 8 * big.size / 5
    assert_same_gaussians(model, GaussianNB().fit(big.astype(float), y))
    big[400_000, 5] = np.nan
    for call in model.predict, lambda big: model.fit(big, y):
        with pytest.raises(ValueError, match="row 400000, column 5"):
            call(big)
