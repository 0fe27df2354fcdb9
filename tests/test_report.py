"""A report's figures are scikit-learn's, its findings are there when they should be and not otherwise."""

import pickle
import tracemalloc
from html.parser import HTMLParser

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs, with_missing

import cgnb

pd = pytest.importorskip("pandas")
TABLE_MODELS = pytest.mark.parametrize("estimator", [cgnb.MixedNB, cgnb.WeightedNB])


def customers(n, seed):
    """Independent columns with heavy tails, a spike at zero, rare categories and missing values."""
    random = np.random.default_rng(seed)
    leaves = random.random(n) < 0.3
    table = pd.DataFrame(
        {
            "age": random.normal(44 - 6 * leaves, 11).round(),
            "spend": random.lognormal(4 - 0.5 * leaves, 1),
            "refunds": random.exponential(50, n) * (random.random(n) < 0.1),
            "plan": np.array(["yearly", "family", "monthly", "trial"])[random.integers(0, 3, n) + leaves],
            "town": [f"town {chr(97 + i % 26)}{chr(97 + i // 26)}" for i in random.zipf(1.5, n) % 300],
        }
    ).mask(random.random((n, 5)) < 0.05)
    return table.assign(y=np.where(leaves, "leaves", "stays"))


PAST, NEW = customers(3000, 0), customers(900, 1)
THIRD = np.arange(len(NEW)) % 3 == 0


def found(report, *kinds):
    return [(each.kind, each.column) for each in report.findings if each.kind in kinds or not kinds]


def assert_figures_of_scikit_learn(report, model, X, y):
    metrics = pytest.importorskip("sklearn.metrics")
    priors = np.tile(model.class_prior_, (len(y), 1))
    for ours, proba in (report.metrics, model.predict_proba(X)), (report.baseline, priors):
        area = metrics.roc_auc_score(y, proba[:, 1] if proba.shape[1] == 2 else proba, multi_class="ovr")
        curves = [1] if proba.shape[1] == 2 else range(proba.shape[1])
        precisions = [metrics.average_precision_score(y == model.classes_[k], proba[:, k]) for k in curves]
        assert ours == {
            "accuracy": pytest.approx(metrics.accuracy_score(y, model.classes_[proba.argmax(axis=1)]), abs=1e-14),
            "log_loss": pytest.approx(metrics.log_loss(y, proba), rel=1e-11),
            "roc_auc": pytest.approx(area, abs=3e-4 if len(y) > 5000 else 1e-12),
            "average_precision": pytest.approx(np.mean(precisions), abs=3e-4 if len(y) > 5000 else 1e-12),
        }
    predicted = model.predict(X)
    assert_array_equal(report.confusion, metrics.confusion_matrix(y, predicted))
    precision, recall, _, _ = metrics.precision_recall_fscore_support(y, predicted, zero_division=0)
    assert_allclose([list(report.precision.values()), list(report.recall.values())], [precision, recall])


@pytest.mark.parametrize("case", ["plain", "many classes", "too sure", "nearly constant", "ties", "rare", "sorted"])
@pytest.mark.parametrize("n_rows", [700, 90_000])
def test_the_figures_are_scikit_learns(case, n_rows):
    X, y = blobs(n_rows, 3, 7 if case == "many classes" else 2)
    X = {"too sure": np.tile(X[:, :1], 60), "ties": X.round()}.get(case, X)
    y = 1 * (np.arange(n_rows) % 100 == 0) if case == "rare" else y
    model = cgnb.GaussianNB(var_smoothing=1e7 if case == "nearly constant" else 1e-9).fit(X, y)
    if case == "sorted":
        order = np.argsort(model.predict_proba(X)[:, 1])
        X, y = X[order], y[order]
    assert_figures_of_scikit_learn(cgnb.report(model, X, y), model, X, y)
    assert_figures_of_scikit_learn(cgnb.report(model, iter(np.array_split(X, 90)), y), model, X, y)


def test_the_calibration_curve_is_scikit_learns():
    curve = pytest.importorskip("sklearn.calibration").calibration_curve
    for n_classes in 2, 4:
        X, y = blobs(3000, 4, n_classes)
        model = cgnb.GaussianNB().fit(X, y)
        proba, ours = model.predict_proba(X), cgnb.report(model, X, y).calibration
        pair = (y, proba[:, 1]) if n_classes == 2 else (y == proba.argmax(axis=1), proba.max(axis=1))
        assert_allclose([ours.observed, ours.predicted], curve(*pair, n_bins=10))


