"""This module follows scikit-learn's estimator protocol: fitted attributes, parameters, tags and metadata routing.

A fitted attribute is read from the model each time. Editing one raises, since the edit would be lost. scikit-learn is
imported only by the methods that it calls itself.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, ClassVar, Generic, NoReturn, Self, TypeVar

import numpy as np

from .._runtime.warnings import quiet

T = TypeVar("T")

SHOWN = "_shown"  # Under this key lie a model and the attributes that vars() shows for it.
COSTLY = ("feature_importances_",)  # As in scikit-learn, these are computed on request and absent from vars().
UNCHANGED = "$UNCHANGED$"  # This is the value of sklearn.utils.metadata_routing.UNCHANGED.


# Fitted attributes


class HasDict:
    """This class gives instances their real dictionary, which `own_dict` reaches although a subclass hides it."""


own_dict: Callable[[object], dict[str, Any]] = vars(HasDict)["__dict__"].__get__


class ShowsAttributes(HasDict):
    """This class puts the fitted attributes into vars() when it is read. Wrappers such as dask-ml's look there."""

    def _finish_model(self) -> object:
        """Return the model that the fitted attributes are read from."""
        raise NotImplementedError

    @property
    def __dict__(self) -> dict[str, Any]:
        """Return the instance's dictionary, with the fitted attributes of the present model in it."""
        attributes = own_dict(self)
        model = self._finish_model() if "_state" in attributes else None
        shown_for, stale = attributes.get(SHOWN, (None, {}))
        if model is not shown_for:
            values = _fitted_values(self)
            for name in stale.keys() - values.keys():
                attributes.pop(name, None)
            attributes.update(values, **{SHOWN: (model, values)})
        return attributes

    @__dict__.setter
    def __dict__(self, attributes: dict[str, Any]) -> None:
        vars(HasDict)["__dict__"].__set__(self, attributes)

    def _own_attributes(self) -> dict[str, Any]:
        """Return a copy of the instance's dictionary, without the fitted attributes that are only shown there."""
        attributes = dict(own_dict(self))
        shown = attributes.pop(SHOWN, (None, {}))[1]
        return {name: value for name, value in attributes.items() if name not in shown}


def _fitted_values(estimator: object) -> dict[str, object]:
    """Return the fitted attributes by name, without those that raise.

    Numbers become new NumPy scalars, so that each can be recognised by its identity if a wrapper assigns it back.
    """
    values: dict[str, object] = {}
    for name in dir(type(estimator)):
        if isinstance(getattr(type(estimator), name, None), fitted) and name not in COSTLY:
            with suppress(AttributeError, ValueError), quiet():
                value = getattr(estimator, name)
                values[name] = np.array(value)[()] if isinstance(value, int | float) else value
    return values


class fitted(property, Generic[T]):
    """A fitted attribute, such as `classes_`, as a read-only property.

    `read` takes the model, and returns the value or None if there is none. An attribute that may be assigned has an
    `assign`, which takes the estimator and the value.
    """

    def __init__(
        self, read: Callable[[Any], T | None], doc: str, assign: Callable[[Any, object], None] | None = None
    ) -> None:
        self.read, self.__doc__, self.assign = read, doc, assign

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = getattr(self, "name", name)  # An attribute with two names keeps the first.

    def __get__(self, estimator: Any, owner: type | None = None) -> T:  # type: ignore[override]
        """Return the attribute's value in a read-only form, or this property when it is read from the class."""
        value = self if estimator is None else self.read(estimator._finish_model())
        if value is None:
            raise AttributeError(f"This {type(estimator).__name__} has no {self.name}.")
        return freeze(value)

    def __set__(self, estimator: Any, value: object) -> None:
        """Assign the attribute if it may be assigned, and otherwise raise."""
        if any(value is shown for shown in own_dict(estimator).get(SHOWN, (None, {}))[1].values()):
            return  # A wrapper is copying back what it found in vars().
        if self.assign is not None:
            return self.assign(estimator, value)
        raise AttributeError(
            f"{self.name} is learned and cannot be assigned. GaussianNB.from_parameters builds a model from values."
        )


class FrozenDict(dict[object, object]):
    """This dict refuses edits. It is a real dict so that pandas and json take it."""

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("A fitted attribute cannot be edited. Make a copy with dict(...).")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[object, ...]:
        return dict, (dict(self),)


def freeze(value: object) -> Any:
    """Return a read-only form of a dict, list or array, and any other value as it is."""
    if isinstance(value, dict):
        return FrozenDict({key: freeze(item) for key, item in value.items()})
    if isinstance(value, list):
        return tuple(map(freeze, value))
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
        return value.view()
    return value


# Parameters, tags and metadata routing


