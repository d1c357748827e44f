"""The array and column types that cross module boundaries, and ways to add up and convert them."""

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Hashes = NDArray[np.uint64]
Batches = Iterator[pa.RecordBatch]

ARROW_TYPES = {
    "string": pa.string(),
    "bigint": pa.int64(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "binary": pa.binary(),
    "array<string>": pa.list_(pa.string()),
    "array<double>": pa.list_(pa.float64()),
}


def packed(items: NDArray[Any], offsets: Ints) -> pa.Array:
    """One binary value for each run of the items, without a copy."""
    byte_offsets = (offsets * items.itemsize).astype(np.int32)
    buffers = [None, pa.py_buffer(byte_offsets), pa.py_buffer(items.view(np.uint8))]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def sums_by(numbers: Ints, values: ArrayLike, size: int = 0) -> Floats:
    """The sum of `values` for each number from 0, for at least `size` numbers."""
    return np.bincount(numbers, np.asarray(values, dtype=np.float64), size).astype(np.float64)


def sum_in_order(terms: Iterable[Floats]) -> Floats:
    """NumPy's sums and matrix products round differently in blocks of other sizes."""
    return reduce(np.add, terms)


def as_python(value: Any) -> Any:
    """With Python's own values in place of NumPy's scalars and vectors, also inside containers."""
    if isinstance(value, np.floating):
        return float(str(value))  # `item` would turn a float32 0.9 into 0.8999999761581421
    if isinstance(value, np.integer | np.bool_ | np.str_):
        return value.item()
    if isinstance(value, np.ndarray) and value.ndim < 2:
        return as_python(list(value) if value.ndim else value[()])
    if type(value) is dict:
        return {as_python(key): as_python(each) for key, each in value.items()}
    return type(value)(map(as_python, value)) if type(value) in (list, tuple) else value


def offsets_of(sizes: ArrayLike) -> Ints:
    """Where each of several consecutive runs of these sizes starts, and where the last ends."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def take_runs(offsets: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    """The offsets of the chosen runs once they are put together, and their elements' old places."""
    sizes = np.diff(offsets)[chosen]
    new = offsets_of(sizes)
    return new, np.arange(new[-1]) + np.repeat(offsets[chosen] - new[:-1], sizes)
