"""What a model knows of each column of a mixed table: its kind, and its levels."""

from __future__ import annotations

from typing import NamedTuple

from ..._data.checks import Array, shown
from ..._data.levels import Level, Levels
from ..._runtime.dispatch import kernels
from ..._runtime.reporting import warn
from ..._terms.transforms import Transform
from .kinds import KINDS

FEW_TEXTS = 20  # with fewer cells, it is no surprise if most are distinct
FLAGS = Levels((False, True))


class Encoding(NamedTuple):
    """The names of the fields are keys of the model file."""

    kind: str | None = None  # None until a value is observed
    levels: Levels = Levels()
    exponent: float = 0.0  # of the Box-Cox transform
    log_centre: float = 0.0  # subtracted from log x before it

    @property
    def is_numeric(self) -> bool:
        """Whether its cells are read as numbers, and not looked up among its levels."""
        return self.kind is not None and self.kind != "categorical"

    @property
    def keeps(self) -> str | None:
        return self.kind and KINDS[self.kind].keeps

    @property
    def transforms(self) -> tuple[Transform, ...]:
        if self.kind == "boxcox":
            return (Transform("box-cox", self.exponent, self.log_centre),)
        return KINDS[self.kind].transforms if self.kind else ()

    def joined(self, other: Encoding) -> Encoding:
        """With a column of the same kind, or an open one. Our levels keep their codes."""
        if not (self.kind and other.levels):
            return self if self.kind else other
        return self._replace(levels=self.levels.plus(other.levels))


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
