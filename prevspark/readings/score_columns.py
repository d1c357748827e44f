"""Score columns: some rows decide how they are read, and all rows are then read in that way."""

import math
import operator
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from prevspark.engine.frames import any_rows, combined, thinned
from prevspark.engine.interface import engine_of
from prevspark.exceptions import PrevsparkError, argument, inform, listing, warn
from prevspark.labels import (
    MOST_CLASSES,
    Classes,
    class_sizes,
    commonest_spellings,
    counted,
    in_order,
    label_key,
    label_text,
    word_key,
)
from prevspark.readings import probabilities, score_forms
from prevspark.readings.columns import SPACES, as_number, is_filled, text_of
from prevspark.readings.score_forms import NAMED, POSITIONAL, Form, Kind
from prevspark.readings.scores import (
    LOG,
    LOGIT,
    PERCENT,
    SUM_TOLERANCE,
    ScoreReading,
    check_order,
    class_numbers,
    in_class_order,
    match_columns,
    match_list,
    match_words,
    names_another_class,
)

Texts = list[tuple[str | None, ...]]
Place = Literal["first", "further", "anywhere"]

_MOST_ROWS, _MOST_CELLS, _LONGEST_CELL = 1000, 50_000, 15_000
_ROWS_TO_CHECK_ORDER = 5000
_SHARE_OF_FURTHER_ROWS = 0.01
_PRINTED = re.compile(r"[\s\[]*\{\s*'")
_SCALE_NAMES = {LOGIT: "logit", LOG: "log-probability", PERCENT: "percentage"}


