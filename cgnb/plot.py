"""Draws pictures of a fitted model. Each function draws on `ax`, or on a new figure, and returns the Axes."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from ._data.checks import Array, check_whole, shown
from ._data.labels import Labels
from ._estimators.base import Estimator
from ._estimators.explanation import contest
from ._estimators.naive import NaiveEstimator
from ._families.discrete import Complement
from ._model.marginals import categories_of, domain, marginal_scores, profile
from ._model.model import Model
from ._model.scoring import PROBA, predict

try:
    import matplotlib
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.patches import Patch
except ImportError as error:
    raise ImportError("cgnb.plot needs matplotlib: install cgnb with its `plot` extra.") from error

__all__ = ["boundary", "calibration", "densities", "explanation"]

# These settings keep matplotlib from reading the dollar signs in users' text as mathematics.
_AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
_GRID = 300  # The boundary's image has this many points along each side, which is about one for every two pixels.
_MAX_CATEGORIES = 30  # Beyond this, only the commonest get bars, and an axis has numbers in place of names.


def _get_model(model: Estimator, naive: bool) -> Model:
    """Return the estimator's model, ready to predict. With `naive`, it must score each feature apart."""
    if not isinstance(model, Estimator):
        raise TypeError(f"Expected a fitted cgnb estimator; got a {type(model).__name__}.")
    fitted = model._finish_model()
    if naive and not fitted.recipe.family.naive:
        raise TypeError(
            f"This picture needs a naive Bayes model, and {fitted.encoder.reader.owner} does not score features apart."
        )
    fitted.check_ready()
    return fitted


def _find_column(model: Model, feature: object) -> int:
    """Return the number of a feature that is given by its name or its number."""
    if isinstance(feature, str) and feature in model.encoder.names:
        return model.encoder.names.index(feature)
    if isinstance(feature, Integral) and 0 <= int(feature) < model.encoder.schema.n_features:
        return int(feature)
    raise ValueError(
        f"Unknown feature {shown(feature)}: give a name, or a number below {model.encoder.schema.n_features}."
    )


def _choose_colours(n: int) -> Array:
    """Return a distinct colour for each of n classes, of the shape (n, 4)."""
    if n <= 10:
        return matplotlib.colormaps["tab10"](np.arange(n))
    return matplotlib.colormaps["turbo"](np.linspace(0, 1, n))


def _label_axes(ax: Axes | None, x_label: str, y_label: str) -> Axes:
    """Return `ax`, or the Axes of a new figure, with those labels."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set_xlabel(x_label, **_AS_TYPED)
    ax.set_ylabel(y_label, **_AS_TYPED)
    return ax


def _add_legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[object]) -> Axes:
    """Add a legend. Its texts are filled in afterwards, as matplotlib may drop one that starts with an underscore."""
    legend = ax.legend(handles, ["class"] * len(handles), ncols=1 + len(handles) // 14)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=str(label), **_AS_TYPED)
    return ax


def densities(model: Estimator, feature: int | str, *, ax: Axes | None = None) -> Axes:
    """Draw one feature's distribution in each class: curves, or bars where it is discrete.

    Parameters
    ----------
    model : estimator
        A fitted naive Bayes model.
    feature : int or str
        Its number or name.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        Those drawn on.

    Examples
    --------
    >>> from cgnb import GaussianNB, plot
    >>> X = [[150, 7.0], [170, 7.5], [160, 7.8], [90, 5.5], [110, 6.0], [95, 6.2]]
    >>> y = ["apple", "apple", "apple", "lime", "lime", "lime"]
    >>> ax = plot.densities(GaussianNB().fit(X, y), 0)
    >>> len(ax.lines)
    2
    """
    fitted = _get_model(model, naive=True)
    j = _find_column(fitted, feature)
    (x, quantity, bars, labels), logs = profile(fitted, j)
    heights, categories = np.exp(logs), (categories_of(fitted, j) or labels or x.tolist()) if bars else None
    if fitted.recipe.family is Complement:  # Its scores are not likelihoods.
        heights, quantity = logs, "weight of one count"
    ax = _label_axes(ax, fitted.encoder.names[j], quantity)
    weighted, colours = np.flatnonzero(fitted.class_weights), _choose_colours(len(heights))
    handles: list[Artist] = []
    if categories is not None:
        kept = np.sort(np.argsort(-heights[weighted].sum(axis=0), kind="stable")[:_MAX_CATEGORIES])
        names = [str(categories[i]) for i in kept]
        slanted: dict[str, Any] = {"rotation": 45, "ha": "right"} if sum(map(len, names)) > 50 else {}
        ax.set_xticks(range(len(kept)), names, **slanted, **_AS_TYPED)
    for place, k in enumerate(weighted):
        if categories is None:
            handles += ax.plot(x, heights[k], color=colours[k])
        else:
            width = 0.8 / len(weighted)
            ax.bar(np.arange(len(kept)) - 0.4 + (place + 0.5) * width, heights[k, kept], width, color=colours[k])
            handles.append(Patch(color=colours[k]))
    ax.set_ylim(bottom=0)
    return _add_legend(ax, handles, [fitted.classes.values[k] for k in weighted])


def _lay_out_side(fitted: Model, j: int, values: Array) -> tuple[Array, Array]:
    """Return the positions along one side of the boundary's image, and the values of column j that they stand for."""
    if categories := categories_of(fitted, j):
        positions = np.linspace(-0.49, len(categories) - 0.51, _GRID)
        return positions, positions.round()
    if np.isnan(values).all():
        raise ValueError(f"X has no observed value of {fitted.encoder.names[j]!r} to draw.")
    low, high = np.nanmin(values), np.nanmax(values)
    margin = (high - low) / 25 or abs(low) / 25 or 0.5
    positions = np.linspace(low - margin, high + margin, _GRID)
    allows = domain(fitted, j)
    inside = np.clip(positions, low, high)  # The margins may lie outside the column's domain, and so may fractions.
    return positions, np.where(allows(positions), positions, np.where(allows(inside), inside, inside.round()))


