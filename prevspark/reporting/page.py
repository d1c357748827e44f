"""What a report holds, whatever kind of table it is about, and its rendering as one HTML page."""

import base64
import hashlib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd

from prevspark.exceptions import argument
from prevspark.labels import MEAN
from prevspark.readings.times import PERIOD
from prevspark.reporting import times, words
from prevspark.reporting.drawing import Chart
from prevspark.reporting.selection import Selection
from prevspark.reporting.views import View, has_values
from prevspark.reporting.words import NOTHING, Unit, counted, level_text, percent
from prevspark.stats.agreement.status import STATUS_CODES as ERROR_CODES
from prevspark.stats.prevalence.methods import STATUS_CODES
from prevspark.version import __version__

_MOST_CHOICES = 60
_LINEAGE = {
    "table": "Table",
    "filter": "Rows reported",
    "written": "Last written",
    "table_version": "Table version",
    "period": "Period of that write",
    "input": "Input",
    "where": "Input rows",
    "period_column": "Period column",
    "model": "Model fingerprint",
    "models": "Every model in the table",
    "classifier": "Classifier",
    "train_prior": "Training shares",
    "prevspark": "Written by prevspark",
}


class TableColumn(NamedTuple):
    name: str
    heading: str
    as_text: Callable[[Any], str] | Unit = str  # with any other, the column is set as numbers
    facet: bool = False  # has a menu of its values, and is hidden if it has only one


def facets(*names: str) -> list[TableColumn]:
    return [TableColumn(name, name.title(), facet=True) for name in names]


def figure_columns(heading: str, unit: Unit) -> list[TableColumn]:
    headings = {"estimate": heading, "lower": "Lower", "upper": "Upper"}
    level = TableColumn("level", "Level", level_text, facet=True)
    return [*(TableColumn(*names, unit) for names in headings.items()), level]


class Status(NamedTuple):
    code: str
    rows: int
    meaning: str


@dataclass(frozen=True)
class Content:
    subject: str
    headline: str
    findings: list[str]
    charts: list[Chart]
    table: dict[str, Any]
    statuses: list[Status]
    terms: dict[str, str]
    warning: str = ""  # what to know before acting on the findings
    summaries: dict[str, dict[str, Any]] = field(default_factory=dict)  # short tables, by title


def content_of(
    view: View,
    subject: str,
    findings: list[str],
    charts: list[Chart],
    table: dict[str, Any],
    terms: dict[str, str],
    meanings: Mapping[str, str] = ERROR_CODES | STATUS_CODES,  # `errors` writes shares too
) -> Content:
    """The first finding is the headline, and the last counts the rows that have a caution."""
    codes: Counter[str] = Counter()
    for status, count in view.status_counts.items():  # one value may hold several codes
        codes.update(dict.fromkeys(status.split(","), int(count)))
    meanings = {"ok": "No reason for caution was found.", **meanings}
    unknown = "This version of prevspark does not know this code."
    statuses = [Status(code, n, meanings.get(code, unknown)) for code, n in codes.most_common()]
    (headline, *findings), total = findings, sum(view.status_counts.values())
    if flagged := total - codes["ok"]:
        some = f"{flagged:,} of the table's {counted(total, 'row')}"
        which = some if flagged < total else "Every row"
        verb = "carries" if flagged in (1, total) else "carry"
        findings.append(f"{which} {verb} a caution, explained under Status below.")
    return Content(subject, headline.removesuffix("."), findings, charts, table, statuses, terms)


def table_of(rows: pd.DataFrame, columns: list[TableColumn], note: str = "") -> dict[str, Any]:
    """The rows as text, for the page's script. Columns with nothing to tell are dropped."""
    headings, cells, constants = [], [], []
    for name, heading, as_text, facet in columns:
        if not has_values(rows, name) or (name == "class" and rows[name].eq(MEAN).all()):
            continue
        if isinstance(as_text, Unit):
            widths = rows.reindex(columns=["lower", "upper"]).astype(float).diff(axis=1)["upper"]
            text = pd.Series(map(as_text.text, rows[name].astype(float), widths))
        else:
            text = rows[name].map(as_text, na_action="ignore").fillna(NOTHING)
        values = list(text.unique()) if facet else []
        if len(values) == 1:
            constants.append(f"{heading}: {values[0]}.")
            continue
        choices = sorted(values, key=times.natural) if len(values) <= _MOST_CHOICES else []
        headings.append({"heading": heading, "numeric": as_text is not str, "choices": choices})
        cells.append(list(text))
    note = " ".join([*constants, note]).strip()
    return {"columns": headings, "rows": list(zip(*cells, strict=True)), "note": note}


