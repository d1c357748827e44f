"""Large files for an engine without Hadoop's readers.

Sail cannot say which file a row is from, reads only UTF-8 as text, and types partition folders in
its own way. But every file is on this machine, and so are the functions that it runs.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_schema
from pyspark.sql.types import StructField, StructType

from prevspark.arrays import Batches
from prevspark.engine.frames import in_session_zone
from prevspark.engine.workers import map_batches
from prevspark.exceptions import PrevsparkError
from prevspark.io.listing import Listing
from prevspark.io.memory import plain_type
from prevspark.io.text.content import PARQUET, damaged, unpacking
from prevspark.readings.names import spellings

_BYTES_AT_ONCE, _ROWS_AT_ONCE = 2**22, 8192


class WholeFiles:
    """Stands in for the blocks of large text files, with each file as one block."""

    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark

    def lines(self, files: Iterable[str]) -> DataFrame:
        return self._spark.createDataFrame([(file, 0) for file in files], "file string, block long")

    def readable(self, dialects: Iterable[str]) -> dict[bool, DataFrame]:
        return {True: self.lines(sorted(dialects))}

    def map(self, lines: DataFrame, function: Callable[..., Batches], schema: Any) -> DataFrame:
        def run(batches: Batches) -> Batches:
            for batch in batches:
                for file in batch["file"].to_pylist():
                    yield from function(file, 0, _chunks(file))

        return map_batches(lines, run, schema)

    def collect(self, lines: DataFrame, function: Callable[..., Any]) -> list[tuple[str, Any]]:
        return [(row.file, function(row.file, 0, _chunks(row.file))) for row in lines.collect()]


def _chunks(file: str) -> Iterator[bytes]:
    with unpacking(file) as stream:
        while chunk := stream.read(_BYTES_AT_ONCE):
            yield chunk


def parquet_by_folder(
    spark: SparkSession, listing: Listing, wanted: Sequence[str], types: dict[str, str]
) -> DataFrame:
    """`types` are those of the partition columns that are not text."""
    alike = defaultdict(list)
    for file, values in listing.partitions(wanted).items():
        if listing.sizes[file]:
            alike[tuple(values.items())].append(file)
    parts: list[DataFrame] = []
    kinds: dict[str, pa.DataType] = {}
    for pairs, files in alike.items():
        schemas = [_schema(listing, file) for file in files]
        for file, field in (
            (f, own) for f, each in zip(files, schemas, strict=True) for own in each
        ):
            kind = _plain(field.type)
            if not pa.types.is_null(kind) and kinds.setdefault(field.name, kind) != kind:
                raise PrevsparkError(
                    f"The column {field.name!r} holds {kind} in {file!r}, and {kinds[field.name]} "
                    "in another file. Store it as one type."
                )
        added = {
            name: F.lit(value or None).cast(types.get(name, "string"))
            for name, value in pairs
            if not spellings(name, schemas[0].names)
        }
        every = {kind for schema in schemas for kind in schema.types}
        if any(
            "dictionary<" in str(kind) or _is_int96(kind) or _is_foreign(kind) for kind in every
        ):
            rows = _read_by_pyarrow(spark, files, schemas[0])
        else:  # as URIs, so that no character of a name is taken for a wildcard
            rows = spark.read.parquet(*(Path(file).as_uri() for file in files))
        parts.append(rows.select("*", *(value.alias(name) for name, value in added.items())))
    return in_session_zone(_united(parts))


def _schema(listing: Listing, file: str) -> pa.Schema:
    """Parquet has no times in seconds, so that unit marks those that are stored as INT96."""
    try:
        return pq.ParquetFile(file, coerce_int96_timestamp_unit="s").schema_arrow
    except pa.ArrowException as error:
        raise damaged(listing.source, PARQUET, str(error)) from error


def _is_int96(kind: pa.DataType) -> bool:
    """As Spark writes a time by default. It is in UTC, and the file does not say so."""
    return "timestamp[s" in str(kind)


def _is_foreign(kind: pa.DataType) -> bool:
    """pandas writes these, and Spark has no such types."""
    return str(kind).startswith(("timestamp[ns", "uint", "halffloat"))


def _plain(kind: pa.DataType) -> pa.DataType:
    """One of the types that are the same to Spark. Nested ones are left to Sail to compare."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", "UTC" if kind.tz or _is_int96(kind) else None)
    alike = {
        pa.large_string(): pa.string(),
        pa.string_view(): pa.string(),
        pa.large_binary(): pa.binary(),
    }
    return pa.null() if pa.types.is_nested(kind) else alike.get(kind, kind)


def _read_by_pyarrow(spark: SparkSession, files: list[str], stored: pa.Schema) -> DataFrame:
    """Sail cannot read pandas' categories, and would take INT96 for a time without a zone."""
    kinds = (plain_type(kind) if _is_foreign(kind) else kind for kind in stored.types)
    schema = StructType(
        [
            StructField(name, from_arrow_type(kind, not _is_int96(kind)))
            for name, kind in zip(stored.names, kinds, strict=True)
        ]
    )
    plain = to_arrow_schema(schema, timezone="UTC")

    def read(batches: Batches) -> Batches:
        for file in (file for batch in batches for file in batch["file"].to_pylist()):
            parquet = pq.ParquetFile(file, coerce_int96_timestamp_unit="us")
            for batch in parquet.iter_batches(_ROWS_AT_ONCE, columns=plain.names):
                yield batch.select(plain.names).cast(plain, safe=False)  # nanoseconds go

    names = spark.createDataFrame([(file,) for file in files], "file string")
    return map_batches(names.repartition(min(len(files), os.cpu_count() or 1)), read, schema)


def _united(parts: list[DataFrame]) -> DataFrame:
    """By halves, because a deep plan overflows the stack."""
    if len(parts) == 1:
        return parts[0]
    first, second = _united(parts[: len(parts) // 2]), _united(parts[len(parts) // 2 :])
    return first.unionByName(second, allowMissingColumns=True)
