"""Shares, means or error rates over time, in small panels."""

import statistics

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prevspark.arrays import Floats
from prevspark.jobs.trend.columns import ALERT
from prevspark.reporting import drawing, times
from prevspark.reporting.changes import Changes, changes_of, marked
from prevspark.reporting.drawing import BOUNDS, MUTED, RED, Chart, Style
from prevspark.reporting.prevalence_charts import limit_marks
from prevspark.reporting.selection import Selection
from prevspark.reporting.views import stacked
from prevspark.reporting.words import FEW_DOCUMENTS, level_text, sentence, shortened

_MOST_SUBJECTS = 24
_MOST_GROUPS = 6
_MOST_TIMES = 1000
_MOST_DOTS = 40
# In usual steps of time. A long gap is drawn shorter, as it would leave no room for the rest.
_SHORTEST_GAP, _LONGEST_GAP = 1.5, 10
_ALERT: Style = {"color": RED, "marker": "D", "mfc": "none", "markersize": 7, "ls": ""}
_FEW: Style = {"color": MUTED, "marker": "x", "markersize": 4, "ls": ""}


def trend_chart(selection: Selection, changes: Changes | None = None) -> Chart:
    """A panel for each class or classifier, or where there is only one, for each group."""
    time, unit, steps = selection.time or "", selection.view.unit, selection.times[-_MOST_TIMES:]
    spacing = np.diff(times.places(steps))
    spacing /= statistics.median_low(spacing[spacing > 0].tolist() or [1])
    x, marks = np.cumsum([0, *np.minimum(spacing, _LONGEST_GAP)]), limit_marks(selection)
    long_gaps = np.flatnonzero(spacing > _LONGEST_GAP)
    handovers = x[1:][np.isin(steps[1:], [*selection.new_models])] - 0.5

    rows, notes = _panels(selection, (changes or changes_of(selection)).clear)
    rows["x"] = rows[time].map(dict(zip(steps, x, strict=True)))
    rows = marked(rows.dropna(subset=["x", "estimate"]), ["panel", "line"], selection)
    rows.loc[rows["is_thin"], ["lower", "upper"]] = np.nan
    panels, subjects = list(rows.groupby("panel", sort=False)), rows[selection.subject].unique()
    colours = drawing.colours_of(sorted({*rows["line"]}))
    has_one_scale = len(subjects) == 1 or selection.subject == "classifier"

    def draw(figure: Figure, narrow: bool) -> float:
        alone, is_long = len(panels) == 1, len(steps) > _MOST_DOTS
        across = 1 if narrow else 2 if is_long or len(panels) in (2, 4) else 3
        grid, down = drawing.panels(figure, len(panels), across)
        for axes, (name, own) in zip(grid, panels, strict=True):
            for line, series in own.groupby("line"):
                _line(axes, series.sort_values("x"), colours[line])
            axes.vlines(handovers, 0, 1, transform=axes.get_xaxis_transform(), **drawing.DASHED)
            for _, place, style in marks:
                axes.axhline(place, **style)
            for at in long_gaps:
                axes.axvspan(x[at] + 1, x[at + 1] - 1, color=drawing.RULE, alpha=0.6, linewidth=0)
            axes.set_title(shortened(name, 36) if selection.group_keys or not alone else "")
            values = _to_scale(rows if has_one_scale else own)
            axes.set_ylim(drawing.limits_of(values, *selection.limits))
            drawing.value_axis(axes.yaxis, 5 if alone else 4, unit)
            _time_axis(axes, steps, x, 34 if narrow else 100 // min(across, len(panels)))
        return (2.5 if narrow else 3.2) if alone else (1.6 if narrow else 1.9) * down + 0.1

    notes += [
        f"Bands are {level_text(selection.level)} intervals." * bool(rows["lower"].notna().any()),
        "Each panel has its own scale." * (not has_one_scale),
        "A grey stretch has no documents, and is longer than drawn." * bool(len(long_gaps)),
        f"Only the last {len(steps):,} times are drawn." * (len(steps) < len(selection.times)),
        "A time with very few documents may lie off the scale." * bool(rows["is_thin"].any()),
        "A hollow dot has a caution." * bool((rows["status"] != "ok").any()),
    ]
    legend = drawing.dot_legend(colours) * (len(colours) > 1) + [mark[::2] for mark in marks]
    legend += [("Alert", _ALERT)] * bool(rows[ALERT].notna().any())
    legend += [(f"Under {FEW_DOCUMENTS} documents", _FEW)] * bool((rows["n"] < FEW_DOCUMENTS).any())
    legend += [("New model", drawing.DASHED)] * bool(len(handovers))
    title = f"{selection.figure(*subjects[: len(subjects) == 1])} by {selection.view.keys[time]}"
    return Chart(sentence(title), [*notes, selection.choice_note()], draw, legend)


def _to_scale(rows: pd.DataFrame) -> pd.DataFrame:
    """A handful of documents can have any share, and would flatten all the other times."""
    kept = rows[~rows["is_thin"] | rows[ALERT].notna()]
    return (kept if len(kept) else rows)[BOUNDS]


def _panels(selection: Selection, changed: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The rows with their `panel` and `line`, and notes on what has none."""
    keys, subject, totals = selection.group_keys, selection.subject, selection.over_time
    changed = changed.reindex(columns=[*keys, subject, "is_total"])
    every = list(dict.fromkeys([*selection.overall.index, *totals[subject]]))
    kept = list(dict.fromkeys([*changed[subject], *every]))[:_MOST_SUBJECTS]
    subjects = pd.DataFrame({subject: sorted(kept, key=every.index)})
    note = f"Of {len(every):,}, the {len(kept)} that changed or are largest are drawn."
    notes, several = [note * (len(kept) < len(every))], len(kept) > 1
    where = selection.where | {subject: kept}
    groups = selection.view.totals(keys or ["level"], where)
    if len(groups) <= _MOST_GROUPS:
        rows = subjects.merge(selection.rows(where).sort_values("name"))
        panel, line = (subject, "name") if several else ("name", subject)
        return rows.assign(panel=rows[panel], line=rows[line]), notes
    # Of many groups: all together, those that changed, and with one class also the largest.
    changed, largest = changed[changed["is_total"].eq(False)], groups[keys].head(_MOST_GROUPS - 1)
    shown = [changed[[*keys, subject]]] * bool(len(changed) or several)
    shown += [largest.sort_values(keys).assign(**{subject: kept[0]})] * (not several)
    chosen = pd.concat(shown).drop_duplicates().head(_MOST_GROUPS - (not several))
    rows = chosen.merge(selection.rows(where | chosen.to_dict("list")))
    rows["panel"] = rows[subject] + " · " + rows["name"] if several else rows["name"]
    totals, nouns = subjects.merge(totals), f"{selection.noun}s"
    totals["panel"] = totals[subject] if several else f"All {nouns} together"
    which = "that changed most" + " or are largest" * (not several) if len(changed) else "largest"
    notes += [f"First come all {selection.count(groups)} {nouns} together, weighted by their size."]
    notes += [f"Then come the {len(chosen)} {which}."] * bool(len(chosen))
    return stacked(totals, rows).assign(line=""), notes


def _line(axes: Axes, rows: pd.DataFrame, colour: str) -> None:
    """Nothing joins the two sides of a gap, or of a time with too few documents."""
    solid = rows[~rows["is_thin"]]
    starts = solid["is_break"] | (solid["x"].diff() > _SHORTEST_GAP)
    for _, part in solid.groupby(starts.cumsum()):
        x, estimate, lower, upper = part[["x", *BOUNDS]].to_numpy(float).T
        axes.fill_between(x, lower, upper, color=colour, alpha=0.18, linewidth=3 * (len(x) == 1))
        axes.plot(x, estimate, color=colour, linewidth=1.5, marker="." if len(x) == 1 else "")
    dots = solid[(solid["status"] != "ok") | (len(rows) <= _MOST_DOTS)]
    fill = np.where(dots["status"] != "ok", "white", colour)
    axes.scatter(dots["x"], dots["estimate"], 10, facecolors=fill, edgecolors=colour, zorder=3)
    for chosen, style in ((rows[ALERT].notna(), _ALERT), (rows["n"] < FEW_DOCUMENTS, _FEW)):
        axes.plot(*rows.loc[chosen, ["x", "estimate"]].to_numpy().T, zorder=4, **style)


def _time_axis(axes: Axes, steps: list[str], places: Floats, characters: int) -> None:
    """Label as many of the times as fit in `characters`, counting back from the latest."""
    labels = [shortened(times.time_text(step), 19) for step in steps]
    gap = np.ptp(places) * min(1, (max(map(len, labels)) + 3) / characters)
    chosen = [len(steps) - 1]
    for at in reversed(range(len(steps) - 1)):
        if places[chosen[0]] - places[at] >= gap:
            chosen.insert(0, at)
    axes.set_xticks(places[chosen], [labels[at] for at in chosen])
    margin = 0.04 * np.ptp(places) or 1
    axes.set_xlim(places[0] - margin, places[-1] + margin)
