"""Which decimal mark a column's text has, or which order of day and month."""

from __future__ import annotations

import numpy as np

from .._data.checks import shown
from .._data.levels import DATES, NUMBERS
from .._data.tables import Table

# In the kernels' order.
MARKS = "decimal point", "decimal comma"
ORDERS = "day first", "month first", "year first"

FIRST_ROWS, PART_ROWS = 2**8, 2**16  # read at a time. The first few cells most often tell
YEAR_FIRST = 2
ALONE, ROW = 3, 4  # in a row of readings, after those under each convention


def shown_convention(table: Table, j: int, dates: bool) -> str | None:
    """The one under which the most cells can be read, or None if the choice changes nothing. Raises if it is open."""
    column, names, parts = table.column(j), ORDERS if dates else MARKS, []
    fits, n_cells, starts = np.zeros(ALONE, int), 0, [0, *range(FIRST_ROWS, column.n_rows, PART_ROWS)]
    for start, stop in zip(starts, [*starts[1:], column.n_rows], strict=True):
        if len(part := column.telling_readings(start, stop, DATES if dates else NUMBERS)):
            parts.append(part)
            fits, n_cells = fits + np.count_nonzero(~np.isnan(part[:, :ALONE]), axis=0), n_cells + len(part)
            if np.count_nonzero(fits == n_cells) == 1:
                break
    if not parts:
        return None
    best, readings = np.flatnonzero(fits == fits.max()).tolist(), np.concatenate(parts)
    if best[1:] == [YEAR_FIRST]:
        # 25/03/21 could have its year first. Days that are taken for years would spread over three decades.
        usual, other = np.nanmax(readings[:, best], axis=0) - np.nanmin(readings[:, best], axis=0)
        if 2 * other < usual:
            raise _ambiguous(table, j, int(readings[0, ROW]), [names[each] for each in best])
    elif len(best) > 1:
        for row in readings[np.isnan(readings[:, ALONE]), ROW][:1].tolist():
            raise _ambiguous(table, j, int(row), [names[each] for each in best])
        if dates or (readings[:, 0] != readings[:, ALONE]).any():
            return None
    return names[best[0]]


def _ambiguous(table: Table, j: int, i: int, conventions: list[str]) -> ValueError:
    key = table.columns[j] if table.columns else j
    ways = " or ".join(f"kinds={{{key!r}: {convention!r}}}" for convention in conventions)
    return ValueError(
        f"X holds {shown(table.column(j).cell(i))} at {table.place(i, j)}, which is ambiguous, and no other cell tells "
        f"how to read it. Train with {ways}."
    )
