"""Tables as people hold them: text and missing values in Arrow, polars and pandas, single rows, and memory.

FOLDER holds adult.csv.gz, the UCI census set with its class in a column called `label`.
"""

from __future__ import annotations

import timeit
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from harness import best_time, best_times, progress, read_set, require, run_parts

import cgnb

REPEATS = 20
Rows = list[dict[str, object]]

HOLDERS: dict[str, Callable[[pa.Table], object]] = {
    "Arrow": lambda table: table,
    "polars": pl.from_arrow,
    "Arrow-backed pandas": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
}
TEXT_HOLDERS: dict[str, Callable[[pa.Table], object]] = {
    **HOLDERS,
    "Arrow in 20 chunks": lambda table: pa.Table.from_batches(table.to_batches(len(table) // REPEATS)),
    "pandas objects": lambda table: table.to_pandas().astype(dict.fromkeys(text_names(table), object)),
    "pandas categoricals": lambda table: table.to_pandas(strings_to_categorical=True),
}


def text_names(table: pa.Table) -> list[str]:
    return [field.name for field in table.schema if "string" in str(field.type)]


def adult(folder: Path, repeats: int = REPEATS) -> pa.Table:
    X, y = read_set(folder, "adult")
    return pa.concat_tables([pa.Table.from_pandas(X.assign(label=y))] * repeats).combine_chunks()


def text(folder: Path) -> Rows:
    """MixedNB on adult x 20, over pyarrow's dictionary_encode of its text features"""
    table, rows = adult(folder), []
    texts = [table[name] for name in text_names(table) if name != "label"]
    expected = cgnb.MixedNB().fit(table, "label").predict(table)
    for name in progress(TEXT_HOLDERS):
        X = TEXT_HOLDERS[name](table)
        model = cgnb.MixedNB().fit(X, "label")
        require(np.array_equal(model.predict(X), expected), name)
        times = best_times(
            {
                "encode": lambda: [column.dictionary_encode() for column in texts],
                "fit": partial(model.fit, X, "label"),
                "predict": partial(model.predict, X),
            },
            0.2,
        )
        ratios = {method: times[method] / times["encode"] for method in ("fit", "predict")}
        rows.append({"held as": name, **{f"{key} ms": 1e3 * time for key, time in times.items()}, **ratios})
    return rows


def pipeline(folder: Path) -> Rows:
    """Times faster than scikit-learn's encoder and naive Bayes on adult x 20, from the same pandas frame"""
    from sklearn.naive_bayes import CategoricalNB, GaussianNB
    from sklearn.preprocessing import OrdinalEncoder

    X = adult(folder).to_pandas()
    y = X.pop("label").factorize(sort=True)[0]  # integers, which scikit-learn takes fastest
    texts = X.select_dtypes(exclude="number").columns
    encoder, categories, numbers = OrdinalEncoder(encoded_missing_value=-1), CategoricalNB(), GaussianNB()

    def fit() -> None:  # a missing value is one more category, since scikit-learn cannot skip it
        categories.fit(encoder.fit_transform(X[texts]) + 1, y)
        numbers.fit(X.drop(columns=texts), y)

    def predict() -> np.ndarray:
        joint = categories.predict_joint_log_proba(encoder.transform(X[texts]) + 1) - categories.class_log_prior_
        return categories.classes_[(joint + numbers.predict_joint_log_proba(X.drop(columns=texts))).argmax(axis=1)]

    model, rows = cgnb.MixedNB(), []
    for name, ours, theirs in ("fit", partial(model.fit, X, y), fit), ("predict", lambda: model.predict(X), predict):
        fast, slow = best_time(ours, 0.3), best_time(theirs, 0.3, 1)
        rows.append({"method": name, "cgnb ms": 1e3 * fast, "scikit-learn ms": 1e3 * slow, "times": slow / fast})
    require(np.mean(model.predict(X) == predict()) > 0.98, "with scikit-learn")
    return rows


def row(folder: Path) -> Rows:
    """predict_one on a dict of 14 cells"""
    X = adult(folder, 1).to_pandas()
    y = X.pop("label")
    numeric = pd.DataFrame(np.random.default_rng(0).normal(size=X.shape), columns=X.columns)
    times = {}
    for model, frame in (cgnb.GaussianNB(), numeric), (cgnb.MixedNB(), X):
        predict_one, dicts = model.fit(frame, y).predict_one, frame[:1000].to_dict("records")
        require(list(map(predict_one, dicts)) == model.predict(frame[:1000]).tolist(), "one row and many")
        calls = timeit.repeat(lambda: list(map(predict_one, dicts)), number=1, repeat=100)  # noqa: B023
        times[type(model).__name__] = min(calls) / len(dicts)
    return [
        {"model": name, "ns": 1e9 * time, "over GaussianNB": time / times["GaussianNB"]} for name, time in times.items()
    ]


def memory(folder: Path) -> Rows:
    """MixedNB's peak memory in MB on adult x 200, beyond the source's and the output"""
    table, rows = pa.concat_tables([adult(folder)] * 10), []
    for name, hold in ("table", lambda: table), ("stream", partial(table.to_reader, 2**17)):
        model, peaks = cgnb.MixedNB(), {}
        for method in "fit", "predict", "predict_proba":
            tracemalloc.start()
            out = model.fit(hold(), "label") if method == "fit" else getattr(model, method)(hold())
            peaks[method] = (tracemalloc.get_traced_memory()[1] - getattr(out, "nbytes", 0)) / 1e6
            tracemalloc.stop()
        rows.append({"source": name, **peaks})
    return rows


PARTS = {part.__name__: part for part in (text, pipeline, row, memory)}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
