"""The rows or clusters with the lowest random numbers, where equal rows each get their own.

Counting the copies of a row takes a shuffle of every row's hash. The hashes travel in large
blocks, which is several times as fast as Spark's own grouping of them one by one.
"""

from collections.abc import Iterable
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from prevspark.arrays import Batches, Hashes, offsets_of, packed
from prevspark.engine.interface import engine_of
from prevspark.engine.workers import collect_batches, map_batches
from prevspark.exceptions import PrevsparkError

_ROWS_AT_ONCE = 1_000_000
_MOST_BROADCAST = 1_000_000  # groups
_UNIT = np.dtype([("hash", "<i8"), ("rows", "<i8"), ("size", "<f8")])
_BLOCKS = "bucket bigint, units binary"
_RANKED = "hash bigint, copy bigint, rows bigint, uniform double, size double"
_PRIMES = np.frombuffer(  # of xxHash
    bytes.fromhex(
        "9E3779B185EBCA87 C2B2AE3D27D4EB4F 165667B19E3779F9 85EBCA77C2B2AE63 27D4EB2F165667C5"
    ),
    ">u8",
)
Units = NDArray[np.void]  # of `_UNIT`


def drawable_rows(rows: DataFrame) -> tuple[DataFrame, int, int]:
    """Each drawable row's `hash`, and its part of its group's weight as `size`.

    Also the number of those rows, and that of the others, which have no weight above 0.
    """
    weight = F.when(F.col("weight") > 0, F.col("weight"))
    sums = _rounded(F.sum(weight)).alias("total"), F.count(weight).alias("drawable")
    totals = engine_of(rows).computed_now(rows.groupBy("group").agg(*sums, F.count("*").alias("n")))
    overall = F.count("*"), F.sum("drawable"), F.sum("n"), F.max("total")
    groups, drawable, count, total = totals.agg(*overall).collect()[0]
    sized, totals = rows.where("weight > 0"), totals.select("group", "total")
    if groups == 1:
        sized = sized.withColumn("total", F.lit(total).cast("double"))
    else:
        totals = F.broadcast(totals) if groups <= _MOST_BROADCAST else totals
        sized = sized.select("hash", "group", "weight").join(totals, "group")
    sized = sized.select("hash", (F.col("weight") / F.col("total")).alias("size"))
    return sized, drawable or 0, (count or 0) - (drawable or 0)


def _rounded(sums: Column) -> Column:
    """So that the order of a sum cannot change which rows are drawn."""
    return F.when(sums.isNotNull(), F.format_string("%.6e", sums)).cast("double")


def lowest_ranked(
    sized: DataFrame, count: int, most: int, seed: int, by_cluster: bool
) -> pd.DataFrame:
    """Up to `most` of the `count` rows, or of their clusters, by rising `uniform` over `size`.

    They also have `hash`, their number of `rows`, and `copy`, which counts equal rows from 0.
    """
    buckets = count // _ROWS_AT_ONCE + 1
    blocks = map_batches(sized, partial(blocks_of, buckets, by_cluster), _BLOCKS)

    def lowest(bucket: pd.DataFrame) -> pd.DataFrame:
        return lowest_of(bucket["units"], most, seed, by_cluster)

    ranked = blocks.groupBy("bucket").applyInPandas(lowest, _RANKED)
    found = collect_batches(ranked.orderBy(F.col("uniform") / F.col("size")).limit(most))
    if found is None:
        raise PrevsparkError("The input changed while it was being read. Run again.")
    pool = found.to_pandas()
    return pool.iloc[np.argsort(pool["uniform"] / pool["size"])].reset_index(drop=True)


