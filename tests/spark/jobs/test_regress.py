import numpy as np
import pandas as pd
import pytest

import prevspark
from prevspark import PrevsparkError, PrevsparkWarning
from prevspark.cli.main import main
from prevspark.jobs.regress import plan
from tests.regressions import biased_judge, clustered, draw, regression

pytestmark = pytest.mark.filterwarnings("ignore::prevspark.PrevsparkWarning")


def table(results):
    return pd.DataFrame([row.asDict() for row in results.collect()]).set_index("term")


def test_the_executors_sums_give_what_the_rows_do_in_memory(spark, monkeypatch):
    data, formula, _, _ = clustered(random := np.random.default_rng(0), 2000)
    drawn = draw(random, data, 400, by_cluster=True)
    data["weight"], data["id"] = random.uniform(1, 3, len(data)), range(len(data))
    audit = data.iloc[drawn][["id", "human"]].assign(inclusion_probability=0.2)
    expected = regression(data, formula, drawn, 0.2, methods=["design", "labels"])

    monkeypatch.setattr(plan, "PILOT_ROWS", 500)
    rows = spark.createDataFrame(data.drop(columns="human")).repartition(3)
    named = {"label": "human", "score": "judge", "weight": "weight", "cluster": "cluster"}
    fitted = table(
        prevspark.regress(rows, formula=formula, audit=audit, method="design,labels", **named)
    )

    design, labels = fitted[:3], fitted[3:]
    assert labels["estimate"].tolist() == pytest.approx(expected[1]["estimate"].tolist())
    # The working models differ in how they scale the judge, and in their folds.
    assert (abs(design["estimate"] - expected[0]["estimate"]) < 0.3 * design["se"]).all()
    assert design["se"].tolist() == pytest.approx(expected[0]["se"].tolist(), rel=0.15)


@pytest.mark.end_to_end
def test_a_planned_sheet_leads_to_a_table_and_a_report(spark, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = biased_judge(np.random.default_rng(1), 2000)[0].rename_axis("id").reset_index()
    data["team name"] = np.where(data["id"] % 20, "large", "<b>small")
    data["judge"] = data["judge"].map({1: "PASS", 0: "FAIL"}).where(data["id"] % 30 > 0)
    data["x"] = data["x"].round(2).where(data["id"] % 100 != 7)
    data.drop(columns="human").to_csv("all.csv", sep=";", decimal=",", index=False, na_rep="NA")
    flags = ["--input=all.csv", "--score=judge"]
    flags += ["--formula=human ~ x + C(`team name`, Treatment('large'))"]

    main(["sample", *flags, "--size=300", "--output=sheet.csv"])
    sheet = pd.read_csv("sheet.csv", keep_default_na=False)
    assert list(sheet)[-4:] == ["team name", "audit_key", "inclusion_probability", "human"]
    assert (sheet["team name"] != "large").sum() > 2 * 300 / 20
    sheet["human"] = np.where(data["human"][sheet["id"]], "rude", "kind")
    sheet.to_csv("audit.csv", index=False)
    flags += ["--audit=audit.csv", "--label=human", "--positive=rude", "--family=logit"]
    main(["regress", *flags, "--method=design,labels", "--output=fitted.csv"])
    main(["report", "--input=fitted.csv", "--output=fitted.html"])

    printed, fitted = capsys.readouterr(), pd.read_csv("fitted.csv")
    assert "Left out 20 of 2,000 rows" in printed.err
    assert "1,980 rows" in printed.out
    assert set(fitted["term"]) == {"Intercept", "x", "C(`team name`)[T.<b>small]"}
    assert set(fitted["status"]) == {"rows_left_out"}
    slopes = fitted[fitted["term"] == "x"]
    assert (abs(slopes["estimate"] - 0.5) < 3 * slopes["se"]).all()
    page = (tmp_path / "fitted.html").read_text("utf-8")
    assert "Coefficients, with 90% intervals" in page
    assert "<b>small" not in page


def test_labels_of_only_the_flagged_rows_give_no_narrow_interval(spark):
    data, formula, family, truth = biased_judge(np.random.default_rng(2), 1500)
    data["human"] = data["human"].where((data["judge"] == 1) & (data.index % 3 == 0))
    data["judge"] = data["judge"].map({1: "flagged", 0: "fine"})
    with pytest.warns(PrevsparkWarning, match="could not have drawn .* by their 'judge'"):
        fitted = table(
            prevspark.regress(data, formula=formula, label="human", score="judge", family=family)
        )
    assert fitted["status"].str.contains("audit_incomplete").all()
    assert ((fitted["lower"] < truth) & (truth < fitted["upper"])).all()


def test_a_model_reads_the_text_and_the_label_is_a_predictor(spark, model, reviews):
    data = reviews[600:2000].reset_index(drop=True)
    data["y"] = 2.0 * (data["label"] == "positive") + np.random.default_rng(3).normal(
        size=len(data)
    )
    data["label"] = data["label"].where(data.index % 7 == 0)
    fitted = prevspark.regress(
        data[["text", "label", "y"]],
        model,
        formula="y ~ label",
        label="label",
        method="design,labels",
    )
    design, labels = table(fitted).loc["label"].itertuples()
    assert abs(design.estimate - 2) < 3 * design.se < 3 * labels.se


def test_the_formula_must_use_the_labels(spark):
    with pytest.raises(PrevsparkError, match="must use the labels"):
        prevspark.regress(spark.range(3), formula="id ~ 1", label="human")


def test_a_level_that_only_rows_without_a_covariate_have_is_dropped(spark):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"year": np.repeat([2000, 2001, 2002], 40), "x": random.normal(size=120)})
    rows["y"] = 2 * rows["x"] + (rows["year"] == 2002) + random.normal(0, 0.01, 120)
    lagged = rows.assign(x=rows["x"].mask(rows["year"] == 2000))
    found = table(prevspark.regress(lagged, formula="y ~ x + C(year)", label="y"))["estimate"]
    expected = {"Intercept": 0, "x": 2, "C(year)[T.2002]": 1}
    assert found.to_dict() == pytest.approx(expected, abs=0.02)
