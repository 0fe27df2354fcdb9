"""An export reads numbers, dates, levels and gaps as the model does, or else refuses the row."""

import datetime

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
    assert_same_or_none(database, model, [*odd, "Mon, 6 Jan 2020", "2020-01-01 10:00 EST", "2020-01-01x", "1/2/2020"])


@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
def test_dates_and_durations_as_types(request, dialect):
    database, spans = request.getfixturevalue(dialect), [time - TIMES[0].replace(year=2018) for time in TIMES]
    days, clocks = [time.date() for time in TIMES], [time.time() for time in TIMES]
    for cells, sql_type in (TIMES, "timestamp"), (days, "date"), (spans, "interval"), (clocks, "time"):
        model, columns = fit(cells), {"a": [*cells[:50], None]}
        database.create("queries", columns, {"a": sql_type})
        assert_allclose(database.answers(model, "queries")[1], own_answers(model, columns)[1], rtol=0, atol=1e-9)


@pytest.mark.parametrize("target", ["onnx", pytest.param("c", marks=pytest.mark.subprocess)])
def test_a_date_is_seconds_where_there_is_no_text_to_read(request, target):
    model = fit(TIMES)
    proba = request.getfixturevalue(target)(model, {"a": np.r_[SECONDS[:50], 4e9, np.nan]})[1]
    cells = [*TIMES[:50], datetime.date(2096, 10, 2), None]
    assert_allclose(proba[[*range(50), 51]], own_answers(model, {"a": cells})[1][[*range(50), 51]], atol=1e-9)


def test_levels_in_other_spellings(engine):
    levels = np.array(["Paid", "AA", "Aa", "Zürich", "Straße", "007", "2021-03-04", "Москва"])
    model = fit(levels[RNG.integers(0, 5 + 3 * Y)].tolist())
    usual = ["PAID", " Paid ", "Aa ", "aa", "ZÜRICH", "москва", "7", "NA", "", "Киев", "new"]
    assert not assert_same_answers(engine, model, {"a": usual}).any()
    odd = ["pAiD", "\tPaid\xa0", "Zu\u0308rich", "STRASSE", "мОсква", "07", "7e0", "4 March 2021", "2021-03-04 00:00"]
    assert_same_or_none(engine, model, odd)


def test_gaps_vote_and_identifiers_are_not_read(engine):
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
