"""The rows of JSON Lines, or of a JSON list of objects. Values become text, as in CSV."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from prevspark.files.delimited import Row
from prevspark.files.faults import Fault
from prevspark.files.headers import tidy
from prevspark.files.layout import JSON_LINES, Layout
from prevspark.files.numbers import Plain
from prevspark.files.tally import BLANK, HALF_CHARACTER, Tally

_BETWEEN_OBJECTS = re.compile(r"[\s,]*")
_SURROGATE = re.compile("[\ud800-\udfff]")


class _Object(list[tuple[str, Any]]):
    """An object's pairs. A dict would hide a key that comes twice."""


_DECODER = json.JSONDecoder(
    object_pairs_hook=_Object,
    parse_float=Plain,
    parse_int=Plain,
    parse_constant=Plain,
    strict=False,
)


def json_rows(lines: Iterable[str], layout: Layout, tally: Tally) -> Iterator[Row]:
    """A row has a cell for each name that `tally` holds by then."""
    places = {name.casefold(): place for place, name in enumerate(tally.names)}
    place_of_key: dict[str, int] = {}
    by_line = layout.format == JSON_LINES
    values = _by_line(lines, tally) if by_line else _in_document("".join(lines))
    for line, pairs in _unless_a_whole_table(values):
        if not isinstance(pairs, _Object):
            raise Fault(line, 'a row must be a JSON object, such as {"text": "..."}. Mend it.')
        cells: dict[int, str] = {}
        for key, value in pairs:
            if key not in place_of_key:
                place_of_key[key] = places.setdefault(tidy(key).casefold(), len(places))
                if len(places) > len(tally.names):
                    tally.names.append(tidy(key))
            if place_of_key[key] in cells:
                raise Fault(line, f"the key {key!r} comes twice. Rename or remove one.")
            text = value if isinstance(value, str) else "" if value is None else _as_json(value)
            if not text.isascii() and _SURROGATE.search(text):
                tally.add(HALF_CHARACTER, line)
                text = _SURROGATE.sub("\ufffd", text)
            cells[place_of_key[key]] = text
        yield line, [cells.get(place, "") for place in range(len(places))]


def _unless_a_whole_table(values: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    """One object of nothing but objects or lists is a table by columns, or a wrapped one."""
    first = list(islice(values, 2))
    line, pairs = first[0] if len(first) == 1 else (0, None)
    if pairs and isinstance(pairs, _Object) and all(isinstance(item, list) for _, item in pairs):
        raise Fault(
            line,
            "the whole table is in one JSON object. Save an object for each row; in pandas, "
            'use to_json(orient="records", lines=True).',
        )
    return chain(first, values)


def _by_line(lines: Iterable[str], tally: Tally) -> Iterator[tuple[int, Any]]:
    for line, text in enumerate(lines, 1):
        if text.isspace():
            tally.add(BLANK, line)
            continue
        try:
            yield line, _DECODER.decode(text.strip("\ufeff \t\n,"))
        except json.JSONDecodeError as error:
            raise _invalid(line, error) from error


def _in_document(text: str) -> Iterator[tuple[int, Any]]:
    """The objects of a list, or objects that follow one another over several lines each."""
    text = text.rstrip()
    if text.lstrip().startswith("["):
        if not text.endswith("]"):
            raise Fault(text.count("\n") + 1, "the JSON list is not closed. Export it again.")
        text = text.replace("[", " ", 1)[:-1]
    line, start, end = 1, 0, 0
    while (gap := _BETWEEN_OBJECTS.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise _invalid(error.lineno, error) from error
        yield line, value


def _as_json(value: Any) -> str:
    if isinstance(value, _Object):
        return "{" + ",".join(f"{_as_json(key)}:{_as_json(item)}" for key, item in value) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_as_json, value)) + "]"
    return value if isinstance(value, Plain) else json.dumps(value, ensure_ascii=False)


def _invalid(line: int, error: json.JSONDecodeError) -> Fault:
    cause = f"{error.msg.removesuffix(' at')} at character {error.colno}"
    return Fault(line, f"this is not valid JSON ({cause}). Mend or remove the line.")
