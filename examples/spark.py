"""Trains MixedNB on a Spark DataFrame, and predicts on it: python spark.py

It needs pyspark 4, pyarrow, pandas and Java, and starts a local Spark. On a cluster, the workers need cgnb too.
`fit` and `predict` also take the DataFrames of Spark Connect.
"""

import copy
import pickle
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import chain
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import ArrayType, DoubleType, StructField, StructType

import cgnb

Batches = Iterator[pa.RecordBatch]


def in_each_partition(frame: DataFrame, function: Callable[[Batches], Any]) -> list[Any]:
    """Return what a function gives for the batches of each partition that has rows."""

    def run(batches: Batches) -> Batches:
        filled = (batch for batch in batches if batch.num_rows)
        if (first := next(filled, None)) is not None:
            yield pa.record_batch({"result": [pickle.dumps(function(chain([first], filled)))]})

    results = [pickle.loads(row.result) for row in frame.mapInArrow(run, "result binary").collect()]
    if not results:
        raise ValueError("The DataFrame has no rows.")
    return results


def fit(unfitted: cgnb.MixedNB, frame: DataFrame, label: str) -> cgnb.MixedNB:
    """Survey all the partitions, so that they read their text alike. Then train on each, and merge the models."""
    worker = copy.deepcopy(unfitted).set_params(n_jobs=1)  # Spark owns the cores.
    surveys = in_each_partition(frame, lambda batches: cgnb.survey(worker, batches, label))
    survey = reduce(lambda ours, theirs: ours.merge(theirs), surveys)
    models = in_each_partition(frame, lambda batches: survey.fit(batches, label))
    return reduce(cgnb.MixedNB.merge, models).set_params(n_jobs=unfitted.n_jobs)


def predict(model: cgnb.MixedNB, frame: DataFrame) -> DataFrame:
    """Add the columns `prediction` and `probabilities`. The latter is in the order of `model.classes_`."""
    spark, worker = frame.sparkSession, copy.deepcopy(model).set_params(n_jobs=1)  # It travels with `answer`.
    labels = pa.array(model.classes_.tolist())
    label_type = spark.createDataFrame(pa.table({"label": labels})).schema["label"].dataType

    def answer(batches: Batches) -> Batches:
        for batch in batches:
            if batch.num_rows:
                predictions = pa.array(worker.predict(batch).tolist(), labels.type)
                probabilities = pa.array(worker.predict_proba(batch).tolist())
                yield batch.append_column("prediction", predictions).append_column("probabilities", probabilities)

    added = [StructField("prediction", label_type), StructField("probabilities", ArrayType(DoubleType()))]
    return frame.mapInArrow(answer, StructType([*frame.schema, *added]))


def customers(spark: SparkSession) -> DataFrame:
    """Return made-up rows in six partitions. Each holds one class, or nothing."""
    rows = spark.range(20_000).selectExpr("IF(id % 4 = 0, 'leaves', 'stays') AS outcome")
    return rows.selectExpr(
        "IF(outcome = 'leaves', 80, 55) + 15 * randn(1) AS bill",
        "IF(rand(2) < IF(outcome = 'leaves', 0.8, 0.3), 'monthly', 'yearly') AS contract",
        "IF(rand(3) < 0.1, NULL, rand(4) < IF(outcome = 'leaves', 0.2, 0.6)) AS autopay",
        "outcome",
    ).repartition(6, "outcome")


def main() -> None:
    settings = {"spark.master": "local[2]", "spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
    with SparkSession.builder.config(map=settings).getOrCreate() as spark:
        frame = customers(spark).cache()
        model = fit(cgnb.MixedNB(priors=[0.3, 0.7]), frame, "outcome")
        answers = predict(model, frame).cache()
        answers.show(5, truncate=False)
        right = answers.where("prediction = outcome").count()
        print(f"{model.class_count_.sum():,.0f} rows; accuracy on them {right / frame.count():.1%}")


if __name__ == "__main__":
    main()
