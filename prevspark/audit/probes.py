"""One query that counts the input's rows by the values and ranges that an audit has met."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import FloatType, NumericType

from prevspark.arrays import Batches, Floats, Ints, sums_by
from prevspark.audit.cells import Cells
from prevspark.audit.keys import cell_hash
from prevspark.engine.frames import quoted, thinned
from prevspark.engine.workers import collect_batches
from prevspark.exceptions import PrevsparkError

ROWS_COUNTED = 200_000
_REPEATS = 1.5  # labels for each value, in a column whose values are counted
_RANGES = 5
EMPTY = -1  # the part of the rows whose cell is empty
_DAY = r"^(\d{4})-(\d\d)-(\d\d)"


@dataclass(frozen=True)
class Probe:
    """One way to divide the input, by the values of a column or by their ranges."""

    name: str
    of_input: Column  # a number for each part
    of_audit: Ints
    is_range: bool
    is_time: bool
    sizes: Floats | None = None  # of the audit's parts, in order, and last of all the others
    empty: float = 0.0  # the size of the part `EMPTY`

    @cached_property
    def part(self) -> Ints:
        return np.unique(self.of_audit, return_inverse=True)[1]

    @property
    def unmet(self) -> float:
        assert self.sizes is not None
        return float(self.sizes[-1])

    @property
    def is_unmet(self) -> Column:
        values = F.split(F.lit(",".join(map(str, np.unique(self.of_audit)))), ",")
        return ~F.array_contains(values.cast("array<bigint>"), self.of_input)


def probes_of(documents: DataFrame, name: str, cells: Cells) -> list[Probe]:
    text = f"CAST({quoted(name)} AS STRING)"
    numbers, values = cells.numbers, np.where(cells.heads.fillna("") == "", EMPTY, cells.hashes)
    is_filled, number = f"{text} != ''", f"try_cast({text} AS DOUBLE)"
    if isinstance(kind := documents.schema[name].dataType, NumericType):  # text would be slow
        is_filled, number = f"{quoted(name)} IS NOT NULL", f"CAST({quoted(name)} AS DOUBLE)"
        if numbers is not None and isinstance(kind, FloatType):
            numbers = numbers.astype(np.float32).astype(float)
    of_input = F.when(F.expr(is_filled), cell_hash(documents, name)).otherwise(EMPTY)
    days = cells.heads.astype(object).str.extract(_DAY).astype(float) @ [10_000, 100, 1]
    if cells.is_time and days.count() == cells.heads.count():
        number = f"try_cast(replace(substring({text}, 1, 10), '-', '') AS BIGINT)"
        numbers, values, of_input = (
            days.to_numpy(),
            days.fillna(EMPTY).to_numpy(int),
            F.expr(f"coalesce({number}, {EMPTY})"),
        )
    probes = []
    if len(np.unique(values)) * _REPEATS <= len(values):
        probes.append(Probe(name, of_input, values, False, cells.is_time))
    if numbers is None and probes and len(texts := cells.heads[values != EMPTY].unique()) > _RANGES:
        head = F.expr(f"nullif(substring({text}, 1, {max(map(len, texts))}), '')")
        is_within = head.between(min(texts), max(texts)).cast("bigint")
        within = np.where(values == EMPTY, EMPTY, 1)
        probes.append(Probe(name, F.coalesce(is_within, F.lit(EMPTY)), within, True, False))
    if numbers is not None and len(np.unique(values)) > _RANGES:
        known = numbers[np.isfinite(numbers)]
        edges = np.quantile(known, np.arange(_RANGES) / _RANGES).tolist()
        edges.append(float(np.nextafter(known.max(), np.inf)))
        below = " ".join(
            f"WHEN {number} < double('{edge!r}') THEN {at}" for at, edge in enumerate(edges)
        )
        is_empty = f"{number} IS NULL OR NOT abs(CAST({number} AS DOUBLE)) < double('inf')"
        ranges = F.expr(f"CASE WHEN {is_empty} THEN {EMPTY} {below} ELSE {len(edges)} END")
        values = np.where(~np.isfinite(numbers), EMPTY, np.searchsorted(edges, numbers, "right"))
        probes.append(Probe(name, ranges.cast("bigint"), values, True, cells.is_time))
    return probes


def with_sizes(
    documents: DataFrame, size: int, weight: Column, probes: list[Probe]
) -> tuple[list[Probe], float]:
    """Also the input's whole weight."""
    if not probes:
        return [], size
    share, values = min(ROWS_COUNTED / size, 1), [np.unique(probe.of_audit) for probe in probes]
    rows = thinned(documents, share) if share < 1 else documents
    # A lambda keeps Spark from making one Java method of it all, too long to be compiled.
    weight = F.transform(F.array(weight), lambda own: own)[0].alias("weight")
    rows = rows.select(
        *(probe.of_input.alias(f"probe{at}") for at, probe in enumerate(probes)), weight
    )
    if (collected := collect_batches(rows, partial(_counted, values))) is None:
        raise PrevsparkError("The input changed while it was being read. Run again.")
    totals = sums_by(collected["part"].to_numpy(), collected["size"].to_numpy(), _ends(values)[-1])
    each = np.split(totals / share, _ends(values)[:-1])
    counted = [
        replace(p, sizes=own[:-1], empty=own[-1]) for p, own in zip(probes, each, strict=True)
    ]
    return counted, each[0][:-1].sum()


def _ends(values: list[Ints]) -> Ints:
    return np.cumsum([len(own) + 2 for own in values])


def _counted(values: list[Ints], batches: Batches) -> Batches:
    """For each probe in turn, the weight of its values, of all others, and of `EMPTY`."""
    sizes, indexes = np.zeros(_ends(values)[-1]), list(map(pd.Index, values))
    for batch in batches:
        weights = batch["weight"].fill_null(0).to_numpy()
        for own, met, cells in zip(
            np.split(sizes, _ends(values)), indexes, batch.columns, strict=False
        ):
            parts = cells.to_numpy()
            own[:-1] += sums_by(met.get_indexer(parts) % (len(met) + 1), weights, len(met) + 1)
            own[-1] += weights @ (parts == EMPTY)
    yield pa.RecordBatch.from_pydict({"part": np.flatnonzero(sizes), "size": sizes[sizes != 0]})
