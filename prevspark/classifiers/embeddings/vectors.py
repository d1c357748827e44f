"""Embeddings between Arrow's lists and NumPy's matrices."""

import hashlib
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prevspark.arrays import Bools, Hashes, Ints

Vectors = NDArray[np.floating[Any]]  # (n, dimensions), in single or double precision

_SKETCHED = 16  # random directions, along which near rows are searched for
_NEAR = 0.02  # of the rows' distance from their mean


def matrix_of(lists: pa.Array, dimensions: int) -> tuple[Bools, Vectors]:
    """Which lists have this length, and those as rows. It is a view, unless some are left out."""
    fits = pc.list_value_length(lists).fill_null(0).to_numpy() == dimensions
    numbers = (lists if fits.all() else lists.filter(pa.array(fits))).flatten()
    return fits, numbers.to_numpy(zero_copy_only=False).reshape(-1, dimensions)


def lists_of(vectors: Vectors) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])


def are_usable(vectors: Vectors) -> Bools:
    """All zeros is what many programs store for a document that they failed to embed."""
    return np.asarray(np.isfinite(vectors).all(axis=1) & vectors.any(axis=1))


def first_copies(vectors: Vectors) -> Ints:
    """For each row, the first that is equal to it but for an encoder's rounding errors."""
    from scipy.spatial import KDTree

    _, firsts, distinct = np.unique(
        vector_digests(lists_of(vectors)), return_index=True, return_inverse=True
    )
    spread = vectors.std(axis=0)
    # In few dimensions different documents come as near as copies do.
    if np.count_nonzero(spread) >= _SKETCHED:
        scales = 1 / np.maximum(spread, 0.1 * np.median(spread[spread > 0]))
        axes = np.random.default_rng(0).normal(size=(len(spread), _SKETCHED)) * scales[:, None]
        sketches = vectors[firsts] @ axes
        tree, reach = KDTree(sketches), _NEAR * np.linalg.norm(sketches.std(axis=0))
        waiting = tree.query(sketches, 2, distance_upper_bound=reach)[0][:, 1] < np.inf
        for row in np.flatnonzero(waiting):
            if waiting[row]:
                near = [
                    each for each in tree.query_ball_point(sketches[row], reach) if waiting[each]
                ]
                firsts[near], waiting[near] = firsts[near].min(), False
    return firsts[distinct]


def vector_digests(lists: pa.Array) -> Hashes:
    """In single precision, which survives a CSV file. Stored models hold these digests."""
    numbers = (np.array(each or (), dtype=float).astype("<f4") + 0 for each in lists.to_pylist())
    return np.frombuffer(b"".join(hashlib.sha256(each).digest()[:8] for each in numbers), "<u8")
