"""The laws that every estimator obeys."""

import copy
import pickle
import warnings
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import softmax
from support import ESTIMATORS, STREAMING, assert_as_one_fit, has_bins, layouts, sample_for_all

import cgnb

X, Y = sample_for_all()
QUERIES = sample_for_all(70, seed=1)[0]
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(Y))
USES_BLAS = ("linear", "quadratic", "ledoit-wolf")
NAIVE = [name for name in ESTIMATORS if name not in USES_BLAS]


def each(names):
    return pytest.mark.parametrize("name", names)


def fit(name, *data, **params):
    return ESTIMATORS[name]().set_params(**params).fit(*(data or (X, Y)))


def assert_alike(a, b, tolerance=1e-10):
    assert_array_equal(a.classes_, b.classes_)
    assert_allclose(a.class_count_, b.class_count_, rtol=tolerance)
    for method in "predict_proba", "predict_joint_log_proba":
        assert_allclose(getattr(a, method)(QUERIES), getattr(b, method)(QUERIES), rtol=tolerance, atol=tolerance)


def tempered(model, joint):
    """A temperature divides the log-likelihood, and leaves the prior alone."""
    log_priors = np.log(model.class_prior_)
    return log_priors + (joint - log_priors) / getattr(model, "temperature_", 1)


def attributes(model):
    return [name for name in dir(model) if name[0] != "_" and name[-1] == "_" and hasattr(model, name)]


@pytest.mark.parametrize("public", [name for name in cgnb.__all__ if hasattr(getattr(cgnb, name), "fit")])
def test_scikit_learns_checks(public):
    pytest.importorskip("sklearn", minversion="1.6.1" if public == "CategoricalNB" else None)  # 1.6.0 fails its own
    pytest.importorskip("pandas")
    from sklearn.utils import estimator_checks

    estimator = getattr(cgnb, public)(**{"reg_param": 0.01} if public.startswith("Quadratic") else {})
    excused = {}
    if public in ("KernelNB", "WeightedNB"):  # test_weights_are_frequencies covers them.
        reason = "Kernel columns hide a value that under five rows have, whatever they weigh."
        excused = {"check_sample_weight_equivalence_on_dense_data": reason}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        assert len(estimator_checks.check_estimator(estimator, expected_failed_checks=excused)) > 55
        if "kinds" not in estimator.get_params():  # the table models take their columns in any order
            estimator_checks.check_dataframe_column_names_consistency(public, estimator)


@each(ESTIMATORS)
def test_the_prediction_methods_agree(name):
    model = fit(name)
    proba = model.predict_proba(QUERIES)
    assert model.score(X, Y) > 0.4
    assert_array_equal(model.predict(QUERIES), model.classes_[proba.argmax(axis=1)])
    assert_allclose(np.exp(model.predict_log_proba(QUERIES)), proba, atol=1e-14)
    assert_allclose(softmax(tempered(model, model.predict_joint_log_proba(QUERIES))), proba, atol=1e-12)


@each(ESTIMATORS)
def test_weights_are_frequencies(name):
    """A kernel column hides a value that under five rows have, so for its sake each row comes five times."""
    once = np.tile(np.arange(len(Y)), 5 if has_bins(fit(name)) else 1)
    repeats = np.repeat(once, WEIGHTS[once])
    weighted = repeated = {}
    if "cv" in ESTIMATORS[name]().get_params():  # a row's copies must share a fold
        weighted, repeated = (
            {"cv": [(np.flatnonzero(rows % 3 != f), np.flatnonzero(rows % 3 == f)) for f in range(3)]}
            for rows in (once, repeats)
        )
    models = fit(name, X[once], Y[once], WEIGHTS[once], **weighted), fit(name, X[repeats], Y[repeats], **repeated)
    if name == "weighted, mixtures":  # its centres come from a draw of the rows
        assert_as_one_fit(*models, QUERIES, other_bins=0.06)
    else:
        assert_alike(*models, 1e-7 if name == "box-cox" else 1e-10)


