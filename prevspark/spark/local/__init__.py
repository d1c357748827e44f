"""The local engine: the same plans on Sail, a Spark Connect server that runs in this process."""

from typing import Any, TypeVar

from prevspark.exceptions import PrevsparkError

SPARK, LOCAL = ENGINES = ("spark", "local")
ENGINE_VARIABLE = "PREVSPARK_ENGINE"

Frame = TypeVar("Frame")


def is_local_engine(spark: Any) -> bool:
    return hasattr(type(spark), "runs_on_sail")


def lacking(feature: str, way_out: str = "") -> PrevsparkError:
    return PrevsparkError(
        f"The local engine cannot {feature}. {way_out + ', or use' if way_out else 'Use'} the "
        "engine `spark`."
    )


def apart_from_its_scan(frame: Frame) -> Frame:
    """Sail fails on a later filter with a lambda in it, if it can push that into a Parquet scan."""
    rows: Any = frame
    return rows.coalesce(2**16) if is_local_engine(rows.sparkSession) else frame
