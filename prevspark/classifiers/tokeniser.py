"""The one tokeniser: UTF-8 bytes in, a 64-bit key for each feature out.

Training and scoring both get their keys here, so they cannot disagree. Stored models depend on
every key staying what it is. Keys of words are odd, those of character n-grams even, and none is
zero. Indexes are unsigned in the hot loops, where Numba would test each one for being negative.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from prevspark.arrays import Bytes, Hashes
from prevspark.classifiers.alphabet import IGNORED, KIND_BITS, SOLO, SPACE, WORD, Alphabet
from prevspark.classifiers.simd import (
    BLOCK,
    bit_count,
    bytes_equal,
    fold_ascii,
    load_eight,
    lowest_bit,
    store_bits,
)
from prevspark.compiled import compiled_in_place, inlined

_SOLO_REST = 3  # the kind of a SOLO character's later bytes
_ODD = uint64(0x9E3779B97F4A7C15)
_ONE = uint64(1)


class Ngrams(NamedTuple):
    """Runs of 1 to `words` tokens, and of `shortest` to `longest` characters (0: none)."""

    words: int = 1
    shortest: int = 0
    longest: int = 0


class Scratch(NamedTuple):
    """Working space for one document at a time."""

    text: Bytes
    kinds: Bytes
    lasts: Bytes  # 0x80 at the last byte of each token
    starts: NDArray[np.uint32]
    are_long: Bytes  # by token
    keys: Hashes


def scratch_for(longest_document: int, ngrams: Ngrams) -> Scratch:
    characters = longest_document + 2 * BLOCK
    # Folding can turn two bytes into three. Padding gives a one-letter word three characters.
    keys_per_character = ngrams.words + (2 * (ngrams.longest - ngrams.shortest + 1))
    return Scratch(
        np.empty(2 * characters, np.uint8),
        np.empty(2 * characters, np.uint8),
        np.empty(2 * characters, np.uint8),
        np.empty(characters, np.uint32),
        np.empty(characters, np.uint8),
        np.empty(characters * keys_per_character, np.uint64),
    )


@inlined
def _mix(state: Any, value: Any) -> Any:
    return ((state ^ (state >> uint64(29))) + value) * _ODD


@inlined
def _decode(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The code point at `at` and its length. A byte that is not valid UTF-8 reads as a space."""
    lead = np.int64(data[at])
    if lead < 0x80:
        return lead, 1  # type: ignore[return-value]
    size = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    if lead < 0xC2 or lead > 0xF4 or at + size > end:
        return 32, 1
    code_point = lead & (0x7F >> size)
    for following in range(at + 1, at + size):
        if data[following] & 0xC0 != 0x80:
            return 32, 1
        code_point = code_point << 6 | data[following] & 0x3F
    return code_point, size  # type: ignore[return-value]


@inlined
def _encode(code_point: int, kind: int, text: Bytes, kinds: Bytes, at: int) -> int:
    size = 1 + (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000)
    for following in range(at + size - 1, at, -1):
        text[following] = 0x80 | code_point & 0x3F
        kinds[following] = _SOLO_REST if kind == SOLO else kind
        code_point >>= 6
    text[at] = code_point if size == 1 else 0xF00 >> size & 0xFF | code_point
    kinds[at] = kind
    return size


@compiled_in_place
def _fold(data: Bytes, read: int, end: int, alphabet: Alphabet, text: Bytes, kinds: Bytes) -> int:
    """Write the folded text, and the kind of each of its bytes. Returns its length."""
    write = 0
    while read < end:
        if data[read] < 0x80 and read + BLOCK <= len(data):
            not_ascii = fold_ascii(data, read, text, write, kinds, write)
            if not_ascii == 0 and read + BLOCK <= end:
                read, write = read + BLOCK, write + BLOCK
            else:
                done = min(lowest_bit(not_ascii), end - read)
                read, write = read + done, write + done
            continue
        code_point, size = _decode(data, read, end)
        read += size
        entry = alphabet[code_point] if code_point < len(alphabet) else SPACE
        kind = entry & (1 << KIND_BITS) - 1
        if kind != IGNORED:
            write += _encode(code_point + (entry >> KIND_BITS), kind, text, kinds, write)
    for padding in range(BLOCK):
        kinds[uint64(write + padding)] = SPACE
    return write


@inlined
def _append_positions(bits: Any, base: int, positions: Any, count: int) -> int:
    """Writes 16 at a time, needed or not: a loop of varying length mispredicts its exit."""
    total = count + bit_count(bits)
    while count < total:
        for step in range(16):
            positions[uint64(count + step)] = base + lowest_bit(bits)
            bits &= bits - _ONE
        count += 16
    return total