@each(ESTIMATORS)
def test_a_class_without_weight_is_never_chosen(name):
    model = fit(name, X, Y, Y != "a")
    assert not model.predict_proba(QUERIES)[:, 0].any()
    assert_allclose(model.predict_proba(QUERIES)[:, 1:], fit(name, X[Y != "a"], Y[Y != "a"]).predict_proba(QUERIES))


@each(STREAMING)
@pytest.mark.parametrize("order", [np.arange(len(Y)), np.argsort(Y)[::-1], np.argsort(X[:, 2])])
def test_batches_and_merges_equal_one_fit(name, order):
    streamed, parts = STREAMING[name](), []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        for rows in np.split(order, [1, 2, 9, 100, 101]):
            streamed.partial_fit(X[rows], Y[rows], sample_weight=WEIGHTS[rows])
            parts.append(STREAMING[name]().partial_fit(X[rows], Y[rows], sample_weight=WEIGHTS[rows]))
        before = pickle.dumps(parts)
        merged = parts[4].merge(parts[0].merge(parts[5])).merge(parts[3].merge(parts[1]).merge(parts[2]))
    assert pickle.dumps(parts) == before
    for model in streamed, merged:
        assert_as_one_fit(model, fit(name, X, Y, WEIGHTS), QUERIES, 1e-10)


@each(STREAMING)
@pytest.mark.parametrize("late", "abc")
def test_an_added_class_is_learned_as_if_it_had_always_been_there(name, late):
    early = late != Y
    model = fit(name, X[early], Y[early])
    before = model.predict_proba(QUERIES)
    with pytest.raises(ValueError, match=f"unknown label '{late}'.*add_classes"):
        model.learn_one(X[0], late)
    assert model.add_classes([late, Y[early][0]]) is model
    model = pickle.loads(pickle.dumps(model))
    assert_allclose(model.predict_proba(QUERIES), np.insert(before, "abc".index(late), 0, axis=1), atol=1e-12)
    model.learn_one(X[~early][0], late).partial_fit(X[~early][1:], Y[~early][1:])
    assert_as_one_fit(model, fit(name), QUERIES, other_bins=0.06)
    with pytest.raises(ValueError, match="unknown label 'd'"):
        model.partial_fit(X[:2], ["d", "d"])


@each(STREAMING)
def test_added_classes_need_priors_and_the_type_of_the_others(name):
    parameter = "priors" if "priors" in STREAMING[name]().get_params() else "class_prior"
    model = fit(name, **{parameter: [0.2, 0.3, 0.5]})
    for labels, message in (["d"], "set_params"), ([4], "mix types"), ([None], "missing value"):
        with pytest.raises(ValueError, match=message):
            model.add_classes(labels)
    assert model.add_classes([]).add_classes("a").classes_.tolist() == ["a", "b", "c"]
    model.set_params(**{parameter: [0.1, 0.2, 0.3, 0.4]}).add_classes("d")
    assert model.class_prior_.tolist() == [0.1, 0.2, 0.3, 0.4]


@each(STREAMING)
def test_decay_is_a_weight_on_the_past(name):
    model = fit(name, X[:100], Y[:100])
    assert model.decay(0.25) is model
    expected = fit(name, X, Y, np.where(np.arange(len(Y)) < 100, 0.25, 1))
    assert_as_one_fit(model.partial_fit(X[100:], Y[100:]), expected, QUERIES, 1e-10)
    for factor in 0, -1, 1.5, np.nan, "1":
        with pytest.raises(ValueError, match="factor"):
            model.decay(factor)


