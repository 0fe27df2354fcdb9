"""Tables as people have them. The oracle is the same table, cleaned by hand."""

import csv
import datetime
import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import softmax

import cgnb
from cgnb import MixedNB, WeightedNB

pd = pytest.importorskip("pandas")

N = 1500
RNG = np.random.default_rng(0)
Y = RNG.integers(0, 2, N)
TIMES = pd.to_datetime(1_609_459_200 + 86400 * RNG.integers(0, 400, N) + RNG.integers(0, 43200 * (1 + Y)), unit="s")
NOTES = [
    " ".join([*(f"word{i}" for i in RNG.integers(0, 300, 7)), "Refund!" if label ^ (RNG.random() < 0.1) else "päßword"])
    for label in Y
]
CLEAN = pd.DataFrame(
    {
        "price": np.where(RNG.random(N) < 0.1, np.nan, RNG.normal(1000 + 200 * Y, 300).round(2)),
        "when": TIMES,
        "plan": RNG.choice(["paid", "trial", "free"], N),
        "note": np.where(RNG.random(N) < 0.05, None, NOTES),
        "key": [f"k-{i:05}x" for i in range(N)],
    }
)
MESSY = CLEAN.assign(
    price=[f"${x:,.2f}" if x == x else "?" for x in CLEAN["price"]],
    when=TIMES.strftime("%d/%m/%Y %H:%M:%S"),
    plan=" " + CLEAN["plan"],
)
both = pytest.mark.parametrize("Model", [MixedNB, WeightedNB])


def loss(model, X, y):
    return -model.predict_log_proba(X)[np.arange(len(y)), y].mean()


def saved(model):
    model.save(file := io.BytesIO())
    return file.getvalue()


@both
def test_any_reader_gives_the_model_of_the_clean_table(Model, tmp_path):
    polars, duckdb = pytest.importorskip("polars"), pytest.importorskip("duckdb")
    MESSY.to_csv(path := tmp_path / "table.csv", index=False)
    with path.open(newline="", encoding="utf-8") as file:
        readings = [pd.read_csv(path), polars.read_csv(path), duckdb.read_csv(str(path)), list(csv.DictReader(file))]
    expected = Model().fit(CLEAN, Y).predict_proba(CLEAN)
    for trainer in readings[0], readings[3]:
        model = Model().fit(trainer, Y)
        assert list(model.kinds_.values())[1:] == ["date", "categorical", "text", "ignore"]
        for asker in *readings, CLEAN:
            assert_allclose(model.predict_proba(asker), expected, atol=1e-9)


@both
def test_every_use_agrees_with_the_batch(Model):
    model = Model().fit(MESSY, Y)
    proba, why = model.predict_proba(MESSY[:60]), model.explain(MESSY[:60])
    assert why.feature_names == list(MESSY)
    assert_allclose(softmax(why.base_values + why.values.sum(axis=1)), proba, atol=1e-12)
    assert_array_equal(model.predict_top(MESSY[:60], 1)[0][:, 0], model.decide(MESSY[:60], 1 - np.eye(2)))
    for table in MESSY[:60], CLEAN[:60].drop(columns="key"):
        assert_allclose([list(model.predict_proba_one(row).values()) for row in table.to_dict("records")], proba, 1e-12)
    [(name, _, vote)] = model.reasons_one(MESSY.iloc[0].to_dict(), 1, label=1)
    assert vote == pytest.approx(np.diff(why.values[0, why.feature_names.index(name)])[0])
    for other in cgnb.load(io.BytesIO(saved(model))), pickle.loads(pickle.dumps(model)):
        assert_array_equal(other.predict_proba(MESSY[:60]), proba)
    assert model.feature_importances_[4] == 0 < model.feature_importances_[3]
    assert np.isfinite(model.score_samples(MESSY)).all()
    assert cgnb.report(model, MESSY, Y).metrics["accuracy"] == model.score(MESSY, Y)


def test_streams_merges_and_forgetting_equal_one_fit():
    def fit(rows):
        return MixedNB().fit(MESSY[rows], Y[rows])

    by_row = fit(slice(N - 20))
    for row, label in zip(MESSY[N - 20 :].to_dict("records"), Y[N - 20 :], strict=True):
        by_row.learn_one(row, label)
    streamed = MixedNB().fit(iter([MESSY[start : start + 100] for start in range(0, N, 100)]), Y)
    more = MixedNB().fit(pd.concat([MESSY, MESSY[:99].assign(note="something else entirely")]), np.r_[Y, Y[:99]])
    forgetful = more.forget(MESSY[:99].assign(note="something else entirely"), Y[:99])
    for model in by_row, streamed, forgetful, fit(slice(700)).merge(fit(slice(700, None))):
        assert_allclose(model.predict_proba(MESSY), fit(slice(None)).predict_proba(MESSY), atol=1e-9)


