"""L1 logistic regression on word counts (Keith and O'Connor 2018, section 5.2)."""

import inspect
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from prevspark.arrays import Ints
from prevspark.classifiers.linear import Coefficients
from prevspark.classifiers.recipes.word_counts import WordCounts
from prevspark.classifiers.training import Recipe, powers_of_two

# scikit-learn 1.8 replaced `penalty` by `l1_ratio`.
_PENALTY = inspect.signature(LogisticRegression).parameters.get("penalty")
_L1 = {"penalty": "l1"} if _PENALTY and _PENALTY.default == "l2" else {"l1_ratio": 1.0}


def fit(matrix: sparse.csr_matrix, labels: Ints, inverse_penalty: float) -> Coefficients:
    classes = np.arange(labels.max() + 1)
    targets = classes[1:] if len(classes) == 2 else classes
    fits = [
        LogisticRegression(
            C=inverse_penalty, solver="liblinear", max_iter=1000, random_state=0, **_L1
        ).fit(matrix, labels == target)
        for target in targets
    ]
    weights = np.column_stack([fit.coef_[0] for fit in fits])
    bias = np.array([fit.intercept_[0] for fit in fits])
    return Coefficients(weights, bias, one_vs_rest=len(targets) > 1)


RECIPE = Recipe(partial(WordCounts, fit), powers_of_two(-11, 13))
