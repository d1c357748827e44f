from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prevspark import PrevsparkError
from prevspark.classifiers.features import Vocabulary
from prevspark.classifiers.kernel.alphabet import SIZE, current_alphabet, fold, kind_of
from prevspark.classifiers.kernel.counts import list_keys
from prevspark.classifiers.kernel.texts import MOST_DOCUMENT_BYTES, texts_of
from prevspark.classifiers.kernel.tokeniser import (
    Ngrams,
    scratch_for,
)
from prevspark.classifiers.linear import Coefficients, LinearScorer
from tests import reference
from tests.texts import DOCUMENTS, seeded

NGRAMS = st.sampled_from([Ngrams(), Ngrams(2), Ngrams(3, 1, 4), Ngrams(1, 3, 5)])


def keys_of(documents, ngrams):
    texts = texts_of(documents if isinstance(documents, pa.Array) else pa.array(documents))
    keys, firsts = list_keys(texts, current_alphabet(), ngrams, scratch_for(texts.longest, ngrams))
    return [part.tolist() for part in np.split(keys, firsts[1:-1])]


def names_of_keys(documents, ngrams):
    """The kernel lists features in a known order, which pairs each key with a plain feature."""
    names = {}
    for document, keys in zip(documents, keys_of(documents, ngrams), strict=True):
        plain = reference.features(document, ngrams)
        assert len(keys) == plain.total()
        for key, name in zip(keys, reference.features_in_order(document, ngrams), strict=True):
            assert names.setdefault(key, name) == name
    assert len(set(names.values())) == len(names)
    return names


def vocabulary_of(documents, ngrams, tfidf):
    """Of every feature. With `tfidf`, as the default classifier of release 0.1 stored it."""
    frequency = Counter(key for keys in keys_of(documents, ngrams) for key in set(keys))
    keys = sorted(frequency)
    idf = 1 + np.log((1 + len(documents)) / (1 + np.array([frequency[key] for key in keys])))
    return Vocabulary(current_alphabet(), ngrams, np.array(keys, np.uint64), idf if tfidf else None)


def test_the_alphabet_is_what_each_character_gives():
    folded = [fold(chr(code_point)) for code_point in range(SIZE)]
    assert (np.arange(SIZE) + (current_alphabet() >> 2)).tolist() == list(map(ord, folded))
    assert (current_alphabet() & 3).tolist() == list(map(kind_of, folded))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don’t STOP, café!", ["don", "'", "t", "stop", ",", "café", "!"]),
        ("정말 재밌다ㅋ", ["정말", "재밌다\u110f"]),
        ("東京はＯＫ", ["東", "京", "は", "ok"]),
        ("İYİ ΟΔΟΣ οδος", ["iyi", "οδοσ", "οδοσ"]),
        ("soft\xadware\xa0हिन्दी", ["software", "हिन्दी"]),
        ("❤\ufe0f😀", ["❤", "😀"]),
        (" \n", []),
    ],
)
def test_known_tokens(text, expected):
    assert reference.tokens(text) == expected
    assert keys_of([text], Ngrams()) == keys_of([" ".join(expected)], Ngrams())
    assert len(keys_of([text], Ngrams())[0]) == len(expected)


@seeded
@given(DOCUMENTS, NGRAMS)
def test_keys_and_plain_features_correspond_one_to_one(documents, ngrams):
    names = names_of_keys(documents, ngrams)
    for document, keys in zip(documents, keys_of(documents, ngrams), strict=True):
        assert Counter(names[key] for key in keys) == reference.features(document, ngrams)


@seeded
@given(DOCUMENTS, DOCUMENTS, NGRAMS, st.booleans(), st.sampled_from([1, 3]))
def test_kernel_scores_equal_plain_python(training, unseen, ngrams, tfidf, outputs):
    documents = training + unseen
    vocabulary = vocabulary_of(training, ngrams, tfidf)
    weights = np.random.default_rng(0).normal(0, 0.1, (len(vocabulary.keys), outputs))
    coefficients = Coefficients(weights, np.full(outputs, 0.3))
    names = names_of_keys(documents, ngrams)
    weight_of = {
        names[key]: row for key, row in zip(vocabulary.keys.tolist(), weights, strict=True)
    }
    frequency = Counter(name for text in training for name in reference.features(text, ngrams))
    idf = {name: 1 + np.log((1 + len(training)) / (1 + n)) for name, n in frequency.items()}
    assert weight_of.keys() == frequency.keys()

    sums = np.zeros((len(documents), outputs))
    for row, text in enumerate(documents):
        values = reference.features(text, ngrams)
        for name, value in (reference.tfidf(values, idf) if tfidf else values).items():
            sums[row] += value * weight_of.get(name, 0)
    expected, array = coefficients.scores_from_sums(sums), pa.array(documents)
    assert LinearScorer(vocabulary, coefficients).scores(array) == pytest.approx(expected)
    assert tfidf or coefficients.scores(vocabulary.counts(array)) == pytest.approx(expected)


def test_tfidf_is_the_same_when_there_are_too_many_words_to_remember():
    random = np.random.default_rng(0)
    words = ["".join(random.choice([*"abcé"], random.integers(1, 15))) for _ in range(60_000)]
    documents = pa.array([" ".join(words[n - 100 : n + 100]) for n in range(100, 60_000, 100)])
    vocabulary = vocabulary_of(documents[:50], Ngrams(1, 1, 5), tfidf=True)
    coefficients = Coefficients(random.normal(size=(len(vocabulary.keys), 1)), np.zeros(1))
    scorer = LinearScorer(vocabulary, coefficients)
    one_by_one = np.vstack([scorer.scores(documents[at : at + 1]) for at in range(len(documents))])
    assert scorer.scores(documents) == pytest.approx(one_by_one)


def test_slices_and_large_strings_read_alike():
    documents = ["one two", "drei vier " * 30, "", "다섯 여섯"]
    expected = keys_of(documents[1:], Ngrams(2))
    assert keys_of(pa.array(documents).slice(1), Ngrams(2)) == expected
    assert keys_of(pa.array(documents, pa.large_string()).slice(1), Ngrams(2)) == expected


@seeded
@given(st.lists(st.binary(max_size=200), min_size=1, max_size=4), NGRAMS)
def test_invalid_utf8_stays_within_its_own_document(documents, ngrams):
    together = keys_of(pa.array(documents).view(pa.string()), ngrams)
    assert together == [keys_of(pa.array([one]).view(pa.string()), ngrams)[0] for one in documents]


@pytest.mark.parametrize("text", ["!" * 999, "a " * 999, "Ⱥ" * 999, "! " * 999])
def test_the_densest_texts_fit_the_scratch_space(text):
    ngrams = Ngrams(3, 1, 5)
    scratch = scratch_for(len(text.encode()), ngrams)
    assert len(keys_of([text], ngrams)[0]) < len(scratch.keys)
    assert len("".join(map(reference.fold, text)).encode()) + 128 <= len(scratch.text)


def test_an_enormous_document_is_refused():
    with pytest.raises(PrevsparkError, match="the limit is 10,000,000"):
        texts_of(pa.array(["x" * (MOST_DOCUMENT_BYTES + 1)]))
