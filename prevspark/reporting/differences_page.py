"""The reports of `compare`'s differences and leaderboards, and of `trend`'s alerts."""

import json
import re
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from prevspark.jobs.compare.columns import RANKS
from prevspark.jobs.estimate.columns import DEPTH
from prevspark.jobs.trend.columns import OF_ALL
from prevspark.labels import OBVIOUS_PAIRS
from prevspark.readings.times import PERIOD
from prevspark.reporting import drawing, page, times
from prevspark.reporting.drawing import BLUE, MUTED, ORANGE, ZERO, Chart
from prevspark.reporting.page import Content, TableColumn
from prevspark.reporting.prevalence_charts import ranked, ranked_chart
from prevspark.reporting.selection import by_preference, usual_level, with_names
from prevspark.reporting.views import MISSING, View, has_values
from prevspark.reporting.words import chance, counted, joined, quoted, sentence, whole_number

_MOST_NAMED = 6
_MOST_DRAWN = 25
_ENDS = ["before", "after"]
_RANK_HEADINGS = ("Rank", "Best", "Worst")
_TERMS = {
    "Difference": "The row's figure, minus that of its reference. A % means percentage points.",
    "More than chance": (
        "The underlying values differ. The test allows for which documents happened to be "
        "there, and for the number of comparisons."
    ),
}
_RANK_TERMS = {
    "Rank": "Its range, from Best to Worst, follows the intervals of the differences.",
    "Told apart": "The difference is more than chance, which can be stricter than the ranks.",
}
_KINDS = {
    "lasting": "It moved, and stayed there.",
    "spike": "It moved for one period, and came back.",
    "undecided": "It is too early to tell a lasting change from a spike, or from drift.",
    "scores_drifted": "The audit shows that the scores' meaning changed.",
}


def comparison_content(view: View) -> Content:
    rows, unit = view.collected, view.unit
    keys = {key: own for key, own in view.keys.items() if own != DEPTH or rows[key].nunique() > 1}
    view = replace(view, keys=keys or view.keys)
    rows = rows.assign(is_discovery=rows["is_discovery"].eq(True))
    columns = [
        *page.facets("reference", "class", "method"),
        *page.figure_columns("Difference", unit),
        TableColumn("probability_above_zero", "Above zero", chance),
        TableColumn("is_discovery", "More than chance", lambda value: "yes" if value else "no"),
    ]
    if has_values(rows, "rank") and "own" in rows:
        return _leaderboard_content(view, rows, columns)
    varying = [name for name in ("class", "method") if name in rows and rows[name].nunique() > 1]
    known = with_names(rows, [*view.keys, *varying]).dropna(subset="estimate")
    tested = view.totals(["is_discovery"], {})
    total, clear = tested["rows"].sum(), tested.loc[tested["is_discovery"].eq(True), "rows"].sum()
    every = counted(total, "difference")
    findings = [f"{clear:,} of {every} {'is' if clear == 1 else 'are'} more than chance"]
    if tested["is_discovery"].isna().all():
        findings = [f"{every}, with no test of which are more than chance"]
    elif not clear:
        findings = [f"None of {every} is clearly more than chance"]
    for _, row in known[known["is_discovery"]].head(_MOST_NAMED).iterrows():
        gap = unit.gap(row["estimate"], row["upper"] - row["lower"])
        side, other = "above" if row["estimate"] > 0 else "below", times.time_text(row["reference"])
        findings.append(f"{quoted(row['name'])} is {gap} {side} {quoted(other)}.")
    shown = ranked(known.head(_MOST_DRAWN))
    shown = shown.assign(colour=np.where(shown["is_discovery"], BLUE, MUTED))
    notes = ["Differences are in percentage points." * (not unit.is_mean)]
    notes += ["Grey ones may be chance." * (not shown["is_discovery"].all())]
    notes += [_chart_note(shown, total)]
    chart = ranked_chart("Difference from the reference", shown, "", notes, unit, ZERO)
    table = page.results_table(view, rows, columns)
    subject = f"Differences in the {_figure(view, rows)}"
    return page.content_of(view, subject, findings, [chart][: len(shown)], table, _TERMS)


