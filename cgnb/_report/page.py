"""A report as HTML. All text that may be a user's passes through `_tag`, which escapes it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from .._estimators.notebook import NOT_MATHEMATICS
from . import pictures
from .changes import percent
from .columns import Column

if TYPE_CHECKING:
    from .result import Report

SHOWN_FINDINGS = 20
SHOWN_CLASSES = 30  # the commonest
CONFUSED_CLASSES = 12
SHOWN_COLUMNS = 60  # those with findings, and then those with most evidence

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


def headline(report: Report) -> str:
    found = _counted(len(report.findings), "finding") if report.findings else "no findings"
    return f"{report.estimator} on {_counted(report.n_rows, 'row')}: {found}"


def figures(metrics: dict[str, float], baseline: dict[str, float]) -> list[tuple[str, str, str]]:
    """Each metric's name, the model's figure, and that of the priors."""
    forms = {"accuracy": ("accuracy", ".1%"), "log_loss": ("log-loss", ".3f"), "roc_auc": ("ROC AUC", ".3f")}
    return [
        (name, format(metrics[key], form), format(baseline[key], form))
        for key, (name, form) in forms.items()
        if not math.isnan(metrics[key])
    ]


def by_evidence(columns: list[Column]) -> list[Column]:
    return sorted(columns, key=lambda column: -(column.evidence or 0))


def document(report: Report) -> str:
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    title = _tag("title", headline(report))
    return f'<!DOCTYPE html>\n<html lang="en"><head>{head}{title}</head><body>\n{fragment(report)}\n</body></html>\n'


def fragment(report: Report) -> str:
    parts = [f"<style>{STYLE}</style>", _tag("h1", headline(report))]
    for kind, _, message in report.findings[:SHOWN_FINDINGS]:
        parts.append(_box("p", "finding", [_tag("b", kind), _tag("span", message)]))
    parts += _more(len(report.findings) - SHOWN_FINDINGS, "finding")
    parts += [_tag("small", note) for note in report.unjudged]
    parts += _quality(report) + _columns(report)
    return _box("div", f"cgnb-report {NOT_MATHEMATICS}", parts)


def _quality(report: Report) -> list[str]:
    classes, confusion, precision, recall = report.classes, report.confusion, report.precision, report.recall
    if not (report.metrics and report.baseline and report.calibration and classes and precision and recall):
        return []
    assert confusion is not None
    rows = confusion.sum(axis=1)
    listed, confused = (np.sort(np.argsort(-rows, kind="stable")[:most]) for most in (SHOWN_CLASSES, CONFUSED_CLASSES))
    by_class = [
        (classes[k], f"{rows[k]:,}", f"{precision[classes[k]]:.1%}", f"{recall[classes[k]]:.1%}") for k in listed
    ]
    counts = [(classes[k], *(f"{count:,}" for count in confusion[k, confused])) for k in confused]
    cards = [
        [
            _tag("h3", "Metrics"),
            _table(["", "model", "priors alone"], figures(report.metrics, report.baseline)),
            _table(["class", "rows", "precision", "recall"], by_class),
            *_more(len(classes) - SHOWN_CLASSES, "class", "classes"),
        ],
        [
            _tag("h3", "Confusion"),
            _tag("small", "A row is a true class, and a column a predicted one."),
            _table(["", *(classes[k] for k in confused)], counts),
            *_more(len(classes) - CONFUSED_CLASSES, "class", "classes"),
        ],
        [
            _tag("h3", "Calibration"),
            _tag("small", f"Of {report.calibration.subject}. Points on the diagonal can be acted on."),
            pictures.calibration(report.calibration),
        ],
    ]
    return [_tag("h2", "Quality"), _box("div", "cards wide", [_box("div", "card", card) for card in cards])]


def _columns(report: Report) -> list[str]:
    flagged = {finding.column for finding in report.findings}
    columns = sorted(by_evidence(report.columns), key=lambda column: column.name not in flagged)
    cards = [
        _box("div", "card flagged" if column.name in flagged else "card", _column(column, report.n_rows))
        for column in columns[:SHOWN_COLUMNS]
    ]
    legend = (
        '<small><span class="training">■</span> in training &nbsp; <span class="now">■</span> in these rows</small>'
    )
    return [_tag("h2", "Columns"), legend, _box("div", "cards", cards), *_more(len(columns) - SHOWN_COLUMNS, "column")]


def _column(column: Column, n_rows: int) -> list[str]:
    evidence = "" if column.evidence is None else f", {percent(column.evidence)} of the evidence"
    facts = [f"{percent(column.gaps / n_rows)} gaps" if column.gaps or column.training_gaps else "no gaps"]
    if column.training_gaps is not None and (column.gaps or column.training_gaps):
        facts.append(f"{percent(column.training_gaps)} in training")
    picture = [pictures.distribution(column.distribution, column.kind == "date")] if column.distribution else []
    lines = [column.kind + evidence, "; ".join(facts)]
    lines += [f"unseen levels in {_counted(column.unseen, 'row')}"] * bool(column.unseen)
    return [_tag("h3", column.name), *(_tag("small", line) for line in lines), *picture]


def _table(headings: list[object], rows: Sequence[tuple[object, ...]]) -> str:
    lines = ["".join(_tag("th", heading) for heading in headings)]
    lines += [_tag("th", first) + "".join(_tag("td", cell) for cell in rest) for first, *rest in rows]
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def _tag(name: str, text: object) -> str:
    return f"<{name}>{escape(str(text))}</{name}>"


def _box(name: str, style: str, markup: list[str]) -> str:
    return "\n".join([f'<{name} class="{style}">', *markup, f"</{name}>"])


def _counted(n: int, noun: str, plural: str = "") -> str:
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def _more(n: int, noun: str, plural: str = "") -> list[str]:
    return [_tag("small", f"Not shown: {_counted(n, noun, plural)}.")] if n > 0 else []
