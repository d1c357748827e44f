"""What release 0.3.0 stored in a new or changed format opens whole, and gives the same answers."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import prevspark
from tests.engines import sail_only
from tests.release import program_0_3 as program

STORED = Path(__file__).parents[2] / "fixtures" / "release-0.3"
# These methods may be improved, so their figures are held only to stay within their intervals.
IMPROVABLE = ["hierarchical", "design", "trend"]
HEADLINES = {
    "tags": "28.7% (24.9% to 32.6%) of 300 documents are “late”",
    "decisions": "1 group is above, 1 group is undecided and 1 group is below",
    "means": "The estimated mean of 300 documents is 3.",
    "pairs": "“north” has rank 1 of 3, at 3.94",
    "coefficients": "2 of 2 terms",
    "trend": "No clear change in the share of “late” over 5 periods",
}

pytestmark = [
    pytest.mark.end_to_end,
    pytest.mark.filterwarnings("ignore::prevspark.PrevsparkWarning"),
]


@pytest.fixture
def table(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "work"))

    def read(name):
        rows = prevspark.read_source(spark, f"tables/{name}").toPandas()
        keys = rows.columns.intersection(["team", "day", "term", "reference", "class", "method"])
        return rows.sort_values([*keys], ignore_index=True)

    return read


def test_its_models_open_whole_and_score_as_they_did(table):
    rows = pd.read_csv("tickets.csv")[:3]
    for name, expected in json.loads(Path("models.json").read_text()).items():
        model = prevspark.load_model(f"models/{name}.model")
        assert model.fingerprint == expected["fingerprint"]
        if "probabilities" in expected:  # the encoder needs its extra to score
            scored = prevspark.score(rows, model, keep="id").orderBy("id").collect()
            found = [row["probabilities"] for row in scored]
            assert found == [*map(pytest.approx, expected["probabilities"])]


@pytest.mark.parametrize(
    "name",  # Spark is slow at these, so it gets those that read the counts and the sheet
    [x if x in ("tags", "decisions") else pytest.param(x, marks=sail_only) for x in program.TABLES],
)
def test_its_tables_are_reported_and_come_again_from_its_counts_and_sheet(table, name):
    page = prevspark.report(f"tables/{name}", "page.html").read_text("utf-8")
    assert HEADLINES[name] in page.partition("<h1")[2].partition("</h1>")[0]

    old = table(name)
    program.command(f"{program.TABLES[name]} --output tables/{name}")
    new = table(name)
    assert (len(new), [*new][: old.shape[1]]) == (len(old), [*old])
    figure = "difference" if name == "pairs" else "estimate"
    is_fixed = ~old["method"].isin(IMPROVABLE)
    assert new[figure][is_fixed].tolist() == pytest.approx(old[figure][is_fixed].tolist())
    assert new[figure].between(old["lower"], old["upper"])[~is_fixed].all()
    for column in old.columns.intersection(["n", "n_audit_labels", "limit", "rank"]):
        pd.testing.assert_series_equal(new[column], old[column])
