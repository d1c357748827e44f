"""All that differs between classic Spark, Spark Connect and Sail, as one class for each.

Code outside this package takes `engine_of` a session or a DataFrame, and never asks which it is.
"""

import hashlib
import pickle
import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import chain
from typing import Any, ClassVar, Generic, TypeVar

import pyarrow as pa
import pyspark
from pyspark import cloudpickle
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from prevspark.arrays import Batches
from prevspark.engine.failures import SPARK_ERRORS
from prevspark.engine.frames import column, quoted
from prevspark.engine.workers import map_batches
from prevspark.exceptions import PrevsparkError, argument

OWN_APP_NAME = "prevspark-local"

ColumnMetadata = Mapping[str, dict[str, str]]  # by column
Commit = tuple[int, datetime, str]  # its version, time and note
Partition = tuple[str, str]  # a column, and its value in all the rows of a write
Value = TypeVar("Value")

_IDS_PER_PARTITION = 2**33  # in monotonically_increasing_id
_SIDE_INPUT = "side_input"
_MOST_SHIPPED_KEPT = 4
_MOST_PLAIN_ALIASES = 6
_SLOW_ROWS_A_TASK, _MOST_TASKS = 1000, 20_000
_MOST_CLOSURE_BYTES = 120_000_000  # a Spark Connect message holds 128 MB
_NO_TABLE = re.compile(
    r"PATH_NOT_FOUND|PATH_DOES_NOT_EXIST|DELTA_MISSING_DELTA_TABLE|DELTA_TABLE_NOT_FOUND"
    r"|DELTA_MISSING_TRANSACTION_LOG"  # Databricks' own, for a folder that holds something else
    r"|DELTA_SCHEMA_NOT_SET|is not a Delta table|doesn't exist"
)


def engine_of(given: Any) -> "Engine":
    """Of a session, or of a DataFrame."""
    spark = given.sparkSession if hasattr(type(given), "sparkSession") else given
    if own := getattr(type(spark), "engine", None):  # the local engine's session names it
        return own(spark)
    # Dataproc's session is a subclass in a module of its own.
    modules = (kind.__module__ for kind in type(spark).__mro__)
    is_connect = any(module.startswith("pyspark.sql.connect.") for module in modules)
    return Connect(spark) if is_connect else Engine(spark)


