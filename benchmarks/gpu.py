"""GaussianNB on CuPy arrays, beside scikit-learn with array API dispatch and the device's roofline."""

from __future__ import annotations

import os

os.environ["SCIPY_ARRAY_API"] = "1"  # scikit-learn's dispatch needs this before SciPy is imported.

from collections.abc import Callable
from functools import partial
from typing import Any

import cupy
import numpy as np
import sklearn
from harness import SHAPES, Report, Shape, best_times, make_data, progress, require
from sklearn.naive_bayes import GaussianNB as TheirGaussianNB

from cgnb import GaussianNB


def synchronised(call: Callable[[], Any]) -> None:
    """Make the call, and wait until the device has finished it."""
    call()
    cupy.cuda.get_current_stream().synchronize()


def time_calls(**calls: Callable[[], Any]) -> dict[str, float]:
    """Return each call's best time in seconds. The first run, which compiles, is never the best."""
    return best_times({name: partial(synchronised, call) for name, call in calls.items()})


def measure_limits() -> tuple[float, float]:
    """Return the bytes that the device moves in a second, and the float64 multiply-adds that it does."""
    cells, square = cupy.ones(2**27), cupy.ones((4096, 4096))
    copy = cupy.empty_like(cells)
    source = "double a = x, b = x + 1; for (int i = 0; i < 1024; i++) { a = fma(a, x, x); b = fma(b, x, x); } y = a + b"
    multiply_add = cupy.ElementwiseKernel("float64 x", "float64 y", source, "multiply_add")
    times = time_calls(copy=lambda: cupy.copyto(copy, cells), arithmetic=lambda: multiply_add(square))
    return 2 * cells.nbytes / times["copy"], 2048 * square.size / times["arithmetic"]


def compare(shape: Shape, bandwidth: float, multiply_adds: float) -> dict[str, Any]:
    """Return one line of the table."""
    X, y = map(cupy.asarray, make_data(shape))
    ours, theirs = GaussianNB().fit(X, y), TheirGaussianNB().fit(X, y)
    require(np.mean((ours.predict(X) == theirs.predict(X)).get()) > 0.9999, f"labels of {shape}")
    times = time_calls(
        fit=lambda: ours.fit(X, y),
        their_fit=lambda: theirs.fit(X, y),
        predict=lambda: ours.predict(X),
        their_predict=lambda: theirs.predict(X),
    )
    reading = (X.nbytes + y.nbytes) / bandwidth
    arithmetic = 2 * X.size * shape.classes / multiply_adds
    return {
        "shape": str(shape),
        "fit, ms": 1000 * times["fit"],
        "predict, ms": 1000 * times["predict"],
        "fit, times scikit-learn": times["their_fit"] / times["fit"],
        "predict, times scikit-learn": times["their_predict"] / times["predict"],
        "fit over roofline": times["fit"] / reading,
        "predict over roofline": times["predict"] / max(reading, arithmetic),
    }


def main() -> None:
    report = Report(__doc__)
    sklearn.set_config(array_api_dispatch=True)
    limits = measure_limits()
    rows = [compare(shape._replace(rows=10 * shape.rows), *limits) for shape in progress(SHAPES)]
    report.table("GaussianNB on a GPU", rows, mean_of=list(rows[0])[3:])


if __name__ == "__main__":
    main()
