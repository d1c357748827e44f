"""Scoring with the additive classifier, and storing it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from prevspark.arrays import Floats
from prevspark.classifiers.additive.workspace import no_words, scratches
from prevspark.classifiers.kernel.additive import NGRAMS, Tally, Terms, Words, score_additive
from prevspark.classifiers.kernel.key_table import key_table
from prevspark.classifiers.kernel.texts import texts_of
from prevspark.classifiers.linear import LinearScorer
from prevspark.classifiers.scorer import Stored, require_intact
from prevspark.labels import Classes

_WORDS_REMEMBERED = 2**17 - 1


@dataclass(frozen=True)
class AdditiveScorer(LinearScorer):
    def scores(self, documents: pa.Array) -> Floats:
        texts, width = texts_of(documents), 1 + len(self.coefficients.bias)
        words, (scratch, spelling) = self._words(texts.longest), scratches(*[texts.longest] * 2)
        times = np.zeros(max(len(each.rows) for each in (*self._terms, words)), np.uint32)
        tally = Tally(times, np.empty(len(scratch.keys), np.uint32), np.empty(len(scratch.keys)))
        sums, alphabet = np.empty((len(documents), 3 * width)), self.vocabulary.alphabet
        score_additive(texts, alphabet, scratch, spelling, *self._terms, words, tally, sums)
        self._idle.append(words)
        of_words, of_ngrams, of_phrases = np.split(sums, 3, axis=1)
        return self.coefficients.scores_from_sums(
            _per_length(of_words + of_phrases) + _per_length(of_ngrams)
        )

    def stored(self) -> Stored:
        linear = super().stored()
        return Stored(linear.header | {"format": 2, "scorer": "additive"}, linear.arrays)

    @classmethod
    def from_stored(cls, stored: Stored, classes: Classes) -> Self:
        scorer = super().from_stored(stored, classes)
        vocabulary = scorer.vocabulary
        require_intact(vocabulary.ngrams == NGRAMS and vocabulary.idf is not None, "ngrams")
        return scorer

    def __getstate__(self) -> dict[str, Any]:
        """Without what scoring has left in memory."""
        return {"vocabulary": self.vocabulary, "coefficients": self.coefficients}

    def _words(self, most: int) -> Words:
        """Those of earlier batches, if they have room. No other thread has them meanwhile."""
        with suppress(IndexError):
            if most <= len((words := self._idle.pop()).rows):
                return words
        return no_words(max(most, _WORDS_REMEMBERED), 1 + len(self.coefficients.bias))

    @cached_property
    def _idle(self) -> list[Words]:
        return []

    @cached_property
    def _terms(self) -> list[Terms]:
        """Of the words and phrases, and of the character n-grams."""
        keys, idf, found = self.vocabulary.keys, self.vocabulary.idf, []
        assert idf is not None
        rows = idf[:, None] * np.column_stack([idf, self.coefficients.weights])
        for in_block in (keys % 2 == 1, keys % 2 == 0):
            table, slots = key_table(keys[in_block])
            by_slot = np.zeros((len(table.keys), rows.shape[1]))
            by_slot[slots] = rows[in_block]
            found.append(Terms(table, by_slot))
        return found


def _per_length(sums: Floats) -> Floats:
    """The first column is a squared length. Where that is 0, so are the others."""
    return sums[:, 1:] / np.sqrt(np.maximum(sums[:, :1], np.finfo(float).tiny))
