"""What `report` returns, and its text."""

from __future__ import annotations

import os
import textwrap
from dataclasses import dataclass
from pathlib import Path

from .._data.checks import Array, shown
from . import page
from .changes import percent
from .columns import Column
from .findings import Finding
from .scores import CalibrationCurve

PRINTED_FINDINGS = 8
PRINTED_COLUMNS = 4
WIDTH = 100


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Whether a model can be trusted on some rows, as `report` returns it.

    It prints as short text, and shows as a page in a notebook. The fields from `metrics` on are None without labels.

    Parameters
    ----------
    estimator : str
        The name of the model's class.
    n_rows : int
        How many rows were read.
    findings : list of named tuples
        Most serious first. Each has a `kind`, a `column` (a name, or None) and a `message` that says what to do. The
        kinds are "leak", "drift", "labels", "baseline", "calibration" and "recall".
    unjudged : list of str
        What this model, or these rows, cannot tell.
    columns : list of named tuples
        Each column's `name` and `kind`; its share of the `evidence`, as in `feature_importances_`; how many `gaps` and
        `unseen` levels X has there; the share of `training_gaps`; and its `distribution`, which has the shares in
        `training` and `now` of some `levels`, or else between `edges`. What the model does not know is None.
    metrics : dict, optional
        "accuracy", "log_loss" and "roc_auc", as scikit-learn has them, the last to 1e-3. With more than two classes it
        is the mean of each against the rest. It is NaN if y has one class.
    baseline : dict, optional
        The same for the priors alone.
    classes : list, optional
        The model's labels and any others that y has, sorted.
    confusion : ndarray of shape (n_classes, n_classes), optional
        Counts, with a row for each true class and a column for each predicted one.
    precision, recall : dict, optional
        By label. Each is 0 where no row defines it.
    calibration : named tuple of ndarrays, optional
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

    estimator: str
    n_rows: int
    findings: list[Finding]
    unjudged: list[str]
    columns: list[Column]
    metrics: dict[str, float] | None = None
    baseline: dict[str, float] | None = None
    classes: list[object] | None = None
    confusion: Array | None = None
    precision: dict[object, float] | None = None
    recall: dict[object, float] | None = None
    calibration: CalibrationCurve | None = None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one HTML page, which has no script and loads nothing.

        Parameters
        ----------
        path : str or path
            The file, which is replaced if it exists.
        """
        Path(path).write_text(page.document(self), "utf-8", "replace")

    def _repr_html_(self) -> str:
        return page.fragment(self)

    def __repr__(self) -> str:
        lines = [page.headline(self)]
        if self.metrics and self.baseline:
            figures = page.figures(self.metrics, self.baseline)
            lines += [f"{name:9}{ours:>7}   priors alone {theirs}" for name, ours, theirs in figures]
        if strongest := [column for column in page.by_evidence(self.columns) if column.evidence][:PRINTED_COLUMNS]:
            shares = (f"{shown(column.name)} {percent(column.evidence or 0)}" for column in strongest)
            lines.append(f"evidence: {', '.join(shares)}")
        lines += [f"{finding.kind}: {finding.message}" for finding in self.findings[:PRINTED_FINDINGS]]
        if len(self.findings) > PRINTED_FINDINGS:
            lines.append(f"... and {len(self.findings) - PRINTED_FINDINGS:,} more in .findings")
        lines += [f"note: {note}" for note in self.unjudged]
        return "\n".join(textwrap.fill(line, WIDTH, subsequent_indent="  ", break_on_hyphens=False) for line in lines)
