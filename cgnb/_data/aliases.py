"""Names the types of the arguments that users pass, for annotations."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from numpy.typing import ArrayLike, NDArray


class ArrowSource(Protocol):
    """Any object that exports an Arrow stream, such as a polars frame or a DuckDB result."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class SparseMatrix(Protocol):
    """A SciPy sparse matrix or array."""

    def tocsr(self) -> object: ...


Array: TypeAlias = NDArray[Any]
OneTable: TypeAlias = ArrayLike | Sequence[Sequence[object] | Mapping[Any, object] | None] | ArrowSource | SparseMatrix
TableLike: TypeAlias = OneTable | Iterator[OneTable] | Iterator[Mapping[Any, object]]  # X
ColumnLike: TypeAlias = ArrayLike | Sequence[object] | ArrowSource | str  # y or sample_weight; text names a column of X
PriorsLike: TypeAlias = ArrayLike | Mapping[Any, float] | None  # or "uniform"
RowLike: TypeAlias = ArrayLike | Sequence[object] | Mapping[Hashable, object] | Mapping[str, object] | SparseMatrix
