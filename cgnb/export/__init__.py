"""Run a fitted model without Python: as SQL, as an ONNX graph or as C, with the answers that cgnb gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._estimators.base import Estimator
from .._model.model import Model
from ._c import write_c
from ._sql import write_sql

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["register_skl2onnx", "to_c", "to_onnx", "to_sql"]


def to_sql(model: Estimator, table: str | tuple[str, ...], *, dialect: str = "duckdb", keep: Sequence[str] = ()) -> str:
    """Return one SELECT that classifies every row of a table or view.

    NULL and NaN are missing values. A row that the model would refuse gets NULL for its prediction and probabilities.

    Parameters
    ----------
    model : estimator
        Any fitted estimator of cgnb. It reads the columns of its own names, or else ``x0``, ``x1`` and so on.
    table : str or tuple of str
        A name, or the parts of a qualified one. It is quoted, and never read as SQL.
    dialect : {"duckdb", "postgres", "sqlite"}, default="duckdb"
        The engine that will run the query.
    keep : sequence of str, default=()
        Columns of the table to pass through, such as its key.

    Returns
    -------
    str
        The query. Its columns are those in `keep`, then ``prediction``, then ``probability_0``, ``probability_1``
        and so on, in the order of ``classes_``.

    Raises
    ------
    ValueError
        If two names collide, or the model is too large for the engine.

    Examples
    --------
    >>> import sqlite3
    >>> import cgnb
    >>> model = cgnb.GaussianNB().fit([[150], [170], [90], [110]], ["apple", "apple", "lime", "lime"])
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE fruit AS SELECT 7 AS id, 155 AS x0")
    >>> query = cgnb.export.to_sql(model, "fruit", dialect="sqlite", keep=["id"])
    >>> database.execute(query).fetchone()[:2]
    (7, 'apple')
    >>> database.close()
    """
    return write_sql(_get_fitted_model(model), table, dialect, keep)


def to_onnx(model: Estimator) -> ModelProto:
    """Return the model as a graph of standard operators. It needs the ``onnx`` extra.

    Parameters
    ----------
    model : estimator
        Any fitted estimator of cgnb.

    Returns
    -------
    onnx.ModelProto
        A model of numbers has one double input, ``"X"``. MixedNB and WeightedNB have an [N, 1] input for each
        column, by its name: double, or string for text, where ``""`` is a missing value. The outputs are
        ``"label"`` and ``"probabilities"``. A row that the model would refuse gets NaN probabilities, and a
        label that is no class. Labels that are bools become 0 and 1.

    Raises
    ------
    ValueError
        If two names collide, ``""`` is a category, or the model is too large for ONNX.

    Examples
    --------
    >>> import cgnb
    >>> model = cgnb.GaussianNB().fit([[150], [170], [90], [110]], ["apple", "apple", "lime", "lime"])
    >>> graph = cgnb.export.to_onnx(model).graph
    >>> [each.name for each in graph.input], [each.name for each in graph.output]
    (['X'], ['label', 'probabilities'])
    """
    from ._onnx import write_onnx

    return write_onnx(_get_fitted_model(model))


def to_c(model: Estimator, name: str) -> str:
    """Return one C99 file that needs only the standard library, and allocates nothing.

    It defines ``int NAME_predict(const double *numbers, const char *const *text, double *probabilities)``. Column j
    is ``numbers[j]``, or ``text[j]`` in UTF-8 if it is text, and NaN and NULL are missing values. The function
    writes each class's probability and returns the winner's place in ``classes_``, or -1 for a row that the model would
    refuse.

    Parameters
    ----------
    model : estimator
        Any fitted estimator of cgnb.
    name : str
        A C identifier, which starts the function's name.

    Returns
    -------
    str
        The file's text, in ASCII. A comment at its top lists the columns and classes.

    Raises
    ------
    ValueError
        If `name` is no identifier, or the model is too large for C.

    Examples
    --------
    >>> import cgnb
    >>> model = cgnb.GaussianNB().fit([[150], [170], [90], [110]], ["apple", "apple", "lime", "lime"])
    >>> "int fruit_predict(" in cgnb.export.to_c(model, "fruit")
    True
    """
    return write_c(_get_fitted_model(model), name)


def register_skl2onnx() -> None:
    """Let skl2onnx convert cgnb's estimators, alone or at the end of a ``Pipeline``.

    They then follow its conventions for classifiers, such as the ``zipmap`` option. The arithmetic is in doubles,
    whatever the input's type.

    Examples
    --------
    >>> import cgnb, numpy, skl2onnx
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> X, y = numpy.array([[150.0], [170.0], [90.0], [110.0]]), ["apple", "apple", "lime", "lime"]
    >>> pipeline = make_pipeline(StandardScaler(), cgnb.GaussianNB()).fit(X, y)
    >>> cgnb.export.register_skl2onnx()
    >>> [each.name for each in skl2onnx.to_onnx(pipeline, X, options={"zipmap": False}).graph.output]
    ['label', 'probabilities']
    """
    from ._skl2onnx import register

    register()


def _get_fitted_model(model: Estimator) -> Model:
    """Return the estimator's model, and raise if it is no fitted estimator."""
    if not isinstance(model, Estimator):
        raise TypeError(f"Expected a fitted cgnb estimator; got a {type(model).__name__}.")
    return model._finish_model()
