"""A column is read in the same way however its rows arrive. The oracle is one `fit` of them all."""

import io
import pickle
import warnings
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cgnb
from cgnb import MixedNB, WeightedNB
from cgnb._encoding import counted

N = 360
RNG = np.random.default_rng(0)
Y = RNG.integers(0, 2, N)
WORDS = np.array([a + b + c for a in "bdfgk" for b in "aeiou" for c in "lmnp"]).reshape(2, -1)

# In each column, the first rows suggest another kind or convention than all the rows do.
COLUMNS = {
    "email": ([f"user{i}@example.org" for i in range(N)], "ignore"),
    "customer": ([f"customer{i % 120}" for i in range(N)], "categorical"),
    "message": (["call me", *(" ".join(RNG.choice(WORDS[k], 5)) for k in Y[1:])], "text"),
    "size": ([str(10 + 2 * k) if i < 200 else "XL" for i, k in enumerate(Y)], "categorical"),
    "amount": ([f"{1 + k}.{100 + i}" + ",50" * (i > 300) for i, k in enumerate(Y)], "gaussian"),
    "weight": ([f"{60 + 9 * k + i / 50:.2f} kg" for i, k in enumerate(Y)], "gaussian"),
    "day": ([f"{1 + i // 15:02}/{1 + 5 * k:02}/2021" for i, k in enumerate(Y)], "date"),
    "plan": (["NA" if i < 30 else "ab"[k] for i, k in enumerate(Y)], "categorical"),
    "town": ([("Oslo", "Bern", "OSLO", "bern")[k + 2 * (i > 60)] for i, k in enumerate(Y)], "categorical"),
    "score": (["unknown" if i < 3 else f"{k + i / 400:.4f}" for i, k in enumerate(Y)], "gaussian"),
}
KINDS = {name: kind for name, (_, kind) in COLUMNS.items()}
ROWS = [{name: cells[i] for name, (cells, _) in COLUMNS.items()} for i in range(N)]
CUTS = [0, 1, 3, 20, 100, 110, 190, 355, N]
PARTS = list(map(slice, CUTS, CUTS[1:]))

pytestmark = pytest.mark.filterwarnings("ignore:Odd cells", "ignore:.* is ambiguous")


def saved(model):
    model.save(file := io.BytesIO())
    return file.getvalue()


def reloaded(model):
    return cgnb.load(io.BytesIO(saved(model)))


def column(cells):
    return [{"a": cell} for cell in cells]


def by_stream(model, rows, weights):
    return model.fit((rows[part] for part in PARTS), Y, weights)


def by_batches(model, rows, weights):
    for part in PARTS:
        model.partial_fit(rows[part], Y[part], sample_weight=None if weights is None else weights[part])
    return model


def by_rows(model, rows, weights):
    for i, row in enumerate(rows):
        model.learn_one(row, Y[i].item(), None if weights is None else weights[i])
    return model


def by_merges(model, rows, weights):
    models = [
        MixedNB(**model.get_params()).partial_fit(rows[part], Y[part], None, None if weights is None else weights[part])
        for part in PARTS
    ]
    return reduce(MixedNB.merge, models[3:]).merge(reduce(MixedNB.merge, models[2::-1]))


def by_survey(model, rows, weights):
    def shipped(value):
        return pickle.loads(pickle.dumps(value))

    parts = [(rows[part], Y[part], None if weights is None else weights[part]) for part in PARTS]
    survey = shipped(reduce(lambda a, b: a.merge(b), (shipped(cgnb.survey(model, *part)) for part in parts)))
    return reduce(MixedNB.merge, (shipped(survey.fit(*part)) for part in parts))


def by_dask(model, rows, weights):
    pd, dd = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    import dask

    with dask.config.set(scheduler="sync"):
        return cgnb.dask.fit(model, dd.concat([dd.from_pandas(pd.DataFrame(rows[p]), 1) for p in PARTS]), Y, weights)


@pytest.mark.parametrize(
    "weights", [None, RNG.choice([0, 0.5, 3, 40], N, p=[0.04, 0.32, 0.32, 0.32])], ids=["", "weighted"]
)
@pytest.mark.parametrize("way", [by_stream, by_batches, by_rows, by_merges, by_survey, by_dask])
def test_every_way_of_training_gives_the_model_of_one_fit(way, weights):
    whole, model = MixedNB().fit(ROWS, Y, weights), way(MixedNB(), ROWS, weights)
    assert model.kinds_ == whole.kinds_ == KINDS
    assert_allclose(model.explain(ROWS).values, whole.explain(ROWS).values, rtol=1e-7, atol=1e-9)
    for contents in saved(model), pickle.dumps(model):
        assert b"example.org" not in contents and ROWS[9]["message"].encode() not in contents


