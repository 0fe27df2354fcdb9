"""Every speed target beside what this machine gives. Each limit is timed in turn with the call that it bounds."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean

import numpy as np
from harness import DRAWN_NUMBERS, SHAPES, Report, Shape, best_times, drawn_shapes, make_data, progress, require
from limits import Probes
from sklearn import discriminant_analysis

import cgnb

FAMILY, ONE_ROW, WIDE = Shape(200_000, 64, 10), Shape(10_000, 32, 10), Shape(60, 10_000, 5)
EXPLAINED_ROWS, REPEATS = 20_000, 1000
ROOFLINE_TARGETS = {"fit": 1.3, "predict": 1.2, "predict_proba": 1.7, "weighted fit over fit": 1.5}
Call = Callable[[], object]


def over_roofline(shape: Shape, probes: Probes, budget: float) -> dict[str, object]:
    X, y = make_data(shape)
    weights = np.random.default_rng(0).uniform(0.5, 2, shape.rows)
    model, some = cgnb.GaussianNB().fit(X, y), X[: DRAWN_NUMBERS // shape.classes]  # which bounds the output
    calls: dict[str, Call] = {
        "fit": lambda: cgnb.GaussianNB().fit(X, y),
        "weighted": lambda: cgnb.GaussianNB().fit(X, y, weights),
        "read": probes.read,
        "predict": lambda: model.predict(X),
        "compute": probes.compute,
        "predict_proba": lambda: model.predict_proba(some),
        "fill": lambda: np.ones((len(some), shape.classes)),
    }
    times = best_times(calls, budget, rounds=6)
    limits = probes.limits(times["read"], times["compute"])
    each_cell, filling = 2 * shape.classes, times["fill"] / probes.threads
    return {
        "shape": str(shape),
        "GB/s": limits.bandwidth / 1e9,
        "multiply-adds a ns": limits.multiply_adds / 1e9,
        "fit": times["fit"] / limits.roofline(X.nbytes + y.nbytes),
        "predict": times["predict"] / limits.roofline(X.nbytes + y.nbytes, each_cell * X.size),
        "predict_proba": times["predict_proba"] / limits.roofline(some.nbytes, each_cell * some.size, filling),
        "weighted fit over fit": times["weighted"] / times["fit"],
    }


def roofline_table(report: Report, probes: Probes, title: str, shapes: list[Shape]) -> None:
    rows = [over_roofline(shape, probes, report.args.budget) for shape in progress(shapes)]
    means = {name: geometric_mean(row[name] for row in rows) for name in ROOFLINE_TARGETS}
    rows += [{"shape": "geometric mean", **means}, {"shape": "target", **ROOFLINE_TARGETS}]
    report.table(f"GaussianNB over its roofline, {title}", rows)


def five(report: Report, probes: Probes) -> None:
    roofline_table(report, probes, "on fixed shapes", report.args.shape)


def drawn(report: Report, probes: Probes) -> None:
    shapes = drawn_shapes(report.args.seed, report.args.count)
    roofline_table(report, probes, f"on shapes drawn from seed {report.args.seed}", shapes)


def repeated(call: Callable[[list[float]], object], row: list[float]) -> Call:
    return lambda: [call(row) for _ in range(REPEATS)]


def family(report: Report, probes: Probes) -> None:
    (X, y), (small_X, small_y) = make_data(FAMILY), make_data(ONE_ROW)
    Linear, Quadratic = cgnb.LinearDiscriminantAnalysis, cgnb.QuadraticDiscriminantAnalysis
    gaussian, linear, quadratic, kernel = (
        make().fit(X, y) for make in (cgnb.GaussianNB, Linear, Quadratic, cgnb.KernelNB)
    )
    gaussian_one, quadratic_one = (
        repeated(make().fit(small_X, small_y).predict_one, small_X[0].tolist()) for make in (cgnb.GaussianNB, Quadratic)
    )
    fit, predict = lambda: cgnb.GaussianNB().fit(X, y), partial(gaussian.predict, X)
    some = X[:EXPLAINED_ROWS]
    fill = partial(np.ones, (EXPLAINED_ROWS, FAMILY.features, FAMILY.classes))
    peak_share = FAMILY.rows * FAMILY.classes * FAMILY.features**2 / 2 / probes.n_multiply_adds
    cases: dict[str, tuple[Call, str, Call, float]] = {
        "QDA predict": (partial(quadratic.predict, X), "its multiply-adds at the peak rate", probes.compute, 2),
        "QDA predict_one": (quadratic_one, "GaussianNB's, 1,000 calls at 32 x 10", gaussian_one, 10),
        "LDA predict": (partial(linear.predict, X), "GaussianNB's", predict, 1.2),
        "LDA fit": (lambda: Linear().fit(X, y), "GaussianNB's", fit, 6),
        "KernelNB predict": (partial(kernel.predict, X), "GaussianNB's", predict, 6),
        "KernelNB fit": (lambda: cgnb.KernelNB().fit(X, y), "GaussianNB's", fit, 8),
        "GaussianNBCV fit": (lambda: cgnb.GaussianNBCV().fit(X, y), "GaussianNB's", fit, 250),
        "score_samples": (partial(gaussian.score_samples, X), "predict_proba", partial(gaussian.predict_proba, X), 1.2),
        "explain": (partial(gaussian.explain, some), "filling a fresh array, 20,000 rows", fill, 2),
    }
    rows = []
    for name in progress(name for name in cases if report.args.only in name):
        call, over, limit, target = cases[name]
        times = best_times({"call": call, "limit": limit}, 2 * report.args.budget)
        seconds = times["limit"] * (peak_share if limit == probes.compute else 1)
        measured = {"ms": 1e3 * times["call"], "limit ms": 1e3 * seconds, "ratio": times["call"] / seconds}
        rows.append({"call": name, "over": over, **measured, "target": target})
    report.table(f"The other models and methods, at {FAMILY}", rows)


def wide(report: Report, probes: Probes) -> None:
    X, y = make_data(WIDE)
    models = {
        "cgnb": cgnb.LinearDiscriminantAnalysis(shrinkage=None).fit(X, y),
        "scikit-learn": discriminant_analysis.LinearDiscriminantAnalysis().fit(X, y),
    }
    ours, theirs = (model.predict_proba(X) for model in models.values())
    require(np.abs(ours - theirs).max() < 1e-6, "wide LDA")
    rows = []
    for call, arguments in ("fit", (X, y)), ("predict", (X,)):
        calls = {f"{who} ms": partial(getattr(model, call), *arguments) for who, model in models.items()}
        rows.append({"call": call, **{who: 1e3 * time for who, time in best_times(calls, report.args.budget).items()}})
    report.table(f"LDA on wide data, at {WIDE}", rows)


PARTS = {part.__name__: part for part in (five, drawn, family, wide)}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--part", choices=PARTS, nargs="+", default=list(PARTS))
    parser.add_argument("--shape", type=Shape.parse, nargs="+", default=SHAPES, help="in place of the five")
    parser.add_argument("--seed", type=int, default=0, help="of the drawn shapes")
    parser.add_argument("--count", type=int, default=8, help="of the drawn shapes")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the family's calls whose names hold this")
    parser.add_argument("--budget", type=float, default=0.15, metavar="SECONDS", help="for timing each call")


def main() -> None:
    report = Report(__doc__, configure)
    probes = Probes(cgnb.runtime_info()["threads"])
    for name in report.args.part:
        PARTS[name](report, probes)


if __name__ == "__main__":
    main()
