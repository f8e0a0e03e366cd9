"""When a video is stopped: for its frames, for a setting, or because it cannot be read."""

from collections.abc import Sequence
from typing import NamedTuple

from hearthgate.policy.admission import admit
from hearthgate.policy.decisions import Action, Cause, Decision
from hearthgate.policy.domains import with_superdomains
from hearthgate.policy.frames import frame_threshold, should_stop
from hearthgate.policy.household import Policy
from hearthgate.policy.people import Device, Video
from hearthgate.policy.pictures import ZoneChoice
from hearthgate.policy.scans import Calibration, Sample

VIDEO_ID_PREFIX = "video-"
"""Tells a video's id from a picture's, in Review."""

PASSED_BY_PARENT = Decision(Action.PASS, "a parent said that this video is fine")
_ALL_BLOCKED = Decision(Action.REPLACE, "all video is blocked", Cause.VIDEO_SETTING)


class VideoJudgement(NamedTuple):
    """The verdict on a video so far. `filtering.recorder` acts on it."""

    decision: Decision
    score: float
    """The score of the frame that decided."""
    unsafe_chance: float | None
    """What it counts for in the device's automatic zone. None means that it does not count."""


def stop_by_setting(device: Device) -> Decision | None:
    """Return a stop if the device's profile blocks all video."""
    return _ALL_BLOCKED if device.profile.video is Video.BLOCK else None


def is_passed(policy: Policy, device: Device, video_id: str) -> bool:
    """Whether a parent has let this video through. That does not switch video on where it is off."""
    return video_id in policy.passed_videos and device.profile.video is not Video.BLOCK


def stop_unreadable(policy: Policy, device: Device, host: str, why: str, now: float) -> Decision | None:
    """Return a stop for a video that cannot be scanned, such as one under DRM.

    It passes only from the domains in the `unreadable-video` setting, and from a host that a parent allowed.
    """
    if device.profile.video is not Video.SCAN:
        return stop_by_setting(device)
    is_listed = not set(with_superdomains(host)).isdisjoint(policy.settings.unreadable_video)
    if is_listed or admit(policy, device, host, now).allowed:
        return None
    return stop_unscanned(why)


def stop_unscanned(why: str) -> Decision:
    """Return the stop for a video that was not scanned. After a worker's failure, it holds on every host."""
    return Decision(Action.REPLACE, f"the video cannot be checked: {why}")


def judge_opening(first: Sample, choice: ZoneChoice, calibration: Calibration) -> VideoJudgement:
    """Return the verdict with which a video starts to play: a pass, which a later stop takes the place of."""
    decision = choice.decision(Action.PASS, f"video in the {choice.zone} zone")
    unsafe_chance = choice.unsafe_chance(calibration, blocked=False, blocked_anyway=False)
    return VideoJudgement(decision, first.score, unsafe_chance)


def stop_by_frames(
    samples: Sequence[Sample], choice: ZoneChoice, calibration: Calibration
) -> VideoJudgement | None:
    """Return a stop if the video's latest samples, oldest first, call for one."""
    thresholds = calibration.thresholds
    certain = calibration.certain_score
    if not should_stop(samples, frame_threshold(choice.zone, thresholds), certain):
        return None
    last = samples[-1]
    decision = choice.decision(Action.REPLACE, f"{last.grade} video in the {choice.zone} zone")
    blocked_anyway = should_stop(samples, frame_threshold(choice.device_zone, thresholds), certain)
    unsafe_chance = choice.unsafe_chance(calibration, blocked=True, blocked_anyway=blocked_anyway)
    return VideoJudgement(decision, last.score, unsafe_chance)
