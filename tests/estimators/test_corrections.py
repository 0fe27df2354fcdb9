"""With mixtures, two slopes correct each numeric column's vote for what the other columns say."""

import pickle

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import cgnb
from cgnb._tuning import corrections


def masked_effect(n_rows, n_classes=2):
    """The second column says nothing alone. Beside the category, which it helps to choose, it says much."""
    rng = np.random.default_rng(0)
    y, noise = rng.integers(0, n_classes, n_rows), rng.normal(size=n_rows)
    categories = np.round(4 * (y + noise + 0.5 * rng.normal(size=n_rows)))
    return np.column_stack([categories, noise]), y


def make():
    return cgnb.WeightedNB(mixtures=True, kinds={0: "categorical"})


def log_loss(model, X, y):
    return -model.predict_log_proba(X)[np.arange(len(y)), y].mean()


def test_corrections_lower_the_log_loss_of_new_rows(monkeypatch):
    X, y = masked_effect(9000, 3)
    corrected = log_loss(make().fit(X[:6000], y[:6000]), X[6000:], y[6000:])
    monkeypatch.setattr(corrections, "LEAST_CORRECTED_ROWS", np.inf)
    assert corrected < log_loss(make().fit(X[:6000], y[:6000]), X[6000:], y[6000:]) - 0.01


def test_corrections_are_explained_saved_and_kept_beside_a_new_class():
    X, y = masked_effect(2500)
    model = make().partial_fit(X, y)
    assert model._finish_model().calibration.corrections.columns.tolist() == [1]
    X[::9, 1] = np.nan
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))
    explanation = model.explain(X[:70])
    scores = explanation.base_values + explanation.values.sum(axis=1)
    assert_allclose(np.diff(scores), np.diff(model.predict_log_proba(X[:70])), atol=1e-9)
    before = model._finish_model().calibration.corrections.scores
    loaded = pickle.loads(pickle.dumps(model))  # It has no sample to tune on.
    after = loaded.partial_fit(X[1:3], [-1, -1])._finish_model().calibration.corrections.scores
    assert_array_equal(after, np.pad(before, [(0, 0), (0, 0), (1, 0)]))
