"""An audit with the scores of its rows, and the model that goes with it."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import AtomicType, StringType

from prevspark.arrays import Bools, Floats, Ints
from prevspark.audit.answers import Answer, refuse_codes
from prevspark.audit.batches import scored_batches, scores_in
from prevspark.audit.join import ROW
from prevspark.audit.joined import JoinedAudit, Reads
from prevspark.audit.labellers import MOST_SHOWN, with_corrected_labels
from prevspark.audit.outcomes import (
    class_values,
    judges_parts,
    raters_parts,
    require_same_classes,
    with_cluster_scores,
)
from prevspark.audit.sheet import AuditSource
from prevspark.audit.tags import labelled_tags, marks_by_tag, require_untagged_rows
from prevspark.classifiers.judges import RatingJudges, StackedJudges, VoteShares
from prevspark.classifiers.parts import Parts
from prevspark.classifiers.scorer import NoClassifier, all_scores
from prevspark.classifiers.training import log_losses
from prevspark.engine.frames import comparable, key_text
from prevspark.engine.workers import collect_batches
from prevspark.exceptions import PrevsparkError, listing, warn
from prevspark.io.metadata import is_counts, stored_keys
from prevspark.labels import (
    as_numbers,
    listed,
    refuse_ratings,
    refuse_tags,
)
from prevspark.readings.columns import as_list, numbered, select_as
from prevspark.readings.stray_labels import (
    check_labels,
    check_labels_by_model,
    check_labels_by_scores,
)
from prevspark.readings.tags import NO_TAGS
from prevspark.scoring.documents import Grouping, scoring_of
from prevspark.scoring.models import BoundModel, ModelArguments, unfitted_tags
from prevspark.stats.prevalence.audit.sampling import weights_of_skipped
from prevspark.stats.prevalence.estimates import Audit
from prevspark.stats.prevalence.means.scale import Scale
from prevspark.stats.prevalence.scores import is_unscored

_ROWS_TO_COMPARE = 5000
_RARE, _RARE_KEY = 0.1, "rare_on_single_labels"


@dataclass(frozen=True)
class Audited:
    bound: BoundModel
    audit: Audit  # of the usable rows that have a label
    group_keys: list[str]  # by number, as `key_text` writes them
    joined: JoinedAudit
    scores: Floats  # of all rows of its table
    weights: Floats
    keys: list[str]
    has_unscored: bool  # rows without a score could be drawn, and so are a part of the share
    scale: Scale | None  # of labels that are numbers
    is_kept: Bools  # the rows of the table that `audit` has
    labellers: list[dict[str, Any]]  # the errors of each, where rows have several answers
    # Each tag's own. Of the fields above, only `bound` and `scores` are then about all tags.
    tags: dict[str, "Audited"] = field(default_factory=dict)

    @property
    def by_tag(self) -> dict[str, "Audited"]:
        return self.tags or {"": self}

    @property
    def on_labels(self) -> dict[str, Any]:
        """For the lineage: the labellers' errors, or else the rare classes at their mercy."""
        if self.tags:
            each = {tag: own.on_labels for tag, own in self.tags.items()}
            rare = {k: v for own in each.values() for k, v in own.get(_RARE_KEY, {}).items()}
            errors = [
                {"tag": t} | row for t, own in each.items() for row in own.get("labellers", ())
            ]
            worst = sorted(errors, key=lambda row: -row["error"])[:MOST_SHOWN]
            return {"labellers": worst} if worst else {_RARE_KEY: rare} if rare else {}
        audit, classes = self.audit, self.bound.parts.classes
        if audit.outcomes is not None:
            return {"labellers": self.labellers} if self.labellers else {}
        parts = audit.weights / (1 if audit.inclusion is None else audit.inclusion)
        shares = {
            classes.names[k]: np.average(audit.in_class(k), weights=parts) for k in classes.reported
        }
        rare = {name: round(float(share), 6) for name, share in shares.items() if 0 < share < _RARE}
        return {_RARE_KEY: rare} if rare else {}

    @property
    def fingerprint(self) -> str:
        fields = vars(replace(self.audit, clusters=None)).values()
        arrays = (value for value in fields if isinstance(value, np.ndarray))
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def read_audit(
    documents: DataFrame,
    source: AuditSource,
    arguments: ModelArguments,
    grouping: Grouping,
    bound: BoundModel | None,
    covariates: Sequence[str] = (),
    pairs: bool = False,
) -> Audited:
    """Without a model, the score columns are those of judges, and the audit makes one from them.

    With `pairs`, that model is made to suit differences between groups that share clusters.
    """
    columns = bound.columns if bound else as_list(arguments.score)
    if source.label in columns:
        raise PrevsparkError(
            f"{source.label!r} is both the labels and what the classifier gives. Choose one."
        )
    stated, positive, real_classes = arguments.reading, arguments.positive, arguments.real_classes
    known = (*bound.parts.classes.names, *bound.parts.rest_labels) if bound else ()
    names = numbered("document", [*columns, *stated.label_columns])
    if bound:
        names, classes = bound.names, bound.parts.classes
        positive = classes.names[1] if classes.positive_only else None
        source = replace(source, are_tags=classes.are_tags)
    if source.are_tags:
        known = (*known, *map(str, listed(arguments.classes)), *stated.classes)
    given, are_scores = list(names.values()), not bound or bound.parts.scorer.reads_scores
    others = [*given * (not are_scores), *covariates]
    reads = Reads(given * are_scores, others, grouping.groups, grouping.weight)
    joined = JoinedAudit.of(documents, source, reads, positive, arguments.abstain, known)
    counts, table = joined.label_counts, joined.table
    if source.are_numbers:
        refuse_codes(map(str, counts), source.label, listed(arguments.classes))
        parts = bound.parts if bound else raters_parts(select_as(joined.rows, names), names)
    elif source.are_tags:
        named = listed(arguments.classes) if bound or not columns else []
        tags, pairs = labelled_tags(counts, bound.parts if bound else None, named), False
        parts = (
            bound.parts
            if bound
            else unfitted_tags(select_as(joined.rows, names), names, stated, tags)
        )
    else:
        if not (bound or source.are_classes or positive is not None or len(columns) == len(counts)):
            refuse_tags(counts)
            refuse_ratings(counts)
        check_labels(counts, positive, [*real_classes, *known])
        if bound:
            require_same_classes(bound.parts.classes, counts)
        parts = (
            bound.parts
            if bound
            else judges_parts(joined.labelled_rows(names), counts, names, positive, stated)
        )
    if (
        pairs
        and not bound
        and columns
        and not stated.stored()
        and joined.is_paired(grouping.groups)
    ):
        joined, parts = with_cluster_scores(joined, names, parts)
    if not bound and parts.columns != tuple(columns):
        names = numbered("document", [*parts.columns, *stated.label_columns])
    rows = select_as(joined.rows, {"row": ROW} | names | grouping.names)

    collected = _collected(rows, documents, parts, names, grouping)
    at = collected["row"].to_pandas().drop_duplicates()
    collected = collected.take(at.index[pd.Index(at).get_indexer(table[ROW])].to_numpy())
    has_label, weights = table["label"].notna().to_numpy(), collected["weight"].fill_null(0)
    keys, answers = collected["key"].to_pandas(), table["answers"]
    read = _Read(joined, source, weights.to_numpy(), keys, is_counts(documents))
    labels, scale, outcomes = np.full(len(table), -1), None, None
    if source.are_numbers:
        numbers = table["label"].astype(float).to_numpy()
        parts, scores, out_of_fold, scale = _rated(
            parts, collected, numbers, keys, arguments.abstain
        )
        labels, outcomes = (
            has_label - 1,
            np.column_stack([1 - scale.scaled(numbers), scale.scaled(numbers)]),
        )
    else:
        if not source.are_tags:
            labels[has_label] = parts.classes.numbers(table["label"].dropna().tolist())
        parts, scores, out_of_fold = _scores(parts, collected, labels)
    is_checked = has_label & ~is_unscored(scores)
    if not is_checked.any():
        raise PrevsparkError("No labelled row of the audit has a usable text or score. Check them.")
    if parts.classes.positive_only and not scale:
        written, name = table["label"][is_checked].tolist(), parts.classes.names[1]
        check_labels_by_model(counts, name, parts.rest_labels, real_classes)
        check_labels_by_scores(written, out_of_fold[is_checked, 0], name, [*real_classes, *known])

    # A draw by scores that has no row without one may have left all of those out.
    is_by_scores = table["inclusion"].notna().all() and table["content"].isna().any()
    has_unscored = not is_counts(documents) and bool(is_unscored(scores).any() or not is_by_scores)
    bound = bound or BoundModel.of_parts(parts)
    if source.are_tags:
        if NO_TAGS not in counts and joined.frame.inclusion is None:
            warn(f"Every labelled row has a tag. Write {NO_TAGS}, not a blank, in a row with none.")
            if names and joined.is_joined and not joined.frame.cluster:
                some = _scores_of_some(joined.documents, parts, names)
                require_untagged_rows(scores[has_label], some, source.label)
        each = {}
        for at, (tag, marks, said) in enumerate(marks_by_tag(answers, parts.classes)):
            own = replace(bound, model=bound.model._by_tag[tag]), marks, said
            each[tag] = read.audited(*own, scores[:, [at]], out_of_fold[:, [at]], has_unscored)
        first = next(iter(each.values()))
        audited = replace(first, bound=bound, scores=out_of_fold, tags=each)
    else:
        own = bound, labels, answers.tolist()
        audited = read.audited(*own, scores, out_of_fold, has_unscored, scale, outcomes)
    if left_out := (has_label & ~audited.is_kept).sum():
        warn(f"Left out {left_out:,} labelled row(s) with no usable text, score or weight.")
    if grouping.keys and not joined.is_joined:
        input_keys = stored_keys(grouping.keys) if is_counts(documents) else grouping.keys
        group_weights(documents, Grouping(input_keys), audited.group_keys)
    return audited


