"""Pictures of a fitted model. Each function draws on `ax`, or on a new figure, and returns the Axes."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from ._data.checks import Array, shown
from ._data.labels import encode_rows
from ._estimators.base import Estimator, pick_row
from ._estimators.explanation import contest
from ._estimators.naive import NaiveSnapshot
from ._likelihoods.snapshot import Snapshot

try:
    import matplotlib
    from matplotlib.axes import Axes
    from matplotlib.patches import Patch
except ImportError as error:
    raise ImportError("cgnb.plot needs matplotlib: install cgnb with its `plot` extra.") from error

__all__ = ["boundary", "densities", "explanation"]

_AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
_GRID = 300  # points along each side of the boundary's image
_MAX_LEVELS = 30  # beyond this, only the commonest get bars, and an axis has numbers in place of names


def _snapshot(model: Any, naive: bool) -> Any:
    if not isinstance(model, Estimator):
        raise TypeError(f"Expected a fitted cgnb estimator; got a {type(model).__name__}.")
    snapshot = model._model
    if naive and not isinstance(snapshot, NaiveSnapshot):
        raise TypeError(f"This picture needs a naive Bayes model, and {snapshot.owner} does not score features apart.")
    snapshot.check_ready()
    return snapshot


def _column(model: Snapshot[Any], feature: Any) -> int:
    if isinstance(feature, str) and feature in model.names:
        return model.names.index(feature)
    if isinstance(feature, Integral) and 0 <= int(feature) < model.schema.n_features:
        return int(feature)
    raise ValueError(f"Unknown feature {shown(feature)}: give a name, or a number below {model.schema.n_features}.")


def _colours(n: int) -> Array:
    if n <= 10:
        return matplotlib.colormaps["tab10"](np.arange(n))
    return matplotlib.colormaps["turbo"](np.linspace(0, 1, n))


def _axes(ax: Axes | None, x_label: str, y_label: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set_xlabel(x_label, **_AS_TYPED)
    ax.set_ylabel(y_label, **_AS_TYPED)
    return ax


def _legend(ax: Axes, handles: list[Any], labels: list[Any]) -> Axes:
    """The texts are filled in afterwards, because matplotlib may drop a label that starts with an underscore."""
    legend = ax.legend(handles, ["class"] * len(handles), ncols=1 + len(handles) // 14)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=str(label), **_AS_TYPED)
    return ax


def densities(model: Estimator[Any], feature: int | str, *, ax: Axes | None = None) -> Axes:
    """One feature's distribution in each class: curves, or bars where it is discrete."""
    snapshot = _snapshot(model, naive=True)
    j = _column(snapshot, feature)
    heights, measure, x, levels = snapshot.profile(j)
    ax = _axes(ax, snapshot.names[j], measure)
    live, colours = np.flatnonzero(snapshot.alive), _colours(len(heights))
    handles: list[Any] = []
    if levels is not None:
        kept = np.sort(np.argsort(-heights[live].sum(axis=0), kind="stable")[:_MAX_LEVELS])
        names = [str(levels[i]) for i in kept]
        slanted: dict[str, Any] = {"rotation": 45, "ha": "right"} if sum(map(len, names)) > 50 else {}
        ax.set_xticks(range(len(kept)), names, **slanted, **_AS_TYPED)
    for place, k in enumerate(live):
        if levels is None:
            handles += ax.plot(x, heights[k], color=colours[k])
        else:
            width = 0.8 / len(live)
            ax.bar(np.arange(len(kept)) - 0.4 + (place + 0.5) * width, heights[k, kept], width, color=colours[k])
            handles.append(Patch(color=colours[k]))
    ax.set_ylim(bottom=0)
    return _legend(ax, handles, [snapshot.schema.classes.values[k] for k in live])


def _side(values: Array, levels: list[Any] | None, name: str) -> tuple[Array, Array]:
    """Positions along one side of the image, and the numbers that they stand for."""
    if levels:
        positions = np.linspace(-0.49, len(levels) - 0.51, _GRID)
        return positions, positions.round()
    if np.isnan(values).all():
        raise ValueError(f"X has no observed value of {name!r} to draw.")
    low, high = np.nanmin(values), np.nanmax(values)
    margin = (high - low) / 25 or abs(low) / 25 or 0.5
    positions = np.linspace(low - margin, high + margin, _GRID)
    return positions, np.maximum(positions, low / 2) if low >= 0 else positions  # some models take no other sign


