"""Builds a whole model's graph, from a row's cells to its label and probabilities. It follows src/score/scorer.pyx."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._model.model import Model
from .._terms.base import Term
from ._forms import emit, read_categories
from ._graph import Branch, Constant, Node, Numbers, Schedule, exp, max_classes, missing, sum_classes, total, where
from ._inputs import Input, list_inputs, list_voting_terms
from ._sums import Sums, Winner
from ._transforms import LARGEST, MAX_EXPONENT

FAR_SCORE = 2.0**18  # Beyond this score, rounding errors pass 1e-10, so the row is scored again as differences.
ROUNDING = 1e-12  # This bounds the relative rounding error of a sum of some thousands of scores.


class Program(NamedTuple):
    """A model as a graph, ready for a target to write."""

    inputs: list[Input]
    accepted: Node  # Where this test fails, the row is refused and the next two mean nothing.
    winner: Node  # This is the index of the predicted class.
    probabilities: Node
    schedule: Schedule


def build_program(
    model: Model, inputs: list[Input] | None = None, raises_on_overflow: bool = False, is_sql: bool = False
) -> Program:
    """Return the model's graph. A target that takes its columns in another way passes its own `inputs`."""
    sums = Sums(model, inputs or list_inputs(model), raises_on_overflow, is_sql)
    terms = list_voting_terms(model)
    for term in terms:
        emit(term, sums)
    check_unused_columns(terms, sums)
    if sums.clipped:
        sums.refusals.append(total(sums.clipped) * (total(sums.huge) - 1))
    refusals = total(sums.refusals or [Constant(0)])
    scores = add_scores(sums, Constant(model.base_values[:, None]))
    top = max_classes(scores)
    deficits = scores - top
    odds = where(deficits < -MAX_EXPONENT, 0, exp(deficits))
    whole = sum_classes(odds)  # It is NaN if the scores overflowed.
    accepted = (refusals < 1) & (whole <= LARGEST)
    winner = Winner(scores, top).index
    probabilities = odds / whole
    # Listing `refusals` as a result has it stored, which is best since every output needs it.
    schedule = Schedule(refusals, accepted, winner, probabilities)
    return Program(sums.inputs, accepted, winner, probabilities, schedule)


def check_unused_columns(terms: list[Term], sums: Sums) -> None:
    """Refuse the rows that the model refuses for a cell in a column that has no vote."""
    used = {j for term in terms if term.link is None for j in term.columns.tolist()}
    for j, column in enumerate(sums.inputs):
        if j in used:
            continue
        if column.encoding.reads in ("numbers", "flags", "dates"):
            sums.check_domain(np.array([j]), column.encoding.domain.name)
        elif column.tables is not None:
            read_categories(np.array([j]), sums)
        elif column.encoding.kind is None and sums.refuses_unseen:  # It was always empty, so any value is unseen.
            sums.require(missing(Numbers(np.array([j]))))


def add_scores(sums: Sums, base_values: Node) -> Node:
    """Return each class's score, of shape (classes, 1).

    For a row that is far from every class, or that rules a class out, the model refuses a sum that overflows. Adding
    `summed * 0` does the same, since it is NaN for an infinite sum.
    """
    possible, summed = total([base_values, *sums.vetoes]), total(sums.scores or [Constant(0)])
    starts = scores = possible + summed
    if sums.squares:
        scores = starts - total([each.loss for each in sums.squares])
        top = max_classes(scores)
        scores = Branch(
            abs(top) < FAR_SCORE, scores, score_against_winner(sums, starts, Winner(scores, top)) + summed * 0
        )
    if sums.vetoes:  # A row that is impossible in every class gets the priors.
        scores = where(max_classes(possible) < -LARGEST, base_values, scores) + summed * 0
    return scores


def score_against_winner(sums: Sums, starts: Node, winner: Winner) -> Node:
    """Return each class's score less that of the class which seemed to win. `starts` has all but the squares."""
    excess = total([each.excess(winner) for each in sums.squares])
    leads = where(starts < -LARGEST, -np.inf, starts - winner.pick(starts) - excess)
    # If that class lost by far, rounding may hide which of two others won. NaN then refuses the row.
    top = max_classes(leads)
    contenders = sum_classes(where(leads < top * (1 - ROUNDING) - MAX_EXPONENT, 0, 1))
    return where((contenders > 1) & (top > FAR_SCORE), np.nan, leads)
