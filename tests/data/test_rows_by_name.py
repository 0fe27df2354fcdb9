"""Rows as services hold them: columns by name, lists of dicts, and dicts of words."""

import csv
import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import ESTIMATORS, sample_for_all

import cgnb

pd = pytest.importorskip("pandas")

RNG = np.random.default_rng(0)
Y = np.arange(120) % 2
FRAME = pd.DataFrame({"size": RNG.normal(Y), "Plan": np.where(RNG.random(120) < 0.2 + 0.6 * Y, "paid", "trial")})
MODEL = cgnb.MixedNB().fit(FRAME, Y)
COUNTERS = [cgnb.MultinomialNB, cgnb.BernoulliNB, cgnb.ComplementNB, lambda: cgnb.ComplementNB(norm=True)]
BAGS = [{f"w{n}": int(RNG.integers(1, 4)) for n in RNG.integers(0, 4 + 3 * i, 5)} for i in range(120)]


@pytest.mark.parametrize("make", [cgnb.MixedNB, cgnb.WeightedNB])
def test_labels_and_weights_are_found_despite_case_and_spaces(make):
    weights = 1 + np.arange(120) % 3
    expected = make().fit(FRAME, Y, weights)
    frame = FRAME.assign(**{" Label": Y, "WEIGHT ": weights})
    for X in frame, frame.to_dict("records"):
        model = make().fit(X, "label", "weight")
        assert list(model.kinds_) == ["size", "Plan"]
        assert_allclose(model.predict_proba(X), expected.predict_proba(FRAME))
        assert model.score(frame.rename(columns=str.upper), "label") == expected.score(FRAME, Y)
        assert model.forget(X[:10], "label").class_count_.sum() == weights[10:].sum()
    with pytest.raises(ValueError, match="names no column"):  # a feature is never taken for the labels
        expected.score(FRAME, "plan")


@pytest.mark.parametrize("make", [cgnb.MixedNB, cgnb.WeightedNB])
def test_columns_are_found_by_name(make):
    pa, model = pytest.importorskip("pyarrow"), make().fit(FRAME, Y)
    expected = model.predict_proba(FRAME)
    other = FRAME.assign(tags=[[1]] * 120).iloc[:, ::-1].rename(columns={"size": "\ufeffSIZE ", "Plan": " plan"})
    records = other.to_dict("records")
    for X in (
        other,
        pa.table(other),
        pa.table(other).to_reader(50),
        records,
        iter(records),
        iter([other[:9], FRAME[9:]]),
    ):
        assert_allclose(model.predict_proba(X), expected)
    for x in records[0], other.iloc[0], next(FRAME.iloc[:, ::-1].itertuples()):
        assert_allclose(list(model.predict_proba_one(x).values()), expected[0])
    assert_allclose(model.explain(records[:3]).values, model.explain(FRAME[:3]).values)
    expected = make().fit(FRAME, Y).partial_fit(FRAME, Y).forget(FRAME[:9], Y[:9]).predict_proba(FRAME)
    assert_allclose(model.partial_fit(other, Y).forget(records[:9], Y[:9]).predict_proba(FRAME), expected)


def test_an_exact_name_comes_before_a_loose_one():
    model = cgnb.MixedNB().fit(FRAME.assign(SIZE=-2 * FRAME["size"] + Y), Y)
    assert model.predict_one({"SIZE": -9, "size": None}) != model.predict_one({"SIZE": None, "size": -9})
    with pytest.raises(ValueError, match="Cannot tell whether 'Size'"):
        model.predict_one({"Size": 1})


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (FRAME[["size"]], "missing:\n- Plan"),
        (FRAME.set_axis(["SIZE", "plam"], axis=1), "unseen at fit time:\n- plam\n.*missing:\n- Plan\n$"),
        (FRAME[["size", "Plan", "size"]], "more than one column called 'size'"),
        ([{"size": 1}, {"size": 1, "plam": "paid"}], "row 1: Unknown feature 'plam', in a row that lacks 'Plan'"),
        ([{"size": 1}, [1, "paid"]], "row 1 is"),
    ],
)
def test_what_may_be_a_slip_is_refused(X, message):
    with pytest.raises(ValueError, match=message):
        MODEL.predict(X)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_list_of_dicts_is_a_table(name):
    X, y = sample_for_all()
    frame = pd.DataFrame(X, columns=list("uvwxyz")).assign(label=y, weight=1 + np.arange(len(y)) % 2)
    records = frame.to_dict("records")
    ours, theirs = (ESTIMATORS[name]().fit(each, "label", "weight") for each in (records, frame))
    assert_allclose(ours.predict_proba(records), theirs.predict_proba(frame), atol=1e-9)


