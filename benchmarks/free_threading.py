"""How predict_one scales across Python threads. It can scale only on a free-threaded Python.

Needs only NumPy, unlike the harness, so that it runs in a bare environment. Linux only.
"""

import argparse
import os
import platform
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from itertools import cycle

import numpy as np

import cgnb

SHAPES = [(4, 3), (32, 10), (128, 100)]  # features, classes
ROWS = 1000
ROUNDS = 15


def calls_per_second(models: list[cgnb.GaussianNB], X: np.ndarray, seconds: float) -> float:
    """One thread for each model in the list, each with rows of its own."""
    together = threading.Barrier(len(models))

    def work(model: cgnb.GaussianNB, core: int) -> float:
        os.sched_setaffinity(0, {core})  # or two may start on one core, and stay there for much of a round
        rows, expected, calls = X.tolist(), model.predict(X).tolist(), 0
        together.wait()
        start = time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            if [model.predict_one(row) for row in rows] != expected:
                sys.exit("The answers disagree: predict_one and predict")
            calls += len(rows)
        return calls / elapsed

    with ThreadPoolExecutor(len(models)) as pool:
        return sum(pool.map(work, models, cycle(sorted(os.sched_getaffinity(0)))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--at-least", type=float, default=0, help="fail if one model gains less at the largest shape")
    options = parser.parse_args()
    threads = options.threads
    gil = "on" if getattr(sys, "_is_gil_enabled", lambda: True)() else "off"
    print(f"Python {platform.python_version()}, GIL {gil}, {cgnb.runtime_info()}")
    print(f"\nMillions of predict_one calls a second, median of {ROUNDS} rounds\n")
    print(f"| features x classes | 1 thread | {threads} threads, one model | {threads} threads, a copy each |")
    print("| --- | --- | --- | --- |")
    for features, classes in SHAPES:
        y = np.arange(ROWS) % classes
        X = np.random.default_rng(0).normal(y[:, None], size=(ROWS, features))
        model = cgnb.GaussianNB().fit(X, y)
        teams = [model], [model] * threads, [deepcopy(model) for _ in range(threads)]
        rates = np.median([[calls_per_second(team, X, 0.06) for team in teams] for _ in range(ROUNDS)], axis=0)
        cells = " | ".join(f"{rate / 1e6:.2f} ({rate / rates[0]:.2f}x)" for rate in rates[1:])
        print(f"| {features} x {classes} | {rates[0] / 1e6:.2f} | {cells} |")
    if rates[1] < options.at_least * rates[0]:
        sys.exit(f"{threads} threads are not {options.at_least} times as fast as one. Are the cores otherwise idle?")


if __name__ == "__main__":
    main()
