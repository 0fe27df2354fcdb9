"""The area under a ROC curve, from more rows than can be kept."""

from __future__ import annotations

import numpy as np

from .._data.checks import Array


class Sketch:
    """Numbers, thinned so that the share of them below any value is kept to about 1 / size.

    Each number at level h stands for 2^h. A level that overflows passes evenly spaced ones of its own to a higher.
    """

    def __init__(self, size: int, random: np.random.Generator) -> None:
        self.size, self.random = size, random
        self.levels: dict[int, list[Array]] = {}

    def add(self, ascending: Array, level: int = 0) -> None:
        halvings = (len(ascending) // (2 * self.size)).bit_length()
        first = int(self.random.random() * 2**halvings) if halvings else 0
        level += halvings
        runs = self.levels.setdefault(level, [])
        runs.append(ascending[first :: 2**halvings].copy())
        if sum(map(len, runs)) > 4 * self.size or len(runs) > self.size:
            self.add(np.sort(np.concatenate(self.levels.pop(level))), level)

    def contents(self) -> list[tuple[int, Array]]:
        """For each level, a weight and the numbers that have it, in ascending order."""
        return [(2**level, np.sort(np.concatenate(runs))) for level, runs in self.levels.items()]


def area_under_curve(members: Sketch, others: Sketch) -> float:
    """The chance that a member's number is above another's. A tie counts a half."""
    above, pairs, theirs = 0.0, 0.0, others.contents()
    for weight, numbers in members.contents():
        for their_weight, rivals in theirs:
            below = rivals.searchsorted(numbers, "left").sum() + rivals.searchsorted(numbers, "right").sum()
            above += weight * their_weight * int(below) / 2
            pairs += weight * their_weight * len(numbers) * len(rivals)
    return above / pairs
