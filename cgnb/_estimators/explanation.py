"""What `explain` returns."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._data.checks import Array
from .saving import PublicClass

if TYPE_CHECKING:
    import shap

SHOWN_VOTES = 8


class Contest(NamedTuple):
    """One row's winner against its runner-up."""

    winner: object
    rival: object
    proba: tuple[float, float]
    votes: list[tuple[str, float]]  # log-odds for the winner: the strongest features, then the rest, then the prior


def contest(explanation: Explanation, shown: int = SHOWN_VOTES) -> Contest:
    """Of the first row. With one class, that class is its own rival."""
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
    """Each feature's vote for each class. Index it to pick rows, and print one row to read it."""

    values: Array  # rows x features x classes
    base_values: Array  # the log priors
    feature_names: list[str]
    classes: Array
    data: Array | None = None  # rows x columns: the cells as numbers, with a level as its code
    levels: dict[int, list[object]] | None = None  # what the codes stand for, by column number

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: int | slice | ArrayLike) -> Explanation:
        picked = np.arange(len(self))[rows].reshape(-1)  # type: ignore[index]
        return replace(self, values=self.values[picked], data=None if self.data is None else self.data[picked])

    def to_shap(self) -> shap.Explanation:
        """The votes in the form that shap's plots draw. It needs shap.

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
        for j, levels in (self.levels or {}).items():
            display[:, j] = [str(levels[int(code)]) if code == code else "(skipped)" for code in data[:, j]]
        return shap.Explanation(
            self.values.copy(),
            np.tile(self.base_values, (len(self), 1)),
            data,
            display if self.levels else None,
            feature_names=list(self.feature_names),
            output_names=[str(label) for label in self.classes.tolist()],
        )

    def __repr__(self) -> str:
        if len(self) != 1:
            shape = "{} rows x {} features x {} classes".format(*self.values.shape)
            return f"<Explanation of {shape}; print explanation[i] for one row>"
        winner, rival, proba, votes = contest(self)
        if len(self.classes) == 1:
            return f"{winner} is the only class"
        width = max(len(name) for name, _ in votes) + 2
        lines = [f"{winner} (p = {proba[0]:.3g}) over {rival} (p = {proba[1]:.3g})", f"{'feature':{width}}{'vote':>10}"]
        for name, vote in [*votes, ("log-odds", sum(vote for _, vote in votes))]:
            lines.append(f"{name:{width}}{vote:+10{'.2f' if abs(vote) < 1e6 else '.2e'}}")
        return "\n".join(lines)

    def __reduce__(self) -> tuple[object, ...]:
        return PublicClass(Explanation), tuple(getattr(self, field.name) for field in fields(self))
