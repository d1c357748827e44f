"""Texts that occur more than once. Case and spacing do not make a text another."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from prevspark.arrays import Hashes, Ints
from prevspark.classifiers.embeddings.vectors import vector_digests


def text_digests(texts: Iterable[str]) -> Hashes:
    """Stored models hold these, so they must stay what they are."""
    plain = (" ".join(text.casefold().split()).encode(errors="replace") for text in texts)
    return np.frombuffer(b"".join(hashlib.sha256(text).digest()[:8] for text in plain), "<u8")


def content_digests(contents: pa.Array) -> Hashes:
    """Of texts, or of embeddings."""
    if pa.types.is_nested(contents.type):
        return vector_digests(contents)
    return text_digests(contents.fill_null("").to_pylist())


def one_row_for_each(digests: Hashes, labels: Ints, seed: int) -> Ints:
    """For each distinct digest, a row with its commonest label, in the rows' order.

    A tie is broken at random, so that it favours no class.
    """
    rows = pd.DataFrame({"digest": digests, "label": labels})
    votes = rows.groupby(["digest", "label"])["label"].transform("size")
    rows["votes"] = votes + np.random.default_rng(seed).random(len(rows))
    return np.sort(rows.groupby("digest")["votes"].idxmax().to_numpy())
