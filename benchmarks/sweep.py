"""Times every estimator beside scikit-learn's, through each container and call, to find where cgnb gains least.

The rows are synthetic, but they pass through the tools that users have, such as `CountVectorizer`, `OneHotEncoder`,
`read_parquet` and `train_test_split`. Each option selects a part of the sweep.
"""

from __future__ import annotations

import argparse
import gc
import io
import itertools
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
from harness import Report, Shape, make_data, progress, require
from sklearn import discriminant_analysis, naive_bayes
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, OrdinalEncoder

import cgnb

Rows = list[dict[str, Any]]

SIZES = {"small": 400, "large": 20_000}  # These are numbers of rows, of which a quarter are held out to predict.
CLASSES = 2, 20, 500
LEAST_CLASS_ROWS = 4  # A small set grows until its classes have this many rows each.
MOST_ANSWERS = 250_000  # Fewer rows are held out if rows x classes would pass this, since scikit-learn takes seconds.
N_COLUMNS, N_WORDS, MESSAGE_WORDS = 32, 3000, 12
PREDICTIONS = "predict", "predict_proba", "predict_log_proba", "predict_joint_log_proba"
PREDICTIONS += "decision_function", "transform"
LOW_GAIN = 2  # A call that gains less than this is timed again for longer, and is listed if it still does.
SECONDS, SECONDS_AGAIN = 0.003, 0.03  # A call is repeated for this long, and its best time counts.
SPIN_SECONDS = 0.15  # After this long, the BLAS threads of scikit-learn's call have stopped taking a core.

# Each estimator is listed with the kind of input that it takes.
ESTIMATORS = {
    **dict.fromkeys(["GaussianNB", "LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"], "numbers"),
    **dict.fromkeys(["MultinomialNB", "ComplementNB", "BernoulliNB"], "counts"),
    "CategoricalNB": "codes",
    **dict.fromkeys(["MixedNB", "KernelNB", "WeightedNB", "GaussianNBCV"], "numbers"),
}


