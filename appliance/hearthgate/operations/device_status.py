"""Each device as the site, the API and the command line show it: what is set, beside what has been seen."""

import sqlite3
import time
from contextlib import closing, suppress
from typing import Any

from hearthgate.policy.admission import cut_off
from hearthgate.policy.household import Device, Mode, Policy
from hearthgate.policy.zones import ZoneState
from hearthgate.store.activity.queries import Seen, last_seen
from hearthgate.store.database import Database, open_activity, state_dir_of
from hearthgate.store.household.zone_states import load_zone_states

LATELY_SECONDS = 3600


def describe_devices(db: Database, policy: Policy) -> list[dict[str, Any]]:
    states, now, seen = load_zone_states(db), time.time(), {}
    with suppress(sqlite3.Error), closing(open_activity(state_dir_of(db))) as activity:
        seen = last_seen(activity)
    rows = []
    for device in policy.devices.values():
        state, stopped = states.get(device.id, ZoneState()), cut_off(policy, device, now)
        rows.append(
            {
                "id": device.id,
                "name": device.name,
                "addresses": device.addresses,
                "profile": device.profile.name or None,
                "mode": device.mode,
                "state": _protection(device, seen.get(device.id), now),
                "cut_off": stopped and stopped.reason,
                "waiting": device.waiting,
                "paused": device.is_paused(now),
                "zone": device.zone(state),
                "automatic": device.fixed_zone is None,
                "floor": device.floor,
                "why": device.why_zone(state),
                "style": device.style,
                "since": None if device.fixed_zone else state.since or None,
                "last_seen": seen[device.id].time if device.id in seen else None,
                "extra_until": device.extra_until if device.extra_until > now else None,
                "review_until": device.review_until if device.review_until > now else None,
            }
        )
    return rows


def _protection(device: Device, seen: Seen | None, now: float) -> str:
    """What is happening, which may be less than what is set."""
    if seen is None or now - seen.time > LATELY_SECONDS:
        return "not seen lately"
    if device.mode is Mode.UNFILTERED:
        return "unfiltered"
    proven = seen.intercepted and seen.time - seen.intercepted < LATELY_SECONDS
    return "pictures filtered" if device.mode is Mode.PICTURES and proven else "names only"
