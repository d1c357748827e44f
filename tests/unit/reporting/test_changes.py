import numpy as np
import pytest

from prevspark.reporting.changes import changes_of
from prevspark.reporting.page import page_of
from prevspark.reporting.prevalence_page import prevalence_content
from prevspark.reporting.selection import default_selection
from tests.unit.reporting.tables import (
    NO_INTERVAL,
    about_errors,
    about_shares,
    mean,
    row,
    shares,
    summable,
)


def content_of(courses, n=400, extra=lambda name, at: {}):
    rows = [
        row(share, n, 0.02, key0=name, period=f"2026-03-{at + 1:02}", **extra(name, at))
        for name, course in courses.items()
        for at, share in enumerate(course)
    ]
    return prevalence_content(shares(rows))


def test_a_rise_in_the_middle_is_found_though_the_ends_agree():
    content = content_of({"flat": [0.5] * 5, "peak": [0.35, 0.33, 0.34, 0.69, 0.35]})
    assert content.headline == (
        "The share of “positive” for “peak” rose from 34.0% to 69.0% between 3 and 4 March 2026, "
        "but by 5 March 2026 it was back at 35.0%"
    )
    assert content.findings[0] == "Of 2 groups, 1 changed clearly."


def test_sampling_noise_in_many_groups_is_no_change():
    counts = np.random.default_rng(0).binomial(30, 0.5, (40, 12))
    content = content_of({f"g{at}": own / 30 for at, own in enumerate(counts)}, n=30)
    assert "Of 40 groups, none changed clearly." in content.findings


