import csv
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pyspark.sql import functions as F
from scipy.special import expit

import prevspark
from prevspark import PrevsparkError, PrevsparkWarning
from prevspark.cli.main import main
from prevspark.io.delta import read_table
from prevspark.jobs.sample.ranking import xxhash64

pytestmark = pytest.mark.filterwarnings("ignore::prevspark.PrevsparkWarning")
N = 30_000  # more than the pool holds


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    p = expit(random.normal(-2, 2.5, N))
    group = random.choice(["large", "medium", "small"], N, p=[0.9, 0.09, 0.01])
    rows = {"id": range(N), "g": group, "p": p, "truth": (random.random(N) < p) * 1}
    return pd.DataFrame(rows).assign(views=random.lognormal(0, 1, N))


@pytest.fixture(scope="module")
def rows(spark, table, tmp_path_factory):
    path = tmp_path_factory.mktemp("sampled") / "rows.parquet"
    table.to_parquet(path)
    return spark.read.parquet(str(path))


def test_the_rows_follow_the_seed_and_not_the_partitions(rows):
    given = {"score": "p", "weight": "views", "group": "g", "size": 300}
    first = prevspark.sample(rows, **given).toPandas()
    assert list(first) == [*rows.columns, "audit_key", "inclusion_probability", "label"]
    assert (len(first), first["id"].nunique(), first["label"].count()) == (300, 300, 0)
    pd.testing.assert_frame_equal(prevspark.sample(rows.repartition(7), **given).toPandas(), first)
    other = prevspark.sample(rows, seed=1, **given).toPandas()
    assert len(set(other["id"]) & set(first["id"])) < 100
    assert first["g"].value_counts().between(70, 130).all()
    within = first[first["g"] == "large"]
    per_view = within["inclusion_probability"] / within["views"]
    assert np.corrcoef(per_view, np.sqrt(within["p"] * (1 - within["p"])))[0, 1] > 0.99


def test_the_width_that_is_asked_for_comes_out(table, rows):
    with pytest.warns(PrevsparkWarning, match="about 3 points wide"):
        drawn = prevspark.sample(rows, score="p", width=0.03).toPandas()
    assert (1 / drawn["inclusion_probability"]).sum() == pytest.approx(N, rel=0.1)
    audit = rows.sparkSession.createDataFrame(drawn.drop(columns="label"))
    [total] = prevspark.estimate(
        rows, score="p", positive=1, audit=audit, label="truth", method="design"
    ).collect()
    assert total["upper"] - total["lower"] == pytest.approx(0.03, rel=0.2)
    assert abs(total["estimate"] - table["truth"].mean()) < 3 * total["sd"]
    assert total["status"] == "ok"


def test_equal_rows_are_drawn_one_by_one(spark):
    verdict = F.when(F.col("id") % 10 == 0, "flag").otherwise("fine").alias("verdict")
    rows = spark.range(N).select(verdict, F.create_map(F.lit("a"), F.lit(1)).alias("extra"))
    drawn = prevspark.sample(rows, score="verdict", size=400).toPandas()
    stands_for = (1 / drawn["inclusion_probability"]).groupby(drawn["verdict"]).sum()
    assert stands_for.tolist() == pytest.approx([0.9 * N, 0.1 * N], rel=0.3)
    assert 55 < (drawn["verdict"] == "flag").sum() < 150


def test_the_random_numbers_are_sparks_own_hashes(spark):
    rows = spark.range(-3, 4).selectExpr("id * 1234567890123456789 AS a", "int(id) AS b")
    found = rows.withColumn("hash", F.xxhash64("a", "b")).toPandas()
    ours = xxhash64(found["a"].to_numpy(), found["b"].to_numpy())
    assert ours.view(np.int64).tolist() == found["hash"].tolist()


