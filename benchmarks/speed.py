"""GaussianNB beside scikit-learn, the strongest peers and the machine's limits, through the public API."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from harness import SHAPES, Report, Shape, best_time, best_times, make_data, progress, require
from limits import Probes
from matplotlib.figure import Figure
from peers import mlpack_fit, mlpack_predict, numba_predict
from sklearn import naive_bayes

import cgnb

CALLS = "fit", "predict", "predict_proba"


def measure(shape: Shape, probes: Probes) -> dict[str, float]:
    """Seconds, and the machine's two rates."""
    X, y = make_data(shape)
    ours, alone, theirs = cgnb.GaussianNB().fit(X, y), cgnb.GaussianNB(n_jobs=1).fit(X, y), naive_bayes.GaussianNB()
    times = {"scikit-learn fit": best_time(lambda: theirs.fit(X, y))}
    for call in CALLS[1:]:
        times[f"scikit-learn {call}"] = best_time(lambda call=call: getattr(theirs, call)(X))
    labels, compiled, some = ours.predict(X), numba_predict(ours), X[:2000].copy()
    require(np.array_equal(labels, theirs.predict(X)), "labels, with scikit-learn")
    require(np.abs(ours.predict_proba(X) - theirs.predict_proba(X)).max() < 1e-6, "probabilities, with scikit-learn")
    require(np.mean(compiled(X) == labels) > 0.9999, "labels, with Numba")
    rival = mlpack_predict(mlpack_fit(X.copy(), y.copy()), some)  # its variances have ddof 1
    require(np.mean(rival == cgnb.GaussianNB(ddof=1).fit(X, y).predict(X[:2000])) > 0.99, "labels, with mlpack")
    calls = {
        "fit": lambda: ours.fit(X, y),
        "predict": lambda: ours.predict(X),
        "predict_proba": lambda: ours.predict_proba(X),
        "predict, 1 thread": lambda: alone.predict(X),
        "Numba": lambda: compiled(X),
        "mlpack": lambda: mlpack_fit(X, y),
        "read": probes.read,
        "compute": probes.compute,
    }
    times |= best_times(calls, 2.0, 12)
    limits = probes.limits(times["read"], times["compute"])
    arithmetic = 2 * X.size * shape.classes
    return {
        **times,
        **limits._asdict(),
        "roofline fit": limits.roofline(X.nbytes + y.nbytes),
        "roofline predict": limits.roofline(X.nbytes + labels.nbytes, arithmetic),
        "arithmetic": limits.roofline(0, arithmetic),
    }


def list_api() -> dict[str, Any]:
    X, y = make_data(Shape(100_000, 20, 3))
    lists = X[:50_000].tolist(), y[:50_000].tolist(), X[50_000:].tolist()
    expected = naive_bayes.GaussianNB().fit(*lists[:2]).predict(lists[2])
    require(cgnb.gaussian_naive_bayes(*lists) == expected.tolist(), "the list API")
    calls = {"list API ms": lambda: cgnb.gaussian_naive_bayes(*lists), "asarray ms": lambda: [*map(np.asarray, lists)]}
    return {"rows": "50,000 x 20, twice", **{name: 1e3 * time for name, time in best_times(calls).items()}}


def draw(times: dict[Shape, dict[str, float]], path: Path) -> None:
    figure, places = Figure(figsize=(10, 4), layout="constrained"), np.arange(len(times))
    for ax, call, peer in zip(figure.subplots(1, 2, sharey=True), CALLS, ["mlpack", "Numba"], strict=False):
        marks = {"scikit-learn": f"scikit-learn {call}", peer: peer, "cgnb": call, "roofline": f"roofline {call}"}
        for (name, key), marker, colour in zip(marks.items(), "s^o|", ["C1", "C2", "C0", "black"], strict=True):
            ax.plot([1e3 * row[key] for row in times.values()], places, marker, color=colour, markersize=10, label=name)
        ax.set(title=call, xscale="log", xlabel="milliseconds (less is better)", ylim=(len(times) - 0.5, -1.2))
        ax.set_yticks(places, map(str, times))
        ax.grid(alpha=0.3)
        ax.legend(loc="upper center", ncols=4, columnspacing=0.6, handletextpad=0)
    figure.supylabel("rows x features x classes", fontsize="medium")
    figure.savefig(path)


def main() -> None:
    def configure(parser: Any) -> None:
        parser.add_argument("--shape", type=Shape.parse, nargs="+", default=SHAPES, metavar="ROWSxFEATURESxCLASSES")
        parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the times here")

    report = Report(__doc__, configure)
    probes = Probes(cgnb.runtime_info()["threads"])
    times = {shape: measure(shape, probes) for shape in progress(report.args.shape)}

    def table(title: str, columns: dict[str, Any], means: bool = True) -> None:
        rows = [{"shape": str(shape), **{name: f(t) for name, f in columns.items()}} for shape, t in times.items()]
        report.table(title, rows, columns if means else ())

    def ratio(above: str, below: str) -> Any:
        return lambda t: t[above] / t[below]

    rates = {"read GB/s": "bandwidth", "float64 multiply-adds a nanosecond": "multiply_adds"}
    table("The machine's limits", {name: lambda t, key=key: t[key] / 1e9 for name, key in rates.items()}, means=False)
    names = [f"{who}{call}" for who in ("", "scikit-learn ") for call in CALLS]
    table("Milliseconds", {name: lambda t, name=name: 1e3 * t[name] for name in names}, means=False)
    rivals = {f"scikit-learn {call}": ratio(f"scikit-learn {call}", call) for call in CALLS}
    table(
        "Times faster than",
        {**rivals, "mlpack fit": ratio("mlpack", "fit"), "Numba predict": ratio("Numba", "predict")},
    )
    bound = {"limit": lambda t: "arithmetic" if t["arithmetic"] >= t["roofline predict"] else "memory"}
    table("predict on all threads against one", {**bound, "times faster": ratio("predict, 1 thread", "predict")}, False)
    report.table("The list API", [list_api()])
    if report.args.chart:
        draw(times, report.args.chart)


if __name__ == "__main__":
    main()
