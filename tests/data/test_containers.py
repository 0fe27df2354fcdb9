"""The same data gives the same model in any container, chunking and order of rows, and from a stream."""

import io
import pickle
import subprocess
import sys
import tracemalloc
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_as_one_fit

import cgnb
from cgnb import GaussianNB, MixedNB
from cgnb._data.input import read_table

pd, pl, pa, duckdb = map(pytest.importorskip, ["pandas", "polars", "pyarrow", "duckdb"])
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

N = 120
RNG = np.random.default_rng(0)
Y = np.arange(N) % 3


def with_missing(cells):
    return [None if RNG.random() < 0.15 else cell for cell in cells]


def picks(*categories):
    return with_missing(categories[i] for i in np.minimum(RNG.integers(len(categories), size=N), Y + 1))


MIXED = pa.table(
    {
        "size": with_missing(RNG.normal(Y).tolist()),
        "visits": pa.array(with_missing(RNG.poisson(2 + Y).tolist()), pa.int16()),
        "member": picks(True, False),
        "town": picks("Oslo", "", "São Paulo", "Llanfairpwllgwyngyllgogerychwyrndrobwll"),
        "zone": pa.array(picks(7, 1, 3)).dictionary_encode(),
        "id": picks(2**60, 2**60 + 1),
        "rate": pa.array(picks(Decimal("1.5"), Decimal("2"), Decimal("0.1")), pa.decimal128(6, 2)),
        "dose": pa.array(picks(0.1, 0.2, 3.0), pa.float32()),
        "label": np.array(["a", "b", "c"])[Y],
        "weight": RNG.integers(0, 3, N),
    }
)
KINDS = {"visits": "poisson", "zone": "categorical", "id": "categorical", "rate": "categorical", "dose": "categorical"}
COUNTS = pa.table(
    {**{f"x{j}": RNG.poisson(1 + (j == Y)) for j in range(3)}, **{name: MIXED[name] for name in ("label", "weight")}}
)


def nullable(table):
    types = {pa.int64(): "Int64", pa.int16(): "Int16", pa.bool_(): "boolean", pa.string(): "string[python]"}
    return table.to_pandas(types_mapper={kind: pd.api.types.pandas_dtype(name) for kind, name in types.items()}.get)


def chunked(table):
    return pa.concat_tables([table[:1], table[1:1], table[1:70], table[70:]])


CONTAINERS = {
    "arrow": lambda table: table,
    "chunks": chunked,
    "reader": lambda table: chunked(table).to_reader(),
    "batches": lambda table: iter(chunked(table).to_batches()),
    "polars": lambda table: pl.from_arrow(chunked(table), rechunk=False),
    "duckdb": duckdb.from_arrow,
    "arrow-backed": lambda table: chunked(table).to_pandas(types_mapper=pd.ArrowDtype),
    "nullable": nullable,
    "objects": lambda table: pd.DataFrame(table.to_pydict(), dtype=object),
    "frames of each kind": lambda table: iter([nullable(table[:50]), pl.from_arrow(table[50:90]), table[90:]]),
}
each_container = pytest.mark.parametrize("hold", CONTAINERS.values(), ids=CONTAINERS)


def features(table):
    return table.drop_columns(["label", "weight"])


@each_container
def test_a_mixed_table_gives_one_model(hold):
    rows = [list(row.values()) for row in features(MIXED).to_pylist()]
    kinds = {MIXED.column_names.index(name): kind for name, kind in KINDS.items()}
    clean = MixedNB(kinds=kinds).fit(rows, MIXED["label"].to_pylist(), MIXED["weight"].to_pylist())
    expected = clean.predict_proba(rows)
    for table in MIXED, MIXED.take(RNG.permutation(N)):
        model = MixedNB(kinds=KINDS, unseen="raise").fit(hold(table), "label", "weight")
        assert list(model.kinds_.values()) == list(clean.kinds_.values())
        assert list(model.categories_.values()) == list(clean.categories_.values())
        for other in hold, CONTAINERS["objects"]:
            assert_allclose(model.predict_proba(other(MIXED)), expected, atol=1e-12)
    for row, proba in zip(MIXED.to_pylist()[:20], expected, strict=False):
        for x in row, {name: cell for name, cell in row.items() if cell is not None}:
            assert_allclose(list(model.predict_proba_one(x).values()), proba, atol=1e-12)


