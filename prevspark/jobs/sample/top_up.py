"""An earlier audit that `sample` adds to."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from prevspark.arrays import Bools, Floats, Ints, sums_by
from prevspark.audit.batches import INCLUSION
from prevspark.audit.join import ROW
from prevspark.audit.keys import digest
from prevspark.audit.reading import Audited, group_weights
from prevspark.audit.sheet import AuditSource, inclusion_column
from prevspark.engine.frames import column, from_numbers, row_hash
from prevspark.exceptions import warn
from prevspark.jobs.sample.plan import PLACE, with_hash_among
from prevspark.readings.names import spellings
from prevspark.scoring.documents import Grouping
from prevspark.stats.prevalence.audit.planning import EarlierRows
from prevspark.stats.prevalence.scores import probabilities_from_scores

# If no column shows which rows are new, so few are left to the intervals. More need a fresh start.
_FEW_NEW_ROWS = 0.02
_HASH = "prevspark_hash"


@dataclass(frozen=True)
class EarlierAudit:
    source: AuditSource
    audited: Audited
    units: EarlierRows
    unit: Ints  # of each row of the audit's table
    hashes: pd.Series  # of the units, as the pool has them

    @classmethod
    def of(cls, source: AuditSource, audited: Audited, grouping: Grouping) -> "EarlierAudit":
        joined, frame = audited.joined, audited.joined.frame
        groups, keys = pd.factorize(pd.Series(audited.keys))
        totals = group_weights(joined.documents, grouping, list(keys))[groups]
        sizes = np.maximum(audited.weights / np.maximum(totals, 1e-300), 1e-100)
        hashes, scores, unit = joined.table[ROW], audited.scores, joined.clusters
        if frame.cluster:
            is_alone = joined.table[f"head{digest(frame.cluster)}"].fillna("") == ""
            hashes = hashes.where(is_alone, joined.table[f"hash{digest(frame.cluster)}"])
        if frame.cluster or audited.scale:
            scores = np.zeros((len(hashes), 1))
        if not joined.is_joined:
            warn("The earlier audit has no id, so some of its rows may be drawn again.")
        unit = np.arange(len(sizes)) if unit is None else unit
        first = np.unique(unit, return_index=True)[1]
        inclusion = None if frame.inclusion is None else frame.inclusion[first]
        stand_alone = frame.suspect or frame.unlocated > _FEW_NEW_ROWS
        units = EarlierRows(scores[first], sums_by(unit, sizes), inclusion, stand_alone)
        return cls(source, audited, units, unit, hashes.iloc[first])

    @property
    def undrawn(self) -> Column | None:
        frame = self.audited.joined.frame
        return None if frame.unlocated else frame.undrawn

    @property
    def uncovered(self) -> float:
        """The share of the input that the rounds together still do not speak for."""
        return 0.0 if self.units.stand_alone else self.audited.joined.frame.unlocated

    @property
    def next_round(self) -> int:
        return int(self.audited.joined.table["round"].astype(float).fillna(0).max()) + 1

    @property
    def cluster_variance(self) -> float:
        """Of a cluster's share of a class, with one more cluster that is as uncertain as can be."""
        audits = (own.audit for own in self.audited.by_tag.values())
        each = (pd.get_dummies(a.labels).astype(float).groupby(a.clusters).mean() for a in audits)
        return max(float(shares.var(ddof=0).max() + 0.25 / len(shares)) for shares in each)

    @property
    def sd(self) -> float | None:
        """Of the mean residual of a row or cluster, where the labels are numbers."""
        audit, scale = self.audited.audit, self.audited.scale
        assert scale is not None
        residuals = audit.in_class(1) - scale.predicted(probabilities_from_scores(audit.scores))
        units = [
            audit.groups,
            np.arange(len(residuals)) if audit.clusters is None else audit.clusters,
        ]
        means = pd.Series(residuals).groupby(units).mean()
        return float(np.nan_to_num(means.std())) * scale.width or None

    def sized_by(self, rows: DataFrame) -> "EarlierAudit":
        """For a draw that is even within each `group` of these rows, whatever their scores."""
        rows = rows.where(F.col("weight") > 0)
        totals = rows.groupBy("group").agg(F.sum("weight").alias("total"))
        own = with_hash_among(rows, self.hashes).join(totals, "group")
        add_up = F.sum if self.audited.joined.frame.cluster else F.max
        by_hash = own.groupBy("hash").agg(add_up(F.col("weight") / F.col("total"))).collect()
        sizes = self.hashes.map({row[0]: row[1] for row in by_hash}).to_numpy(float)
        sizes = np.where(sizes > 0, sizes, self.units.sizes)
        return replace(
            self, units=replace(self.units, sizes=sizes, scores=np.zeros((len(sizes), 1)))
        )

    def holds(self, pool: pd.DataFrame) -> Bools:
        """Which of the pool it has drawn. Of equal rows, those count as the first."""
        return (pool["copy"] < pool["hash"].map(self.hashes.value_counts())).to_numpy()

    def followed_by(self, drawn: DataFrame, inclusion: Floats) -> DataFrame:
        """Its rows with their new inclusion probabilities, and then the new rows.

        A label that has no row in this input stays as it is. Rows that nobody reached are dropped.
        """
        joined, rows = self.audited.joined, self.source.rows
        assert rows is not None
        own = joined.table.assign(inclusion=inclusion[self.unit])
        table = pd.concat([own, joined.others.fillna({"inclusion": 1.0})]).explode("hashes")
        table = table.assign(hash=table["hashes"].astype("int64")).drop_duplicates("hash")
        order = np.lexsort([table["place"], table["draw"]]).argsort() - len(table)
        numbers = {
            _HASH: table["hash"].to_numpy(),
            "prevspark_inclusion": table["inclusion"].to_numpy(),
        }
        by_hash = from_numbers(drawn.sparkSession, numbers | {PLACE: order})
        old = rows.withColumn(_HASH, row_hash(rows, rows.columns)).join(F.broadcast(by_hash), _HASH)
        replaced = inclusion_column(rows, self.source.inclusion) or INCLUSION
        old = old.drop(
            _HASH, *spellings(replaced, rows.columns), *spellings(INCLUSION, rows.columns)
        )
        old = old.withColumnRenamed("prevspark_inclusion", INCLUSION)
        old = old.toDF(*(next(iter(spellings(name, drawn.columns)), name) for name in old.columns))
        # As text where the types differ, because a cast could lose what a person typed.
        types = dict(drawn.dtypes)
        differing = {name for name, kind in old.dtypes if types.get(name, kind) != kind} - {PLACE}
        new, old = (
            side.select(
                *(
                    column(n).cast("string").alias(n) if n in differing else column(n)
                    for n in side.columns
                )
            )
            for side in (drawn, old)
        )
        return new.unionByName(old, allowMissingColumns=True)
