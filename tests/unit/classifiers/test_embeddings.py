import numpy as np
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression

from prevspark import PrevsparkError
from prevspark.classifiers.embeddings.combined import Stack
from prevspark.classifiers.embeddings.encoder import Encoder
from prevspark.classifiers.embeddings.encoder_files import EncoderFiles
from prevspark.classifiers.embeddings.fitting import fit_embedding, with_embedding
from prevspark.classifiers.embeddings.resemblance import Resemblance
from prevspark.classifiers.embeddings.vectors import (
    first_copies,
    lists_of,
    matrix_of,
    vector_digests,
)
from prevspark.classifiers.fitting import areas_under_curve, fit_built_in
from prevspark.classifiers.model_format import fingerprint, from_bytes, to_bytes
from prevspark.classifiers.scorer import usable_scores
from prevspark.classifiers.training import cross_entropy
from prevspark.labels import Classes
from prevspark.simulate.reviews import simulate_reviews
from tests.embeddings import embedded, from_a_transformer

TWO = Classes(("a", "b"), positive_only=False)
LABELS = np.arange(1500) % 2


def fitted(vectors, labels=LABELS, classes=TWO):
    return fit_embedding(vectors, labels, classes, "vector", 0, None)


@pytest.fixture(scope="module")
def parts():
    return fitted(embedded(LABELS)[0])


def test_the_scores_are_near_the_true_log_odds_and_held_out_ones_as_good(parts):
    labels = np.arange(20_000) % 2
    vectors, truth = embedded(labels, seed=1)
    loss = cross_entropy(parts.scorer.scores(lists_of(vectors)), labels)
    assert loss < cross_entropy(truth[:, None], labels) + 0.015
    assert cross_entropy(parts.labelled.scores, LABELS) == pytest.approx(loss, abs=0.035)


def test_three_classes_agree_with_scikit_learn():
    random, labels = np.random.default_rng(0), np.arange(900) % 3
    vectors = random.normal(size=(900, 6)) + np.eye(3, 6)[labels] + 2
    found = fitted(vectors, labels, Classes(("a", "b", "c"), positive_only=False))
    standard = (vectors - vectors.mean(axis=0)) / np.sqrt(
        (vectors.var(axis=0) + 0.1 * np.median(vectors.var(axis=0))) * 6
    )
    peer = LogisticRegression(C=found.setting, tol=1e-8).fit(standard, labels)
    scores = found.scorer.scores(lists_of(vectors))
    assert scores == pytest.approx(peer.predict_proba(standard), abs=0.01)


def test_noise_in_more_dimensions_than_rows_does_not_look_informative():
    found = fitted(np.random.default_rng(0).normal(size=(200, 400)), LABELS[:200])
    assert areas_under_curve(found.labelled)[1] < 0.6


def test_a_dimension_of_rounding_errors_gets_no_say():
    vectors = embedded(LABELS)[0]
    vectors[:, 0] *= 1e-30
    scorer = fitted(vectors).scorer
    moved = vectors + 1e-7 * np.eye(24)[0]
    assert scorer.scores(lists_of(moved)) == pytest.approx(scorer.scores(lists_of(vectors)))


@pytest.mark.parametrize("kind", [pa.float32(), pa.float64()])
def test_unusable_lists_get_no_score_and_change_no_other(parts, kind):
    good = embedded([0, 1], seed=2)[0].tolist()
    bad = [[], good[0][1:], [0.0] * 24, None]
    bad += [[each, *good[0][1:]] for each in (np.nan, np.inf, -np.inf, None)]
    lists = pa.array([good[1], good[0], *bad, good[1]], pa.list_(kind))[1:]
    usable, scores = usable_scores(lists, parts.scorer.scores)
    assert usable.tolist() == [True, *[False] * 8, True]
    assert scores == pytest.approx(parts.scorer.scores(pa.array(good)), abs=1e-5)
    assert len(usable_scores(lists[:0], parts.scorer.scores)[1]) == 0


def test_the_matrix_is_arrows_own_buffer():
    lists = pa.array(np.ones((5, 3)).tolist(), pa.list_(pa.float32()))[2:]
    assert np.shares_memory(matrix_of(lists, 3)[1], lists.values.to_numpy())


def test_a_digest_survives_being_written_as_text():
    single = np.random.default_rng(0).normal(size=(3, 8)).astype(np.float32)
    read = pa.array([[float(str(number)) for number in row] for row in single])
    assert vector_digests(read).tolist() == vector_digests(lists_of(single)).tolist()
    assert len(set(vector_digests(read))) == 3


