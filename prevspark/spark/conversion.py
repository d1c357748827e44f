"""Whatever table a caller gives, as a Spark DataFrame."""

from typing import Any, TypeAlias

import pyarrow as pa
import pyspark
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructField, StructType

from prevspark.exceptions import PrevsparkError
from prevspark.spark.columns import column, in_session_zone
from prevspark.spark.failures import plain_errors
from prevspark.spark.local import is_local_engine
from prevspark.spark.session import get_session
from prevspark.tables.metadata import METADATA_KEY

_MOST_BYTES_IN_A_PLAN = 2**22

Frame: TypeAlias = Any  # a DataFrame of Spark, pandas or Polars, or an Arrow table


def as_frame(given: Frame, beside: DataFrame | None = None) -> DataFrame:
    """One from memory goes to the session of `beside`, or else to the running one or a new one."""
    if hasattr(type(given), "sparkSession"):
        return given
    if hasattr(type(given), "to_spark"):  # the pandas API on Spark
        named = list(given.index.names) if all(given.index.names) else None
        return given.to_spark(index_col=named)
    from prevspark.files.frames import arrow_of
    from prevspark.tables.recognition import recognised

    if (table := arrow_of(given)) is None:
        hint = " Read a file or a table with prevspark.read_source." * isinstance(given, str)
        raise PrevsparkError(
            "This takes a DataFrame of Spark, pandas or Polars, or an Arrow table, and not "
            f"a {type(given).__name__}.{hint}"
        )
    table, metadata = recognised(table)
    notes = {metadata.own_columns[0]: {METADATA_KEY: metadata.to_json()}} if metadata else {}
    spark: Any = get_session() if beside is None else beside.sparkSession
    with plain_errors():
        if not is_local_engine(spark) or table.nbytes < _MOST_BYTES_IN_A_PLAN:
            return from_arrow(spark, table, notes)
        rows = in_session_zone(spark.stored(table))
        pairs = zip(map(column, rows.columns), table.column_names, strict=True)
        return rows.select(*(own.alias(name, metadata=notes.get(name, {})) for own, name in pairs))


def optional_frame(given: Frame | None, beside: DataFrame) -> DataFrame | None:
    return None if given is None else as_frame(given, beside)


def from_arrow(
    spark: SparkSession, table: pa.Table, notes: dict[str, dict[str, str]] | None = None
) -> DataFrame:
    """`notes` holds the metadata of some columns."""
    from pyspark.sql.pandas.types import from_arrow_type

    schema = StructType(
        [
            StructField(name, from_arrow_type(kind, True), True, (notes or {}).get(name))
            for name, kind in zip(table.column_names, table.schema.types, strict=True)
        ]
    )
    if pyspark.__version__.startswith("3."):  # it does not take Arrow tables
        rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
        return spark.createDataFrame(list(rows), schema)
    return spark.createDataFrame(table, schema)
