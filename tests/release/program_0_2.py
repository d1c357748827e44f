"""A user's scheduled program, written against release 0.2.0. Do not edit it to make a test pass.

Under 0.2.0, `train` and a `scheduled_run` for each of the first five days made
tests/fixtures/release-0.2. Paths are relative to that folder.
"""

import shlex

import pandas as pd

import prevspark
from prevspark.cli.main import main

TASK = {"label": "label", "positive": "positive", "group": "hotel", "drawn": "random"}


def command(line):
    main(shlex.split(line))


def train(folder):
    labelled = pd.read_parquet("labelled.parquet")
    sources = {
        "words": {"text": "text"},
        "embedding": {"embedding": "vector"},
        "both": {"text": "text", "embedding": "vector"},
        "logits": {"score": "logit", "score_scale": "logit"},
    }
    for name, source in sources.items():
        prevspark.save_model(prevspark.fit(labelled, **source, **TASK), f"{folder}/{name}.model")


def scheduled_run(day):
    command(
        "estimate --input reviews.parquet --model models/both.model --group hotel --rollup "
        f"--audit audit.csv --label label --method hierarchical,pcc --period-column day "
        f"--period {day} --output tables/shares --counts-output tables/counts"
    )
    command(
        "trend --input tables/counts --model models/both.model --group hotel --output tables/trend "
        "--alerts-output tables/alerts --contributions-output tables/contributions"
    )


def once():
    spark, reviews = prevspark.get_session(), pd.read_parquet("reviews.parquet")
    drawn = prevspark.sample(reviews, "models/words.model", size=20, keep="hotel")
    prevspark.write_table(drawn, "tables/sample")
    votes = prevspark.read_source(spark, "votes.csv")
    rates = prevspark.errors(votes, ["model", "judge", "vendor"], gold="label").error_rates
    prevspark.write_table(rates, "tables/errors")
    prevspark.write_table(prevspark.compare(rates, reference="model"), "tables/comparison")