@dataclass(frozen=True)
class _Read:
    """What is known of the rows of an audit's table, whatever their labels are about."""

    joined: JoinedAudit
    source: AuditSource
    weights: Floats
    keys: pd.Series
    is_of_counts: bool

    def audited(
        self,
        bound: BoundModel,
        labels: Ints,
        answers: Sequence[tuple[Answer, ...]],
        scores: Floats,
        out_of_fold: Floats,
        has_unscored: bool,
        scale: Scale | None = None,
        outcomes: Floats | None = None,
    ) -> Audited:
        """`labels` is -1 in the rows that have none."""
        joined, weights, keys, has_label = self.joined, self.weights, self.keys, labels >= 0
        usable = (weights > 0) & (has_unscored | ~is_unscored(scores))
        if not (kept := usable & has_label).any():
            raise PrevsparkError(
                "No labelled row of the audit has a score and a weight above 0. Check the columns."
            )
        groups, group_keys = pd.factorize(keys[kept], sort=True)
        inclusion, clusters, unanswered = joined.frame.inclusion, joined.clusters, None
        if (usable & ~has_label).any():
            expansion = weights * usable / (1 if inclusion is None else inclusion)
            factors = weights_of_skipped(expansion, has_label, out_of_fold, pd.factorize(keys)[0])
            unanswered = 1 - 1 / factors[kept]
            inclusion = None if inclusion is None else inclusion / factors
        audit = Audit(
            *(
                scores[kept],
                out_of_fold[kept],
                labels[kept],
                groups.astype(np.int64),
                weights[kept],
            ),
            inclusion=None if inclusion is None else inclusion[kept],
            clusters=None
            if clusters is None
            else np.unique(clusters[kept], return_inverse=True)[1],
            unanswered=unanswered,
            suspect=joined.frame.suspect,
            frame_size=joined.frame_size * self.is_of_counts,
            outcomes=None if outcomes is None else outcomes[kept],
            rounds=joined.rounds,
            is_finished=bool(joined.table["is_finished"].all()),
        )
        audit, labellers = with_corrected_labels(
            audit, [*compress(answers, kept)], self.source, bound.parts.classes, scale
        )
        of_table = out_of_fold, weights, [*keys]
        return Audited(
            bound, audit, [*group_keys], joined, *of_table, has_unscored, scale, kept, labellers
        )


