"""Accuracy and log-loss on real data: 5 stratified folds, shuffled with seed 0."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from harness import Report, best_time, progress, read_set
from sklearn import datasets, naive_bayes
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold

import cgnb

FILES = "wheat_seeds sonar ionosphere glass banknote segment letter spambase magic shuttle".split()  # noqa: SIM905
MODELS: dict[str, Callable[[], Any]] = {
    "scikit-learn GaussianNB": naive_bayes.GaussianNB,
    "GaussianNBCV": cgnb.GaussianNBCV,
    "KernelNB": cgnb.KernelNB,
    "LDA": cgnb.LinearDiscriminantAnalysis,
    "QDA, shrinkage auto": lambda: cgnb.QuadraticDiscriminantAnalysis(shrinkage="auto"),
}


def load(name: str, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    if hasattr(datasets, f"load_{name}"):
        return getattr(datasets, f"load_{name}")(return_X_y=True)
    X, y = read_set(folder, name)
    return X.to_numpy(float), np.unique(y, return_inverse=True)[1]


def evaluate(make: Callable[[], Any], X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Mean accuracy, in per cent, and mean log-loss."""
    scores = []
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        model = make().fit(X[train], y[train])
        loss = log_loss(y[test], model.predict_proba(X[test]), labels=model.classes_)
        scores.append((100 * model.score(X[test], y[test]), loss))
    return np.mean(scores, axis=0)


def search_times(X: np.ndarray, y: np.ndarray) -> dict[str, Any]:
    candidates = len(cgnb.GaussianNBCV().fit(X, y).cv_results_["params"])
    grid = {"var_smoothing": np.logspace(-9, 0, candidates)}
    theirs = best_time(lambda: GridSearchCV(naive_bayes.GaussianNB(), grid, scoring="neg_log_loss").fit(X, y), least=1)
    ours = best_time(lambda: cgnb.GaussianNBCV().fit(X, y))
    return {"candidates": candidates, "GridSearchCV s": theirs, "GaussianNBCV s": ours, "times faster": theirs / ours}


def main() -> None:
    def configure(parser: Any) -> None:
        parser.add_argument(
            "folder", type=Path, help="holds NAME.csv.gz for each set that scikit-learn does not bundle"
        )
        parser.add_argument("--sets", nargs="+", default=["digits", "breast_cancer", *FILES], metavar="NAME")

    report = Report(__doc__, configure)
    warnings.simplefilter("ignore")
    data = {name: load(name, report.args.folder) for name in report.args.sets}
    scores = np.array([[evaluate(make, *data[name]) for make in MODELS.values()] for name in progress(data)])
    for measure, title in enumerate(["Accuracy, per cent", "Log-loss"]):
        table = dict(zip(data, scores[:, :, measure], strict=True), mean=scores[:, :, measure].mean(axis=0))
        if measure == 0:
            table["worst change"] = (scores[:, :, 0] - scores[:, :1, 0]).min(axis=0)
        report.table(
            title, [{"set": name, **dict(zip(MODELS, row.tolist(), strict=True))} for name, row in table.items()]
        )
    if "letter" in data:
        report.table("The search, on letter", [search_times(*data["letter"])])


if __name__ == "__main__":
    main()
