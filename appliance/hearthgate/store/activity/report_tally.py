"""Gathering each person's totals in memory, so that the SD card is seldom written to."""

import asyncio
import sqlite3
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

from hearthgate.policy.day_totals import (
    MAX_BLOCKED_SITES,
    OTHER_SITES,
    Asker,
    DayTotals,
    blocked_site,
    blocking_of,
    has_report,
    is_advertising,
    local_time,
    stretch_at,
)
from hearthgate.policy.decisions import Action, Cause, Decision
from hearthgate.policy.domains import BOX_DOMAIN
from hearthgate.policy.people import Device, Mode, Profile
from hearthgate.policy.screen_time import Subject
from hearthgate.policy.spared_sites import is_helpline
from hearthgate.policy.zones import Zone
from hearthgate.store.activity.kinds import ActivityKind
from hearthgate.store.activity.report_totals import (
    Kept,
    PersonDay,
    ZoneMove,
    add_moves,
    add_totals,
    prune_reports,
)
from hearthgate.store.activity.writer import Batch
from hearthgate.store.database import open_activity, write_transaction
from hearthgate.store.live import LiveHousehold

# Past this many moves that could not be saved, the earliest are dropped.
MAX_UNSAVED_MOVES = 500
# Naming a site takes some work, so only this many hosts with one decision are named at each flush.
_HOSTS_A_FLUSH = 4 * MAX_BLOCKED_SITES
_RELAYED = (Action.INTERCEPT, Action.TUNNEL)
_BY_A_PARENT = "a parent changed the settings"


