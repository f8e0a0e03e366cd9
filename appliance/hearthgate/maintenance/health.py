"""Whether the box is protecting, and what needs attention. Home, `status` and `doctor` all ask here."""

import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hearthgate.control.client import ProxyControl, dns_status
from hearthgate.control.messages import DnsStatus, Notice, ProxyStatus, Topic
from hearthgate.policy.admission import admit
from hearthgate.policy.decisions import Action
from hearthgate.policy.household import Policy
from hearthgate.store.activity.tls_failures import recent_tls_failures
from hearthgate.store.database import DAMAGED_LOG, Database, state_dir_of
from hearthgate.store.household.access_requests import waiting_access_requests
from hearthgate.store.household.lists import REFRESH_SECONDS, all_subscriptions
from hearthgate.system.lan import has_ipv6_router

BREAKAGE_SECONDS = 7 * 86400
STALE_LIST_SECONDS = 3 * REFRESH_SECONDS
LOW_DISK_BYTES = 100 * 2**20


@dataclass(frozen=True, slots=True)
class Health:
    dns: DnsStatus | None
    proxy: ProxyStatus | None
    notices: list[Notice]

    @property
    def protecting(self) -> bool:
        return not any(
            each.is_fault and each.topic in (Topic.SERVICE, Topic.LISTS, Topic.NETWORK)
            for each in self.notices
        )

    def report(self) -> dict[str, Any]:
        return {
            "protecting": self.protecting,
            "dns": self.dns is not None,
            "proxy": self.proxy is not None,
            "model": self.proxy and self.proxy.scanner.model,
            "backend": self.proxy and self.proxy.scanner.backend,
            "notices": [each._asdict() for each in self.notices],
        }


def check_health(db: Database, policy: Policy) -> Health:
    state_dir = state_dir_of(db)
    dns = dns_status(state_dir)
    proxy = ProxyControl(state_dir).status()
    notices = [
        *_services(dns, proxy),
        *_lists(db),
        *_network(policy),
        *_storage(state_dir, dns, proxy),
        *_household(db, policy),
    ]
    return Health(dns, proxy, sorted(notices, key=lambda each: not each.is_fault))


def unresolved_tls_failures(state_dir: Path, policy: Policy) -> list[dict[str, Any]]:
    now = time.time()
    with suppress(sqlite3.Error):  # a damaged log has a notice of its own
        return [
            row
            for row in recent_tls_failures(state_dir, now - BREAKAGE_SECONDS)
            if (device := policy.devices.get(row["device_id"]))
            and admit(policy, device, row["host"], now).action is Action.INTERCEPT
        ]
    return []


def _services(dns: DnsStatus | None, proxy: ProxyStatus | None) -> Iterator[Notice]:
    restart = "Restart the box, or run `hearthgate serve`."
    if dns is None:
        yield Notice(Topic.SERVICE, "The name filter is not running.", restart)
    elif dns.upstream_down:
        yield Notice(
            Topic.UPSTREAM,
            "No upstream DNS server answers.",
            "Check the internet connection and the DNS setting.",
        )
    if proxy is None:
        yield Notice(Topic.SERVICE, "The picture filter is not running.", restart)
    else:
        yield from proxy.scanner.notices


def _lists(db: Database) -> Iterator[Notice]:
    subscriptions = all_subscriptions(db)
    blocking = [each for each in subscriptions if each.kind == "block"]
    if not any(each.loaded for each in blocking):
        problem = "No block list has loaded yet, so adult sites are not blocked by name."
        yield Notice(Topic.LISTS, problem, "Check the box's internet connection, then update the lists.")
    elif missing := [each.title for each in blocking if not each.loaded]:
        problem = f"A block list has not loaded yet, so its sites are not blocked: {', '.join(missing)}."
        yield Notice(Topic.LISTS, problem, "Update the lists, or remove that one.")
    for each in subscriptions:
        if each.error and time.time() - (each.updated or 0) > STALE_LIST_SECONDS:
            state = "is out of date" if each.loaded else "has not loaded"
            problem = f"The list {each.title} {state}: {each.error}."
            yield Notice(Topic.LISTS, problem, "Check its address, then update the lists.", False)


def _network(policy: Policy) -> Iterator[Notice]:
    network = policy.network.checked()
    if problem := policy.network.problem:
        yield Notice(Topic.NETWORK, problem.text, "Choose the network again.", not problem.lasting)
    elif policy.network.unapplied:
        fix = "The box does that by itself. Elsewhere, run `hearthgate network apply` as root."
        yield Notice(Topic.NETWORK, "The network choice has not been applied yet.", fix, False)
    if policy.network.trial:
        yield Notice(Topic.NETWORK, "A network change will be taken back.", "Confirm it to keep it.", False)
    if network and has_ipv6_router(network.lan):
        yield Notice(
            Topic.NETWORK, "Devices can go round the box over IPv6.", "Switch IPv6 off on the router."
        )


def _storage(state_dir: Path, *parts: DnsStatus | ProxyStatus | None) -> Iterator[Notice]:
    if shutil.disk_usage(state_dir).free < LOW_DISK_BYTES:
        yield Notice(
            Topic.STORAGE, "The box's disk is nearly full.", "Clear the history, or keep it for fewer days."
        )
    damaged = state_dir / DAMAGED_LOG
    if damaged.exists() and time.time() - damaged.stat().st_mtime < BREAKAGE_SECONDS:
        yield Notice(
            Topic.STORAGE,
            "The activity log was damaged and has been started afresh.",
            "The settings are whole.",
            False,
        )
    for problem in {part.process.log_problem for part in parts if part and part.process.log_problem}:
        yield Notice(
            Topic.STORAGE,
            f"Activity is not being recorded: {problem}.",
            "Filtering carries on. Free some space.",
        )


def _household(db: Database, policy: Policy) -> Iterator[Notice]:
    for topic, count, one, many, fix in (
        (
            Topic.REQUESTS,
            len(waiting_access_requests(db, policy)),
            "request is waiting",
            "requests are waiting",
            "Grant or decline.",
        ),
        (
            Topic.DEVICES,
            sum(device.waiting for device in policy.devices.values()),
            *("new device is waiting", "new devices are waiting", "Admit it, or say whose it is."),
        ),
        (
            Topic.TLS_FAILURES,
            len(unresolved_tls_failures(state_dir_of(db), policy)),
            *("app or site broke", "apps or sites broke", "Exempt the ones that you trust."),
        ),
    ):
        if count:
            yield Notice(topic, f"{count} {one if count == 1 else many}.", fix, False)