class Engine:
    """Classic Spark, where the driver has a JVM and a SparkContext."""

    name: ClassVar[str] = "spark"  # as users choose it
    shares_our_disk: ClassVar[bool] = True
    # Its readers split files into blocks, give their bytes, and say which file a row is from.
    has_hadoop_readers: ClassVar[bool] = True

    def __init__(self, spark: Any) -> None:
        self.spark = spark

    def require_jvm(self, feature: str, way_out: str) -> None:
        """For a feature that only Spark's own code has, on the driver or on a server."""

    def started_by_us(self) -> bool:
        return bool(self.spark.sparkContext.appName == OWN_APP_NAME)

    # Data on its way to the tasks and back

    def ship(self, content: bytes) -> Callable[[], bytes]:
        """A small function for a task's closure, which gives the content there."""
        broadcast = self.spark.sparkContext.broadcast(content)
        return lambda: broadcast.value

    def from_arrow(self, table: pa.Table, metadata: ColumnMetadata | None = None) -> DataFrame:
        from pyspark.sql.pandas.types import from_arrow_type

        schema = T.StructType(
            [
                T.StructField(name, from_arrow_type(kind, True), True, (metadata or {}).get(name))
                for name, kind in zip(table.column_names, table.schema.types, strict=True)
            ]
        )
        if pyspark.__version__.startswith("3."):  # it does not take Arrow tables
            rows = zip(*(values.to_pylist() for values in table.columns), strict=True)
            return self.spark.createDataFrame(list(rows), schema)
        return self.spark.createDataFrame(table, schema)

    def stream(self, rows: DataFrame) -> Batches:
        """Any number of rows, through the driver a partition at a time, in their order."""

        def packed(batches: Batches) -> Batches:
            for batch in batches:
                sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd")
                with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
                    writer.write_batch(batch)
                yield pa.RecordBatch.from_pydict({"batch": [sink.getvalue().to_pybytes()]})

        for row in map_batches(rows, packed, "batch binary").toLocalIterator():
            yield from pa.ipc.open_stream(bytes(row[0]))

    def map_batches_given(
        self,
        rows: DataFrame,
        side_input: DataFrame,
        function: Callable[[Batches, bytes], Batches],
        schema: T.StructType,
    ) -> DataFrame:
        """`map_batches`, where each task also gets the one cell of `side_input`, once."""

        def task(batches: Batches) -> Batches:
            filled = (batch for batch in batches if len(batch))
            if (first := next(filled, None)) is not None:
                others = range(first.num_columns - 1)
                own = (batch.select(others) for batch in chain([first], filled))
                yield from function(own, first.columns[-1][0].as_py())

        joined = self._beside_first_rows(rows, side_input.toDF(_SIDE_INPUT))
        return map_batches(joined, task, schema)

    def _beside_first_rows(self, rows: DataFrame, one_row: DataFrame) -> DataFrame:
        """A join that keeps the partitions of `rows`, however long `one_row` takes to compute."""
        is_adaptive = True
        with suppress(*SPARK_ERRORS):  # serverless compute hides the setting, and always adapts
            is_adaptive = str(self.spark.conf.get("spark.sql.adaptive.enabled")).lower() == "true"
        is_first = F.monotonically_increasing_id() % _IDS_PER_PARTITION == 0
        if is_adaptive:
            marked = rows.withColumn("is_first", is_first)
            return marked.join(F.broadcast(one_row), F.col("is_first"), "left").drop("is_first")
        # A broadcast would time out after 300 s, and the whole pass over the input is beneath it.
        joined = rows.crossJoin(one_row.repartition(1).hint("shuffle_replicate_nl"))
        return joined.withColumn(_SIDE_INPUT, F.when(is_first, F.col(_SIDE_INPUT)))

    # Plans

    def renamed(self, rows: DataFrame, names: Mapping[str, str]) -> DataFrame:
        """These columns (the values) under new names (the keys).

        Spark rewrites each condition on the rows for every subset of the columns that are renamed,
        so with one condition on 40 columns it never ends (SPARK-33152). Conditions do not pass,
        either way, through an expression that it cannot foresee.
        """
        if len(names) <= _MOST_PLAIN_ALIASES:
            return rows.select(*(column(name).alias(alias) for alias, name in names.items()))
        same = "IF(spark_partition_id() >= 0, {}, NULL) AS {}"
        return rows.selectExpr(*(same.format(quoted(names[new]), quoted(new)) for new in names))

    def shared(self, rows: DataFrame) -> DataFrame:
        """For rows that one query shuffles and then uses twice. Spark reuses the shuffle."""
        return rows

    def cached(self, rows: DataFrame) -> DataFrame:
        """For rows that several queries use, until they are unpersisted."""
        # Spark would give a later run with an equal plan these rows, although its files are new.
        return rows.where(F.lit(uuid.uuid4().hex).isNotNull()).persist()

    def computed_now(self, rows: DataFrame) -> DataFrame:
        """For rows that several queries use, and that nobody will unpersist."""
        return rows.localCheckpoint()

    def in_small_tasks(self, rows: DataFrame, size: int) -> DataFrame:
        """One partition can be hours of an encoder's work, and the time left is told by tasks."""
        return rows.repartition(min(size // _SLOW_ROWS_A_TASK + 1, _MOST_TASKS))

    def where(self, rows: DataFrame, condition: str) -> DataFrame:
        """The rows that meet a user's condition in Spark SQL."""
        return rows.where(condition)

    def apart_from_its_scan(self, rows: DataFrame) -> DataFrame:
        """For rows that a later filter with a lambda in it may meet."""
        return rows

    @contextmanager
    def watching_tasks(self) -> Iterator[Callable[[], tuple[int, int]]]:
        """A function for the finished and total tasks of the running stages, or else two zeros."""

        def tasks() -> tuple[int, int]:
            stages = []
            with suppress(*SPARK_ERRORS):  # the main thread reports a failed session
                tracker = self.spark.sparkContext.statusTracker()
                stages = [*filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds()))]
            return sum(s.numCompletedTasks for s in stages), sum(s.numTasks for s in stages)

        yield tasks

    # Files and tables

    def default_file_system_is_local(self) -> bool:
        default = self.spark.sparkContext._jsc.hadoopConfiguration().get("fs.defaultFS")
        return bool(default.startswith("file:"))

    def files_matching(self, glob: str) -> list[str]:
        """Also those that Spark's own listing hides. None are known where Hadoop may not look."""
        with suppress(*SPARK_ERRORS):  # as under Unity Catalog, where Spark itself may still read
            pattern = self.spark._jvm.org.apache.hadoop.fs.Path(glob)
            files = pattern.getFileSystem(self.spark._jsparkSession.sessionState().newHadoopConf())
            matches = files.globStatus(pattern) or ()
            return [match.getPath().toString() for match in matches if match.isFile()]
        return []

    def catalog_forgets(self) -> bool:
        """Whether tables made by name are known to be lost with the session."""
        is_default = self.spark.catalog.currentCatalog() == "spark_catalog"
        return is_default and self.spark.conf.get("spark.sql.catalogImplementation") == "in-memory"

    def storable(self, rows: DataFrame) -> DataFrame:
        """With types that every reader of Delta takes."""
        return rows

    def read_delta(self, path: str) -> DataFrame | None:
        try:
            table = self.spark.read.format("delta").load(path)
            return table if table.columns else None
        except AnalysisException as error:
            if _NO_TABLE.search(str(error)):
                return None
            raise

    def write_delta(
        self, rows: DataFrame, path: str, options: Mapping[str, Any], partition: Partition | None
    ) -> None:
        """Replace the table, or else one partition, in one commit."""
        delta_writer(rows, options, partition).save(path)

    def latest_commit(self, sql_name: str, note_start: str) -> Commit | None:
        """Of those whose note starts so."""
        history = self.spark.sql(f"DESCRIBE HISTORY {sql_name}")
        noted = history.where(F.col("userMetadata").startswith(note_start))
        latest = noted.select("version", "timestamp", "userMetadata").orderBy(F.desc("version"))
        return next(map(tuple, latest.take(1)), None)

    def is_made_from(self, rows: DataFrame, table: DataFrame) -> bool:
        return bool(set(rows.inputFiles()) & set(table.inputFiles()))


