"""A backtest's metrics, and their charts.

A *scenario* is a protocol together with a training set's size and share. An *estimator* is a
method, together with its classifier if several were tried.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prevspark.arguments import require_choice
from prevspark.exceptions import PrevsparkError, argument
from prevspark.jobs.backtest.columns import RESULTS_KIND
from prevspark.labels import MEAN
from prevspark.readings.times import PERIOD
from prevspark.reporting import drawing, times
from prevspark.reporting.drawing import BLUE, INK, MUTED, ORANGE, Chart, Style
from prevspark.reporting.selection import by_preference, usual_level
from prevspark.reporting.views import View
from prevspark.reporting.words import PERCENT, Unit, counted, joined, level_text, shortened
from prevspark.stats.prevalence import evaluation
from prevspark.stats.prevalence.methods import METHODS

# Each protocol in words, in the order in which they are shown.
TRAINED_ON = {
    "other": "from other groups",
    "shifted": "from other groups",
    "within": "from the tested groups",
    "artificial": "and tested on artificial groups",
    "random-audit": "and a random audit",
    "planned-audit": "and a planned audit",
    "by-score-audit": "and an audit drawn by score",
}
# What can be on the horizontal axis, and its label.
AXES = {
    "group_size": "Group size",
    "true_share": "True share (%)",
    "train_size": "Training documents",
    "train_share": "Positive share of training",
}
_MEASURES = {"mae": "Average error", "coverage": "Coverage", "width": "Interval width"}
_SHORT_BINS = {"1 smallest third": "Small", "2 middle third": "Middle", "3 largest third": "Large"}
_MOST_TICKS = 5
_MOST_PANELS = 8
_MOST_DOTS = 500
_COVERED: Style = {"color": BLUE, "marker": "o", "markersize": 4, "alpha": 0.6, "ls": "", "mew": 0}
_MISSED: Style = {"color": ORANGE, "marker": "x", "markersize": 4, "ls": ""}
_NO_INTERVAL: Style = _COVERED | {"color": MUTED}


@dataclass(frozen=True)
class BacktestMetrics:
    """The summary of a backtest, and the order in which its parts are drawn."""

    summary: pd.DataFrame  # every row of the summary, with `scenario` and `estimator`
    results: pd.DataFrame | None  # each group's rows, if the table has them
    level: float  # the one that is drawn
    scenarios: list[str]  # by protocol, and then the largest training set first
    estimators: list[str]  # without the constant baselines, the default first
    notes: list[str]  # what every chart leaves out
    unit: Unit

    def unit_of(self, measure: str) -> Unit:
        return PERCENT if measure == "coverage" else self.unit

    def means(self, breakdown: str = "all") -> pd.DataFrame:
        """Each scenario's and estimator's metrics at the drawn level, averaged over the classes."""
        rows, by = self.summary, ["scenario", "estimator", *["bin"] * (breakdown != "all")]
        rows = rows[(rows["breakdown"] == breakdown) & (rows["level"] == self.level)]
        return rows.groupby(by)[[*evaluation.METRICS, "mae_sd"]].mean().reset_index()

    def other_scenarios_note(self) -> str:
        others = len(self.scenarios) - 1
        return f"Not drawn: {counted(others, 'other way')} of training." if others else ""


def backtest_metrics(view: View) -> BacktestMetrics:
    """Read either of a backtest's two tables."""
    rows, notes = view.collected, []
    if view.is_truncated:
        notes.append(f"Only {len(rows):,} of the table's {view.count():,} rows were read.")
    if PERIOD in rows:
        last = times.in_order(rows[PERIOD])[-1]
        rows = rows[rows[PERIOD] == last]
        notes.append(f"This is period {last}.")
    results = None
    if view.kind == RESULTS_KIND:
        results = _with_scenario_and_estimator(rows)
        # Differences between groups need columns that only `backtest` itself has.
        rows = rows.assign(sd=np.nan, shared_error=None).replace({"class": {MEAN: None}})
        rows = evaluation.summarise(rows, seed=0)
    summary = _with_scenario_and_estimator(rows)
    estimated = summary[summary["method"].isin(METHODS) & summary["mae"].notna()]
    if estimated.empty:
        raise PrevsparkError("The backtest has no method's estimates. Check any filter on it.")
    level = usual_level(estimated["level"])
    if summary["level"].nunique() > 1:
        notes.append(f"Only the {level_text(level)} intervals are drawn.")
    estimated = estimated[estimated["level"] == level]
    ordered = estimated.assign(
        protocol=pd.Categorical(estimated["protocol"], list(TRAINED_ON)),
        method=pd.Categorical(estimated["method"], by_preference(estimated["method"])),
    )
    setting = ["protocol", "train_size", "train_share"]
    scenarios = ordered.sort_values(setting, ascending=[True, False, True])["scenario"].unique()
    estimators = ordered.sort_values(["method", "classifier"])["estimator"].unique()
    return BacktestMetrics(
        summary, results, level, list(scenarios), list(estimators), notes, view.unit
    )


