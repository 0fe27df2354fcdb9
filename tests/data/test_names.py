"""Columns are matched by their names or refused, whatever the names' type."""

import datetime
import io
import pickle
from collections import namedtuple

import pytest
from numpy.testing import assert_array_equal
from support import blobs

import cgnb
from cgnb import GaussianNB, MixedNB

pd = pytest.importorskip("pandas")
X, Y = blobs(60, 2)
NAMES = [
    [400.5, 410.5],
    [("a", 1), ("a", 2)],
    [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
    [b"a", b"b"],
    [10, 20],
    ["a", 7.5],
    [None, "b"],
]


@pytest.mark.parametrize("names", NAMES, ids=str)
def test_other_columns_are_refused_also_after_saving(names):
    frame = pd.DataFrame(X).set_axis(pd.Index(names), axis=1)
    model = GaussianNB().fit(frame, Y)
    model.save(file := io.BytesIO())
    for each in model, pickle.loads(pickle.dumps(model)), cgnb.load(io.BytesIO(file.getvalue())):
        assert not hasattr(each, "feature_names_in_")
        assert_array_equal(each.predict(frame), GaussianNB().fit(X, Y).predict(X))
        assert_array_equal(each.predict(pd.DataFrame(X)), each.predict(X))
        for other in frame.iloc[:, ::-1], frame.set_axis([20, 30], axis=1):
            with pytest.raises(ValueError, match="names should match"):
                each.predict(other)


def test_named_tuples_have_their_fields_as_names():
    frame = pd.DataFrame(X, columns=["a", "b c"])  # itertuples calls the second one _1
    model = GaussianNB().fit(frame, Y)
    assert_array_equal(model.predict(list(frame.itertuples(index=False))), model.predict(frame))
    with pytest.raises(ValueError, match="names should match"):
        model.predict(list(frame[["b c", "a"]].itertuples(index=False)))
    with pytest.raises(ValueError, match="Row 1 of X names its cells"):
        GaussianNB().fit([namedtuple("Row", "a b")(1, 2), namedtuple("Row", "b a")(2, 1)], [0, 1])


@pytest.mark.parametrize("index", [None, "customer"])
def test_a_pandas_index_in_an_arrow_table_is_no_feature(index):
    pa = pytest.importorskip("pyarrow")
    frame = pd.DataFrame({"a": X[:, 0], "y": Y}).sample(frac=1, random_state=0).rename_axis(index)
    table = pa.Table.from_pandas(frame)
    assert table.num_columns == 3
    for source in table, table.to_batches()[0], table.to_reader(), iter(table.to_batches(20)):
        assert list(MixedNB().fit(source, "y").kinds_) == ["a"]


def test_a_path_is_told_to_be_read(tmp_path):
    for path in "customers.csv", tmp_path / "customers.csv":
        with pytest.raises(TypeError, match="read_csv"):
            MixedNB().fit(path, "label")
