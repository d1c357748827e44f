"""Rows with several tags, through every public function that takes them."""

import json

import numpy as np
import pandas as pd
import pytest

import prevspark
from prevspark import PrevsparkError
from tests.tags import TAGS, tickets

pytestmark = pytest.mark.filterwarnings("ignore::prevspark.PrevsparkWarning")
SCORES = [f"p_{tag}" for tag in TAGS]
OF_TAGS = {"outcome": "multi-label"}
FIGURES = ["estimate", "lower", "upper"]


@pytest.fixture(scope="module")
def truth():
    return tickets(3000)


@pytest.fixture(scope="module")
def rows(truth):
    return truth[["id", "team", "week", "text", *SCORES]]


@pytest.fixture(scope="module")
def training():
    return tickets(600, seed=1)


@pytest.fixture(scope="module")
def tagger(spark, training, tmp_path_factory):
    model = prevspark.fit(training, text="text", label="tags", group="team", **OF_TAGS)
    prevspark.save_model(model, path := str(tmp_path_factory.mktemp("tags") / "model"))
    return prevspark.load_model(path)


@pytest.fixture(scope="module")
def sheet(spark, rows, truth):
    drawn = prevspark.sample(rows, score=SCORES, group="team", size=300, **OF_TAGS).toPandas()
    return drawn.assign(label=[" ; ".join(truth["tags"][at]) or "[]" for at in drawn["id"]])


def table(results, *keys):
    return results.toPandas().set_index([*keys, "class"]).sort_index()


def require_near(shares, truth, widest):
    true = truth.groupby("team")[TAGS].mean().stack().to_numpy()
    assert ((shares["lower"] <= true) & (true <= shares["upper"])).sum() >= 7
    assert (shares["upper"] - shares["lower"]).mean() < widest


def test_each_tag_gets_what_it_would_get_alone(rows, truth, training, tagger):
    shares = table(prevspark.estimate(rows, tagger, group="team"), "team")
    require_near(shares, truth, 0.15)
    labelled = training.assign(late=training["late"].map({True: "late", False: "other"}))
    alone = prevspark.fit(labelled, text="text", label="late", positive="late", group="team")
    expected = table(prevspark.estimate(rows, alone, group="team"), "team")
    assert shares.loc[expected.index, FIGURES].to_numpy() == pytest.approx(
        expected[FIGURES].to_numpy(), abs=1e-3
    )
    scored = prevspark.score(rows[:1], tagger).first()["probabilities"]
    assert sorted(scored) == TAGS
    assert scored["late"] == pytest.approx(prevspark.score(rows[:1], alone).first()["probability"])


def test_one_sheet_serves_every_tag(rows, truth, sheet):
    audited = {"audit": sheet, "label": "label", "group": "team"}
    shares = prevspark.estimate(rows, score=SCORES[::-1], rollup=True, **audited, **OF_TAGS)
    shares = table(shares, "depth", "team")
    require_near(shares.loc[1], truth, 0.15)
    assert shares.loc[0, "estimate"].to_numpy() == pytest.approx(truth[TAGS].mean(), abs=0.05)
    alone = sheet.assign(label=sheet["label"].str.contains("rude").map({True: "rude", False: "no"}))
    expected = prevspark.estimate(
        rows, score="p_rude", positive="rude", **audited | {"audit": alone}
    )
    expected = table(expected, "team")
    assert shares.loc[1].loc[expected.index, FIGURES].to_numpy() == pytest.approx(
        expected[FIGURES].to_numpy()
    )


def test_a_sheet_is_topped_up_and_rechecked(rows, truth, sheet, tagger):
    more = prevspark.sample(rows, tagger, audit=sheet, group="team", size=100).toPandas()
    assert (len(more), more["id"].nunique(), more["label"].count()) == (400, 400, 300)
    assert (1 / more["inclusion_probability"]).sum() == pytest.approx(3000, rel=0.1)
    again = prevspark.sample(rows, tagger, audit=sheet, recheck=60).toPandas()
    again["label"] = [json.dumps(truth["tags"][at]) for at in again["id"]]
    both = pd.concat([sheet, again], ignore_index=True)
    shares = prevspark.estimate(rows, tagger, audit=both, label="label", group="team")
    require_near(table(shares, "team"), truth, 0.25)


@pytest.mark.parametrize("form", ["object", "verdicts"])
def test_a_judge_may_name_its_tags(spark, truth, form):
    each = [dict(zip(TAGS, own, strict=True)) for own in truth[SCORES].to_numpy().tolist()]
    said = {
        "object": [*map(json.dumps, each)],
        "verdicts": [",".join(t.title() for t in own if own[t] > 0.7) or None for own in each],
    }
    judged = truth[["team"]].assign(judge=said[form], tags=truth["tags"].map("|".join)[:450])
    shares = prevspark.estimate(judged, score="judge", label="tags", group="team", **OF_TAGS)
    require_near(shares := table(shares, "team"), truth, 0.12)
    assert set(shares["n_audit_labels"]) == {150}  # with those that have no tag


