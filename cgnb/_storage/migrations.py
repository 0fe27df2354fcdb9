"""States of earlier formats, turned into today's as they are opened. Nothing else knows that those formats existed."""

from __future__ import annotations

import sys

import numpy as np

from .._data.checks import Array
from .._data.levels import Levels
from .state import FORMAT, State

# The sections of a mixed model in formats 1 and 2, each over all its columns, and where each kind's share goes.
OLD_SECTIONS = {
    "gaussian": {"moments": "gaussian"},
    "lognormal": {"moments": "lognormal"},
    "poisson": {"moments": "poisson"},
    "boxcox": {"moments": "boxcox.moments"},
    "gamma": {"moments": "gamma.logs", "second_moments": "gamma.values"},
    "kernel": {"histograms": "kernel"},
    "bernoulli": {"categories": "bernoulli"},
    "categorical": {"categories": "categorical"},
}
MOST_HELD_OUT = 15_000.0  # rows, from which format 2's weights were learned
ROW_CURVATURE = 0.1  # of one row's log-loss in a weight, as is typical


def migrated(old: State) -> State:
    """A state of format 1 or 2 as one that gives the same answers. A fault in it is a ValueError, here or later."""
    state = State(
        {"targets": [], "overlays": {}, "typical_weight": 1.0, **old.header, "format": FORMAT}, dict(old.arrays)
    )
    estimator = state.value("estimator", str)
    _migrate_rounding(state)
    if estimator == "GaussianNBCV":
        _migrate_search(state)
    elif estimator == "KernelNB":
        _migrate_histograms(state)
    elif estimator in ("MixedNB", "WeightedNB"):
        _migrate_histograms(state.section("histograms"))
        _migrate_table(state)
    if estimator == "WeightedNB":
        _migrate_weights(state)
    return state


def _migrate_rounding(state: State) -> None:
    """Format 2 called it "fine", and kept the peak of every count."""
    for name in [name for name in state.arrays if name.rpartition(".")[2] == "fine"]:
        state.put(name.removesuffix("fine") + "rounding", state.array(name))
    if state.has("counts") and state.has("fine"):
        state.put("rounding", state.floats("fine", (None, None)).max(axis=1, initial=0))


def _migrate_search(state: State) -> None:
    """Format 1's temperature divided the log priors too, which biases do now."""
    given = state.section("given")
    given.put("candidates", state.value("candidates", list))
    temperatures, losses = state.floats("temperatures", (None,)), state.floats("losses", (None,))
    state.require(len(temperatures) == len(losses) and temperatures.min() > 1e-300, "no valid 'temperatures'")
    given.put("temperatures", temperatures)
    given.put("losses", losses)
    if state.header.get("tempers_prior", True):
        weight = state.floats("weight", (None,))
        stated = state.header.get("assigned_priors") or state.value("settings", dict).get("priors")
        priors = np.array(stated, float) if stated else weight / (weight.sum() or 1)
        given.put("biases", np.log(np.where(priors > 0, priors, 1)) * (1 / temperatures[np.argmin(losses)] - 1))


def _migrate_histograms(state: State) -> None:
    """Each of format 1's bins stands for the value at its centre."""
    if not state.has("centres"):
        sizes, edges = _sizes(state, "bin_counts"), state.floats("edges", (None,), signed=True)
        widths = state.floats("widths", sizes.shape) * (sizes > 0)
        state.put("centres", edges + np.repeat(widths * (widths > sys.float_info.min) / 2, sizes))
        state.put("shifts", np.zeros(len(edges)))
        state.put("old_widths", widths)
    if not state.has("grain"):
        state.put("grain", 1.0)


# Mixed tables


