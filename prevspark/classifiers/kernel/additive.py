"""The compiled passes of the additive classifier: one lists features, and one scores documents.

A document is its words and phrases. A phrase is two tokens, or up to four characters of
a script without spaces. A word also stands for its character n-grams. Those are summed
when the word is first met, so after that it takes one look-up like a phrase.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from prevspark.arrays import Floats, Hashes, Ints
from prevspark.classifiers.kernel.alphabet import SOLO, Alphabet
from prevspark.classifiers.kernel.folding import fold
from prevspark.classifiers.kernel.key_table import KeyTable, slot_of
from prevspark.classifiers.kernel.texts import Texts
from prevspark.classifiers.kernel.tokeniser import (
    Ngrams,
    Scratch,
    character_keys,
    joined,
    word_keys,
)
from prevspark.compiled import compiled_in_place, inlined

Numbers = NDArray[np.uint32]

NGRAMS = Ngrams(words=2, shortest=1, longest=4)
_FIRST_UNSPACED_BYTE = 0xE0  # in UTF-8; the scripts without spaces all come after U+0800
_DAMPED = np.append(0, 1 + np.log(np.arange(1.0, 256.0)))


class Terms(NamedTuple):
    """What each feature of a model adds to a document, by its slot."""

    table: KeyTable
    rows: Floats  # the square of its value, and then its value times each weight


class Words(NamedTuple):
    """The words met so far, in a hash table with linear probing that is at most half full."""

    places: Hashes  # (places, 2): a word's key, and its number
    shift: np.uint64
    rows: Floats  # by number: its row of `Terms`, and then the sum of its n-grams' rows
    used: Ints  # (1,) how many numbers


class Tally(NamedTuple):
    """Working space for counting how often each row was found."""

    times: Numbers  # by row, and all zero between uses
    rows: Numbers
    weights: Floats


@compiled_in_place
def _words_and_phrases(
    texts: Texts, document: int, alphabet: Alphabet, scratch: Scratch
) -> tuple[int, int]:
    """Put the keys of the words, then of the phrases, in `scratch`. Counts the words, and all."""
    data, offsets, _ = texts
    text, kinds, _, starts, _, keys = scratch
    length = fold(data, offsets[document], offsets[document + 1], alphabet, text, kinds)
    count = word_keys(scratch, length, NGRAMS.words)
    tokens, run, highest = (count + 1) // 2, 0, np.uint8(0)
    for at in range(length):
        highest = max(highest, text[uint64(at)])
    for token in range(tokens if highest >= _FIRST_UNSPACED_BYTE else 0):
        at = starts[token]
        run = (run + 1) * (kinds[at] == SOLO and text[at] >= _FIRST_UNSPACED_BYTE)
        for size in range(3, min(run, NGRAMS.longest) + 1):
            key = keys[tokens + token - size + 1]
            for later in range(token - size + 3, token + 1):
                key = joined(key, keys[later])
            keys[count] = key
            count += 1
    return tokens, count


@inlined
def _spell(scratch: Scratch, token: int, spelling: Scratch, first: int) -> int:
    """Put the keys of a token's n-grams in `spelling`, which shares its text with `scratch`."""
    start = end = np.int64(scratch.starts[token])
    while not scratch.lasts[end]:
        end += 1
    return character_keys(spelling, start, end + 1, NGRAMS, first)  # type: ignore[arg-type]


@inlined
def _place_of(places: Hashes, shift: Any, key: Any) -> Any:
    """Where the key is, or else the free place that it is to take."""
    place = key >> shift
    while places[place, 0] != key and places[place, 0] != 0:
        place = (place + uint64(1)) & uint64(len(places) - 1)
    return place


