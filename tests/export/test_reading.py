"""An export reads numbers, dates, categories and missing values as the model does, or else refuses the row."""

import datetime
import itertools

import numpy as np
import pytest
from engines import assert_same_answers, own_answers
from numpy.testing import assert_allclose

import cgnb

RNG = np.random.default_rng(0)
N = 2000
Y = np.arange(N) % 2
SECONDS = RNG.integers(1_546_300_800, 1_672_531_200, N) // 86400 * 86400 + RNG.integers(0, 43200 * (1 + Y))
TIMES = [datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=int(each)) for each in SECONDS]


def fit(cells, model=cgnb.MixedNB, **params):
    return model(**params).fit([{"a": cell} for cell in cells], Y)


def assert_same_or_none(engine, model, cells):
    proba, own = engine(model, {"a": cells})[1], own_answers(model, {"a": cells})[1]
    answered = ~np.isnan(proba[:, 0])
    assert_allclose(proba[answered], own[answered], rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("spell", "queries", "odd"),
    [
        ("{:,.2f}".format, ["1,234.5", "$1,400", "12%", " 900 ", "NA", "?", "-1.5e2", "1500"], ["1,5", "1,23,4", "$"]),
        (lambda x: f"{x:.2f}".replace(".", ","), ["1.234,5", "1234,5 €", "1.400", "7,5%", "", None], ["1.5", "1,2,3"]),
        (float, ["1,5", "1.234", "1,234.5", "1.234,5", "$1,234", "n/a", "00:20:00"], ["1,234", "1.234 €", "1 day"]),
    ],
)
def test_numbers_as_text(database, spell, queries, odd):
    model = fit(map(spell, RNG.normal(1000 + 300 * Y, 900)))
    assert not assert_same_answers(database, model, {"a": [*queries, "(5)", "($1200)"]}).any()
    assert_same_or_none(database, model, [*odd, "many", "(5", "(-5)", "()", "(1:30)", "( 5)", "(5 )", "1e999", "--1"])


@pytest.mark.parametrize("pattern", ["{:.1f} kg", "{:.0f} years", "EUR {:.1f}", "{:.1f} it's @x"])
def test_numbers_with_a_unit(database, pattern):
    cells = list(map(pattern.format, RNG.normal(60 + 9 * Y, 9)))
    model = fit(cells)
    assert not assert_same_answers(database, model, {"a": [*cells[:20], "61", None]}).any()
    assert_same_or_none(database, model, ["1 year", "61 lb", "kg", "1:30", "6kg", "(6 kg)", "(6) kg", "6 kg kg", "EUR"])


def test_words_for_true_and_false(database):
    model = fit((RNG.random(N) < 0.2 + 0.6 * Y).tolist())
    assert not assert_same_answers(database, model, {"a": ["Yes", "f", "TRUE", "0", "NA"]}).any()


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%d",
        "%Y-%m",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y/%m/%d %H:%M-03:30",
        "%d.%m.%Y %H:%M:%S +0200",
        "%m/%d/%y %I:%M %p",
        "%d-%b-%Y",
        "%B %d, %Y %H:%M",
    ],
)
def test_dates_as_text(database, pattern):
    cells = [time.strftime(pattern) for time in TIMES]
    model = fit(cells, kinds={"a": "date"})
    assert not assert_same_answers(database, model, {"a": [*cells[:200], "NA", None]}).any()
    odd = ["2021-02-29", "2020-02-29", "1.2.10", "13/13/2020", "2020-01-01 25:00", "soon", "20200101", "3 Sept 20"]
    odd += ["2020-01-01tt10:30", "2020-01-01 10:30.5", "21-Jan-04", "01-04-24"]
    assert_same_or_none(database, model, [*odd, "Mon, 6 Jan 2020", "2020-01-01 10:00 EST", "2020-01-01x", "1/2/2020"])


@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
def test_dates_and_durations_as_types(request, dialect):
    database, spans = request.getfixturevalue(dialect), [time - TIMES[0].replace(year=2018) for time in TIMES]
    days, clocks = [time.date() for time in TIMES], [time.time() for time in TIMES]
    for cells, sql_type in (TIMES, "timestamp"), (days, "date"), (spans, "interval"), (clocks, "time"):
        model, columns = fit(cells), {"a": [*cells[:50], None]}
        database.create("queries", columns, {"a": sql_type})
        assert_allclose(database.answers(model, "queries")[1], own_answers(model, columns)[1], rtol=0, atol=1e-9)


