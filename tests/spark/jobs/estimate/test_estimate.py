import math
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F
from scipy.special import expit

import prevspark
from prevspark import PrevsparkError, PrevsparkWarning
from tests.engines import ON_SAIL, counting_reads, spark_only
from tests.reference import equation_11
from tests.samples import WITHOUT_AUDIT, calibrated

GIVEN = {"score": "p", "train_prior": 0.5, "method": "implicit"}


def in_order(results):
    return sorted((tuple(row) for row in results.collect()), key=repr)


def by(results, key):
    return {row[key]: row for row in results.collect()}


def test_implicit_equals_equation_11_on_the_documents_scores(documents, model, reviews):
    found = by(prevspark.estimate(documents, model, group="hotel", method="implicit"), "hotel")
    assert len(found) == 6
    for hotel, rows in reviews[600:].groupby("hotel"):
        p = expit(model._parts.scorer.scores(pa.array(rows["text"]))[:, 0])
        ours = [found[hotel][name] for name in ("estimate", "lower", "upper", "mean", "sd")]
        assert ours == pytest.approx(equation_11(p, model.train_prior["positive"]), abs=0.002)
        assert (found[hotel]["n"], found[hotel]["class"]) == (len(rows), "positive")


def test_every_method_is_identical_under_any_partitioning(documents, model, setting):
    options = {"group": "hotel", "method": WITHOUT_AUDIT, "curve": True}
    whole = in_order(prevspark.estimate(documents.coalesce(1), model, **options))
    setting("spark.sql.execution.arrow.maxRecordsPerBatch", "97")
    setting("spark.sql.adaptive.enabled", "false")
    scattered = documents.repartition(4, F.rand(1))
    assert in_order(prevspark.estimate(scattered, model, **options)) == whole
    assert len(whole) == 6 * len(WITHOUT_AUDIT)


def test_a_group_whose_rows_span_many_batches_is_one_row(spark, setting):
    setting("spark.sql.execution.arrow.maxRecordsPerBatch", "2")
    rows = spark.range(60, numPartitions=5).select(
        (F.col("id") % 2).alias("g"), F.lit(0.8).alias("p")
    )
    found = prevspark.estimate(rows, group="g", **GIVEN).select("g", "n")
    assert in_order(found) == [(0, 30), (1, 30)]


def test_all_methods_and_levels_read_the_documents_once(documents, model, tmp_path):
    watched, read = counting_reads(documents, tmp_path / "read")
    results = prevspark.estimate(
        watched, model, group="hotel", method=WITHOUT_AUDIT, level=[0.5, 0.9]
    )
    before = read()  # all of them on the local engine, which counts at once
    assert len(results.collect()) == 6 * len(WITHOUT_AUDIT) * 2
    assert read() - before == (0 if ON_SAIL else documents.count())


def test_the_default_is_hierarchical_and_uses_the_groups_own_labels(documents, model, reviews):
    truth = (reviews[600:]["label"] == "positive").groupby(reviews["hotel"]).mean()
    known = by(prevspark.estimate(documents, model, group="hotel"), "hotel")
    renamed = documents.withColumn("hotel", F.concat("hotel", F.lit("?")))
    unknown = by(prevspark.estimate(renamed, model, group="hotel"), "hotel")
    assert {row["method"] for row in known.values()} == {"hierarchical"}
    assert np.mean([abs(row["estimate"] - truth[hotel]) for hotel, row in known.items()]) < 0.05
    assert sum(row["sd"] for row in known.values()) < sum(row["sd"] for row in unknown.values())


def test_the_default_resolves_30_in_100000_and_the_grid_says_that_it_cannot(spark):
    rows = spark.range(100_000).select((F.col("id") < 30).alias("p"))
    options = GIVEN | {"method": "hierarchical,implicit"}
    found = by(prevspark.estimate(rows, **options), "method")
    assert found["hierarchical"]["estimate"] == pytest.approx(0.0003, abs=0.00003)
    assert (found["implicit"]["estimate"], found["implicit"]["status"]) == (0.001, "clipped")


