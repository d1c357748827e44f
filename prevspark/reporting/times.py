"""Periods and dates, which reach a chart as text."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime

import numpy as np
import pandas as pd

from prevspark.arrays import Floats
from prevspark.readings.times import NUMBER, days_of, iso_readings
from prevspark.reporting.views import MISSING
from prevspark.reporting.words import shortened


def are_dates(values: Iterable[str]) -> bool:
    """Four digits alone do not count: they are a store's number as often as a year."""
    known = [value for value in values if value != MISSING]
    return bool(known) and all("-" in day and _seconds(day) is not None for day in _as_iso(known))


def in_order(values: Iterable[str]) -> list[str]:
    """By time or number, or else so that "week 9" comes before "week 10"."""
    known = sorted({value for value in values if value != MISSING}, key=natural)
    return [known[at] for at in np.argsort(places(known), kind="stable")]


def ranks(values: pd.Series) -> pd.Series:
    """Each value's number in `in_order`. A missing time has none."""
    return values.map({value: at for at, value in enumerate(in_order(values))}).astype(float)


def places(values: Sequence[str]) -> Floats:
    """Where the values lie on an axis: to scale if they have one, or else evenly."""
    # The years 1 and 9999 stand for no date, and would squeeze all the others into one point.
    is_open_ended = any(value.startswith(("0001-", "9999-")) for value in values)
    for reading in () if is_open_ended else (_seconds, _number):
        numbers = [reading(value) for value in _as_iso(values)]
        if None not in numbers:
            return np.array(numbers, dtype=float)
    return np.arange(len(values), dtype=float)


def time_text(value: str) -> str:
    return value.removesuffix(" 00:00:00")


def in_words(value: str, column: str) -> str:
    """A day or a month spelt out. A plain number follows the name of its column."""
    text = time_text(value)
    days = days_of(text) if re.fullmatch(r"\d{4}-\d\d(-\d\d)?", text) else None
    if days is None:
        is_named = are_dates([text]) or any(map(str.isalpha, text))
        return shortened(text if is_named else f"{column} {text}")
    return f"{days[0].day} " * (text.count("-") == 2) + f"{days[0]:%B %Y}"


def span_in_words(since: str, until: str, column: str, word: str = "and") -> str:
    """The year or month that both dates have is written once."""
    first, last = in_words(since, column).split(" "), in_words(until, column).split(" ")
    while are_dates([since, until]) and len(first) > 1 and first[-1] in last[1:]:
        first.pop()
    return f"{' '.join(first)} {word} {' '.join(last)}"


def stretch_in_words(values: Sequence[str], column: str) -> str:
    if len(values) == 1:
        return in_words(values[0], column)
    return span_in_words(values[0], values[-1], column, "to")


def _as_iso(values: Sequence[str]) -> Sequence[str]:
    """Dates that can be read in only one way. Numbers stay, because ids look like Unix time."""
    readings = [] if any(map(NUMBER.fullmatch, values)) else [*iso_readings(values).values()]
    return [readings[0][value] for value in values] if len(readings) == 1 else values


def _seconds(value: str) -> float | None:
    days = days_of(value)
    try:
        moment = datetime.fromisoformat(days[0].isoformat() if days else value)
    except ValueError:
        return None
    return (moment.replace(tzinfo=None) - datetime(1970, 1, 1)).total_seconds()


def _number(value: str) -> float | None:
    return float(value) if re.fullmatch(r"-?\d{1,18}(\.\d+)?(E-?\d\d?)?", value) else None


def natural(value: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), value)
