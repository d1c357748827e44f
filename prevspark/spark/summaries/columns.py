"""The columns that a view takes from each kind of result table."""

import operator

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import BinaryType

from prevspark.spark.columns import numbered, products, select_as
from prevspark.spark.io.metadata import keys_of
from prevspark.spark.keys import comparable
from prevspark.tables.groups.rollup import DEPTH
from prevspark.tables.periods import PERIOD
from prevspark.tables.prevalence import COLUMNS
from prevspark.tables.trend.columns import ALERT
from prevspark.tables.views import (
    AGREEMENT,
    ALERTS,
    BACKTEST,
    BACKTEST_SUMMARY,
    COMPARISON,
    ERROR_RATES,
    MISSING,
    NEEDED,
    PREVALENCE,
)

MADE_BY = {
    PREVALENCE: "the prevalence table from `estimate`",
    ERROR_RATES: "the error rates from `errors`",
    COMPARISON: "the differences from `compare`",
    ALERTS: "the alerts from `trend`",
    AGREEMENT: "the agreement table from `errors`",
    BACKTEST: "the results from `backtest`",
    BACKTEST_SUMMARY: "the summary from `backtest`",
}
# For totals and ranks. Each is null if the user has dropped it, or the table is older than it.
_UNCERTAINTY = [
    *("sd", "variance_group_size", "variance_labelled_set", "variance_group_differences"),
    *("shared_error", "n_effective", "n_left_out", "estimand", "model", "audit_fingerprint"),
]
_OPTIONAL = {
    PREVALENCE: [
        *("total_weight", "curve", "truth", "n_audit_labels", "equivalent_labels", DEPTH, ALERT)
    ],
    COMPARISON: ["class", "is_discovery"],
    ERROR_RATES: [
        *("precision", "recall", "n_gold", "probability_best", "sd", "sd_with_100_more_gold"),
        *("copies", "mistake_vote", "mistake_truth", "mistake_rate", "shared_error"),
    ],
}


def selected(results: DataFrame, kind: str, with_curves: bool) -> tuple[DataFrame, dict[str, str]]:
    """The table under internal names, and its keys. An error rate becomes an `estimate`."""
    groups = keys_of(results)
    keys = {PERIOD: PERIOD} if PERIOD in results.columns and PERIOD not in groups else {}
    keys |= numbered("key", groups)
    present = [name for name in results.columns if name not in groups]
    names = NEEDED[kind] + [name for name in _OPTIONAL.get(kind, ()) if name in present]
    if kind == PREVALENCE:
        names += [name for name in _UNCERTAINTY if name in present]
    rows = select_as(results, keys | {name: name for name in names})

    columns = {own: _as_text(rows, own) for own in keys} | {name: F.col(name) for name in names}
    if kind == PREVALENCE:
        curve = columns.pop("curve", F.lit(None))
        columns |= {"has_curve": curve.isNotNull()} | ({"curve": curve} if with_curves else {})
        columns |= {n: F.lit(None).cast(COLUMNS[n]) for n in _UNCERTAINTY if n not in columns}
        columns.setdefault("total_weight", F.col("n").cast("double"))
        if DEPTH in columns:
            columns[DEPTH] = F.coalesce(DEPTH, F.lit(len(groups)))
        if "truth" in columns:
            columns["truth"] = F.expr("try_cast(truth AS DOUBLE)")
    elif kind == ERROR_RATES:
        columns["estimate"] = columns.pop("error")
        if columns.pop("shared_error", None) is not None and "sd" in columns:
            rows = _with_leader(rows, [comparable(rows, own) for own in keys])
            columns["gap_sd"] = _sd_of_gap_to_leader()
    elif kind == COMPARISON:
        columns |= {"estimate": columns.pop("difference"), "n": F.lit(1)}
        columns.setdefault("is_discovery", F.lit(None).cast("boolean"))
    elif kind == ALERTS:
        state = F.when(F.col("is_withdrawn"), "withdrawn").when(F.col("is_new"), "new")
        columns |= {"estimate": columns.pop("probability"), "n": F.lit(1)}
        columns["state"] = state.otherwise("standing")
    elif kind == AGREEMENT:
        pair = columns.pop("classifiers")
        rows = rows.where(F.size(pair) == 2)
        columns |= {"first": pair[0], "second": pair[1], "estimate": columns.pop("agreement")}
    return rows.select(*(values.alias(name) for name, values in columns.items())), keys


def _with_leader(rows: DataFrame, keys: list[Column]) -> DataFrame:
    """Beside each row, the errors of the lowest rate of the same domain."""
    order = F.asc_nulls_last("error"), F.col("classifier")
    fit = Window.partitionBy(*keys, "method", "level").orderBy(*order)
    return rows.withColumns({f"leader_{n}": F.first(n).over(fit) for n in ("sd", "shared_error")})


def _sd_of_gap_to_leader() -> Column:
    """Of the paired difference, as `compare` gives it."""
    sd, terms = F.col("leader_sd"), products(F.col("shared_error"), F.col("leader_shared_error"))
    variance = F.col("sd") ** 2 + sd**2 - 2 * F.aggregate(terms, F.lit(0.0), operator.add)
    return F.sqrt(F.abs(variance))  # it can be negative by a rounding error


def _as_text(rows: DataFrame, key: str) -> Column:
    is_binary = isinstance(rows.schema[key].dataType, BinaryType)
    return F.coalesce(F.hex(key) if is_binary else F.col(key).cast("string"), F.lit(MISSING))
