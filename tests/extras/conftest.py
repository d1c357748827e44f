"""These tests need the extras `encoder` and `mlflow`. Run them with: bash .ci/platforms extras"""

import pytest

from tests.spark.conftest import model, reviews, spark  # noqa: F401


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """A real MLflow store in a folder."""
    import mlflow

    folder = tmp_path_factory.mktemp("mlflow")
    mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
    mlflow.set_experiment(experiment_id=mlflow.create_experiment("tests", folder.as_uri()))
    return mlflow
