"""This module has MixedNB, which reads a raw table and gives each column a family that suits its kind."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral
from typing import Any, Self

from .._data.aliases import PriorsLike
from .._data.batch import Batch
from .._data.categories import Category, in_order
from .._data.checks import Settings, check_choice, check_number, check_priors, or_auto, shown
from .._data.labels import Classes
from .._encoding.encoding import Encoding, split_kind
from .._encoding.odd_cells import OddCells, warn_of_odd_cells
from .._encoding.reader import Reader
from .._families.box_cox import BoxCox
from .._families.gaussian import Gaussian
from .._families.kinds import KINDS
from .._model import learning
from .._model.converting import refuse_ambiguity
from .._model.model import Model, Recipe
from .._runtime.warnings import warn
from .base import DensityEstimator
from .naive import NaiveEstimator
from .protocol import fitted
from .streaming import StreamingEstimator

# An ambiguous column gives no warning while the count of rows has at most this many digits. Hourly dates in their
# order show which part is the day within 300 rows.
PATIENT_DIGITS = 3


def _columns(model: Model) -> Iterator[tuple[str | int, Encoding]]:
    """Return each column's name or position, with its encoding."""
    return zip(model.encoder.keys, model.encoder.encodings, strict=True)


def _exponents(model: Model) -> dict[str | int, float]:
    """Return the exponent of each Box-Cox column, by its name or position."""
    exponents = {}
    for family in model.families:
        if isinstance(family, BoxCox):
            for j, exponent in zip(family.columns, family.statistics.fixed["exponents"].tolist(), strict=True):
                exponents[model.encoder.keys[j]] = exponent
    return exponents


def _sort_categories(column: Encoding) -> tuple[Category, ...]:
    """Return a column's categories in sorted order."""
    return tuple(column.categories[code] for code in in_order(column.categories))


def _check_kind(key: object, stated: object) -> str:
    """Return what `kinds` states for one column, or raise if it is no known kind or convention."""
    kind, convention = split_kind(stated) if isinstance(stated, str) else (repr(stated), None)
    if kind is not None:
        kind = check_choice(f"The kind of {shown(key)}", kind, tuple(KINDS))
        check_choice(f"The convention of {shown(key)}", convention, (None, *Encoding(kind).conventions))
    return str(stated)


