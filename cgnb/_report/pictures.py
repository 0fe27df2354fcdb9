"""The page's pictures, as inline SVG. Their colours come from its style sheet."""

from __future__ import annotations

from html import escape

import numpy as np

from .._data.checks import Array
from .changes import percent
from .scores import CalibrationCurve
from .training import Distribution

WIDTH = 240
LEVEL_CHARACTERS = 17


def _svg(title: str, height: int, shapes: list[str]) -> str:
    return f'<svg viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{title}">{"".join(shapes)}</svg>'


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _bar(style: str, x: float, y: float, width: float, height: float) -> str:
    return f'<rect class="{style}" x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"/>'


def distribution(shares: Distribution, dates: bool) -> str:
    """Training's bars are broad and pale, and those of X stand narrow in front of them."""
    if shares.edges is not None:
        return _histogram(shares, shares.edges, dates)
    shapes, scale = [], 100 / max(shares.training.max(), shares.now.max())
    for i, (level, before, now) in enumerate(zip(shares.levels or [], shares.training, shares.now, strict=True)):
        name = level if len(level) <= LEVEL_CHARACTERS else level[: LEVEL_CHARACTERS - 1] + "…"
        shapes += [
            f"<g><title>{escape(level)}: {percent(before)} in training, {percent(now)} now</title>",
            _text(106, 16 * i + 11, name, "end"),
            _bar("training", 112, 16 * i + 1, scale * before, 13),
            _bar("now", 112, 16 * i + 5, scale * now, 5),
            _text(116 + scale * max(before, now), 16 * i + 11, f"{now:.0%}", "start"),
            "</g>",
        ]
    return _svg("The commonest levels", 16 * len(shares.now), shapes)


def _histogram(shares: Distribution, edges: Array, dates: bool) -> str:
    step, scale = WIDTH / len(shares.now), 78 / max(shares.training.max(), shares.now.max())
    shapes = [f'<path class="axis" d="M0 80.5H{WIDTH}"/>']
    for i, (before, now) in enumerate(zip(scale * shares.training, scale * shares.now, strict=True)):
        shapes.append(_bar("training", step * i + 0.5, 80 - before, step - 1, before))
        shapes.append(_bar("now", step * (i + 0.3), 80 - now, 0.4 * step, now))
    middle = len(edges) // 2
    for i, anchor in {middle: "middle", 0: "start", len(edges) - 1: "end"}.items():
        name = str(np.datetime64(int(edges[i]), "s"))[:10] if dates else f"{edges[i]:,.10g}"
        shapes += [f'<path class="axis" d="M{step * i:.1f} 80v4"/>', _text(step * i, 95, name, anchor)]
    return _svg("A histogram of the values", 98, shapes)


def calibration(curve: CalibrationCurve) -> str:
    """A point's area grows with its rows."""
    left, bottom, side = 44, 190, 180
    shapes = [f'<path class="axis" d="M{left} {bottom - side}v{side}h{side}M{left} {bottom}l{side} -{side}"/>']
    for share in 0, 0.5, 1:
        shapes.append(_text(left + side * share, bottom + 15, f"{share:.0%}"))
        shapes.append(_text(left - 7, bottom - side * share + 4, f"{share:.0%}", "end"))
    xs, ys = left + side * curve.predicted, bottom - side * curve.observed
    shapes.append(f'<polyline points="{" ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))}"/>')
    for x, y, rows in zip(xs, ys, curve.rows, strict=True):
        circle = f'<circle class="now" cx="{x:.1f}" cy="{y:.1f}" r="{1.5 + 5 * (rows / curve.rows.max()) ** 0.5:.1f}">'
        shapes.append(f"{circle}<title>{rows:,} rows</title></circle>")
    shapes.append(_text(left + side / 2, bottom + 30, "predicted"))
    shapes.append(f'<g transform="translate(8 {bottom - side / 2}) rotate(-90)">{_text(0, 0, "observed")}</g>')
    return _svg("The calibration curve", bottom + 34, shapes)
