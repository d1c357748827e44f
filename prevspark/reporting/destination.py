"""A report's file. A write is all or nothing, and replaces only an earlier report."""

import os
from pathlib import Path

from prevspark.exceptions import PrevsparkError
from prevspark.io.paths import on_this_disk
from prevspark.io.writing import replacing

# How a page of ours is told from any other file.
SIGNATURE = '<meta name="generator" content="prevspark'


def check_destination(output: str | os.PathLike[str]) -> Path:
    """The report's absolute path, if it is local and holds nothing but an earlier report."""
    name = os.fspath(output)
    if not (local := on_this_disk(name)):
        raise PrevsparkError(
            f"A report is a file on this machine, so it cannot go to {name!r}. Give a local path, "
            "or on Databricks one under /Volumes."
        )
    file = Path(local)
    try:
        if file.is_dir():
            raise PrevsparkError(f"{name!r} is a folder. Name a file, such as report.html.")
        if file.exists() and not (file.is_file() and _may_replace(file)):
            raise PrevsparkError(
                f"{name!r} holds something that is not a report, and was left untouched. "
                "Choose another output, or remove it."
            )
    except OSError as error:
        raise _unwritable(file, error) from error
    return file


def write_page(page: str, file: Path) -> None:
    try:
        with replacing(file) as stream:
            stream.write(page.encode(errors="replace"))
    except OSError as error:
        raise _unwritable(file, error) from error


def _may_replace(file: Path) -> bool:
    with file.open("rb") as stream:
        start = stream.read(512)
    return not start or SIGNATURE.encode() in start


def _unwritable(file: Path, error: OSError) -> PrevsparkError:
    return PrevsparkError(
        f"The report cannot be written to {str(file)!r}: {error.strerror}. Choose another output."
    )
