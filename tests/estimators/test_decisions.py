"""Costs in every form, and reasons at the edges."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import blobs

import cgnb

X, Y = blobs(300, 4, 2)
MODEL = cgnb.GaussianNB().fit(X, np.array(["bad", "good"])[Y])
COSTS = {"approve": {"good": 0, "bad": 5}, "refuse": {"good": 1, "bad": 0}, "review": {"good": 0.4, "bad": 0.4}}
GOOD = MODEL.predict_proba(X)[:, 1]
EXPECTED = np.where(GOOD < 0.4, "refuse", np.where(GOOD < 0.92, "review", "approve"))


def test_a_dict_and_frames_agree():
    assert set(EXPECTED) == set(COSTS)
    assert_array_equal(MODEL.decide(X, COSTS), EXPECTED)
    frame = pytest.importorskip("pandas").DataFrame(COSTS)
    assert_array_equal(MODEL.decide(X, frame), EXPECTED)
    assert MODEL.decide_one(X[0], frame) == EXPECTED[0]
    in_order = {action: [float(cost["bad"]), cost["good"]] for action, cost in COSTS.items()}
    assert_array_equal(MODEL.decide(X, pytest.importorskip("polars").DataFrame(in_order)), EXPECTED)


def test_one_row_reads_costs_in_every_form():
    rng = np.random.default_rng(0)
    rows, costs = rng.normal(size=(60, 2)), rng.integers(1, 9, (4, 4)) * (1 - np.eye(4, dtype=int))
    model = cgnb.GaussianNB().fit(rows + np.arange(60)[:, None] % 4 / 2, np.arange(60) % 4)
    expected = (model.predict_proba(rows) @ costs).argmin(axis=1).tolist()
    assert expected != (model.predict_proba(rows) @ costs.T).argmin(axis=1).tolist()
    by_action = {action: {k: int(costs[k, action]) for k in (3, 1, 0, 2)} for action in range(4)}
    for form in costs, costs.astype(np.float32, "F"), costs.tolist(), list(costs), tuple(costs), by_action:
        assert [model.decide_one(row, form) for row in rows] == expected
    assert model.decide_one(rows[0], {"act": dict.fromkeys(range(4), 1), None: dict.fromkeys(range(4), 0)}) is None


def test_ties_go_to_the_first_however_the_sums_round():
    for seed in range(30):
        priors = np.random.default_rng(seed).dirichlet(np.ones(4))[[0, 1, 2, 3, 0]] * [1, 0.2, 0.2, 0.2, 1]
        model = cgnb.GaussianNB.from_parameters(np.zeros((5, 1)), np.ones((5, 1)), priors / priors.sum())
        costs = np.where(np.isin(np.arange(5), [0, 4]), 1 - np.eye(5), 9)
        assert model.decide([[0.0]], costs)[0] == model.decide_one([0.0], costs) == 0


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ([[0, 1, 2], [1, 0, 2]], "2 x 2; got 2 x 3"),
        ([[0, np.nan], [1, 0]], "nan at row 0, column 1"),
        ([0, 1], "2-dimensional"),
        ({}, "empty"),
        ({"go": [1, 2]}, "'go'.* must map each true class"),
        ({"go": {"good": 1}}, "'go' for the true class 'bad'"),
        ({"go": {"good": 1, "bad": 2, "ugly": 3}}, "'ugly', which is not one of the classes"),
        ({"go": {"good": "1", "bad": 2}}, "'go' in class 'good' must be a finite number"),
        ({"go": {"good": 1, "bad": np.inf}}, "'go' in class 'bad' must be a finite number"),
    ],
)
def test_bad_costs_are_named(costs, message):
    for call in lambda: MODEL.decide(X, costs), lambda: MODEL.decide_one(X[0], costs):
        with pytest.raises(ValueError, match=message):
            call()


def test_reasons_keep_the_callers_values():
    rows = [["red", 1.0], ["red", 2.0], ["red", 1.5], ["blue", 5.0], ["blue", 7.0]]
    model = cgnb.MixedNB(alpha=1).fit(rows, [0, 0, 0, 1, 1])
    assert model.reasons_one({0: "red"}) == [("x0", "red", pytest.approx(np.log(0.8 / 0.25))), ("x1", None, 0)]
    assert model.reasons_one(["red", 1.0], top=0) == []
    for top in -1, 1.5:
        with pytest.raises(ValueError, match="top"):
            model.reasons_one(["red", 1.0], top)
    with pytest.raises(ValueError, match="infinity at row 0, column 1"):
        model.reasons_one(["red", np.inf])


def test_reasons_of_impossible_values_one_class_and_many_features():
    model = cgnb.MultinomialNB(alpha=0).fit([[1, 0], [0, 1]], [0, 1])
    assert model.reasons_one([2, 0]) == [("x0", 2, np.inf), ("x1", 0, 0)]
    assert model.reasons_one([2, 1]) == [("x0", 2, 0), ("x1", 1, 0)]  # it gets the prior
    assert {vote for _, _, vote in cgnb.GaussianNB().fit(X, Y * 0).reasons_one(X[0])} == {0}
    rows, y = blobs(50, 700, 2)
    wide = cgnb.GaussianNB().fit(rows, y)
    reasons = wide.reasons_one(rows[0], top=10**30)
    assert reasons[:5] == wide.reasons_one(rows[0], top=5)
    assert sum(vote for _, _, vote in reasons) == pytest.approx(np.ptp(wide.predict_log_proba(rows[:1])))


def test_costs_by_row_come_in_any_column():
    amounts = np.random.default_rng(0).lognormal(size=len(X))
    expected = np.where(amounts * (1 - GOOD) <= GOOD, "approve", "refuse")
    shuffled = pytest.importorskip("pandas").Series(amounts, np.arange(len(X))[::-1])
    for column in amounts, amounts.tolist(), shuffled, pytest.importorskip("polars").Series(amounts):
        costs = {"approve": {"good": 0, "bad": column}, "refuse": {"good": 1, "bad": 0}}
        assert_array_equal(MODEL.decide(X, costs), expected)
    for column, message in [
        (amounts[1:], "'go' in class 'bad' has 299 numbers"),
        (np.tile(amounts, 2), "'go' in class 'bad' has 600 numbers"),
        (np.where(np.arange(300) == 7, np.nan, amounts), "'go' in class 'bad'.* nan .*7"),
        (X, "'go' in class 'bad'.*dimensional"),
    ]:
        with pytest.raises(ValueError, match=message):
            MODEL.decide(X, {"go": {"good": 0, "bad": column}})
    with pytest.raises(ValueError, match="one for each row: 1"):
        MODEL.decide_one(X[0], [[0, amounts], [1, 0]])


def test_reasons_for_a_label_that_is_impossible_or_unknown():
    model = cgnb.MultinomialNB(alpha=0).fit([[1, 0, 0], [0, 1, 1], [1, 1, 1]], [0, 1, 2], [1, 1, 0])
    assert model.reasons_one([2, 0, 0], label=1) == [("x1", 0, 0), ("x2", 0, 0), ("x0", 2, -np.inf)]
    for label, message in (2, "no training rows"), ("0", "not one of the classes"), ([0], "not one of the classes"):
        with pytest.raises(ValueError, match=message):
            model.reasons_one([2, 0, 0], label=label)
