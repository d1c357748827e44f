"""What `fit` asks of each thing that it can learn from."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from prevspark.arrays import Floats, Hashes, Ints
from prevspark.classifiers.parts import Parts
from prevspark.classifiers.repeats import text_digests
from prevspark.labels import Classes
from prevspark.spark.columns import numbered
from prevspark.spark.prevalence.scoring import has_document


class Documents(NamedTuple):
    values: dict[str, Column]  # to collect, under the names `document0` and so on
    usable: Column
    wanted: str  # what a usable row has, for messages


class Collected(NamedTuple):
    rows: pd.DataFrame
    labels: Ints
    classes: Classes
    groups: Ints | None
    prior: Floats | None
    seed: int


@dataclass
class Learner(ABC):
    columns: list[str]  # the user's, which the model reads
    other: list[str]  # that it needs beside them

    is_trained = True  # on the labelled rows, and so on their groups
    is_users_own = True  # its scores may have been made under other shares than the labels'

    @property
    def names(self) -> dict[str, str]:
        return numbered("document", self.columns + self.other)

    @property
    def compared(self) -> list[str]:
        """Our names of the columns in which copies of a document are equal."""
        return list(self.names)

    def size(self, rows: DataFrame) -> Column:
        """Of a row on the driver, in bytes."""
        return F.octet_length(F.col("document0").cast("string"))

    def documents(self, rows: DataFrame, classes: Classes, labels: Counter[object]) -> Documents:
        usable = has_document(rows, list(self.names)[: len(self.columns)])
        return Documents({own: F.col(own) for own in self.names}, usable, "text")

    def checked(self, found: pd.DataFrame) -> pd.DataFrame:
        """Without the collected rows that turn out to be of no use."""
        return found

    def digests(self, found: pd.DataFrame) -> Hashes:
        """Equal for copies of a document."""
        columns = self.compared
        texts = (
            found[columns].astype(str).agg("\0".join, axis=1) if columns[1:] else found[columns[0]]
        )
        return text_digests(map(str, texts))

    @abstractmethod
    def parts(self, given: Collected) -> Parts: ...