class ReportTally:
    """What one process has to add to people's reports.

    Everything is credited at once to whoever has the device, so handing a device on does not move the past.
    A failure to save never reaches the caller, and the next save tries again.
    """

    def __init__(self, state_dir: Path, household: LiveHousehold) -> None:
        self._state_dir = state_dir
        self._household = household
        self._totals = defaultdict[PersonDay, DayTotals](DayTotals)
        self._moves = deque[tuple[PersonDay, ZoneMove]](maxlen=MAX_UNSAVED_MOVES)
        self._has_moved = False
        self._pruned_for: Kept | None = None
        self._followed = household.policy
        self._saving = asyncio.Lock()
        self.is_clock_right: Callable[[], bool] = lambda: False
        """Whether something vouches for the clock. Only the proxy can tell."""

    def add_time(self, profile_id: int, subject: Subject, seconds: int) -> None:
        policy = self._household.policy
        now = time.time()
        if key := self._key(policy.profiles.get(profile_id), now):
            totals = self._totals_at(key, now)
            totals.add_time(subject, seconds, local_time(policy, now).hour)
            totals.is_clock_doubted |= not self.is_clock_right()

    def add_batch(self, batch: Batch) -> None:
        """Take who was seen, and what was refused or hidden, from one flush of the activity log."""
        now = time.time()
        for (device_id, kind, decision, score), hosts in batch.items():
            device = self._household.policy.devices.get(device_id)
            if not (device and (key := self._key_of_owner(device, now))):
                continue
            totals = self._totals_at(key, now)
            totals.is_timed |= kind is not ActivityKind.LOOKUP and decision.action in _RELAYED
            is_replaced = decision.action is Action.REPLACE
            is_by_setting = decision.cause in (Cause.VIDEO_SETTING, Cause.DOCUMENTS_SETTING)
            if decision.action is Action.REFUSE or (is_replaced and is_by_setting):
                self._add_refusals(device, hosts, decision, is_page=False)
            elif is_replaced and score is not None:  # What was not scanned says nothing about the person.
                _add_hidden(totals, kind, hosts)

    def add_refused_page(self, device: Device, host: str, decision: Decision) -> None:
        self._add_refusals(device, [host], decision, is_page=True)

    def add_move(self, device: Device, before: Zone, after: Zone, why: str) -> None:
        now = time.time()
        if key := self._key_of_owner(device, now):
            self._moves.append((key, ZoneMove(now, device.id, before, after, why)))
            self._has_moved = True

    def follow_settings(self) -> None:
        """Record the moves that a change of settings has made. Only one process may call this."""
        household = self._household
        earlier = self._followed
        policy = household.policy
        self._followed = policy
        if policy.revision == earlier.revision or policy.restore_id != earlier.restore_id:
            return
        for device in policy.devices.values():
            was = earlier.devices.get(device.id)
            if was and was.profile.id == device.profile.id and device.has_owner:
                before = household.zone(was)
                after = household.zone(device)
                if before is not after:
                    self.add_move(device, before, after, _BY_A_PARENT)

    async def save_if_urgent(self) -> None:
        """Save at once if some rows must go, or a zone has moved: a merge could renumber its device."""
        if self._has_moved or self._kept() != self._pruned_for:
            await self.save()

    async def save(self) -> None:
        async with self._saving:
            kept = self._kept()
            if not (self._totals or self._moves or kept != self._pruned_for):
                return
            totals = self._totals
            moves = self._moves
            self._start_afresh()
            try:
                await asyncio.to_thread(self._write, totals, list(moves), kept)
            except (sqlite3.Error, OSError):
                # The activity log shares this file, and reports any trouble with it.
                for key, unsaved in totals.items():
                    if key.day >= kept.first_day:
                        self._totals[key].merge(unsaved)
                moves.extend(self._moves)
                self._moves = moves
            else:
                self._pruned_for = kept

    async def forget(self) -> None:
        """Drop what is unsaved. Once this returns, no save that began earlier is still writing."""
        async with self._saving:
            self._start_afresh()

    def _kept(self) -> Kept:
        return Kept.under(self._household.policy, time.time(), is_clock_right=self.is_clock_right())

    def _totals_at(self, key: PersonDay, now: float) -> DayTotals:
        totals = self._totals[key]
        totals.first_seen = min(totals.first_seen, now)
        return totals

    def _start_afresh(self) -> None:
        self._totals = defaultdict(DayTotals)
        self._moves = deque(maxlen=MAX_UNSAVED_MOVES)
        self._has_moved = False

    def _write(
        self, totals: Mapping[PersonDay, DayTotals], moves: Sequence[tuple[PersonDay, ZoneMove]], kept: Kept
    ) -> None:
        with closing(open_activity(self._state_dir)) as db, write_transaction(db):
            add_totals(db, totals)
            add_moves(db, moves)
            prune_reports(db, kept)

    def _add_refusals(
        self, device: Device, hosts: Collection[str], decision: Decision, *, is_page: bool
    ) -> None:
        policy = self._household.policy
        now = time.time()
        key = self._key_of_owner(device, now)
        blocking = blocking_of(decision, is_page=is_page)
        if not (key and blocking):
            return
        totals = self._totals_at(key, now)
        if blocking.asker is Asker.BACKGROUND:
            totals.add_reason(blocking)
            return
        stretch = stretch_at(local_time(policy, now))
        for host in islice(filter(None, hosts), _HOSTS_A_FLUSH):
            if is_helpline(host) or is_advertising(policy, blocking, host):
                totals.add_reason(blocking.in_background)
            else:
                totals.add_blocked(blocking, blocked_site(policy, device, host, now), stretch)
        if len(hosts) > _HOSTS_A_FLUSH:
            totals.add_blocked(blocking, OTHER_SITES, stretch)

    def _key_of_owner(self, device: Device, now: float) -> PersonDay | None:
        if device.has_owner and device.mode is not Mode.UNFILTERED:
            return self._key(device.profile, now)
        return None

    def _key(self, profile: Profile | None, now: float) -> PersonDay | None:
        """Return where a person's totals go at present, or None if none are kept."""
        policy = self._household.policy
        if profile and has_report(profile) and policy.settings.retention_days:
            return PersonDay(local_time(policy, now).date(), profile.history_key)
        return None


def _add_hidden(totals: DayTotals, kind: ActivityKind, hosts: Mapping[str, int]) -> None:
    # The box's own picture is the set-up page's test card.
    count = sum(count for host, count in hosts.items() if not host.endswith(BOX_DOMAIN))
    if kind is ActivityKind.VIDEO:
        totals.stopped_videos += count
    elif kind is ActivityKind.DOCUMENT:
        totals.refused_documents += count
    else:
        totals.hidden_pictures += count
