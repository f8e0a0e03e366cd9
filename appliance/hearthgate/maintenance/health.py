"""Whether the box is protecting, and what needs attention. Home, `status` and `doctor` all ask here."""

import shutil
import time
from collections.abc import Iterator, Sized
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hearthgate.control.client import ProxyControl, dns_status
from hearthgate.control.messages import CA_DAMAGED, Check, DnsStatus, Notice, ProxyStatus, Topic
from hearthgate.errors import UserError
from hearthgate.maintenance.guessing import guessing_notices
from hearthgate.maintenance.verdicts import NONE_LOADED, Verdict, failure_in_brief, judge_checks
from hearthgate.operations.alerts import alert_notices
from hearthgate.operations.away import away_notices
from hearthgate.operations.broken import MAX_APPS, broken_apps
from hearthgate.operations.dhcp import DHCP_STOPPED
from hearthgate.operations.list_status import (
    NO_BLOCKLIST,
    STARTED_OFFLINE,
    failure_in_words,
    next_try,
    what_still_applies,
)
from hearthgate.operations.network_status import problem_in_words
from hearthgate.operations.updates import update_notices
from hearthgate.policy.household import Policy
from hearthgate.policy.network import NetworkStage
from hearthgate.store.database import DAMAGED_LOG, RECOVERED, Database, state_dir_of
from hearthgate.store.household.access_requests import waiting_access_requests
from hearthgate.store.household.lists import ListKind, all_subscriptions, category_lists
from hearthgate.system.lan import has_ipv6_router

# Damage that the box has mended is reported for this long after it happened.
REPORTED_SECONDS = 7 * 86400
LOW_DISK_BYTES = 100 * 2**20


@dataclass(frozen=True, slots=True)
class Health:
    """The state of the box at one moment. A service that does not answer has None for its status."""

    dns: DnsStatus | None
    proxy: ProxyStatus | None
    checks: dict[Check, Verdict]
    notices: list[Notice]
    """The faults come first. While the box is not protecting, at least one of them says why."""

    @property
    def protecting(self) -> bool:
        return all(verdict.is_good for verdict in self.checks.values())

    def report(self) -> dict[str, Any]:
        """Return what `status --json` and the API print."""
        return {
            "protecting": self.protecting,
            "dns": self.dns is not None,
            "proxy": self.proxy is not None,
            "model": self.proxy.scanner.model if self.proxy else None,
            "backend": self.proxy.scanner.backend if self.proxy else None,
            "coral": self.proxy.scanner.coral_state.stage if self.proxy else None,
            "checks": self.checks,
            "notices": [notice._asdict() for notice in self.notices],
        }


def check_health(db: Database, policy: Policy) -> Health:
    """Gather the services' checks of themselves, and add what the store shows. This blocks while it asks."""
    state_dir = state_dir_of(db)
    health = _check_protection(db, policy)
    notices = [
        *health.notices,
        *_storage_notices(state_dir, health.dns, health.proxy),
        *guessing_notices(state_dir, policy.time_zone),
        *alert_notices(policy.alerts),
        *away_notices(db, policy),
        *_household_notices(db, policy),
        *update_notices(state_dir),
    ]
    return replace(health, notices=sorted(notices, key=lambda notice: not notice.is_fault))


def failing_checks(db: Database, policy: Policy) -> dict[Check, str]:
    """Return a sentence for each check that keeps the box from protecting, fit to be sent in an alert."""
    health = _check_protection(db, policy)
    return {
        check: failure_in_brief(check, health.dns, health.proxy, health.notices)
        for check, verdict in health.checks.items()
        if not verdict.is_good
    }


def _check_protection(db: Database, policy: Policy) -> Health:
    """Return the checks, with only their own notices. Unlike the other notices, this opens no activity."""
    state_dir = state_dir_of(db)
    dns = dns_status(state_dir)
    proxy = ProxyControl(state_dir).status()
    known = {
        Check.PICTURES: list(_picture_notices(state_dir, proxy)),
        Check.LISTS: list(_list_notices(db, policy, dns)),
        Check.FIREWALL: list(_network_notices(policy, dns)),
    }
    return Health(dns, proxy, *judge_checks(dns, proxy, known, is_gateway=bool(policy.network.fields)))


def _picture_notices(state_dir: Path, proxy: ProxyStatus | None) -> Iterator[Notice]:
    """Yield the scanner's notices or, if the proxy is down, whether the CA keeps it from starting."""
    if proxy:
        yield from proxy.scanner.notices
        return
    from hearthgate.ca import CA_FILE, has_had_ca, read_certificate  # `status` starts sooner without it.

    try:
        if has_had_ca(state_dir):
            read_certificate(state_dir / CA_FILE)
    except UserError:
        yield CA_DAMAGED


