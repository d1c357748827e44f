"""Printed summaries of result tables."""

from collections import Counter
from collections.abc import Mapping
from itertools import groupby
from typing import TYPE_CHECKING, Any

from prevspark.cli.terminal import print_table, print_written
from prevspark.engine.frames import column
from prevspark.io.metadata import keys_of, options_of
from prevspark.jobs.compare.columns import OWN, RANKS
from prevspark.jobs.estimate.columns import DEPTH
from prevspark.jobs.regress.columns import STATUS_CODES as REGRESSION_CODES
from prevspark.reporting.printed import (
    alert_counts,
    all_rest_on_gold,
    best_first,
    decision_counts,
    first_rows,
    is_rolled_up,
    label_savings,
    leading_alerts,
    overall_scores,
    prevalence_totals,
    status_counts,
)
from prevspark.reporting.words import SHARED_BY_LABELLERS, labels_saved, single_labels_caution
from prevspark.stats.agreement.status import SHARED_MISTAKES
from prevspark.stats.agreement.status import STATUS_CODES as AGREEMENT_CODES
from prevspark.stats.prevalence.decisions import DECISIONS
from prevspark.stats.prevalence.evaluation import SETTING
from prevspark.stats.prevalence.methods import STATUS_CODES

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from prevspark.classifiers.model import Model
    from prevspark.jobs.estimate.api import Estimation

ROWS_SHOWN = 12
_ERROR_RATES_SHOWN = 20


def print_model(model: "Model") -> None:
    from prevspark.classifiers.fitting import areas_under_curve

    classes, labelled = model._parts.classes, model._parts.labelled
    print(f"Fitted '{model.classifier}' on {len(labelled.labels):,} labelled rows.")
    each, first = [own.labelled for own in model._parts.by_tag.values()], int(classes.are_tags)
    areas = [area for own in each for area in areas_under_curve(own)[first:]]
    members = [own.labels == k for own in each for k in range(first, own.class_count)]
    print_table(
        ["tag" if classes.are_tags else "class", "rows", "share", "AUC on unseen rows"],
        [
            [name, int(is_member.sum()), float(is_member.mean()), float(area)]
            for name, is_member, area in zip(classes.names, members, areas, strict=True)
        ],
    )


def print_prevalence(
    results: "DataFrame", table: str | None, audited: bool, job: "Estimation"
) -> None:
    totals, keys = prevalence_totals(results), keys_of(results)
    print(f"Estimated {totals.groups:,} group(s) from {totals.documents:,} documents.")
    if totals.left_out:
        print(f"Left out {totals.left_out:,} row(s) with no usable text, score or weight.")
    columns = [
        *keys,
        *[DEPTH] * is_rolled_up(results),
        *["class"] * (not job.scale),
        "method",
        "n",
        "estimate",
    ]
    columns += [
        "lower",
        "upper",
        "level",
        *["decision", "labels_needed"] * (job.limit is not None),
        "status",
    ]
    print_table(columns, first_rows(results, columns, ROWS_SHOWN, largest="n"))
    rows = sum(totals.statuses.values())
    if rows > ROWS_SHOWN:
        print(f"  ... and {rows - ROWS_SHOWN:,} more rows. These are the largest groups.")
    if audited:
        print_label_savings(results, grouped=totals.groups > 1)
    if job.limit is not None:
        counts = decision_counts(results)
        told = ", ".join(f"{counts[name]:,} {name}" for name in reversed(DECISIONS))
        print(f"The table's rows against the limit of {job.limit:g}: {told}.")
    print_on_labels(job.audited.on_labels if job.audited else {})
    print_statuses(totals.statuses, STATUS_CODES)
    print_written(f"{rows:,} row(s)", table)


def print_on_labels(lineage: Mapping[str, Any]) -> None:
    if labellers := lineage.get("labellers"):
        print_table(list(labellers[0]), [list(own.values()) for own in labellers[:ROWS_SHOWN]])
        print(f"The intervals allow for these errors. {SHARED_BY_LABELLERS}")
    if rare := lineage.get("rare_on_single_labels"):
        print(single_labels_caution(rare))


def print_trend(rates: "DataFrame", table: str | None) -> None:
    *keys, time = keys_of(rates)
    columns = [time, *keys, "class", "n", "estimate", "lower", "upper", "status"]
    print_table(columns, first_rows(rates, columns, ROWS_SHOWN, largest=time))
    statuses = status_counts(rates)
    if statuses.total() > ROWS_SHOWN:
        print(f"  ... and {statuses.total() - ROWS_SHOWN:,} more rows. These are the latest.")
    print_statuses(statuses, STATUS_CODES)
    print_written(f"{statuses.total():,} rate(s)", table)