class Source:
    """A source makes one labelled set of rows in several forms. Each form is made once."""

    def __init__(self, n_rows: int, n_classes: int) -> None:
        self.n_rows, self.n_classes = n_rows, n_classes
        self.array, self.y = make_data(Shape(n_rows, N_COLUMNS, n_classes))
        self.frame = pd.DataFrame(self.array).add_prefix("x")
        self.names = pd.Series(self.y).map("class {}".format)
        binner = KBinsDiscretizer(8, encode="ordinal", strategy="uniform")
        self.bins = pd.DataFrame(binner.fit_transform(self.array.clip(-2, 2)).astype(int)).add_prefix("x")

    def of_width(self, n_columns: int) -> tuple[Any, Any]:
        """Return an array with that many columns, and its labels. A wide one has fewer rows, to keep its size."""
        n_rows = min(self.n_rows, self.array.size // n_columns)
        return make_data(Shape(max(n_rows, LEAST_CLASS_ROWS * self.n_classes), n_columns, self.n_classes))

    def typed_frame(self) -> pd.DataFrame:
        """Return the frame with some columns of integers and of booleans among its floats."""
        return self.frame.assign(x0=self.bins.x0, x7=self.bins.x7, x9=self.frame.x9 > 0)

    def messages(self) -> list[str]:
        """Return a text for each row. Its words follow Zipf's law, and each class has its own favourites."""
        rng = np.random.default_rng(0)
        ranks = rng.zipf(1.3, (self.n_rows, MESSAGE_WORDS))
        words = (ranks + (rng.random(ranks.shape) < 0.3) * 7 * self.y[:, None]) % N_WORDS
        return list(map(" ".join, np.array([f"w{word}" for word in range(N_WORDS)], object)[words].tolist()))


def parquet(frame: pd.DataFrame) -> io.BytesIO:
    return io.BytesIO(frame.to_parquet())


def csv(frame: pd.DataFrame) -> io.BytesIO:
    return io.BytesIO(pl.from_pandas(frame).write_csv(float_precision=4).encode())


# For each kind of input, these functions make X and y from a source.
INPUTS: dict[str, dict[str, Callable[[Source], tuple[Any, Any]]]] = {
    "numbers": {
        "array": lambda source: (source.array, source.y),
        "float32": lambda source: (source.array.astype(np.float32), source.names.to_numpy(str)),
        "narrow": lambda source: source.of_width(2),
        "wide": lambda source: source.of_width(256),
        "lists": lambda source: (source.array.tolist(), source.names.tolist()),
        "read_csv": lambda source: (pd.read_csv(csv(source.typed_frame())), source.names),
        "read_parquet": lambda source: (pd.read_parquet(parquet(source.frame)), source.names.astype("category")),
        "polars": lambda source: (pl.read_parquet(parquet(source.typed_frame())), pl.Series(source.names)),
        "arrow": lambda source: (pq.read_table(parquet(source.frame)), source.y),
    },
    "counts": {
        "CountVectorizer": lambda source: (CountVectorizer().fit_transform(source.messages()), source.names),
        "TfidfVectorizer": lambda source: (TfidfVectorizer().fit_transform(source.messages()), source.y),
        "HashingVectorizer": lambda source: (
            HashingVectorizer(n_features=2**13, alternate_sign=False).transform(source.messages()),
            source.y,
        ),
        "OneHotEncoder": lambda source: (OneHotEncoder().fit_transform(source.bins), source.y),
        "csc": lambda source: (OneHotEncoder().fit_transform(source.bins).tocsc(), source.y),
        "get_dummies": lambda source: (pd.get_dummies(source.bins.iloc[:, :8].astype("category")), source.names),
        "integers": lambda source: (source.bins.to_numpy(), source.y),
    },
    "codes": {
        "OrdinalEncoder": lambda source: (OrdinalEncoder().fit_transform(source.bins), source.y),
        "pandas_codes": lambda source: (pd.read_parquet(parquet(source.bins)), source.names),
        "polars_codes": lambda source: (pl.read_parquet(parquet(source.bins)), source.y),
    },
}


class Split(NamedTuple):
    X: Any
    new_X: Any
    y: Any
    new_y: Any


@cache
def source_of(size: str, n_classes: int) -> Source:
    return Source(max(SIZES[size], LEAST_CLASS_ROWS * n_classes), n_classes)


def split(X: Any, y: Any, n_classes: int) -> Split:
    """Return the training rows and the held-out ones. Every class is among the training rows."""
    n_new = min(len(y) // 4, MOST_ANSWERS // n_classes)
    return Split(*train_test_split(X, y, test_size=n_new, random_state=0, stratify=np.asarray(y)))


def namesake(name: str) -> Any:
    """Return scikit-learn's class of that name, or None."""
    return getattr(naive_bayes, name, None) or getattr(discriminant_analysis, name, None)


class Call(NamedTuple):
    """A call is timed on a fitted model. `prepare` runs before it each time, and is not timed."""

    run: Callable[[Any], Any]
    prepare: Callable[[Any], Any] = id


def calls_of(data: Split, models: list[Any]) -> dict[str, Call]:
    """Return the calls that both models have, by name."""
    X, new_X, y, new_y = data
    row, label, weights = new_X[:1], new_y[:1], np.linspace(0.5, 2, len(y))
    calls = {
        "fit": Call(lambda model: model.fit(X, y)),
        "first predict": Call(lambda model: model.predict(new_X), lambda model: model.fit(X, y)),
        "first predict of one row": Call(lambda model: model.predict(row), lambda model: model.fit(X, y)),
        "predict_proba of one row": Call(lambda model: model.predict_proba(row)),
        "score": Call(lambda model: model.score(new_X, new_y)),
    }
    for name in PREDICTIONS:
        if all(hasattr(model, name) for model in models):
            calls[name] = Call(lambda model, name=name: getattr(model, name)(new_X))
    if all(hasattr(model, "partial_fit") for model in models):
        calls["fit with weights"] = Call(lambda model: model.fit(X, y, sample_weight=weights))
        calls["partial_fit"] = Call(lambda model: model.partial_fit(new_X, new_y))
        calls["partial_fit of one row"] = Call(lambda model: model.partial_fit(row, label))
    if all(hasattr(model, "fit_transform") for model in models):
        calls["fit_transform"] = Call(lambda model: model.fit_transform(X, y))
    return calls


def best_time(call: Call, model: Any, seconds: float, clock: Callable[[], float]) -> float:
    """Return the call's shortest time among as many runs as fit in so many seconds, and at least one."""
    best, stop = np.inf, clock() + seconds
    gc.disable()  # One collection can take a hundred times as long as a call.
    while best == np.inf or clock() < stop:
        call.prepare(model)
        start = clock()
        call.run(model)
        best = min(best, clock() - start)
    gc.enable()
    return best


def check_agreement(name: str, theirs: Any, data: Split) -> None:
    """Stop unless cgnb, with its guards turned off, gives scikit-learn's probabilities. Those may be in float32."""
    unguarded = {"GaussianNB": {"var_smoothing": 1e-9}, "LinearDiscriminantAnalysis": {"tol": 1e-4}}
    ours = getattr(cgnb, name)(**unguarded.get(name, {})).fit(data.X, data.y)
    require(np.abs(ours.predict_proba(data.new_X) - theirs.predict_proba(data.new_X)).max() < 0.01, name)


def measure(name: str, data: Split, one_core: bool) -> Iterator[dict[str, Any]]:
    """Yield each call's times. An estimator that scikit-learn lacks is set beside its GaussianNB."""
    ours, theirs = getattr(cgnb, name)(n_jobs=1 if one_core else None), (namesake(name) or naive_bayes.GaussianNB)()
    try:
        theirs.fit(data.X, data.y)
    except np.linalg.LinAlgError:  # Its QDA refuses a class whose rows do not span the columns.
        return
    ours.fit(data.X, data.y)
    if namesake(name):
        check_agreement(name, theirs, data)
    timed = partial(best_time, clock=time.process_time if one_core else time.perf_counter)
    for title, call in calls_of(data, [ours, theirs]).items():
        times = [timed(call, model, SECONDS) for model in (ours, theirs)]
        if namesake(name) and times[1] < LOW_GAIN * times[0]:
            time.sleep(SPIN_SECONDS)
            times = [min(old, timed(call, m, SECONDS_AGAIN)) for old, m in zip(times, (ours, theirs), strict=True)]
        yield {"call": title, "cgnb us": 1e6 * times[0], "scikit-learn us": 1e6 * times[1], "gain": times[1] / times[0]}


def sweep(args: argparse.Namespace) -> Rows:
    """Return a row for each selected estimator, input, size, number of classes and call."""
    rows = []
    inputs = [(kind, title) for kind in INPUTS for title in INPUTS[kind] if title in args.input]
    inputs = [(kind, title) for kind, title in inputs if kind in map(ESTIMATORS.get, args.estimator)]
    for size, n_classes, (kind, title) in progress(itertools.product(args.size, args.classes, inputs)):
        data = split(*INPUTS[kind][title](source_of(size, n_classes)), n_classes)
        for name in args.estimator:
            if ESTIMATORS[name] == kind:
                case = {"estimator": name, "input": title, "size": size, "classes": n_classes}
                rows += [case | times for times in measure(name, data, args.one_core)]
    return rows


def summarise(rows: Rows, key: str) -> Rows:
    """Return the geometric mean and the least of the gains, for each value of that key."""
    gains: dict[str, list[float]] = {}
    for row in rows:
        gains.setdefault(row[key], []).append(row["gain"])
    return [
        {key: value, "calls": len(each), "mean": geometric_mean(each), "least": min(each)}
        for value, each in gains.items()
    ]


def configure(parser: argparse.ArgumentParser) -> None:
    inputs = [title for makers in INPUTS.values() for title in makers]
    parser.add_argument("--estimator", nargs="+", choices=ESTIMATORS, default=list(ESTIMATORS))
    parser.add_argument("--input", nargs="+", choices=inputs, default=inputs)
    parser.add_argument("--size", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--classes", nargs="+", type=int, default=CLASSES)
    parser.add_argument("--one-core", action="store_true", help="use n_jobs=1 and processor time, on a busy machine")


def main() -> None:
    report = Report(__doc__, configure)
    warnings.simplefilter("ignore")
    rows = report.results["calls"] = sweep(report.args)
    named = [row for row in rows if namesake(row["estimator"])]
    others = [row for row in rows if not namesake(row["estimator"])]
    tables = {
        "Times faster than scikit-learn, by estimator": summarise(named, "estimator"),
        "By call": summarise(named, "call"),
        "By input": summarise(named, "input"),
        f"Under {LOW_GAIN} times as fast": sorted((r for r in named if r["gain"] < LOW_GAIN), key=lambda r: r["gain"]),
        "Those that scikit-learn lacks, beside its GaussianNB": summarise(others, "estimator"),
    }
    for title, table in tables.items():
        if table:
            report.table(title, table)


if __name__ == "__main__":
    main()