@each([name for name in ESTIMATORS if name != "cv"])
def test_a_half_life_is_a_weight_by_age(name):
    """WeightedNB tunes fading rows at fixed counts, and averages the tunings, so it is only near a weighted fit."""
    model, expected = fit(name, half_life=100), fit(name, X, Y, 0.5 ** (np.arange(len(Y))[::-1] / 100))
    if name.startswith("weighted"):
        assert_as_one_fit(model, expected, QUERIES, other_bins=0.06 if "mixtures" in name else 0.04)
    else:
        assert_alike(model, expected, 1e-7 if name == "box-cox" else 1e-10)


@each(STREAMING)
@pytest.mark.parametrize("priors", [[0.2, 0.3, 0.5], {"c": 0.5, "a": 0.2, "b": 0.3}], ids=["list", "dict"])
def test_stated_priors_wait_for_the_classes_that_a_partition_lacks(name, priors, tmp_path):
    stated = {"priors" if "priors" in STREAMING[name]().get_params() else "class_prior": priors}
    c, a, b = (STREAMING[name]().set_params(**stated).partial_fit(X[label == Y], Y[label == Y]) for label in "cab")
    c.merge(a).save(tmp_path / "two.npz")
    two = cgnb.load(tmp_path / "two.npz")
    # A stored kernel column has only its bins, here 16 for a class, and the merge must guess where their rows lie.
    assert_as_one_fit(two.merge(pickle.loads(pickle.dumps(b))), fit(name, **stated), QUERIES, other_bins=0.045)
    if isinstance(priors, list) and name != "complement":  # which does not use its priors
        for call in lambda: two.predict(X), lambda: two.predict_one(X[0]), lambda: two.class_prior_:
            with pytest.raises(ValueError, match="more classes than the 2 seen"):
                call()
    for row in np.flatnonzero(Y != "c"):
        c.learn_one(X[row], Y[row])
    assert_as_one_fit(c, fit(name, **stated), QUERIES, other_bins=0.015)  # learn_one redraws bins only at times.
    with pytest.raises(ValueError, match="one value for each class|lack the class"):
        c.learn_one(X[0], "d")


@each(STREAMING)
def test_unlike_models_do_not_merge(name):
    model = fit(name)
    prior = "priors" if "priors" in model.get_params() else "class_prior"
    with pytest.raises(ValueError, match=f"different parameters: {prior}"):
        model.merge(fit(name, **{prior: [0.2, 0.3, 0.5]}))
    with pytest.raises(ValueError, match="7 features"):
        model.merge(fit(name, np.c_[X, X[:, 0] ** 2], Y))
    with pytest.raises(ValueError, match="Cannot merge"):
        model.merge(fit("kernel" if name != "kernel" else "gaussian"))


@each(["box-cox", "ledoit-wolf"])
def test_what_needs_all_the_rows_refuses_to_stream(name):
    model = fit(name)
    for call in (
        lambda: model.merge(model),
        lambda: model.partial_fit(X, Y),
        lambda: ESTIMATORS[name]().partial_fit(X, Y),
    ):
        with pytest.raises(ValueError, match="all the rows at once"):
            call()


@each(ESTIMATORS)
def test_files_and_pickles_keep_every_bit(name, tmp_path):
    model = fit(name, X, Y, WEIGHTS)
    model.save(tmp_path / "model")
    for other in cgnb.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        assert type(other) is type(model)
        assert other.get_params() == model.get_params()
        assert_alike(other, model, 0)
        for attribute in attributes(model):
            np.testing.assert_equal(getattr(other, attribute), getattr(model, attribute))
        if name in STREAMING:
            assert_alike(other.partial_fit(X, Y), copy.copy(model).partial_fit(X, Y), 0)


@each(STREAMING)
def test_a_model_survives_unaligned_transport(name):
    model, buffers = fit(name), []
    message = pickle.dumps(model._finish_model(), 5, buffer_callback=buffers.append)
    other = copy.copy(model)
    other._store_model(pickle.loads(message, buffers=[memoryview(b"\0" + buffer.raw())[1:] for buffer in buffers]))
    assert_alike(other.merge(other), model.merge(model), 0)


