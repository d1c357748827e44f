"""Embeddings between Arrow's lists and NumPy's matrices."""

import hashlib
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prevspark.arrays import Bools, Hashes

Vectors = NDArray[np.floating[Any]]  # (n, dimensions), in single or double precision


def matrix_of(lists: pa.Array, dimensions: int) -> tuple[Bools, Vectors]:
    """Which lists have this length, and those as rows. It is a view, unless some are left out."""
    fits = pc.list_value_length(lists).fill_null(0).to_numpy() == dimensions
    numbers = (lists if fits.all() else lists.filter(fits)).flatten()
    return fits, numbers.to_numpy(zero_copy_only=False).reshape(-1, dimensions)


def lists_of(vectors: Vectors) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])


def are_usable(vectors: Vectors) -> Bools:
    """All zeros is what many programs store for a document that they failed to embed."""
    return np.asarray(np.isfinite(vectors).all(axis=1) & vectors.any(axis=1))


def vector_digests(lists: pa.Array) -> Hashes:
    """In single precision, which survives a CSV file. Stored models hold these digests."""
    numbers = (np.array(each or (), dtype=float).astype("<f4") + 0 for each in lists.to_pylist())
    return np.frombuffer(b"".join(hashlib.sha256(each).digest()[:8] for each in numbers), "<u8")
