"""Checks that a short list or frame, whose rows are read one by one, gets the answers and errors of a long one."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cgnb
from cgnb._model import scoring

pd, pl, pa = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))

N_ROWS = 300  # This many rows are always read as a table.
RNG = np.random.default_rng(0)
Y = np.arange(N_ROWS) % 3
NUMBERS = {"size": RNG.gamma(2 + Y).tolist(), "count": RNG.poisson(1 + Y).tolist(), "flag": (Y == 1).tolist()}
RAW = NUMBERS | {
    "colour": [None if i % 7 == 2 else "rgb"[(i + i // 9) % 3] for i in range(N_ROWS)],
    "when": [datetime(2024, 1, 1) + timedelta(hours=24 * (i % 50) + 5 * label) for i, label in enumerate(Y.tolist())],
    "wait": [timedelta(seconds=i % 50 + 9 * label) for i, label in enumerate(Y.tolist())],
    "price": [f"${i % 50 + 9 * label}.50" for i, label in enumerate(Y)],
    "note": [f"the parcel {i} was {('late', 'lost', 'fine')[label]} again today" for i, label in enumerate(Y)],
}
CONTAINERS = {
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "dicts": lambda columns: pl.DataFrame(columns).to_dicts(),
}
CASES = [(cgnb.GaussianNB, NUMBERS), (cgnb.MultinomialNB, NUMBERS), (cgnb.MixedNB, RAW), (cgnb.WeightedNB, RAW)]


@pytest.mark.parametrize("contain", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize(("make", "columns"), CASES)
def test_a_few_rows_get_the_answers_of_the_table(make, columns, contain):
    X = contain(columns | {"label": np.array(["a", "b", "c"])[Y].tolist()})
    model = make().fit(X, "label")
    assert scoring.predict_few_rows(model._finish_model(), X[:4], scoring.PROBA) is not None
    assert_array_equal(model.predict(X[:4]), model.predict(X)[:4])
    for method in model.predict_proba, model.predict_log_proba:
        assert_allclose(method(X[:4]), method(X)[:4], rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("contain", [pd.DataFrame, pl.DataFrame])
def test_columns_are_matched_by_name(contain):
    reordered = contain(dict(reversed(NUMBERS.items())))[:2]
    mixed, gaussian = cgnb.MixedNB().fit(contain(NUMBERS), Y), cgnb.GaussianNB().fit(contain(NUMBERS), Y)
    assert_array_equal(mixed.predict_proba(reordered), mixed.predict_proba(contain(NUMBERS))[:2])
    with pytest.raises(ValueError, match="same order"):
        gaussian.predict(reordered)
    with pytest.raises(ValueError, match="now missing"):
        mixed.predict(reordered[["size", "count"]])


@pytest.mark.parametrize("contain", CONTAINERS.values(), ids=CONTAINERS)
def test_a_bad_cell_is_named(contain):
    model = cgnb.GaussianNB().fit(contain(NUMBERS), Y)
    with pytest.raises(ValueError, match=r"NaN .* row 1, column 0 \('size'\)"):
        model.predict(contain({"size": [1.0, None], "count": [1, 2], "flag": [True, False]}))


@pytest.mark.parametrize("contain", [pd.DataFrame, pl.DataFrame])
def test_float32_meets_a_threshold_in_its_own_precision(contain):
    model = cgnb.BernoulliNB(binarize=0.1).fit(contain({"x": [0.0, 1.0]}), ["below", "above"])
    assert model.predict(contain({"x": np.float32([0.1])})).tolist() == ["below"]


@pytest.mark.parametrize("dtype", ["category", "Int64"])
@pytest.mark.parametrize("others", [{}, {"zero": 0.0}])
def test_long_codes_beside_a_missing_value_keep_their_digits(dtype, others):
    X = pd.DataFrame({"code": pd.array([2**60, 2**60 + 1, None] * 4, "Int64")}).astype(dtype).assign(**others)
    model = cgnb.MixedNB(kinds={"code": "categorical"}).fit(X, [0, 1, 0] * 4)
    assert model.predict(X[:3]).tolist() == [0, 1, 0]


def test_a_column_that_no_model_reads_is_refused():
    model = cgnb.MixedNB().fit(pl.DataFrame({"x": NUMBERS["size"]}), Y)
    with pytest.raises(ValueError, match="nested values"):
        model.predict(pl.DataFrame({"x": [[1.0, 2.0]]}))
