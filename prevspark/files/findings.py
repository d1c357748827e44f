"""What parsing a file gives: its rows, counts of what was left out or filled in, and faults."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from prevspark.exceptions import PrevsparkError, argument

BLANK = "blank rows left out"
TITLE = "lines above the header left out"
SURVEY_HEADER = "rows of a survey's questions and ids under the header left out"
ODD_FIRST_ROW = "first rows with words above numbers, as in a second header, read as data"

Rows = Iterator[tuple[int, dict[str, str]]]  # the line on which each starts, and its cells by name


@dataclass
class Fault(Exception):
    """What is wrong at one line. It is not yet an error, as another dialect may read the file."""

    line: int
    problem: str
    of_encoding: bool = False

    def error(self, file: str) -> PrevsparkError:
        way_out = f" Correct the file, or set {argument('encoding')}." if self.of_encoding else ""
        return PrevsparkError(f"{file!r}, line {self.line}: {self.problem}{way_out}")


@dataclass
class Findings:
    """Of a file or of one block of it, from whose start the lines are counted."""

    names: dict[str, None] = field(default_factory=dict)  # of the columns in use, as an ordered set
    counts: dict[str, tuple[int, int]] = field(default_factory=dict)  # how many, and the first line
    marks: dict[str, tuple[int, str, str]] = field(default_factory=dict)  # first line, column, cell
    rows: int = 0
    lines: int = 0
    multiline: bool = False
    fault: Fault | None = None

    def add(self, what: str, line: int, count: int = 1) -> None:
        before, first = self.counts.get(what, (0, line))
        self.counts[what] = before + count, first

    def extend(self, block: "Findings") -> None:
        """Add the findings of the next block."""
        if self.fault:
            return
        for what, (count, line) in block.counts.items():
            self.add(what, self.lines + line, count)
        for mark, (line, name, cell) in block.marks.items():
            self.marks.setdefault(mark, (self.lines + line, name, cell))
        self.fault = block.fault and replace(block.fault, line=self.lines + block.fault.line)
        self.names |= block.names
        self.multiline |= block.multiline
        self.rows += block.rows
        self.lines += block.lines
