"""The terms of log p(row | class) itself, by which odd rows are found."""

from __future__ import annotations

import numpy as np

from .._families.base import Family
from .._terms.base import Term
from .._terms.knots import KnotLookup
from .._terms.lookup import CategoryLookup
from .._terms.transforms import IDENTITY


def density_terms(families: list[Family]) -> list[Term]:
    """Each column's own, without the weights and joint families that only serve to tell the classes apart."""
    own = [family for family in families if not family.is_joint]
    terms = [term for family in own for term in family.terms]
    of_categories = [term for term in terms if isinstance(term, CategoryLookup) and term.transform == IDENTITY]
    return terms + [_unseen_categories(term, float(own[0].class_weights.sum())) for term in of_categories]


def _unseen_categories(term: CategoryLookup, n_rows: float) -> Term:
    """A code beyond the table is rarer than any category in any class, and than one row."""
    rarest = [table.min(where=table > -np.inf, initial=-np.log1p(n_rows)) for table in term.tables]
    return KnotLookup(
        columns=term.columns,
        tables=tuple(np.outer([0, each], np.ones(term.tables[0].shape[1])) for each in rarest),
        knots=tuple(len(table) - np.array([2.0**-20, 0]) for table in term.tables),
        origins=np.zeros(len(rarest)),
        steps=np.ones(len(rarest)),
        per_interval=np.zeros(len(rarest), bool),
        is_density=False,
    )
