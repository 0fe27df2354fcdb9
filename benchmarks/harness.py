"""What the benchmarks share: data, timing, progress, tables and JSON."""

from __future__ import annotations

import argparse
import json
import platform
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
import sklearn

import cgnb


class Shape(NamedTuple):
    rows: int
    features: int
    classes: int

    def __str__(self) -> str:
        return f"{self.rows:,} x {self.features:,} x {self.classes:,}"

    @classmethod
    def parse(cls, text: str) -> Shape:
        try:
            shape = cls(*(int(part.replace(",", "")) for part in text.lower().split("x")))
        except (TypeError, ValueError):
            shape = cls(0, 0, 0)
        if min(shape) < 1 or shape.rows < shape.classes:
            raise argparse.ArgumentTypeError(f"expected ROWSxFEATURESxCLASSES, such as 50000x20x3; got {text!r}")
        return shape


SHAPES = [
    Shape(4_000_000, 4, 3),
    Shape(1_000_000, 32, 2),
    Shape(1_000_000, 32, 10),
    Shape(60_000, 784, 10),
    Shape(120_000, 128, 100),
]
SPARSE = Shape(200_000, 50_000, 20)
DRAWN_NUMBERS = 2**25  # in X and y together: 256 MB, beyond any cache


def drawn_shapes(seed: int, count: int) -> list[Shape]:
    """2 to 1,000 features and 2 to 300 classes, each spread evenly over its logarithm and paired at random."""
    rng = np.random.default_rng(seed)
    features, classes = (
        np.rint(2 * (most / 2) ** ((rng.permutation(count) + rng.random(count)) / count)).astype(int).tolist()
        for most in (1000, 300)
    )
    return [Shape(DRAWN_NUMBERS // (d + 1), d, k) for d, k in sorted(zip(features, classes, strict=True))]


def make_data(shape: Shape, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian classes in random order. They overlap at any width, so that winners are not all obvious."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(shape.rows) % shape.classes)
    apart = shape.features**-0.5
    means = rng.normal(0, 2 * apart, (shape.classes, shape.features))
    spreads = np.exp(rng.normal(0, 0.5 * apart, means.shape))
    X = rng.standard_normal((shape.rows, shape.features))
    step = 1 + 2**20 // shape.features
    for start in range(0, shape.rows, step):
        part, labels = X[start : start + step], y[start : start + step]
        part *= spreads[labels]
        part += means[labels]
    return X, y


def make_sparse(shape: Shape, density: float, seed: int = 0) -> tuple[Any, np.ndarray]:
    """Small counts, a little larger in the columns that belong to the row's class."""
    from scipy import sparse

    rng = np.random.default_rng(seed)
    X = sparse.random(shape.rows, shape.features, density, "csr", random_state=rng)
    y = rng.permutation(np.arange(shape.rows) % shape.classes)
    own = X.indices % shape.classes == np.repeat(y, np.diff(X.indptr))
    X.data = np.ceil(3 * X.data) + own
    return X, y


def best_time(call: Callable[[], Any], budget: float = 0.5, least: int = 2) -> float:
    """The shortest of as many runs as fit the budget, in seconds."""
    time.sleep(min(0.1, budget / 5))  # the last library's threads stop spinning
    times: list[float] = []
    while len(times) < least or sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def best_times(calls: dict[str, Callable[[], Any]], budget: float = 0.6, rounds: int = 3) -> dict[str, float]:
    """Each call's best time. They take turns, so that a noisy moment does not fall on one alone."""
    best = dict.fromkeys(calls, np.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            best[name] = min(best[name], best_time(call, budget / rounds, 1))
    return best


def progress(items: Iterable[Any]) -> Iterable[Any]:
    items = list(items)
    for done, item in enumerate(items):
        print(f"[{done + 1}/{len(items)}] {item}", file=sys.stderr, flush=True)
        yield item


def require(holds: Any, what: str) -> None:
    if not holds:
        sys.exit(f"The answers disagree: {what}")


def machine() -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    cpu = names[0].partition(":")[2].strip() if names else platform.processor()
    versions = {"python": platform.python_version(), "numpy": np.__version__, "scikit-learn": sklearn.__version__}
    return {"cpu": cpu, **cgnb.runtime_info(), **versions}


def cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 99.95 else f"{value:.3g}"
    return str(value)


class Report:
    """Prints Markdown tables as they are finished, and keeps them as JSON."""

    def __init__(self, description: str | None, configure: Callable[[argparse.ArgumentParser], Any] = id) -> None:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
        configure(parser)
        self.args = parser.parse_args()
        self.results: dict[str, Any] = {"machine": machine()}
        print(", ".join(f"{name}: {value}" for name, value in self.results["machine"].items()))

    def table(self, title: str, rows: list[dict[str, Any]], mean_of: Iterable[str] = ()) -> None:
        names = list(rows[0])
        if means := {name: geometric_mean(row[name] for row in rows) for name in mean_of if name in names}:
            rows = [*rows, {names[0]: "geometric mean", **means}]
        self.results[title] = rows
        lines = [names, ["---"] * len(names), *([cell(row.get(name, "")) for name in names] for row in rows)]
        print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)
        if self.args.json:
            self.args.json.write_text(json.dumps(self.results, indent=1))


def run_parts(description: str | None, parts: dict[str, Callable[[Path], list[dict[str, Any]]]]) -> None:
    """A script whose parts each take a folder of data, and give a table under their docstring."""

    def configure(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("folder", type=Path, metavar="FOLDER")
        parser.add_argument("--part", nargs="+", choices=parts, default=list(parts))

    report = Report(description, configure)
    for name in report.args.part:
        report.table(str(parts[name].__doc__), parts[name](report.args.folder))


def read_set(folder: Path, name: str, **options: Any) -> tuple[Any, Any]:
    """NAME.csv.gz, whose last column, `label`, is the class."""
    import pandas as pd

    frame = pd.read_csv(folder / f"{name}.csv.gz", **options)
    return frame.drop(columns="label"), frame["label"]