ESTIMATORS = [name for name in cgnb.__all__ if name.endswith(("NB", "CV", "Analysis"))]


@each_container
@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_takes_every_container(name, hold):
    X, y, weights = pd.DataFrame(features(COUNTS).to_pydict()), COUNTS["label"].to_pylist(), COUNTS["weight"].to_numpy()
    clean, model = getattr(cgnb, name)().fit(X, y, weights), getattr(cgnb, name)().fit(hold(COUNTS), "label", "weight")
    assert_as_one_fit(model, clean, X)
    assert_allclose(model.predict_proba(hold(COUNTS)), model.predict_proba(X), atol=1e-9)
    assert model.score(hold(COUNTS), "label", "weight") == pytest.approx(model.score(X, y, weights))


@each_container
def test_every_method_ignores_the_named_columns(hold):
    X = features(COUNTS)
    for model, methods in [
        (GaussianNB(), ["predict", "predict_log_proba", "predict_joint_log_proba", "score_samples"]),
        (cgnb.LinearDiscriminantAnalysis(), ["decision_function", "transform"]),
    ]:
        model = pickle.loads(pickle.dumps(model.partial_fit(hold(COUNTS), "label", sample_weight="weight")))
        for method in methods:
            got, expected = getattr(model, method)(hold(COUNTS)), getattr(model, method)(X)
            assert_array_equal(got, expected) if method == "predict" else assert_allclose(got, expected, atol=1e-12)
    model = GaussianNB().fit(X, Y).fit(hold(COUNTS), "label", "weight")
    assert_allclose(model.explain(hold(COUNTS)).values, model.explain(X).values)
    assert (
        model.predict_one(COUNTS.to_pandas().iloc[0]) == model.predict_one(COUNTS.to_pylist()[0]) == model.predict(X)[0]
    )


@each_container
def test_labels_and_weights_beside_the_table(hold):
    expected = GaussianNB().fit(COUNTS, "label", "weight").theta_
    for vector in lambda column: column, pl.from_arrow, lambda column: pd.Series(pd.arrays.ArrowExtensionArray(column)):
        y, weights = (vector(chunked(COUNTS)[name]) for name in ("label", "weight"))
        assert_allclose(GaussianNB().fit(hold(features(COUNTS)), y, weights).theta_, expected)
    for y in Y[:-1], np.append(Y, 0):
        with pytest.raises(ValueError, match="Inconsistent numbers"):
            GaussianNB().fit(hold(features(COUNTS)), y)


def test_a_stream_can_be_forgotten():
    model = MixedNB(kinds=KINDS).fit(MIXED, "label", "weight").forget(MIXED[80:].to_reader(7), "label", "weight")
    expected = MixedNB(kinds=KINDS).fit(MIXED[:80], "label", "weight")
    assert_allclose(model.predict_proba(MIXED), expected.predict_proba(MIXED))


def test_dask_takes_the_names_too():
    frame = pytest.importorskip("dask.dataframe").from_pandas(COUNTS.to_pandas(), npartitions=2)
    import cgnb.dask

    model = cgnb.dask.fit(GaussianNB(), frame, "label", "weight")
    expected = GaussianNB().fit(COUNTS, "label", "weight").predict(COUNTS)
    assert cgnb.dask.predict(model, frame).compute().tolist() == expected.tolist()


def test_a_name_must_be_one_column():
    with pytest.raises(ValueError, match="y='class' names no column of X.*'x0'"):
        GaussianNB().fit(COUNTS, "class")
    with pytest.raises(ValueError, match="the nearest is ' label'"):
        GaussianNB().fit(COUNTS.rename_columns({"label": " label"}), "label")
    with pytest.raises(ValueError, match="more than one column called 'label'"):
        GaussianNB().fit(COUNTS.append_column("label", COUNTS["x0"]), "label")
    frame = COUNTS.to_pandas()
    GaussianNB().fit(frame, "label")
    assert frame.columns.tolist() == COUNTS.column_names


