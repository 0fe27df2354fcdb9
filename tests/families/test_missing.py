"""GaussianNB(missing="ignore")."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import exact_fit, exact_proba
from support import assert_same_gaussians, blobs, with_missing

from cgnb import GaussianNB

FULL, Y = blobs(60, 4)
X = with_missing(FULL, 0.3)


def fit(X, y=Y, **params):
    return GaussianNB(missing="ignore", **params).fit(X, y)


@pytest.mark.parametrize("params", [{}, {"pooling": 0.5, "ddof": 1, "smoothing": "feature"}])
def test_missing_values_are_left_out_and_an_unseen_feature_takes_the_overall_moments(params):
    rows = X.copy()
    rows[Y == 1, 2] = np.nan
    model, expected = fit(rows, **params), exact_fit(rows, Y, **params)
    assert_allclose([model.theta_, model.var_], expected[:2], rtol=1e-13)
    assert_allclose(model.predict_proba(X), exact_proba(*expected, X), atol=1e-13)


def test_every_spelling_of_a_missing_value():
    pd = pytest.importorskip("pandas")
    missing, expected = np.isnan(X), fit(X)
    forms = [np.where(missing, absent, X) for absent in (np.array(None), np.array(pd.NA))]
    forms += [forms[0].tolist(), np.ma.array(FULL, mask=missing), pd.DataFrame(X).astype("Float64")]
    for form in forms:
        assert_same_gaussians(fit(form), expected)
        assert_array_equal(expected.predict_proba(form), expected.predict_proba(X))


def test_an_absent_key_is_a_missing_value():
    model = fit(X)
    assert model.predict_proba_one({0: 1.0, 3: 2.0}) == model.predict_proba_one([1.0, None, np.nan, 2.0])


def test_a_row_with_nothing_observed_gets_the_prior():
    model = fit(X, priors=[0.2, 0.5, 0.3])
    assert_allclose(model.predict_proba(np.full((600, 4), np.nan)), [[0.2, 0.5, 0.3]] * 600)
    assert model.predict_one({}) == 1


def test_a_feature_that_nobody_saw_is_left_out():
    wide, plain = fit(np.c_[X, np.full(60, np.nan)]), fit(X)
    assert_allclose(wide.predict_joint_log_proba(np.c_[X, Y]), plain.predict_joint_log_proba(X), rtol=1e-14)


def test_by_default_a_missing_value_is_an_error():
    with pytest.raises(ValueError, match="NaN"):
        GaussianNB().fit(X, Y)