def _collected(
    rows: DataFrame, documents: DataFrame, parts: Parts, names: dict[str, str], grouping: Grouping
) -> pa.Table:
    """`row`, `key`, `weight` and `scores`. Judges that are yet to be weighed give `document`."""
    scoring, keys = scoring_of(rows, parts, names), grouping.keys
    of_input = select_as(documents, stored_keys(keys) if is_counts(documents) else keys)
    columns = {"key": _keys_like(of_input, list(keys)), "weight": grouping.weights(rows)}
    columns |= {"document": scoring.document}
    if parts.text_digests is not None:
        columns["content"] = _content(parts, scoring.document)
    selected = rows.select("row", *(values.alias(name) for name, values in columns.items()))
    is_stacked = isinstance(parts.scorer, VoteShares)
    scored = partial(scored_batches, scores_of=scoring.scores)
    if (collected := collect_batches(selected, iter if is_stacked else scored)) is None:
        raise PrevsparkError("The input changed while it was being read. Run again.")
    return collected


def _scores_of_some(documents: DataFrame, parts: Parts, names: dict[str, str]) -> Floats:
    """Of rows that are as good as random."""
    rows = documents.withColumn(ROW, F.xxhash64(F.monotonically_increasing_id()))
    rows = select_as(rows, {"row": ROW} | names).orderBy("row").limit(_ROWS_TO_COMPARE)
    collected = _collected(rows, documents, parts, names, Grouping({}))
    return scores_in(collected, parts.classes.score_width)


