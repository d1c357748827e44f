"""Slow and plain versions of the product's fast paths, which the tests hold those to."""

import math
from collections import Counter
from itertools import groupby

import numpy as np

from prevspark.classifiers.kernel.alphabet import IGNORED, SIZE, SOLO, SPACE, WORD, fold, kind_of


def _kinds(text):
    folded = (fold(character) if ord(character) < SIZE else " " for character in text)
    return [
        (character, kind_of(character)) for character in folded if kind_of(character) != IGNORED
    ]


def tokens(text):
    found = []
    for kind, run in groupby(_kinds(text), key=lambda pair: pair[1]):
        characters = [character for character, _ in run]
        if kind == WORD:
            found.append("".join(characters))
        elif kind == SOLO:
            found += characters
    return found


def features_in_order(text, ngrams):
    """Word n-grams as tuples, and then character n-grams as strings."""
    words = tokens(text)
    for size in range(1, ngrams.words + 1):
        for first in range(len(words) - size + 1):
            yield tuple(words[first : first + size])
    for is_space, run in groupby(_kinds(text), key=lambda pair: pair[1] == SPACE):
        if not is_space and ngrams.longest:
            padded = f" {''.join(character for character, _ in run)} "
            for first in range(len(padded)):
                for size in range(ngrams.shortest, min(ngrams.longest, len(padded) - first) + 1):
                    yield padded[first : first + size]


def features(text, ngrams):
    return Counter(features_in_order(text, ngrams))


def tfidf(counts, idf):
    values = {name: (1 + math.log(n)) * idf[name] for name, n in counts.items() if name in idf}
    lengths = {
        kind: math.hypot(*(value for name, value in values.items() if isinstance(name, kind)))
        for kind in (tuple, str)
    }
    return {name: value / lengths[type(name)] for name, value in values.items()}


def equation_11(p, prior, level=0.9, beta=(1, 1)):
    """Mode, lower, upper, mean and sd, one document at a time."""
    theta, p = np.arange(1, 1000) / 1000, np.asarray(p, dtype=float)[:, None]
    log_mass = np.log(theta * p / prior + (1 - theta) * (1 - p) / (1 - prior)).sum(axis=0)
    log_mass += (beta[0] - 1) * np.log(theta) + (beta[1] - 1) * np.log(1 - theta)
    mass = np.exp(log_mass - log_mass.max())
    mass /= mass.sum()
    order = np.argsort(-mass)
    inside = theta[order[: np.searchsorted(np.cumsum(mass[order]), level) + 1]]
    mean = mass @ theta
    return inside[0], inside.min(), inside.max(), mean, np.sqrt(mass @ (theta - mean) ** 2)


def damped(items):
    return {item: 1 + math.log(min(count, 255)) for item, count in Counter(items).items()}


def words_and_phrases(text):
    """As tuples. Up to four characters of a script without spaces also make a phrase."""
    words = tokens(text)
    wide = [kind_of(word[0]) == SOLO and ord(word[0]) >= 0x800 for word in words]
    return [
        tuple(words[first : first + size])
        for size in (1, 2, 3, 4)
        for first in range(len(words) - size + 1)
        if size < 3 or all(wide[first : first + size])
    ]


def spelling(word):
    padded = f" {word} "
    return [
        padded[a:b] for a in range(len(padded)) for b in range(a + 1, min(a + 4, len(padded)) + 1)
    ]


def additive(text, idf):
    """The default classifier's features of a text, and their values."""
    terms = damped(words_and_phrases(text))
    blocks = [
        [(name, times * idf[name]) for name, times in terms.items() if name in idf],
        [
            (ngram, times * in_word * idf[ngram])
            for name, times in terms.items()
            for ngram, in_word in damped(spelling(name[0])).items()
            if len(name) == 1 and ngram in idf
        ],
    ]
    values = Counter()
    for block in blocks:
        length = math.hypot(*(value for _, value in block))
        for name, value in block:
            values[name] += value / length
    return values
