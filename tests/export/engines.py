"""The real engines. Each runs an export over named columns, and returns its labels and probabilities.

A column is an array of floats, or a list of texts and None. A refused row has the label None, and NaN probabilities.
"""

import ctypes
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cgnb

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def is_text(column):
    return not isinstance(column, np.ndarray)


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def execute(self, query):
        return self.connection.execute(query)

    def create(self, table, columns, types=None):
        """With a column "row" that counts from 0."""
        types = {name: "text" if is_text(cells) else "float8" for name, cells in columns.items()} | (types or {})
        fields = ", ".join(f"{quoted(name)} {types[name]}" for name in columns)
        cells = [column if is_text(column) else column.tolist() for column in columns.values()]
        rows = [(i, *row) for i, row in enumerate(zip(*cells, strict=True))]
        self.execute("DROP TABLE IF EXISTS loading")
        self.execute(f'CREATE TABLE loading ("row" integer, {fields})')
        marks = f"({', '.join(['%s' if self.dialect == 'postgres' else '?'] * len(rows[0]))})"
        self.insert(marks, rows)
        self.execute(f"DROP TABLE IF EXISTS {quoted(table)}")
        self.execute(f"ALTER TABLE loading RENAME TO {quoted(table)}")

    def insert(self, marks, rows):
        step = 30_000 // len(rows[0])
        for part in (rows[at : at + step] for at in range(0, len(rows), step)):
            values = [cell for row in part for cell in row]
            self.connection.execute(f"INSERT INTO loading VALUES {', '.join([marks] * len(part))}", values)

    def answers(self, model, table):
        rows = sorted(self.execute(cgnb.export.to_sql(model, table, dialect=self.dialect, keep=["row"])).fetchall())
        assert not any(cell != cell for row in rows for cell in row), "a refusal is NULL, and not NaN"
        return [row[1] for row in rows], np.array([row[2:] for row in rows], float)

    def __call__(self, model, columns):
        self.create("queries", columns)
        return self.answers(model, "queries")


@contextmanager
def postgres_server():
    """Yields the folder of a new server's socket. It has no TCP port, and only its owner and root can enter there."""
    found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    if found is None or os.name != "posix":
        pytest.skip("PostgreSQL is not installed (no pg_ctl), so the exports were not run on it")
    with tempfile.TemporaryDirectory() as folder:
        user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        if user:
            shutil.chown(folder, user)

        def control(*arguments):
            subprocess.run([found, "--silent", "-D", f"{folder}/data", *arguments], user=user, cwd=folder, check=True)

        control("init", "-o", "--username=cgnb --auth=trust --encoding=UTF8 --no-locale --no-sync")
        control("start", "-l", f"{folder}/log", "-o", f"-k '{folder}' -p 5432 -c listen_addresses= -c fsync=off")
        try:
            yield folder
        finally:
            control("stop", "--mode=immediate")


def session_of(graph):
    onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph.SerializeToString(), options, providers=["CPUExecutionProvider"])


def run_onnx(model, columns):
    session = session_of(cgnb.export.to_onnx(model))
    if "kinds" in model.get_params():
        arrays = (
            np.array([cell or "" for cell in each], object) if is_text(each) else each for each in columns.values()
        )
        inputs = {name: array[:, None] for name, array in zip(columns, arrays, strict=True)}
        inputs = {each.name: inputs[each.name] for each in session.get_inputs()}
    else:
        inputs = {"X": np.column_stack(list(columns.values()))}
    labels, probabilities = session.run(["label", "probabilities"], inputs)
    refused = np.isnan(probabilities).all(axis=1)
    assert not set(labels[refused].tolist()) & set(model.classes_.tolist()), "a refused row has a real label"
    return [None if no else label for no, label in zip(refused, labels.tolist(), strict=True)], probabilities


def run_c(model, columns):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        Path(folder, "model.c").write_text(cgnb.export.to_c(model, "model"), "ascii")
        command = ["cc", *STRICT, "-O1", "-shared", "-fPIC", "model.c", "-o", "model.so", "-lm"]
        subprocess.run(command, cwd=folder, check=True)
        predict = ctypes.CDLL(f"{folder}/model.so").model_predict
    labels, rows, classes = [], [], [*model.classes_.tolist(), None]
    for row in zip(*columns.values(), strict=True):
        numbers = (ctypes.c_double * len(row))(*(cell if isinstance(cell, float) else np.inf for cell in row))
        text = (ctypes.c_char_p * len(row))(*(cell.encode() if isinstance(cell, str) else None for cell in row))
        rows.append((ctypes.c_double * len(model.classes_))())
        labels.append(classes[predict(numbers, text, rows[-1])])
    return labels, np.array(rows)


def own_answers(model, columns):
    """cgnb's, row by row."""
    labels, rows = [], []
    for row in zip(*columns.values(), strict=True):
        try:
            rows.append(list(model.predict_proba_one(row).values()))
            labels.append(model.predict_one(row))
        except ValueError:
            rows.append([np.nan] * len(model.classes_))
            labels.append(None)
    return labels, np.array(rows)


def assert_same_answers(engine, model, columns):
    """For columns by name, or a matrix. Returns which rows were refused."""
    columns = (
        columns if isinstance(columns, dict) else {f"x{j}": cells for j, cells in enumerate(np.array(columns, float).T)}
    )
    (labels, probabilities), (own_labels, own) = engine(model, columns), own_answers(model, columns)
    assert_allclose(probabilities, own, rtol=0, atol=1e-9)
    places = {label: k for k, label in enumerate(model.classes_.tolist())}
    for label, own_label, row in zip(labels, own_labels, own, strict=True):
        assert label == own_label or 0 < row.max() - row[places[label]] < 1e-12
    return np.isnan(own[:, 0])
