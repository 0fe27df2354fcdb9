"""Tests that flat strings are one column of free text, in every call of the table models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cgnb
from cgnb import MixedNB, WeightedNB

RNG = np.random.default_rng(0)
Y = np.arange(120) % 2
# So few distinct texts would be categories in a table.
TEXTS = [" ".join(RNG.choice([["card", "lost", "my"], ["rate", "euro", "my"]][label], 2)) for label in Y]
QUERIES = ["my card was lost", None, "what is the euro rate", "12", "my"]
each_model = pytest.mark.parametrize("estimator", [MixedNB, WeightedNB])


def column(texts):
    return [[text] for text in texts]


CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "iterator": iter,
    "batches": lambda texts: iter([texts[:1], texts[1:2], texts[2:]]),
    "objects": lambda texts: np.array(texts, object),
    "unicode": lambda texts: np.array([text or "" for text in texts]),
    "pandas": lambda texts: pytest.importorskip("pandas").Series(texts, name="note"),
    "categorical": lambda texts: pytest.importorskip("pandas").Series(texts, dtype="category"),
    "polars": lambda texts: pytest.importorskip("polars").Series(texts),
    "arrow": lambda texts: pytest.importorskip("pyarrow").chunked_array([texts[:2], texts[2:]]),
}


@each_model
@pytest.mark.parametrize("container", CONTAINERS)
def test_flat_strings_are_a_column_of_text(estimator, container):
    wrap = CONTAINERS[container]
    expected = estimator(kinds={0: "text"}).fit(column(TEXTS), Y).predict_proba(column(QUERIES))
    model = estimator().fit(wrap(TEXTS), Y)
    assert list(model.kinds_.values()) == ["text"]
    for queries in QUERIES, wrap(QUERIES):
        assert_allclose(model.predict_proba(queries), expected, atol=1e-9)


@each_model
def test_every_call_takes_strings(estimator):
    model, table, text = estimator().fit(TEXTS, Y), column(QUERIES), QUERIES[0]
    for name in "predict", "predict_log_proba", "predict_joint_log_proba", "score_samples":
        assert_array_equal(getattr(model, name)(QUERIES), getattr(model, name)(table))
    assert_array_equal(model.explain(QUERIES).values, model.explain(table).values)
    assert_array_equal(model.explain(text).values, model.explain(table[:1]).values)
    assert_array_equal(model.predict_top(QUERIES, 2), model.predict_top(table, 2))
    assert model.score(TEXTS, Y) == model.score(column(TEXTS), Y) > 0.8
    assert cgnb.report(model, TEXTS, Y).metrics == cgnb.report(model, column(TEXTS), Y).metrics
    for name, *arguments in (
        ("predict_one",),
        ("predict_proba_one",),
        ("reasons_one",),
        ("predict_top_one", 2),
        ("decide_one", 1 - np.eye(2)),
    ):
        call = getattr(model, name)
        assert call(text, *arguments) == call(np.str_(text), *arguments) == call([text], *arguments)
    assert model.predict_proba_one(None) == model.predict_proba_one([None])
    with pytest.raises(TypeError, match="single string.*predict_one"):
        model.predict(text)


@each_model
@pytest.mark.parametrize("first", ["card", "", "12"])
def test_strings_are_learned_and_forgotten_one_by_one(estimator, first):
    model = estimator().learn_one(first, 0)
    for text, label in zip(TEXTS[:60], Y[:60].tolist(), strict=True):
        model.learn_one(text, label)
    model.partial_fit([*TEXTS[60:], "euro"], [*Y[60:], 0]).forget(["euro"], [0]).forget_one(first, 0)
    assert model.kinds_ == {0: "text"}
    assert model.predict(["my card was lost", "what is the euro rate"]).tolist() == [0, 1]
    if estimator is MixedNB:  # WeightedNB's weights depend on when they were last tuned.
        assert_allclose(model.predict_proba(QUERIES), MixedNB().fit(TEXTS, Y).predict_proba(QUERIES))


def test_a_stated_kind_holds_and_other_flat_input_is_refused():
    assert MixedNB(kinds={0: "categorical"}).fit(TEXTS, Y).kinds_ == {0: "categorical"}
    wide = MixedNB().fit([[text, "a"] for text in TEXTS], Y)
    with pytest.raises(ValueError, match="2-dimensional"):
        MixedNB().fit([1.0, 2.0], [0, 1])
    with pytest.raises(ValueError, match="2-dimensional"):
        wide.predict(["my card", "a"])
    with pytest.raises(ValueError, match="Expected one row"):
        wide.predict_one("ab")


def test_a_row_of_a_frame_is_not_taken_for_texts():
    frame = pytest.importorskip("pandas").DataFrame({"note": TEXTS, "label": Y.astype(str)})
    model = MixedNB(kinds={"note": "text"}).fit(frame, "label")
    assert_array_equal(model.predict(TEXTS), model.predict(frame))
    assert len(model.explain(frame.iloc[0]).values) == 1
    with pytest.raises(ValueError, match="2-dimensional"):
        model.predict(frame.iloc[0])


def test_a_dask_series_of_strings_is_a_column_of_text():
    frames, texts = pytest.importorskip("dask.dataframe"), pytest.importorskip("pandas").Series(TEXTS)
    import cgnb.dask

    lazy = frames.from_pandas(texts, npartitions=3)
    proba = cgnb.dask.predict_proba(cgnb.dask.fit(MixedNB(), lazy, Y), lazy).compute()
    assert_allclose(proba, MixedNB().fit(TEXTS, Y).predict_proba(TEXTS))