@dataclass(frozen=True)
class Scores:
    """One classifier's score columns, and how they are read."""

    rows: DataFrame
    names: dict[str, str]  # the user's names by alias: the score columns, then any predicted label
    classes: Classes
    form: Form
    reading: ScoreReading  # with the class of each number or word, unless there is one number
    is_usual_order: bool = False  # nothing but custom says that the positive class comes second

    @classmethod
    def of(
        cls,
        rows: DataFrame,
        names: dict[str, str],
        classes: Classes,
        known: ScoreReading,
        *,
        labels: Mapping[Any, int] | None = None,
        list_order: tuple[str, ...] = (),
        is_fitted: bool = False,
    ) -> "Scores":
        """Decide how to read the columns, and refuse what cannot be read with certainty.

        Args:
            labels: How often each label occurs, if `rows` has them in its column `label`.
            list_order: The classes of a list of which nothing else is known.
            is_fitted: `known` comes from a model that was fitted on labelled rows.
        """
        if known.predicted and len(names) != 2:
            raise PrevsparkError(
                f"{argument('predicted')} goes with one {argument('score')} column: the confidence "
                "in that label."
            )
        # An audit may hold no example of a rare class.
        reported = dict.fromkeys((classes.names[k] for k in classes.reported), 10**9)
        all_classes = in_order(class_sizes(Counter(labels) + Counter(reported))) if labels else []

        def read_sample(texts: Texts) -> "Scores":
            form, reading = Form.of(texts, bool(known.predicted)), known
            cells = (cell for row in texts for cell in row if cell)
            if any(map(_PRINTED.match, cells)):
                way_out = "Save them with json.dumps"
                engine_of(rows).require_jvm("read scores as Python prints them", way_out)
            if form.kind in (Kind.LIST, Kind.VECTOR) and not known.classes:
                reading = replace(known, classes=list_order)
            return cls(rows, names, classes, form, reading)._completed(all_classes, is_fitted)

        scores = _read_from_samples(rows, list(names), read_sample)
        is_positional = scores.form.kind in POSITIONAL and not scores.is_one_number
        if labels and not known.classes and is_positional:
            scores._check_order()
        return scores

    @property
    def to_keep(self) -> tuple[ScoreReading, list[str]]:
        """What a model has to know to read such scores again, and its columns."""
        columns = list(self.names.values())[: -1 if self.reading.predicted else None]
        return in_class_order(self.reading, columns, self.classes)

    @property
    def is_one_number(self) -> bool:
        return self.form.is_one_number

    @property
    def wanted(self) -> str:
        """What a usable row has, for messages."""
        if self.form.kind == Kind.VERDICT:
            return f"verdict among {listing(self.reading.words)}"
        return "probabilities from 0 to 1"

    @property
    def probabilities(self) -> Column:
        """One double for two classes, else an array of them. Null where the row has none."""
        rows, names, form, classes = self.rows, self.names, self.form, self.classes
        if self.is_one_number:
            return probabilities.one_probability(rows, names, form, self.reading)
        may_overlap = form.kind in NAMED and form.width > 1 and classes.positive_only
        return probabilities.by_class(
            probabilities.by_place(rows, names, form, self.reading),
            class_numbers(self.reading, classes),
            len(classes.names),
            adds_up=not may_overlap,
        )

    def tell(self) -> None:
        """Say which number was taken for which class."""
        reading, (first, *_, last) = self.reading, [*self.names.values()] * 2
        what = _SCALE_NAMES.get(reading.scale or "", "probability")
        if self.is_one_number:
            inform(f"{first!r} is read as the {what} of {self.classes.names[1]!r}.")
            if marks := score_forms.other_values(self.form, reading):
                warn(
                    f"Rows in which {first!r} is no {what} are left out. Among "
                    f"{len(self.form.cells):,} rows, those were {counted(marks, 6)}. If any of "
                    f"those is an answer, list all answers as {argument('score_classes')}."
                )
            if names_another_class(first, self.classes):
                warn(
                    f"By its name, {first!r} is not for {self.classes.names[1]!r}, and it is read "
                    f"as that. Check {argument('score')} and {argument('positive')}."
                )
            return
        names = [self.classes.names[k] for k in class_numbers(reading, self.classes)]
        sources = reading.words or [f"{first}[{at}]" for at in range(len(names))]
        pairs = ", ".join(f"{a!r} for {b!r}" for a, b in zip(sources, names, strict=True))
        if self.form.kind == Kind.VERDICT:
            inform(f"{first!r} is read as verdicts: {pairs}.")
        elif self.form.width == 1:
            inform(f"{first!r} is read as the {what} of the predicted label: {pairs}.")
            if len(names) > 2:
                warn(
                    f"{first!r} gives only the likeliest of {len(names)} classes, so the others "
                    "share what is left equally. Every class's probability would serve better."
                )
        else:
            inform(f"The scores are read as a {what} for each class: {pairs}.")
        if self.is_usual_order:
            warn(
                f"The second number in {first!r} is taken to be for {names[1]!r}, as is usual, "
                "but nothing here confirms it. Spark ML, for one, puts the commonest label first. "
                f"State the order with {argument('score_classes')}."
            )
        if others := score_forms.other_words(self.form, reading):
            warn(
                f"Rows in which {last!r} names no class are left out. Among "
                f"{len(self.form.typical):,} rows, those were {counted(others, 6)}."
            )

    def _completed(self, labels: Sequence[str], is_fitted: bool) -> "Scores":
        form, reading, classes = self.form, self.reading, self.classes
        columns, row = list(self.names.values()), "labelled row" if labels else "row"
        if _are_verdicts(form, reading, labels or classes.names):
            form = form.as_verdicts()
        if form.is_one_number and len(classes.names) > 2:
            raise PrevsparkError(
                f"There are {len(classes.names)} classes, and {columns[0]!r} is one number. Give "
                f"{argument('score')} a column for each class or an array of them, or choose one "
                f"class with {argument('positive')}. If it is the confidence in a predicted label, "
                f"name that label's column with {argument('predicted')}."
            )
        scored = columns[:1] if form.kind == Kind.CONFIDENCE else columns
        if fault := score_forms.number_fault(form, reading, scored, row, is_fitted):
            raise PrevsparkError(fault)
        if form.is_one_number:
            classes.require_known_positive("the score")
            if (
                form.is_whole
                and not reading.scale
                and label_key(classes.names[1]) in ("0", "false")
            ):
                raise PrevsparkError(
                    f"A 1 in {columns[0]!r} could be for the class {classes.names[1]!r} or against "
                    f"it. If it is for it, set {argument('score_scale')} to 'probability'. If the "
                    "column holds the classes themselves, list them as "
                    f"{argument('score_classes')}."
                )
        elif form.kind == Kind.COLUMNS:
            reading = match_columns(reading, columns, classes, labels)
        elif form.kind in NAMED:
            # Without labels, a word that the first rows lack may be the other class.
            is_open = not (reading.classes or labels) and classes.positive_only and form.width == 1
            reading = match_words(
                reading,
                columns[-1],
                _all_words(self.rows, self.names, form) if is_open else form.words,
                classes,
                labels,
                has_numbers=form.kind != Kind.VERDICT,
                is_complete=form.width > 1,
            )
            if fault := score_forms.word_fault(form, reading, columns[-1]):
                raise PrevsparkError(fault)
        else:
            reading = match_list(reading, columns[0], form.width, classes, labels)
            is_usual = not (self.reading.classes or labels) and classes.positive_only
            return replace(self, form=form, reading=reading, is_usual_order=is_usual)
        return replace(self, form=form, reading=reading)

    def _check_order(self) -> None:
        reading = self.reading
        values = probabilities.by_place(self.rows, self.names, self.form, reading)
        rows = self.rows.select(F.col("label").cast("string"), values.alias("numbers"))
        is_full = F.size(F.filter("numbers", lambda n: ~F.isnan(n) & n.isNotNull()))
        rows = rows.where(is_filled(F.col("label")) & (is_full == len(reading.classes)))
        if labelled := any_rows(rows, _ROWS_TO_CHECK_ORDER):
            place = {label_key(name): at for at, name in enumerate(reading.classes)}
            check_order(
                reading,
                f"the scores of {listing(self.names.values())}",
                np.array([row[1] for row in labelled]),
                np.array([place.get(label_key(row[0]), -1) for row in labelled]),
            )


