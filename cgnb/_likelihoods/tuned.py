"""GaussianNBCV's model: smoothing, pooling and a temperature, chosen by held-out log-loss."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, choice, number
from .._data.reader import Reader
from .._statistics.folds import Split
from .._storage.state import State
from .._terms.base import Term
from .gaussian import RULES, GaussianSnapshot
from .held_out import TEMPERATURES, mean_losses
from .snapshot import Settings, lazy

CANDIDATES: list[Settings] = [  # GaussianNB's defaults come first, and win ties
    {"smoothing": smoothing, "var_smoothing": float(f"1e{exponent}"), "pooling": pooling}
    for pooling in (0.0, 0.25, 0.5, 0.75, 1.0)
    for exponent in range(-9, 1)
    for smoothing in ("max", "feature")
]
MILDEST_FIRST = np.argsort(np.abs(np.log(TEMPERATURES)), kind="stable")


@dataclass(frozen=True, eq=False, repr=False)
class TunedSnapshot(GaussianSnapshot):
    """Until it is `tuned`, it has one candidate: GaussianNB's defaults."""

    candidates: Sequence[Settings] = tuple(CANDIDATES[:1])
    temperatures: Sequence[float] = (1.0,)  # each candidate's best
    losses: Sequence[float] = (0.0,)
    tempers_prior: bool = False  # as the models of format 1 do

    reader = Reader("GaussianNBCV", takes_sparse=True)

    def tuned(self, batch: Batch, splits: Iterable[Split], n_jobs: int | None) -> Self:
        losses = mean_losses(self.settings, CANDIDATES, batch, splits, n_jobs)
        best = MILDEST_FIRST[np.argmin(losses[:, MILDEST_FIRST], axis=1)]
        temperatures, least = TEMPERATURES[best].tolist(), losses.min(axis=1).tolist()
        return replace(self, candidates=CANDIDATES, temperatures=temperatures, losses=least)

    @lazy
    def best(self) -> int:
        return int(np.argmin(self.losses))

    @property
    def temperature(self) -> float:
        return self.temperatures[self.best]

    @property
    def smoothing(self) -> Settings:
        return {**self.candidates[self.best], "ddof": 0}

    @lazy
    def posterior_terms(self) -> list[Term]:
        return [term.weighted(1 / self.temperature) for term in self.terms]

    @property
    def base_values(self) -> Array:
        return self.log_priors / self.temperature if self.tempers_prior else self.log_priors

    @property
    def results(self) -> dict[str, object]:
        losses = np.array(self.losses)
        return {
            "params": list(self.candidates),
            **{f"param_{name}": np.array([params[name] for params in self.candidates]) for name in CANDIDATES[0]},
            "temperature": np.array(self.temperatures),
            "mean_test_score": -losses,
            "rank_test_score": np.searchsorted(np.sort(losses), losses) + 1,
        }

    def dump(self, state: State) -> None:
        super().dump(state)
        state.put("candidates", list(self.candidates))
        state.put("temperatures", np.array(self.temperatures))
        state.put("losses", np.array(self.losses))
        if not self.tempers_prior:
            state.needs_format(2)
            state.put("tempers_prior", False)

    @classmethod
    def restore(cls, state: State, settings: Settings) -> Self:
        candidates = [_check_candidate(**params) for params in state.value("candidates", list)]
        temperatures, losses = (state.floats(name, (len(candidates),)).tolist() for name in ("temperatures", "losses"))
        state.require(bool(candidates) and min(temperatures) > 1e-300, "no candidates, or a temperature of 0")
        return replace(
            super().restore(state, settings),
            candidates=candidates,
            temperatures=temperatures,
            losses=losses,
            tempers_prior=not state.has("tempers_prior") or state.value("tempers_prior", bool),
        )


def _check_candidate(smoothing: object, var_smoothing: object, pooling: object) -> Settings:
    return {
        "smoothing": choice("smoothing", smoothing, tuple(RULES)),
        "var_smoothing": number("var_smoothing", var_smoothing),
        "pooling": number("pooling", pooling, 1),
    }
