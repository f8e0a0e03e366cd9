"""The three zones, and the controller that moves an automatic device between them."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class Zone(StrEnum):
    TRUSTED = "trusted"
    NEUTRAL = "neutral"
    UNTRUSTED = "untrusted"

    @property
    def strictness(self) -> int:
        return _LOOSE_TO_STRICT.index(self)

    @property
    def one_stricter(self) -> "Zone":
        return Zone.NEUTRAL if self is Zone.TRUSTED else Zone.UNTRUSTED


_LOOSE_TO_STRICT = tuple(Zone)


def stricter(first: Zone, second: Zone) -> Zone:
    return first if first.strictness >= second.strictness else second


class Band(NamedTuple):
    """A zone is entered on a short look back, and left only on a long one with a lower bar."""

    window: int
    enter_at: float
    leave_below: float


BANDS = {
    Zone.UNTRUSTED: Band(window=20, enter_at=0.18, leave_below=0.14),
    Zone.NEUTRAL: Band(window=50, enter_at=0.04, leave_below=0.03),
}
HISTORY = 200
# A page of thumbnails fills the history in seconds, so a move also holds for a while.
HOLD_SECONDS = 300


class CountedPicture(NamedTuple):
    fingerprint: int
    unsafe: float
    """The chance that the picture was truly unsafe: the zone's precision if it was blocked, else 0."""


@dataclass(frozen=True, slots=True)
class ZoneState:
    zone: Zone = Zone.NEUTRAL
    since: float = 0.0
    why: str = "every device starts in neutral"
    recent: tuple[CountedPicture, ...] = ()
    seen_in_zone: int = 0


def observe(
    state: ZoneState,
    fingerprint: int,
    *,
    blocked: bool,
    floor: Zone,
    precisions: Mapping[str, float],
    now: float,
) -> ZoneState:
    """Count one picture and move the zone if the estimate of the unsafe share calls for it."""
    if state.recent:
        fingerprints, _ = zip(*state.recent, strict=True)
        if fingerprint in fingerprints:
            return state
    zone = stricter(state.zone, floor)
    recent = (*state.recent[1 - HISTORY :], CountedPicture(fingerprint, precisions[zone] if blocked else 0.0))

    if blocked:
        for candidate, band in BANDS.items():
            share = _unsafe_share(recent, band.window)
            if candidate.strictness > zone.strictness and share >= band.enter_at:
                return ZoneState(candidate, now, _explain(share, band.window), recent)
    elif zone != floor and state.seen_in_zone >= HISTORY and abs(now - state.since) >= HOLD_SECONDS:
        share = _unsafe_share(recent, HISTORY)
        if share < BANDS[zone].leave_below:
            return ZoneState(_LOOSE_TO_STRICT[zone.strictness - 1], now, _explain(share, HISTORY), recent)
    return ZoneState(zone, state.since, state.why, recent, state.seen_in_zone + 1)


def _unsafe_share(recent: tuple[CountedPicture, ...], window: int) -> float:
    # Dividing by the whole window keeps a new device's first block from counting as 100%.
    return sum(verdict.unsafe for verdict in recent[-window:]) / window


def _explain(share: float, window: int) -> str:
    return f"about {share:.0%} of the last {window} pictures were unsafe"
