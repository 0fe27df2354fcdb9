"""This module makes cross-validation splits, and gets each one's training statistics without a refit.

The statistics of all the folds are measured in one pass, and then merged leaving each fold out. Only one split's row
numbers are held at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sized
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, shown
from .._data.labels import Classes, Labels
from .._data.tables import Table
from .._runtime.dispatch import compiled
from .._statistics.base import Statistics
from .._statistics.moments import Moments
from .clocks import find_trends
from .copies import text_columns

S = TypeVar("S", bound=Statistics)
Random: TypeAlias = "np.random.Generator | np.random.RandomState"

FOLD_CELLS = 2**20  # One pass measures at most this many folds x classes x features, whose moments take 32 MB.
# From this many rows, folds are made of runs of neighbouring rows. With fewer, runs cost log-loss on the public sets.
LEAST_ROWS_FOR_RUNS = 2000
LEAST_ORDERED_ROWS = 200  # Where neighbours are seen to be alike, runs start here, with 20 rows each.
# A column shows that if it changes between at most this share of neighbours, as after a join that doubles the rows.
MOST_NEAR_CHANGES = 0.6
LEAST_FAR_CHANGES = 0.8  # Distant rows must differ this often, since a value that many rows have singles out none.
# With one run, a fold would lie wholly before or after the others. Many short runs would have many neighbours.
RUNS_IN_A_FOLD = 2
# Where rows fade, most of the weight lies in the last fifth of them. So the runs are five times as many, and start at a
# quarter of the rows.
FADING_RUNS_IN_A_FOLD = 10
LEAST_FADING_ROWS_FOR_RUNS = 500


class Split(NamedTuple):
    """One split of the rows, as row numbers."""

    train: Array | None  # None stands for all the rows that are not held out.
    held_out: Array  # These are in ascending order.


def make_splits(folds: Array, rows: Array) -> Iterator[Split]:
    """Yield a split that holds out each fold in turn. Row `rows[i]` lies in fold `folds[i]`."""
    return (Split(None, rows.compress(folds == fold)) for fold in np.flatnonzero(np.bincount(folds)))


def stratify(codes: Array, n_folds: int) -> Array:
    """Return each row's fold, as an unshuffled StratifiedKFold gives it. A rare class is absent from some folds."""
    n_folds, places = min(n_folds, len(codes)), np.arange(len(codes))
    first_places = np.full(codes.max(initial=0) + 1, len(codes))
    np.minimum.at(first_places, codes, places)
    ranks = np.argsort(np.argsort(first_places))[codes]  # The classes are ranked as they first appear.
    order = np.argsort(ranks.astype(np.min_scalar_type(len(first_places))), kind="stable")
    folds = np.empty(len(codes), int)
    # Deal the rows out class by class, then give each fold its share of a class as one run.
    folds[order] = np.sort(ranks[order] * n_folds + places % n_folds) % n_folds
    return folds


