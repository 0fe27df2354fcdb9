"""What any model makes of a table: predictions and votes."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NoReturn

import numpy as np

from .._data.checks import Array, shown
from .._data.costs import Costs
from .._data.tables import PART_CELLS, SparseTable, Table
from .._runtime.dispatch import compiled
from .._runtime.threads import run
from .._terms.transforms import SHARE
from .draft import Draft
from .model import Model

LABELS, PROBA, LOG_PROBA, JOINT, LOG_TOTAL = map(int, compiled.Output)
MAX_VOTES = 2**30


def predict(model: Model, table: Table, output: int, n_jobs: int | None) -> Array:
    """For an accepted table. Labels that are objects come as class numbers, which `decode` turns into labels."""
    scorers = (
        model.density_scorers if output == LOG_TOTAL else model.joint_scorers if output == JOINT else model.scorers
    )
    return run_scorer(model, scorers.get(table, sparse=table.sparse), table, output, n_jobs)


def run_scorer(model: Model, scorer: compiled.Scorer, table: Table, output: int, n_jobs: int | None) -> Array:
    """With any of the model's scorers. JOINT gives its scores as they are."""
    out = scorer.allocate(table.n_rows, output)
    _run_parts(model, table, lambda rows, start: compiled.Prediction(scorer, rows, output, out, start), n_jobs)
    return out


def _run_parts(
    model: Model, table: Table, job_for: Callable[[compiled.Rows, int], compiled.Job], n_jobs: int | None
) -> None:
    """Run a job on each part. Infinity is rare, so it is looked for and bounded only once a job has refused a row."""
    for bounded in False, True:
        numbers = scorer_input(model, table, n_jobs, bounded)
        for start, rows in numbers.parts():
            if not run(job := job_for(rows, start), n_jobs):
                break
        else:
            return
        if "kernel" not in model.encoder.columns_by_kind():
            break
    refuse_row(model, numbers, start + job.failed_row)


def top_classes(model: Model, table: Table, k: int, n_jobs: int | None) -> Array:
    """Rows x 2 x k: the numbers of each row's best classes, and their probabilities."""
    scorer, out = model.scorers.get(table, sparse=table.sparse), np.empty((table.n_rows, 2, k))
    _run_parts(model, table, lambda rows, start: compiled.TopClasses(scorer, rows, out, start), n_jobs)
    return out


def decide(model: Model, table: Table, costs: Costs, n_jobs: int | None) -> Array:
    """The number of each row's cheapest action."""
    scorer, out = model.scorers.get(table, sparse=table.sparse), np.empty(table.n_rows, np.intp)

    def job_for(rows: compiled.Rows, start: int) -> compiled.Job:
        by_row = costs.of_rows(table.first_row + start, rows.n_rows)
        return compiled.Decision(scorer, rows, costs.matrix, list(costs.by_row), by_row, out, start)

    _run_parts(model, table, job_for, n_jobs)
    return out


def predict_row(model: Model, x: object, output: int) -> Array:
    """For one row that the scorer's own `predict_one` declined."""
    return predict(model, model.encoder.row(x), output, 1)


def probabilities_of_row(model: Model, x: object) -> dict[object, float]:
    return dict(zip(model.classes.values, predict_row(model, x, PROBA)[0].tolist(), strict=True))


def top_of_row(model: Model, x: object, k: int) -> list[tuple[object, float]]:
    """For one row that the kernels' own `top_of_row` declined."""
    row = model.encoder.plain_row(x)
    if top := compiled.top_of_row(model.row_scorer, row, k):
        return top
    [(classes, proba)] = top_classes(model, model.encoder.row(row), k, 1).tolist()
    return [(model.classes.values[int(c)], p) for c, p in zip(classes, proba, strict=True)]


def scorer_input(model: Model, table: Table, n_jobs: int | None = 1, bounded: bool = True) -> Table:
    if isinstance(table, SparseTable) and any(term.needs_sorted_entries for term in model.terms):
        table.sort()
    return model.encoder.numbers(table, n_jobs, bounded)


def decode(model: Model | Draft, labels: Array) -> Array:
    classes = model.classes
    return compiled.take_objects(classes.values, labels) if classes.array.dtype.hasobject else labels


def refuse_row(model: Model, numbers: Table, row: int) -> NoReturn:
    numbers.check_cells(row, model.encoder.skips_missing)
    if any(term.transform == SHARE for term in model.posterior_terms):
        from .._statistics.counts import SHARES

        SHARES.check(numbers, row, model.encoder.reader.owner)
    raise ValueError(
        f"X is too large at row {numbers.first_row + row}: its scores overflow float64, so no class can be chosen."
    )


def check_votes(model: Model, n_rows: int) -> tuple[int, int, int]:
    """The shape of that many rows' votes."""
    shape = n_rows, model.voter.n_votes, len(model.classes)
    if shape[0] * shape[1] * shape[2] > MAX_VOTES:
        raise ValueError(f"Explain fewer rows at a time: rows x features x classes is {shape}, over 2^30 values.")
    return shape


def votes(model: Model, table: Table, n_jobs: int | None) -> tuple[Array, Array]:
    """Rows x votes x classes: each log-likelihood less its mean over the classes. And the numbers that voted."""
    shape = check_votes(model, table.n_rows)
    predict(model, table, LABELS, n_jobs)  # refuses what prediction does
    out, data, numbers = np.empty(shape), np.empty((table.n_rows, table.n_cols)), model.encoder.numbers(table, n_jobs)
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
    """Of a class that has votes. None stays None."""
    if label is None:
        return None
    k = model.classes.index.get(label) if isinstance(label, Hashable) else None
    if k is None:
        raise ValueError(f"label={shown(label)} is not one of the classes {shown(model.classes.values)}.")
    if not model.class_weights[k]:
        raise ValueError(f"The class {shown(label)} has no training rows, so nothing speaks for it.")
    return k


def reasons_of_row(model: Model, x: object, top: int, label: object) -> list[tuple[str, object, float]]:
    """For one row that the voter's own `reasons` declined: for its form, or because it is impossible in that class."""
    row, chosen = model.encoder.plain_row(x), class_number(model, label)
    reasons = model.voter.reasons(model.scorer, row, top, chosen)
    if reasons is not None:
        return reasons
    table = model.encoder.row(row)
    ([values], [numbers]), [scores] = votes(model, table, 1), predict(model, table, LOG_PROBA, 1)
    ranked = [k for k in np.argsort(-scores, kind="stable").tolist() if model.class_weights[k]]
    chosen = ranked[0] if chosen is None else chosen
    ours, theirs = values[:, chosen], values[:, next((k for k in ranked if k != chosen), chosen)]
    margins, names = np.subtract(ours, theirs, out=np.zeros(len(ours)), where=ours != theirs), model.vote_names
    cells = row if isinstance(row, list) else numbers.tolist()
    order = np.argsort(-margins, kind="stable")[:top].tolist()
    return [(names[j], cells[j] if j < len(cells) else None, float(margins[j])) for j in order]
