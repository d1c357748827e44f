"""Keeping Spark Connect's spelling of the string type out of Delta tables.

From Spark 4, a string type that a client sends names its collation. Delta then stores the type as
`string collate UTF8_BINARY`, which other readers of Delta refuse. A type given as SQL stays plain.
"""

from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, DataType, MapType, StructType

from prevspark.spark.columns import column, quoted
from prevspark.spark.local import is_local_engine
from prevspark.spark.session import is_connect


def with_plain_strings(frame: DataFrame) -> DataFrame:
    if not is_connect(frame.sparkSession) or is_local_engine(frame.sparkSession):
        return frame
    return frame.select(
        *(
            column(field.name).cast(_as_sql(field.dataType)).alias(field.name)
            if "string" in field.dataType.simpleString()
            else column(field.name)
            for field in frame.schema
        )
    )


def _as_sql(kind: DataType) -> str:
    """Like `simpleString`, which does not quote the names of fields."""
    if isinstance(kind, ArrayType):
        return f"array<{_as_sql(kind.elementType)}>"
    if isinstance(kind, MapType):
        return f"map<{_as_sql(kind.keyType)},{_as_sql(kind.valueType)}>"
    if isinstance(kind, StructType):
        fields = (f"{quoted(field.name)}:{_as_sql(field.dataType)}" for field in kind)
        return f"struct<{','.join(fields)}>"
    return kind.simpleString()
