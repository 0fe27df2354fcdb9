"""Puts column names in the form that a model keeps, and checks that a table's names are the model's."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from numbers import Integral

from .._runtime.warnings import warn

Columns = tuple[str | int, ...] | None  # It holds the names of a table's columns, or is None if they have none.

LISTED_NAMES = 5  # A message lists at most this many names, as scikit-learn's does.


class SpelledName(str):
    """This is the text of a name that is neither a string nor a whole number, such as 400.5, a date or a tuple."""

    __slots__ = ()


def name_of(name: object) -> str | int:
    """Return a column's name as a plain string, an int or a `SpelledName`."""
    if isinstance(name, str):
        return name if type(name) is SpelledName else str.__str__(name)
    if isinstance(name, Integral) or (isinstance(name, float) and name.is_integer()):
        return int(name)
    return SpelledName(tuple(map(name_of, name)) if isinstance(name, tuple) else name)


def names_of(names: Iterable[object]) -> tuple[str | int, ...]:
    """Return the names of some columns in the form that a model keeps."""
    listed = names.tolist() if hasattr(names, "tolist") else names
    return tuple([name if type(name) is str else name_of(name) for name in listed])


def saved_names(columns: Columns) -> list[object] | None:
    """Return the names in a form that JSON can keep, where a `SpelledName` is a list of one string."""
    return None if columns is None else [[str.__str__(name)] if type(name) is SpelledName else name for name in columns]


def restore_names(saved: list[object] | None) -> Columns:
    """Return the names that `saved_names` wrote, or raise a ValueError if they are invalid."""
    if saved is None:
        return None
    names = [SpelledName(*name) if type(name) is list and len(name) == 1 else name for name in saved]
    if not {*map(type, names)} <= {str, int, SpelledName}:
        raise ValueError("it has invalid columns")
    return names_of(names)


def names_in_row(row: object) -> Columns:
    """Return the names of a named tuple or a pandas Series, or None for any other row.

    A field such as `_2` replaces a name that is not an identifier, so it is returned as its position.
    """
    if hasattr(row, "_fields"):
        return tuple(j if name == f"_{j}" else name for j, name in enumerate(row._fields))
    return names_of(row.index) if hasattr(row, "iloc") and hasattr(row, "index") else None


def feature_names(columns: Columns) -> Columns:
    """Return the names if all are strings, which is scikit-learn's rule for feature names, or else None."""
    return columns if columns and all(type(name) is str for name in columns) else None


def column_name(columns: Columns, j: int) -> str:
    """Return how a message refers to column j."""
    return f"column {j} ({columns[j]!r})" if columns and columns[j] != j else f"column {j}"


def check_columns(owner: str, n_features: int, known: Columns, n_cols: int, given: Columns) -> None:
    """Raise unless the given columns can be read, in their order, as the known ones."""
    if given != known:
        if known and given and not _agree(known, given) and (problem := _describe_difference(known, given)):
            raise ValueError(f"The feature names should match those that were passed during fit.\n{problem}")
        if n_cols == n_features and feature_names(known) and not any(type(name) is str for name in given or ()):
            warn(f"X does not have valid feature names, but {owner} was fitted with feature names")
        elif n_cols == n_features and feature_names(given) and not any(type(name) is str for name in known or ()):
            warn(f"X has feature names, but {owner} was fitted without feature names")
    if n_cols != n_features:
        raise ValueError(f"X has {n_cols} features, but {owner} is expecting {n_features} features as input.")


def _agree(known: tuple[str | int, ...], given: tuple[str | int, ...]) -> bool:
    """Return whether two tuples of names can be the same columns in the same order.

    A column that is named by its own position has no name, as in an array, and so agrees with any.
    """
    if len(known) != len(given):
        return tuple(range(len(known))) == known or tuple(range(len(given))) == given
    for names in known, given:
        numbers = [name for name in names if type(name) is int]
        if numbers != sorted(numbers):
            return False
    return all(ours == theirs or j in (ours, theirs) for j, (ours, theirs) in enumerate(zip(known, given, strict=True)))


def _describe_difference(known: tuple[str | int, ...], given: tuple[str | int, ...]) -> str:
    """Return how the given names differ from the known ones, in the words that scikit-learn's checks expect."""
    problem = _list_names("Feature names unseen at fit time:\n", set(given) - set(known))
    problem += _list_names("Feature names seen at fit time, yet now missing:\n", set(known) - set(given))
    if problem or len(given) != len(known):
        return problem
    j = next(j for j in range(len(known)) if given[j] != known[j])
    return (
        "Feature names must be in the same order as they were in fit.\n"
        f"Expected {known[j]!r} at column {j}, got {given[j]!r}."
    )


def _list_names(heading: str, names: Collection[object]) -> str:
    """Return the heading and a line for each of the first few names, or "" if there are none."""
    if not names:
        return ""
    lines = [f"- {name}\n" for name in sorted(map(str, names))]
    if len(lines) > LISTED_NAMES:
        lines[LISTED_NAMES:] = ["- ...\n"]
    return heading + "".join(lines)