def boundary(model: Estimator[Any], X: Any, y: Any, features: Any = (0, 1), *, ax: Axes | None = None) -> Axes:
    """The rows of X over the class that two features alone would predict, with the others unknown."""
    snapshot = _snapshot(model, naive=False)
    columns = [] if isinstance(features, str | Integral) else [_column(snapshot, feature) for feature in features]
    if len(set(columns)) != 2 or len(columns) != 2:
        raise ValueError(f"features must be two different features; got {shown(features)}.")
    table = snapshot.numbers(snapshot.accept(X))
    table.check_cells(0, snapshot.gaps)
    points = np.concatenate([block[:, columns] for _, block in table.blocks()])
    labels, classes = encode_rows(y, table.n_rows, 1), snapshot.schema.classes
    if -1 in (places := classes.places(labels.classes)):
        raise ValueError(f"y holds {shown(labels.classes.values[places.index(-1)])}, which is not one of the classes.")
    truth, names = np.array(places)[labels.codes.array()], [snapshot.names[j] for j in columns]
    (x0, across), (x1, up) = map(_side, points.T, map(snapshot.levels, columns), names)
    winners = [snapshot.marginal_scores(np.c_[across, np.full(_GRID, v)], columns).argmax(axis=1) for v in up]
    ax, colours = _axes(ax, *names), _colours(len(classes))
    extent = x0[0], x0[-1], x1[0], x1[-1]
    ax.imshow(colours[np.array(winners)], extent=extent, origin="lower", aspect="auto", alpha=0.25)
    for axis, levels in zip((ax.xaxis, ax.yaxis), map(snapshot.levels, columns), strict=True):
        if levels and len(levels) <= _MAX_LEVELS:
            axis.set_ticks(range(len(levels)), list(map(str, levels)), **_AS_TYPED)
    style: dict[str, Any] = {"s": 22, "edgecolors": "white", "linewidths": 0.4}
    handles = [ax.scatter(*points[truth == k].T, color=colour, **style) for k, colour in enumerate(colours)]
    return _legend(ax, handles, classes.values)


def explanation(model: Estimator[Any], x: Any, *, ax: Axes | None = None) -> Axes:
    """The strongest votes for one row's winner over its runner-up. x is a row, or a table of one row."""
    snapshot = _snapshot(model, naive=True)
    nested = isinstance(x, list | tuple) and len(x) > 0 and np.ndim(x[0]) == 1
    table = snapshot.accept(x) if nested or getattr(x, "ndim", len(getattr(x, "shape", ""))) == 2 else None
    table = table or pick_row(snapshot, x)
    if table.n_rows != 1:
        raise ValueError(f"Expected one row; got {table.n_rows}.")
    winner, rival, proba, votes = contest(snapshot.explain(table, 1), shown=12)
    lengths = np.array([vote for _, vote in votes])
    reach = 1.2 * np.abs(lengths).max(where=np.isfinite(lengths), initial=1)  # an infinite vote is drawn this long
    ax, labels = _axes(ax, "vote (log-odds)", "feature"), snapshot.schema.classes.values
    colours, drawn = _colours(len(labels))[[labels.index(winner), labels.index(rival)]], np.clip(lengths, -reach, reach)
    ax.barh(range(len(votes)), drawn, color=colours[(lengths < 0).astype(int)])
    for place, vote in enumerate(lengths):
        ax.annotate(f"{vote:+.3g}", (max(drawn[place], 0), place), (4, 0), textcoords="offset points", va="center")
    ax.set_yticks(range(len(votes)), [name for name, _ in votes], **_AS_TYPED)
    ax.set_ylim(len(votes) - 0.4, -0.6)
    ax.set_xlim(min(drawn.min(), 0) - 0.05 * reach, max(drawn.max(), 0) + 0.35 * reach)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_title(f"{winner} (p = {proba[0]:.3g})\nover {rival} (p = {proba[1]:.3g})", **_AS_TYPED)
    return _legend(ax, [Patch(color=colour) for colour in colours], [winner, rival])