class MixedNB(NaiveEstimator, DensityEstimator, StreamingEstimator):
    """Naive Bayes for a raw table of numbers, dates, categories, text and missing values, with no preprocessing.

    Each column's kind follows from all the rows so far, and `kinds_` shows it. Text that is numbers or dates is read as
    those, so a cell means the same whichever reader typed it. Missing values and unseen categories are skipped. Columns
    are found by name, and others are ignored. docs/tables.md has the rules.

    Parameters
    ----------
    kinds : dict, optional
        From a column's name or position to its kind:

        - "gaussian": any numbers. The default for numbers.
        - "lognormal", "gamma", "boxcox": numbers above 0. "boxcox" needs all the rows at once, so `fit`
          collects a stream.
        - "kernel": numbers of any shape, as in KernelNB.
        - "poisson": whole numbers from 0.
        - "bernoulli": bools, or 0 and 1. The default for bools, also with missing values.
        - "categorical": categories of any type. The default for other text, and categoricals.
        - "date": dates and timestamps, which vote by their hour, weekday and month, and by the date itself.
        - "text": free text, whose words vote together.
        - "ignore": never read or stored. The default for keys, where neither the cells nor their words recur.

        "day first", "month first", "year first", "decimal point" or "decimal comma" says how to read ambiguous text,
        alone or after a kind, as in "lognormal, decimal comma".
    priors : array-like of shape (n_classes,), dict by label or "uniform", optional
        One probability for each class, in sorted order. By default, each class's share of the weight.
    alpha : "auto" or float, default="auto"
        A number is added to each category's count, and gives each class of a Poisson column that weight at the overall
        mean. "auto" adds a row for each category, but spreads those rows as all the classes' rows are spread, so that
        rare categories do not favour a rare class. It suits weights of any scale. A word of free text gets ten rows in
        all, which the classes share in proportion to their sizes.
    var_smoothing : "auto" or float, default="auto"
        The share of a column's overall variance that is added to its variance in each class. "auto" is 1e-9, and a
        class that is constant in a column takes a variance from the other classes. With it, a "gaussian" column that
        has held only 0 and 1 votes as bools do, unless `kinds` names it.
    ddof : {0, 1}, default=0
        1 applies Bessel's correction to the variances.
    unseen : {"skip", "raise"}, default="skip"
        What prediction does with a category that training never saw. Skipping can hide a broken feed.
    half_life : float, optional
        In rows. A row's weight halves with each `half_life` later rows, so that the model follows a drifting stream.
    n_jobs : int, optional
        The most threads that a large call uses. None or -1 is every usable core, and -2 all but one. It never
        changes an answer.

    Attributes
    ----------
    kinds_ : dict
        Each column's kind; None while nothing was observed in it, or its date order or decimal mark is open.
    categories_ : dict
        The sorted categories of each categorical or Bernoulli column, as they were first spelled.
    lambdas_ : dict
        The exponent of each Box-Cox column.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        The weight seen of each class.
    class_prior_ : ndarray of shape (n_classes,)
        Each class's probability. It can be assigned, while any other edit of a fitted attribute raises.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the separation between the classes. They sum to 1.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had them and all were text.
    n_parameters_ : int
        The number of free parameters; absent with a "kernel" column.

    See Also
    --------
    WeightedNB : Takes the same tables, and gives better probabilities.

    Examples
    --------
    >>> from cgnb import MixedNB
    >>> X = [[34, "paid", 0], [51, "paid", 1], [45, None, 0], [22, "trial", 3], [29, "trial", None], [25, "paid", 2]]
    >>> model = MixedNB(kinds={2: "poisson"}).fit(X, ["stays"] * 3 + ["leaves"] * 3)
    >>> model.kinds_
    {0: 'gaussian', 1: 'categorical', 2: 'poisson'}
    >>> model.predict_one([None, "trial", 2])
    'leaves'
    """

    _recipe = Recipe(Reader("MixedNB", raw=True), Gaussian, KINDS)

    kinds_ = fitted[dict[str | int, str | None]](
        lambda model: {key: column.kind for key, column in _columns(model)},
        "Each column's kind; None while it is open.",
    )
    categories_ = fitted[dict[str | int, tuple[Category, ...]]](
        lambda model: {key: _sort_categories(column) for key, column in _columns(model) if column.categories},
        "The sorted categories of each categorical or Bernoulli column, as they were first spelled.",
    )
    lambdas_ = fitted[dict[str | int, float]](_exponents, "The exponent of each Box-Cox column.")

    def __init__(
        self,
        *,
        kinds: Mapping[Any, str] | None = None,
        priors: PriorsLike = None,
        alpha: float | str = "auto",
        var_smoothing: float | str = "auto",
        ddof: int = 0,
        unseen: str = "skip",
        half_life: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kinds = kinds
        self.priors = priors
        self.alpha = alpha
        self.var_smoothing = var_smoothing
        self.ddof = ddof
        self.unseen = unseen
        self.half_life = half_life
        self.n_jobs = n_jobs

    def _settings(self) -> Settings:
        kinds = {} if self.kinds is None else self.kinds
        if not isinstance(kinds, Mapping) or not all(isinstance(key, str | Integral) for key in kinds):
            raise ValueError(f"kinds must map column names or positions to kinds; got {shown(kinds)}.")
        pairs = [
            [str(key) if isinstance(key, str) else int(key), _check_kind(key, kind)] for key, kind in kinds.items()
        ]
        return {
            **super()._settings(),
            "kinds": sorted(pairs, key=repr),
            "priors": check_priors(self.priors),
            "alpha": or_auto(check_number, "alpha", self.alpha),
            "var_smoothing": or_auto(check_number, "var_smoothing", self.var_smoothing),
            "ddof": check_choice("ddof", self.ddof, (0, 1)),
            "unseen": check_choice("unseen", self.unseen, ("skip", "raise")),
            "missing": "ignore",
        }

    def _needs_all_rows(self) -> bool:
        """Return whether a column is Box-Cox, whose exponent is chosen from all the rows at once."""
        return any(kind.startswith("boxcox") for _, kind in self._settings()["kinds"])

    def _summarise(self, batches: Iterable[Batch], known: Model | None = None, allowed: Classes | None = None) -> Model:
        """Return the model of these rows alone. If they are the first rows, its kinds are decided from them all."""
        summary = super()._summarise(batches, known, allowed)
        if known is not None:
            return summary
        summary = learning.revise_kinds(summary)
        if not self._recipe.surveyed:  # The partitions of a table share one warning.
            warn_of_odd_cells(encoding.odd for encoding in summary.encoder.encodings)
        return summary

    def _warn_of_cells(self, old: Model | None, summary: Model, new: Model, is_first: bool) -> None:
        if old is not None and not is_first:  # `_summarise` has warned of the first rows' odd cells.
            _warn_of_new_odd_cells(old, summary, new)
        _warn_of_open_conventions(old, new)

    def _adopt(self, model: Model) -> Self:
        """End a `fit`, unless some column can still be read in two ways."""
        refuse_ambiguity(model)
        return super()._adopt(model)

    @classmethod
    def _arguments(cls, saved: Settings) -> Settings:
        """Return the constructor's arguments, with `kinds` turned from its saved list of pairs into a dict."""
        return {**super()._arguments(saved), "kinds": None if saved.get("kinds") is None else dict(saved["kinds"])}

    def _input_tags(self) -> dict[str, bool]:
        return {"allow_nan": True, "string": True}


def _warn_of_new_odd_cells(old: Model, summary: Model, new: Model) -> None:
    """Warn of the cells that do not suit their column's kind, and that `new` has beyond those of `old`.

    Only the merged model tells which cells are odd, since the summary's rows may have changed a column's kind.
    """
    columns = zip(old.encoder.encodings, summary.encoder.encodings, new.encoder.encodings, strict=False)
    warn_of_odd_cells(
        OddCells(after.odd.n_cells - before.odd.n_cells, added.odd.first or after.odd.first)
        for before, added, after in columns
        if after.odd.n_cells > before.odd.n_cells
    )


def _count_digits(model: Model) -> int:
    """Return the number of digits in the model's total weight, which is capped since it may be infinite."""
    return len(str(int(min(sum(model.weight.tolist()), 1e18))))


def _warn_of_open_conventions(old: Model | None, new: Model) -> None:
    """Warn of a column that is skipped because it can be read in two ways, as the date 01/02 can.

    The warning comes when the rows reach 1,000, and then at each power of ten.
    """
    if not new.cell_counts:
        return
    digits_before = 0 if old is None else _count_digits(old)
    if _count_digits(new) > max(digits_before, PATIENT_DIGITS):
        try:
            refuse_ambiguity(new)
        except ValueError as error:
            warn(f"{error} Until a cell tells, the column is missing.")
