"""Writes a program as ONNX. Each node is a tensor of classes x columns x rows, so operators run along the rows."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from .. import __version__
from .._data.checks import Array, shown
from .._encoding.encoding import WHITE_SPACE
from .._model.model import Model
from .._runtime.dispatch import compiled
from ._categories import CategoryTables
from ._graph import (
    NEUTRAL,
    Branch,
    Cellwise,
    Constant,
    KeySearch,
    Node,
    Numbers,
    Product,
    Reduction,
    Take,
    TextCodes,
    find_starts,
)
from ._inputs import check_distinct
from ._program import Program, build_program

try:
    from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper
except ImportError as error:
    raise ImportError("An export to ONNX needs onnx: install cgnb with its `onnx` extra.") from error

# These versions came with ONNX 1.12, so that older runtimes can load a model of numbers.
OPSET = 17
IR_VERSION = 8
# RegexFullMatch, which text needs, came with these versions.
TEXT_OPSET = 20
TEXT_IR_VERSION = 9
ML_OPSET = 2  # LabelEncoder needs this version of the domain ai.onnx.ml.
MAX_ONNX_NUMBERS = 2**28 - 2**20  # A protocol buffer holds 2 GB, of which this leaves 8 MB for the nodes.
TEXTS_IN_PATTERN = 500  # RE2 limits the memory of one regular expression.
NO_TEXT = r"[^\s\S]"  # This pattern matches nothing.
# This pattern matches numerals and times of day, apart from plain whole numbers.
OTHER_NUMERALS = r"[0+\-.][0-9+\-.:eE apm]*|[0-9]+[+\-.:eE apm][0-9+\-.:eE apm]*"
DOUBLE, FLOAT, INT64, STRING = TensorProto.DOUBLE, TensorProto.FLOAT, TensorProto.INT64, TensorProto.STRING

OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "less": "Less",
    "at_most": "LessOrEqual",
    "equal": "Equal",
    "both": "And",
    "where": "Where",
    "missing": "IsNaN",
    "abs": "Abs",
    "floor": "Floor",
    "exp": "Exp",
    "log": "Log",
    "minimum": "Min",
    "maximum": "Max",
}


def write_onnx(fitted: Model) -> ModelProto:
    """Return the graph that `to_onnx` describes."""
    program, outputs = build_program(fitted), ["label", "probabilities"]
    names, inputs = ["X"], [helper.make_tensor_value_info("X", DOUBLE, ["N", len(program.inputs)])]
    if fitted.encoder.reader.raw:
        read = [each for each in program.inputs if each.encoding.kind != "ignore"] or program.inputs[:1]
        names = [each.name if each.encoding.kind != "ignore" else read[0].name for each in program.inputs]
        inputs = [
            helper.make_tensor_value_info(each.name, STRING if each.is_text else DOUBLE, ["N", 1]) for each in read
        ]
    check_distinct([each.name for each in inputs] + outputs, str, "ONNX")
    if "" in names:
        raise ValueError("A name in ONNX cannot be empty: rename that column.")
    taken, may_be_doubtful = set(names), any(each.may_be_doubtful for each in program.inputs)
    opset, ir_version = (TEXT_OPSET, TEXT_IR_VERSION) if may_be_doubtful else (OPSET, IR_VERSION)
    fresh = (name for n in itertools.count() if (name := f"v{n}") not in taken)
    writer, labels = Writer(program, names, fresh.__next__, opset), list_labels(fitted)
    writer.finish(labels, DOUBLE, outputs)
    results = [
        helper.make_tensor_value_info(outputs[0], helper.np_dtype_to_tensor_dtype(labels.dtype), ["N"]),
        helper.make_tensor_value_info(outputs[1], DOUBLE, ["N", len(labels) - 1]),
    ]
    opsets = {node.domain: ML_OPSET if node.domain else opset for node in writer.nodes}
    return helper.make_model(
        helper.make_graph(writer.nodes, fitted.encoder.reader.owner, inputs, results),
        opset_imports=[helper.make_opsetid(*pair) for pair in opsets.items()],
        ir_version=ir_version,
        producer_name="cgnb",
        producer_version=__version__,
    )


def list_labels(fitted: Model) -> Array:
    """Return the classes' labels, and then a label for refused rows that is none of them. Bools become integers."""
    labels = fitted.classes.values
    if isinstance(labels[0], float):
        return np.array([*labels, np.nan])
    if isinstance(labels[0], str | bytes):
        taken = {label if isinstance(label, bytes) else label.encode() for label in labels}
        return np.array([*labels, next("?" * n for n in itertools.count() if b"?" * n not in taken)], object)
    return list_integer_labels(labels)


