"""The pictures: what is drawn, and that users' text stays text."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import ESTIMATORS, blobs, sample_for_all

import cgnb

matplotlib = pytest.importorskip("matplotlib")
pd = pytest.importorskip("pandas")
from matplotlib.figure import Figure  # noqa: E402

from cgnb import plot  # noqa: E402

X, Y = sample_for_all(60)


def axes():
    return Figure().subplots()


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_is_drawn_with_named_axes_and_a_legend(name):
    model = ESTIMATORS[name]().fit(X, Y)
    pictures = [plot.boundary(model, X, Y, features, ax=axes()) for features in ((0, 5), (3, 2))]
    pictures.append(plot.calibration(model, X, Y, ax=axes()))
    if hasattr(model, "explain"):
        pictures += [plot.densities(model, j, ax=axes()) for j in range(6)] + [plot.explanation(model, X[0], ax=axes())]
    else:
        with pytest.raises(TypeError, match="naive Bayes"):
            plot.densities(model, 0)
    for ax in pictures:
        assert ax.get_xlabel() and ax.get_ylabel() and ax.has_data()
        assert {text.get_text() for text in ax.get_legend().get_texts()} in map(set, ("abc", "ab", "ac", "bc"))


@pytest.mark.parametrize("kind", ["gaussian", "lognormal", "boxcox", "kernel"])
def test_a_curve_is_the_models_density(kind):
    model = cgnb.MixedNB(kinds={0: kind}).fit(X[:, :1], Y)
    for k, line in enumerate(plot.densities(model, 0, ax=axes()).lines):
        x, y = line.get_data()
        assert_allclose(y, np.exp(model.predict_joint_log_proba(x[:, None])[:, k]) / model.class_prior_[k], rtol=1e-6)


@pytest.mark.parametrize("make", [cgnb.GaussianNB, cgnb.LinearDiscriminantAnalysis, cgnb.QuadraticDiscriminantAnalysis])
def test_the_regions_are_those_of_a_model_of_the_two_features(make):
    rows, y = blobs()
    ax = plot.boundary(make().fit(rows, y), rows, y, (3, 1), ax=axes())
    image, (left, right, bottom, top) = ax.images[0].get_array(), ax.images[0].get_extent()
    grid = np.stack(np.meshgrid(np.linspace(left, right, 300), np.linspace(bottom, top, 300)), -1).reshape(-1, 2)
    colours = np.array([points.get_facecolor()[0] for points in ax.collections])
    assert (image.reshape(-1, 4) == colours[make().fit(rows[:, [3, 1]], y).predict(grid)]).all(axis=1).mean() > 0.999


def test_the_bars_add_up_to_the_log_odds():
    rows, y = blobs(100, 20)
    model = cgnb.GaussianNB().fit(rows, y)
    for x in rows[0], rows[:1], rows[:1].tolist(), dict(enumerate(rows[0])):
        total = sum(bar.get_width() for bar in plot.explanation(model, x, ax=axes()).patches)
        assert total == pytest.approx(np.diff(np.sort(model.predict_log_proba(rows[:1])[0]))[-1])


def test_text_shows_as_typed():
    labels = np.where(Y == "a", "$5-$10", "_other")
    frame = pd.DataFrame({"$a^$": X[:, 0], "_b": np.where(X[:, 4], r"$\nope$", "<i>")})
    model = cgnb.MixedNB().fit(frame, labels)
    pictures = {
        plot.densities(model, "$a^$", ax=axes()): ["$a^$"],
        plot.densities(model, "_b", ax=axes()): ["_b", r"$\nope$", "&lt;i&gt;"],
        plot.boundary(model, frame, labels, ax=axes()): ["$a^$", "_b", r"$\nope$"],
        plot.calibration(model.merge(cgnb.MixedNB().fit(frame, ["c"] * 60)), frame, labels, ax=axes()): [],
        plot.explanation(model, frame.iloc[0], ax=axes()): ["$a^$", "_b"],
    }
    for ax, texts in pictures.items():
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(svg := io.StringIO(), format="svg")
        assert all(f">{text}</text>" in svg.getvalue() for text in [*texts, "$5-$10", "_other"])


def test_bad_arguments():
    model = cgnb.GaussianNB().fit(X, Y)
    for call, message in [
        (lambda: plot.densities(model, "nope"), "Unknown feature 'nope'"),
        (lambda: plot.boundary(model, X, Y, (1, 1)), "two different"),
        (lambda: plot.boundary(model, X, ["z"] * 60), "'z'"),
        (lambda: plot.explanation(model, X), "one row"),
        (lambda: plot.densities(cgnb.GaussianNB(), 0), "not fitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_calibration_curve_is_scikit_learns(n_classes):
    curve = pytest.importorskip("sklearn.calibration").calibration_curve
    rows, y = blobs(500, 4, n_classes)
    model = cgnb.GaussianNB().fit(rows, y)
    ax = plot.calibration(model, rows, y, n_bins=7, ax=axes())
    drawn = [int(text.get_text()) for text in ax.get_legend().get_texts()]
    assert drawn == ([1] if n_classes == 2 else [0, 1, 2])
    for k, line in zip(drawn, ax.lines, strict=False):
        assert_allclose(line.get_data()[::-1], curve(y == k, model.predict_proba(rows)[:, k], n_bins=7))


@pytest.mark.filterwarnings("ignore")
def test_shaps_plots_draw_the_votes():
    shap = pytest.importorskip("shap")
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    frame = pd.DataFrame({"size": X[:, 0], "town": np.where(X[:, 4], "Oslo", None), "age": X[:, 1]})
    why = cgnb.MixedNB().fit(frame, Y).explain(frame)
    votes = why.to_shap()
    assert_allclose(votes[:, :, "b"].values, why.values[:, :, 1])
    assert_allclose(why[3:5].to_shap().data[:, 0], X[3:5, 0])
    shap.plots.waterfall(votes[int(np.argmax(X[:, 4])), :, 1], show=False)
    assert any("Oslo = town" in text.get_text() for text in pyplot.gcf().axes[0].get_yticklabels())
    for draw, part in (shap.plots.beeswarm, slice(None)), (shap.plots.bar, slice(None)), (shap.plots.scatter, "size"):
        pyplot.close("all")
        draw(votes[:, part, 1], show=False)
        assert pyplot.gcf().axes[0].has_data()
    pyplot.close("all")