def test_an_absent_key_is_a_missing_value_and_a_dict_reader_a_stream():
    records = [{key: cell for key, cell in row.items() if RNG.random() < 0.7} for row in FRAME.to_dict("records")]
    frame = pd.DataFrame(records)
    assert_allclose(
        cgnb.MixedNB().fit(records, Y).predict_proba(records), cgnb.MixedNB().fit(frame, Y).predict_proba(frame)
    )
    rows = csv.DictReader(io.StringIO(FRAME.assign(y=Y).to_csv(index=False)))
    assert_allclose(
        cgnb.MixedNB(kinds={"size": "gaussian"}).fit(rows, "y").predict_proba(FRAME), MODEL.predict_proba(FRAME)
    )


@pytest.mark.parametrize("make", [cgnb.WeightedNB, cgnb.GaussianNBCV])
@pytest.mark.parametrize("groups", [np.arange(120) % 7, np.array(list("abcde") * 24)])
def test_groups_may_name_a_column(make, groups):
    cv, X = pytest.importorskip("sklearn.model_selection").GroupKFold(3), FRAME[["size"]]
    named = make(cv=cv).fit(X.assign(shop=groups), Y, groups="shop")
    assert_allclose(named.predict_proba(X.assign(shop=0)), make(cv=cv).fit(X, Y, groups=groups).predict_proba(X))


def on_a_matrix(make, bags, y, queries):
    """The oracle's probabilities."""
    frame = pd.DataFrame(bags).fillna(0)
    return make().fit(frame, y).predict_proba(pd.DataFrame(queries).reindex(columns=frame.columns).fillna(0))


@pytest.mark.parametrize("make", COUNTERS)
def test_new_words_are_learned_and_unknown_ones_skipped(make):
    by_row, queries = make(), BAGS[90:]
    for i in range(90):
        by_row.learn_one(BAGS[i], Y[i])
        if i % 20 == 9:
            assert_allclose(
                [list(by_row.predict_proba_one(x).values()) for x in queries],
                on_a_matrix(make, BAGS[: i + 1], Y[: i + 1], queries),
            )
    halves = [make().fit(BAGS[part], Y[part]) for part in (slice(40), slice(40, 90))]
    in_parts = make().partial_fit(BAGS[:1], Y[:1]).partial_fit(BAGS[1:90], Y[1:90])
    streamed = make().fit(iter([BAGS[:7], BAGS[7:90]]), Y[:90])
    for model in by_row, make().fit(BAGS[:90], Y[:90]), halves[0].merge(halves[1]), in_parts, streamed:
        assert_allclose(model.predict_proba(queries), on_a_matrix(make, BAGS[:90], Y[:90], queries))
        assert_array_equal(model.feature_names_in_, pd.DataFrame(BAGS[:90]).columns)
        assert model.score(queries, Y[90:]) == np.mean(model.predict(queries) == Y[90:])


@pytest.mark.parametrize("make", COUNTERS)
def test_a_forgotten_row_leaves_no_word(make):
    model, secret = pickle.loads(pickle.dumps(make().fit(BAGS, Y))), {"hunter2": 1, "w0": 2}
    expected = model.predict_proba([secret])[0]
    assert_allclose(list(model.learn_one(secret, 1).forget_one(secret, 1).predict_proba_one(secret).values()), expected)
    assert b"hunter2" not in pickle.dumps(model)
    assert b"hunter2" not in pickle.dumps(
        model.partial_fit([secret], [0]).forget([secret], [0]).learn_one(secret, 0, 0)
    )
    for call in model.forget_one, lambda x, y: model.learn_one(x | {"w1": np.nan}, y):
        with pytest.raises(ValueError, match="cannot have been learned|NaN"):
            call(secret, 1)
    assert b"hunter2" not in pickle.dumps(model)


@pytest.mark.parametrize("make", COUNTERS)
def test_a_window_of_words_slides_in_place(make):
    model, states = make().fit(BAGS[:20], Y[:20]), []
    for i in range(20, 120):
        model.learn_one(BAGS[i], Y[i]).forget_one(BAGS[i - 20], Y[i - 20])
        states.append(model._state)
        if i % 25 == 19:
            ours = [list(model.predict_proba_one(x).values()) for x in BAGS[::5]]
            assert_allclose(ours, on_a_matrix(make, BAGS[i - 19 : i + 1], Y[i - 19 : i + 1], BAGS[::5]))
    assert len(set(states)) < 5
    assert set(model.feature_names_in_) == set().union(*BAGS[100:])
    row = np.arange(model.n_features_in_) % 2
    model.learn_one(BAGS[119], 0)
    assert model.predict_proba_one(row) == pytest.approx(
        model.predict_proba_one(dict(zip(model.feature_names_in_, row, strict=True)))
    )


def test_a_first_row_may_have_no_word():
    model = cgnb.MultinomialNB().learn_one({}, "ham").learn_one({"win": 2}, "spam")
    assert (model.feature_names_in_.tolist(), model.class_count_.tolist()) == (["win"], [1, 1])
