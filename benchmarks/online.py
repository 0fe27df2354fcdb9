"""Learning one row at a time, beside River and scikit-learn; and loading small models."""

from __future__ import annotations

import argparse
import copy
import datetime
import io
import pickle
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import Report, Shape, best_times, make_data, progress, read_set, require
from river import naive_bayes as river_bayes
from sklearn import naive_bayes as sklearn_bayes
from sklearn.feature_extraction.text import HashingVectorizer

import cgnb

SHAPE, FITTED, TURNS = Shape(12_000, 32, 10), 2000, 8
Rows = Sequence[tuple[Any, Any]]


def each_row(loop: Callable[[Rows], object], rows: Rows, budget: float = 0.1) -> float:
    """Microseconds for a row, in the quickest short run. Each goes on with rows that the model has not seen."""
    best, size, done, stop = np.inf, 1, 0, time.perf_counter() + budget
    while done + size <= len(rows) and (time.perf_counter() < stop or size < 8):
        some = pickle.loads(pickle.dumps(rows[done : done + size]))  # in the cache, as a request just parsed is
        start = time.perf_counter()
        loop(some)
        best = min(best, (time.perf_counter() - start) / size) if size >= 4 else best
        done, size = done + size, min(2 * size, 64)
    return best * 1e6


def predicting(model: Any, rows: Rows) -> None:
    for x, _ in rows:
        model.predict_one(x)


def learning(model: Any, rows: Rows) -> None:
    for x, y in rows:
        model.learn_one(x, y)
        model.predict_one(x)


def forgetting(model: Any, rows: Rows) -> None:
    for x, y in rows:
        model.learn_one(x, y)
        model.forget_one(x, y)


def by_partial_fit(model: Any, rows: Rows) -> None:
    for x, y in rows:
        model.partial_fit(x, [y]).predict(x)


def measure(model: Any, rows: Rows) -> dict[str, float]:
    """The loops take turns, each on its own copy, so that a noisy moment does not fall on one alone."""
    loops = {"predict_one": predicting, "learn_one, predict_one": learning, "learn_one, forget_one": forgetting}
    calls = {f"{name}, µs": partial(loop, copy.copy(model)) for name, loop in loops.items()}
    turns = [{name: each_row(call, rows[turn::TURNS], 0.015) for name, call in calls.items()} for turn in range(TURNS)]
    return {name: min(turn[name] for turn in turns) for name in calls}


def models(folder: Path | None) -> Iterable[tuple[str, Any, Any, Any, Rows, str, int | None]]:
    """A name, the model, what it is fitted on, the rows that follow, whose `predict_one` it is over, and the target."""
    X, y = make_data(SHAPE)
    counts = np.floor(np.minimum(np.abs(2 * X), 4))
    for names, data, over, target in [
        (["GaussianNB"], X, "its own", 8),
        (["MultinomialNB", "ComplementNB", "BernoulliNB", "CategoricalNB"], counts, "its own", 10),
        (["LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"], X, "GaussianNB's", 300),
        (["KernelNB", "WeightedNB"], X, "GaussianNB's", 150),
    ]:
        rows = list(zip(data[FITTED:].tolist(), y[FITTED:].tolist(), strict=True))
        for name in names:
            yield name, getattr(cgnb, name)(), data[:FITTED], y[:FITTED], rows, over, target
    yield "WeightedNB, mixtures", cgnb.WeightedNB(mixtures=True), X[:FITTED], y[:FITTED], rows, "GaussianNB's", None
    if folder:
        frame, labels = read_set(folder, "adult")
        rows = list(zip(frame[22_000:].to_dict("records"), labels[22_000:], strict=True))
        yield "MixedNB on adult", cgnb.MixedNB(), frame[:22_000], labels[:22_000], rows, "its own", 10


def ratios(folder: Path | None) -> list[dict[str, Any]]:
    table: list[dict[str, Any]] = []
    for name, model, X, y, rows, over, target in models(folder):
        times = measure(model.fit(X, y), rows)
        unit = (times if over == "its own" else table[0])["predict_one, µs"]
        ratio = times["learn_one, predict_one, µs"] / unit
        table.append({"model": name, **times, "over predict_one": over, "ratio": ratio, "target": target})
    return table


def stream_cost(model: Any, rows: Rows, n_fitted: int) -> float:
    """Return the mean microseconds to learn and predict a row, slow ones included, in the best of three runs."""
    times = []
    for _ in range(3):
        own = type(model)(**model.get_params())
        if n_fitted:
            own.fit([x for x, _ in rows[:n_fitted]], [y for _, y in rows[:n_fitted]])
        start = time.perf_counter()
        learning(own, rows[n_fitted:])
        times.append(time.perf_counter() - start)
    return min(times) / (len(rows) - n_fitted) * 1e6


