"""Fitting the additive classifier.

A feature is penalised less the more its frequency differs between the classes. This is the idea
of Wang and Manning's NBSVM (2012), and the result is still one weight a feature and class.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from prevspark.arrays import Bools, Floats, Ints
from prevspark.classifiers.additive.matrices import frequencies
from prevspark.classifiers.additive.scorer import AdditiveScorer
from prevspark.classifiers.features import Vocabulary, inverse_frequency, least_documents
from prevspark.classifiers.kernel.additive import NGRAMS
from prevspark.classifiers.kernel.alphabet import current_alphabet
from prevspark.classifiers.linear import Coefficients
from prevspark.classifiers.logistic import Design, logistic_regression

_MIN_DOCUMENTS = 3
_SMOOTHING = 3.0  # documents that every feature is taken to have, spread evenly over the classes
_CONTRAST_POWER = 0.7
# Words share n-grams, so that block is longer than the sum of its words' squares makes it seem.
_NGRAM_SCALE = 0.75


@dataclass(frozen=True)
class _Blocks:
    """Documents by features. The n-grams' block, `words` times `ngrams`, is never formed."""

    terms: sparse.csr_matrix  # documents by words and phrases
    words: sparse.csr_matrix  # documents by words, even the rarest
    ngrams: sparse.csr_matrix  # words by n-grams

    def power(self, exponent: int) -> "_Blocks":
        """Of each value that the three matrices hold."""
        matrices = self.terms, self.words, self.ngrams
        return _Blocks(
            *(sparse.csr_matrix((m.data**exponent, m.indices, m.indptr), m.shape) for m in matrices)
        )

    def times(self, by_feature: Floats) -> Floats:
        """(2, documents, columns): the product with each block."""
        of_terms, of_ngrams = np.split(by_feature, [self.terms.shape[1]])
        return np.stack([self.terms @ of_terms, self.words @ (self.ngrams @ of_ngrams)])

    def transposed_times(self, for_terms: Floats, for_ngrams: Floats) -> Floats:
        return np.vstack([self.terms.T @ for_terms, self.ngrams.T @ (self.words.T @ for_ngrams)])


class AdditiveSet:
    def __init__(self, documents: pa.Array, labels: Ints) -> None:
        self._labels, self._alphabet = labels, current_alphabet()
        terms, word_columns, ngrams = frequencies(documents, self._alphabet)
        words, least = terms.matrix[:, word_columns], least_documents(_MIN_DOCUMENTS, len(labels))
        common_terms = terms.matrix.getnnz(axis=0) >= least
        common_ngrams = ngrams.matrix.sign().T @ words.getnnz(axis=0) >= least
        blocks = _Blocks(terms.matrix[:, common_terms], words, ngrams.matrix[:, common_ngrams])
        self._blocks, self._present, self._squares = blocks, blocks.power(0), blocks.power(2)
        self._keys = np.append(terms.keys[common_terms], ngrams.keys[common_ngrams])

    def fold(self, held_out: Ints) -> Callable[[float], Floats]:
        _, design, _, fit = self._learner(np.delete(np.arange(len(self._labels)), held_out))

        def scores(setting: float) -> Floats:
            found = fit(setting)
            return found.scores_from_sums(design.times(found.weights)[held_out])

        return scores

    def scorer(self, setting: float) -> AdditiveScorer:
        idf, _, scale, fit = self._learner(np.arange(len(self._labels)))
        found, order = fit(setting), np.argsort(self._keys)
        return AdditiveScorer(
            Vocabulary(self._alphabet, NGRAMS, self._keys[order], idf[order, 0]),
            Coefficients((scale * found.weights)[order], found.bias),
        )

    def _learner(
        self, rows: Ints
    ) -> tuple[Floats, Design, Floats, Callable[[float], Coefficients]]:
        """What is learnt from these rows alone, though its design has all of them.

        That is the IDF, which is 0 for a rare feature; the design; the scale of its columns; and
        the fit at a setting. Folds thus share the matrices, and none is copied.
        """
        members = np.zeros((len(self._labels), self._labels.max() + 1))
        members[rows, self._labels[rows]] = 1
        counts = self._present.transposed_times(members, members)
        frequency = np.minimum(counts.sum(axis=1), len(rows))
        is_common = frequency >= least_documents(_MIN_DOCUMENTS, len(rows))
        idf = (inverse_frequency(frequency, len(rows)) * is_common)[:, None]
        lengths = np.sqrt(self._squares.times(idf**2))
        inverse = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
        scale = _contrast(counts, is_common)[:, None] ** _CONTRAST_POWER
        # Documents keep their mean length, so that a penalty means the same on every corpus.
        if squares := (self._squares.times((idf * scale) ** 2) * inverse**2)[:, rows].sum():
            scale *= np.sqrt(np.count_nonzero(inverse[:, rows]) / squares)
        scale[self._blocks.terms.shape[1] :] *= _NGRAM_SCALE
        values, last = idf * scale, None
        design = Design(
            len(values),
            lambda weights: (self._blocks.times(values * weights) * inverse).sum(axis=0),
            lambda by_row: values * self._blocks.transposed_times(*(by_row * inverse)),
        )

        def fit(inverse_penalty: float) -> Coefficients:
            nonlocal last
            last = logistic_regression(design, members, inverse_penalty, start=last)
            return last

        return idf, design, scale, fit


def _contrast(counts: Floats, is_common: Bools) -> Floats:
    """The standard deviation, between classes, of each feature's log frequency."""
    totals = is_common @ counts + 1
    shares = totals / totals.sum()
    log_frequency = np.log(counts / shares + _SMOOTHING)
    # The floor keeps the scale defined when no feature tells the classes apart.
    return np.sqrt((log_frequency - log_frequency @ shares[:, None]) ** 2 @ shares + 1e-12)
