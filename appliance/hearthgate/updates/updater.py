"""What root can be asked to do: look for a release, install one, and go back to the last."""

import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from hearthgate.updates import releases, state_copy, system_files, versions
from hearthgate.updates.commands import AS_USER, UpdateError, flush, run
from hearthgate.updates.layout import Layout, number_of
from hearthgate.updates.rescue import install_rescue, rescue_unit
from hearthgate.updates.state_copy import Loss
from hearthgate.updates.status import (
    LOOKING,
    Flag,
    announce,
    change_status,
    load,
    raised_flags,
    read_status,
    save,
)
from hearthgate.updates.switch import KEPT_JOURNAL, Journal, Stage, conclude, enter, try_version

BUSY = "Another update is running. Wait for it to end."
# The box must not be left with a disk that is nearly full.
SPARE_BYTES = 200 * 2**20
TUNNEL_INTERFACE = "hearthgate0"
# Going back writes the journal, the status and the units, so it needs a little room on a full disk.
RESERVE_BYTES = 2**20


class Busy(UpdateError):
    """Another process holds the updater's lock."""


@dataclass(frozen=True)
class Order:
    """What root's own command asks of update-hearthgate.service. With no source, it is a rollback."""

    source: str = ""
    is_offline: bool = False
    accepted_loss: str = Loss.NOTHING


@contextmanager
def sole_updater(layout: Layout) -> Iterator[None]:
    """Hold the lock, having first ended any attempt that was cut short."""
    os.umask(0o022)
    layout.home.mkdir(parents=True, exist_ok=True)
    # Anyone who could open the file could hold the lock, and so keep updates off.
    with os.fdopen(os.open(layout.lock, os.O_RDONLY | os.O_CREAT, 0o600)) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Busy(BUSY) from None
        try:
            conclude(layout)
            yield
        finally:
            layout.progress.unlink(missing_ok=True)


def check(layout: Layout) -> str:
    """Return the newest release if it is later than the running version, and publish what was found."""
    try:
        newest = releases.newest_release(layout)
    except UpdateError as error:
        change_status(layout, checked=time.time(), check_problem=error.problem)
        raise
    change_status(layout, checked=time.time(), answered=time.time(), check_problem="", newest=newest)
    return newest if releases.is_newer(newest, number_of(layout.current)) else ""


def update(layout: Layout, source: str, *, is_offline: bool = False) -> None:
    """Install a version and try it. How that ended is in the status."""
    with _attempt(layout, is_rollback=False) as journal:
        _require_room(layout, _size_of(layout.current))
        release, version, is_offline = _prepare(layout, source, is_offline)
        journal.packages = versions.missing_packages(version)
        enter(layout, journal, Stage.PREPARING)
        versions.install_packages(version, is_offline=is_offline)
        announce(layout, "Preparing its picture model.")
        versions.install_model(layout, release, version, is_offline=is_offline)
        try_version(layout, journal, version, system_files.files_of(version / versions.SHARE))


def previous_version(layout: Layout) -> Path:
    previous = read_status(layout).previous
    if not previous:
        raise UpdateError("There is no earlier version on this box to go back to.")
    return layout.versions / previous


def roll_back(layout: Layout, accepted_loss: Loss) -> None:
    """Go back to the previous version, unless that would lose more than has been accepted."""
    version = previous_version(layout)
    copy = layout.copies / version.name
    with _attempt(layout, is_rollback=True) as journal:
        _require_room(layout, state_copy.size_of_state(layout))
        loss = state_copy.loss_on_return(layout, version)
        if loss not in (Loss.NOTHING, accepted_loss):
            raise UpdateError(f"Version {number_of(version)} cannot open today's {loss}.")
        last_update = load(copy / KEPT_JOURNAL, Journal)
        journal.packages = last_update.packages
        try_version(
            layout, journal, version, last_update.old_files, lambda: _leave_behind(layout, loss, copy)
        )


def _leave_behind(layout: Layout, loss: Loss, copy: Path) -> None:
    """Remove what an earlier version cannot use, while the services are stopped."""
    if loss is Loss.SETTINGS:
        state_copy.restore_state(layout, copy)
    elif loss is Loss.HISTORY:
        state_copy.discard_log(layout)
    # Version 0.1.0 would forward the tunnels unfiltered. A version that has them makes the interface again.
    with suppress(UpdateError):
        run("ip", "link", "delete", TUNNEL_INTERFACE, problem="There is no tunnel.")


