"""How far a step has got: a bar on a terminal, and plain lines in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tqdm import tqdm

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SECONDS_BETWEEN_LOG_LINES, _SECONDS_BETWEEN_FRAMES = 15.0, 0.5
_WITH_TASKS = "{desc}: {percentage:3.0f}%|{bar}| {n} of {total} tasks, {remaining} left"

Pause = Callable[[float], bool]  # waits so many seconds, and says whether the step has ended
Tasks = Callable[[], tuple[int, int]]


@contextmanager
def step(doing: str, spark: "SparkSession | None" = None) -> Iterator[None]:
    """Say what is being done, and keep saying how far it has got while it takes long."""
    done, show = threading.Event(), _draw_bar if sys.stderr.isatty() else _write_lines
    if show is _write_lines:
        print(f"{doing}...", file=sys.stderr, flush=True)
    with _tasks_of(spark) as tasks:
        ticker = threading.Thread(target=show, args=(doing, tasks, done.wait), daemon=True)
        ticker.start()
        try:
            yield
        finally:
            done.set()
            ticker.join()


def _write_lines(doing: str, tasks: Tasks, pause: Pause) -> None:
    started = time.monotonic()
    while not pause(_SECONDS_BETWEEN_LOG_LINES):
        finished, total = tasks()
        counted = f", {finished:,} of {total:,} tasks" if total else ""
        print(
            f"{doing}... {time.monotonic() - started:.0f} s{counted}", file=sys.stderr, flush=True
        )


def _draw_bar(doing: str, tasks: Tasks, pause: Pause) -> None:
    """A job has several stages. The bar and its time left are those of the ones now running."""
    finished, total, has_ended = 0, 0, False
    while not has_ended:
        shape = _WITH_TASKS if total else "{desc}... {elapsed}"
        with tqdm(
            desc=doing, total=total, initial=finished, bar_format=shape, leave=False, smoothing=0
        ) as bar:
            while not (has_ended := pause(_SECONDS_BETWEEN_FRAMES)):
                finished, total = tasks()
                if total != bar.total or finished < bar.n:
                    break
                bar.update(finished - bar.n)
                bar.refresh()


@contextmanager
def _tasks_of(spark: "SparkSession | None") -> Iterator[Tasks]:
    if spark is None:
        yield lambda: (0, 0)
        return
    from prevspark.spark.progress import watching_tasks

    with watching_tasks(spark) as tasks:
        yield tasks
