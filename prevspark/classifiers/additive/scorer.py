"""Scoring with the additive classifier, and storing it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from prevspark.arrays import Bools, Floats, Ints
from prevspark.classifiers.additive.workspace import feature_table, no_words, scratches
from prevspark.classifiers.kernel.additive import NGRAMS, READ_AHEAD, Table, score_additive
from prevspark.classifiers.kernel.key_table import KeyTable, key_table
from prevspark.classifiers.kernel.texts import texts_of
from prevspark.classifiers.linear import LinearScorer
from prevspark.classifiers.scorer import Stored, require_intact
from prevspark.labels import Classes

_WORD_CELLS = 2**20  # 8 MB, which holds 131,072 words for two classes


class _Tables(NamedTuple):
    terms: Table
    ngrams: Table
    words: Table


@dataclass(frozen=True)
class AdditiveScorer(LinearScorer):
    def scores(self, documents: pa.Array) -> Floats:
        texts, alphabet = texts_of(documents), self.vocabulary.alphabet
        tables, (scratch, spelling) = self._take(), scratches(*[texts.longest] * 2)
        found = np.empty(len(scratch.keys) + len(spelling.keys) + READ_AHEAD, np.uint64)
        sums = np.empty((len(documents), len(self.coefficients.bias)))
        terms, ngrams, words = tables
        while not score_additive(
            texts, alphabet, scratch, spelling, terms, ngrams, words, found, sums
        ):
            words = no_words(len(words.cells) // int(words.width), sums.shape[1])  # for this batch
        self._idle.append(tables)
        return self.coefficients.scores_from_sums(sums)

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

    def _take(self) -> _Tables:
        """An earlier batch's, if there are any. No other thread has them until they are back."""
        with suppress(IndexError):
            return self._idle.pop()
        idf, weights = self.vocabulary.idf, self.coefficients.weights
        assert idf is not None
        rows, outputs = idf[:, None] * np.column_stack([idf, weights]), weights.shape[1]
        terms, ngrams = (feature_table(hashed, rows[chosen]) for chosen, hashed in self._blocks)
        usual = _WORD_CELLS // (2 * int(terms.width)) - 1
        return _Tables(terms, ngrams, no_words(usual, outputs))

    @cached_property
    def _idle(self) -> list[_Tables]:
        return []

    @cached_property
    def _blocks(self) -> list[tuple[Bools, tuple[KeyTable, Ints]]]:
        """The words and phrases, and the character n-grams, each with its perfect hash."""
        keys = self.vocabulary.keys
        return [(chosen, key_table(keys[chosen])) for chosen in (keys % 2 == 1, keys % 2 == 0)]
