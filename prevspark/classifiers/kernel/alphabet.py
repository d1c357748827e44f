"""What each Unicode character is to the tokeniser, and what it is folded to.

A model stores the alphabet that it was trained with, so that it scores alike on every Python,
whichever Unicode version that has.
"""

import functools
import unicodedata

import numpy as np
from numpy.typing import NDArray

# SPACE separates tokens. A run of WORD characters is a token, and so is each SOLO character.
# IGNORED characters vanish without separating anything.
SPACE, WORD, SOLO, IGNORED = range(4)
KIND_BITS = 2

# Later planes hold only tags and private-use characters, which count as spaces.
SIZE = 0x40000

Alphabet = NDArray[np.int32]  # by code point: (folded - code point) << KIND_BITS | kind

# Written without spaces, so the character is the only unit that needs no dictionary.
_UNSPACED_SCRIPTS = (
    range(0x0E00, 0x10A0),  # Thai, Lao, Tibetan, Myanmar
    range(0x1780, 0x1800),  # Khmer
    range(0x3005, 0x3100),  # Japanese kana
    range(0x3400, 0xA000),  # Han
    range(0x20000, SIZE),  # rare Han
)
_VARIATION_SELECTORS = range(0xFE00, 0xFE10)
_STRAIGHT_QUOTES = {"‘": "'", "’": "'", "“": '"', "”": '"'}
_ZERO_WIDTH_SPACE = "\u200b"
_BLOCK, _UNIFORM_FROM = 256, 0x3400  # from there, the scripts above begin and end with a block


def fold(character: str) -> str:
    """One character for all the cases, widths and typographic forms of `character`."""
    plain = unicodedata.normalize("NFKC", character)
    plain = plain if len(plain) == 1 else character
    folded = plain.casefold()
    return _STRAIGHT_QUOTES.get(plain) or (folded if len(folded) == 1 else plain.lower()[0])


def kind_of(character: str) -> int:
    category = unicodedata.category(character)
    if category[0] == "Z" or category in ("Cc", "Cs") or character == _ZERO_WIDTH_SPACE:
        return SPACE
    if category == "Cf" or ord(character) in _VARIATION_SELECTORS:
        return IGNORED
    if category[0] in "LMN" and not any(ord(character) in script for script in _UNSPACED_SCRIPTS):
        return WORD
    return SOLO


@functools.cache
def current_alphabet() -> Alphabet:
    def entry(character: str) -> int:
        folded = fold(character)
        return (ord(folded) - ord(character)) << KIND_BITS | kind_of(folded)

    entries = []
    for first in range(0, SIZE, _BLOCK):
        block = "".join(map(chr, range(first, first + _BLOCK)))
        # Most blocks are all Han, all Hangul or all unassigned, and one character speaks for them.
        is_uniform = len(set(map(unicodedata.category, block))) == 1 and first >= _UNIFORM_FROM
        if is_uniform and unicodedata.normalize("NFKC", block).casefold() == block:
            entries += [entry(block[0])] * _BLOCK
        else:
            entries += map(entry, block)
    return np.array(entries, dtype=np.int32)
