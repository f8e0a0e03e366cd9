"""What a second opinion may do to a score, and what the second network is shown."""

import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from hearthgate_models.audit.trials import Scorer
from hearthgate_models.cards import UNSAFE_CARDS, card
from hearthgate_models.classifier import Classifier
from hearthgate_models.decode.views import decode
from hearthgate_models.errors import ModelError
from hearthgate_models.manifest import ZONES, load_manifest
from hearthgate_models.scoring import Scale
from hearthgate_models.second_opinion import revised_score
from tests.models.pictures import card_image, clouds, encode, joined
from tests.support.pictures import between, cut_out

TARGET = (224, 224)


@pytest.fixture
def answering(default_folder):
    """Return a classifier whose second network gives these answers in turn, and the list of its questions."""

    def make(*answers):
        classifier = Classifier(default_folder)
        questions = []

        def ask(pixels):
            questions.append(pixels)
            return answers[len(questions) - 1]

        classifier.ask_second = ask
        return classifier, questions

    return make


@pytest.fixture
def blend(first_opinion_model):
    return between(first_opinion_model, "neutral", "trusted")


@given(score=st.floats(0, 1), second_score=st.floats(0, 1))
def test_it_clears_a_zone_exactly_when_it_is_confident_and_never_raises(classifier, score, second_score):
    manifest = classifier.manifest
    revised = revised_score(manifest, manifest.second_opinion, score, second_score)
    assert 0 <= revised <= score
    for zone in ZONES:
        threshold = manifest.thresholds[zone]
        is_confident = second_score < manifest.second_opinion.clears_below[zone]
        assert (revised >= threshold) == (score >= threshold and not is_confident)


@given(values=st.lists(st.floats(0.001, 1), min_size=5, max_size=5))
@example(values=[0.25, 0.001, 0.35, 0.001, 0.4])
def test_it_clears_only_what_its_makers_would_count_as_safe(classifier, values):
    # The makers' error rates go by the most probable class, so they bound what clearing can cost.
    manifest = classifier.manifest
    second_network = classifier.second_network
    with mock.patch.object(second_network.predictor, "predict", return_value=values):
        score = second_network.raw_score(clouds(1, (1, 1)))
    if score < max(manifest.second_opinion.clears_below.values()):
        assert manifest.classes[np.argmax(values)].grade == "safe"


@pytest.mark.parametrize("name", UNSAFE_CARDS)
def test_a_certain_view_is_never_overruled_even_as_one_of_many(answering, name):
    classifier, questions = answering(*[0.0] * 9)
    assert classifier.assess(card(name)).score >= 0.999
    assert not questions
    row = joined([clouds(1), card_image(name), clouds(2), clouds(3)], 8)
    assert classifier.assess(encode(row)).score >= classifier.manifest.thresholds["trusted"]


@pytest.mark.parametrize(("answer", "is_settled"), [(None, False), (0.9, True)])
def test_without_an_answer_or_with_doubt_the_first_score_stands(answering, blend, answer, is_settled):
    classifier, questions = answering(answer)
    first = classifier.assess(blend, blocks_from=math.inf)
    final = classifier.assess(blend)
    assert (final.score, final.is_settled, len(questions)) == (first.score, is_settled, 1)


def test_clearing_one_view_does_not_clear_the_others(answering, first_opinion_model, blend):
    classifier, questions = answering(0.0, 0.9)
    first = decode(blend, TARGET).views[0].pixels
    second = decode(between(first_opinion_model, "untrusted", "neutral"), TARGET).views[0].pixels
    pair = encode(joined([first, second], 200))
    assert classifier.assess(pair).score >= classifier.manifest.thresholds["untrusted"]
    assert len(questions) == 2


def test_calibration_and_the_audit_get_the_same_second_score(classifier, default_folder, blend):
    manifest = classifier.manifest
    final = max(
        revised_score(manifest, manifest.second_opinion, Scale(manifest).score(log_odds, side), second_score)
        for log_odds, side, second_score in map(classifier.measure, decode(blend, TARGET).views)
    )
    assert final < classifier.assess(blend, blocks_from=math.inf).score
    assert classifier.assess(blend).score == Scorer(default_folder).score(blend) == final


def test_a_cut_out_is_scored_on_white_alone_and_keeps_its_proportions_for_the_second_network():
    (view,) = decode(encode(cut_out(clouds(1, (100, 200)))), TARGET).views
    levels = np.asarray(view.render((300, 300)))
    assert levels[:, :70].min() == levels[:, 230:].min() == 255
    assert levels[150, 80:220].mean() < 200


def test_a_cut_out_that_hides_something_on_white_is_shown_on_black_too():
    hidden = Image.new("RGBA", (224, 224), "white")
    hidden.putalpha(Image.composite(clouds(1).convert("L"), Image.new("L", TARGET), cut_out(clouds(1))))
    _, on_black = decode(encode(hidden), TARGET).views
    assert np.asarray(on_black.render((299, 299))).std() > 30


@pytest.mark.parametrize("bounds", [(0.6, 0.2, 0.1), (0.1, 0.2, 0.05)], ids=["unsure", "out of order"])
def test_a_manifest_may_not_let_it_clear_too_freely(classifier, edited_model, bounds):
    opinion = classifier.manifest.document["second_opinion"]
    clears_below = dict(zip(ZONES, bounds, strict=True))
    with pytest.raises(ModelError, match=r"second_opinion\.clears_below"):
        load_manifest(edited_model(second_opinion=opinion | {"clears_below": clears_below}))
