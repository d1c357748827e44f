"""Reading and writing Delta tables, by path or by catalog name."""

import json
import os
import re
import time
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from prevspark.engine.failures import plain_errors
from prevspark.engine.frames import column, quoted
from prevspark.engine.interface import Commit, delta_writer, engine_of
from prevspark.exceptions import PrevsparkError, argument, listing, warn
from prevspark.io.locations import (
    exists,
    holds_anything,
    is_catalog_name,
    local_path,
    name_parts,
    require_writable,
    spark_path,
)
from prevspark.io.memory import Frame, as_frame
from prevspark.io.metadata import TableMetadata, attach, metadata_of
from prevspark.jobs.estimate.columns import KIND as PREVALENCE_KIND
from prevspark.jobs.sample.columns import SAMPLE_KIND
from prevspark.jobs.score.columns import KIND as SCORES_KIND
from prevspark.readings.columns import is_filled
from prevspark.readings.names import spellings
from prevspark.readings.times import PERIOD
from prevspark.version import __version__

Location = str | os.PathLike[str]

_ATTEMPTS = 6
_OUR_NOTE = '{"prevspark"'
_LOST_A_RACE = re.compile(
    r"Concurrent\w+Exception|(Protocol|Metadata)ChangedException|TABLE_OR_VIEW_ALREADY_EXISTS"
    r"|DELTA_(CONCURRENT_\w+|PROTOCOL_CHANGED|METADATA_CHANGED|CREATE_TABLE_WITH_NON_EMPTY)"
)
_LOOKS_LIKE_A_FILE = re.compile(r".*\.(csv|tsv|xlsx?|jsonl?|parquet)", re.IGNORECASE)
_NEEDS_COLUMN_MAPPING = re.compile(r"[ ,;{}()=\n\t]")


def write_table(
    results: Frame,
    table: Location,
    *,
    period: str | None = None,
    lineage: Mapping[str, Any] | None = None,
) -> None:
    """Write results to a Delta table in one commit.

    A table of an earlier release gains the columns that are new since, and its old rows hold null.

    Args:
        results: What one of prevspark's functions returned.
        table: A path, or a catalog name such as ``schema.table``.
        period: Replace only this period's rows, kept in a column ``period``. Without it the
            whole table is replaced.
        lineage: More to record in the commit, beside the version, options and model.

    Raises:
        PrevsparkError: `table` holds something else or has another shape. It is left untouched.

    Example:
        >>> prevspark.write_table(shares, "out/shares", period="2026-01")
        >>> prevspark.read_source(spark, "out/shares").columns[:3]
        ['period', 'hotel', 'class']
    """
    results = as_frame(results)
    metadata = metadata_of(results) or TableMetadata("other")
    # Lineage belongs to the commit. In the schema it would go on describing the first run.
    rows = attach(engine_of(results).storable(results), TableMetadata(metadata.kind, metadata.keys))
    if period is not None:
        period = str(period)
        rows = with_period(rows, period)
    note = {"prevspark": __version__, "kind": metadata.kind, "period": period}
    note |= metadata.lineage | dict(lineage or {})
    options = {"userMetadata": json.dumps(note, default=str)}
    if period is not None:
        options["replaceWhere"] = f"{PERIOD} = {_string_literal(period)}"

    with plain_errors():
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                _write(rows, _as_text(table), options, metadata, period)
                break
            except Exception as error:
                if attempt == _ATTEMPTS or not _lost_a_race(error):
                    raise
                time.sleep(attempt / 2)
    if metadata.kind != "model" and _LOOKS_LIKE_A_FILE.fullmatch(os.fspath(table)):
        warn(
            f"{os.fspath(table)!r} is a folder that holds a Delta table, whatever its name. To get "
            "a CSV, xlsx or Parquet file from it, use `export`."
        )


def _lost_a_race(error: Exception) -> bool:
    if isinstance(error, PrevsparkError):
        return type(error.__cause__).__name__ == "CommitFailedError"  # of deltalake
    return bool(_LOST_A_RACE.search(f"{error!r} {error}"))


