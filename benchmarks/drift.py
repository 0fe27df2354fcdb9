"""Following a drifting stream with `half_life`, beside River's adaptive random forest; and what fading costs a row.

The folder holds CSV files whose names end in `_stream.csv` or `_stream.csv.gz`. Their rows are in time order, with the
class in the column `label`.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from river import forest

import cgnb

FIRST_ROWS = 500  # These are learned before any is predicted.
HALF_LIVES = [None, 64, 256, 1024]
TIMED_HALF_LIFE = 256
TIMED_ROWS, TURNS = 20_000, 3


def follow(model: Any, rows: Sequence[Any], labels: Sequence[Any], delay: int) -> tuple[float, float]:
    """Return the accuracy in per cent, and the µs for a row, when each `delay` rows are predicted and then learned."""
    n_right, began = 0, time.process_time()
    for i in range(FIRST_ROWS):
        model.learn_one(rows[i], labels[i])
    for start in range(FIRST_ROWS, len(rows), delay):
        batch = range(start, min(start + delay, len(rows)))
        n_right += sum(model.predict_one(rows[i]) == labels[i] for i in batch)
        for i in batch:
            model.learn_one(rows[i], labels[i])
    return 100 * n_right / (len(rows) - FIRST_ROWS), 1e6 * (time.process_time() - began) / len(rows)


def compare_on_stream(path: Path, delay: int) -> None:
    """Print each model's accuracy and time on one stream."""
    table = pd.read_csv(path)
    rows, labels = table.drop(columns="label").to_dict("records"), pd.factorize(table.label)[0].tolist()
    models: list[Any] = [forest.ARFClassifier(seed=0)]
    for make in cgnb.GaussianNB, cgnb.LinearDiscriminantAnalysis, partial(cgnb.WeightedNB, mixtures=True):
        models += [make(half_life=half_life, n_jobs=1) for half_life in HALF_LIVES]
    print(f"\n{path.name}\n\n| model | accuracy | µs a row |\n| --- | --- | --- |")
    for model in models:
        accuracy, took = follow(model, rows, labels, delay)
        print(f"| {model} | {accuracy:.1f} | {took:.1f} |", flush=True)


def make_cases() -> tuple[dict[str, tuple[Callable[..., Any], list[Any]]], list[int]]:
    """Return each case's estimator and rows by name, and the labels that they share."""
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 3, TIMED_ROWS)
    numbers = rng.normal(size=(TIMED_ROWS, 8)) + labels[:, None] / 2
    counts = rng.poisson(1 + labels[:, None], (TIMED_ROWS, 32)).astype(float).tolist()
    table = pd.DataFrame(numbers).add_prefix("x").assign(shop=rng.choice(list("abcdef"), TIMED_ROWS))
    days = pd.date_range("2020-01-01", periods=TIMED_ROWS, freq="h").astype(str)
    words = ["".join(letters) for letters in rng.choice(list("abcdefghijklmnop"), (5000, 6))]
    notes = [" ".join(words[rank % len(words)] for rank in ranks) for ranks in rng.zipf(1.3, (TIMED_ROWS, 10))]
    users = [f"user{rank}" for rank in rng.zipf(1.3, TIMED_ROWS)]  # About one in seven is new.
    return {
        "GaussianNB": (cgnb.GaussianNB, numbers.tolist()),
        "MultinomialNB": (cgnb.MultinomialNB, counts),
        "BernoulliNB": (cgnb.BernoulliNB, counts),
        "KernelNB": (cgnb.KernelNB, numbers.tolist()),
        "LinearDiscriminantAnalysis": (cgnb.LinearDiscriminantAnalysis, numbers.tolist()),
        "MixedNB": (cgnb.MixedNB, table.to_dict("records")),
        "MixedNB with new categories": (cgnb.MixedNB, table.assign(user=users).to_dict("records")),
        "MixedNB with dates": (cgnb.MixedNB, table.assign(day=days).to_dict("records")),
        "MixedNB with text": (cgnb.MixedNB, table.assign(note=notes).to_dict("records")),
    }, labels.tolist()


def time_rows(make: Callable[..., Any], half_life: float | None, rows: list[Any], labels: list[int]) -> float:
    """Return the µs to predict and learn a row, for a model that has already learned a tenth of the rows."""
    first = len(rows) // 10
    model = make(half_life=half_life, n_jobs=1).fit(rows[:first], labels[:first])
    began = time.process_time()
    for row, label in zip(rows[first:], labels[first:], strict=True):
        model.predict_one(row)
        model.learn_one(row, label)
    return 1e6 * (time.process_time() - began) / (len(rows) - first)


def compare_costs() -> None:
    """Print what predicting and learning a row costs, without a half-life and with one."""
    cases, labels = make_cases()
    print("| model | µs a row | with half_life | ratio |\n| --- | --- | --- | --- |")
    for name, (make, rows) in cases.items():
        times = [[time_rows(make, each, rows, labels) for each in (None, TIMED_HALF_LIFE)] for _ in range(TURNS)]
        plain, fading = np.min(times, axis=0)
        print(f"| {name} | {plain:.2f} | {fading:.2f} | {fading / plain:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of streams")
    parser.add_argument("--delay", type=int, default=48, help="how many rows are predicted before they are learned")
    arguments = parser.parse_args()
    compare_costs()
    for path in sorted(arguments.data.glob("*_stream.csv*")) if arguments.data else []:
        compare_on_stream(path, arguments.delay)


if __name__ == "__main__":
    main()
