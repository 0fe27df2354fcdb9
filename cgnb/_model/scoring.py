"""What any model makes of a table: predictions and votes."""

from __future__ import annotations

from typing import NoReturn

import numpy as np

from .._data.checks import Array
from .._data.tables import PART_CELLS, SparseTable, Table
from .._runtime.dispatch import kernels
from .._runtime.threads import run
from .._statistics.counts import SHARES
from .._terms.normal import Normal
from .._terms.transforms import SHARE
from .draft import Draft
from .model import Model

LABELS, PROBA, LOG_PROBA, JOINT, LOG_TOTAL = map(int, kernels.Output)
MAX_VOTES = 2**30


def predict(model: Model, table: Table, output: int, n_jobs: int | None) -> Array:
    """For an accepted table. Labels that are objects come as class numbers, which `decode` turns into labels."""
    scorer = (model.joint_scorers if output in (JOINT, LOG_TOTAL) else model.scorers).get(table, sparse=table.sparse)
    return run_scorer(model, scorer, table, output, n_jobs)


def run_scorer(model: Model, scorer: kernels.Scorer, table: Table, output: int, n_jobs: int | None) -> Array:
    """With any of the model's scorers. JOINT gives its scores as they are."""
    out, numbers = scorer.allocate(table.n_rows, output), scorer_input(model, table, n_jobs)
    for start, rows in numbers.parts():
        job = kernels.Prediction(scorer, rows, output, out, start)
        if not run(job, n_jobs):
            refuse_row(model, numbers, start + job.failed_row)
    return out


def decide(model: Model, table: Table, costs: Array, n_jobs: int | None) -> Array:
    """The number of each row's cheapest action. `costs` is actions x classes."""
    scorer = model.scorers.get(table, sparse=table.sparse)
    out, numbers = np.empty(table.n_rows, np.intp), scorer_input(model, table, n_jobs)
    for start, rows in numbers.parts():
        job = kernels.Decision(scorer, rows, costs, out, start)
        if not run(job, n_jobs):
            refuse_row(model, numbers, start + job.failed_row)
    return out


def predict_row(model: Model, x: object, output: int) -> Array:
    """For one row that the scorer's own `predict_one` declined."""
    return predict(model, model.encoder.row(x), output, 1)


def probabilities_of_row(model: Model, x: object) -> dict[object, float]:
    return dict(zip(model.classes.values, predict_row(model, x, PROBA)[0].tolist(), strict=True))


def scorer_input(model: Model, table: Table, n_jobs: int | None = 1) -> Table:
    if isinstance(table, SparseTable) and any(isinstance(term, Normal) for term in model.terms):
        table.sort()  # that form walks a row's entries beside its far columns
    return model.encoder.numbers(table, n_jobs)


def decode(model: Model | Draft, labels: Array) -> Array:
    classes = model.classes
    return kernels.take_objects(classes.values, labels) if classes.array.dtype.hasobject else labels


def refuse_row(model: Model, numbers: Table, row: int) -> NoReturn:
    numbers.check_cells(row, model.encoder.gaps)
    if any(term.transform == SHARE for term in model.posterior_terms):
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
    dense = ((start, kernels.Dense(block)) for start, block in numbers.blocks(PART_CELLS))
    for start, rows in dense if numbers.sparse else numbers.parts():
        job = kernels.Voting(model.scorers.voter(model.vote_names, table), rows, out, data, start)
        if not run(job, n_jobs):
            i = start + job.failed_row
            j = np.argwhere(~(out[i] < np.inf))[0, 0]
            place = table.place(i, j) if j < table.n_cols else f"row {i}"
            raise ValueError(f"X is too large at {place}: its votes overflow float64.")
    return out, data


def reasons_of_row(model: Model, x: object, top: int) -> list[tuple[str, object, float]]:
    """For one row that the voter's own `reasons` declined: for its form, or because it is impossible in every class."""
    row = model.encoder.plain_row(x)
    reasons = model.voter.reasons(model.scorer, row, top)
    if reasons is not None:
        return reasons
    table = model.encoder.row(row)
    ([values], [numbers]), [scores] = votes(model, table, 1), predict(model, table, LOG_PROBA, 1)
    winner, rival = np.resize([k for k in np.argsort(-scores, kind="stable") if model.class_weights[k]], 2)
    margins, names = values[:, winner] - values[:, rival], model.vote_names
    cells = row if isinstance(row, list) else numbers.tolist()
    order = np.argsort(-margins, kind="stable")[:top].tolist()
    return [(names[j], cells[j] if j < len(cells) else None, float(margins[j])) for j in order]
