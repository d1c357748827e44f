"""L2 logistic regression on a matrix that is known only by its products, by Newton's method.

scikit-learn takes no such matrix, and importing it would take longer than a fit does.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from prevspark.arrays import Floats
from prevspark.classifiers.linear import Coefficients

# The search ends after a step that was to gain less than this share of the loss. What is then left
# to gain is about its square.
_TOLERANCE = 0.01
_RESIDUAL_LEFT = 0.1  # by the conjugate gradients of one step
_MOST_STEPS = 100


class Design(NamedTuple):
    features: int
    times: Callable[[Floats], Floats]
    transposed_times: Callable[[Floats], Floats]


def logistic_regression(
    design: Design, members: Floats, inverse_penalty: float, start: Coefficients | None = None
) -> Coefficients:
    """Minimises the summed log loss, plus half the squared weights over `inverse_penalty`.

    `members` has a 1 in each row's class. A row with none is left out.
    """
    if start is None:
        no_weights = np.zeros((design.features, members.shape[1]))
        start = Coefficients.from_class_logits(no_weights, np.log(members.sum(axis=0)))
    width = len(start.bias)
    penalties = np.append(np.full(design.features, 1 / inverse_penalty), 0)[:, None]

    # The last row of a point holds the biases.
    def logits_at(point: Floats) -> Floats:
        return design.times(point[:-1]) + point[-1]

    def slope_from(by_row: Floats, point: Floats) -> Floats:
        return np.vstack([design.transposed_times(by_row), by_row.sum(axis=0)]) + penalties * point

    def loss_at(point: Floats) -> tuple[float, Floats]:
        logits = np.pad(logits_at(point), ((0, 0), (members.shape[1] - width, 0)))
        logs = log_softmax(logits, axis=1)
        loss = np.vdot(point, penalties * point) / 2 - np.vdot(members, logs)
        return loss, np.exp(logs[:, -width:]) * members.sum(axis=1, keepdims=True)

    def curvature_along(direction: Floats) -> Floats:
        moved = chances * logits_at(direction)
        return slope_from(moved - chances * moved.sum(axis=1, keepdims=True), direction)

    point = np.vstack([start.weights, start.bias])
    loss, chances = loss_at(point)
    for _ in range(_MOST_STEPS):
        downhill = -slope_from(chances - members[:, -width:], point)
        step = _conjugate_gradients(curvature_along, downhill)
        is_last = np.vdot(downhill, step) / 2 < _TOLERANCE * loss
        while (found := loss_at(point + step))[0] > loss:
            step /= 2
        point, (loss, chances) = point + step, found
        if is_last:
            break
    return Coefficients(point[:-1], point[-1])


def _conjugate_gradients(times: Callable[[Floats], Floats], target: Floats) -> Floats:
    solution, residual, direction = np.zeros_like(target), target, target
    square = np.vdot(residual, residual)
    enough = max(square * _RESIDUAL_LEFT**2, 1e-18)
    for _ in range(_MOST_STEPS):
        if square <= enough:
            break
        product = times(direction)
        size = square / np.vdot(direction, product)
        solution, residual = solution + size * direction, residual - size * product
        square, before = np.vdot(residual, residual), square
        direction = residual + square / before * direction
    return solution
