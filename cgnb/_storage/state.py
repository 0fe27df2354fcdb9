"""Defines `State`, a model as plain data with a format version. Files and pickles both carry it."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._data.checks import Array, check_floats
from .._runtime.dispatch import compiled

FORMAT = 4  # This release writes this format, and reads all earlier ones.


class State:
    """A state holds named values: `header` has those that JSON can keep, and `arrays` has the rest.

    The methods that read check what they find, and raise a ValueError whose message completes a sentence about the
    file. Every name is taken to start with `prefix`.
    """

    def __init__(self, header: dict[str, Any], arrays: dict[str, Array], prefix: str = "") -> None:
        self.header, self.arrays, self.prefix = header, arrays, prefix

    def section(self, name: str) -> State:
        """Return a view of the same data in which every name starts with that name and a dot."""
        return State(self.header, self.arrays, f"{self.prefix}{name}.")

    def put(self, name: str, value: object) -> None:
        """Store an array, or a value that JSON can keep, under the name."""
        if isinstance(value, np.ndarray):
            self.arrays[self.prefix + name] = value
        else:
            self.header[self.prefix + name] = value

    def update(self, other: State) -> None:
        """Store everything that the other state holds."""
        for name, value in (*other.header.items(), *other.arrays.items()):
            self.put(name, value)

    def extract(self) -> State | None:
        """Return this section as a state of its own, or None if it is empty."""
        header, arrays = (
            {name.removeprefix(self.prefix): value for name, value in each.items() if name.startswith(self.prefix)}
            for each in (self.header, self.arrays)
        )
        return State(header, arrays) if header or arrays else None

    def has(self, name: str) -> bool:
        return self.prefix + name in self.arrays or self.prefix + name in self.header

    def require(self, holds: bool, otherwise: str) -> None:
        """Raise a ValueError unless the condition holds. `otherwise` says what the state has in that case."""
        if not holds:
            raise ValueError(f"it has {otherwise}")

    def value(self, name: str, *kinds: type) -> Any:
        """Return a value of the header, whose type must be exactly one of those given. An absent one is None."""
        value = self.header.get(self.prefix + name)
        if type(value) not in kinds:
            raise ValueError(f"it has no valid {self.prefix + name!r}")
        return value

    def array(self, name: str) -> Array:
        """Return the array of that name, unchecked."""
        if self.prefix + name not in self.arrays:
            raise ValueError(f"it has no array {self.prefix + name!r}")
        return self.arrays[self.prefix + name]

    def floats(self, name: str, shape: tuple[int | None, ...], signed: bool = False) -> Array:
        """Return a copy of a finite float64 array of that shape, in which None stands for any length.

        Negative numbers are refused unless `signed` is true.
        """
        array = self.array(name)
        fits = array.shape == shape or (
            array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True))
        )
        if not fits or array.dtype.kind != "f" or array.itemsize != 8:
            raise ValueError(f"it has the wrong shape or type for {self.prefix + name!r}")
        array = array.astype(float, order="C")
        if compiled.all_finite(array, signed):
            return array
        return check_floats(self.prefix + name, array, len(shape), signed)  # This raises an error that names the cell.


def check_version(header: dict[str, Any], what: str) -> None:
    """Raise a ValueError unless this release can read the header's format. `what` names its source."""
    version = header.get("format")
    if type(version) is not int or version < 1:
        raise ValueError(f"{what} is corrupt: it has no valid format version.")
    if version > FORMAT:
        raise ValueError(
            f"{what} has format {version}, from a newer cgnb; this one reads up to {FORMAT}. Upgrade cgnb."
        )
