"""The other estimators beside scikit-learn's of the same name."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from harness import SPARSE, Report, Shape, best_times, make_data, make_sparse, progress, require
from sklearn import discriminant_analysis, naive_bayes

import cgnb

DENSE = Shape(200_000, 64, 10)
COUNTING = "BernoulliNB", "MultinomialNB", "ComplementNB"


def measure(name: str, form: str, X: Any, y: np.ndarray) -> dict[str, Any]:
    library = naive_bayes if name.endswith("NB") else discriminant_analysis
    models = {"cgnb": getattr(cgnb, name)().fit(X, y), "scikit-learn": getattr(library, name)().fit(X, y)}
    ours, theirs = (model.predict_proba(X) for model in models.values())
    require(np.abs(ours - theirs).max() < 1e-6, name)
    row: dict[str, Any] = {"estimator": name, "input": form}
    for call, arguments in ("fit", (X, y)), ("predict", (X,)):
        times = best_times({who: partial(getattr(model, call), *arguments) for who, model in models.items()})
        row[f"{call} ms"], row[call] = 1e3 * times["cgnb"], times["scikit-learn"] / times["cgnb"]
    return row


def main() -> None:
    report = Report(__doc__)
    X, y = make_data(DENSE)
    counts = np.floor(np.abs(2 * X))
    data = {
        "real": (X, y),
        "counts": (counts, y),
        "codes": (counts.astype(int), y),
        "sparse": make_sparse(SPARSE, 0.001),
    }
    cases = [(f"{kind}DiscriminantAnalysis", "real") for kind in ("Linear", "Quadratic")] + [("CategoricalNB", "codes")]
    cases += [(name, form) for form in ("counts", "sparse") for name in COUNTING]
    rows = [measure(name, form, *data[form]) for name, form in progress(cases)]
    report.table(f"Times faster than scikit-learn, at {DENSE}, or sparse at {SPARSE}", rows, ["fit", "predict"])
    rows = []
    for make, n in progress([(cgnb.KernelNB, 2000), (cgnb.KernelNB, len(y)), (cgnb.MixedNB, len(y))]):
        model = make().fit(X[:n], y[:n])
        times = best_times({"fit ms": partial(model.fit, X[:n], y[:n]), "predict ms": partial(model.predict, X)})
        rows.append({"estimator": make.__name__, "training rows": n, **{key: 1e3 * t for key, t in times.items()}})
    report.table(f"Those that scikit-learn lacks, predicting {DENSE}", rows)


if __name__ == "__main__":
    main()
