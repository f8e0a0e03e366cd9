"""What a parent is told about versions, and asking root for a newer one."""

from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from hearthgate.errors import UserError
from hearthgate.updates.commands import UpdateError
from hearthgate.updates.layout import installation_of, number_of
from hearthgate.updates.releases import is_newer, repository_of
from hearthgate.updates.status import Flag, Status, current_step, raised_flags, read_status

NOT_A_BOX = (
    "This copy of Hearthgate was not set up by its install script, so it does not update itself. "
    "Install the newer version in the same way as this one, such as with pip, and start it again."
)
WAITING = "Waiting for the box to start on it. If this stays, restart the box."


@dataclass(frozen=True)
class UpdateView:
    """How the box's version stands."""

    running: str
    obstacle: str = ""
    """Why no newer version can be looked for."""
    step: str = ""
    """What the updater is doing now."""
    status: Status = field(default_factory=Status)

    @property
    def newer(self) -> str:
        """The release that the last check found, if it is later than the running version."""
        return self.status.newest if is_newer(self.status.newest, self.running) else ""

    @property
    def finding(self) -> str:
        """What the last check found, or nothing if there has been none."""
        if self.status.check_problem or not self.status.checked:
            return self.status.check_problem
        return f"Version {self.newer} is available." if self.newer else "There was no newer version."


def update_view(state_dir: Path) -> UpdateView:
    layout = installation_of(state_dir)
    if layout is None:
        return UpdateView(version("hearthgate"), NOT_A_BOX)
    obstacle = ""
    try:
        repository_of(layout)
    except UpdateError as error:
        obstacle = error.problem
    # These are read in the order in which the updater leaves them, so that it is never missed in between.
    waiting = WAITING if raised_flags(layout) else ""
    step = current_step(layout) or waiting
    return UpdateView(number_of(layout.current), obstacle, step, read_status(layout))


def ask_for(state_dir: Path, flag: Flag) -> None:
    """Raise a flag for root's updater, or raise `UserError` if it could not act on one."""
    view = update_view(state_dir)
    if view.obstacle:
        raise UserError(view.obstacle)
    if view.step:
        raise UserError("The box is already busy with an update. Wait for it to end.")
    (state_dir / flag).touch()