def _scores(parts: Parts, collected: pa.Table, labels: Ints) -> tuple[Parts, Floats, Floats]:
    """The model, and the rows' scores: as it gives them, and from fits that had not seen them."""
    class_count = len(parts.classes.names)
    if not isinstance(parts.scorer, VoteShares):
        scores = scores_in(collected, parts.classes.score_width)
        return parts, scores, _out_of_fold(parts, collected, scores, labels)
    answers = collected["document"].combine_chunks()
    fitted: Bools = answers.is_valid().to_numpy(zero_copy_only=False) & (labels >= 0)
    if not fitted.any():
        raise PrevsparkError(f"No labelled row has an answer in {listing(parts.columns)}.")
    stacked, unseen = StackedJudges.fit(
        answers.filter(pa.array(fitted)), labels[fitted], class_count
    )
    scores = all_scores(answers, stacked.scores)
    out_of_fold = scores.copy()
    out_of_fold[fitted] = unseen
    return replace(parts, scorer=stacked), scores, out_of_fold


def _rated(
    parts: Parts, collected: pa.Table, numbers: Floats, keys: pd.Series, abstain: object
) -> tuple[Parts, Floats, Floats, Scale]:
    """As `_scores`, for labels that are numbers or NaN."""
    has_label = ~np.isnan(numbers)
    labels = numbers[has_label]
    if not isinstance(parts.scorer, VoteShares):
        is_blind = isinstance(parts.scorer, NoClassifier)
        values = np.full(2, labels.mean()) if is_blind else class_values(parts.classes)
        return *_scores(parts, collected, np.full(len(numbers), -1)), Scale.of(labels, values)
    answers = collected["document"].combine_chunks()
    codes = [code for word in listed(abstain) for code in as_numbers([word]) or ()]
    groups = pd.factorize(keys[has_label])[0]
    scorer, unseen = RatingJudges.fit(answers.filter(pa.array(has_label)), labels, groups, codes)
    scores = all_scores(answers, scorer.scores)
    out_of_fold = scores.copy()
    out_of_fold[has_label] = np.where(
        is_unscored(scores[has_label])[:, None], scores[has_label], unseen
    )
    return replace(parts, scorer=scorer), scores, out_of_fold, Scale.of(labels, scorer.ends)


