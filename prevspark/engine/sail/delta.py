"""Delta on the local engine, where Sail reads the rows and `deltalake` does the rest.

Sail drops a table's column metadata, has no history, and cannot note anything in a commit.
"""

import os
import re
import tempfile
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema, write_deltalake
from deltalake.exceptions import DeltaError, TableNotFoundError
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import StructType

from prevspark.arrays import Batches
from prevspark.engine import METADATA_KEY, lacking
from prevspark.engine.interface import Partition
from prevspark.exceptions import PrevsparkError

_SCHEME = re.compile(r"^file:(/(?=[A-Za-z]:/))?")
_UNSUPPORTED = re.compile(r"unsupported|not (yet )?supported", re.IGNORECASE)
# deltalake fails on the first five, and takes %20 for a space.
_NOT_IN_A_PATH = re.compile(r"[][^|\\]|%[0-9A-Fa-f]{2}")


def own_metadata(metadata: Mapping[str, Any]) -> dict[str, str]:
    """Of a column's metadata, the part that Delta does not keep for itself."""
    return {key: metadata[key] for key in metadata.keys() & {METADATA_KEY} if metadata[key]}


def write(
    rows: Batches,
    types: StructType,
    path: str,
    options: Mapping[str, Any],
    partition: Partition | None,
) -> None:
    """`options` are those that Spark's writer would be given."""
    schema = pa.schema(
        pa.field(
            field.name,
            _nullable(to_arrow_type(field.dataType, timezone="UTC")),
            metadata=own_metadata(field.metadata) or None,
        )
        for field in types
    )
    failures: list[BaseException] = []
    interrupted, writer = threading.Event(), ThreadPoolExecutor(1)

    def batches() -> Batches:
        try:
            for batch in rows:
                if interrupted.is_set():
                    raise PrevsparkError("The write was interrupted.")
                yield batch.rename_columns(schema.names).cast(schema)
        except BaseException as failure:  # deltalake would keep only its text
            failures.append(failure)
            raise

    predicate = partition and "{} = '{}'".format(partition[0], partition[1].replace("'", "''"))
    try:
        # With a log, what a failed first write leaves is known to be ours.
        os.makedirs(os.path.join(folder_of(path), "_delta_log"), exist_ok=True)
        table, source = open_table(path), pa.RecordBatchReader.from_batches(schema, batches())
        if table and options.get("mergeSchema"):
            source = _read_to_the_end(source)  # so that a query that fails changes nothing
            # In a commit of their own, because a merge would move the period to the last place.
            known = {field.name.lower() for field in table.schema().fields}
            fields = Schema.from_arrow(schema).fields
            table.alter.add_columns([each for each in fields if each.name.lower() not in known])
            table = open_table(path)  # the open one still has the old columns
        # After a lost race deltalake commits again if it sees no conflict, and it sees none
        # between two writers of a whole table that is new or empty. The caller starts anew.
        retries = None if table and partition else 0
        # In a thread, because this one would not notice an interrupt from inside deltalake.
        writer.submit(
            write_deltalake,
            table or folder_of(path),
            source,
            mode="overwrite",
            partition_by=partition[0] if partition else None,
            predicate=predicate,
            configuration={key: options[key] for key in options if key.startswith("delta.")},
            commit_properties=CommitProperties({"userMetadata": options["userMetadata"]}, retries),
        ).result()
    except Exception as error:
        if failures:
            raise failures[0] from None
        if isinstance(error, DeltaError) and _UNSUPPORTED.search(cause := _first_line(error)):
            raise lacking(f"write to {path!r}, which was left untouched ({cause})") from None
        if isinstance(error, PrevsparkError):
            raise
        raise PrevsparkError(f"The table {path!r} was not written: {_first_line(error)}") from error
    finally:
        interrupted.set()
        writer.shutdown(wait=False)


def _read_to_the_end(source: pa.RecordBatchReader) -> pa.RecordBatchReader:
    """The same batches, from a temporary file."""
    file = tempfile.TemporaryFile()  # noqa: SIM115 (it goes with its reader)
    with pa.ipc.new_stream(file, source.schema) as spool:
        for batch in source:
            spool.write_batch(batch)
    file.seek(0)
    return pa.ipc.open_stream(file)


def _nullable(kind: pa.DataType) -> pa.DataType:
    """As Spark's writer stores every type."""
    if pa.types.is_map(kind):
        return pa.map_(_nullable(kind.key_type), _nullable(kind.item_type))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _nullable(field.type)) for field in kind])
    return pa.list_(_nullable(kind.value_type)) if pa.types.is_list(kind) else kind


def open_table(path: str) -> DeltaTable | None:
    if not os.path.isdir(os.path.join(folder_of(path), "_delta_log")):
        return None
    try:
        return DeltaTable(folder_of(path))
    except TableNotFoundError:
        return None
    except (DeltaError, OSError) as error:
        raise PrevsparkError(f"The table {path!r} cannot be read: {_first_line(error)}") from error


def folder_of(path: str) -> str:
    if odd := _NOT_IN_A_PATH.search(path := os.path.realpath(_SCHEME.sub("", path))):
        raise lacking(
            f"use a Delta table with {odd[0]!r} in its path, as {path!r} has", "Rename it"
        )
    return path


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:600]
