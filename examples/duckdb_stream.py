"""Trains on a folder of Parquet files through DuckDB, in one pass: python duckdb_stream.py [FOLDER [LABEL_COLUMN]]

Without a folder it writes a small one first. Memory does not grow with the rows.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

import cgnb


def write_files(folder: str) -> str:
    """Write made-up Parquet files into the folder, and return it."""
    rng, n = np.random.default_rng(0), 100_000
    for day in range(6):
        buys = rng.random(n) < 0.3
        events = {
            "seconds": pa.array(rng.normal(40 + 15 * buys, 12), mask=rng.random(n) < 0.1),
            "came_from": np.array(["advert", "search", "newsletter"])[rng.integers(2, size=n) + buys],
            "logged_in": rng.random(n) < 0.3 + 0.4 * buys,
            "label": np.where(buys, "buys", "leaves"),
        }
        duckdb.from_arrow(pa.table(events)).write_parquet(str(Path(folder, f"day{day}.parquet")))
    return folder


def with_progress(events: duckdb.DuckDBPyRelation) -> Iterator[pa.RecordBatch]:
    """Yield the query's batches, and print the progress. cgnb takes any iterator of tables as a stream."""
    done, total = 0, len(events)  # Parquet files record their length, so this reads no rows.
    for batch in pa.RecordBatchReader.from_stream(events):
        yield batch
        done += len(batch)
        print(f"\r{done:,} of {total:,} rows", end="", file=sys.stderr, flush=True)
    print(file=sys.stderr)


def main(folder: str, label: str = "label") -> None:
    events = duckdb.read_parquet(str(Path(folder, "*.parquet")))
    model = cgnb.MixedNB().fit(with_progress(events), label)  # Without progress, this is fit(events, label).
    print(model.kinds_)
    print(f"{model.class_count_.sum():,.0f} rows; accuracy on them {model.score(events, label):.1%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(*(sys.argv[1:] or [write_files(scratch)]))