SETTINGS = {
    "duckdb": ["TimeZone = 'Asia/Kolkata'"],
    "postgres": [
        "DateStyle = 'German'",
        "DateStyle = 'SQL, DMY'",
        "DateStyle = 'Postgres, MDY'",
        "IntervalStyle = 'sql_standard'",
        "IntervalStyle = 'iso_8601'",
        "IntervalStyle = 'postgres_verbose'",
        "TimeZone = 'America/St_Johns'",
    ],
}
TYPED_TIMES = [
    "date '2019-12-25' + i",
    "timestamp '1969-11-05 23:59:59.5' + i * interval '31 hours'",
    "timestamptz '1890-02-03 01:02:03+02' + i * interval '3001 hours'",
    "time '23:00:00.25' + i * interval '7 minutes'",
    "(i - 40) * interval '1 day' + (i % 7 - 3) * interval '5 hours 0.5 seconds'",
    "(i - 20) * interval '1 month' + interval '3 days'",
]


@pytest.mark.parametrize("dialect", SETTINGS)
@pytest.mark.parametrize("cell", TYPED_TIMES)
def test_typed_times_are_read_as_the_client_reads_them_under_any_settings(request, dialect, cell):
    database = request.getfixturevalue(dialect)
    numbers = "(SELECT CAST(n AS integer) AS i FROM generate_series(0, 59) AS s(n)) AS numbers"
    database.execute("DROP TABLE IF EXISTS queries")
    database.execute(f'CREATE TABLE queries AS SELECT i AS "row", CASE WHEN i > 0 THEN {cell} END AS a FROM {numbers}')
    cells = [each for (each,) in database.execute('SELECT a FROM queries ORDER BY "row"').fetchall()]
    rows, y = [{"a": each} for each in cells[:50]], np.arange(50) // 9 % 2
    models = [cgnb.MixedNB().fit(rows, y), cgnb.MixedNB(kinds={"a": "categorical"}).fit(rows, y)]
    try:
        for setting in SETTINGS[dialect]:
            database.execute(f"SET {setting}")
            for model in models:
                own = own_answers(model, {"a": cells})[1]
                assert np.ptp(own[:, 0]) > 0.01
                assert_allclose(database.answers(model, "queries")[1], own, rtol=0, atol=1e-9)
    finally:
        for setting in SETTINGS[dialect]:
            database.execute(f"RESET {setting.split()[0]}")


@pytest.mark.parametrize("dialect", SETTINGS)
def test_an_infinite_date_or_a_time_of_the_wrong_type_is_refused(request, dialect):
    database, dates, numbers = request.getfixturevalue(dialect), fit(TIMES), fit(SECONDS.tolist())
    for model, sql_type, cells in [
        (dates, "date", ["infinity", "-infinity"]),
        (dates, "timestamptz", ["infinity", "-infinity"]),
        (dates, "interval", ["1 day"]),
        (fit(SECONDS.tolist(), cgnb.WeightedNB), "date", ["2020-01-01"]),
        (numbers, "date", ["2020-01-01"]),
    ]:
        database.create("queries", {"a": cells}, {"a": sql_type})
        assert database.answers(model, "queries")[0] == [None] * len(cells)


def test_durations_as_text(database):
    """Python, pandas and the engines write them so. pandas stores a time in SQLite as the first."""
    model = fit([datetime.timedelta(seconds=each) for each in RNG.normal(30_000 * Y, 90_000)])
    usual = ["10:01:02.000500", "9:05", "-03:00:00", "300:00:00.5", "2 days", "1 day 02:00:00", "-1 days +21:00:00"]
    assert not assert_same_answers(database, model, {"a": [*usual, "-2 days, 3:00:00"]}).any()
    parts = ["", "-", "+", "1 day", "-0 days ", "2 dayss ", "1 days -"], ["", "1:5", "1:60", ":30", "0:30", "1:30:"]
    odd = map("".join, itertools.product(*parts, ["", "07", "07.", "07.5", "07.5x", " pm"]))
    assert_same_or_none(database, model, list(odd))


@pytest.mark.parametrize("spell", [float, "{:,.2f}".format, lambda x: f"{x:.2f}".replace(".", ",")])
def test_no_numeral_is_answered_that_the_model_refuses(database, spell):
    model = fit(map(spell, RNG.normal(1000 + 300 * Y, 900)))
    before = ["", "$", "€", "-$", "$-", "$$", "%", "-€ ", "₽", "(", "($"]
    digits = ["9", "1.234", "1,234", "1,234 567", "1 234,5"]
    after = ["", "€", "$", "%", "%%", " ₽", "€%", ")", "€)"]
    assert_same_or_none(database, model, list(map("".join, itertools.product(before, digits, after))))


