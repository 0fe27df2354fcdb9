"""Scoring a table with any model: predictions, top classes, decisions and votes.

The compiled scorers answer plain rows directly. The functions here that take one row handle those that they decline.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NoReturn

import numpy as np

from .._data.checks import Array, shown
from .._data.costs import Costs
from .._data.tables import PART_CELLS, Table
from .._encoding.rows import few_dicts_or_lists, few_frame_rows
from .._runtime.dispatch import compiled
from .._runtime.threads import run
from .._terms.transforms import SHARE
from .draft import Draft
from .model import Model

# These are the outputs that `predict` can give. JOINT is the joint log-likelihood, and LOG_TOTAL is log p(row).
LABELS, PROBA, LOG_PROBA, JOINT, LOG_TOTAL = map(int, compiled.Output)
MAX_VOTES = 2**30  # This many votes take 8 GB, so a request for more is refused before anything is allocated.


def predict(model: Model, table: Table, output: int, n_jobs: int | None) -> Array:
    """Return one output for each row of a table that the encoder has accepted.

    The shape is (n_rows,) for LABELS and LOG_TOTAL, and otherwise (n_rows, n_classes). Labels that are Python objects
    come as class numbers, which `decode` turns into labels.
    """
    if output == LOG_TOTAL:
        scorers = model.density_scorers
    elif output == JOINT:
        scorers = model.joint_scorers
    else:
        scorers = model.scorers
    return run_scorer(model, scorers.get(table, sparse=table.sparse), table, output, n_jobs)


def run_scorer(model: Model, scorer: compiled.Scorer, table: Table, output: int, n_jobs: int | None) -> Array:
    """Return that output of any one of the model's scorers. JOINT gives the scorer's sums unchanged."""
    out = scorer.allocate(table.n_rows, output)
    table = _arrange_for(scorer, table, n_jobs)
    run_parts(model, table, lambda rows, start: compiled.Prediction(scorer, rows, output, out, start), n_jobs)
    return out


def _arrange_for(scorer: compiled.Scorer, table: Table, n_jobs: int | None) -> Table:
    """Return the table with any sparse entries only as tidy as that scorer needs them."""
    return table.arrange(n_jobs, distinct=scorer.needs_distinct, ordered=scorer.needs_order) if table.sparse else table


def run_parts(
    model: Model, table: Table, job_for: Callable[[compiled.Rows, int], compiled.Job], n_jobs: int | None
) -> None:
    """Run job_for(rows, start) on each part of the table, and raise if a row cannot be scored.

    A kernel density column accepts infinity once it is clipped to a finite value, and a sparse row with more entries
    than columns once its duplicates are added up. Both are rare, so they are left to a second, careful attempt.
    """
    for careful in False, True:
        numbers = scorer_input(model, table, n_jobs, careful)
        for start, rows in numbers.parts():
            if not run(job := job_for(rows, start), n_jobs):
                break
        else:
            return
        if not table.sparse and "kernel" not in model.encoder.columns_by_kind():
            break
    refuse_row(model, numbers, start + job.failed_row)


def top_classes(model: Model, table: Table, k: int, n_jobs: int | None) -> Array:
    """Return the numbers of each row's k best classes and their probabilities, shape (n_rows, 2, k)."""
    scorer = model.scorers.get(table, sparse=table.sparse)
    out = np.empty((table.n_rows, 2, k))
    table = _arrange_for(scorer, table, n_jobs)
    run_parts(model, table, lambda rows, start: compiled.TopClasses(scorer, rows, out, start), n_jobs)
    return out


def decide(model: Model, table: Table, costs: Costs, n_jobs: int | None) -> Array:
    """Return the number of the action with the lowest expected cost for each row, shape (n_rows,)."""
    scorer = model.scorers.get(table, sparse=table.sparse)
    out = np.empty(table.n_rows, np.intp)

    def job_for(rows: compiled.Rows, start: int) -> compiled.Job:
        by_row = costs.of_rows(table.first_row + start, rows.n_rows)
        return compiled.Decision(
            scorer, rows, costs=costs.matrix, places=list(costs.by_row), by_row=by_row, out=out, offset=start
        )

    run_parts(model, _arrange_for(scorer, table, n_jobs), job_for, n_jobs)
    return out


def predict_few_rows(model: Model, X: object, output: int) -> Array | None:
    """Return the output for a short list or frame, whose rows are read one by one, or None if X must be a table."""
    encoder = model.encoder
    rows = few_dicts_or_lists(X, takes_lists=not encoder.named)
    if rows is None:
        rows = few_frame_rows(X, encoder.schema, encoder.reader.raw)
        if rows is None or model.scorers.threshold:  # A frame's rows have lost the types that round a threshold.
            return None
    return model.row_scorer.predict_each(rows, output)


def predict_row(model: Model, x: object, output: int) -> Array:
    """Return the output for one row that the scorer's own `predict_one` declined, with a first axis of length 1."""
    return predict(model, model.encoder.row(x), output, 1)


def probabilities_of_row(model: Model, x: object) -> dict[object, float]:
    """Return a dict from each label to its probability, for one row that the scorer declined."""
    return dict(zip(model.classes.values, predict_row(model, x, PROBA)[0].tolist(), strict=True))


