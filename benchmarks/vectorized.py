"""Times the models that take sparse matrices on real text, exactly as `TfidfVectorizer` returns it.

FOLDER holds sms_spam.csv.gz and banking77.csv.gz, each with the columns `text` and `label`. The labels are given as
integers, which scikit-learn reads fastest. Its GaussianNB takes no sparse matrix, so its MultinomialNB stands in.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import best_times, read_set, require, run_parts
from sklearn import naive_bayes
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.model_selection import train_test_split

import cgnb

Rows = list[dict[str, Any]]

MODELS = {
    cgnb.MultinomialNB: naive_bayes.MultinomialNB,
    cgnb.ComplementNB: naive_bayes.ComplementNB,
    cgnb.BernoulliNB: naive_bayes.BernoulliNB,
    cgnb.GaussianNB: naive_bayes.MultinomialNB,
}
SECONDS = 0.15  # Each call is repeated for this long.


def vectorize(folder: Path, name: str, copies: int, vectorizer: Any = TfidfVectorizer) -> tuple[Any, np.ndarray]:
    """Return the matrix of words and pairs in that many copies of a set, and its labels as integers."""
    frame, labels = read_set(folder, name, keep_default_na=False)
    X = vectorizer(ngram_range=(1, 2)).fit_transform(list(frame["text"]) * copies)
    return X, np.tile(labels.factorize()[0], copies)


def unexamined(X: Any) -> Any:
    """Return the same matrix without what SciPy has cached about the order of its entries."""
    X = copy.copy(X)
    for name in "_has_sorted_indices", "_has_canonical_format":
        vars(X).pop(name, None)
    return X


def compare(X: Any, y: np.ndarray, calls: dict[str, Callable[[Any], Any]], types: Iterable[type] = MODELS) -> Rows:
    """Return the time of each call, which takes a fitted model, beside scikit-learn's."""
    rows = []
    for our_type in types:
        their_type = MODELS[our_type]
        ours, theirs = our_type().fit(X, y), their_type().fit(X, y)
        if our_type.__name__ == their_type.__name__:
            require(np.allclose(ours.predict_proba(X[:1000]), theirs.predict_proba(X[:1000])), our_type.__name__)
        for name, call in calls.items():
            times = best_times({"ms": partial(call, ours), "scikit-learn ms": partial(call, theirs)}, SECONDS)
            row = {"estimator": our_type.__name__, "call": name, **{key: 1e3 * time for key, time in times.items()}}
            rows.append(row | {"ratio": times["ms"] / times["scikit-learn ms"]})
    return rows


def fit_and_predict(X: Any, y: np.ndarray) -> dict[str, Callable[[Any], Any]]:
    """Return the two calls on the whole matrix, by name."""
    return {"fit": lambda model: model.fit(unexamined(X), y), "predict": lambda model: model.predict(unexamined(X))}


def sms_spam(folder: Path) -> Rows:
    """40 copies of sms_spam, which has 2 classes"""
    X, y = vectorize(folder, "sms_spam", 40)
    return compare(X, y, fit_and_predict(X, y))


def forms(folder: Path) -> Rows:
    """MultinomialNB on other forms of those copies"""
    X, y = vectorize(folder, "sms_spam", 40)
    wide = copy.copy(X)
    wide.indices, wide.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    inputs = {
        "CountVectorizer": vectorize(folder, "sms_spam", 40, CountVectorizer),
        "float32": (type(X)((X.data.astype(np.float32), X.indices, X.indptr), X.shape), y),  # `astype` would sort it.
        "int64 indices": (wide, y),
        "string labels": (X, np.array(["ham", "spam"])[y]),
        "train_test_split": train_test_split(X, y, random_state=0)[::2],
        "CSC": (X.tocsc(), y),
    }
    return [
        {"form": form} | row
        for form, (X, y) in inputs.items()
        for row in compare(X, y, fit_and_predict(X, y), [cgnb.MultinomialNB])
    ]


def banking77(folder: Path) -> Rows:
    """banking77, which has 77 classes"""
    X, y = vectorize(folder, "banking77", 1)
    first = X[:1000]
    calls = {"fit, and a first predict": lambda model: model.fit(unexamined(X), y).predict(unexamined(first))}
    return compare(X, y, calls)


def hashed(folder: Path) -> Rows:
    """banking77 in 2^18 hashed columns, with its classes merged into 2 and 20"""
    X, labels = vectorize(folder, "banking77", 1, partial(HashingVectorizer, n_features=2**18, alternate_sign=False))
    first, rows = X[:1000], []
    for n_classes in 2, 20:
        y = labels % n_classes
        calls = {
            "fit": lambda model, y=y: model.fit(X, y),
            "fit, and a first predict": lambda model, y=y: model.fit(X, y).predict(first),
            "partial_fit": lambda model, y=y: model.partial_fit(X, y),
            "partial_fit, and a first predict": lambda model, y=y: model.partial_fit(X, y).predict(first),
        }
        rows += [{"classes": n_classes} | row for row in compare(X, y, calls, list(MODELS)[:3])]
    return rows


if __name__ == "__main__":
    run_parts(__doc__, {part.__name__: part for part in (sms_spam, forms, banking77, hashed)})