def test_independent_evidence_is_added_and_the_same_evidence_is_not_counted_twice():
    labels = np.arange(6000) % 2
    first, second = (embedded(labels, seed=seed)[1][:, None] for seed in (1, 2))
    assert Stack.fit(first, second, labels).weights == pytest.approx([1, 1], abs=0.1)
    assert Stack.fit(first, first, labels).weights.sum() == pytest.approx(1, abs=0.1)
    backwards = Stack.fit(first, -second, labels)
    assert backwards.weights[1] == 0
    assert np.isnan(backwards.scores(first[:1], np.full((1, 1), np.nan))).all()


@pytest.mark.parametrize("recipe", ["default", "mnb"])
def test_words_and_an_embedding_beat_each_alone_and_are_stored_whole(recipe):
    reviews = simulate_reviews(groups=8, mean_size=400, seed=0).sample(frac=1, random_state=0)
    labels, texts = (reviews["label"] == "positive").to_numpy(int), reviews["text"].tolist()
    vectors, own = embedded(labels)[0], slice(700)
    words = fit_built_in(recipe, texts[own], labels[own], TWO, "text", 0)
    embedding = fitted(vectors[own], labels[own])
    both = with_embedding(words, embedding)
    unseen = [pa.array(texts[700:]), lists_of(vectors[700:])]
    pairs = pa.StructArray.from_arrays(unseen, ["text", "vector"])
    alone = [
        each.scorer.scores(given) for each, given in zip((words, embedding), unseen, strict=True)
    ]
    scores = both.scorer.scores(pairs)
    assert cross_entropy(scores, labels[700:]) < 0.9 * min(
        cross_entropy(s, labels[700:]) for s in alone
    )
    loaded = from_bytes(to_bytes(both), "model", allow_pickle=False)
    assert fingerprint(loaded) == fingerprint(both)
    assert np.array_equal(loaded.scorer.scores(pairs), scores)


def test_another_models_embeddings_are_refused_or_left_out_and_a_new_topic_is_not():
    known = Resemblance.learn(from_a_transformer(1000, model=0))
    own = from_a_transformer(2000, model=0, seed=1, topic=1.0)
    for usual in (own, own.astype(np.float16).astype(np.float32), own.round(3), own[:1], own[:0]):
        assert not known.unlike(usual).any()
    other = from_a_transformer(2000, model=1)
    with pytest.raises(PrevsparkError, match=r"other directions.*same model"):
        known.unlike(other)
    with pytest.raises(PrevsparkError, match="another norm"):
        known.unlike(3 * own)
    found = known.unlike(np.vstack([own, other[:40], 3 * own[:2]]))
    assert (found[:2000].sum(), found[-2:].sum()) == (0, 2)
    assert found[2000:-2].mean() > 0.8


def test_a_model_of_the_same_family_is_refused_for_its_faint_directions():
    def of_family(model, seed):
        turn = np.linalg.qr(np.eye(64) + 0.1 * np.random.default_rng(model).normal(size=(64, 64)))[
            0
        ]
        return (
            np.random.default_rng(seed).normal(size=(1000, 64)) * np.geomspace(1, 0.05, 64) @ turn
        )

    known = Resemblance.learn(of_family(0, seed=5))
    assert not known.unlike(of_family(0, seed=6)).any()
    with pytest.raises(PrevsparkError, match="other directions"):
        known.unlike(of_family(1, seed=6))


def test_with_fewer_labels_than_dimensions_an_unrelated_model_is_still_refused():
    known = Resemblance.learn(from_a_transformer(300, model=0, dimensions=512))
    assert not known.unlike(from_a_transformer(500, 0, dimensions=512, seed=1, topic=1.0)).any()
    with pytest.raises(PrevsparkError, match="other directions"):
        known.unlike(from_a_transformer(500, model=1, dimensions=512))


def test_counts_of_words_may_use_dimensions_that_the_labelled_rows_did_not():
    counts = np.random.default_rng(0).poisson(0.5, size=(1000, 32)) + np.eye(32)[0]
    assert not Resemblance.learn(counts * (np.arange(32) < 24)).unlike(counts).any()


def test_copies_are_found_in_spite_of_rounding_and_near_neighbours_are_not():
    random, distinct = np.random.default_rng(0), from_a_transformer(500, model=0)
    noise = random.normal(size=(3, *distinct.shape)) * np.array([0, 1e-8, 1e-4])[:, None, None]
    assert first_copies(np.vstack(distinct + noise)).tolist() == [*range(500)] * 3
    assert first_copies(random.normal(size=(2000, 2))).tolist() == [*range(2000)]


@pytest.mark.parametrize(
    ("visible", "address", "device"),
    [(None, "2", "cuda:2"), ("2,3", "3", "cuda:1"), ("2", "2", "cuda:0"), ("", "0", None)],
)
def test_a_tasks_gpu_is_found_among_the_visible_ones(monkeypatch, visible, address, device):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert Encoder(EncoderFiles("name", None, "")).on_gpu(address).device == device
