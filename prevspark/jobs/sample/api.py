"""`sample`: the rows to label."""

import zlib
from dataclasses import replace
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from prevspark import defaults
from prevspark.arguments import call_with, require_choice, require_one_of, require_outcome
from prevspark.audit.answers import RECHECK
from prevspark.audit.batches import INCLUSION
from prevspark.audit.keys import KEY, cell_hash, key_columns, key_of
from prevspark.audit.reading import read_audit
from prevspark.audit.sheet import AuditSource
from prevspark.classifiers.judges import VoteShares
from prevspark.classifiers.parts import Parts
from prevspark.classifiers.scorer import GivenScores, NoClassifier
from prevspark.engine.failures import plain_errors
from prevspark.engine.frames import column
from prevspark.exceptions import PrevsparkError, argument, inform, listing, warn
from prevspark.io.memory import Frame, as_frame, optional_frame
from prevspark.io.metadata import is_counts, with_metadata
from prevspark.jobs.sample import plan as sampling
from prevspark.jobs.sample.columns import SAMPLE_KIND
from prevspark.jobs.sample.drawing import TWO_CLASSES, Request, draw, note_width
from prevspark.jobs.sample.leverage import LEVERAGE, with_leverage
from prevspark.jobs.sample.plan import with_a_row_per_item
from prevspark.jobs.sample.ranking import drawable_rows
from prevspark.jobs.sample.recheck import rows_to_recheck
from prevspark.jobs.sample.top_up import EarlierAudit
from prevspark.labels import MOST_CLASSES, MOST_VERDICTS, Classes
from prevspark.readings.columns import (
    ColumnNames,
    as_list,
    numbered,
    resolve,
    select_as,
    with_fields,
)
from prevspark.readings.names import roots, spellings
from prevspark.readings.score_columns import answers_in, commonest_verdicts, scores_of_own_classes
from prevspark.readings.scores import ScoreClasses
from prevspark.scoring.documents import Grouping
from prevspark.scoring.models import (
    BoundModel,
    ModelArguments,
    bind_model,
    unfitted_parts,
    unfitted_tags,
)
from prevspark.stats.regression.formula import Formula


