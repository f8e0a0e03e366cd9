"""Finding the filtered devices that have a key, and have long been neither connected nor at home."""

from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from hearthgate.operations.away import away_status
from hearthgate.policy.household import Policy
from hearthgate.policy.people import Device, Mode
from hearthgate.store.activity.queries import last_seen
from hearthgate.store.database import Database, open_activity, state_dir_of

# The box looks this seldom, and first this long after it starts, when devices have had time to come back.
SILENCE_LOOK_SECONDS = 600


class Silence(NamedTuple):
    """A device, and when it was last heard from."""

    device: Device
    since: float


def long_silences(db: Database, policy: Policy, now: float) -> Iterator[Silence]:
    with closing(open_activity(state_dir_of(db))) as activity:
        heard = {device_id: seen.time for device_id, seen in last_seen(activity).items()}
    devices = {}
    for peer, device, contact, _ in away_status(db, policy).peers:
        heard[device.id] = max(heard.get(device.id, 0), contact.connected, peer.created)
        devices[device.id] = device
    for device in devices.values():
        if device.mode is not Mode.UNFILTERED and now - heard[device.id] >= 3600 * policy.away.silence_hours:
            yield Silence(device, heard[device.id])