def test_weights_are_learned_from_a_stream_of_such_rows():
    expected = loss(WeightedNB().fit(MESSY[:1000], Y[:1000]), MESSY[1000:], Y[1000:])
    streamed, updated = WeightedNB().fit(iter([MESSY[:600], MESSY[600:1000]]), Y[:1000]), WeightedNB()
    for start in range(0, 1000, 100):
        updated.partial_fit(MESSY[start : start + 100], Y[start : start + 100])
    for model in streamed, updated:
        assert loss(model, MESSY[1000:], Y[1000:]) < expected + 0.03


def test_text_is_the_multinomial_model_of_its_words():
    texts = ["Free lunch, FREE $5", "lunch at noon?", "Straße und STRASSE", "明日会う"]
    words = [["free", "lunch", "free", "$", "5"], ["lunch", "at", "noon"], ["strasse", "und", "strasse"]]
    words.append(["明", "日", "会", "う", "明日", "日会", "会う"])
    counts = [{word: row.count(word) for word in row} for row in words]
    model = MixedNB(kinds={0: "text"}, alpha=1).fit([[text] for text in texts], [0, 1, 0, 1])
    expected = cgnb.MultinomialNB().fit(counts, [0, 1, 0, 1]).predict_proba(counts)
    assert_allclose(model.predict_proba([[text + " unknown"] for text in texts]), expected)


@both
def test_no_message_identifier_or_date_is_stored(Model):
    contents = saved(Model().fit(CLEAN, Y))
    assert b"word1" not in contents and b"k-0" not in contents
    with np.load(io.BytesIO(contents)) as arrays:
        numbers = np.concatenate([array.ravel() for array in arrays.values() if array.dtype.kind == "f"])
    assert not np.isin(TIMES.as_unit("s").astype(int), numbers).any()


def test_past_its_range_a_date_votes_only_by_its_hour_and_weekday():
    times = TIMES.sort_values()
    late = np.arange(N) > 0.9 * N
    model = MixedNB().fit(pd.DataFrame({"when": times}), late)
    inside, beyond = (model.predict_proba_one([times[-9] + pd.Timedelta(weeks=weeks)])[True] for weeks in (0, 9))
    assert beyond < 0.2 < 0.8 < inside


def test_one_instant_gives_one_answer():
    model, instant = MixedNB().fit(CLEAN[["when"]], Y), datetime.datetime(2021, 6, 1, 23, 30, tzinfo=datetime.UTC)
    forms = "2021-06-02T01:30+02:00", np.datetime64("2021-06-01T23:30"), pd.Timestamp(instant).tz_convert("Asia/Tokyo")
    assert all(model.predict_proba_one([form]) == model.predict_proba_one([instant]) for form in forms)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"{1 + i % 12}/{1 + i % 11}/2021" for i in range(N)], "ambiguous.*'a': 'day first'"),
        ([f"{1 + i % 900},{100 + i % 800}" for i in range(N)], "ambiguous.*'a': 'decimal comma'"),
        ([f"{1 + i % 28:02}-{1 + i % 12:02}-{20 + i % 5}" for i in range(N)], "ambiguous.*'day first'.*'year first'"),
    ],
)
def test_what_cannot_be_read_is_named(cells, message):
    with pytest.raises(ValueError, match=message):
        MixedNB().fit(pd.DataFrame({"a": cells}), Y)


def test_a_missing_value_votes_in_weighted_nb_alone():
    X = pd.DataFrame({"income": np.where(RNG.random(N) < np.where(Y, 0.9, 0.05), np.nan, RNG.normal(size=N))})
    model, absent = WeightedNB().fit(X, Y), X["income"].isna()
    assert model.predict_proba_one([None])[1] == pytest.approx(Y[absent].mean(), abs=0.02)
    assert MixedNB().fit(X, Y).predict_proba_one([None])[1] == pytest.approx(Y.mean())
    live = model.learn_one([None], 1).learn_one([0.3], 0).predict_proba_one([None])
    assert live[1] == pytest.approx(model.predict_proba([{"income": None}])[0, 1])
    model.forget(X[absent], Y[absent]).forget_one([None], 1)
    assert not model.explain([{"income": None}]).values.any()
