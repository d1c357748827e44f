"""The changes over time that a report tells: the alerts of `trend`, and what `compare` finds.

Each time is compared with those 1, 2, 4 and so on before it, so that a slow drift shows too, and
so is each stretch of times, which shows a lasting step that no two small times can. A group's tests
get Bonferroni's correction, and the groups that of Benjamini and Hochberg (1995).
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from prevspark.arrays import Floats, Ints
from prevspark.defaults import FALSE_DISCOVERY
from prevspark.jobs.estimate.columns import RATE
from prevspark.jobs.trend.columns import ALERT, METHOD, MODEL_CHANGED
from prevspark.reporting import times
from prevspark.reporting.selection import Selection, with_names
from prevspark.reporting.views import has_values, stacked
from prevspark.reporting.words import FEW_DOCUMENTS, counted, joined, on_few, quoted, sentence
from prevspark.stats.prevalence.difference import difference, p_value_of_equal_rates

_MOST_TOLD = 6  # and beyond them, the largest change of each class
_PER_DOUBLING = 0.75  # what a change counts for, beside one as large in half the time
_SHORTEST_STRETCH = 4  # pairs of times would double the number of tests
_FIT = ["model", "audit_fingerprint"]  # errors are shared only within one
_RUN = ["length", "series"]  # rows are compared only within one
_ERRORS = ["sd", "sampling_sd", "shared_error", "shared_sampling_error", "n_effective", "estimand"]


class Changes(NamedTuple):
    # The later row of each. Columns that end in `_before` and `_latest` are of its series' others.
    clear: pd.DataFrame
    tested: pd.DataFrame  # the later rows of all comparisons


def marked(rows: pd.DataFrame, series: list[str], selection: Selection) -> pd.DataFrame:
    """Mark the rows that a new model makes incomparable with the one before, and the thin ones.

    Those have few documents, and far fewer than is usual in their series, as a holiday has.
    """
    broken = [at for at, is_broken in selection.new_models.items() if is_broken]
    least = np.minimum(FEW_DOCUMENTS, rows.groupby(series)["n"].transform("mean") / 2)
    is_break = rows["status"].str.contains(MODEL_CHANGED) | rows[selection.time].isin(broken)
    rows = rows.assign(is_break=is_break, is_thin=rows["n"] < least)
    return rows.reindex(columns=rows.columns.union([ALERT, *_FIT, *_ERRORS]))


def changes_of(selection: Selection) -> Changes:
    """Alerts first, and then each series' largest change beyond chance, by its nearest bound."""
    if len(selection.times) < 2:
        return Changes(pd.DataFrame(), pd.DataFrame())
    rows, totals = _series(selection), selection.over_time
    later, earlier, doublings = _pairs(rows)
    # A passing alert is about the time before it began, which may be several times ago.
    is_passing = rows[ALERT].isin(["spike", "undecided"])
    usual = rows.index.to_series().mask(is_passing | rows["is_thin"])
    usual = usual.groupby([rows[name] for name in _RUN]).ffill().to_numpy(float)[later]
    is_moved = is_passing.to_numpy()[later] & (doublings == 0) & ~np.isnan(usual)
    earlier = np.where(is_moved, usual, earlier).astype(np.int64)
    pairs = rows[["series", "length", "is_thin", ALERT]].iloc[later].reset_index(names="later")
    p_value, size = _compared(rows, later, earlier, selection)
    pairs = pairs.assign(earlier=earlier, p=p_value, size=size * _PER_DOUBLING**doublings)
    pairs["p"] = pairs["p"].mask(pairs["is_thin"]) * pairs.groupby("series")["p"].transform("size")
    least = np.sort(pairs.groupby("series")["p"].min().dropna())
    # Of a long table only the groups that vary most are here, and the others count too.
    count = max(len(least), totals.groupby(selection.subject)["rows"].max().sum())
    bars = FALSE_DISCOVERY * np.arange(1, len(least) + 1) / count
    pairs["is_alert"] = pairs[ALERT].notna() & (pairs[ALERT] != "scores_drifted") & (doublings == 0)
    clear = pairs[pairs["is_alert"] | (pairs["p"] <= bars[least <= bars].max(initial=-1))]
    clear = clear.assign(is_stretch=clear["length"] > 1)  # two single times are easier to read
    clear = clear.sort_values(["is_thin", "is_stretch", "size"], ascending=[True, True, False])
    clear = clear[clear["is_alert"] | ~clear.duplicated("series")]
    clear = clear.sort_values(["is_thin", "is_alert"], ascending=[True, False], ignore_index=True)
    after, before = (rows.iloc[clear[end]].reset_index(drop=True) for end in ("later", "earlier"))
    after[ALERT] = after[ALERT].where(clear["is_alert"])
    latest = rows[~rows["is_thin"]].drop_duplicates(_RUN, keep="last").set_index(_RUN)
    latest = latest[["times", "place", "estimate", "lower", "upper"]]
    after = after.join(latest, on=_RUN, rsuffix="_latest")
    tested = rows.iloc[pairs.loc[pairs["p"].notna(), "later"].unique()]
    return Changes(after.join(before, rsuffix="_before"), tested)


