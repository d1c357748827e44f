"""Counting what reading a file leaves out or fills in."""

from dataclasses import dataclass, field

BLANK = "blank rows left out"
TITLE = "lines above the header left out"
REPEATED_HEADER = "repeats of the header left out"
SHORT = "rows with too few cells, whose last columns were read as empty"
TOTAL = "rows whose first cell is a word such as 'Total', which were read as data"
SWALLOWED = "quoted cells that span what look like whole rows, as after a stray quote"
HALF_CHARACTER = "cells with half a Unicode character, which was replaced"


@dataclass
class Tally:
    """What a parser reports beside its rows."""

    names: list[str]  # JSON adds to them as it goes
    counts: dict[str, tuple[int, int]] = field(default_factory=dict)  # how many, and the first line
    multiline: bool = False

    def add(self, what: str, line: int, count: int = 1) -> None:
        before, first = self.counts.get(what, (0, line))
        self.counts[what] = before + count, first
