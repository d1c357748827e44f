"""A column of embeddings in whatever form it has, and the tasks in which an encoder runs."""

from dataclasses import replace

from pyspark import TaskContext
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from prevspark import progress
from prevspark.classifiers.embeddings.combined import WordsAndEncoder
from prevspark.exceptions import PrevsparkError, argument
from prevspark.spark.columns import SPACES
from prevspark.spark.fields import without_vectors
from prevspark.spark.local import is_local_engine

_DOCUMENTS_A_TASK = 1000  # some seconds' work
_MOST_TASKS = 20_000


def as_embedding(rows: DataFrame, own: str, name: str) -> Column:
    """A list of floats or doubles. Python checks its numbers, which is quicker than Spark."""
    values, kind = without_vectors(F.col(own), rows.schema[own].dataType)
    if isinstance(kind, T.StringType):  # as JSON, NumPy and PostgreSQL write a list
        bare = F.regexp_replace(values, rf"^[{SPACES}\[({{]+|[{SPACES}\])}}]+$", "")
        number = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
        each = F.split(bare, r"\s*,\s*|\s+")
        return F.transform(each, lambda word: F.when(word.rlike(number), word).cast("double"))
    if isinstance(kind, T.ArrayType) and isinstance(kind.elementType, T.NumericType):
        is_plain = isinstance(kind.elementType, T.FloatType | T.DoubleType)
        return values if is_plain else values.cast("array<double>")
    raise PrevsparkError(
        f"The column {name!r} holds {kind.simpleString()}, and {argument('embedding')} takes a "
        "list of numbers or an ML vector."
    )


def in_small_tasks(rows: DataFrame, size: int) -> DataFrame:
    """A file of one partition can be hours of an encoder's work, and time left is told by tasks."""
    if is_local_engine(rows.sparkSession):
        progress.expect(size)
        return rows
    return rows.repartition(min(size // _DOCUMENTS_A_TASK + 1, _MOST_TASKS))


def on_the_tasks_gpu(scorer: WordsAndEncoder) -> WordsAndEncoder:
    """Where Spark shares out an executor's GPUs, every task would otherwise take the first."""
    task = TaskContext.get()
    if not (gpus := task and (task.resources() or {}).get("gpu")) or not gpus.addresses:
        return scorer
    return replace(scorer, encoder=scorer.encoder.on_gpu(gpus.addresses[0]))
