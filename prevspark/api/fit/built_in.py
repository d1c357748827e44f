"""Learning a built-in classifier from words, an embedding or both."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from prevspark.api.fit.learner import Collected, Documents, Learner
from prevspark.arrays import Hashes
from prevspark.classifiers import fitting
from prevspark.classifiers.embeddings.encoder import Encoder
from prevspark.classifiers.embeddings.fitting import fit_embedding, with_embedding, with_encoder
from prevspark.classifiers.embeddings.vectors import (
    are_usable,
    first_copies,
    lists_of,
    vector_digests,
)
from prevspark.classifiers.parts import Parts
from prevspark.exceptions import PrevsparkError
from prevspark.labels import Classes
from prevspark.spark.prevalence.embeddings import as_embedding
from prevspark.spark.prevalence.labelled_rows import note_left_out
from prevspark.spark.prevalence.scoring import has_document, require_text

_EMBEDDING = "usable embedding (one that is finite and not all zeros)"


@dataclass
class BuiltIn(Learner):
    recipe: str | None  # for the words, which are the first column
    has_embedding: bool  # in the last column
    encoder: Encoder | None

    is_users_own = False

    @property
    def compared(self) -> list[str]:
        return ["document0"]

    def size(self, rows: DataFrame) -> Column:
        size = super().size(rows) if self.recipe else F.lit(0)
        if self.has_embedding:
            size = F.coalesce(size, F.lit(0)) + 8 * F.greatest(F.size(self._lists(rows)), F.lit(0))
        return size

    def documents(self, rows: DataFrame, classes: Classes, labels: Counter[object]) -> Documents:
        values, usable = {own: F.col(own) for own in self.names}, F.lit(True)
        if self.recipe:
            require_text(rows, "document0", self.columns[0])
            usable = has_document(rows, ["document0"])
        if self.has_embedding:
            values[self._last] = self._lists(rows)
            usable &= F.size(values[self._last]) > 0
        wanted = ["text"] * bool(self.recipe) + ["embedding"] * self.has_embedding
        return Documents(values, usable, " with an ".join(wanted))

    def checked(self, found: pd.DataFrame) -> pd.DataFrame:
        if not self.has_embedding:
            return found
        vectors = found[self._last].map(lambda numbers: np.array(numbers, dtype=float))
        usable = vectors.map(lambda vector: are_usable(vector[None])[0]).to_numpy(bool)
        if not usable.any():
            raise PrevsparkError(
                f"No labelled row has a {_EMBEDDING} in {self.columns[-1]!r}. It must be a whole "
                "list of numbers."
            )
        note_left_out(int((~usable).sum()), _EMBEDDING)
        if len(lengths := vectors[usable].map(len).value_counts()) > 1:
            counted = ", ".join(f"{n:,} row(s) with {size:,}" for size, n in lengths[:4].items())
            raise PrevsparkError(
                f"The embeddings in {self.columns[-1]!r} differ in length: {counted}. Embed all "
                "rows with the same model."
            )
        return found.assign(**{self._last: vectors})[usable].reset_index(drop=True)

    def digests(self, found: pd.DataFrame) -> Hashes:
        if self.recipe:
            return super().digests(found)
        vectors = np.stack(found["document0"].tolist())
        return vector_digests(lists_of(vectors))[first_copies(vectors)]

    def parts(self, given: Collected) -> Parts:
        rows, labels, classes, groups, _, seed = given
        found = []
        if self.recipe:
            texts = rows["document0"].tolist()
            found.append(
                fitting.fit_built_in(
                    self.recipe, texts, labels, classes, self.columns[0], seed, groups
                )
            )
            if self.encoder:
                return with_encoder(found[0], self.encoder, texts, seed, groups)
        if self.has_embedding:
            vectors = np.stack(rows[self._last].tolist())
            found.append(fit_embedding(vectors, labels, classes, self.columns[-1], seed, groups))
        return with_embedding(*found) if found[1:] else found[0]

    @property
    def _last(self) -> str:
        return list(self.names)[-1]

    def _lists(self, rows: DataFrame) -> Column:
        return as_embedding(rows, self._last, self.columns[-1])
