"""What each command does, in a function of its name: read, call the job, write and summarise.

This loads Spark, so it is imported only once the flags have been checked.
"""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import prevspark
from prevspark.arguments import call_with
from prevspark.cli import summaries
from prevspark.cli.options import Values
from prevspark.cli.session import (
    input_lineage,
    meeting_where,
    output_at,
    read_audit,
    read_documents,
    read_input,
    read_results,
)
from prevspark.cli.terminal import print_written, step
from prevspark.defaults import TAGS
from prevspark.exceptions import PrevsparkError
from prevspark.io.delta import check_output, read_table, write_table
from prevspark.io.metadata import metadata_of, options_of
from prevspark.io.outputs import Output
from prevspark.io.writing import check_new_file
from prevspark.registry import SCHEMES
from prevspark.reporting.destination import check_destination
from prevspark.reporting.printed import new_alerts, row_and_null_counts

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Result = TypeVar("Result")
_ABOVE = "row(s) above the limit"


def _call(function: Callable[..., Result], values: Values, /, *tables: Any, **read: Any) -> Result:
    """Each flag is the argument of its name, unless `read` has what the flag's value leads to."""
    arguments = {name: value for name, value in (vars(values) | read).items() if value is not None}
    return call_with(function, arguments, *tables)


def fit(spark: "SparkSession", values: Values) -> None:
    from prevspark.io.model_store import load_model, ready_to_save, save_model

    classifier = values.classifier
    with ready_to_save(values.model), step("Fitting", spark):
        numeric = [*(values.score or ()), values.inclusion]
        rows = read_input(spark, values, _training_columns(values), numeric).rows
        if classifier.startswith(SCHEMES):
            classifier = load_model(classifier, allow_pickle=values.allow_pickle)
        model = _call(prevspark.fit, values, rows, classifier=classifier)
        save_model(model, values.model)
    summaries.print_model(model)
    print(f"Saved model {model.fingerprint} to {values.model}")


def _training_columns(values: Values) -> list[str | None]:
    return [values.text, values.embedding, values.label, values.predicted, *(values.group or ())]


def score(spark: "SparkSession", values: Values) -> None:
    with step("Scoring", spark):
        output = output_at(spark, values, values.output)
        rows, model, _ = read_documents(spark, values, values.keep or ())
        scores = _call(prevspark.score, values, rows, model=model)
        total, nulls = row_and_null_counts(output.write(scores) if values.output else scores)
    if not values.output:
        summaries.print_first_rows(scores)
    print_written(f"{total:,} rows", values.output)
    if nulls:
        print(f"{nulls:,} of them had no usable text or score, and their results are null.")


def estimate(spark: "SparkSession", values: Values) -> None:
    """One `Estimation` gives both tables, so that the model and the audit are read once."""
    from prevspark.jobs.estimate.api import Estimation

    lineage = input_lineage(values)
    with step("Estimating", spark):
        output = output_at(spark, values, values.output)
        rows, model, audit = read_documents(spark, values, [] if values.audit else [values.label])
        job = Estimation.of(rows, vars(values) | {"model": model, "audit": audit})
        if values.counts_output:
            write_table(
                job.counts(rows), values.counts_output, period=values.period, lineage=lineage
            )
            if not job.audited:  # which knows rows that counts do not keep apart
                rows = read_table(spark, values.counts_output, values.period)
        results = output.write(job.results(rows))
    summaries.print_prevalence(
        results, values.output, bool(values.label and job.bound.columns), job
    )
    if values.fail_on_alerts:
        _fail_on_alerts(values, new_alerts(results), _ABOVE)


def sample(spark: "SparkSession", values: Values) -> None:
    keep = values.keep
    with step("Drawing the sample", spark):
        output = output_at(spark, values, values.output)
        if output.file:
            check_new_file(output.file)
        rows, model, audit = read_documents(spark, values, [*(keep or ()), values.vote])
        # The audit is later narrowed by its period.
        if (keep or values.vote) and values.period_column:
            keep = [*(keep or ()), values.period_column]
        drawn = _call(prevspark.sample, values, rows, model=model, audit=audit, keep=keep)
        total = output.write_sample(drawn)
    if not values.output:
        summaries.print_first_rows(drawn)
        print_written(f"{total:,} row(s)", None)
        return
    label = options_of(drawn)["label"]
    if values.recheck:
        print(f"Wrote {total:,} row(s) to {values.output}. Have someone else fill in {label!r}.")
        print("Then give estimate both sheets as --audit, in one folder or one table.")
        return
    replaces = " They include the earlier audit's, and take its place." if audit is not None else ""
    if audit is not None and (values.where or values.period):
        replaces = " Keep the earlier audit: they may hold only its rows of this period and filter."
    print(f"Wrote {total:,} row(s) to {values.output}.{replaces}")
    job = "regress" if values.formula else "estimate"
    print(f"Fill in {label!r} from the top, and give it to {job} with --audit and --label.")
    if options_of(drawn).get("outcome") == TAGS:
        print("Join a row's tags with semicolons, and write [] if it has none.")
    elif values.vote or len(values.score or ()) > 1:
        print("To rank the judges, give it to errors with --audit and --gold.")


