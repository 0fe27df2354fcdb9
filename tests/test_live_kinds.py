"""Every kind of column and every joint family learns a row in place, and ends as `partial_fit` would."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import blobs, with_missing

import cgnb
from cgnb._model.journal import LAGGING_ROWS


@pytest.fixture
def merges(monkeypatch):
    """Return a list that grows by one whenever a row takes the general route."""
    calls, measure = [], cgnb._estimators.base.measure

    def counted(*arguments):
        calls.append(1)
        return measure(*arguments)

    for module in cgnb._estimators.base, cgnb._estimators.streaming:
        monkeypatch.setattr(module, "measure", counted)
    return calls


def proba_by_rows(model, rows):
    return np.array([list(model.predict_proba_one(x).values()) for x in rows])


def joint_model(option, n_rows, missing=0.0):
    """Return a WeightedNB whose weights stand for the next thousand rows, and 1,000 more rows than it has learned."""
    X, y = blobs(n_rows + 1000, 3, 3)
    X[:, 1] += X[:, 0] * (y - 1)
    X = with_missing(X, missing)
    model = cgnb.WeightedNB(kinds=dict.fromkeys(range(3), "gaussian"), **{option: True})
    return model.fit(X[:n_rows], y[:n_rows]).partial_fit(X[:50], y[:50]), X, y


@pytest.mark.parametrize("option", ["correlations", "mixtures"])
@pytest.mark.parametrize("missing", [0, 0.1])
def test_joint_families_end_as_partial_fit_would(option, missing, merges):
    model, X, y = joint_model(option, 12_000, missing)
    expected, weights = pickle.loads(pickle.dumps(model)), np.linspace(0.5, 2, len(y))
    merges.clear()
    for i in range(12_000, 12_300):
        model.learn_one(dict(enumerate(X[i].tolist())), y[i], weights[i]).predict_one(X[i])
        if not missing:
            model.forget_one(X[i - 12_000], y[i - 12_000])
    assert 1 <= len(merges) <= 3
    expected.partial_fit(X[12_000:12_300], y[12_000:12_300], sample_weight=weights[12_000:12_300])
    if not missing:
        expected.forget(X[:300], y[:300])
    assert any(model.correlation_weights_.values())
    assert_allclose(model.predict_proba(X[-50:]), expected.predict_proba(X[-50:]), atol=2e-3 if missing else 1e-9)


def test_one_row_answers_lag_by_a_bounded_number_of_rows():
    model, X, y = joint_model("correlations", 12_000)
    shifted, queries = X[12_000 : 12_001 + LAGGING_ROWS] * [1, -1, 1], X[-20:]
    for x, label in zip(shifted, y[12_000:], strict=False):
        model.learn_one(x, label, 20)
    assert_allclose(proba_by_rows(model, queries), model.predict_proba(queries), atol=1e-9)


def test_correlations_refuse_a_row_in_its_own_call():
    X, y = blobs(3000, 3, 2)
    model = cgnb.WeightedNB(correlations=True).fit(X, y).partial_fit(X[:50], y[:50]).learn_one(X[0], y[0])
    with pytest.raises(ValueError, match="cannot have been learned"):
        model.forget_one([1e4, 0, 0], y[0])
    assert model.class_count_.sum() == 3051
    assert len(model.correlation_weights_) == 3
