"""Lets skl2onnx convert a cgnb estimator, alone or as the last step of a pipeline."""

from __future__ import annotations

from typing import TYPE_CHECKING

from skl2onnx import update_registered_converter
from skl2onnx._parse import _apply_zipmap
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, Int64TensorType, StringTensorType

import cgnb

from .._data.checks import Array, shown
from .._estimators.base import Estimator
from ._inputs import Input
from ._onnx import DOUBLE, FLOAT, ML_OPSET, Writer, list_integer_labels, list_labels
from ._program import build_program

if TYPE_CHECKING:
    from skl2onnx.common._container import ModelComponentContainer
    from skl2onnx.common._topology import Operator, Scope, Variable

ALIAS = "Cgnb"
OLDEST_OPSET = 13  # From this one on, ReduceSum and Squeeze take their axes as an input.


def register() -> None:
    """Give skl2onnx a parser, a shape calculator and a converter for each public estimator."""
    options = {"zipmap": [True, False, "columns"], "nocl": [True, False], "output_class_labels": [True, False]}
    for public in (getattr(cgnb, name) for name in cgnb.__all__):
        if isinstance(public, type) and issubclass(public, Estimator):
            update_registered_converter(public, ALIAS, set_shapes, convert, parser=parse, options=options)


def parse(scope: Scope, model: Estimator, inputs: list[Variable], custom_parsers: object = None) -> list[Variable]:
    """Declare a classifier's outputs. skl2onnx's own parser does so only for a subclass of scikit-learn's mixin."""
    operator = scope.declare_local_operator(ALIAS, model)
    operator.inputs = inputs
    labels = list_output_labels(scope, model)
    label_type = StringTensorType if labels.dtype == object else Int64TensorType
    options = scope.get_options(model, {"zipmap": True, "output_class_labels": False})
    zipmap = options["zipmap"]
    doubles = any(isinstance(each.type, DoubleTensorType) for each in inputs)
    # A map holds only float32.
    float_type = DoubleTensorType if doubles and zipmap is not True else FloatTensorType
    operator.outputs.append(scope.declare_local_variable("label", label_type()))
    operator.outputs.append(scope.declare_local_variable("probabilities", float_type()))
    if options["output_class_labels"]:
        if zipmap:
            raise ValueError("The option output_class_labels needs zipmap=False.")
        listing = scope.declare_local_operator("SklearnClassLabels")
        listing.classes = labels[:-1]
        listing.outputs.append(scope.declare_local_variable("class_labels", label_type([len(labels) - 1])))
        return [*operator.outputs, *listing.outputs]
    return _apply_zipmap(zipmap, scope, model, float_type(), operator.outputs) if zipmap else operator.outputs


def list_output_labels(scope: Scope, model: Estimator) -> Array:
    """Return the labels as integers or text, as skl2onnx wants. With its option `nocl` they are the classes' places."""
    labels = list_labels(model._finish_model())
    if scope.get_options(model, {"nocl": False})["nocl"]:
        return list_integer_labels(range(len(labels) - 1))
    return list_integer_labels(labels[:-1].tolist()) if labels.dtype.kind == "f" else labels


def set_shapes(operator: Operator) -> None:
    """Set the shapes of the labels and the probabilities."""
    label, probabilities = operator.outputs
    n_rows = operator.inputs[0].get_first_dimension()
    label.type.shape, probabilities.type.shape = [n_rows], [n_rows, len(operator.raw_operator.classes_)]


def convert(scope: Scope, operator: Operator, container: ModelComponentContainer) -> None:
    """Add the estimator's nodes to skl2onnx's graph."""
    if container.target_opset < OLDEST_OPSET:
        raise ValueError(f"cgnb's estimators need a target_opset of {OLDEST_OPSET} or more.")
    fitted = operator.raw_operator._finish_model()
    program, inputs = build_program(fitted), list(operator.inputs)
    check_inputs(inputs, program.inputs)
    names = [each.full_name for each in inputs]
    writer = Writer(program, names, lambda: scope.get_unique_variable_name("cgnb"), container.target_opset)
    float_type = DOUBLE if isinstance(operator.outputs[1].type, DoubleTensorType) else FLOAT
    writer.finish(
        list_output_labels(scope, operator.raw_operator), float_type, [each.full_name for each in operator.outputs]
    )
    container.nodes.extend(writer.nodes)
    for node in writer.nodes:
        container.node_domain_version_pair_sets.add((node.domain, ML_OPSET if node.domain else container.target_opset))


def check_inputs(given: list[Variable], columns: list[Input]) -> None:
    """Raise unless there is one matrix of all the columns or one input for each. Only text columns take strings."""
    widths = [each.get_second_dimension() for each in given]
    if widths not in ([None], [len(columns)], [1] * len(columns)):
        raise ValueError(f"The model has {len(columns)} columns, but its inputs have the widths {shown(widths)}.")
    for variable, column in zip(given * (len(columns) // len(given)), columns, strict=True):
        if isinstance(variable.type, StringTensorType) != column.is_text:
            needs = "strings" if column.is_text else "numbers"
            raise ValueError(f"The column {shown(column.name)} needs {needs}, but its input is a {variable.type}.")