def _migrate_table(state: State) -> None:
    specs, names = state.value("specs", list), state.value("columns", list, type(None)) or []
    fields = {"kind", "levels", "exponent", "log_centre"}
    state.require(all(type(spec) is dict and spec.keys() == fields for spec in specs), "an invalid column")
    stated = dict(state.value("settings", dict).get("kinds") or ())
    declared = [(names[j : j + 1] or [j])[0] in stated or (j in stated and j not in names) for j in range(len(specs))]
    levels = _joined_twins(state.section("categories"), [spec["levels"] for spec in specs])
    encodings = [
        {"kind": spec["kind"], "declared": declared[j], "levels": levels[j], "exact": spec["kind"] == "categorical"}
        for j, spec in enumerate(specs)
    ]
    state.put("encodings", encodings)
    state.put("weight", state.array("moments.weight"))
    for kind, sections in OLD_SECTIONS.items():
        if columns := [j for j, spec in enumerate(specs) if spec["kind"] == kind]:
            for old, new in sections.items():
                _copy_columns(state.section(old), state.section(new), columns, len(specs))
    for old, new in ("exponent", "boxcox.exponents"), ("log_centre", "boxcox.centres"):
        state.put(new, np.array([spec[old] for spec in specs if spec["kind"] == "boxcox"], float))
    if state.has("correlations.columns"):
        state.put("overlays", {"correlations": state.value("correlations.columns", list)})
        state.section("correlations.scatter").update(state.section("correlations").extracted() or State({}, {}))


def _migrate_weights(state: State) -> None:
    """Format 2 kept no experience. This one holds the weights about as firmly as the model's rows would."""
    weights, biases = state.floats("vote_weights", (None,)), state.floats("biases", (None,), signed=True)
    n_rows, experience = min(state.floats("weight", (None,)).sum(), MOST_HELD_OUT), state.section("experience")
    point, variances = np.concatenate([weights, biases]), np.full(len(weights), n_rows * ROW_CURVATURE)
    experience.put("point", point)
    experience.put("gradient", np.zeros(len(point)))
    experience.put("curvature", np.full(len(point), n_rows * ROW_CURVATURE))
    experience.put("gains", variances * (weights > 0))
    experience.put("variances", variances)
    experience.put("recent", np.zeros(len(biases)))
    experience.put("n_unused", 0.0)


def _copy_columns(old: State, new: State, columns: list[int], n_features: int) -> None:
    new.put("weight", old.array("weight"))
    if old.has("grain"):
        new.put("grain", old.value("grain", float))
    for name in filter(old.has, ("moments", "rounding", "sizes", "old_widths")):
        old.require(old.array(name).shape[-1:] == (n_features,), f"the wrong shape for {name!r}")
        new.put(name, old.array(name)[..., columns])
    for counts, names in ("category_counts", ()), ("bin_counts", ("centres", "shifts")):
        if old.has(counts):
            kept = np.isin(np.repeat(np.arange(n_features), _sizes(old, counts)), columns)
            for name in counts, *names:
                old.require(old.array(name).shape[-1:] == kept.shape, f"the wrong shape for {name!r}")
                new.put(name, old.array(name)[..., kept])


def _joined_twins(state: State, levels: list[list]) -> list[list]:
    """Format 1 kept 10 and "10" apart. They are one level, with the counts of both."""
    sizes, joined, runs = _sizes(state, "category_counts"), [], []
    state.require(sizes.tolist() == list(map(len, levels)), "levels that do not match the counts")
    for old, twins in zip(levels, np.split(state.array("category_counts"), np.cumsum(sizes)[:-1], 1), strict=True):
        new = Levels().merge(old, exact=True)
        counts = np.zeros((len(new), len(twins)))
        np.add.at(counts, np.array(list(map(new.match, old)), np.intp), twins.T)
        joined.append(list(new))
        runs.append(counts.T)
    state.put("category_counts", np.hstack(runs))
    state.put("sizes", np.array(list(map(len, joined)), float))
    return joined


def _sizes(state: State, counts: str) -> Array:
    """The length of each column's run of those counts."""
    sizes, n_counts = state.floats("sizes", (None,)), state.floats(counts, (None, None)).shape[1]
    state.require(not (sizes % 1).any() and sizes.sum() == n_counts, "sizes that do not match the counts")
    return sizes.astype(np.intp)
