"""Documents scored and counted into a histogram for each group, and histograms as stored bytes.

Stored counts depend on the layout of those bytes. The JVM moves such a value in one piece, where
it would walk an array element by element.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from prevspark.arrays import Batches, Bools, Floats, Ints, packed
from prevspark.classifiers.scorer import all_scores, usable_scores
from prevspark.classifiers.word_profiles import WordProfiles
from prevspark.exceptions import PrevsparkError
from prevspark.jobs.estimate.columns import COUNTS_COLUMNS, TAG
from prevspark.stats.prevalence.histograms import (
    CELL,
    COUNT,
    SCORES,
    WEIGHT,
    WEIGHT_SQUARED,
    Histograms,
)
from prevspark.stats.prevalence.scores import is_unscored, score_width

_DAMAGED = "The stored counts are damaged. Count those periods again."
_ROWS_AT_ONCE, _SCORES_AT_ONCE = 250_000, 40  # with more tags or classes, fewer rows


def count_batches(
    batches: Batches,
    keys: list[str],
    scores_of: Callable[[pa.Array], Floats],
    prior: Floats,
    profiles: WordProfiles | None = None,
    keep_unscored: bool = False,
    tags: Sequence[str] = (),
) -> Batches:
    """From `keys`, `document` and perhaps `weight` and `undrawn`, to `keys` and `COUNTS_COLUMNS`.

    A group gets a row for every quarter of a million documents, and such rows merge by addition.
    With `tags` it gets one for each of them, and `prior` has their shares.
    """

    def counted(tally: _Tally, matches: Floats | None = None) -> Batches:
        groups = tally.groups(keys)
        if not tags:
            yield tally.rows(*groups, prior, matches)
        for tag, share, own in zip(tags, prior, tally.of_tags(keep_unscored), strict=False):
            rows = own.rows(*groups, np.array([1 - share, share]))
            columns = [*rows.columns, pa.repeat(tag, len(rows))]
            yield pa.RecordBatch.from_arrays(columns, [*rows.schema.names, TAG])

    tally, at_once = _Tally(), _ROWS_AT_ONCE // (1 + len(prior) // _SCORES_AT_ONCE)
    for batch in batches:
        documents, is_weighted = batch["document"], "weight" in batch.schema.names
        wanted = batch["weight"].is_valid() if is_weighted else None
        if keep_unscored:
            scores = all_scores(documents, scores_of)
            usable = np.ones(len(batch), dtype=bool) if wanted is None else np.array(wanted)
            scores = scores[usable] if is_weighted else scores
        else:
            usable, scores = usable_scores(documents, scores_of, wanted)
        if "undrawn" in batch.schema.names:
            tally.undrawn.append(batch["undrawn"].to_numpy(zero_copy_only=False)[usable])
        if is_weighted:
            tally.weights.append(batch["weight"].to_numpy(zero_copy_only=False)[usable])
        # A copy, because a view would keep the whole batch and its text in memory.
        tally.keys.append([pa.concat_arrays([batch[key]]) for key in keys])
        tally.usable.append(usable)
        tally.scores.append(scores)
        if profiles or sum(map(len, tally.usable)) >= at_once:
            kept = pa.array(usable)
            matches = profiles.matches(documents.filter(kept).fill_null("")) if profiles else None
            yield from counted(tally, matches)
            tally = _Tally()
    if tally.usable:
        yield from counted(tally)


@dataclass
class _Tally:
    """Scored batches that are waiting to be counted together."""

    keys: list[list[pa.Array]] = field(default_factory=list)
    usable: list[Bools] = field(default_factory=list)
    scores: list[Floats] = field(default_factory=list)
    weights: list[Floats] = field(default_factory=list)
    undrawn: list[Bools] = field(default_factory=list)

    def of_tags(self, keep_unscored: bool) -> Iterator["_Tally"]:
        """With one column of the scores after another. A row may lack only some tags' scores."""
        usable = np.concatenate(self.usable)
        for column in np.hstack([np.ascontiguousarray(own.T) for own in self.scores]):
            kept, own = keep_unscored | ~is_unscored(column[:, None]), usable.copy()
            own[usable] = kept
            weights = [np.concatenate(self.weights)[kept]] if self.weights else []
            undrawn = [np.concatenate(self.undrawn)[kept]] if self.undrawn else []
            yield _Tally(self.keys, [own], [column[kept, None]], weights, undrawn)

    def groups(self, names: list[str]) -> tuple[dict[str, pa.Array], Ints]:
        """Each group's keys, and each row's group."""
        keys = [pa.concat_arrays(parts) for parts in zip(*self.keys, strict=True)]
        group = _group_numbers(keys, sum(map(len, self.usable)))
        a_member = np.empty(group.max(initial=-1) + 1, dtype=np.int64)
        a_member[group] = np.arange(len(group))
        return {name: key.take(a_member) for name, key in zip(names, keys, strict=True)}, group

    def rows(
        self, keys: dict[str, pa.Array], group: Ints, prior: Floats, matches: Floats | None = None
    ) -> pa.RecordBatch:
        usable = np.concatenate(self.usable)
        size, kept = int(group.max(initial=-1)) + 1, group[usable]
        weights = np.concatenate(self.weights) if self.weights else None
        undrawn = np.concatenate(self.undrawn) if self.undrawn else None
        scores = np.concatenate(self.scores)
        histograms = Histograms.from_scores(scores, prior, kept, weights, size, undrawn)
        profiles = pa.nulls(size, pa.binary())
        if matches is not None:
            factors = np.ones(len(kept)) if weights is None else weights
            members = sparse.csr_matrix((factors, (kept, np.arange(len(kept)))), (size, len(kept)))
            profiles = pack_rows(members @ matches)
        left_out = pa.array(np.bincount(group[~usable], minlength=size))
        counts = left_out, Packing(len(prior), weights is not None).pack(histograms), profiles
        return pa.RecordBatch.from_arrays([*keys.values(), *counts], [*keys, *COUNTS_COLUMNS])


