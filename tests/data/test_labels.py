"""Labels come back as they went in."""

import enum
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cgnb import GaussianNB


def assert_round_trip(y, values=None):
    """Each distinct label gets a feature value of its own, so the model must give y back."""
    values = list(y) if values is None else values
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    X = np.array([[sorted(set(values)).index(value)] for value in values], float)
    model = GaussianNB().fit(X, y)
    for got in model.predict(X).tolist(), [model.predict_one(x) for x in X], [model.predict_one({0: x[0]}) for x in X]:
        assert got == values
        assert list(map(type, got)) == list(map(type, values))
    assert model.classes_.tolist() == sorted(set(values))
    assert model.score(X, y) == 1
    return model


@pytest.mark.parametrize("repeats", [1, 40])
@pytest.mark.parametrize(
    "values",
    [
        [3, -1, 7],
        [True, False],
        ["9", "10", "", "é", "a much longer label than the others"],
        ["a", "a\0"],
        [b"x", b"yy"],
        [2.0, -1.0],
        [-(2**63), 2**63 - 1],
        [1, 2**63, 2**63 + 1],
        [10**30, 10**30 + 1],
    ],
    ids=repr,
)
def test_lists_and_arrays_of_objects(values, repeats):
    assert_round_trip(values * repeats)
    assert_round_trip(np.array(values * repeats, object))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", ">i4"])
def test_integers_at_the_edges_of_their_type_and_of_the_window(dtype):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    for values in [low, high], [high, high - 1], [5, 0, 9], *([low + 5, low + 5 + gap] for gap in (2047, 2048, 4096)):
        if max(values) <= high:
            for order in values, values[::-1]:
                model = assert_round_trip(np.array(order * 50, dtype))
                assert model.classes_.dtype == np.dtype(dtype).newbyteorder("=")


@pytest.mark.parametrize("dtype", ["?", "f2", "f4", "f8", "U1", "U5", ">U3", "S3"])
def test_other_arrays(dtype):
    assert_round_trip(np.array([0, 1, 1] * 60).astype(dtype)[::2])


@pytest.mark.parametrize("step", [1, 10**6])
def test_many_classes_over_several_blocks(step):
    y = np.random.default_rng(0).integers(1500, size=140_000) * step
    y[-1] = -step  # seen only in the last block
    model, (classes, counts) = GaussianNB().fit(y[:, None], y), np.unique(y, return_counts=True)
    assert_array_equal(model.classes_, classes)
    assert_array_equal(model.theta_[:, 0], classes)
    assert_array_equal(model.class_count_, counts)


def test_negative_zero_is_zero():
    assert GaussianNB().fit([[1], [2], [3]], np.array([0.0, -0.0, 1.0])).class_count_.tolist() == [2, 1]


def test_enum_members_count_as_their_values():
    colour = enum.Enum("colour", {"RED": "red", "BLUE": "blue"}, type=str)
    assert GaussianNB().fit([[1], [2]], list(colour)).classes_.tolist() == ["blue", "red"]


