"""The charts of shares and means: rankings, posterior curves, and the classifier's calibration."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import betaincinv, ndtri

from prevspark.arrays import Bools, Floats
from prevspark.classifiers.model import Model
from prevspark.exceptions import PrevsparkError
from prevspark.jobs.estimate.columns import RATE
from prevspark.labels import MEAN
from prevspark.reporting import drawing, words
from prevspark.reporting.drawing import BLUE, BOUNDS, MUTED, RED, Chart, Mark
from prevspark.reporting.selection import Selection, by_preference, with_names
from prevspark.reporting.views import has_values
from prevspark.reporting.words import PERCENT, Unit, counted, joined, level_text, quoted, shortened
from prevspark.stats.prevalence.methods import METHODS
from prevspark.stats.prevalence.ranks import ranks_of

_MOST_NAMED = 40
_AT_EACH_END = 10
_LONGEST_LABEL = 12
_MOST_STEPS = 100
_MOST_PANELS = 6
_MOST_METHODS = 3
_MOST_BINS = 10
_FEWEST_IN_A_BIN = 20
DECISIONS = ("above", "undecided", "below")  # in the order in which they matter
_DECISION_COLOURS = {"above": RED, "undecided": MUTED}


def ranking_chart(selection: Selection) -> Chart:
    """Rank the groups by the main class. Without groups, rank the classes or the methods."""
    selection = selection.with_groups()
    if not selection.group_keys:
        return classes_chart(selection) if len(selection.overall) > 1 else methods_chart(selection)
    main, *others = selection.overall.index
    note = f"Other classes, not drawn: {joined([quoted(name) for name in others])}." * bool(others)
    return groups_chart(selection, main, selection.rows(selection.latest | {"class": main}), note)


def groups_chart(selection: Selection, name: str, rows: pd.DataFrame, note: str) -> Chart:
    overall, ranking, read = selection.overall.loc[name], by_evidence(rows), len(rows)
    blank, n_groups = read - len(ranking), int(overall["rows"])
    order = "The order is by evidence, so a small group needs a larger lead."
    if selection.limits:
        ranking, order = ranked(ranking), ""
        ranking = ranking.sort_values("decision", key=_by_urgency, kind="stable")
    notes = [
        order * (len(ranking) > 1),
        f"Only the {read:,} largest of {n_groups:,} groups were read." * (read < n_groups),
        f"Left out for having no estimate: {counted(blank, 'group')}." * bool(blank),
    ]
    unit, notes = selection.view.unit, [*notes, note, selection.choice_note()]
    title = f"{selection.figure(name)} by {selection.key_names()}{selection.when}"
    mark = f"Overall: {unit.figure(overall)}", overall["estimate"], drawing.DASHED
    marks = limit_marks(selection) + [mark] * (n_groups > 1)
    return ranked_chart(title, _with_remarks(ranking), "group", notes, unit, *marks)


def classes_chart(selection: Selection) -> Chart:
    note = "All groups together, each weighted by its size." * bool(selection.group_keys)
    title, rows = selection.figure() + selection.when, _with_remarks(ranked(selection.overall))
    notes = [note, selection.choice_note()]
    return ranked_chart(title, rows, "class", notes, PERCENT, *limit_marks(selection))


def methods_chart(selection: Selection) -> Chart:
    main, methods = selection.overall.index[0], [selection.method, *selection.other_methods]
    rows = selection.view.rows(selection.latest | {"class": main, "method": methods})
    rows = _with_remarks(ranked(rows.assign(name=rows["method"])))
    title = f"{selection.figure(main)}{selection.when}, by method"
    return ranked_chart(title, rows, "method", [], selection.view.unit, *limit_marks(selection))


def limit_marks(selection: Selection) -> list[Mark]:
    return [(f"Limit: {selection.view.unit.exact(x)}", x, drawing.LIMIT) for x in selection.limits]


def _by_urgency(decisions: pd.Series) -> pd.Series:
    return decisions.map({name: at for at, name in enumerate(DECISIONS)})


def _with_remarks(rows: pd.DataFrame) -> pd.DataFrame:
    """Each row's decision, and its size if it has few documents."""
    decisions = rows.reindex(columns=["decision"])["decision"].astype("string").fillna("")
    sizes = [f"  ({counted(n, 'doc')})" * (n < words.FEW_DOCUMENTS) for n in rows["n"]]
    colours = [_DECISION_COLOURS.get(decision, BLUE) for decision in decisions]
    return rows.assign(remark=("  " + decisions).str.rstrip() + sizes, colour=colours)


