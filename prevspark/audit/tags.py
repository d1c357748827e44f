"""One audit of tags as an audit of each tag against the rest."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from prevspark.arrays import Floats, Ints
from prevspark.audit.answers import Answer
from prevspark.classifiers.parts import Parts
from prevspark.exceptions import PrevsparkError, argument, listing, suggestion, warn
from prevspark.labels import Classes, class_key, in_order, label_text
from prevspark.readings.tags import NO_TAGS
from prevspark.stats.prevalence.scores import is_unscored

_MISSED = 5  # a tag that is due on so many labelled rows does not miss them all by chance
_CHANCE = 1e-4


def labelled_tags(
    labels: Counter[object], parts: Parts | None, named: Iterable[object]
) -> list[str]:
    """Those of the labels, which are lists in JSON, and those that the user has `named`."""
    lists = [json.loads(str(label)) for label in labels]
    tags = {tag for own in lists for tag in own}
    if parts is None:
        if not (tags := tags | set(map(label_text, named)) - {NO_TAGS}):
            raise PrevsparkError(
                f"No labelled row has a tag. Name them with {argument('classes')}."
            )
    elif unknown := in_order(tags - {*parts.classes.names, *parts.rest_labels}):
        fault = f"The model does not know the audit's tags {listing(unknown)}"
        hint = suggestion(unknown[0], parts.classes.names)
        # A tag of the model that the audit writes otherwise would seem to be on no row.
        least = 0 if hint else _MISSED / labels.total()
        shares = zip(parts.classes.names, parts.labelled.prior, strict=True)
        missed = [tag for tag, share in shares if share > least and tag not in tags]
        if missed and {*map(class_key, unknown)} - {*map(class_key, named)}:
            raise PrevsparkError(
                f"{fault}, and no labelled row has {listing(missed)}.{hint} Write the tags as the "
                f"model does, or name the new ones with {argument('classes')}."
            )
        warn(f"{fault}, so they get no estimate.")
    return in_order(tags)


def without_unreached_lists(table: pd.DataFrame, name: str, real: Iterable[object]) -> pd.Series:
    """The labels. Some tools export [] for a row that nobody has reached, which ends a sheet."""
    labels, rows = table["label"].copy(), table[table["label"].notna() & ~table["is_recheck"]]
    for draw, own in rows.sort_values("place", key=pd.to_numeric, kind="stable").groupby(
        rows["draw"].fillna("")
    ):
        is_empty = (own["label"] == NO_TAGS).to_numpy()
        run = int(np.cumprod(is_empty[::-1]).sum())
        share = (is_empty.sum() - run + 1) / (len(own) - run + 2)
        if run == len(own) or share**run > _CHANCE or NO_TAGS in real:
            continue
        if not draw:  # so its order may be that of its labels
            raise PrevsparkError(
                f"The last {run:,} rows all have {NO_TAGS} in {name!r}, far more often than those "
                "before. If nobody has labelled them, make them blank. If they have no tag, give "
                f"{argument('classes')} '{NO_TAGS}'."
            )
        labels[own.index[-run:]] = None
    return labels.where(labels.notna(), None)


def require_untagged_rows(of_audit: Floats, of_input: Floats, name: str) -> None:
    """For a random audit in which every row has a tag. Its rows should score as all rows do."""
    from scipy.stats import mannwhitneyu  # slow to import

    highest = [own[~is_unscored(own)].max(axis=1) for own in (of_audit, of_input)]
    if (
        min(map(len, highest))
        and mannwhitneyu(*highest, alternative="greater").pvalue < 10 * _CHANCE
    ):
        raise PrevsparkError(
            f"Every labelled row has a tag, and they score higher than the input's rows. If a "
            f"blank in {name!r} can mean that a row has no tag, write {NO_TAGS} there. If the rows "
            f"were chosen by their scores, give {argument('inclusion')}."
        )


def marks_by_tag(
    rows: Sequence[tuple[Answer, ...]], tags: Classes
) -> Iterator[tuple[str, Ints, list[tuple[Answer, ...]]]]:
    """The tag; each row's commonest answer on it as 0 or 1, or else -1; and all its answers."""
    distinct = {own: at for at, own in enumerate(dict.fromkeys(rows))}
    said = [[(answer.labeller, {*json.loads(answer.label)}) for answer in own] for own in distinct]
    place = [distinct[own] for own in rows]
    for tag in tags.names:
        names = Classes.against_rest(tag).names
        answers = [tuple(Answer(who, names[tag in its]) for who, its in own) for own in said]
        marks = [2 * sum(tag in its for _, its in own) > len(own) if own else -1 for own in said]
        yield tag, np.array(marks, np.int64)[place], [answers[at] for at in place]
