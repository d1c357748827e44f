"""The report of a table of shares or means: decisions, then changes, then the latest figures."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from prevspark.defaults import TAGS
from prevspark.jobs.estimate.columns import RATE
from prevspark.jobs.trend.columns import ALERT, METHOD
from prevspark.reporting import page, times, words
from prevspark.reporting import prevalence_charts as drawn
from prevspark.reporting.changes import change_findings, changes_of
from prevspark.reporting.page import Content, TableColumn
from prevspark.reporting.selection import Selection, default_selection, with_names
from prevspark.reporting.trend_chart import trend_chart
from prevspark.reporting.views import View
from prevspark.reporting.words import chance, counted, joined, quoted, sentence

_MOST_CLASSES = 12
_ENDS = ("top", "bottom")
_STRICTER = (
    "A decision uses a stricter interval than the one shown, so that it holds when labels are "
    "added. A row can thus be undecided though its interval is clear of the limit."
)


def prevalence_content(view: View) -> Content:
    selection, unit = default_selection(view), view.unit
    classes = selection.overall.dropna(subset="estimate").index[:_MOST_CLASSES]
    by_class = {name: selection.rows(selection.latest | {"class": name}) for name in classes}
    findings, charts, table = ["No group has an estimate"], [], page.table_rows(selection)
    columns = [*page.facets("class", "method"), *page.figure_columns("Estimate", unit)]
    columns += [TableColumn("n", "Documents", words.whole_number), *page.facets(ALERT, "decision")]
    columns += [TableColumn("labels_needed", "Labels needed", words.whole_number)]
    columns += [TableColumn("limit", "Limit", unit.exact, facet=True)]
    chances: dict[str, str] = {}
    if by_class:
        main, rows, changes = classes[0], by_class[classes[0]], changes_of(selection)
        rankings = {name: drawn.by_evidence(own) for name, own in by_class.items()}
        if "top" in rankings[main]:
            keys, k = [*view.keys, "class", "method", "level"], drawn.top_k(len(rankings[main]))
            ranks = pd.concat(own.reindex(columns=[*keys, *_ENDS]) for own in rankings.values())
            table = table.merge(ranks.drop_duplicates(keys), "left", keys)
            headings = ("Highest", "Lowest") if k == 1 else (f"In {end} {k}" for end in _ENDS)
            chances = dict(zip(_ENDS, headings, strict=True))
            columns += [TableColumn(*each, chance) for each in chances.items()]
        latest, over_time = _latest_findings(selection, main), change_findings(selection, changes)
        # That nothing changed is the news of a trend, or where the latest time is too small to be.
        is_news = selection.method == METHOD or rows["n"].sum() < words.FEW_DOCUMENTS
        is_news = not changes.clear["is_thin"].all() if len(changes.clear) else is_news
        findings = _decision_findings(selection) if selection.limits else []
        findings += over_time + latest if is_news and len(changes.tested) else latest + over_time
        for name, ranking in rankings.items():
            findings += _groups_findings(selection, ranking, len(by_class[name]))
        findings += _audit_finding(selection, main, rows)
        findings += page.methods_finding(selection, main, f"the overall {unit.noun}")
        charts = [trend_chart(selection, changes)] if len(selection.times) > 1 else []
        charts += [drawn.classes_chart(selection)] if len(selection.overall) > 1 else []
        if selection.group_keys:
            note = f"Only the {_MOST_CLASSES} largest classes have a chart like this."
            note *= len(selection.overall) > _MOST_CLASSES
            charts += [drawn.groups_chart(selection, *each, note) for each in by_class.items()]
        elif selection.other_methods or not charts:
            charts.append(drawn.methods_chart(selection))
        charts += [drawn.posteriors_chart(selection)] if rows["has_curve"].any() else []
    subject = "Shares of tags" if _option(view, "outcome") == TAGS else "Class shares"
    if unit.is_mean:
        label = _option(view, "label")
        subject = "Means" if label in (None, "label") else f"Means of {quoted(str(label))}"
    subject += f" by {selection.key_names()}" * bool(selection.group_keys)
    terms = _terms(selection, ", ".join(chances.values()))
    figures = page.results_table(view, table, columns, selection.time)
    return page.content_of(view, subject, findings, charts, figures, terms)


def _option(view: View, name: str) -> Any:
    return view.lineage.get("options", {}).get(name)


def _decision_findings(selection: Selection) -> list[str]:
    view, overall, when = selection.view, selection.overall, selection.when
    where, several = selection.latest | selection.reported, len(overall) > 1
    counts = view.totals(["decision"], where).set_index("decision")["rows"]
    counts = counts.reindex(drawn.DECISIONS).dropna().astype(int)
    limit = f"the limit of {joined([*map(view.unit.exact, selection.limits)])}"
    figure = selection.figure(*overall.index[: not several])
    noun = "group" if not several else "share" if selection.group_keys else "class"
    parts = [f"{counted(n, noun)} {'is' if n == 1 else 'are'} {x}" for x, n in counts.items()]
    findings = [f"Against {limit} on the {figure}{when}, {joined(parts)}."]
    if overall["rows"].sum() == 1:
        lead = "It is undecided whether the" if "undecided" in counts else "The"
        side = "above" if "above" in counts else "below"
        findings = [f"{lead} {figure}{when} is {side} {limit}."]
    for decision, count in counts.drop("below", errors="ignore").items():
        rows = drawn.ranked(selection.rows(where | {"decision": decision}))
        rows = with_names(rows, ["class"] * several + selection.group_keys)
        named = [view.unit.named(row) for _, row in rows.head(5).iterrows()]
        named += [f"and {count - len(named):,} more"] * (count > len(named))
        findings.append(f"{sentence(decision)}: {'; '.join(named)}.")
        if len(needed := rows["labels_needed"].dropna()):
            ends = dict.fromkeys(f"{float(f'{n:.2g}'):,.0f}" for n in (needed.min(), needed.max()))
            findings[-1] += f" A decision would take about {' to '.join(ends)} more labels"
            findings[-1] += " each." if count > 1 else "."
        is_clear = (rows["lower"] > rows["limit"]) | (rows["upper"] < rows["limit"])
        findings += [_STRICTER] * bool(decision == "undecided" and is_clear.any())
    totals = overall.reindex(columns=["decision"])[overall["rows"] > 1].dropna()  # of `rollup`
    for name, decision in totals["decision"].head(_MOST_CLASSES).items():
        side = decision + " the limit" * (decision != "undecided")
        findings.append(f"For all groups together, the {selection.figure(name)} is {side}.")
    if time := selection.time:
        above = view.totals([time], selection.where | selection.reported | {"decision": "above"})
        if earlier := times.in_order({*above[time]} - {*selection.times[-1:]}):
            dates = selection.at(*reversed(earlier))
            findings.append(f"A {view.unit.noun} was above its limit at earlier times: {dates}.")
    return findings


def _latest_findings(selection: Selection, main: str) -> list[str]:
    view, total = selection.view, selection.overall.loc[main]
    size = "only " * bool(total["n"] < words.FEW_DOCUMENTS) + counted(total["n"], "document")
    figure, documents = view.unit.with_interval(total), size + selection.when
    lead = f"An estimated {figure} of {documents} are {quoted(main)}"
    lead = f"The estimated mean of {documents} is {figure}" if view.unit.is_mean else lead
    weight = _option(view, "weight")
    findings = [f"{lead}, counting each by its {quoted(weight)}." if weight else f"{lead}."]
    if len(others := selection.overall.drop(main).dropna(subset="estimate")):
        shares = [f"{quoted(name)} at {view.unit.figure(row)}" for name, row in others.iterrows()]
        findings.append(f"It is followed by {joined(shares, _MOST_CLASSES)}.")
        findings[-1] += " A document may have several tags." * (_option(view, "outcome") == TAGS)
    if len(selection.times) > 1:
        whole = view.totals(["class"], selection.where | {"class": main}).iloc[0]
        findings.append(
            f"Over all {len(selection.times):,} periods together, the {selection.figure(main)} is "
            f"{view.unit.text(whole['estimate'])}, of {counted(whole['n'], 'document')}."
        )
    return findings


def _groups_findings(selection: Selection, ranking: pd.DataFrame, n_read: int) -> list[str]:
    """Of a class other than the main one, only the extremes, and only if a group stands out."""
    if len(ranking) < 2:
        return []
    unit, first, last = selection.view.unit, ranking.iloc[0], ranking.iloc[-1]
    n_groups, overall = selection.overall.loc[first["class"], ["rows", "estimate"]]
    above, below = _clearly_apart(selection, ranking, overall)
    among = f"Among the {n_read:,} largest groups, the" if n_read < n_groups else "The"
    extremes = (
        f"{among} {unit.of(first['class'])} is most surely high for {unit.named(first)}, and low "
        f"for {unit.named(last)}."
    )
    if first["class"] != selection.overall.index[0]:
        return [extremes] * bool(above + below)
    if "top" in ranking:
        k = drawn.top_k(len(ranking))
        top, bottom = ("highest", "lowest") if k == 1 else (f"in the {end} {k}" for end in _ENDS)
        extremes += (
            f" The chance is {chance(first['top'])} that the first is {top}, and "
            f"{chance(last['bottom'])} that the second is {bottom}."
        )
    spread = (
        f"Of {counted(len(ranking), 'group')}, {above:,} {'is' if above == 1 else 'are'} "
        f"clearly above the overall {unit.noun} and {below:,} clearly below it."
    )
    if ranking["lower"].isna().all():
        spread = f"The method {selection.method} gives no intervals, so gaps may be chance."
    elif not above + below:
        spread = f"No group is clearly different from the overall {unit.noun}."
    elif rest := len(ranking) - above - below:
        spread += f" The other {'one' if rest == 1 else f'{rest:,}'} cannot be told apart from it."
    return [extremes, spread]


def _clearly_apart(selection: Selection, rows: pd.DataFrame, overall: float) -> list[int]:
    """How many lie above and below, by more than their intervals and their documents' luck."""
    gap, luck = rows["estimate"] - overall, rows["sampling_sd"] ** 2
    if not selection.view.unit.is_mean:
        luck = luck.fillna(overall * (1 - overall) / rows["n_effective"].fillna(rows["n"]))
    reach = ndtri(0.5 + selection.level / 2) * luck.mask(rows["estimand"] == RATE).fillna(0) ** 0.5
    sides = ((gap, "lower"), (-gap, "upper"))
    return [(own > np.hypot(rows[end] - rows["estimate"], reach)).sum() for own, end in sides]


