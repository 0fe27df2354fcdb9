"""Fast, careful Gaussian naive Bayes and its relatives, with scikit-learn's API."""

__version__ = "0.4.0"

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._runtime import warnings as _warnings
from ._runtime.threads import runtime_info
from ._runtime.warnings import NotFittedError

if TYPE_CHECKING:
    from ._estimators.discrete import BernoulliNB, CategoricalNB, ComplementNB, MultinomialNB
    from ._estimators.discriminant import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
    from ._estimators.explanation import Explanation
    from ._estimators.gaussian import GaussianNB, gaussian_naive_bayes
    from ._estimators.gaussian_cv import GaussianNBCV
    from ._estimators.kernel import KernelNB
    from ._estimators.mixed import MixedNB
    from ._estimators.saving import load
    from ._estimators.surveying import survey
    from ._estimators.weighted import WeightedNB
    from ._report.making import report
    from ._report.result import Report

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
    "NotFittedError",
    "QuadraticDiscriminantAnalysis",
    "Report",
    "WeightedNB",
    "gaussian_naive_bayes",
    "load",
    "report",
    "runtime_info",
    "survey",
]

# These give the module of each public name. It is loaded at first use, so a service pays only for what it needs.
_HOMES = {
    **dict.fromkeys(["BernoulliNB", "CategoricalNB", "ComplementNB", "MultinomialNB"], "discrete"),
    **dict.fromkeys(["LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"], "discriminant"),
    **dict.fromkeys(["GaussianNB", "gaussian_naive_bayes"], "gaussian"),
    "Explanation": "explanation",
    "GaussianNBCV": "gaussian_cv",
    "KernelNB": "kernel",
    "MixedNB": "mixed",
    "WeightedNB": "weighted",
    "load": "saving",
    "survey": "surveying",
}
_REPORT_HOMES = {"report": "making", "Report": "result"}

# Pickles refer to functions by their module. New ones get the public name, and those of earlier releases still resolve.
runtime_info.__module__ = __name__
for _old in "_predictor", "_gaussian", "_threads":
    sys.modules[f"cgnb.{_old}"] = sys.modules[__name__]
sys.modules["cgnb._sklearn"] = sys.modules["cgnb._runtime.reporting"] = _warnings


def __getattr__(name: str) -> Any:
    """Import a public name or a submodule at its first use, and return it."""
    if name in _HOMES:
        found = globals()[name] = getattr(import_module(f"cgnb._estimators.{_HOMES[name]}"), name)
        if not isinstance(found, type):
            found.__module__ = __name__
        return found
    if name in _REPORT_HOMES:
        return getattr(import_module(f"cgnb._report.{_REPORT_HOMES[name]}"), name)
    if name in ("dask", "export", "plot", "river"):
        return import_module(f"cgnb.{name}")
    raise AttributeError(f"module 'cgnb' has no attribute {name!r}")


def __dir__() -> list[str]:
    """Return the public names, whether or not they have been loaded yet."""
    return [*__all__, "__version__"]