@plain_errors()
def sample(
    documents: Frame,
    model: Any = None,
    *,
    text: ColumnNames = None,
    score: ColumnNames = None,
    positive: object = None,
    group: ColumnNames = None,
    weight: str | None = None,
    size: int | None = None,
    width: float | None = None,
    level: float = defaults.LEVEL,
    audit: Frame | None = None,
    label: str | None = None,
    inclusion: str | None = None,
    keep: ColumnNames = None,
    seed: int = defaults.SEED,
    predicted: str | None = None,
    score_scale: str | None = None,
    score_classes: ScoreClasses = None,
    abstain: object = None,
    item: str | None = None,
    vote: str | None = None,
    embedding: str | None = None,
    classes: object = None,
    cluster: str | None = None,
    formula: str | None = None,
    outcome: str | None = None,
    labeller: str | None = None,
    recheck: int | None = None,
    for_: str | None = None,
) -> DataFrame:
    """Draw the rows whose labels would narrow the interval most, in random order.

    They come with an `audit_key`, their `inclusion_probability` and an empty `label`. Fill that in,
    and give them to `estimate` or `errors` as its `audit`.
    A note says how wide to expect the interval of ``design``.
    Of several judges, the rows on which they disagree are favoured.

    Args:
        documents: The rows being measured.
        model: A `Model` or its path. With neither this nor `score`, the draw is at random.
        text: The text column, if it is not the one that the model was fitted on.
        score: The columns of one or several judges: numbers on any scale, or verdicts in words.
        positive: With `audit` and no model, make the task this class against the rest.
        group: Spread the labels over these groups. Without it they serve the total.
        weight: A column of weights, for a weighted share.
        size: How many rows to draw. With `audit`, they come on top of its own.
        width: In place of `size`, the width that the interval should have, from lower to upper
            bound. With `group`, that of a typical group.
        level: The level of that interval.
        audit: An earlier audit of these rows, to top up. The result has its labelled rows too,
            with new inclusion probabilities, and takes its place.
        label: The column of labels, if it is not to be called `label`.
        inclusion: The earlier audit's column of inclusion probabilities, as in `estimate`.
        keep: The columns to give, if not all. Those that `estimate` needs are always given.
        seed: The same seed draws the same rows, however the input is partitioned.
        predicted, score_scale, score_classes, abstain, classes, embedding: As in `estimate`.
        item: The rows' id, which is then always given.
        vote: With `item` and in place of `score`, for votes with a row for each item and source,
            as in `errors`. The sample has a row for each item, with `group`, `keep` and its votes.
        cluster: Draw whole clusters of the rows that share this column, about `size` rows in all.
        formula: Choose the labels for this formula of `regress`. It needs `size`.
        outcome: ``mean`` if the labels will be numbers. `width` is then in their units.
            ``multi-label`` if they will be lists of tags, which one sheet then serves.
        labeller: The earlier audit's column of labellers, as in `estimate`.
        recheck: In place of `size`, draw so many of the labelled rows of `audit` for a second
            opinion, with their labels hidden. Label them, and give both tables' rows as the audit.
        for_: ``error-rates`` to plan for the precision and recall of `score` in each `group`.

    Example:
        >>> drawn = prevspark.sample(reviews, model, size=50, keep="hotel")
        >>> drawn.columns, drawn.count()
        (['hotel', 'text', 'audit_key', 'inclusion_probability', 'label'], 50)
    """
    documents = as_frame(documents)
    audit = optional_frame(audit, documents)
    if formula:
        if size is None:
            raise PrevsparkError(f"{argument('formula')} needs {argument('size')}.")
        parsed = Formula.of(formula, label)
        documents, weight = with_leverage(documents, parsed, weight), LEVERAGE
        label = label or parsed.label
    is_mean = require_outcome(locals()) == "mean"
    request = Request.of(size if recheck is None else recheck, width, level, seed, is_mean)
    label, groups = label or "label", as_list(group)
    if is_counts(documents):
        raise PrevsparkError("Stored counts hold no rows to label. Give the documents themselves.")
    if recheck is not None:
        require_one_of(size=size, recheck=recheck)
    for option, given in {"inclusion": inclusion, "labeller": labeller, "recheck": recheck}.items():
        if given and audit is None:
            raise PrevsparkError(f"{argument(option)} is about {argument('audit')}. Give that too.")

    if vote:
        if not item or model is not None or score is not None:
            raise PrevsparkError(
                f"Give {argument('item')} and {argument('vote')} together, and in place of "
                f"{argument('model')} and {argument('score')}."
            )
        described = [*as_list(keep), *as_list(weight), *as_list(cluster)]
        documents = with_fields(documents, [item, vote, *groups, *described])
        documents, score = with_a_row_per_item(documents, item, vote, groups, described)
        keep = None

    arguments, grouping = call_with(ModelArguments, locals()), Grouping.of(groups, weight)
    bound = None if arguments.only_scores else bind_model(documents, arguments)
    # Nested fields become columns of the sample, so that the person who labels it can read them.
    read = list(bound.names.values()) if bound else [*as_list(score), *as_list(predicted)]
    documents = with_fields(documents, [*read, *groups, weight, item, cluster, *as_list(keep)])
    earlier = None
    if audit is not None:
        source = AuditSource.of(
            label, with_fields(audit, [label]), inclusion, item, cluster, outcome, labeller
        )
        assert source is not None
        audited = read_audit(documents, source, arguments, grouping, bound)
        if recheck:
            again = rows_to_recheck(source, audited, recheck, seed)
            own = [name for name in again.columns if name != RECHECK]
            return with_metadata(
                again, SAMPLE_KIND, own, {"options": {"recheck": recheck, "label": label}}
            )
        earlier, bound = EarlierAudit.of(source, audited, grouping), audited.bound
        cluster = audited.joined.frame.cluster
    if request.is_mean:  # whose rows are drawn without regard to their scores
        bound = BoundModel.of_parts(unfitted_parts(NoClassifier(2), TWO_CLASSES, []))
        request = request.with_spread(earlier.sd if earlier else None)
    bound = bound or BoundModel.of_parts(_unlabelled_parts(documents, arguments))
    bound.require_no_confidences(documents, [*groups, label if earlier else None])

    spelt = resolve(
        documents, filter(None, [item, cluster, *groups, *read, weight, *as_list(keep)])
    )
    is_score = score is not None or bound.parts.scorer.reads_scores
    measured = [spelt[name] for name in (*read * is_score, weight) if name]
    first = [spelt[name] for name in (item, cluster, *read * (not is_score)) if name]
    own = [label, *roots(label), INCLUSION]
    keyed = key_columns(documents, first, measured, own)
    rows, aliases = _candidates(documents, bound, grouping, earlier, spelt.get(cluster or ""))
    if for_ and require_choice("for", for_, defaults.PURPOSES) == "error-rates":
        rows = sampling.by_verdict(rows, bound)
        request, earlier = replace(request, is_even=True), earlier and earlier.sized_by(rows)
    sized, count, weightless = drawable_rows(rows)
    if weightless:
        warn(
            f"{weightless:,} row(s) have no weight above 0 in {weight!r}, so they are no part of "
            "the share and cannot be drawn."
        )

    pool, rows, planner, plan = draw(rows, sized, count, bound, earlier, request, bool(cluster))
    chosen = pool.iloc[plan.rows].assign(inclusion=plan.inclusion)
    chosen["place"] = np.random.default_rng(seed).permutation(len(chosen))
    if not formula:
        note_width(planner, plan, int(chosen["rows"].sum()), request, bool(groups), bool(cluster))
    drawn = sampling.chosen_rows(rows, chosen).select(
        *(F.col(alias).alias(name) for name, alias in aliases.items()),
        F.col("inclusion").alias("prevspark_inclusion"),
        F.col("place").alias(sampling.PLACE),
    )
    frame_size = round(count * (1 - (earlier.uncovered if earlier else 0)))
    name = zlib.crc32(chosen["hash"].to_numpy().tobytes()) % 2**24
    of_draw = F.lit(f"{earlier.next_round if earlier else 1}-{frame_size}-{name:x}")
    key = key_of(
        drawn, keyed, cluster, F.concat_ws("-", of_draw, F.col(sampling.PLACE).cast("string"))
    )
    kept = documents.columns if keep is None else [spelt[n] for n in (*as_list(keep), *spelt)]
    kept = [name for name in dict.fromkeys(kept) if not spellings(name, [INCLUSION, KEY, LEVERAGE])]
    drawn = drawn.select(
        *map(column, kept),
        key.alias(KEY),
        F.col("prevspark_inclusion").alias(INCLUSION),
        sampling.PLACE,
    )
    if spellings(label, kept):
        warn(
            f"The input has a column {label!r}, which is given as it is. If it does not hold true "
            f"labels, name another for them with {argument('label')}."
        )
    else:
        drawn = drawn.withColumn(label, F.lit(None).cast("string"))
    if earlier:
        drawn = earlier.followed_by(drawn, plan.earlier_inclusion)
    drawn = drawn.orderBy(sampling.PLACE, KEY).drop(sampling.PLACE)
    options: dict[str, Any] = {"columns": bound.columns, "group": groups, "weight": weight}
    options |= {"size": int(chosen["rows"].sum()), "width": request.width, "level": request.level}
    options |= {"label": label, "seed": seed, "cluster": cluster, "formula": formula}
    options |= {"outcome": defaults.TAGS} if bound.parts.classes.are_tags else {}
    lineage = {
        "options": options | arguments.recorded,
        "expected_width": request.in_own_units(plan.width),
    }
    keys_of_table = [name for name in drawn.columns if name not in (KEY, INCLUSION)]
    return with_metadata(drawn, SAMPLE_KIND, keys_of_table, lineage)


