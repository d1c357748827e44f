"""What a result says about itself: its kind, its format version and how it was made.

The stamp rides in the metadata of one column, so it survives filters and a trip through Delta.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import DataFrame

from prevspark.exceptions import PrevsparkError
from prevspark.spark.columns import column, quoted

FORMAT_VERSION = 1
_KEY = "prevspark"


@dataclass(frozen=True)
class Stamp:
    kind: str  # such as "prevalence" or "counts"
    keys: list[str] = field(default_factory=list)  # the user's group or domain columns
    lineage: dict[str, Any] = field(default_factory=dict)


def stamped(
    frame: DataFrame, kind: str, keys: list[str], lineage: Mapping[str, Any] | None = None
) -> DataFrame:
    """The stamp goes on the first column after the user's keys, and replaces any other."""
    note = {"kind": kind, "format": FORMAT_VERSION, "keys": keys, "lineage": dict(lineage or {})}
    carrier = next(name for name in frame.columns if name not in keys)
    notes = {found.name: "" for found in frame.schema if found.metadata.get(_KEY)}
    notes[carrier] = json.dumps(note, default=str)
    # Not `withColumns`, which drops the metadata on Spark Connect.
    return frame.select(
        *(
            column(name).alias(name, metadata={_KEY: notes[name]})
            if name in notes
            else quoted(name)
            for name in frame.columns
        )
    )


def stamp_of(frame: DataFrame) -> Stamp | None:
    for found in frame.schema:
        if text := found.metadata.get(_KEY):
            note = json.loads(text)
            if note["format"] > FORMAT_VERSION:
                raise PrevsparkError(
                    f"This {note['kind']} table has format {note['format']}, and this prevspark "
                    f"reads up to {FORMAT_VERSION}. Upgrade prevspark."
                )
            return Stamp(note["kind"], note["keys"], note["lineage"])
    return None


def keys_of(results: DataFrame) -> list[str]:
    """The user's group or domain columns that are still in `results`."""
    stamp = stamp_of(results)
    return [key for key in stamp.keys if key in results.columns] if stamp else []
