"""What kind of file this is, by its first bytes."""

import bz2
import gzip
import io
import re
import zlib
from typing import IO

from prevspark.exceptions import PrevsparkError

TEXT, PARQUET, WORKBOOK, GZIP, BZIP2 = "text", "Parquet", "xlsx", "gzip", "bzip2"
ENDINGS = {GZIP: ".gz", BZIP2: ".bz2"}

_READ = {
    rb"PAR1[\0-\x1f]": PARQUET,
    rb"PK\x03\x04": WORKBOOK,
    rb"\x1f\x8b": GZIP,
    rb"BZh\d(1AY&SY|\x17rE8P)": BZIP2,
}
_REFUSED = {
    rb"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password. Save it as .xlsx or CSV, "
    "without a password",
    rb"\x28\xb5\x2f\xfd|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|.{257}ustar[\0 ]{2}|.{257}ustar\x0000": (
        "an archive of a kind that is not read. Unpack it, or use gzip"
    ),
    rb"ORC[\0-\x1f]|Obj\x01|ARROW1|SQLite format|%PDF-|\x89PNG|\xff\xd8\xff": (
        "in a format that is not read. Save the table as Parquet or CSV"
    ),
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype html|html|table)": (
        "HTML or XML. Open it in a spreadsheet program, and save it as .xlsx or CSV"
    ),
}


def kind_of(file: str, head: bytes) -> str:
    for signature, refusal in _REFUSED.items():
        if re.match(signature, head, re.DOTALL):
            raise PrevsparkError(f"{file!r} is {refusal}.")
    return next((kind for signature, kind in _READ.items() if re.match(signature, head)), TEXT)


def unpacked(file: str, content: bytes, most: int) -> bytes:
    """The content without its compression, cut off after `most` bytes if it had any."""
    kind = kind_of(file, content)
    return _read_packed(file, kind, io.BytesIO(content), most) if kind in ENDINGS else content


def unpacked_head(file: str, most: int) -> bytes:
    """The first `most` bytes of a local file, without its compression."""
    with open(file, "rb") as stream:
        kind = kind_of(file, stream.read(512))
        stream.seek(0)
        return _read_packed(file, kind, stream, most) if kind in ENDINGS else stream.read(most)


def _read_packed(file: str, kind: str, packed: IO[bytes], most: int) -> bytes:
    try:
        with (gzip if kind == GZIP else bz2).open(packed) as stream:
            return bytes(stream.read(most))
    except (EOFError, OSError, zlib.error) as error:
        raise damaged(file, kind, error) from error


def damaged(file: str, kind: str, cause: object) -> PrevsparkError:
    return PrevsparkError(
        f"{file!r} is a damaged or incomplete {kind} file ({cause}). Copy or export it again."
    )