def _list_notices(db: Database, policy: Policy, dns: DnsStatus | None) -> Iterator[Notice]:
    is_offline = dns is not None and dns.is_offline
    subscriptions = all_subscriptions(db)
    blocklists = [subscription for subscription in subscriptions if subscription.kind is ListKind.BLOCK]
    missing = [blocklist.title for blocklist in blocklists if not blocklist.loaded]
    if not blocklists:
        fix = "Put the default list back, or add another. Run `hearthgate list restore-defaults`."
        yield Notice(Topic.LISTS, NO_BLOCKLIST, fix)
    elif not any(blocklist.loaded for blocklist in blocklists):
        fix = "Update the lists, and see what they report. Run `hearthgate list update`."
        yield Notice(Topic.LISTS, NONE_LOADED, fix)
    elif missing:
        problem = f"A block list has not loaded yet, so its sites are not blocked: {', '.join(missing)}."
        yield Notice(
            Topic.LISTS, problem, "Update the lists, or remove that one. Run `hearthgate list update`."
        )
    of_categories = category_lists(db)
    if waiting := [listed.title for listed in of_categories if not listed.loaded]:
        problem = f"Few sites are blocked in these categories: {', '.join(waiting)}."
        fix = "Their lists have not loaded yet. The box fetches them by itself when it has internet."
        if is_offline:
            fix = f"Their lists have not loaded yet. {STARTED_OFFLINE} Run `hearthgate list update`."
        yield Notice(Topic.LISTS, problem, fix, is_fault=False)
    for subscription in (*subscriptions, *(listed for listed in of_categories if listed.loaded)):
        if subscription.error:
            fix = f"{what_still_applies(policy, subscription)} {next_try(subscription, is_offline)}"
            yield Notice(Topic.LISTS, failure_in_words(subscription), fix, is_fault=False)


def _network_notices(policy: Policy, dns: DnsStatus | None) -> Iterator[Notice]:
    state = policy.network
    network = state.checked()
    if state.problem:
        # A lasting problem only explains a rollback, after which the earlier network is in force again.
        is_fault = not state.problem.lasting
        yield Notice(Topic.NETWORK, problem_in_words(state.problem), "Choose the network again.", is_fault)
    if state.stage is NetworkStage.APPLYING:
        fix = "That takes a few seconds. If this stays, restart the box."
        yield Notice(
            Topic.NETWORK, "The network choice has not been applied yet.", fix, is_fault=bool(network)
        )
    elif state.stage is NetworkStage.ON_TRIAL:
        problem = "A network change will be taken back."
        yield Notice(Topic.NETWORK, problem, "Confirm it to keep it.", is_fault=False)
    if state.stage in (NetworkStage.IN_USE, NetworkStage.ON_TRIAL) and dns and dns.has_dhcp_stopped:
        fix = "It starts again by itself. If this stays, restart the box."
        yield Notice(Topic.NETWORK, DHCP_STOPPED, fix)
    if network and has_ipv6_router(network.lan):
        problem = "Devices can go round the box over IPv6."
        yield Notice(Topic.NETWORK, problem, "Switch IPv6 off on the router.")


def _storage_notices(state_dir: Path, *statuses: DnsStatus | ProxyStatus | None) -> Iterator[Notice]:
    if shutil.disk_usage(state_dir).free < LOW_DISK_BYTES:
        problem = "The box's disk is nearly full."
        yield Notice(Topic.STORAGE, problem, "Clear the history, or keep it for fewer days.")
    recovered = state_dir / RECOVERED
    if recovered.exists() and time.time() - recovered.stat().st_mtime < REPORTED_SECONDS:
        problem = "The settings were damaged, so the box went back to its last good copy of them."
        fix = "Check your latest change, and make a backup. If this happens again, replace the SD card."
        yield Notice(Topic.SETTINGS, problem, fix, is_fault=False)
    marker = state_dir / DAMAGED_LOG
    if marker.exists() and time.time() - marker.stat().st_mtime < REPORTED_SECONDS:
        problem = "The activity log was damaged and has been started afresh."
        yield Notice(Topic.STORAGE, problem, "The settings are whole.", is_fault=False)
    # Both services write one log, so they often report the same problem.
    log_problems = {status.process.log_problem for status in statuses if status}
    for log_problem in filter(None, log_problems):
        fix = f"Filtering carries on. Clearing the history may mend it. The cause is `{log_problem}`."
        yield Notice(Topic.STORAGE, "Activity is not being recorded.", fix)


def _household_notices(db: Database, policy: Policy) -> Iterator[Notice]:
    """Yield a note for each kind of thing that waits for a parent."""
    if access_requests := waiting_access_requests(db, policy):
        problem = _counted(access_requests, "request is waiting", "requests are waiting")
        fix = "Grant or decline. See `hearthgate request list`."
        yield Notice(Topic.REQUESTS, problem, fix, is_fault=False)
    if new_devices := [device for device in policy.devices.values() if device.waiting]:
        problem = _counted(new_devices, "new device is waiting", "new devices are waiting")
        fix = "Say whose each one is, or admit it. Run `hearthgate device set DEVICE --profile NAME`."
        yield Notice(Topic.DEVICES, problem, fix, is_fault=False)
    if policy.settings.set_up_finished is False:
        problem = "Set-up is being kept open, so a child can escape the rules with a new address."
        fix = "When every device has joined, finish it. Run `hearthgate setting set set-up-finished yes`."
        yield Notice(Topic.SETUP, problem, fix, is_fault=False)
    if failures := broken_apps(state_dir_of(db), policy):
        problem = _counted(failures, "app or site broke", "apps or sites broke")
        if len(failures) > MAX_APPS:
            problem = f"Over {MAX_APPS} apps or sites broke."
        fix = "Mend the ones that you trust. See `hearthgate broken`."
        yield Notice(Topic.INTERCEPTION_FAILURES, problem, fix, is_fault=False)


def _counted(things: Sized, singular: str, plural: str) -> str:
    return f"1 {singular}." if len(things) == 1 else f"{len(things)} {plural}."
