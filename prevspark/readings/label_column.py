"""A column of labels, whose cells hold no label, one or several, as labelling tools export them."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import AtomicType, DataType, NullType, StringType

from prevspark.engine.frames import column, from_pandas, has_rows
from prevspark.exceptions import PrevsparkError, argument, inform, listing, shortened, warn
from prevspark.labels import (
    NO_ANSWER,
    TRUTH_PAIRS,
    Classes,
    abstain_keys,
    class_key,
    class_names,
    counted,
    in_order,
    joined_labels,
    label_key,
    label_text,
)
from prevspark.readings.columns import as_text, is_filled, looked_up, text_of
from prevspark.readings.names import naming_hint, parsed
from prevspark.readings.tags import NO_TAGS, read_tags, require_plain_blanks

# A cell without one of these is one plain label. Java reads the pattern alike.
MAY_NOT_BE_PLAIN = r"[\[{#|;,]"
BETWEEN_ANSWERS = "\x1f"  # in the label of a cell that has several labellers' answers
_MOST_CELLS = 10_000
_LONGEST_CELL = 2000
_MOST_TAG_LISTS, _LONGEST_TAG_LIST = 200_000, 20_000
_MARKS = {"0", "1", "false", "true"}


def with_plain_labels(rows: DataFrame, name: str, positive: object, abstain: object) -> DataFrame:
    """Read our column `label`, which the user calls `name`."""
    reading = LabelReading.of(rows, "label", name, positive, abstain)
    return rows.withColumn("label", reading.read(F.col("label")))


def with_tags(
    rows: DataFrame, name: str, abstain: object, known: Iterable[object]
) -> tuple[DataFrame, Classes]:
    """With each cell of our column `label` as a list in JSON, or null. Also the tags."""
    rows = rows.withColumn("label", tags_cell(rows, "label"))
    counted = rows.groupBy("label").count().take(_MOST_TAG_LISTS)
    if len(counted) == _MOST_TAG_LISTS:
        raise PrevsparkError(
            f"{name!r} has {_MOST_TAG_LISTS:,} different values or more. Use a sample of the rows."
        )
    counts = {cell: count for cell, count in counted if cell is not None}
    require_plain_blanks(counts, sum(count for cell, count in counted if cell is None), name)
    read = {
        c: tags for c, tags in read_tags(counts, name, abstain, known).items() if tags is not None
    }
    lists = pd.DataFrame({"label": [*read], "tags": [*map(json.dumps, read.values())]})
    by_cell = from_pandas(rows.sparkSession, lists, {"label": "string", "tags": "string"})
    rows = rows.join(F.broadcast(by_cell), "label", "left").drop("label")
    tags = in_order({tag for own in read.values() for tag in own})
    return rows.withColumnRenamed("tags", "label"), Classes.of_tags(tags)


def tags_cell(rows: DataFrame, alias: str) -> Column:
    """As text, or null. Beside nulls, an empty text is what joining no tags gave."""
    text = text_of(rows, alias)
    cell = F.when(is_filled(text), F.substring(text, 1, _LONGEST_TAG_LIST))
    if has_rows(rows.where(text == "")) and has_rows(rows.where(text.isNull())):
        inform("An empty text is read as a row with no tag, and a null as one with no label.")
        return F.when(text == "", NO_TAGS).otherwise(cell)
    return cell


@dataclass(frozen=True)
class LabelReading:
    """How the cells of one column become plain labels."""

    kind: DataType
    changes: dict[str, str]  # as `plain_labels` gives them

    @classmethod
    def of(
        cls,
        rows: DataFrame,
        alias: str,
        name: str,
        positive: object,
        abstain: object,
        classes: Iterable[object] = (),
        are_answers: bool | None = False,
    ) -> "LabelReading":
        """Count the cells of the column `alias`, which the user calls `name`, and read them.

        `are_answers` says whether lists hold an answer from each labeller. None if they may.
        """
        kind, no_answer = rows.schema[alias].dataType, abstain_keys(abstain, positive)
        is_text_or_nested = isinstance(kind, StringType) or not isinstance(kind, AtomicType)
        if not (is_text_or_nested or no_answer):
            return cls(kind, {})
        cell = _cell(column(alias), kind)
        cells = rows.where(cell.isNotNull()).groupBy(cell.alias("cell")).count().take(_MOST_CELLS)
        counts = dict(sorted(map(tuple, cells)))
        lists = {cell: items for cell in counts if (items := _items(cell, name)) is not None}
        # Beside lists of several, an empty one is a row with no tag, if a blank is how the column
        # usually says that a row has no label. Some tools write [] for that.
        empty = sum(counts[cell] for cell, items in lists.items() if not items)
        are_tags = bool(positive is not None and empty and max(map(len, lists.values())) > 1)
        if are_tags := are_tags and rows.where(~is_filled(cell)).count() > empty:
            inform(f"In {name!r}, an empty list is read as a row with no tag.")
        if lists and (_look_like_answers(lists, counts) if are_answers is None else are_answers):
            changes = _answers(counts, lists, name, positive, abstain, classes)
        else:
            changes = plain_labels(counts, name, positive, abstain, classes, are_tags)
        if len(cells) == _MOST_CELLS:
            raise too_many_values(name)
        return cls(kind, changes)

    def read(self, values: Column) -> Column:
        """One plain label, or null. Numbers and booleans keep their type, unless renamed."""
        is_plain = isinstance(self.kind, AtomicType | NullType)
        if not self.changes and is_plain:
            return values
        changed = looked_up(_cell(values, self.kind), self.changes)
        if is_plain and not any(self.changes.values()):
            return F.when(changed.isNull(), values)
        label = F.coalesce(changed, values.cast("string")) if is_plain else changed
        return F.when(label != "", label)


def too_many_values(name: str) -> PrevsparkError:
    return PrevsparkError(
        f"{name!r} has thousands of different values. Check that it holds the labels. For the mean "
        f"of numbers, give {argument('outcome')} 'mean'."
    )


def _look_like_answers(lists: Mapping[str, list[object]], counts: Mapping[str, int]) -> bool:
    """Tags do not repeat within a list. Marks of 0 and 1 do, but they are seldom all 1."""
    keys = {cell: [*filter(None, map(class_key, items))] for cell, items in lists.items()}
    several = Counter({cell: counts[cell] for cell in keys if len(keys[cell]) > 1})
    unanimous = Counter({cell: n for cell, n in several.items() if len(set(keys[cell])) == 1})
    if {key for own in keys.values() for key in own} <= _MARKS:
        has_all_ones = any(keys[cell][0] in ("1", "true") for cell in unanimous)
        return has_all_ones and 2 * unanimous.total() > several.total()
    return 5 * unanimous.total() > several.total()


def _answers(
    counts: Mapping[str, int], lists: Mapping[str, list[object]], column: str, *reading: Any
) -> dict[str, str]:
    """As `plain_labels`, where each item of a list is read as a cell of its own would be."""
    each = {cell: list(map(label_text, lists.get(cell, [cell]))) for cell in counts}
    items = Counter[str]()
    for cell, own in each.items():
        for item in own:
            items[item] += counts[cell]
    changes = plain_labels(items, column, *reading)
    inform(f"The lists in {column!r} are read as one answer from each of several labellers.")
    labels = {cell: [changes.get(item, item) for item in own] for cell, own in each.items()}
    return {cell: BETWEEN_ANSWERS.join(own) * any(own) for cell, own in labels.items()}


def plain_labels(
    counts: Mapping[str, int],
    column: str,
    positive: object,
    abstain: object,
    classes: Iterable[object] = (),
    are_tags: bool = False,
) -> dict[str, str]:
    """The label of each cell that is not one as it stands. It is '' where there is none.

    `counts` says how often each cell occurs. `classes` are those already known by name. With
    `are_tags`, an empty list is not of the positive class.
    """
    no_answer, wanted = set(map(class_key, abstain_keys(abstain, positive))), class_key(positive)
    lists = {cell: items for cell in counts if (items := _items(cell, column)) is not None}
    _refuse_indicators(lists, column)
    read: dict[str, str] = {}
    empty, abstained, several, sizes = (Counter[str]() for _ in range(4))
    for cell, count in counts.items():
        items = lists.get(cell, [cell]) or ["no tag"] * are_tags
        if cell not in lists and wanted and class_key(cell) not in {wanted, *no_answer}:
            parts = joined_labels(cell)
            items = parts if wanted in map(class_key, parts) else items
        labels = {key: label_text(item) for item in items if (key := class_key(item))}
        answers = {key: label for key, label in labels.items() if key not in no_answer}
        if not answers:
            (abstained if labels else empty)[cell] += count
        elif len(answers) > 1 and (not wanted or wanted in answers):
            several[cell] += count
            _refuse_contradiction(cell, answers, wanted, classes)
        read[cell] = answers.get(wanted) or ", ".join(sorted(answers.values()))
        sizes[read[cell]] += count

    if several and not wanted:
        raise PrevsparkError(
            f"{several.total():,} row(s) have several labels in {column!r}: {counted(several, 3)}. "
            f"Give {argument('outcome')} 'multi-label' for the share of each, or choose one with "
            f"{argument('positive')}."
        )
    if several:
        warn(
            f"In {column!r}, these hold {label_text(positive)!r} among other labels, and count "
            f"as it: {counted(several, 6)}."
        )
    if blank := sum(count for cell, count in empty.items() if cell in lists):
        warn(
            f"In {column!r}, {blank:,} row(s) hold an empty list, which is read as no label. If "
            "it means that no class applies, write a label such as 'other' there."
        )
    if abstained:
        warn(f"In {column!r}, these are read as no answer: {counted(abstained)}.")
    del sizes[""]
    names = class_names(sizes, [*classes, positive]) | {"": ""}
    return {
        cell: names[label]
        for cell, label in read.items()
        if cell in lists or not label or names[label] != label_text(cell)
    }


def _items(cell: str, column: str) -> list[object] | None:
    """The labels of a list, or None for a cell that is not one."""
    value = parsed(cell)
    if isinstance(value, dict) and len(value) == 1 and list in map(type, value.values()):
        [value] = value.values()  # Label Studio's CSV writes several as {"choices": [...]}
    if value == {}:
        return []
    is_flat = isinstance(value, list) and not any(isinstance(v, list | dict) for v in value)
    if is_flat:
        return list(value)
    if not isinstance(value, str) or cell.startswith(('[{"', '{"')):
        raise PrevsparkError(
            f"The column {column!r} must hold a label or a list of labels, and holds "
            f"{shortened(cell)!r}. Name the field that has the label.{naming_hint(column, cell)}"
        )
    return None


def _refuse_contradiction(
    cell: str, answers: dict[str, str], positive: str, classes: Iterable[object]
) -> None:
    """Several tags count as the positive class if it is among them. `yes|no` is no list of tags."""
    others = answers.keys() - {positive, *map(class_key, classes)} if positive else set()
    pairs = [*map(set, (*TRUTH_PAIRS, ("fail", "pass"))), {positive, f"not{positive}"}]
    is_opposed = any({positive, key} in pairs for key in others)
    if is_opposed or any(NO_ANSWER.fullmatch(label_key(answers[key])) for key in others):
        raise PrevsparkError(
            f"The cell {shortened(cell)!r} holds the positive class, and also its opposite or a "
            f"mark for no answer. Give each row one answer, or name such cells with "
            f"{argument('abstain')}."
        )


def _refuse_indicators(lists: Mapping[str, list[object]], column: str) -> None:
    """[0, 1, 0] marks a class by its place, and is not the labels 0 and 1."""
    filled = [items for items in lists.values() if items]
    keys = {label_key(item) for items in filled for item in items}
    if filled and min(map(len, filled)) > 1 and keys <= _MARKS:
        raise PrevsparkError(
            f"The lists in {column!r} have a place for each class: {listing(lists, 2)}. Name the "
            f"place of one class, such as {column + '[0]'!r}. If they hold an answer from each "
            f"labeller, name the column of their names with {argument('labeller')}."
        )


def _cell(values: Column, kind: DataType) -> Column:
    return F.substring(as_text(values, kind), 1, _LONGEST_CELL)
