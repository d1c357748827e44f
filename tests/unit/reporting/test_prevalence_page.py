import re
from dataclasses import replace

import numpy as np
import pytest

from prevspark.reporting.prevalence_page import prevalence_content
from prevspark.stats.prevalence.methods import STATUS_CODES
from tests.unit.reporting import tables
from tests.unit.reporting.reading import svg_texts
from tests.unit.reporting.tables import NO_INTERVAL, about_shares, mean, row, summable


def test_the_overall_share_is_weighted_by_size_and_ignores_blank_groups():
    content = about_shares(
        [
            row(0.8, n=300, key0="a"),
            row(0.4, n=100, key0="b"),
            row(0.7, n=600, key0="c"),
            row(np.nan, n=0, key0="d", status="no_documents,rows_left_out"),
        ]
    )
    assert content.headline == "An estimated 70.0% of 1,000 documents are “positive”"
    assert content.findings == [
        "The share of “positive” is most surely high for “a”, at 80% (75% to 85%), and low "
        "for “b”, at 40% (35% to 45%).",
        "Of 3 groups, 1 is clearly above the overall share and 1 clearly below it. "
        "The other one cannot be told apart from it.",
        "1 of the table's 4 rows carries a caution, explained under Status below.",
    ]
    explained = {status.code: (status.rows, status.meaning) for status in content.statuses}
    assert explained["rows_left_out"] == (1, STATUS_CODES["rows_left_out"])
    assert list(explained) == ["ok", "no_documents", "rows_left_out"]


def test_a_few_documents_are_not_clearly_apart_however_well_they_are_known():
    content = about_shares([row(0.2, 900, 0.01, key0="a"), row(0.0, 3, 0.001, key0="b")])
    assert content.findings[-1] == "No group is clearly different from the overall share."


def test_of_two_classes_only_the_second_is_drawn():
    content = about_shares([row(0.9, **{"class": "ham"}), row(0.1, **{"class": "spam"})])
    assert content.headline.endswith("10% (5% to 15%) of 100 documents are “spam”")
    assert content.findings == []
    assert len(content.table["rows"]) == 2


def test_several_classes_have_a_chart_each():
    mix = {"bad": 0.2, "good": 0.5, "mixed": 0.3}
    content = about_shares([row(mix[k], key0=g, **{"class": k}) for k in mix for g in "ab"])
    assert content.findings[0] == "It is followed by “mixed” at 30.0% and “bad” at 20.0%."
    assert content.findings[-1].startswith("No group is clearly different")
    assert [chart.title for chart in content.charts] == [
        "Share of each class",
        *(f"Share of “{name}” by hotel" for name in ("good", "mixed", "bad")),
    ]


def test_no_interval_means_no_claim_of_a_difference():
    rows = [row(share, key0=str(share), method="cc", **NO_INTERVAL) for share in (0.1, 0.9)]
    content = about_shares(rows)
    assert content.findings[-1] == "The method cc gives no intervals, so gaps may be chance."
    headings = [column["heading"] for column in content.table["columns"]]
    assert headings == ["hotel", "Estimate", "Documents", "Status"]


def test_periods_are_not_mixed_even_if_no_group_is_in_two():
    content = about_shares([row(0.2, key0="a", period="1"), row(0.6, key0="b", period="2")])
    assert content.headline == (
        "An estimated 60% (55% to 65%) of 100 documents for period 2 are “positive”"
    )


def test_of_many_groups_a_tiny_one_is_not_called_the_highest():
    rows = [row(0.3 + at / 100, key0=f"g{at}") for at in range(50)] + [row(0.95, n=1, key0="tiny")]
    content = about_shares([each | {"sd": 0.03} for each in rows])
    assert content.findings[0].startswith("The share of “positive” is most surely high for “g49”")
    assert "that the first is in the top 10" in content.findings[0]
    headings = [column["heading"] for column in content.table["columns"]]
    chances = {cells[0]: cells[headings.index("In top 10")] for cells in content.table["rows"]}
    assert float(chances["tiny"].strip("<>%")) < 40 < 70 < float(chances["g49"].strip("<>%"))


def test_a_weighted_share_is_not_passed_off_as_one_of_documents():
    rows = [row(0.9, 10, key0="a", total_weight=3000), row(0.1, 1000, key0="b", total_weight=1000)]
    view = tables.shares(rows, {"options": {"weight": "views"}})
    assert prevalence_content(view).headline == (
        "An estimated 70.0% of 1,010 documents are “positive”, counting each by its “views”"
    )


def test_a_column_of_dates_is_the_time_but_one_of_numbers_is_not():
    def charts(values):
        content = about_shares([row(0.5, key0=g, key1=value) for g in "ab" for value in values])
        return [chart.title for chart in content.charts]

    assert charts(["2026-01", "2026-02", "(missing)"]) == [
        "Share of “positive” by day",
        "Share of “positive” by hotel for February 2026",
    ]
    assert charts(["2025", "2026"]) == ["Share of “positive” by hotel and day"]