@compiled_in_place
def _split(kinds: Bytes, length: int, starts: Any, lasts: Bytes) -> int:
    """List where each token starts, and mark where it ends. Returns the number of tokens."""
    started, word_before = 0, uint64(0)
    for base in range(0, length, BLOCK):
        word = bytes_equal(kinds, base, WORD)
        goes_on = word & bytes_equal(kinds, base + 1, WORD)
        store_bits(lasts, base, ~(goes_on | bytes_equal(kinds, base + 1, _SOLO_REST)))
        start = word & ~(word << _ONE | word_before) | bytes_equal(kinds, base, SOLO)
        word_before = word >> uint64(63)
        started = _append_positions(start, base, starts, started)
    return started


@inlined
def _next_eight(text: Bytes, lasts: Bytes, at: Any) -> tuple[Any, Any]:
    """Up to eight bytes of a token as a number, and whether more follow."""
    marks = load_eight(lasts, at)
    return load_eight(text, at) & (marks ^ (marks - _ONE)), marks == uint64(0)


@compiled_in_place
def _word_keys(scratch: Scratch, tokens: int, words: int) -> int:
    text, _, lasts, starts, are_long, keys = scratch
    for token in range(tokens):
        piece, are_long[uint64(token)] = _next_eight(text, lasts, np.int64(starts[uint64(token)]))
        keys[uint64(token)] = piece * _ODD | _ONE
    # Tokens of over eight bytes are finished apart, to keep a branch out of the loop above.
    store_bits(are_long, tokens, uint64(0))
    for base in range(0, tokens, BLOCK):
        unfinished = bytes_equal(are_long, base, 1)
        while unfinished:
            long_token = uint64(base + lowest_bit(unfinished))
            unfinished &= unfinished - _ONE
            at = np.int64(starts[long_token])
            key, is_long = load_eight(text, at) * _ODD, True
            while is_long:
                at += 8
                piece, is_long = _next_eight(text, lasts, at)
                key = _mix(key, piece)
            keys[long_token] = key | _ONE
    count, shorter = tokens, 0
    for run in range(2, words + 1):
        longer = count
        for token in range(tokens - run + 1):
            keys[count] = _mix(keys[shorter + token], keys[token + run - 1]) | _ONE
            count += 1
        shorter = longer
    return count


@compiled_in_place
def stretch_end(kinds: Bytes, at: int) -> int:
    """The first space from `at` on."""
    step = BLOCK
    while step == BLOCK:
        step = lowest_bit(bytes_equal(kinds, at, SPACE))
        at += step
    return at


@compiled_in_place
def character_keys(scratch: Scratch, at: int, end: int, ngrams: Ngrams, count: int) -> int:
    """Append the n-grams of a stretch between spaces, which is padded with one at both ends."""
    text, characters, keys = scratch.text, scratch.starts, scratch.keys
    characters[0], padded = 32, 1
    while at < end:
        code_point, size = _decode(text, at, end)
        characters[padded] = code_point
        at, padded = at + size, padded + 1
    characters[padded] = 32
    for first in range(padded + 1):
        key = _ODD
        for size in range(1, min(ngrams.longest, padded + 1 - first) + 1):
            key = _mix(key, uint64(characters[uint64(first + size - 1)]))
            keys[uint64(count)] = key & ~_ONE | uint64(2)
            count += size >= ngrams.shortest
    return count


@inlined
def fold_and_word_keys(
    data: Bytes, start: int, end: int, alphabet: Alphabet, ngrams: Ngrams, scratch: Scratch
) -> tuple[int, int]:
    """Returns the length of the folded text in `scratch`, and the number of keys there."""
    length = _fold(data, start, end, alphabet, scratch.text, scratch.kinds)
    tokens = _split(scratch.kinds, length, scratch.starts, scratch.lasts)
    return length, _word_keys(scratch, tokens, ngrams.words)


@inlined
def feature_keys(
    data: Bytes, start: int, end: int, alphabet: Alphabet, ngrams: Ngrams, scratch: Scratch
) -> int:
    """Put the keys of the document data[start:end] in `scratch.keys`, and return their number."""
    length, count = fold_and_word_keys(data, start, end, alphabet, ngrams, scratch)
    at = 0
    while ngrams.longest and at < length:
        after = stretch_end(scratch.kinds, at)
        if after > at:
            count = character_keys(scratch, at, after, ngrams, count)
        at = after + 1
    return count
