"""What users ask beyond a prediction: a report, the best few of many classes, decisions, reasons and densities.

FOLDER holds adult.csv.gz, the UCI census set with its class in a column called `label`.
"""

from __future__ import annotations

import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import SHAPES, Shape, best_times, make_data, make_sparse, read_set, require, run_parts

import cgnb

MANY_CLASSES = Shape(12_000, 16, 3000)
Rows = list[dict[str, object]]


def cases(folder: Path) -> Iterator[tuple[str, Any, Any, Any]]:
    X, y = read_set(folder, "adult")
    for estimator in cgnb.WeightedNB, cgnb.MixedNB:
        model = estimator().fit(X, y)
        yield f"{estimator.__name__}, a quarter of adult", model, X[: len(X) // 4], y[: len(X) // 4]
        yield f"{estimator.__name__}, adult x 20", model, pd.concat([X] * 20), pd.concat([y] * 20)
    for shape in *SHAPES, MANY_CLASSES:
        X, y = make_data(shape)
        yield f"GaussianNB, {shape}", cgnb.GaussianNB().fit(X, y), X, y
    X, y = make_sparse(shape := Shape(200_000, 50_000, 20), 5e-4)
    yield f"MultinomialNB, sparse {shape}", cgnb.MultinomialNB().fit(X, y), X, y


def report(folder: Path) -> Rows:
    """cgnb.report with labels"""
    rows: Rows = []
    for name, model, X, y in cases(folder):
        times = best_times(
            {"report": partial(cgnb.report, model, X, y), "proba": partial(model.predict_proba, X)}, 0.1, 2
        )
        rows.append({"case": name, "ms": 1e3 * times["report"], "over predict_proba": times["report"] / times["proba"]})
    return rows


def memory(folder: Path) -> Rows:
    """cgnb.report's peak memory on a stream of copies of adult"""
    X, y = read_set(folder, "adult")
    model, table, rows = cgnb.WeightedNB().fit(X, y), X.assign(label=y), []
    for copies in 10, 100:
        tracemalloc.start()
        n_rows = cgnb.report(model, iter([table] * copies), "label").n_rows
        rows.append({"rows": f"{n_rows:,}", "MB": tracemalloc.get_traced_memory()[1] / 1e6})
        tracemalloc.stop()
    return rows


def calls(_: Path) -> Rows:
    """GaussianNB's other calls, each over a plainer one"""
    X, y = make_data(MANY_CLASSES._replace(rows=20 * MANY_CLASSES.classes))
    many, X = cgnb.GaussianNB().fit(X, y), X[: MANY_CLASSES.rows]
    require(np.array_equal(many.predict_top(X, 5)[0][:, 0], many.predict(X)), "predict_top")
    wide, y = make_data(shape := Shape(200_000, 32, 10))
    few, costs = cgnb.GaussianNB().fit(wide, y), (1 - np.eye(shape.classes)).tolist()
    by_row, lists, wide_lists = (
        [[0, np.abs(wide[:, 0]), *costs[0][2:]], *costs[1:]],
        X[:100].tolist(),
        wide[:1000].tolist(),
    )
    pairs = {
        f"predict_top, k = 5, over predict: {MANY_CLASSES}": (lambda: many.predict_top(X, 5), lambda: many.predict(X)),
        "predict_top_one over predict_one, the same": (
            lambda: [many.predict_top_one(x, 5) for x in lists],
            lambda: [many.predict_one(x) for x in lists],
        ),
        f"score_samples over predict_proba: {shape}": (
            lambda: few.score_samples(wide),
            lambda: few.predict_proba(wide),
        ),
        "decide with a cost by row, over without": (lambda: few.decide(wide, by_row), lambda: few.decide(wide, costs)),
        "reasons_one with a label, over without": (
            lambda: [few.reasons_one(x, label=3) for x in wide_lists],
            lambda: [few.reasons_one(x) for x in wide_lists],
        ),
    }
    times = {name: best_times({"ours": ours, "plain": plain}, 0.2) for name, (ours, plain) in pairs.items()}
    return [{"call": name, "times": each["ours"] / each["plain"]} for name, each in times.items()]


PARTS = {part.__name__: part for part in (report, memory, calls)}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
