"""The sparse additive log-linear model, SAGE (Keith and O'Connor 2018, Eq. 8).

A class's word distribution is proportional to background * exp(eta), and eta maximises

    sum_w count_w * log phi_w  -  penalty * sum_w |eta_w|.

The optimum needs no iterative solver. Its conditions say that a word's expected count is
scale * background_w where eta_w = 0, and is otherwise exactly `penalty` away from its observed
count. The expected counts must add up to the observed total, which fixes the one unknown, scale.
"""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import log_softmax

from prevspark.arrays import Floats, Ints
from prevspark.classifiers.linear import Coefficients
from prevspark.classifiers.recipes.word_counts import WordCounts, class_word_counts
from prevspark.classifiers.training import Recipe, powers_of_two


def deviations(counts: Floats, background: Floats, penalty: float) -> Floats:
    """The optimal eta for one class."""
    if not counts.any():
        return np.zeros(len(counts))

    def expected(log_scale: float) -> Floats:
        return np.clip(np.exp(log_scale) * background, counts - penalty, counts + penalty)

    total = counts.sum()
    log_scale = brentq(lambda log_scale: expected(log_scale).sum() - total, -60, 60, xtol=1e-13)
    return np.log(expected(log_scale) / (np.exp(log_scale) * background))


def fit(matrix: sparse.csr_matrix, labels: Ints, penalty: float) -> Coefficients:
    counts = class_word_counts(matrix, labels)
    background = counts.sum(axis=1) / counts.sum()
    eta = np.column_stack([deviations(own, background, penalty) for own in counts.T])
    log_word_probability = log_softmax(np.log(background)[:, None] + eta, axis=0)
    return Coefficients.from_class_logits(log_word_probability, np.log(np.bincount(labels)))


# The model takes words for independent, so it is far too sure of a long document. By the raw
# cross-entropy, as in the paper, the best penalty is then one that leaves a dozen words.
RECIPE = Recipe(
    partial(WordCounts, fit), powers_of_two(11, -9), patience=None, calibrated_choice=True
)
