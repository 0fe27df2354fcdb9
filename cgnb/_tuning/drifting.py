"""This module adapts the tuning of WeightedNB's weights to rows that fade with a half-life.

Such a model has few rows' worth of weight however long the stream is. So tuning cannot wait for a share of them to
change, which would be every few rows, and each tuning alone is noisy. It is tuned at fixed counts of rows instead,
however they are batched, and each tuning is averaged with those before. A *point* is as in optimiser.py.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array
from .._data.streams import slice_batch
from .._model.calibration import Calibration
from .._model.fading import LONGEST_COUNTED, fading_factor
from .._model.journal import LAGGING_ROWS
from .optimiser import LOWEST_BAR, find_margins, fit_weights
from .votes import Votes

# Tunings are this many half-lives apart, within the next two bounds. One costs about as much as 1,000 rows in a draft.
WAITED_HALF_LIVES = 4
LEAST_WAIT = 128
LONGEST_WAIT = 1024
WAITED_SHARE = 1 / 16  # A large model waits for this share of its weight if that is more, as one that never fades does.
FIRST_WAIT = 16  # A young model waits only for half as many rows again, and at least this many.
FAINTEST_TUNED = 2.0**-5  # Rows that have faded further are not tuned on. Together they weigh 3% of their class.
MOST_KEPT = 0.75  # The earlier weights keep at most this share, so they are an average over about four tunings.
LEAST_KEPT = 0.1  # A batch skips the tunings that would together keep less than this share of its final weights.
# These three say how far lagging voters are doubted. The first was chosen on five streams, among 2, 3 and 4.
DOUBT = 3.0
MOST_DOUBT = 0.9  # They keep a little weight, so that they still vote.
LEAST_DOUBT = 0.15  # Chance gives a few hundred rows this much, which is not worth fitting the weights again.


def next_tuning(age: int, half_life: float) -> int:
    """Return the least count of rows above `age` at which the weights are tuned."""
    early, wait = _plan_tunings(half_life)
    return early[bisect_right(early, age)] if age < early[-1] else age + wait - (age - early[-1]) % wait


@lru_cache
def _plan_tunings(half_life: float) -> tuple[tuple[int, ...], int]:
    """Return the counts of rows at which a young model is tuned, and the wait between all later tunings."""
    half_life = min(half_life, LONGEST_COUNTED)
    usual = int(min(max(WAITED_HALF_LIVES * half_life, LEAST_WAIT), LONGEST_WAIT))
    last = max(usual, int(WAITED_SHARE * half_life / math.log(2)))  # The rows weigh 1.44 half-lives in all.
    ages = [FIRST_WAIT]
    while (wait := max(min(ages[-1] // 2, usual), int(WAITED_SHARE * ages[-1]), FIRST_WAIT)) < last:
        ages.append(ages[-1] + wait)
    return tuple(ages), last


def cut_at_tunings(batch: Batch, age: int, half_life: float) -> Iterator[Batch]:
    """Yield a batch in runs that end where tuning is due, for a model that has learned `age` rows before it.

    Only its last few tunings are made, since the weights keep next to nothing of those before.
    """
    n_rows, ages = batch.table.n_rows, [age]
    while (due := next_tuning(ages[-1], half_life)) <= age + n_rows:
        ages.append(due)
    cuts, kept = {0, n_rows}, 1.0
    while len(ages) > 1 and kept > LEAST_KEPT:
        due = ages.pop()
        cuts.add(due - age)
        kept *= min(1 - fading_factor(due - ages[-1], half_life), MOST_KEPT)
    for start, stop in pairwise(sorted(cuts)):
        yield batch if stop - start == n_rows else slice_batch(batch, start, stop)


def discount_lagging(point: Array, blocks: list[Votes], lagging: slice, half_life: float) -> Array:
    """Return the point moved towards the best one that does without the voters in `lagging`.

    Held-out rows are judged by terms that have seen their neighbours, but in use these voters are up to LAGGING_ROWS
    behind. That flatters them as far as neighbouring rows are alike, and as a row of that age has faded, up to half.
    """
    if not point[lagging].any():
        return point
    faded = min(1 - fading_factor(LAGGING_ROWS, half_life), 0.5)
    doubt = min(DOUBT * faded * _correlate_neighbours(point, blocks), MOST_DOUBT)
    if doubt < LEAST_DOUBT:
        return point
    is_live = np.ones((len(blocks[0].values), 1, 1), np.float32)
    is_live[lagging] = 0
    without = fit_weights([votes._replace(values=votes.values * is_live) for votes in blocks])
    return point if without is None else (1 - doubt) * point + doubt * without


def _correlate_neighbours(point: Array, blocks: list[Votes]) -> float:
    """Return the correlation between the errors in the probabilities of each held-out row and of the next."""
    products = squares = 0.0
    for votes in blocks:
        errors = votes.posterior(point)[1]
        errors[votes.truth, np.arange(len(votes.truth))] -= 1
        errors *= np.sqrt(votes.weights)
        products += float((errors[:, 1:] * errors[:, :-1]).sum())
        squares += float((errors**2).sum())
    return products / (squares or 1)


def keep_earlier(point: Array, earlier: Array, blocks: list[Votes], new_share: float) -> Array:
    """Return the point averaged with the earlier one, as far as that still suits the held-out rows.

    `new_share` is the share of the model's weight that came since. Without new rows there is no noise to average out.
    By chance, the point that was fitted to these rows beats an equally good one by about a nat for each parameter.
    Rows that lie close in time are alike, so twice that is allowed. Beyond it the stream has changed, and the earlier
    point's share falls with the square of its excess loss. A voter that no longer beats chance keeps less, since its
    votes may have become too faint for the loss to show a wrong weight.
    """
    excess = sum(votes.posterior(earlier)[0] - votes.posterior(point)[0] for votes in blocks)
    by_chance = 2 * len(point)
    kept = min(new_share, MOST_KEPT) * (by_chance / max(excess, by_chance)) ** 2
    shares, margins = np.full(len(point), kept), find_margins(blocks)
    if margins is not None:
        shares[: len(margins)] *= np.clip(margins / LOWEST_BAR, 0, 1)
    return shares * earlier + (1 - shares) * point


def point_of(calibration: Calibration, like: Array, named: Array, texts: Array) -> Array:
    """Return a calibration as a point with the layout of `like`, which also supplies the text columns' weights.

    `named` are the columns that vote by exact value, and `texts` the text columns.
    """
    point, n_votes = like.copy(), len(calibration.weights)
    point[:n_votes] = calibration.weights
    point[texts] = like[texts]
    if calibration.value_weights is not None:
        point[n_votes : n_votes + len(named)] = calibration.value_weights[named]
    point[-len(calibration.biases) :] = calibration.biases
    return point