def read_table(spark: SparkSession, table: Location, period: str | None = None) -> DataFrame:
    stored = find_table(spark, _as_text(table))
    if stored is None:
        raise PrevsparkError(f"There is no Delta table at {os.fspath(table)!r}.")
    return stored if period is None else stored.where(F.col(PERIOD) == period).drop(PERIOD)


def read_lineage(spark: SparkSession, table: Location) -> dict[str, Any]:
    """What prevspark's latest commit to the table recorded, with its time; empty if none did."""
    name, engine = _as_text(table), engine_of(spark)
    is_path = engine.shares_our_disk and not is_catalog_name(spark, name)
    if is_path and (folder := local_path(spark, name)):
        commit = _latest_commit_in(folder)
    else:
        commit = engine.latest_commit(_sql_name(spark, name), _OUR_NOTE)
    if commit is None:
        return {}
    version, written, note = commit
    return dict(json.loads(note)) | {"table_version": version, "written": str(written)}


def _latest_commit_in(folder: Path) -> Commit | None:
    """From the log's files. Spark takes seconds over a table's history, and Sail has none."""
    for file in sorted((folder / "_delta_log").glob(f"{'[0-9]' * 20}.json"), reverse=True):
        with file.open("rb") as lines:
            actions = (json.loads(line) for line in lines if b'"commitInfo"' in line)
            info: Any = next((own["commitInfo"] for own in actions if "commitInfo" in own), {})
        if (note := str(info.get("userMetadata"))).startswith(_OUR_NOTE):
            return int(file.stem), datetime.fromtimestamp(info["timestamp"] / 1000), note
    return None


def find_table(spark: SparkSession, table: str) -> DataFrame | None:
    if is_catalog_name(spark, table):
        name = _sql_name(spark, table)
        return spark.table(name) if spark.catalog.tableExists(name) else None
    return engine_of(spark).read_delta(spark_path(spark, table))


def check_output(spark: SparkSession, table: Location) -> DataFrame | None:
    """Refuse a place that holds anything but one of our tables. Returns the table, if any."""
    name = _as_text(table)
    if not is_catalog_name(spark, name):
        require_writable(spark_path(spark, name))
    existing = find_table(spark, name)
    if existing is not None:
        occupied = metadata_of(existing) is None
    elif is_catalog_name(spark, name):
        occupied = False
    else:
        path = spark_path(spark, name)
        # A log with no commit is what a first write leaves when it is killed or still running.
        occupied = holds_anything(spark, path) and not exists(spark, f"{path}/_delta_log")
    if occupied:
        raise PrevsparkError(
            f"{name!r} holds something that prevspark did not write, and was left untouched. "
            "Choose another output, or remove it."
        )
    return existing


def _write(
    rows: DataFrame,
    table: str,
    options: dict[str, Any],
    metadata: TableMetadata,
    period: str | None,
) -> None:
    spark, by_period = rows.sparkSession, period is not None
    existing = check_output(spark, table)
    if existing is not None:
        _require_same_shape(table, existing, rows, metadata, by_period)
        # Only scores can be made from a table of their own kind. A stored table has no lineage.
        is_new_scores = metadata.kind == SCORES_KIND and metadata.lineage
        if is_new_scores and engine_of(spark).is_made_from(rows, existing):
            raise PrevsparkError(f"The output {table!r} is the input. Choose another output.")
        if metadata.kind == SAMPLE_KIND:
            old_rows = existing if period is None else existing.where(F.col(PERIOD) == period)
            _require_no_labels_lost(table, old_rows, rows, metadata)
        options = options | {"mergeSchema": len(rows.columns) > len(existing.columns)}
    else:
        options = options | _properties(rows.columns, metadata.kind)
    # Writers of different partitions do not conflict.
    partition = None if period is None else (PERIOD, period)
    if not is_catalog_name(spark, table):
        engine_of(spark).write_delta(rows, spark_path(spark, table), options, partition)
    elif existing is None:
        if engine_of(spark).started_by_us() and table.count(".") == 1:
            spark.sql(f"CREATE SCHEMA IF NOT EXISTS {name_parts(table)[0]}")
        delta_writer(rows, options, partition).mode("error").saveAsTable(_sql_name(spark, table))
        if table.count(".") < 2 and engine_of(spark).catalog_forgets():
            warn(
                f"This session's catalog is in memory, and will forget {table!r}. Write to a path, "
                "or start Spark with spark.sql.catalogImplementation=hive."
            )
    else:
        # saveAsTable would define the table anew, and fails on Spark Connect.
        replaced = F.expr(options["replaceWhere"]) if by_period else F.lit(True)
        named = rows.writeTo(_sql_name(spark, table)).option(
            "userMetadata", options["userMetadata"]
        )
        named.option("mergeSchema", options["mergeSchema"]).overwrite(replaced)


