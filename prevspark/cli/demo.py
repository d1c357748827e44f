"""The demo: the jobs run on synthetic data, with their estimates printed beside the truth."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

import prevspark
from prevspark.cli.options import Values
from prevspark.cli.start import start_spark
from prevspark.cli.summaries import print_label_savings
from prevspark.cli.terminal import print_table, step
from prevspark.exceptions import PrevsparkError
from prevspark.io.delta import read_table
from prevspark.io.outputs import write_as_sheet
from prevspark.io.sources import read_source
from prevspark.reporting.printed import first_rows
from prevspark.simulate.reviews import simulate_reviews
from prevspark.simulate.votes import votes_table

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_LABELLED = 2000
_AUDITED = 300
_ROWS_SHOWN = 10
_MOST_ROWS = 100  # more than either table has
_MARKER = "SYNTHETIC.txt"
_NOTICE = "All data here is synthetic: it is simulated, so that the truth is known."


def run_demo(values: Values) -> None:
    folder = Path(values.output).absolute()
    _claim(folder)
    print(_NOTICE)
    spark = start_spark(values)
    reviews = _shares(spark, folder, values.seed)
    _audit(spark, folder, reviews, values.seed)
    _error_rates(spark, folder, values.seed)
    with step("Writing the reports", spark):
        for name in ("errors", "audited", "shares"):
            prevspark.report(folder / name, folder / f"{name}.html")
    print(f"\nThe inputs, the model and the Delta tables are in {values.output}")
    print(f"Report on the error rates: {Path(values.output, 'errors.html')}")
    print(f"Report on the audited shares: {Path(values.output, 'audited.html')}")
    print(f"Report on the shares: {Path(values.output, 'shares.html')}")


def _claim(folder: Path) -> None:
    """The demo's files have common names, so it must not write among the user's own."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()) and not (folder / _MARKER).exists():
            raise PrevsparkError(f"{str(folder)!r} holds other files. Give --output a new folder.")
        (folder / _MARKER).write_text(_NOTICE + "\n")
    except OSError as error:
        raise PrevsparkError(f"{str(folder)!r} cannot be written: {error.strerror}.") from error


def _shares(spark: "SparkSession", folder: Path, seed: int) -> pd.DataFrame:
    """Returns the reviews, with their true labels."""

    everything = simulate_reviews(groups=40, mean_size=500, seed=seed)
    labelled, reviews = everything[:_LABELLED], everything[_LABELLED:]
    labelled.to_csv(folder / "labelled.csv", index=False)
    reviews.drop(columns="label").to_csv(folder / "reviews.csv", index_label="review")
    with step(f"Fitting on {_LABELLED:,} labelled reviews", spark):
        rows = read_source(spark, str(folder / "labelled.csv"))
        model = prevspark.fit(rows, text="text", label="label", positive="positive", group="hotel")
        prevspark.save_model(model, folder / "model")
    with step(f"Estimating from {len(reviews):,} unlabelled reviews", spark):
        rows = read_source(spark, str(folder / "reviews.csv"))
        prevspark.write_table(prevspark.estimate(rows, model, group="hotel"), folder / "shares")
        columns = ["hotel", "n", "estimate", "lower", "upper"]
        estimates = first_rows(read_table(spark, folder / "shares"), columns, _MOST_ROWS)

    truth = (reviews["label"] == "positive").groupby(reviews["hotel"]).mean()
    print("\nWhat share of each hotel's reviews is positive?")
    _print_beside_truth(columns, [[*row, truth[row["hotel"]]] for row in estimates])
    return reviews


def _audit(spark: "SparkSession", folder: Path, reviews: pd.DataFrame, seed: int) -> None:
    """The loop that users run: sample, label, estimate. The simulation stands in for a person."""

    rows, file = read_source(spark, str(folder / "reviews.csv")), folder / "audit.csv"
    with step(f"Drawing {_AUDITED} reviews to label", spark):
        file.unlink(missing_ok=True)
        write_as_sheet(prevspark.sample(rows, folder / "model", size=_AUDITED, seed=seed), file)
    drawn = pd.read_csv(file)
    drawn.assign(label=drawn["review"].map(reviews["label"])).to_csv(file, index=False)
    with step("Estimating from those labels", spark):
        audit, methods = read_source(spark, str(file)), ["hierarchical", "design", "labels"]
        total = prevspark.estimate(
            rows, folder / "model", audit=audit, label="label", method=methods
        )
        prevspark.write_table(total, folder / "audited")
        stored = read_table(spark, folder / "audited")
        columns = ["method", "estimate", "lower", "upper"]
        estimates = first_rows(stored, columns, _MOST_ROWS)

    truth = (reviews["label"] == "positive").mean()
    print(f"\nAnd of all reviews, once {_AUDITED} that `sample` chose have been labelled?")
    print_table([*columns, "truth"], [[*row, float(truth)] for row in estimates])
    print_label_savings(stored, grouped=False)


def _error_rates(spark: "SparkSession", folder: Path, seed: int) -> None:

    votes = votes_table(seed=seed)
    names = [name for name in votes.columns if name not in ("domain", "item", "label")]
    votes.drop(columns="label").to_csv(folder / "votes.csv", index=False)
    with step(f"Estimating error rates from {len(votes):,} unlabelled items", spark):
        rows = read_source(spark, str(folder / "votes.csv"))
        rates = prevspark.errors(rows, classifiers=names, domain="domain").error_rates
        prevspark.write_table(rates, folder / "errors")
        columns = ["domain", "classifier", "error", "lower", "upper"]
        estimates = first_rows(read_table(spark, folder / "errors"), columns, _MOST_ROWS)

    truth = votes[names].ne(votes["label"], axis=0).groupby(votes["domain"]).mean()
    print("\nHow often is each classifier wrong?")
    _print_beside_truth(columns, [[*row, truth.loc[row[0], row[1]]] for row in estimates])


def _print_beside_truth(columns: list[str], rows: list[list[float]]) -> None:
    """Each row ends in an estimate, its two bounds and the truth."""
    print_table([*columns, "truth"], rows[:_ROWS_SHOWN])
    held = sum(lower <= truth <= upper for *_, lower, upper, truth in rows)
    error = sum(abs(row[-4] - row[-1]) for row in rows) / len(rows)
    print(f"Of {len(rows)} 90% intervals, {held} hold the truth. The mean error is {error:.3f}.")
