"""Small steps on DataFrames."""

import pandas as pd
from pyspark.sql import DataFrame, SparkSession


def has_rows(frame: DataFrame) -> bool:
    """Stops at the first row. Spark 4's `isEmpty` opens every partition."""
    return bool(frame.selectExpr("1").take(1))


def from_pandas(spark: SparkSession, frame: pd.DataFrame, types: dict[str, str]) -> DataFrame:
    """NaN becomes null, whether or not the session converts through Arrow."""
    values = frame[list(types)].astype(object)
    rows = list(values.where(values.notna(), None).itertuples(index=False, name=None))
    return spark.createDataFrame(
        rows, ", ".join(f"`{name}` {kind}" for name, kind in types.items())
    )
