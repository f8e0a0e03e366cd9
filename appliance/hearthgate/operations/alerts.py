"""Alerts as the admin site, the command line and the API show and change them."""

from collections.abc import Iterator, Mapping
from datetime import time
from typing import Any

from hearthgate.control.messages import Notice, Topic
from hearthgate.operations.outcomes import Note, Outcome
from hearthgate.policy.alerts import PLAIN_URL_ADVICE, AlertDestination, AlertKind, AlertSettings, Delivery
from hearthgate.policy.schedule import parse_hours
from hearthgate.policy.words import listed
from hearthgate.store.database import Database, settings_change
from hearthgate.store.household.alerts import change_alert_settings, load_alert_settings

ALERTS_OFF = "Alerts are off, because they have nowhere to go."
_TOPICS = {
    AlertKind.PROTECTION: "the box not protecting",
    AlertKind.REQUESTS: "requests",
    AlertKind.BYPASS: "attempts to go round the filter",
    AlertKind.BLOCKED: "runs of blocked pictures or adult sites",
    AlertKind.CERTIFICATE: "devices that stop trusting the box",
    AlertKind.AWAY: "devices that stop connecting home",
    AlertKind.DEVICES: "new devices",
}


def describe_destination(destination: AlertDestination) -> dict[str, Any]:
    return {
        "id": destination.id,
        "name": destination.name,
        "service": destination.service,
        "state": destination.delivery,
        "since": destination.since,
        "problem": destination.delivery.problem or None,
    }


def describe_alerts(settings: AlertSettings) -> dict[str, Any]:
    """Return what `notify show --json` prints, and the API sends."""
    return {
        "kinds": {kind: kind not in settings.kinds_off for kind in AlertKind},
        "quiet_hours": "-".join(f"{moment:%H:%M}" for moment in settings.quiet_hours or ()) or None,
        "site_names": settings.name_sites,
        "destinations": [describe_destination(destination) for destination in settings.destinations],
    }


def choose_alerts(
    db: Database, kinds: Mapping[AlertKind, bool], quiet_hours: str | None, name_sites: bool | None
) -> None:
    """Switch kinds on or off, and change the other choices unless they are None."""
    with settings_change(db):
        settings = load_alert_settings(db)
        change_alert_settings(
            db,
            kinds_off=frozenset(
                kind for kind in AlertKind if not kinds.get(kind, kind not in settings.kinds_off)
            ),
            quiet_hours=settings.quiet_hours if quiet_hours is None else _hours(quiet_hours),
            name_sites=settings.name_sites if name_sites is None else name_sites,
        )


def alerts_outcome(db: Database) -> Outcome:
    """Say what is sent now, and where."""
    settings = load_alert_settings(db)
    if not settings.destinations:
        return [Note(ALERTS_OFF)]
    if settings.kinds_off == set(AlertKind):
        return [Note("Every kind of alert is switched off, so nothing is sent.")]
    where = listed(destination.name for destination in settings.destinations)
    off = [topic for kind, topic in _TOPICS.items() if kind in settings.kinds_off]
    sentences = [f"Alerts go to {where}."]
    if off:
        sentences.append(f"None is sent for {listed(off)}.")
    if settings.wants(AlertKind.SUMMARY):
        sentences.append("A summary of the week goes on Sunday evening.")
    if settings.quiet_hours:
        start, end = settings.quiet_hours
        sentences.append(f"From {start:%H:%M} they wait until {end:%H:%M}.")
    sentences.append("They name sites, and quote notes." if settings.name_sites else "They name no site.")
    return [Note(" ".join(sentences)), *(Note(notice.problem) for notice in alert_notices(settings))]


def trial_in_words(destination: AlertDestination, delivery: Delivery) -> str:
    """Say how a test went. The box can know that a server took it, and not that it reached a phone."""
    if delivery is Delivery.SENT:
        return f"The server for {destination.name} took the test. Check that it has arrived."
    if delivery is Delivery.TIMED_OUT:
        return f"The test to {destination.name} was not confirmed. {delivery.problem}"
    advice = f" {PLAIN_URL_ADVICE}" if delivery is Delivery.INSECURE else ""
    return f"The test to {destination.name} was not sent. {delivery.problem}{advice}"


def alert_notices(settings: AlertSettings) -> Iterator[Notice]:
    for destination in settings.destinations:
        if problem := destination.delivery.problem:
            fix = "Unsent alerts are tried again. Send a test, or remove it and add it afresh."
            yield Notice(Topic.ALERTS, f"Alerts are not reaching {destination.name}. {problem}", fix)


def _hours(text: str) -> tuple[time, time] | None:
    return None if text.strip().lower() in ("", "none", "off") else parse_hours(text)
