"""The three tables of `trend`, from its stretches."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from prevspark.engine.frames import comparable, from_pandas, key_text
from prevspark.engine.interface import engine_of
from prevspark.exceptions import PrevsparkError, argument, listing
from prevspark.io.display import tables_html
from prevspark.io.metadata import metadata_of, with_user_names
from prevspark.jobs.estimate import columns as prevalence
from prevspark.jobs.estimate.batches import Run
from prevspark.jobs.trend import columns
from prevspark.jobs.trend.alerts import alerts_among
from prevspark.jobs.trend.batches import in_own_units
from prevspark.jobs.trend.columns import ALERT, ALERTS, CHANGE_COLUMNS, MODEL_NUMBER, TIME
from prevspark.jobs.trend.joining import joined
from prevspark.jobs.trend.plan import smoothed, time_at
from prevspark.jobs.trend.stretches import Stretches
from prevspark.labels import MEAN
from prevspark.scoring.documents import Grouping
from prevspark.stats.trend.changes import KINDS
from prevspark.stats.trend.common import FEWEST_GROUPS
from prevspark.stats.trend.panel import of_every_class
from prevspark.stats.trend.rates import ClassTrend

_FEWEST_LABELS = 30  # in each of two models' stretches, for the audit to join them
_FEW_OF_THE_GROUPS = 0.8  # a run with no more than this part of them cannot speak for all
_OF_A_CHANGE = {TIME: "bigint", "class": "string", **CHANGE_COLUMNS}
_OF_A_CHANGE |= {"status": "string", "model": "string"}


@dataclass(frozen=True)
class Trend:
    """What `trend` found.

    Attributes:
        rates: A prevalence table, with a row for each group, time and class.
        alerts: A row for each change.
        contributions: What each group added to the total's change since the time before.
    """

    rates: DataFrame
    alerts: DataFrame
    contributions: DataFrame
    _cached: list[DataFrame] = field(repr=False)

    def _repr_html_(self) -> str:
        return tables_html(self, "rates", "alerts")

    def unpersist(self) -> None:
        """Free the memory that the tables share. They can still be used, but take longer."""
        for rows in self._cached:
            if rows.is_cached:
                rows.unpersist()


def results_of(
    stretches: Stretches,
    names: list[str],
    previous: DataFrame | None,
    false_discovery: float,
    smallest_change: float,
    lineage: dict[str, Any],
) -> Trend:
    """`names` are the user's for the groups and then the time."""
    keys, calendar = list(Grouping.of(names[:-1]).keys), stretches.calendar
    rows, changes, cached, group_count = _rates_and_changes(stretches, keys, smallest_change)
    most = group_count
    if previous is not None:
        if metadata := metadata_of(previous):
            most = max(most, metadata.lineage.get("most_groups", FEWEST_GROUPS if keys else 1))
        previous = _under_our_names(previous, names, [*keys, TIME], rows, stretches.time_type)
    has_all_groups = group_count > _FEW_OF_THE_GROUPS * most
    alerts, bar = alerts_among(
        changes, previous, rows, has_all_groups, keys, calendar, false_discovery
    )
    alerts = engine_of(alerts).cached(alerts)

    if previous is None:  # which spares every row a join
        rates = rows.withColumn(ALERT, F.when(F.col("probability") >= bar, F.col("kind")))
    else:
        rates = _with_alerts(rows, alerts, keys)
    if any(stretch.audited for stretch in stretches.in_order):
        rates = _with_label_counts(rates, stretches, keys)

    def named(table: DataFrame, place: str, measures: list[str], kind: str) -> DataFrame:
        time = time_at(F.col(place), calendar, stretches.time_type)
        time = time if place == TIME else F.coalesce(time, F.col(TIME))
        own = lineage | {"most_groups": most} if kind == ALERTS else lineage
        return with_user_names(table.select(*keys, time.alias(TIME), *measures), names, kind, own)

    effects = list(columns.CONTRIBUTION_COLUMNS)
    return Trend(
        named(rates, TIME, [*prevalence.COLUMNS, ALERT], prevalence.KIND),
        named(alerts, "place", list(columns.ALERT_COLUMNS), ALERTS),
        named(contributions(rows, keys), TIME, effects, columns.CONTRIBUTIONS),
        [*stretches.cached, cached, alerts],
    )


