"""This module finds the rows that are copies of one another, as oversampling and joins leave them.

Copies must share a fold, or a vote that learns them by heart looks good. Rows that are equal by chance must not: in a
table with one categorical column, every held-out category would then be new. The rows alone cannot always tell the two
apart, so `_repeat_by_chance` goes by what the table as a whole is like.
"""

from __future__ import annotations

import numpy as np

from .._data.checks import Array
from .._data.tables import SparseTable, Table
from .._data.words import Words
from .._encoding.cells import CodedRows, CodedTable
from .._runtime.dispatch import compiled
from .._runtime.threads import run

# About 2,000 rows show how varied each column is. They are read in runs, from all along the table.
N_INSPECTED_RUNS = 8
RUN_ROWS = 256
LEAST_DISTINCT_ROWS = (
    20  # Fewer distinct rows than this are a list of cases, and five folds of them would test nothing.
)
MOST_DISPUTED = 0.1  # Copies agree on their label. Beyond this share of disagreement, rows are equal by chance.
RARE_REPEATS = 1.2  # With fewer rows than this for each distinct one, a class shows that chance seldom repeats a row.
JOIN_REPEATS = 8  # A join seldom multiplies every class by more than this.
SPARSE_FILLING = 20  # Chance repeats few rows if the columns could make this many times as many as there are.


def find_originals(numbers: Table, codes: Array, rows: Array, n_jobs: int | None = 1) -> Array:
    """Return, for each of `rows`, the position in `rows` of the first row that it is a copy of, or else its own.

    `numbers` is the whole table with its cells as numbers, `codes` has the class of each of its rows, and `rows` are
    ascending row numbers.
    """
    positions, hashes = np.arange(len(rows)), hash_rows(numbers, n_jobs)
    if len(rows) < len(hashes):
        hashes, codes = hashes[rows], codes[rows]
    ascending = np.sort(hashes)  # Where no row repeats, this shows it sooner than a hash table does.
    if (ascending[1:] != ascending[:-1]).all():
        return positions
    originals = compiled.first_equal(hashes)
    firsts = np.flatnonzero(originals == positions)
    if len(firsts) < LEAST_DISTINCT_ROWS:
        return positions
    is_disputed = np.zeros(len(rows), bool)
    is_disputed[originals[codes != codes[originals]]] = True
    if is_disputed.sum() > MOST_DISPUTED * np.count_nonzero(np.bincount(originals) > 1):
        return positions
    if _repeat_by_chance(numbers, rows[firsts], _least_repeats(codes, codes[firsts])):
        return positions
    return np.where(is_disputed[originals], positions, originals)


def hash_rows(numbers: Table, n_jobs: int | None) -> Array:
    """Return a 64-bit hash of each row. Rows with equal cells have equal hashes."""
    factors = np.random.PCG64(0).random_raw(numbers.n_cols) | np.uint64(1)
    hashes = np.zeros(numbers.n_rows, np.uint64)
    for j in text_columns(numbers):
        hashes += _hash_texts(numbers.words(j)) * factors[j]
        factors[j] = 0  # Such a column's numbers only count the rows.
    for start, rows in numbers.parts():
        run(compiled.RowHashing(rows, factors, hashes[start : start + rows.n_rows]), n_jobs)
    return hashes


def _hash_texts(words: Words) -> Array:
    """Return the sum of each row's hashed words."""
    sums = np.zeros(len(words.keys) + 1, np.uint64)
    np.cumsum(words.keys.astype(np.uint64) ** 2, out=sums[1:])
    return np.diff(sums[words.starts])


def text_columns(numbers: Table) -> list[int]:
    """Return the positions of the columns of free text."""
    return list(numbers.texts) if isinstance(numbers, CodedRows | CodedTable) else []


def _least_repeats(codes: Array, distinct_codes: Array) -> float:
    """Return the rows for each distinct row, in the class that repeats least. Small classes say too little to count."""
    sizes = np.bincount(codes)
    repeats = sizes / np.maximum(np.bincount(distinct_codes, minlength=len(sizes)), 1)
    return float(repeats[sizes >= min(LEAST_DISTINCT_ROWS, sizes.max())].min())


def _repeat_by_chance(numbers: Table, distinct_rows: Array, repeats: float) -> bool:
    """Return whether equal rows are what the table's columns would give anyway, so that later rows will repeat too.

    Free text and fractions are taken to have too many values for that.
    """
    if repeats < RARE_REPEATS or text_columns(numbers):
        return False
    cells = _inspect(numbers, distinct_rows)
    ascending = np.sort(np.nan_to_num(cells, nan=-1), axis=0)
    if (ascending % 1).any():
        return False
    log_possible_rows = np.log(1 + np.count_nonzero(ascending[1:] != ascending[:-1], axis=0)).sum()
    # Rows that repeat very often may be one thing under two names, such as a product's number and its title.
    n_explained = len(cells) if repeats <= JOIN_REPEATS else len(cells) ** 2
    return bool(log_possible_rows <= np.log(SPARSE_FILLING * n_explained))


def _inspect(numbers: Table, distinct_rows: Array) -> Array:
    """Return the cells of some of those rows, from all along the table, without reading the whole of it."""
    if isinstance(numbers, SparseTable):
        matrix = numbers.matrix[distinct_rows[:: max(len(distinct_rows) // RUN_ROWS, 1)]]
        return matrix[:, np.unique(matrix.indices)[: N_INSPECTED_RUNS * RUN_ROWS]].toarray()
    runs = []
    for rows in np.array_split(distinct_rows, N_INSPECTED_RUNS):
        rows = rows[rows < rows[0] + RUN_ROWS]
        runs.append(numbers.dense(int(rows[0]), int(rows[-1]) + 1)[rows - rows[0]])
    return np.concatenate(runs)