@pytest.mark.parametrize("repeats", [1, 40])
def test_pandas_labels(repeats):
    pd = pytest.importorskip("pandas")
    for values, dtype in [
        (["z", "a"], pd.CategoricalDtype(["z", "unused", "a"], ordered=True)),
        ([30, 10], "category"),
        ([2**53, 2**53 + 1], "Int64"),
        ([True, False], "boolean"),
        (["b", "a"], "string"),
    ]:
        assert_round_trip(pd.Series(values * repeats, dtype=dtype), values * repeats)
        with pytest.raises(ValueError, match="missing value .* at row 2"):
            GaussianNB().fit(np.ones((3 * repeats, 1)), pd.Series([*values, None] * repeats, dtype=dtype))
    with pytest.raises(ValueError, match="0.5 at row 1"):
        GaussianNB().fit(np.ones((2 * repeats, 1)), pd.Series([1.0, 0.5] * repeats, dtype="category"))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 1, 1.5], "continuous.*1.5 at row 2"),
        (np.array([0, np.inf, 1]), "inf at row 1"),
        (np.array([0, 1, np.nan]), "nan at row 2"),
        (["a", None, "b"], "None at row 1"),
        (["a", "b", np.nan], "nan at row 2"),
        ([1, 1, "1"], "'1' at row 2.*mix"),
        ([1, True, 0], "True at row 1.*mix"),
        ([2**60, 2**60 + 1, 1.0], "beyond 2\\^53"),
        ([0, 1, {}], "row 2"),
        ([0, 1, 1j], "row 2"),
        (np.ma.masked_equal([0, 9, 1], 9), "row 1"),
        ([0, 1], "X has 3 rows, but y has 2"),
        ([], "empty"),
        (np.eye(3), "1d array"),
        ("abc", "1d array"),
        (None, "y is None"),
    ],
)
def test_what_is_not_a_label(y, message):
    with pytest.raises(ValueError, match=message):
        GaussianNB().fit([[1], [2], [3]], y)


def test_a_column_of_labels_works_with_a_warning():
    for y in [[0], [1]], np.array([[0], [1]]):
        with pytest.warns(UserWarning, match="column-vector"):
            assert GaussianNB().fit([[1], [2]], y).classes_.tolist() == [0, 1]


def test_a_stream_cannot_change_the_type_of_its_labels():
    for first, then in (np.array([1]), ["2"]), (np.array(["a"], object), [10**30]), ([True], [2]):
        with pytest.raises(ValueError, match="mix types"):
            GaussianNB().partial_fit([[1]], first).partial_fit([[2]], then)
    wide = GaussianNB().partial_fit([[1]], np.array([-1])).partial_fit([[2]], np.array([2**64 - 1], "u8"))
    assert wide.classes_.tolist() == [-1, 2**64 - 1]


def test_predicted_objects_are_owned_by_their_array():
    low, high = pow(10, 30), pow(10, 31)  # not constants, which free-threaded Python makes immortal
    model = GaussianNB().fit([[0], [1], [9], [10]], [low, low, high, high])
    label, X = model.predict_one([0]), [[0], [10]] * 500
    before = sys.getrefcount(label)
    predicted = model.predict(X)
    assert sys.getrefcount(label) == before + 500
    assert predicted.tolist() == [10**30, 10**31] * 500
    del predicted
    assert sys.getrefcount(label) == before


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8"])
@pytest.mark.parametrize("rare", [63, 64, 66, -1, -62])
@pytest.mark.parametrize("row", [0, 70, 69_999])
def test_a_rare_label_at_the_edge_of_the_small_ones(dtype, rare, row):
    y = (np.arange(70_000) % 3).astype(dtype)
    y[row] = rare
    model, (classes, counts) = GaussianNB().fit(y[:, None], y), np.unique(y, return_counts=True)
    assert_array_equal(model.classes_, classes)
    assert_array_equal(model.class_count_, counts)


@pytest.mark.parametrize(
    "twins", [("sick", "sick "), ("a", "\ta"), ("Yes", "yes"), ("ÉTÉ", "été"), ("é", "e\u0301"), (b"sick", b" sick")]
)
def test_two_spellings_of_one_label_are_an_error_that_names_both(twins):
    X, y = [[1.0], [2.0]], list(twins)
    one_each = [GaussianNB().partial_fit(X, [label] * 2) for label in y]
    for train in lambda: GaussianNB().fit(X, y), lambda: GaussianNB().fit(iter([X[:1], X[1:]]), y):
        with pytest.raises(ValueError, match="differ only") as error:
            train()
        assert all(repr(label) in str(error.value) for label in twins)
    with pytest.raises(ValueError, match="differ only"):
        one_each[0].merge(one_each[1])


def test_short_labels_may_differ_by_case():
    assert GaussianNB().fit([[1.0], [2.0], [3.0], [4.0]], ["AA", "Aa", "x-1a", "X-1A"]).classes_.size == 4