def _audit_finding(selection: Selection, name: str, rows: pd.DataFrame) -> list[str]:
    audited = rows.reindex(columns=["n_audit_labels", "equivalent_labels"]).dropna()
    labels, worth = audited.sum()
    if not labels or selection.method == "labels":
        return []
    saved = words.labels_saved(labels, worth, selection.method, grouped=len(rows) > 1)
    if len(selection.times) > 1:
        saved = f"For {selection.at(selection.times[-1])}, t{saved[1:]}"
    is_all = len(rows) == selection.overall.loc[name, "rows"]
    return [saved if is_all else f"{saved} That counts the {len(rows):,} largest groups only."]


def _terms(selection: Selection, rank_headings: str) -> dict[str, str]:
    noun, rows = selection.view.unit.noun, selection.view.collected
    terms = {"Estimate": f"The expected {noun} among a group's documents."}
    if "estimand" in rows and (rows["estimand"] == RATE).all():
        terms["Estimate"] = f"A group's underlying {noun}, of which its documents are a sample."
    if selection.limits:
        terms["Decision"] = _STRICTER
    if len(selection.times) > 1:
        terms["Changed clearly"] = (
            "It has an alert, or two times or stretches differ beyond chance."
        )
    if rank_headings:
        terms[rank_headings] = "The chance that a group's underlying rate has such a rank."
    if selection.group_keys:
        terms["Overall"] = "The groups' estimates, each weighted by its documents or their weight."
    return terms | page.interval_term(selection, noun)
