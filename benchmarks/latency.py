"""One row at a time, small batches, and the import, beside scikit-learn, ONNX Runtime, River and plain NumPy."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from time import perf_counter_ns
from typing import Any

import numpy as np
import onnxruntime
import river.naive_bayes
from harness import Report, Shape, make_data, progress, require
from skl2onnx import to_onnx
from sklearn import naive_bayes

import cgnb

SIZES = Shape(2000, 4, 3), Shape(2000, 32, 10)
ROUNDS = 5


def percentiles(calls: dict[str, tuple[Callable[[Any], Any], list[Any]]]) -> dict[str, np.ndarray]:
    """Each call's median and 99th percentile over its arguments, in microseconds, less the clock's own cost."""
    samples: dict[str, list[int]] = {name: [] for name in [*calls, "clock"]}
    for _ in range(ROUNDS):
        for name, (call, arguments) in calls.items():
            record = samples[name].append
            for argument in arguments:
                start = perf_counter_ns()
                call(argument)
                stop = perf_counter_ns()
                record(stop - start)
        samples["clock"] += [-perf_counter_ns() + perf_counter_ns() for _ in range(1000)]
    return {name: (np.percentile(samples[name], [50, 99]) - np.median(samples["clock"])) / 1e3 for name in calls}


def one_row(shape: Shape) -> list[dict[str, Any]]:
    X, y = make_data(shape)
    ours, theirs, stream = (
        cgnb.GaussianNB().fit(X, y),
        naive_bayes.GaussianNB().fit(X, y),
        river.naive_bayes.GaussianNB(),
    )
    arrays, batches, dicts = list(X), list(X[:, None]), [dict(enumerate(row)) for row in X.tolist()]
    for row, label in zip(dicts, y.tolist(), strict=True):
        stream.learn_one(row, label)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    narrow = list(X.astype(np.float32)[:, None])
    session = onnxruntime.InferenceSession(
        to_onnx(theirs, narrow[0], options={"zipmap": False}).SerializeToString(), options
    )
    means, weights = theirs.theta_, 0.5 / theirs.var_
    offsets = np.log(theirs.class_prior_) - np.log(theirs.var_).sum(axis=1) / 2
    predictions = {
        "scikit-learn predict": (theirs.predict, batches),
        "predict_one, list": (ours.predict_one, X.tolist()),
        "predict_one, array": (ours.predict_one, arrays),
        "predict_one, dict": (ours.predict_one, dicts),
        "predict, 1 x d": (ours.predict, batches),
        "NumPy expression": (lambda x: (offsets - ((x - means) ** 2 * weights).sum(axis=1)).argmax(), arrays),
        "ONNX Runtime": (lambda x: session.run(["label"], {"X": x})[0], narrow),
        "River predict_one": (stream.predict_one, dicts),
    }
    for name, (call, arguments) in predictions.items():
        require(np.mean(np.ravel([*map(call, arguments)]) == theirs.predict(X)) > 0.98, name)

    def learner(model: Any) -> tuple[Callable[[Any], Any], list[Any]]:
        return lambda pair: model.partial_fit(*pair).predict(pair[0]), list(zip(batches, y[:, None], strict=True))

    groups = [
        predictions,
        {
            "predict_one, list, again": (ours.predict_one, X.tolist()),
            "reasons_one": (ours.reasons_one, X.tolist()),
            "decide_one": (partial(ours.decide_one, costs=1 - np.eye(shape.classes)), X.tolist()),
        },
        {
            "scikit-learn predict_proba": (theirs.predict_proba, batches),
            "predict_proba, 1 x d": (ours.predict_proba, batches),
            "predict_proba_one": (ours.predict_proba_one, arrays),
        },
        {"scikit-learn partial_fit, predict": learner(theirs), "partial_fit, predict": learner(ours)},
    ]
    rows = []
    for times in map(percentiles, groups):
        base = next(iter(times.values()))[0]
        rows += [
            {"call": name, "median us": a, "99% us": b, "times faster": base / a} for name, (a, b) in times.items()
        ]
    return rows


def batches() -> list[dict[str, Any]]:
    sizes = [1, 2, 4, 5, *(int(n * 10**e) for e in range(1, 5) for n in (1, 2, 5)), 100_000]
    rows: list[dict[str, Any]] = [{"rows": n} for n in sizes]
    for shape in SIZES:
        X, y = make_data(shape._replace(rows=sizes[-1]))
        model = cgnb.GaussianNB().fit(X, y)
        times = percentiles({str(n): (model.predict, [X[:n]] * 200) for n in sizes})
        for row in rows:
            row[f"{shape.features} x {shape.classes}: ns a row"] = 1e3 * times[str(row["rows"])][0] / row["rows"]
    return rows


def import_times() -> list[dict[str, Any]]:
    code = "from time import perf_counter as now; start = now(); {}; print(now() - start)"
    lines = "import numpy", "import cgnb", "from cgnb import GaussianNB"
    run = partial(subprocess.check_output, text=True)
    samples = [[float(run([sys.executable, "-c", code.format(line)])) for line in lines] for _ in range(21)]
    times = 1e3 * np.median(samples, axis=0)
    return [{"line": line, "ms": ms, "ratio": ms / times[0]} for line, ms in zip(lines, times, strict=True)]


def main() -> None:
    report = Report(__doc__)
    for shape in progress(SIZES):
        report.table(f"One row of {shape.features} features, {shape.classes} classes", one_row(shape))
    report.table("predict by batch size, median", batches())
    report.table("The import, median", import_times())


if __name__ == "__main__":
    main()
