"""When a video is stopped. One frame is noisier than a photo, and a film has thousands."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from hearthgate.policy.zones import Zone

# Key frames closer together than this are skipped. It is a little under two, for two-second segments.
SAMPLE_SECONDS = 1.9
WINDOW_SECONDS = 10.0
UNSAFE_SHARE = 0.7
CERTAIN = 0.999

# Hosts of YouTube, and of subscription services with parental controls of their own.
UNREADABLE_ALLOWED = [
    *("googlevideo.com", "youtube.com", "nflxvideo.net", "dssott.com", "disney-plus.net"),
    *("aiv-cdn.net", "aiv-delivery.net", "pv-cdn.net", "tv.apple.com"),
]


class Video(StrEnum):
    SCAN = "scan"
    BLOCK = "block"
    ALLOW = "allow"


class Sample(NamedTuple):
    time: float
    seconds: float
    """Until the next one."""
    score: float
    grade: str


def frame_threshold(zone: Zone, thresholds: Mapping[str, float]) -> float:
    """One zone looser than for a picture."""
    trusted = thresholds[Zone.TRUSTED]
    return {Zone.UNTRUSTED: thresholds[Zone.NEUTRAL], Zone.NEUTRAL: trusted, Zone.TRUSTED: (2 + trusted) / 3}[
        zone
    ]


def should_stop(samples: Sequence[Sample], threshold: float) -> bool:
    """True for a certain frame, or if most of the last ten seconds, or of all there was, is unsafe."""
    if samples[-1].score < threshold or samples[-1].score >= CERTAIN:
        return samples[-1].score >= CERTAIN
    seen = unsafe = 0.0
    for sample in reversed(samples):
        seconds = min(sample.seconds, WINDOW_SECONDS - seen)
        seen += seconds
        unsafe += seconds * (sample.score >= threshold)
    return unsafe >= UNSAFE_SHARE * seen
