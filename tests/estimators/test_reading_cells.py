"""What a column's cells are read as. The oracle is the same column, cleaned or typed."""

import io
import re
import uuid

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cgnb
from cgnb import KernelNB, MixedNB, WeightedNB
from cgnb._data.categories import DATES
from cgnb._encoding.deciding import decide

pd = pytest.importorskip("pandas")

N = 600
RNG = np.random.default_rng(0)
Y = RNG.integers(0, 2, N)
AMOUNTS = RNG.normal(60 + 20 * Y, 8).round(2)
DAYS = pd.Series(pd.Timestamp("2019-01-07") + pd.to_timedelta(7 * RNG.integers(0, 200, N) + 5 * Y, "D"))
WORDS = ["".join(letters) for letters in RNG.choice(list("bdgklmnaeiou"), (300, 7))]
TAGS = [[WORDS[10 * label + i] for i in RNG.permutation(14)[: RNG.integers(0, 4)]] for label in Y]
UUIDS = [uuid.UUID(bytes=RNG.bytes(16), version=4) for _ in range(3000)]


def frame(cells):
    return pd.DataFrame({"c": cells})


def answers(X, Model=MixedNB, **params):
    return Model(**params).fit(X, Y).predict_proba(X)


def reloaded(model):
    model.save(file := io.BytesIO())
    return cgnb.load(io.BytesIO(file.getvalue()))


def phrases(n_words, separator, n=N):
    return [separator.join(words) for words in RNG.choice(WORDS, (n, n_words))]


KINDS = {
    "uuids": ([str(each) for each in UUIDS], "ignore"),
    "bytes": ([each.bytes for each in UUIDS], "ignore"),
    "addresses": ([f"user{i}@example.org" for i in range(N)], "ignore"),
    "addresses that are numbers": ([f"{70000 + i}@example.org" for i in range(N)], "ignore"),
    "numbered files": ([f"{70000 + i}.jpg" for i in range(N)], "ignore"),
    "tickets": ([f"#{70000 + i}" for i in range(N)], "ignore"),
    "links": ([f"https://example.org/shop/en/items/view/{i}" for i in range(N)], "ignore"),
    "numbered keys": ([f"C-{i:04}" for i in range(N)], "ignore"),
    "named keys": ([f"order {i}" for i in range(N)], "ignore"),
    "keys that recur": ([f"C-{i % 100:04}" for i in range(N)], "categorical"),
    "stores": ([f"Store {i % 50}" for i in range(N)], "categorical"),
    "queries": (phrases(2, " "), "text"),
    "queries of which some recur": (phrases(2, " ") + phrases(2, " ", 50) * 5, "text"),
    "tags": (phrases(3, "|"), "text"),
    "tags in rows that a join has tripled": (phrases(3, "|") * 3, "text"),
    "a few names, each once": (["Ann", "Bo Li", "Cy van Dam", "NA"], "categorical"),
    "markers that are words": (["NA", "null", "N/A"], None),
    "comments among replies": (["ok", "fine", "no comment"] * 1000 + phrases(5, " ", 100), "text"),
    "towns": (phrases(2, " ", 100) * 6, "categorical"),
    "sizes": (["10", "12", "14", "XL"] * 50, "categorical"),
    "a few years": ([f"{i % 10} years" for i in range(N)], "categorical"),
    "many years": ([f"{i % 60} years" for i in range(N)], "gaussian"),
    "a few numbers and a dash": (["1", "2", "3", "-"] * 50, "gaussian"),
    "numbers and a filler": ([*map(str, AMOUNTS), *["unknown"] * 2000], "gaussian"),
    "words and stray numbers": (["red", "green", "blue"] * 200 + [*map(str, range(30))], "categorical"),
    "two units": ([f"{x:.0f}.5 {'kg' if i % 2 else 'lb'}" for i, x in enumerate(AMOUNTS)], "categorical"),
    "thousands among bare numbers": ([f"{i % 90}{'K' * (i % 4 > 0)}" for i in range(N)], "categorical"),
    "postcodes": ([f"{700 * (i % 100):05}" for i in range(N)], "categorical"),
    "one leading zero": ([*(str(1000 + i % 50) for i in range(N)), "0950"], "gaussian"),
    "dates and words": ([*DAYS.dt.strftime("%F"), "soon", "never"], "date"),
    "nothing": (["NA", "-", None], None),
}


