"""Bounded queries on the pattern counts, whose results the driver checks before any fit."""

import json
from collections.abc import Mapping

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from prevspark.exceptions import PrevsparkError, argument
from prevspark.spark.agreement.patterns import VoteInput
from prevspark.tables.votes.checks import MOST_SOURCE_LABELS, Sizes, checked_label_counts
from prevspark.tables.votes.encoding import LOPSIDED, PATTERN
from prevspark.tables.votes.spellings import LabelCounts


def by_domain(counts: DataFrame, given: VoteInput) -> DataFrame:
    """The counts with the groups added up."""
    if not given.group:
        return counts
    marks = [name for name in ("faulty", LOPSIDED) if name in counts.columns]
    rows = counts.groupBy(*given.domain_keys, *PATTERN, *marks)
    return rows.agg(F.sum("count").alias("count"))


def votes_in_pattern() -> Column:
    return F.size(F.filter("votes", lambda vote: vote.isNotNull())).cast("bigint")


def measure_sizes(counts: DataFrame, given: VoteInput) -> Sizes:
    votes = votes_in_pattern()
    domains = counts.groupBy(*given.domain_keys).agg(
        F.sum(votes).alias("votes"),
        F.sum(votes * (votes - 1) / 2).cast("bigint").alias("pairs"),
        F.max("faulty").alias("faulty"),
    )
    totals = F.count("votes"), F.sum("votes"), F.max("votes"), F.max("pairs"), F.max("faulty")
    sizes = Sizes(*domains.agg(*totals).collect()[0])
    if not sizes.domains:
        where = argument("input", "the DataFrame")
        raise PrevsparkError(f"The input has no rows. Check {where}, and any filter or period.")
    return sizes


def label_counts(counts: DataFrame, given: VoteInput) -> tuple[dict[str, LabelCounts], LabelCounts]:
    """How often each label occurs for each source, and in the gold column."""
    sources = F.array(*map(F.lit, given.classifiers)) if given.classifiers else F.col("sources")
    # The gold label is counted in the same pass, as the vote of a source whose name is null.
    labels = counts.select(
        F.concat(sources, F.array(F.lit(None).cast("string"))).alias("source"),
        F.concat("votes", F.array("gold")).alias("text"),
        "count",
    ).select(F.explode(F.arrays_zip("source", "text")).alias("labels"), "count")
    rows = labels.groupBy("labels.source", "labels.text").sum("count")
    found = rows.limit(MOST_SOURCE_LABELS + 1).collect()
    return checked_label_counts([tuple(row) for row in found], given.classifiers)


def meetings(counts: DataFrame, classes: Mapping[str, str]) -> dict[tuple[str, str], int]:
    """How many items have both of two classes among their labels, or one of them twice."""
    class_of = F.from_json(F.lit(json.dumps(dict(classes))), "map<string,string>")
    labels = F.concat("votes", F.array("gold"))
    said = F.array_compact(F.transform(labels, lambda text: F.try_element_at(class_of, text)))
    rows = counts.select(said.alias("said"), "count")
    for side in ("first", "second"):
        rows = rows.withColumn(side, F.explode(F.array_distinct("said")))
    twice = F.size(F.filter("said", lambda each: each == F.col("first"))) > 1
    rows = rows.where((F.col("first") != F.col("second")) | twice)
    return {row[:2]: row[2] for row in rows.groupBy("first", "second").sum("count").collect()}


def inclusion_counts(counts: DataFrame) -> list[tuple[str, float, int]]:
    """For each gold label, how many items have a valid inclusion probability and each other one.

    A valid one is given as 1.
    """
    chance = F.col("inclusion")
    kind = F.when((chance > 0) & (chance <= 1), 1.0).otherwise(chance).alias("kind")
    rows = counts.where("gold != ''").groupBy("gold", kind).sum("count")
    return [tuple(row) for row in rows.take(MOST_SOURCE_LABELS)]