@pytest.mark.parametrize("mixtures", [False, True])
@pytest.mark.parametrize("way", [by_stream, by_batches, by_rows, by_dask])
def test_weighted_nb_finds_the_same_kinds(way, mixtures):
    model = way(WeightedNB(mixtures=mixtures), ROWS, None)
    assert model.kinds_ == {name: kind.replace("gaussian", "kernel") for name, kind in KINDS.items()}
    assert model.score(ROWS, Y) > 0.95
    assert_allclose(reloaded(model).predict_proba(ROWS), model.predict_proba(ROWS))
    assert b"example.org" not in saved(model) + pickle.dumps(model)


def copied(rows):
    """Return the number of the row that each of N rows is a copy of, given a function as in COPYING."""
    originals = [np.flatnonzero(label == Y)[:60] for label in (0, 1)]
    return [originals[label][rows(label, np.count_nonzero(Y[:i] == label))] for i, label in enumerate(Y)]


# Each function takes a row's label and its place among the rows with that label. It says which original it copies.
COPYING = {
    "joined": lambda label, place: place // 4,
    "in epochs": lambda label, place: place % 35,
    "oversampled": lambda label, place: place % 3 if label else place % 60,
    "resampled": lambda label, place: place**2 % 59,
}


@pytest.mark.parametrize("beside", [{"x": lambda i: i / 7}, {"plan": lambda i: "abc"[i % 3]}], ids=["number", "word"])
@pytest.mark.parametrize("copying", COPYING.values(), ids=COPYING)
@pytest.mark.parametrize("way", [by_stream, by_batches, by_rows, by_merges, by_survey, by_dask])
def test_copies_of_a_row_do_not_make_its_keys_or_its_message_recur(way, copying, beside):
    rows = [
        {"email": ROWS[i]["email"], "message": ROWS[i]["message"], "town": f"T{i % 20}"}
        | {name: cell_of(i) for name, cell_of in beside.items()}
        for i in copied(copying)
    ]
    for model in way(MixedNB(), rows, None), MixedNB().fit(rows, Y):
        assert [*model.kinds_.values()][:3] == ["ignore", "text", "categorical"]
        for contents in saved(model), pickle.dumps(model):
            assert b"example.org" not in contents and rows[9]["message"].encode() not in contents


@pytest.mark.parametrize("Model", [MixedNB, WeightedNB])
@pytest.mark.parametrize("way", ["fit", "batches"])
def test_a_long_table_of_copies_stores_neither_keys_after_a_filler_nor_comments_among_replies(Model, way):
    rng = np.random.default_rng(2)
    keys = ["unknown"] * 150 + [f"user{i}@example.org" for i in range(150)]
    comments = [" ".join(rng.choice(WORDS[0], 4)) if i % 3 == 2 else ("ok", "fine")[i % 3] for i in range(300)]
    X = np.array([keys, comments, rng.normal(size=300)], object).T.repeat(25, axis=0)
    X[:, 2], y, model = rng.normal(size=300).repeat(25), Y[:300].repeat(25), Model()
    for part in np.array_split(np.arange(len(y)), 1 if way == "fit" else 15):
        model.partial_fit(X[part], y[part])
    assert (model.kinds_[0], model.kinds_[1]) == ("ignore", "text")


def test_copies_are_found_whichever_reader_typed_them():
    pd, pa = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    rows = [{"key": f"é{i}", "n": i, "x": i / 2 if i % 9 else None, "on": i % 2 == 0, "plan": "ab"} for i in range(N)]
    frame = pd.DataFrame(rows).astype({"n": "float32", "plan": "category"})
    assert MixedNB().fit(iter([rows, frame, pa.Table.from_pylist(rows)]), np.tile(Y, 3)).kinds_["key"] == "ignore"


def test_copies_may_differ_in_a_column_that_is_stated_to_be_ignored():
    rows, y = [{"key": f"k{i % 100}", "x": i % 100, "line": i} for i in range(N)], np.resize(Y[:100], N)
    assert MixedNB().fit(rows, y).kinds_["key"] == "categorical"
    assert MixedNB(kinds={"line": "ignore"}).fit(rows, y).kinds_["key"] == "ignore"


def test_rows_that_are_equal_by_nature_keep_their_categories():
    towns = np.random.default_rng(3).integers(0, 100, 3000)
    for n_rows, names in (3000, ["town", "county"]), (400, ["town", "plan"]), (300, ["town"]):
        rows = [{"town": f"T{town}", "county": f"C{town // 9}", "plan": "ab"[i % 2]} for i, town in enumerate(towns)]
        rows = [{name: row[name] for name in names} for row in rows[:n_rows]]
        assert set(MixedNB().fit(rows, towns[:n_rows] % 2).kinds_.values()) == {"categorical"}