def _properties(names: list[str], kind: str) -> dict[str, str]:
    """Of a new table."""
    properties = {}
    if any(map(_NEEDS_COLUMN_MAPPING.search, names)):
        properties["delta.columnMapping.mode"] = "name"
    if kind == PREVALENCE_KIND and "status" in names:
        # Each column's statistics slow every write and every opening, and queries filter on these.
        properties["delta.dataSkippingNumIndexedCols"] = str(names.index("status") + 1)
    return properties


def _require_same_shape(
    table: str, existing: DataFrame, rows: DataFrame, new_metadata: TableMetadata, by_period: bool
) -> None:
    """The table may lack columns of our own, as one of an earlier release does, and no others."""
    added = set(new_metadata.own_columns) - set(map(str.lower, existing.columns))
    old = {f"{name} {kind}" for name, kind in existing.dtypes}
    new = {f"{name} {kind}" for name, kind in rows.dtypes if name not in added}
    old_metadata = metadata_of(existing)
    assert old_metadata is not None
    had_periods = PERIOD in existing.columns and PERIOD not in old_metadata.keys
    if old_metadata.kind != new_metadata.kind:
        difference = f"it is a table of {old_metadata.kind}, not of {new_metadata.kind}"
    elif had_periods != by_period:
        difference = f"it was written {'with' if had_periods else 'without'} {argument('period')}"
    elif old != new:
        sides = (("it has", old - new), ("the results have", new - old))
        difference = ", and ".join(
            f"only {who} {listing(sorted(own))}" for who, own in sides if own
        )
    else:
        return
    raise PrevsparkError(
        f"The table {table!r} has another shape, and was left untouched: {difference}. "
        "Choose another output, or remove it."
    )


def _require_no_labels_lost(
    table: str, replaced: DataFrame, rows: DataFrame, metadata: TableMetadata
) -> None:
    """People write their labels into a sample's table, and a rerun must not erase them."""
    label = metadata.lineage.get("options", {}).get("label", "label")
    if not (names := spellings(label, rows.columns)):
        return
    has_label = is_filled(column(names[0]))
    if (before := replaced.where(has_label).count()) and rows.where(has_label).count() < before:
        raise PrevsparkError(
            f"The table {table!r} holds {before:,} label(s), and was left untouched. Choose "
            f"another output, or top it up by giving it as {argument('audit')}."
        )


def with_period(rows: DataFrame, period: str) -> DataFrame:
    if not period.strip():
        raise PrevsparkError(f"{argument('period')} is empty. Give a value such as 2026-01-31.")
    if "${" in period:  # Delta would read it as a variable, and it is most likely a slip
        raise PrevsparkError(
            f"{argument('period')} {period!r} holds a placeholder that was not filled in."
        )
    if PERIOD in map(str.lower, rows.columns):
        raise PrevsparkError(
            f"The results already have a column {PERIOD!r}, which {argument('period')} needs. "
            f"Leave out {argument('period')}, or do not group by that column."
        )
    return rows.select(F.lit(period).alias(PERIOD), "*")


def _string_literal(text: str) -> str:
    """How quotes are read depends on the session, so odd text goes in as bytes."""
    if re.fullmatch(r"[\w :./+-]+", text):
        return f"'{text}'"
    return f"CAST(X'{text.encode().hex()}' AS STRING)"


def _sql_name(spark: SparkSession, table: str) -> str:
    if is_catalog_name(spark, table):
        return ".".join(name_parts(table))
    return f"delta.{quoted(spark_path(spark, table))}"


def _as_text(table: Location) -> str:
    """A Path object is never a catalog name."""
    return table if isinstance(table, str) else os.path.abspath(table)
