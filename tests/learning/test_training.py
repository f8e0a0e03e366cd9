"""Fitting, checking and clustering, on the real model's embeddings of drawn pictures."""

import io
import random
import tracemalloc

import pytest
from PIL import Image

from hearthgate.errors import UserError
from hearthgate.learning.clustering import cluster
from hearthgate.learning.examples import unsafe_cards
from hearthgate.learning.training import Pictures, train
from hearthgate.store.learning.categories import TrainingSet
from hearthgate.store.learning.embeddings import (
    MAX_EMBEDDINGS,
    StoredEmbedding,
    load_embeddings,
    save_embeddings,
)
from hearthgate_models.classifier import Classifier
from hearthgate_models.custom_categories import (
    Category,
    changed_scores,
    parse_categories,
    serialise_categories,
)
from tests.support.kinds import dots, stripes
from tests.support.pictures import CARD, image

THRESHOLD, FLAGGED = 0.2, 0.5


@pytest.fixture(scope="module")
def classifier(model):
    return Classifier(model)


@pytest.fixture(scope="module")
def kinds(classifier):
    def kept(draw, number):
        embedding = classifier.assess(draw(number)).embedding
        return StoredEmbedding(
            f"{draw.__name__}{number}", "model", f"{draw.__name__}.test", None, 0, False, 1e10, embedding
        )

    return [[kept(draw, number) for number in range(16)] for draw in (dots, stripes)]


def changed(kept, **fields):
    return [each._replace(**fields) for each in kept]


def training_set(examples, unwanted, everywhere=True):
    sites = sorted({each.site for each in examples})
    return TrainingSet(
        "taught", unwanted, everywhere, sites, {each.picture: each.embedding for each in examples}
    )


def share_changed(category, kept):
    return Pictures(kept, THRESHOLD).changed_by(category).mean()


@pytest.mark.parametrize(("unwanted", "score"), [(True, 0), (False, FLAGGED)])
def test_a_category_reaches_the_rest_of_its_kind_and_no_other(classifier, kinds, unwanted, score):
    own, other = (changed(kind, score=score) for kind in kinds)
    (category,), (line,) = train(
        [training_set(own[:8], unwanted)], other, unsafe_cards(classifier), [], THRESHOLD
    )
    assert (share_changed(category, own[8:]), share_changed(category, other)) == (1, 0)
    assert (line["recognised"], line["others"], line["blocked_after"]) == (8, 8, line["blocked_before"])


def test_a_fine_category_is_refused_if_it_clears_held_out_strangers(classifier, kinds):
    own = changed(kinds[0], score=FLAGGED)
    held_out = changed(own[9::2], site="elsewhere.test")
    accepted, (line,) = train(
        [training_set(own[:8], False)], held_out, unsafe_cards(classifier), [], THRESHOLD
    )
    assert (accepted, line["blocked_before"], line["blocked_after"]) == ([], 4, 0)
    assert "too many" in line["problem"]


def test_a_fine_category_shrinks_away_from_adult_sites(classifier, kinds):
    own = changed(kinds[0], score=FLAGGED)
    adult = changed(own[8::2], site="adult.test", text="adult")
    (category,), _ = train([training_set(own[:8], False)], adult, unsafe_cards(classifier), [], THRESHOLD)
    assert share_changed(category, adult) == 0


def test_a_refusal_leaves_an_unwanted_category_as_it_was(classifier, kinds):
    own, other = kinds
    before = Category("taught", True, None, 0.9, [other[0].embedding])
    ordinary = changed(own[8:], site="elsewhere.test")
    accepted, (line,) = train(
        [training_set(own[:8], True)], ordinary, unsafe_cards(classifier), [before], THRESHOLD
    )
    assert accepted == [before] and "too many" in line["problem"]


def test_even_its_own_example_is_not_cleared_if_the_model_is_sure(model):
    classifier = Classifier(model)
    classifier.categories = [Category("fine", False, None, 0.1, [classifier.assess(CARD).embedding])]
    assert classifier.assess(CARD).learned == []


def test_one_fine_view_does_not_clear_another(kinds):
    views = [kind[0].embedding for kind in kinds]
    category = Category("fine", False, None, 0.9, views[:1])
    assert list(changed_scores([category], views, [0.75, 0.5], [False, False])) == [(category, 0.5)]


def test_an_unwanted_frame_is_found_behind_a_higher_scoring_one(model):
    classifier, frames = Classifier(model), [image(dots(0)), image(stripes(0))]
    frames[0].save(file := io.BytesIO(), "PNG", save_all=True, append_images=frames[1:], duration=2000)
    assert Image.open(file).n_frames == 2
    for draw in (dots, stripes):
        classifier.categories = [Category("it", True, None, 0.8, [classifier.assess(draw(0)).embedding])]
        assert [score for _, score in classifier.assess(file.getvalue()).learned] == [1]


def test_an_overlay_is_only_for_its_own_model(kinds):
    categories = [Category("dots", True, None, 0.5, [kinds[0][0].embedding])]
    content = serialise_categories("one", categories)
    assert (parse_categories("one", content), parse_categories("another", content)) == (categories, [])


def test_the_number_of_clusters_is_found_or_set(kinds):
    kept = [*kinds[0], *changed(kinds[1], score=FLAGGED)]
    random.Random(0).shuffle(kept)
    found = cluster(kept)
    assert [{found[each.picture][0] for each in kind} for kind in kinds] == [{2}, {1}]
    assert {number for number, _ in cluster(kept, 5).values()} == {1, 2, 3, 4, 5}
    assert [number for number, _ in cluster(kept[:1]).values()] == [1]
    with pytest.raises(UserError, match="from 1 to 32"):
        cluster(kept, 33)


def test_embeddings_are_bounded_and_expire(tmp_path):
    def kept(number, time):
        return StoredEmbedding(str(number), "model", "a.test", None, 0, False, time, b"\1")

    save_embeddings(tmp_path, [kept("old", 1)], 3600)
    assert load_embeddings(tmp_path, "model") == []
    save_embeddings(tmp_path, (kept(number, 1e10 + number) for number in range(MAX_EMBEDDINGS + 5)), 3600)
    assert min(int(each.picture) for each in load_embeddings(tmp_path, "model")) == 5
    assert load_embeddings(tmp_path, "another") == []


def test_a_full_store_is_clustered_without_holding_it_all_as_floats(kinds):
    noise = random.Random(0)
    kept = [
        each._replace(picture=f"{each.picture}-{copy}", embedding=noise.randbytes(2) + each.embedding[2:])
        for kind in kinds
        for each in kind
        for copy in range(MAX_EMBEDDINGS // 32)
    ]
    tracemalloc.start()
    try:
        members = cluster(kept, 2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len({(each.site, members[each.picture][0]) for each in kept}) == 2
    assert peak < 4 * len(kept) * len(kept[0].embedding)
