"""This module wraps cgnb's estimators as River classifiers. It needs the extra `river`."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterable, Iterator, Mapping

from river import base
from river.base.typing import ClfTarget

from ._estimators.discriminant import LinearDiscriminantAnalysis
from ._estimators.gaussian import GaussianNB
from ._estimators.mixed import MixedNB
from ._estimators.weighted import WeightedNB
from ._model.learning import rename_columns
from ._model.model import Model
from ._statistics.moments import VARIANCE

__all__ = ["Classifier"]

Wrapped = GaussianNB | MixedNB | WeightedNB | LinearDiscriminantAnalysis


class Classifier(base.Classifier):
    """A River classifier around a cgnb estimator, for River's pipelines and evaluation.

    With `GaussianNB` and `MixedNB`, features may come and go. A new one becomes a column when it is first learned, and
    until then it is skipped, as an absent one always is. With the other two, the first row fixes the columns, and any
    later feature is skipped. `WeightedNB` skips an absent one too, but for discriminant analysis that is an error.

    Before the first row the label is None and there are no probabilities.

    Parameters
    ----------
    estimator : GaussianNB, MixedNB, WeightedNB or LinearDiscriminantAnalysis
        It is copied and never changed. If it is fitted, learning goes on from there.

    Attributes
    ----------
    estimator_ : estimator
        The copy that learns, with `missing="ignore"` if it is a `GaussianNB`. Use it to explain or to save.

    Examples
    --------
    >>> import cgnb.river
    >>> model = cgnb.river.Classifier(cgnb.MixedNB())
    >>> model.learn_one({"grams": 150}, "apple")
    >>> model.learn_one({"grams": 90, "colour": "green"}, "lime")
    >>> model.predict_one({"grams": 100, "price": 0.3})
    'lime'
    """

    def __init__(self, estimator: Wrapped) -> None:
        if not isinstance(estimator, Wrapped):
            raise TypeError(
                "estimator must be a GaussianNB, MixedNB, WeightedNB or LinearDiscriminantAnalysis; "
                f"got {type(estimator).__name__}."
            )
        self._adds_columns = not isinstance(estimator, WeightedNB | LinearDiscriminantAnalysis)
        self.estimator = estimator
        self._learner = copy.copy(estimator)
        known = self._learner._finish_if_fitted()
        # The keys are the features, in the order of the columns.
        self._features: dict[Hashable, None] = dict.fromkeys(known.encoder.keys if known else ())
        if isinstance(self._learner, GaussianNB):
            self._learner.missing = "ignore"

    @property
    def estimator_(self) -> Wrapped:
        """Give the copy of the estimator that learns."""
        return self._learner

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, object]]:
        """Yield the arguments with which River's own checks build this class."""
        yield {"estimator": GaussianNB()}
        yield {"estimator": MixedNB()}

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Mapping[Hashable, object], y: ClfTarget, w: float = 1.0) -> None:
        """Learn from one row.

        Parameters
        ----------
        x : dict
            From feature to value.
        y : label
            A new one becomes a class.
        w : float, default 1.0
            The row's weight, as a frequency.
        """
        if not self._features:
            self._start(x, y, w)
            return
        if self._adds_columns and not x.keys() <= self._features.keys():
            features = self._features | dict.fromkeys(x)
            self._learner._update(lambda old: rename_columns(old, _names(features)))
            self._features = features
        self._learner.learn_one(self._row(x), y, w)

    def forget_one(self, x: Mapping[Hashable, object], y: ClfTarget, w: float | None = None) -> None:
        """Take a row back out, as the estimator's `forget_one` does.

        Parameters
        ----------
        x : dict
            The row as it was learned.
        y : label
            The label that it was learned with.
        w : float, optional
            The weight that it was learned with, by default 1. With `half_life`, its present weight must be given.
        """
        for feature in x:
            if self._adds_columns and feature not in self._features:
                raise ValueError(f"This row cannot have been learned: the model has never seen {feature!r}.")
        self._learner.forget_one(self._row(x), y, w)

    def predict_proba_one(self, x: Mapping[Hashable, object], **kwargs: object) -> dict[ClfTarget, float]:
        """Give each class's probability for one row.

        Parameters
        ----------
        x : dict
            From feature to value.
        **kwargs : dict
            Ignored. River may pass them.

        Returns
        -------
        dict
            From label to probability. It is empty while the model has no rows. Discriminant analysis gives the
            priors until some class has two different rows.
        """
        try:
            return self._learner.predict_proba_one(self._row(x))
        except ValueError:
            model = self._learner._finish_model() if self._features else None
            if model is None or not model.class_weights.any():
                return {}
            if isinstance(self._learner, LinearDiscriminantAnalysis) and not _has_spread(model):
                return dict(zip(model.classes.values, model.priors.values.tolist(), strict=True))
            raise

    def _start(self, x: Mapping[Hashable, object], y: ClfTarget, w: float) -> None:
        """Learn the first row. The model needs at least one column, and every column that `kinds` names."""
        features = [*x, *(getattr(self._learner, "kinds", None) or ())] or [""]
        by_name: dict[Hashable, Hashable] = dict(zip(_names(features), features, strict=True))
        self._learner.learn_one({name: x.get(feature) for name, feature in by_name.items()}, y, w)
        self._features = dict.fromkeys(by_name[name] for name in self._learner._finish_model().encoder.keys)

    def _row(self, x: Mapping[Hashable, object]) -> list[object]:
        """Return a row's values in the order of the model's columns, with None for an absent feature."""
        return list(map(x.get, self._features))


def _has_spread(model: Model) -> bool:
    """Return whether some class of a discriminant analysis has two different rows."""
    return bool(model.family.statistics.moments.values[:, VARIANCE].any())


def _names(features: Iterable[Hashable]) -> tuple[str | int, ...]:
    """Return a column name for each of River's features, which may be any hashable values."""
    return tuple(feature if isinstance(feature, str | int) else repr(feature) for feature in features)