def results_table(
    view: View, rows: pd.DataFrame, columns: list[TableColumn], time: str | None = None
) -> dict[str, Any]:
    """With the keys and the status, and in order of time."""
    for key in reversed(view.keys):
        if key in (PERIOD, time) or times.are_dates(rows[key].unique()):
            rows = rows.sort_values(key, key=times.ranks, kind="stable")
    note = (
        f"Only {len(rows):,} of the table's {sum(view.status_counts.values()):,} rows are here: "
        f"those that weigh most. To see others, filter the table with "
        f"{argument('where', 'DataFrame.where')} and report again."
    )
    keys = [TableColumn(key, name, facet=key == PERIOD) for key, name in view.keys.items()]
    columns = [*keys, *columns, TableColumn("status", "Status")]
    return table_of(rows, columns, note * view.is_truncated)


def table_rows(selection: Selection) -> pd.DataFrame:
    """Those of the drawn method and level first. Of a long table, only those."""
    view, where = selection.view, selection.where
    rows = view.rows(where) if view.is_truncated else view.collected
    return rows.iloc[np.argsort(sum(rows[name] != where[name] for name in where), kind="stable")]


def methods_finding(selection: Selection, subject: str, what: str) -> list[str]:
    """What the methods that are not drawn say about a class's share or a classifier's rate."""
    if not selection.other_methods:
        return []
    where = selection.latest | {selection.subject: subject, "method": selection.other_methods}
    others = selection.view.totals(["method"], where).dropna(subset="estimate")
    if others.empty:
        return []
    low, high = map(selection.view.unit.text, others["estimate"].agg(["min", "max"]))
    who = f"{others['method'].iloc[0]} puts" if len(others) == 1 else f"{len(others)} others put"
    span = low if low == high else f"{low} to {high}"
    return [f"These figures are from the method {selection.method}; {who} {what} at {span}."]


def interval_term(selection: Selection, estimand: str) -> dict[str, str]:
    if not has_values(selection.view.collected, "lower"):
        return {}
    meaning = f"The range, from Lower to Upper, that should hold the true {estimand}"
    return {"Interval": f"{meaning} {level_text(selection.level)} of the time."}


def page_of(content: Content, lineage: Mapping[str, Any], title: str | None = None) -> str:
    """The HTML, which needs no other file."""
    rare = lineage.get("rare_on_single_labels")
    loader = jinja2.PackageLoader("prevspark.reporting")
    templates = jinja2.Environment(
        loader=loader,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    templates.filters["base64"] = lambda data: base64.b64encode(data).decode()
    style, script = (loader.get_source(templates, name)[0] for name in ("page.css", "table.js"))
    return templates.get_template("page.html").render(
        content=content,
        warnings=[*filter(None, [content.warning, rare and words.single_labels_caution(rare)])],
        summaries=content.summaries | _labellers(pd.DataFrame(lineage.get("labellers"))),
        title=title or content.subject,
        lineage=_lineage_rows(lineage),
        style=style,
        script=script,
        script_digest=hashlib.sha256(script.encode()).digest(),
        version=__version__,
    )


def _labellers(rows: pd.DataFrame) -> dict[str, Any]:
    unit = Unit(is_mean="leniency" in rows)
    names = ("error", "leniency", "lower", "upper", "false_positive", "false_negative")
    columns = [TableColumn("labeller", "Labeller"), TableColumn("labels", "Labels", "{:,}".format)]
    columns.insert(0, TableColumn("tag", "Tag"))
    columns += [TableColumn(name, name.replace("_", " ").capitalize(), unit) for name in names]
    meaning = "Leniency is how far above the true value a labeller rates. " * unit.is_mean
    note = f"{meaning}The intervals allow for these errors. {words.SHARED_BY_LABELLERS}"
    return {"The labellers": table_of(rows, columns, note)} if len(rows) else {}


def _lineage_rows(lineage: Mapping[str, Any]) -> list[tuple[str, str]]:
    """What is known by name, then whatever else was recorded, then the options."""
    rows = {label: lineage.get(key) for key, label in _LINEAGE.items()}
    if isinstance(shares := lineage.get("train_prior"), dict):
        rows["Training shares"] = [f"{name} {percent(share)}" for name, share in shares.items()]
    if written := lineage.get("written"):
        rows["Last written"] = str(written).partition(".")[0]
    shown = (*_LINEAGE, "kind", "options", "labellers", "rare_on_single_labels", "most_groups")
    rows |= {key: lineage[key] for key in lineage if key not in shown}
    options = lineage.get("options", {}).items()
    rows["Options"] = "; ".join(f"{key}={_text(value)}" for key, value in options if _text(value))
    return [(label, _text(value)) for label, value in rows.items() if _text(value)]


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    return "" if value is None else str(value)
