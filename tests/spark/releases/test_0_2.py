"""A program written against release 0.2.0 goes on running, on what its local engine stored."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import prevspark
from tests.release import program_0_2 as program

STORED = Path(__file__).parents[2] / "fixtures" / "release-0.2"

pytestmark = [
    pytest.mark.end_to_end,
    pytest.mark.filterwarnings("ignore::prevspark.PrevsparkWarning"),
]


@pytest.fixture
def table(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "work"))
    return lambda name: prevspark.read_source(spark, f"tables/{name}").toPandas()


def test_its_models_open_whole_and_score_as_they_did(table):
    rows = pd.read_parquet("reviews.parquet")[:5]
    for name, expected in json.loads(Path("models.json").read_text()).items():
        model = prevspark.load_model(f"models/{name}.model", allow_pickle=name == "registered")
        assert model.fingerprint == expected["fingerprint"]
        if "probabilities" in expected:  # the others need their extras to score
            scored = prevspark.score(rows, model, keep="id").toPandas().sort_values("id")
            assert scored["probability"].tolist() == pytest.approx(expected["probabilities"])


def test_a_new_day_extends_its_tables_and_an_alert_keeps_its_id(table):
    shares, [alert] = table("shares"), table("alerts")["alert_id"]
    program.scheduled_run("2026-01-06")
    assert len(table("shares")) == len(shares) * 6 // 5
    trend = table("trend")
    assert (len(trend), trend["n"].sum()) == (72, 1230)
    assert table("alerts").query("not is_new and not is_withdrawn")["alert_id"].tolist() == [alert]


def test_its_other_tables_are_made_again_with_their_columns(table):
    before = {name: table(name) for name in ("sample", "errors", "comparison")}
    program.once()
    for name, old in before.items():
        new = table(name)
        assert (len(new), [*new][: old.shape[1]]) == (len(old), [*old])