def scores_of_own_classes(
    rows: DataFrame, names: dict[str, str], stated: ScoreReading, positive: object = None
) -> Scores:
    """Where no labels name the classes: they are the model's own words, or else 0, 1 and so on."""
    form = Form.of(some_texts(rows, list(names))[0], bool(stated.predicted))
    classes = list(dict.fromkeys(stated.classes))
    if form.kind in NAMED and not classes:
        words = _all_words(rows, names, form) if form.width == 1 else form.words
        spelt = commonest_spellings(words, MOST_CLASSES)
        classes = in_order(word for word in spelt.values() if label_key(word) not in stated.abstain)
        classes = [f"not {classes[0]}", *classes] if len(classes) == 1 else classes
        stated = replace(stated, classes=tuple(classes))
    if not classes or (form.is_one_number and not form.is_whole):
        classes = [str(place) for place in range(max(form.width, 2))]
        stated = stated if form.is_one_number else replace(stated, classes=tuple(classes))
    elif label_key(positive) in map(label_key, classes):
        return Scores.of(rows, names, Classes.against_rest(label_text(positive)), stated)
    return Scores.of(rows, names, Classes(tuple(classes), positive_only=False), stated)


@dataclass(frozen=True)
class Answers:
    """What several judges' columns hold: probabilities, other numbers, or words."""

    numeric: tuple[bool, ...]  # for each column, whether most of its values are numbers
    are_probabilities: bool  # all columns are numeric, and all numbers from 0 to 1
    add_up: bool  # and in each row to 1, as one classifier's do
    ranges: tuple[tuple[float, float], ...]  # of each column's numbers; 0 to 1 for probabilities


def answers_in(
    rows: DataFrame, names: dict[str, str], stated: ScoreReading | None = None
) -> Answers | None:
    """None for one classifier's scores that are nested, or that the user has described."""
    if stated and (stated.classes or stated.predicted or (stated.scale and len(names) == 1)):
        return None
    flat = Kind.NUMBER, Kind.VERDICT
    if len(names) == 1 and Form.of(some_texts(rows, list(names))[0]).kind not in flat:
        return None
    numbers = [as_number(rows, alias, name) for alias, name in names.items()]
    # One cell after another, as Spark compiles a thousand aggregates badly. NaN stands for a word.
    cells = [
        F.coalesce(number, F.when(is_filled(F.col(alias)), math.nan))
        if isinstance(rows.schema[alias].dataType, StringType)
        else number
        for number, alias in zip(numbers, names, strict=True)
    ]
    cell, off_one = F.col("col"), F.abs(combined(operator.add, numbers) - 1)
    finite = F.when(F.abs(cell) < 1e100, cell)
    sums = 2 * F.count(F.when(~F.isnan(cell), cell)) >= F.count(cell), F.min(finite), F.max(finite)
    by_place = rows.select(F.posexplode(F.array(*cells, off_one))).groupBy("pos")
    found = {row[0]: row[1:] for row in by_place.agg(*sums, F.max(cell)).collect()}
    *each, (*_, excess) = (found.get(at, (True, None, None, None)) for at in range(len(names) + 1))
    numeric = tuple(is_numeric for is_numeric, *_ in each)
    ranges = tuple(
        (0.0, 1.0) if low is None or 0 <= low <= high <= 1 else (low, high)
        for _, low, high, _ in each
    )
    in_range = all(numeric) and set(ranges) == {(0, 1)}
    add_up = in_range and excess is not None and excess <= SUM_TOLERANCE
    return Answers(numeric, in_range, add_up, ranges)