def test_group_keys_of_any_type_come_back_as_they_went_in(spark):
    schema = (
        "big long, `a.b` string, `my group` date, `it's` timestamp, price decimal(9,2), raw binary,"
        "ratio double, flag boolean, p double"
    )
    keys = (2**53 + 1, "007", date(2026, 1, 2), datetime(2026, 1, 2, 3), Decimal("1.50"), b"\0")
    rows = [(*keys, -0.0, True, 0.9), (*keys, 0.0, True, 0.2), *[(None,) * 8 + (0.5,)] * 3]
    flat = spark.createDataFrame(rows, schema)
    nested = flat.select(
        F.array("big").alias("list"),
        F.struct("big", "flag").alias("pair"),
        F.create_map(F.lit("k"), "big").alias("map"),
        "p",
    )
    for frame in (flat, nested):
        names = frame.columns[:-1]
        results = prevspark.estimate(frame, group=names, **GIVEN)
        assert results.dtypes[: len(names)] == frame.dtypes[:-1]
        found, given = by(results, "n"), by(frame, "p")
        assert {n: row[: len(names)] for n, row in found.items()} == {
            2: given[0.9][:-1],
            3: given[0.5][:-1],
        }


def test_a_group_column_with_a_name_of_ours_is_kept_under_another(spark):
    rows = spark.createDataFrame([("first", 3, 0.9)], "class string, n int, p double")
    with pytest.warns(PrevsparkWarning, match="is written as 'group_"):
        (row,) = prevspark.estimate(rows, group=["class", "n"], **GIVEN).collect()
    assert (row["group_class"], row["group_n"], row["class"], row["n"]) == (
        "first",
        3,
        "positive",
        1,
    )


@pytest.mark.usefixtures("either_ansi_mode")
def test_bad_scores_are_left_out_and_counted(spark):
    bad = ["NaN", None, "-0.1", "1.5", "Infinity", "high"]
    rows = [("a", p) for p in ["0.9", "1", "0", *bad]] + [("b", None)]
    frame = spark.createDataFrame(rows, "g string, p string")
    found = by(prevspark.estimate(frame, group="g", **GIVEN), "g")
    assert (found["a"]["n"], found["a"]["n_left_out"], found["a"]["status"]) == (
        3,
        6,
        "rows_left_out",
    )
    assert found["a"]["estimate"] == pytest.approx(equation_11([0.9, 1, 0], 0.5)[0], abs=0.002)
    assert (found["b"]["n"], found["b"]["estimate"]) == (0, None)
    assert found["b"]["status"] == "no_documents,rows_left_out"
    with pytest.raises(PrevsparkError, match="No row has probabilities from 0 to 1 in 'p'"):
        prevspark.estimate(frame.where("g = 'b'"), **GIVEN)


def test_null_and_blank_texts_are_left_out_and_counted(spark, model):
    rows = [("a", "superb"), ("a", " \u00e9t\u00e9"), ("a", None), ("a", ""), ("a", " \t\u3000")]
    rows += [("b", None)]
    frame = spark.createDataFrame(rows, "g string, text string").repartition(2, "g")
    results = prevspark.estimate(frame, model, group="g", method="hierarchical,readme")
    assert set(in_order(results.select("g", "n", "n_left_out"))) == {("a", 2, 3), ("b", 0, 1)}


@spark_only
def test_a_score_as_number_array_or_vector_gives_the_same(spark):
    rows = [(p, [1 - p, p], Vectors.dense(1 - p, p)) for p in (0.125, 0.75, 0.875, 1.0)]
    frame = spark.createDataFrame([*rows, (None, None, None)], ["p", "array", "vector"])
    number, array, vector = (
        in_order(prevspark.estimate(frame, **GIVEN | {"score": name}).drop("model"))
        for name in frame.columns
    )
    assert number == array == vector


def test_weights_move_the_estimate_and_widen_the_interval(spark):
    rows = [(1.0, 9.0)] * 50 + [(0.0, 1.0)] * 50 + [(1.0, w) for w in (None, -1.0, math.nan, 0.0)]
    frame = spark.createDataFrame(rows, "p double, views double")
    options = GIVEN | {"method": "hierarchical,implicit,cc,pb-pcc"}
    for row in prevspark.estimate(frame, weight="views", **options).collect():
        assert row["estimate"] == pytest.approx(0.9, abs=0.01)
        assert (row["n"], row["n_left_out"], row["total_weight"]) == (101, 3, 500)
        assert row["n_effective"] == pytest.approx(500**2 / (50 * 81 + 50))


