"""Documents as a sparse matrix, for training."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from prevspark.arrays import Floats, Hashes, Ints
from prevspark.classifiers.kernel.alphabet import Alphabet, current_alphabet
from prevspark.classifiers.kernel.counts import list_keys
from prevspark.classifiers.kernel.texts import texts_of
from prevspark.classifiers.kernel.tokeniser import Ngrams, scratch_for

_DOCUMENTS_AT_ONCE = 2_000
_MIN_DOCUMENTS = 5


@dataclass(frozen=True)
class Vocabulary:
    alphabet: Alphabet
    ngrams: Ngrams
    keys: Hashes  # sorted; one column of the matrix each
    idf: Floats | None  # None for plain counts

    @classmethod
    def learn(cls, documents: pa.Array) -> "Vocabulary":
        """The common words."""
        alphabet = current_alphabet()
        frequency = pd.concat(
            pd.Series(counts.getnnz(axis=0), index=keys)
            for keys, counts in _counts(documents, alphabet, Ngrams())
        )
        frequency = frequency.groupby(level=0).sum()
        kept = common_words(frequency.to_numpy(), len(documents))
        return cls(alphabet, Ngrams(), frequency.index.to_numpy(np.uint64)[kept], None)

    def counts(self, documents: pa.Array) -> sparse.csr_matrix:
        columns = pd.Index(self.keys)
        parts = []
        for keys, counts in _counts(documents, self.alphabet, self.ngrams):
            column = columns.get_indexer(keys)
            known = np.flatnonzero(column >= 0)
            shape = (len(keys), len(columns))
            parts.append(
                counts @ sparse.csr_matrix((np.ones(len(known)), (known, column[known])), shape)
            )
        return sparse.vstack(parts, format="csr").sorted_indices()


def common_words(frequency: Ints, documents: int) -> Ints:
    return np.flatnonzero(frequency >= least_documents(_MIN_DOCUMENTS, documents))


def least_documents(usual: int, documents: int) -> int:
    """That a feature must occur in. A handful of documents would be left with none by `usual`."""
    return min(usual, max(1, documents // 20))


def inverse_frequency(frequency: Floats, documents: int) -> Floats:
    return 1 + np.log((1 + documents) / (1 + frequency))


def _counts(
    documents: pa.Array, alphabet: Alphabet, ngrams: Ngrams
) -> Iterator[tuple[Hashes, sparse.csr_matrix]]:
    """For each stretch of documents, the keys in it and a matrix with a column for each."""
    for first in range(0, max(1, len(documents)), _DOCUMENTS_AT_ONCE):
        texts = texts_of(documents.slice(first, _DOCUMENTS_AT_ONCE))
        keys, firsts = list_keys(texts, alphabet, ngrams, scratch_for(texts.longest, ngrams))
        yield counts_by_key(keys, firsts)


def counts_by_key(keys: Hashes, firsts: Ints) -> tuple[Hashes, sparse.csr_matrix]:
    """The distinct keys, and how often each row has each. `firsts` says where each row begins."""
    columns, distinct = pd.factorize(keys)
    shape = (len(firsts) - 1, len(distinct))
    # Going through the other layout sorts by counting, which is the quickest way to add up.
    counts = sparse.csr_matrix((np.ones(len(keys)), columns, firsts), shape).tocsc()
    counts.sum_duplicates()
    return distinct, counts.tocsr()
