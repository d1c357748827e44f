"""A perfect hash of a vocabulary's keys, so that looking one up takes no branch.

A key's first bits choose a multiplier, and the first bits of the product are its slot. Each
multiplier is drawn until its keys land on free slots (hash and displace: Pagh 1999).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from prevspark.arrays import Hashes, Ints
from prevspark.classifiers.kernel.simd import zero_unless
from prevspark.compiled import inlined
from prevspark.exceptions import PrevsparkError

_MOST_DRAWS = 10_000
_SHARING_BITS = uint64(2)  # a multiplier for every four slots, so that they stay in the cache


class KeyTable(NamedTuple):
    """Slot 0 holds no key, and stands for every unknown one."""

    multipliers: Hashes
    keys: Hashes  # by slot
    shift: np.uint64


@inlined
def only_slot_of(multipliers: Hashes, shift: Any, key: Any) -> Any:
    """Where the key is, if it is known."""
    return key * multipliers[key >> shift >> _SHARING_BITS] >> shift


@inlined
def slot_of(multipliers: Hashes, keys: Hashes, shift: Any, key: Any) -> Any:
    slot = only_slot_of(multipliers, shift, key)
    return zero_unless(keys[slot] == key, slot)


def key_table(keys: Hashes) -> tuple[KeyTable, Ints]:
    """The table, and the slot of each key."""
    bits = max(2 * len(keys) + 1, 4).bit_length()
    table = KeyTable(
        np.ones(2**bits >> int(_SHARING_BITS), uint64), np.zeros(2**bits, uint64), uint64(64 - bits)
    )
    random, slots = np.random.default_rng(0), np.zeros(len(keys), np.int64)
    buckets = (keys >> table.shift >> _SHARING_BITS).astype(np.int64)
    sizes = np.bincount(buckets)[buckets]
    # The fullest buckets go first, while most slots are free.
    later, waiting = [np.flatnonzero(sizes == size) for size in np.unique(sizes)], slots[:0]
    for _ in range(_MOST_DRAWS):
        if later and not len(waiting):
            waiting = np.append(waiting, later.pop())
        bucket = buckets[waiting]
        table.multipliers[bucket] = random.integers(2**64, size=len(bucket), dtype=uint64)
        slot = (keys[waiting] * table.multipliers[bucket] >> table.shift).astype(np.int64)
        _, same_slot, claims = np.unique(slot, return_inverse=True, return_counts=True)
        clashes = (slot == 0) | (table.keys[slot] != 0) | (claims[same_slot] > 1)
        again = np.isin(bucket, bucket[clashes])
        placed, waiting = waiting[~again], waiting[again]
        table.keys[slot[~again]], slots[placed] = keys[placed], slot[~again]
        if not (len(waiting) or later):
            return table, slots
    raise PrevsparkError("The model's features are damaged. Fit it again.")
