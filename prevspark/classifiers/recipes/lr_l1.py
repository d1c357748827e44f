"""L1 logistic regression on word counts (Keith and O'Connor 2018, section 5.2)."""

import inspect
from functools import partial

import numpy as np
from scipy import sparse

from prevspark.arrays import Ints
from prevspark.classifiers.linear import Coefficients
from prevspark.classifiers.recipes.word_counts import WordCounts
from prevspark.classifiers.training import Recipe, powers_of_two


def fit(matrix: sparse.csr_matrix, labels: Ints, inverse_penalty: float) -> Coefficients:
    from sklearn.linear_model import LogisticRegression

    # scikit-learn 1.8 replaced `penalty` by `l1_ratio`.
    penalty = inspect.signature(LogisticRegression).parameters.get("penalty")
    l1 = {"penalty": "l1"} if penalty and penalty.default == "l2" else {"l1_ratio": 1.0}
    classes = np.arange(labels.max() + 1)
    targets = classes[1:] if len(classes) == 2 else classes
    fits = [
        LogisticRegression(
            C=inverse_penalty, solver="liblinear", max_iter=1000, random_state=0, **l1
        ).fit(matrix, labels == target)
        for target in targets
    ]
    weights = np.column_stack([fit.coef_[0] for fit in fits])
    bias = np.array([fit.intercept_[0] for fit in fits])
    return Coefficients(weights, bias, one_vs_rest=len(targets) > 1)


RECIPE = Recipe(partial(WordCounts, fit), powers_of_two(-11, 13))
