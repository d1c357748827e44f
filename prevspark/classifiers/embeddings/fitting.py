"""From labelled embeddings, with or without their words, to a model's parts."""

from dataclasses import replace

import pyarrow as pa

from prevspark import progress
from prevspark.arrays import Ints
from prevspark.classifiers.embeddings import dense
from prevspark.classifiers.embeddings.combined import Stack, WordsAndEmbedding, WordsAndEncoder
from prevspark.classifiers.embeddings.encoder import Encoder
from prevspark.classifiers.embeddings.vectors import Vectors, are_usable, lists_of
from prevspark.classifiers.fitting import fit_recipe
from prevspark.classifiers.linear import LinearScorer
from prevspark.classifiers.parts import Parts
from prevspark.exceptions import PrevsparkError, warn
from prevspark.labels import Classes


def fit_embedding(
    vectors: Vectors, labels: Ints, classes: Classes, column: str, seed: int, groups: Ints | None
) -> Parts:
    lists = lists_of(vectors)
    return fit_recipe("embedding", dense.RECIPE, lists, labels, classes, column, seed, groups)


def with_embedding(words: Parts, embedding: Parts) -> Parts:
    """One model from two that were fitted on the same rows and folds."""
    assert isinstance(words.scorer, LinearScorer)
    assert isinstance(embedding.scorer, dense.EmbeddingScorer)
    each = words.labelled, embedding.labelled
    out_of_fold = [own.scores for own in each]
    group_out = [own.group_out_scores for own in each if own.group_out_scores is not None]
    # Words lean on what the labelled groups are about, so both are judged on groups new to them.
    of_words, of_embedding = group_out or out_of_fold
    stack = Stack.fit(of_words, of_embedding, words.labelled.labels)
    labelled = replace(
        words.labelled,
        scores=stack.scores(*out_of_fold),
        group_out_scores=stack.scores(*group_out) if group_out else None,
    )
    return replace(
        words,
        classifier=f"{words.classifier}+embedding",
        columns=words.columns + embedding.columns,
        labelled=labelled,
        scorer=WordsAndEmbedding(words.scorer, embedding.scorer, stack),
        word_profiles=None,
    )


def with_encoder(
    words: Parts, encoder: Encoder, texts: list[str], seed: int, groups: Ints | None
) -> Parts:
    longer, tokens = encoder.cut_short(texts)
    if longer:
        warn(
            f"The encoder reads the first {tokens:,} tokens of a text, and {longer:,} of the "
            f"{len(texts):,} labelled texts are longer. The word features cover the whole text."
        )
    with progress.embedding(len(texts)):
        vectors = encoder.embed(pa.array(texts, pa.large_string()))
    if not (usable := are_usable(vectors)).all():
        raise PrevsparkError(
            f"{(~usable).sum():,} labelled text(s), such as {texts[usable.argmin()][:80]!r}, get "
            f"no usable embedding from {encoder.files}. Leave them out, or choose another encoder."
        )
    embedding = fit_embedding(vectors, words.labelled.labels, words.classes, "", seed, groups)
    both = with_embedding(words, embedding)
    assert isinstance(both.scorer, WordsAndEmbedding)
    return replace(
        words,
        classifier=f"{words.classifier}+encoder",
        labelled=both.labelled,
        scorer=WordsAndEncoder(both.scorer, encoder),
    )