def _leaderboard_content(view: View, rows: pd.DataFrame, columns: list[TableColumn]) -> Content:
    """A board for each class and each value of the keys that were held fixed."""
    rows = rows.assign(rival=rows["reference"].fillna(MISSING).map(_as_name))
    along = _ranked_keys(view, rows)
    fixed = [key for key in (*view.keys, "class") if key in rows and key not in along]
    rows = with_names(rows, along).sort_values("rank", kind="stable")
    rows[["one", "other"]] = np.sort(rows[["name", "rival"]].to_numpy(str))
    rows["is_repeat"] = rows.duplicated([*fixed, "method", "level", "one", "other"])
    shown = rows.dropna(subset="rank")
    shown = shown[shown["method"] == (method := by_preference(shown["method"])[0])]
    shown = shown[shown["level"] == usual_level(shown["level"])]
    if "class" in shown and (pair := tuple(sorted({*shown["class"].str.lower()}))) in OBVIOUS_PAIRS:
        shown = shown[shown["class"].str.lower() == pair[1]]
    titled = [key for key in fixed if shown[key].nunique() > 1]
    boards = dict(list(shown.groupby(with_names(shown, titled)["name"])))
    is_dated = PERIOD in titled or times.are_dates(boards)  # then the latest comes first
    titles = times.in_order(boards)[:: -1 if is_dated else 1][:_MOST_NAMED]
    listed = [TableColumn("name", joined([view.keys[key] for key in along]))]
    listed += [TableColumn(*own, whole_number) for own in zip(RANKS, _RANK_HEADINGS, strict=True)]
    listed += [TableColumn("ties", "Not told apart from")]
    findings, charts, summaries = [], [], {}
    for title in titles:
        board, where = _board(boards[title]), f" for {quoted(title)}" * bool(titled)
        size = len({*boards[title]["name"], *boards[title]["rival"]})
        for _, row in board.head(1 if titled else 3).iterrows():
            lead = f"{quoted(row['name'])} has rank {row['rank']:.0f} of {size:,}{where}"
            others = boards[title]["name"].eq(row["name"]).sum()  # fewer if the table is filtered
            rivals = row["ties"] or "all " * int(others == size - 1 > 1) + counted(others, "other")
            ties = f"{'cannot' if row['ties'] else 'can'} be told apart from {rivals}"
            findings.append(f"{lead}, at {view.unit.with_interval(row)}, and {ties}.")
        notes = [f"On the right are the figure, the rank and its range. Method: {method}."]
        notes += ["Two can be told apart though their bars overlap, as shared errors cancel."]
        charts.append(ranked_chart(f"Leaderboard{where}", board, "row", notes, view.unit))
        summaries[f"Ranks, and which cannot be told apart{where}"] = page.table_of(board, listed)
    pairs = shown.loc[~shown["is_repeat"], "is_discovery"]
    every = counted(len(pairs), "pair") + " with one of the best" * view.is_truncated
    findings.append(f"Of {every}, {pairs.sum():,} can be told apart.")
    findings += [f"Only {len(titles)} boards are drawn."] * (len(titles) < len(boards))
    table, terms = page.results_table(view, rows[~rows["is_repeat"]], columns), _RANK_TERMS | _TERMS
    content = page.content_of(
        view, f"Leaderboard by the {_figure(view, shown)}", findings, charts, table, terms
    )
    return replace(content, summaries=summaries)


def _figure(view: View, rows: pd.DataFrame) -> str:
    if "class" not in rows:
        return "error rate" if "classifier" in view.keys.values() else "estimate"
    names = rows["class"].unique()
    return view.unit.of(names[0]) if len(names) == 1 else "share of each class"


def _as_name(reference: str) -> str:
    """The reference to several keys is a JSON list of texts."""
    is_list = re.fullmatch(r'\[(("([^"\\]|\\["\\bfnrtu])*"|null),?){2,}\]', reference)
    parts = json.loads(reference) if is_list else [reference]
    return " · ".join(times.time_text(MISSING if part is None else part) for part in parts)


