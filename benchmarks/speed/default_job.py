"""The default classifier and `hierarchical` on both engines, beside merely reading the text.

    python -m benchmarks.speed.default_job CORPUS.parquet

The corpus has the columns text, label and group. A process can have one engine, so the local one
waits for its turns in a second process.
"""

import argparse
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import pandas as pd

import prevspark
from benchmarks.speed.harness import print_machine, print_ratios, run_through, time_rounds
from benchmarks.speed.reviews import write_reviews
from benchmarks.speed.throughput import do_nothing

load_model = cache(prevspark.load_model)


def estimate(engine: str, reviews: str, model: Path) -> None:
    rows = prevspark.get_session(engine=engine).read.parquet(reviews)
    run_through(prevspark.estimate(rows, load_model(model), group="group"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    spark, corpus = prevspark.get_session(engine="spark"), pd.read_parquet(arguments.corpus)
    labelled = spark.createDataFrame(corpus.sample(2000, random_state=0)[["text", "label"]])
    print_machine()
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other,
    ):
        model = Path(scratch, "model")
        prevspark.save_model(
            prevspark.fit(labelled, text="text", label="label", positive="positive"), model
        )
        few = write_reviews(corpus, Path(scratch, "few"), 1000, groups=1)
        reviews = write_reviews(corpus, Path(scratch, "in"), arguments.rows)
        for _ in range(10):  # the JVM is slow to compile its planner
            estimate("spark", few, model)
        jobs = {
            "Spark's Arrow UDF that does nothing": lambda: run_through(
                spark.read.parquet(reviews).mapInArrow(do_nothing, "group long")
            ),
            "The default job on Spark": partial(estimate, "spark", reviews, model),
            "On the local engine": lambda: other.submit(estimate, "local", reviews, model).result(),
        }
        print_ratios(time_rounds(jobs, arguments.rounds, warm_ups=2), next(iter(jobs)))


if __name__ == "__main__":
    main()