def _candidates(
    documents: DataFrame,
    bound: BoundModel,
    grouping: Grouping,
    earlier: EarlierAudit | None,
    cluster: str | None,
) -> tuple[DataFrame, dict[str, str]]:
    """The rows as `draw` takes them, and our own name there for each of the user's columns."""
    undrawn = earlier.undrawn if earlier else None
    added = {"undrawn": F.lit(False) if undrawn is None else F.coalesce(undrawn, F.lit(False))}
    added |= {"cluster": cell_hash(documents, cluster)} if cluster else {}
    aliases = {name: f"column{at}" for at, name in enumerate(documents.columns)}
    names = {alias: name for name, alias in aliases.items()} | bound.names | grouping.names
    rows = documents.withColumns({f"prevspark_{name}": added[name] for name in added})
    rows = select_as(rows, names | {name: f"prevspark_{name}" for name in added})
    by = aliases[cluster] if cluster else None
    return sampling.with_hashes(rows, list(aliases.values()), grouping, by), aliases


def _unlabelled_parts(documents: DataFrame, arguments: ModelArguments) -> Parts:
    """Without labels there are no classes to name. It matters only how sure each row's score is."""
    stated, columns = arguments.reading, as_list(arguments.score)
    names = numbered("document", [*columns, *stated.label_columns])
    rows = select_as(documents, names) if columns else documents
    if arguments.outcome == defaults.TAGS:
        return unfitted_tags(rows, names, stated, [] if columns else ["any"])
    if not columns:
        return unfitted_parts(NoClassifier(2), TWO_CLASSES, [])
    answers, scorer = None if stated.scale else answers_in(rows, names, stated), None
    if answers is None:
        scores = scores_of_own_classes(rows, names, stated, arguments.positive)
        reading, columns = scores.to_keep
        return unfitted_parts(
            GivenScores(len(scores.classes.names), reading), scores.classes, columns
        )
    verdicts = (
        [] if answers.are_probabilities else commonest_verdicts(rows, names, 4 * MOST_CLASSES)
    )
    if answers.are_probabilities and (len(columns) == 1 or answers.add_up):
        class_count = max(len(columns), 2)
    elif 0 < len(verdicts) <= (MOST_VERDICTS if any(answers.numeric) else MOST_CLASSES):
        verdicts += [""] * (2 - len(verdicts))
        class_count, scorer = len(verdicts), VoteShares((False,) * len(columns), tuple(verdicts))
    elif any(answers.numeric):
        # Any guide gives a valid sample, since every row can be drawn and its chance is known.
        class_count, scorer = 2, VoteShares(answers.numeric, (), answers.ranges)
        for name, (low, high) in zip(columns, answers.ranges, strict=True):
            if (low, high) != (0, 1):
                inform(
                    f"{name!r} runs from {low:.4g} to {high:.4g}, which the draw takes as 0 to 1."
                )
    else:
        raise PrevsparkError(
            f"The values of {listing(columns)} are neither numbers nor a few verdicts. Give "
            f"{argument('score')} the column or field that has only the score."
        )
    classes = Classes(tuple(map(str, range(class_count))), positive_only=False)
    return unfitted_parts(scorer or GivenScores(class_count), classes, columns)