def test_neither_a_blank_nor_an_unreached_row_passes_for_an_answer(rows, truth, sheet):
    given = {"score": SCORES, "label": "label", **OF_TAGS}
    blank = truth["tags"].map(";".join).where(truth["tags"].map(bool) & (truth["id"] < 900))
    with pytest.raises(PrevsparkError, match="Every labelled row has a tag"):
        prevspark.estimate(rows.drop(columns=["id", "text"]).assign(label=blank), **given)
    unreached = sheet.assign(label=sheet["label"].where(sheet.index < 150, "[]"))
    shares = table(prevspark.estimate(rows, audit=unreached, **given))
    assert shares["estimate"].to_numpy() == pytest.approx(truth[TAGS].mean(), abs=0.07)
    assert shares["n_audit_labels"].between(145, 150).all()


def test_a_judge_that_failed_has_not_found_no_tag(spark, truth, training):
    def judged(rows):
        return rows.assign(judge=[f"```json\n{json.dumps(own)}\n```" for own in rows["tags"]])

    model = prevspark.fit(judged(training), score="judge", label="tags", **OF_TAGS)
    rows = judged(truth)[["judge"]]
    rows.loc[:449, "judge"], rows.loc[450:899, "judge"] = None, "ERROR"
    shares = table(prevspark.estimate(rows, model))
    assert shares["estimate"].to_numpy() == pytest.approx(truth[TAGS][900:].mean(), abs=0.02)
    assert set(shares["n_left_out"]) == {900}


def test_counts_and_trends_keep_the_tags_apart(spark, rows, truth, training):
    model = prevspark.fit(training, score=SCORES, label="tags", drawn="random", **OF_TAGS)
    rows = rows.assign(p_late=rows["p_late"].where(rows["id"] >= 30))
    changed = (rows["week"] > 3) & (rows["team"] == "a")
    rows.loc[changed, "p_rude"] = rows.loc[changed, "p_billing"]
    counts = prevspark.count(rows, model, group=["team", "week"])
    from_rows, from_counts = (
        table(prevspark.estimate(own, model, group=["team", "week"]), "team", "week")
        for own in (rows, counts)
    )
    assert from_counts[FIGURES].to_numpy() == pytest.approx(from_rows[FIGURES].to_numpy())
    assert from_rows.groupby("class")["n_left_out"].sum().tolist() == [0, 30, 0]
    weekly = prevspark.trend(counts, model, group="team", time="week")
    assert weekly.rates.count() == 3 * 6 * 3
    assert [row[:3] for row in weekly.alerts.collect()] == [("a", 4, "rude")]
    weekly.unpersist()


def test_a_backtest_scores_every_tag(spark, truth):
    tested = prevspark.backtest(
        truth, score=SCORES, label="tags", group="week", method="hierarchical", repeats=1,
        train_size=500, **OF_TAGS,
    )  # fmt: skip
    results = tested.results.where("method = 'hierarchical'").toPandas()
    true = truth.groupby(truth["week"].astype(str))[TAGS].mean().stack()
    assert len(results) == 9
    assert results["truth"].tolist() == pytest.approx(
        true[[*zip(results["group"], results["class"], strict=True)]].tolist()
    )
    assert np.abs(results["estimate"] - results["truth"]).mean() < 0.04


def test_tags_without_the_outcome_are_refused(rows, training, sheet, tagger):
    joined = training.assign(tags=training["tags"].map("#".join))
    for call in (
        lambda: prevspark.fit(training, text="text", label="tags"),
        lambda: prevspark.fit(joined, text="text", label="tags"),
        lambda: prevspark.estimate(rows, audit=sheet, label="label"),
    ):
        with pytest.raises(PrevsparkError, match="`outcome` 'multi-label'"):
            call()
    with pytest.raises(PrevsparkError, match="could mean no tag or no label"):
        prevspark.fit(joined, text="text", label="tags", **OF_TAGS)
    with pytest.raises(PrevsparkError, match="fitted on tags"):
        prevspark.estimate(rows, tagger, outcome="share")


@pytest.mark.parametrize(("blanks", "labels"), [(1, 3), (3, 5)])
def test_an_empty_list_is_no_tag_only_where_blanks_mark_the_unlabelled(spark, blanks, labels):
    tags = [["late"], ["late", "rude"], ["rude"], [], [], *[None] * blanks]
    [found] = prevspark.estimate(
        pd.DataFrame({"tags": tags}), label="tags", positive="late"
    ).collect()
    assert found["n_audit_labels"] == labels


def test_one_tag_as_the_positive_class_keeps_the_rows_that_have_no_tag(spark, rows, truth):
    labelled = rows.assign(tags=[own if at < 900 else None for at, own in enumerate(truth["tags"])])
    assert sum(not len(own) for own in truth["tags"][:900]) > 100
    given = {"score": "p_rude", "label": "tags", "positive": "rude", "method": "labels"}
    [found] = prevspark.estimate(labelled, **given).collect()
    expected = np.mean(["rude" in own for own in truth["tags"][:900]])
    assert (found["n_audit_labels"], found["estimate"]) == (900, pytest.approx(expected, abs=0.005))
