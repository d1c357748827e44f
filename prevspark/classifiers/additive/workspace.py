"""The memory that the additive kernels work in."""

import numpy as np

from prevspark.classifiers.kernel.additive import NGRAMS, Words
from prevspark.classifiers.kernel.tokeniser import Scratch, scratch_for


def scratches(longest_document: int, spelt_bytes: int) -> tuple[Scratch, Scratch]:
    """One for a document's words and phrases, and one to spell words of so many bytes in all."""
    scratch = scratch_for(longest_document, NGRAMS)
    return scratch, scratch_for(spelt_bytes, NGRAMS)._replace(text=scratch.text)


def no_words(most: int, width: int) -> Words:
    """Room for at least `most` words. `width` is that of the rows of `Terms`."""
    bits = most.bit_length() + 1
    return Words(
        np.zeros((2**bits, 2), np.uint64),
        np.uint64(64 - bits),
        np.empty((2 ** (bits - 1), 2 * width)),
        np.zeros(1, np.int64),
    )
