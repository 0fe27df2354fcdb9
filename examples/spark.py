"""Trains MixedNB on a Spark DataFrame, and predicts on it: python spark.py

It needs pyspark 4, pyarrow, pandas and Java, and starts a local Spark. On a cluster, the workers need cgnb too.
"""

import copy
import pickle
from collections.abc import Iterator
from functools import reduce

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import ArrayType, DoubleType, StructField, StructType

import cgnb

Batches = Iterator[pa.RecordBatch]
SAMPLED_ROWS = 10_000


def kinds_of_text(unfitted: cgnb.MixedNB, frame: DataFrame, label: str) -> dict[str, str]:
    """From a sample of all the rows, since one partition may hold only digits where the others hold words."""
    if not (n_rows := frame.count()):
        raise ValueError("The DataFrame has no rows.")
    sample = frame.sample(min(1.0, SAMPLED_ROWS / n_rows), seed=0).toArrow()
    kinds = cgnb.MixedNB(kinds=unfitted.kinds).partial_fit(sample, label).kinds_
    return {name: kinds[name] for name, sql_type in frame.dtypes if sql_type == "string" and kinds.get(name)}


def fit(unfitted: cgnb.MixedNB, frame: DataFrame, label: str) -> cgnb.MixedNB:
    """Train a copy of the estimator on each partition, and merge the copies."""
    kinds = kinds_of_text(unfitted, frame, label) | (unfitted.kinds or {})

    def train(batches: Batches) -> Batches:
        model = copy.deepcopy(unfitted).set_params(kinds=kinds, n_jobs=1)  # Spark owns the cores
        for batch in batches:
            if batch.num_rows:
                model.partial_fit(batch, label)  # unlike `fit`, it lets stated priors wait for a missing class
        if hasattr(model, "classes_"):  # an empty partition has no model
            yield pa.record_batch({"model": [pickle.dumps(model)]})

    models = [pickle.loads(row.model) for row in frame.mapInArrow(train, "model binary").collect()]
    return reduce(cgnb.MixedNB.merge, models).set_params(n_jobs=unfitted.n_jobs)


def predict(model: cgnb.MixedNB, frame: DataFrame) -> DataFrame:
    """Add the columns `prediction` and `probabilities`. The latter is in the order of `model.classes_`."""
    spark = frame.sparkSession
    shared = spark.sparkContext.broadcast(copy.deepcopy(model).set_params(n_jobs=1))
    labels = pa.array(model.classes_.tolist())
    label_type = spark.createDataFrame(pa.table({"label": labels})).schema["label"].dataType

    def answer(batches: Batches) -> Batches:
        for batch in batches:
            if batch.num_rows:
                predictions = pa.array(shared.value.predict(batch).tolist(), labels.type)
                probabilities = pa.array(shared.value.predict_proba(batch).tolist())
                yield batch.append_column("prediction", predictions).append_column("probabilities", probabilities)

    added = [StructField("prediction", label_type), StructField("probabilities", ArrayType(DoubleType()))]
    return frame.mapInArrow(answer, StructType([*frame.schema, *added]))


def customers(spark: SparkSession) -> DataFrame:
    """Made-up rows, in six partitions. Each holds one class, or nothing."""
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
