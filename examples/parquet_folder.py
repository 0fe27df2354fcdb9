"""Trains on a folder of Parquet files with Dask: python parquet_folder.py [FOLDER [LABEL_COLUMN]]

Without a folder it writes a small one first.
"""

import sys
import tempfile
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
from dask.diagnostics import ProgressBar

import cgnb
import cgnb.dask


def write_files(folder: str) -> str:
    """Write made-up Parquet files into the folder, and return it."""
    source = cgnb.GaussianNB.from_parameters([[20, 40], [26, 55]], [[9, 64], [16, 100]], classes=["calm", "storm"])
    for day in range(12):
        X, y = source.sample(50_000, random_state=day)
        pd.DataFrame(X, columns=["wind", "humidity"]).assign(label=y).to_parquet(Path(folder, f"day{day}.parquet"))
    return folder


def main(folder: str, label: str = "label") -> None:
    table = dd.read_parquet(folder)
    X, y = table.drop(columns=label), table[label]
    with ProgressBar():  # With a distributed Client, its dashboard shows the progress.
        model = cgnb.dask.fit(cgnb.GaussianNB(), X, y)
        accuracy = (cgnb.dask.predict(model, X) == y).mean().compute()
    print(pd.DataFrame(model.theta_, model.classes_, X.columns).round(2))
    print(f"{model.class_count_.sum():,.0f} rows; accuracy on them {accuracy:.1%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(*(sys.argv[1:] or [write_files(scratch)]))