@each(ESTIMATORS)
def test_a_file_with_any_array_missing_or_misshapen_is_refused(name, tmp_path):
    fit(name).save(tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as file:
        arrays = dict(file)
    for key in arrays.keys() - {"cgnb"}:
        for change in {}, {key: np.resize(arrays[key], [n + 1 for n in arrays[key].shape])}:
            np.savez(tmp_path / "bad.npz", **{k: v for k, v in arrays.items() if k != key}, **change)
            with pytest.raises(ValueError, match="corrupt"):
                cgnb.load(tmp_path / "bad.npz")


@each(ESTIMATORS)
def test_one_row_agrees_with_a_batch(name):
    model = fit(name)
    for x, label, proba in zip(QUERIES[:9], model.predict(QUERIES), model.predict_proba(QUERIES), strict=False):
        for form in x, x.tolist(), tuple(x), dict(enumerate(x)):
            assert model.predict_one(form) == label
            assert type(model.predict_one(form)) is str
            assert model.predict_proba_one(form) == pytest.approx(dict(zip("abc", proba, strict=True)), abs=1e-13)


@each(ESTIMATORS)
def test_every_layout_gives_the_same_model(name):
    expected = fit(name)
    for form in [*layouts(X).values(), X.tolist(), X.astype(object)][:: 1 + 2 * (name == "cv")]:
        assert_alike(fit(name, form, Y), expected, 1e-12)
        assert_allclose(expected.predict_proba(form), expected.predict_proba(X), atol=1e-14)


@pytest.mark.large
@each(ESTIMATORS)
def test_the_same_bits_at_any_n_jobs(name):
    rows, y = sample_for_all(6000 if name == "cv" else 60_000)
    one, three = (fit(name, rows, y, np.linspace(0, 1, len(y)), n_jobs=n_jobs) for n_jobs in (1, 3))
    assert_allclose(one.predict_proba(rows), three.predict_proba(rows), rtol=0, atol=1e-12 * (name in USES_BLAS))


@each(ESTIMATORS)
def test_a_failed_call_names_the_place_and_changes_nothing(name):
    # A table's kernel column takes infinity for its furthest value, so WeightedNB is given another kind there.
    model = fit(name, kinds={5: "gaussian"}) if "weighted" in name else fit(name)
    before, bad = pickle.dumps(model), X.copy()
    bad[77, 5] = np.inf
    weights = np.arange(len(Y)) != 77
    calls = [model.predict, model.predict_proba, model.predict_joint_log_proba, lambda X: model.fit(X, Y, weights)]
    calls += [lambda X: model.partial_fit(X, Y)] * (name in STREAMING) + [getattr(model, "explain", model.predict)]
    calls += [lambda X: model.predict_top(X, 2), lambda X: cgnb.report(model, X, Y)]
    for call in calls:
        with pytest.raises(ValueError, match="infinity.* row 77, column 5"):
            call(bad)
    with pytest.raises(ValueError, match="zero"):
        model.fit(X, Y, np.zeros(len(Y)))
    assert pickle.dumps(model) == before


@each(ESTIMATORS)
def test_no_edit_of_a_fitted_attribute_is_ignored(name):
    def edit(value):
        if isinstance(value, tuple):
            return edit(value[0])
        value[next(iter(value)) if isinstance(value, dict) else ...] = 0

    model = fit(name)
    for attribute in attributes(model):
        value = getattr(model, attribute)
        if isinstance(value, np.ndarray | tuple) or (isinstance(value, dict) and value):
            with pytest.raises((ValueError, TypeError), match="read-only|cannot be edited"):
                edit(value)
        if attribute not in ("class_prior_", "priors_") or name == "complement":
            with pytest.raises(AttributeError, match=attribute):
                setattr(model, attribute, value)


@each([name for name in ESTIMATORS if name != "complement"])
def test_assigned_priors_take_effect(name):
    model, priors = fit(name), np.array([0.7, 0.2, 0.1])
    joint = model.predict_joint_log_proba(QUERIES) + np.log(priors / model.class_prior_)
    model.class_prior_ = priors
    assert_allclose(model.predict_proba(QUERIES), softmax(tempered(model, joint)), atol=1e-12)


@each(NAIVE)
def test_votes_add_up_to_the_posterior(name):
    model = fit(name)
    why = model.explain(QUERIES)
    assert why.values.shape == (70, 6 + {"weighted, correlations": 3, "weighted, mixtures": 4}.get(name, 0), 3)
    assert_allclose(why.values.sum(axis=2), 0, atol=1e-11)
    assert_allclose(softmax(why.base_values + why.values.sum(axis=1)), model.predict_proba(QUERIES), atol=1e-12)
    log_priors = 0 if name == "complement" else np.log(model.class_prior_)
    assert_allclose(why.base_values, log_priors + getattr(model, "biases_", 0))


@each(ESTIMATORS)
def test_a_decision_has_the_least_expected_cost(name):
    model, costs = fit(name), np.random.default_rng(0).normal(size=(3, 4))
    actions = ["keep", "drop", 7, ("ask", "twice")]
    by_name = {action: dict(zip("abc", column, strict=True)) for action, column in zip(actions, costs.T, strict=True)}
    expected = model.predict_proba(QUERIES) @ costs
    assert model.decide(QUERIES, by_name).tolist() == [actions[a] for a in expected.argmin(axis=1)]
    assert_array_equal(model.decide(QUERIES, costs[:, :3]), model.classes_[expected[:, :3].argmin(axis=1)])
    assert_array_equal(model.decide(QUERIES, 1 - np.eye(3)), model.predict(QUERIES))
    assert [model.decide_one(x, by_name) for x in QUERIES[:9]] == model.decide(QUERIES[:9], by_name).tolist()


@each(ESTIMATORS)
def test_costs_may_vary_by_row(name):
    model, costs = fit(name), np.random.default_rng(0).normal(size=(3, 3, len(QUERIES)))
    costs[0], costs[:, 1] = costs[0, :, :1], 0.1
    expected = model.classes_[np.einsum("ik,kai->ia", model.predict_proba(QUERIES), costs).argmin(axis=1)]
    listed = [[cost if np.ptp(cost) else cost[0] for cost in row] for row in costs]
    by_name = {action: dict(zip("abc", column, strict=True)) for action, *column in zip("abc", *listed, strict=True)}
    for form in costs, listed, by_name:
        assert_array_equal(model.decide(QUERIES, form), expected)
        assert_array_equal(model.decide(iter(np.split(QUERIES, [3, 40])), form), expected)
    assert model.decide_one(QUERIES[5], costs[:, :, 5:6]) == expected[5]


@each(ESTIMATORS)
def test_the_top_classes_are_the_most_probable(name):
    model = fit(name)
    order, proba = np.argsort(-model.predict_log_proba(QUERIES), kind="stable"), model.predict_proba(QUERIES)
    for k in 1, 2, 3:
        labels, top = model.predict_top(QUERIES, k)
        assert_array_equal(labels, model.classes_[order[:, :k]])
        assert_allclose(top, np.take_along_axis(proba, order[:, :k], 1), rtol=1e-12)
        for form in QUERIES[0], dict(enumerate(QUERIES[0])), list(map(Fraction, QUERIES[0])):
            assert model.predict_top_one(form, k) == list(zip(labels[0], map(pytest.approx, top[0]), strict=True))


@each([name for name in ESTIMATORS if name != "complement"])
def test_a_rows_density_is_the_sum_over_the_classes(name):
    model = fit(name)
    plain = model if "weighted" not in name else cgnb.MixedNB(kinds=dict(enumerate(model.kinds_.values()))).fit(X, Y)
    ordinary = X[((np.quantile(X, 0.05, axis=0) <= X) & (np.quantile(X, 0.95, axis=0) >= X)).all(axis=1)]
    joint = plain.predict_joint_log_proba(ordinary)
    assert_allclose(model.score_samples(ordinary), np.logaddexp.reduce(joint, axis=1), rtol=1e-9)
    for j in (0, 1, 2, 5) if name != "bernoulli" else ():
        odd = ordinary.copy()
        odd[:, j] = 1000
        assert np.mean(model.score_samples(odd) < model.score_samples(ordinary)) > 0.9


@each(ESTIMATORS)
def test_a_report_agrees_with_the_predictions_and_finds_a_changed_unit(name):
    model, (rows, y) = fit(name), sample_for_all()
    report, proba = cgnb.report(model, rows, y), model.predict_proba(rows)
    assert report.metrics["accuracy"] == pytest.approx(model.score(rows, y))
    assert report.metrics["log_loss"] == pytest.approx(-np.log(proba[y[:, None] == model.classes_]).mean())
    assert not {finding.kind for finding in report.findings} & {"drift", "leak", "labels"}
    assert "<svg" in report._repr_html_()
    for j in 0, 3, 5:
        rows[:, j] *= 30
        assert f"x{j}" in [finding.column for finding in cgnb.report(model, rows).findings]
    assert {finding.column for finding in cgnb.report(model, rows).findings} == {"x0", "x3", "x5"}


@each(NAIVE)
def test_reasons_for_a_label_are_against_its_strongest_rival(name):
    model = fit(name)
    for x, scores in zip(QUERIES[:3], model.predict_log_proba(QUERIES), strict=False):
        votes = model.explain(dict(enumerate(x))).values[0]
        for k, label in enumerate("abc"):
            rival = np.argmax(np.where(np.arange(3) == k, -np.inf, scores))
            for form in x, list(map(Fraction, x)):
                found = [vote for _, _, vote in model.reasons_one(form, 4, label=label)]
                assert_allclose(found, np.sort(votes[:, k] - votes[:, rival])[:-5:-1], atol=1e-11)


@each(NAIVE)
def test_reasons_are_the_largest_votes_for_the_winner(name):
    model = fit(name)
    for x, scores in zip(QUERIES[:9], model.predict_log_proba(QUERIES), strict=False):
        why, (winner, rival) = model.explain(dict(enumerate(x))), np.argsort(-scores, kind="stable")[:2]
        margins = dict(zip(why.feature_names, why.values[0, :, winner] - why.values[0, :, rival], strict=True))
        for form in x, x.tolist(), dict(enumerate(x)), list(map(Fraction, x)):
            names, values, votes = zip(*model.reasons_one(form, top=4), strict=True)
            assert_allclose(votes, sorted(margins.values(), reverse=True)[:4], atol=1e-11)
            assert_allclose(votes, [margins[name] for name in names], atol=1e-11)
            assert values == tuple(dict(zip(why.feature_names, x, strict=False)).get(name) for name in names)


@each(NAIVE)
def test_importances_are_shares(name):
    shares = fit(name).feature_importances_
    assert shares.shape == (6,)
    assert shares.min() >= 0
    assert shares.sum() == pytest.approx(1)


@each(ESTIMATORS)
def test_a_wrapper_can_copy_the_fitted_attributes_from_vars(name):
    model = fit(name)
    before, found = pickle.dumps(model, 4), {key: value for key, value in vars(model).items() if key.endswith("_")}
    assert found.keys() == set(attributes(model)) - {"feature_importances_"}
    for key, value in found.items():
        np.testing.assert_equal(value, getattr(model, key))
        setattr(model, key, value)
    assert pickle.dumps(model, 4) == before  # protocol 5 also records which arrays are read-only
    assert vars(model.fit(X[Y != "a"], Y[Y != "a"]))["classes_"].tolist() == ["b", "c"]
