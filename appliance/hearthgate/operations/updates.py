"""What a parent is told about versions, and asking root for a newer one."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from hearthgate.control.messages import Notice, Topic
from hearthgate.errors import UserError
from hearthgate.updates.commands import UpdateError
from hearthgate.updates.layout import Layout, installation_of, number_of
from hearthgate.updates.releases import is_newer, repository_of
from hearthgate.updates.status import LOOKING, Flag, Status, current_step, read_status

NOT_A_BOX = (
    "This copy of Hearthgate was not set up by its install script, so it does not update itself. "
    "Install the newer version in the same way as this one, such as with pip, and start it again."
)
# Root takes up a flag within seconds, so one that is this old has been missed.
MISSED_SECONDS = 120
# Only a release patches the decoders, and the box looks only when asked, so a parent is reminded.
REMIND_SECONDS = 92 * 86400
# A check says how things stand for this long. After that it says how they stood.
FRESH_SECONDS = 86400
FAILURE_SHOWN_SECONDS = 7 * 86400

_FIRST_STEPS = {Flag.APPLY: "Starting the update.", Flag.CHECK: LOOKING}
_MISSED = "The box has not started on what you asked. Restart it."


@dataclass(frozen=True)
class UpdateView:
    """How the box's version stands."""

    running: str
    obstacle: str = ""
    """Why no newer version can be looked for."""
    step: str = ""
    """What the updater is doing now."""
    status: Status = field(default_factory=Status)
    remedy: str = ""
    """How whoever installed the box can remove the obstacle."""

    @property
    def is_changing_version(self) -> bool:
        return self.step not in ("", LOOKING, _MISSED)

    @property
    def newer(self) -> str:
        """The release that the last check found, if it is later than the running version."""
        return self.status.newest if is_newer(self.status.newest, self.running) else ""

    @property
    def finding(self) -> str:
        """What the last check found, or nothing if there has been none."""
        if self.status.check_problem:
            earlier = f" An earlier look found version {self.newer}." if self.newer else ""
            return self.status.check_problem + earlier
        if self.newer:
            return f"Version {self.newer} is available."
        if time.time() - self.status.checked < FRESH_SECONDS:
            return "Hearthgate is up to date."
        return "Hearthgate was up to date at the last look." if self.status.checked else ""

    @property
    def advice(self) -> str:
        """Whether to try the newer version, after an attempt that failed."""
        if not self.newer or not self.status.outcome or self.status.succeeded:
            return ""
        if self.newer == self.status.rejected:
            return (
                f"Version {self.newer} failed on this box and would probably fail again, so wait for a later "
                "one. Look again in a week or two."
            )
        return "You can try the update again."


def update_view(state_dir: Path) -> UpdateView:
    layout = installation_of(state_dir)
    if layout is None:
        # This is slow to import, and `hearthgate status` has no use for it.
        from importlib.metadata import version

        return UpdateView(version("hearthgate"), NOT_A_BOX)
    obstacle = remedy = ""
    try:
        repository_of(layout)
    except UpdateError as error:
        obstacle = error.problem
        remedy = error.detail or f"Correct the address in {layout.repository}."
    # These are read in the order in which the updater leaves them, so that it is never missed in between.
    waiting = _step_asked_for(layout)
    step = current_step(layout) or waiting
    return UpdateView(number_of(layout.current), obstacle, step, read_status(layout), remedy)


def update_notices(state_dir: Path) -> Iterator[Notice]:
    """Yield notes of a failed update, a newer version, and a long time without a look. Nothing is fetched."""
    layout = installation_of(state_dir)
    if layout is None:
        return
    view = update_view(state_dir)
    status = view.status
    if view.step:
        return
    if not status.succeeded and time.time() - status.ended < FAILURE_SHOWN_SECONDS:
        what, _, why = status.outcome.partition(". ")
        yield Notice(Topic.UPDATES, f"{what}.", f"{why} {view.advice}".strip(), is_fault=False)
    if view.obstacle:
        return
    installed = layout.link.lstat().st_mtime
    if view.newer and view.newer != status.rejected:
        fix = "Install it in Settings, when the internet can stop for a minute or two."
        yield Notice(Topic.UPDATES, f"Version {view.newer} is available.", fix, is_fault=False)
    elif time.time() - max(status.answered, installed) > REMIND_SECONDS:
        problem = "It is time to look for a new version."
        fix = "New versions bring security fixes, and the box looks only when you ask it to, in Settings."
        yield Notice(Topic.UPDATES, problem, fix, is_fault=False)


def _step_asked_for(layout: Layout) -> str:
    """Describe the work of a flag that root has yet to take up."""
    for flag, step in _FIRST_STEPS.items():
        with suppress(FileNotFoundError):
            age = time.time() - (layout.state / flag).lstat().st_mtime
            return step if age < MISSED_SECONDS else _MISSED
    return ""


def ask_for(state_dir: Path, flag: Flag) -> None:
    """Raise a flag for root's updater, or raise `UserError` if it could not act on one."""
    view = update_view(state_dir)
    if view.obstacle:
        raise UserError(view.obstacle)
    if view.step:
        raise UserError("The box is already busy with an update. Wait for it to end.")
    (state_dir / flag).touch()