def _group_numbers(keys: list[pa.Array], size: int) -> Ints:
    """Rows with the same number have the same keys. Spark has the last word on the converse."""
    numbers = np.zeros(size, dtype=np.int64)
    for position, key in enumerate(keys):
        if pa.types.is_nested(key.type) or pa.types.is_null(key.type):
            return np.arange(size)
        encoded = key.dictionary_encode(null_encoding="encode")
        numbers = numbers * len(encoded.dictionary) + encoded.indices.to_numpy()
        if position:
            numbers = pd.factorize(numbers)[0]
    return numbers


@dataclass(frozen=True)
class Packing:
    """A record for each cell. Without weights it leaves out the two sums that equal the count."""

    class_count: int
    weighted: bool

    def pack(self, histograms: Histograms) -> pa.Array:
        records = np.empty(len(histograms.table), self._record)
        for name, column in self._columns.items():
            records[name] = histograms.table[:, column]
        return packed(records, histograms.offsets)

    def unpack(self, values: pa.Array) -> Histograms:
        records, offsets = _unpack(values, self._record)
        if not (records["count"] >= 1).all():
            raise PrevsparkError(_DAMAGED)
        table = np.empty((len(records), SCORES + score_width(self.class_count)))
        for name, column in self._columns.items():
            table[:, column] = records[name]
        if not self.weighted:
            table[:, WEIGHT] = table[:, WEIGHT_SQUARED] = records["count"]
        return Histograms(offsets, table)

    @property
    def _columns(self) -> dict[str, int]:
        weights = {"weight": WEIGHT, "weight_squared": WEIGHT_SQUARED} if self.weighted else {}
        scores = {f"score{n}": SCORES + n for n in range(score_width(self.class_count))}
        return {"cell": CELL, "count": COUNT, **weights, **scores}

    @property
    def _record(self) -> np.dtype[Any]:
        return np.dtype([(name, "<u4" if name == "cell" else "<f8") for name in self._columns])


def pack_rows(matrix: Floats) -> pa.Array:
    return packed(matrix.astype("<f8").ravel(), np.arange(len(matrix) + 1) * matrix.shape[1])


def unpack_rows(values: pa.Array) -> Floats:
    return _unpack(values, np.dtype("<f8"))[0].reshape(len(values), -1)


def _unpack(values: pa.Array, item: np.dtype[Any]) -> tuple[NDArray[Any], Ints]:
    values = values.cast(pa.large_binary())
    _, offset_buffer, data = values.buffers()
    byte_offsets = np.frombuffer(offset_buffer, np.int64)[values.offset :][: len(values) + 1]
    offsets, spare = np.divmod(byte_offsets - byte_offsets[0], item.itemsize)
    if spare.any():
        raise PrevsparkError(_DAMAGED)
    return np.frombuffer(data or b"", item, offsets[-1], byte_offsets[0]), offsets