def top_k(n_groups: int) -> int:
    """The k of "among the highest k"."""
    return int(np.clip(n_groups // 4, 1, _AT_EACH_END))


def by_evidence(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that have an estimate, from the group most surely high to that most surely low.

    Shares with intervals get the chances of being in the `top` and the `bottom` k.
    """
    known = rows.dropna(subset="estimate")
    if len(known) < 2:
        return known
    stored = known.reindex(columns=["sd", "sampling_sd", "shared_error", "estimand", "n_effective"])
    shared = stored["shared_error"].map(lambda errors: np.dot(errors, errors), na_action="ignore")
    variances = (stored["sd"].astype(float) ** 2 - shared.astype(float).fillna(0)).clip(lower=0)
    if known["class"].iloc[0] == MEAN:  # by the end of the 80% interval, as `ranks_of` orders
        sampling = stored["sampling_sd"].astype(float).where(stored["estimand"] != RATE).fillna(0)
        means, reach = known["estimate"], ndtri(0.9) * np.sqrt(variances.fillna(0) + sampling**2)
        overall = pd.Series(np.average(means, weights=known["n"]), means.index)
        nearest = overall.clip(means - reach, means + reach)
        return known.iloc[np.lexsort([-means, -nearest])]
    method = METHODS.get(known["method"].iloc[0])
    ranks = ranks_of(
        known["estimate"].to_numpy(float),
        variances.fillna(0).to_numpy(),
        stored["n_effective"].astype(float).fillna(known["n"]).to_numpy(float),
        top_k(len(known)),
        are_rates=bool(method and method.gives_rate and (stored["estimand"] == RATE).all()),
    )
    if variances.notna().all():
        known = known.assign(top=ranks.top, bottom=ranks.bottom)
    return known.iloc[ranks.order]


def ranked(rows: pd.DataFrame, ascending: bool = False) -> pd.DataFrame:
    known = rows.dropna(subset="estimate")
    return known.sort_values("estimate", ascending=ascending, kind="stable")


def ranked_chart(
    title: str, rows: pd.DataFrame, noun: str, notes: list[str], unit: Unit, *marks: Mark
) -> Chart:
    """Draw sorted rows, each with any `colour` and `remark` that it has.

    Too many to label become an overview and the two ends, unless there is no `noun` for them.
    """
    many = bool(noun) and len(rows) > _MOST_NAMED
    named = pd.concat([rows.head(_AT_EACH_END), rows.tail(_AT_EACH_END)]) if many else rows
    places = [at + (many and at >= _AT_EACH_END) for at in range(len(named))]
    flagged = (named["status"] != "ok").any()
    as_bars = rows["lower"].isna().all() and not flagged and not unit.is_mean
    labels = [unit.figure(row) + row.get("remark", "") for _, row in named.iterrows()]
    colours = list(named.get("colour", [BLUE]))
    reach = [place for _, place, _ in marks] + [0] * (as_bars or not (marks or unit.is_mean))

    def draw(figure: Figure, narrow: bool) -> float:
        # On a phone, long remarks beside long names would leave no room for the plot.
        wraps = narrow and max(map(len, labels), default=0) > _LONGEST_LABEL
        values = ["\n".join(label.rsplit("  ", wraps)) for label in labels]
        heights = [1.5] * many + [drawing.ROW_HEIGHT * (1 + wraps / 2) * (len(named) + many + 0.5)]
        *top, axes = figure.subplots(len(heights), squeeze=False, height_ratios=heights).ravel()
        if as_bars:
            axes.barh(places, named["estimate"], 0.62, color=colours)
        else:
            drawing.intervals(axes, places, named, colours)
        axes.set_xlim(drawing.limits_of(named[BOUNDS], *reach))
        drawing.label_rows(axes, named["name"], narrow, values, places, unit=unit)
        if many:
            rises = rows["estimate"].iloc[0] < rows["estimate"].iloc[-1]
            _overview(top[0], ranked(rows, rises), noun, unit)
            hidden = f"{len(rows) - len(named):,} more"
            style = {"ha": "center", "va": "center", "color": MUTED, "backgroundcolor": "white"}
            axes.text(0.5, _AT_EACH_END, hidden, transform=axes.get_yaxis_transform(), **style)
        for _, place, line in marks:
            axes.axvline(place, zorder=1, **line)
            for overview in top:
                overview.axhline(place, **line)
        return sum(heights) + 0.4 + 0.7 * many

    legend = []
    if rows["lower"].notna().any():
        interval = f"{level_text(rows['level'].iloc[0])} interval"
        legend += [("Estimate", drawing.dot(BLUE) | {"ls": ""}), (interval, drawing.INTERVAL)]
    legend += [("Has a caution", drawing.CAUTION)] * bool(flagged)
    legend += [(name, line) for name, _, line in marks if name]
    band = ", with the typical interval at each rank" * bool(rows["lower"].notna().any())
    parts = f"Above: all {counted(len(rows), noun)} in order{band}. Below: those at each end."
    return Chart(words.sentence(title), [parts * many, *notes], draw, legend)


def _overview(axes: Axes, rows: pd.DataFrame, noun: str, unit: Unit) -> None:
    rank = np.arange(len(rows))
    steps = rows[BOUNDS].assign(rank=rank + 1).groupby(rank * _MOST_STEPS // len(rows)).median()
    middle, lower, upper = steps[["rank", "lower", "upper"]].to_numpy().T
    axes.fill_between(middle, lower, upper, color=BLUE, alpha=0.3, linewidth=0)
    at = np.unique(np.linspace(0, len(rows) - 1, 4 * _MOST_STEPS).round().astype(int))
    axes.plot(at + 1, rows["estimate"].to_numpy()[at], color=BLUE, linewidth=1.6)
    ticks = [1, (len(rows) + 1) // 2, len(rows)]
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.set_xlabel(f"Rank of the {noun}", labelpad=1)
    axes.margins(x=0.01)
    drawing.value_axis(axes.yaxis, 5, unit)


def posteriors_chart(selection: Selection) -> Chart:
    """The largest groups' posterior curves, as in Figure 1 of Keith and O'Connor (2018)."""
    selection, view = selection.with_groups(), selection.view
    name, collected = selection.overall.index[0], view.collected
    methods = by_preference(collected.loc[collected["has_curve"], "method"])[:_MOST_METHODS]
    where = selection.latest | {"class": name, "method": methods}
    most = _MOST_PANELS * len(methods)
    rows = view.read_curves(where, most) if view.read_curves and most else collected.head(0)
    if rows.empty:
        raise PrevsparkError(
            "The table has no posterior curves. Estimate shares with curve=True, and with the "
            "method hierarchical or implicit."
        )
    rows = with_names(rows, selection.group_keys)
    groups = list(rows["name"].unique()[:_MOST_PANELS])
    colour = drawing.colours_of(methods)

    def draw(figure: Figure, narrow: bool) -> float:
        grid, down = drawing.panels(figure, len(groups), 1 if narrow else 3)
        for axes, group in zip(grid, groups, strict=True):
            curves = rows[rows["name"] == group]
            ends = [_curve(axes, row, colour[row["method"]]) for _, row in curves.iterrows()]
            if has_values(curves, "truth"):
                ends.append((curves["truth"].min(), curves["truth"].max()))
                axes.axvline(curves["truth"].max(), **drawing.TARGET)
            axes.set_title(f"{shortened(group, 22)} (n = {curves['n'].iloc[0]:,})")
            # An end of the grid also holds all the mass beyond it, and would dwarf the rest.
            peak = max(max(curve[1:-1]) for curve in curves["curve"]) or 1
            limits = drawing.limits_of(pd.DataFrame(ends))
            axes.set(xlim=limits, ylim=(0, 1.1 * peak), yticks=[])
            axes.spines["left"].set_visible(False)
            drawing.value_axis(axes.xaxis, 4)
            axes.grid(False)
        return (1.4 if narrow else 1.9) * down + 0.1

    n_groups = int(selection.overall.loc[name, "rows"])
    notes = [
        "The higher the curve, the more probable that share. The line is the estimate and the "
        f"shaded part the {level_text(selection.level)} interval. Each panel has its own scale.",
        f"These are the {len(groups)} largest of {counted(n_groups, 'group')}."
        * (n_groups > len(groups)),
    ]
    legend = [(method, {"color": colour[method]}) for method in methods]
    legend += [("True share", drawing.TARGET)] * ("truth" in rows)
    title = f"The range of plausible shares of {quoted(name)}{selection.when}"
    return Chart(title, notes, draw, legend)


def _curve(axes: Axes, row: pd.Series, colour: str) -> tuple[float, float]:
    """Draw a curve, and return the shares between which the curve can be seen."""
    mass = np.array(row["curve"], dtype=float)
    shares = np.arange(1, len(mass) + 1) / (len(mass) + 1)
    inside = (shares >= row["lower"] - 1e-9) & (shares <= row["upper"] + 1e-9)
    axes.plot(shares, mass, color=colour, linewidth=1.5)
    axes.fill_between(shares[inside], mass[inside], color=colour, alpha=0.2, linewidth=0)
    axes.vlines(row["estimate"], 0, np.interp(row["estimate"], shares, mass), color=colour, lw=1)
    seen = shares[mass > mass[1:-1].max() / 500]
    return seen[0] - shares[0], seen[-1] + shares[0]


def calibration_chart(model: Model) -> Chart:
    """A reliability diagram for each class, which shows whether probabilities can be believed."""
    if not isinstance(model, Model):
        raise PrevsparkError(
            f"Give the plot a Model, from `fit` or `load_model`, not {type(model).__name__}."
        )
    classes, labelled = model._parts.classes, model._parts.labelled
    if not len(labelled.labels):
        raise PrevsparkError("This model has no labelled scores. Make one with `fit`.")
    by_size = list(np.argsort(-labelled.prior, kind="stable"))
    by_size = [1] if len(classes.names) == 2 and not classes.are_tags else by_size
    shown = by_size[:_MOST_PANELS]

    def draw(figure: Figure, narrow: bool) -> float:
        grid, down = drawing.panels(figure, len(shown), 1 if narrow else 3)
        for axes, k in zip(grid, shown, strict=True):
            own, at = (labelled.of_tag(k), 1) if classes.are_tags else (labelled, k)
            _reliability(axes, own.probabilities[:, at], own.labels == at)
            axes.set_title(quoted(classes.names[k]))
        return 4.2 if len(shown) == 1 else 2.9 * down

    notes = [
        f"{counted(len(labelled.labels), 'labelled document')}, each scored without having been "
        "trained on, in bins of about equal size. Bars are 90% intervals. A dot above the "
        "diagonal means that the class is more common there than the classifier says."
    ]
    if len(shown) < len(by_size):
        notes.append(f"Only the {len(shown)} largest of {len(by_size)} classes are drawn.")
    legend = [("Observed", drawing.dot(BLUE)), ("Perfect calibration", drawing.DASHED)]
    return Chart("The classifier's probabilities against the labels", notes, draw, legend)


def _reliability(axes: Axes, probability: Floats, is_class: Bools) -> None:
    bins = int(np.clip(len(probability) // _FEWEST_IN_A_BIN, 2, _MOST_BINS))
    # Equal scores share a bin, whatever the order of the rows.
    edges = np.quantile(probability, np.arange(1, bins) / bins)
    bin_of = np.unique(np.searchsorted(edges, probability), return_inverse=True)[1]
    bin_of = np.unique(probability, return_inverse=True)[1] if not bin_of.any() else bin_of
    size, hits = np.bincount(bin_of), np.bincount(bin_of, is_class)
    predicted = np.bincount(bin_of, probability) / size
    lower, upper = (betaincinv(hits + 0.5, size - hits + 0.5, tail) for tail in (0.05, 0.95))
    axes.plot([0, 1], [0, 1], **drawing.DASHED)
    axes.vlines(predicted, lower, upper, **drawing.INTERVAL)
    axes.plot(predicted, hits / size, linewidth=1, clip_on=False, **drawing.dot(BLUE))
    axes.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    axes.set(xlabel="Probability given", ylabel="Share with that label")
    drawing.value_axis(axes.xaxis, 4)
    drawing.value_axis(axes.yaxis, 4)
