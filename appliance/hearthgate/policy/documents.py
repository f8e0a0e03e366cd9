"""When the pictures in a document refuse it.

A document passes whole or not at all, and each of its pictures is a chance of a wrong block. So it takes a
share of unsafe pictures to refuse one, or a single picture that leaves no doubt.
"""

from collections.abc import Container, Sequence
from dataclasses import replace
from typing import NamedTuple

from hearthgate.policy.custom_categories import apply_allow_categories, apply_block_categories
from hearthgate.policy.decisions import Action, Decision
from hearthgate.policy.document_scans import DocumentPicture, DocumentScan
from hearthgate.policy.frames import frame_threshold
from hearthgate.policy.pictures import ZoneChoice
from hearthgate.policy.scans import Calibration, Scored
from hearthgate.policy.zones import Zone

# A picture is unsafe from the score at which a video's frame is. A document is refused when this share of
# its pictures is unsafe and they are several, or else when the larger share is.
UNSAFE_SHARE = 0.2
SEVERAL = 3
UNSAFE_SHARE_OF_FEW = 0.5


class DocumentJudgement(NamedTuple):
    """The verdict on a document's pictures."""

    decision: Decision
    worst: DocumentPicture | None
    """The picture to show in Review, scored after the custom categories. A refusal always has one."""
    unsafe_chance: float | None
    """What it counts for in the device's automatic zone. None means that it does not count."""
    safe_everywhere: bool
    """Every zone would pass it on every site, so a device may cache it."""

    @property
    def blocked(self) -> bool:
        return self.decision.action is Action.REPLACE


def judge_document(
    scan: DocumentScan,
    site: str,
    choice: ZoneChoice,
    calibration: Calibration,
    fine_pictures: Container[str] = (),
) -> DocumentJudgement:
    """Judge the pictures that were read. A pass says nothing of `scan.unread`, which is judged apart."""

    def refusing(pictures: Sequence[DocumentPicture], zone: Zone) -> Sequence[DocumentPicture]:
        # Textures and sprites are often mistaken, and a package is not made to be leafed through.
        return _refusing(pictures, Zone.TRUSTED if scan.package else zone, calibration)

    def allowed(picture: DocumentPicture) -> Scored:
        if picture.id in fine_pictures:
            return replace(picture.scan, score=0.0, matches=())
        return apply_allow_categories(picture.scan, site, calibration.thresholds)

    # As with pictures, block categories say nothing of how much sexual matter a device meets.
    sexual = [picture._replace(scan=allowed(picture)) for picture in scan.pictures]
    unsafe = refusing(_with_block_categories(sexual), choice.zone)
    safe_everywhere = not (unsafe or refusing(_with_block_categories(scan.pictures), Zone.UNTRUSTED))
    unsafe_chance = None
    if sexual:
        unsafe_chance = choice.unsafe_chance(
            calibration,
            blocked=bool(refusing(sexual, choice.zone)),
            blocked_anyway=bool(refusing(sexual, choice.device_zone)),
        )
    if not unsafe:
        decision = choice.decision(Action.PASS, f"document in the {choice.zone} zone")
        return DocumentJudgement(decision, None, unsafe_chance, safe_everywhere)
    worst = max(unsafe, key=lambda picture: picture.scan.score)
    reason = f"{worst.scan.grade} picture in a document, in the {choice.zone} zone"
    return DocumentJudgement(choice.decision(Action.REPLACE, reason), worst, unsafe_chance, safe_everywhere)


def lowest_unsafe_score(calibration: Calibration) -> float:
    """Return the score below which a picture counts against no document, and so needs no second opinion."""
    return frame_threshold(Zone.UNTRUSTED, calibration.thresholds)


def _with_block_categories(pictures: Sequence[DocumentPicture]) -> list[DocumentPicture]:
    return [picture._replace(scan=apply_block_categories(picture.scan)) for picture in pictures]


def _refusing(
    pictures: Sequence[DocumentPicture], zone: Zone, calibration: Calibration
) -> Sequence[DocumentPicture]:
    """Return the pictures for which this zone refuses the document. There are none if it passes."""
    thresholds = calibration.thresholds
    full_size = [picture for picture in pictures if picture.is_full_size]
    if certain := _scoring(pictures, calibration.certain_score):
        return certain
    if zone is Zone.UNTRUSTED and (sure := _scoring(full_size, frame_threshold(Zone.TRUSTED, thresholds))):
        return sure
    # The large pictures are also weighed by themselves, so that icons and ornaments cannot dilute them.
    for weighed in (full_size, pictures):
        unsafe = _scoring(weighed, frame_threshold(zone, thresholds))
        share = UNSAFE_SHARE if len(unsafe) >= SEVERAL else UNSAFE_SHARE_OF_FEW
        if unsafe and len(unsafe) >= share * len(weighed):
            return unsafe
    return ()


def _scoring(pictures: Sequence[DocumentPicture], at_least: float) -> list[DocumentPicture]:
    return [picture for picture in pictures if picture.scan.score >= at_least]
