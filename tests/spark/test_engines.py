"""Spark in this process, and the local engine in others, on the same tables."""

import json
import os
import shlex
import subprocess
import sys

import pandas as pd
import pytest

import prevspark
from prevspark.cli.main import main
from prevspark.spark.io.delta import read_lineage, read_table
from prevspark.spark.io.metadata import metadata_of
from tests.engines import spark_only

pytestmark = spark_only

COMMANDS = """
import json, sys
from prevspark.cli.main import main
for line in json.loads(sys.argv[1]):
    main([*line, "--engine", "local"])
"""


def on_the_local_engine(*lines):
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYSPARK_")}
    command = [sys.executable, "-c", COMMANDS, json.dumps(lines)]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def in_order(spark, table, period=None):
    rows = read_table(spark, table, period).toPandas().drop(columns="shared_error")
    return rows.sort_values(list(rows.columns[:4]), ignore_index=True)


@pytest.mark.parametrize("hotel", ["hotel", "the hotel"], ids=["plain", "column mapping"])
def test_each_engine_extends_the_others_tables_with_the_same_figures(
    spark, reviews, tmp_path, monkeypatch, hotel
):
    monkeypatch.chdir(tmp_path)
    reviews[:600].to_csv("labelled.csv", index=False)
    reviews[600:].rename(columns={"hotel": hotel}).to_parquet("all", partition_cols=["day"])
    fit = shlex.split("fit --input labelled.csv --text text --label label --model")

    def estimate(output, period):
        line = f"estimate --input all --model sail.model --output {output} --period".split()
        return [*line, period, "--group", f"{hotel},day", "--counts-output", f"{output}-counts"]

    on_the_local_engine([*fit, "sail.model"], estimate("ours", "it's 1"))
    for line in ([*fit, "spark.model"], estimate("theirs", "it's 1"), estimate("ours", "b")):
        main(line)
    assert len({prevspark.load_model(f"{n}.model").fingerprint for n in ("sail", "spark")}) == 1
    on_the_local_engine(
        estimate("theirs", "b"),
        estimate("theirs", "it's 1"),
        ["report", "--input", "ours", "--output", "page.html"],
    )

    expected = in_order(spark, "ours", "b")
    for table, period in [("ours", "it's 1"), ("theirs", "it's 1"), ("theirs", "b")]:
        pd.testing.assert_frame_equal(in_order(spark, table, period), expected, rtol=1e-9)
    assert read_table(spark, "ours").dtypes == read_table(spark, "theirs").dtypes
    assert metadata_of(read_table(spark, "ours")).keys == [hotel, "day"]
    lineage = read_lineage(spark, "theirs")
    assert (lineage["table_version"], lineage["period"], lineage["input"]) == (2, "it's 1", "all")
    assert read_lineage(spark, "ours")["written"][:19] in (tmp_path / "page.html").read_text()


def test_a_process_has_one_engine(spark):
    assert prevspark.get_session(engine="spark") is prevspark.get_session()
    with pytest.raises(prevspark.PrevsparkError, match="another engine than 'local' is running"):
        prevspark.get_session(engine="local")