def _parameter_defaults(cls: type) -> dict[str, Any]:
    """Return the default of each of the constructor's parameters, by name."""
    parameters = inspect.signature(cls).parameters.values()
    return {p.name: p.default for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


parameter_defaults: Callable[[type], dict[str, Any]] = cache(_parameter_defaults)


class ScikitLearnProtocol(ShowsAttributes):
    """This class has what scikit-learn's BaseEstimator and ClassifierMixin would give an estimator."""

    _poor_score: ClassVar[bool] = False

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give the constructor's arguments.

        Parameters
        ----------
        deep : bool, default=True
            Whether to add those of any argument that is itself an estimator, as `name__argument`.

        Returns
        -------
        dict
            From each name to its value.
        """
        params = {name: getattr(self, name) for name in sorted(parameter_defaults(type(self)))}
        if deep:
            for name, value in list(params.items()):
                if hasattr(value, "get_params") and not isinstance(value, type):
                    params.update({f"{name}__{inner}": item for inner, item in value.get_params().items()})
        return params

    def set_params(self, **params: Any) -> Self:
        """Change arguments. `n_jobs` counts at once, and the others from the next training call.

        Parameters
        ----------
        **params : dict
            New values, by the names that `get_params` gives.

        Returns
        -------
        self
            This estimator.
        """
        valid = sorted(parameter_defaults(type(self)))
        nested: dict[str, dict[str, object]] = {}
        for name, value in params.items():
            outer, _, inner = name.partition("__")
            if outer in valid and inner and hasattr(params.get(outer, getattr(self, outer)), "set_params"):
                nested.setdefault(outer, {})[inner] = value
            elif name not in valid:
                raise ValueError(f"Invalid parameter {name!r} for {type(self).__name__}. Valid parameters: {valid}.")
        for name, value in params.items():
            if name in valid:
                setattr(self, name, value)
        for name, values in nested.items():
            getattr(self, name).set_params(**values)
        return self

    def _changed_params(self) -> dict[str, str]:
        """Return the repr of each parameter that differs from its default, by name."""
        defaults = parameter_defaults(type(self))
        shown = {name: repr(value) for name, value in self.get_params(deep=False).items()}
        return {name: text for name, text in shown.items() if text != repr(defaults[name])}

    def __repr__(self) -> str:
        changed = [f"{name}={text}" for name, text in self._changed_params().items()]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in own_dict(self)

    def _input_tags(self) -> dict[str, bool]:
        """Return the arguments for scikit-learn's InputTags, which say what X may hold."""
        return {}

    def __sklearn_tags__(self) -> Any:
        """Return the tags by which scikit-learn knows what this estimator is and takes."""
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags, TransformerTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(poor_score=self._poor_score),
            transformer_tags=TransformerTags() if hasattr(self, "transform") else None,
            input_tags=InputTags(**self._input_tags()),
        )

    def get_metadata_routing(self) -> Any:
        """Say which metadata the methods ask of scikit-learn's meta-estimators.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRequest
            What the `set_*_request` methods have asked for.
        """
        return self._stated_requests()

    def _stated_requests(self) -> Any:
        """Return a copy of the requests that were set, without any that only follow from the parameters."""
        from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

        if hasattr(self, "_metadata_request"):
            return get_routing_for_object(self._metadata_request)
        request = MetadataRequest(owner=type(self).__name__)
        for method in "fit", "partial_fit", "score":
            if hasattr(self, method):
                getattr(request, method).add_request(param="sample_weight", alias=None)
        if hasattr(self, "partial_fit"):
            request.partial_fit.add_request(param="classes", alias=None)
        return request

    def _request(self, method: str, **aliases: bool | str | None) -> Self:
        """Record which metadata that method asks of meta-estimators, and return this estimator."""
        import sklearn

        if not sklearn.get_config()["enable_metadata_routing"]:
            raise RuntimeError("This method needs sklearn.set_config(enable_metadata_routing=True).")
        request = self._stated_requests()
        for name, alias in aliases.items():
            if alias != UNCHANGED:
                getattr(request, method).add_request(param=name, alias=alias)
        self._metadata_request: Any = request  # sklearn.clone carries this attribute over.
        return self

    def set_fit_request(self, *, sample_weight: bool | str | None = UNCHANGED) -> Self:
        """Ask scikit-learn's meta-estimators to route metadata to `fit`.

        It needs `sklearn.set_config(enable_metadata_routing=True)`.

        Parameters
        ----------
        sample_weight : bool, str or None, optional
            True asks for `sample_weight`, False declines it, and a string asks for it under that name. None makes
            passing it an error. By default the request stays as it is.

        Returns
        -------
        self
            This estimator.
        """
        return self._request("fit", sample_weight=sample_weight)

    def set_score_request(self, *, sample_weight: bool | str | None = UNCHANGED) -> Self:
        """Ask scikit-learn's meta-estimators to route metadata to `score`.

        It needs `sklearn.set_config(enable_metadata_routing=True)`.

        Parameters
        ----------
        sample_weight : bool, str or None, optional
            True asks for `sample_weight`, False declines it, and a string asks for it under that name. None makes
            passing it an error. By default the request stays as it is.

        Returns
        -------
        self
            This estimator.
        """
        return self._request("score", sample_weight=sample_weight)