def test_a_top_up_draws_other_rows_and_the_rounds_stand_for_the_input_once(rows):
    few = rows.where("id < 1000")
    first = prevspark.sample(few, score="p", size=300).withColumn("label", F.col("truth"))
    both = prevspark.sample(few, score="p", size=400, audit=first).toPandas()
    assert (len(both), both["id"].nunique(), both["label"].count()) == (700, 700, 300)
    assert (1 / both["inclusion_probability"]).sum() == pytest.approx(1000, abs=90)  # 3 sd
    with pytest.warns(PrevsparkWarning, match="Only 700 row"):
        rest = prevspark.sample(few, score="p", size=900, audit=first).toPandas()
    assert rest["inclusion_probability"].tolist() == pytest.approx([1] * 1000)
    assert prevspark.sample(few, score="p", width=0.5, audit=first).count() == 300


AWKWARD = [
    "=SUM(A1)",
    "@team",
    "-lovely",
    "'=quoted",
    'two\nlines; "both"',
    "bell\x07 _x0041_",
    "007",
    "",
]


@pytest.mark.parametrize("file", ["to-label.csv", "to-label.xlsx"])
def test_a_file_is_filled_in_and_handed_straight_back(
    spark, reviews, model, tmp_path, monkeypatch, capsys, file
):
    monkeypatch.chdir(tmp_path)
    everything = reviews[600:].reset_index(names="id")
    everything["hotel"] = np.resize(AWKWARD, len(everything))
    everything["text"] = everything["hotel"] + " " + everything["text"]
    everything.drop(columns="label").to_parquet("all.parquet")
    prevspark.save_model(model, "model")
    given, truth = (
        "--input all.parquet --model model --group hotel",
        everything.set_index("id")["label"],
    )
    main(f"sample {given} --size 140 --output {file}".split())

    if file.endswith("csv"):
        cells = list(csv.reader(Path(file).read_text("utf-8-sig").splitlines(keepends=True)))
        assert not any(cell.startswith(("=", "@", "-")) for row in cells for cell in row)
        with open(file, "w", encoding="utf-8", newline="") as stream:
            csv.writer(stream).writerows(
                [cells[0], *([*row[:-1], truth[int(row[0])]] for row in cells[1:-5]), *cells[-5:]]
            )
    else:
        book = openpyxl.load_workbook(file)
        assert {cell.data_type for row in book.active.rows for cell in row if cell.value} == {"s"}
        for row in list(book.active.rows)[1:-5]:
            row[-1].value = truth[int(row[0].value)]
        book.save(file)
    with pytest.raises(SystemExit, match="may hold labels"):
        main(f"sample {given} --size 140 --output {file}".split())

    main(f"estimate {given} --audit {file} --label label --output shares".split())
    printed = capsys.readouterr()
    assert "5 row(s) of the audit have no label" in printed.err
    assert "The audit's 135 labels are as precise as about" in printed.out
    shares = read_table(spark, "shares").toPandas()
    assert sorted(shares["hotel"]) == sorted(AWKWARD)
    assert set(shares["status"]) == {"ok"}

    main(f"sample {given} --audit {file} --size 400 --output more".split())
    more = read_table(spark, "more").toPandas()
    assert (len(more), more["id"].nunique(), more["label"].count()) == (535, 535, 135)
    assert set(more["hotel"]) == set(AWKWARD)


def test_a_rerun_does_not_erase_the_labels_in_a_table(spark, rows, tmp_path):
    drawn = prevspark.sample(rows.where("id < 100"), score="p", size=10)
    prevspark.write_table(drawn, tmp_path)
    spark.sql(f"UPDATE delta.`{tmp_path}` SET label = 'yes' WHERE p > 0")
    with pytest.raises(PrevsparkError, match=r"holds 10 label\(s\), and was left untouched"):
        prevspark.write_table(drawn, tmp_path)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"score": "p"}, "one of `size` and `width`"),
        ({"score": "p", "width": 5}, "between 0 and 1, such as 0.05"),
        ({"vote": "p", "size": 5}, "`item` and `vote` together"),
        ({"score": "prose", "size": 5}, "only the score"),
        ({"score": "p", "size": 5, "keep": "idd"}, "Did you mean 'id'"),
    ],
)
def test_mistakes_are_named(rows, given, message):
    with pytest.raises(PrevsparkError, match=message):
        prevspark.sample(rows.where("id < 500").selectExpr("*", "concat('a', id) prose"), **given)
