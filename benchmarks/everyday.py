"""Times the calls whose cost is not in their rows: a one-row frame, a few dicts, a load, busy cores, a large LDA."""

from __future__ import annotations

import pickle
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from harness import Report, Shape, best_times, make_data, require
from sklearn import discriminant_analysis, naive_bayes

import cgnb

Rows = list[dict[str, Any]]

TABLE, SMALL, EMBEDDINGS = Shape(1000, 64, 3), Shape(150, 4, 3), Shape(15_000, 384, 150)
BATCH = Shape(20_000, 64, 10)
SECONDS = 0.06  # Each short call is repeated for this long.


def compare(case: str, ours: Any, base: Any, seconds: float = SECONDS) -> dict[str, Any]:
    """Return a row of the report, with the times of two calls and their ratio."""
    times = best_times({"us": ours, "base us": base}, seconds)
    return {"case": case, **{key: 1e6 * best for key, best in times.items()}, "ratio": times["us"] / times["base us"]}


def one_row_frames() -> Rows:
    """predict_proba of a one-row frame of 64 columns, over scikit-learn's GaussianNB"""
    X, y = make_data(TABLE)
    frame, rows = pd.DataFrame(X).add_prefix("x"), []
    theirs = naive_bayes.GaussianNB().fit(frame, y)
    frames = {
        "pandas": frame[:1],
        "pandas, a block for each column": pd.concat([column[:1] for _, column in frame.items()], axis=1),
        "polars": pl.from_pandas(frame[:1]),
    }
    for model in cgnb.GaussianNB().fit(frame, y), cgnb.WeightedNB().fit(frame, y):
        for name, row in frames.items():
            require(np.array_equal(model.predict_proba(row), model.predict_proba(frame)[:1]), name)
            rows.append(compare(f"{model}, {name}", *(partial(each.predict_proba, row) for each in (model, theirs))))
    return rows


def few_dicts() -> Rows:
    """predict_proba of eight dicts, over eight calls of predict_proba_one"""
    X, y = make_data(TABLE)
    frame, rows = pd.DataFrame(np.abs(X)).add_prefix("x"), []
    dicts = frame[:8].to_dict("records")
    for make in cgnb.GaussianNB, cgnb.MultinomialNB, cgnb.WeightedNB:
        model = make().fit(frame, y)
        singly = partial(lambda ask: [ask(row) for row in dicts], model.predict_proba_one)
        rows.append(compare(make.__name__, partial(model.predict_proba, dicts), singly))
    return rows


def loading() -> Rows:
    """load of a model of 150 x 4 x 3, over its fit"""
    X, y = make_data(SMALL)
    with tempfile.TemporaryDirectory() as folder:
        path, rows = Path(folder) / "model.npz", []
        for model in cgnb.GaussianNB(), cgnb.MixedNB():
            model.fit(X, y).save(path)
            rows.append(compare(str(model), partial(cgnb.load, path), partial(model.fit, X, y)))
    return rows


def embeddings() -> Rows:
    """LDA's fit of 15,000 x 384 x 150 in float32, over scikit-learn's"""
    X, y = make_data(EMBEDDINGS)
    models = cgnb.LinearDiscriminantAnalysis(), discriminant_analysis.LinearDiscriminantAnalysis()
    row = compare("fit", *(partial(model.fit, X.astype(np.float32), y) for model in models), seconds=0.9)
    return [row | {"pickle MB": len(pickle.dumps(models[0])) / 1e6}]


def busy_cores() -> Rows:
    """predict of 20,000 x 64 x 10 on all cores, over the same with n_jobs=1, as the medians of 100 calls"""
    X, y = make_data(BATCH)
    square = np.ones((400, 400))  # BLAS uses its threads for a product of this size.
    models, rows = [cgnb.GaussianNB(n_jobs=n_jobs).fit(X, y) for n_jobs in (None, 1)], []
    for case, before in {"the cores are free": lambda: None, "just after a BLAS call": lambda: square @ square}.items():
        time.sleep(0.3)  # Any threads of earlier calls stop spinning.
        threaded, single = (
            np.median(timeit.repeat(partial(m.predict, X), before, number=1, repeat=100)) for m in models
        )
        rows.append({"case": case, "us": 1e6 * threaded, "base us": 1e6 * single, "ratio": threaded / single})
    return rows


def main() -> None:
    report = Report(__doc__)
    for part in one_row_frames, few_dicts, loading, busy_cores, embeddings:
        report.table(str(part.__doc__), part())


if __name__ == "__main__":
    main()
