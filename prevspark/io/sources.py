"""Reading the user's input: files, folders, globs, URIs and catalog tables."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession

from prevspark.engine.failures import SPARK_ERRORS, plain_errors
from prevspark.engine.interface import engine_of
from prevspark.exceptions import PrevsparkError, argument, suggestion
from prevspark.io.delta import find_table
from prevspark.io.large_text import read_large
from prevspark.io.listing import Listing, list_with_spark, literal, refuse_skipped_files
from prevspark.io.locations import exists, is_catalog_name, local_path, spark_path
from prevspark.io.parquet import read_parquet, try_parquet, with_file_name
from prevspark.io.paths import TEXT_OR_WORKBOOK, base_folder, local_files
from prevspark.io.text.content import (
    PARQUET,
    codec_name,
    damaged,
    local_kind,
    refuse_long_lines,
    unpacking,
)
from prevspark.io.text.plan import read_in_memory
from prevspark.io.text.survey import Request
from prevspark.readings.columns import with_fields
from prevspark.readings.names import roots

MOST_DRIVER_BYTES = 16 * 2**20
MOST_WORKBOOK_BYTES = 50 * 2**20
_PART_OF_A_FOLDER = re.compile(r"(/[^/]*[=*?{][^/]*)+/?$")  # partitions and wildcards at the end


def read_source(
    spark: SparkSession,
    source: str | os.PathLike[str],
    *,
    columns: Sequence[str] = (),
    numeric: Sequence[str] = (),
    encoding: str | None = None,
) -> DataFrame:
    """Read a file, folder, glob, URI or catalog table.

    `columns` are those that the caller needs, and `numeric` those of them that hold numbers.
    A nested field that they name, such as ``data.text``, is added as a column, and so is
    ``file_name``.
    Text files and workbooks give columns of strings, and are checked in full before this returns.
    The encoding of text files is detected, unless `encoding` names it.

    >>> prevspark.read_source(spark, "reviews.csv", columns=["hotel", "text"]).columns
    ['hotel', 'day', 'text']
    """
    codec, named = None if encoding is None else codec_name(encoding), (*columns, *numeric)
    wanted = (*named, *(root for name in named for root in roots(name)))
    with plain_errors():
        return with_fields(
            _read(spark, os.fspath(source), Request(wanted, tuple(numeric), codec)), named
        )


def _read(spark: SparkSession, source: str, request: Request) -> DataFrame:
    if is_catalog_name(spark, source) and (table := find_table(spark, source)) is not None:
        return table
    local = local_path(spark, source)
    try:
        if local and (files := local_files(local.as_posix())) is not None:
            sizes = {file: os.path.getsize(file) for file in files}
            listing = Listing(source, local.as_posix(), sizes, is_local=True)
            return _read_local(spark, listing, request)
    except OSError as error:
        raise PrevsparkError(
            f"{error.filename!r} cannot be read: {error.strerror}. Check its permissions."
        ) from error
    # With Spark Connect, a path that is not here may be on the server.
    if is_catalog_name(spark, source) or (local and engine_of(spark).shares_our_disk):
        raise _not_found(source, local)
    return _read_remote(spark, source, spark_path(spark, source), request)


def _read_local(spark: SparkSession, listing: Listing, request: Request) -> DataFrame:
    if os.path.isdir(os.path.join(listing.path, "_delta_log")):
        if (table := find_table(spark, listing.address(listing.path))) is None:
            raise PrevsparkError(
                f"The Delta table {listing.source!r} has no commit. Write it again."
            )
        return table
    first = next((file for file, size in listing.sizes.items() if size), None)
    if first is None or local_kind(first) != PARQUET:
        return _read_text(spark, listing, request)
    if listing.path not in listing.sizes:
        folders = {str(above) for file in listing.sizes for above in Path(file).parents}
        _refuse_part_of_delta(listing.source, folders, os.path.isdir)
    return read_parquet(spark, listing, request.columns)


def _read_remote(spark: SparkSession, source: str, path: str, request: Request) -> DataFrame:
    refuse_skipped_files(spark, path)
    if not TEXT_OR_WORKBOOK.fullmatch(path):
        is_table = "*" not in path and exists(spark, f"{path}/_delta_log")
        if is_table and (table := find_table(spark, path)) is not None:
            return table
        with suppress(*SPARK_ERRORS):  # the user's access may end below the whole folder
            above = {_PART_OF_A_FOLDER.sub("", path)} - {path}
            _refuse_part_of_delta(source, above, lambda log: exists(spark, literal(log)))
        if (frame := try_parquet(spark, path)) is not None:
            return with_file_name(frame, base_folder(path), request.columns)
    listing = list_with_spark(spark, source, path)
    if listing is None:
        raise _not_found(source, None)
    if listing.sizes and all(file.endswith(".parquet") for file in listing.sizes):
        return read_parquet(spark, listing, request.columns)
    return _read_text(spark, listing, request)


def _read_text(spark: SparkSession, listing: Listing, request: Request) -> DataFrame:
    if not listing.sizes:
        skipped = (
            "" if listing.is_local else " Spark skips names that start with '_': rename those."
        )
        raise PrevsparkError(f"{listing.source!r} is empty: it holds no data files.{skipped}")
    if (contents := _small_contents(spark, listing)) is not None:
        return engine_of(spark).from_arrow(
            read_in_memory(listing.source, contents, request, listing.partitions(request.columns)),
        )
    try:
        return read_large(spark, listing, request)
    except SPARK_ERRORS as error:
        signs = ("Unexpected end of input stream", "not a gzip file", "incorrect header check")
        if sign := next((sign for sign in signs if sign in str(error)), None):
            raise damaged(listing.source, "compressed", sign) from error
        raise


def _small_contents(spark: SparkSession, listing: Listing) -> dict[str, bytes] | None:
    """The files' uncompressed contents, or None if they are too much for the driver."""
    are_zipped = all(file.lower().endswith((".xlsx", ".xlsm", ".eval")) for file in listing.sizes)
    room = MOST_WORKBOOK_BYTES if are_zipped else MOST_DRIVER_BYTES
    if sum(listing.sizes.values()) > room:
        if are_zipped:
            raise PrevsparkError(
                f"{listing.source!r} is over the limit of {room // 2**20} MB for xlsx and .eval. "
                "Save a workbook as CSV, and convert logs to JSON with `inspect log convert`."
            )
        return None
    stored, contents = listing.contents(spark), {}
    for file, content in stored.items():
        with unpacking(file, content) as stream:
            contents[file] = stream.read(room + 1)
        room -= len(contents[file])
        if room < 0:
            for each in stored:
                refuse_long_lines(each, stored[each])
            return None
    return contents


def _refuse_part_of_delta(source: str, folders: Iterable[str], has: Callable[[str], bool]) -> None:
    """A Delta table's folders also hold the files of rows that were deleted or replaced."""
    for folder in folders:
        if has(f"{folder}/_delta_log"):
            raise PrevsparkError(
                f"{source!r} takes files out of the Delta table {folder!r}. Give the table "
                f"itself, and choose its rows with {argument('where', 'a filter')}."
            )


def _not_found(source: str, local: Path | None) -> PrevsparkError:
    if base_folder(source) != source:
        return PrevsparkError(f"No file matches {source!r}. Check the pattern.")
    beside = os.listdir(local.parent) if local and local.parent.is_dir() else []
    hint = suggestion(os.path.basename(source), beside) or " Check the path."
    return PrevsparkError(f"There is no file or table called {source!r}.{hint}")
