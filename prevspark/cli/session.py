"""What a command reads and writes in its session, as its flags say."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from prevspark.audit.batches import INCLUSION
from prevspark.audit.keys import KEY
from prevspark.cli.options import Values
from prevspark.engine.frames import has_rows
from prevspark.exceptions import PrevsparkError
from prevspark.io.metadata import is_counts
from prevspark.io.outputs import Output, as_results
from prevspark.io.sources import read_source
from prevspark.readings.columns import filtered, names_tested
from prevspark.readings.names import spellings
from prevspark.readings.time_column import rows_of_period, with_times_of_input
from prevspark.readings.times import PERIOD
from prevspark.stats.regression.formula import Formula

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


def output_at(spark: "SparkSession", values: Values, place: str | None) -> Output:
    return Output.at(spark, place, values.period, input_lineage(values))


def input_lineage(values: Values) -> dict[str, Any]:
    """What the public functions cannot know about a run: where its rows came from."""
    keys = ("input", "where", "period_column", "audit")
    return {key: value for key in keys if (value := getattr(values, key))}


@dataclass(frozen=True)
class Input:
    rows: "DataFrame"  # narrowed by --where and --period-column
    unfiltered: "DataFrame"  # which shows how an audit's dates were first written


def read_input(
    spark: "SparkSession",
    values: Values,
    columns: Iterable[str | None],
    numeric: Sequence[str | None] = (),
) -> Input:
    tested = names_tested(values.where)
    unfiltered = read_source(
        spark,
        values.input,
        columns=[name for name in (*columns, *numeric, values.period_column, *tested) if name],
        numeric=[name for name in numeric if name],
        encoding=values.encoding,
    )
    rows = meeting_where(unfiltered, values)  # first, as it may leave out unreadable times
    if values.period_column:
        rows = rows_of_period(rows, values.period_column, values.period, values.date_order)
    return Input(rows, unfiltered)


def read_results(spark: "SparkSession", values: Values) -> "DataFrame":
    """--input where it is what another command wrote."""
    rows = read_source(spark, values.input, encoding=values.encoding)
    return meeting_where(as_results(rows), values)


def meeting_where(rows: "DataFrame", values: Values) -> "DataFrame":
    return filtered(rows, values.where) if values.where else rows


def read_documents(
    spark: "SparkSession", values: Values, columns: Sequence[str | None]
) -> tuple["DataFrame", Any, "DataFrame | None"]:
    """--input, --model and --audit. The input needs `columns`, the groups and the model's."""
    from prevspark.io.model_store import load_model

    loading = {"allow_pickle": values.allow_pickle, "encoder": values.encoder}
    model = load_model(values.model, **loading) if values.model else None
    texts, scores = _model_columns(values, model)
    groups, numeric = values.group or (), [*scores, values.weight]
    if values.formula:
        formula = Formula.of(values.formula, values.label)
        columns = [*columns, *formula.aliases.values()]
        numeric += [name for name in formula.aliases.values() if name not in formula.categorical]
    inclusion = None if values.audit else values.inclusion
    ids, ratings = (
        [values.item, values.cluster, None if values.audit else values.labeller],
        [values.label or "label"] * (values.outcome == "mean"),
    )
    numeric += [name for name in ratings if name in columns]
    documents = read_input(spark, values, [*groups, *columns, *texts, *ids], [*numeric, inclusion])
    audit = read_audit(documents, values, [values.label or "label"], [*numeric, *ratings])
    return documents.rows, model, audit


def _model_columns(values: Values, model: Any) -> tuple[list[str], list[str]]:
    """Those of text, embeddings or predicted labels, and those of scores."""
    from prevspark.classifiers.model import Model
    from prevspark.scoring.models import embedding_columns

    texts = [values.text] if values.text else []
    if model is not None and not isinstance(model, Model):
        return texts, []
    fitted = list(model._parts.columns) if model else []
    if model is None or model._parts.scorer.reads_scores:
        return [values.predicted] if values.predicted else [], values.score or fitted
    if "embedding" in model._parts.scorer.reads:
        return embedding_columns(model._parts, texts, values.embedding), []
    return texts or fitted, []


def read_audit(
    documents: Input, values: Values, columns: list[str], numeric: Sequence[str | None] = ()
) -> "DataFrame | None":
    """--audit, with its inclusion probabilities and those of `numeric` that it has as numbers."""
    if not values.audit:
        return None
    spark = documents.rows.sparkSession
    read = partial(read_source, spark, values.audit, columns=columns, encoding=values.encoding)
    present, numeric = read().columns, [*numeric, values.inclusion or INCLUSION]
    rows = read(numeric=[name for name in numeric if name and spellings(name, present)])
    if spellings(KEY, present) and not is_counts(documents.rows):
        return rows  # the join leaves out the rows that the input's period and filter do
    return narrowed_audit(rows, documents.unfiltered, values)


def narrowed_audit(
    audit: "DataFrame", unfiltered_input: "DataFrame", values: Values
) -> "DataFrame":
    """An audit's rows of the input's period and filter, as far as it has their columns."""
    rows, period_column = audit, values.period_column
    if values.where:
        tested = [name for name in unfiltered_input.columns if name.lower() in values.where.lower()]
        rows = with_times_of_input(rows, unfiltered_input, tested)
        with suppress(PrevsparkError):  # it lacks a column, and the join must narrow it
            rows = filtered(rows, values.where)
    dated_by = [name for name in (period_column, PERIOD) if name and spellings(name, rows.columns)]
    if values.period and dated_by:
        rows = rows_of_period(rows, dated_by[0], values.period, values.date_order, is_audit=True)
    if rows is not audit and not has_rows(rows):
        raise PrevsparkError(
            "No row of the audit is among those that --period or --where choose. Give the audit "
            "of these rows, with its cells written as the input has them."
        )
    return rows
