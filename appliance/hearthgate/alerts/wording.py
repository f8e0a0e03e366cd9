"""What an alert and a message say.

A title is made of fixed words alone, because it becomes a header. What a child or a device wrote goes only
into the body, on one line.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from hearthgate.alerts.runs import Run
from hearthgate.control.messages import Check
from hearthgate.operations.access_requests import asked_for
from hearthgate.operations.away import PAGE as AWAY_PAGE
from hearthgate.policy.alerts import KIND_TITLES, AlertKind
from hearthgate.policy.domains import BOX_DOMAIN
from hearthgate.policy.household import Policy
from hearthgate.policy.people import Device
from hearthgate.policy.signs import SignKind
from hearthgate.policy.spared_sites import is_helpline
from hearthgate.policy.words import counted, listed, readable_host
from hearthgate.store.household.access_requests import AccessRequest, Wanted

# Past this many alerts of one kind, a message only counts the rest.
LINES_OF_A_KIND = 5
_WORD_JOINER = "\u2060"

_TITLES = KIND_TITLES | {
    AlertKind.PROTECTION: "The box's protection has changed",
    AlertKind.REQUESTS: "A request is waiting",
    AlertKind.CERTIFICATE: "A device has stopped trusting the box",
    AlertKind.DEVICES: "A new device is waiting",
    AlertKind.SUMMARY: "The week",
}
_VAGUELY = {
    Wanted.TIME: "more time",
    Wanted.BUDGET: "more time",
    Wanted.SITE: "a blocked site or app",
    Wanted.SERVICE: "a blocked site or app",
    Wanted.HOMEWORK_BREAK: "a blocked site or app",
    Wanted.DOCUMENT: "a blocked document",
}
RUN_KINDS = {
    SignKind.HIDDEN: AlertKind.BLOCKED,
    SignKind.ADULT_SITE: AlertKind.BLOCKED,
    SignKind.HANDSHAKE: AlertKind.BYPASS,
    SignKind.DISTRUST: AlertKind.CERTIFICATE,
}


@dataclass(frozen=True, slots=True)
class Alert:
    """One thing to tell."""

    kind: AlertKind
    time: float
    text: str
    """It names no site, and quotes no note."""
    with_sites: str = ""
    """What is said in its place, if the parents still want sites named when it is sent."""
    subject: int = 0
    """The id of the request or the new device."""
    title: str = ""
    """A title that fits better than its kind's."""


class Message(NamedTuple):
    """What a destination is sent."""

    title: str
    body: str


TEST_MESSAGE = Message(
    "Hearthgate: A test", "This is a test. Alerts from your Hearthgate box will come here."
)


def request_alert(request: AccessRequest, now: float) -> Alert:
    who = _who(request.device)
    note = f" The note says: “{_inert(request.note)}”" if request.note else ""
    with_sites = f"{who} asks for {_inert(asked_for(request))}.{note}"
    if is_helpline(request.host):
        with_sites = ""
    return Alert(
        AlertKind.REQUESTS, now, f"{who} asks for {_VAGUELY[request.wanted]}.", with_sites, request.id
    )


def device_alert(device: Device, now: float) -> Alert:
    held = " Until then it has every child's limits." if device.is_held else ""
    text = f"A new device, {_inert(device.name)}, is waiting for you to say whose it is.{held}"
    return Alert(AlertKind.DEVICES, now, text, subject=device.id)


def run_alert(run: Run, device: Device, now: float) -> Alert:
    who = _who(device)
    texts = {
        SignKind.HIDDEN: f"{who} had {run.size} pictures or videos hidden within ten minutes. "
        "The filter makes mistakes, so this is no proof of what was looked at.",
        SignKind.ADULT_SITE: f"{who} asked for {run.size} adult sites within ten minutes. "
        "They were blocked. A page or an app can ask for them too.",
        SignKind.HANDSHAKE: f"{who} kept trying to reach a VPN or a proxy, and those tries were blocked. "
        "An app can do this by itself.",
        SignKind.DISTRUST: f"{who} has started to reject the box's certificate, "
        "so secure sites may not open. Open the set-up page on it again.",
    }
    text = texts[run.kind]
    sites = [_inert(readable_host(site)) for site in run.sites if not is_helpline(site)]
    return Alert(RUN_KINDS[run.kind], now, text, f"{text} Sites: {listed(sites)}." if sites else "")


