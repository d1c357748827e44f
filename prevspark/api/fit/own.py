"""Learning the quality of a user's own scores, pipeline or registered classifier."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from prevspark.api.fit.learner import Collected, Documents, Learner
from prevspark.classifiers import fitting
from prevspark.classifiers.parts import Parts
from prevspark.classifiers.registered import RegisteredClassifier, RegisteredScorer
from prevspark.classifiers.scorer import GivenScores
from prevspark.exceptions import warn
from prevspark.labels import Classes, class_sizes, in_order
from prevspark.readings.scores import ScoreReading
from prevspark.spark.prevalence.labelled_rows import has_label, note_left_out
from prevspark.spark.readings.scores import Scores


@dataclass
class OwnScores(Learner):
    reading: ScoreReading

    is_trained = GivenScores.is_trained

    def size(self, rows: DataFrame) -> Column:
        return F.lit(0)

    def documents(self, rows: DataFrame, classes: Classes, labels: Counter[object]) -> Documents:
        read = Scores.of(rows.where(has_label()), self.names, classes, self.reading, labels=labels)
        read.tell()
        self.reading, self.columns = read.to_keep
        values = read.probabilities
        return Documents({"document0": values}, values.isNotNull(), read.wanted)

    def parts(self, given: Collected) -> Parts:
        scorer = GivenScores(len(given.classes.names), self.reading)
        scores = scorer.scores(pa.array(given.rows["document0"].tolist()))
        known = fitting.labelled_scores(scores, given.labels, given.prior)
        return Parts("scores", given.classes, tuple(self.columns), known, scorer)


@dataclass
class OwnPipeline(Learner):
    pipeline: Any
    takes_frame: bool
    held_out: bool

    def parts(self, given: Collected) -> Parts:
        scorer, scores = fitting.fit_pipeline(
            self.pipeline,
            given.rows[list(self.names)].rename(columns=self.names),
            given.rows["label"].tolist(),
            given.classes,
            takes_frame=self.takes_frame,
            held_out=self.held_out,
            seed=given.seed,
            dumps=cloudpickle.dumps,
        )
        known = fitting.labelled_scores(scores, given.labels, given.prior)
        columns, other = tuple(self.columns), tuple(self.other)
        return Parts("pipeline", given.classes, columns, known, scorer, other_columns=other)


@dataclass
class OwnRegistered(Learner):
    classifier: RegisteredClassifier
    reading: ScoreReading

    is_trained = RegisteredScorer.is_trained

    def documents(self, rows: DataFrame, classes: Classes, labels: Counter[object]) -> Documents:
        self._classes, self._labels = classes, in_order(class_sizes(labels))
        return super().documents(rows, classes, labels)

    def checked(self, found: pd.DataFrame) -> pd.DataFrame:
        outputs = self.classifier.outputs(found[list(self.names)].rename(columns=self.names))
        self._scorer = RegisteredScorer.of(
            self.classifier, outputs, self._classes, self.reading, self._labels
        )
        self._scorer.check_order(outputs, found["label"].tolist())
        scores = self._scorer.scores_of(outputs)
        usable = ~np.isnan(scores[:, 0])
        note_left_out(int((~usable).sum()), "probability or class from the registered classifier")
        return found.assign(scores=list(scores))[usable].reset_index(drop=True)

    def parts(self, given: Collected) -> Parts:
        scores = np.stack(given.rows["scores"].tolist())
        known = fitting.labelled_scores(scores, given.labels, given.prior)
        if min(fitting.areas_under_curve(known)) > 0.995:
            warn(
                "The registered classifier ranks these rows all but perfectly. If it was trained "
                "on them, the intervals will be too narrow: fit on rows that it has not seen."
            )
        columns, other = tuple(self.columns), tuple(self.other)
        return Parts("registered", given.classes, columns, known, self._scorer, other_columns=other)
