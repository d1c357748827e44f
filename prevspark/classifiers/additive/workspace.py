"""The memory that the additive kernels work in."""

import numpy as np

from prevspark.arrays import Floats, Hashes, Ints
from prevspark.classifiers.kernel.additive import KEY, NGRAMS, SQUARES, SUMS, Table
from prevspark.classifiers.kernel.key_table import KeyTable
from prevspark.classifiers.kernel.tokeniser import Scratch, scratch_for

_HUGE_PAGE = 2**21


def scratches(longest_document: int, spelt_bytes: int) -> tuple[Scratch, Scratch]:
    """One for a document's words and phrases, and one to spell words of so many bytes in all."""
    scratch = scratch_for(longest_document, NGRAMS)
    return scratch, scratch_for(spelt_bytes, NGRAMS)._replace(text=scratch.text)


def no_words(most: int, outputs: int) -> Table:
    """With room for at least `most` words."""
    return _empty(most.bit_length() + 1, outputs, np.zeros(0, np.uint64))


def feature_table(hashed: tuple[KeyTable, Ints], rows: Floats) -> Table:
    """`rows` has each feature's squared value, and then its value times each weight."""
    (multipliers, keys, shift), slots = hashed
    table = _empty(64 - int(shift), rows.shape[1] - 1, multipliers)
    table.cells[KEY :: table.width] = keys
    table.floats.reshape(len(keys), -1)[slots, 2 * SQUARES :: 2] = rows
    return table


def _empty(bits: int, outputs: int, multipliers: Hashes) -> Table:
    width = SUMS + outputs
    # NumPy asks for huge pages from 4 MB on, and they spare the processor many a look-up.
    memory = np.zeros(max(width << bits, _HUGE_PAGE // 8) + _HUGE_PAGE // 8, np.uint64)
    cells = memory[-memory.ctypes.data % _HUGE_PAGE // 8 :][: width << bits]
    shape = np.uint64(width), np.uint64(64 - bits)
    return Table(cells, cells.view(np.float32), *shape, multipliers, np.zeros(2, np.uint64))
