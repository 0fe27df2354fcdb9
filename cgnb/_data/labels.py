"""Checks the labels in y, finds the sorted classes, and gives each row the number of its class."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._runtime.dispatch import compiled
from .._runtime.threads import run
from .._runtime.warnings import their_class, warn
from .categories import Categories, category_of, twin_key
from .checks import Array, is_masked, is_missing, require_host, shown
from .columns import Column, array_column, object_array, read_column, values_of

FEW_LABELS = 64  # Up to this many labels are hashed sooner than the scan of integers can start.
# Labels are hashed this many at a time. Each part's keys are then narrowed, so the wide ones take under a megabyte.
HASHED_ROWS = 2**17


class Classes:
    """This holds the sorted distinct labels, as `array` of shape (n_classes,) and as the list `values`."""

    __slots__ = ("_categories", "_index", "array", "values")

    def __init__(self, array: Array) -> None:
        self.array, self.values = array, array.tolist()
        self._index: dict[object, int] | None = None
        self._categories: Categories | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def index(self) -> dict[object, int]:
        """Return the class number of each label."""
        if self._index is None:
            self._index = {value: k for k, value in enumerate(self.values)}
        return self._index

    @property
    def categories(self) -> Categories:
        """Return the labels as categories, by which other spellings of them are matched."""
        if self._categories is None:
            self._categories = Categories(map(category_of, self.values))
        return self._categories

    def places(self, other: Classes) -> list[int]:
        """Return the class number here of each of the other's labels, or -1 for one that is unknown."""
        index = self.index
        return [index.get(value, -1) for value in other.values]

    def check_comparable(self, other: Classes) -> None:
        """Raise a ValueError unless both hold strings, both hold bytes, or both hold numbers."""
        ours, theirs = self.values[0], other.values[0]
        if isinstance(ours, str) != isinstance(theirs, str) or isinstance(ours, bytes) != isinstance(theirs, bytes):
            raise ValueError(f"Labels cannot mix types: {shown(theirs)} with {shown(ours)}.")

    def union(self, other: Classes) -> Classes:
        """Return the sorted classes of both."""
        self.check_comparable(other)
        new = [value for value, k in zip(other.values, self.places(other), strict=True) if k < 0]
        refuse_twins(new, self.values)
        if self.array.dtype.kind == other.array.dtype.kind:
            return Classes(np.unique(np.concatenate([self.array, other.array])))
        return encode(self.values + new, "the classes").classes if new else self


def refuse_twins(new: list[Any], known: Iterable[Any] = ()) -> None:
    """Raise if a new label is another spelling of a known one, or of another new one."""
    if not new or not isinstance(new[0], str | bytes):
        return
    first = {_twin_key(label): label for label in known}
    for label in new:
        if (twin := first.setdefault(_twin_key(label), label)) != label:
            raise ValueError(
                f"The labels {shown(twin)} and {shown(label)} differ only by white space, case or Unicode form. "
                "Give them one spelling, or rename one if they are two classes."
            )


def _twin_key(label: str | bytes) -> str:
    return twin_key(label if isinstance(label, str) else label.decode(errors="surrogateescape"))


class Labels(NamedTuple):
    """This record holds the classes that occur in y, and each row's class number."""

    classes: Classes
    codes: compiled.LabelCodes

    def respell(self, known: Classes, learning: bool) -> Labels:
        """Return the labels, with each that matches a known class, as categories do, in that class's spelling."""
        places = known.places(self.classes)
        if -1 not in places:
            return self
        values = list(self.classes.values)
        for c in (c for c, place in enumerate(places) if place < 0):
            if (k := known.categories.match(category_of(values[c]), learning)) is not None:
                places[c], values[c] = k, known.values[k]
        if values == self.classes.values:
            return self
        classes, codes = encode(values if -1 in places else known.array[places])
        return Labels(
            classes, compiled.LabelCodes(self.codes.array(), list(range(len(values))), codes.array().tolist())
        )


class _Found(NamedTuple):
    """This record holds the distinct labels of y before they are checked and sorted.

    Row i has the label distinct[c] if the low bits of keys[i] equal slots[c]. `name` is the argument's, for messages.
    """

    keys: Array
    distinct: Array | list[object]
    slots: list[int]
    name: str

    def row_of(self, c: int) -> int:
        """Return the first row that has the label distinct[c]."""
        return int(np.argmax(compiled.LabelCodes(self.keys, self.slots, list(range(len(self.slots)))).array() == c))

    def refuse(self, c: int, why: str, prefix: str = "") -> NoReturn:
        """Raise a ValueError that shows the label distinct[c], its first row, and why it cannot be a label."""
        raise ValueError(f"{prefix}{self.name} holds {shown(self.distinct[c])} at row {self.row_of(c)}: {why}.")

    def refuse_missing(self, c: int) -> NoReturn:
        _refuse_missing(self.name, self.distinct[c], self.row_of(c))


def _refuse_missing(name: str, value: object, row: int) -> NoReturn:
    raise ValueError(f"{name} holds the missing value {shown(value)} at row {row}: NaN and its like are not labels.")


