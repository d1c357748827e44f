"""One pass over every row before any is used, to confirm a layout or find a better one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from prevspark.files.delimited import Row, delimited_rows
from prevspark.files.encodings import lines_of
from prevspark.files.faults import Fault
from prevspark.files.headers import matches
from prevspark.files.json_rows import json_rows
from prevspark.files.layout import DELIMITED, DOUBLED, Layout, next_layout
from prevspark.files.numbers import Marks
from prevspark.files.tally import Tally


@dataclass(frozen=True)
class Request:
    """The columns that the caller needs, and those of them that hold numbers."""

    columns: Sequence[str] = ()
    numeric: Sequence[str] = ()


@dataclass
class Survey(Tally):
    """Of a file or of one block of it, from whose start the lines are counted."""

    rows: int = 0
    lines: int = 0
    is_ascii: bool = True
    marks: dict[str, Marks] = field(default_factory=dict)  # by a numeric column's casefolded name
    unnamed_in_use: set[int] = field(default_factory=set)
    fault: Fault | None = None

    def see(self, rows: Iterable[Row], request: Request) -> None:
        known, numeric = 0, []
        unnamed = [place for place, name in enumerate(self.names) if not name]
        for line, cells in rows:
            self.rows += 1
            if len(cells) > known:
                known = len(cells)
                numeric = [
                    (place, self.marks.setdefault(name.casefold(), Marks()))
                    for place, name in enumerate(self.names)
                    if matches([name], request.numeric)
                ]
            for place, marks in numeric:
                marks.see(line, cells[place])
            if unnamed:
                self.unnamed_in_use.update(place for place in unnamed if cells[place].strip())

    def extend(self, block: "Survey") -> None:
        """Add the survey of the next block."""
        self.is_ascii &= block.is_ascii
        if self.fault:
            return
        known = {name.casefold() for name in self.names}
        self.names += [name for name in block.names if name.casefold() not in known]
        for what, (count, line) in block.counts.items():
            self.add(what, self.lines + line, count)
        for name, marks in block.marks.items():
            own = self.marks.setdefault(name, Marks())
            own.proven |= marks.proven
            for mark, (line, text) in marks.unclear.items():
                own.unclear.setdefault(mark, (self.lines + line, text))
        self.fault = block.fault and replace(block.fault, line=self.lines + block.fault.line)
        self.multiline |= block.multiline
        self.unnamed_in_use |= block.unnamed_in_use
        self.rows += block.rows
        self.lines += block.lines


def text_rows(
    lines: Iterable[str], layout: Layout, request: Request, tally: Tally, at_start: bool
) -> Iterator[Row]:
    if layout.format == DELIMITED:
        return delimited_rows(lines, layout, request.columns, tally, at_start)
    return json_rows(lines, layout, tally)


def survey_text(
    chunks: Iterable[bytes], layout: Layout, request: Request, at_start: bool = True
) -> Survey:
    survey = Survey(list(layout.names))

    def counted() -> Iterator[str]:
        for line in lines_of(chunks, layout.encoding):
            survey.lines += 1
            survey.is_ascii &= line.isascii()
            yield line

    try:
        survey.see(text_rows(counted(), layout, request, survey, at_start), request)
    except Fault as fault:
        survey.fault = fault
        survey.is_ascii &= fault.ascii_before
    return survey


def settle(
    layouts: Mapping[str, Layout],
    survey_all: Callable[[Mapping[str, Layout]], Mapping[str, Survey]],
) -> dict[str, tuple[Layout, Survey]]:
    """Survey the files until each has a layout that reads all of it, or one has none left."""
    settled, untried = {}, dict(layouts)
    furthest: dict[str, Fault] = {}
    while untried:
        tried, untried = untried, {}
        for file, survey in survey_all(tried).items():
            layout, fault = tried[file], survey.fault
            if survey.multiline and not layout.multiline:
                # Blocks may have begun inside a cell, so their findings count for nothing.
                untried[file] = replace(layout, multiline=True)
            elif fault is None:
                settled[file] = replace(layout, names=tuple(survey.names)), survey
            else:
                # The way of quoting that got furthest is most likely the file's own.
                if layout.quoting == DOUBLED or fault.line > furthest[file].line:
                    furthest[file] = fault
                if (another := next_layout(layout, fault, survey.is_ascii)) is None:
                    raise furthest[file].error(file)
                untried[file] = another
    return {file: settled[file] for file in layouts}
