"""Finding what there is to tell. All of it blocks, on SQL or on the control sockets."""

import logging
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta

from hearthgate.alerts import wording
from hearthgate.alerts.outages import LOOK_SECONDS, Outage, follow_outages
from hearthgate.alerts.outbox import is_within
from hearthgate.alerts.runs import RunFinder
from hearthgate.alerts.silences import SILENCE_LOOK_SECONDS, long_silences
from hearthgate.alerts.wording import Alert
from hearthgate.control.client import signs_since
from hearthgate.control.messages import Check, Part
from hearthgate.operations.weekly_summary import weekly_reports, weekly_summary
from hearthgate.policy.alerts import AlertKind
from hearthgate.policy.household import Policy
from hearthgate.policy.signs import Sign
from hearthgate.store.database import Database, state_dir_of
from hearthgate.store.household.access_requests import AccessRequest, waiting_access_requests

# One sort of run on one device is told at most once in this long.
REST_SECONDS = {AlertKind.BLOCKED: 3600, AlertKind.BYPASS: 86400, AlertKind.CERTIFICATE: 86400}
SUMMARY_HOUR = 18

FailingChecks = Callable[[Database, Policy], Mapping[Check, str]]
"""Returns a sentence for each check that keeps the box from protecting."""

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Told:
    """What the parents have been told. It is saved, so that a restart repeats nothing."""

    restore_id: str | None = None
    last_request: int = 0
    last_device: int = 0
    runs: dict[str, float] = field(default_factory=dict)
    """When each sort of run was last told, for each device."""
    outages: list[Check] = field(default_factory=list)
    """The checks whose failure has been told, and whose recovery has not."""
    week: date | None = None
    """The Sunday of the last summary."""
    silences: dict[int, float] = field(default_factory=dict)
    """When the last silence that was told of began, by the device's id."""


class Lookout:
    """Turns the box's events into alerts, each once."""

    def __init__(self, db: Database, told: Told, failing_checks: FailingChecks) -> None:
        self._db = db
        self._told = told
        self._failing_checks = failing_checks
        self._requests: dict[int, AccessRequest] = {}
        self._runs = RunFinder()
        self._last_signs = dict.fromkeys(Part, 0.0)
        self._outages = {check: Outage(times_told=1, is_open=True) for check in told.outages}
        self._checked_at = 0.0
        self._silences_due: float | None = None

    def look(self, policy: Policy, now: float, uptime: float) -> list[Alert]:
        """Return the new alerts. `uptime` is the monotonic clock's time."""
        told = self._told
        if told.restore_id != policy.restore_id:
            # A restore can give out again the ids that have been told of.
            told.restore_id = policy.restore_id
            told.last_request = told.last_device = 0
            told.silences = {}
        sources = (
            self._new_requests(policy, now),
            self._new_devices(policy, now),
            self._new_runs(policy, now, uptime),
            self._outage_news(policy, now),
            self._new_silences(policy, now, uptime),
            self._summary(policy, now),
        )
        alerts: list[Alert] = []
        for source in sources:
            try:
                alerts += source
            except (sqlite3.Error, OSError) as error:
                log.warning("One kind of alert could not be looked for: %s", error)
        wanted = [alert for alert in alerts if policy.alerts.wants(alert.kind)]
        return wanted if policy.alerts.name_sites else [replace(alert, with_sites="") for alert in wanted]

    def current(self, policy: Policy, alert: Alert) -> Alert | None:
        """Return an unsent alert as the last look would put it, or None if it is no longer wanted."""
        if not policy.alerts.wants(alert.kind):
            return None
        if alert.kind is AlertKind.DEVICES:
            device = policy.devices.get(alert.subject)
            return wording.device_alert(device, alert.time) if device and device.waiting else None
        if alert.kind is AlertKind.REQUESTS:
            if alert.subject not in self._requests:
                return None
            alert = wording.request_alert(self._requests[alert.subject], alert.time)
        return alert if policy.alerts.name_sites else replace(alert, with_sites="")

    def forget_signs(self) -> None:
        self._runs = RunFinder()

    def _new_requests(self, policy: Policy, now: float) -> Iterator[Alert]:
        self._requests = {request.id: request for request in waiting_access_requests(self._db, policy)}
        for request_id, request in sorted(self._requests.items()):
            if request_id > self._told.last_request:
                self._told.last_request = request_id
                yield wording.request_alert(request, now)

    def _new_devices(self, policy: Policy, now: float) -> Iterator[Alert]:
        for device_id, device in sorted(policy.devices.items()):
            if device.waiting and device_id > self._told.last_device:
                self._told.last_device = device_id
                yield wording.device_alert(device, now)

    def _new_runs(self, policy: Policy, now: float, uptime: float) -> Iterator[Alert]:
        told = self._told.runs
        for run in self._runs.find(self._new_signs(), uptime):
            device = policy.devices.get(run.device_id)
            kind = wording.RUN_KINDS[run.kind]
            key = f"{run.kind} {run.device_id}"
            is_resting = key in told and is_within(REST_SECONDS[kind], told[key], now)
            if device and policy.alerts.wants(kind) and not is_resting:
                longest = max(REST_SECONDS.values())
                told = {other: time for other, time in told.items() if is_within(longest, time, now)}
                told[key] = now
                self._told.runs = told
                yield wording.run_alert(run, device, now)

    def _new_signs(self) -> Iterator[Sign]:
        for part in Part:
            for sign in signs_since(state_dir_of(self._db), part, self._last_signs[part]):
                self._last_signs[part] = sign.time
                yield sign

    def _outage_news(self, policy: Policy, now: float) -> Iterator[Alert]:
        if not policy.alerts.wants(AlertKind.PROTECTION):
            self._outages.clear()
            self._told.outages = []
        elif not is_within(LOOK_SECONDS, self._checked_at, now):
            self._checked_at = now
            reasons = self._failing_checks(self._db, policy)
            turn = follow_outages(self._outages, reasons)
            self._told.outages = [check for check, outage in self._outages.items() if outage.is_open]
            if turn.failed:
                yield wording.outage_alert(turn.failed, reasons, now)
            elif turn.recovered and (reasons or not self._told.outages):
                yield wording.recovery_alert(reasons, now)

    def _new_silences(self, policy: Policy, now: float, uptime: float) -> Iterator[Alert]:
        if self._silences_due is None:
            self._silences_due = uptime + SILENCE_LOOK_SECONDS
        if uptime < self._silences_due or not (policy.away.peers and policy.alerts.wants(AlertKind.AWAY)):
            return
        self._silences_due = uptime + SILENCE_LOOK_SECONDS
        told = {
            device_id: since
            for device_id, since in self._told.silences.items()
            if device_id in policy.devices
        }
        self._told.silences = told
        for device, since in long_silences(self._db, policy, now):
            if since > told.get(device.id, 0):
                told[device.id] = since
                yield wording.silence_alert(device, since, now)

    def _summary(self, policy: Policy, now: float) -> Iterator[Alert]:
        # Until the hour has come, Sunday counts as the day before.
        day = (datetime.fromtimestamp(now, policy.time_zone) - timedelta(hours=SUMMARY_HOUR)).date()
        sunday = day - timedelta(days=day.isoweekday() % 7)
        last = self._told.week
        self._told.week = sunday
        if last and last < sunday and policy.alerts.wants(AlertKind.SUMMARY):
            reports = weekly_reports(self._db, policy, now)
            text = weekly_summary(reports, name_sites=False)
            with_sites = weekly_summary(reports, name_sites=True) if policy.alerts.name_sites else text
            yield Alert(AlertKind.SUMMARY, now, text, with_sites)
