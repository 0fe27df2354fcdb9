"""Checks parameters, priors and sample weights, and recognises special values such as missing ones.

Each check takes the argument's name for its message, and returns the value in a plain form or raises an error.
"""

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
MAX_MODEL_CELLS = 2**28  # This is 2 GB of float64. A larger model nearly always comes from IDs taken for classes.
PRIOR_TOLERANCE = 1e-5  # The priors' sum may be this far from 1, as in scikit-learn.


def is_missing(value: object) -> bool:
    """Return whether a cell is None, NaN, NaT, pandas' NA or NumPy's masked value."""
    pandas = sys.modules.get("pandas")
    if value is None or (pandas is not None and (value is pandas.NA or value is pandas.NaT)):
        return True
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(value != value)
    if "decimal" in sys.modules and isinstance(value, sys.modules["decimal"].Decimal):
        return bool(value.is_nan())
    return isinstance(value, np.ndarray) and value is np.ma.masked


def is_date(value: object) -> bool:
    """Return whether a cell is a date, a time, a duration or a period."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return True
    return hasattr(value, "isoformat") or hasattr(value, "days") or hasattr(value, "asfreq")


def is_masked(values: object) -> TypeGuard[np.ma.MaskedArray]:
    """Return whether this is a masked array, without importing `numpy.ma`."""
    return "numpy.ma" in sys.modules and isinstance(values, np.ma.MaskedArray)


def is_on_device(values: object) -> bool:
    """Return whether this is a CuPy array or a PyTorch tensor on a CUDA device, without importing either package."""
    if isinstance(values, getattr(sys.modules.get("torch"), "Tensor", ())):
        return getattr(values, "is_cuda", False)
    return isinstance(values, getattr(sys.modules.get("cupy"), "ndarray", ()))


def require_host(values: object, name: str) -> None:
    """Raise a TypeError if the argument of that name lives on a GPU."""
    if is_on_device(values):
        copy = f"{name}.detach().cpu().numpy()" if hasattr(values, "detach") else f"{name}.get()"
        raise TypeError(
            f"{name} is on a GPU, but this call needs a host array: pass {copy}. Only GaussianNB's fit, partial_fit, "
            "predict, predict_proba, predict_log_proba and score take an X that is on a GPU."
        )


def shown(value: object) -> str:
    """Return a value's repr, cut short enough for a message."""
    if isinstance(value, int) and value.bit_length() > 1024:  # repr refuses more than 4,300 digits
        return f"an integer of {value.bit_length()} bits"
    text = repr(value.item() if isinstance(value, np.number | np.str_ | np.bool_) else value)
    return text if len(text) <= 60 else text[:57] + "..."


def check_size(cells: int, what: str = "classes x features", hint: str = "y holds classes") -> None:
    """Raise a ValueError if an array of the model would have more than MAX_MODEL_CELLS numbers."""
    if cells > MAX_MODEL_CELLS:
        raise ValueError(
            f"The model would be too large: {what} is {cells}, and the limit is 2^28 ({MAX_MODEL_CELLS}). "
            f"Check that {hint} and not IDs."
        )


def check_number(name: str, value: object, most: float = sys.float_info.max, least: float = 0.0) -> float:
    """Return the value as a float, if it is a real number from `least` to `most`. A bool is refused."""
    real = type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))
    if real and least <= cast(float, value) <= most:
        return float(cast(float, value))
    span = ""
    if most < 1e308:
        span = f" from {least:g} to {most:g}"
    elif least > -1e308:
        span = f", at least {least:g}"
    raise ValueError(f"{name} must be a finite number{span}; got {shown(value)}.")


def or_auto(check: Callable[[str, object], T], name: str, value: object) -> T | str:
    """Return "auto" if that is the value, or else what `check` makes of it."""
    return check_choice(f"{name}, if it is text,", value, (AUTO,)) if isinstance(value, str) else check(name, value)


def check_whole(name: str, value: object, least: int) -> int:
    """Return the value as an int, if it is an integer of at least `least`. A bool is refused."""
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise ValueError(f"{name} must be an integer, at least {least}; got {shown(value)}.")


def check_flag(name: str, value: object) -> bool:
    """Return the value as a bool, if it equals True or False."""
    return bool(check_choice(name, value, (False, True)))


def check_choice(name: str, value: object, options: tuple[T, ...]) -> T:
    """Return the option that the value equals."""
    if (type(value) is str or value is None or np.isscalar(value)) and value in options:
        return options[options.index(value)]
    raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {shown(value)}.")


def _bad_number(name: str, shape: tuple[int, ...], flat: int, value: object, why: str) -> ValueError:
    """Return the error for the value at index `flat` of a flattened array of that shape."""
    at = np.unravel_index(flat, shape)
    return ValueError(f"{name} holds {shown(value)} at row {', column '.join(map(str, at))}: {why}.")


def _to_floats(name: str, values: object, ndim: int) -> Array:
    """Return real numbers as a contiguous float64 array of `ndim` dimensions. They need not be finite."""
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


def check_floats(name: str, values: object, ndim: int = 1, signed: bool = False) -> Array:
    """Return finite numbers as a contiguous float64 array of `ndim` dimensions, which may be the caller's own.

    Negative numbers are refused unless `signed` is true.
    """
    array = _to_floats(name, values, ndim)
    if array.size and not ((-math.inf < array.min() if signed else array.min() >= 0) and array.max() < math.inf):
        bad = int(np.argmin(np.isfinite(array) & (signed | (array >= 0))))
        why = "NaN, infinity are not allowed" if signed else "NaN, infinity and negative values are not allowed"
        raise _bad_number(name, array.shape, bad, array.flat[bad], why)
    return array


