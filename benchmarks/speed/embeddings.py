"""Scoring an embedding column, and running an encoder, each beside the least that it could cost.

    python -m benchmarks.speed.embeddings column
    python -m benchmarks.speed.embeddings encoder CORPUS.parquet

The corpus has the columns text, label and group. The second part needs the extra `encoder`.
"""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import prevspark
from benchmarks.speed.harness import print_machine, print_ratios, run_through, time_rounds
from benchmarks.speed.throughput import do_nothing

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ROWS_PER_FILE = 125_000


def simulated(rows: int, dimensions: int, seed: int) -> pa.Table:
    random = np.random.default_rng(seed)
    labels = random.integers(0, 2, rows)
    vectors = random.standard_normal((rows, dimensions), np.float32)
    vectors[:, 0] += 2 * labels
    lists = pa.ListArray.from_arrays(
        np.arange(rows + 1, dtype=np.int32) * dimensions, vectors.ravel()
    )
    return pa.table({"group": random.integers(0, 2000, rows), "label": labels, "vector": lists})


def column(options: argparse.Namespace, folder: Path) -> None:
    spark = prevspark.get_session()
    labelled = simulated(2000, options.dimensions, 0)
    model = prevspark.fit(labelled, embedding="vector", label="label", positive=1)
    for first in range(0, options.rows or 1_000_000, ROWS_PER_FILE):
        rows = simulated(ROWS_PER_FILE, options.dimensions, 1 + first).drop_columns("label")
        pq.write_table(
            rows, folder / f"{first}.parquet", use_dictionary=False, row_group_size=25_000
        )
    read = partial(spark.read.parquet, str(folder))
    jobs = {
        "An Arrow UDF that does nothing": lambda: read().mapInArrow(do_nothing, "group long"),
        "score": lambda: prevspark.score(read(), model, keep="group"),
        "estimate": lambda: prevspark.estimate(read(), model, group="group"),
    }
    timed = {name: lambda job=job: run_through(job()) for name, job in jobs.items()}
    print_ratios(time_rounds(timed, options.rounds), next(iter(jobs)))


def encoder(options: argparse.Namespace, folder: Path) -> None:
    import torch
    from sentence_transformers import SentenceTransformer

    spark, corpus = prevspark.get_session(), pd.read_parquet(options.corpus)
    corpus = corpus.drop_duplicates("text").sample(frac=1, random_state=0)  # copies cost us nothing
    model = prevspark.fit(corpus[-300:], text="text", label="label", encoder=ENCODER)
    rows = corpus[: options.rows or 4000][["group", "text"]]
    rows.to_parquet(folder / "rows.parquet", index=False)
    torch.set_num_threads(os.cpu_count())
    plain = SentenceTransformer(ENCODER)
    jobs = {
        "sentence-transformers on all cores": partial(plain.encode, rows["text"].tolist()),
        "estimate": lambda: run_through(
            prevspark.estimate(spark.read.parquet(str(folder)), model, group="group")
        ),
    }
    print_ratios(time_rounds(jobs, options.rounds), next(iter(jobs)))


def main() -> None:
    parts = {"column": column, "encoder": encoder}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("corpus", nargs="?")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--dimensions", type=int, default=384)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        parts[options.part](options, Path(folder))


if __name__ == "__main__":
    main()
