"""The table models beside the peers that their users would pick.

FOLDER holds adult.csv.gz and sms_spam.csv.gz, each with its class in a last column called `label`.
"""

from __future__ import annotations

import io
import time
import tracemalloc
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import best_time, best_times, read_set, run_parts
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import cgnb

Rows = list[dict[str, object]]


def lightgbm(folder: Path) -> Rows:
    """adult as a pandas frame with categoricals: three quarters to train, and a quarter to ask"""
    from lightgbm import LGBMClassifier

    X, y = read_set(folder, "adult")
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number").columns, "category"))
    X, new, y, truth = train_test_split(X, y.factorize(sort=True)[0], random_state=0)
    models = {
        "LightGBM": LGBMClassifier(verbose=-1),
        "MixedNB": cgnb.MixedNB(),
        "WeightedNB": cgnb.WeightedNB(),
        "with mixtures": cgnb.WeightedNB(mixtures=True),
    }
    fits = best_times({name: partial(model.fit, X, y) for name, model in models.items()}, 1.5, 5)
    batches = best_times({name: partial(model.predict_proba, new) for name, model in models.items()}, 0.3)
    # Each side's fastest way to ask for one row: LightGBM's takes a row that is already coded.
    coded = new[:1].apply(lambda column: column.cat.codes if column.dtype == "category" else column).to_numpy(float)
    row, rows = new.iloc[0].to_dict(), []
    for name, model in models.items():
        ask = partial(model.booster_.predict, coded) if name == "LightGBM" else partial(model.predict_proba_one, row)
        rows.append(
            {
                "model": name,
                "log-loss": float(log_loss(truth, model.predict_proba(new))),
                "fit ms": 1e3 * fits[name],
                "over LightGBM's": fits[name] / fits["LightGBM"],
                "batch ms": 1e3 * batches[name],
                "one row us": 1e4 * best_time(lambda ask=ask: [ask() for _ in range(100)], 0.1),
            }
        )
    return rows


def text(folder: Path) -> Rows:
    """Training on the messages of sms_spam x 20, in times faster than HashingVectorizer and MultinomialNB"""
    X, y = (pd.concat([each] * 20) for each in read_set(folder, "sms_spam", keep_default_na=False))
    theirs = make_pipeline(HashingVectorizer(alternate_sign=False, norm=None), MultinomialNB())
    calls = {make.__name__: partial(make(kinds={0: "text"}).fit, X, y) for make in (cgnb.MixedNB, cgnb.WeightedNB)}
    times, their_time = best_times(calls), best_time(partial(theirs.fit, X.iloc[:, 0], y))
    return [{"model": name, "ms": 1e3 * each, "times faster": their_time / each} for name, each in times.items()]


def flights(n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Made-up flights, whose delays follow the hour, the carrier and the distance."""
    rng = np.random.default_rng(0)
    seconds, carriers = rng.integers(0, 365 * 86400, n_rows), rng.integers(0, 16, n_rows)
    table = {
        "departs": pd.to_datetime(1_356_998_400 + seconds, unit="s").strftime("%Y-%m-%d %H:%M:%S"),
        "carrier": [f"C{each}" for each in carriers],
        "plane": [f"N{each}A" for each in rng.integers(0, 4000, n_rows)],
        "origin": rng.choice(["EWR", "JFK", "LGA"], n_rows),
        "destination": [f"D{each}" for each in rng.zipf(1.3, n_rows) % 100],
        "distance": rng.lognormal(6.7, 0.7, n_rows).round(),
    }
    odds = seconds % 86400 / 40_000 + carriers / 12 - table["distance"] / 3000 - 2.5
    return pd.DataFrame(table), rng.logistic(odds) > 0


def dates(_: Path) -> Rows:
    """250,000 rows with dates as text, and codes"""
    from skrub import tabular_pipeline

    X, y = flights(300_000)
    rows = []
    for name, model in ("skrub", tabular_pipeline("classifier")), ("WeightedNB", cgnb.WeightedNB()):
        seconds = best_time(partial(model.fit, X[:250_000], y[:250_000]), least=1)
        loss = float(log_loss(y[250_000:], model.predict_proba(X[250_000:])))
        rows.append({"model": name, "fit s": seconds, "log-loss": loss})
    return rows


def classes(_: Path) -> Rows:
    """54,000 rows, 16 columns and 3,000 classes"""
    rng, y = np.random.default_rng(0), np.arange(60_000) % 3000
    X, rows = rng.normal(0, 1.5, (3000, 16))[y] + rng.normal(size=(len(y), 16)), []
    models: list[Any] = [cgnb.GaussianNB(), cgnb.WeightedNB()]
    for model in models:
        tracemalloc.start()
        start = time.perf_counter()
        model.fit(X[:54_000], y[:54_000])
        figures = {"fit s": time.perf_counter() - start, "peak MB": tracemalloc.get_traced_memory()[1] / 1e6}
        tracemalloc.stop()
        model.save(file := io.BytesIO())
        figures |= {"file MB": file.tell() / 1e6, "accuracy": 100 * model.score(X[54_000:], y[54_000:])}
        rows.append({"model": type(model).__name__, **figures})
    return rows


PARTS = {part.__name__: part for part in (lightgbm, text, dates, classes)}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
