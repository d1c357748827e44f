"""The rows of a regression as tables of numbers: a few on the driver, and all in the workers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from prevspark.arrays import Batches, Floats
from prevspark.engine.frames import thinned
from prevspark.engine.workers import collect_batches, map_batches
from prevspark.exceptions import PrevsparkError
from prevspark.io.memory import as_frame
from prevspark.stats.regression.predictor import Predictor

PILOT_ROWS = 50_000
_BATCHES_AT_ONCE = 4  # pandas takes as long for each table as NumPy for 10,000 rows
Features = Callable[[pa.Array], Floats]  # of what the judges or the model read
Tables = Iterator[pd.DataFrame]
Summand = Callable[[pd.DataFrame], Floats]


def collected(rows: DataFrame, features: Features) -> pd.DataFrame:
    table = collect_batches(rows, partial(map, partial(_scored, features)))
    if table is None:
        raise PrevsparkError("No row has a weight above 0. Check the input and its columns.")
    return table.to_pandas()


def pilot_of(rows: DataFrame, features: Features) -> tuple[pd.DataFrame, int]:
    """A bounded sample, in which each row stands for `count`, and the number of all rows."""
    size, weight = rows.agg(F.count("*"), F.sum("weight")).collect()[0]
    # Half is drawn by weight, so that it shows the total weight as well as the number of rows.
    chance: Any = F.least(F.lit(1.0), PILOT_ROWS / 2 * (1 / size + F.col("weight") / (weight or 1)))
    drawn = rows.where("weight > 0").withColumn(
        "count", 1 / chance if size > PILOT_ROWS else F.lit(1)
    )
    return collected(thinned(drawn, chance) if size > PILOT_ROWS else drawn, features), size


@dataclass
class AllRows:
    """The `Population` of a regression, whose sums are taken on the executors."""

    rows: DataFrame
    features: Features
    predictor: Predictor
    used: int | None = None  # known after the first total

    def total(self, function: Summand) -> Floats:
        packed, tables = self._packed("undrawn", "cluster")

        def added(batches: Batches) -> Batches:
            used, total = 0, np.zeros(1)
            for rows in tables(batches):
                used, total = used + len(rows), total + function(rows)
            if used:
                yield pa.RecordBatch.from_pydict({"used": [used], "total": [total.tolist()]})

        if (parts := collect_batches(packed, added)) is None:
            raise PrevsparkError("The input changed while it was being read. Run again.")
        self.used = sum(parts["used"].to_pylist())
        return np.sum(parts["total"].to_pylist(), axis=0)

    def squares_by_cluster(self, function: Summand, more: pd.DataFrame) -> tuple[Floats, int]:
        packed, tables = self._packed("undrawn")
        names = [f"term{at}" for at in more.columns]

        def added(batches: Batches) -> Batches:
            for rows in tables(batches):
                sums = (
                    pd.DataFrame(function(rows).T, rows["cluster"], names).groupby("cluster").sum()
                )
                yield pa.RecordBatch.from_pandas(sums.reset_index(), preserve_index=False)

        own = as_frame(more.set_axis(names, axis=1).reset_index(), self.rows)
        schema = ", ".join(["cluster bigint", *(f"{name} double" for name in names)])
        parts = map_batches(packed, added, schema).unionByName(own)
        sums = parts.groupBy("cluster").agg(*(F.sum(name).alias(name) for name in names))
        [(count, *squares)] = sums.agg(F.count("*"), *(F.sum(F.col(n) ** 2) for n in names)).take(1)
        return np.array(squares), count

    def _packed(self, *unused: str) -> tuple[DataFrame, Callable[[Batches], Tables]]:
        """With the numbers in one list, as Spark measures each column anew for every row."""
        names = [name for name, kind in self.rows.dtypes if kind == "double" and name != "document"]
        rows = self.rows.withColumn("numbers", F.array(*names)).drop(*names, *unused)
        return rows, partial(_usable, self.features, self.predictor, names)


def _scored(features: Features, batch: pa.RecordBatch) -> pa.RecordBatch:
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    scores = features(columns.pop("document")).T
    return pa.RecordBatch.from_pydict(columns | {f"score{at}": s for at, s in enumerate(scores)})


def _usable(features: Features, predictor: Predictor, names: list[str], batches: Batches) -> Tables:
    scored = (_scored(features, batch) for batch in batches if len(batch))
    while some := list(islice(scored, _BATCHES_AT_ONCE)):
        table = pa.Table.from_batches(some)
        lists = (own.flatten().to_numpy(zero_copy_only=False) for own in table["numbers"].chunks)
        numbers = np.hstack([own.reshape(-1, len(names)).T.copy() for own in lists])
        others = table.drop_columns("numbers").to_pandas(use_threads=False)
        cells = pd.concat([pd.DataFrame(numbers.T, columns=names), others], axis=1)
        if len(rows := predictor.usable(cells)):
            yield rows