def print_alerts(alerts: "DataFrame", table: str | None) -> int:
    """Returns the number of new ones."""
    standing, new, withdrawn = alert_counts(alerts)
    print(f"{standing:,} alert(s), of which {new:,} new; {withdrawn:,} withdrawn.")
    if standing:
        columns = [*keys_of(alerts), "class", "scope", "kind", "before", "after", "probability"]
        print_table(columns := [*columns, "is_new"], leading_alerts(alerts, columns, ROWS_SHOWN))
    if table:
        print(f"Wrote the alerts to {table}")
    return new


def print_label_savings(results: "DataFrame", grouped: bool) -> None:
    for method, labels, worth in label_savings(results):
        print(f"{method}: {labels_saved(labels, worth, method, grouped)}")


def print_comparison(differences: "DataFrame", table: str | None) -> None:
    if "rank" in differences.columns:
        columns = [
            *keys_of(differences),
            *{"class"} & {*differences.columns},
            "method",
            *RANKS,
            *OWN,
        ]
        board = differences.groupBy(*map(column, columns)).count()
        print_table(columns, first_rows(board, columns, _ERROR_RATES_SHOWN, largest="estimate"))
    columns = [name for name in differences.columns if name not in ("level", *RANKS, *OWN)]
    print_table(columns, first_rows(differences, columns, ROWS_SHOWN, largest="difference"))
    statuses = status_counts(differences)
    if statuses.total() > ROWS_SHOWN:
        print(f"  ... and {statuses.total() - ROWS_SHOWN:,} more rows, with lower differences.")
    print_statuses(statuses, AGREEMENT_CODES | STATUS_CODES)  # shares may come from `errors`
    print_written(f"{statuses.total():,} row(s)", table)


def print_coefficients(coefficients: "DataFrame", table: str | None) -> None:
    options, rows = options_of(coefficients), coefficients.collect()
    errors = f"clustered by {options['cluster']!r}" if options["cluster"] else "robust"
    print(f"{options['formula']} ({options['family']})")
    print(f"{options['rows']:,} rows and {options['audit_labels']:,} labels. Errors are {errors}.")
    for (method, level), own in groupby(rows, lambda row: (row["method"], row["level"])):
        tails = (f"{50 + side * 50 * level:.4g}%" for side in (-1, 1))
        cells = [[row[0], *(v and _Figure(v) for v in row[3:-1]), row[-1]] for row in own]
        print_table([method, "estimate", "se", *tails, "p", "status"], cells)
    print_statuses(Counter(row["status"] for row in rows), STATUS_CODES | REGRESSION_CODES)
    print_written(f"{len(rows):,} row(s)", table)


class _Figure(float):
    """A coefficient has any scale, so it keeps its significant digits."""

    def __format__(self, _: str) -> str:
        return f"{float(self):#.4g}".rstrip(".")


def print_error_rates(rates: "DataFrame", table: str | None) -> None:
    keys = [*keys_of(rates), "method"]
    columns = [*keys, "classifier", "n", "error", "lower", "upper", "probability_best"]
    columns += ["precision", "recall", "status"]
    first, statuses = best_first(rates, keys, columns, _ERROR_RATES_SHOWN), status_counts(rates)
    print_table(columns, first)
    if statuses.total() > len(first):
        print(f"  ... and {statuses.total() - len(first):,} more rows.")
    print_statuses(statuses, AGREEMENT_CODES)
    if not all_rest_on_gold(rates):
        print(SHARED_MISTAKES)
    print_written(f"{statuses.total():,} error rates", table)


def print_backtest(summary: "DataFrame") -> None:
    rows = overall_scores(summary)
    varying = [name for name in SETTING if name == "method" or len({row[name] for row in rows}) > 1]
    columns = [*varying, "mae", "mae_sd", "bias", "coverage", "width", "interval_score"]
    print(f"Means over {max(row['repeats'] for row in rows)} repeat(s). Lower scores are better.")
    print_table(columns, [[row[name] for name in columns] for row in rows])


def print_first_rows(rows: "DataFrame") -> None:
    print_table(rows.columns, rows.take(ROWS_SHOWN))


def print_statuses(statuses: Mapping[str, int], meanings: Mapping[str, str]) -> None:
    codes: Counter[str] = Counter()
    for status, rows in statuses.items():
        codes.update(dict.fromkeys(status.split(","), rows))
    for code, rows in codes.most_common():
        if code != "ok":
            print(
                f"{code} ({rows:,} row(s)): {meanings.get(code, 'A code of an earlier version.')}"
            )
