"""A labelled set as a matrix of word counts, which the paper's three classifiers learn from."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from scipy import sparse

from prevspark.arrays import Floats, Ints
from prevspark.classifiers.features import Vocabulary, common_words
from prevspark.classifiers.linear import Coefficients, LinearScorer

Fit = Callable[[sparse.csr_matrix, Ints, float], Coefficients]  # counts, labels, setting


class WordCounts:
    def __init__(self, fit: Fit, documents: pa.Array, labels: Ints) -> None:
        self._fit, self._labels = fit, labels
        self._vocabulary = Vocabulary.learn(documents)
        self._counts = self._vocabulary.counts(documents)

    def fold(self, held_out: Ints) -> Callable[[float], Floats]:
        rest = np.delete(np.arange(len(self._labels)), held_out)
        kept = common_words(self._counts[rest].getnnz(axis=0), len(rest))
        training, unseen = (self._counts[rows][:, kept] for rows in (rest, held_out))
        return lambda setting: self._fitted(training, self._labels[rest], setting).scores(unseen)

    def scorer(self, setting: float) -> LinearScorer:
        coefficients = self._fitted(self._counts, self._labels, setting)
        return LinearScorer(self._vocabulary, coefficients).pruned()

    def _fitted(self, counts: sparse.csr_matrix, labels: Ints, setting: float) -> Coefficients:
        if counts.shape[1] == 0:
            log_counts = np.log(np.bincount(self._labels))
            return Coefficients.from_class_logits(np.zeros((0, len(log_counts))), log_counts)
        return self._fit(counts, labels, setting)


def class_word_counts(counts: sparse.csr_matrix, labels: Ints) -> Floats:
    """How often each class uses each word, (words, K)."""
    return counts.T @ np.eye(labels.max() + 1)[labels]
