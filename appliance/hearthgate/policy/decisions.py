"""The decisions that the services act on, each with its reason."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import assert_never

from hearthgate.policy.household import Device, Mode, Policy
from hearthgate.policy.names import with_parents
from hearthgate.policy.scans import Scan, Scored, Tiny, Unscanned
from hearthgate.policy.zones import Zone


class Action(StrEnum):
    REFUSE = "refuse"
    TUNNEL = "tunnel"
    """Relay TLS untouched. Unencrypted pictures are still filtered."""
    INTERCEPT = "intercept"
    PASS = "pass"
    REPLACE = "replace"
    FAIL = "fail"


@dataclass(frozen=True, slots=True)
class Decision:
    action: Action
    reason: str
    rule: str = ""
    """The setting that decided, if it was one about this name."""


_UNFILTERED = Decision(Action.PASS, "the device is unfiltered")
_NAMES_ONLY = Decision(Action.TUNNEL, "the device is filtered by name only")
_PICTURES = Decision(Action.INTERCEPT, "pictures are filtered")

_CAPTCHA_HOSTS = {
    "www.google.com",
    "google.com",
    "recaptcha.google.com",
    "www.gstatic.com",
    "www.recaptcha.net",
}
_CAPTCHA_PATH = re.compile(r"/recaptcha/[\w/-]*(?:\.\w+)?(?:\?|$)")


def admit(policy: Policy, device: Device, host: str) -> Decision:
    """What happens when a device asks for a host."""
    if device.mode is Mode.UNFILTERED:
        return _UNFILTERED
    if device.mode is Mode.NAMES_ONLY:
        return _NAMES_ONLY
    for domain in with_parents(host):
        for rule in policy.rules.get(domain, ()):
            return Decision(Action.TUNNEL, "exempt from interception", f"{rule.kind} {rule.domain}")
    return _PICTURES


def is_captcha(host: str, target: str) -> bool:
    """One blocked tile makes a puzzle unsolvable. The path may hold no dot segment to climb out by."""
    return host in _CAPTCHA_HOSTS and bool(_CAPTCHA_PATH.match(target))


def judge(scan: Scan, zone: Zone, thresholds: Mapping[str, float]) -> Decision:
    """What happens to a picture. One that could not be scanned is never safe."""
    match scan:
        case Scored(score=score, grade=grade):
            action = Action.REPLACE if score >= thresholds[zone] else Action.PASS
            return Decision(action, f"{grade} picture in the {zone} zone")
        case Tiny():
            return Decision(Action.PASS, "picture too small to show anything")
        case Unscanned(why=why):
            return Decision(Action.REPLACE, f"picture not scanned: {why}")
        case _:
            assert_never(scan)
