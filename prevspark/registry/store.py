"""Logging a model to MLflow, and fetching one from there."""

import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from prevspark import registry
from prevspark.classifiers.embeddings.combined import WordsAndEncoder
from prevspark.classifiers.fitting import areas_under_curve
from prevspark.classifiers.model import Model
from prevspark.classifiers.model_format import to_bytes
from prevspark.classifiers.parts import Parts
from prevspark.classifiers.registered import RegisteredClassifier
from prevspark.classifiers.scorer import require_consent
from prevspark.classifiers.training import cross_entropy
from prevspark.exceptions import PrevsparkError
from prevspark.version import __version__

_FILE = "prevspark.model"
_ALIAS = re.compile(r"(?!latest$|v\d+$)[\w-]+", re.ASCII | re.IGNORECASE)
_NEW_VERSION = re.compile(r"models:/(?P<name>[^/@]+)(@(?P<alias>[\w-]+))?")


def log_model(
    model: Model,
    *,
    name: str | None = None,
    alias: str | None = None,
    metrics: Mapping[str, float] | None = None,
) -> str:
    """Log a model and its held-out metrics to MLflow's active run, or else to a new one.

    It needs the extra `mlflow`. The metrics are the number of labelled rows, their log loss and
    each class's AUC.

    Args:
        model: What `fit` returned.
        name: Also register it as a new version of this name.
        alias: Point this alias of `name` at the new version.
        metrics: More to log, such as the error and coverage from a backtest.

    Returns:
        The URI of this very version, which `load_model` and `estimate` take.

    Example:
        >>> prevspark.log_model(model, name="reviews", alias="champion")
        'models:/reviews/1'
        >>> prevspark.load_model("models:/reviews@champion").fingerprint == model.fingerprint
        True
    """
    if not isinstance(model, Model):
        raise PrevsparkError(f"log_model takes what `fit` returned, not a {type(model).__name__}.")
    if alias and not name:
        raise PrevsparkError("An alias belongs to a registered model. Give `name` too.")
    if alias and not _ALIAS.fullmatch(alias):  # MLflow would say so only after registering
        raise PrevsparkError(
            f"MLflow does not take the alias {alias!r}. Use letters, digits, - and _, but not "
            "'latest' or a version such as 'v1'."
        )
    parts = model._parts
    with _mlflow("log the model") as mlflow, tempfile.TemporaryDirectory() as folder:
        from prevspark.registry.serving import signature_of

        (file := Path(folder, _FILE)).write_bytes(to_bytes(parts))
        extra = "[encoder]" * isinstance(parts.scorer, WordsAndEncoder)
        described = {"fingerprint": model.fingerprint, "classifier": model.classifier}
        with nullcontext() if mlflow.active_run() else mlflow.start_run():
            logged = mlflow.pyfunc.log_model(
                name="prevspark",
                loader_module=registry.__name__,
                data_path=str(file),
                signature=signature_of(parts),
                pip_requirements=[f"prevspark{extra}>={__version__}"],
                params=described | {"columns": ",".join(parts.columns)},
            )
            mlflow.log_metrics(_metrics(parts) | dict(metrics or {}), model_id=logged.model_id)
        if name is None:
            return str(logged.model_uri)
        version = mlflow.register_model(logged.model_uri, name, tags=described).version
        if alias:
            mlflow.MlflowClient().set_registered_model_alias(name, alias, version)
        return f"models:/{name}/{version}"


def name_and_alias(uri: str) -> dict[str, Any]:
    """Of a URI that a model is to be saved under."""
    if not (found := _NEW_VERSION.fullmatch(uri)):
        raise PrevsparkError(
            f"A model cannot be saved as {uri!r}, because MLflow numbers versions and runs itself. "
            "Use models:/NAME, or models:/NAME@ALIAS."
        )
    _require_library()
    return found.groupdict()


def fetch(uri: str, allow_pickle: bool) -> bytes | RegisteredClassifier:
    """The bytes of a prevspark model, or another classifier. None of its code has run yet."""
    if re.fullmatch(
        r"models:/(?!m-[0-9a-f]{32}$)[^/@]+", uri
    ):  # the exception is a logged model's id
        raise PrevsparkError(f"Say which version: {uri}@ALIAS, {uri}/VERSION or {uri}/latest.")
    with _mlflow(f"give {uri!r}") as mlflow, tempfile.TemporaryDirectory() as folder:
        found = Path(mlflow.artifacts.download_artifacts(uri, dst_path=folder))
        if found.is_file():
            return found.read_bytes()
        if (own := found / "data" / _FILE).is_file():
            return own.read_bytes()
        if not (found / "MLmodel").is_file():
            raise PrevsparkError(f"There is no model at {uri!r}. Check the path within the run.")
        require_consent(uri, "was not made by prevspark", allow_pickle)
        return RegisteredClassifier.of_folder(found)


def _metrics(parts: Parts) -> dict[str, float]:
    labelled = parts.labelled
    # MLflow takes few characters in a metric's name.
    names = [re.sub(r"[^\w-]", "_", name)[:100] for name in parts.classes.names]
    if len(set(names)) < len(names):
        names = [f"{number}_{name}" for number, name in enumerate(names)]
    areas = areas_under_curve(labelled)
    return {
        "labelled_rows": len(labelled.labels),
        "log_loss": cross_entropy(labelled.scores, labelled.labels),
        **{f"auc_{names[k]}": float(np.round(areas[k], 6)) for k in parts.classes.reported},
    }


def _require_library() -> None:
    if find_spec("mlflow") is None:
        raise PrevsparkError("mlflow is not installed. Install prevspark with its extra `mlflow`.")


@contextmanager
def _mlflow(purpose: str) -> Iterator[Any]:
    _require_library()
    import mlflow

    try:
        yield mlflow
    except (mlflow.MlflowException, OSError) as error:
        raise PrevsparkError(
            f"MLflow could not {purpose}: {' '.join(str(error).split())[:400].rstrip('.')}. Check "
            "the name, and that MLFLOW_TRACKING_URI and MLFLOW_REGISTRY_URI name your store."
        ) from error
