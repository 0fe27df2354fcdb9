"""Accuracy with default settings, beside scikit-learn's, on made-up data where its guards decide the answer."""

from __future__ import annotations

import warnings

import numpy as np
from harness import Report
from sklearn import discriminant_analysis, naive_bayes

import cgnb

N_ROWS = 20_000


def main() -> None:
    report, rng, rows = Report(__doc__), np.random.default_rng(0), []
    warnings.simplefilter("ignore")
    even, rare = np.arange(N_ROWS) % 2, 1 * (np.arange(N_ROWS) % 100 == 0)
    noise, start = rng.normal(size=(N_ROWS, 60)), 1.7e9 + rng.uniform(0, 3e7, N_ROWS)
    flags = rng.random((N_ROWS, 5)) < 0.005
    gaussian = naive_bayes.GaussianNB, cgnb.GaussianNB
    linear = discriminant_analysis.LinearDiscriminantAnalysis, cgnb.LinearDiscriminantAnalysis
    cases = {
        "a timestamp beside a good column": (gaussian, np.c_[start, noise[:, 0] + 4 * even], even, 2000),
        "five rare flags and a rare class": (gaussian, np.c_[flags, noise[:, 0] + 3 * rare], rare, 2000),
        "a start time and an end time": (linear, np.c_[start, start + 10 * noise[:, 0] + 120 * even], even, 2000),
        "60 rows of 60 features": (linear, noise + 0.5 * even[:, None], even, 60),
    }
    for name, (models, X, y, n_trained) in cases.items():
        theirs, ours = (make().fit(X[:n_trained], y[:n_trained]).score(X[n_trained:], y[n_trained:]) for make in models)
        rows.append({"data": name, "scikit-learn": 100 * theirs, "cgnb": 100 * ours})
    report.table("Accuracy, per cent", rows)


if __name__ == "__main__":
    main()
