"""Changing and describing a person's week, with what each change replaced."""

from collections.abc import Collection, Iterator

from hearthgate.operations.outcomes import Note, Outcome
from hearthgate.operations.time_status import time_outcome
from hearthgate.policy.people import Profile
from hearthgate.policy.schedule import DAYS, Period, Window, weekly_minutes
from hearthgate.policy.windows import Edit, Hours, edited, windows_in_words
from hearthgate.store.database import Database, settings_change
from hearthgate.store.household.pauses import DeviceGroup
from hearthgate.store.household.profiles import find_profile, set_windows
from hearthgate.store.household.snapshot import load_policy


def edit_schedule(
    db: Database, name: str, period: Period, days: Collection[int], hours: Hours | None, edit: Edit
) -> Outcome:
    with settings_change(db):
        profile_id = find_profile(db, name)
        before = load_policy(db).profiles[profile_id].windows
        set_windows(db, name, edited(before, period, days, hours, edit))
    return schedule_outcome(db, profile_id, before)


def schedule_outcome(db: Database, profile_id: int, before: Collection[Window]) -> Outcome:
    policy = load_policy(db)
    profile = policy.profiles[profile_id]
    notes = [Note(f"{profile.name}'s week is saved."), *_changes(before, profile.windows)]
    device_ids = [device.id for device in policy.devices_of(profile_id)]
    if not device_ids:
        return [*notes, Note(f"{profile.name} has no device yet, so it does nothing for now.", "/devices")]
    return [*notes, *time_outcome(db, DeviceGroup(profile.name, device_ids))]


def describe_schedule(profile: Profile) -> list[dict[str, str]]:
    return [
        {"period": period, "day": DAYS[day], "start": f"{start:%H:%M}", "end": f"{end:%H:%M}"}
        for period, day, start, end in profile.windows
    ]


def _changes(before: Collection[Window], after: Collection[Window]) -> Iterator[Note]:
    """Say how each kind that has changed now stands, and which of its windows are gone."""
    for period in Period:
        old = {window for window in before if window.period is period}
        new = {window for window in after if window.period is period}
        if old == new:
            continue
        yield Note(
            f"{period.title()} is now {windows_in_words(new)}." if new else f"There is now no {period}."
        )
        covered = weekly_minutes(new, period)
        within = {window for window in old - new if weekly_minutes([window], period) <= covered}
        if within:
            yield Note(f"That takes in the earlier {windows_in_words(within)}.")
        if lost := old - new - within:
            yield Note(f"{'Replaced' if new - old else 'Removed'}: {windows_in_words(lost)}.")
