"""Reads training rows that live on a GPU as a batch, and sums each class's moments there.

Here a *lane* is a subset of a class's rows, which one thread sums for each column. The lanes' sums are then added up.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, cast

import numpy as np

from .._data.batch import Batch, Schema
from .._data.checks import Array, Weights, check_weights, is_on_device
from .._data.labels import Classes, Labels, encode_rows
from .._data.tables import ArrayTable, Table
from .._encoding.reader import Reader
from .._runtime.threads import check_n_jobs
from .._statistics.moments import COUNT, MEAN, REST, VARIANCE, Moments
from .arrays import BLOCK_THREADS, NULL, DeviceArray, Kernels, as_cupy, cupy, on_host, read_rows, steps_of, upload

BUSY_THREADS = 2**18  # So many threads fill an H100.
DEVICE_LABELS = 4096  # Whole labels from 0 up to here are found on the device, and any others on the host.
UNUSED_LABEL = 2**63  # It stands for the first row of a label that no row has.

# `sum_in_order` keeps 24 bytes for each class and thread, and a block has 48 kB of shared memory. On an H100 it was
# faster than `sum_by_class` at 4 columns, and slower at 32.
IN_ORDER_CLASSES = 16
IN_ORDER_COLUMNS = 8
LANE_ROWS = 8  # A lane has at least as many rows as a thread loads ahead.
MOST_LANE_SUMS = 2**20  # This bounds the memory for the lanes' sums, at 8 MB for each plane.
FOLDED_LANES = 128  # One thread of `fold` adds up this many lanes.

# These are the host's own limits, from src/loops/layouts.pxd.
MAX_CANCELLATION = 1024
MAX_PASSES = 48


class DeviceCodes:
    """Each row's class number, kept on the device. It stands in a batch's labels for the host's codes."""

    def __init__(self, rows: DeviceArray, keys: DeviceArray, n_keys: int) -> None:
        """Find which of the whole numbers below `n_keys` are among the `keys`, of which each row has one."""
        self.keys, self.n_rows = cupy.ascontiguousarray(keys), len(keys)
        found = upload(np.full(n_keys + 1, UNUSED_LABEL, np.uint64))
        arguments = self.keys, np.int64(self.n_rows), np.int64(n_keys), found
        Kernels(rows, keys.dtype).launch("find_labels", min(self.n_rows, BUSY_THREADS), *arguments)
        first_rows = found.get()
        present = first_rows[:n_keys] != UNUSED_LABEL
        self.all_in_range = first_rows[n_keys] == UNUSED_LABEL
        self.distinct = np.flatnonzero(present)
        self.n_classes = len(self.distinct)
        self.first_rows = first_rows[self.distinct].astype(np.int64)
        self.class_of_key = np.cumsum(present, dtype=np.int32) - 1

    def array(self) -> Array:
        """Return the class numbers on the host, with shape (n_rows,)."""
        return self.class_of_key[self.keys.get().astype(np.intp)]


class _CopiedTable(Table):
    """Rows on a GPU, which the host's code copies and reads a part at a time."""

    def __init__(self, rows: DeviceArray) -> None:
        self.rows = rows
        self.n_rows, self.n_cols = rows.shape

    def dtypes(self) -> set[np.dtype]:
        return {self.rows.dtype}

    def part(self, start: int, stop: int) -> Array:
        return self.rows[start:stop].get()


class DeviceTable(_CopiedTable):
    """Rows on a GPU, which are summed there. The host reads them only if those sums fail."""

    def copy_rows(self, numbers: Array) -> Table:
        """Return a host table of the rows with those numbers. Its messages count rows from the first of them."""
        table = ArrayTable(self.rows[upload(numbers)].get())
        table.first_row = int(numbers[0])
        return table

    def sum_moments(self, labels: Labels, weights: Weights, missing: bool) -> tuple[Array, Array]:
        """Return the arrays of `Moments`. If plain sums overflow, the host's code gives the result or the error."""
        with self.rows.device:
            codes: Any = labels.codes
            if not isinstance(codes, DeviceCodes):
                codes = DeviceCodes(self.rows, upload(codes.array().astype(np.int32)), codes.n_classes)
            if summed := _ClassSums(self.rows, codes, weights, missing).measure_moments():
                return summed
            self._check_finite(missing)
            host_labels = encode_rows(labels.classes.array[codes.array()], self.n_rows, None)
            moments = Moments.from_batch(_CopiedTable(self.rows), host_labels, weights, missing, None)
            return moments.weight, moments.values

    def _check_finite(self, missing: bool) -> None:
        """Raise the host's error for the first infinite cell, or missing one if those are refused."""
        bad_cells = cupy.isinf(self.rows) if missing else ~cupy.isfinite(self.rows)
        first_bad = cupy.flatnonzero(bad_cells.any(axis=1))[:1].get()
        if len(first_bad):
            self.copy_rows(first_bad).check_cells(0, missing)


def read_table(reader: Reader, X: object, schema: Schema | None) -> DeviceTable:
    """Return X as a table, after the reader's checks of its shape."""
    table = DeviceTable(read_rows(X))
    reader.table(table, schema)
    return table


def read_batches(
    reader: Reader, X: object, y: object, sample_weight: object, schema: Schema | None, n_jobs: int | None
) -> Iterable[Batch]:
    """Return the training rows, of which each argument may be on either side. Rows on a GPU are one batch."""
    if not is_on_device(X):
        return reader.batches(X, on_host(y), on_host(sample_weight), schema, n_jobs)
    check_n_jobs(n_jobs)
    table = read_table(reader, X, schema)
    labels = _find_labels(table.rows, y) or encode_rows(on_host(y), table.n_rows, n_jobs)
    return [Batch(table, labels, check_weights(on_host(sample_weight), table.n_rows, n_jobs))]


