"""Cells of tags as tools export them, and scores for each tag."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit

from prevspark import PrevsparkError
from prevspark.classifiers.tags import GivenTagScores
from prevspark.labels import refuse_tags
from prevspark.readings.scores import ScoreReading
from prevspark.readings.tag_scores import for_columns
from prevspark.readings.tags import read_tags
from prevspark.stats.prevalence.scores import is_unscored

pytestmark = pytest.mark.filterwarnings("ignore::prevspark.PrevsparkWarning")


def read(*cells, abstain=None, known=()):
    return list(read_tags(dict.fromkeys(cells, 10), "tags", abstain, known).values())


@pytest.mark.parametrize(
    "cell",
    [
        *('["late", "billing"]', "['billing', 'late']", "['billing' 'late']", "[billing, late]"),
        *('{"choices": ["billing", "late"]}', '{"billing": true, "late": 1, "rude": false}'),
        *("billing,late", "billing; LATE;", "billing|late|late", "billing#late", "#billing #late"),
        *("{billing,late}", "billing\nlate", "billing，late", "<billing><late>"),
        *("('billing', 'late')", 'c("billing", "late")'),
    ],
)
def test_every_export_gives_the_same_tags(cell):
    assert read(cell, "billing", "late", known=["late"])[0] == ("billing", "late")


def test_an_empty_list_is_an_answer_and_a_mark_is_none():
    assert read("[]", "{}", "late", "Unsure", abstain="unsure") == [(), (), ("late",), None]


def test_odd_tags_in_lists_are_taken_as_they_are():
    counts = {'["mysql", "null"]': 90, '["mysqli"]': 2, "['Arts, culture' 'null']": 1, "()": 1}
    assert [*read_tags(counts, "tags", None).values()][1:] == [
        ("mysqli",),
        ("Arts, culture", "null"),
        (),
    ]


def test_a_separator_inside_a_tag_is_kept():
    assert read("C#|Law, crime", "Law, crime") == [("C#", "Law, crime"), ("Law, crime",)]
    assert read("a|b", "a, c") == [("a", "b"), ("a", "c")]
    assert read("3,17", "3,0") == [("17", "3"), ("0", "3")]
    assert set(read_tags({"1,0": 1, "1": 1}, "tags", None, ["0", "1"])["1,0"]) == {"0", "1"}


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({"billing": 9, "late": 9, "billing late": 4}, "could be one tag or several"),
        ({"billing|late": 90, "biling": 2}, "another spelling of 'billing'"),
        ({"billing|late": 90, "n/a": 20}, "may mean no answer"),
        ({"[0, 1, 1]": 9, "[1, 0, 0]": 9}, "by their places"),
        ({"0,1,1": 9, "1,0,0": 9}, "by their places"),
        ({"python pandas": 9, "python numpy": 9}, "could be one tag or several"),
        ({f"t{n}|x": 1 for n in range(200)}, "201 tags and the limit is 200"),
    ],
)
def test_what_could_be_misread_is_refused(counts, message):
    with pytest.raises(PrevsparkError, match=message):
        read_tags(counts, "tags", None)


def test_joined_tags_are_told_from_the_paths_of_classes():
    refuse_tags(dict.fromkeys(["sport|tennis", "sport|golf", "law, crime", "C#", "C"], 1))
    for labels in (["late", "late#rude"], ["a, b", "b, c"]):
        with pytest.raises(PrevsparkError, match="multi-label"):
            refuse_tags(dict.fromkeys(labels, 1))


def test_columns_are_matched_to_tags_by_their_names():
    def tags_of(columns, tags):
        return for_columns(ScoreReading(), columns, tags).classes

    assert tags_of(["P(Late fee)", "P(late)"], ["late", "late fee"]) == ("late fee", "late")
    assert tags_of(["late_prob", "rude_prob"], ["late"]) == ("late", "rude")
    with pytest.raises(PrevsparkError, match="Give each column's tag"):
        tags_of(["p_late", "p_bill"], ["late", "billing"])


def test_scores_are_read_for_each_tag_apart():
    scorer = GivenTagScores(("a", "b"), ScoreReading("percent", ("b", "a")))
    scores = scorer.scores(pa.array([[90.0, 80.0], [None, 30.0], [-1.0, None]]))
    assert expit(scores[0]) == pytest.approx([0.8, 0.9])
    assert is_unscored(scores[1, :, None]).tolist() == [False, True]
    assert np.isnan(scores[2]).all()
    texts = pa.array(['[{"label": "B", "score": 0.7}]', "a; other", "[]"])
    named = expit(GivenTagScores(("a", "b")).scores(texts))
    assert named == pytest.approx(np.array([[0, 0.7], [1, 0], [0, 0]]), abs=1e-9)