def list_integer_labels(labels: Sequence[float]) -> Array:
    """Return ascending whole labels as int64, and then a label for refused rows that is none of them."""
    for label in labels[0], labels[-1]:
        if not -(2**63) <= label < 2**63:
            raise ValueError(f"The label {shown(label)} is too large for ONNX, whose integers have 64 bits.")
    taken, fillers = set(labels), itertools.chain([-1], itertools.count(-(2**63)))
    return np.array([*map(int, labels), next(filler for filler in fillers if filler not in taken)], np.int64)


def looks_neutral(node: Cellwise) -> bool:
    """Return whether onnxruntime would drop this operation, as its one constant is 0 or 1 when rounded to float32.

    It keeps the operation if that constant adds an axis.
    """
    neutral, other = NEUTRAL.get(node.operation), node.operands[-1]
    with np.errstate(over="ignore"):
        return isinstance(other, Constant) and other.size == 1 and np.float32(other.values.item()) == neutral


def list_padded_patterns(tables: CategoryTables) -> list[str]:
    """Return patterns, in RE2's syntax, that find the code of a category with white space around it.

    Such a text matches pattern b if bit b of its code plus 1 is set.
    """
    codes = tables.by_padded_spelling
    if len(codes) > TEXTS_IN_PATTERN:
        return []
    patterns = []
    for bit in range((max(codes.values(), default=-1) + 1).bit_length()):
        texts = [text for text, code in codes.items() if (code + 1) >> bit & 1]
        patterns.append(allow_padding("|".join(map(escape, texts)) or NO_TEXT))
    return patterns


def list_doubtful_patterns(tables: CategoryTables) -> list[str]:
    """Return patterns, in RE2's syntax, that between them match any text that the model might not take for unseen."""
    known = [*tables.by_padded_spelling, *tables.by_folded_spelling]
    texts = sorted({escape(compiled.normalize(form, text)) for text in known for form in ("NFC", "NFD")})
    patterns = ["|".join(texts[at : at + TEXTS_IN_PATTERN]) for at in range(0, len(texts), TEXTS_IN_PATTERN)]
    if tables.has_numbers:
        patterns[0] += f"|{OTHER_NUMERALS}"
    if tables.has_dates:
        patterns[0] += "|.*[0-9].*"
    # RE2 folds one character to one, so it would not take ß for ss.
    for old in tables.foldings:
        if len(old.casefold()) > 1:
            patterns[0] += f"|.*{old}.*"
    return ["(?is)" + allow_padding(pattern) for pattern in patterns]


def allow_padding(pattern: str) -> str:
    """Return the pattern with any white space before and after it."""
    return f"[{escape(WHITE_SPACE)}]*(?:{pattern})[{escape(WHITE_SPACE)}]*"


def escape(text: str) -> str:
    """Return a pattern that matches just that text."""
    return "".join(character if character.isalnum() else f"\\x{{{ord(character):x}}}" for character in text)


