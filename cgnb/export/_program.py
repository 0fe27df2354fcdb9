"""A whole model as a graph, from a row's cells to its winner and probabilities. It follows src/score/scorer.pyx."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._model.model import Model
from ._forms import emit
from ._graph import Branch, Constant, Node, Numbers, Schedule, best, exp, missing, sum_classes, total, where
from ._inputs import Input, inputs_of
from ._tally import Tally, Winner
from ._transforms import LARGEST, LARGEST_POWER

FAR_SCORE = 2.0**18  # beyond it, rounding errors pass 1e-10, so the row is scored again as differences
ROUNDING = 1e-12  # of a sum of many scores, relative to it


class Program(NamedTuple):
    inputs: list[Input]
    accepted: Node  # the test of whether the next two mean anything
    winner: Node  # an index
    probabilities: Node
    schedule: Schedule


def program_of(model: Model, inputs: list[Input] | None = None, raises: bool = False, is_sql: bool = False) -> Program:
    tally = Tally(model, inputs or inputs_of(model), raises, is_sql)
    for term in model.posterior_terms:
        emit(term, tally)
    empty = np.flatnonzero([each.levels == () for each in tally.inputs])
    if tally.refuses_unseen and len(empty):  # any value there is an unseen level
        tally.require(missing(Numbers(empty)))
    if tally.held:
        tally.faults.append(total(tally.held) * (total(tally.huge) - 1))
    faults = total(tally.faults or [Constant(0)])
    scores = scores_of(tally, Constant(model.base_values[:, None]))
    top = best(scores)
    gaps = scores - top
    odds = where(gaps < -LARGEST_POWER, 0, exp(gaps))
    whole = sum_classes(odds)  # NaN if the scores overflowed
    accepted, winner, probabilities = (faults < 1) & (whole <= LARGEST), Winner(scores, top).index, odds / whole
    schedule = Schedule(faults, accepted, winner, probabilities)  # `faults` is stored, as every output needs it
    return Program(tally.inputs, accepted, winner, probabilities, schedule)


def scores_of(tally: Tally, base_values: Node) -> Node:
    """Where a row needs care, cgnb refuses any sum that overflows. `sums * 0` is NaN then."""
    possible, sums = total([base_values, *tally.vetoes]), total(tally.scores or [Constant(0)])
    starts = scores = possible + sums
    if tally.squares:
        scores = starts - total([each.loss for each in tally.squares])
        top = best(scores)
        scores = Branch(abs(top) < FAR_SCORE, scores, differences(tally, starts, Winner(scores, top)) + sums * 0)
    if tally.vetoes:  # a row that is impossible in every class gets the priors
        scores = where(best(possible) < -LARGEST, base_values, scores) + sums * 0
    return scores


def differences(tally: Tally, starts: Node, winner: Winner) -> Node:
    """Each class's score less that of the class which seemed to win."""
    excess = total([each.excess(winner) for each in tally.squares])
    leads = where(starts < -LARGEST, -np.inf, starts - winner.pick(starts) - excess)
    # If that class lost by far, rounding may hide which of two others won. NaN then refuses the row.
    top = best(leads)
    contenders = sum_classes(where(leads < top * (1 - ROUNDING) - LARGEST_POWER, 0, 1))
    return where((contenders > 1) & (top > FAR_SCORE), np.nan, leads)