@pytest.mark.parametrize("n_rows", [3000, 12_000])
@pytest.mark.parametrize("n_batches", [1, 12])
def test_a_product_that_fixes_its_whole_row_is_a_category_if_it_recurs_by_chance(n_rows, n_batches):
    rng = np.random.default_rng(4)
    products, prices, aisles = rng.integers(500, size=n_rows), rng.uniform(1, 9, 500), rng.integers(3, size=500)
    rows, y = np.array([[f"P{product}", prices[product]] for product in products], object), aisles[products]
    model = MixedNB()
    for part in np.array_split(np.arange(n_rows), n_batches):
        model.partial_fit(rows[part], y[part])
    assert model.kinds_[0] == "categorical"
    assert model.score(rows, y) > 0.99


@pytest.mark.filterwarnings("ignore:Odd cells")
@pytest.mark.parametrize("way", ["batches", "rows"])
@pytest.mark.parametrize("kind", ["date", "gaussian", "text"])
def test_rows_that_only_repeat_known_cells_can_change_the_kind(kind, way):
    values = {
        "date": [f"2020-{i % 12 + 1:02}-{i // 12 + 10}" for i in range(60)],
        "gaussian": [f"{i} kg" for i in range(60)],
        "text": [f"{1981 + i // 4} Q{i % 4 + 1}" for i in range(60)],
    }[kind]
    # At first the values are outnumbered by words, or most of the phrases seem to recur by themselves.
    earlier, later = (values[5:] * 2, values[:5] * 2) if kind == "text" else ([*"abcdefghij"] * 20, values * 4)
    rows = [{"a": cell, "x": i / 7} for i, cell in enumerate([*values, *earlier, *later])]
    y, cut = np.arange(len(rows)) % 2, len(rows) - len(later)
    model = MixedNB().partial_fit(rows[:cut], y[:cut])
    assert model.kinds_["a"] == "categorical"
    if way == "batches":
        model.partial_fit(rows[cut:], y[cut:])
    else:
        for row, label in zip(rows[cut:], y[cut:], strict=True):
            model.learn_one(row, label)
    assert model.kinds_["a"] == MixedNB().fit(rows, y).kinds_["a"] == kind


def test_the_oversampled_messages_of_a_table_of_one_column_are_text():
    rows = column(ROWS[i]["message"] for i in copied(lambda label, place: place % 20 if label else min(place, 40)))
    assert MixedNB().fit(rows, Y).kinds_ == {"a": "text"}


@pytest.mark.parametrize("Model", [MixedNB, WeightedNB])
def test_categories_whose_rows_have_faded_are_not_taken_for_keys_after_loading(Model):
    rows = column(f"customer{i % 120}" for i in range(N))
    model = reloaded(Model(half_life=30).fit(rows, np.arange(N) % 2)).partial_fit(
        column(f"new{i}" for i in range(9)), Y[:9]
    )
    assert model.kinds_ == {"a": "categorical"}


@pytest.mark.parametrize("name", [name for name in COLUMNS if name != "message"])
def test_rows_that_are_learned_in_place_count_too(name):
    rows = column(COLUMNS[name][0])
    whole, model = MixedNB().fit(rows, Y), by_rows(MixedNB(), rows, None)
    assert_allclose(model.predict_proba(rows), whole.predict_proba(rows), atol=1e-9)
    assert model.kinds_ == {"a": KINDS[name]}


@pytest.mark.parametrize("Model", [MixedNB, WeightedNB])
def test_a_stream_recovers_a_column_of_many_categories(Model):
    rng = np.random.default_rng(1)
    merchants, risky = rng.integers(0, 15_000, 90_000), rng.integers(0, 2, 15_000)
    X, y = np.char.add("M", merchants.astype(str))[:, None], risky[merchants]
    assert Model().fit(X[:4500], y[:4500]).kinds_ == {0: "ignore"}
    assert (
        Model().fit((X[i : i + 4500] for i in range(0, 81_000, 4500)), y[:81_000]).score(X[81_000:], y[81_000:]) > 0.98
    )


@pytest.mark.parametrize("way", [by_stream, by_batches, by_rows, by_merges, by_survey])
def test_words_may_follow_the_first_integers(way):
    rows = column(int(cell) if cell.isdigit() else cell for cell in COLUMNS["size"][0])
    assert way(MixedNB(), rows, None).categories_ == {"a": (10, 12, "XL")}


