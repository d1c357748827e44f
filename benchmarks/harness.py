"""Timing jobs against each other in one warm session."""

import os
import platform
import statistics
import time
from collections.abc import Callable

import pyspark
from pyspark.sql import DataFrame


def run_through(frame: DataFrame) -> None:
    """Compute every column of every row, and keep none."""
    frame.write.format("noop").mode("overwrite").save()


def median_seconds(
    jobs: dict[str, Callable[[], object]], rounds: int = 5, warm_ups: int = 1
) -> dict[str, float]:
    """The jobs take turns, so that a drift in the machine's speed touches all of them alike."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(warm_ups + rounds):
        for name, job in jobs.items():
            started = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - started)
        print("Seconds:", *(f"{times[-1]:.2f}" for times in seconds.values()), flush=True)
    return {name: statistics.median(times[warm_ups:]) for name, times in seconds.items()}


def print_ratios(seconds: dict[str, float], reference: str) -> None:
    print(f"\n| Job | Seconds | Ratio to '{reference}' |\n|---|--:|--:|")
    for name, taken in seconds.items():
        print(f"| {name} | {taken:.2f} | {taken / seconds[reference]:.2f} |", flush=True)


def print_machine() -> None:
    print(
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, "
        f"Spark {pyspark.__version__}"
    )
