"""The main job beside other ways to do it, and beside merely reading the text.

    python -m benchmarks.speed.throughput CORPUS.parquet [--part ceiling|methods|plain|default|csv]

The corpus has the columns text, label and group. Every job starts from the same Parquet files
and computes all its output; only the one that says so also commits it to Delta.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.ml.feature import CountVectorizer as SparkVectorizer
from pyspark.ml.feature import RegexTokenizer
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union

import prevspark
from benchmarks.speed.harness import print_machine, print_ratios, run_through, time_rounds
from benchmarks.speed.reviews import write_reviews
from prevspark.classifiers.kernel.additive import NGRAMS

TOKENS = r"\w+|[^\w\s]"
CHEAP_METHODS = ["hierarchical", "implicit", "cc", "acc", "pcc", "pacc", "pb-pcc"]
PARTS = ["ceiling", "methods", "plain", "default", "csv"]
Jobs = dict[str, Callable[[], object]]
JobsOn = Callable[[DataFrame], Jobs]


def do_nothing(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield batch.select(["group"])


def plain_job(reviews: DataFrame, pipeline: Any, prior: float) -> DataFrame:
    """What one would write first: scikit-learn in a pandas UDF, and the grid for each group."""
    shipped = reviews.sparkSession.sparkContext.broadcast(pipeline)

    def predict(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
        for texts in batches:
            yield pd.Series(shipped.value.predict_proba(texts)[:, 1])

    def posterior(rows: pd.DataFrame) -> pd.DataFrame:
        theta, p = np.arange(1, 1000) / 1000, rows["p"].to_numpy()[:, None]
        log_mass = np.log(theta * p / prior + (1 - theta) * (1 - p) / (1 - prior)).sum(axis=0)
        mass = np.exp(log_mass - log_mass.max())
        order = np.argsort(-mass)
        inside = theta[order[: np.searchsorted(np.cumsum(mass[order]), 0.9 * mass.sum()) + 1]]
        return pd.DataFrame([[rows["group"][0], inside[0], inside.min(), inside.max()]])

    scored = reviews.select("group", F.pandas_udf(predict, "double")("text").alias("p"))
    return scored.groupBy("group").applyInPandas(posterior, "g long, e double, l double, u double")


def our_job(reviews: DataFrame, model: prevspark.Model, method: Any) -> Callable[[], None]:
    return lambda: run_through(prevspark.estimate(reviews, model, group="group", method=method))


def compare(jobs: JobsOn, few: DataFrame, reviews: DataFrame, rounds: int) -> None:
    """Against the first job. The JVM is slow to compile its planner, so small queries warm it."""
    time_rounds(jobs(few), rounds=10, warm_ups=0)
    # One round is for slow jobs, so only the first job warms the files and the workers.
    if rounds == 1:
        next(iter(jobs(reviews).values()))()
    seconds = time_rounds(jobs(reviews), rounds, warm_ups=int(rounds > 1))
    print_ratios(seconds, next(iter(seconds)))


def ceiling(model: prevspark.Model) -> JobsOn:
    return lambda rows: {
        "Arrow UDF that does nothing": lambda: run_through(
            rows.mapInArrow(do_nothing, "group long")
        ),
        "implicit": our_job(rows, model, "implicit"),
        "Scan the text in the JVM": lambda: run_through(rows),
    }


def methods(model: prevspark.Model, scratch: Path) -> JobsOn:
    def to_delta(rows: DataFrame) -> None:
        results = prevspark.estimate(rows, model, group="group", method="implicit")
        prevspark.write_table(results, scratch / "shares")

    return lambda rows: {
        "implicit": our_job(rows, model, "implicit"),
        "The six methods before hierarchical": our_job(rows, model, CHEAP_METHODS[1:]),
        "All seven methods but readme": our_job(rows, model, CHEAP_METHODS),
        "implicit, with the Delta commit": lambda: to_delta(rows),
    }


def plain(model: prevspark.Model, labelled: pd.DataFrame) -> JobsOn:
    positive = labelled["label"] == "positive"
    pipeline = make_pipeline(
        CountVectorizer(token_pattern=TOKENS, min_df=5),
        LogisticRegression(l1_ratio=1, solver="liblinear", C=model._parts.setting),
    ).fit(labelled["text"], positive)
    tokeniser = RegexTokenizer(inputCol="text", outputCol="words", pattern=TOKENS, gaps=False)
    training = tokeniser.transform(prevspark.get_session().createDataFrame(labelled[["text"]]))
    vectoriser = SparkVectorizer(inputCol="words", outputCol="counts", minDF=5).fit(training)

    def jobs(rows: DataFrame) -> Jobs:
        return {
            "implicit": our_job(rows, model, "implicit"),
            "Spark ML tokeniser and vectoriser alone": lambda: run_through(
                vectoriser.transform(tokeniser.transform(rows)).select("counts")
            ),
            "pandas UDF, then applyInPandas": lambda: run_through(
                plain_job(rows, pipeline, positive.mean())
            ),
        }

    return jobs


def default(model: prevspark.Model, labelled: pd.DataFrame) -> JobsOn:
    (words, shortest, longest), positive = NGRAMS, labelled["label"] == "positive"
    alike = {"sublinear_tf": True, "min_df": 3}
    vectorisers = make_union(
        TfidfVectorizer(token_pattern=TOKENS, ngram_range=(1, words), **alike),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(shortest, longest), **alike),
    )
    pipeline = make_pipeline(vectorisers, LogisticRegression(C=model._parts.setting))
    pipeline.fit(labelled["text"], positive)

    def jobs(rows: DataFrame) -> Jobs:
        return {
            "default classifier, hierarchical": our_job(rows, model, "hierarchical"),
            "TF-IDF of the same n-grams in a pandas UDF": lambda: run_through(
                plain_job(rows, pipeline, positive.mean())
            ),
        }

    return jobs


def csv(model: prevspark.Model, scratch: Path) -> JobsOn:
    def jobs(rows: DataFrame) -> Jobs:
        folder, spark = str(scratch / "csv"), rows.sparkSession
        rows.write.csv(folder, mode="overwrite", header=True, escape='"')

        def from_csv() -> None:
            read = prevspark.read_source(spark, folder, columns=["group", "text"])
            our_job(read, model, "implicit")()

        return {"From Parquet": our_job(rows, model, "implicit"), "From CSV": from_csv}

    return jobs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--part", choices=PARTS, default="ceiling")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    spark, corpus = prevspark.get_session(), pd.read_parquet(arguments.corpus)
    labelled = corpus.sample(2000, random_state=0)[["text", "label"]]
    print_machine()
    print(f"{arguments.rows:,} reviews of {corpus['text'].str.len().mean():,.0f} characters")

    classifier, started = "default" if arguments.part == "default" else "lr-l1", time.perf_counter()
    model = prevspark.fit(
        spark.createDataFrame(labelled),
        text="text",
        label="label",
        positive="positive",
        classifier=classifier,
    )
    print(f"fit {classifier}, as the session's first job: {time.perf_counter() - started:.1f} s")
    with tempfile.TemporaryDirectory() as scratch:
        reviews = spark.read.parquet(write_reviews(corpus, Path(scratch, "in"), arguments.rows))
        if arguments.part == "ceiling":
            jobs = ceiling(model)
        elif arguments.part in ("methods", "csv"):
            jobs = {"methods": methods, "csv": csv}[arguments.part](model, Path(scratch))
        else:
            jobs = {"plain": plain, "default": default}[arguments.part](model, labelled)
        few = spark.read.parquet(write_reviews(corpus, Path(scratch, "few"), 1000, groups=1))
        compare(jobs, few, reviews, arguments.rounds)


if __name__ == "__main__":
    main()