@pytest.mark.parametrize(("cells", "kind"), KINDS.values(), ids=KINDS)
def test_the_kind_of_some_cells_in_any_order(cells, kind):
    counts = pd.Series(cells).value_counts()
    for order in counts, counts[::-1]:
        assert decide(order.index.tolist(), order.to_numpy(), "gaussian").kind == kind


@pytest.mark.parametrize(
    "form",
    [
        "{} kg",
        "{}kg",
        " {} m2 ",
        "EUR {}",
        "${}/hr",
        "{}°C\xa0",
        "approx. {} km/h",
        "~{}",
        "\uffe5{}",
        "{}\uff05",
        '="{}"',
        "{} $/h",
        "{}/100",
    ],
)
def test_a_shared_unit_is_dropped(form):
    X, expected = frame([form.format(x) for x in AMOUNTS]), answers(frame(AMOUNTS))
    for model in MixedNB().fit(X, Y), reloaded(MixedNB(kinds={"c": "gaussian"}).fit(X, Y)):
        assert_allclose(model.predict_proba(X), expected)
        assert_allclose(model.predict_proba(frame(AMOUNTS)), expected)
        assert model.predict_proba_one([X["c"][0]])[1] == pytest.approx(expected[0, 1])
        with pytest.raises(ValueError, match="'61 lb' at row 0"):
            model.predict(frame(["61 lb"]))


@pytest.mark.parametrize("placeholder", ["-", "--", "\N{EM DASH}", "#DIV/0!", "#NAME?", "\\N"])
def test_a_placeholder_is_missing_among_numbers_and_dates_alone(placeholder):
    absent = np.arange(N) % 9 == 0
    for clean in pd.Series(AMOUNTS), DAYS:
        assert_allclose(answers(frame(clean.astype(str).mask(absent, placeholder))), answers(frame(clean.mask(absent))))
    assert WeightedNB().fit(frame(np.where(Y, "+", placeholder)), Y).score(frame(np.where(Y, "+", placeholder)), Y) == 1


@pytest.mark.parametrize("Model", [MixedNB, WeightedNB])
def test_odd_cells_are_missing_with_one_warning(Model):
    odd = np.isin(np.arange(N), [7, 300, 599])
    clean = pd.DataFrame({"amount": AMOUNTS, "day": DAYS})
    X, clean = clean.astype(str), clean.mask(np.c_[odd, odd])
    X[odd] = "see note"
    for rows in X, iter([X[:200], X[200:]]):
        with pytest.warns(UserWarning, match="3, of which the first is 'see note' at row 7.*'amount'.*'day'") as caught:
            model = Model().fit(rows, Y)
        assert len(caught) == 1
    with pytest.warns(UserWarning, match="Odd cells"):
        model = reloaded(Model().fit(X, Y))
    assert_allclose(model.predict_proba(X.replace("see note", "other")), answers(clean, Model))
    assert model.predict_proba_one(["what", "when"]) == model.predict_proba_one([None, None])
    with pytest.raises(ValueError, match="'see note' at row 7"):
        Model().fit(clean, Y).predict(X)
    with pytest.raises(ValueError, match="'see note' at row 7"):
        Model(kinds={"day": "date"}).fit(X, Y)


@pytest.mark.parametrize("model", [MixedNB(kinds={0: "kernel"}), WeightedNB(), WeightedNB(mixtures=True)])
def test_infinity_is_the_furthest_value_of_a_kernel_column(model):
    X = np.c_[np.where(np.arange(N) % 10 == 0, np.where(Y, -np.inf, np.inf), AMOUNTS), RNG.normal(size=N)]
    proba = model.fit(X, Y).predict_proba(X)
    assert_array_equal(proba[::10].argmax(axis=1), Y[::10])
    assert model.score(X, Y) > 0.85
    assert_allclose(model.predict_proba(X.clip(-1e300, 1e300)), proba, atol=0.01)
    for same in X.astype(str), X.tolist():
        assert_allclose(model.predict_proba(same), proba)
    assert model.predict_proba_one(X[0])[1] == pytest.approx(proba[0, 1])
    assert np.isfinite(model.explain(X[:20]).values).all()
    assert model.learn_one(X[0], Y[0]).predict_one(X[0]) == Y[0]
    with pytest.raises(ValueError, match="infinity"):
        KernelNB().fit(X, Y)


