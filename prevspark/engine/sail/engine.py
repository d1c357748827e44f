"""Where Sail differs from a Spark Connect server."""

import hashlib
import os
import re
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from prevspark import progress
from prevspark.arrays import Batches
from prevspark.engine import LOCAL, lacking
from prevspark.engine.frames import column, in_session_zone
from prevspark.engine.interface import ColumnMetadata, Connect, Partition
from prevspark.engine.sail import delta
from prevspark.engine.workers import map_batches

_MOST_BYTES_IN_A_PLAN, _ROWS_A_GROUP = 2**22, 20_000
_QUOTED_OR_DECIMAL = re.compile(
    r"""(['"])(?:\\.|(?!\1).)*\1|`[^`]*`|(?<![\w.])(?P<number>\d+\.\d*|\.\d+)(?![\w.])""", re.DOTALL
)


class Sail(Connect):
    """Its tasks are threads of this process, and its session has a private `scratch` folder."""

    name = LOCAL
    shares_our_disk = True
    has_hadoop_readers = False

    def require_jvm(self, feature: str, way_out: str) -> None:
        raise lacking(feature, way_out)

    def started_by_us(self) -> bool:
        return True

    def ship(self, content: bytes) -> Callable[[], bytes]:
        """Through a file, as a plan would carry it in every query."""
        file = self.spark.scratch / hashlib.sha256(content).hexdigest()
        if not file.exists():
            (partial := file.with_name(uuid.uuid4().hex)).write_bytes(content)
            partial.replace(file)
        return file.read_bytes

    def from_arrow(self, table: pa.Table, metadata: ColumnMetadata | None = None) -> DataFrame:
        if table.nbytes < _MOST_BYTES_IN_A_PLAN:
            return super().from_arrow(table, metadata)
        file = self.spark.scratch / f"{uuid.uuid4().hex}.parquet"
        plain = table.rename_columns([f"c{at}" for at in range(table.num_columns)])
        pq.write_table(plain, file, row_group_size=_ROWS_A_GROUP, store_schema=False)
        rows = self.spark.read.parquet(file.as_uri())
        return _named(rows, table.column_names, metadata or {})

    def stream(self, rows: DataFrame) -> Batches:
        """Not through Python, because Sail leaves out a sort that comes before a function."""
        client = self.spark.client
        for part in client.to_table_as_iterator(cast(Any, rows)._plan.to_proto(client), {}):
            if isinstance(part, pa.Table):
                yield from part.to_batches()

    def map_batches_given(
        self,
        rows: DataFrame,
        side_input: DataFrame,
        function: Callable[[Batches, bytes], Batches],
        schema: T.StructType,
    ) -> DataFrame:
        """Sail's join would interleave the partitions, and a literal is copied into every row."""
        fetch = self.ship(bytes(side_input.collect()[0][0]))
        return map_batches(rows, lambda batches: function(batches, fetch()), schema)

    def renamed(self, rows: DataFrame, names: Mapping[str, str]) -> DataFrame:
        own = (column(name).alias(alias) for alias, name in names.items())
        return self.apart_from_its_scan(rows.select(*own))

    def shared(self, rows: DataFrame) -> DataFrame:
        """Sail reuses no shuffle."""
        # A checkpoint fails on a name with a dot, and where Sail's plans disagree on what can be
        # null. Passing the rows through Python settles the second.
        plain = rows.toDF(*(f"c{at}" for at in range(len(rows.columns))))
        nullable = T.StructType(
            [T.StructField(field.name, field.dataType) for field in plain.schema]
        )
        stored = plain.mapInArrow(lambda batches: batches, nullable).localCheckpoint()
        return stored.toDF(*rows.columns)

    def in_small_tasks(self, rows: DataFrame, size: int) -> DataFrame:
        """Sail reports no tasks, so the documents themselves are counted."""
        progress.expect(size)
        return rows

    def where(self, rows: DataFrame, condition: str) -> DataFrame:
        """To compare a text with 0.5, Sail would round it to one decimal. Spark takes a double."""
        doubles = _QUOTED_OR_DECIMAL.sub(lambda at: at[0] + "d" * bool(at["number"]), condition)
        return rows.where(doubles)

    def apart_from_its_scan(self, rows: DataFrame) -> DataFrame:
        """Sail fails on such a filter if it can push it into a scan of Parquet."""
        return rows.coalesce(2**16)

    def storable(self, rows: DataFrame) -> DataFrame:
        return rows

    def read_delta(self, path: str) -> DataFrame | None:
        if (table := delta.open_table(path)) is None:
            return None
        # The version is that of now, so that all the queries of a command see the same rows.
        reader = self.spark.read.format("delta").option("versionAsOf", table.version())
        rows, fields = reader.load(self._link_to(path)), table.schema().fields
        metadata = {field.name: delta.own_metadata(field.metadata) for field in fields}
        return _named(rows.select(*map(column, metadata)), list(metadata), metadata)

    def write_delta(
        self, rows: DataFrame, path: str, options: Mapping[str, Any], partition: Partition | None
    ) -> None:
        delta.write(self.stream(rows), rows.schema, path, options, partition)

    def is_made_from(self, rows: DataFrame, table: DataFrame) -> bool:
        """Sail lists no table's input files, but a plan names the links that it reads."""
        pattern = re.escape(os.fsencode(self.spark.scratch / "table-")) + rb"[0-9a-f]{64}"
        plans = (cast(Any, each)._plan.plan(self.spark.client) for each in (rows, table))
        read, own = (set(re.findall(pattern, plan.SerializeToString())) for plan in plans)
        return bool(read & own)

    def _link_to(self, path: str) -> str:
        """Sail misreads a table's path that has more than letters in it."""
        folder = delta.folder_of(path)
        link: Path = self.spark.scratch / f"table-{hashlib.sha256(os.fsencode(folder)).hexdigest()}"
        with suppress(FileExistsError):
            link.symlink_to(folder)
        return str(link)


def _named(stored: DataFrame, names: list[str], metadata: ColumnMetadata) -> DataFrame:
    """Rows that Sail has read, as Spark would give them."""
    rows = in_session_zone(stored)
    pairs = zip(map(column, rows.columns), names, strict=True)
    return rows.select(
        *(own.alias(name, metadata=metadata.get(name) or None) for own, name in pairs)
    )
