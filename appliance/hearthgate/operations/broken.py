"""What interception has broken: the failures that still hold, grouped by app, and their mends."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from hearthgate.policy.admission import admit
from hearthgate.policy.apps import could_pass_app, passes_app
from hearthgate.policy.catalogue import Service, service_of
from hearthgate.policy.decisions import Action
from hearthgate.policy.domains import site_of
from hearthgate.policy.household import Policy
from hearthgate.policy.interception_failures import InterceptionFailure, Mend
from hearthgate.policy.people import Device
from hearthgate.policy.rules import RuleKind
from hearthgate.policy.video import stop_unreadable
from hearthgate.store.activity.interception_failures import recent_interception_failures
from hearthgate.store.database import Database, settings_change
from hearthgate.store.household.profiles import Treatment, treat_services
from hearthgate.store.household.rules import rule_for_device, store_rule
from hearthgate.store.household.settings import change_settings

REPORTED_SECONDS = 7 * 86400
# Pages and notices tell of this many apps, and say if there are more. `hearthgate broken` lists them all.
MAX_APPS = 100


@dataclass(slots=True)
class BrokenApp:
    """One app or site on one device, with all its failures that have the same mend."""

    device: Device
    name: str
    """A service's title, or else a site."""
    mend: Mend
    service: Service | None
    time: float
    """When it last failed."""
    count: int
    hosts: list[str]
    reasons: list[InterceptionFailure]
    could_pass: bool
    """Whether letting its owner's apps through would mend all of it."""

    @property
    def is_rejection(self) -> bool:
        return any(reason.is_rejection for reason in self.reasons)

    @property
    def exempts_service(self) -> bool:
        """Whether the mend takes the whole service, whose other hosts would break one by one."""
        return self.mend is Mend.EXEMPT and self.service is not None and self.device.has_owner


def unresolved_failures(state_dir: Path, policy: Policy) -> Iterator[list[dict[str, Any]]]:
    """Yield the recent failures that would happen again, in a list for each device, app and mend.

    The app that failed last comes first. The policy is asked about an app only when its turn comes.
    """
    now = time.time()
    try:
        rows = recent_interception_failures(state_dir, now - REPORTED_SECONDS)
    except sqlite3.Error:  # A damaged log has a notice of its own.
        return
    by_app = defaultdict(list)
    for row in rows:
        row |= {"app": _app_name(row["host"]), "mend": row["reason"].mend}
        by_app[row["device_id"], row["app"], row["mend"]].append(row)
    for (device_id, _, _), failures in by_app.items():
        device = policy.devices.get(device_id)
        if device and (unresolved := [row for row in failures if _would_recur(policy, device, row, now)]):
            yield unresolved


def broken_apps(state_dir: Path, policy: Policy) -> list[BrokenApp]:
    """Return what is broken, the latest first. One app past `MAX_APPS` shows that there are more."""
    latest = islice(unresolved_failures(state_dir, policy), MAX_APPS + 1)
    return [_broken_app(policy, failures) for failures in latest]


def _broken_app(policy: Policy, failures: Sequence[dict[str, Any]]) -> BrokenApp:
    last = failures[0]
    device = policy.devices[last["device_id"]]
    now = time.time()
    could_pass = all(
        row["reason"].is_an_apps and could_pass_app(policy, row["host"], now) for row in failures
    )
    return BrokenApp(
        device,
        last["app"],
        last["mend"],
        service_of(last["host"]),
        last["time"],
        count=sum(row["count"] for row in failures),
        hosts=list(dict.fromkeys(row["host"] for row in failures)),
        reasons=list(dict.fromkeys(row["reason"] for row in failures)),
        could_pass=device.has_owner and could_pass,
    )


def mend_app(db: Database, policy: Policy, app: BrokenApp) -> None:
    """Make an app work. An exemption is for the device's owner, or for the device alone if it has none."""
    if app.mend is Mend.PASS_VIDEO:
        change_settings(db, {"unreadable-video": " ".join((*policy.settings.unreadable_video, *app.hosts))})
    elif app.service and app.exempts_service:
        treat_services(db, app.device.profile.name, [app.service.name], Treatment.EXEMPT)
    else:
        with settings_change(db):
            for host in app.hosts:
                store_rule(db, rule_for_device(RuleKind.NEVER_INTERCEPT, host, app.device))


def _app_name(host: str) -> str:
    service = service_of(host)
    return service.title if service else site_of(host)


def _would_recur(policy: Policy, device: Device, failure: dict[str, Any], now: float) -> bool:
    host = failure["host"]
    reason = failure["reason"]
    # The set-up page is the mend for a browser that rejects the certificate.
    if reason.is_rejection and not reason.is_an_apps and failure["time"] < device.enrolled_at:
        return False
    # A pause or a bedtime mends nothing.
    device = device.without_time_limits()
    action = admit(policy, device, host, now).action
    if reason.mend is Mend.PASS_VIDEO:
        is_filtered = action in (Action.INTERCEPT, Action.TUNNEL)
        return is_filtered and stop_unreadable(policy, device, host, "", now) is not None
    if reason.is_an_apps and passes_app(policy, device, host, now):
        return False
    return action is Action.INTERCEPT