def test_a_season_carries_into_later_years_and_is_not_counted_twice():
    days = pd.date_range("2015-01-01", "2021-12-31")
    summer = days.month.isin([6, 7, 8])
    y = summer ^ (np.arange(len(days)) % 5 == 0)
    for n_days in 365, 5 * 365:
        proba = MixedNB().fit(frame(days[:n_days]), y[:n_days]).predict_proba(frame(days))[:, 1]
        for rows in slice(n_days), slice(n_days, None):
            assert np.abs(proba - np.where(summer, 0.8, 0.2))[rows].mean() < 0.08


def test_a_month_of_which_training_saw_a_few_hours_does_not_vote():
    hours = pd.date_range("2021-04-01", "2021-07-01 05:00", freq="h")
    model = MixedNB().fit(frame(hours), (hours.month == 7) | (hours.month == 4))
    july, august = (model.predict_proba_one([day])[True] for day in ("2021-07-12", "2021-08-09"))
    assert july == august


def test_each_day_is_in_its_month():
    days = np.arange("1599-01-01", "2401-01-01", dtype="M8[D]")
    seconds = days.astype("M8[s]").astype(float) + RNG.choice([0, 86399], len(days))
    months = days.astype("M8[M]").astype(int) % 12
    model = MixedNB(kinds={0: "date"}).fit(days[-4000:, None], months[-4000:])
    assert_array_equal(model.predict(seconds.astype(np.int64).astype("M8[s]")[:, None]), months)


@pytest.mark.parametrize(
    ("form", "order"),
    [("%y-%b-%d", "year first"), ("%d-%b-%y", None), ("%d/%m/%y", None), ("%y/%m/%d", "year first"), ("%m-%d-%y", None),
     ("%d-%m-%y", "day first"), ("%Y年%m月%d日", None), ("%Y. %m. %d.", None), ("%d_%m_%Y", None), ("%G-W%V-%u", None),
     ("%Y%m%d", "date")],
)  # fmt: skip
def test_the_order_of_a_date_is_found_or_obeyed(form, order):
    # Windows formats only what its locale can encode, so each directive is formatted alone.
    X = frame([re.sub("%.", lambda found, day=day: day.strftime(found[0]), form) for day in DAYS])
    assert_allclose(answers(X, kinds=order and {"c": order}), answers(frame(DAYS)))


def test_lists_of_strings_are_text_through_any_reader():
    pa, pl, duckdb = (pytest.importorskip(name) for name in ("pyarrow", "polars", "duckdb"))
    tags = [None, *TAGS[1:]]
    expected = answers(frame([" ".join(each or []) for each in tags]), kinds={"c": "text"})
    table = pa.table({"c": [["sliced"], *tags]}).slice(1)
    for X in frame(tags), table, table.to_pandas(), pl.from_arrow(table), duckdb.from_arrow(table), table.to_pylist():
        assert_allclose(answers(X), expected)
    assert MixedNB().fit(table, Y).predict_proba_one({"c": tags[5]})[1] == pytest.approx(expected[5, 1])
    with pytest.raises(ValueError, match="nested values.*'c'"):
        MixedNB().fit(frame([[1, 2]] * N), Y)


def test_a_typed_value_is_that_value():
    pa, duckdb = pytest.importorskip("pyarrow", "18"), pytest.importorskip("duckdb")
    shops = [UUIDS[i % 3 + 3 * label] for i, label in enumerate(Y)]
    blobs = pa.table({"c": [shop.bytes for shop in shops]})
    flags = pa.ExtensionArray.from_storage(pa.bool8(), pa.array(np.r_[1, -3 * Y], pa.int8(), mask=np.r_[0, Y] > 1))[1:]
    groups = [
        [
            frame(shops),
            frame(list(map(str, shops))),
            blobs.cast(pa.schema({"c": pa.binary(16)})).cast(pa.schema({"c": pa.uuid()})),
        ],
        [blobs, duckdb.from_arrow(blobs), duckdb.from_arrow(blobs).df()],
        [frame(Y == 1), pa.table({"c": flags})],
    ]
    for frequency in "DWMQ":
        periods = frame(DAYS.dt.to_period(frequency))
        groups.append([frame(periods["c"].dt.start_time), periods, periods.astype(object), pa.table(periods)])
    for first, *others in groups:
        model = MixedNB().fit(first, Y)
        for X in others:
            assert_allclose(model.predict_proba(X), model.predict_proba(first))
            assert_allclose(MixedNB().fit(X, Y).predict_proba(first), model.predict_proba(first))
    with pytest.raises(ValueError, match="run-end encoded values.*'c'"):
        MixedNB().fit(pa.table({"c": pa.RunEndEncodedArray.from_arrays([N], ["a"])}), Y)


