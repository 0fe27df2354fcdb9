"""Finds the rows that are copies of one another, as oversampling and joins leave them.

Copies must share a fold, or a vote that learns them by heart looks good. Rows that are equal by chance must not: in a
table with one categorical column, every held-out category would then be new. The rows alone cannot always tell the two
apart, so `_repeat_by_chance` goes by what the table as a whole is like.
"""

from __future__ import annotations

import numpy as np

from .._data.checks import Array
from .._data.tables import SparseTable, Table
from .._data.words import Words
from .._encoding.coded import CodedRows, CodedTable

HASHED_CELLS = 2**15  # These are hashed at a time, so that the temporary arrays stay in an L2 cache.
INSPECTED_ROWS = 2000  # This many distinct rows are enough to show how varied each column is.
FEW_ROWS = 20  # Fewer distinct rows than this are a list of cases, and five folds of them would test nothing.
MOST_DISPUTED = 0.1  # Copies agree on their label. Beyond this share of disagreement, rows are equal by chance.
RARE_REPEATS = 1.2  # With fewer rows than this for each distinct one, a class shows that chance seldom repeats a row.
JOIN_REPEATS = 8  # A join seldom multiplies every class by more than this.
SPARSE_FILLING = 20  # Chance repeats few rows if the columns could make this many times as many as there are.


def find_originals(numbers: Table, codes: Array, rows: Array) -> Array:
    """Return, for each of `rows`, the position in `rows` of the first row that it is a copy of, or else its own.

    `numbers` is the whole table with its cells as numbers, `codes` has the class of each of its rows, and `rows` are
    ascending row numbers.
    """
    positions, hashes, codes = np.arange(len(rows)), hash_rows(numbers)[rows], codes[rows]
    if np.diff(np.sort(hashes)).all():
        return positions
    _, firsts, groups, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    originals = firsts[groups]
    disputed = np.bincount(groups, codes != codes[originals]) > 0
    if len(firsts) < FEW_ROWS or disputed.sum() > MOST_DISPUTED * np.count_nonzero(sizes > 1):
        return positions
    if _repeat_by_chance(numbers, rows[np.sort(firsts)], _least_repeats(codes, codes[firsts])):
        return positions
    return np.where(disputed[groups], positions, originals)


def hash_rows(numbers: Table) -> Array:
    """Return a 64-bit hash of each row. Rows with equal cells have equal hashes."""
    factors = np.random.default_rng(0).integers(2**64, size=numbers.n_cols, dtype=np.uint64) | np.uint64(1)
    if isinstance(numbers, SparseTable):
        numbers.sort()
        matrix = numbers.matrix
        sums = np.zeros(len(matrix.data) + 1, np.uint64)
        np.cumsum(_bits_of(matrix.data.astype(float)) * factors[matrix.indices], out=sums[1:])
        return np.diff(sums[matrix.indptr])
    hashes, step = np.zeros(numbers.n_rows, np.uint64), max(HASHED_CELLS // numbers.n_cols, 1)
    for j in _text_columns(numbers):
        hashes += _hash_texts(numbers.words(j)) * factors[j]
        factors[j] = 0  # Such a column's numbers only count the rows.
    for start, block in numbers.blocks():
        for first in range(0, len(block), step):
            bits = _bits_of(block[first : first + step])
            hashes[start + first : start + first + len(bits)] += np.einsum("ij,j->i", bits, factors)
    return hashes


def _bits_of(values: Array) -> Array:
    """Return the bits of floats with the high half folded into the low, which is all zeros in a whole number."""
    bits = (values + 0.0).view(np.uint64)  # Adding zero makes -0.0 into 0.0.
    bits ^= bits >> np.uint64(32)
    return bits


def _hash_texts(words: Words) -> Array:
    """Return the sum of each row's hashed words."""
    sums = np.zeros(len(words.keys) + 1, np.uint64)
    np.cumsum(words.keys.astype(np.uint64) ** 2, out=sums[1:])
    return np.diff(sums[words.starts])


def _text_columns(numbers: Table) -> list[int]:
    """Return the positions of the columns of free text."""
    return list(numbers.texts) if isinstance(numbers, CodedRows | CodedTable) else []


def _least_repeats(codes: Array, distinct_codes: Array) -> float:
    """Return the rows for each distinct row, in the class that repeats least. Small classes say too little to count."""
    sizes = np.bincount(codes)
    repeats = sizes / np.maximum(np.bincount(distinct_codes, minlength=len(sizes)), 1)
    return float(repeats[sizes >= min(FEW_ROWS, sizes.max())].min())


def _repeat_by_chance(numbers: Table, distinct_rows: Array, repeats: float) -> bool:
    """Return whether equal rows are what the table's columns would give anyway, so that later rows will repeat too.

    Free text and fractions are taken to have too many values for that.
    """
    if repeats < RARE_REPEATS or _text_columns(numbers):
        return False
    inspected = distinct_rows[:: -(-len(distinct_rows) // INSPECTED_ROWS)]
    cells = numbers.take(inspected)
    if isinstance(cells, SparseTable):  # Only the columns with entries can vary.
        cells = SparseTable(cells.matrix[:, np.unique(cells.matrix.indices)[:INSPECTED_ROWS]])
    ascending = np.sort(np.nan_to_num(cells.dense(0, len(inspected)), nan=-1), axis=0)
    if (ascending % 1).any():
        return False
    log_possible_rows = np.log(1 + np.count_nonzero(ascending[1:] != ascending[:-1], axis=0)).sum()
    # Rows that repeat very often may be one thing under two names, such as a product's number and its title.
    n_explained = len(inspected) if repeats <= JOIN_REPEATS else len(inspected) ** 2
    return bool(log_possible_rows <= np.log(SPARSE_FILLING * n_explained))