def silence_alert(device: Device, since: float, now: float) -> Alert:
    hours = counted(int((now - since) // 3600), "hour")
    text = (
        f"{_who(device)} has neither connected home nor been seen at home for {hours}. "
        "It may be switched off or have no signal, or it may be online without the filter."
    )
    return Alert(AlertKind.AWAY, now, text)


def outage_alert(failed: Sequence[Check], reasons: Mapping[Check, str], now: float) -> Alert:
    why = " ".join(dict.fromkeys(reasons[check] for check in failed))
    title = "The box is not fully protecting"
    return Alert(AlertKind.PROTECTION, now, f"{title}. {why}", title=title)


def recovery_alert(reasons: Mapping[Check, str], now: float) -> Alert:
    if reasons:
        why = " ".join(dict.fromkeys(reasons.values()))
        return Alert(
            AlertKind.PROTECTION, now, f"One fault is over, but the box is not fully protecting. {why}"
        )
    title = "The box is protecting again"
    return Alert(AlertKind.PROTECTION, now, f"{title}.", title=title)


def compose(alerts: Sequence[Alert], dropped: int, policy: Policy, now: float) -> Message:
    """Fold alerts into one message."""
    groups = [group for kind in AlertKind if (group := [alert for alert in alerts if alert.kind is kind])]
    paragraphs = []
    for group in groups:
        lines = [_line(alert, policy, now) for alert in group[-LINES_OF_A_KIND:]]
        if len(group) > LINES_OF_A_KIND:
            lines.append(f"And {len(group) - LINES_OF_A_KIND} more like this.")
        paragraphs.append("\n".join(lines))
    if dropped:
        paragraphs.append(f"{counted(dropped, 'more alert')} could not be kept.")
    page = AWAY_PAGE if {alert.kind for alert in alerts} == {AlertKind.AWAY} else "/"
    paragraphs.append(f"At home, open https://{BOX_DOMAIN}{page}")
    return Message(_title(groups), "\n\n".join(paragraphs))


def _title(groups: Sequence[Sequence[Alert]]) -> str:
    """Name the latest alert of the most pressing kind. A request comes before it, since someone waits."""
    latest = [group[-1] for group in groups]
    requests = [alert for alert in latest[1:] if alert.kind is AlertKind.REQUESTS]
    named = [alert.title or _TITLES[alert.kind] for alert in (*requests, latest[0])]
    others = sum(map(len, groups)) - len(named)
    more = f", and {others} more" if others else ""
    return f"Hearthgate: {'. '.join(named)}{more}"


def _line(alert: Alert, policy: Policy, now: float) -> str:
    text = (policy.alerts.name_sites and alert.with_sites) or alert.text
    if alert.kind is AlertKind.SUMMARY:
        return text
    then = datetime.fromtimestamp(alert.time, policy.time_zone)
    is_today = then.date() == datetime.fromtimestamp(now, policy.time_zone).date()
    return f"{then:%H:%M} {text}" if is_today else f"{then:%a %H:%M} {text}"


def _who(device: Device) -> str:
    name = _inert(device.name)
    return f"{_inert(device.profile.name)} ({name})" if device.has_owner else f"The device {name}"


def _inert(text: str) -> str:
    """Keep someone's words from starting a line, turning the text round, or calling on a whole chat room."""
    printable = "".join(filter(str.isprintable, " ".join(text.split())))
    return printable.replace("@", f"@{_WORD_JOINER}").replace("<", f"<{_WORD_JOINER}")
