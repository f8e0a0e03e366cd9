"""Fitting, checking and clustering, on the real model's embeddings of drawn pictures."""

import io
import random
import tracemalloc
from math import inf
from unittest.mock import Mock

import pytest
from PIL import Image

from hearthgate.errors import UserError
from hearthgate.learning.clustering import cluster
from hearthgate.learning.examples import unsafe_cards
from hearthgate.learning.pictures import Pictures
from hearthgate.learning.training import train
from hearthgate.policy.site_scores import SiteRating
from hearthgate.scan.protocol import ScorePicture
from hearthgate.scan.sandboxed.pictures import score_picture
from hearthgate.store.learning.categories import TrainingSet
from hearthgate.store.learning.embeddings import (
    MAX_EMBEDDINGS,
    StoredEmbedding,
    load_embeddings,
    save_embeddings,
)
from hearthgate_models.classifier import Classifier
from hearthgate_models.custom_categories import (
    DIRECTION_TYPE,
    LegacyCategory,
    LinearCategory,
    changed_scores,
    parse_categories,
    serialise_categories,
)
from hearthgate_models.decode.views import decode
from hearthgate_models.embedder import EMBEDDER_VERSION
from hearthgate_models.embedding import vectors
from tests.support.kinds import dots, stripes
from tests.support.pictures import CARD, between, image

SCORE_THRESHOLD = 0.2
FLAGGED = 0.5


@pytest.fixture(scope="module", params=["linear", "legacy"])
def kinds(request, model, embedder):
    """The embeddings of two kinds of picture, each from a site of its own."""
    classifier = Classifier(model)
    classifier.embedder = embedder

    def embed(draw, number):
        result = classifier.assess(draw(number))
        version, embedding = EMBEDDER_VERSION, result.embedding()
        if request.param == "legacy":
            version, embedding = "model", result.legacy_embedding()
        name = draw.__name__
        return StoredEmbedding(f"{name}{number}", version, f"{name}.test", None, 0, False, 1e10, embedding)

    return [[embed(draw, number) for number in range(16)] for draw in (dots, stripes)]


def category_of(embedding, unwanted, threshold, legacy=False):
    if legacy:
        return LegacyCategory("taught", unwanted, None, threshold, [embedding])
    direction = vectors([embedding]).astype(DIRECTION_TYPE).tobytes()
    return LinearCategory("taught", unwanted, None, threshold, direction)


def changed(stored, **fields):
    return [picture._replace(**fields) for picture in stored]


def training_set(examples, unwanted, everywhere=True):
    sites = sorted({example.site for example in examples})
    embeddings = {example.picture: example.embedding for example in examples}
    return TrainingSet("taught", unwanted, everywhere, sites, embeddings, examples[0].legacy)


def share_changed(category, stored):
    return Pictures(stored, SCORE_THRESHOLD).changed_by(category).mean()


@pytest.mark.parametrize(("unwanted", "score"), [(True, 0), (False, FLAGGED)])
def test_a_category_reaches_the_rest_of_its_kind_and_no_other(classifier, kinds, unwanted, score):
    own = changed(kinds[0], score=score)
    other = changed(kinds[1], score=score)
    (category,), (line,) = train(
        [training_set(own[:8], unwanted)], other, unsafe_cards(classifier), [], SCORE_THRESHOLD
    )
    assert (share_changed(category, own[8:]), share_changed(category, other)) == (1, 0)
    assert (line["recognised"], line["others"], line["blocked_after"]) == (8, 8, line["blocked_before"])


def test_an_allow_category_never_clears_its_held_out_negatives(classifier, kinds):
    own = changed(kinds[0], score=FLAGGED)
    held_out = changed(own[9::2], site="elsewhere.test")
    accepted, (line,) = train(
        [training_set(own[:8], False)], held_out, unsafe_cards(classifier), [], SCORE_THRESHOLD
    )
    if own[0].legacy:
        assert (accepted, line["blocked_before"], line["blocked_after"]) == ([], 4, 0)
        assert "too many" in line["problem"]
    else:
        # A linear model learns against them instead.
        assert (line["blocked_before"], line["blocked_after"]) == (4, 4)
        assert share_changed(accepted[0], held_out) == 0


def test_an_allow_category_shrinks_away_from_adult_sites(classifier, kinds):
    own = changed(kinds[0], score=FLAGGED)
    adult = changed(own[8::2], site="adult.test", text=SiteRating.ADULT)
    (category,), _ = train(
        [training_set(own[:8], False)], adult, unsafe_cards(classifier), [], SCORE_THRESHOLD
    )
    assert share_changed(category, adult) == 0


def test_a_refusal_leaves_a_block_category_as_it_was(classifier, kinds):
    own, other = kinds
    before = category_of(other[0].embedding, True, 0.9, other[0].legacy)
    ordinary = [picture._replace(site=f"{picture.picture}.test") for picture in own[8:]]
    accepted, (line,) = train(
        [training_set(own[:8], True)], ordinary, unsafe_cards(classifier), [before], SCORE_THRESHOLD
    )
    assert accepted == [before] and "too many" in line["problem"]