def _find_labels(rows: DeviceArray, y: object) -> Labels | None:
    """Return the labels if they are small whole numbers on the rows' device, one for each row, or else None."""
    if not is_on_device(y):
        return None
    keys = as_cupy(y)
    if keys.dtype.kind not in "biu" or keys.shape != (len(rows),) or keys.device != rows.device:
        return None
    with rows.device:
        codes = DeviceCodes(rows, keys, DEVICE_LABELS)
    return Labels(Classes(codes.distinct.astype(keys.dtype)), cast(Any, codes)) if codes.all_in_range else None


class _ClassSums:
    """This sums each class's rows about a shift. The rows are dealt to lanes, whose sums are added in a fixed order."""

    def __init__(self, rows: DeviceArray, codes: DeviceCodes, weights: Weights, missing: bool) -> None:
        self.rows, self.codes, self.unit = rows, codes, weights.unit
        weighted = weights.values is not None
        self.weights = NULL if weights.values is None else upload(weights.values / weights.unit)
        self.kernels = Kernels(rows, codes.keys.dtype, missing, weighted)
        # The kernels sum the weights, the deviations and their squares, and the observed weights if those may differ.
        self.n_planes = 4 if missing else 3
        n_classes, (n_rows, n_cols) = codes.n_classes, rows.shape
        self.in_order = n_classes <= IN_ORDER_CLASSES and n_cols <= IN_ORDER_COLUMNS and not missing and not weighted
        if self.in_order:  # The rows are read as they lie, and each thread keeps sums for every class.
            self.n_lanes = min(n_rows, BUSY_THREADS // 2 // n_cols)
            return
        # Otherwise the rows' numbers are sorted by class, and each lane has rows of one class.
        enough_lanes = BUSY_THREADS * self.kernels.width // n_cols
        most_lanes = min(n_rows // n_classes // LANE_ROWS, MOST_LANE_SUMS // (n_classes * n_cols))
        self.n_lanes = max(1, min(enough_lanes, most_lanes))
        key_type = np.min_scalar_type(codes.distinct[-1] + 1)  # Narrow keys sort faster.
        keys = codes.keys.astype(key_type)
        self.order = cupy.argsort(keys)  # The sort is stable, so the sums repeat exactly.
        edges = np.append(codes.distinct, codes.distinct[-1] + 1).astype(key_type)
        self.bounds = cupy.searchsorted(keys[self.order], upload(edges))

    def measure_moments(self) -> tuple[Array, Array] | None:
        """Return the classes' weights, of shape (n_classes,), and moments, of shape (n_classes, 4, n_features).

        The first shift is a class's first row. Where that is so far from the mean that digits cancel, the rows are
        summed again about the mean. The result is None if a sum is not finite.
        """
        shift = np.nan_to_num(self.rows[upload(self.codes.first_rows)].get().astype(np.float64))
        for _ in range(MAX_PASSES):
            sums = self.sum_about(shift)
            if not np.isfinite(sums).all():
                return None
            weight, total, squares = sums[:, 0, 0], sums[:, 1], sums[:, 2]
            observed = sums[:, 3] if self.n_planes == 4 else sums[:, 0]
            divisor = np.where(observed > 0, observed, 1)
            offset = total / divisor
            cancels = squares * (1 - 1 / MAX_CANCELLATION) < total * offset
            if not cancels.any():
                break
            shift = np.where(cancels, shift + offset, shift)
        else:
            return None
        values = np.empty((len(weight), 4, self.rows.shape[1]))
        with np.errstate(over="ignore"):  # The caller refuses weights whose sum overflows.
            weight, values[:, COUNT] = weight * self.unit, observed * self.unit
        values[:, MEAN], values[:, REST] = _add_exactly(np.where(observed > 0, shift, 0), offset)
        values[:, VARIANCE] = np.maximum(squares - total * offset, 0) / divisor
        return weight, values

    def sum_about(self, shift: Array) -> Array:
        """Return the kernels' sums about the shift, on the host, with shape (n_classes, n_planes, n_features)."""
        (n_rows, n_cols), n_classes, n_lanes = self.rows.shape, self.codes.n_classes, self.n_lanes
        sums = cupy.empty((n_classes, n_lanes, self.n_planes, n_cols), np.float64)
        table = self.rows, *steps_of(self.rows)
        rest = np.int32(n_cols), np.int32(n_classes), np.int64(n_lanes), upload(shift), sums
        if self.in_order:
            labels = self.codes.keys, upload(self.codes.class_of_key), np.int64(n_rows)
            shared_bytes = 8 * self.n_planes * n_classes * BLOCK_THREADS
            self.kernels.launch("sum_in_order", n_lanes * n_cols, *table, *labels, *rest, shared_bytes=shared_bytes)
        else:
            n_threads = n_classes * n_lanes * n_cols // self.kernels.width
            self.kernels.launch("sum_by_class", n_threads, *table, self.weights, self.order, self.bounds, *rest)
        while n_lanes > 1:
            fewer = -(-n_lanes // FOLDED_LANES)
            folded = cupy.empty((n_classes, fewer, self.n_planes, n_cols), np.float64)
            sizes = np.int32(n_classes), np.int64(n_lanes), np.int64(fewer), np.int64(self.n_planes * n_cols)
            self.kernels.launch("fold", folded.size, sums, *sizes, folded)
            sums, n_lanes = folded, fewer
        return sums.get()[:, 0]


def _add_exactly(a: Array, b: Array) -> tuple[Array, Array]:
    """Return the rounded sum and what rounding took from it, by Knuth's two-sum."""
    total = a + b
    moved = total - a
    return total, (a - (total - moved)) + (b - moved)