def trend(spark: "SparkSession", values: Values) -> None:
    from prevspark.io.model_store import load_model
    from prevspark.jobs.estimate.counts import with_more_counts

    lineage = input_lineage(values)
    with step("Following the rates", spark):
        output = output_at(spark, values, values.output)
        contributions_output = output_at(spark, values, values.contributions_output)
        previous = check_output(spark, values.alerts_output) if values.alerts_output else None
        columns = [values.time, None if values.audit else values.label]
        rows, model, audit = read_documents(spark, values, columns)
        if values.more_counts:
            more = meeting_where(read_table(spark, values.more_counts), values)
            rows = with_more_counts(rows, more, values.time)
        earlier = [
            load_model(path, allow_pickle=values.allow_pickle)
            for path in values.earlier_model or ()
        ]
        tables = _call(
            prevspark.trend,
            values,
            rows,
            model=model,
            audit=audit,
            previous_alerts=previous,
            earlier_model=earlier,
        )
        rates = output.write(tables.rates)
        if values.contributions_output:
            contributions_output.write(tables.contributions)
        # The alerts go last, because the rates are marked by what that table held before.
        if values.alerts_output:
            write_table(tables.alerts, values.alerts_output, lineage=lineage)
    summaries.print_trend(rates, values.output)
    summaries.print_on_labels(getattr(metadata_of(tables.rates), "lineage", {}))
    alerts = read_table(spark, values.alerts_output) if values.alerts_output else tables.alerts
    new = summaries.print_alerts(alerts, values.alerts_output)
    tables.unpersist()
    _fail_on_alerts(values, new)


def _fail_on_alerts(values: Values, new: int, what: str = "new alert(s)") -> None:
    if new and values.fail_on_alerts:
        raise PrevsparkError(f"There are {new:,} {what}. All output has been written.")


def regress(spark: "SparkSession", values: Values) -> None:
    with step("Fitting the regression", spark):
        output = output_at(spark, values, values.output)
        rows, model, audit = read_documents(spark, values, [] if values.audit else [values.label])
        coefficients = _call(prevspark.regress, values, rows, model=model, audit=audit)
        output.write(coefficients)
    summaries.print_coefficients(coefficients, values.output)


def compare(spark: "SparkSession", values: Values) -> None:
    with step("Comparing", spark):
        output = output_at(spark, values, values.output)
        differences = output.write(_call(prevspark.compare, values, read_results(spark, values)))
    summaries.print_comparison(differences, values.output)


def errors(spark: "SparkSession", values: Values) -> None:
    with step("Estimating the error rates", spark):
        # --labels-output takes the table `labels`, and so on.
        places = {"error_rates": values.output} | {
            key.removesuffix("_output"): place
            for key, place in vars(values).items()
            if key.endswith("_output") and place
        }
        outputs = {name: output_at(spark, values, place) for name, place in places.items()}
        gold = None if values.audit or values.source else values.gold  # it may name a source
        columns = [*(values.domain or ()), *(values.group or ()), values.item, values.source, gold]
        columns.append(values.cluster)
        numeric = [
            *(values.classifiers or [values.vote]),
            None if values.audit else values.inclusion,
        ]
        votes = read_input(spark, values, [*columns, *(values.predicted or ())], numeric)
        audit = read_audit(votes, values, [values.gold])
        results = _call(prevspark.errors, values, votes.rows, audit=audit)
        tables = {name: getattr(results, name) for name in outputs}
    for name, output in outputs.items():
        with step(f"Writing {output.place}" if output.place else "Estimating", spark):
            tables[name] = output.write(tables[name])
    summaries.print_error_rates(tables["error_rates"], values.output)


def backtest(spark: "SparkSession", values: Values) -> None:
    from prevspark.jobs.backtest.splits import labels_from_ratings

    def progress(done: int, total: int) -> None:
        print(f"\rModel {done} of {total}", file=sys.stderr)

    positive = values.positive
    # Its stages are too short to be worth a bar, unless they embed texts.
    with step("Backtesting", spark if values.encoder else None):
        output = output_at(spark, values, values.output)
        summary_output = output_at(spark, values, values.summary_output or _summary_beside(output))
        numeric = [*(values.score or ()), values.label if values.outcome == "mean" else None]
        rows = read_input(spark, values, _training_columns(values), numeric).rows
        if values.label_threshold is not None:
            rows = labels_from_ratings(rows, values.label, values.label_threshold)
            positive = positive or "positive"
        tables = _call(prevspark.backtest, values, rows, positive=positive, progress=progress)
        output.write(tables.results)
        summary = summary_output.write(tables.summary)
    summaries.print_backtest(summary)
    print_written("each group's results", output.place)
    if summary_output.place:
        print_written("the summary", summary_output.place)


def _summary_beside(output: Output) -> str | None:
    if output.file:
        return str(output.file.with_stem(f"{output.file.stem}_summary"))
    return output.place and f"{output.place.rstrip('/')}_summary"


def report(spark: "SparkSession", values: Values) -> None:
    from prevspark.reporting.queries import open_table
    from prevspark.reporting.report import write_report

    file = check_destination(values.output) if values.output else None
    with step("Drawing the report", spark):
        rows, lineage = open_table(values.input, values.encoding)
        if values.where:
            rows, lineage["filter"] = meeting_where(rows, values), values.where
        new = new_alerts(rows) if values.fail_on_alerts else 0
        headline = write_report(rows, file, values.title, lineage)
    print(f"{headline}.")
    print_written("the report", values.output)
    _fail_on_alerts(values, new, *[_ABOVE] * ("decision" in rows.columns))


def export(spark: "SparkSession", values: Values) -> None:
    with step("Exporting", spark):
        rows = read_input(spark, values, values.keep or ()).rows
        total = _call(prevspark.export, values, rows, values.output)
    print(f"Wrote {total:,} row(s) to {values.output}")