def top_of_row(model: Model, x: object, k: int) -> list[tuple[object, float]]:
    """Return the k best (label, probability) pairs, for one row that the compiled `top_of_row` declined."""
    row = model.encoder.plain_row(x)
    if top := compiled.top_of_row(model.row_scorer, row, k):
        return top
    [(classes, proba)] = top_classes(model, model.encoder.row(row), k, 1).tolist()
    return [(model.classes.values[int(c)], p) for c, p in zip(classes, proba, strict=True)]


def scorer_input(model: Model, table: Table, n_jobs: int | None = 1, careful: bool = True) -> Table:
    """Return the table as the numbers and codes that a scorer reads.

    If `careful`, infinity is clipped where it is allowed, and sparse entries are sorted, which suits every scorer.
    """
    return model.encoder.numbers(table.arrange(n_jobs, ordered=True) if careful else table, n_jobs, careful)


def decode(model: Model | Draft, labels: Array) -> Array:
    """Return `predict`'s LABELS as the user's labels, replacing class numbers if the labels are Python objects."""
    classes = model.classes
    return compiled.take_objects(classes.values, labels) if classes.array.dtype.hasobject else labels


def refuse_row(model: Model, numbers: Table, row: int) -> NoReturn:
    """Raise a ValueError that says why that row could not be scored: a bad cell, or else an overflow."""
    numbers.check_cells(row, model.encoder.skips_missing)
    if any(term.transform == SHARE for term in model.posterior_terms):
        from .._statistics.counts import SHARES

        SHARES.check(numbers, row, model.encoder.reader.owner)
    raise ValueError(
        f"X is too large at row {numbers.first_row + row}: its scores overflow float64, so no class can be chosen."
    )


def check_votes(model: Model, n_rows: int) -> tuple[int, int, int]:
    """Return the shape of the votes of that many rows, and raise if it is too large."""
    shape = n_rows, model.voter.n_votes, len(model.classes)
    if shape[0] * shape[1] * shape[2] > MAX_VOTES:
        raise ValueError(f"Explain fewer rows at a time: rows x features x classes is {shape}, over 2^30 values.")
    return shape


def votes(model: Model, table: Table, n_jobs: int | None) -> tuple[Array, Array]:
    """Return the votes, shape (n_rows, n_votes, n_classes), and the cells as numbers, shape (n_rows, n_features).

    A vote is a log-likelihood minus its mean over the classes.
    """
    shape = check_votes(model, table.n_rows)
    predict(model, table, LABELS, n_jobs)  # This raises for any row that prediction would refuse.
    out = np.empty(shape)
    data = np.empty((table.n_rows, table.n_cols))
    numbers = model.encoder.numbers(table, n_jobs)
    dense = ((start, compiled.Dense(block)) for start, block in numbers.blocks(PART_CELLS))
    for start, rows in dense if numbers.sparse else numbers.parts():
        job = compiled.Voting(model.scorers.voter(model.vote_names, table), rows, out, data, start)
        if not run(job, n_jobs):
            i = start + job.failed_row
            j = np.argwhere(~(out[i] < np.inf))[0, 0]
            place = table.place(i, j) if j < table.n_cols else f"row {i}"
            raise ValueError(f"X is too large at {place}: its votes overflow float64.")
    return out, data


def class_number(model: Model, label: object) -> int | None:
    """Return the number of the class with that label, or None for None. Raise if the class has no votes."""
    if label is None:
        return None
    k = model.classes.index.get(label) if isinstance(label, Hashable) else None
    if k is None:
        raise ValueError(f"label={shown(label)} is not one of the classes {shown(model.classes.values)}.")
    if not model.class_weights[k]:
        raise ValueError(f"The class {shown(label)} has no training rows, so nothing speaks for it.")
    return k


def reasons_of_row(
    model: Model, x: object, top: int, label: object, by_word: bool = False
) -> list[tuple[str, object, float]]:
    """Return (name, cell, margin) for the `top` votes that most favour a class over its best rival.

    The class is `label`, or else the predicted one. This handles a row that the voter's own `reasons` declined, because
    of its type or because the row is impossible in that class. With `by_word`, a text's vote is split among its words.
    """
    row = model.encoder.plain_row(x)
    chosen = class_number(model, label)
    reasons = model.voter.reasons(model.scorer, row, top, chosen)
    if reasons is not None:
        return reasons
    table = model.encoder.row(row)
    [values], [numbers] = votes(model, table, 1)
    [scores] = predict(model, table, LOG_PROBA, 1)
    ranked = [k for k in np.argsort(-scores, kind="stable").tolist() if model.class_weights[k]]
    chosen = ranked[0] if chosen is None else chosen
    rival = next((k for k in ranked if k != chosen), chosen)
    ours, theirs = values[:, chosen], values[:, rival]
    margins = np.subtract(ours, theirs, out=np.zeros(len(ours)), where=ours != theirs)  # Equal infinities give 0.
    names = model.vote_names
    cells = row if isinstance(row, list) else numbers.tolist()
    texts = {int(term.columns[0]): term for term in model.scorers.texts} if by_word else {}
    found: list[tuple[str, object, float]] = []
    for j, margin in enumerate(margins.tolist()):
        cell = cells[j] if j < len(cells) else None
        parts = texts[j].split_margin(cell, margin, chosen, rival) if j in texts else {}
        found += [(names[j], word, part) for word, part in parts.items()] or [(names[j], cell, margin)]
    return sorted(found, key=lambda reason: -reason[2])[:top]
