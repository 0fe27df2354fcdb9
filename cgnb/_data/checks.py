"""Checks of parameters and sample weights."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Mapping
from numbers import Integral, Rational, Real
from typing import Any, NamedTuple, TypeGuard, TypeVar, cast

import numpy as np

from .._runtime.dispatch import compiled
from .._runtime.threads import run
from .aliases import Array
from .columns import read_column

T = TypeVar("T")
Settings = dict[str, Any]  # checked parameters, in forms that JSON keeps
StatedPriors = list[float] | str | dict[str, list] | None  # in the classes' order, "uniform", or {"by_label": pairs}

AUTO = "auto"
MAX_MODEL_CELLS = 2**28
PRIOR_TOLERANCE = 1e-5  # on their sum; scikit-learn's too


def is_missing(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    if value is None or (pandas is not None and (value is pandas.NA or value is pandas.NaT)):
        return True
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(value != value)
    return isinstance(value, np.ndarray) and value is np.ma.masked


def is_date(value: object) -> bool:
    """Or a time, a duration or a period."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return True
    return hasattr(value, "isoformat") or hasattr(value, "days") or hasattr(value, "asfreq")


def is_masked(values: object) -> TypeGuard[np.ma.MaskedArray]:
    return "numpy.ma" in sys.modules and isinstance(values, np.ma.MaskedArray)


def is_cuda_tensor(values: object) -> bool:
    """Return whether this is a PyTorch tensor on a CUDA device."""
    tensor_type = getattr(sys.modules.get("torch"), "Tensor", ())
    return isinstance(values, tensor_type) and getattr(values, "is_cuda", False)


def is_on_device(values: object) -> bool:
    """Return whether this is a CuPy array or a CUDA tensor."""
    return isinstance(values, getattr(sys.modules.get("cupy"), "ndarray", ())) or is_cuda_tensor(values)


def require_host(values: object, name: str) -> None:
    """Raise a TypeError if the argument of that name lives on a GPU."""
    if is_on_device(values):
        copy = f"{name}.detach().cpu().numpy()" if is_cuda_tensor(values) else f"{name}.get()"
        raise TypeError(
            f"{name} is on a GPU, but this call needs a host array: pass {copy}. Only GaussianNB's fit, partial_fit, "
            "predict, predict_proba, predict_log_proba and score take an X that is on a GPU."
        )


def shown(value: object) -> str:
    if isinstance(value, int) and value.bit_length() > 1024:  # repr refuses more than 4,300 digits
        return f"an integer of {value.bit_length()} bits"
    text = repr(value.item() if isinstance(value, np.number | np.str_ | np.bool_) else value)
    return text if len(text) <= 60 else text[:57] + "..."


def check_size(cells: int, what: str = "classes x features", hint: str = "y holds classes") -> None:
    if cells > MAX_MODEL_CELLS:
        raise ValueError(
            f"The model would be too large: {what} is {cells}, and the limit is 2^28 ({MAX_MODEL_CELLS}). "
            f"Check that {hint} and not IDs."
        )


def number(name: str, value: object, most: float = sys.float_info.max, least: float = 0.0) -> float:
    real = type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))
    if real and least <= cast(float, value) <= most:
        return float(cast(float, value))
    span = f" from {least:g} to {most:g}" if most < 1e308 else f", at least {least:g}" if least > -1e308 else ""
    raise ValueError(f"{name} must be a finite number{span}; got {shown(value)}.")


def or_auto(check: Callable[[str, object], T], name: str, value: object) -> T | str:
    """For a parameter that is chosen from the data unless it is stated."""
    return choice(f"{name}, if it is text,", value, (AUTO,)) if isinstance(value, str) else check(name, value)


def whole(name: str, value: object, least: int) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise ValueError(f"{name} must be an integer, at least {least}; got {shown(value)}.")


def flag(name: str, value: object) -> bool:
    return bool(choice(name, value, (False, True)))


def choice(name: str, value: object, options: tuple[T, ...]) -> T:
    if (type(value) is str or value is None or np.isscalar(value)) and value in options:
        return options[options.index(value)]
    raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {shown(value)}.")


def _bad_number(name: str, shape: tuple[int, ...], flat: int, value: object, why: str) -> ValueError:
    at = np.unravel_index(flat, shape)
    return ValueError(f"{name} holds {shown(value)} at row {', column '.join(map(str, at))}: {why}.")


def _unchecked_floats(name: str, values: object, ndim: int) -> Array:
    try:
        array = np.ma.filled(values.astype(float), np.nan) if is_masked(values) else np.asarray(values)
    except ValueError:
        raise ValueError(f"{name} is ragged: its rows differ in length.") from None
    if array.ndim != ndim:
        raise ValueError(f"{name} must be a {ndim}-dimensional array of numbers; got shape {array.shape}.")
    if array.dtype.kind not in "biuf":
        for i, value in enumerate(np.asarray(values, dtype=object).flat):
            if isinstance(value, str | bytes | complex) or not hasattr(value, "__float__"):
                raise _bad_number(name, array.shape, i, value, "not a real number")
            if isinstance(value, Rational) and abs(cast(float, value)) > sys.float_info.max:
                raise _bad_number(name, array.shape, i, value, "too large for float64")
    with np.errstate(over="ignore"):
        return np.require(array, np.float64, ["C", "A"])


