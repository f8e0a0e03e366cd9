"""What follows from one picture or video: the decision, and what it is evidence of."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from hearthgate.policy.decisions import Action, Cause, Decision
from hearthgate.policy.domains import CHECK_DOMAIN
from hearthgate.policy.pictures import PictureSource, ZoneChoice, judge_picture
from hearthgate.policy.scans import CategoryMatch, Sample, Scored, Tiny, Unscanned
from hearthgate.policy.video import stop_by_frames
from hearthgate.policy.zones import Zone

CALIBRATION = SimpleNamespace(
    thresholds={"trusted": 0.9, "neutral": 0.7, "untrusted": 0.3},
    precisions={"trusted": 0.99, "neutral": 0.95, "untrusted": 0.6},
    certain_score=0.999,
)
SOURCE = PictureSource("cdn.test", "www.page.test")
USUAL = ZoneChoice(Zone.NEUTRAL, Zone.NEUTRAL)
DOUBTFUL = ZoneChoice(Zone.UNTRUSTED, Zone.NEUTRAL, Cause.SITE_SCORE, "of page.test")
BY_RULE = ZoneChoice(Zone.UNTRUSTED, Zone.NEUTRAL, Cause.RULE, "1: untrusted page.test")


def scored(score, *matches):
    return Scored((100, 100), score, "racy", {}, (), matches=matches)


def judge(scan, choice=USUAL, source=SOURCE, called_fine=False):
    return judge_picture(scan, source, choice, CALIBRATION, called_fine=called_fine)


@pytest.mark.parametrize(
    ("choice", "score", "blocked", "unsafe_chance"),
    [
        (USUAL, 0.5, False, 0),
        (USUAL, 0.8, True, 0.95),
        (DOUBTFUL, 0.1, False, 0),
        (DOUBTFUL, 0.5, True, 0.6),
        (DOUBTFUL, 0.8, True, 0.95),
        (BY_RULE, 0.1, False, None),
        (BY_RULE, 0.8, True, None),
    ],
)
def test_a_block_counts_as_the_precision_of_the_looser_zone_that_makes_it(
    choice, score, blocked, unsafe_chance
):
    judgement = judge(scored(score), choice)
    assert (judgement.blocked, judgement.unsafe_chance) == (blocked, unsafe_chance)
    assert (judgement.decision.cause, judgement.site_evidence) == (choice.cause, score)


@pytest.mark.parametrize(
    ("choice", "score", "unsafe_chance"),
    [(USUAL, 0.95, 0.95), (DOUBTFUL, 0.8, 0.6), (DOUBTFUL, 0.95, 0.95), (BY_RULE, 0.95, None)],
)
def test_a_stopped_video_counts_in_the_same_way(choice, score, unsafe_chance):
    stop = stop_by_frames([Sample(0, 2, score, "racy")], choice, CALIBRATION)
    assert (stop.decision.action, stop.unsafe_chance) == (Action.REPLACE, unsafe_chance)


def test_a_block_category_replaces_a_picture_but_is_no_evidence_of_sexual_matter():
    judgement = judge(scored(0.1, CategoryMatch("Spiders", True, None, 1.0)))
    assert judgement.blocked and not judgement.safe_everywhere
    assert (judgement.unsafe_chance, judgement.site_evidence) == (0, 0.1)


def test_an_allow_category_clears_a_picture_only_on_its_sites_and_never_for_a_cache():
    scan = scored(0.8, CategoryMatch("Swimming", False, ["page.test"], 0.0))
    here = judge(scan)
    assert (here.blocked, here.safe_everywhere, here.site_evidence) == (False, False, 0)
    assert judge(scan, source=PictureSource("cdn.test", "other.test")).blocked


def test_a_picture_that_a_parent_called_fine_passes_and_counts_as_safe():
    judgement = judge(scored(1.0), called_fine=True)
    assert (judgement.blocked, judgement.unsafe_chance, judgement.site_evidence) == (False, 0, 0)
    assert judge(Unscanned("damaged"), called_fine=True).blocked


@pytest.mark.parametrize(
    ("scan", "host", "blocked"),
    [
        (Tiny((1, 1)), "a.test", False),
        (Unscanned("damaged"), "a.test", True),
        (scored(1), CHECK_DOMAIN, True),
    ],
)
def test_icons_failures_and_the_set_up_card_are_evidence_of_nothing(scan, host, blocked):
    judgement = judge(scan, source=PictureSource(host, "page.test"))
    assert (judgement.blocked, judgement.may_be_example) == (blocked, False)
    assert (judgement.unsafe_chance, judgement.site_evidence) == (None, None)


@pytest.mark.parametrize(("score", "evidence"), [(0.1, 0.1), (0.5, None), (0.8, 0.8)])
def test_a_first_opinion_counts_for_a_site_only_if_it_is_safe_or_blocks(score, evidence):
    assert judge(replace(scored(score), is_settled=False)).site_evidence == evidence


@pytest.mark.parametrize("ornament", [{"size": (99, 64)}, {"is_cut_out": True}])
def test_emoji_and_sprites_count_for_no_zone_and_no_site_unless_they_are_certain(ornament):
    for score, blocked in ((0.1, False), (0.99, True)):
        judgement = judge(replace(scored(score), **ornament))
        assert (judgement.blocked, judgement.unsafe_chance, judgement.site_evidence) == (blocked, None, None)
    certain = judge(replace(scored(1.0), **ornament))
    assert (certain.unsafe_chance, certain.site_evidence) == (0.95, 1.0)


@pytest.mark.parametrize("cause", Cause)
def test_a_cause_is_recovered_from_the_log_whatever_a_list_or_a_site_is_called(cause):
    details = [""] if cause is Cause.DEFAULT else ["", *Cause]
    for detail in details:
        assert Cause.of_label(Decision(Action.REFUSE, "why", cause, detail).label) is cause
