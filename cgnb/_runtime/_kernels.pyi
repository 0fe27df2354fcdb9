"""The interface of every cgnb._kernels_<instruction set> module. src/ documents it."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, Self, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]
_Found: TypeAlias = tuple[_Array, Any, list[int]]

VERSION: str
MAX_BINS: int
LARGEST_BINNED: float
KNOT_STEPS: int
KERNEL_REACH: int
FURTHEST_KNOT: float
N_TEMPERATURES: int
LARGEST_LOSS: float

class Output(IntEnum):
    LABELS = 0
    PROBA = 1
    LOG_PROBA = 2
    JOINT = 3

class Rule(IntEnum):
    ADD_LARGEST = 0
    ADD_OWN = 1
    ADD_ABSOLUTE = 2
    FLOOR = 3

class Turn:
    def __init__(self, estimator: object) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, kind: object, error: object, traceback: object) -> None: ...

def openmp_limit() -> int: ...
def readable(array: _Array) -> bool: ...
def read_lists(rows: list[Any], first: int, out: _Array) -> int: ...
def distinct_items(labels: _Array) -> _Found: ...
def take_objects(labels: list[Any], codes: _Array) -> _Array: ...
def distinct_objects(labels: Sequence[Any]) -> _Found: ...
def all_finite(array: _Array) -> bool: ...
def merge_moments(
    weight: _Array, cells: _Array, more_weight: _Array, more_cells: _Array, places: list[int]
) -> None: ...
def merge_row(weight: _Array, cells: _Array, row: Any, k: int) -> tuple[_Array, _Array] | None: ...
def smooth(
    weight: _Array, cells: _Array, amount: float | _Array, rule: int, pooling: float, ddof: float
) -> tuple[_Array, _Array, _Array]: ...

class Rows:
    n_rows: int
    n_cols: int

class Dense(Rows):
    def __init__(self, source: _Array | list[_Array]) -> None: ...

class Sparse(Rows):
    def __init__(self, values: _Array, indices: _Array, starts: _Array, n_cols: int) -> None: ...
    def repeats(self) -> bool: ...

class Codes:
    n_rows: int
    n_classes: int
    def __init__(self, keys: _Array, slots: list[int], codes: list[int]) -> None: ...
    def array(self) -> _Array: ...

class Job:
    n_blocks: int
    failed_row: int
    work: float
    def plan(self, threads: int) -> int: ...
    def run(self, first: int, count: int, threads: int) -> None: ...
    def run_without_openmp(self, first: int, count: int, threads: int) -> None: ...
    def collect(self, count: int) -> bool: ...

class NearbyIntegers(Job):
    def __init__(self, keys: _Array) -> None: ...
    def result(self) -> _Found: ...

class TrainingJob(Job):
    overflowed: bool
    def __init__(
        self, rows: Rows, codes: Codes, weights: _Array | None, offset: int, weight: _Array, cells: _Array, *own: Any
    ) -> None: ...

class DenseMoments(TrainingJob): ...
class SparseMoments(TrainingJob): ...
class DenseCounts(TrainingJob): ...
class SparseCounts(TrainingJob): ...
class CategoryCounts(TrainingJob): ...
class Histograms(TrainingJob): ...

class Scorer:
    n_classes: int
    n_features: int
    def bind(self, labels: _Array, plain_labels: list[Any], keys: Sequence[Any] | None) -> None: ...
    def fall_back_on(self, log_priors: _Array) -> Self: ...
    def one(self, x: Any, proba: bool) -> Any: ...
    def brief(self, X: Any, output: int) -> _Array | None: ...
    def allocate(self, n: int, output: int) -> _Array: ...

class Gaussian(Scorer):
    fault: tuple[int, int] | None
    def __init__(
        self,
        means: _Array,
        variances: _Array,
        priors: _Array,
        weight: _Array,
        temperature: float,
        gaps: bool,
        joint: bool,
    ) -> None: ...

class SparseGaussian(Scorer):
    def __init__(self, dense: Scorer) -> None: ...

class Linear(Scorer):
    def __init__(
        self, weights: _Array, offsets: _Array, origins: _Array, reading: tuple[float, ...], sparse: bool, joint: bool
    ) -> None: ...

class Categories(Scorer):
    def __init__(self, entries: _Array, offsets: _Array, sizes: _Array, gaps: bool, joint: bool) -> None: ...

class Densities(Scorer):
    def __init__(
        self,
        entries: _Array,
        offsets: _Array,
        sizes: _Array,
        knots: _Array,
        origins: _Array,
        steps: _Array,
        gaps: bool,
        joint: bool,
    ) -> None: ...

class Given(Scorer):
    def __init__(self, n_classes: int, joint: bool) -> None: ...

class Prediction(Job):
    def __init__(self, scorer: Scorer, rows: Rows, output: int, out: _Array, offset: int) -> None: ...

class TemperedLoss(Job):
    def __init__(
        self, scorer: Scorer, rows: Rows, truth: _Array, weights: _Array, hottest: float, out: _Array
    ) -> None: ...
