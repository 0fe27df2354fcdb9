"""This module has the class that holds an estimator's model, and that writes it to files and pickles."""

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

PICKLED_MODEL = "_model"  # This is the model's key in a pickle.


class SavedEstimator(ScikitLearnProtocol):
    """An estimator that holds its parameters and a state, which is a model or a draft of one.

    Each public subclass has a `_recipe`, which says how it reads X and which families of distributions it fits.
    """

    _recipe: ClassVar[Recipe]

    def __init_subclass__(cls, **keywords: Any) -> None:
        """Give cgnb's own estimators their public names, which pickles and skops store, so that modules may move."""
        super().__init_subclass__(**keywords)
        if "_recipe" in vars(cls) and cls.__module__.startswith("cgnb._estimators."):
            cls.__module__ = "cgnb"

    @lazy
    def _state(self) -> Model | Draft:
        """Raise NotFittedError. Training hides this by putting a state in the instance's own dictionary."""
        message = f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
        raise NotFittedError(message)

    def _finish_draft(self) -> Model:
        """Finish the draft if one is open, and return the model as training left it.

        The kinds of its columns may not yet take its last few rows into account.
        """
        state = self._state
        return state.finished if isinstance(state, Draft) else state

    def _finish_model(self) -> Model:
        """Finish any draft, bring the columns' kinds up to date, and return the model.

        After this, the next `learn_one` must begin a new draft, which copies the model.
        """
        return learning.revise_kinds(self._finish_draft())

    def _store_model(self, model: Model) -> None:
        """Make that model this estimator's state."""
        model.share_cheaply(self, SavedEstimator._state)
        self._state = model

    def _finish_if_fitted(self) -> Model | None:
        """Finish any draft and return the model from which training goes on, or None before any training."""
        return self._finish_draft() if self.__sklearn_is_fitted__() else None

    def _settings(self) -> Settings:
        """Check the parameters, and return them as plain values by name."""
        raise NotImplementedError

    @classmethod
    def _public_type(cls) -> type[Self]:
        """Return this class, or the cgnb estimator that it was derived from."""
        return next(base for base in cls.__mro__ if "_recipe" in vars(base))

    def _saved_params(self) -> dict[str, object]:
        """Return the parameters as a file holds them."""
        params = {name: getattr(self, name) for name in parameter_defaults(self._public_type())}
        name = self._recipe.priors_name
        priors = check_shares(name, params[name])
        if isinstance(priors, dict):
            params[name] = priors["by_label"]
        return params

    @classmethod
    def _arguments(cls, saved: Settings) -> Settings:
        """Return the constructor's arguments for parameters or settings that were saved."""
        name = cls._recipe.priors_name
        priors = saved.get(name)
        if isinstance(priors, list) and priors and isinstance(priors[0], list):
            priors = {"by_label": priors}
        return {**saved, name: priors_by_label(priors)} if isinstance(priors, dict) else saved

    def _dump(self) -> State:
        """Return the model as a header and arrays, in the current format."""
        from .._model import stored

        state = State({"format": FORMAT, "estimator": self._public_type().__name__}, {})
        stored.dump(self._finish_model(), state)
        return state

    @classmethod
    def _restore(cls, state: State) -> Model:
        """Return the model that `_dump` described. Its settings are checked as an estimator's parameters would be."""
        from .._model import stored

        checker = cls._public_type()()
        own_dict(checker).update(cls._arguments(state.value("settings", dict)))
        with quiet():  # Training has given the warnings.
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
        state.put("params", {name: _to_json_value(value) for name, value in self._saved_params().items()})
        files.write(state, path)

    def __getstate__(self) -> dict[str, object]:
        """Return the attributes to pickle, with the model in the form that a file has."""
        attributes = self._own_attributes()
        if attributes.pop("_state", None) is not None:
            state = self._dump()
            attributes[PICKLED_MODEL] = {"header": state.header, "arrays": state.arrays}
        return attributes

    def __setstate__(self, attributes: Settings) -> None:
        """Restore pickled attributes. A parameter that an older release lacked gets its default."""
        attributes = {**parameter_defaults(self._public_type()), **attributes}
        if PICKLED_MODEL in attributes:
            state = State(**attributes.pop(PICKLED_MODEL))
            check_version(state.header, "The pickle")
            self._store_model(self._restore(_upgrade(state)))
        own_dict(self).update(attributes)


def _upgrade(state: State) -> State:
    """Return the saved state in the current format, migrating it if it is older."""
    if state.header["format"] == FORMAT:
        return state
    from .._storage.migrations import migrate

    return migrate(state)


def _to_json_value(value: object) -> object:
    """Return a parameter as values that JSON can hold. A mapping becomes pairs, since keys must be text."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Mapping):
        return [[_to_json_value(key), _to_json_value(item)] for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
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
        state = _upgrade(state)
        package, name = sys.modules["cgnb"], state.value("estimator", str)
        cls: Any = getattr(package, name) if name in package.__all__ else None
        state.require(hasattr(cls, "_recipe"), f"the estimator {name!r}, which only a newer cgnb could know")
        estimator = cls(**cls._arguments(state.value("params", dict)))
        estimator._store_model(cls._restore(state))
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise ValueError(f"{files.name_of(path)} is corrupt: {error}") from None
    return estimator
