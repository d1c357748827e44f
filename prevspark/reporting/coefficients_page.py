"""The report of the coefficients from `regress`, with a forest plot."""

import re
from typing import Any

import numpy as np
import pandas as pd

from prevspark.jobs.regress.columns import STATUS_CODES
from prevspark.reporting import drawing, page
from prevspark.reporting.drawing import BOUNDS, MUTED
from prevspark.reporting.page import Content, TableColumn
from prevspark.reporting.prevalence_charts import ranked_chart
from prevspark.reporting.views import View
from prevspark.reporting.words import NUMBER, counted, level_text, quoted

_MOST_NAMED = 4
# Such as `region[T.north]` or `C(region, Treatment('south'))[T.north]`.
_LEVEL = re.compile(r"(?:C\(`?([^,()`]+)`?(?:,[^\[\]]*)?\)|([^:\[\]()]+))\[T\.([^\[\]]*)\]")
_TERMS = {
    "Coefficient": "The change in the outcome for one unit more of a term, with the others fixed.",
    "Reference level": "The value of a category that has no row. The others are relative to it.",
    "Clear": "The interval excludes 0. Among many terms, some do so by chance.",
}
_METHODS = {
    "design": "The judges' answers for all rows, corrected by the audit's labels.",
    "labels": "The audit's labels alone.",
}


def coefficients_content(view: View) -> Content:
    rows, level = view.collected, view.collected["level"].iloc[0]
    options, shown = view.lineage.get("options", {}), rows[rows["level"] == level]
    if (is_slope := shown["term"] != "Intercept").any():
        shown = shown[is_slope]
    shown = shown.assign(
        name=[_LEVEL.sub(lambda own: f"{own[1] or own[2]} = {own[3]}", x) for x in shown["term"]],
        is_clear=(shown["lower"] > 0) | (shown["upper"] < 0),
    )
    first, outcome = shown[shown["method"] == shown["method"].min()], _outcome(options)
    clear, is_logit = first[first["is_clear"]], options.get("family") == "logit"
    verb = "is" if len(clear) == 1 else "are"
    findings = [f"{len(clear)} of {counted(len(first), 'term')} {verb} clearly linked to {outcome}"]
    for _, row in clear.sort_values("p_value").head(_MOST_NAMED).iterrows():
        findings.append(_in_words(row, [*first["term"]], outcome, options.get("family")))
    findings += ["A link need not be a cause."] * bool(len(clear))

    colours = drawing.colours_of(sorted({*shown["method"]}))
    shown = shown.iloc[shown.groupby("term", sort=False).ngroup().argsort(kind="stable")]
    shown = shown.assign(
        name=shown["name"] + (" · " + shown["method"] if len(colours) > 1 else ""),
        colour=shown["method"].map(colours).where(shown["is_clear"], MUTED),
    )
    notes = [f"Each is in {'log-odds for one of ' * is_logit}its own term's units."]
    notes += ["If the regression was logistic, they are log-odds."] * ("family" not in options)
    notes += ["A grey one may be 0."] * (not shown["is_clear"].all())
    title = f"Coefficients, with {level_text(level)} intervals"
    chart = ranked_chart(title, shown, "", notes, NUMBER, drawing.ZERO)
    columns = [TableColumn("term", "Term"), *page.facets("method")]
    columns += page.figure_columns("Estimate", NUMBER)
    columns += [TableColumn("se", "Standard error", NUMBER)]
    columns += [TableColumn("p_value", "p-value", "{:.2g}".format)]
    table, meanings = page.results_table(view, rows, columns), page.STATUS_CODES | STATUS_CODES
    terms = _TERMS | {name: _METHODS[name] for name in colours if name in _METHODS}
    return page.content_of(view, "Regression", findings, [chart], table, terms, meanings)


def _outcome(options: dict[str, Any]) -> str:
    """A table that has been through a file does not say what it is."""
    column = options.get("formula", "").partition("~")[0].strip(" `")
    if column == options.get("label") and options.get("positive") is not None:
        return quoted(f"{column} = {options['positive']}")
    return quoted(column) if column else "the outcome"


def _columns(term: str) -> set[str]:
    """The names in a term, other than those of its functions and levels."""
    return set(re.findall(r"\b[^\W\d][\w.]*\b(?![(.'])", term.partition("[")[0]))


def _in_words(row: pd.Series, terms: list[str], outcome: str, family: str | None) -> str:
    term, figure = quoted(row["name"]), NUMBER.with_interval(row)
    # Beside an interaction or its own square, a term cannot move while the others stay fixed.
    own, factors = _columns(row["term"]), {x.partition("[")[0] for x in terms}
    is_tied = any(":" in _LEVEL.sub("", x) for x in terms)
    is_tied |= sum(not own.isdisjoint(_columns(x)) for x in factors) > 1
    if is_tied or not family or row["term"] == "Intercept" or "[" in _LEVEL.sub("", row["term"]):
        return f"{term} has the coefficient {figure}."
    lead = f"With one unit more of {term}"
    if _LEVEL.fullmatch(row["term"]):
        lead = f"With {term} in place of the reference level"
    if family == "logit":
        odds = np.exp(row[BOUNDS].astype(float).clip(upper=30))
        factor, low, high = (NUMBER.text(x, min(x, odds["upper"] - odds["lower"])) for x in odds)
        return f"{lead}, the odds of {outcome} are {factor} ({low} to {high}) times as high."
    return f"{lead}, {outcome} changes by {figure}."
