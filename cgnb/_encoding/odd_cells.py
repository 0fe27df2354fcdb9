"""Counts odd cells, and warns of them: those that training could not read in a column of numbers or dates."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from .._runtime.warnings import warn


class OddCells(NamedTuple):
    """This record counts the odd cells of one column, which were taken for missing values."""

    n_cells: int = 0
    first: str = ""  # It shows the first of them and its place. No file keeps it.

    def merge(self, later: OddCells) -> OddCells:
        """Return these with those of later rows."""
        return OddCells(self.n_cells + later.n_cells, self.first or later.first)


def warn_of_odd_cells(columns: Iterable[OddCells]) -> None:
    """Give one warning for the odd cells of all those columns, if there are any."""
    found = [f"{odd.n_cells}, of which the first is {odd.first}" for odd in columns if odd.n_cells and odd.first]
    if found:
        warn(
            f"Odd cells among numbers or dates were read as missing values: {'; '.join(found)}. "
            "To make them an error, or to read the column in another way, state its kind in kinds."
        )
