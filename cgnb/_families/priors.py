"""How likely each class is before any cell is seen."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._data.checks import Array, StatedPriors, priors_by_label, shown
from .._data.labels import Classes
from .._runtime.dispatch import compiled
from .._statistics.base import TOO_HEAVY

lazy = compiled.lazy


def in_order(priors: StatedPriors, classes: Classes, complete: bool = False) -> list[float] | None:
    """One for each class. Unless the classes are `complete`, a dict may also name some that are yet to come."""
    if isinstance(priors, str):
        return [1 / len(classes)] * len(classes)
    if not isinstance(priors, dict):
        return priors
    by_label = priors_by_label(priors)
    for label in classes.values:
        if label not in by_label:
            raise ValueError(f"The priors lack the class {shown(label)}: they name {shown(list(by_label))}.")
    for label in by_label if complete else ():
        if label not in classes.index:
            raise ValueError(f"The priors name {shown(label)}, but the classes are {shown(classes.values)}.")
    listed = [by_label[label] for label in classes.values]
    total = sum(listed) if len(listed) < len(by_label) else 1
    return [prior / (total or 1) for prior in listed]


@dataclass(frozen=True, eq=False, repr=False)
class Priors:
    class_weights: Array  # a class without weight takes no part
    stated: list[float] | None
    unlearned: Array | None  # what stands in for the classes' shares of the weight, if anything does
    count: bool  # whether they enter the scores

    @property
    def shares(self) -> Array:
        """Each class's share of the weight."""
        total = sum(self.class_weights.tolist())
        if total == np.inf:
            raise ValueError(TOO_HEAVY)
        return self.class_weights / total if total else self.class_weights

    @property
    def await_classes(self) -> bool:
        """Whether they are listed for more classes than have come, so that nothing says which prior is whose."""
        return len(self.stated or ()) > len(self.class_weights)

    @lazy
    def values(self) -> Array:
        if self.await_classes:
            raise ValueError(
                f"The priors are for more classes than the {len(self.class_weights)} seen so far. "
                "Learn or merge rows of the others, pass `classes` to partial_fit, or state the priors in a dict."
            )
        if self.stated:
            return np.array(self.stated)
        return self.shares if self.unlearned is None else self.unlearned

    @lazy
    def logs(self) -> Array:
        """What the scores start from. Minus infinity for a class without weight, whatever its prior."""
        logs = compiled.log_priors(self.values if self.count else np.ones(len(self.class_weights)), self.class_weights)
        if logs is not None:
            return logs
        if not self.class_weights.any():
            raise ValueError("Every sample weight is zero, so there is nothing to predict from.")
        raise ValueError("No class is possible: every class with training rows has a prior of 0.")

    @property
    def fixed_logs(self) -> Array | None:
        """Of every class, up to a constant. None if they follow the rows."""
        if self.count and not self.stated and self.unlearned is None:
            return None
        with np.errstate(divide="ignore"):
            return np.log(self.values) if self.count else np.zeros(len(self.class_weights))
