"""Users' text stays text, and columns are read rightly whatever their type."""

from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest
from engines import assert_same_answers, own_answers, quoted
from numpy.testing import assert_allclose

import cgnb

AWKWARD = ["it's", 'a "b"', "back\\slash\\", "new\nline\r", "*/ /* --", "??/", "%s {0} $1 ?", "ünï 💥\u2028", "\x017"]
RNG = np.random.default_rng(0)


def fit(columns, y, **params):
    return cgnb.MixedNB(**params).fit(pytest.importorskip("pandas").DataFrame(columns), y)


def drawn(categories, n=300):
    return [categories[i] for i in np.random.default_rng(len(categories)).integers(len(categories), size=n)]


def test_names_labels_and_categories_may_hold_anything(engine):
    names = [name for name in AWKWARD if "%" not in name] + ["v0", "v0_0_0", "kept0", "t", "select"]
    columns = {name: RNG.normal(size=300) for name in names[1:]} | {names[0]: drawn([*AWKWARD, "A", "a"])}
    model = fit(columns, RNG.choice(AWKWARD, 300))
    queries = {name: cells[:40] for name, cells in columns.items()}
    queries[names[0]][:4] = None, "unseen", "a ", "IT'S"
    assert not assert_same_answers(engine, model, queries).any()


def test_categories_from_an_old_file_match_only_as_they_are_spelled(engine):
    categories = ["red", "true", "7", "2021-03-04", "Straße"]
    model = fit({"x": drawn(categories)}, RNG.integers(2, size=300), kinds={"x": "categorical"})
    encoder = model._state.encoder
    as_migrated = encoder.encodings[0]._replace(exact=True, markers=False)
    model._state = replace(model._state, encoder=encoder.with_encoding(0, as_migrated))
    others = [" red", "RED", "TRUE", "yes", "7.0", "07", "2021/03/04", "STRASSE", "NA"]
    assert_allclose(own_answers(model, {"x": others})[1], [model.class_prior_] * len(others))
    assert not assert_same_answers(engine, model, {"x": [*categories, *others, None]}).any()


@pytest.mark.filterwarnings("ignore:.*(numbers|text)")
def test_categories_are_text_if_a_double_cannot_hold_them(engine):
    columns = {
        "mixed": drawn([7, "007", 0.2, True, "word"]),
        "long": drawn([2**53 + 1, 2**53, 3]),
        "short": drawn([2**60, -1, 0.2, np.float32(0.7), 0.1 + 0.2, 0]),
    }
    model = fit(columns, RNG.integers(2, size=300), kinds=dict.fromkeys(columns, "categorical"))
    queries = {
        "mixed": ["7", "007", "0.2", "1", "word", "7.0", "True", None, "7", "7"],
        "long": [str(2**53 + 1), str(2**53), "3", "3.0", None] * 2,
        "short": np.array([2**60, -1, 0.2, float(np.float32(0.2)), 0.7, 0.1 + 0.2, 0.3, -0.0, np.nan, np.inf]),
    }
    assert not assert_same_answers(engine, model, queries).any()


def test_learned_weights_and_correlations_beside_text(engine):
    rng, y = np.random.default_rng(1), np.arange(300) % 3
    shared = rng.normal(size=300)
    columns = {"a": shared + y, "word": drawn(["x", "y", "z"]), "b": shared + rng.normal(0, 0.3 + y / 3)}
    frame = pytest.importorskip("pandas").DataFrame(columns)
    model = cgnb.WeightedNB(correlations=True).fit(frame, y, sample_weight=y > 0)
    queries = {name: cells[:30].copy() for name, cells in columns.items()}
    queries["a"][:4], queries["word"][3:5] = [np.nan, 30, 1e9, 1e200], [None, "w"]
    assert np.flatnonzero(assert_same_answers(engine, model, queries)).tolist() == [3]


LONG = "0.1234567890123456789012"


@pytest.mark.parametrize(
    ("dialects", "sql_type", "categories"),
    [
        (["postgres"], "char(6)", ["paid  ", "trial "]),
        (["postgres"], "inet", ["10.0.0.1", "10.0.0.0/8"]),
        (["postgres", "duckdb"], "uuid", [f"{n}0000000-0000-0000-0000-000000000000" for n in "ab"]),
        (
            ["postgres", "duckdb"],
            "decimal(38, 30)",
            [Decimal(LONG + "1"), Decimal(LONG + "2"), Decimal("-1e-5"), 0, 10],
        ),
        (["postgres", "duckdb", "sqlite"], "float8", [2, 0, 0.1 + 0.2, 0.3, 1e-120]),
        (["postgres", "duckdb", "sqlite"], "float8", list(range(-150, 150))),
        (["postgres", "duckdb", "sqlite"], "text", [f"é{n}" for n in range(300)]),
        (["postgres", "duckdb", "sqlite"], "boolean", [True, False]),
    ],
)
def test_categories_are_found_in_a_column_of_any_type(request, dialects, sql_type, categories):
    """A word among the categories makes the column text."""
    model = fit({"plan": drawn([*categories, "more"], 2000)}, np.arange(2000) % 3, kinds={"plan": "categorical"})
    columns = {"plan": [*categories, None]}
    for database in map(request.getfixturevalue, dialects):
        database.create("queries", columns, {"plan": sql_type})
        assert_allclose(database.answers(model, "queries")[1], own_answers(model, columns)[1], rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    "cell", ["to_jsonb('plan ' || i % 3)", "daterange(date '2020-01-02' + i % 3, NULL)", "numrange(i % 3, 5)"]
)
def test_a_category_that_the_client_respells_is_refused_and_not_taken_for_unseen(postgres, cell):
    postgres.execute("DROP TABLE IF EXISTS queries")
    postgres.execute(f'CREATE TABLE queries AS SELECT i AS "row", {cell} AS plan FROM generate_series(0, 29) AS i')
    rows = [{"plan": plan} for (plan,) in postgres.execute('SELECT plan FROM queries ORDER BY "row"')]
    model = cgnb.MixedNB().fit(rows, np.arange(30) % 3)
    assert postgres.answers(model, "queries")[0] == [None] * 30


