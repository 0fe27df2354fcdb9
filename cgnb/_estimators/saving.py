"""Estimators in files and pickles."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import IO, Any, ClassVar, Self

import numpy as np

from .._data.checks import Settings, check_shares, priors_by_label
from .._model import learning
from .._model.draft import Draft
from .._model.model import Model, Recipe, lazy
from .._runtime.warnings import NotFittedError, quiet
from .._storage.state import FORMAT, State, check_version
from .protocol import ScikitLearnProtocol, own_dict, parameter_defaults

PICKLED_MODEL = "_model"  # its key in a pickle


class SavedEstimator(ScikitLearnProtocol):
    """Parameters and a model: all that an estimator holds."""

    _recipe: ClassVar[Recipe]

    def __init_subclass__(cls, **keywords: Any) -> None:
        """Give cgnb's own estimators their public names, which pickles and skops store, so that modules may move."""
        super().__init_subclass__(**keywords)
        if "_recipe" in vars(cls) and cls.__module__.startswith("cgnb._estimators."):
            cls.__module__ = "cgnb"

    @lazy
    def _state(self) -> Model | Draft:
        """What is found until training puts a state in the instance's own dictionary."""
        message = f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
        raise NotFittedError(message)

    def _finish_draft(self) -> Model:
        """The model as training left it, whose kinds may not have seen its last few rows."""
        state = self._state
        return state.finished if isinstance(state, Draft) else state

    def _finish_model(self) -> Model:
        return learning.current(self._finish_draft())

    def _store_model(self, model: Model) -> None:
        model.share_cheaply(self, SavedEstimator._state)
        self._state = model

    def _finish_if_fitted(self) -> Model | None:
        """The model from which training goes on, if there is one."""
        return self._finish_draft() if self.__sklearn_is_fitted__() else None

    def _settings(self) -> Settings:
        """The parameters, checked."""
        raise NotImplementedError

    @classmethod
    def _public_type(cls) -> type[Self]:
        """This class, or the cgnb estimator that it was derived from."""
        return next(base for base in cls.__mro__ if "_recipe" in vars(base))

    def _saved_params(self) -> dict[str, object]:
        params = {name: getattr(self, name) for name in parameter_defaults(self._public_type())}
        if isinstance(priors := check_shares(name := self._recipe.priors_name, params[name]), dict):
            params[name] = priors["by_label"]
        return params

    @classmethod
    def _arguments(cls, saved: Settings) -> Settings:
        """From saved parameters or settings to what the constructor takes."""
        priors = saved.get(name := cls._recipe.priors_name)
        if isinstance(priors, list) and priors and isinstance(priors[0], list):
            priors = {"by_label": priors}
        return {**saved, name: priors_by_label(priors)} if isinstance(priors, dict) else saved

    def _dump(self) -> State:
        from .._model import stored

        state = State({"format": FORMAT, "estimator": self._public_type().__name__}, {})
        stored.dump(self._finish_model(), state)
        return state

    @classmethod
    def _restore(cls, state: State) -> Model:
        """The settings are checked as an estimator's parameters would be."""
        from .._model import stored

        checker = cls._public_type()()
        own_dict(checker).update(cls._arguments(state.value("settings", dict)))
        with quiet():  # training has given the warnings
            return stored.restore(cls._recipe, checker._settings(), state).check()

    def save(self, path: str | os.PathLike[str] | IO[bytes]) -> None:
        """Write the model to a file that `cgnb.load` reads, without pickle.

        Parameters
        ----------
        path : str, path-like or binary file
            Exactly where to write. A reader of a path sees the old file or the whole new one. An open file is written
            where it stands, and left open.
        """
        from .._storage import files

        state = self._dump()
        state.put("params", {name: _plain(value) for name, value in self._saved_params().items()})
        files.write(state, path)

    def __getstate__(self) -> dict[str, object]:
        attributes = self._own_attributes()
        if attributes.pop("_state", None) is not None:
            state = self._dump()
            attributes[PICKLED_MODEL] = {"header": state.header, "arrays": state.arrays}
        return attributes

    def __setstate__(self, attributes: Settings) -> None:
        attributes = {**parameter_defaults(self._public_type()), **attributes}
        if PICKLED_MODEL in attributes:
            state = State(**attributes.pop(PICKLED_MODEL))
            check_version(state.header, "The pickle")
            self._store_model(self._restore(_current(state)))
        own_dict(self).update(attributes)


def _current(state: State) -> State:
    if state.header["format"] == FORMAT:
        return state
    from .._storage.migrations import migrate

    return migrate(state)


def _plain(value: object) -> object:
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Mapping):
        return [[_plain(key), _plain(item)] for key, item in value.items()]  # JSON's keys cannot be numbers
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    array = np.asarray(value)
    return array.tolist() if array.dtype.kind in "biufU" else array.astype(float).tolist()


def load(path: str | os.PathLike[str] | IO[bytes]) -> Any:
    """Read a model that `save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : str, path-like or binary file
        The file, from this release or any earlier one. An open one is read from where it stands to its end, and
        left open. It need not be able to seek.

    Returns
    -------
    estimator
        It gives the answers that it gave, and can go on learning.

    Raises
    ------
    ValueError
        If the file is truncated, corrupt, not a cgnb model, or from a newer cgnb.

    Examples
    --------
    >>> import cgnb
    >>> cgnb.GaussianNB().fit([[1.0], [2.0], [8.0], [9.0]], ["low", "low", "high", "high"]).save("model.npz")
    >>> cgnb.load("model.npz").predict_one([7.5])
    'high'
    """
    from .._storage import files

    state = files.read(path)
    try:
        state = _current(state)
        package, name = sys.modules["cgnb"], state.value("estimator", str)
        cls: Any = getattr(package, name) if name in package.__all__ else None
        state.require(hasattr(cls, "_recipe"), f"the estimator {name!r}, which only a newer cgnb could know")
        estimator = cls(**cls._arguments(state.value("params", dict)))
        estimator._store_model(cls._restore(state))
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise ValueError(f"{files.name_of(path)} is corrupt: {error}") from None
    return estimator