def shuffle_rows(codes: Array, n_folds: int, random: Random) -> Array:
    """Return each row's fold, at random but stratified: a class deals one row to every fold before it deals again.

    A row's fold does not depend on later rows, so weights that are tuned again move only by what the new rows say.
    """
    n_rows = len(codes)
    n_folds, order = min(n_folds, max(n_rows, 2)), np.argsort(codes, kind="stable")
    seed = int(random.random() * 2**53)  # One draw leaves the generator in the same state however many the rows are.
    rounds = np.random.default_rng(seed).random((n_rows // n_folds + 1, n_folds)).argsort(axis=1).ravel()
    folds = np.empty(n_rows, int)
    folds[order] = rounds[np.arange(n_rows) - np.searchsorted(codes[order], codes[order])]
    return (folds + codes) % n_folds  # Each class starts at another fold, so that small ones spread over them all.


def deal_rows(
    codes: Array, n_folds: int, random: Random, rows_fade: bool = False, numbers: Table | None = None
) -> Array:
    """Return each row's fold, such that neighbouring rows mostly share one. Few rows are shuffled instead.

    Neighbours often share a day, a customer or a source, which later rows will not. So the rows are cut into runs, and
    the runs are dealt to the folds. A class that this leaves mostly in one fold, or out of one, gets runs of its own.
    Even few rows are cut into runs if `numbers`, the table that they are from, shows that neighbours are alike.
    """
    n_rows, n_runs = len(codes), (FADING_RUNS_IN_A_FOLD if rows_fade else RUNS_IN_A_FOLD) * n_folds
    are_few = n_rows < (LEAST_FADING_ROWS_FOR_RUNS if rows_fade else LEAST_ROWS_FOR_RUNS)
    if n_rows < max(LEAST_ORDERED_ROWS, n_runs) or (are_few and not (numbers and _has_order(numbers))):
        return shuffle_rows(codes, n_folds, random)
    run_starts = (np.arange(n_runs + 1) * n_rows + n_runs - 1) // n_runs  # The division rounds up.
    run_lengths = np.diff(run_starts)
    folds = np.repeat(np.arange(n_runs) % n_folds, run_lengths)
    counts = np.bincount(codes * np.int64(n_folds) + folds, minlength=(int(codes.max()) + 1) * n_folds)
    counts = counts.reshape(-1, n_folds)
    sizes = counts.sum(axis=1)
    is_uneven = (counts.min(axis=1) == 0) | (counts.max(axis=1) > sizes * (0.5 + 0.5 / n_folds))
    if not is_uneven.any():
        return folds
    uneven = np.flatnonzero(is_uneven[codes])
    uneven = uneven[np.argsort(codes[uneven], kind="stable")]
    own = codes[uneven]
    places = np.arange(len(uneven)) - np.searchsorted(own, own)
    folds[uneven] = (places * np.minimum(n_runs, sizes[own]) // sizes[own] + own) % n_folds
    return folds


def _has_order(numbers: Table) -> bool:
    """Return whether some column runs one way through the first rows, or has values that only neighbours share."""
    cells = np.delete(numbers.dense(0, min(numbers.n_rows, LEAST_ROWS_FOR_RUNS)), text_columns(numbers), axis=1)
    filled = np.where(np.isnan(cells), np.inf, cells)  # Missing values are then equal.
    near, distant = ((filled[lag:] != filled[:-lag]).mean(axis=0) for lag in (1, len(cells) // 10))
    lingers = (near <= MOST_NEAR_CHANGES) & (distant >= LEAST_FAR_CHANGES)
    return bool(lingers.any() or find_trends(cells).any())


def deal_groups(groups: Array, codes: Array, n_folds: int) -> Array:
    """Return each row's fold, such that a group lies in one. `groups` has a whole number from 0 for each row.

    Groups are dealt in the order of their rarest class, and then of their size, which spreads both over the folds.
    """
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise ValueError("groups has only one group, so no rows can be held out.")
    rarest = np.full(len(sizes), codes.max() + 1)
    np.minimum.at(rarest, groups, np.argsort(np.argsort(np.bincount(codes), kind="stable"))[codes])
    return np.argsort(np.lexsort([-sizes, rarest]))[groups] % n_folds


def _row_numbers(rows: Sized, n_rows: int) -> Array:
    """Return the rows that `cv` gave, as numbers or as a mask, as ascending row numbers."""
    try:
        return np.sort(np.arange(n_rows)[np.asarray(rows) if len(rows) else []])
    except (IndexError, TypeError):
        raise ValueError(f"cv gave {shown(rows)}, which are not row numbers of X's {n_rows} rows.") from None


def read_splits(pairs: Iterable[tuple[Sized, Sized]], n_rows: int) -> Iterator[Split]:
    """Yield the user's (training rows, held-out rows) as checked splits, or raise if there are none."""
    empty = True
    for pair in pairs:
        train, held_out = (_row_numbers(rows, n_rows) for rows in pair)
        complementary = (np.bincount(np.concatenate([train, held_out]), minlength=n_rows) == 1).all()
        yield Split(None if complementary else train, held_out)
        empty = False
    if empty:
        raise ValueError("cv gave no splits. A generator can be used only once: pass a list, or the splitter.")


def measure_training_rows(
    batch: Batch, splits: Iterable[Split], summarise: Callable[[Batch], S], most: int
) -> Iterator[tuple[Array, S]]:
    """Yield each split's held-out rows, and the statistics of its training rows.

    Up to `most` splits share one pass, if each trains on all its other rows and no two hold out the same row.
    """
    table, _, weights = batch
    folds, n_folds = np.zeros(table.n_rows, np.int32), 0  # Folds count from 1, and 0 is no fold so far.
    for train, held_out in splits:
        if train is not None:
            times = np.bincount(train, minlength=table.n_rows) * (1.0 if weights.values is None else weights.values)
            yield held_out, summarise(batch._replace(weights=weights._replace(values=times)))
            continue
        if n_folds == most or folds[held_out].any():
            yield from _leave_each_out(batch, folds, n_folds, summarise)
            folds[:] = 0
            n_folds = 0
        n_folds += 1
        folds[held_out] = n_folds
    if n_folds:
        yield from _leave_each_out(batch, folds, n_folds, summarise)


def measure_training_moments(
    batch: Batch, splits: Iterable[Split], skips_missing: bool, n_jobs: int | None
) -> Iterator[tuple[Array, Moments]]:
    """Yield each split's held-out rows, and the means and variances of its training rows."""
    most = max(1, FOLD_CELLS // (len(batch.labels.classes) * batch.table.n_cols))
    return measure_training_rows(batch, splits, lambda rows: Moments.from_batch(*rows, skips_missing, n_jobs), most)


def _leave_each_out(
    batch: Batch, folds: Array, n_folds: int, summarise: Callable[[Batch], S]
) -> Iterator[tuple[Array, S]]:
    """Yield each fold's rows, and the statistics of all the other rows.

    `folds` has each row's fold from 1, or 0 for a row that is never held out. One pass measures everything, with each
    pair of a fold and a class as a class of its own.
    """
    n_classes = len(batch.labels.classes)
    slots = np.arange((n_folds + 1) * n_classes)
    codes = compiled.LabelCodes(batch.labels.codes.array() + folds * n_classes, slots.tolist(), slots.tolist())
    apart = summarise(batch._replace(labels=Labels(Classes(slots), codes)))
    before, *each = (
        apart.move_classes(np.where(slots // n_classes == fold, slots % n_classes, -1).tolist(), n_classes)
        for fold in range(n_folds + 1)
    )
    # `before` merges the folds before the present one. `after` is a stack, whose top merges those after it.
    places = list(range(n_classes))
    after = [before.scale(0)]
    for statistics in each[:0:-1]:
        after.append(after[-1].merge(statistics, places))
    for fold, statistics in enumerate(each, 1):
        yield np.flatnonzero(folds == fold), before.merge(after.pop(), places)
        before = before.merge(statistics, places)