def _series(selection: Selection) -> pd.DataFrame:
    """The rows of the groups and of their total, in order, and then their stretches.

    Each has the number of its `series`, and its `times`, of which it has at most `length`.
    """
    keys, totals, time = selection.group_keys, selection.over_time, selection.time or ""
    where = selection.where | selection.reported
    rows = selection.view.most_variable_rows(where, [*keys, selection.subject])
    rows = with_names(rows, keys).assign(is_total=False)
    if totals["rows"].max() > 1:
        rows = stacked(rows, totals.assign(is_total=True, **dict.fromkeys([*keys, "name"], "")))
    rows = rows.assign(place=times.ranks(rows[time])).dropna(subset=["estimate", "place"])
    series = ["is_total", *keys, selection.subject]
    rows = marked(rows.sort_values([*series, "place"], ignore_index=True), series, selection)
    from_bounds = (rows["upper"] - rows["lower"]) / (2 * ndtri(0.5 + selection.level / 2))
    rows = rows.assign(
        series=(~rows.duplicated(series) | rows["is_break"]).cumsum(),
        length=1,
        times=[[at] for at in rows[time]],
        fit=rows[_FIT].astype(str).groupby(_FIT).ngroup(),
        sd=rows["sd"].fillna(from_bounds).mask(rows["status"].str.contains("not_identifiable")),
        n_effective=rows["n_effective"].fillna(rows["n"]),
    )
    # A trend has pooled its times already, and error rates do not say which of their errors last.
    if selection.method == METHOD or selection.subject != "class":
        return rows
    return stacked(rows, *_stretches(rows[~rows["is_thin"]], time, selection.level))


