"""The rows of CSV, TSV and their kin."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from prevspark.files.faults import Fault, excerpt
from prevspark.files.headers import header_key, matches, tidy
from prevspark.files.layout import BACKSLASH, UNQUOTED, Layout
from prevspark.files.tally import BLANK, REPEATED_HEADER, SHORT, SWALLOWED, TOTAL, Tally

Row = tuple[int, list[str]]  # the line on which it starts, and its cells

MOST_CELL_CHARACTERS = 2**27
_TOTALS = {word + end for word in ("total", "totals", "grandtotal", "sum") for end in ("", ":")}
csv.field_size_limit(max(csv.field_size_limit(), MOST_CELL_CHARACTERS))


def delimited_rows(
    lines: Iterable[str], layout: Layout, wanted: Sequence[str], tally: Tally, at_start: bool
) -> Iterator[Row]:
    above = layout.lines_above if at_start else 0
    rows = _split(islice(lines, above, None), layout, above, tally)
    return table_rows(islice(rows, int(at_start), None), layout, wanted, tally)


def table_rows(
    rows: Iterable[Row], layout: Layout, wanted: Sequence[str], tally: Tally
) -> Iterator[Row]:
    """The rows below the header that hold data, each with one cell for each name."""
    names, width = layout.names, len(layout.names)
    needed = [place for place, name in enumerate(names) if matches([name], wanted)]
    fewest = max(needed, default=max(place for place, name in enumerate(names) if name)) + 1
    # Raters called A and B may well vote b and a, so such a header must repeat exactly.
    key_of = tidy if any(len(name) == 1 for name in names) else header_key
    header, longest = [key_of(name) for name in names], 2 * max(map(len, names)) + 20
    telltales = {*map(header_key, names), *_TOTALS}
    for line, cells in rows:
        if not (cells and cells[0].strip()) and not "".join(cells).strip():
            tally.add(BLANK, line)
            continue
        if len(cells) > width:
            if len(cells) > layout.width or "".join(cells[width:]).strip():
                raise _ragged(line, cells, layout, "Put quotes around a cell that holds {}")
            del cells[width:]
        elif len(cells) < width:
            if len(cells) < fewest:
                raise _ragged(line, cells, layout, "Complete or remove the row")
            if any(names[len(cells) :]):
                tally.add(SHORT, line)
            cells += [""] * (width - len(cells))
        first = header_key(cells[0]) if len(cells[0]) < longest else None
        # In one column, a row that equals the header may well be data.
        if width > 1 and first in telltales:
            keys = [key_of(cell) for cell in cells]
            if keys == header:
                tally.add(REPEATED_HEADER, line)
                continue
            if key_of is header_key and sorted(keys) == sorted(header):
                raise Fault(
                    line,
                    "the header comes again with its columns in another order. Keep the parts as "
                    "files of their own in one folder.",
                )
            if first in _TOTALS:
                tally.add(TOTAL, line)
        yield line, cells


def _split(lines: Iterable[str], layout: Layout, above: int, tally: Tally) -> Iterator[Row]:
    reader = csv.reader(
        _doubling_quotes(lines, layout.separator) if layout.quoting == BACKSLASH else lines,
        delimiter=layout.separator,
        quoting=csv.QUOTE_NONE if layout.quoting == UNQUOTED else csv.QUOTE_MINIMAL,
        skipinitialspace=layout.padded,
        strict=True,
    )
    line = above + 1
    try:
        for cells in reader:
            last = above + reader.line_num
            if last > line:
                tally.multiline = True
                # Commas are too common in prose to tell by, and tabs too rare to be chance.
                if layout.separator in "\t;|" and _are_whole_rows(cells, layout.separator):
                    if layout.separator == "\t":
                        raise csv.Error
                    tally.add(SWALLOWED, line)
            yield line, cells
            line = last + 1
    except csv.Error as error:
        # What looks unclosed may close in the next block of the file.
        tally.multiline |= "end of data" in str(error) or above + reader.line_num > line
        raise Fault(
            line,
            "a quoted cell is not closed where it should be. Close it, and double each quote "
            'inside it: "a ""good"" one".',
        ) from error


def _are_whole_rows(cells: list[str], separator: str) -> bool:
    """Whether two stray quotes, in a file that does not quote, have made one row of several."""
    lines = separator.join(cells).split("\n")
    return all(line.count(separator) == len(cells) - 1 for line in lines)


def _doubling_quotes(lines: Iterable[str], separator: str) -> Iterator[str]:
    r"""Spark writes \" and \\ inside quotes. Outside them a backslash is itself."""
    quoted = re.compile(rf'(?<![^{re.escape(separator)}])"((?:[^"\\]|\\.)*+)("?)', re.DOTALL)
    is_open = False

    def doubled(cell: re.Match[str]) -> str:
        nonlocal is_open
        is_open = not cell[2]
        return '"' + re.sub(r'\\(["\\])', r"\1", cell[1]).replace('"', '""') + cell[2]

    for line in lines:
        yield quoted.sub(doubled, '"' + line)[1:] if is_open else quoted.sub(doubled, line)


def _ragged(line: int, cells: list[str], layout: Layout, way_out: str) -> Fault:
    count = f"{len(cells)} cell{'s' * (len(cells) != 1)}"
    return Fault(
        line,
        f"the row {excerpt(layout.separator.join(cells))} has {count} and the header has "
        f"{len(layout.names)}. {way_out.format(repr(layout.separator))}.",
    )
