"""Textbook cases with known answers."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs

from cgnb import GaussianNB, LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis, gaussian_naive_bayes

X, Y = [[2, 3], [3, 4], [4, 5], [6, 2], [7, 1], [8, 3]], list("AAABBB")


def test_a_tie_between_two_trained_classes():
    model = GaussianNB().fit(X, Y)
    assert model.theta_.tolist() == [[3, 4], [7, 2]]
    assert_allclose(model.var_, 2 / 3, rtol=1e-7)
    assert_allclose(np.exp(model.predict_joint_log_proba([[5, 3]])), 0.00281, atol=5e-6)
    assert model.predict_proba([[5, 3]]).tolist() == [[0.5, 0.5]]
    assert model.predict([[5, 3]]).tolist() == gaussian_naive_bayes(X, Y, [[5, 3]]) == ["A"]


def test_with_equal_variances_the_nearest_mean_wins():
    model = GaussianNB.from_parameters([[160], [180]], [[25], [25]], classes=["A", "B"])
    assert model.predict_one([172]) == "B"
    assert np.diff(model.predict_log_proba([[172]])).item() == pytest.approx(1.6)


def test_a_wide_class_beats_a_nearer_narrow_one():
    model = GaussianNB.from_parameters([[160], [180]], [[400], [9]], classes=["A", "B"])
    assert model.predict_one([172]) == "A"
    assert_allclose(model.predict_joint_log_proba([[172]]) - np.log(0.5), [[-4.095, -5.573]], atol=5e-4)


def test_the_boundary_lies_midway():
    model = GaussianNB.from_parameters([[40], [60]], [[25], [25]])
    assert_array_equal(model.predict([[30], [40], [50], [60], [70]]), [0, 0, 0, 1, 1])
    assert model.predict_proba_one([40])[0] == pytest.approx(0.99966, abs=5e-6)


def test_priors_move_the_boundary():
    model = GaussianNB.from_parameters([[40], [60]], [[25], [25]], priors=[0.8, 0.2])
    assert_allclose(model.predict_proba([[50]]), [[0.8, 0.2]])
    assert_array_equal(model.predict([[51.7325], [51.7335]]), [0, 1])


def test_a_log_likelihood_may_be_positive():
    joint = GaussianNB.from_parameters([[0]], [[0.09]]).predict_joint_log_proba([[0]])
    assert np.exp(joint).item() == pytest.approx(1.3298, abs=5e-5)


def test_ten_thousand_features_do_not_underflow():
    rows, y = blobs(30, 10_000)
    model = GaussianNB().fit(rows, y)
    assert not np.exp(model.predict_joint_log_proba(rows)).any()
    assert_allclose(model.predict_proba(rows).sum(axis=1), 1)


def test_the_list_api_adds_exactly_1e_9():
    # Class 0 is constant, so its variance is the epsilon: 1e-9 puts its edge at 1.9e-4, and a relative one at 0.2.
    labels = gaussian_naive_bayes([[0], [0], [-1000], [1000]], [0, 0, 1, 1], [[1.8e-4], [1.9e-4]])
    assert labels == [0, 1]
    assert [type(label) for label in labels] == [int, int]


def test_the_list_api_answers_no_test_rows_with_no_labels():
    assert gaussian_naive_bayes(X, Y, []) == []


@pytest.mark.parametrize(("k", "d", "naive", "full"), [(2, 10, 41, 131), (10, 100, 2009, 51509)])
def test_the_numbers_of_parameters(k, d, naive, full):
    rows, y = blobs(3 * k, d, k)
    assert GaussianNB().fit(rows, y).n_parameters_ == naive
    assert QuadraticDiscriminantAnalysis(reg_param=0.1).fit(rows, y).n_parameters_ == full


@pytest.mark.parametrize(("pooling", "full"), [(0, QuadraticDiscriminantAnalysis), (1, LinearDiscriminantAnalysis)])
def test_naive_bayes_is_discriminant_analysis_without_the_correlations(pooling, full):
    corners = np.array(list(itertools.product([-1, 1], repeat=3)))  # uncorrelated, exactly
    rows, y = np.r_[corners * [1, 2, 3], corners * [2, 1, 1] + [1, 0, 2]], [0] * 8 + [1] * 8
    queries, naive = blobs(20, 3)[0], GaussianNB(var_smoothing=0, pooling=pooling).fit(rows, y)
    assert_allclose(naive.predict_joint_log_proba(queries), full().fit(rows, y).predict_joint_log_proba(queries))
    odds = np.diff(naive.predict_log_proba(np.linspace(queries[0], queries[1], 3)))[:, 0]
    assert np.isclose(odds[1], odds.mean()) == (pooling == 1)  # only then is the boundary linear