def _ranked_keys(view: View, rows: pd.DataFrame) -> list[str]:
    """The keys that the references name, which a table that has been through a file does not say.

    With `only`, no row is a reference, and the key has one value.
    """
    groups, rivals = rows.drop_duplicates([*view.keys]), {*rows["rival"]}
    choices = [[*own] for size in range(4) for own in permutations([*view.keys][::-1], size + 1)]
    names = [{*with_names(groups, keys)["name"]} for keys in choices]
    return choices[np.lexsort([[*map(len, names)], [-len(own & rivals) for own in names]])[0]]


def _board(pairs: pd.DataFrame) -> pd.DataFrame:
    """A row for each that is ranked, with its own figure and those that it is not told from."""
    rows, near = pairs.drop_duplicates("name"), pairs.sort_values("estimate", key=abs)
    ties = near[~near["is_discovery"]].groupby("name")["rival"].agg(list)
    ranks = rows[[*RANKS]].to_numpy(float)
    return rows.assign(
        estimate=rows["own"],
        lower=rows["estimate_lower"],
        upper=rows["estimate_upper"],
        ties=[joined([*map(quoted, ties.get(name, []))], 5) for name in rows["name"]],
        remark=[f"  #{at:g}" + f" ({low:g}–{high:g})" * int(low < high) for at, low, high in ranks],
    )


def alerts_content(view: View) -> Content:
    *groups, time = view.keys
    rows, unit = with_names(view.collected, groups), view.unit
    rows.loc[rows["scope"] == OF_ALL, [*groups, "name"]] = "All groups"
    counts = view.totals(["state"], {}).set_index("state")["rows"]
    new, older, withdrawn = (int(counts.get(key, 0)) for key in ("new", "standing", "withdrawn"))
    standing, total = rows[rows["state"] != "withdrawn"], new + older
    findings = [f"{counted(total, 'alert')}, of which {new:,} new" if total else "No alerts"]
    for _, row in standing.head(_MOST_NAMED).iterrows():
        verb = "rose" if row["after"] > row["before"] else "fell"
        when = times.in_words(row[time], view.keys[time])
        whose = f"{quoted(row['name'])}, {when}" if groups else sentence(when)
        findings.append(
            f"{whose}: the {unit.of(row['class'])} "
            f"{'was corrected' if row['kind'] == 'scores_drifted' else verb} from "
            f"{unit.text(row['before'])} to {unit.text(row['after'])}. {_KINDS[row['kind']]}"
        )
    findings += [f"Later data withdrew {counted(withdrawn, 'other')}."] * bool(withdrawn)
    columns = [*page.facets("class"), *(TableColumn(x, x.title(), unit) for x in _ENDS)]
    columns += [TableColumn("estimate", "Probability", chance), *page.facets("kind", "state")]
    terms = {"Probability": "That there was a change at about this time."} | _KINDS
    parts = ["name"] * bool(groups) + ["class"] * (rows["class"].nunique() > 1) + [time]
    shown = with_names(standing.head(_MOST_DRAWN), parts)

    def draw(figure: Figure, narrow: bool) -> float:
        axes, rises = figure.subplots(), (shown["after"] > shown["before"]).to_numpy()
        for colour, head, chosen in ((BLUE, ">", rises), (ORANGE, "<", ~rises)):
            before, after = shown.loc[chosen, _ENDS].to_numpy().T
            axes.hlines(np.flatnonzero(chosen), before, after, colour)
            axes.scatter(after, np.flatnonzero(chosen), 30, colour, marker=head)
        drawing.label_rows(axes, shown["name"], narrow, map(unit.text, shown["after"]), unit=unit)
        return drawing.ROW_HEIGHT * len(shown) + 0.5

    chart = Chart(f"The {unit.noun} before and after", [_chart_note(shown, total)], draw)
    table = page.results_table(view, rows, columns, time)
    return page.content_of(view, "Alerts", findings, [chart][: len(shown)], table, terms)


def _chart_note(rows: pd.DataFrame, total: int) -> str:
    note = f"These are the {len(rows)} that stand out most, of {total:,}." * int(len(rows) < total)
    return note + " Some have a caution; see the table." * bool((rows["status"] != "ok").any())
