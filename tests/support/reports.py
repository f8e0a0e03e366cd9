"""Made-up days for a report, and a household whose clock a test sets."""

import random
import time
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from string import ascii_lowercase
from types import SimpleNamespace
from unittest.mock import patch

import psutil

from hearthgate.policy.day_totals import Asker, Blocking, DayTotals, local_time
from hearthgate.policy.decisions import Action, Cause, Decision
from hearthgate.policy.screen_time import ONLINE, Subject, SubjectKind
from hearthgate.policy.zones import Zone
from hearthgate.service.shared import SAVE_REPORTS_SECONDS
from hearthgate.store.activity.report_tally import ReportTally
from hearthgate.store.activity.report_totals import PersonDay, ZoneMove, add_moves, add_totals
from hearthgate.store.activity.writer import ActivityKind, ActivityLog
from hearthgate.store.database import open_activity, open_settings, write_transaction
from hearthgate.store.household.snapshot import load_policy
from hearthgate.store.live import LiveHousehold
from hearthgate.system.neighbours import Neighbours
from tests.support.box import invoke

RELAYED = Decision(Action.INTERCEPT, "pictures are filtered")
LISTED = Decision(Action.REFUSE, "the site is on a block list", Cause.LIST, "Everything bad")
SERVICES = {"youtube": "video", "roblox": "games", "minecraft": "games"}


def add_days(state, name, days=7, sites=12):
    """Give a person a seeded, busy past that ends today. On the day before yesterday they were away."""
    with closing(open_settings(state)) as db:
        policy = load_policy(db)
    profile = next(each for each in policy.profiles.values() if each.name == name)
    device_id = next(each.id for each in policy.devices.values() if each.profile.id == profile.id)
    chance = random.Random(1)
    # Random names compress no better than real ones.
    names = [f"{''.join(chance.choices(ascii_lowercase, k=10))}.test" for _ in range(sites)]
    midnight = local_time(policy, time.time()).replace(hour=0, minute=0, second=0)
    with closing(open_activity(state)) as db, write_transaction(db):
        for ago in set(range(days)) - {2}:
            start = midnight - timedelta(days=ago)
            key = PersonDay(start.date(), profile.history_key)
            add_totals(db, {key: _busy_day(chance, start.timestamp(), names)})
            if ago % 3 == 1:
                at = start.timestamp() + 16 * 3600
                tighter = (Zone.NEUTRAL, Zone.UNTRUSTED, "6 of the last 20 pictures had been hidden")
                looser = (Zone.UNTRUSTED, Zone.NEUTRAL, "0 of the last 200 pictures had been hidden")
                moves = [ZoneMove(at, device_id, *tighter), ZoneMove(at + 4 * 3600, device_id, *looser)]
                add_moves(db, [(key, move) for move in moves])


def _busy_day(chance, start, names):
    totals = DayTotals(first_seen=start, hidden_pictures=chance.randrange(5))
    for hour in (7, 15, 16, 17, 19):
        seconds = 60 * chance.randrange(5, 55)
        service = chance.choice(list(SERVICES))
        totals.add_time(ONLINE, seconds, hour)
        totals.add_time(Subject(SubjectKind.SERVICE, service), seconds // 2, hour)
        totals.add_time(Subject(SubjectKind.SITE, service), seconds // 2, hour)
        totals.add_time(Subject(SubjectKind.CATEGORY, SERVICES[service]), seconds // 2, hour)
        for name in names:
            totals.add_time(
                Subject(SubjectKind.SITE, name), chance.randrange(1, 2 + seconds // len(names)), hour
            )
    for name in names:
        stretch = 1 << chance.randrange(90, 240)
        totals.add_blocked(Blocking(Asker.UNKNOWN, LISTED.label, LISTED.reason), f"pixel.{name}", stretch)
    totals.add_blocked(
        Blocking(Asker.BROWSER, "service tiktok", "a parent has blocked TikTok"), "tiktok", stretch
    )
    totals.add_reason(Blocking(Asker.BACKGROUND, "schedule", "it is bedtime"))
    return totals


@contextmanager
def household_at(state, moment, people=("Sam",), time_zone="Europe/London"):
    """One service's log and tally. Each person has a device, and `home.clock.now` is the wall clock."""
    clock = SimpleNamespace(now=datetime.fromisoformat(moment).timestamp())
    with patch("time.time", lambda: clock.now), closing(Neighbours()) as neighbours:
        commands = [f"setting set time-zone {time_zone}"]
        for number, name in enumerate(people, 1):
            commands += [f"profile add {name}", f"device set 127.8.0.{number} --profile {name}"]
        for command in commands:
            assert invoke(state, *command.split()).exit_code == 0, command
        live = LiveHousehold(state, neighbours)
        tally = ReportTally(state, live)
        tally.is_clock_right = lambda: True
        log = ActivityLog(state, lambda: live.policy.settings.retention_days)
        log.listeners.append(tally.add_batch)
        devices = list(live.policy.devices.values())
        yield SimpleNamespace(state=state, clock=clock, live=live, tally=tally, log=log, devices=devices)


async def bytes_in_an_hour(state, *, every, is_browsing, with_reports):
    """Replay an hour of four children, and return the bytes that are handed to the kernel to write.

    Once in `every` seconds one of them makes some requests, of which a fifth are refused. Their day's totals
    are already at their largest, and are saved as often as DNS and the proxy together save them.
    """
    people = ("Ann", "Ben", "Cal", "Dee")
    chance = random.Random(1)
    with household_at(state, "2026-03-10T17:00Z", people) as home:
        if with_reports:
            for name in people:
                add_days(state, name, sites=100)
        else:
            home.log.listeners.clear()
        await home.log.flush()
        before = _bytes_written(state)
        for second in range(1, 3601):
            home.clock.now += 1
            if second % every == 0:
                device = chance.choice(home.devices)
                for _ in range(5 if is_browsing else 1):
                    decision = LISTED if chance.random() < 0.2 else RELAYED
                    home.log.record(
                        device.id, ActivityKind.REQUEST, f"h{chance.randrange(300)}.test", decision
                    )
                if with_reports and is_browsing:
                    home.tally.add_time(device.profile.id, ONLINE, every)
                await home.log.flush()
            if with_reports and second % (SAVE_REPORTS_SECONDS / 2) == 0:
                await home.tally.save()
        return _bytes_written(state) - before


def _bytes_written(state):
    """What is still in the journal will be written once more, so that is done first."""
    with closing(open_activity(state)) as db:
        db.execute("PRAGMA wal_checkpoint")
    return psutil.Process().io_counters().write_chars
