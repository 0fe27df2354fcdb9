"""MixedNB."""

import io
import math
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import softmax

import cgnb
from cgnb import MixedNB

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("error::UserWarning")
N = 200
RNG = np.random.default_rng(0)
Y = np.arange(N) % 2
FULL = pd.DataFrame(
    {
        "size": RNG.normal(Y, 1),
        "price": RNG.lognormal(Y, 1),
        "visits": RNG.poisson(2 + Y),
        "member": RNG.random(N) < 0.3 + 0.4 * Y,
        "town": np.array(["Oslo", "Lima", "Pune", "Kobe"])[RNG.integers(0, 3, N) + Y],
    }
)
FRAME = FULL.astype({"member": object}).mask(RNG.random(FULL.shape) < 0.15)
KINDS = {"price": "lognormal", "visits": "poisson"}
DEFAULTS = {"size": "gaussian", "price": "gaussian", "visits": "gaussian", "member": "bernoulli", "town": "categorical"}


def by_hand(row, k):
    seen = {name: column.dropna() for name, column in FRAME[k == Y].items()}

    def normal(x, values):
        return -((x - values.mean()) ** 2 / values.var() + math.log(2 * math.pi * values.var())) / 2

    rate = (seen["visits"].sum() + FRAME["visits"].mean()) / (len(seen["visits"]) + 1)
    terms = {
        "size": lambda x: normal(x, seen["size"]),
        "price": lambda x: normal(math.log(x), np.log(seen["price"])) - math.log(x),
        "visits": lambda x: x * math.log(rate) - rate - math.log(math.factorial(int(x))),
        "member": lambda x: math.log(((seen["member"] == x).sum() + 1) / (len(seen["member"]) + 2)),
        "town": lambda x: math.log(((seen["town"] == x).sum() + 1) / (len(seen["town"]) + 4)),
    }
    return math.log(0.5) + sum(terms[name](x) for name, x in row.dropna().items())


def test_each_kind_by_hand():
    model = MixedNB(kinds=KINDS, alpha=1, var_smoothing=0, ddof=1).fit(FRAME, Y)
    joint = np.array([[by_hand(row, k) for k in (0, 1)] for _, row in FRAME[:30].iterrows()])
    assert model.kinds_ == {**DEFAULTS, **KINDS}
    assert_allclose(model.predict_joint_log_proba(FRAME[:30]), joint)
    assert_allclose(model.predict_proba(FRAME[:30]), softmax(joint))
    for i in range(10):
        for row in FRAME.iloc[i], FRAME.iloc[i].dropna().to_dict(), FRAME.iloc[i].tolist():
            assert model.predict_proba_one(row)[1] == pytest.approx(softmax(joint)[i, 1])


def test_it_composes_the_other_models():
    X = FULL[["size", "price"]]
    for kinds, other in ({}, cgnb.GaussianNB(smoothing="feature")), (dict.fromkeys(X, "kernel"), cgnb.KernelNB()):
        assert_allclose(MixedNB(kinds=kinds).fit(X, Y).predict_proba(X), other.fit(X, Y).predict_proba(X), atol=1e-14)


def holders():
    yield pd.read_csv(io.StringIO(FRAME.to_csv(index=False)))
    yield FRAME.convert_dtypes()
    yield FRAME.astype(object)
    yield FRAME.astype({"town": pd.CategoricalDtype(["Rome", "Pune", "Oslo", "Lima", "Kobe"])})
    yield FRAME.to_numpy()
    yield FRAME.to_numpy().tolist()
    cells = {name: [None if pd.isna(x) else x for x in column] for name, column in FRAME.items()}
    pl = pytest.importorskip("polars")
    yield pl.DataFrame(cells)
    yield pl.DataFrame(cells).cast({"town": pl.Categorical, "visits": pl.Int32})


def test_however_the_table_is_held():
    expected = MixedNB().fit(FRAME, Y).predict_proba(FRAME)
    for table in holders():
        model = MixedNB().fit(table, Y)
        assert list(model.kinds_.values()) == list(DEFAULTS.values())
        assert_allclose(model.predict_proba(table), expected, atol=1e-13)


def test_an_unseen_category_is_skipped():
    model = MixedNB().fit(FRAME, Y)
    assert_array_equal(model.predict_proba(FRAME.assign(town="Rome")), model.predict_proba(FRAME.assign(town=np.nan)))