def _with_alerts(rows: DataFrame, alerts: DataFrame, keys: list[str]) -> DataFrame:
    raised = alerts.where(~F.col("is_withdrawn") & (F.col("scope") == columns.OF_GROUP))
    marks = raised.select(
        key_text(keys).alias("key_text"),
        F.col("place").alias(TIME),
        "class",
        F.col("kind").alias(ALERT),
    )
    rows = rows.withColumn("key_text", key_text(keys))
    return rows.join(marks, ["key_text", TIME, "class"], "left")


def _with_label_counts(rows: DataFrame, stretches: Stretches, keys: list[str]) -> DataFrame:
    """Null where the audit does not say whose they are, as for the groups of an earlier model."""
    counts: Counter[tuple[Any, ...]] = Counter()
    unknown, by_tag = [], len(stretches.in_order[0].runs) > 1
    for number, stretch in enumerate(stretches.in_order):
        for tag, timed in stretch.audited.items():
            run, groups = stretch.runs[tag], [()] * len(timed.time)
            if timed.is_scored and run.context.audit:
                names: list[Any] = list(run.labelled_groups.groups.numbers)
                groups = [names[at] for at in run.context.audit.groups]
            elif keys:
                unknown.append(number)
                continue
            cells = zip(groups, timed.time.tolist(), strict=True)
            counts.update((*group, time, number, tag) for group, time in cells)
    types = dict.fromkeys(keys, "string") | {TIME: "bigint", MODEL_NUMBER: "int", "class": "string"}
    table = pd.DataFrame([(*cell, n) for cell, n in counts.items()], columns=[*types, "labels"])
    labels = from_pandas(rows.sparkSession, table, types | {"labels": "bigint"})
    on = ["key_text"] * bool(keys) + [TIME, MODEL_NUMBER] + ["class"] * by_tag
    labels = labels.withColumn("key_text", key_text(keys)).select(*on, "labels")
    rows = rows.withColumn("key_text", key_text(keys)).join(F.broadcast(labels), on, "left")
    is_known = ~F.col(MODEL_NUMBER).isin([-1, *unknown])
    return rows.withColumn("n_audit_labels", F.when(is_known, F.coalesce("labels", F.lit(0))))


def _rates_and_changes(
    stretches: Stretches, keys: list[str], least: float
) -> tuple[DataFrame, DataFrame, DataFrame, int]:
    """Also the frame that is cached for them, and the most groups that any time has."""
    each = [smoothed(stretch, keys, stretches.calendar, least) for stretch in stretches.in_order]
    parts = [own[0].withColumn(MODEL_NUMBER, F.lit(number)) for number, own in enumerate(each)]
    cached = engine_of(parts[0]).cached(reduce(DataFrame.union, parts))
    level = stretches.in_order[0].run.levels[0]
    rows = _completed(cached, level)
    of_all, audited, group_count = [], [], 0
    for number, stretch in enumerate(stretches.in_order):
        _, trends, is_of_few = each[number]
        if is_of_few:
            trends = _with_totals(trends, rows.where(F.col(MODEL_NUMBER) == number), stretch.runs)
        for tag, own in trends.items():
            of_all += _changes_of_all(stretch.runs[tag], own, least)
            group_count = max(group_count, own[0].group_count)
        if any(len(own.time) >= _FEWEST_LABELS for own in stretch.audited.values()):
            audited.append(number)
    if len(parts) > 1:
        rows = joined(rows, keys, audited, level)

    of_groups = rows.where(F.col("kind").isNotNull()).select(*keys, *_OF_A_CHANGE)
    changes = of_groups.withColumn("scope", F.lit(columns.OF_GROUP))
    if len(common := pd.concat(of_all)):
        more = from_pandas(rows.sparkSession, common, _OF_A_CHANGE)
        changes = changes.unionByName(more.withColumn("scope", F.lit(columns.OF_ALL)), True)
    return rows, changes, cached, group_count


def _completed(rows: DataFrame, level: float) -> DataFrame:
    """With all the columns of a prevalence table."""
    constants = {"method": columns.METHOD, "level": float(level), "estimand": prevalence.RATE}
    added = {name: F.lit(value) for name, value in constants.items()} | {"mean": F.col("estimate")}
    added |= {name: F.lit(None).cast(prevalence.COLUMNS[name]) for name in columns.EMPTY}
    added |= {name: F.col(own) * F.col("total_weight") for name, own in prevalence.COUNTS.items()}
    return rows.withColumns(added)