def kinds_of_column(n_rows: int = 10_000) -> list[dict[str, Any]]:
    """Time streams of dicts with three numbers and a category, and then with one more column or option."""
    rng = np.random.default_rng(0)
    y, first_day = rng.integers(0, 3, n_rows), datetime.datetime(2020, 1, 1)
    plain = [
        {"a": a, "b": b, "c": c, "d": "pqrs"[i % 4]}
        for i, (a, b, c) in enumerate(rng.normal(y, 1, (3, n_rows)).T.tolist())
    ]
    words = ["".join(letters) for letters in rng.choice(list("abcdefghijklmnop"), (20_000, 6))]
    dates = [first_day + datetime.timedelta(hours=i) for i in range(n_rows)]
    columns: dict[str, list[Any]] = {
        "dates": dates,
        "dates as text": [str(date) for date in dates],
        "15 words": [" ".join(words[w] for w in (rng.zipf(1.2, 15) + 3 * k) % len(words)) for k in y],
        "gamma": rng.gamma(2 + y).tolist(),
        "IDs": [f"u{i:07x}z" for i in rng.permutation(n_rows)],
    }
    table = []
    for estimator in cgnb.MixedNB, cgnb.WeightedNB:
        cases = {"nothing": (estimator(), plain)}
        for name, cells in columns.items():
            model = estimator(kinds={"e": "gamma"} if name == "gamma" else None)
            cases[name] = model, [{**row, "e": cell} for row, cell in zip(plain, cells, strict=True)]
        if estimator is cgnb.WeightedNB:
            cases |= {name: (estimator(**{name: True}), plain) for name in ("correlations", "mixtures")}
        base: list[float] = []
        for name, (model, cells) in cases.items():
            rows = list(zip(cells, y.tolist(), strict=True))
            fitted, fresh = (stream_cost(model, rows, n_fitted) for n_fitted in (n_rows // 2, 0))
            base = base or [fitted, fresh]
            times = {"after fit, µs": fitted, "ratio": fitted / base[0], "from nothing, µs": fresh}
            table.append(
                {"model": estimator.__name__, "with": name, **times, "its ratio": fresh / base[1], "target": 10}
            )
    return table


def kernel_columns(n_fitted: int = 10_000, n_more: int = 5000, batch: int = 50) -> list[dict[str, Any]]:
    """Time KernelNB's learning by rows and by small batches. Many separated classes need the most bins."""
    rng, table = np.random.default_rng(0), []
    for n_features, n_classes, spread in (32, 10, 0.3), (8, 2, 1), (4, 500, 100):
        y = rng.integers(0, n_classes, n_fitted + n_more)
        X = rng.normal(size=(len(y), n_features)) + rng.normal(0, spread, (n_classes, n_features))[y]
        by_rows, by_batches = (cgnb.KernelNB().fit(X[:n_fitted], y[:n_fitted]) for _ in range(2))
        rows, start = list(zip(X[n_fitted:].tolist(), y[n_fitted:].tolist(), strict=True)), time.perf_counter()
        for x, label in rows:
            by_rows.learn_one(x, label)
        middle = time.perf_counter()
        for first in range(n_fitted, n_fitted + 20 * batch, batch):
            by_batches.partial_fit(X[first : first + batch], y[first : first + batch])
        times = {
            "learn_one, µs": (middle - start) / n_more * 1e6,
            f"partial_fit of {batch} rows, µs": (time.perf_counter() - middle) / 20 * 1e6,
        }
        table.append({"features": n_features, "classes": n_classes, **times})
    return table


def beside_river() -> list[dict[str, Any]]:
    X, y = make_data(SHAPE)
    table = []
    for name, data in ("GaussianNB", X), ("MultinomialNB", np.floor(np.abs(2 * X))):
        rows = [
            ({f"x{j}": value for j, value in enumerate(x)}, label)
            for x, label in zip(data.tolist(), y.tolist(), strict=True)
        ]
        ours, theirs = getattr(cgnb, name)(), getattr(river_bayes, name)()
        for x, label in rows[:200]:
            ours.learn_one(x, label)
            theirs.learn_one(x, label)
        times = {
            "cgnb, µs": each_row(partial(learning, ours), rows[200:]),
            "River, µs": each_row(partial(learning, theirs), rows[200:]),
        }
        table.append({"model": name, **times, "times faster": times["River, µs"] / times["cgnb, µs"]})
    return table


def hashed_text(folder: Path, name: str) -> dict[str, Any]:
    frame, labels = read_set(folder, "sms_spam", keep_default_na=False)
    X, y = (
        HashingVectorizer(n_features=2**20, alternate_sign=False, norm=None).transform(frame["text"]),
        labels.tolist(),
    )
    ours, theirs = (getattr(library, name)().fit(X[:500], y[:500]) for library in (cgnb, sklearn_bayes))
    require((ours.predict(X) == theirs.predict(X)).all(), name)
    rows = list(zip(X[500:], y[500:], strict=True))
    times = {
        "cgnb, µs": each_row(partial(learning, ours), rows),
        "scikit-learn, µs": each_row(partial(by_partial_fit, theirs), rows),
    }
    return {"model": name, **times, "times faster": times["scikit-learn, µs"] / times["cgnb, µs"], "target": 300}


def small_models() -> list[dict[str, Any]]:
    X, y = make_data(Shape(50, 10, 2))
    model, file = cgnb.GaussianNB().fit(X, y), io.BytesIO()
    pickled = pickle.dumps(model)
    model.save(file)
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.npz"))
        calls = {
            "fit": lambda: cgnb.GaussianNB().fit(X, y),
            "pickle.loads": lambda: pickle.loads(pickled),
            "load from a path": lambda: cgnb.load(path),
            "load from memory": lambda: cgnb.load(io.BytesIO(file.getvalue())),
        }
        times = best_times(calls, 0.1)
    return [{"call": name, "µs": seconds * 1e6, "over fit": seconds / times["fit"]} for name, seconds in times.items()]


def main() -> None:
    def configure(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--data", type=Path, metavar="FOLDER", help="with adult.csv.gz and sms_spam.csv.gz")

    report = Report(__doc__, configure)
    folder = report.args.data
    report.table("One row of 32 features, 10 classes", ratios(folder))
    report.table("learn_one then predict_one, by kind of column", kinds_of_column())
    report.table("Learning kernel columns", kernel_columns())
    report.table("learn_one then predict_one, on dicts", beside_river())
    if folder:
        rows = [hashed_text(folder, name) for name in progress(["MultinomialNB", "ComplementNB"])]
        report.table("Learning then predicting one message, hashed to 2^20 features", rows)
    report.table("A GaussianNB of 50 rows and 10 features", small_models())


if __name__ == "__main__":
    main()
