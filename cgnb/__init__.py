"""Fast, careful Gaussian naive Bayes and its relatives, with scikit-learn's API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._gaussian import GaussianNB, gaussian_naive_bayes
from ._predictor import load
from ._threads import runtime_info

if TYPE_CHECKING:
    from ._discrete import BernoulliNB, CategoricalNB, ComplementNB, MultinomialNB
    from ._discriminant import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
    from ._explanation import Explanation
    from ._gaussian_cv import GaussianNBCV
    from ._kde import KernelNB
    from ._mixed import MixedNB

__version__ = "0.1.0"
__all__ = [
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "Explanation",
    "GaussianNB",
    "GaussianNBCV",
    "KernelNB",
    "LinearDiscriminantAnalysis",
    "MixedNB",
    "MultinomialNB",
    "QuadraticDiscriminantAnalysis",
    "gaussian_naive_bayes",
    "load",
    "runtime_info",
]

# Loaded at first use, so that a service pays only for what it needs.
_HOMES = {
    **dict.fromkeys(["BernoulliNB", "CategoricalNB", "ComplementNB", "MultinomialNB"], "_discrete"),
    **dict.fromkeys(["LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"], "_discriminant"),
    "Explanation": "_explanation",
    "GaussianNBCV": "_gaussian_cv",
    "KernelNB": "_kde",
    "MixedNB": "_mixed",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"cgnb.{_HOMES[name]}"), name)
    if name in ("dask", "plot"):
        return import_module(f"cgnb.{name}")
    raise AttributeError(f"module 'cgnb' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
