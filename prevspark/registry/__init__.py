"""Models in MLflow. Logged models name this module as their loader, so it must keep its name."""

from typing import Any

SCHEMES = ("models:/", "runs:/")


def _load_pyfunc(path: str) -> Any:
    """MLflow calls this by its name."""
    from prevspark.registry.serving import Predictor

    return Predictor(path)