# Categories


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        *[(10, other, True) for other in ("10", 10.0, Decimal("10.00"), np.uint8(10))],
        *[(0.2, other, True) for other in ("0.2", np.float32(0.2), float(np.float32(0.2)), Decimal("0.20"))],
        (7, 7.000000000000001, False),
        (True, 1, True),
        (0.0, -0.0, True),
        (2**70, str(2**70), True),
        (2**60, 2**60 + 1, False),
        (1048576.125, 1048576.1, False),
        (Decimal("0.1000000000000000000010"), Decimal("0.100000000000000000001"), True),
    ],
    ids=repr,
)
def test_a_category_is_its_value(one, other, same):
    def model():
        return MixedNB(kinds={0: "categorical"})

    for first, second in (one, other), (other, one):
        together = model().fit([[first], [second]], [0, 1])
        streamed = model().partial_fit([[first]], [0]).partial_fit([[second]], [1])
        for each in together, streamed, pickle.loads(pickle.dumps(streamed)):
            assert len(each.categories_[0]) == (1 if same else 2)
            assert (
                not same
                or isinstance(first, Decimal)
                or isinstance(each.categories_[0][0], str) == isinstance(first, str)
            )
        trained = model().fit([[first], ["word"], [-1]], [0, 1, 1])
        assert trained.predict([[second]])[0] == trained.predict_one([second]) == (0 if same else 1)


def stored(categories):
    """A model as format 1 kept it, in which category i was seen in class i."""
    params = {"kinds": [[0, "categorical"]], "alpha": 1.0}
    specs = [{"kind": "categorical", "levels": categories, "exponent": 0.0, "log_centre": 0.0}]
    header = {"format": 1, "estimator": "MixedNB", "settings": params, "specs": specs, "n_features": 1, "closed": True}
    arrays = {f"{part}.weight": np.ones(3) for part in ("moments", "categories", "histograms")}
    arrays |= {"classes": np.arange(3), "categories.category_counts": np.eye(3), "categories.sizes": np.array([3.0])}
    arrays |= {"histograms.bin_counts": np.zeros((3, 0)), "histograms.edges": np.zeros(0)}
    arrays |= {"histograms.sizes": np.zeros(1), "histograms.widths": np.zeros(1)}
    state = {"kinds": {0: "categorical"}, "alpha": 1.0, "_model": {"header": header, "arrays": arrays}}
    model = MixedNB()
    model.__setstate__(state)
    return model


def test_stored_categories_still_match():
    doses, rates = np.float32([[0.1], [0.2], [0.3]]), [[Decimal(text)] for text in ("1.50", "2.00", "2.50")]
    for X, categories in (doses, doses.ravel().tolist()), (rates, [str(rate) for (rate,) in rates]):
        model = stored(categories)
        assert model.predict(X).tolist() == [model.predict_one(x) for x in X] == [0, 1, 2]
        assert model.partial_fit(X, [0, 1, 2]).categories_[0] == tuple(categories)
    twins = stored([10, "10", "XL"])
    assert twins.categories_[0] == (10, "XL")
    assert_allclose(twins.predict_proba([["10"]]), [[0.4, 0.4, 0.2]])


def test_csv_chunks_equal_the_whole_file():
    text = "size,paid,label\n" + "10,1.5,a\n12,7,b\n" * 3 + "10, ,a\nXL,9.25,b\n12,,b\n007,2,a\n"
    kinds = {"size": "categorical", "paid": "gaussian"}
    whole = pd.read_csv(io.StringIO(text))
    clean = whole.assign(paid=pd.to_numeric(whole["paid"], errors="coerce"))
    expected = MixedNB(kinds=kinds).fit(clean, "label").predict_proba(clean)
    for size in 1, 3, 4, 10:
        model = MixedNB(kinds=kinds).fit(pd.read_csv(io.StringIO(text), chunksize=size), "label")
        assert_allclose(model.predict_proba(pd.read_csv(io.StringIO(text), chunksize=size)), expected)
    assert_allclose([model.predict_proba_one(row)["a"] for row in whole.to_dict("records")], expected[:, 0])


@each_container
@pytest.mark.parametrize("text", ["none", "inf", "1,5", "1_000"])
def test_other_text_among_declared_numbers_is_named(hold, text):
    table = pa.table({"paid": ["1.5", " "] * 50 + [text, "2"] * 10})
    with pytest.raises(ValueError, match=f"'{text}' at row 100, column 0 \\('paid'\\)"):
        MixedNB(kinds={"paid": "gaussian"}).fit(hold(table), Y)


