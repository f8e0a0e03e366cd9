"""The profiles and devices of an import.

The old server could only answer lookups. So a group becomes an adult's profile, whose blocks hold by DNS
alone. Only a group that had SafeSearch is filtered, and its devices are then filtered by name.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from hearthgate.errors import UserError
from hearthgate.moving_in.description import Client
from hearthgate.moving_in.plan import Plan, PlannedProfile
from hearthgate.moving_in.report import Part, Report
from hearthgate.policy.domains import MAX_NAME_LENGTH, canonical_address, canonical_mac
from hearthgate.policy.household import Policy
from hearthgate.policy.loosenings import loosenings_by_becoming
from hearthgate.policy.new_devices import imported_mode
from hearthgate.policy.people import IMPORTED_DEFAULT, NEW_DEVICES_PROFILE, Device, Profile, YouTube
from hearthgate.policy.words import counted, listed
from hearthgate.store.database import Database
from hearthgate.store.household.devices import lookup_device, observe_device, update_device
from hearthgate.store.household.profiles import add_profile, profile_exists, update_profile
from hearthgate.store.household.settings import change_settings
from hearthgate.store.household.snapshot import load_policy

_ROOM_FOR_NUMBER = len(" 2000")


class _Namer:
    """Makes a free and valid name of any text."""

    def __init__(self, is_taken: Callable[[str], object]) -> None:
        self._is_taken = is_taken
        self._uses = Counter[str]()

    def name(self, text: str) -> str:
        """Return an empty string if the text makes no name."""
        stem = plain_name(text)
        name = stem
        while name and self._is_taken(name):
            self._uses[stem] += 1
            name = f"{stem} {self._uses[stem] + 1}"
        return name


def plain_name(text: str) -> str:
    printable = "".join(filter(str.isprintable, " ".join(text.split())[:MAX_NAME_LENGTH]))
    name = printable[: MAX_NAME_LENGTH - _ROOM_FOR_NUMBER].strip()
    return "" if canonical_address(name) else name


def without_empty_profiles(plan: Plan, before: Policy, report: Report) -> Plan:
    """Leave out each profile whose clients all have another owner here, since it would hold for nobody."""
    in_use = {IMPORTED_DEFAULT, *(device.profile.imported_as for device in before.devices.values())}
    kept = []
    for planned in plan.profiles:
        known = (before.same_device(client.addresses) for client in planned.clients)
        settled = [device for device in known if device and not device.waiting]
        if planned.key in in_use or not settled or len(settled) < len(planned.clients):
            kept.append(planned)
            continue
        owners = listed(device.profile.name or "nobody" for device in settled)
        report.leave_out(
            f"The rules, lists and other settings for {planned.name}",
            f"They would hold for no device: the box keeps {listed(device.name for device in settled)} "
            f"with {owners}. Set there what you still want.",
        )
    return replace(plan, profiles=kept)


def add_profiles(db: Database, plan: Plan, before: Policy) -> dict[str, Profile]:
    """Return the profile of each planned one, by its key. An earlier import's is used as it now is."""
    known = {profile.imported_as for profile in before.profiles.values()}
    namer = _Namer(lambda name: profile_exists(db, name) or name.lower() == NEW_DEVICES_PROFILE.lower())
    for planned in plan.profiles:
        if planned.key not in known:
            name = namer.name(planned.name) or namer.name("Imported")
            _add_profile(db, name, planned)
    if IMPORTED_DEFAULT not in known:
        change_settings(db, {"open-house": "yes"})
    policy = load_policy(db)
    if IMPORTED_DEFAULT not in known and not policy.newcomer.profile.imported_as:
        # A home with a child must not turn into an open house later, when nobody expects it.
        change_settings(db, {"open-house": "no"})
    return {profile.imported_as: profile for profile in policy.profiles.values() if profile.imported_as}


def _add_profile(db: Database, name: str, planned: PlannedProfile) -> None:
    add_profile(db, name, "adult")
    values = {
        "imported_as": planned.key,
        "filtered": planned.safe_search,
        "safe_search": planned.safe_search,
        "youtube": YouTube.MODERATE if planned.restricts_youtube else YouTube.OFF,
    }
    update_profile(db, name, values)


def report_profiles(before: Policy, after: Policy, report: Report) -> None:
    for profile in after.profiles.values():
        if profile.imported_as and profile.id not in before.profiles:
            report.take(Part.PROFILE, f"{profile.name}: {_how_filtered(profile)}")


