"""`fit`: labelled documents in, a model out."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from prevspark.api.checks import require_choice, require_frame
from prevspark.api.models import (
    pipeline_columns,
    prior_of,
    require_no_reading,
    warn_if_scores_are_off,
)
from prevspark.classifiers import fitting
from prevspark.classifiers.model import Model
from prevspark.classifiers.parts import Parts
from prevspark.classifiers.pipeline import require_classifier
from prevspark.classifiers.recipes import RECIPES
from prevspark.classifiers.repeats import one_row_for_each, text_digests
from prevspark.classifiers.scorer import GivenScores
from prevspark.exceptions import PrevsparkError, argument, warn
from prevspark.labels import Classes, tell_the_rest
from prevspark.prevalence.scores import DRAWN
from prevspark.readings.scores import ScoreClasses, ScoreReading
from prevspark.spark.columns import ColumnNames, as_list, as_number, numbered, select_as
from prevspark.spark.failures import plain_errors
from prevspark.spark.keys import key_text
from prevspark.spark.prevalence.labelled_rows import (
    collect_labelled,
    group_numbers,
    has_label,
    inclusion_column,
    label_counts,
    require_probabilities,
)
from prevspark.spark.prevalence.scoring import has_document, require_text
from prevspark.spark.readings.confidences import refuse_unless_described
from prevspark.spark.readings.labels import with_plain_labels
from prevspark.spark.readings.scores import Scores


@plain_errors()
def fit(
    labelled: DataFrame,
    *,
    label: str,
    text: ColumnNames = None,
    score: ColumnNames = None,
    positive: object = None,
    group: ColumnNames = None,
    classifier: Any = "default",
    train_prior: float | None = None,
    held_out: bool = False,
    seed: int = 0,
    drawn: str | None = None,
    inclusion: str | None = None,
    predicted: str | None = None,
    score_scale: str | None = None,
    score_classes: ScoreClasses = None,
    abstain: object = None,
) -> Model:
    """Learn a classifier, or the quality of your own, from labelled rows.

    Args:
        labelled: The labelled rows, which come to the driver. Rows with no label, or no usable
            text or score, are left out with a warning. Equal texts count once.
        label: The column of classes. A cell may hold a list of them.
        text: The column of text. A pipeline may take several.
        score: In place of `text`, what your own classifier gave for rows that it was not trained
            on: a probability or a verdict, a column for each class, a list or ML vector, or
            records of a label and its score.
        positive: Make the task this class against the rest.
        group: The rows' group columns, from which `hierarchical` learns how groups differ.
        classifier: ``default``, ``lr-l1``, ``mnb`` or ``loglin``; or a scikit-learn pipeline with
            `predict_proba`. A fitted pipeline is used as it is, and copies of it are
            cross-validated on `labelled`, which is taken to be its training set.
        train_prior: The positive share under which your own classifier was trained, if that is
            not its share in `labelled`.
        held_out: The fitted pipeline has not seen `labelled`, so it needs no cross-validation.
        seed: Seeds the folds.
        drawn: How the rows were chosen: at ``random``; ``by-label``, as for a balanced set; or
            ``by-score``, as from a review queue. Left out, it is judged from the scores.
        inclusion: The column with each row's probability of being chosen. By default it is
            `inclusion_probability`, where there is one. With it, `drawn` is not needed.
        predicted: The column of predicted labels, if `score` is the confidence in them.
        score_scale: ``probability``, ``logit``, ``log`` or ``percent``.
        score_classes: The class of each of the scores in their order, or a dict from the
            classifier's own names to the classes.
        abstain: One or several labels or verdicts that mean no answer.

    Example:
        >>> model = prevspark.fit(labelled, text="text", label="label", classifier="mnb")
        >>> list(model.train_prior)
        ['negative', 'positive']
    """
    require_frame(labelled)
    if (text is None) == (score is None):
        raise PrevsparkError(f"Give one of {argument('text')} and {argument('score')}.")
    stated = ScoreReading.stated(score_scale, score_classes, predicted, abstain)
    if score is None:
        require_no_reading(stated)
    columns, takes_frame = as_list(text if score is None else score), False
    other = stated.label_columns
    built_in = score is None and isinstance(classifier, str)
    if built_in:
        require_choice("classifier", classifier, RECIPES)
        if len(columns) != 1 or train_prior is not None or held_out:
            raise PrevsparkError(
                f"A built-in classifier takes one {argument('text')} column, and no "
                f"{argument('train_prior')} or `held_out`."
            )
    elif score is None:
        require_classifier(classifier)
        other, takes_frame = pipeline_columns(classifier, labelled, text, unwanted=label)
    elif classifier != "default":
        raise PrevsparkError(
            f"With {argument('score')} there is no classifier to train: leave out "
            f"{argument('classifier')}."
        )

    names, keys = numbered("document", columns + other), numbered("key", as_list(group))
    if drawn is not None:
        require_choice("drawn", drawn, DRAWN)
    inclusion = inclusion_column(labelled, inclusion)
    rows = select_as(
        labelled, {"label": label} | names | keys | ({"inclusion": inclusion} if inclusion else {})
    )
    rows = with_plain_labels(rows, label, positive, abstain)
    size = F.lit(0) if score else F.octet_length(F.col("document0").cast("string"))
    counts = label_counts(rows, size, label)
    classes = Classes.found_in(counts, positive)
    if classes.positive_only:
        tell_the_rest(counts, classes.names[1])

    values = {own: F.col(own) for own in names}
    if score is not None:
        refuse_unless_described(labelled, columns, stated, [label, *keys.values()])
        read = Scores.of(rows.where(has_label()), names, classes, stated, labels=counts)
        read.tell()
        (stated, columns), values = read.to_keep, {"document0": read.probabilities}
        usable, wanted = values["document0"].isNotNull(), read.wanted
    else:
        if built_in:
            require_text(rows, "document0", columns[0])
        usable, wanted = has_document(rows, list(names)[: len(columns)]), "text"
    values["key"] = key_text(list(keys))
    if inclusion:
        values["inclusion"] = as_number(rows, "inclusion", inclusion)
    found = collect_labelled(rows, usable, values, wanted, counts.total())
    if inclusion:
        require_probabilities(found["inclusion"].to_numpy(float))
    if score is None:
        found = _each_text_once(found, list(names), classes, seed)
    given_labels = found["label"].tolist()
    labels = classes.numbers(given_labels)
    fitting.check_class_sizes(classes, labels)

    prior = None if train_prior is None else prior_of(train_prior, classes)
    numbers, group_keys = group_numbers(found["key"])
    if built_in:
        documents = found["document0"].tolist()
        parts = fitting.fit_built_in(
            classifier, documents, labels, classes, columns[0], seed, numbers if keys else None
        )
    elif score is not None:
        given = GivenScores(len(classes.names), stated)
        scores = given.scores(pa.array(found["document0"].tolist()))
        known = fitting.labelled_scores(scores, labels, prior)
        parts = Parts("scores", classes, tuple(columns), known, given)
    else:
        scorer, scores = fitting.fit_pipeline(
            classifier,
            found[list(names)].rename(columns=names),
            given_labels,
            classes,
            takes_frame=takes_frame,
            held_out=held_out,
            seed=seed,
            dumps=cloudpickle.dumps,
        )
        known = fitting.labelled_scores(scores, labels, prior)
        parts = Parts(
            "pipeline", classes, tuple(columns), known, scorer, other_columns=tuple(other)
        )

    if keys:
        known = replace(parts.labelled, groups=numbers, trained_on_groups=score is None)
        parts = replace(
            parts, labelled=known, group_columns=tuple(keys.values()), group_keys=group_keys
        )
    chances = found["inclusion"].to_numpy(float) if inclusion else None
    parts = replace(parts, labelled=replace(parts.labelled, drawn=drawn, inclusion=chances))
    if score is None and len(names) == 1 and not held_out:
        parts = replace(parts, text_digests=found["digest"].to_numpy(np.uint64))
    fitting.warn_if_uninformative(parts)
    if not built_in and train_prior is None and not (drawn or inclusion):
        warn_if_scores_are_off(parts)
    return Model(parts)


def _each_text_once(
    found: pd.DataFrame, columns: list[str], classes: Classes, seed: int
) -> pd.DataFrame:
    """Copies of a text in different folds would make the classifier look better than it is."""
    texts = found[columns].astype(str).agg("\0".join, axis=1) if columns[1:] else found[columns[0]]
    found = found.assign(digest=text_digests(map(str, texts)))
    labels = classes.numbers(found["label"].tolist())
    kept = one_row_for_each(found["digest"].to_numpy(), labels, seed)
    if len(kept) < len(found):
        disputed = int((pd.Series(labels).groupby(found["digest"]).nunique() > 1).sum())
        warn(
            f"{len(found):,} labelled rows hold {len(kept):,} distinct texts, and each text "
            "counts once."
            + f" {disputed:,} of them have differing labels, and take their commonest."
            * bool(disputed)
        )
    if "inclusion" in found:  # the one row stands for all that its copies stood for
        found["inclusion"] = 1 / (1 / found["inclusion"]).groupby(found["digest"]).transform("sum")
    return found.iloc[kept].reset_index(drop=True)