def check_number_or_each(name: str, value: object) -> float | list[float]:
    """Return a parameter that is one number, or a list with a number for each feature. None may be negative."""
    if type(value) is float or np.isscalar(value) or value is None:
        return check_number(name, value)
    if getattr(value, "shape", None) == ():
        return check_number(name, np.asarray(value).item())
    return check_floats(name, value).tolist()


def check_length(name: str, value: object, length: int, each: str) -> None:
    """Raise a ValueError if the value is a list of another length. `each` says what an item belongs to."""
    if isinstance(value, list) and len(value) != length:
        raise ValueError(f"{name} must have one value for each {each}: expected {length}, got {len(value)}.")


def check_priors(value: object, name: str = "priors") -> StatedPriors:
    """Return checked priors, which must sum to 1, or None if none are stated."""
    if value is None:
        return None
    priors = check_shares(name, value)
    if abs((total := total_of(priors)) - 1) > PRIOR_TOLERANCE:
        raise ValueError(f"The sum of the {name} should be 1; it is {total!r}.")
    return priors


def check_shares(name: str, value: Any) -> StatedPriors:
    """Return checked priors that need not sum to 1, as scikit-learn allows outside GaussianNB."""
    if value is None or isinstance(value, str):
        return check_choice(f"{name}, if it is text,", value, ("uniform",)) if value is not None else None
    if hasattr(value, "iloc") and value.ndim == 1 and value.index.tolist() != list(range(len(value))):
        value = dict(value.items())  # A Series with labels in its index, as from `value_counts`, is a mapping.
    shares: StatedPriors
    if isinstance(value, Mapping):
        pairs = sorted(
            ([_saved_label(label), check_number(f"{name}[{shown(label)}]", p)] for label, p in value.items()), key=repr
        )
        shares = {"by_label": pairs}
    else:
        shares = check_floats(name, value).tolist()
    if not 0 < (total := total_of(shares)) < math.inf:
        raise ValueError(f"The sum of the {name} should be 1; it is {total!r}.")
    return shares


def total_of(priors: StatedPriors) -> float:
    """Return the sum of the priors, which is 1 if they are uniform or not stated."""
    if isinstance(priors, dict):
        return sum(priors_by_label(priors).values())
    return sum(priors) if isinstance(priors, list) else 1.0


def normalise_priors(priors: Any, total: float) -> StatedPriors:
    """Return priors that were stated as numbers, each divided by the total."""
    if isinstance(priors, dict):
        return {"by_label": [[label, prior / total] for label, prior in priors["by_label"]]}
    return [prior / total for prior in priors]


def priors_by_label(priors: dict[str, list]) -> dict[object, float]:
    """Return priors of the form {"by_label": pairs} as a dict from each label to its prior."""
    return {bytes(label) if type(label) is list else label: prior for label, prior in priors["by_label"]}


def _saved_label(label: object) -> object:
    """Return a label in a form that JSON can keep. Bytes become a list of integers."""
    label = label.item() if isinstance(label, np.generic) else label
    if not isinstance(label, str | bytes | int | float):
        raise ValueError(f"The priors name {shown(label)}, but a label is an integer, a string, a bool or a float.")
    if isinstance(label, bytes):
        return list(label)
    return str.__str__(label) if isinstance(label, str) else label


class Weights(NamedTuple):
    """This record holds checked sample weights, and two numbers that give their scale."""

    values: Array | None = None  # shape (n_rows,), or None if every weight is 1
    unit: float = 1.0  # a power of two near the largest weight
    typical: float = 1.0  # the weighted mean of the weights, sum(w * w) / sum(w)


UNWEIGHTED = Weights()


def _weight_of(cell: object, row: int) -> float:
    """Return a cell of a column of weights as a float. Text that spells a number is accepted."""
    if is_missing(cell):
        return math.nan
    if isinstance(cell, str) and (number := compiled.Spelling("numbers").value(cell)) is not None:
        return number
    if isinstance(cell, str | bytes | complex) or is_date(cell) or not hasattr(cell, "__float__"):
        raise ValueError(f"sample_weight holds {shown(cell)} at row {row}: not a real number.")
    return math.inf if isinstance(cell, int) and abs(cell) > sys.float_info.max else float(cell)


def check_weights(sample_weight: object, n_rows: int, n_jobs: int | None = None) -> Weights:
    """Return the checked weights of `n_rows` rows, from None, one number, an array or a column."""
    if sample_weight is None:
        return UNWEIGHTED
    require_host(sample_weight, "sample_weight")
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, check_number("sample_weight", sample_weight))
    elif column := read_column(sample_weight):
        sample_weight = column.numbers(0, len(column), _weight_of)
    values = _to_floats("sample_weight", sample_weight, 1)
    if not run(job := compiled.LargestWeight(values), n_jobs):
        check_floats("sample_weight", values)  # This raises an error that names the bad weight.
    if len(values) != n_rows:
        raise ValueError(f"sample_weight has {len(values)} values, but X has {n_rows} rows.")
    exponent = math.frexp(job.largest)[1]  # It is clipped below so that the unit and its inverse are both finite.
    return Weights(values, math.ldexp(1.0, max(-1000, min(exponent, 1000))), job.typical)
