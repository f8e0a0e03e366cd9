from dataclasses import replace
from types import SimpleNamespace

import pytest

from hearthgate.policy.document_scans import DocumentPicture, DocumentScan, Package
from hearthgate.policy.documents import judge_document
from hearthgate.policy.pictures import ZoneChoice
from hearthgate.policy.scans import CategoryMatch, Scored
from hearthgate.policy.zones import Zone

CALIBRATION = SimpleNamespace(
    thresholds={"trusted": 0.95, "neutral": 0.8, "untrusted": 0.2},
    precisions={"trusted": 0.9, "neutral": 0.7, "untrusted": 0.4},
    certain_score=0.999,
)


def document(large, small=(), matches=()):
    scores = [(score, True) for score in large] + [(score, False) for score in small]
    pictures = [
        DocumentPicture(str(n), f"page {n}", is_large, Scored((9, 9), score, "racy", {}, (), False, matches))
        for n, (score, is_large) in enumerate(scores, 1)
    ]
    return DocumentScan(pictures)


def judge(scan, zone=Zone.NEUTRAL, site="a.example", fine=()):
    return judge_document(scan, site, ZoneChoice(zone, zone), CALIBRATION, fine)


@pytest.mark.parametrize(
    ("scan", "zones"),
    [
        (document([]), 0),
        (document([0.79] * 9), 0),
        (document([0.9]), 1),
        (document([0.96, 0]), 2),
        (document([0.99]), 3),
        (document([0.96] * 2 + [0] * 3), 0),
        (document([0.96] * 3 + [0] * 12), 2),
        (document([0.96] * 3 + [0] * 13), 0),
        (document([0.99] + [0] * 300), 1),
        (document([0.9995] + [0] * 300), 3),
        (document([0.96] * 3, [0] * 48), 2),
        (document([0], [0.96] * 3), 2),
        (document([0] * 3, [0.99]), 0),
        (replace(document([0.96] * 9), package=Package.GAME), 0),
        (replace(document([0.99] * 9), package=Package.GAME), 3),
    ],
)
def test_the_stricter_the_zone_the_less_evidence_refuses(scan, zones):
    refusing = [zone for zone in Zone if judge(scan, zone).blocked]
    assert refusing == list(Zone)[3 - zones :]
    assert judge(scan, Zone.TRUSTED).safe_everywhere == (not zones)


def test_a_refusal_names_its_worst_picture_and_counts_once_for_the_zone():
    judgement = judge(document([0.96, 0.98, 0.97]))
    assert (judgement.worst.place, judgement.unsafe_chance) == ("page 2", 0.7)
    assert judge(document([0])).unsafe_chance == 0
    assert judge(document([])).unsafe_chance is None


def test_a_picture_that_a_parent_called_fine_counts_as_a_safe_one():
    assert not judge(document([1.0, 0.96, 0]), fine={"1"}).blocked
    assert judge(document([1.0, 1.0]), fine={"1"}).worst.place == "page 2"


def test_custom_categories_act_as_they_do_on_pictures():
    allowed = document([0.9], matches=[CategoryMatch("maps", False, ["a.example"], 0.1)])
    assert not judge(allowed, Zone.UNTRUSTED).blocked
    assert judge(allowed, Zone.UNTRUSTED, site="b.example").blocked
    unwanted = judge(document([0], matches=[CategoryMatch("spiders", True, None, 1.0)]))
    assert unwanted.blocked and unwanted.unsafe_chance == 0