class Writer:
    """Turns a program's nodes into ONNX nodes. Its methods take and return the names of tensors.

    `inputs` names one matrix of all the columns, or one matrix for each. `fresh` gives a name that is not in use.
    """

    def __init__(self, program: Program, inputs: list[str], fresh: Callable[[], str], opset: int) -> None:
        if (n_numbers := program.schedule.n_numbers) > MAX_ONNX_NUMBERS:
            raise ValueError(f"The model is too large for ONNX: its {n_numbers:,} numbers do not fit in 2 GB.")
        self.program, self.inputs, self.fresh, self.opset = program, inputs, fresh, opset
        self.nodes: list[NodeProto] = []
        self.names: dict[Node, str] = {}
        self.write_block(None)

    def finish(self, labels: Array, float_type: int, outputs: Sequence[str]) -> None:
        """Add the two outputs: the labels, of shape (rows,), and the probabilities, of shape (rows, classes)."""
        _, accepted, winner, probabilities, _ = self.program
        # A model that reads no column would otherwise give one row.
        n_rows = self.add("Gather", self.add("Shape", self.inputs[0]), self.constant([0]))
        test = self.add("Expand", self.names[accepted], n_rows)
        index = self.add("Where", test, self.names[winner], self.constant(len(labels) - 1))
        self.add("Gather", self.constant(labels), self.reshape(index, -1), output=outputs[0])
        by_class = self.add("Where", test, self.names[probabilities], self.constant(np.nan))
        by_row = self.add("Transpose", self.add("Squeeze", by_class, self.constant([1])))
        self.add("Cast", by_row, to=float_type, output=outputs[1])

    def add(self, operator: str, *operands: str, output: str = "", domain: str = "", **attributes: object) -> str:
        """Add one ONNX node, and return the name of its output."""
        node = helper.make_node(operator, operands, [output or self.fresh()], self.fresh(), domain=domain)
        node.attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
        self.nodes.append(node)
        return node.output[0]

    def constant(self, values: ArrayLike) -> str:
        array = np.asarray(values)
        array = array.astype(np.int64) if array.dtype.kind == "i" else array
        return self.add("Constant", value=numpy_helper.from_array(array))

    def reshape(self, x: str, *shape: int) -> str:
        return self.add("Reshape", x, self.constant(shape))

    def write_block(self, branch: Branch | None) -> None:
        """Add the nodes on a branch's rare side, or those outside any branch."""
        for node in self.program.schedule.nodes:
            if self.program.schedule.branch_of[node] is branch:
                self.names[node] = self.branch(node) if isinstance(node, Branch) else self.write_node(node)

    def write_node(self, node: Node) -> str:
        """Add what computes one node of the program."""
        operands = [self.names[operand] for operand in node.operands]
        match node:
            case Constant():
                return self.constant(node.values[:, :, None])
            case Numbers():
                return self.transpose(self.add("Cast", self.columns(node.columns), to=DOUBLE))
            case TextCodes():
                return self.transpose(self.add("Concat", *map(self.codes, node.columns), axis=1))
            case Cellwise(operation="square"):
                return self.add("Mul", *operands, *operands)
            case Cellwise(operation="index"):
                return self.add("Cast", *operands, to=INT64)
            case Cellwise() if looks_neutral(node):
                lifted = self.add("Unsqueeze", operands[1], self.constant([0]))
                return self.add("Squeeze", self.add(OPERATORS[node.operation], operands[0], lifted), self.constant([0]))
            case Cellwise():
                return self.add(OPERATORS[node.operation], *operands)
            case KeySearch():
                return self.search(node.keys, *operands)
            case Take():
                places = self.add("Add", *operands, self.constant(find_starts(node.tables)[:-1, None]))
                entries = self.add("Gather", self.constant(np.concatenate(node.tables).T), places, axis=1)
                return self.add("Squeeze", entries, self.constant([1]))
            case Product():
                return self.add("MatMul", self.constant(node.matrices), *operands)
            case Reduction(operation="add"):
                return self.add("ReduceSum", *operands, self.constant([node.axis]))
            case Reduction() if self.opset < 18:
                return self.add("ReduceMax", *operands, axes=[node.axis])
            case Reduction():
                return self.add("ReduceMax", *operands, self.constant([node.axis]))
        raise NotImplementedError(node)

    def columns(self, columns: list[int]) -> str:
        """Return those columns of the input, of shape (rows, columns)."""
        if len(self.inputs) > 1:
            return self.add("Concat", *(self.add("Cast", self.inputs[j], to=DOUBLE) for j in columns), axis=1)
        if columns == list(range(len(self.program.inputs))):
            return self.inputs[0]
        return self.add("Gather", self.inputs[0], self.constant(columns), axis=1)

    def transpose(self, matrix: str) -> str:
        """Return a matrix of shape (rows, columns) as (1, columns, rows)."""
        return self.add("Unsqueeze", self.add("Transpose", matrix), self.constant([0]))

    def codes(self, j: int) -> str:
        """Return the codes of the text column j, of shape (rows, 1).

        ONNX can neither trim nor fold case. So it looks up the usual spellings, and takes any other text that resembles
        a category for doubtful.
        """
        name, tables = self.program.inputs[j].name, self.program.inputs[j].tables
        assert tables is not None
        text = self.inputs[j] if len(self.inputs) > 1 else self.columns([j])
        if tables.by_spelling.get("", tables.missing) != tables.missing:
            raise ValueError(
                f'The column {shown(name)} has the category "", which ONNX cannot tell from a missing value: rename it.'
            )
        text, places = self.distinct(text)
        codes = {"": tables.missing} | tables.list_usual_spellings()
        keys, values = list(codes), list(codes.values())
        found = self.add(
            "LabelEncoder", text, domain="ai.onnx.ml", keys_strings=keys, values_int64s=values, default_int64=-1
        )
        if self.program.inputs[j].may_be_doubtful and self.opset < TEXT_OPSET:
            raise ValueError(f"The column {shown(name)} is text, which needs an opset of {TEXT_OPSET} or more.")
        padded, unmatched = self.constant(-1), self.constant(tables.unseen)
        for bit, pattern in enumerate(list_padded_patterns(tables)):
            padded = self.add("Add", padded, self.if_matching(text, pattern, self.constant(2**bit), self.constant(0)))
        for pattern in list_doubtful_patterns(tables):
            unmatched = self.if_matching(text, pattern, self.constant(tables.doubtful), unmatched)
        found = self.add("Max", found, padded)
        found = self.add("Where", self.add("Less", found, self.constant(0)), unmatched, found)
        return self.add("Unsqueeze", self.add("Gather", found, places), self.constant([1]))

    def distinct(self, column: str) -> tuple[str, str]:
        """Return the column's distinct texts and each row's place among them, so that a text is matched only once."""
        texts, first_rows, places = self.fresh(), self.fresh(), self.fresh()
        self.nodes.append(helper.make_node("Unique", [column], [texts, first_rows, places], sorted=0))
        return texts, places

    def if_matching(self, text: str, pattern: str, yes: str, no: str) -> str:
        return self.add("Where", self.add("RegexFullMatch", text, pattern=pattern), yes, no)

    def search(self, keys: list[Array], x: str) -> str:
        """Return a `KeySearch`, done by bisection in all the columns at once."""
        starts, joined = find_starts(keys)[None, :, None], self.constant(np.concatenate(keys))
        place = first = self.constant(starts[:, :-1])
        last = self.constant(starts[:, 1:] - 1)
        for power in reversed(range(max(map(len, keys)).bit_length())):
            probe = self.add("Min", self.add("Add", place, self.constant(2**power)), last)
            place = self.add("Where", self.add("LessOrEqual", self.add("Gather", joined, probe), x), probe, place)
        return self.add("Sub", place, first)

    def branch(self, node: Branch) -> str:
        """Return a `Branch`, whose rare side runs only for a batch in which some row needs it."""
        test, usual = (self.names[operand] for operand in node.operands[:2])
        n_rare = self.add("ReduceSum", self.add("Where", test, self.constant(0.0), self.constant(1.0)), keepdims=0)
        outer, self.nodes = self.nodes, []
        self.write_block(node)
        self.add("Where", test, usual, self.names[node.operands[2]])
        some = self.take_subgraph()
        self.add("Identity", usual)
        none, self.nodes = self.take_subgraph(), outer
        return self.add("If", self.add("Less", self.constant(0.0), n_rare), then_branch=some, else_branch=none)

    def take_subgraph(self) -> GraphProto:
        """Move the nodes so far into a graph of their own. The last one gives its result."""
        nodes, self.nodes = self.nodes, []
        result = helper.make_tensor_value_info(nodes[-1].output[0], DOUBLE, [None] * 3)
        return helper.make_graph(nodes, self.fresh(), [], [result])
