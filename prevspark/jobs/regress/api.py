"""`regress`: coefficients that hold however biased the judge is."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from scipy.special import logit

from prevspark import defaults
from prevspark.arguments import (
    call_with,
    require_choice,
    require_choices,
    require_fraction,
    several,
)
from prevspark.arrays import Floats
from prevspark.audit.join import ROW
from prevspark.audit.joined import JoinedAudit, Reads
from prevspark.audit.keys import cell_hash
from prevspark.audit.reading import read_audit
from prevspark.audit.sheet import AuditSource
from prevspark.classifiers.judges import Judge
from prevspark.classifiers.scorer import all_scores
from prevspark.engine.failures import plain_errors
from prevspark.engine.frames import column, distinct_rows, from_pandas
from prevspark.engine.workers import collect_batches
from prevspark.exceptions import PrevsparkError, argument, inform, warn
from prevspark.io.memory import Frame, as_frame, optional_frame
from prevspark.io.metadata import is_counts, with_metadata
from prevspark.jobs.regress.columns import COLUMNS, KIND
from prevspark.jobs.regress.plan import AllRows, Features, collected, pilot_of
from prevspark.labels import abstain_keys, joined_labels, label_key, means_no_answer
from prevspark.readings.columns import (
    ColumnNames,
    as_list,
    is_filled,
    number_or_text,
    numbered,
    resolve,
    select_as,
    text_of,
    with_fields,
)
from prevspark.readings.score_columns import answers_in
from prevspark.readings.scores import ScoreClasses
from prevspark.scoring.documents import Grouping, answers_column, scoring_of
from prevspark.scoring.models import ModelArguments, bind_model
from prevspark.stats.prevalence.scores import is_unscored, probabilities_from_scores
from prevspark.stats.regression.design import Regression, SeparationError
from prevspark.stats.regression.formula import Formula, Terms
from prevspark.stats.regression.predictor import Predictor

_NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?")
_LABELS_TO_SEE = 1000


@plain_errors()
def regress(
    documents: Frame,
    model: Any = None,
    *,
    formula: str,
    label: str,
    score: ColumnNames = None,
    text: ColumnNames = None,
    family: str = defaults.FAMILIES[0],
    method: str | Sequence[str] = defaults.REGRESSION_METHODS[0],
    level: float | Sequence[float] = defaults.LEVEL,
    positive: object = None,
    weight: str | None = None,
    audit: Frame | None = None,
    inclusion: str | None = None,
    item: str | None = None,
    cluster: str | None = None,
    predicted: str | None = None,
    score_scale: str | None = None,
    score_classes: ScoreClasses = None,
    abstain: object = None,
    embedding: str | None = None,
    classes: object = None,
) -> DataFrame:
    """The regression that true labels for all rows would give: a row per method, level and term.

    Args:
        documents: All rows, labelled or not.
        model: A `Model` or its path, in place of `score`.
        formula: Such as ``human ~ a + C(b)``. The column `label` may stand on either side.
        label: The column of audit labels, which are classes or numbers.
        score: The columns of one or several judges, which may hold any numbers or words.
        family: ``linear``, or ``logit`` for an outcome from 0 to 1.
        method: ``design``, which uses the judges, or ``labels``, which does not, or both.
        positive: The class that counts as 1. All others count as 0.
        cluster: The column of what rows share. Errors may be correlated within a cluster, and the
            audit may be of whole ones.
        text, level, weight, audit, inclusion, item, predicted, score_scale, score_classes,
            abstain, embedding, classes: As in `estimate`.

    Example:
        >>> labelled = labelled.selectExpr("*", "length(text) AS size")
        >>> fitted = prevspark.regress(labelled, formula="label ~ log(size)", label="label")
        >>> [row["term"] for row in fitted.collect()]
        ['Intercept', 'log(size)']
    """
    documents = as_frame(documents)
    audit = optional_frame(audit, documents)
    arguments, source = call_with(ModelArguments, locals()), call_with(AuditSource.of, locals())
    parsed = Formula.of(formula, label)
    is_logit = require_choice("family", family, defaults.FAMILIES) == "logit"
    methods = require_choices("method", method, defaults.REGRESSION_METHODS)
    levels = [require_fraction("level", each) for each in several(level)]
    if source is None:
        raise PrevsparkError(f"Name the audit's column of labels with {argument('label')}.")
    if is_counts(documents):
        raise PrevsparkError("Stored counts hold no covariates. Give the rows themselves.")
    aliases, grouping = parsed.aliases, Grouping({}, weight)
    labels = _labels(documents, source, arguments, grouping, parsed)
    joined, frame = labels.joined, labels.joined.frame
    if labels.are_classes:
        joined.require_one_label_each()

    def selected(table: DataFrame, name: str, values: Column) -> tuple[DataFrame, Features]:
        """`name` and `values` are one more column."""
        added = {name: values}
        added |= {"cluster": _cluster(table, frame.cluster)} if frame.cluster else {}
        table = table.withColumns({f"prevspark_{own}": added[own] for own in added})
        names = aliases | labels.names | grouping.names | {own: f"prevspark_{own}" for own in added}
        document, features = labels.judged(rows := select_as(table, names))
        cells = (number_or_text(rows, alias).alias(alias) for alias in aliases)
        weights = grouping.weights(rows).alias("weight")
        return rows.select(*cells, *added, weights, document.alias("document")), features

    undrawn = F.lit(False) if frame.undrawn is None else F.coalesce(frame.undrawn, F.lit(False))
    everything = selected(joined.documents, "undrawn", undrawn)
    pilot, size = pilot_of(*everything)
    drawn = collected(*selected(joined.rows, "row", F.col(ROW))).drop_duplicates("row")
    drawn = drawn.set_index("row").loc[joined.table[ROW]].reset_index(drop=True)
    drawn = drawn.assign(label=labels.values, inclusion=frame.inclusion, **labels.unseen)
    drawn = drawn.astype({"inclusion": float})
    if pilot["count"].max() > 1:  # a sample may have missed a rare level
        pilot["count"] *= 1 - len(drawn) / size
        pilot = pd.concat([pilot, drawn.assign(count=1.0, undrawn=False)[pilot.columns]])
    terms = Terms.of(parsed, pilot, labels.categories)
    predictor = Predictor(terms, labels.support, labels.are_classes)
    pilot = pilot.reset_index(drop=True)
    if 0 < len(kept := predictor.usable(pilot).index) < len(pilot):
        # A level may occur only in rows that are left out, as the first year does with a lag.
        terms = Terms.of(parsed, pilot.loc[kept], labels.categories)
        predictor = replace(predictor, terms=terms)
    regression = Regression.of(
        predictor, predictor.usable(drawn), predictor.usable(pilot), is_logit
    )

    population, tables, failures = AllRows(*everything, predictor), [], []
    for name in methods:
        try:
            table = regression.table(name, levels, population)
        except SeparationError as error:
            failures.append(f"By `{name}`: {error}")
            blank = [(term, each, ["not_converged"]) for each in levels for term in terms.products]
            table = pd.DataFrame(blank, columns=["term", "level", "status"])
        tables.append(table.assign(method=name))
    if len(failures) == len(methods):
        raise PrevsparkError(failures[0])
    for failure in failures:
        warn(failure)
    if population.used is None:
        population.total(lambda rows: np.zeros(1))
    if left_out := size - (population.used or 0):
        warn(f"Left out {left_out:,} of {size:,} rows, which lack a value of a term or a weight.")
    codes = ["audit_unrepresentative"] * frame.suspect + ["rows_left_out"] * bool(left_out)
    table = pd.concat(tables)
    table["status"] = [",".join(dict.fromkeys(own + codes)) or "ok" for own in table["status"]]
    options = {"formula": formula, "family": family, "label": label, "positive": positive}
    options |= {"columns": list(labels.names.values()), "weight": weight, "cluster": frame.cluster}
    options |= {"rows": population.used, "audit_labels": len(regression.labelled)}
    results = from_pandas(documents.sparkSession, table, COLUMNS).coalesce(1)
    return with_metadata(results, KIND, [], {"options": options | arguments.recorded})


@dataclass(frozen=True)
class _Labels:
    joined: JoinedAudit
    values: Floats  # of the rows of its table, or NaN
    support: Floats  # as `Predictor` has it
    are_classes: bool
    categories: Sequence[str]  # the classes' names, unless they stand for numbers
    names: dict[str, str]  # the columns that the judges or the model read
    judged: Callable[[DataFrame], tuple[Column, Features]]  # from rows that have those
    unseen: dict[str, Floats]  # the audit's features from fits that had not seen its rows


def _labels(
    documents: DataFrame,
    source: AuditSource,
    arguments: ModelArguments,
    grouping: Grouping,
    formula: Formula,
) -> _Labels:
    """The audit, and what the judges say."""
    scores, covariates = as_list(arguments.score), list(formula.aliases.values())
    label = formula.label
    named = [*scores, *covariates, *[source.label] * (source.rows is None)]
    spelt = resolve(documents := with_fields(documents, named), named)
    # The audit is compared with the input in all columns but the scores. Copies of those show if
    # it was drawn by them, or never from the rows where a judge failed.
    for name in map(spelt.__getitem__, scores):
        documents = documents.withColumn(f"prevspark_{name}", column(name))
    is_plain = (
        arguments.only_scores and arguments.positive is None and label not in formula.categorical
    )
    if is_plain and _holds_numbers(
        documents if source.rows is None else source.rows, source, arguments
    ):
        reads = Reads(scores, covariates, [], grouping.weight)
        source = replace(source, are_numbers=True)
        joined = JoinedAudit.of(documents, source, reads, None, arguments.abstain)
        values, names = joined.table["label"].to_numpy(float), numbered("document", scores)
        support = np.array([np.nanmin(values), np.nanmax(values)])
        return _Labels(joined, values, support, False, (), names, _judges(joined, names), {})

    bound = None if arguments.only_scores else bind_model(documents, arguments)
    if bound and bound.parts.classes.are_tags:
        raise PrevsparkError(
            "A regression takes one tag. Write its probability with `score`, and give that as "
            f"{argument('score')}, with labels of 1 for that tag and else 0."
        )
    audited = read_audit(documents, source, arguments, grouping, bound, covariates)
    parts, names, written = audited.bound.parts, audited.bound.names, audited.joined.table["label"]
    categories, support = parts.classes.names, np.arange(len(parts.classes.names), dtype=float)
    if label not in formula.categorical and len(categories) == 2:
        parts.classes.require_known_positive(argument("formula"))
        inform(f"In the formula, {label!r} is 1 for {categories[1]!r} and else 0.")
        categories = ()
    elif label not in formula.categorical and all(map(_NUMBER.fullmatch, categories)):
        categories, support = (), np.array(categories, dtype=float)
    values = np.full(len(written), np.nan)
    values[written.notna()] = support[parts.classes.numbers(written.dropna().tolist())]

    def judged(rows: DataFrame) -> tuple[Column, Features]:
        scoring = scoring_of(rows, parts, names)
        scores_of = scoring.scores
        return scoring.document, lambda cells: _of_classes(all_scores(cells, scores_of))

    unseen = {f"unseen{at}": own for at, own in enumerate(_of_classes(audited.scores).T)}
    return _Labels(audited.joined, values, support, True, categories, names, judged, unseen)


def _holds_numbers(rows: DataFrame, source: AuditSource, arguments: ModelArguments) -> bool:
    """Mostly, and not only 0 and 1."""
    rows = select_as(rows, {"label": source.label}).where("label IS NOT NULL")
    cells = distinct_rows(rows.select(text_of(rows, "label")), _LABELS_TO_SEE)
    keys = {label_key(part) for [cell] in cells for part in joined_labels(cell or "")}
    keys = {
        key for key in keys - abstain_keys(arguments.abstain) if key and not means_no_answer(key)
    }
    numbers = set(filter(_NUMBER.fullmatch, keys))
    return 2 * len(numbers) > len(keys) and not numbers <= {"0", "1"}


def _judges(
    joined: JoinedAudit, names: dict[str, str]
) -> Callable[[DataFrame], tuple[Column, Features]]:
    """For labels that are numbers. The features are of the answers that the audit's rows have."""
    if not names:
        return lambda rows: (F.lit(0), lambda cells: np.zeros((len(cells), 1)))
    if (answers := answers_in(drawn := select_as(joined.rows, names), names)) is None:
        raise PrevsparkError(f"Give {argument('score')} the field with the judge's number or word.")
    document = partial(answers_column, names=names, numeric=answers.numeric)
    seen: Any = collect_batches(drawn.select(document(drawn).alias("document")))
    judges = list(map(Judge.of, seen["document"].combine_chunks().flatten()))

    def features(cells: pa.StructArray) -> Floats:
        each = map(Judge.features, judges, cells.flatten())
        return np.column_stack([values for own in each for values in own.values()])

    return lambda rows: (document(rows), features)


def _of_classes(scores: Floats) -> Floats:
    p = probabilities_from_scores(scores)[:, -scores.shape[1] :]
    return np.column_stack([p, logit(p.clip(1e-4, 1 - 1e-4)), is_unscored(scores)])


def _cluster(rows: DataFrame, name: str) -> Column:
    """A row with none is a cluster by itself."""
    [name] = resolve(rows, [name]).values()
    alone = F.monotonically_increasing_id()
    return F.when(is_filled(column(name)), cell_hash(rows, name)).otherwise(alone)
