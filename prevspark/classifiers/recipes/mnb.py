"""Multinomial naive Bayes (Keith and O'Connor 2018, section 4.1)."""

from functools import partial

import numpy as np
from scipy import sparse

from prevspark.arrays import Ints
from prevspark.classifiers.linear import Coefficients
from prevspark.classifiers.recipes.word_counts import WordCounts, class_word_counts
from prevspark.classifiers.training import Recipe, powers_of_two


def fit(matrix: sparse.csr_matrix, labels: Ints, pseudocount: float) -> Coefficients:
    counts = class_word_counts(matrix, labels) + pseudocount / matrix.shape[1]
    log_word_probability = np.log(counts / counts.sum(axis=0))
    return Coefficients.from_class_logits(log_word_probability, np.log(np.bincount(labels)))


# Each setting takes milliseconds, and the loss can have two dips: all of them are tried.
RECIPE = Recipe(partial(WordCounts, fit), powers_of_two(17, 1), patience=None)