def _with_scenario_and_estimator(rows: pd.DataFrame) -> pd.DataFrame:
    share = rows["train_share"].map(lambda x: "" if pd.isna(x) else f", {level_text(x)} positive")
    size = rows["train_size"].map(lambda n: f"Trained on {n:,} documents " if n else "Judges ")
    with_classifier = rows["method"].isin(METHODS) & (rows["classifier"].nunique() > 1)
    return rows.assign(
        scenario=size + rows["protocol"].map(TRAINED_ON) + share,
        estimator=rows["method"].mask(with_classifier, rows["method"] + ", " + rows["classifier"]),
    )


def methods_chart(backtest: BacktestMetrics, scenario: str) -> Chart:
    rows = backtest.means()
    rows = rows[rows["scenario"] == scenario].dropna(subset="mae").sort_values("mae", kind="stable")
    colours = [BLUE if name in backtest.estimators else "#b9c0ca" for name in rows["estimator"]]
    measures = ["mae", "coverage"] if rows["coverage"].notna().any() else ["mae"]
    longest = 3 * rows.loc[rows["estimator"].isin(backtest.estimators), "mae"].max()

    def draw(figure: Figure, narrow: bool) -> float:
        grid, down = drawing.panels(figure, len(measures), 1 if narrow else 2, sharey=not narrow)
        for axes, measure in zip(grid, measures, strict=True):
            axes.barh(range(len(rows)), rows[measure].fillna(0), 0.62, color=colours)
            unit = backtest.unit_of(measure)
            values = map(unit.text, rows[measure])
            drawing.label_rows(axes, rows["estimator"], narrow, values, ticks=(3, 5), unit=unit)
            axes.set_title(_MEASURES[measure])
            if measure == "coverage":
                axes.axvline(backtest.level, **drawing.TARGET)
                axes.set_xlim(0, 1)
            elif 0 < longest < rows["mae"].max():
                axes.set_xlim(0, longest)
        return down * (drawing.ROW_HEIGHT * len(rows) + 0.75)

    notes = [
        f"Error is the distance from a group's true {backtest.unit.noun}; shorter is better.",
        f"Coverage is how often the {level_text(backtest.level)} interval held the truth, and "
        "should reach the dashed line." * (len(measures) > 1),
        "Grey bars are constant guesses, for comparison." * (colours.count(BLUE) < len(colours)),
        "One that reaches the edge is cut off." * bool(0 < longest < rows["mae"].max()),
    ]
    return Chart(scenario, [*notes, *backtest.notes], draw)


