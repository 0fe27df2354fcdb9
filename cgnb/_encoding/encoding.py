"""What training decided about one column of a raw table."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.checks import Array, shown
from .._data.levels import Level, Levels
from .._runtime.dispatch import kernels
from .._runtime.reporting import warn
from .._terms.transforms import FLAG, IDENTITY, Transform

FEW_TEXTS = 20  # with fewer cells, it is no surprise if most are distinct
FLAGS = Levels((False, True))


class Encoding(NamedTuple):
    kind: str | None = None  # the name of its family. None until a value is observed: the column is then open
    domain: Transform = IDENTITY  # says which numbers it can hold
    declared: bool = False  # whether `kinds` gave the kind
    levels: Levels = Levels()

    @classmethod
    def of_kind(cls, kind: str, domain: Transform, declared: bool) -> Encoding:
        """Before any cell is read."""
        return cls(kind, domain, declared, FLAGS if domain == FLAG else Levels())

    @property
    def is_numeric(self) -> bool:
        """Whether its cells are read as numbers, and not looked up among its levels."""
        return self.kind is not None and self.kind != "categorical"

    def merge(self, other: Encoding) -> Encoding:
        """With a column of the same kind, or an open one. Our levels keep their codes."""
        if self.kind is None:
            return other
        return self._replace(declared=other.declared, levels=self.levels.plus(other.levels))

    def pruned(self, totals: Array, keeps_kind: bool) -> Encoding:
        """Without the levels that have no weight. A column that has none is open again, unless it is declared."""
        if not (self.declared or keeps_kind or totals.any()):
            return Encoding()
        if self.is_numeric or totals.all():
            return self
        return self._replace(levels=Levels(self.levels[code] for code in np.flatnonzero(totals).tolist()))

    def codes_in(self, other: Encoding) -> Array:
        """Each of our levels' codes among the other's levels, or -1."""
        if self.levels is other.levels:
            return np.arange(len(self.levels))
        theirs = other.levels.codes
        return np.array([theirs.get(key, -1) for key in self.levels.codes], np.intp)


def warn_of_odd_text(name: str, levels: Levels, counts: Array) -> None:
    """For a column that was taken as categorical because it holds text. `counts` are each level's cells."""
    n_cells, numbers = round(counts.sum()), list(map(_spells_number, levels))
    if 2 * counts[numbers].sum() > counts.sum():
        words = [level for level, number in zip(levels, numbers, strict=True) if not number]
        stray = f", apart from such as {shown(words[0])}" if words else ""
        warn(
            f"{name} is text, but mostly numbers{stray}. It is taken as categorical. To read it as numbers, with "
            "blanks as gaps, give it a kind such as 'gaussian' in kinds; 'categorical' there confirms this choice."
        )
    elif n_cells >= FEW_TEXTS and 2 * len(levels) > n_cells:
        warn(
            f"{name} has {len(levels)} distinct texts in {n_cells} cells. Are they IDs or dates? "
            "It is taken as categorical; name it in kinds to confirm that."
        )


def _spells_number(level: Level) -> bool:
    if not isinstance(level, str):
        return not isinstance(level, bool)
    # Most words are ruled out by their first letter, which is quicker than a failed conversion.
    return bool(level.strip()) and not level[0].isalpha() and kernels.parse_number(level) is not None