def test_numbers_and_intervals_as_categories(tmp_path):
    X = pd.DataFrame({"code": FULL["visits"].astype("category"), "band": pd.cut(FULL["size"], 3)})
    MixedNB(alpha=1).fit(X, Y).save(tmp_path / "model")
    model, codes = cgnb.load(tmp_path / "model"), X.apply(lambda column: column.cat.codes)
    expected = cgnb.CategoricalNB().fit(codes, Y).predict_proba(codes)
    assert_allclose(model.predict_proba(X.astype({"code": float})), expected)
    assert_allclose(model.predict_proba(X.astype({"code": str})), expected)
    assert_allclose(model.predict_proba(X.assign(code="0" + X["code"].astype(str))), expected)


def test_in_a_stream_the_first_observed_value_fixes_the_kind():
    blank = FRAME[:4].assign(member=np.nan, town=np.nan)
    model = MixedNB().partial_fit(blank, Y[:4])
    assert model.kinds_["town"] is None
    model.partial_fit(FRAME[4:100], Y[4:100]).partial_fit(FRAME[100:].astype({"member": float}), Y[100:])
    assert model.kinds_ == DEFAULTS
    whole = MixedNB().fit(pd.concat([blank.astype(object), FRAME[4:]]), Y)
    assert_allclose(model.predict_proba(FRAME), whole.predict_proba(FRAME))
    with pytest.warns(UserWarning, match="200, of which the first is 'big' at row 0, column 0 \\('size'\\)"):
        model.partial_fit(FRAME.assign(size="big"), Y)
    with pytest.raises(ValueError, match="'size'.* is gaussian in some rows and categorical in others"):
        model.merge(MixedNB().fit(FRAME.assign(size="big"), Y))


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("lognormal", 0),
        ("boxcox", -1),
        ("poisson", 1.5),
        ("poisson", -1),
        ("bernoulli", 2),
        ("kernel", "many"),
        ("gaussian", np.inf),
    ],
)
def test_a_value_outside_the_domain_is_named(kind, value):
    model = MixedNB(kinds={"x": kind}).fit(pd.DataFrame({"x": [1, 1, 1]}), [0, 1, 1])
    for call in model.predict, lambda X: model.fit(X, [0, 1, 1]):
        with pytest.raises(ValueError, match=f"row 2, column 0 \\('x'\\), but a {kind} column"):
            call(pd.DataFrame({"x": [1, 1, value]}))


@pytest.mark.parametrize("kinds", [{"nope": "gaussian"}, {9: "gaussian"}, {"size": "normal"}, ["gaussian"]])
def test_bad_kinds(kinds):
    with pytest.raises(ValueError, match="kind"):
        MixedNB(kinds=kinds).fit(FRAME, Y)


def test_box_cox_is_scipys_for_one_class_and_a_density():
    stats = pytest.importorskip("scipy.stats")
    x = RNG.normal(10, 1.5, (N, 1)) ** 3
    model = MixedNB(kinds={0: "boxcox"}).fit(x, Y * 0)
    assert model.lambdas_[0] == pytest.approx(stats.boxcox(x[:, 0])[1], abs=1e-5)
    assert np.exp(model.predict_joint_log_proba(np.arange(1.0, 20_000)[:, None])).sum() == pytest.approx(1, abs=1e-4)


def test_without_smoothing_an_impossible_row_gets_the_prior():
    model = MixedNB(alpha=0).fit([["a", "x", 0], ["a", "x", 1], ["a", "x", 2], ["b", "y", 9]], [0, 0, 0, 1])
    assert_allclose(model.predict_proba([["a", "y", 9], ["a", "x", 9]]), [[0.75, 0.25], [1, 0]])


def test_a_far_value_does_not_absorb_the_other_columns():
    X = pd.DataFrame({"same": np.repeat(np.arange(N // 2), 2), "town": FULL["town"]})
    expected = MixedNB().fit(X[["town"]], Y).predict_proba(X[["town"]])
    for kind in "gaussian", "kernel":
        assert_allclose(MixedNB(kinds={"same": kind}).fit(X, Y).predict_proba(X.assign(same=1e50)), expected)


@pytest.mark.parametrize("others", [[], ["8"], [FRAME["town"].dropna().iloc[0]], [None]])
def test_whether_a_number_among_words_is_refused_does_not_depend_on_the_other_rows(others):
    model = MixedNB().fit(FRAME[["town"]].to_numpy(), Y)
    rows = [[cell] for cell in others]
    with warnings.catch_warnings(action="ignore"):
        assert_array_equal(model.predict_proba([*rows, ["1984"]])[-1], model.predict_proba([[None]])[0])
    with pytest.raises(ValueError, match=f"7 at row {len(rows)}.*encoded in another way"):
        model.predict([*rows, [7]])