def serve(layout: Layout) -> None:
    """Do what root's command has ordered, or else what the admin site's flags ask for."""
    if layout.order.exists():
        order = load(layout.order, Order)
        layout.order.unlink()
        if order.source:
            update(layout, order.source, is_offline=order.is_offline or layout.is_offline)
        else:
            roll_back(layout, Loss(order.accepted_loss))
    elif flags := raised_flags(layout):
        announce(layout, LOOKING)
        lower_flags(layout)
        # The status says why a check has failed.
        with suppress(UpdateError):
            newer = check(layout)
            if newer and Flag.APPLY in flags:
                update(layout, f"v{newer}")


def lower_flags(layout: Layout) -> None:
    flags = [layout.state / flag for flag in Flag]
    run(*AS_USER, "rm", "-rf", *flags, problem="The request for an update could not be cleared.")


def place_order(layout: Layout, order: Order) -> None:
    with sole_updater(layout):
        save(layout.order, order)


def install(layout: Layout, source: str) -> None:
    """Do the install script's work. Over a running box, that is an update like any other."""
    versions.adopt_plain_folder(layout)
    is_installed = (
        layout.link.exists() and (layout.root / system_files.UNITS / "hearthgate-dns.service").exists()
    )
    if is_installed and system_files.is_booted(layout):
        update(layout, source)
        return
    release, version, is_offline = _prepare(layout, source, is_offline=False)
    files = system_files.files_of(version / versions.SHARE)
    old_files = system_files.files_in_place(layout, files)
    versions.point_at(layout, version)
    system_files.replace_files(layout, old_files, files)
    install_rescue(layout)
    announce(layout, "Preparing its picture model.")
    versions.install_model(layout, release, version, is_offline=is_offline)
    versions.prune(layout, previous="")
    layout.status.unlink(missing_ok=True)
    if system_files.is_booted(layout):
        flush(layout.root, layout.home)
        system_files.tell_the_system({}, files)
        system_files.start_services(files, wait=True)


def uninstall(layout: Layout, share: Path) -> None:
    """Stop and remove what the installed version has placed, and what the checkout's would."""
    places = [
        *system_files.files_of(share),
        *system_files.files_of(layout.link / versions.SHARE),
        *rescue_unit(),
    ]
    files = system_files.files_in_place(layout, places)
    if system_files.is_booted(layout):
        system_files.stop_services(layout, files)
        system_files.systemctl("stop", "hearthgate-*.service")
    system_files.remove_files(layout, files)


@contextmanager
def _attempt(layout: Layout, *, is_rollback: bool) -> Iterator[Journal]:
    """Keep a journal for a block, and conclude it however the block ends."""
    announce(layout, "Getting ready.")
    install_rescue(layout)
    journal = Journal(layout.current.name, read_status(layout).previous, is_rollback)
    enter(layout, journal, Stage.PREPARING)
    try:
        yield journal
    except Exception as error:  # Whatever has gone wrong, the old version must come back.
        failure = error if isinstance(error, UpdateError) else UpdateError("A step failed.", repr(error))
        # The stage on the SD card is the one that counts, and a full disk must not stop the way back.
        layout.reserve.unlink(missing_ok=True)
        with suppress(OSError):
            saved = load(layout.journal, Journal)
            saved.problem = failure.problem
            saved.detail = failure.detail
            save(layout.journal, saved)
    finally:
        conclude(layout)


def _prepare(layout: Layout, source: str, is_offline: bool) -> tuple[releases.Release, Path, bool]:
    """Build a version. Return its release, its folder, and whether downloads are forbidden."""
    shutil.rmtree(layout.work, ignore_errors=True)
    layout.work.mkdir(mode=0o700)
    announce(layout, "Fetching the new version.")
    release = releases.fetch_release(layout, source, is_offline=is_offline)
    is_offline = is_offline or release.prepared is not None
    announce(layout, f"Installing version {release.number}.")
    version = versions.new_folder(layout, release.number)
    versions.build(layout, release, version, is_offline=is_offline)
    return release, version, is_offline


def _size_of(version: Path) -> int:
    return int(run("du", "-sb", version, problem="The SD card could not be read.").split()[0])


def _require_room(layout: Layout, extra_bytes: int) -> None:
    """Refuse an attempt that may not fit, and set aside the room for ending one that does not after all."""
    needed = extra_bytes + state_copy.size_of_state(layout) + SPARE_BYTES
    free = shutil.disk_usage(layout.home).free
    if free < needed:
        raise UpdateError(f"It needs {needed // 10**6} MB free on the SD card, which has {free // 10**6} MB.")
    layout.reserve.write_bytes(bytes(RESERVE_BYTES))
