"""Exact values, corrections and clocks are exported with the model's own answers."""

import numpy as np
import pytest
from engines import assert_same_answers

import cgnb


def test_codes_corrections_and_a_clock(engine):
    rng = np.random.default_rng(0)
    codes, (signal, noise), times = rng.integers(0, 40, 2500), rng.normal(size=(2, 2500)), np.sort(rng.random(2500))
    y = (rng.logistic(3 * (codes % 2) + 2 * signal + 3 * times) > 3).astype(int)
    X = np.column_stack([(codes - 7) * 1.1, signal + noise, noise, 1.6e9 + 1e7 * times])
    model = cgnb.WeightedNB(mixtures=True).fit(X, y)
    assert model.value_weights_
    assert model._finish_model().calibration.corrections
    low, high = model._finish_model().ranges[3]
    rows = [[*X[0, :3], time] for time in (np.nextafter(low, 0), low, np.nextafter(high, 0), high, 1e200, np.nan)]
    rows += [[code, *X[1, 1:]] for code in (0.0, -0.0, 0.5, np.nextafter(1.1, 2), -99.0, 1e9, np.nan)]
    assert not assert_same_answers(engine, model, [*X[::100], *rows]).any()


@pytest.mark.parametrize("kind", ["gaussian", "lognormal", "gamma", "poisson"])
def test_a_clock_of_a_stated_kind(engine, kind):
    rng, times = np.random.default_rng(0), np.arange(1000.0, 1600)
    y = (rng.logistic(times / 100) > 13).astype(int)
    model = cgnb.WeightedNB(kinds={1: kind}).fit(np.column_stack([rng.normal(y), times]), y)
    low, high = model._finish_model().ranges[1]
    rows = [[0.3, time] for time in (low - 1, low, 1300, high - 1, high, 1e6, np.nan)]
    assert not assert_same_answers(engine, model, rows).any()