def test_keys_recover_only_in_memory_and_below_the_cap(monkeypatch):
    rows, y = column(f"customer{i}" for i in range(3000)), np.arange(3000) % 2
    assert reloaded(MixedNB().fit(rows, y)).partial_fit(rows, y).kinds_ == {"a": "ignore"}
    assert MixedNB().fit(rows, y).partial_fit(rows, y).kinds_ == {"a": "categorical"}
    monkeypatch.setattr(counted, "MOST_CELLS", 2000)
    model = MixedNB().fit(rows[:1500], y[:1500]).partial_fit(rows[1500:], y[1500:])
    assert model.partial_fit(rows, y).kinds_ == {"a": "ignore"}


def test_stored_categories_can_still_turn_out_to_be_keys():
    rows = column(COLUMNS["email"][0])
    model = reloaded(MixedNB().fit(rows[:10], Y[:10])).partial_fit(rows[10:], Y[10:])
    assert model.kinds_ == {"a": "ignore"}


@pytest.mark.parametrize("kinds", [None, {"a": "date"}])
def test_a_column_is_missing_until_a_cell_settles_its_convention(kinds):
    rows = column(COLUMNS["day"][0])
    model = by_rows(MixedNB(kinds=kinds), rows[:170], None)
    assert model.kinds_ == {"a": None}
    assert model.predict_proba_one(rows[0])[1] == pytest.approx(Y[:170].mean())
    with pytest.raises(ValueError, match=r"ambiguous.*'a': 'day first'"):
        MixedNB(kinds=kinds).fit(iter([rows[:170]]), Y[:170])
    model.learn_one(rows[-1], Y[-1])
    whole = MixedNB(kinds=kinds).fit([*rows[:170], rows[-1]], [*Y[:170], Y[-1]])
    assert_allclose(model.predict_proba(rows), whole.predict_proba(rows))


def test_a_convention_that_stays_open_gives_a_warning():
    with pytest.warns(UserWarning, match="ambiguous.*the column is missing"):
        MixedNB().partial_fit(column(COLUMNS["day"][0][:100] * 10), np.tile(Y[:100], 10))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("{}.100", "{}.100,50"), ("13/01/20{:02}", "01/13/20{:02}"), ("{} kg", "{} lb"), ("{}", "ward {0} of {0}")],
)
def test_what_cannot_be_converted_is_an_error(ours, theirs):
    first, second = (MixedNB().fit(column(form.format(1 + i % 30) for i in range(N)), Y) for form in (ours, theirs))
    with pytest.raises(ValueError, match=r"Cannot merge: column 0 \('a'\)"):
        reloaded(first).merge(reloaded(second))


def test_a_stored_model_refuses_a_batch_with_another_decimal_mark():
    cells = COLUMNS["amount"][0]
    with pytest.raises(ValueError, match="decimal point.*decimal comma"):
        reloaded(MixedNB().fit(column(cells[:300]), Y[:300])).partial_fit(column(cells[300:]), Y[300:])


@pytest.mark.parametrize("name", ["customer", "size", "amount"])
@pytest.mark.parametrize("one_by_one", [False, True])
def test_forgetting_gives_the_kinds_of_the_rows_that_are_left(name, one_by_one):
    rows = column(COLUMNS[name][0])
    model, left = MixedNB().fit(rows, Y), MixedNB().fit(rows[:120], Y[:120])
    if one_by_one:
        for i in range(120, N):
            model.forget_one(rows[i], Y[i].item())
    else:
        model.forget(iter([rows[120:200], rows[200:]]), Y[120:])
    assert model.kinds_ == left.kinds_
    assert_allclose(model.predict_proba(rows[:120]), left.predict_proba(rows[:120]), atol=1e-6)


def test_decay_is_a_weight_on_the_past_in_a_column_that_is_converted():
    model = MixedNB().partial_fit(ROWS[:100], Y[:100]).decay(0.01).partial_fit(ROWS[100:], Y[100:])
    whole = MixedNB().fit(ROWS, Y, np.where(np.arange(N) < 100, 0.01, 1))
    assert model.kinds_ == KINDS
    assert_allclose(model.explain(ROWS).values, whole.explain(ROWS).values, rtol=1e-7, atol=1e-9)


def test_only_cells_that_stay_odd_give_a_warning():
    rows = column(COLUMNS["size"][0])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        by_batches(MixedNB(), rows, None)
    rows = column(COLUMNS["score"][0])
    with pytest.warns(UserWarning, match="3, of which the first is 'unknown'"):
        MixedNB().partial_fit(rows[:5], Y[:5]).partial_fit(rows[5:], Y[5:])


def test_a_rows_answer_does_not_depend_on_the_other_rows():
    model = MixedNB().fit(column(RNG.normal(3000 + 2000 * Y, 500).tolist()), Y)
    assert_allclose(model.predict_proba(column(["5.000", "3.100,50"]))[:1], model.predict_proba(column(["5.000"])))
