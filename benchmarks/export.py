"""The exports beside cgnb itself, on adult: a batch, one row at a time, and their sizes.

The batch is all its rows 20 times over, but only once with mixtures, whose SQL is slow.
"""

from __future__ import annotations

import subprocess
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import pyarrow as pa
from harness import Report, best_time, best_times, progress, read_set, require

import cgnb

MODELS = {
    "MixedNB": cgnb.MixedNB,
    "WeightedNB": cgnb.WeightedNB,
    "WeightedNB, correlations": lambda: cgnb.WeightedNB(correlations=True),
    "WeightedNB, mixtures": lambda: cgnb.WeightedNB(mixtures=True),
}
ONE_BY_ONE = 1000  # different rows, so that branches are not learned

# Prints the best time for a row in seconds, and then each row's last probability.
DRIVER = """
#include <math.h>
#include <stdio.h>
#include <time.h>
int adult_predict(const double *numbers, const char *const *text, double *probabilities);
static const double numbers[][COLUMNS] = {NUMBERS};
static const char *const text[][COLUMNS] = {TEXT};
static double probabilities[ROWS][CLASSES];
int main(void) {
    double best = HUGE_VAL;
    for (int round = 0; round < 20; round++) {
        clock_t start = clock();
        for (int i = 0; i < 20 * ROWS; i++)
            adult_predict(numbers[i % ROWS], text[i % ROWS], probabilities[i % ROWS]);
        best = fmin(best, (double)(clock() - start) / CLOCKS_PER_SEC / (20 * ROWS));
    }
    printf("%g\\n", best);
    for (int i = 0; i < ROWS; i++)
        printf("%.17g\\n", probabilities[i][CLASSES - 1]);
}
"""


def agree(ours: np.ndarray, theirs: np.ndarray, engine: str) -> None:
    require(np.allclose(ours, theirs, rtol=0, atol=1e-9), f"{engine}'s probabilities")


def batch(model: cgnb.MixedNB, X: pd.DataFrame) -> dict[str, float]:
    """Each engine reads the rows in its own form, and gives labels or probabilities in NumPy's."""
    table, database = pa.table(X), duckdb.connect()
    database.from_arrow(table).create("adult")
    query = cgnb.export.to_sql(model, "adult")
    session = onnxruntime.InferenceSession(cgnb.export.to_onnx(model).SerializeToString())
    inputs = {
        each.name: X[[each.name]].to_numpy(object, na_value="")
        if "string" in each.type
        else X[[each.name]].to_numpy(float)
        for each in session.get_inputs()
    }
    calls = {
        "cgnb": lambda: model.predict_proba(table)[:, 1],
        "DuckDB": lambda: database.execute(f"SELECT probability_1 FROM ({query})").fetchnumpy()["probability_1"],
        "onnxruntime": lambda: session.run(["probabilities"], inputs)[0][:, 1],
    }
    expected = calls["cgnb"]()
    for engine, call in calls.items():
        agree(expected, call(), engine)
    times = best_times(calls, rounds=2)
    return {"rows": len(X), **{f"{engine}, ms": 1e3 * seconds for engine, seconds in times.items()}}


def one_row(model: cgnb.MixedNB, X: pd.DataFrame) -> dict[str, float]:
    rows = X.to_numpy(object, na_value=None).tolist()
    numbers = [["NAN" if cell is None or isinstance(cell, str) else str(cell) for cell in row] for row in rows]
    text = [[f'"{cell}"' if isinstance(cell, str) else "NULL" for cell in row] for row in rows]
    driver = DRIVER
    for name, cells in ("NUMBERS", numbers), ("TEXT", text):
        driver = driver.replace(name, ",\n".join("{" + ", ".join(row) + "}" for row in cells))
    sizes = [f"-DROWS={len(X)}", f"-DCOLUMNS={X.shape[1]}", f"-DCLASSES={len(model.classes_)}"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "adult.c").write_text(cgnb.export.to_c(model, "adult"))
        Path(folder, "driver.c").write_text(driver)
        subprocess.run(["cc", "-O2", *sizes, "adult.c", "driver.c", "-o", "driver", "-lm"], cwd=folder, check=True)
        in_c, *probabilities = map(float, subprocess.check_output([f"{folder}/driver"]).split())
    agree(model.predict_proba(X)[:, -1], np.array(probabilities), "C")
    in_python = best_time(lambda: list(map(model.predict_one, rows)), 0.2) / len(rows)
    return {"predict_one, µs": 1e6 * in_python, "C, µs": 1e6 * in_c, "C / predict_one": in_c / in_python}


def sizes(model: cgnb.MixedNB) -> dict[str, float | str]:
    files = {"ONNX": cgnb.export.to_onnx(model).SerializeToString(), "C": cgnb.export.to_c(model, "adult").encode()}
    for dialect in "duckdb", "postgres", "sqlite":
        try:
            files[dialect] = cgnb.export.to_sql(model, "adult", dialect=dialect).encode()
        except ValueError:  # past that database's limits
            files[dialect] = b""
    return {f"{name}, kB": len(data) / 1000 or "refused" for name, data in files.items()}


def main() -> None:
    def configure(parser):
        parser.add_argument("data", type=Path, help="a folder with adult.csv.gz, whose last column is `label`")
        parser.add_argument("--only", choices=MODELS, help="one model")

    report = Report(__doc__, configure)
    X, y = read_set(report.args.data, "adult")
    models = {name: make().fit(X, y) for name, make in MODELS.items() if report.args.only in (None, name)}
    many = pd.concat([X] * 20, ignore_index=True)
    parts = {
        "Probabilities of a batch": lambda model: batch(model, X if model.get_params().get("mixtures") else many),
        "One row": lambda model: one_row(model, X[:ONE_BY_ONE]),
        "Sizes": sizes,
    }
    for title, measure in parts.items():
        report.table(title, [{"model": name, **measure(models[name])} for name in progress(models)])


if __name__ == "__main__":
    main()
