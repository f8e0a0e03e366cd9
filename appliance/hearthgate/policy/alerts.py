"""What the parents have chosen about alerts. A destination's URL is a secret, and is in no `Policy`."""

from dataclasses import dataclass
from datetime import time, tzinfo
from enum import StrEnum

from hearthgate.policy.schedule import DAYS, Period, Window, period_at


class AlertKind(StrEnum):
    """What an alert is about, with the most pressing first. The values are stored, typed and printed."""

    PROTECTION = "protection"
    REQUESTS = "requests"
    BYPASS = "bypass"
    BLOCKED = "blocked"
    CERTIFICATE = "certificate"
    AWAY = "away"
    DEVICES = "devices"
    SUMMARY = "summary"


KIND_TITLES = {
    AlertKind.PROTECTION: "The box is not protecting",
    AlertKind.REQUESTS: "A child asks for something",
    AlertKind.BYPASS: "An attempt to go round the filter",
    AlertKind.BLOCKED: "A run of blocked pictures or adult sites",
    AlertKind.CERTIFICATE: "A device stops trusting the box",
    AlertKind.AWAY: "A device that is away stops connecting home",
    AlertKind.DEVICES: "A new device joins",
    AlertKind.SUMMARY: "A summary of the week, on Sunday evening",
}


class Delivery(StrEnum):
    """How an attempt to send ended. The values are stored, and scripts read them.

    Nothing else leaves the sender, since Apprise's errors and a server's replies can quote the destination.
    """

    UNTRIED = "untried"
    SENT = "sent"
    UNKNOWN_HOST = "unknown-host"
    UNREACHABLE = "unreachable"
    TIMED_OUT = "timed-out"
    INSECURE = "insecure"
    DENIED = "denied"
    TOO_OFTEN = "too-often"
    REJECTED = "rejected"
    INVALID = "invalid"
    LOCAL = "local"
    CRASHED = "crashed"

    @property
    def problem(self) -> str:
        """A sentence on what went wrong, or nothing if all is well."""
        return _PROBLEMS.get(self, "")


PLAIN_URL_ADVICE = (
    "If it is your own and has no encryption, add it with the plain scheme: ntfy://, and not ntfys://."
)
_PROBLEMS = {
    Delivery.UNKNOWN_HOST: "Its server's name was not found, so the name is wrong or the internet is down.",
    Delivery.UNREACHABLE: "Its server could not be reached.",
    Delivery.TIMED_OUT: "Its server did not answer in time.",
    Delivery.INSECURE: "A secure connection to its server could not be made.",
    Delivery.DENIED: "Its server did not accept the name, password or token.",
    Delivery.TOO_OFTEN: "Its server says that it has had too many messages.",
    Delivery.REJECTED: "Its server did not take the message.",
    Delivery.INVALID: "It is not an address that the box can send to.",
    Delivery.LOCAL: "It would use a program or a file on the box, which alerts may not do.",
    Delivery.CRASHED: "The box could not run the program that sends messages.",
}


@dataclass(frozen=True, slots=True)
class AlertDestination:
    """Somewhere that alerts go, as far as it may be shown."""

    id: int
    key: str
    """What its queue is kept under. Unlike the id, no restore gives it to another destination."""
    name: str
    service: str
    """Such as "ntfy" or "Telegram"."""
    delivery: Delivery
    """How the last attempt ended."""
    since: float
    """When attempts began to end that way."""


@dataclass(frozen=True, slots=True)
class AlertSettings:
    """Which alerts are sent, when, and where. With no destination, none is."""

    kinds_off: frozenset[AlertKind] = frozenset({AlertKind.SUMMARY})
    quiet_hours: tuple[time, time] | None = None
    name_sites: bool = False
    """Whether a message may name a site or a service, or quote a child's note."""
    destinations: tuple[AlertDestination, ...] = ()

    def wants(self, kind: AlertKind) -> bool:
        return bool(self.destinations) and kind not in self.kinds_off

    def is_quiet(self, now: float, time_zone: tzinfo | None) -> bool:
        if self.quiet_hours is None:
            return False
        nights = [Window(Period.BEDTIME, day, *self.quiet_hours) for day in range(len(DAYS))]
        return period_at(nights, now, time_zone) is not None
