"""Timing jobs against each other in one warm session."""

import os
import platform
import time
from collections.abc import Callable
from statistics import median

import pyspark
from pyspark.sql import DataFrame

Seconds = dict[str, list[float]]  # by job, for each round


def run_through(frame: DataFrame) -> None:
    """Compute every column of every row, and keep none."""
    frame.write.format("noop").mode("overwrite").save()


def time_rounds(jobs: dict[str, Callable[[], object]], rounds: int, warm_ups: int = 1) -> Seconds:
    """The jobs take turns, so that a drift in the machine's speed touches all of them alike."""
    seconds: Seconds = {name: [] for name in jobs}
    for _ in range(warm_ups + rounds):
        for name, job in jobs.items():
            started = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - started)
        print("Seconds:", *(f"{times[-1]:.2f}" for times in seconds.values()), flush=True)
    return {name: times[warm_ups:] for name, times in seconds.items()}


def print_ratios(seconds: Seconds, reference: str) -> None:
    """Medians over the rounds. Each ratio is taken within its round."""
    print(f"\n| Job | Seconds | Ratio to '{reference}' | Range |\n|---|--:|--:|--:|")
    for name, times in seconds.items():
        ratios = [ours / other for ours, other in zip(times, seconds[reference], strict=True)]
        medians = f"{median(times):.2f} | {median(ratios):.3g}"
        print(f"| {name} | {medians} | {min(ratios):.3g} to {max(ratios):.3g} |", flush=True)


def print_machine() -> None:
    print(
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, "
        f"Spark {pyspark.__version__}"
    )