def _with_totals(
    trends: dict[str, list[ClassTrend]], rows: DataFrame, runs: dict[str, Run]
) -> dict[str, list[ClassTrend]]:
    """Those of all groups, in place of a sample's."""
    weight = F.col("total_weight")
    by_time = rows.groupBy("class", TIME).agg(
        F.count("estimate").alias("groups"),
        F.sum(weight * F.col("estimate")).alias("inside"),
        F.sum(weight).alias("weight"),
    )
    by_class = by_time.where("groups > 0").groupBy("class")
    found = by_class.agg(F.max("groups"), F.sum("inside") / F.sum("weight")).collect()
    totals = {name: {"group_count": most, "overall": rate} for name, most, rate in found}
    return {
        tag: [
            replace(trend, **totals[name])
            for trend, name in zip(own, runs[tag].classes.names[-len(own) :], strict=True)
        ]
        for tag, own in trends.items()
    }


def _changes_of_all(run: Run, trends: list[ClassTrend], least: float) -> list[pd.DataFrame]:
    changes, classes = [], run.classes
    for of_tracked in zip(*(trend.common_changes(least) for trend in trends), strict=True):
        by_class = of_every_class(list(of_tracked))
        for k in classes.reported:
            rows, shifted = (
                pd.DataFrame(in_own_units(by_class[k], run)._asdict()),
                trends[min(k, len(trends) - 1)].shifted,
            )
            rows["kind"] = [KINDS[kind] for kind in rows["kind"]]
            rows["status"] = ["scores_shifted" if shifted[at] else "ok" for at in rows["cell"]]
            known = {"class": classes.names[k], "model": run.fingerprint}
            changes.append(rows.rename(columns={"cell": TIME}).assign(**known))
    return changes


def _under_our_names(
    previous: DataFrame, names: list[str], aliases: list[str], rows: DataFrame, time_type: Any
) -> DataFrame:
    metadata = metadata_of(previous)
    stored = [] if metadata is None or metadata.kind != ALERTS else metadata.keys
    if len(stored) != len(names) or any(
        key not in (name, f"group_{name}") for key, name in zip(stored, names, strict=True)
    ):
        raise PrevsparkError(
            f"{argument('alerts_output', 'previous_alerts')} is not a table of alerts by "
            f"{listing(names)}. Name the alerts of an earlier run of this trend, or a new table."
        )
    renamed = previous.toDF(*aliases, *previous.columns[len(aliases) :])
    types = {key: rows.schema[key].dataType for key in aliases[:-1]} | {TIME: time_type}
    renamed = renamed.withColumn("class", F.coalesce("class", F.lit(MEAN)))
    return renamed.withColumns({key: F.col(key).cast(kind) for key, kind in types.items()})


def contributions(rates: DataFrame, keys: list[str]) -> DataFrame:
    """`keys`, the later time as a place, and `CONTRIBUTION_COLUMNS`.

    A group that has documents at only one of the two times has no rate effect.
    """
    rows = rates.where(F.col("estimate").isNotNull())
    weight = F.col("total_weight")
    totals = rows.groupBy(TIME, "class").agg(
        F.sum(weight).alias("all_weight"),
        (F.sum(weight * F.col("estimate")) / F.sum(weight)).alias("total"),
    )
    in_order = Window.partitionBy("class").orderBy(TIME)
    totals = totals.withColumn("next", F.lead(TIME).over(in_order)).withColumns(
        {"earlier": F.lag("total").over(in_order), "later": F.lead("total").over(in_order)}
    )
    # Each row is the end of one step and the start of the next.
    sides = F.array(
        F.struct(F.col(TIME), F.lit(1).alias("sign"), F.col("earlier").alias("other")),
        F.struct(F.col("next").alias(TIME), F.lit(-1).alias("sign"), F.col("later").alias("other")),
    )
    rows = rows.join(F.broadcast(totals), [TIME, "class"]).withColumn("side", F.explode(sides))
    rows = rows.where(F.col("side.other").isNotNull())
    sign, share, other = F.col("side.sign"), weight / F.col("all_weight"), F.col("side.other")
    by = [comparable(rows, key).alias(f"by_{key}") for key in keys]
    steps = rows.groupBy(*by, F.col(f"side.{TIME}").alias(TIME), "class").agg(
        *(F.first(key).alias(key) for key in keys),
        (F.sum(sign * share) * F.avg(F.col("estimate") - (F.col("total") + other) / 2)).alias(
            "mix_effect"
        ),
        (F.sum(share) / 2 * F.sum(sign * F.col("estimate")) * (F.count("*") - 1)).alias(
            "rate_effect"
        ),
        F.first(sign * (F.col("total") - other)).alias("total_change"),
        F.coalesce(F.max(F.when(sign > 0, F.col("status"))), F.lit("no_documents")).alias("status"),
    )
    return steps.drop(*(f"by_{key}" for key in keys))
