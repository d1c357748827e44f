import os
import subprocess
import sys
from pathlib import Path

import pytest

import prevspark
from prevspark.cli.main import main
from prevspark.engine.session import QUICK_START, maven_mirror
from prevspark.io.delta import read_lineage, read_table
from tests.engines import spark_only


@pytest.fixture
def files(spark, reviews, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reviews[600:].drop(columns="label").to_csv("all.csv", index=False)
    prevspark.save_model(model, "model")
    return tmp_path


def run(line):
    main(line.split())


@pytest.mark.usefixtures("files")
@pytest.mark.end_to_end
def test_daily_runs_then_a_roll_up_from_the_counts_alone(spark, reviews, capsys):
    daily = "estimate --input all.csv --model model --group hotel --period-column day"
    daily += " --counts-output counts --output daily --period"
    for day in ("2026-01-09", "2026-01-02"):
        run(f"{daily} {day}")
    with pytest.raises(SystemExit, match="The input has no rows"):
        run(f"{daily} 2026-01-09 --where 1=0")
    per_day = reviews[600:]["day"].astype(str).value_counts()
    found = dict(read_table(spark, "daily").groupBy("period").sum("n").collect())
    assert found == {day: per_day[day] for day in ("2026-01-02", "2026-01-09")}
    assert read_lineage(spark, "daily")["input"] == "all.csv"

    os.remove("all.csv")
    capsys.readouterr()
    run("estimate --input counts --model model --period 2026-01 --period-column period --output m")
    assert f"1 group(s) from {sum(found.values())} documents" in capsys.readouterr().out
    run("compare --input daily --previous --output change")
    assert {row["reference"] for row in read_table(spark, "change").collect()} == {"2026-01-02"}


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    "command",
    [
        "score --input all.csv --model model --keep hotel",
        "errors --input votes.csv --classifiers a,b,c --method majority",
    ],
)
def test_an_empty_input_leaves_the_periods_earlier_rows(spark, command):
    Path("votes.csv").write_text("a,b,c\n" + "1,1,0\n0,0,0\n1,0,1\n" * 20)
    run(f"{command} --output out --period 2026-01")
    before = sorted(read_table(spark, "out").collect(), key=repr)
    with pytest.raises(SystemExit, match="no rows"):
        run(f"{command} --output out --period 2026-01 --where 1=0")
    assert sorted(read_table(spark, "out").collect(), key=repr) == before != []


@pytest.mark.usefixtures("files")
def test_score_writes_a_row_for_each_document(spark, reviews):
    run("score --input all.csv --model model --keep hotel --output scores")
    scores = read_table(spark, "scores")
    assert scores.columns == ["hotel", "probability", "log_l_pos", "log_l_neg"]
    assert scores.where("log_l_pos IS NOT NULL").count() == len(reviews) - 600


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--input all.csv --model model --group hotle", "Did you mean 'hotel'"),
        ("--input nothing.csv --model model", "nothing.csv"),
        ("--input all.csv --model all.csv", "not a prevspark model"),
        ("--input all.csv --model model --where nope>1", "--where 'nope>1' is not valid"),
        ("--input all.csv --score text --train-prior 0.5", "No row has probabilities"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(files, flags, message):
    with pytest.raises(SystemExit, match=message) as raised:
        run(f"estimate {flags} --output out")
    assert "\n" not in raised.value.code
    assert not (files / "out").exists()


def test_a_refusal_on_an_executor_is_one_line(spark, files):
    spark.sql("SELECT repeat('ab', 5000001) AS text").write.parquet(str(files / "huge"))
    with pytest.raises(SystemExit) as raised:
        run("estimate --input huge --model model --method cc --output out")
    assert raised.value.code.startswith("prevspark: error: A document has 10,000,002 bytes")
    assert not list(files.glob("out/_delta_log/*.json"))


@spark_only
@pytest.mark.end_to_end
def test_a_new_process_starts_quietly_and_keeps_its_catalog(spark, files):
    launched_here = ("PYSPARK_GATEWAY_PORT", "PYSPARK_GATEWAY_SECRET")
    env = {name: value for name, value in os.environ.items() if name not in launched_here}
    env["JAVA_TOOL_OPTIONS"] = QUICK_START
    line = "estimate --input all.csv --model model --method cc --output reviews.shares"
    done = subprocess.run(
        [sys.executable, "-m", "prevspark", *line.split()], env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert all(
        line.startswith(("Starting Spark", "Estimating")) for line in done.stderr.splitlines()
    )
    assert done.stdout.endswith("Wrote 1 row(s) to reviews.shares\n")
    assert (files / "metastore_db").is_dir()
    assert read_table(spark, files / "spark-warehouse" / "reviews.db" / "shares").count() == 1


@pytest.mark.parametrize(
    ("mirror_of", "found"), [("central", True), ("*", True), ("*,!central", False), ("x", False)]
)
def test_the_mirror_of_central_is_taken_from_mavens_settings(tmp_path, mirror_of, found):
    settings, url = tmp_path / "settings.xml", "https://mirror.example/maven"
    settings.write_text(
        '<settings xmlns="urn:example:settings"><mirrors><mirror>'
        f"<mirrorOf>{mirror_of}</mirrorOf><url>{url}</url></mirror></mirrors></settings>"
    )
    assert maven_mirror(settings) == (url if found else None)