def _how_filtered(profile: Profile) -> str:
    if profile.filtered:
        return "filtered by name, with SafeSearch"
    return "blocks by DNS alone" if profile.when_unfiltered else "nothing is blocked"


def add_devices(
    db: Database, plan: Plan, profiles: dict[str, Profile], before: Policy, report: Report
) -> None:
    namer = _Namer(partial(lookup_device, db))
    seen: set[str] = set()
    for planned in plan.profiles:
        profile = profiles[planned.key]
        for client in planned.clients:
            addresses = ", ".join(client.addresses)
            what = f"{client.name} ({addresses})" if client.name else addresses
            with report.trying(f"The client {what}"):
                if not seen.isdisjoint(client.addresses):
                    raise UserError("An earlier client in the file has the same address.")
                seen.update(client.addresses)
                device = before.same_device(client.addresses)
                if device is None or device.waiting:
                    _add_device(db, client, device, profile, namer)
                    report.take(Part.DEVICE, f"{what}, for {profile.name}")
                elif device.profile.id != profile.id:
                    raise UserError("The box knows this device already. It keeps its owner and its settings.")


def _add_device(db: Database, client: Client, device: Device | None, profile: Profile, namer: _Namer) -> None:
    mac = next(filter(canonical_mac, client.addresses), None)
    values = {"profile": profile.name, "mode": imported_mode(profile)}
    if (device is None or canonical_address(device.name)) and (name := namer.name(client.name)):
        values["name"] = name
    device_id = update_device(db, device.id if device else mac or client.addresses[0], values)
    for address in client.addresses:
        # No other device loses an address to the file's word.
        if mac and address != mac and lookup_device(db, address) in (None, device_id):
            observe_device(db, address, mac)


def loosenings_of_devices(before: Policy, after: Policy) -> Iterator[str]:
    """Say what comparing the policies does not: it expects new devices, and the admitting of waiting ones."""
    new = [device for device in after.devices.values() if device.id not in before.devices]
    if new and before.newcomer.is_held:
        yield (
            f"For {listed(device.name for device in new)}: no child's settings apply, and pictures are not "
            "checked, where a new device would have been held. If any is a child's, say so on Devices."
        )
    for old in before.devices.values():
        device = after.devices[old.id]
        if old.waiting and not device.waiting and device.profile.filtered:
            yield from loosenings_by_becoming(before, old, device)


def notes_on_people(after: Policy, product: str) -> Iterator[str]:
    imported = [profile for profile in after.profiles.values() if profile.imported_as]
    adults = [profile for profile in imported if not profile.filtered]
    if blocking := [profile.name for profile in adults if profile.when_unfiltered]:
        yield f"For {listed(blocking)}: blocking is by DNS alone, as with {product}."
    if adults:
        yield (
            f"For {listed(profile.name for profile in adults)}: pictures are not checked, SafeSearch is not "
            "forced, and browsing is not logged."
        )
        yield (
            "If one of these is a child's, open it on People and tick “Filter this person's devices”. Its "
            "blocks stay, its devices then need the box's certificate, and you can switch SafeSearch on "
            "there. A device that you give to another person leaves these blocks behind."
        )
    if filtered := [profile.name for profile in imported if profile.filtered]:
        yield (
            f"For {listed(filtered)}: SafeSearch stays on, so what is set for everyone here applies too. "
            "Adult sites, search engines with no safe mode and other DNS servers are blocked, unless "
            "they are allowed. Pictures are not checked, and no certificate is needed."
        )
    yield f"A device that the file does not name {_fate_of(after.newcomer)}"
    if waiting := [device.name for device in after.devices.values() if device.waiting]:
        yield f"Still waiting for an owner, and filtered as before: {counted(len(waiting), 'device')}."


def _fate_of(newcomer: Device) -> str:
    if newcomer.profile.imported_as:
        return (
            f"joins {newcomer.profile.name} when it first appears, and is not held. Once a child has a "
            "device, or set-up is finished with a child in the home, new devices are held instead."
        )
    if newcomer.is_held:
        return (
            "is held, as any new device is in this home: it gets the strictest settings, and needs the box's "
            "certificate, until you say whose it is on Devices."
        )
    return "gets what is set for everyone, with SafeSearch, until you say whose it is on Devices."
