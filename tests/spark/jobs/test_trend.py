"""`trend` through the public function and the command, on scores whose rates are known."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F
from scipy.special import expit

import prevspark
from prevspark import PrevsparkError
from prevspark.cli.main import main
from prevspark.io.delta import read_table
from prevspark.io.metadata import metadata_of
from prevspark.jobs.trend import plan, results
from prevspark.reporting import queries
from tests.engines import spark_only

DAYS = pd.date_range("2026-03-01", periods=10).strftime("%Y-%m-%d")
KEYS = ["hotel", "period"]


@pytest.fixture(scope="module")
def scored():
    """12 hotels by 10 days. H1 falls on 6 March, and one hotel has no name."""
    random = np.random.default_rng(0)
    hotel, day = np.indices((12, 10, 120)).reshape(3, -1)[:2]
    rate = np.linspace(0.8, 0.4, 12)[hotel] - 0.45 * ((hotel == 1) & (day >= 5))
    truth = (random.random(len(rate)) < rate) * 1
    evidence = 3 * random.normal(3 * truth - 1.5)
    rows = pd.DataFrame({"period": DAYS[day], "rate": rate, "truth": truth, "p": expit(evidence)})
    return rows.assign(hotel=[f"H{at}" if at else None for at in hotel], old=expit(evidence + 2))


@pytest.fixture(scope="module")
def rows(spark, scored, tmp_path_factory):
    path = tmp_path_factory.mktemp("trend") / "rows.parquet"
    scored.to_parquet(path)
    return spark.read.parquet(str(path))


@pytest.fixture(scope="module")
def new_model(rows):
    return prevspark.fit(rows.sample(0.1, 0), score="p", label="truth", positive=1)


@pytest.fixture(scope="module")
def found(rows, new_model):
    found = prevspark.trend(rows, new_model, group="hotel")
    yield found
    found.unpersist()


@pytest.fixture(scope="module")
def rates(found):
    return found.rates.toPandas().sort_values(KEYS, ignore_index=True)


def errors_of(rates, scored):
    truth = scored.groupby(KEYS, dropna=False)["rate"].mean().to_numpy()
    return rates.sort_values(KEYS)["estimate"].to_numpy() - truth


def test_rates_and_the_one_alert(found, rates, scored):
    assert np.abs(errors_of(rates, scored)).max() < 0.08
    [alert] = found.alerts.collect()
    assert (alert["hotel"], alert["period"], alert["kind"]) == ("H1", DAYS[5], "lasting")
    assert alert["after"] - alert["before"] == pytest.approx(-0.45, abs=0.08)
    assert rates.dropna(subset="alert")[KEYS].values.tolist() == [["H1", DAYS[5]]]


def test_contributions_add_up_to_the_change_of_the_total(found, rates):
    parts = found.contributions.toPandas()
    sums = parts.groupby("period")[["mix_effect", "rate_effect"]].sum().sum(axis=1)
    np.testing.assert_allclose(sums, rates.groupby("period")["estimate"].mean().diff()[1:])
    assert parts.loc[parts["rate_effect"].idxmin(), KEYS].tolist() == ["H1", DAYS[5]]


def test_the_manuals_query(spark, found):
    manual = (Path(__file__).parents[3] / "docs/trends.md").read_text("utf-8")
    found.alerts.createOrReplaceTempView("alerts")
    [query] = re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)
    assert spark.sql(query).first()["new_alerts"] == 1


def test_a_report_of_a_table_too_long_to_collect_finds_the_group(found, tmp_path, monkeypatch):
    monkeypatch.setattr(queries, "MOST_ROWS", 40)
    page = prevspark.report(found.rates, tmp_path / "trend.html").read_text("utf-8")
    assert "<h1>The share of “1” for “H1” fell from 7" in page


@pytest.mark.end_to_end
def test_a_scheduled_run_notifies_once(spark, rows, new_model, rates, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prevspark.save_model(new_model, "model")
    prevspark.write_table(prevspark.count(rows, new_model, group=KEYS), "counts")
    command = (
        "trend --input counts --model model --group hotel --output rates --alerts-output alerts"
    )
    command = [*command.split(), "--fail-on-alerts"]
    with pytest.raises(SystemExit, match="1 new alert"):
        main([*command, "--where", f"period <= '{DAYS[6]}'"])
    [first] = read_table(spark, "alerts").collect()
    with pytest.raises(SystemExit, match="1 new alert"):
        main(["report", "--input", "alerts", "--output", "alerts.html", "--fail-on-alerts"])
    assert "“H1”, 6 March 2026: the share" in (tmp_path / "alerts.html").read_text("utf-8")

    main(command)
    [later] = read_table(spark, "alerts").collect()
    assert (later["alert_id"], later["first_seen"]) == (first["alert_id"], DAYS[6])
    assert not later["is_new"]
    stored = read_table(spark, "rates").toPandas().sort_values(KEYS, ignore_index=True)
    pd.testing.assert_frame_equal(stored[["estimate", "lower"]], rates[["estimate", "lower"]])


def test_an_alert_that_later_data_do_not_bear_out_is_withdrawn(found, rows, new_model):
    steady = rows.where("hotel IN ('H2', 'H3')").replace("H2", "H1")
    again = prevspark.trend(steady, new_model, group="hotel", previous_alerts=found.alerts)
    assert again.alerts.select("hotel", "is_withdrawn").collect() == [("H1", True)]
    again.unpersist()


def test_a_rerun_on_one_group_leaves_the_other_alerts_alone(spark, rows, new_model, tmp_path):
    # From 8 March every hotel loses most of its positive reviews.
    fallen = rows.where((F.col("period") < DAYS[7]) | (F.col("p") < 0.5) | (F.col("p") > 0.9995))
    last = prevspark.trend(fallen, new_model, group="hotel")
    before = set(last.alerts.collect())
    assert {"all", "group"} == {alert["scope"] for alert in before}
    path, one = str(tmp_path / "alerts"), rows.where("hotel = 'H5'")
    for _ in range(2):  # the second rerun must still know that there were more groups
        prevspark.write_table(last.alerts, path)
        last.unpersist()
        last = prevspark.trend(
            one, new_model, group="hotel", previous_alerts=read_table(spark, path)
        )
        assert set(last.alerts.collect()) == before
    last.unpersist()


@pytest.mark.parametrize("overlap", [False, True])
def test_a_new_model_is_no_change_of_rate(rows, new_model, scored, overlap):
    earlier = rows.where(F.col("period") <= DAYS[2 + overlap])
    counts = prevspark.count(earlier, score="old", train_prior=0.5, positive=1, group=KEYS)
    counts = counts.union(
        prevspark.count(rows.where(F.col("period") >= DAYS[3]), new_model, group=KEYS)
    )
    with pytest.warns(UserWarning, match="Some periods were counted by"):
        both = prevspark.trend(counts, new_model, group="hotel")
    assert both.alerts.select(*KEYS).collect() == [("H1", DAYS[5])]
    joined = both.rates.toPandas()
    both.unpersist()
    broken = joined[joined["status"].str.contains("model_changed")]
    assert joined["model"].nunique() == 2
    if overlap:
        assert broken.empty
        assert abs(errors_of(joined, scored).reshape(12, 10)[:, :3].mean()) < 0.025
    else:
        assert broken["period"].tolist() == [DAYS[3]] * 12


@spark_only  # Sail's rand would draw the same rows of every batch
def test_an_audit_corrects_scores_that_have_drifted(rows, scored):
    drifting = rows.withColumns(
        {
            "day": F.to_timestamp("period") + F.expr("INTERVAL 7 HOURS"),
            "p": F.when(F.col("period") >= DAYS[5], F.col("old")).otherwise(F.col("p")),
            "label": F.when(F.rand(0) < 0.15, F.col("truth")),
        }
    ).where("hotel != 'H1'")
    audited = prevspark.trend(
        drifting, score="p", label="label", positive=1, time="day", every="day"
    )
    found, alerts = audited.rates.toPandas(), audited.alerts.toPandas()
    audited.unpersist()
    truth = scored.loc[scored["hotel"].notna() & (scored["hotel"] != "H1"), "rate"].mean()
    assert found["estimate"].to_numpy() == pytest.approx(truth, abs=0.04)
    assert alerts[["day", "kind"]].values.tolist() == [[DAYS[5], "scores_drifted"]]
    assert found["n_audit_labels"].sum() == drifting.where("label IS NOT NULL").count()


def test_learning_from_the_lowest_hashes_alone_changes_no_rate(spark, new_model, monkeypatch):
    """All groups rise at once. A sample of ten is too small, so that the job reads them all."""
    random = np.random.default_rng(1)
    hotel, day = np.indices((3200, 4, 2)).reshape(3, -1)[:2]
    truth = random.random(len(day)) < 0.3 + 0.3 * (day > 1)
    scored = {"hotel": hotel, "period": day, "p": expit(3 * random.normal(3 * truth - 1.5))}
    rows, of_few, tables = spark.createDataFrame(pd.DataFrame(scored)), [], []
    with_totals = results._with_totals
    monkeypatch.setattr(results, "_with_totals", lambda *a: of_few.append(1) or with_totals(*a))
    for few in (plan._FEW_GROUPS, 10):
        monkeypatch.setattr(plan, "_FEW_GROUPS", few)
        found = prevspark.trend(rows, new_model, group="hotel")
        rates = found.rates.select(*KEYS, "estimate", "lower", "upper").orderBy(KEYS).toPandas()
        tables.append((rates, found.alerts.where("scope = 'all'").select("before", "after").head()))
        found.unpersist()
        assert metadata_of(found.alerts).lineage["most_groups"] == 3200
        assert of_few == [1]
    pd.testing.assert_frame_equal(tables[0][0], tables[1][0], rtol=1e-9)
    assert tables[0][1] == pytest.approx(tables[1][1], abs=1e-4)


def test_times_that_are_missing_or_no_times_are_refused(rows, new_model):
    with pytest.raises(PrevsparkError, match="Name the column of times"):
        prevspark.trend(rows.drop("period"), new_model)
    with pytest.raises(PrevsparkError, match="cannot be put in order of time"):
        prevspark.trend(rows.dropna(), new_model, time="hotel")
