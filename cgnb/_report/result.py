"""The class `Report`, which `report` returns, and its printed text."""

from __future__ import annotations

import os
import textwrap
from functools import cached_property
from pathlib import Path

import numpy as np

from .._data.checks import Array, shown
from .changes import percent
from .columns import Column
from .findings import Finding
from .page import count_noun, format_metrics, label_finding, sort_by_evidence, write_document, write_fragment
from .scores import Scores

# With these limits, a printed report fits one screen.
PRINTED_FINDINGS = 8
PRINTED_COLUMNS = 4
LINE_WIDTH = 100


class Report:
    """A report says whether a model can be trusted on some rows. `report` returns one.

    It prints as short text, and shows as a page in a notebook. The attributes are None without labels.

    Parameters
    ----------
    estimator : str
        The name of the model's class.
    n_rows : int
        How many rows were read.
    findings : list of named tuples
        Each has a `kind`, a `column` (a name, or None), a `message` that says what to do, a `size` from 0 to 1, and
        whether it is `severe`. They are sorted by kind, and then from the largest down. The kinds are "leak", "drift",
        "labels", "baseline", "calibration" and "recall". The property `severe` lists the severe ones, to alert on.
    unjudged : list of str
        What this model, or these rows, cannot tell, and which columns the model ignores.
    columns : list of named tuples
        Each column's `name` and `kind`; its share of the `evidence`, as in `feature_importances_`; how many missing
        values (`gaps`) and `unseen` categories or words X has there; the share that was missing in training
        (`training_gaps`); and its `distribution`, which has the shares in `training` and `now` of some categories
        (`levels`), or else between `edges`. What the model does not know is None.
    scores : named tuple or None
        What was counted of the labels. The attributes come from it.

    Attributes
    ----------
    metrics : dict
        "accuracy", "log_loss", "roc_auc" and "average_precision", as scikit-learn has them, the last two to 1e-3.
        Those two are of the second class, or with more than two classes the mean of each against the rest. They are
        NaN if y has one class.
    baseline : dict
        The same for the priors alone.
    classes : list
        The model's labels and any others that y has, sorted.
    confusion : ndarray of shape (n_classes, n_classes)
        Counts, with a row for each true class and a column for each predicted one. It is built when first read.
    precision, recall : dict
        By label. Each is 0 where no row defines it.
    calibration : named tuple of ndarrays
        For each tenth of the range of probability that has `rows`: the mean that was `predicted`, and the share in
        which that class was `observed`. The class is the second of two, or else each row's most probable one.

    Examples
    --------
    >>> import cgnb
    >>> X, y = [[1.0], [2.0], [4.0], [3.0], [5.0], [6.0]], ["no", "no", "no", "yes", "yes", "yes"]
    >>> checked = cgnb.report(cgnb.GaussianNB().fit(X, y), X, y)
    >>> checked.confusion.tolist()
    [[2, 1], [1, 2]]
    >>> checked.save("report.html")
    """

    def __init__(
        self,
        estimator: str,
        n_rows: int,
        findings: list[Finding],
        unjudged: list[str],
        columns: list[Column],
        scores: Scores | None,
    ) -> None:
        self.estimator, self.n_rows, self._scores = estimator, n_rows, scores
        self.findings, self.unjudged, self.columns = findings, unjudged, columns
        self.metrics = scores.metrics if scores else None
        self.baseline = scores.baseline if scores else None
        self.classes = scores.classes if scores else None
        self.precision = scores.precision if scores else None
        self.recall = scores.recall if scores else None
        self.calibration = scores.calibration if scores else None

    @property
    def severe(self) -> list[Finding]:
        """The findings to alert on: rows unlike any in training, unknown labels, or a useless model."""
        return [finding for finding in self.findings if finding.severe]

    @cached_property
    def confusion(self) -> Array | None:
        """The confusion matrix, whose size is the square of the number of classes."""
        return self._scores.confusion.to_matrix(np.arange(len(self._scores.classes))) if self._scores else None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one HTML page, which has no script and loads nothing.

        Parameters
        ----------
        path : str or path
            The file, which is replaced if it exists.
        """
        Path(path).write_text(write_document(self._write_headline(), self._repr_html_()), "utf-8", "replace")

    def _write_headline(self) -> str:
        found = count_noun(len(self.findings), "finding") if self.findings else "no findings"
        severe = f", {len(self.severe):,} severe" if self.severe else ""
        return f"{self.estimator} on {count_noun(self.n_rows, 'row')}: {found}{severe}"

    def _list_severe_first(self) -> list[Finding]:
        """Return the findings in the order in which they are shown, so that no severe one is cut off."""
        return sorted(self.findings, key=lambda finding: not (finding.severe or finding.kind == "leak"))

    def _repr_html_(self) -> str:
        findings = self._list_severe_first()
        return write_fragment(self._write_headline(), findings, self.unjudged, self._scores, self.columns, self.n_rows)

    def __repr__(self) -> str:
        lines = [self._write_headline()]
        if self._scores:
            lines += [
                f"{name:17}{ours:>7}   priors alone {theirs}" for name, ours, theirs in format_metrics(self._scores)
            ]
        if strongest := [column for column in sort_by_evidence(self.columns) if column.evidence][:PRINTED_COLUMNS]:
            shares = (f"{shown(column.name)} {percent(column.evidence or 0)}" for column in strongest)
            lines.append(f"evidence: {', '.join(shares)}")
        lines += [f"{label_finding(each)}: {each.message}" for each in self._list_severe_first()[:PRINTED_FINDINGS]]
        if len(self.findings) > PRINTED_FINDINGS:
            lines.append(f"... and {len(self.findings) - PRINTED_FINDINGS:,} more in .findings")
        lines += [f"note: {note}" for note in self.unjudged]
        return "\n".join(
            textwrap.fill(line, LINE_WIDTH, subsequent_indent="  ", break_on_hyphens=False) for line in lines
        )
