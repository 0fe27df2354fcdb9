"""An export holds nothing of a column whose weight is 0, and still takes it as an input."""

import numpy as np
import pytest
from engines import assert_same_answers

import cgnb

N = 1500


def write_exports(model):
    pytest.importorskip("onnx")
    queries = [cgnb.export.to_sql(model, "t", dialect=dialect) for dialect in ("duckdb", "postgres", "sqlite")]
    return [*queries, cgnb.export.to_c(model, "m"), cgnb.export.to_onnx(model).SerializeToString().decode("latin-1")]


def fit(columns, y, **params):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return cgnb.WeightedNB(**params).fit(rows, y)


@pytest.fixture(scope="module")
def customers():
    """Each customer is once in each class, so on held-out rows the first four columns can only mislead."""
    rng = np.random.default_rng(0)
    y, customer = np.divmod(rng.permutation(N), N // 2)
    columns = {
        "email": [f"user{i}@example.org" for i in customer],
        "account": 7_654_000.0 + customer,
        "note": [f"word{i} and more" for i in customer],
        "salary": 98_765_000 + 1.25 * customer,
        "x": rng.normal(y),
    }
    model = fit(columns, y, kinds={"email": "categorical", "account": "categorical", "note": "text"})
    assert not model.weights_[:4].any()
    return model, columns


def test_no_category_or_bin_of_theirs_is_written(customers):
    for text in write_exports(customers[0]):
        assert not any(secret in text for secret in ("example.org", "76540", "98765", "9.8765"))


def test_the_answers_stay_the_same(engine, customers):
    model, columns = customers
    queries = {name: cells[:20].copy() for name, cells in columns.items()}
    queries["email"][:2], queries["salary"][2] = ["new", None], np.nan
    assert not assert_same_answers(engine, model, queries).any()


def test_onnx_keeps_their_inputs(customers):
    pytest.importorskip("onnx")
    assert [each.name for each in cgnb.export.to_onnx(customers[0]).graph.input] == list(customers[1])


def test_a_mixture_brings_only_the_categories_that_it_uses(engine):
    rng = np.random.default_rng(0)
    shop, x = rng.integers(3, size=N), rng.normal(size=N)
    columns = {"shop": [["north", "south", f"rare{i % 400}"][k] for i, k in enumerate(shop)], "x": x}
    y = np.where(shop == 2, rng.random(N) < 0.5, (shop == 0) == (x > 0))
    model = fit(columns, y, mixtures=True, kinds={"shop": "categorical"})
    assert model.weights_[0] == 0
    for text in write_exports(model):
        assert "north" in text
        assert text.count("rare") < 100
    assert not assert_same_answers(engine, model, {name: cells[:40] for name, cells in columns.items()}).any()