def _keys_like(documents: DataFrame, keys: list[str]) -> Column:
    """`key_text` as the input's types would write it: 1.0 for a sheet's text 1."""
    texts = []
    for key in keys:
        kind, text = documents.schema[key].dataType, F.col(key).cast("string")
        if isinstance(kind, AtomicType) and not isinstance(kind, StringType):
            typed = F.expr(f"try_cast(CAST({key} AS STRING) AS {kind.simpleString()})")
            text = F.coalesce(typed.cast("string"), text)
        texts.append(text)
    return F.to_json(F.array(*texts)) if keys else key_text([])


def group_weights(documents: DataFrame, grouping: Grouping, audited: list[str]) -> Floats:
    """The input's total weight in each of the audit's groups. Refuses a group that is not there."""
    rows, keys = select_as(documents, grouping.names), grouping.keys
    groups = rows.groupBy(*(comparable(rows, key).alias(key) for key in keys)).agg(
        F.sum(grouping.weights(rows)).alias("total")
    )
    # The keys are JSON, which has no line break.
    names = F.explode(F.split(F.lit("\n".join(audited)), "\n")).alias("key")
    wanted = F.broadcast(rows.sparkSession.range(0, 1, 1, 1).select(names))
    in_audit = groups.select(key_text(list(keys)).alias("key"), "total").join(wanted, "key", "semi")
    totals = {row[0]: row[1] or 0.0 for row in in_audit.collect()}
    if missing := sorted(set(audited) - totals.keys()):
        shown = [", ".join(map(str, json.loads(key))) for key in missing]
        raise PrevsparkError(
            f"The audit has {len(missing):,} group(s) that are not in the input: "
            f"{listing(shown, 5)}. Write them as the input does, or give the audit the input's "
            "period and filter."
        )
    return np.array([totals[key] for key in audited])


def _content(parts: Parts, document: Column) -> Column:
    """What a row is recognised by, if the model was trained on it."""
    return document if parts.scorer.reads == "embedding" else F.col("document0").cast("string")


def _out_of_fold(parts: Parts, collected: pa.Table, scores: Floats, labels: Ints) -> Floats:
    """A row that the model was trained on gets the score that it had while it was held out."""
    known = parts.labelled
    if parts.text_digests is not None:
        place = pd.Index(parts.text_digests).get_indexer(collected["digest"].to_numpy())
        place[is_unscored(scores)] = -1
        if trained := int((place >= 0).sum()):
            warn(
                f"The model was trained on {trained:,} row(s) of the audit. Their scores from "
                "cross-validation are used."
            )
        scores = np.where(place[:, None] >= 0, known.scores[place], scores)
    # A document that was embedded twice need not have the same numbers both times.
    may_be_missed = parts.text_digests is None or parts.scorer.reads == "embedding"
    checked = (labels >= 0) & ~is_unscored(scores)
    if may_be_missed and parts.scorer.is_trained and len(known.labels) and checked.any():
        in_audit = log_losses(scores[checked], labels[checked])
        _warn_if_too_good(in_audit, log_losses(known.scores, known.labels))
    return scores


def _warn_if_too_good(in_audit: Floats, out_of_fold: Floats) -> None:
    noise = out_of_fold.std() * np.sqrt(1 / len(in_audit) + 1 / len(out_of_fold))
    if in_audit.mean() < out_of_fold.mean() - 3 * noise:
        warn(
            "The model does better on the audit than it did in cross-validation, and it has no "
            "record of those rows. If it was trained on them, the intervals are too narrow: fit it "
            "again on the rows as the audit has them, so that they are recognised."
        )
