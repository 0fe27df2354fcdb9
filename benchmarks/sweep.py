"""A sweep of rows, features and classes beside scikit-learn, to find cliffs and the least gain."""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any

import numpy as np
from harness import Report, Shape, best_time, make_data, progress, require
from sklearn import naive_bayes

import cgnb

FEATURES = 1, 2, 3, 5, 7, 8, 9, 17, 31, 33, 65, 100, 255, 512, 1001, 4096, 10_000
CLASSES = 2, 3, 4, 5, 8, 9, 17, 50, 200, 1000
SHAPES = [
    *(Shape(4_000_000 // (d + 3), d, 5) for d in FEATURES),
    *(Shape(2_000_000 // (k + 20), 16, k) for k in CLASSES),
    *(Shape(n, d, k) for n in (100, 1000, 10_000) for d, k in ((1, 2), (32, 10), (1000, 2))),
    Shape(150, 4, 3),
    Shape(100, 10_000, 2),
    Shape(100, 10_000, 50),
    Shape(2000, 1, 1000),
    Shape(2000, 1000, 1000),
]
CALLS = "fit", "predict", "predict_proba"


def measure(shape: Shape) -> dict[str, Any]:
    X, y = make_data(shape)
    models = _, theirs = cgnb.GaussianNB().fit(X, y), naive_bayes.GaussianNB().fit(X, y)
    alike = cgnb.GaussianNB(var_smoothing=theirs.var_smoothing).fit(X, y)  # the default guards classes of two rows
    require(np.abs(alike.predict_proba(X[:200]) - theirs.predict_proba(X[:200])).max() < 1e-6, str(shape))
    row: dict[str, Any] = {"shape": str(shape)}
    for call in CALLS:
        a, b = (best_time(partial(getattr(m, call), *(X, y)[: 1 + (call == "fit")]), 0.1, 1) for m in models)
        row[f"{call} us"], row[call] = 1e6 * a, b / a
    return row


def main() -> None:
    report = Report(__doc__)
    warnings.simplefilter("ignore")
    rows = [measure(shape) for shape in progress(SHAPES)]
    report.table("Microseconds, and times faster than scikit-learn", rows)
    least = {call: min(rows, key=lambda row: row[call]) for call in CALLS}
    report.table(
        "The least gain", [{"call": c, "shape": row["shape"], "times faster": row[c]} for c, row in least.items()]
    )


if __name__ == "__main__":
    main()