def test_a_step_at_a_new_model_is_no_change():
    content = content_of(
        dict.fromkeys("ab", (0.3, 0.3, 0.6, 0.6)), extra=lambda _, at: {"model": "xy"[at // 2]}
    )
    at = content.findings.index("Of 2 groups, none changed clearly.")
    assert content.findings[at + 1].startswith("A new model took over at 3 March 2026.")
    assert not any("rose" in text for text in (content.headline, *content.findings))
    assert [name for name, _ in content.charts[0].legend] == ["New model"]


def test_a_total_that_moves_by_its_mix_says_so():
    sizes = {"high": (1000, 3000), "low": (3000, 1000)}
    rows = [
        summable(share, sizes[name][at], 0.006, key0=name, period=str(at + 1))
        for name, share in (("high", 0.8), ("low", 0.2))
        for at in range(2)
    ]
    content = prevalence_content(shares(rows))
    assert content.headline.startswith("The overall share of “positive” rose from 35.0% to 65.0%")
    assert content.headline.endswith("(mostly the groups' mix)")
    assert "Of 2 groups, none changed clearly." in content.findings


def test_the_panels_show_a_small_group_that_has_an_alert():
    courses = {f"large {at}": [0.5] * 4 for at in range(9)} | {"small": [0.5, 0.5, 0.4, 0.4]}

    def extra(name, at):
        alert = "lasting" if (name, at) == ("small", 2) else None
        return {"method": "trend", "estimand": "rate", "variance_group_size": 0.002, "alert": alert}

    content = content_of(courses, extra=extra)
    assert "for “small” fell from 50.0% to 40.0% between 2 and 3 March" in content.headline
    assert content.charts[0].figure().axes[1].get_title("left") == "small"
    assert "Single groups raised 1 alert: 1 lasting." in page_of(content, {})


@pytest.mark.parametrize("last", [0.55, 0.5])
def test_a_change_within_chance_is_not_told(last):
    content = about_shares([row(last, period="week 10"), row(0.5, period="week 9")])
    assert content.headline.startswith("An estimated")
    assert content.findings[-1] == "No clear change in the share of “positive” over 2 periods."


def test_without_intervals_no_change_is_claimed_or_denied():
    content = about_shares([row(x, period=str(x), method="cc", **NO_INTERVAL) for x in (0.1, 0.9)])
    assert content.findings[-1] == "Without intervals, no change over time can be told from chance."


def test_a_clear_change_is_the_headline():
    content = about_shares([row(0.3, 400, period="week 10"), row(0.5, 400, period="week 9")])
    assert content.headline.endswith("fell from 50% to 30% between week 9 and week 10")


def test_the_group_that_moved_is_named():
    course = {"steady": (0.5, 0.55), "slipped": (0.6, 0.3), "sank": (0.8, 0.3)}
    content = about_shares(
        [row(course[g][at], key0=g, period=f"2026-0{at + 1}") for g in course for at in range(2)]
    )
    assert content.headline == (
        "The share of “positive” for “sank” fell from 80% to 30% between January and February 2026"
    )
    assert content.findings[0].startswith("The share of “positive” for “slipped” fell from 60% to")
    assert content.findings[1] == "Of 3 groups, 2 changed clearly."
    assert (
        "An estimated 38.3% of 300 documents for February 2026 are “positive”." in content.findings
    )
    assert content.findings[3].endswith("the share of “positive” is 50.8%, of 600 documents.")
    assert [cells[0] for cells in content.table["rows"]] == ["2026-01"] * 3 + ["2026-02"] * 3


def test_a_class_that_is_new_in_the_last_period_has_no_change():
    rows = [row(0.2, key0="a", period=period, **{"class": "old"}) for period in "12"]
    content = about_shares([*rows, row(0.7, key0="a", period="2", **{"class": "new"})])
    assert content.headline.endswith("for period 2 are “new”")
    assert not any("changed" in each or "between" in each for each in content.findings)


def days_of(mixes, sizes=None, alerts=(), **other):
    return [
        row(share, (sizes or {}).get(day, 300), 0.02, key1=day, **{"class": name}, **other)
        | {"alert": "lasting" if (day, name) in alerts else None}
        for day, mix in mixes.items()
        for name, share in zip("abc", mix, strict=True)
    ]


def test_the_classes_that_changed_lead_though_the_largest_did_not():
    days = [f"2026-01-{at:02}" for at in range(1, 21)]
    mixes = {day: (0.6, 0.3, 0.1) if day < days[10] else (0.6, 0.09, 0.31) for day in days}
    alerts = {(days[10], "b"), (days[10], "c")}
    content = about_shares(days_of(mixes, alerts=alerts, method="trend", estimand="rate"))
    for part in (
        "“b” fell from 30.0% to 9.0%",
        "“c” rose from 10.0% to 31.0%",
        "10 and 11 January",
    ):
        assert part in content.headline
    assert content.findings[:2] == [
        "The trend raised 2 alerts: 2 lasting.",
        "No clear change in the share of “a” over 20 periods.",
    ]
    assert [axes.get_title("left") for axes in content.charts[0].figure().axes] == ["a", "c", "b"]


def test_a_tiny_day_is_passed_over_and_its_alert_says_so():
    mixes = {f"2026-01-{at:02}": (0.3, 0.35, 0.35) for at in range(10, 0, -1)}
    mixes |= {"2026-06-01": (0.5, 0.25, 0.25), "2026-01-11": (0.02, 0.49, 0.49)}
    content = about_shares(days_of(mixes, {"2026-01-11": 20}, {("2026-01-11", "a")}))
    assert content.headline == (
        "The share of “a” rose from 30.0% to 50.0% between 10 January and 1 June 2026"
    )
    assert "and 11 January 2026 on only 20 documents (alert: lasting), but" in content.findings[1]
    assert [cells[0] for cells in content.table["rows"]][::3] == sorted(mixes)


def test_the_time_of_a_trend_may_be_a_plain_number():
    rows = [row(x, 900, key0="a", key1=at, method="trend") for at, x in (("9", 0.2), ("10", 0.6))]
    assert about_shares(rows).headline.endswith("rose from 20% to 60% between day 9 and day 10")
    assert [cells[1] for cells in about_shares(rows[::-1]).table["rows"]] == ["9", "10"]


def test_a_slow_drift_is_found_though_no_step_is_clear():
    content = content_of({"drifting": np.linspace(0.3, 0.5, 25)})
    assert "rose from 30.0% to 50.0% between 1 and 25 March" in content.headline


def step_of_small_days(**other):
    """No two days differ by more than chance."""
    days = [(f"2026-03-{at + 1:02}", 0.2 if at < 16 else 0.32) for at in range(24)]
    return about_shares([summable(x, 100, 0.04, period=day, **other) for day, x in days])


def test_a_lasting_step_shows_in_stretches_of_small_days():
    assert step_of_small_days().headline == (
        "The share of “positive” rose from 20.0% to 32.0% when 17 to 24 March 2026 is compared "
        "with 9 to 16 March 2026"
    )


def test_an_error_that_may_last_does_not_average_out_over_a_stretch():
    content = step_of_small_days(variance_group_differences=0.04**2)
    assert "No clear change in the share of “positive” over 24 periods." in content.findings


@pytest.mark.parametrize(("shared", "is_clear"), [(0.0, False), (0.0999, True)])
def test_an_error_that_both_times_share_cancels(shared, is_clear):
    rows = [summable(x, 5000, 0.1, period=str(x)) | {"shared_error": [shared]} for x in (0.4, 0.5)]
    assert ("rose" in about_shares(rows).headline) == is_clear


def test_few_tables_of_pure_noise_tell_a_change():
    random, told = np.random.default_rng(0), 0
    for _ in range(30):
        counts = random.binomial(200, 0.3, (3, 15))
        rows = [
            summable(count / 200, 200, 1e-4, key0=f"g{group}", period=str(at + 1))
            for (group, at), count in np.ndenumerate(counts)
        ]
        told += len(changes_of(default_selection(shares(rows))).clear) > 0
    assert told <= 3


@pytest.mark.parametrize(("sampling_sd", "is_clear"), [(5.0, True), (60.0, False), (np.nan, False)])
def test_a_mean_is_tested_by_its_own_sampling_error(sampling_sd, is_clear):
    rows = [
        mean(x, sd=5, sampling_sd=sampling_sd, period=at) for at, x in (("1", -900), ("2", -1000))
    ]
    told = "The mean fell from -900 to -1,000 between period 1 and period 2"
    assert (about_shares(rows).headline == told) == is_clear


def test_a_move_of_all_means_shows_in_their_total():
    rows = [mean(50 + 2 * at, key0=f"g{g}", period=str(at + 1)) for g in range(30) for at in (0, 1)]
    assert about_shares(rows).headline.startswith("The overall mean rose from 50.00 to 52.00")


def test_a_classifier_that_got_worse_is_named_though_it_is_not_the_best():
    rates = {("a", "1"): 0.1, ("a", "2"): 0.1, ("b", "1"): 0.15, ("b", "2"): 0.4}
    rows = [row(x, 900, 0.02, classifier=name, period=at) for (name, at), x in rates.items()]
    told = "The error rate of “b” rose from 15.0% to 40.0% between period 1 and period 2."
    assert told in about_errors(rows).findings


def test_a_passing_alert_is_told_against_the_time_before_it_began():
    def extra(_, at):
        return {
            "method": "trend",
            "estimand": "rate",
            "alert": "undecided" if at in (2, 3) else None,
        }

    content = content_of({"a": [0.1, 0.1, 0.46, 0.44, 0.1]}, extra=extra)
    told = " ".join([content.headline, *content.findings])
    assert "rose from 10.0% to 44.0% between 2 and 4 March" in told
    assert "from 46.0% to 44.0%" not in told