def test_the_order_of_rows_does_not_choose_a_kind():
    for cells, kind in (
        ([True, 2.5], "gaussian"),
        ([None, True], "bernoulli"),
        ([np.nan, 4, "a", "b", "a"], "categorical"),
    ):
        for shift in range(len(cells)):
            assert MixedNB().fit([[cell] for cell in cells[shift:] + cells[:shift]], Y[: len(cells)]).kinds_[0] == kind


def test_in_a_stream_a_later_conflict_points_to_kinds():
    with pytest.warns(UserWarning, match="'XL' at row 5002.*kinds"):
        MixedNB().fit(iter([[[None]], [[10], [12]] * 2500, [[10], ["XL"]]]), np.arange(5003) % 2)


@pytest.mark.parametrize(
    "kind", ["gaussian", "lognormal", "boxcox", "gamma", "kernel", "poisson", "bernoulli", "categorical"]
)
def test_a_class_that_never_saw_a_column_gains_nothing_from_it(kind):
    seen = [0] * 95 + [1] * 5 if kind == "bernoulli" else [1] * 60 + [2] * 35 + [7] * 5
    model = MixedNB(kinds={0: kind}).fit([[x] for x in seen + [None] * 100], [0] * 100 + [1] * 100)
    assert_allclose(model.predict_proba([[x] for x in set(seen)]), 0.5, atol=0.02)


def test_an_unseen_category_can_be_refused(tmp_path):
    MixedNB(unseen="raise").fit(pa.table({"town": ["Oslo", "Lima", "Lima"]}), [0, 1, 1]).save(tmp_path / "model")
    model = cgnb.load(tmp_path / "model")
    assert model.predict(pa.table({"town": ["Oslo", None]})).tolist() == [0, 1]
    for call in model.predict, model.explain, lambda table: model.predict_one(table.to_pylist()[-1]):
        with pytest.raises(ValueError, match="unseen category 'Rome' at row ., column 0 \\('town'\\)"):
            call(pa.table({"town": ["Oslo", "Rome"]}))
    assert "Rome" in model.partial_fit(pa.table({"town": ["Rome"]}), [0]).categories_["town"]


