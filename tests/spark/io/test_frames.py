"""pandas, Polars and Arrow wherever a DataFrame is taken."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import prevspark
from prevspark import PrevsparkError, plots
from prevspark.simulate.reviews import simulate_reviews
from prevspark.simulate.votes import votes_table
from tests.engines import ON_SAIL
from tests.intervals import binomial_width

pytestmark = [
    pytest.mark.filterwarnings("ignore::prevspark.PrevsparkWarning"),
    pytest.mark.usefixtures("spark"),
]
GIVEN = {"score": "p", "train_prior": 0.5}
BIG = 2**53


@pytest.fixture(scope="module")
def rows():
    return pd.DataFrame(
        {
            "id": pd.array([BIG, BIG + 1, None] * 40, "Int64"),
            "kind": pd.Categorical(["a", "b", None] * 40, ["unused", "b", "a"]),
            "day": pd.to_datetime(["2026-01-01 10:00", "2026-01-02 11:00"] * 60),
            "p": [0.2, 0.9, 0.6] * 39 + [None] * 3,
            "views": [1, 3, 10] * 40,
        }
    )


def in_library(name, frame):
    if name == "polars":
        return pytest.importorskip("polars", reason="not on the oldest platform").from_pandas(frame)
    return pa.Table.from_pandas(frame) if name == "arrow" else frame


def headline(results, folder):
    page = prevspark.report(results, folder / "page.html").read_text(encoding="utf-8")
    return re.search("<h1>(.*)</h1>", page)[1]


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
def test_nulls_categories_and_large_ids_survive(rows, library):
    found = prevspark.estimate(
        in_library(library, rows), group=["id", "kind"], method="pcc", **GIVEN
    )
    assert {
        (*row[:2], row.n, row.n_left_out, round(row.estimate, 2)) for row in found.collect()
    } == {
        (BIG, "a", 39, 1, 0.2),
        (BIG + 1, "b", 39, 1, 0.9),
        (None, None, 39, 1, 0.6),
    }


def test_a_table_too_large_for_a_plan_survives_too(rows):
    large = rows.assign(padding="x" * 50_000).rename(columns={"id": "the id.0"})
    found = prevspark.estimate(large, group=["the id.0", "day"], method="pcc", **GIVEN).collect()
    assert {row[:2] for row in found} == {
        (each, day) for each in (BIG, BIG + 1, None) for day in rows["day"].dt.to_pydatetime()
    }


def test_a_model_from_pandas_is_the_one_from_spark(reviews, model):
    labelled = reviews[:600].astype({"label": "category", "hotel": "category"}).set_index("hotel")
    given = {"text": "text", "label": "label", "positive": "positive", "group": "hotel"}
    assert prevspark.fit(labelled, classifier="mnb", **given).fingerprint == model.fingerprint


def test_an_audit_goes_through_pandas_and_back(spark, model):
    reviews = simulate_reviews(groups=3, mean_size=200, seed=1)
    documents = reviews.drop(columns="label").rename_axis("id")
    audit = prevspark.sample(documents, model, size=80).toPandas()
    audit["label"] = audit["id"].map(reviews["label"])
    found = prevspark.estimate(documents, model, audit=audit, label="label", level=0.99).first()
    assert found.n_audit_labels == 80
    assert found.lower < (reviews["label"] == "positive").mean() < found.upper
    assert found.upper - found.lower < 0.8 * binomial_width(found.estimate, 80, 0.99)


def test_results_that_have_been_through_pandas_give_the_same_findings(spark, rows, tmp_path):
    shares = prevspark.estimate(rows, group="kind", weight="views", curve=True, **GIVEN)
    prevspark.write_table(shares, tmp_path / "shares", period="2026-01")
    stored = prevspark.read_source(spark, str(tmp_path / "shares"))
    prevspark.export(stored, tmp_path / "shares.csv")
    expected = headline(str(tmp_path / "shares"), tmp_path).replace("views", "total_weight")
    gaps = prevspark.compare(stored, reference="a").toPandas().sort_values("kind")
    for table in (stored.toPandas(), pd.read_csv(tmp_path / "shares.csv").reset_index()):
        assert headline(table, tmp_path) == expected
        found = prevspark.compare(table, reference="a").toPandas().sort_values("kind")
        assert found["lower"].tolist() == pytest.approx(gaps["lower"].tolist())
    assert plots.posteriors(table).axes
    assert headline(gaps, tmp_path) == headline(prevspark.compare(stored, reference="a"), tmp_path)
    with pytest.raises(PrevsparkError, match=r"cannot be told apart.*in front"):
        plots.ranking(table.drop(columns=["index", "kind"]))


def test_keys_that_pandas_made_floats_are_restored_or_refused(rows):
    counts = prevspark.count(
        rows.assign(small=rows["id"] - BIG), group=["small", "id"], **GIVEN
    ).toPandas()
    found = prevspark.estimate(counts.drop(columns="id"), group="small", method="pcc", **GIVEN)
    assert found.dtypes[0] == ("small", "bigint")
    with pytest.raises(PrevsparkError, match=r"'id' holds floats above 2\^53.*toArrow"):
        prevspark.estimate(counts, group="id", **GIVEN)


def test_counts_and_alerts_come_back_from_pandas(rows, tmp_path):
    counts = prevspark.count(rows, group=["kind", "day"], **GIVEN).toPandas()
    assert prevspark.estimate(counts, method="pcc", **GIVEN).first().n == 117
    first = prevspark.trend(rows, time="day", every="day", **GIVEN)
    again = prevspark.trend(
        rows, time="day", every="day", previous_alerts=first.alerts.toPandas(), **GIVEN
    )
    assert again.alerts.count() == 0
    assert plots.trend(again.rates.toPandas()).axes
    for each in (first, again):
        each.unpersist()


def test_votes_and_their_results_from_pandas(tmp_path):
    found = prevspark.errors(votes_table(items=300), ["model", "judge", "vendor"], domain="domain")
    rates = found.error_rates.toPandas()
    assert headline(rates, tmp_path) == headline(found.error_rates, tmp_path)
    assert plots.agreement(found.agreement.toPandas()).axes
    assert prevspark.export(rates, tmp_path / "rates.csv") == len(rates)


def test_what_is_no_table_is_refused(rows):
    with pytest.raises(PrevsparkError, match=r"not a str\. Read a file.*read_source"):
        prevspark.estimate("reviews.csv", **GIVEN)
    with pytest.raises(PrevsparkError, match="not a table that prevspark made"):
        plots.ranking(rows)
    with pytest.raises(PrevsparkError, match="The input has no rows"):
        prevspark.estimate(rows[:0], **GIVEN)


@pytest.mark.skipif(not ON_SAIL, reason="Spark's own reader decides what it takes")
def test_parquet_as_pandas_writes_it_can_be_sampled(spark, tmp_path):
    times = pd.date_range("2026-01-01", periods=50, freq="s", unit="ns") + pd.Timedelta(1, "ns")
    pd.DataFrame({"id": np.arange(50, dtype="uint32"), "at": times}).to_parquet(
        tmp_path / "a.parquet"
    )
    rows = prevspark.read_source(spark, tmp_path / "a.parquet")
    drawn = prevspark.sample(rows, size=10).collect()
    assert [row["at"].second for row in drawn] == [row["id"] for row in drawn] != []
