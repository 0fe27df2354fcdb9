"""The class priors, whether they were stated or follow from the class weights."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._data.checks import Array, StatedPriors, priors_by_label, shown
from .._data.labels import Classes
from .._runtime.dispatch import compiled
from .._statistics.base import TOO_HEAVY

lazy = compiled.lazy


def in_order(priors: StatedPriors, classes: Classes, complete: bool = False) -> list[float] | None:
    """Return the stated priors as a list in the order of the classes, or None if there are none.

    Unless the classes are `complete`, a dict may also name classes that have not come yet. The priors of the others are
    then scaled to sum to 1.
    """
    if isinstance(priors, str):
        return [1 / len(classes)] * len(classes)
    if not isinstance(priors, dict):
        return priors
    by_label = priors_by_label(priors)
    for label in classes.values:
        if label not in by_label:
            raise ValueError(f"The priors lack the class {shown(label)}: they name {shown(list(by_label))}.")
    unknown = [label for label in by_label if label not in classes.index]
    if complete and unknown:
        raise ValueError(f"The priors name {shown(unknown[0])}, but the classes are {shown(classes.values)}.")
    listed = [by_label[label] for label in classes.values]
    total = sum(listed) if len(listed) < len(by_label) else 1
    return [prior / (total or 1) for prior in listed]


@dataclass(frozen=True, eq=False, repr=False)
class Priors:
    """One model's priors. Each array has the shape (n_classes,)."""

    class_weights: Array  # A class without weight is never predicted.
    stated: list[float] | None
    unlearned: Array | None  # If set, these are used in place of the classes' shares of the weight.
    count: bool  # Whether the priors count in the scores.

    def check_total_weight(self) -> float:
        """Return the sum of the class weights, or raise a ValueError if it overflows."""
        total = sum(self.class_weights.tolist())
        if total == np.inf:
            raise ValueError(TOO_HEAVY)
        return total

    def check_possible(self) -> None:
        """Raise a ValueError unless some class has both rows and a prior above 0."""
        if self._logs_if_possible is not None:
            return
        if not self.class_weights.any():
            raise ValueError("Every sample weight is zero, so there is nothing to predict from.")
        raise ValueError("No class is possible: every class with training rows has a prior of 0.")

    @property
    def shares(self) -> Array:
        """Return each class's share of the weight."""
        total = self.check_total_weight()
        return self.class_weights / total if total else self.class_weights

    @property
    def await_classes(self) -> bool:
        """Return whether a list states more priors than there are classes yet, so that they cannot be matched up."""
        return len(self.stated or ()) > len(self.class_weights)

    @lazy
    def values(self) -> Array:
        """Return the priors: the stated ones if there are any, and by default the classes' shares of the weight."""
        if self.await_classes:
            raise ValueError(
                f"The priors are for more classes than the {len(self.class_weights)} seen so far. "
                "Learn or merge rows of the others, pass `classes` to partial_fit, or state the priors in a dict."
            )
        if self.stated:
            return np.array(self.stated)
        return self.shares if self.unlearned is None else self.unlearned

    @lazy
    def _logs_if_possible(self) -> Array | None:
        """Return the log priors, or None if every one would be minus infinity."""
        return compiled.log_priors(self.values if self.count else np.ones(len(self.class_weights)), self.class_weights)

    @lazy
    def logs(self) -> Array:
        """Return the log priors that the scores start from. A class without weight has minus infinity."""
        self.check_possible()
        assert self._logs_if_possible is not None
        return self._logs_if_possible

    @property
    def fixed_logs(self) -> Array | None:
        """Return every class's log prior up to a constant, or None if the priors change as rows are learned."""
        if self.count and not self.stated and self.unlearned is None:
            return None
        with np.errstate(divide="ignore"):
            return np.log(self.values) if self.count else np.zeros(len(self.class_weights))
