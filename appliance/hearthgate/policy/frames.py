"""When the frames of a video are unsafe.

One frame is noisier than a photo, and a film has thousands of them. So frames have a looser threshold than
pictures, and it takes a run of unsafe ones to stop a video.
"""

from collections.abc import Mapping, Sequence

from hearthgate.policy.scans import Calibration, Sample
from hearthgate.policy.zones import Zone

# A video is stopped when this share of its latest seconds is unsafe, or at one frame that is certain.
WINDOW_SECONDS = 10.0
UNSAFE_SHARE = 0.7


def is_safe_everywhere(sample: Sample, calibration: Calibration) -> bool:
    """Whether no zone would count this frame as unsafe."""
    return sample.score < frame_threshold(Zone.UNTRUSTED, calibration.thresholds)


def frame_threshold(zone: Zone, thresholds: Mapping[str, float]) -> float:
    """Return the score from which a frame is unsafe: the picture threshold of the next looser zone."""
    match zone:
        case Zone.UNTRUSTED:
            return thresholds[Zone.NEUTRAL]
        case Zone.NEUTRAL:
            return thresholds[Zone.TRUSTED]
        case Zone.TRUSTED:
            # No zone is looser, so this goes two thirds of the way from its own threshold to 1.
            return (2 + thresholds[Zone.TRUSTED]) / 3


def should_stop(samples: Sequence[Sample], threshold: float, certain: float) -> bool:
    """Whether the last frame is certain, or it is unsafe and so is most of the window that ends with it.

    A video that is shorter than the window is judged on all there is of it.
    """
    if samples[-1].score >= certain:
        return True
    if samples[-1].score < threshold:
        return False
    seen_seconds = 0.0
    unsafe_seconds = 0.0
    for sample in reversed(samples):
        seconds = min(sample.seconds, WINDOW_SECONDS - seen_seconds)
        seen_seconds += seconds
        if sample.score >= threshold:
            unsafe_seconds += seconds
    return unsafe_seconds >= UNSAFE_SHARE * seen_seconds
