"""What `explain` returns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._data.checks import Array
from .saving import PublicClass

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

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Explanation:
        return replace(self, values=self.values[rows, :, :].reshape(-1, *self.values.shape[1:]))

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
        return PublicClass(Explanation), (self.values, self.base_values, self.feature_names, self.classes)