@pytest.mark.parametrize(("sql_type", "dtype"), [("float8", np.float64), ("float4", np.float32)])
def test_floats_keep_their_digits_where_the_connection_would_drop_them(postgres, sql_type, dtype):
    info = np.finfo(dtype)
    values = np.array([1 / 3, -0.1 - 0.2, 0, -1, 2 + 2 * info.eps, 2, info.smallest_subnormal, -info.max], dtype)
    columns = {"a": np.array([*values, np.nan, np.inf], float)}
    model = fit(values.astype(float)[RNG.integers(5 + 3 * Y)], kinds={"a": "categorical"})
    postgres.create("queries", columns, {"a": sql_type})
    expected = postgres.answers(model, "queries")[1]
    postgres.execute("SET extra_float_digits = -3")
    try:
        query = cgnb.export.to_sql(model, "queries", dialect="postgres", keep=["row"])
        found = postgres.connection.execute(f'{query} ORDER BY "row"', binary=True).fetchall()
    finally:
        postgres.execute("RESET extra_float_digits")
    assert_allclose([row[2:] for row in found], expected, rtol=0, atol=1e-15)
    assert_allclose(expected, own_answers(model, columns)[1], rtol=0, atol=1e-9)


def test_a_decimal_beyond_a_doubles_range_stops_no_query(postgres):
    postgres.create("queries", {"a": ["1e400", "-1e400", "1e-400", "0", "NaN", None]}, {"a": "numeric"})
    model = fit(RNG.normal(Y).tolist())
    own = own_answers(model, {"a": [np.inf, -np.inf, 0.0, 0.0, None, None]})[1]
    assert_allclose(postgres.answers(model, "queries")[1], own, rtol=0, atol=1e-9)
    assert None not in postgres.answers(fit(Y.tolist(), kinds={"a": "categorical"}), "queries")[0]


@pytest.mark.parametrize("target", ["onnx", pytest.param("c", marks=pytest.mark.subprocess)])
def test_a_date_is_seconds_where_there_is_no_text_to_read(request, target):
    model = fit(TIMES)
    proba = request.getfixturevalue(target)(model, {"a": np.r_[SECONDS[:50], 4e9, np.nan]})[1]
    cells = [*TIMES[:50], datetime.date(2096, 10, 2), None]
    assert_allclose(proba[[*range(50), 51]], own_answers(model, {"a": cells})[1][[*range(50), 51]], atol=1e-9)


def test_categories_in_other_spellings(engine):
    categories = np.array(["Paid", "AA", "Aa", "Zürich", "Straße", "007", "2021-03-04", "Москва"])
    model = fit(categories[RNG.integers(0, 5 + 3 * Y)].tolist())
    usual = ["PAID", " Paid ", "Aa ", "aa", "ZÜRICH", "москва", "7", "NA", "", "Киев", "new"]
    assert not assert_same_answers(engine, model, {"a": usual}).any()
    odd = ["pAiD", "\tPaid\xa0", "Zu\u0308rich", "STRASSE", "мОсква", "07", "7e0", "4 March 2021", "2021-03-04 00:00"]
    assert_same_or_none(engine, model, odd)


def test_missing_values_vote_and_identifiers_are_not_read(engine):
    columns = {
        "size": np.where(RNG.random(N) < 0.1 + 0.5 * Y, np.nan, RNG.normal(Y)),
        "plan": np.where(RNG.random(N) < 0.6 - 0.4 * Y, "?", RNG.choice(["a", "b"], N)).tolist(),
        "flag": np.where(RNG.random(N) < 0.3, np.nan, RNG.random(N) < 0.2 + 0.5 * Y),
        "key": [f"k{i}" for i in range(N)],
    }
    model = cgnb.WeightedNB().fit(
        [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)], Y
    )
    assert model.kinds_["key"] == "ignore"
    queries = {name: cells[:30] for name, cells in columns.items()}
    queries["plan"][:2] = "new", None
    assert not assert_same_answers(engine, model, queries).any()


@pytest.mark.parametrize(
    "pattern", ["{}{}{:.1f}{}kg{}", "{}EUR{}{:.1f}{}{}", "{}{}{:.0f}{}years{}", "{}${}{:.1f}{}/h{}"]
)
def test_any_white_space_around_a_number_and_its_unit(database, pattern):
    model = fit([pattern.format("", "", x, " ", "") for x in RNG.normal(60 + 9 * Y, 9)])
    spaces = itertools.product(["", " ", "\xa0", "\u202f\xa0", "\t"], repeat=4)
    assert_same_or_none(database, model, [pattern.format(a, b, 61, c, d) for a, b, c, d in spaces])