@compiled_in_place
def list_features(
    texts: Texts,
    alphabet: Alphabet,
    scratch: Scratch,
    spelling: Scratch,
    words: Words,
    keys: Hashes,
    firsts: Ints,
    spelt: Hashes,
    first_ngrams: Ints,
) -> int:
    """Fill in each document's `keys`, and each distinct word with its n-grams. Counts those words.

    The n-grams go to `spelling`. `firsts` and `first_ngrams` get where each one's keys begin.
    """
    distinct = 0
    for document in range(len(firsts) - 1):
        tokens, count = _words_and_phrases(texts, document, alphabet, scratch)
        for at in range(count):
            keys[firsts[document] + at] = scratch.keys[at]
        firsts[document + 1] = firsts[document] + count
        for token in range(tokens):
            place = _place_of(words.places, words.shift, scratch.keys[token])
            if words.places[place, 0] == 0:
                words.places[place, 0] = spelt[distinct] = scratch.keys[token]
                first = first_ngrams[distinct]
                first_ngrams[distinct + 1] = _spell(scratch, token, spelling, first)
                distinct += 1
    return distinct


@compiled_in_place
def score_additive(
    texts: Texts,
    alphabet: Alphabet,
    scratch: Scratch,
    spelling: Scratch,
    terms: Terms,
    ngrams: Terms,
    words: Words,
    tally: Tally,
    sums: Floats,
) -> None:
    """Fill in each document's sums: the row of its words, of their n-grams and of its phrases."""
    places, shift, rows, used = words
    keys, numbers, width = scratch.keys, scratch.long_tokens, terms.rows.shape[1]
    for document in range(len(sums)):
        tokens, count = _words_and_phrases(texts, document, alphabet, scratch)
        if used[0] + tokens > len(rows):
            for place in range(len(places)):
                places[place, 0] = used[0] = 0
        for token in range(tokens):
            key = keys[uint64(token)]
            place = _place_of(places, shift, key)
            if places[place, 0] == 0:
                new = places[place, 1] = used[0]
                places[place, 0], used[0] = key, new + 1
                _add_terms(keys, token, token + 1, terms, tally, rows, new, 0)
                spelt = _spell(scratch, token, spelling, 0)
                _add_terms(spelling.keys, 0, spelt, ngrams, tally, rows, new, width)
            numbers[uint64(token)] = places[place, 1]
        _add_rows(numbers, tokens, rows, width, tally, sums, document, 0)
        _add_terms(keys, tokens, count, terms, tally, sums, document, 2 * width)


@compiled_in_place
def _add_terms(
    keys: Hashes,
    first: int,
    after: int,
    terms: Terms,
    tally: Tally,
    sums: Floats,
    row: int,
    column: int,
) -> None:
    (multipliers, known, shift), slots, rows = terms.table, tally.rows, terms.rows
    for at in range(after - first):
        slots[uint64(at)] = slot_of(multipliers, known, shift, keys[uint64(first + at)])
    _add_rows(slots, after - first, rows, rows.shape[1], tally, sums, row, column)


@compiled_in_place
def _add_rows(
    found: Numbers,
    count: int,
    rows: Floats,
    width: int,
    tally: Tally,
    sums: Floats,
    row: int,
    column: int,
) -> None:
    """Write the sum of the found rows, each weighed by 1 + log of how often it was found.

    Each block of `width` columns begins with a square, and so takes the square of that weight.
    """
    times, chosen, weights = tally
    distinct = uint64(0)
    for at in range(count):
        number = chosen[distinct] = found[uint64(at)]
        distinct += uint64(times[number] == 0)
        times[number] += 1
    for place in range(distinct):
        often, times[chosen[place]] = times[chosen[place]], 0
        weights[place] = _DAMPED[often] if often < len(_DAMPED) else 1 + np.log(float(often))
    for block in range(0, rows.shape[1], width):
        for output in range(block + 1, block + width):
            square = total = 0.0
            for place in range(distinct):
                square += weights[place] ** 2 * rows[chosen[place], uint64(block)]
                total += weights[place] * rows[chosen[place], uint64(output)]
            sums[row, column + block], sums[row, column + output] = square, total
