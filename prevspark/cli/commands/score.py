from prevspark.cli import common
from prevspark.cli import prevalence_options as shared
from prevspark.cli.options import Command, Option, Values
from prevspark.cli.progress import step


def run(values: Values) -> None:
    from prevspark.api.estimate import score
    from prevspark.spark.io.delta import read_table, write_table
    from prevspark.spark.summaries.printed import row_and_null_counts

    spark = common.start_spark(COMMAND, values)
    with step("Scoring", spark):
        rows, model = shared.documents_and_model(spark, values, values.keep or ())
        scores = score(rows, keep=values.keep, **model)
        lineage = common.input_lineage(values)
        write_table(scores, values.output, period=values.period, lineage=lineage)
        total, nulls = row_and_null_counts(read_table(spark, values.output, values.period))
    print(f"Wrote {total:,} rows to {values.output}")
    if nulls:
        print(f"{nulls:,} of them had no usable text or score, and their results are null.")


COMMAND = Command(
    "score",
    "Write each document's probability, log L+ and log L-.",
    [
        common.INPUT,
        common.WHERE,
        common.ENCODING,
        *shared.MODEL_OPTIONS,
        Option("keep", "COLS", "input columns to copy to the output, if not all", many=True),
        common.PERIOD,
        common.PERIOD_COLUMN,
        common.OUTPUT,
    ],
    run,
    "prevspark score --input all.csv --model out/model --keep id --output out/scores",
    shared.model_mistakes,
)
