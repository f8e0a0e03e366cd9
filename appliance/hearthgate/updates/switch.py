"""Going from one version to another, so that a power cut at any step leaves a working box.

The journal is on the SD card before each stage begins, and says what `conclude` has to do:

    PREPARING  The new version is built beside the old one.        Delete it.
    COPYING    The services stop, and the state folder is copied.  Start them again.
    ON_TRIAL   The files and the link change, and it is judged.    Put back the files, the link and the copy.
    ENDED      It has been kept, or taken back.                    Publish that, start the services, tidy up.

`conclude` runs at the end of every attempt, and at boot if the journal is still there. Each of its steps can
be done twice.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from hearthgate.updates import judge, state_copy, system_files, versions
from hearthgate.updates.commands import UpdateError, flush
from hearthgate.updates.layout import Layout, number_of
from hearthgate.updates.status import announce, change_status, load, save
from hearthgate.updates.system_files import Files
from hearthgate_models.files import sync

INTERRUPTED = "It was interrupted, perhaps by a power cut."
KEPT_JOURNAL = "journal.json"
"""The journal stays beside the copy of the settings, since a rollback needs its files and packages."""


class Stage(StrEnum):
    """How far an attempt has come."""

    PREPARING = "preparing"
    COPYING = "copying"
    ON_TRIAL = "on trial"
    ENDED = "ended"


@dataclass
class Journal:
    """All that is needed to end an attempt. Versions are given by their folders' names."""

    old: str
    previous: str
    """The version to keep beside the running one."""
    is_rollback: bool = False
    stage: str = Stage.PREPARING
    new: str = ""
    old_files: Files = field(default_factory=dict)
    new_files: Files = field(default_factory=dict)
    packages: list[str] = field(default_factory=list)
    """The Debian packages that only the later of the two versions needs."""
    succeeded: bool = False
    problem: str = INTERRUPTED
    detail: str = ""
    outcome: str = ""
    rejected: str = ""
    ended: float = 0


def enter(layout: Layout, journal: Journal, stage: Stage) -> None:
    journal.stage = stage
    save(layout.journal, journal)


def try_version(
    layout: Layout, journal: Journal, new: Path, files: Files, before_start: Callable[[], None] | None = None
) -> None:
    """Switch to a version, and raise `UpdateError` unless it passes. The caller must then `conclude`."""
    old = layout.current
    announce(layout, "Checking the version that is running.")
    before = judge.baseline(layout)
    journal.new = new.name
    journal.new_files = files
    old_places = system_files.files_of(old / versions.SHARE)
    journal.old_files = system_files.files_in_place(layout, [*old_places, *files])
    flush(layout.home, layout.cache)

    enter(layout, journal, Stage.COPYING)
    announce(layout, "Copying the settings.")
    system_files.stop_services(layout, journal.old_files)
    layout.copies.mkdir(mode=0o700, exist_ok=True)
    copy = layout.copies / old.name
    copy.mkdir(exist_ok=True)
    state_copy.copy_state(layout, copy)
    save(copy / KEPT_JOURNAL, journal)
    flush(layout.home)

    enter(layout, journal, Stage.ON_TRIAL)
    announce(layout, f"Starting version {number_of(new)}.")
    if before_start:
        before_start()
    _put_in_force(layout, new, journal.old_files, files)
    # A unit may have been failing before, so the judge decides what a failure to start means.
    with suppress(UpdateError):
        system_files.start_services(files, wait=True)
    announce(layout, f"Checking that version {number_of(new)} protects.")
    judge.require_as_good(layout, before, is_rollback=journal.is_rollback)

    journal.succeeded = True
    journal.previous = "" if journal.is_rollback else old.name
    verb = "went back" if journal.is_rollback else "was updated"
    other = "another build of it" if number_of(old) == number_of(new) else number_of(new)
    _end(layout, journal, f"The box {verb} from version {number_of(old)} to {other}.")


def conclude(layout: Layout) -> None:
    """End the attempt that the journal describes, if there is one."""
    if not layout.journal.exists():
        return
    layout.reserve.unlink(missing_ok=True)
    journal = load(layout.journal, Journal)
    if journal.stage != Stage.ENDED:
        _take_back(layout, journal)
    change_status(
        layout,
        previous=journal.previous,
        ended=journal.ended,
        succeeded=journal.succeeded,
        outcome=journal.outcome,
        detail=journal.detail,
        rejected=journal.rejected,
    )
    if journal.old_files and not journal.succeeded:
        # At boot the services wait for this very process, so it must not wait for them.
        with suppress(UpdateError):
            system_files.start_services(journal.old_files, wait=False)
    for history in layout.copies.glob(f"*/{state_copy.HISTORY}"):
        history.unlink()
    is_on_the_earlier = journal.succeeded == journal.is_rollback
    if is_on_the_earlier:
        versions.remove_packages(journal.packages)
    versions.prune(layout, journal.previous)
    layout.journal.unlink()
    sync(layout.home)


def _take_back(layout: Layout, journal: Journal) -> None:
    old = layout.versions / journal.old
    if journal.stage != Stage.ON_TRIAL:
        attempt = "rollback" if journal.is_rollback else "update"
        outcome = f"The {attempt} was not made. {journal.problem} The box still has version {number_of(old)}."
        _end(layout, journal, outcome)
        return
    announce(layout, f"Going back to version {number_of(old)}.")
    system_files.stop_services(layout, journal.old_files | journal.new_files)
    state_copy.restore_state(layout, layout.copies / old.name)
    _put_in_force(layout, old, journal.new_files, journal.old_files)
    # A trial that was cut short says nothing against the version.
    if journal.problem != INTERRUPTED:
        journal.rejected = number_of(Path(journal.new))
    outcome = (
        f"Version {number_of(Path(journal.new))} was tried and taken back. {journal.problem} "
        f"The box has version {number_of(old)} again, with the settings as they were just before."
    )
    _end(layout, journal, outcome)


def _put_in_force(layout: Layout, version: Path, old_files: Files, new_files: Files) -> None:
    versions.point_at(layout, version)
    system_files.replace_files(layout, old_files, new_files)
    system_files.tell_the_system(old_files, new_files)


def _end(layout: Layout, journal: Journal, outcome: str) -> None:
    flush(layout.root, layout.home, layout.state)
    journal.outcome = outcome
    journal.ended = time.time()
    enter(layout, journal, Stage.ENDED)