def test_categories_that_appear_in_later_parts():
    rng = np.random.default_rng(1)
    codes = (rng.random((150_000, 8)) * np.arange(150_000)[:, None] // [1, *[20_000] * 7]).astype(int)
    y, table = codes[:, 1] % 2, pa.table({str(j): pa.array(codes[:, j]).cast(pa.string()) for j in range(8)})
    codes[:, 0] = np.unique(codes[:, 0], return_inverse=True)[1]
    model = MixedNB(kinds=dict.fromkeys(table.column_names, "categorical"), alpha=1).fit(table, y)
    assert_allclose(model.predict_proba(table), cgnb.CategoricalNB().fit(codes, y).predict_proba(codes))


# Streams


def events(n_batches, n_rows=40_000):
    rng = np.random.default_rng(0)
    towns = pa.array(["Oslo", "Lima", "Pune"])
    for _ in range(n_batches):
        y = rng.integers(2, size=n_rows)
        yield pa.record_batch({"x": rng.normal(y), "town": towns.take(y + rng.integers(2, size=n_rows)), "label": y})


def reader(batches):
    return pa.RecordBatchReader.from_batches(next(events(1, 1)).schema, batches)


def test_a_stream_that_fails_midway_leaves_the_model_as_it_was():
    def failing():
        yield from events(2)
        raise OSError("the disk is gone")

    model = MixedNB().fit(reader(events(1)), "label")
    before = pickle.dumps(model)
    for call in model.fit, model.partial_fit:
        with pytest.raises(OSError, match="the disk is gone"):
            call(reader(failing()), "label")
        with pytest.raises(ValueError, match="starts at row 40000.* missing value None at row 1"):
            call(iter([*events(1), pa.table({"x": [1, 2], "town": ["a", "b"], "label": [0, None]})]), "label")
    assert pickle.dumps(model) == before


def test_a_stream_is_read_once_and_must_keep_its_columns():
    stream = reader(events(1))
    model = MixedNB().fit(stream, "label")
    with pytest.raises(ValueError, match="no rows.*read already"):
        model.predict(stream)
    with pytest.raises(ValueError, match="feature names should match"):
        GaussianNB().fit(iter([COUNTS, COUNTS.drop_columns("x1")]), "label")


@each_container
def test_what_cannot_stream_collects_the_rows(hold):
    table = COUNTS.set_column(0, "x0", pa.array(RNG.lognormal(Y)))
    fitted = [MixedNB(kinds={"x0": "boxcox"}).fit(X, "label").lambdas_["x0"] for X in (table, hold(table))]
    assert fitted[0] == pytest.approx(fitted[1])
    models = [
        cgnb.LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto").fit(X, "label") for X in (table, hold(table))
    ]
    assert_allclose(models[0].coef_, models[1].coef_)
    assert_allclose(*(cgnb.LinearDiscriminantAnalysis().fit_transform(X, "label") for X in (table, hold(table))))


def test_a_long_frame_is_cut_into_batches(monkeypatch):
    whole = MixedNB(kinds=KINDS).fit(MIXED, "label", "weight")
    monkeypatch.setattr("cgnb._data.streams.BATCH_ROWS", 32)
    for weights in "weight", MIXED["weight"].to_numpy():
        table = MIXED if isinstance(weights, str) else MIXED.drop_columns("weight")
        model = MixedNB(kinds=KINDS).fit(chunked(table), "label", weights)
        assert_allclose(model.predict_proba(table), whole.predict_proba(MIXED))


@pytest.mark.large
def test_memory_does_not_grow_with_a_stream():
    peaks = []
    for n_batches in 4, 40:
        tracemalloc.start()
        try:
            labels = MixedNB().fit(reader(events(n_batches)), "label").predict(reader(events(n_batches)))
            peaks.append(tracemalloc.get_traced_memory()[1] - labels.nbytes)
        finally:
            tracemalloc.stop()
    assert peaks[1] < peaks[0] + 2**20


# Other frames


def test_sparse_columns_stay_sparse():
    pytest.importorskip("scipy")
    X = RNG.poisson(0.2, (N, 300))
    frame = pd.DataFrame(X).add_prefix("x").astype(pd.SparseDtype(int, 0))
    assert read_table(frame, keep_sparse=True).sparse
    for make in cgnb.MultinomialNB, MixedNB:
        expected = make().fit(X, Y).predict_proba(X)
        assert_allclose(make().fit(frame.assign(label=Y), "label").predict_proba(frame), expected, atol=1e-9)


def test_what_is_lazy_says_what_to_call():
    dataset = pytest.importorskip("pyarrow.dataset").dataset(COUNTS)
    for X, advice in (
        (pl.from_arrow(COUNTS).lazy(), "collect"),
        (dataset, "to_reader"),
        (dataset.scanner(), "to_reader"),
    ):
        with pytest.raises(TypeError, match=advice):
            GaussianNB().fit(X, "label")
    with pytest.raises(TypeError, match="cgnb.dask"):
        GaussianNB().fit(pytest.importorskip("dask.dataframe").from_pandas(COUNTS.to_pandas()), "label")


def test_periods_and_polars_types():
    months = pd.DataFrame({"month": pd.period_range("2020", periods=3, freq="M")})
    assert MixedNB().fit(months, [0, 1, 1]).kinds_ == {"month": "date"}
    assert MixedNB().fit(pa.Table.from_pandas(months), [0, 1, 1]).kinds_["month"] == "date"
    for dtype in pl.Int128, pl.Object:
        X = pl.DataFrame({"a": pl.Series([-(2**100), 3], dtype=dtype)})
        assert GaussianNB().fit(X, [0, 1]).theta_.ravel().tolist() == [-(2.0**100), 3]


@pytest.mark.subprocess
def test_pyarrow_is_not_needed():
    code = """
import sys
sys.modules["pyarrow"] = None
import cgnb, pandas as pd, polars as pl
cells = {"town": ["Oslo", "Lima", None, "Lima"], "n": [1, 7, 2, None], "label": list("abab")}
for X in pd.DataFrame(cells).convert_dtypes(), pd.DataFrame(cells), pl.DataFrame(cells):
    assert cgnb.MixedNB().fit(X, "label").predict(X).tolist() == list("abab")
"""
    subprocess.run([sys.executable, "-c", code], check=True)
