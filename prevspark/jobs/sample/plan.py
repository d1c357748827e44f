"""The plan of `sample`. A row's random number is a hash of its values, so partitions do not matter.

Only a pool of rows is scored: those whose random number over their size is lowest. It is itself a
sample in proportion to size, so it shows how the scores are spread, and it holds every row that
the final sample could take.
"""

from functools import partial

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType

from prevspark.arrays import Bools, Floats
from prevspark.audit.batches import scored_batches, scores_in
from prevspark.classifiers.judges import JudgesScorer
from prevspark.engine.frames import column, from_numbers, row_hash
from prevspark.engine.workers import collect_batches
from prevspark.exceptions import PrevsparkError, argument, listing
from prevspark.readings.columns import is_filled, resolve
from prevspark.readings.names import spellings
from prevspark.scoring.documents import Grouping, Scoring, scoring_of
from prevspark.scoring.models import BoundModel

PLACE = "prevspark_place"  # the column that orders the drawn rows
# An item's votes only guide the draw, and so many show well enough how far the sources disagree.
_MOST_VOTES = 50
_MOST_JUDGES = 3


def with_hashes(
    rows: DataFrame, contents: list[str], grouping: Grouping, cluster: str | None
) -> DataFrame:
    """Adds `hash`, of the columns `contents`; `group`, a hash of the keys; and a valid `weight`.

    With `cluster`, `hash` is that of the row's cluster, unless the row has none.
    """
    hashes = {"hash": row_hash(rows, contents), "group": row_hash(rows, list(grouping.keys))}
    if cluster:
        has_one = F.col(cluster).cast("string") != ""
        hashes["hash"] = F.when(has_one, F.col("cluster")).otherwise(hashes["hash"])
    return rows.withColumns(hashes | {"weight": grouping.weights(rows)})


def by_verdict(rows: DataFrame, bound: BoundModel) -> DataFrame:
    """With each `group` divided by what the scores say, so that each verdict gets as many labels.

    Precision rests on the flagged rows alone, however few they are.
    """
    scorer = bound.parts.scorer
    if bound.parts.classes.are_tags:
        raise PrevsparkError(f"Error rates are planned for one tag. Give its {argument('score')}.")
    if scorer.reads not in ("probabilities", "judges"):
        raise PrevsparkError(
            f"To plan for error rates, give the classifiers' columns as {argument('score')}. The "
            "command `score` writes a model's."
        )
    given = scoring_of(rows, bound.parts, bound.names).document
    if isinstance(scorer, JudgesScorer):
        # Among many judges, the first few stand for all.
        each = list(zip(bound.names, scorer.numeric, strict=True))[:_MOST_JUDGES]
        verdicts = [
            F.round(given[name]) if is_number else F.lower(F.trim(given[name]))
            for name, is_number in each
        ]
    elif len(bound.parts.classes.names) > 2 or isinstance(
        rows.select(given).schema[0].dataType, ArrayType
    ):
        verdicts = [F.array_position(given, F.array_max(given))]
    else:
        verdicts = [given >= 0.5]
    texts = (F.coalesce(own.cast("string"), F.lit("")) for own in verdicts)
    return rows.withColumn("group", F.xxhash64("group", *texts))


def with_hash_among(rows: DataFrame, hashes: pd.Series) -> DataFrame:
    wanted = from_numbers(rows.sparkSession, {"hash": hashes.unique()})
    return rows.join(F.broadcast(wanted), "hash", "semi")


def one_of_each(rows: DataFrame) -> DataFrame:
    """Not by dropDuplicates, which refuses a map column."""
    first = F.row_number().over(Window.partitionBy("hash").orderBy("hash")) == 1
    return rows.withColumn("is_first", first).where("is_first").drop("is_first")


def scores_by_hash(
    rows: DataFrame, hashes: pd.Series, scoring: Scoring, width: int
) -> tuple[Floats, Bools]:
    """For each hash, the scores of its one row in `rows`, and its `undrawn`."""
    documents = rows.select("hash", "undrawn", scoring.document.alias("document"))
    scored = collect_batches(
        scoring.spread(documents, hashes.nunique()),
        partial(scored_batches, scores_of=scoring.scores),
    )
    if scored is None or (at := pd.Index(scored["hash"].to_numpy()).get_indexer(hashes)).min() < 0:
        raise PrevsparkError("The input changed while it was being read. Run again.")
    return scores_in(scored, width)[at], np.array(scored["undrawn"], dtype=bool)[at]


def chosen_rows(rows: DataFrame, chosen: pd.DataFrame) -> DataFrame:
    """For each of `chosen`, the row or cluster with its `hash`, and its `inclusion` and `place`."""
    numbers = {name: chosen[name].to_numpy() for name in ("hash", "inclusion", "place")}
    return rows.join(F.broadcast(from_numbers(rows.sparkSession, numbers)), "hash", "inner")


def with_a_row_per_item(
    votes: DataFrame, item: str, vote: str, keys: list[str], kept: list[str]
) -> tuple[DataFrame, list[str]]:
    """The item, `keys`, `kept` and the item's votes in numbered columns, with their names."""
    spelt = resolve(votes, [item, vote, *keys, *kept])
    names = list(dict.fromkeys(spelt[name] for name in (item, *keys, *kept)))
    said = F.when(is_filled(column(spelt[vote])), column(spelt[vote]))
    # In an order that is arbitrary but fixed, so that the first are a fair part of many.
    cast = F.collect_list(
        F.when(said.isNotNull(), F.struct(row_hash(votes, votes.columns), said.alias("vote")))
    )
    items = votes.groupBy(*map(column, names)).agg(
        F.transform(F.sort_array(cast), lambda one: one["vote"]).alias("prevspark_votes")
    )
    identity = dict.fromkeys(spelt[name] for name in (item, *keys))
    by_item = items.groupBy(*map(column, identity)).agg(
        F.count("*").alias("prevspark_rows"),
        F.max(F.size("prevspark_votes")).alias("prevspark_most"),
    )
    rows, most = by_item.agg(F.max("prevspark_rows"), F.max("prevspark_most")).collect()[0]
    if not most:
        raise PrevsparkError(f"No row has a vote in {vote!r}. Check the input and its columns.")
    if rows > 1:
        raise PrevsparkError(
            f"The rows of one item differ in {listing(kept)}. Name with {argument('keep')} only "
            "what describes the item, such as its text."
        )
    slots = [f"{spelt[vote]}_{place + 1}" for place in range(min(most, _MOST_VOTES))]
    if clash := [slot for slot in slots if spellings(slot, names)]:
        raise PrevsparkError(f"The sample needs the name {clash[0]!r}. Rename that column.")
    by_slot = (F.get("prevspark_votes", place).alias(slot) for place, slot in enumerate(slots))
    return items.select(*map(column, names), *by_slot), slots
