"""Numbers and names as people read them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from unicodedata import category, east_asian_width

from prevspark.exceptions import argument

NOTHING = "–"
FEW_DOCUMENTS = 50  # a figure on fewer says so
_INVISIBLE = ("Cc", "Cs", "Cn", "Zl", "Zp")
_DIRECTION_MARKS = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"


def percent(share: float) -> str:
    """One decimal, or as many as it takes to tell a rare class from none."""
    if math.isnan(share):
        return NOTHING
    gap = min(abs(share), abs(1 - share))
    return f"{share:z.{1 if gap >= 0.01 or gap < 5e-7 else 2 if gap >= 1e-4 else 4}%}"


def chance(probability: float) -> str:
    """In whole percent, and never as certain."""
    if math.isnan(probability):
        return NOTHING
    return "<1%" if probability < 0.005 else ">99%" if probability > 0.995 else f"{probability:.0%}"


class Unit(NamedTuple):
    """How figures are written: in percent, or for a mean in the labels' own units."""

    is_mean: bool = False

    @property
    def noun(self) -> str:
        return "mean" if self.is_mean else "share"

    def text(self, value: float, width: float = math.nan) -> str:
        """Rounded at the second digit of the `width` of its interval, if it has one."""
        has_interval = (abs(value) * 1e-6 if self.is_mean else 1e-7) < width < math.inf
        if math.isnan(value) or not (has_interval or self.is_mean):
            return percent(value)
        size = width if has_interval else abs(value) / 10 or 1
        decimals = 1 - math.floor(math.log10(size) + 1e-9)
        if self.is_mean:
            return f"{round(value, decimals) if has_interval else value:z,.{max(decimals, 0)}f}"
        step, form = 10 ** -max(decimals, 2), f"z.{max(decimals - 2, 0)}%"
        if 1e-9 < min(value, 1 - value) <= step / 2:  # rounding would say none, or all
            return f"<{step:{form}}" if value < 0.5 else f">{1 - step:{form}}"
        return f"{value:{form}}"

    def exact(self, value: float) -> str:
        """For a number that was chosen and not estimated, such as a limit or a tick."""
        return f"{round(value, 14):z,.12g}" if self.is_mean else f"{round(value * 100, 8):zg}%"

    def of(self, class_name: str) -> str:
        return "mean" if self.is_mean else f"share of {quoted(class_name)}"

    def gap(self, difference: float, width: float = math.nan) -> str:
        return self.text(abs(difference), width).replace("%", " points")

    def figure(self, row: Any, column: str = "estimate") -> str:
        return self.text(row[column], row["upper"] - row["lower"])

    def with_interval(self, row: Any) -> str:
        lower, upper = self.figure(row, "lower"), self.figure(row, "upper")
        return self.figure(row) + f" ({lower} to {upper})" * (lower != NOTHING)

    def named(self, row: Any, noun: str = "document") -> str:
        return f"{quoted(row['name'])}, at {self.with_interval(row)}{on_few(row['n'], noun)}"


PERCENT, NUMBER = Unit(), Unit(is_mean=True)
points, level_text = PERCENT.gap, PERCENT.exact


def on_few(n: float, noun: str = "document") -> str:
    return f" on only {counted(n, noun)}" if n < FEW_DOCUMENTS else ""


def whole_number(number: float) -> str:
    return f"{number:,.0f}"


def counted(number: float, noun: str) -> str:
    ending = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{number:,.0f} {noun}{ending}"


def joined(parts: Sequence[str], most: int = 6, word: str = "and") -> str:
    if len(parts) > most:
        parts = [*parts[: most - 1], f"{len(parts) - most + 1:,} more"]
    return f" {word} ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _one_line(name: str) -> str:
    """Without the characters that break a line, are not allowed in SVG, or reverse what follows."""
    kept = (" " if category(c) in _INVISIBLE or c in _DIRECTION_MARKS else c for c in name)
    return "".join(kept).strip() or "(empty)"


def is_wide(character: str) -> bool:
    return east_asian_width(character) in "WF"


def text_width(text: str) -> int:
    return len(text) + sum(map(is_wide, text))


def shortened(name: str, most: int = 60) -> str:
    """Cut in the middle, as long names often differ only at their ends."""
    name = _one_line(name)
    if text_width(name) <= most:
        return name
    head, tail = name[: most - most // 3 - 1], name[-(most // 3) :]
    while text_width(tail) > most // 3:
        tail = tail[1:]
    while text_width(head + tail) >= most:
        head = head[:-1]
    return f"{head.rstrip()}…{tail.lstrip()}"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def quoted(name: str) -> str:
    return f"“{shortened(name)}”"


def labels_saved(labels: float, worth: float, method: str, grouped: bool) -> str:
    """`worth` is the number of random labels that would by themselves be as precise."""
    audit, worth = f"The audit's {counted(labels, 'label')}", float(f"{worth:.2g}")
    if worth < 1.1 * labels:
        return f"{audit} would be about as precise without the classifier."
    spread = " spread over the groups" if grouped else ""
    pooling = " and pooling the groups" if grouped and method == "hierarchical" else ""
    return (
        f"{audit} are as precise as about {worth:,.0f} random ones{spread}, so the "
        f"classifier{pooling} saved about {float(f'{worth - labels:.2g}'):,.0f}."
    )


SHARED_BY_LABELLERS = "A mistake that all labellers share stays invisible."


def single_labels_caution(shares: Mapping[str, float]) -> str:
    """From the shares of the rare classes that rest on one label a row."""
    name = min(shares, key=lambda name: shares[name])
    return (
        f"{quoted(name)} is rare, and each row has one label. If 1% of the labels are wrong, its "
        f"share of them, {percent(shares[name])}, is too high by up to "
        f"{points(min(0.01 * (1 - 2 * shares[name]), shares[name]))}. Have some rows labelled "
        f"again, by `sample` with {argument('recheck')}."
    )