def _stretches(rows: pd.DataFrame, time: str, level: float) -> list[pd.DataFrame]:
    """For each `length` of 4, 8, 16 and so on: a row for so many times, counted from the latest.

    `rows` are in order within their `series`, and share errors only within one `fit`.
    """
    from_end = rows.groupby("series").cumcount(ascending=False).to_numpy()
    size = rows.groupby("series")["series"].transform("size").to_numpy()
    found, length = [], _SHORTEST_STRETCH
    while (kept := size > length).any():
        own = rows[kept].reset_index(drop=True)
        number = own.groupby([own["series"], -(from_end[kept] // length)]).ngroup()
        found.append(_together(own, number, time, level).assign(length=length))
        length *= 2
    return found


def _together(rows: pd.DataFrame, number: pd.Series, time: str, level: float) -> pd.DataFrame:
    parts = rows.groupby(number)
    weight = rows["total_weight"].fillna(rows["n"])
    weight = (weight / weight.groupby(number).transform("sum")).to_numpy(float)
    has_one_fit = (parts["fit"].transform("nunique") == 1).to_numpy()

    def total(values: Floats) -> Floats:
        return np.add.reduceat(values, np.flatnonzero(~number.duplicated()))

    def error(sd: str, shared: str, lasting: Floats | float) -> dict[str, object]:
        """The variance that is `lasting`, or shared with another fit, does not average out."""
        factors = _loadings(rows[shared])
        common = (factors**2).sum(axis=1)
        private = np.maximum(rows[sd].to_numpy(float) ** 2 - common - lasting, 0)
        factors = total((weight * has_one_fit)[:, None] * factors)
        variance = total(weight**2 * private) + (factors**2).sum(axis=1)
        variance += total(weight * np.sqrt(lasting + common * ~has_one_fit)) ** 2
        return {sd: np.sqrt(variance), shared: list(factors)}

    # What makes a classifier err in one period, such as its wording, may well go on in the next.
    wording = rows["variance_group_differences"].to_numpy(float)
    together = rows[~number.duplicated(keep="last")].reset_index(drop=True)
    together = together.assign(
        estimate=total(weight * rows["estimate"].to_numpy(float)),
        n=parts["n"].sum(),
        n_effective=1 / total(weight**2 / rows["n_effective"].to_numpy(float)),
        status=parts["status"].agg(",".join),
        times=parts[time].agg(list),
        **error("sd", "shared_error", np.nan_to_num(wording)),
        **error("sampling_sd", "shared_sampling_error", 0.0),
    )
    reach = ndtri(0.5 + level / 2) * together["sd"]
    return together.assign(lower=together["estimate"] - reach, upper=together["estimate"] + reach)


def _loadings(errors: pd.Series) -> Floats:
    """A column of shared errors as a matrix, with zeros where a row has none."""
    rows = pd.DataFrame([own if np.ndim(own) else [] for own in errors], dtype=float)
    return rows.fillna(0).to_numpy()


def _pairs(rows: pd.DataFrame) -> tuple[Ints, Ints, Ints]:
    """The later and the earlier row of each comparison, and the logarithm of its lag."""
    series = rows.groupby(_RUN).ngroup().to_numpy()
    usable = np.flatnonzero(~rows["is_thin"])
    at, start = np.searchsorted(usable, rows.index), np.searchsorted(series[usable], series)
    lags = 2 ** np.arange(len(rows).bit_length() + 1)
    later, doublings = np.nonzero((at - start)[:, None] > lags // 2)
    return later, usable[np.maximum(at[later] - lags[doublings], start[later])], doublings


def _compared(rows: pd.DataFrame, later: Ints, earlier: Ints, selection: Selection) -> list[Floats]:
    """As in `compare`: the p-value, and how far the difference's interval is from zero."""

    def both(values: pd.Series) -> tuple[Floats, Floats]:
        return values.to_numpy(float)[later], values.to_numpy(float)[earlier]

    def covariance(name: str) -> Floats:
        products = sum(factor[later] * factor[earlier] for factor in _loadings(rows[name]).T)
        return products * np.equal(*both(rows["fit"]))

    sizes = both(rows["n_effective"].mask(rows["estimand"] == RATE, np.inf))
    sampling = np.add(*both(rows["sampling_sd"] ** 2)) - 2 * covariance("shared_sampling_error")
    known = both(rows["estimate"]), both(rows["sd"]), covariance("shared_error")
    gap = difference(*known, np.array(selection.level), np.inf)
    has_no_test = selection.view.unit.is_mean & np.isnan(sampling) & np.isfinite(sizes[0])
    p_value = np.where(has_no_test, np.nan, p_value_of_equal_rates(*known, sizes, sampling))
    return [p_value, np.maximum(gap.lower, -gap.upper)]


def change_findings(selection: Selection, changes: Changes) -> list[str]:
    """The first of them can be a headline."""
    if len(selection.times) < 2:
        return []
    (clear, tested), subject, keys = changes, selection.subject, selection.group_keys
    told = clear[(clear.index < _MOST_TOLD) | ~clear.duplicated([subject, "is_total"])].head(24)
    # Classes that move together, as shares do, are told in pairs.
    event = [told[name].astype(str) for name in ("name", "times", "times_before", ALERT)]
    sentences = told.groupby([*event, told.groupby(event).cumcount() // 2]).ngroup()
    findings = [_in_words(selection, told[sentences == each]) for each in sentences.unique()]
    if has_values(selection.view.collected, ALERT):
        alerts = selection.view.totals([ALERT], selection.where).dropna(subset=ALERT)
        kinds = joined([f"{n:,} {kind}" for kind, n in alerts[[ALERT, "rows"]].to_numpy()])
        who = "Single groups" if keys else "The trend"
        findings.insert(1, f"{who} raised {counted(alerts['rows'].sum(), 'alert')}: {kinds}.")
    if steady := sorted({*tested[subject]} - {*clear[subject]}):
        periods = counted(len(selection.times), "period")
        findings.append(f"No clear change in the {selection.figure(*steady)} over {periods}.")
    elif not has_values(selection.over_time, "lower") and tested.empty:
        findings.append("Without intervals, no change over time can be told from chance.")
    compared, moved = (len(own[~own["is_total"]][keys].drop_duplicates()) for own in changes[::-1])
    if keys and compared > 1:
        among = counted(compared, selection.noun) + " that vary most" * selection.view.is_truncated
        findings.append(f"Of {among}, {f'{moved:,}' if moved else 'none'} changed clearly.")
    for is_broken, meaning in (
        (True, "The step there may be the model's own, so it is not counted as a change."),
        (False, "The earlier rates were adjusted to it."),
    ):
        if when := [at for at, own in selection.new_models.items() if own == is_broken]:
            findings.append(f"A new model took over at {selection.at(*when)}. {meaning}")
    return findings


def _in_words(selection: Selection, changes: pd.DataFrame) -> str:
    first, time = changes.iloc[0], selection.time or ""
    unit, column = selection.view.unit, selection.view.keys[time]
    parts: list[str] = []
    whose = f" for {quoted(first['name'])}" * bool(selection.group_keys and not first["is_total"])
    for _, row in changes.iterrows():
        width = max(row["upper"] - row["lower"], row["upper_before"] - row["lower_before"])
        ends = (unit.text(row[x], width) for x in ("estimate_before", "estimate"))
        what = "overall " * bool(row["is_total"]) + selection.figure(row[selection.subject])
        verb = "rose" if row["estimate"] > row["estimate_before"] else "fell"
        parts.append(f"the {what}{whose * (not parts)} {verb} from {' to '.join(ends)}")
    codes = sorted({*",".join([*changes["status"], *changes["status_before"]]).split(",")} - {"ok"})
    remarks = [f"alert: {first[ALERT]}"] * bool(pd.notna(first[ALERT]))
    remarks += [f"caution: {', '.join(codes)}"] * bool(codes)
    remarks += ["mostly the groups' mix"] * bool(first["is_total"] and _is_mix(selection, first))
    span = f"between {times.span_in_words(first[f'{time}_before'], first[time], column)}"
    if first["length"] > 1:
        old, new = (times.stretch_in_words(first[x], column) for x in ("times_before", "times"))
        span = f"when {new} is compared with {old}"
    text = f"{' and '.join(parts)} {span}{on_few(min(first['n'], first['n_before']))}"
    text += f" ({'; '.join(remarks)})" * bool(remarks)
    return sentence(f"{text}{_undone(selection, changes)}.")


def _undone(selection: Selection, changes: pd.DataFrame) -> str:
    """So that a change of which less than half is left does not read as today's state."""
    to_old, to_new = (
        changes["estimate_latest"] - changes[x] for x in ("estimate_before", "estimate")
    )
    back = changes[(changes["place_latest"] > changes["place"]) & (to_old.abs() < to_new.abs())]
    if back.empty:
        return ""
    now = [
        selection.view.unit.text(row["estimate_latest"], row["upper_latest"] - row["lower_latest"])
        for _, row in back.iterrows()
    ]
    who = "it was" if len(changes) == 1 else "they were"
    who = who if len(back) == len(changes) else f"{quoted(back[selection.subject].iloc[0])} was"
    latest = back["times_latest"].iloc[0]
    when = times.stretch_in_words(latest, selection.view.keys[selection.time or ""])
    return f", but {'by' if len(latest) == 1 else 'for'} {when} {who} back at {joined(now)}"


def _is_mix(selection: Selection, total: pd.Series) -> bool:
    """Whether the groups' sizes moved the total more than their rates did (Kitagawa 1955)."""
    time, subject = selection.time or "", selection.subject
    ends = {subject: total[subject], time: total["times_before"] + total["times"]}
    rows = selection.view.rows(selection.where | ends).dropna(subset="estimate")
    weight = rows.get("total_weight", rows["n"])
    is_later = rows[time].isin(total["times"])
    share = weight / weight.groupby(is_later).transform("sum")
    rate = rows.groupby(selection.group_keys)["estimate"].transform("mean")
    effect = (share.where(is_later, -share) * rate).sum()
    return bool(effect / (total["estimate"] - total["estimate_before"]) > 0.5)
