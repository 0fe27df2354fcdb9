"""Scores rows that live on a GPU from the arrays of GaussianNB's normal term."""

from __future__ import annotations

from typing import Any, NamedTuple, cast

import numpy as np

from .._data.checks import Array
from .._data.tables import PART_CELLS, Table, rows_for
from .._model import scoring
from .._model.model import Model
from .._model.scoring import LABELS, LOG_PROBA
from .._terms.normal import Normal
from .arrays import NULL, DeviceArray, Kernels, allocate_like, as_cupy, cupy, steps_of, upload
from .training import DeviceTable, read_table

MOST_GROUP_CLASSES = 10  # A thread keeps the scores of this many classes in registers.
THREAD_ROWS = 2  # This is ROWS in kernels.cu.


class _Parameters(NamedTuple):
    """The normal term as the kernel reads it: with the classes in groups of equal size, and the last group padded."""

    pairs: Array  # Means and scales, of shape (n_groups, n_features, group_size, 2).
    log_deviations: Array  # Of shape (n_groups, n_features, group_size). They are read only where cells may be missing.
    constants: Array  # Of shape (n_groups * group_size,). A class that cannot win has minus infinity.


def predict(model: Model, X: Any, output: int, n_jobs: int | None) -> Any:
    """Return labels, probabilities or their logarithms, as X's kind of array on its device.

    Labels that are not numbers come as the host's `scoring.predict` gives them.
    """
    table, classes = read_table(model.encoder.reader, X, model.encoder.schema), model.classes.array
    if output == LABELS and (classes.dtype.kind not in "biuf" or classes.itemsize > 8):
        return predict_to_host(model, table, output, n_jobs)
    with table.rows.device:
        if output == LABELS:
            result = allocate_like(X, (table.n_rows,), classes.dtype)
        else:  # A class's probabilities lie together, so that neighbouring threads write neighbouring cells.
            result = allocate_like(X, (len(classes), table.n_rows), np.dtype(np.float64)).T
        _score(model, table, output, as_cupy(result), classes, n_jobs)
    return result


def predict_to_host(model: Model, table: Table, output: int, n_jobs: int | None) -> Array:
    """Return the labels of a table on either side just as `scoring.predict` would, for the output LABELS."""
    if not isinstance(table, DeviceTable):
        return scoring.predict(model, table, output, n_jobs)
    classes = model.classes.array
    numbers = np.arange(len(classes), dtype=np.min_scalar_type(len(classes)))
    with table.rows.device:
        winners = cupy.empty((table.n_rows,), numbers.dtype)
        _score(model, table, output, winners, numbers, n_jobs)
        return winners.get() if classes.dtype.hasobject else classes[winners.get()]


def _score(model: Model, table: DeviceTable, output: int, out: DeviceArray, labels: Array, n_jobs: int | None) -> None:
    """Fill `out`, and wait until that is done. For the output LABELS, a row that class k wins gets `labels[k]`."""
    parameters, rows = _lay_out(model), table.rows
    if output == LABELS:  # The kernel only copies a label, so its size is all that matters.
        label_bits = labels.view(f"u{labels.itemsize}")
        label_type, outputs = label_bits.dtype, [upload(label_bits), out, NULL, np.int64(0), np.int64(0)]
    else:
        label_type, outputs = np.dtype(np.uint8), [NULL, NULL, out, *steps_of(out)]
    kernels = Kernels(rows, label_type, model.encoder.skips_missing, classes=parameters.pairs.shape[2])
    sizes = np.int64(table.n_rows), np.int32(table.n_cols), np.int32(len(model.classes))
    declined = cupy.zeros(table.n_rows, np.bool_)
    arguments = rows, *steps_of(rows), *sizes, *map(upload, parameters), *outputs, np.int32(output == LOG_PROBA)
    kernels.launch("score", -(-table.n_rows // THREAD_ROWS), *arguments, declined)

    # The kernel declines the rows that need more care than it takes, and the host scores those.
    declined_rows = cupy.flatnonzero(declined).get()
    part_rows = rows_for(PART_CELLS, table.n_cols)
    for start in range(0, len(declined_rows), part_rows):
        numbers = declined_rows[start : start + part_rows]
        answers = _score_on_host(model, table, numbers, output, n_jobs)
        if output == LABELS:
            classes = model.classes.array
            answers = labels[answers if classes.dtype.hasobject else np.searchsorted(classes, answers)]
        out[upload(numbers)] = upload(answers)
    cupy.cuda.get_current_stream().synchronize()


def _score_on_host(model: Model, table: DeviceTable, numbers: Array, output: int, n_jobs: int | None) -> Array:
    """Return the host's answers for the rows with those numbers, or raise its error for the first bad one."""
    try:
        return scoring.predict(model, table.copy_rows(numbers), output, n_jobs)
    except ValueError:
        if len(numbers) == 1:
            raise
    # A message gives the right row only if that row is alone, so the rows are halved until it is.
    return np.concatenate([_score_on_host(model, table, half, output, n_jobs) for half in np.array_split(numbers, 2)])


def _lay_out(model: Model) -> _Parameters:
    """Return the model's parameters for the kernel, on the host."""
    [term] = cast(list[Normal], model.posterior_terms)
    n_classes, n_features = term.means.shape
    n_groups = -(-n_classes // MOST_GROUP_CLASSES)
    group_size = -(-n_classes // n_groups)
    trained = np.flatnonzero(model.class_weights)
    means, variances = term.means[trained], term.variances[trained]

    # A column that is alike in all classes gets the scale 0. It adds nothing, yet NaN and infinity still show.
    differs = ((means != means[0]) | (variances != variances[0])).any(axis=0)
    variances = np.where(differs, variances, 1)
    planes = np.zeros((n_groups * group_size, n_features, 3))  # The last axis has the mean, scale and log deviation.
    planes[trained, :, 0] = means
    planes[trained, :, 1] = differs * np.sqrt(0.5) / np.sqrt(variances)
    planes[trained, :, 2] = (np.log(variances) - np.log(variances.min(axis=0))) / 2

    constants = np.full(len(planes), -np.inf)
    constants[trained] = model.base_values[trained]
    if not model.encoder.skips_missing:
        constants -= planes[:, :, 2].sum(axis=1)
    grouped = planes.reshape(n_groups, group_size, n_features, 3).transpose(0, 2, 1, 3)
    return _Parameters(grouped[..., :2], grouped[..., 2], constants)