def test_a_decimal_nan_is_missing_among_categories(postgres):
    columns = {"plan": [Decimal(1), Decimal("NaN"), Decimal(2), None]}
    model = fit({"plan": columns["plan"] * 5}, [0, 0, 1, 1] * 5, kinds={"plan": "categorical"})
    own = own_answers(model, columns)[1]
    assert_allclose(own[1], own[3])
    postgres.create("queries", columns, {"plan": "numeric"})
    assert_allclose(postgres.answers(model, "queries")[1], own, rtol=0, atol=1e-9)


@pytest.mark.parametrize("table", ['it\'s "a" table; --\n', "step0", "STEP1", "scored", "a.b"])
def test_a_table_is_a_name_and_never_sql(database, table):
    model, columns = cgnb.GaussianNB().fit([[0], [1], [2], [4]], [0, 0, 1, 1]), {"x0": np.arange(3.0)}
    database.create(table, columns)
    for name in table, ("public" if database.dialect == "postgres" else "main", table):
        assert_allclose(database.answers(model, name)[1], own_answers(model, columns)[1])
    database.execute(f"DROP TABLE {quoted(table)}")


def test_the_output_has_the_kept_columns_first(database):
    model = fit({"size": [0, 1, 2, 4]}, [0, 0, 1, 1])
    database.create("queries", {"size": np.ones(1), 'the "key"': ["k"]})
    query = cgnb.export.to_sql(model, "queries", dialect=database.dialect, keep=['the "key"', "size"])
    result = database.execute(f"SELECT * FROM ({query}) AS wrapped")
    names = [column[0] for column in result.description]
    assert names == ['the "key"', "size", "prediction", "probability_0", "probability_1"]
    assert result.fetchall()[0][:3] == ("k", 1, 0)


def test_a_missing_column_is_an_error(database):
    database.create("queries", {"other": np.ones(1)})
    with pytest.raises(Exception, match="size"):
        database.answers(fit({"size": [0, 1, 2, 4]}, [0, 0, 1, 1]), "queries")


def test_integers_decimals_and_booleans_are_read_as_doubles(database):
    y = np.arange(30) % 2
    columns = {
        "big": (4e18 + 1e17 * RNG.normal(y)).astype(np.int64),
        "small": RNG.integers(30_000 + 1000 * y),
        "price": RNG.normal(y).round(2),
        "flag": RNG.random(30) < 0.2 + 0.6 * y,
        "code": RNG.integers(2 + y) + 2**60 + 1,
    }
    model = fit(columns, y, kinds={"code": "categorical"})
    types = ["bigint", "smallint", "decimal(6, 2)", "boolean", "bigint"]
    database.create("queries", columns, dict(zip(columns, types, strict=True)))
    assert_allclose(database.answers(model, "queries")[1], own_answers(model, columns)[1], rtol=0, atol=1e-9)


@pytest.mark.parametrize(("dialect", "collation"), [("sqlite", "NOCASE"), ("duckdb", "NOCASE"), ("postgres", '"C"')])
def test_categories_match_whatever_the_collation(request, dialect, collation):
    database, columns = request.getfixturevalue(dialect), {"note": ["a", "A", "b", "B"]}
    model = fit({"note": ["a", "a", "A", "b"]}, [0, 0, 1, 1])
    database.create("queries", columns, {"note": f"text COLLATE {collation}"})
    assert_allclose(database.answers(model, "queries")[1], own_answers(model, columns)[1])


def test_text_that_is_no_number_refuses_only_its_row(database):
    model = cgnb.GaussianNB().fit([[0], [1], [2], [4]], [0, 0, 1, 1])
    database.create("queries", {"x0": ["4", " 0.5e0", "four", "4 kg", "", "1e999", "1_0"]})
    assert database.answers(model, "queries")[0] == [1, 0, None, None, None, None, None]


def test_a_blank_among_numbers_is_missing(database):
    model = fit({"size": [0, 1, 2, 4]}, [0, 0, 1, 1], kinds={"size": "gaussian"})
    assert not assert_same_answers(database, model, {"size": ["1.5", "", " ", None]}).any()


def test_sqlite_reads_every_number_exactly(sqlite):
    from cgnb.export._dialects import DIALECTS

    for x in np.finfo(float).max, -np.finfo(float).tiny, 5e-324, *RNG.normal(size=200) * np.logspace(-300, 300, 200):
        assert sqlite.execute(f"SELECT {DIALECTS['sqlite'].number(float(x))}").fetchone()[0] == x


def test_an_unseen_category_is_refused_on_request(engine):
    columns = {"word": drawn(["a", "b"]), "code": drawn([1, 2, 5]), "empty": np.full(300, np.nan)}
    model = fit(columns, RNG.integers(2, size=300), kinds={"code": "categorical"}, unseen="raise")
    queries = {"word": ["a", None, "c", "b", "b", "b"], "code": np.array([5, 1, 1, np.nan, 3, 1])}
    queries["empty"] = np.array([np.nan] * 5 + [0])
    assert assert_same_answers(engine, model, queries).tolist() == [False, False, True, False, True, True]