def floats(name: str, values: object, ndim: int = 1, signed: bool = False) -> Array:
    """Finite numbers, not negative unless `signed`, as a contiguous float64 array that may be the caller's own."""
    array = _unchecked_floats(name, values, ndim)
    if array.size and not ((-math.inf < array.min() if signed else array.min() >= 0) and array.max() < math.inf):
        bad = int(np.argmin(np.isfinite(array) & (signed | (array >= 0))))
        why = "NaN, infinity" + " and negative values" * (not signed) + " are not allowed"
        raise _bad_number(name, array.shape, bad, array.flat[bad], why)
    return array


def number_or_each(name: str, value: object) -> float | list[float]:
    if type(value) is float or np.isscalar(value) or value is None:
        return number(name, value)
    return number(name, np.asarray(value).item()) if getattr(value, "shape", 1) == () else floats(name, value).tolist()


def check_length(name: str, value: object, length: int, each: str) -> None:
    if isinstance(value, list) and len(value) != length:
        raise ValueError(f"{name} must have one value for each {each}: expected {length}, got {len(value)}.")


def check_priors(value: object, name: str = "priors") -> StatedPriors:
    priors = check_shares(name, value)
    if abs((total := total_of(priors)) - 1) > PRIOR_TOLERANCE:
        raise ValueError(f"The sum of the {name} should be 1; it is {total!r}.")
    return priors


def check_shares(name: str, value: Any) -> StatedPriors:
    """Priors that need not sum to 1, as scikit-learn has them outside GaussianNB."""
    if value is None or isinstance(value, str):
        return choice(f"{name}, if it is text,", value, ("uniform",)) if value is not None else None
    if hasattr(value, "iloc") and value.ndim == 1 and value.index.tolist() != list(range(len(value))):
        value = dict(value.items())  # as from value_counts
    shares: StatedPriors
    if isinstance(value, Mapping):
        pairs = sorted(
            ([_saved_label(label), number(f"{name}[{shown(label)}]", p)] for label, p in value.items()), key=repr
        )
        shares = {"by_label": pairs}
    else:
        shares = floats(name, value).tolist()
    if not 0 < (total := total_of(shares)) < math.inf:
        raise ValueError(f"The sum of the {name} should be 1; it is {total!r}.")
    return shares


def total_of(priors: StatedPriors) -> float:
    if isinstance(priors, dict):
        return sum(priors_by_label(priors).values())
    return sum(priors) if isinstance(priors, list) else 1.0


def normalised(priors: Any, total: float) -> StatedPriors:
    if isinstance(priors, dict):
        return {"by_label": [[label, prior / total] for label, prior in priors["by_label"]]}
    return [prior / total for prior in priors]


def priors_by_label(priors: dict[str, list]) -> dict[object, float]:
    return {bytes(label) if type(label) is list else label: prior for label, prior in priors["by_label"]}


def _saved_label(label: object) -> object:
    """JSON has no bytes."""
    label = label.item() if isinstance(label, np.generic) else label
    if not isinstance(label, str | bytes | int | float):
        raise ValueError(f"The priors name {shown(label)}, but a label is an integer, a string, a bool or a float.")
    return list(label) if isinstance(label, bytes) else str.__str__(label) if isinstance(label, str) else label


class Weights(NamedTuple):
    values: Array | None = None  # None: all 1
    unit: float = 1.0  # a power of two near the largest
    typical: float = 1.0  # their own weighted mean


UNWEIGHTED = Weights()


def _weight_of(cell: object, row: int) -> float:
    if is_missing(cell):
        return math.nan
    if isinstance(cell, str) and (number := compiled.Spelling("numbers").value(cell)) is not None:
        return number
    if isinstance(cell, str | bytes | complex) or is_date(cell) or not hasattr(cell, "__float__"):
        raise ValueError(f"sample_weight holds {shown(cell)} at row {row}: not a real number.")
    return math.inf if isinstance(cell, int) and abs(cell) > sys.float_info.max else float(cell)


def check_weights(sample_weight: object, n_rows: int, n_jobs: int | None = None) -> Weights:
    if sample_weight is None:
        return UNWEIGHTED
    require_host(sample_weight, "sample_weight")
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, number("sample_weight", sample_weight))
    elif column := read_column(sample_weight):
        sample_weight = column.numbers(0, len(column), _weight_of)
    values = _unchecked_floats("sample_weight", sample_weight, 1)
    if not run(job := compiled.LargestWeight(values), n_jobs):
        floats("sample_weight", values)  # names the bad one
    if len(values) != n_rows:
        raise ValueError(f"sample_weight has {len(values)} values, but X has {n_rows} rows.")
    exponent = math.frexp(job.largest)[1]
    return Weights(values, math.ldexp(1.0, max(-1000, min(exponent, 1000))), job.typical)