class Connect(Engine):
    """There is no SparkContext, as on Databricks' standard and serverless compute."""

    shares_our_disk = False  # the server may be on another machine

    def started_by_us(self) -> bool:
        return False

    def ship(self, content: bytes) -> Callable[[], bytes]:
        if len(content) > _MOST_CLOSURE_BYTES:
            raise PrevsparkError(
                f"The model takes {len(content) // 10**6} MB, and Spark Connect can carry "
                f"{_MOST_CLOSURE_BYTES // 10**6}. Score the documents first, and use "
                f"{argument('score')}."
            )
        return lambda: content

    def cached(self, rows: DataFrame) -> DataFrame:
        """Serverless compute has neither a cache nor checkpoints."""
        return self.shared(rows)

    computed_now = cached

    @contextmanager
    def watching_tasks(self) -> Iterator[Callable[[], tuple[int, int]]]:
        running: list[Any] = []

        def note(stages: Any, done: bool, **_: Any) -> None:
            running[:] = [] if done else [stage for stage in stages or () if not stage.done]

        if can_tell := hasattr(type(self.spark), "registerProgressHandler"):  # from Spark 4
            self.spark.registerProgressHandler(note)
        try:
            yield lambda: (
                sum(stage.num_completed_tasks for stage in running),
                sum(stage.num_tasks for stage in running),
            )
        finally:
            if can_tell:
                self.spark.removeProgressHandler(note)

    def default_file_system_is_local(self) -> bool:
        return True  # for this process, which tries its own disk first

    def files_matching(self, glob: str) -> list[str]:
        return []

    def catalog_forgets(self) -> bool:
        return False

    def storable(self, rows: DataFrame) -> DataFrame:
        """From Spark 4, a string type that a client sends names its collation.

        Delta then stores it as `string collate UTF8_BINARY`, which other readers refuse. A type
        given as SQL stays plain.
        """
        return rows.select(
            *(
                column(field.name).cast(_as_sql(field.dataType)).alias(field.name)
                if "string" in field.dataType.simpleString()
                else column(field.name)
                for field in rows.schema
            )
        )


def delta_writer(rows: DataFrame, options: Mapping[str, Any], partition: Partition | None) -> Any:
    writer = rows.write.format("delta").mode("overwrite").options(**options)
    # A session set to overwrite partitions dynamically would keep rows that are to be replaced.
    writer = writer.option("partitionOverwriteMode", "static")
    return writer.partitionBy(partition[0]) if partition else writer


def _as_sql(kind: T.DataType) -> str:
    """Like `simpleString`, which does not quote the names of fields."""
    if isinstance(kind, T.ArrayType):
        return f"array<{_as_sql(kind.elementType)}>"
    if isinstance(kind, T.MapType):
        return f"map<{_as_sql(kind.keyType)},{_as_sql(kind.valueType)}>"
    if isinstance(kind, T.StructType):
        fields = (f"{quoted(field.name)}:{_as_sql(field.dataType)}" for field in kind)
        return f"struct<{','.join(fields)}>"
    return kind.simpleString()


class Shipped(Generic[Value]):
    """A large object that each worker unpickles once. Put it in a closure, and `get` it there."""

    _loaded: ClassVar[dict[str, Any]] = {}  # in this process, by digest

    def __init__(self, spark: SparkSession, value: Value) -> None:
        pickled = cloudpickle.dumps(value)
        self._digest = hashlib.sha256(pickled).hexdigest()
        self._fetch = engine_of(spark).ship(pickled)

    def get(self) -> Value:
        value: Value | None = self._loaded.get(self._digest)
        if value is None:
            value = self._loaded[self._digest] = pickle.loads(self._fetch())
            for digest in list(self._loaded)[:-_MOST_SHIPPED_KEPT]:
                self._loaded.pop(digest, None)  # the local engine's tasks are threads
        return value
