"""This module has Explanation, which `explain` returns, and the ways in which it is shown."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._data.checks import Array
from . import notebook

if TYPE_CHECKING:
    import shap

SHOWN_VOTES = 8  # This many can be read at a glance. The others are summed.


class Contest(NamedTuple):
    """This compares one row's most probable class with its runner-up."""

    winner: object
    rival: object
    proba: tuple[float, float]
    votes: list[tuple[str, float]]  # These are log-odds: the strongest features, then the rest, then the prior.


def contest(explanation: Explanation, shown: int = SHOWN_VOTES) -> Contest:
    """Return the first row's winner against its runner-up, with `shown` votes. A lone class is its own rival."""
    values, base = explanation.values[0], explanation.base_values
    scores = base + values.sum(axis=0)
    winner, rival = np.resize(np.argsort(-scores, kind="stable")[:2], 2)
    proba = np.exp(scores - scores[winner])
    proba /= proba.sum()
    margins = values[:, winner] - values[:, rival]
    order = np.argsort(-np.abs(margins), kind="stable")
    votes = [(explanation.feature_names[j], margins[j]) for j in order[:shown]]
    if len(order) > shown:
        votes.append((f"({len(order) - shown} more)", margins[order[shown:]].sum()))
    votes.append(("(prior)", base[winner] - base[rival]))
    labels = explanation.classes.tolist()
    return Contest(labels[winner], labels[rival], (proba[winner], proba[rival]), votes)


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Each feature's vote for each class, as `explain` returns them.

    A vote is the feature's log-likelihood in a class, less its mean over the classes. Index or slice an explanation
    to pick rows. Printed, one row lists the strongest votes for its winner over the runner-up.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_features, n_classes)
        The votes. softmax(`base_values + values.sum(axis=1)`) is `predict_proba`.
    base_values : ndarray of shape (n_classes,)
        The log priors; 0 for ComplementNB, and with the biases for WeightedNB.
    feature_names : list of str
        What the second axis stands for: "x0", "x1", ... if the model has no names.
    classes : ndarray of shape (n_classes,)
        What the last axis stands for.
    data : ndarray of shape (n_rows, n_features), optional
        The cells that voted, as numbers: a category is its code, and a missing value NaN.
    levels : dict, optional
        By column number, the categories that the codes stand for.

    Examples
    --------
    >>> from cgnb import GaussianNB
    >>> X = [[150, 7.0], [170, 7.5], [160, 7.8], [90, 5.5], [110, 6.0], [95, 6.2]]
    >>> y = ["apple", "apple", "apple", "lime", "lime", "lime"]
    >>> why = GaussianNB().fit(X, y).explain([[155, 7.2], [130, 6.6]])
    >>> why.values.shape
    (2, 2, 2)
    >>> print(why[1])
    lime (p = 0.561) over apple (p = 0.439)
    feature        vote
    x1            +0.48
    x0            -0.23
    (prior)       +0.00
    log-odds      +0.24
    """

    values: Array
    base_values: Array
    feature_names: list[str]
    classes: Array
    data: Array | None = None
    levels: dict[int, list[object]] | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: int | slice | ArrayLike) -> Explanation:
        """Return the explanation of those rows. A single number gives an explanation of one row."""

        def pick(array: Array) -> Array:
            return array[rows, ...].reshape(-1, *array.shape[1:])  # type: ignore[index]

        return replace(self, values=pick(self.values), data=None if self.data is None else pick(self.data))

    def to_shap(self) -> shap.Explanation:
        """Give the votes in the form that shap's plots draw. It needs shap.

        Votes are not Shapley values: each is measured from the feature being unknown, not from background rows.

        Returns
        -------
        shap.Explanation
            Rows x features x classes, as shap gives for any classifier. Pick a class to draw it, as in
            ``shap.plots.waterfall(votes[0, :, 1])`` or ``shap.plots.beeswarm(votes[:, :, 1])``.
        """
        import shap

        data = np.full(self.values.shape[:2], np.nan)
        if self.data is not None:
            data[:, : self.data.shape[1]] = self.data
        display = data.astype(object)
        for j, categories in (self.levels or {}).items():
            display[:, j] = [str(categories[int(code)]) if not np.isnan(code) else "(skipped)" for code in data[:, j]]
        return shap.Explanation(
            self.values.copy(),
            np.tile(self.base_values, (len(self), 1)),
            data,
            display if self.levels else None,
            feature_names=list(self.feature_names),
            output_names=[str(label) for label in self.classes.tolist()],
        )

    def _report(self) -> tuple[str, list[tuple[str, str]]]:
        """Return a headline for the first row, and its strongest votes with their sum, as pairs of texts."""
        winner, rival, proba, votes = contest(self)
        if len(self.classes) == 1:
            return f"{winner} is the only class", []
        votes.append(("log-odds", sum(vote for _, vote in votes)))
        lines = [(name, f"{vote:+{'.2f' if abs(vote) < 1e6 else '.2e'}}") for name, vote in votes]
        return f"{winner} (p = {proba[0]:.3g}) over {rival} (p = {proba[1]:.3g})", [("feature", "vote"), *lines]

    def _shape(self) -> str:
        return "Explanation of {} rows x {} features x {} classes".format(*self.values.shape)

    def __repr__(self) -> str:
        """Return a table of one row's votes, or else only the shape."""
        if len(self) != 1:
            return f"<{self._shape()}; print explanation[i] for one row>"
        headline, votes = self._report()
        width = max((len(name) for name, _ in votes), default=0) + 2
        return "\n".join([headline, *(f"{name:{width}}{vote:>10}" for name, vote in votes)])

    def _repr_html_(self) -> str:
        """Return a table for notebooks, of one row's votes or else of the first rows' winners."""
        if len(self) != 1:
            shown = range(min(len(self), notebook.SHOWN_ITEMS))
            return notebook.table(self._shape(), [(f"row {i}", [self[i]._report()[0]]) for i in shown])
        headline, votes = self._report()
        return notebook.table(headline, [(name, [vote]) for name, vote in votes])

    def __reduce__(self) -> tuple[object, ...]:
        return Explanation, tuple(getattr(self, field.name) for field in fields(self))


Explanation.__module__ = "cgnb"  # Pickles store this name, so that the module may move.