def _number_labels(fitted: Model, labels: Labels) -> Array:
    """Return each row's class number, and raise for a label that the model does not know."""
    if -1 in (places := fitted.classes.places(labels.classes)):
        raise ValueError(f"y holds {shown(labels.classes.values[places.index(-1)])}, which is not one of the classes.")
    return np.array(places)[labels.codes.array()]


def boundary(
    model: Estimator, X: Any, y: Any, features: Sequence[int | str] = (0, 1), *, ax: Axes | None = None
) -> Axes:
    """Draw the rows over the class that two features alone would predict, with the others unknown.

    Parameters
    ----------
    model : estimator
        Any fitted model.
    X : array-like or table of shape (n_rows, n_features)
        The rows to draw, with all their columns.
    y : array-like of shape (n_rows,)
        Their labels.
    features : pair of int or str, default=(0, 1)
        Those across and up, by number or name.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        Those drawn on.

    Examples
    --------
    >>> from cgnb import GaussianNB, plot
    >>> X = [[150, 7.0], [170, 7.5], [160, 7.8], [90, 5.5], [110, 6.0], [95, 6.2]]
    >>> y = ["apple", "apple", "apple", "lime", "lime", "lime"]
    >>> plot.boundary(GaussianNB().fit(X, y), X, y).get_ylabel()
    'x1'
    """
    fitted = _get_model(model, naive=False)
    columns = [] if isinstance(features, str | Integral) else [_find_column(fitted, feature) for feature in features]
    if len(set(columns)) != 2 or len(columns) != 2:
        raise ValueError(f"features must be two different features; got {shown(features)}.")
    batch = fitted.encoder.reader.batch(X, y, None, fitted.encoder.schema, 1)
    table, classes = fitted.encoder.numbers(batch.table), fitted.classes
    table.check_cells(0, fitted.encoder.skips_missing)
    points = np.concatenate([block[:, columns] for _, block in table.blocks()])
    truth, names = _number_labels(fitted, batch.labels), [fitted.encoder.names[j] for j in columns]
    (x0, across), (x1, up) = (_lay_out_side(fitted, j, values) for j, values in zip(columns, points.T, strict=True))
    grid = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    winners = [marginal_scores(fitted, part, columns).argmax(axis=1) for part in np.array_split(grid, 10)]
    ax, colours = _label_axes(ax, *names), _choose_colours(len(classes))
    extent = x0[0], x0[-1], x1[0], x1[-1]
    ax.imshow(colours[np.reshape(winners, (_GRID, _GRID))], extent=extent, origin="lower", aspect="auto", alpha=0.25)
    for axis, categories in zip((ax.xaxis, ax.yaxis), (categories_of(fitted, j) for j in columns), strict=True):
        if categories and len(categories) <= _MAX_CATEGORIES:
            axis.set_ticks(range(len(categories)), list(map(str, categories)), **_AS_TYPED)
    style: dict[str, Any] = {"s": 22, "edgecolors": "white", "linewidths": 0.4}
    handles = [ax.scatter(*points[truth == k].T, color=colour, **style) for k, colour in enumerate(colours)]
    return _add_legend(ax, handles, classes.values)