@spark_only
def test_three_classes_from_a_column_each(spark):
    random, prior, shares = np.random.default_rng(0), [0.5, 0.3, 0.2], [0.1, 0.3, 0.6]
    names = ["negative", "positive", "very negative"]
    columns = ["label", "p_negative", "p_positive", "p_very_negative"]
    labelled, test = (
        spark.createDataFrame(
            [(names[k], *p.tolist()) for k, p in zip(*sample, strict=True)], columns
        )
        for sample in (calibrated(random, 2000, each, prior, 2) for each in (prior, shares))
    )
    fitted = prevspark.fit(labelled, score=columns[:0:-1], label="label")
    results = prevspark.estimate(test, fitted, method="hierarchical,implicit,acc", shift="label")
    found = {(row["method"], row["class"]): row["estimate"] for row in results.collect()}
    for method in ("hierarchical", "implicit", "acc"):
        assert [found[method, name] for name in names] == pytest.approx(shares, abs=0.04)
    (row,) = prevspark.score(test.limit(1), fitted).collect()
    assert row["probabilities"] == pytest.approx(dict(zip(names, row[1:4], strict=True)))

    tracker = spark.sparkContext.statusTracker()
    spark.sparkContext.setJobGroup("refused", "")
    for options in ({"method": "readme"}, {"method": "implicit", "interval": "normal"}):
        with pytest.raises(PrevsparkError, match="two classes"):
            prevspark.estimate(test, fitted, **options)
    assert not tracker.getJobIdsForGroup("refused")


def test_each_documents_likelihoods_are_equation_10(spark):
    frame = spark.createDataFrame([(1, 0.6), (2, None), (3, 0.0)], "id int, p double")
    found = by(prevspark.score(frame, score="p", train_prior=0.2, keep="id"), "id")
    assert found[1][1:] == pytest.approx((0.6, math.log(0.6 / 0.2), math.log(0.4 / 0.8)))
    assert found[2][1:] == (None, None, None)
    assert math.isfinite(found[3]["log_l_pos"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": ["hotle", "dya"]}, "Did you mean 'hotel'.*Did you mean 'day'"),
        ({"text": "day"}, "holds date, not text"),
        ({"score": "text"}, "reads text, not scores"),
        ({"level": 90}, "between 0 and 1"),
        ({"method": "implict"}, "Did you mean 'implicit'"),
        ({"beta_prior": (2, 2)}, "`beta_prior` belongs to the method .implicit."),
        ({"weight": "day"}, "must hold numbers"),
        ({"model": None, "score": "text", "train_prior": 0.5, "method": "acc"}, "labelled scores"),
    ],
)
def test_mistakes_are_named(documents, model, options, message):
    with pytest.raises(PrevsparkError, match=message):
        prevspark.estimate(documents, **{"model": model} | options)


def test_score_columns_go_to_their_classes_by_name(spark):
    frame = spark.createDataFrame([(0.9, 0.1)], ["p_spam", "p_ham"])
    given = {"score": frame.columns, "train_prior": 0.3, "positive": "spam"}
    assert prevspark.score(frame, **given).first()["probability"] == pytest.approx(0.9)


@spark_only
@pytest.mark.end_to_end
def test_a_million_groups_and_a_group_of_gigabytes_stay_off_the_driver(spark, model):
    many = spark.range(1_000_000, numPartitions=2).select("id", F.rand(0).alias("p"))
    results = prevspark.estimate(many, group="id", **GIVEN | {"method": "pcc"})
    assert tuple(results.agg(F.count("*"), F.max("n")).first()) == (1_000_000, 1)
    # One row of the default method already needs what all the groups share.
    pooled = prevspark.estimate(many, group="id", **GIVEN | {"method": "hierarchical"}).first()
    assert 0 <= pooled["lower"] < pooled["upper"] <= 1
    text = F.concat(F.col("id").cast("string"), F.lit(" The bed was superb." * 50))
    one = spark.range(2_100_000, numPartitions=4).select(text.alias("text"))
    assert prevspark.estimate(one, model, method="implicit").first()["n"] == 2_100_000


@pytest.mark.filterwarnings("ignore::prevspark.PrevsparkWarning")
def test_an_audit_of_forty_classes_ends_although_a_condition_names_every_column(spark):
    random, names = np.random.default_rng(0), [f"c{k:02}" for k in range(40)]
    truth = random.integers(40, size=1200)
    p = 0.2 * random.dirichlet(np.ones(40), len(truth)) + 0.8 * np.eye(40)[truth]
    labels = [names[k] if at < 600 else None for at, k in enumerate(truth)]
    rows = spark.createDataFrame(
        [(*own, label) for own, label in zip(p.tolist(), labels, strict=True)], [*names, "label"]
    )
    found = by(prevspark.estimate(rows.dropna(subset=names), score=names, label="label"), "class")
    shares = np.bincount(truth) / len(truth)
    assert [found[name]["estimate"] for name in names] == pytest.approx(shares, abs=0.01)
