"""From bytes to lines of text."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from charset_normalizer import from_bytes

from prevspark.files.faults import Fault

UTF8, WESTERN = "utf-8", "cp1252"

_BY_MARK = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
# What spreadsheet programs write. Given all that it knows, the detector often picks a rarity.
_CODE_PAGES = [
    *(f"cp125{digit}" for digit in range(9)),
    *("cp932", "cp949", "gb18030", "big5", "euc_jp", "koi8_r", "iso8859_2", "mac_roman", "cp850"),
]
# What other code pages look like when they are read as Windows-1252.
_NOT_WESTERN = re.compile(
    r"[^\0-\x7f…–—‘’“”«»€•\xa0]{4}|[a-z][À-ÖØ-ÞŠŽŒŸ]|[A-Za-z][¡-¬¯±³¹¼-¿ƒ†‡ˆ‰‹›˜‚„][a-z]"
)
_BEYOND_ASCII = re.compile(r"[^\0-\x7f]+")


def unicode_encoding(head: bytes) -> str:
    """UTF-16 or UTF-32 where the first bytes show it. All else is taken for UTF-8 at first."""
    for mark, encoding in _BY_MARK.items():
        if head.startswith(mark):
            return encoding
    start = head[:200]
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 8 and min(even, odd) <= max(even, odd) / 8:
        return "utf-16-le" if odd > even else "utf-16-be"
    return UTF8


def is_wide(encoding: str) -> bool:
    return encoding in _BY_MARK.values()


def code_page(sample: bytes) -> str | None:
    """The encoding of text that is not UTF-8, or None if it is UTF-8 in part, or not text."""
    lines = [line for line in sample.splitlines() if not line.isascii()]
    evidence = b"\n".join(lines)[:100_000]
    kept = evidence.decode(UTF8, "ignore")
    beyond_ascii = sum(byte > 127 for byte in evidence)
    in_utf8 = sum(len(run.encode()) for run in _BEYOND_ASCII.findall(kept))
    utf8_lines = sum(map(_is_utf8, lines))  # in East Asian code pages a few are, by chance
    if in_utf8 > 0.7 * beyond_ascii or utf8_lines > len(lines) / 10:
        return None
    western = evidence.decode(WESTERN, "replace")
    decodes = "\ufffd" not in western
    # On a few accents the detector cannot tell the Latin code pages apart.
    if decodes and len(_NOT_WESTERN.findall(western)) <= len(_BEYOND_ASCII.findall(western)) / 10:
        return None if utf8_lines else WESTERN
    best = from_bytes(evidence, cp_isolation=_CODE_PAGES).best()
    # Windows-1251 read as KOI8-R comes out in capitals, which charset-normalizer 2.0 overlooks.
    is_koi8 = best is not None and best.encoding == "koi8_r"
    if is_koi8 and sum(byte >= 0xE0 for byte in evidence) > beyond_ascii / 2:
        return "cp1251"
    return best.encoding if best else WESTERN if decodes else None


def lines_of(chunks: Iterable[bytes], encoding: str) -> Iterator[str]:
    """Each line ends in a line feed, whatever it ended in. A bad byte is a fault."""
    decoder = codecs.getincrementaldecoder(encoding)()
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    count, rest = 0, ""
    for chunk in chain(chunks, [None]):
        try:
            if chunk is not None:
                text = decoder.decode(chunk)
            else:  # Spark's lines get a line feed added, which in UTF-16 is half a character
                text = "" if decoder.getstate()[0] == b"\n" else decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            before = newlines.decode(error.object[: error.start].decode(encoding), final=True)
            raise _bad_byte(count + before.count("\n") + 1, encoding, error) from error
        text = rest + newlines.decode(text, final=chunk is None)
        *whole, rest = (text if count else text.lstrip("\ufeff")).split("\n")
        count += len(whole)
        for line in whole:
            yield line + "\n"
    if rest.strip("\x1a"):  # DOS ends a file with Ctrl-Z
        yield rest.rstrip("\x1a") + "\n"


def _is_utf8(line: bytes) -> bool:
    return line.decode(UTF8, "ignore").encode() == line


def _bad_byte(line: int, encoding: str, error: UnicodeDecodeError) -> Fault:
    return Fault(
        line,
        f"the byte 0x{error.object[error.start]:02X} is not valid {encoding}, so the file is "
        "damaged or mixes encodings. Mend that line, and save the file as UTF-8.",
        error.object[max(0, error.start - 20_000) : error.start + 200_000],
        error.object[: error.object.rfind(b"\n", 0, error.start) + 1].isascii(),
    )
