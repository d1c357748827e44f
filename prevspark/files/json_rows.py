"""The rows of JSON Lines, or of a JSON list of objects. Values become text, as in CSV."""

import json
import re
from collections.abc import Iterator
from typing import Any

from prevspark.files.findings import BLANK, Fault, Findings, Rows
from prevspark.files.headers import tidy
from prevspark.files.numbers import Plain

_MOST_DEPTH = 100
_TOO_DEEP = f"the JSON is nested deeper than the limit of {_MOST_DEPTH} levels. Flatten it."
_ONE_OBJECT = 'the table is in one JSON object. Save one for each row, as orient="records" does.'
_BETWEEN_OBJECTS = re.compile(r"[\s,\ufeff]*")
_SURROGATE = re.compile("[\ud800-\udfff]")
# An object becomes a tuple of pairs, because a dict would hide a key that comes twice.
_DECODER = json.JSONDecoder(
    object_pairs_hook=tuple, parse_float=Plain, parse_int=Plain, parse_constant=Plain, strict=False
)


def json_lines(lines: Iterator[str], found: Findings) -> Rows:
    for text in lines:
        if not text.strip():
            found.add(BLANK, found.lines)
        yield from _objects(text.rstrip(), found.lines, found)


def json_document(lines: Iterator[str], found: Findings) -> Rows:
    """The objects of a list, or objects that follow one another over several lines each."""
    text = "".join(lines).rstrip().removeprefix("\ufeff")
    if text.lstrip().startswith("["):
        if not text.endswith("]"):
            raise Fault(text.count("\n") + 1, "the JSON list is not closed. Export it again.")
        return _objects(text.replace("[", " ", 1)[:-1], 1, found)
    rows = list(_objects(text, 1, found))
    # One object of nothing but objects or lists is a table by columns, or a wrapped one.
    if len(rows) == 1 and all(cell.startswith(("[", "{")) for cell in rows[0][1].values()):
        raise Fault(rows[0][0], _ONE_OBJECT)
    return iter(rows)


def _objects(text: str, first_line: int, found: Findings) -> Rows:
    line, start, end = first_line, 0, 0
    while (gap := _BETWEEN_OBJECTS.match(text, end)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        try:
            pairs, end = _DECODER.raw_decode(text, start)
        except RecursionError:
            raise Fault(line, _TOO_DEEP) from None
        except json.JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at')} at character {error.colno}"
            problem = f"this is not valid JSON ({cause}). Mend or remove the line."
            raise Fault(first_line + error.lineno - 1, problem) from error
        yield line, _cells(pairs, line, found)


def _cells(pairs: Any, line: int, found: Findings) -> dict[str, str]:
    if not isinstance(pairs, tuple):
        raise Fault(line, 'a row must be a JSON object, such as {"text": "..."}. Correct it.')
    cells, taken = {}, set()
    for key, value in pairs:
        if (name := tidy(key) or "_c0").casefold() in taken:
            raise Fault(line, f"the key {key!r} comes twice. Rename or remove one.")
        text = value if isinstance(value, str) else "" if value is None else _as_json(value, line)
        if not text.isascii() and _SURROGATE.search(text):
            found.add("cells with half a Unicode character, which was replaced", line)
            text = _SURROGATE.sub("\ufffd", text)
        cells[name] = text
        taken.add(name.casefold())
    return cells


def _as_json(value: Any, line: int, depth: int = 0) -> str:
    """Like `json.dumps`, but with each number as it was written."""
    if depth > _MOST_DEPTH:
        raise Fault(line, _TOO_DEEP)
    if isinstance(value, tuple):
        pairs = (f"{_as_json(key, line)}:{_as_json(item, line, depth + 1)}" for key, item in value)
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ",".join(_as_json(item, line, depth + 1) for item in value) + "]"
    return value if isinstance(value, Plain) else json.dumps(value, ensure_ascii=False)
