"""Writes a report as HTML with pictures. Any text that may be a user's is escaped, by `_tag` or by `_text`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from html import escape

import numpy as np

from .._data.checks import Array
from .._estimators.notebook import NOT_MATHEMATICS
from .changes import percent
from .columns import Column
from .findings import Finding
from .scores import CalibrationCurve, Scores
from .training import Distribution

# These keep the page short. It shows the commonest classes, and the columns that have findings or most evidence.
SHOWN_FINDINGS = 20
SHOWN_CLASSES = 30
CONFUSED_CLASSES = 12
SHOWN_COLUMNS = 60
WIDTH = 240  # A picture is as many pixels wide as the narrowest card.
CATEGORY_CHARACTERS = 17  # This many fit beside a picture's bars.
METRIC_FORMATS = {
    "accuracy": ("accuracy", ".1%"),
    "log_loss": ("log-loss", ".3f"),
    "roc_auc": ("ROC AUC", ".3f"),
    "average_precision": ("average precision", ".3f"),
}

# Every rule is for the report alone, and it has its own colours, since a notebook's page is shared and may be dark.
STYLE = """
& {max-width: 1100px; margin: auto; padding: 16px; font: 15px/1.45 system-ui, sans-serif; color: #1c2430;
   background: #fff; overflow-wrap: anywhere}
& h1 {font-size: 22px; margin: 0 0 12px}
& h2 {font-size: 17px; margin: 22px 0 8px}
& h3 {font-size: 15px; margin: 0}
& p {margin: 0 0 8px}
& small {display: block; font-size: 13px; color: #586374}
& .cards {display: grid; grid-template-columns: repeat(auto-fill, minmax(min(240px, 100%), 1fr));
  gap: 10px; margin: 6px 0}
& .wide {grid-template-columns: repeat(auto-fit, minmax(min(300px, 100%), 1fr))}
& .card {border: 1px solid #d9dee6; border-radius: 6px; padding: 10px 12px; overflow-x: auto}
& .card.flagged {border-color: #c2410c; box-shadow: 0 0 0 1px #c2410c}
& .finding {border-left: 4px solid #c2410c; background: #fdf3ec; padding: 7px 12px}
& .finding b {color: #9a3412; margin-right: 8px}
& table {border-collapse: collapse; width: 100%; margin: 4px 0 12px; font-size: 14px; overflow-wrap: normal}
& tr {background: none}
& th, & td {padding: 3px 6px; text-align: right; color: inherit; border-bottom: 1px solid #edf0f4}
& th {font-weight: 500; color: #586374; max-width: 9em; overflow: hidden; text-overflow: ellipsis; white-space: nowrap}
& th:first-child {text-align: left}
& svg {display: block; width: 100%; max-width: 300px; margin-top: 8px; overflow: visible}
& text {font-size: 10.5px; fill: #586374}
& .training {fill: #c9d1dc; color: #a9b4c4}
& .now {fill: #1d5fbf; color: #1d5fbf}
& .axis {stroke: #a9b4c4; fill: none}
& polyline {stroke: #1d5fbf; stroke-width: 1.5; fill: none}
""".replace("&", ".cgnb-report")


def format_metrics(scores: Scores) -> list[tuple[str, str, str]]:
    """Return each known metric's name, the model's figure, and that of the priors."""
    return [
        (name, format(scores.metrics[key], form), format(scores.baseline[key], form))
        for key, (name, form) in METRIC_FORMATS.items()
        if not math.isnan(scores.metrics[key])
    ]


def label_finding(finding: Finding) -> str:
    return f"severe {finding.kind}" if finding.severe else finding.kind


def sort_by_evidence(columns: list[Column]) -> list[Column]:
    return sorted(columns, key=lambda column: -(column.evidence or 0))


def write_document(headline: str, fragment: str) -> str:
    """Return a whole HTML page around the fragment."""
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    title = _tag("title", headline)
    return f'<!DOCTYPE html>\n<html lang="en"><head>{head}{title}</head><body>\n{fragment}\n</body></html>\n'


def write_fragment(
    headline: str, findings: list[Finding], notes: list[str], scores: Scores | None, columns: list[Column], n_rows: int
) -> str:
    """Return the report as one element, for a notebook or a page."""
    parts = [f"<style>{STYLE}</style>", _tag("h1", headline)]
    for finding in findings[:SHOWN_FINDINGS]:
        parts.append(_box("p", "finding", [_tag("b", label_finding(finding)), _tag("span", finding.message)]))
    parts += _note_omitted(len(findings) - SHOWN_FINDINGS, "finding")
    parts += [_tag("small", note) for note in notes]
    parts += _write_quality(scores) if scores else []
    parts += _write_columns(columns, findings, n_rows)
    return _box("div", f"cgnb-report {NOT_MATHEMATICS}", parts)


def _write_quality(scores: Scores) -> list[str]:
    """Return the section with the metrics, the confusion matrix and the calibration curve."""
    classes, rows, precision, recall = scores.classes, scores.class_rows, scores.precision, scores.recall
    listed, confused = (np.sort(np.argsort(-rows, kind="stable")[:n]) for n in (SHOWN_CLASSES, CONFUSED_CLASSES))
    by_class = [
        (classes[k], f"{rows[k]:,}", f"{precision[classes[k]]:.1%}", f"{recall[classes[k]]:.1%}") for k in listed
    ]
    matrix = scores.confusion.to_matrix(confused)
    counts = [(classes[k], *(f"{count:,}" for count in row)) for k, row in zip(confused, matrix, strict=True)]
    cards = [
        [
            _tag("h3", "Metrics"),
            _table(["", "model", "priors alone"], format_metrics(scores)),
            _table(["class", "rows", "precision", "recall"], by_class),
            *_note_omitted(len(classes) - SHOWN_CLASSES, "class", "classes"),
        ],
        [
            _tag("h3", "Confusion"),
            _tag("small", "A row is a true class, and a column a predicted one."),
            _table(["", *(classes[k] for k in confused)], counts),
            *_note_omitted(len(classes) - CONFUSED_CLASSES, "class", "classes"),
        ],
        [
            _tag("h3", "Calibration"),
            _tag("small", f"Of {scores.calibration.subject}. Points on the diagonal can be acted on."),
            _draw_calibration(scores.calibration),
        ],
    ]
    return [_tag("h2", "Quality"), _box("div", "cards wide", [_box("div", "card", card) for card in cards])]


def _write_columns(columns: list[Column], findings: list[Finding], n_rows: int) -> list[str]:
    """Return the section with a card for each column. Those with findings come first."""
    flagged = {finding.column for finding in findings}
    columns = sorted(sort_by_evidence(columns), key=lambda column: column.name not in flagged)
    cards = [
        _box("div", "card flagged" if column.name in flagged else "card", _write_column(column, n_rows))
        for column in columns[:SHOWN_COLUMNS]
    ]
    legend = (
        '<small><span class="training">■</span> in training &nbsp; <span class="now">■</span> in these rows</small>'
    )
    return [
        _tag("h2", "Columns"),
        legend,
        _box("div", "cards", cards),
        *_note_omitted(len(columns) - SHOWN_COLUMNS, "column"),
    ]


def _write_column(column: Column, n_rows: int) -> list[str]:
    """Return the contents of one column's card."""
    evidence = "" if column.evidence is None else f", {percent(column.evidence)} of the evidence"
    facts = [f"{percent(column.gaps / n_rows)} missing" if column.gaps or column.training_gaps else "none missing"]
    if column.training_gaps is not None and (column.gaps or column.training_gaps):
        facts.append(f"{percent(column.training_gaps)} in training")
    picture = [_draw_distribution(column.distribution, column.kind == "date")] if column.distribution else []
    lines = [column.kind + evidence, "; ".join(facts)]
    if column.unseen and column.kind == "text":
        lines.append(count_noun(column.unseen, "unseen word"))
    elif column.unseen:
        lines.append(f"unseen categories in {count_noun(column.unseen, 'row')}")
    return [_tag("h3", column.name), *(_tag("small", line) for line in lines), *picture]


def _table(headings: list[object], rows: Sequence[tuple[object, ...]]) -> str:
    """Return a table in which each row's first cell is its heading."""
    lines = ["".join(_tag("th", heading) for heading in headings)]
    lines += [_tag("th", first) + "".join(_tag("td", cell) for cell in rest) for first, *rest in rows]
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def _tag(name: str, text: object) -> str:
    """Return an element that holds the text, escaped."""
    return f"<{name}>{escape(str(text))}</{name}>"


def _box(name: str, style: str, markup: list[str]) -> str:
    """Return an element of that CSS class around markup that is already escaped."""
    return "\n".join([f'<{name} class="{style}">', *markup, f"</{name}>"])


def count_noun(n: int, noun: str, plural: str = "") -> str:
    """Return the number with the noun, in the plural if it needs that."""
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def _note_omitted(n: int, noun: str, plural: str = "") -> list[str]:
    """Return a line that says how many things are not shown, if any are not."""
    return [_tag("small", f"Not shown: {count_noun(n, noun, plural)}.")] if n > 0 else []


# The pictures are inline SVG, and take their colours from the style sheet.


def _svg(title: str, height: int, shapes: list[str]) -> str:
    return f'<svg viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{title}">{"".join(shapes)}</svg>'


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _bar(style: str, x: float, y: float, width: float, height: float) -> str:
    return f'<rect class="{style}" x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"/>'


def _draw_distribution(shares: Distribution, dates: bool) -> str:
    """Return a column's picture. Training's bars are broad and pale, and those of X stand narrow in front of them."""
    if shares.edges is not None:
        return _draw_histogram(shares, shares.edges, dates)
    shapes, scale = [], 100 / max(shares.training.max(), shares.now.max())
    for i, (category, before, now) in enumerate(zip(shares.levels or [], shares.training, shares.now, strict=True)):
        name = category if len(category) <= CATEGORY_CHARACTERS else category[: CATEGORY_CHARACTERS - 1] + "…"
        shapes += [
            f"<g><title>{escape(category)}: {percent(before)} in training, {percent(now)} now</title>",
            _text(106, 16 * i + 11, name, "end"),
            _bar("training", 112, 16 * i + 1, scale * before, 13),
            _bar("now", 112, 16 * i + 5, scale * now, 5),
            _text(116 + scale * max(before, now), 16 * i + 11, f"{now:.0%}", "start"),
            "</g>",
        ]
    return _svg("The commonest categories", 16 * len(shares.now), shapes)


def _draw_histogram(shares: Distribution, edges: Array, dates: bool) -> str:
    """Return a picture with a wide bar for training and a narrow one for X between each two edges."""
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


def _draw_calibration(curve: CalibrationCurve) -> str:
    """Return the calibration curve. A point's area grows with its rows."""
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