def test_a_category_is_found_by_a_value_that_another_reader_typed():
    shops = [UUIDS[i % 30 + 30 * label] for i, label in enumerate(Y)]
    quarters = pd.Series(pd.period_range("2021", periods=2, freq="Q")[Y])
    as_bytes = [shop.bytes for shop in shops]
    for learned, asked in (as_bytes, shops), (shops, as_bytes), (quarters.astype(str), quarters.astype(object)):
        assert MixedNB().fit(frame(learned), Y).score(frame(asked), Y) == 1


INTERVALS = {
    "R5/2008-03-01T13:00:00Z/P1Y2M10DT2H30M": "2008-03-01T13:00",
    "R/2008-03-01/2008-03-04": "2008-03-01",
    "R-1/20080301T1300/PT1H": "2008-03-01T13:00",
    "P1Y2M10DT2H30M/2008-05-11T15:30:00Z": "2007-03-01T13:00",
    "R2/P1M/2021-03-01T00:00+01:00": "2021-01-31T23:00",
    "P1M/2020-03-31": "2020-02-29",
    "P1W/2021-W09-4": "2021-02-25",
    "2007-12-14T13:30/15:30": "2007-12-14T13:30",
    "2008-02-15/03-14": "2008-02-15",
    "2007-11-13/15": "2007-11-13",
    "2007-11-13T09:00/15T17:00": "2007-11-13T09:00",
    "20071113T0900/1700": "2007-11-13T09:00",
    "2007-11-13--2007-11-15": "2007-11-13",
    "2007-11-13/..": "2007-11-13",
    "2021-03-04T10:00Z/2021-03-05T10:00Z": "2021-03-04T10:00",
    "2021-03-04 10:00 +01:00 Europe/Paris": "2021-03-04T09:00",
    "2021-03-04 10:00 -05:00 Etc/GMT+5": "2021-03-04T15:00",
    "2021-03-04 10:00 +01:00 Central European Time": "2021-03-04T09:00",
    "2021-03-04 1:00 PM Pacific Standard Time": "2021-03-04T13:00",
    "2021-03-04T10:00+01:00[Europe/Paris]/PT1H": "2021-03-04T09:00",
}


@pytest.mark.parametrize(("text", "start"), INTERVALS.items())
def test_an_interval_is_its_start_and_a_zone_may_have_a_name(text, start):
    assert DATES.value(text) == np.datetime64(start, "s").astype(np.int64)


@pytest.mark.parametrize("text", ["R5/", "R5/P1D", "20210304/17", "2021-03-04/A7", "P1D/P2D", "P1M/0001-01-05"])
def test_what_is_no_interval_is_no_date(text):
    assert DATES.readings(text) == []


def test_intervals_with_one_start_stay_two_categories():
    X, model = frame(np.where(Y, "2021-01-01/2021-01-31", "2021-01-01/2021-06-30")), MixedNB(kinds={"c": "categorical"})
    assert model.partial_fit(X[Y == 0], Y[Y == 0]).partial_fit(X[Y == 1], Y[Y == 1]).score(X, Y) == 1


@pytest.mark.parametrize("Model", [MixedNB, WeightedNB])
def test_lists_may_start_empty_in_one_row_learning(Model):
    model = Model().learn_one({"c": None}, 0).learn_one({"c": []}, 1)
    for tags, label in zip(TAGS[:100], Y[:100], strict=True):
        model.predict_one({"c": tags})
        model.learn_one({"c": tags}, label)
    assert model.kinds_ == {"c": "text"} and model.score(frame(TAGS), Y) > 0.7


@pytest.mark.parametrize("Model", [MixedNB, WeightedNB])
def test_an_odd_cell_of_weight_0_leaves_no_trace(Model):
    X, weights = frame(["lots", *map(str, AMOUNTS[1:])]), np.arange(N) > 0
    whole, streamed = Model().fit(X, Y, weights), Model().fit(iter([X[:300], X[300:]]), Y, weights)
    for model in whole, streamed, Model().partial_fit(X, Y, sample_weight=weights):
        with pytest.raises(ValueError, match="'lots' at row 0"):
            model.predict(X)