def _to_array(found: _Found) -> Array:
    """Return distinct labels that are Python objects as an array, in a dtype that changes none of them."""
    values: list[Any] = [v.item() if isinstance(v, np.number | np.character | np.bool_) else v for v in found.distinct]
    kinds: dict[type, int] = {}
    for c, value in enumerate(values):
        kind = next((kind for kind in (bool, int, str, float, bytes) if isinstance(value, kind)), None)
        if kind is not int and kind is not str and is_missing(value):
            found.refuse_missing(c)
        if kind is None:
            found.refuse(c, "a label is an integer, a string, a bool or a whole float", "Unknown label type: ")
        kinds.setdefault(kind, c)
    if len(kinds) > 1 and kinds.keys() != {int, float}:
        first, second = list(kinds.values())[:2]
        found.refuse(second, f"labels cannot mix types, and row {found.row_of(first)} holds {shown(values[first])}")
    if float in kinds:
        if any(isinstance(value, int) and abs(value) > 2**53 for value in values):
            found.refuse(kinds[float], "floats cannot be mixed with integers beyond 2^53")
        return np.array(values, np.float64)
    if int in kinds:
        return np.array(values, np.int64 if min(values) >= -(2**63) and max(values) < 2**63 else object)
    if bool in kinds:
        return np.array(values)
    values = [str.__str__(value) if str in kinds else bytes(value) for value in values]  # This unwraps enum members.
    array = np.array(values)
    if array.tolist() == values:
        return array
    if bytes in kinds:  # NumPy drops trailing zero bytes, and a model file has no other way to keep bytes.
        found.refuse(next(c for c, value in enumerate(values) if value.endswith(b"\0")), "it ends in a zero byte")
    return np.array(values, object)


def _as_vector(y: object, name: str) -> Array:
    """Return y as an array of shape (n_rows,). A column vector is accepted with a warning, as in scikit-learn."""
    if is_masked(y) and y.mask.any():
        raise ValueError(f"{name} has a masked (missing) value at row {np.flatnonzero(y.mask)[0]}.")
    array = np.asarray(y)
    if array.ndim == 2 and array.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected; its one column is used."
        warn(message, their_class("DataConversionWarning", UserWarning))
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} should be a 1d array with one label for each row; got shape {array.shape}.")
    return array


def _find(y: object, name: str, n_jobs: int | None) -> _Found:
    """Return the distinct labels of any container, by a scan if they are integers in a narrow range, or by hashing."""
    if isinstance(y, list | tuple):
        nested = y and isinstance(y[0], list | tuple | np.ndarray)
        return _find_in_column(array_column(_as_vector(np.array(y, object), name) if nested else object_array(y)), name)
    if type(y) is not np.ndarray:
        require_host(y, name)
        if isinstance(y, Set | Mapping | range) and name != "y":
            return _find(list(y), name, n_jobs)
        if column := read_column(y):
            if (view := column.view(0, len(column))) is None:
                return _find_in_column(column, name)
            y = view
    array = y if type(y) is np.ndarray and y.ndim == 1 else _as_vector(y, name)
    kind = array.dtype.kind
    if kind in "cmM":
        what = "Complex data not supported" if kind == "c" else "Convert dates to integers or text"
        raise ValueError(f"Unknown label type: {name} has dtype {array.dtype}. {what}.")
    if kind in "biu" and len(array) > FEW_LABELS:
        array = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
        if run(job := compiled.NearbyIntegers(array), n_jobs):
            return _Found(*job.result(), name)
    return _find_in_column(array_column(array), name)


def _find_in_column(column: Column, name: str) -> _Found:
    """Return the distinct labels of a column, found by hashing. A null is refused."""
    if not column.n_rows:
        raise ValueError(f"{name} is empty: it has 0 labels.")
    if (holds := values_of(column).holds) in ("dates", "durations") or holds.endswith(" values"):
        raise ValueError(f"Unknown label type: {name} holds {holds}. Convert them to integers or text.")
    distinct, parts = compiled.Distinct(column), []
    for start in range(0, column.n_rows, HASHED_ROWS):
        keys = distinct.encode(start, min(start + HASHED_ROWS, column.n_rows))
        if np.count_nonzero(keys) < len(keys):
            _refuse_missing(name, None, start + int(keys.argmin()))
        parts.append(keys if column.n_rows <= HASHED_ROWS else keys.astype(np.min_scalar_type(len(distinct))))
    keys = parts[0] if len(parts) == 1 else np.concatenate(parts)
    cells = distinct.cells(0)
    slots = list(range(1, len(cells) + 1))
    if column.dtype is None or column.dictionary is not None:
        return _Found(keys, cells, slots, name)
    return _Found(keys, np.array(cells, column.dtype.newbyteorder("=")), slots, name)


def encode(y: object, name: str = "y", n_jobs: int | None = None) -> Labels:
    """Return the checked labels of y, which has shape (n_rows,)."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    found = _find(y, name, n_jobs)
    values = found.distinct
    if isinstance(values, list):
        values = _to_array(found)
        if values.dtype.kind == "U" and not isinstance(y, list | tuple | Set | Mapping):
            values = values.astype(object)
    if values.dtype.kind == "f" and not (whole := np.isfinite(values) & (values == np.floor(values))).all():
        c = int(whole.argmin())
        if np.isnan(values[c]):
            found.refuse_missing(c)
        found.refuse(c, "infinity and fractions are not classes", "Unknown label type: continuous. ")
    listed = values.tolist()
    classes = Classes(np.array(sorted(set(listed)), values.dtype))  # `np.unique` would take a fifth of a small fit.
    return Labels(classes, compiled.LabelCodes(found.keys, found.slots, [classes.index[value] for value in listed]))


def encode_rows(y: object, n_rows: int, n_jobs: int | None) -> Labels:
    """Return the checked labels of y, which must have one for each of `n_rows` rows."""
    labels = encode(y, "y", n_jobs)
    if labels.codes.n_rows != n_rows:
        raise ValueError(f"Inconsistent numbers of samples: X has {n_rows} rows, but y has {labels.codes.n_rows}.")
    return labels