def test_even_its_own_example_is_not_cleared_if_the_model_is_sure(classifier):
    card = classifier.assess(CARD)
    classifier.categories = [
        category_of(card.embedding(), False, 0.1),
        category_of(card.legacy_embedding(), False, 0.1, legacy=True),
    ]
    assert classifier.assess(CARD).category_scores() == []


def test_one_fine_view_does_not_clear_another(kinds):
    views = [kind[0].embedding for kind in kinds]
    category = category_of(views[0], False, 0.9, kinds[0][0].legacy)
    assert list(changed_scores([category], views, [0.75, 0.5], [False, False])) == [(category, 0.5)]


def test_an_unwanted_frame_is_found_behind_a_higher_scoring_one(classifier):
    frames = [image(dots(0)), image(stripes(0))]
    file = io.BytesIO()
    frames[0].save(file, "PNG", save_all=True, append_images=frames[1:], duration=2000)
    assert Image.open(file).n_frames == 2
    for draw in (dots, stripes):
        classifier.categories = [category_of(classifier.assess(draw(0)).embedding(), True, 0.8)]
        assert [score for _, score in classifier.assess(file.getvalue()).category_scores()] == [1]


def test_only_legacy_categories_belong_to_a_model():
    legacy = category_of(b"\1\2", True, 0.5, legacy=True)
    linear = category_of(b"\1\2", True, 0.5)
    content = serialise_categories("one", [legacy, linear])
    assert parse_categories("one", content) == [legacy, linear]
    assert parse_categories("another", content) == [linear]


def test_a_category_is_not_refused_for_what_it_caught(kinds):
    own, other = kinds
    taught = [training_set(own[:8], True)]
    in_force, _ = train(taught, other, [], [], SCORE_THRESHOLD)
    # The first release did not record what caught a picture.
    caught = changed(own[8:], site="elsewhere.test", caught_by=None if own[0].legacy else "taught")
    accepted, (line,) = train(taught, other + caught, [], in_force, SCORE_THRESHOLD)
    assert (accepted, line["problem"]) == (in_force, None)


def test_the_embedder_runs_only_for_what_is_kept_or_a_category_needs(first_opinion_model, embedder):
    classifier = Classifier(first_opinion_model)
    pictures = (stripes(0), between(first_opinion_model, "untrusted", "neutral"), CARD)
    flagged_from = classifier.manifest.thresholds["untrusted"]
    embedding = embedder(image(dots(0)))

    def runs(embed_from):
        """Count them for an ordinary picture, a flagged one and a protected one."""
        counts = []
        for picture in pictures:
            classifier.embedder = Mock(wraps=embedder)
            score_picture(classifier, ScorePicture(embed_from), picture)
            counts.append(classifier.embedder.call_count)
        return counts

    assert [runs(inf), runs(flagged_from), runs(0)] == [[0, 0, 0], [0, 1, 1], [1, 1, 1]]
    classifier.categories = [category_of(embedding, False, 0.5)]
    assert [count > 0 for count in runs(inf)] == [False, True, False]
    classifier.categories = [category_of(embedding, True, 0.5)]
    assert runs(inf) == runs(0) == [len(decode(picture, (224, 224)).views) for picture in pictures]
    # A video's frames are assessed, and no category is asked about them.
    classifier.embedder.reset_mock()
    classifier.assess(CARD)
    classifier.embedder.assert_not_called()


def test_the_number_of_clusters_is_found_or_set(kinds):
    stored = [*kinds[0], *changed(kinds[1], score=FLAGGED)]
    random.Random(0).shuffle(stored)
    found = cluster(stored)
    assert [{found[member.picture].cluster for member in kind} for kind in kinds] == [{2}, {1}]
    assert {number for number, _ in cluster(stored, 5).values()} == {1, 2, 3, 4, 5}
    assert [number for number, _ in cluster(stored[:1]).values()] == [1]
    with pytest.raises(UserError, match="from 1 to 32"):
        cluster(stored, 33)


def test_embeddings_are_bounded_and_expire(tmp_path):
    def seen(number, time):
        return StoredEmbedding(str(number), "model", "a.test", None, 0, False, time, b"\1")

    save_embeddings(tmp_path, [seen("old", 1)], 3600)
    assert load_embeddings(tmp_path, "model") == []
    save_embeddings(tmp_path, (seen(number, 1e10 + number) for number in range(MAX_EMBEDDINGS + 5)), 3600)
    assert min(int(stored.picture) for stored in load_embeddings(tmp_path, "model")) == 5
    assert load_embeddings(tmp_path, "another") == []


def test_a_full_store_is_clustered_without_holding_it_all_as_floats(kinds):
    noise = random.Random(0)
    stored = [
        drawn._replace(picture=f"{drawn.picture}-{copy}", embedding=noise.randbytes(2) + drawn.embedding[2:])
        for kind in kinds
        for drawn in kind
        for copy in range(MAX_EMBEDDINGS // 32)
    ]
    tracemalloc.start()
    try:
        members = cluster(stored, 2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len({(member.site, members[member.picture].cluster) for member in stored}) == 2
    assert peak < 4 * len(stored) * len(stored[0].embedding)
