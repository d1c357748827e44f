import re

from tests.notebooks import report_of


def test_from_pandas_and_a_hugging_face_name_to_a_registered_model(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.delenv("MLFLOW_EXPERIMENT_ID", raising=False)
    page = report_of("encoder", tmp_path, monkeypatch)
    assert re.search(r"<h1>An estimated [^<]* are “positive”", page)
    assert (tmp_path / "out" / "encoder" / "mlflow.db").exists()