def explanation(model: Estimator, x: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the strongest votes for one row's winner over its runner-up.

    Parameters
    ----------
    model : estimator
        A fitted naive Bayes model.
    x : row, or table of one row
        A row is what `predict_one` takes.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        Those drawn on.

    Examples
    --------
    >>> from cgnb import GaussianNB, plot
    >>> X = [[150, 7.0], [170, 7.5], [160, 7.8], [90, 5.5], [110, 6.0], [95, 6.2]]
    >>> y = ["apple", "apple", "apple", "lime", "lime", "lime"]
    >>> plot.explanation(GaussianNB().fit(X, y), [130, 6.6]).get_xlabel()
    'vote (log-odds)'
    """
    fitted = _get_model(model, naive=True)
    assert isinstance(model, NaiveEstimator)
    why = model.explain(x)
    if len(why) != 1:
        raise ValueError(f"Expected one row; got {len(why)}.")
    winner, rival, proba, votes = contest(why, shown=12)
    lengths = np.array([vote for _, vote in votes])
    longest = 1.2 * np.abs(lengths).max(where=np.isfinite(lengths), initial=1)  # An infinite vote is drawn this long.
    ax, labels = _label_axes(ax, "vote (log-odds)", "feature"), fitted.classes.values
    colours = _choose_colours(len(labels))[[labels.index(winner), labels.index(rival)]]
    drawn = np.clip(lengths, -longest, longest)
    ax.barh(range(len(votes)), drawn, color=colours[(lengths < 0).astype(int)])
    for place, vote in enumerate(lengths):
        ax.annotate(f"{vote:+.3g}", (max(drawn[place], 0), place), (4, 0), textcoords="offset points", va="center")
    ax.set_yticks(range(len(votes)), [name for name, _ in votes], **_AS_TYPED)
    ax.set_ylim(len(votes) - 0.4, -0.6)
    ax.set_xlim(min(drawn.min(), 0) - 0.05 * longest, max(drawn.max(), 0) + 0.35 * longest)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_title(f"{winner} (p = {proba[0]:.3g})\nover {rival} (p = {proba[1]:.3g})", **_AS_TYPED)
    return _add_legend(ax, [Patch(color=colour) for colour in colours], [winner, rival])


def calibration(model: Estimator, X: Any, y: Any, *, n_bins: int = 10, ax: Axes | None = None) -> Axes:
    """Draw how often a class is the true one, against the probability that the model gave it.

    Points on the diagonal are probabilities that can be acted on. A curve flatter than it is too sure.

    Parameters
    ----------
    model : estimator
        Any fitted cgnb estimator.
    X : table
        Rows that the model was not trained on.
    y : array-like or str
        Their labels, or the name of the column that holds them.
    n_bins : int, default=10
        Rows are pooled in this many equal ranges of probability. An empty range has no point.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        With a curve for each class. Of two classes only the second is drawn, since the first is its mirror image.

    Examples
    --------
    >>> import cgnb
    >>> X, y = [[1.0], [2.0], [4.0], [3.0], [5.0], [6.0]], ["no", "no", "no", "yes", "yes", "yes"]
    >>> cgnb.plot.calibration(cgnb.GaussianNB().fit(X, y), X, y).get_xlabel()
    'predicted probability'
    """
    fitted, n_bins = _get_model(model, naive=False), check_whole("n_bins", n_bins, 1)
    labels = fitted.classes.values
    drawn = [1] if len(labels) == 2 else np.flatnonzero(fitted.class_weights).tolist()
    rows, predicted, observed = np.zeros((3, len(labels), n_bins))
    for batch in fitted.encoder.reader.batches(X, y, None, fitted.encoder.schema, model.n_jobs):
        proba, truth = predict(fitted, batch.table, PROBA, model.n_jobs), _number_labels(fitted, batch.labels)
        for k in drawn:
            bins = np.searchsorted(np.linspace(0, 1, n_bins + 1)[1:-1], proba[:, k])
            rows[k] += np.bincount(bins, minlength=n_bins)
            predicted[k] += np.bincount(bins, proba[:, k], n_bins)
            observed[k] += np.bincount(bins, truth == k, n_bins)
    ax, colours = _label_axes(ax, "predicted probability", "share of rows in that class"), _choose_colours(len(labels))
    handles: list[Artist] = []
    for k in drawn:
        filled = rows[k] > 0
        x, share = predicted[k, filled] / rows[k, filled], observed[k, filled] / rows[k, filled]
        handles += ax.plot(x, share, "o-", color=colours[k])
    ax.plot([0, 1], [0, 1], ":", color="grey", zorder=0)
    return _add_legend(ax, handles, [labels[k] for k in drawn])