def test_labels_that_are_new_or_absent():
    X, y = blobs(600, 3, 3)
    model = cgnb.GaussianNB().fit(X[y > 0], y[y > 0])
    report = cgnb.report(model, X, y)
    assert report.classes == [0, 1, 2]
    assert_array_equal(report.confusion, np.histogram2d(y, model.predict(X), [range(4)] * 2)[0])
    assert report.metrics["accuracy"] == pytest.approx(model.score(X, y))
    assert found(report, "labels") == [("labels", None)]
    alone = cgnb.report(model, X[y == 1], y[y == 1])
    assert np.isnan(alone.metrics["roc_auc"])
    assert "ROC AUC cannot be judged" in str(alone)


@TABLE_MODELS
def test_fresh_rows_raise_no_alarm(estimator):
    for seed, n_rows in enumerate([200, 200, 400, 400, 1000, 20_000]):
        model = estimator().fit(customers(n_rows, seed), "y")
        assert not found(cgnb.report(model, customers(n_rows // 3, 100 + seed), "y"), "drift", "leak", "labels")
    assert estimator is cgnb.MixedNB or not cgnb.report(model, NEW, "y").findings


def severe(report):
    sizes = [each.size for each in report.findings if each.kind == "drift"]
    assert sizes == sorted(sizes, reverse=True)
    assert all(type(each.severe) is bool and type(each.size) is float for each in report.findings)
    assert all(0 < each.size <= 1 for each in report.findings)
    return [(each.kind, each.column) for each in report.severe]


@TABLE_MODELS
def test_rows_unlike_any_in_training_are_severe(estimator):
    model = estimator().fit(PAST, "y")
    for column, values, size in [
        ("age", NEW["age"] * 12, 1),
        ("age", NEW["age"].mask(THIRD, -999), 1 / 3),
        ("spend", NEW["spend"] * 1e4, 1),
        ("plan", NEW["plan"].mask(THIRD, "student"), 1 / 3),
        ("spend", NEW["spend"].mask(THIRD), 1 / 3),
    ]:
        report = cgnb.report(model, NEW.assign(**{column: values}))
        assert severe(report) == [("drift", column)]
        assert report.severe[0].size == pytest.approx(size, abs=0.05) or "mean" in report.severe[0].message
        assert "severe drift" in str(report)
    assert ("labels", None) in severe(cgnb.report(model, NEW.assign(y=NEW["y"].mask(THIRD, "returns")), "y"))


@TABLE_MODELS
def test_another_mix_of_familiar_rows_is_drift_but_not_severe(estimator):
    model, rows = estimator().fit(customers(20_000, 2), "y"), customers(20_000, 3)
    for chosen in rows["age"] > 62, rows["age"] < 25, rows["spend"] > 200, rows["plan"] == "trial", rows["refunds"] > 0:
        report = cgnb.report(model, rows[chosen])
        assert found(report, "drift")
        assert not severe(report)


@pytest.mark.parametrize("estimator", [cgnb.GaussianNB, cgnb.KernelNB])
def test_a_rare_class_is_within_the_range_and_a_stray_outlier_does_not_stretch_it(estimator):
    rng, y = np.random.default_rng(0), np.arange(40_000) < 30
    X = rng.normal(30 * y)[:, None]
    assert not severe(cgnb.report(estimator().fit(X, y), rng.normal(30, 0.5, (500, 1))))
    X[-1] = -60
    assert severe(cgnb.report(estimator().fit(X, y), rng.normal(-20, 1, (500, 1)))) == [("drift", "x0")]


def test_unknown_words_are_severe_and_ignored_columns_are_named():
    def messages(n, seed, first_word=0):
        words = first_word + np.random.default_rng(seed).zipf(1.3, (n, 8)) % 5000
        texts = [" ".join(f"w{word}" for word in row) for row in words]
        return pd.DataFrame({"text": texts, "key": range(n)})

    model = cgnb.MixedNB(kinds={"text": "text", "key": "ignore"}).fit(messages(2000, 0), np.arange(2000) % 2)
    report = cgnb.report(model, messages(500, 1))
    assert not report.findings
    assert "ignores 'key'" in str(report)
    report = cgnb.report(model, pd.concat([messages(250, 1), messages(250, 2, first_word=5000)]))
    assert severe(report) == [("drift", "text")]
    assert report.severe[0].size == pytest.approx(0.5, abs=0.05)


def test_average_precision_of_a_rare_class_among_many_rows():
    score = pytest.importorskip("sklearn.metrics").average_precision_score
    y = np.arange(500_000) % 5000 == 0
    X = np.random.default_rng(0).normal(4.0 * y)[:, None]
    model = cgnb.GaussianNB().fit(X, y)
    expected = score(y, model.predict_proba(X)[:, 1])
    assert cgnb.report(model, X, y).metrics["average_precision"] == pytest.approx(expected, abs=1e-4)


def test_memory_does_not_grow_with_the_square_of_the_classes():
    y = np.arange(8000) // 2
    X = np.random.default_rng(0).normal(y)[:, None]
    model = cgnb.GaussianNB().fit(X, y)
    tracemalloc.start()
    report = cgnb.report(model, X[::40], y[::40])
    assert "Not shown: 3,988 classes" in report._repr_html_()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4000**2 / 3  # The confusion matrix alone would take three times this.
    assert report.metrics["accuracy"] == pytest.approx(model.score(X[::40], y[::40]))


def test_a_change_that_is_sure_but_slight_is_no_drift():
    X, y = blobs(60_000, 2, 2)
    for estimator in cgnb.GaussianNB, cgnb.KernelNB:
        assert not found(cgnb.report(estimator().fit(X, y), 1.05 * X + 0.1))


@TABLE_MODELS
def test_each_drift_is_found_in_its_column_alone(estimator):
    model = estimator().fit(PAST, "y")
    for column, values, words in [
        ("age", NEW["age"] * 12, "mean|below|at most"),
        ("age", NEW["age"] + 10, "mean|below|at most"),
        ("spend", NEW["spend"] / 100, "mean|below|at most"),
        ("refunds", NEW["refunds"] * 100, "mean|below|at most"),
        ("plan", NEW["plan"].mask(THIRD, "student"), "never saw"),
        ("town", NEW["town"].mask(THIRD, "elsewhere"), "never saw"),
        ("plan", NEW["plan"].mask(THIRD, "trial"), "'trial' is"),
        ("plan", NEW["plan"].mask(THIRD), "missing"),
        ("spend", NEW["spend"].mask(THIRD), "missing"),
        ("age", np.nan, "100% of it is missing"),
    ]:
        [finding] = cgnb.report(model, NEW.assign(**{column: values})).findings
        assert finding[:2] == ("drift", column)
        assert any(each in finding.message for each in words.split("|"))


@TABLE_MODELS
@pytest.mark.parametrize("leak", ["amount", "level", "gaps", "middle"])
def test_a_leak_is_found_first_and_alone(estimator, leak):
    def leaking(table):
        leaves, noise = table["y"] == "leaves", np.random.default_rng(9).random(len(table))
        amount, middle = np.where(leaves, 1 + 50 * noise**3, noise), np.where(leaves, noise, np.sign(noise - 0.5) * 3)
        category, gaps = np.where(leaves ^ (noise < 0.01), "closed", "open"), np.where(leaves, np.nan, noise)
        return table.assign(after={"amount": amount, "level": category, "gaps": gaps, "middle": middle}[leak])

    model = estimator().fit(leaking(PAST), "y")
    report = cgnb.report(model, leaking(NEW).assign(age=NEW["age"] * 12), "y")
    assert found(report, "leak", "drift") == found(report)[:2] == [("leak", "after"), ("drift", "age")]
    assert ("missing" in report.findings[0].message) == (leak == "gaps")
    if estimator is cgnb.WeightedNB or leak in ("level", "gaps"):  # in service the column is not there yet
        assert found(cgnb.report(model, NEW.assign(after=None)), "leak") == [("leak", "after")]


def test_probabilities_that_are_too_sure_or_too_shy():
    X, y = blobs(4000, 1, 2)
    X = X + y[:, None]
    assert not cgnb.report(cgnb.GaussianNB().fit(X, y), X, y).findings
    for model, rows, words in (
        (cgnb.GaussianNB(), np.tile(X, 6), "too sure"),
        (cgnb.GaussianNB(var_smoothing=4), X, "shy"),
    ):
        [finding] = cgnb.report(model.fit(rows, y), rows, y).findings
        assert finding[:2] == ("calibration", None)
        assert words in finding.message


def test_a_useless_model_a_missed_class_and_shifted_classes():
    X, y = blobs(4000, 3, 2)
    model = cgnb.GaussianNB().fit(X, y)
    assert found(cgnb.report(model, X, y[::-1])) == [("baseline", None)]
    kept = (y == 1) | (np.arange(len(y)) % 3 == 0)
    assert found(cgnb.report(model, X[kept], y[kept]), "labels")
    rare = np.arange(len(y)) % 50 == 0
    X = np.random.default_rng(0).normal(0.7 * rare)[:, None]
    assert found(cgnb.report(cgnb.GaussianNB().fit(X, rare), X, rare)) == [("recall", None)]


@TABLE_MODELS
def test_the_columns_are_counted_exactly_in_any_container(estimator):
    model, table = estimator().fit(PAST, "y"), pd.concat([NEW] * 12)
    holders = [table, (table[start : start + 1000] for start in range(0, len(table), 1000))]
    holders.append(pytest.importorskip("pyarrow").Table.from_pandas(table, preserve_index=False).to_reader())
    for X in holders:
        report = cgnb.report(model, X, "y")
        assert report.metrics["accuracy"] == pytest.approx(model.score(table, "y"))
        assert {column.name: column.kind for column in report.columns} == model.kinds_
        assert_allclose([column.evidence for column in report.columns], model.feature_importances_)
        for name, kind, _, gaps, unseen, training_gaps, drawn in report.columns:
            assert gaps == table[name].isna().sum()
            assert training_gaps == pytest.approx(PAST[name].isna().mean())
            assert unseen == (kind == "categorical") * (~table[name].dropna().isin(PAST[name])).sum()
            assert (drawn.training.sum(), drawn.now.sum()) == pytest.approx((1, 1))
        plans = report.columns[3].distribution
        assert_allclose(plans.training, PAST["plan"].value_counts(normalize=True)[plans.levels])
        assert_allclose(plans.now, table["plan"].value_counts(normalize=True)[plans.levels], atol=0.02)
        ages = report.columns[0].distribution
        assert_allclose(ages.training, ages.now, atol=0.03)
    assert report.columns[4].unseen


def test_the_sample_spans_a_whole_stream():
    X, y = blobs(60_000, 2, 2)
    model, late = cgnb.KernelNB().fit(X, y), X + [0, 1e3] * (np.arange(len(X)) >= 45_000)[:, None]
    report = cgnb.report(model, iter(np.array_split(late, 77)))
    assert found(report) == [("drift", "x1")]
    assert report.columns[1].distribution.now[-2:].sum() == pytest.approx(0.25, abs=0.01)


def test_sparse_rows_and_very_many_columns():
    sparse = pytest.importorskip("scipy.sparse")
    X, y = blobs(300, 4, 2)
    X = with_missing(X * (X > 0), 0.1)
    model = cgnb.GaussianNB(missing="ignore").fit(X, y)
    assert cgnb.report(model, sparse.csr_array(X), y)._repr_html_() == cgnb.report(model, X, y)._repr_html_()
    words = sparse.hstack([sparse.csr_array((300, 200_000)), 5.0 * y[:, None]], "csr")
    report = cgnb.report(cgnb.BernoulliNB().fit(words, y), words, y)
    assert found(report) == [("leak", "x200000")]
    assert len(report.columns) == 1000
    assert "Of 200,001 columns" in str(report)


def test_a_model_says_what_it_cannot_judge():
    X, y = blobs(200, 2, 2)
    for model, words in [
        (cgnb.GaussianNB.from_parameters([[9, 9], [8, 8]], [[1, 1], [1, 1]]), "cannot judge drift"),
        (cgnb.GaussianNB().fit(X, y), "cannot judge a change of shape"),
        (cgnb.LinearDiscriminantAnalysis().fit(X, y), "cannot judge their shares"),
        (cgnb.KernelNB().fit(X, y), "Without y"),
    ]:
        report = cgnb.report(model, X)
        assert not report.findings
        assert report.metrics is None
        assert words in " ".join(report.unjudged)
        assert words in report._repr_html_()


def test_bad_input_is_named():
    X, y = blobs(200_000, 2, 2)
    model, bad = cgnb.GaussianNB().fit(X, y), X.copy()
    bad[150_000, 1] = np.nan
    for arguments, message in [
        ((bad, y), "row 150000, column 1"),
        ((X, y[:-1]), "Inconsistent numbers"),
        ((X[:-1], y), "Inconsistent numbers"),
        ((X, "label"), "names no column"),
        ((X[:50], y[:50].astype(str)), "mix types"),
        ((X[:5000], np.arange(5000)), "not among the classes"),
    ]:
        with pytest.raises(ValueError, match=message):
            cgnb.report(model, *arguments)
    with pytest.raises(TypeError, match="cgnb estimator"):
        cgnb.report(X, y)
    with pytest.raises(ValueError, match="not fitted"):
        cgnb.report(cgnb.GaussianNB(), X)


def test_memory_does_not_grow_with_the_rows():
    X, y = blobs(50_000, 3, 3)
    model, peaks = cgnb.GaussianNB().fit(X, y), []
    cgnb.report(model, X, y)  # The first report imports its modules, which would pad the first peak.
    for repeats in 16, 64:
        rows, labels = np.tile(X, (repeats, 1)), np.tile(y, repeats)
        tracemalloc.start()
        cgnb.report(model, rows, labels)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_and_users_text_stays_text(tmp_path):
    name, category, label = '<img src="x">$a$', "</svg><i>&amp;", "<script>é</script>"
    past, new = (
        each.replace({"trial": category, "stays": label}).rename(columns={"plan": name}) for each in (PAST, NEW)
    )
    report = cgnb.report(cgnb.MixedNB().fit(past, "y"), new.assign(**{name: new[name].mask(THIRD, category)}), "y")
    report.save(tmp_path / "report.html")
    for markup in (tmp_path / "report.html").read_text("utf-8"), report._repr_html_():
        page = Page(markup)
        assert {"svg", "style", "table"} <= page.tags
        assert not page.tags & {"img", "i", "script", "link"}
        assert not page.attributes & {"src", "href"}
        assert all(text in page.text for text in (name, category, label, report.findings[0].message))
    assert str(pickle.loads(pickle.dumps(report))) == str(report)
    assert len(str(report).splitlines()) < 15


@TABLE_MODELS
@pytest.mark.parametrize("scale", [1e-4, 1000])
def test_weights_that_are_no_frequencies_neither_raise_alarms_nor_hide_drift(estimator, scale):
    model = estimator().fit(PAST[:200], "y", scale * np.random.default_rng(0).uniform(0.5, 1.5, 200))
    assert not found(cgnb.report(model, customers(8000, 5)), "drift")
    assert severe(cgnb.report(model, NEW.assign(age=NEW["age"] * 12))) == [("drift", "age")]


def test_a_timestamp_that_goes_on_rising_is_no_drift():
    model = cgnb.WeightedNB().fit(PAST.assign(at=1.7e9 + 60 * PAST.index), "y")
    report = cgnb.report(model, NEW.assign(at=1.8e9 + 60 * NEW.index))
    assert not report.findings
    assert "cannot judge drift in 'at'" in str(report)


def timed(rows, start, step=60):
    return rows.assign(at=start + step * np.arange(len(rows)))


@pytest.mark.parametrize("kind", ["gaussian", "lognormal", "kernel"])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_clock_that_has_moved_on_is_not_severe_in_a_model_without_clocks(kind, direction):
    model = cgnb.MixedNB(kinds={"at": kind}).fit(timed(PAST, 1.7e9), "y")
    later = timed(NEW, 1.7e9 + 60 * 4500)[::direction]
    [finding] = cgnb.report(model, later).findings
    assert (finding.column, finding.severe) == ("at", False)
    assert "clock" in finding.message
    assert severe(cgnb.report(model, later.assign(at=1000 * later["at"]))) == [("drift", "at")]


def test_a_clock_is_severe_where_the_model_extrapolates_from_it():
    past = timed(PAST, 1.7e9)
    past = past[(past["y"] == "stays") | past.index.to_series().between(500, 2500)]  # Leavers have the narrower curve.
    model, later = cgnb.MixedNB().fit(past, "y"), timed(NEW, 1.7e9 + 60 * 4500)
    leaves = [model.predict_proba(rows)[:, 0].mean() for rows in (later, timed(NEW, 1.7e9 + 60 * 1000))]
    assert leaves[0] < leaves[1] / 10
    [finding] = cgnb.report(model, later).severe
    assert "leave it out" in finding.message


def test_a_sorted_column_in_another_unit_is_no_clock():
    model = cgnb.MixedNB(kinds={"age": "kernel"}).fit(PAST, "y")
    assert severe(cgnb.report(model, NEW.assign(age=NEW["age"] * 12).sort_values("age"))) == [("drift", "age")]
