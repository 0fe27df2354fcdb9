"""What any snapshot makes of a table: predictions and votes."""

from __future__ import annotations

from typing import NoReturn

import numpy as np

from .._data.checks import Array
from .._data.tables import PART_CELLS, SparseTable, Table
from .._runtime.dispatch import kernels
from .._runtime.threads import run
from .._terms.normal import Normal
from .draft import Draft
from .snapshot import Snapshot

LABELS, PROBA, LOG_PROBA, JOINT, LOG_TOTAL = map(int, kernels.Output)
MAX_VOTES = 2**30


def predict(snapshot: Snapshot, table: Table, output: int, n_jobs: int | None) -> Array:
    """For an accepted table. Labels that are objects come as class numbers, which `decode` turns into labels."""
    scorer = snapshot.suiting(table).scorer_for(output in (JOINT, LOG_TOTAL), table.sparse)
    return run_scorer(snapshot, scorer, table, output, n_jobs)


def run_scorer(snapshot: Snapshot, scorer: kernels.Scorer, table: Table, output: int, n_jobs: int | None) -> Array:
    """With any of the snapshot's scorers. JOINT gives its scores as they are."""
    out, numbers = scorer.allocate(table.n_rows, output), scorer_input(snapshot, table, n_jobs)
    for start, rows in numbers.parts():
        job = kernels.Prediction(scorer, rows, output, out, start)
        if not run(job, n_jobs):
            refuse_row(snapshot, numbers, start + job.failed_row)
    return out


def decide(snapshot: Snapshot, table: Table, costs: Array, n_jobs: int | None) -> Array:
    """The number of each row's cheapest action. `costs` is actions x classes."""
    scorer = snapshot.suiting(table).scorer_for(False, table.sparse)
    out, numbers = np.empty(table.n_rows, np.intp), scorer_input(snapshot, table, n_jobs)
    for start, rows in numbers.parts():
        job = kernels.Decision(scorer, rows, costs, out, start)
        if not run(job, n_jobs):
            refuse_row(snapshot, numbers, start + job.failed_row)
    return out


def predict_row(snapshot: Snapshot, x: object, output: int) -> Array:
    """For one row that the scorer's own `predict_one` declined."""
    return predict(snapshot, snapshot.reader.row(x, snapshot.schema, snapshot.gaps), output, 1)


def probabilities_of_row(snapshot: Snapshot, x: object) -> dict[object, float]:
    return dict(zip(snapshot.schema.classes.values, predict_row(snapshot, x, PROBA)[0].tolist(), strict=True))


def scorer_input(snapshot: Snapshot, table: Table, n_jobs: int | None = 1) -> Table:
    if isinstance(table, SparseTable) and any(isinstance(term, Normal) for term in snapshot.terms):
        table.sort()  # that form walks a row's entries beside its far columns
    return snapshot.numbers(table, n_jobs)


def decode(snapshot: Snapshot | Draft, labels: Array) -> Array:
    classes = snapshot.schema.classes
    return kernels.take_objects(classes.values, labels) if classes.array.dtype.hasobject else labels


def refuse_row(snapshot: Snapshot, numbers: Table, row: int) -> NoReturn:
    snapshot.check_cells(numbers, row)
    raise ValueError(
        f"X is too large at row {numbers.first_row + row}: its scores overflow float64, so no class can be chosen."
    )


def check_votes(snapshot: Snapshot, n_rows: int) -> tuple[int, int, int]:
    """The shape of that many rows' votes."""
    shape = n_rows, snapshot.voter.n_votes, len(snapshot.schema.classes)
    if shape[0] * shape[1] * shape[2] > MAX_VOTES:
        raise ValueError(f"Explain fewer rows at a time: rows x features x classes is {shape}, over 2^30 values.")
    return shape


def votes(snapshot: Snapshot, table: Table, n_jobs: int | None) -> tuple[Array, Array]:
    """Rows x votes x classes: each log-likelihood less its mean over the classes. And the numbers that voted."""
    shape = check_votes(snapshot, table.n_rows)
    predict(snapshot, table, LABELS, n_jobs)  # refuses what prediction does
    out, data, numbers = np.empty(shape), np.empty((table.n_rows, table.n_cols)), snapshot.numbers(table, n_jobs)
    dense = ((start, kernels.Dense(block)) for start, block in numbers.blocks(PART_CELLS))
    for start, rows in dense if numbers.sparse else numbers.parts():
        job = kernels.Voting(snapshot.suiting(table).voter, rows, out, data, start)
        if not run(job, n_jobs):
            i = start + job.failed_row
            j = np.argwhere(~(out[i] < np.inf))[0, 0]
            place = table.place(i, j) if j < table.n_cols else f"row {i}"
            raise ValueError(f"X is too large at {place}: its votes overflow float64.")
    return out, data


def reasons_of_row(snapshot: Snapshot, x: object, top: int) -> list[tuple[str, object, float]]:
    """For one row that the voter's own `reasons` declined: for its form, or because it is impossible in every class."""
    row = snapshot.reader.plain_row(x, snapshot.schema, snapshot.gaps)
    reasons = snapshot.voter.reasons(snapshot.scorer, row, top)
    if reasons is not None:
        return reasons
    table = snapshot.reader.row(row, snapshot.schema, snapshot.gaps)
    ([values], [numbers]), [scores] = votes(snapshot, table, 1), predict(snapshot, table, LOG_PROBA, 1)
    winner, rival = np.resize([k for k in np.argsort(-scores, kind="stable") if snapshot.alive[k]], 2)
    margins, names = values[:, winner] - values[:, rival], snapshot.vote_names
    cells = row if isinstance(row, list) else numbers.tolist()
    order = np.argsort(-margins, kind="stable")[:top].tolist()
    return [(names[j], cells[j] if j < len(cells) else None, float(margins[j])) for j in order]
