"""cgnb's answers on real data beside scikit-learn's, and beside posteriors that R's e1071 and MASS computed."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import Report, progress, read_set, require
from sklearn import naive_bayes
from sklearn.feature_extraction.text import CountVectorizer

import cgnb

R_MODELS = {
    "e1071_nb": cgnb.MixedNB(alpha=1, ddof=1, var_smoothing=0),
    "mass_lda_mle": cgnb.LinearDiscriminantAnalysis(),
    "mass_lda_moment": cgnb.LinearDiscriminantAnalysis(ddof=1),
    "mass_qda_mle": cgnb.QuadraticDiscriminantAnalysis(),
    "mass_qda_moment": cgnb.QuadraticDiscriminantAnalysis(ddof=1),
}


def beside_sklearn(name: str, model: str, X: Any, y: Any) -> dict[str, Any]:
    """With its smoothing stated. The default differs where that would decide the answer."""
    theirs, default = (getattr(library, model)().fit(X, y) for library in (naive_bayes, cgnb))
    ours = getattr(cgnb, model)(**theirs.get_params()).fit(X, y)
    difference, by_default = (
        float(np.abs(each.predict_proba(X) - theirs.predict_proba(X)).max()) for each in (ours, default)
    )
    require(difference < 1e-6 and np.array_equal(ours.predict(X), theirs.predict(X)), name)
    return {"set": name, "model": model, "largest difference": difference, "with the defaults": by_default}


def beside_r(path: Path, folder: Path) -> dict[str, Any]:
    """The file has `row`, then a column for each class. The model is trained on the other rows."""
    name, method = path.name.split(".")[:2]
    (X, y), expected = read_set(folder, name), pd.read_csv(path, index_col="row")
    model = R_MODELS[method].fit(X.drop(expected.index), y.drop(expected.index))
    difference = float(np.abs(model.predict_proba(X.loc[expected.index]) - expected.to_numpy()).max())
    require(difference < 1e-9, path.name)
    return {"set": name, "method": method, "largest difference": difference}


def mixed(name: str, X: Any, y: Any) -> dict[str, Any]:
    held_out = X.index % 3 == 0
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        accuracy = cgnb.MixedNB().fit(X[~held_out], y[~held_out]).score(X[held_out], y[held_out])
    return {"set": name, "accuracy on every third row": 100 * accuracy, "warnings": len(caught)}


def main() -> None:
    def configure(parser: Any) -> None:
        parser.add_argument("folder", type=Path, help="holds NAME.csv.gz for each set")
        parser.add_argument("reference", type=Path, nargs="?", help="holds NAME.METHOD.csv.gz from R")

    report = Report(__doc__, configure)
    folder, same, raw = report.args.folder, [], []
    for name in progress(sorted(path.name.removesuffix(".csv.gz") for path in folder.glob("*.csv.gz"))):
        X, y = read_set(folder, name)
        if list(X) == ["text"]:
            same.append(beside_sklearn(name, "MultinomialNB", CountVectorizer().fit_transform(X["text"].fillna("")), y))
        elif all(dtype.kind in "iuf" for dtype in X.dtypes) and X.notna().all(axis=None):
            same.append(beside_sklearn(name, "GaussianNB", X, y))
        else:
            raw.append(mixed(name, X, y))
    report.table("Probabilities beside scikit-learn's; the labels are equal", same)
    report.table("MixedNB(), straight from read_csv", raw)
    if report.args.reference:
        paths = sorted(report.args.reference.glob("*.csv.gz"))
        report.table("Probabilities beside R's", [beside_r(path, folder) for path in paths])


if __name__ == "__main__":
    main()
