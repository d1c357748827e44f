"""How far Spark has got, for a progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pyspark.sql import SparkSession

from prevspark.spark.failures import SPARK_ERRORS
from prevspark.spark.session import is_connect


@contextmanager
def watching_tasks(spark: SparkSession) -> Iterator[Callable[[], tuple[int, int]]]:
    """A function for the finished and total tasks of the stages now running.

    Both are 0 where nothing is known: on the local engine, and on Spark Connect before Spark 4.
    """
    if not is_connect(spark):
        yield lambda: _from_tracker(spark)
        return
    running: list[Any] = []

    def note(stages: Any, done: bool, **_: Any) -> None:
        running[:] = [] if done else [stage for stage in stages or () if not stage.done]

    if can_tell := hasattr(type(spark), "registerProgressHandler"):
        spark.registerProgressHandler(note)  # type: ignore[arg-type]
    try:
        yield lambda: (
            sum(stage.num_completed_tasks for stage in running),
            sum(stage.num_tasks for stage in running),
        )
    finally:
        if can_tell:
            spark.removeProgressHandler(note)  # type: ignore[arg-type]


def _from_tracker(spark: SparkSession) -> tuple[int, int]:
    stages = []
    with suppress(*SPARK_ERRORS):  # the main thread reports a failed session
        tracker = spark.sparkContext.statusTracker()
        stages = [*filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds()))]
    return sum(stage.numCompletedTasks for stage in stages), sum(stage.numTasks for stage in stages)