def coverage_chart(backtest: BacktestMetrics, by: str) -> Chart:
    """Error, coverage and width, as in Figures 4 and 5 of Keith and O'Connor (2018)."""
    rows, scope = _along(backtest, require_choice("by", by, AXES))
    steps = sorted(rows["step"].unique())
    estimators = [name for name in backtest.estimators if (rows["estimator"] == name).any()]
    colours = drawing.colours_of(estimators)
    measures = [name for name in _MEASURES if rows[name].notna().any()]

    def draw(figure: Figure, narrow: bool) -> float:
        grid, down = drawing.panels(figure, len(measures), 1 if narrow else 3)
        for axes, measure in zip(grid, measures, strict=True):
            for name, colour in colours.items():
                values = rows[rows["estimator"] == name].set_index("step")[measure].reindex(steps)
                axes.plot(values.to_numpy(), clip_on=False, **drawing.dot(colour))
            ticks = range(0, len(steps), -(-len(steps) // _MOST_TICKS))
            axes.set_xticks(ticks, [_step_text(by, steps[at]) for at in ticks], color=MUTED)
            axes.set(title=_MEASURES[measure], xlabel=AXES[by], xlim=(-0.3, len(steps) - 0.7))
            axes.set_ylim(0, 1.05 if measure == "coverage" else 1.1 * rows[measure].max() or 0.01)
            drawing.value_axis(axes.yaxis, 5, backtest.unit_of(measure))
            if measure == "coverage":
                axes.axhline(backtest.level, **drawing.DASHED)
        return 2.1 * down if narrow else 3

    notes = [
        *scope,
        f"Coverage should reach the dashed line, {level_text(backtest.level)}; after that, "
        "narrower intervals are better." * ("coverage" in measures),
        f"Not drawn: {joined(estimators[len(colours) :])}." * (len(estimators) > len(colours)),
    ]
    label = AXES[by].lower().removesuffix(" (%)")
    title = f"{'Error, coverage and width' if len(measures) > 1 else 'Error'} by {label}"
    return Chart(title, [*notes, *backtest.notes], draw, drawing.dot_legend(colours))


def varies(backtest: BacktestMetrics, by: str) -> bool:
    if by in ("train_size", "train_share"):
        return bool(backtest.summary[by].nunique() > 1)
    return bool(backtest.means(by)["scenario"].eq(backtest.scenarios[0]).any())


def _along(backtest: BacktestMetrics, by: str) -> tuple[pd.DataFrame, list[str]]:
    """The metrics by `estimator` and `step`, with all else held fixed, and notes on what is."""
    if not varies(backtest, by):
        rerun = f"Run the backtest with several values of {argument(by)}"
        shifted = f"{rerun}, with {argument('protocol')} set to shifted"
        advice = {"train_size": rerun, "train_share": shifted}
        raise PrevsparkError(
            f"The table does not vary in {by}. {advice.get(by, 'Check any filter on it')}."
        )
    if by in ("group_size", "true_share"):
        rows, scenario = backtest.means(by), backtest.scenarios[0]
        rows = rows[(rows["scenario"] == scenario) & rows["estimator"].isin(backtest.estimators)]
        thirds = "The test groups are split into thirds by size." * (by == "group_size")
        notes = [f"{scenario}.", thirds, backtest.other_scenarios_note()]
        return rows.assign(step=rows["bin"]), notes
    settings = backtest.summary.dropna(subset=by).drop_duplicates("scenario").set_index("scenario")
    settings = settings.loc[[name for name in backtest.scenarios if name in settings.index]]
    fixed = settings[["protocol", "train_share" if by == "train_size" else "train_size"]]
    alike = settings[(fixed.fillna(-1) == fixed.fillna(-1).iloc[0]).all(axis=1)]
    rows = backtest.means()
    rows = rows[rows["scenario"].isin(alike.index) & rows["estimator"].isin(backtest.estimators)]
    constants = ", ".join(f"{name} {value}" for name, value in fixed.iloc[0].dropna().items())
    return rows.assign(step=rows["scenario"].map(alike[by])), [f"With {constants}."]


def _step_text(by: str, step: object) -> str:
    if by == "true_share":
        low, high = (round(float(end) * 100) for end in str(step).split(" to "))
        return f"{low}–{high}"
    if by == "group_size":
        return _SHORT_BINS.get(str(step), str(step))
    return f"{step:,}" if by == "train_size" else level_text(float(str(step)))


def truth_chart(backtest: BacktestMetrics) -> Chart:
    """Estimates against the truth, as in Figure 3 of Keith and O'Connor (2018)."""
    assert backtest.results is not None
    rows, scenario = backtest.results.dropna(subset="estimate"), backtest.scenarios[0]
    rows = rows[(rows["scenario"] == scenario) & (rows["level"] == backtest.level)]
    shares = rows.groupby("class")["truth"].mean()
    main = shares.index[-1] if len(shares) <= 2 else shares.idxmax()
    rows = rows[rows["class"] == main]
    rows = rows.join(evaluation.metrics(rows))
    by_estimator = rows.groupby("estimator")
    estimators = [name for name in backtest.estimators if name in by_estimator.groups]
    shown = {
        name: _median_repeat(by_estimator.get_group(name)) for name in estimators[:_MOST_PANELS]
    }
    drawn = pd.concat(shown.values())
    limits = drawing.limits_of(drawn[["truth", "estimate"]])

    def draw(figure: Figure, narrow: bool) -> float:
        across = (1 if len(shown) < 3 else 2) if narrow else 3 if len(shown) in (5, 6) else 4
        grid, down = drawing.panels(figure, len(shown), across, sharex=True, sharey=True)
        for axes, (estimator, groups) in zip(grid, shown.items(), strict=True):
            _scatter(axes, groups, backtest.unit)
            axes.set_title(shortened(estimator, 24))
            axes.set(xlim=limits, ylim=limits, aspect="equal")
            if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
                axes.set_ylabel("Estimate")
        across = -(-len(grid) // down)
        for axes in grid[-across:]:
            axes.set_xlabel(f"True {backtest.unit.noun}")
        side = (3.1 if narrow else 8.2) / across
        return down * (min(side, 3.6) + 0.25) + 0.45

    most = max(map(len, shown.values()))
    notes = [
        f"{scenario}. A mark is a test group, and on the diagonal it is exactly right.",
        "Each panel is the repeat with the median error." * (rows["repeat"].nunique() > 1),
        f"A random {_MOST_DOTS} of {most:,} groups are drawn." * (most > _MOST_DOTS),
        f"Not drawn: {joined(estimators[_MOST_PANELS:])}." * (len(estimators) > _MOST_PANELS),
        backtest.other_scenarios_note(),
        *backtest.notes,
    ]
    covered, interval = drawn["coverage"], level_text(backtest.level)
    legend = [(f"{interval} interval holds the truth", _COVERED), ("It misses", _MISSED)]
    legend = legend * bool(covered.notna().any())
    legend += [("No interval", _NO_INTERVAL)] * bool(covered.isna().any())
    return Chart(f"Estimated against true {backtest.unit.of(main)}", notes, draw, legend)


def _median_repeat(rows: pd.DataFrame) -> pd.DataFrame:
    errors = rows.groupby("repeat")["mae"].mean().sort_values(kind="stable")
    return rows[rows["repeat"] == errors.index[(len(errors) - 1) // 2]]


def _scatter(axes: Axes, rows: pd.DataFrame, unit: Unit) -> None:
    drawn = rows.sample(min(len(rows), _MOST_DOTS), random_state=0)
    bars = drawn.dropna(subset="lower")
    axes.vlines(bars["truth"], bars["lower"], bars["upper"], color=MUTED, alpha=0.18, lw=0.6)
    covered = drawn["coverage"]
    marks = (covered == 1, _COVERED), (covered == 0, _MISSED), (covered.isna(), _NO_INTERVAL)
    for which, style in marks:
        axes.plot(*drawn.loc[which, ["truth", "estimate"]].to_numpy().T, **style)
    axes.axline((0, 0), slope=1, **drawing.DASHED)
    off_by = f"Off by {unit.gap(rows['mae'].mean())}"
    axes.text(0.04, 0.97, off_by, transform=axes.transAxes, va="top", color=INK, size=8.5)
    drawing.value_axis(axes.xaxis, 3, unit)
    drawing.value_axis(axes.yaxis, 3, unit)
