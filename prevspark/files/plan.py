"""Making one table of several files: its columns, and what the user should be told."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa

from prevspark.exceptions import PrevsparkError, listing, warn
from prevspark.files.delimited import Row
from prevspark.files.faults import Fault
from prevspark.files.headers import header_key, matches, missing_from_some
from prevspark.files.layout import UNQUOTED, Layout
from prevspark.files.numbers import decimal_mark, plain_number
from prevspark.files.survey import Request, Survey
from prevspark.files.tally import BLANK, TITLE

Surveyed = Mapping[str, tuple[Layout, Survey]]
Origin = int | str  # a column's place in a file, or its value throughout that file

_BATCH_ROWS = 4096


@dataclass(frozen=True)
class FilePlan:
    layout: Layout
    origins: dict[str, Origin]
    marks: dict[int, str]  # the decimal mark of each numeric column


@dataclass(frozen=True)
class Plan:
    columns: list[str]
    files: dict[str, FilePlan]

    def batches(self, file: str, rows: Iterable[Row]) -> Iterator[pa.RecordBatch]:
        """The file's rows under the table's columns. An empty cell is null."""
        plan, remaining = self.files[file], iter(rows)
        while batch := [cells for _, cells in islice(remaining, _BATCH_ROWS)]:
            arrays = []
            for name in self.columns:
                origin = plan.origins.get(name, "")
                if isinstance(origin, str):
                    values = [origin or None] * len(batch)
                elif mark := plan.marks.get(origin):
                    values = [plain_number(cells[origin], mark) or None for cells in batch]
                else:
                    values = [cells[origin] or None for cells in batch]
                arrays.append(pa.array(values, pa.string()))
            yield pa.RecordBatch.from_arrays(arrays, names=self.columns)


def make_plan(
    source: str, surveyed: Surveyed, partitions: Mapping[str, Mapping[str, str]], request: Request
) -> Plan:
    """`partitions` holds, for each file, the values that its folders' names give."""
    if not surveyed:
        raise PrevsparkError(f"{source!r} is empty. Give a file with a header and rows.")
    columns: list[str] = []
    files = {}
    for file, (layout, survey) in surveyed.items():
        if survey.rows:
            origins = _origins(layout, survey, partitions.get(file, {}))
            files[file] = FilePlan(layout, _aligned(origins, columns), _marks(file, layout, survey))
    if not files or not columns:
        raise PrevsparkError(f"{source!r} has no rows below its header. Check the export.")
    _check_same_columns(columns, files, request)
    _tell_what_was_left_out(source, surveyed)
    _tell_what_was_inferred(files)
    return Plan(columns, files)


def _origins(layout: Layout, survey: Survey, partition: Mapping[str, str]) -> dict[str, Origin]:
    origins: dict[str, Origin] = {
        name or f"_c{place}": place
        for place, name in enumerate(layout.names)
        if name or place in survey.unnamed_in_use
    }
    return origins | {
        key: value for key, value in partition.items() if not matches([key], [*origins])
    }


def _aligned(origins: dict[str, Origin], columns: list[str]) -> dict[str, Origin]:
    """Under the spellings that earlier files gave `columns`, to which new names are added."""
    exact = {name.casefold(): name for name in columns}
    own = {name.casefold() for name in origins}
    alike = {header_key(name): name for name in columns if name.casefold() not in own}
    aligned = {
        exact.get(name.casefold()) or alike.pop(header_key(name), name): origin
        for name, origin in origins.items()
    }
    columns += [name for name in aligned if name.casefold() not in exact]
    return aligned


def _marks(file: str, layout: Layout, survey: Survey) -> dict[int, str]:
    proven = {mark for marks in survey.marks.values() for mark in marks.proven}
    try:
        return {
            place: decimal_mark(name, survey.marks[name.casefold()], proven, layout.separator)
            for place, name in enumerate(layout.names)
            if name.casefold() in survey.marks
        }
    except Fault as fault:
        raise fault.error(file) from None


def _check_same_columns(
    columns: Sequence[str], files: Mapping[str, FilePlan], request: Request
) -> None:
    for name in columns:
        lacking = [file for file, plan in files.items() if name not in plan.origins]
        if lacking and matches([name], request.columns):
            raise missing_from_some(name, lacking)
        if lacking:
            warn(f"The column {name!r} is not in {listing(lacking, 3)}, and is empty there.")


def _tell_what_was_left_out(source: str, surveyed: Surveyed) -> None:
    totals: dict[str, tuple[int, str]] = {}
    for file, (layout, survey) in surveyed.items():
        above = [(TITLE, layout.titles), (BLANK, layout.blanks)]
        found = [(what, count, "above the header" * (what == BLANK)) for what, count in above]
        found += [(what, count, f"at line {line}") for what, (count, line) in survey.counts.items()]
        for what, count, place in found:
            if count:
                place = f"{place} in {file!r}".strip() if len(surveyed) > 1 else place
                before, first = totals.get(what, (0, place))
                totals[what] = before + count, first
    for what, (count, first) in totals.items():
        warn(f"In {source!r}, {what}: {count:,}{first and f' (the first {first})'}.")


def _tell_what_was_inferred(files: Mapping[str, FilePlan]) -> None:
    for encoding in sorted({plan.layout.encoding for plan in files.values()}):
        if not encoding.startswith("utf"):
            named = [file for file, plan in files.items() if plan.layout.encoding == encoding]
            warn(
                f"Read as {encoding}, not being UTF-8: {listing(named, 3)}. "
                "If that is the wrong encoding, save as UTF-8."
            )
    if named := [file for file, plan in files.items() if plan.layout.quoting == UNQUOTED]:
        warn(f"The quotes in {listing(named, 3)} do not enclose cells, and were kept as text.")
