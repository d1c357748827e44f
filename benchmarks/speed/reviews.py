"""Large Parquet inputs for the benchmarks."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

ROWS_PER_FILE = 125_000


def write_reviews(corpus: pd.DataFrame, folder: Path, rows: int, groups: int = 2000) -> str:
    """Real reviews drawn with replacement, in random order, so every file holds every group."""
    random, texts = np.random.default_rng(0), pa.array(corpus["text"], pa.large_string())
    hotel, hotels = pd.factorize(corpus["group"])
    folder.mkdir(parents=True)
    for first in range(0, rows, ROWS_PER_FILE):
        drawn = random.integers(0, len(corpus), min(ROWS_PER_FILE, rows - first))
        copy = random.integers(0, max(1, groups // len(hotels)), len(drawn))
        table = pa.table({"group": hotel[drawn] + copy * len(hotels), "text": texts.take(drawn)})
        # A dictionary would store each repeated review once, which real data does not allow.
        pq.write_table(
            table, folder / f"{first}.parquet", use_dictionary=False, row_group_size=25_000
        )
    return str(folder)


def simulated_scores(spark: SparkSession, rows: int, groups: int) -> DataFrame:
    """Columns `group`, `label` and `score`: calibrated at a prior of 0.5, with an AUC of 0.92."""
    group = F.col("id") % groups
    share = 0.1 + 0.8 * F.pmod(F.xxhash64(group), F.lit(1000)) / 1000
    labelled = spark.range(rows, numPartitions=8).select(
        group.alias("group"), (F.rand(1) < share).alias("label")
    )
    log_odds = F.when(F.col("label"), 2).otherwise(-2) + 2 * F.randn(2)
    return labelled.withColumn("score", 1 / (1 + F.exp(-log_odds)))
