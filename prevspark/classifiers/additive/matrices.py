"""Labelled documents as two sparse matrices: their words and phrases, and the words' n-grams."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from prevspark.arrays import Hashes, Ints
from prevspark.classifiers.additive.workspace import no_words, scratches
from prevspark.classifiers.features import counts_by_key
from prevspark.classifiers.kernel.additive import MOST_REPEATS, NGRAMS, list_features
from prevspark.classifiers.kernel.alphabet import Alphabet
from prevspark.classifiers.kernel.texts import Texts, texts_of

_BYTES_AT_ONCE = 2**20


@dataclass(frozen=True)
class Frequencies:
    """How often each row has each key, as 1 + the log of the count."""

    keys: Hashes  # by column
    matrix: sparse.csr_matrix

    @classmethod
    def of(cls, keys: Hashes, lengths: Ints) -> "Frequencies":
        distinct, matrix = counts_by_key(keys, np.append(0, np.cumsum(lengths)))
        matrix.data = 1 + np.log(np.minimum(matrix.data, MOST_REPEATS))
        return cls(distinct, matrix)


def frequencies(documents: pa.Array, alphabet: Alphabet) -> tuple[Frequencies, Ints, Frequencies]:
    """The documents' words and phrases, the columns that are words, and those words' n-grams."""
    keys, lengths, words, ngrams, spelt_lengths = map(
        np.concatenate,
        zip(*(_listed(texts, alphabet) for texts in _stretches(documents)), strict=True),
    )
    terms, spellings = Frequencies.of(keys, lengths), Frequencies.of(ngrams, spelt_lengths)
    columns, first = np.unique(pd.Index(terms.keys).get_indexer(words), return_index=True)
    return terms, columns, Frequencies(spellings.keys, spellings.matrix[first])


def _stretches(documents: pa.Array) -> Iterator[Texts]:
    whole = texts_of(documents)
    cuts = np.flatnonzero(np.diff(whole.offsets[:-1] // _BYTES_AT_ONCE)) + 1
    for first, after in zip([0, *cuts], [*cuts, len(documents)], strict=True):
        yield whole._replace(offsets=whole.offsets[first : after + 1])


def _listed(texts: Texts, alphabet: Alphabet) -> tuple[Hashes, Ints, Hashes, Hashes, Ints]:
    size = int(texts.offsets[-1] - texts.offsets[0])
    scratch, spelling = scratches(texts.longest, size)
    keys, words = np.empty(NGRAMS.longest * size, np.uint64), np.empty(size, np.uint64)
    firsts, first_ngrams = np.zeros(len(texts.offsets), np.int64), np.zeros(size + 1, np.int64)
    met = no_words(size, 0)
    count = list_features(
        texts, alphabet, scratch, spelling, met, keys, firsts, words, first_ngrams
    )
    return (
        keys[: firsts[-1]].copy(),
        np.diff(firsts),
        words[:count].copy(),
        spelling.keys[: first_ngrams[count]].copy(),
        np.diff(first_ngrams[: count + 1]),
    )
