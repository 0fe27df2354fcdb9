"""The time on input as people hold it, over the time on contiguous float64 with integer labels."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from harness import Report, Shape, best_times, make_data, progress, require

import cgnb


def variants(X: np.ndarray, y: np.ndarray) -> dict[str, Callable[[], dict[str, Any]]]:
    rng, names = np.random.default_rng(0), np.array([f"class {k}" for k in range(y.max() + 1)])
    return {
        "float32": lambda: {"X": X.astype(np.float32)},
        "Fortran order": lambda: {"X": np.asfortranarray(X)},
        "DataFrame": lambda: {"X": pd.DataFrame(X).add_prefix("x")},
        "DataFrame, built a column at a time": lambda: {"X": pd.concat([pd.Series(x.copy()) for x in X.T], axis=1)},
        "uint8 pixels": lambda: {"X": np.clip(128 + 30 * X, 0, 255).astype(np.uint8)},
        "int64 counts": lambda: {"X": np.abs(50 + 10 * X).astype(np.int64)},
        "sample weights": lambda: {"sample_weight": rng.random(len(y))},
        "rows sorted by class": lambda: {"X": X[np.argsort(y)], "y": np.sort(y)},
        "one class holding 99%": lambda: {"y": np.where(rng.random(len(y)) < 0.99, 0, y)},
        "categorical labels": lambda: {"y": pd.Series(pd.Categorical.from_codes(y, names))},
        "NumPy string labels": lambda: {"y": names[y]},
        "pandas string labels": lambda: {"y": pd.Series(names[y])},
        'missing="ignore", 10% skips_missing': lambda: {
            "X": np.where(rng.random(X.shape) < 0.1, np.nan, X),
            "missing": "ignore",
        },
    }


def compare(plain: dict[str, Any], changes: dict[str, Any]) -> dict[str, float]:
    missing = changes.pop("missing", "raise")
    data = {**plain, **changes}
    base, model = cgnb.GaussianNB().fit(**plain), cgnb.GaussianNB(missing=missing).fit(**data)
    clean = np.ascontiguousarray(data["X"], float)
    twin = cgnb.GaussianNB(missing=missing).fit(**{**data, "X": clean, "y": np.asarray(data["y"])})
    require(np.array_equal(model.predict(data["X"]), twin.predict(clean)), "with the same numbers as float64")
    ratios = {}
    for call in "fit", "predict", "predict_proba":
        calls = {
            name: partial(getattr(fitted, call), **given if call == "fit" else {"X": given["X"]})
            for name, fitted, given in (("base", base, plain), ("variant", model, data))
        }
        times = best_times(calls, 1.0, 12)
        ratios[call] = times["variant"] / times["base"]
    return ratios


def main() -> None:
    def configure(parser: Any) -> None:
        parser.add_argument("--shape", type=Shape.parse, default=Shape(10**6, 32, 10), metavar="ROWSxFEATURESxCLASSES")

    report = Report(__doc__, configure)
    X, y = make_data(report.args.shape)
    makers = variants(X, y)
    rows = [{"input": name, **compare({"X": X, "y": y}, makers[name]())} for name in progress(makers)]
    report.table(f"Time over that of plain input, at {report.args.shape}", rows)


if __name__ == "__main__":
    main()
