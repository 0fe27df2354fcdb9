"""examples/spark.py on a real local Spark, against one `fit`."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cgnb

pytestmark = pytest.mark.subprocess
sql = pytest.importorskip("pyspark.sql")
example = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "examples/spark.py")))


@pytest.fixture(scope="module")
def spark():
    settings = {
        "spark.master": "local[2]",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "700",
    }
    with sql.SparkSession.builder.config(map=settings).getOrCreate() as session:
        yield session


def by_class(spark):
    frame = example.customers(spark)
    held = frame.groupBy(sql.functions.spark_partition_id()).agg(sql.functions.count_distinct("outcome")).collect()
    assert [classes for _, classes in held] == [1, 1], "two partitions hold one class each, and four are empty"
    return frame


def unlike_partitions(spark):
    """In the first partition, a column is empty, another has only 0 and 1, and a third has only digits.

    Customers recur only across the partitions, and only the last tells the decimal mark.
    """
    return spark.range(0, 3000, numPartitions=3).selectExpr(
        "IF(id < 1000, NULL, randn(1) + id % 2) AS late",
        "IF(id < 1000, id % 7 DIV 4, id % 7) AS visits",
        "IF(id < 1000, STRING(id % 5), CHR(97 + id % 5)) AS ward",
        "CAST(rand(2) * 100 + id % 2 AS DECIMAL(9, 2)) AS price",
        "CONCAT('customer', id % 1000) AS customer",
        "CONCAT(1 + id % 3, '.', 100 + id % 900, IF(id < 2900, '', ',50')) AS amount",
        "id % 2 AS outcome",
    )


@pytest.mark.parametrize("priors", [None, [0.3, 0.7]])
@pytest.mark.parametrize("make_frame", [by_class, unlike_partitions])
def test_spark_equals_one_fit(spark, make_frame, priors):
    frame = make_frame(spark).cache()
    model = example.fit(cgnb.MixedNB(priors=priors), frame, "outcome")
    whole = cgnb.MixedNB(priors=priors).fit(frame.toArrow(), "outcome")
    assert model.kinds_ == whole.kinds_
    assert_array_equal(model.class_count_, whole.class_count_)
    answers = example.predict(model, frame).toArrow()
    rows = answers.select(frame.columns)
    assert len(rows) == frame.count()
    assert answers["prediction"].to_pylist() == whole.predict(rows).tolist()
    assert_allclose(np.array(answers["probabilities"].to_pylist()), whole.predict_proba(rows), rtol=0, atol=1e-10)


def test_a_frame_without_rows_is_refused(spark):
    with pytest.raises(ValueError, match="no rows"):
        example.fit(cgnb.MixedNB(), example.customers(spark).where("bill > 1e9"), "outcome")