def commonest_verdicts(rows: DataFrame, names: dict[str, str], most: int) -> list[str]:
    """The `label_key`s of the `most` commonest values in these columns."""
    said = rows.select(
        F.explode(F.array(*(F.col(alias).cast("string") for alias in names))).alias("said")
    )
    counts = said.where(is_filled(F.col("said"))).groupBy("said").count()
    return sorted({label_key(row[0]) for row in counts.orderBy(F.desc("count"), "said").take(most)})


def some_texts(rows: DataFrame, names: Sequence[str], place: Place = "first") -> tuple[Texts, bool]:
    """Some rows that fill one of these columns, and whether the input had no more to give.

    Only `anywhere` reads all of the input. `further` reads a hundred times as far as `first`.
    """
    rows = engine_of(rows).apart_from_its_scan(rows)
    if place == "further":
        rows = thinned(rows, _SHARE_OF_FURTHER_ROWS)
    some = rows.select(F.array(*(text_of(rows, name) for name in names)).alias("cells"))
    some = some.select(
        F.transform("cells", lambda c: F.substring(c, 1, _LONGEST_CELL)).alias("cells")
    )
    some = some.where(~F.concat_ws("", "cells").rlike(f"^[{SPACES}]*(NaN[{SPACES}]*)*$"))
    most = max(min(_MOST_ROWS, _MOST_CELLS // len(names)), score_forms.FEWEST_TO_JUDGE)
    sample = any_rows(some, most) if place == "anywhere" else some.take(most)
    texts = [tuple(c if c and c.strip() and c != "NaN" else None for c in row[0]) for row in sample]
    return list(filter(any, texts)), len(sample) < most


def _read_from_samples(
    rows: DataFrame, names: Sequence[str], read: Callable[[Texts], Scores]
) -> Scores:
    """What `read` makes of the first rows, if further ones agree. The input may be sorted."""
    texts, are_all = some_texts(rows, names)
    if are_all:
        return read(texts)
    with suppress(PrevsparkError):
        first, further = read(texts), read(some_texts(rows, names, "further")[0] or texts)
        if (first.form.kind, first.form.width) == (further.form.kind, further.form.width):
            return first
    return read(some_texts(rows, names, "anywhere")[0])


def _all_words(rows: DataFrame, names: dict[str, str], form: Form) -> Counter[str]:
    """The commonest of the classes that a form names, over all rows."""
    words = probabilities.words_and_numbers(rows, names, form)[0]
    said = rows.select(F.explode(words).alias("word")).where(is_filled(F.col("word")))
    counts = said.groupBy(F.substring("word", 1, 200).alias("word")).count()
    commonest = counts.orderBy(F.desc("count"), "word").take(score_forms.MOST_WORDS)
    return Counter({row[0]: row[1] for row in commonest})


def _are_verdicts(form: Form, reading: ScoreReading, labels: Sequence[str]) -> bool:
    """Whole numbers are verdicts if they are spelt as the classes, and are not just 0 and 1."""
    if not form.is_whole or reading.scale:
        return False
    said = {word_key(cell.text) for cell in form.typical} - reading.abstain
    if reading.classes:
        return not said.isdisjoint(map(word_key, reading.words or reading.classes))
    is_binary = said <= {"0", "1", "false", "true"} and len(labels) == 2
    return not is_binary and said <= set(map(word_key, labels))
