"""MixedNB: naive Bayes for a raw table, as the sum of the other models' scores."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any, NoReturn, Self

import numpy as np

from .._data.checks import Array, Weights, check_priors, choice, number, shown
from .._data.labels import Classes, Labels
from .._data.raw import ColumnTable, RawTable
from .._data.tables import PART_CELLS, Columns, Table, column_name
from .._likelihoods.discrete import CategoricalSnapshot, times
from .._likelihoods.gaussian import GaussianSnapshot
from .._likelihoods.snapshot import JOINT, LOG_PROBA, Settings, lazy
from .._runtime.dispatch import kernels
from .._statistics.columns import DISCRETE, KINDS, NORMAL
from .._statistics.mixed import MixedStatistics
from .._statistics.moments import COUNT, MEAN, Moments
from .base import fitted
from .kernel import KernelSnapshot
from .naive import CURVE_POINTS, NaiveEstimator, NaiveSnapshot, Profile
from .streaming import StreamingEstimator

log_factorial = np.vectorize(lambda x: math.lgamma(x + 1), otypes=[float])


def stated_kinds(pairs: list[list[Any]] | None, columns: Columns, n_features: int) -> list[str | None]:
    """The kind that `kinds` gives each column, by its name or else by its position."""
    kinds: list[str | None] = [None] * n_features
    for key, kind in pairs or ():
        places = [j for j, name in enumerate(columns or ()) if name == key]
        if not places and not (isinstance(key, int) and 0 <= key < n_features):
            raise ValueError(f"kinds names {shown(key)}, which is not a column of X.")
        for j in places or [key]:
            kinds[j] = kind
    return kinds


class MixedSnapshot(NaiveSnapshot[MixedStatistics]):
    statistics_type = MixedStatistics
    owner = "MixedNB"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.gaps, self.specs = True, self.statistics.specs

    @classmethod
    def read(cls, X: Any) -> Table:
        return RawTable(X, super().read(X))

    @classmethod
    def from_batch(
        cls, settings: Settings, table: Table, labels: Labels, weights: Weights, n_jobs: int | None, old: Self | None
    ) -> MixedStatistics:
        assert isinstance(table, RawTable)
        stated = stated_kinds(settings["kinds"], table.columns if old is None else old.schema.columns, table.n_cols)
        kinds = stated if old is None else [kind or spec.kind for kind, spec in zip(stated, old.specs, strict=True)]
        return MixedStatistics.from_batch(table, labels, weights, kinds, stated, n_jobs)

    def check(self) -> Self:
        self.gaussian.check()
        return super().check()

    def check_can_learn(self) -> None:
        for j in self.places("boxcox")[:1]:
            name = column_name(self.schema.columns, j)
            raise ValueError(
                f"The Box-Cox exponent of {name} needs all the rows at once, so it cannot stream or merge."
            )

    def plus(self, settings: Settings, classes: Classes, more: MixedStatistics) -> Self:
        self.statistics.joined(more, self.schema.columns)  # names a column whose kinds conflict
        return super().plus(settings, classes, more)

    def places(self, *kinds: str) -> list[int]:
        return [j for j, spec in enumerate(self.specs) if spec.kind in kinds]

    def by_column(self, values: list[Any]) -> dict[Any, Any]:
        return dict(zip(self.schema.columns or range(len(values)), values, strict=True))

    # The parts. The Gaussian one brings the priors, so that it rescores far rows among the classes that can win.

    @lazy
    def gaussian(self) -> GaussianSnapshot:
        cells = self.statistics.moments.values.copy()
        cells[:, :, self.places("poisson")] = 0
        settings = {**self.settings, "smoothing": "feature", "pooling": 0.0, "missing": "ignore"}
        return GaussianSnapshot(settings, self.schema, Moments(self.statistics.weight, cells), self.assigned)

    @lazy
    def categorical(self) -> CategoricalSnapshot:
        settings = {"alpha": self.settings["alpha"], "force_alpha": True, "missing": "ignore"}
        return CategoricalSnapshot(settings, self.schema, self.statistics.categories, [1.0] * len(self.schema.classes))

    @lazy
    def kernel(self) -> KernelSnapshot:
        settings = {"bandwidth": None, "missing": "ignore"}
        return KernelSnapshot(settings, self.schema, self.statistics.histograms, [1.0] * len(self.schema.classes))

    def parts(self) -> list[tuple[NaiveSnapshot[Any], list[int]]]:
        families = [(self.gaussian, NORMAL), (self.categorical, DISCRETE), (self.kernel, ("kernel",))]
        parts: list[tuple[Any, list[int]]] = [(part, self.places(*kinds)) for part, kinds in families]
        return parts[:1] + [(part, places) for part, places in parts[1:] if places]

    def rates(self, j: int) -> Array:
        """A Poisson column's class means, with `alpha` rows at the overall mean added to each."""
        counts, means = self.statistics.moments.values[:, [COUNT, MEAN], j].T
        own = counts / np.where(counts > 0, counts + self.settings["alpha"], 1)
        return own * means + (1 - own) * (counts / (counts.sum() or 1) @ means)

    def poisson_terms(self, x: Array, j: int) -> Array:
        """Rows x classes. A column that nobody observed is skipped."""
        rates, x = self.rates(j), x[:, None]
        with np.errstate(divide="ignore"):
            return np.where((x == x) & rates.any(), times(x, np.log(rates)) - rates, 0)

    # Prediction

    def numbers(self, table: Table) -> ColumnTable:
        assert isinstance(table, RawTable)
        return ColumnTable(table, [spec.numbers(table, table.column(j), j) for j, spec in enumerate(self.specs)])

    def build_scorer(self, joint: bool, sparse: bool) -> kernels.Scorer:
        for part, _ in self.parts():
            part.check_ready()
        return kernels.Given(len(self.log_priors), joint).fall_back_on(self.log_priors)

    def scorer_input(self, table: Table, joint: bool, n_jobs: int | None) -> Iterator[tuple[int, kernels.Rows]]:
        numbers = self.numbers(table)
        for start, stop in numbers.spans(PART_CELLS * table.n_cols // max(table.n_cols, len(self.log_priors))):
            raw = numbers.part(start, stop)
            some = ColumnTable(
                table, [spec.transformed(x) for spec, x in zip(self.specs, raw, strict=True)], None, start
            )
            # Where a part cannot rule out every class, its posterior stands in for its joint scores, and is more exact.
            outputs = [(part, JOINT if joint or part is self.categorical else LOG_PROBA) for part, _ in self.parts()]
            scores: Any = sum(part.answer(some, output, n_jobs) for part, output in outputs)
            for j in self.places("poisson"):
                scores += self.poisson_terms(raw[j].astype(float), j)
                if joint and self.rates(j).any():
                    scores -= log_factorial(np.nan_to_num(raw[j]))[:, None]
            for j in self.places("lognormal", "boxcox") if joint else ():
                scores += np.nan_to_num(self.specs[j].log_jacobian(raw[j]))[:, None]
            yield start, kernels.Dense(scores)

    def refuse_row(self, table: Table, row: int) -> NoReturn:
        super().refuse_row(self.numbers(table), row)

    def terms(self, block: Array, columns: Any) -> Array:
        columns = np.arange(self.schema.n_features)[columns]
        terms = np.zeros((*block.shape, len(self.schema.classes)))
        moved = np.column_stack([self.specs[j].transformed(x) for j, x in zip(columns, block.T, strict=True)])
        for part, places in self.parts():
            own = np.isin(columns, places)
            terms[:, own] = part.terms(moved[:, own], columns[own])
        for place in np.flatnonzero(np.isin(columns, self.places("poisson"))):
            terms[:, place] = self.poisson_terms(block[:, place], columns[place])
        return terms

    def levels(self, j: int) -> list[Any] | None:
        return list(self.specs[j].levels) or None

    def profile(self, j: int) -> Profile:
        spec = self.specs[j]
        if not (
            self.statistics.moments.values[:, COUNT, j].any() or spec.levels or self.statistics.histograms.sizes[j]
        ):
            raise ValueError(f"No value of {column_name(self.schema.columns, j)} was observed, so it has no density.")
        if spec.kind == "poisson":
            rates = self.rates(j)[:, None]
            x = np.unique(np.maximum(rates + (rates**0.5 + 0.5) * np.linspace(-4, 4, CURVE_POINTS), 0).round())
            return Profile(np.exp(self.poisson_terms(x, j).T - log_factorial(x)), x=x)
        profile = next(part for part, places in self.parts() if j in places).profile(j)
        if spec.kind in ("lognormal", "boxcox"):
            x = spec.restored(np.array(profile.levels) if profile.x is None else profile.x)
            if profile.x is None:
                return profile._replace(levels=x.tolist())
            kept = (x > 0) & (x < np.inf)
            return profile._replace(heights=profile.heights[:, kept] * np.exp(spec.log_jacobian(x[kept])), x=x[kept])
        return profile._replace(levels=self.levels(j) or profile.levels)

    @property
    def n_parameters(self) -> int | None:
        each = 2 * len(self.places(*NORMAL)) + len(self.places("poisson"))
        each += sum(max(len(spec.levels) - 1, 0) for spec in self.specs)
        count = len(self.schema.classes) * each + len(self.places("boxcox")) + self.n_free_priors
        return None if self.places("kernel") else count


class MixedNB(NaiveEstimator[MixedSnapshot], StreamingEstimator[MixedSnapshot]):
    """Naive Bayes for a raw table of numbers, bools, text and gaps. Missing cells and unseen categories are skipped.

    Parameters
    ----------
    kinds : maps a column's name or position to "gaussian", "lognormal", "boxcox", "kernel", "bernoulli",
        "categorical" or "poisson". Otherwise numbers are Gaussian, bools Bernoulli, and the rest categorical.
    alpha : added to each category's count; a Poisson column's classes each get that many rows at its overall mean
    var_smoothing : a Gaussian column's variances each get this share of its overall variance
    priors, ddof, n_jobs : as for GaussianNB
    """

    _model_type = MixedSnapshot

    kinds_ = fitted[dict[Any, str | None]](
        lambda model: model.by_column([spec.kind for spec in model.specs]), "Each column's kind; None while it is open."
    )
    categories_ = fitted[dict[Any, tuple[Any, ...]]](
        lambda model: {name: spec.levels for name, spec in model.by_column(model.specs).items() if spec.levels},
        "The levels of each categorical or Bernoulli column.",
    )
    lambdas_ = fitted[dict[Any, float]](
        lambda model: {
            key: spec.exponent for key, spec in model.by_column(model.specs).items() if spec.kind == "boxcox"
        },
        "The exponent of each Box-Cox column.",
    )

    def __init__(
        self,
        *,
        kinds: Mapping[Any, str] | None = None,
        priors: Any = None,
        alpha: float = 1.0,
        var_smoothing: float = 1e-9,
        ddof: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.kinds = kinds
        self.priors = priors
        self.alpha = alpha
        self.var_smoothing = var_smoothing
        self.ddof = ddof
        self.n_jobs = n_jobs

    def _settings(self) -> Settings:
        kinds = {} if self.kinds is None else self.kinds
        if not isinstance(kinds, Mapping) or not all(isinstance(key, str | Integral) for key in kinds):
            raise ValueError(f"kinds must map column names or positions to kinds; got {shown(kinds)}.")
        pairs = [
            [str(key) if isinstance(key, str) else int(key), choice(f"The kind of {shown(key)}", kind, KINDS)]
            for key, kind in kinds.items()
        ]
        return {
            "kinds": sorted(pairs, key=repr),
            "priors": check_priors(self.priors),
            "alpha": number("alpha", self.alpha),
            "var_smoothing": number("var_smoothing", self.var_smoothing),
            "ddof": choice("ddof", self.ddof, (0, 1)),
        }

    @classmethod
    def _from_saved(cls, params: dict[str, Any]) -> Any:
        """`kinds` is saved as a list of pairs."""
        return cls(**{**params, "kinds": None if params.get("kinds") is None else dict(params["kinds"])})

    def _input_tags(self) -> dict[str, bool]:
        return {"allow_nan": True}
