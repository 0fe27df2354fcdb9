"""The immutable snapshot that a fitted estimator holds. Prediction reads it once; training replaces it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Generic, NoReturn, Self, TypeVar

import numpy as np

from .._data.batch import Schema
from .._data.checks import Array, Weights, check_length, check_priors, check_size, shown
from .._data.input import check_columns, feature_names, read_table
from .._data.labels import Classes, Labels, encode
from .._data.tables import Table, column_name
from .._runtime.dispatch import kernels
from .._runtime.threads import run
from .._statistics.base import TOO_HEAVY, Statistics
from .._storage.state import State

T = TypeVar("T")
S = TypeVar("S", bound=Statistics)
Settings = dict[str, Any]  # checked parameters, in forms that JSON keeps

LABELS, PROBA, LOG_PROBA, JOINT = map(int, kernels.Output)


class lazy(Generic[T]):
    """A cached property with no lock: Python 3.11's has one for all instances, which a fork can leave held."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute

    def __get__(self, model: Any, owner: type | None = None) -> T:
        value = model.__dict__[self.compute.__name__] = self.compute(model)
        return value


class Snapshot(Generic[S]):
    """A subclass supplies its statistics (`measure`) and its log-likelihood (`build_scorer`)."""

    statistics_type: ClassVar[type[Statistics]]
    owner: ClassVar[str]  # the estimator's name, for messages
    takes_sparse: ClassVar[bool] = False
    priors_name: ClassVar[str] = "priors"
    extras: ClassVar[tuple[str, ...]] = ()  # attributes that are set after construction, before the snapshot is shared

    def __init__(self, settings: Settings, schema: Schema, statistics: S, assigned: list[float] | None = None) -> None:
        self.settings, self.schema, self.statistics = settings, schema, statistics
        self.assigned = assigned  # priors that were assigned after training
        self.gaps = settings.get("missing") == "ignore"
        self.named = schema.columns is not None and feature_names(schema.columns) is not None

    def __reduce__(self) -> tuple[Any, ...]:
        """For Dask's workers. `restore` copies the arrays, which may come off the wire unaligned."""
        self.dump(state := State({}, {}))
        return self.restore, (state, self.settings)

    # Training

    @classmethod
    def read(cls, X: Any) -> Table:
        table = read_table(X)
        if table.sparse and not cls.takes_sparse:
            raise TypeError(f"{cls.owner} does not take sparse data: pass X.toarray().")
        return table

    @classmethod
    def check_size(cls, n_classes: int, n_features: int) -> None:
        check_size(n_classes * n_features)

    @classmethod
    def from_batch(
        cls, settings: Settings, table: Table, labels: Labels, weights: Weights, n_jobs: int | None, old: Self | None
    ) -> S:
        raise NotImplementedError

    def check(self) -> Self:
        """Raise for what no further rows could mend."""
        self.check_priors()
        return self

    def check_priors(self) -> None:
        for priors in self.settings.get(self.priors_name), self.assigned:
            if priors is not None:
                check_length(self.priors_name, priors, len(self.schema.classes), "class")

    def check_can_learn(self) -> None:
        """Raise if this model's statistics cannot be merged or decayed."""

    def check_ready(self) -> None:
        """Raise now what prediction would."""
        self.scorer_for(False, False)

    def extended(self, classes: Classes) -> tuple[Schema, S]:
        """The schema and statistics with room for those classes too."""
        union = self.schema.classes.union(classes)
        self.check_size(len(union), self.schema.n_features)
        statistics = self.statistics.with_classes(union.places(self.schema.classes), len(union))
        return self.schema._replace(classes=union), statistics

    def plus(self, settings: Settings, classes: Classes, more: S) -> Self:
        """This model with more rows: the one way in which any model learns."""
        schema, statistics = self.schema, self.statistics
        places = schema.classes.places(classes)
        if -1 in places:
            schema, statistics = self.extended(classes)
            places = schema.classes.places(classes)
        assigned = self.assigned
        if assigned is not None and settings.get(self.priors_name) != self.settings.get(self.priors_name):
            assigned = None
        return type(self)(settings, schema, statistics.add(more, places), assigned)

    def plus_row(self, X: Any, y: Any) -> Self | None:
        """`plus`, for one plain row of a known class, without a job's fixed cost. None leaves it to the job."""
        return None

    def with_priors(self, priors: list[float]) -> Self:
        model = type(self)(self.settings, self.schema, self.statistics, priors)
        vars(model).update({name: getattr(self, name) for name in self.extras})
        return model.check()

    # Prediction

    @lazy
    def priors(self) -> Array:
        stated = self.assigned or self.settings.get(self.priors_name)
        return np.array(stated) if stated else self.learned_priors()

    def learned_priors(self) -> Array:
        weight = self.statistics.weight
        total = sum(weight.tolist())
        if total == np.inf:
            raise ValueError(TOO_HEAVY)
        return weight / total if total else weight

    @property
    def alive(self) -> Array:
        """Positive for the classes that take part."""
        return self.statistics.weight

    @lazy
    def log_priors(self) -> Array:
        """Minus infinity for a class without weight, whatever its prior."""
        self.check_possible()
        with np.errstate(divide="ignore"):
            return np.log(np.where(self.alive > 0, self.priors, 0))

    def check_possible(self) -> None:
        if not self.alive.any():
            raise ValueError("Every sample weight is zero, so there is nothing to predict from.")
        if not self.priors[self.alive > 0].any():
            raise ValueError("No class is possible: every class with training rows has a prior of 0.")

    def build_scorer(self, joint: bool, sparse: bool) -> kernels.Scorer:
        raise NotImplementedError

    def bound(self, scorer: kernels.Scorer) -> kernels.Scorer:
        classes = self.schema.classes
        # The kernels copy labels of a fixed size. For objects they write class numbers.
        labels = np.arange(len(classes), dtype=np.intp) if classes.array.dtype.hasobject else classes.array
        keys = self.schema.columns or range(self.schema.n_features)
        scorer.bind(labels, classes.values, keys if type(keys) is range or len(set(keys)) == len(keys) else None)
        return scorer

    @lazy
    def scorer(self) -> kernels.Scorer:
        return self.bound(self.build_scorer(False, False))

    def scorer_for(self, joint: bool, sparse: bool) -> kernels.Scorer:
        if not joint and not sparse:
            return self.scorer
        key = f"scorer {joint} {sparse}"
        if key not in self.__dict__:
            self.__dict__[key] = self.bound(self.build_scorer(joint, sparse))
        return self.__dict__[key]

    def scorer_input(self, table: Table, joint: bool, n_jobs: int | None) -> Iterable[tuple[int, kernels.Rows]]:
        return table.parts()

    def accept(self, X: Any) -> Table:
        """X as a table with this model's columns."""
        table = self.read(X)
        check_columns(self.owner, self.schema.n_features, self.schema.columns, table.n_cols, table.columns)
        return table

    def answer(self, table: Table, output: int, n_jobs: int | None) -> Array:
        scorer = self.scorer_for(output == JOINT, table.sparse)
        out = scorer.allocate(table.n_rows, output)
        for start, rows in self.scorer_input(table, output == JOINT, n_jobs):
            job = kernels.Prediction(scorer, rows, output, out, start)
            if not run(job, n_jobs):
                self.refuse_row(table, start + job.failed_row)
        return out

    def decode(self, out: Array) -> Array:
        classes = self.schema.classes
        return kernels.take_objects(classes.values, out) if classes.array.dtype.hasobject else out

    def refuse_row(self, table: Table, row: int) -> NoReturn:
        table.check_cells(row, self.gaps)
        raise ValueError(f"X is too large at row {row}: its scores overflow float64, so no class can be chosen.")

    @property
    def n_parameters(self) -> int | None:
        """The number of free parameters, where that has a meaning."""
        return None

    @property
    def n_free_priors(self) -> int:
        return 0 if self.assigned or self.settings.get(self.priors_name) else len(self.schema.classes) - 1

    # Pictures

    @property
    def names(self) -> list[str]:
        columns = self.schema.columns or range(self.schema.n_features)
        return [name if isinstance(name, str) else f"x{name}" for name in columns]

    def numbers(self, table: Table) -> Table:
        """An accepted table with a number in every cell."""
        return table

    def levels(self, j: int) -> list[Any] | None:
        """The categories that a feature's numbers stand for, if they do."""
        return None

    def marginal_scores(self, block: Array, columns: list[int]) -> Array:
        """Rows x classes scores of the numbers in those columns, with all others unknown."""
        raise NotImplementedError

    def describe(self, k: int, j: int | None = None) -> str:
        name = f"class {shown(self.schema.classes.values[k])}"
        return name if j is None else f"{name}, {column_name(self.schema.columns, j)}"

    # Saving

    def dump(self, state: State) -> None:
        classes, columns = self.schema.classes, self.schema.columns
        state.put("settings", self.settings)
        state.put("classes", classes.values if classes.array.dtype.hasobject else classes.array)
        state.put("n_features", self.schema.n_features)
        state.put("columns", None if columns is None else list(columns))
        state.put("closed", self.schema.closed)
        state.put("assigned_priors", self.assigned)
        self.statistics.dump(state)

    @classmethod
    def restore(cls, state: State, settings: Settings) -> Self:
        listed = "classes" not in state.arrays
        stored = np.array(state.value("classes", list), object) if listed else state.array("classes")
        state.require(stored.ndim == 1, "classes that are not a list")
        classes = encode(stored, "classes").classes
        state.require(classes.values == stored.tolist(), "classes that are not sorted and distinct")
        if listed:
            classes = Classes(classes.array.astype(object))
        n_features, columns = state.value("n_features", int), state.value("columns", list, type(None))
        state.require(n_features > 0, "no features")
        cls.check_size(len(classes), n_features)
        if columns is not None:
            state.require(len(columns) == n_features and {*map(type, columns)} <= {str, int}, "invalid columns")
        schema = Schema(classes, n_features, columns and tuple(columns), state.value("closed", bool))
        statistics: Any = cls.statistics_type.restore(state, len(classes), n_features)
        return cls(settings, schema, statistics, check_priors(state.value("assigned_priors", list, type(None))))
