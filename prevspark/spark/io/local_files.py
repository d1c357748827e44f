"""Large files on the local engine.

Sail cannot say which file a row is from, reads only UTF-8 as text, and types partition folders in
its own way. But every file is on this machine, and so are the functions that it runs.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from prevspark.arrays import Batches
from prevspark.files.content import PARQUET, damaged, unpacking
from prevspark.files.headers import spellings
from prevspark.spark.io.listing import Listing
from prevspark.spark.workers import map_batches

_BYTES_AT_ONCE = 2**22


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
    parts = []
    for pairs, files in alike.items():
        try:
            own = pq.read_schema(files[0]).names
        except pa.ArrowException as error:
            raise damaged(listing.source, PARQUET, str(error)) from error
        added = {
            name: F.lit(value or None).cast(types.get(name, "string"))
            for name, value in pairs
            if not spellings(name, own)
        }
        # As URIs, so that no character of a name is taken for a wildcard.
        rows = spark.read.parquet(*(Path(file).as_uri() for file in files))
        parts.append(rows.select("*", *(value.alias(name) for name, value in added.items())))
    return _united(parts)


def _united(parts: list[DataFrame]) -> DataFrame:
    """By halves, because a deep plan overflows the stack."""
    if len(parts) == 1:
        return parts[0]
    first, second = _united(parts[: len(parts) // 2]), _united(parts[len(parts) // 2 :])
    return first.unionByName(second, allowMissingColumns=True)
