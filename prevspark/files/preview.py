"""The columns of a local input, found before Spark starts so that a misspelt name fails at once.

Whatever is unclear here is left to the real reader, which checks the columns again.
"""

import json
import os
import warnings
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from prevspark.exceptions import PrevsparkError
from prevspark.files.headers import header_key, matches
from prevspark.files.kinds import PARQUET, WORKBOOK, kind_of, unpacked_head
from prevspark.files.layout import DELIMITED, HEAD_BYTES, detect_layout
from prevspark.files.listing import absolute_path, base_folder, local_files, partition_values
from prevspark.files.survey import Request, survey_text
from prevspark.files.workbook import read_sheet

_MOST_FILES = 200
_MOST_BYTES_READ_WHOLE = 4 * 2**20


class _Unclear(Exception):
    pass


def preview_columns(source: str, wanted: Sequence[str]) -> list[str] | None:
    """Either all the columns or enough to hold `wanted`. None where only Spark can tell."""
    # With Hadoop's settings, a path without a scheme need not be on this disk.
    if not source.startswith("file:") and {"HADOOP_CONF_DIR", "YARN_CONF_DIR"} & set(os.environ):
        return None
    path = absolute_path(source)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the real reader gives the notes
            log = Path(path, "_delta_log")
            return (_delta_columns(log) if log.is_dir() else _file_columns(path, wanted)) or None
    except (_Unclear, PrevsparkError, OSError, ValueError, KeyError, pa.ArrowException):
        return None


def _file_columns(path: str, wanted: Sequence[str]) -> list[str]:
    columns: dict[str, None] = {}
    for read, file in enumerate(local_files(path) or ()):
        if read == _MOST_FILES:
            raise _Unclear
        columns |= dict.fromkeys(
            [*_header(file, wanted), *partition_values(file, base_folder(path))]
        )
        if matches(list(columns), wanted) == len(set(map(header_key, wanted))):
            break
    return list(columns)


def _header(file: str, wanted: Sequence[str]) -> Sequence[str]:
    head = unpacked_head(file, _MOST_BYTES_READ_WHOLE)
    kind, is_whole = kind_of(file, head), len(head) < _MOST_BYTES_READ_WHOLE
    if kind == PARQUET:
        return list(pq.read_schema(file).names)
    if kind == WORKBOOK:
        if not is_whole:
            raise _Unclear
        sheet = read_sheet(file, head, wanted)
        names = sheet[0].names if sheet else ()
    elif (layout := detect_layout(file, head[:HEAD_BYTES], wanted)) is None:
        names = ()
    elif layout.format == DELIMITED:
        names = layout.names
    else:  # in JSON, any row can bring a new key
        if not is_whole or (survey := survey_text([head], layout, Request())).fault:
            raise _Unclear
        names = tuple(survey.names)
    return [name or f"_c{place}" for place, name in enumerate(names)]


def _delta_columns(log: Path) -> list[str]:
    """From the latest commit or checkpoint that states the schema."""
    if any(log.glob("_staged_commits/*")):  # a catalog knows of later commits
        raise _Unclear
    for file in sorted(log.glob("[0-9]*"), reverse=True):
        if file.suffix == ".json" and file.stem.isdigit():
            with file.open(encoding="utf-8") as lines:
                stated = [json.loads(line).get("metaData") for line in lines if "metaData" in line]
        elif file.suffix == ".parquet":
            stated = pq.read_table(file, columns=["metaData"])[0].drop_null().to_pylist()
        elif "checkpoint" in file.name:
            raise _Unclear
        else:
            continue
        for metadata in filter(None, stated):
            return [field["name"] for field in json.loads(metadata["schemaString"])["fields"]]
    raise _Unclear
