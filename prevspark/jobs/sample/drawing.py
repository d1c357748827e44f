"""Drawing as many rows or clusters as were asked for, from a pool of candidates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame

from prevspark.arguments import require_count, require_fraction, require_one_of
from prevspark.audit.sheet import MOST_ROWS
from prevspark.classifiers.scorer import NoClassifier
from prevspark.engine.interface import engine_of
from prevspark.exceptions import PrevsparkError, argument, warn
from prevspark.jobs.sample import plan as sampling
from prevspark.jobs.sample.ranking import lowest_ranked
from prevspark.jobs.sample.top_up import EarlierAudit
from prevspark.labels import Classes
from prevspark.scoring.documents import scoring_of
from prevspark.scoring.models import (
    BoundModel,
    unfitted_parts,
)
from prevspark.stats.prevalence.audit.planning import Plan, Planner, Pool
from prevspark.stats.prevalence.audit.tag_planning import TagPlanner
from prevspark.stats.prevalence.scores import is_unscored

_LEAST_POOL, _POOL_PER_LABEL, _MOST_POOL = 20_000, 30, 1_000_000
TWO_CLASSES = Classes(("0", "1"), positive_only=False)
_FEWEST_CLUSTERS = 2


@dataclass(frozen=True)
class Request:
    """How many rows to draw: `size`, or enough for an interval of `width` at `level`."""

    size: int | None
    width: float | None
    level: float
    seed: int
    is_mean: bool
    sd: float | None = None  # of what a mean's judges leave unexplained in a row or cluster
    is_even: bool = False  # within each group, as for error rates

    def with_spread(self, sd: float | None) -> "Request":
        if self.width and not sd:
            raise PrevsparkError(
                f"The width of a mean's interval depends on its labels. Draw some with "
                f"{argument('size')}, and then top them up with {argument('audit')} and "
                f"{argument('width')}."
            )
        return replace(self, sd=sd)

    def in_own_units(self, width: float) -> float | None:
        """A mean is planned as the share of a class that holds half of the rows."""
        return (self.sd and 2 * self.sd * width) if self.is_mean else width

    @classmethod
    def of(
        cls, size: int | None, width: float | None, level: float, seed: int, is_mean: bool
    ) -> "Request":
        require_one_of(size=size, width=width)
        size = None if size is None else require_count("size", size, MOST_ROWS)
        if width is not None and not (is_mean and width > 0):
            width = require_fraction("width", width, example=0.05)
        level = require_fraction("level", level)
        if not isinstance(seed, int) or not 0 <= seed < 2**40:
            raise PrevsparkError(
                f"{argument('seed')} takes a whole number from 0 to 2**40, not {seed!r}."
            )
        return cls(size, width, level, seed, is_mean)


def draw(
    rows: DataFrame,
    sized: DataFrame,
    count: int,
    bound: BoundModel,
    earlier: EarlierAudit | None,
    request: Request,
    by_cluster: bool,
) -> tuple[pd.DataFrame, DataFrame, Planner, Plan]:
    """The pool, the input's rows for it, and the plan of which to take.

    `sized` and `count` are from `drawable_rows`. The pool grows until it is enough.
    """
    if not count:
        raise PrevsparkError(
            f"The input has no rows to draw. Check {argument('input', 'it')}, and any period "
            "or filter."
        )
    parts, earlier_count = bound.parts, len(earlier.unit) if earlier else 0
    variance = None
    if by_cluster or request.is_mean or request.is_even:  # they are drawn by their size alone
        parts = unfitted_parts(NoClassifier(2), TWO_CLASSES, [])
        variance = (
            earlier.cluster_variance if earlier and by_cluster and not request.is_mean else 0.25
        )
    scoring = scoring_of(rows, parts, bound.names)
    audits = [own.audit for own in earlier.audited.tags.values()] if earlier else []
    planner_of: Callable[..., Planner] = (
        partial(TagPlanner, audits=audits) if parts.classes.are_tags else Planner
    )
    most = max(_LEAST_POOL, _POOL_PER_LABEL * ((request.size or 0) + earlier_count))
    while True:
        most = min(most, _MOST_POOL)
        # Each round needs random numbers of its own.
        seed = request.seed + (earlier_count << 40)
        pool = lowest_ranked(sized, count, most + 1, seed, by_cluster)
        rate = pool["uniform"].iloc[most] / pool["size"].iloc[most] if len(pool) > most else np.inf
        pool, width = pool[:most], parts.classes.score_width
        pooled = sampling.one_of_each(sampling.with_hash_among(rows, pool["hash"]))
        # The drawn rows are among these, so the input is not read again, unless for whole clusters.
        pooled = pooled if by_cluster else engine_of(pooled).computed_now(pooled)
        scores, undrawn = sampling.scores_by_hash(pooled, pool["hash"], scoring, width)
        if is_unscored(scores).all():
            raise PrevsparkError(f"No row has {scoring.wanted}. Check the input and its columns.")
        if earlier and not earlier.audited.has_unscored:
            undrawn |= is_unscored(scores)
        is_labelled = earlier.holds(pool) if earlier else np.zeros(len(pool), dtype=bool)
        uniform, size = pool["uniform"].to_numpy(), pool["size"].to_numpy()
        planner = planner_of(
            Pool(uniform, size, scores, is_labelled, rate, undrawn & ~is_labelled),
            parts.labelled,
            request.level,
            earlier.units if earlier else None,
            earlier.audited.audit if earlier else None,
            variance,
        )
        rows_each = np.average(pool["rows"], weights=planner.pool.count * size)
        wanted = request.size or planner.size_for(
            (request.width or 0) / (request.in_own_units(1) or 1)
        )
        if by_cluster and request.size:
            wanted = max(round(wanted / rows_each), _FEWEST_CLUSTERS)
        if (labels := round(wanted * rows_each) + earlier_count) > MOST_ROWS:
            raise PrevsparkError(
                f"That takes an audit of {labels:,} labels, and the limit is {MOST_ROWS:,}. Ask "
                "for less, or for fewer groups."
            )
        if plan := planner.plan(wanted, must_fit=most == _MOST_POOL):
            return pool, rows if by_cluster else pooled, planner, plan
        most = max(4 * most, _POOL_PER_LABEL * wanted)


def note_width(
    planner: Planner, plan: Plan, drawn: int, request: Request, grouped: bool, by_cluster: bool
) -> None:
    units = len(plan.rows) + planner.earlier_count
    if request.size and drawn < request.size and not by_cluster:
        warn(f"Only {drawn:,} row(s) are there to draw, so all of them are taken.")
    if planner.earlier_is_suspect:
        warn(
            "The earlier audit is not a random sample of this input, so each of its rows stands "
            "only for itself."
        )
    if (width := request.in_own_units(plan.width)) is None or request.is_even:
        return
    wide = f"{width:.2g}" if request.is_mean else f"{100 * width:.2g} points"
    checked = planner.earlier is not None or len(planner.known.labels) > 0
    warn(
        f"With {units:,} {'clusters' if by_cluster else 'labels'}, expect the "
        f"{planner.level:.0%} interval of {'a typical group' if grouped else 'the total'} by "
        f"`design` to be {'at most ' * by_cluster}about {wide} wide."
        + " That takes the scores on trust: label these rows, and then top them up as needed."
        * (not checked and not by_cluster)
    )
