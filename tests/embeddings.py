"""Simulated embeddings, for which the true log-odds are known."""

import numpy as np


def embedded(labels, dimensions=24, distance=2.0, seed=0, model=0):
    """Normal around two centres that are `distance` apart, and the log of each likelihood ratio."""
    shape = np.random.default_rng([model, dimensions])
    axis = np.linalg.qr(shape.normal(size=(dimensions, 1)))[0][:, 0]
    noise = np.random.default_rng(seed).normal(size=(len(labels), dimensions))
    vectors = noise + distance * (np.asarray(labels, float)[:, None] - 0.5) * axis
    return vectors + shape.normal(size=dimensions), distance * vectors @ axis


def from_a_transformer(count, model, dimensions=64, seed=0, topic=0.0):
    """Ends in layer normalisation with gains that are the model's own, and has norm 1."""
    shape = np.random.default_rng([model, dimensions])
    gains, centre, away = shape.lognormal(0, 0.5, dimensions), *shape.normal(size=(2, dimensions))
    hidden = np.random.default_rng(seed).normal(size=(count, dimensions)) + centre + topic * away
    vectors = (hidden - hidden.mean(axis=1, keepdims=True)) * gains
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
