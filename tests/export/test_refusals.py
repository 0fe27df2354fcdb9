"""What cannot be exported says why."""

import numpy as np
import pytest
from engines import assert_same_answers
from support import blobs, python

import cgnb
from cgnb.export import to_c, to_onnx, to_sql

MODEL = cgnb.GaussianNB().fit(*blobs())


def named(*names, category="a"):
    pandas = pytest.importorskip("pandas")
    return cgnb.MixedNB().fit(pandas.DataFrame([[category] * len(names), ["b"] * len(names)], columns=names), [0, 1])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: to_sql("model", "t"), TypeError, "fitted cgnb estimator; got a str"),
        (lambda: to_c(cgnb.KernelNB(), "m"), ValueError, "not fitted"),
        (lambda: to_sql(MODEL, "t", dialect="mysql"), ValueError, "dialect must be"),
        (lambda: to_sql(MODEL, ()), ValueError, "table must be a name"),
        (lambda: to_sql(MODEL, None), TypeError, "table must be a name"),
        (lambda: to_sql(MODEL, ("a", "")), ValueError, "cannot be empty"),
        (lambda: to_sql(MODEL, "t", keep=[0]), TypeError, "keep must be a name"),
        (lambda: to_sql(MODEL, "t", keep=["id", "id"]), ValueError, "'id' and 'id' collide"),
        (lambda: to_sql(MODEL, "t", keep=["Prediction"]), ValueError, "'Prediction' and 'prediction' collide"),
        (lambda: to_sql(MODEL, "t", keep=["probability_2"], dialect="postgres"), ValueError, "collide"),
        (lambda: to_sql(named("prediction"), "t"), ValueError, "collide in DuckDB"),
        (lambda: to_sql(named("age", "Age"), "t", dialect="sqlite"), ValueError, "collide in SQLite"),
        (lambda: to_sql(named("é" * 32 + "a", "é" * 32), "t", dialect="postgres"), ValueError, "collide in Postgre"),
        (lambda: to_sql(named("a", category="\0"), "t", dialect="postgres"), ValueError, "NUL"),
        (lambda: to_c(named("a", category="a\0b"), "m"), ValueError, "NUL"),
        (lambda: to_c(named("a", category="a" * 5000), "m"), ValueError, "too long for C"),
        (lambda: to_c(MODEL, "m(); int n"), ValueError, "C identifier"),
        (lambda: to_c(MODEL, "m\n"), ValueError, "C identifier"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(("names", "message"), [(["label"], "collide"), (["a", "a"], "collide"), ([""], "empty")])
def test_names_that_onnx_cannot_take(names, message):
    pytest.importorskip("onnx")
    with pytest.raises(ValueError, match=message):
        to_onnx(named(*names))


@pytest.mark.parametrize("export", [to_onnx, lambda model: to_c(model, "m"), lambda model: to_sql(model, "t")])
def test_free_text_is_refused_by_its_name(export):
    pytest.importorskip("onnx")
    with pytest.raises(ValueError, match="'note' is free text"):
        export(cgnb.MixedNB(kinds={"note": "text"}).fit([{"note": "a b"}, {"note": "b c"}], [0, 1]))


@pytest.mark.parametrize("kind", ["lognormal", "boxcox", "gamma"])
def test_a_column_whose_answers_hang_on_the_last_bit_of_a_logarithm(kind):
    X, y = blobs(d=1)
    with pytest.raises(ValueError, match="'x0' varies so little"):
        to_c(cgnb.MixedNB(kinds={0: kind}).fit(1.7e9 + X, y), "m")


@pytest.mark.parametrize("dialect", ["duckdb", "postgres", "sqlite"])
def test_a_model_too_large_for_sql(dialect):
    with pytest.raises(ValueError, match="too large for .* columns in one SELECT"):
        to_sql(cgnb.MultinomialNB().fit(np.eye(2, 20_000), [0, 1]), "t", dialect=dialect)
    with pytest.raises(ValueError, match="too large for .* operations"):
        to_sql(cgnb.GaussianNB().fit(*blobs(1000, 400, 300)), "t", dialect=dialect)


def test_a_model_too_large_for_c():
    with pytest.raises(ValueError, match="too large for C: .* bytes of stack"):
        to_c(cgnb.GaussianNB().fit(np.arange(60_000.0)[:, None], np.arange(60_000) // 3), "m")


@pytest.mark.parametrize(("n_columns", "n_classes"), [(1005, 2), (2, 130)])
def test_long_sums_and_many_classes_stay_within_sqlites_limits(sqlite, n_columns, n_classes):
    X, y = blobs(300, n_columns, n_classes)
    assert_same_answers(sqlite, cgnb.MultinomialNB().fit(abs(X), y), abs(X[:3]))


@pytest.mark.subprocess
def test_only_onnx_needs_onnx():
    python("""
        import sys
        sys.modules["onnx"] = None
        import cgnb
        assert "cgnb.export" not in sys.modules
        model = cgnb.GaussianNB().fit([[0], [1], [2], [4]], [0, 0, 1, 1])
        assert cgnb.export.to_sql(model, "t") and cgnb.export.to_c(model, "m")
        try:
            cgnb.export.to_onnx(model)
        except ImportError as error:
            assert "`onnx` extra" in str(error)
        else:
            raise AssertionError
    """)


def test_postgres_does_not_compile_the_query(postgres):
    postgres.execute("CREATE TEMPORARY VIEW many AS SELECT n AS x0 FROM generate_series(1, 10000000) AS n")
    query = to_sql(cgnb.GaussianNB().fit(*blobs(d=1)), "many", dialect="postgres")
    assert "JIT" not in postgres.execute(f"EXPLAIN (FORMAT JSON) {query}").fetchone()[0][0]
