"""Times the models that take sparse matrices on real text, exactly as `TfidfVectorizer` returns it.

FOLDER holds sms_spam.csv.gz or banking77.csv.gz, each with the columns `text` and `label`. The labels are given as
integers, which scikit-learn reads fastest. Its GaussianNB takes no sparse matrix, so its MultinomialNB stands in.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import best_times, read_set, require, run_parts
from sklearn import naive_bayes
from sklearn.feature_extraction.text import TfidfVectorizer

import cgnb

Rows = list[dict[str, Any]]

MODELS = {
    cgnb.MultinomialNB: naive_bayes.MultinomialNB,
    cgnb.ComplementNB: naive_bayes.ComplementNB,
    cgnb.BernoulliNB: naive_bayes.BernoulliNB,
    cgnb.GaussianNB: naive_bayes.MultinomialNB,
}
SECONDS = 0.15  # Each call is repeated for this long.


def vectorize(folder: Path, name: str, copies: int) -> tuple[Any, np.ndarray]:
    """Return the TF-IDF of words and pairs in that many copies of a set, and its labels as integers."""
    frame, labels = read_set(folder, name, keep_default_na=False)
    X = TfidfVectorizer(ngram_range=(1, 2)).fit_transform(list(frame["text"]) * copies)
    return X, np.tile(labels.factorize()[0], copies)


def unexamined(X: Any) -> Any:
    """Return the same matrix without what SciPy has cached about the order of its entries."""
    return type(X)((X.data, X.indices, X.indptr), X.shape)


def compare(X: Any, y: np.ndarray, calls: dict[str, Callable[[Any], Any]]) -> Rows:
    """Return the time of each call, which takes a fitted model, beside scikit-learn's."""
    rows = []
    for our_type, their_type in MODELS.items():
        ours, theirs = our_type().fit(X, y), their_type().fit(X, y)
        if our_type.__name__ == their_type.__name__:
            require(np.allclose(ours.predict_proba(X[:1000]), theirs.predict_proba(X[:1000])), our_type.__name__)
        for name, call in calls.items():
            times = best_times({"ms": partial(call, ours), "scikit-learn ms": partial(call, theirs)}, SECONDS)
            row = {"estimator": our_type.__name__, "call": name, **{key: 1e3 * time for key, time in times.items()}}
            rows.append(row | {"ratio": times["ms"] / times["scikit-learn ms"]})
    return rows


def sms_spam(folder: Path) -> Rows:
    """40 copies of sms_spam, which has 2 classes"""
    X, y = vectorize(folder, "sms_spam", 40)
    calls = {"fit": lambda model: model.fit(unexamined(X), y), "predict": lambda model: model.predict(unexamined(X))}
    return compare(X, y, calls)


def banking77(folder: Path) -> Rows:
    """banking77, which has 77 classes"""
    X, y = vectorize(folder, "banking77", 1)
    first = X[:1000]
    calls = {"fit, and a first predict": lambda model: model.fit(unexamined(X), y).predict(unexamined(first))}
    return compare(X, y, calls)


if __name__ == "__main__":
    run_parts(__doc__, {"sms_spam": sms_spam, "banking77": banking77})