def test_the_first_of_two_classes_is_told_if_the_latest_time_lacks_the_second():
    rows = [row(0.5, period=at, **{"class": name}) for at, name in ("10", "11", "20")]
    assert about_shares(rows).headline.endswith("for period 2 are “0”")


def test_two_tags_are_both_told_even_if_their_totals_add_up():
    mix = {("a", "rude"): 0.7, ("a", "spam"): 0.6, ("b", "rude"): 0.5, ("b", "spam"): 0.2}
    content = about_shares([row(x, key0=g, **{"class": tag}) for (g, tag), x in mix.items()])
    assert content.headline.endswith("are “rude”")
    assert content.findings[0] == "It is followed by “spam” at 40.0%."
    assert content.findings[-1].startswith("The share of “spam” is most surely high for “a”")


def test_a_figure_on_few_documents_says_so():
    content = about_shares([row(0.9, 6, key0="a"), row(0.2, 30, key0="b")])
    assert "of only 36 documents" in content.headline
    assert "at 90% (85% to 95%) on only 6 documents" in content.findings[0]
    assert "90%  (6 docs)" in svg_texts(content.charts[0])


def test_nothing_about_a_mean_is_a_share_or_in_percent():
    costs = {"a": -1200.0, "b": 35.0, "c": 4000.0}
    rows = [
        mean(x + 500 * at, sd=9, key0=g, period=str(at)) for g, x in costs.items() for at in (1, 2)
    ]
    content = about_shares(rows)
    assert (
        "The estimated mean of 300 documents for period 2 is 1,945 (1,936 to 1,954)."
        in content.findings
    )
    assert "high for “c”, at 5,000 (4,985 to 5,015), and low for “a”, at -200" in str(
        content.findings
    )
    texts = [content.subject, content.headline, *content.findings, *content.terms.values()]
    for chart in content.charts:
        texts += [chart.title, chart.note, *svg_texts(chart)]
    assert not re.findall(r"share|Class|\d%", str([texts, content.table]).replace("90%", ""))
    low, high = content.charts[1].figure().axes[0].get_xlim()
    assert low < -215 < 5015 < high


def decided(share, decision, needed=np.nan, **other):
    return summable(share, 900, 0.002, limit=0.03, decision=decision, labels_needed=needed, **other)


def test_the_decisions_lead_and_the_limit_is_drawn():
    states = {"a": (0.01, "below"), "b": (0.09, "above"), "c": (0.025, "undecided", 432)}
    rows = [decided(*own, key0=g, **{"class": "1"}) for g, own in states.items()]
    rows += [decided(1 - own[0], "above", key0=g, **{"class": "0"}) for g, own in states.items()]
    content = about_shares(rows)
    assert content.headline == (
        "Against the limit of 3% on the share of “1”, 1 group is above, 1 group is undecided and "
        "1 group is below"
    )
    assert content.findings[0] == "Above: “b”, at 9.00% (8.67% to 9.33%)."
    assert content.findings[1].endswith("A decision would take about 430 more labels.")
    assert content.findings[2].startswith("A decision uses a stricter interval")
    assert content.charts[0].figure().axes[0].lines[0].get_xdata()[0] == 0.03
    assert {"Limit: 3%", "9.00%  above"} <= set(svg_texts(content.charts[0]))


@pytest.mark.parametrize(
    ("decision", "lead"),
    [
        ("below", "The share of “positive” for period 2 is below"),
        ("above", "The share of “positive” for period 2 is above"),
        ("undecided", "It is undecided whether the share of “positive” for period 2 is below"),
    ],
)
def test_one_decision_leads_a_change_and_an_earlier_breach_is_named(decision, lead):
    content = about_shares([decided(0.2, "above", period="1"), decided(0.02, decision, period="2")])
    assert content.headline == f"{lead} the limit of 3%"
    assert "A share was above its limit at earlier times: period 1." in content.findings
    assert "Limit: 3%" in svg_texts(content.charts[0])


def test_the_decision_of_a_stored_total_is_told():
    view = tables.shares([decided(0.029, "undecided", key0=name) for name in "ab"])
    total = tables.shares([decided(0.028, "below", key0="(missing)")]).collected
    findings = prevalence_content(replace(view, rolled_up=total)).findings
    assert findings[1] == "For all groups together, the share of “positive” is below the limit."
    assert findings[2].startswith("An estimated 2.80% (2.47% to 3.13%) of 1,800 documents")


def test_a_limit_is_about_both_of_two_classes_if_neither_is_plainly_the_one():
    rows = [decided(0.99, "above", **{"class": "abuse"}), decided(0.01, "below", **{"class": "ok"})]
    assert about_shares(rows).findings[0].startswith("Above: “abuse”")
