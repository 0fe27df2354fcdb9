"""Time and peak memory as the job grows, on sparse data, and over a million calls. Needs Linux's /proc."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import SHAPES, SPARSE, Report, Shape, best_time, make_data, make_sparse, progress

import cgnb

BASE = Shape(1_000_000, 32, 10)
GROWN = [BASE._replace(**{name: 10 * size}) for name, size in BASE._asdict().items()]


def resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def extra_megabytes(call: Callable[[], Any]) -> float:
    """The peak of resident memory during the call, beyond what was there and what it returns."""
    ctypes.CDLL(None).malloc_trim(0)  # so that freed memory cannot be used again unseen
    Path("/proc/self/clear_refs").write_text("5")
    before, result = resident("VmRSS"), call()
    return max(0, resident("VmHWM") - before - getattr(result, "nbytes", 0)) / 1e6


def measure(name: str, X: Any, y: np.ndarray, size: int) -> dict[str, Any]:
    model, row = cgnb.GaussianNB(), {"input": name, "X MB": size / 1e6}
    for call in partial(model.fit, X, y), partial(model.predict, X), partial(model.predict_proba, X):
        row[f"{call.func.__name__} extra MB"] = extra_megabytes(call)
        row[f"{call.func.__name__} ms"] = 1e3 * best_time(call)
    return row


def dense(shape: Shape, dtype: str = "float64") -> dict[str, Any]:
    X, y = make_data(shape)
    X = X.astype(dtype, copy=False)
    return measure(f"{shape}, {dtype}", X, y, X.nbytes)


def sparse(density: float) -> dict[str, Any]:
    X, y = make_sparse(SPARSE, density)
    return measure(f"{SPARSE}, {density:.2%} stored", X, y, X.data.nbytes + X.indices.nbytes + X.indptr.nbytes)


def leaks() -> list[dict[str, Any]]:
    X, y = make_data(Shape(100, 4, 3))
    model, bad = cgnb.GaussianNB().fit(X, y), [1.0, np.nan, 2.0, 3.0]
    calls = {
        "predict_proba_one": partial(model.predict_proba_one, X[0].tolist()),
        "predict": partial(model.predict, X),
        "partial_fit, predict": lambda: model.partial_fit(X[:1], y[:1]).predict(X[:1]),
        "predict_one, failing": partial(model.predict_one, bad),
        "partial_fit, failing": partial(model.partial_fit, [bad], [0]),
    }

    def repeat(call: Callable[[], Any], n: int) -> int:
        for _ in range(n):
            with suppress(ValueError):
                call()
        return resident("VmRSS")

    # A leak shows in both millions. A step in one alone is the allocator's or the kernel's.
    growth = {name: np.diff([repeat(calls[name], n) for n in (10**4, 10**6, 10**6)]) for name in progress(calls)}
    return [{"call": name, "first million": a // 1000, "second million": b // 1000} for name, (a, b) in growth.items()]


def main() -> None:
    report = Report(__doc__, lambda parser: parser.add_argument("--leaks", action="store_true", help="adds minutes"))
    shapes = [*(shape for shape in SHAPES if shape != BASE), BASE, *GROWN]
    rows = [*map(dense, progress(shapes)), dense(BASE, "float16"), *map(sparse, progress([0.001, 0.002]))]
    report.table("Time, and peak memory beyond the input and the output", rows)
    if report.args.leaks:
        report.table("Growth of resident memory over the calls, kB", leaks())


if __name__ == "__main__":
    main()