def blocks_of(buckets: int, by_cluster: bool, batches: Batches) -> Batches:
    """Each bucket has one range of the hashes."""
    starts = np.array([2**64 * at // buckets - 2**63 for at in range(buckets)], np.int64)
    waiting: list[pa.RecordBatch] = []
    for batch in chain(batches, [None]):
        waiting += [batch] if batch else []
        if waiting and (batch is None or sum(map(len, waiting)) >= _ROWS_AT_ONCE):
            rows, waiting = pa.Table.from_batches(waiting), []
            units = np.ones(len(rows), _UNIT)
            units["hash"], units["size"] = rows["hash"].to_numpy(), rows["size"].to_numpy()
            units = _merged(units, by_cluster)
            edges = np.append(np.searchsorted(units["hash"], starts), len(units))
            blocks = {"bucket": np.arange(buckets), "units": packed(units, edges)}
            yield pa.RecordBatch.from_pydict(blocks).filter(pa.array(np.diff(edges) > 0))


def _merged(units: Units, by_cluster: bool) -> Units:
    """One for each hash, in their order. A cluster's size is its rows' sum."""
    units = units.take(np.argsort(units["hash"]))
    firsts = np.flatnonzero(np.append(True, units["hash"][1:] != units["hash"][:-1]))
    if len(firsts) == len(units):
        return units
    merged = units.take(firsts)
    merged["rows"] = np.add.reduceat(units["rows"], firsts)
    merged["size"] = (np.add if by_cluster else np.maximum).reduceat(units["size"], firsts)
    return merged


def lowest_of(blocks: Iterable[bytes], most: int, seed: int, by_cluster: bool) -> pd.DataFrame:
    """The columns of `_RANKED`, in no order. One row may have billions of copies."""
    units = _merged(np.frombuffer(b"".join(blocks), _UNIT), by_cluster)
    sizes, copies, rows = np.maximum(units["size"], 1e-100), units["rows"], np.ones(len(units), int)
    if by_cluster:  # rounded, so that the order of the sums changes nothing
        fractions, powers = np.frexp(sizes)
        sizes = np.ldexp(fractions.astype(np.float32).astype(float), powers)
        copies, rows = rows, copies
    offsets, lowest = offsets_of(copies), pd.DataFrame()
    for first in range(0, offsets[-1], _ROWS_AT_ONCE):
        places = np.arange(first, min(first + _ROWS_AT_ONCE, offsets[-1]))
        unit = np.searchsorted(offsets, places, "right") - 1
        hashes, copy = units["hash"][unit], places - offsets[unit]
        third = copy.astype(np.int32) if by_cluster else copy  # so that a seed keeps its clusters
        uniform = (
            (xxhash64(np.array([seed], np.int64), hashes, third) >> np.uint64(12)) + 0.5
        ) / 2.0**52
        own = {"hash": hashes, "copy": copy, "rows": rows[unit], "uniform": uniform}
        more = pd.DataFrame(own | {"size": sizes[unit]})
        lowest = pd.concat([lowest, more]) if first else more
        ranks = (lowest["uniform"] / lowest["size"]).to_numpy()
        lowest = lowest.take(np.argpartition(ranks, min(most, len(ranks)) - 1)[:most])
    return lowest


def xxhash64(*columns: NDArray[np.integer]) -> Hashes:
    """Spark's function of that name, for columns of 32-bit and 64-bit integers."""
    first, second, third, fourth, fifth = _PRIMES

    def rotated(words: Hashes, bits: int) -> Hashes:
        return words << np.uint64(bits) | words >> np.uint64(64 - bits)

    state = np.array([42], np.uint64)
    for values in columns:
        words = values.view(f"u{values.itemsize}").astype(np.uint64)
        state = state + fifth + np.uint64(values.itemsize)
        if values.itemsize == 4:
            state = rotated(state ^ words * first, 23) * second + third
        else:
            state = rotated(state ^ rotated(words * second, 31) * first, 27) * first + fourth
        for bits, prime in ((33, second), (29, third), (32, np.uint64(1))):
            state = (state ^ state >> np.uint64(bits)) * prime
    return state
