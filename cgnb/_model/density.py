"""The terms of log p(row | class) itself, by which odd rows are found."""

from __future__ import annotations

import numpy as np

from .._data.checks import Array
from .._families.base import Family
from .._terms.base import Term
from .._terms.knots import KnotLookup
from .._terms.lookup import LevelLookup

TAIL_REACH = 2.0**20  # in widths of the outermost interval, and so in the tail's fall


def density_terms(families: list[Family]) -> list[Term]:
    """Each column's own, without the weights and overlays that only serve to tell the classes apart.

    A lookup says nothing of what lies beyond its table, so it gets a tail there, which is alike in every class.
    """
    own = [family for family in families if not family.overlay]
    terms = [term for family in own for term in family.terms]
    for family in own:
        for term in family.terms if family.name != "date" else []:  # later dates are not odd
            if isinstance(term, KnotLookup):
                terms.append(_far_values(term))
            elif isinstance(term, LevelLookup):
                terms.append(_unseen_levels(term, float(family.class_weights.sum())))
    return terms


def _far_values(term: KnotLookup) -> Term:
    """Beyond the outermost knot, the density falls by a factor of e in each width of the outermost interval."""
    knots, logs = [], []
    for own in term.knots:
        if len(own) < 2:
            knots.append(own[:0])
            logs.append(own[:0])
            continue
        first, last = own[0] - TAIL_REACH * (own[1] - own[0]), own[-1] + TAIL_REACH * (own[-1] - own[-2])
        knots.append(np.array([first, own[0], own[-1], last]))
        logs.append(np.array([-TAIL_REACH, 0, 0, -TAIL_REACH]))
    return _tails(term, knots, logs, term.origins, term.steps)


def _unseen_levels(term: LevelLookup, n_rows: float) -> Term:
    """A code beyond the table is rarer than any level in any class, and than one row."""
    knots = [len(table) - np.array([2.0**-20, 0]) for table in term.tables]
    logs = [np.array([0, table.min(where=table > -np.inf, initial=-np.log1p(n_rows))]) for table in term.tables]
    return _tails(term, knots, logs, np.zeros(len(knots)), np.ones(len(knots)))


def _tails(term: KnotLookup | LevelLookup, knots: list[Array], logs: list[Array], origins: Array, steps: Array) -> Term:
    n_classes = term.tables[0].shape[1]
    return KnotLookup(
        columns=term.columns,
        tables=tuple(np.repeat(each[:, None], n_classes, axis=1) for each in logs),
        knots=tuple(knots),
        origins=origins,
        steps=steps,
        per_interval=np.zeros(len(knots), bool),
    )
