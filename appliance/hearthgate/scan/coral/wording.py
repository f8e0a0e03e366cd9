"""What a parent is told of the Coral. Home, the Coral's page, `status` and `doctor` all say the same."""

from hearthgate.control.messages import CoralStage, CoralState, Notice, Topic
from hearthgate.policy.words import counted
from hearthgate_models.edgetpu.obstacles import Obstacle

_STILL_CHECKED = "Pictures are still checked, more slowly."
_INSTALL_AGAIN = "Whoever installed the box can add it. Run `sudo systemd/install.sh` again."
_UPLOAD = "You can upload a model that was prepared on another computer."
_NO_CORAL = Notice(
    Topic.BACKEND,
    "The model runs on the CPU.",
    "That works; a Coral USB stick would be faster.",
    is_fault=False,
)
_SWITCHED_OFF = _NO_CORAL._replace(fix="The box is set not to use a Coral.")
_UNPLUGGED = Notice(
    Topic.CORAL,
    "The Coral has been unplugged.",
    f"{_STILL_CHECKED} Plug it back in to use it again. "
    "If nobody unplugged it, it has come loose or lost power.",
    is_fault=False,
)
_NO_DRIVER = Notice(
    Topic.CORAL,
    "The Coral card inside the box is not in use, because its driver is missing.",
    f"{_STILL_CHECKED} Hearthgate does not come with that driver, and supports the Coral USB stick instead. "
    "The card needs the `gasket` and `apex` kernel modules, and on a Pi 5 `kernel8.img` and PCIe overlays.",
    is_fault=False,
)
STEPS = {
    CoralStage.CHECKING: "checking what it needs",
    CoralStage.DOWNLOADING: "downloading the tool that prepares the model",
    CoralStage.COMPILING: "preparing the model",
    CoralStage.STARTING: "testing it",
}
# Each has a cause, and what a parent can do.
_OBSTACLES = {
    Obstacle.NO_RUNTIME: ("the software that drives it is not installed", _INSTALL_AGAIN),
    Obstacle.NO_UNIT: (
        "the model has not been prepared for it, and this box is not set up to do that",
        f"{_UPLOAD} Or run `hearthgate model compile`.",
    ),
    Obstacle.NO_EMULATOR: ("a program that helps to prepare the model is not installed", _INSTALL_AGAIN),
    Obstacle.OFFLINE: (
        "preparing the model needs a download, and the box is set to download nothing",
        f"{_UPLOAD} Or run `hearthgate model compile`, which downloads.",
    ),
    Obstacle.DOWNLOAD: (
        "the tool that prepares the model could not be downloaded",
        "Check that the box has internet.",
    ),
    Obstacle.STORAGE: ("the box could not use its SD card", "Clearing the history makes room on it."),
    Obstacle.TOO_SLOW: ("preparing the model took too long", _UPLOAD),
    Obstacle.NO_MEMORY: ("preparing the model was cut off, most likely for want of memory", _UPLOAD),
    Obstacle.UNSUITABLE: ("a part of the model in use cannot run on a Coral", ""),
    Obstacle.COMPILER: ("preparing the model failed", _UPLOAD),
}
# These follow from how the box was set up, so they are notes, and trying again would change nothing.
_BY_CHOICE = (Obstacle.NO_UNIT, Obstacle.OFFLINE)


def coral_notice(state: CoralState) -> Notice | None:
    """Return None for a Coral that is at work."""
    match state.stage:
        case CoralStage.WORKING:
            return None
        case CoralStage.OFF:
            return _SWITCHED_OFF
        case CoralStage.ABSENT:
            return _NO_CORAL
        case CoralStage.UNPLUGGED:
            return _UNPLUGGED
        case CoralStage.NO_DRIVER:
            return _NO_DRIVER
        case CoralStage.NOT_COMPILED | CoralStage.FAILED:
            return _obstacle_notice(state, state.obstacle) if state.obstacle else _failure_notice(state)
        case CoralStage.CHECKING | CoralStage.DOWNLOADING | CoralStage.COMPILING | CoralStage.STARTING:
            minutes = (state.seconds or 0) // 60
            so_far = f" It has taken {counted(minutes, 'minute')} so far." if minutes else ""
            problem = f"The box is getting the Coral ready: {STEPS[state.stage]}."
            return Notice(Topic.CORAL, problem, f"{_STILL_CHECKED}{so_far}", is_fault=False)


def _obstacle_notice(state: CoralState, obstacle: Obstacle) -> Notice:
    cause, advice = _OBSTACLES[obstacle]
    is_fault = obstacle not in _BY_CHOICE
    again = _next_try(state.seconds) if is_fault else ""
    fix = " ".join(filter(None, (_STILL_CHECKED, advice, again, _quoted(state.error))))
    return Notice(Topic.CORAL, f"The Coral is not in use: {cause}.", fix, is_fault)


def _failure_notice(state: CoralState) -> Notice:
    # What follows a colon is a library's own error.
    words, _, error = state.error.partition(": ")
    check = (
        "Check that the card sits firmly in its slot" if state.is_card else "Check its cable and power supply"
    )
    fix = f"{_STILL_CHECKED} It will be tried again. {check}. {_quoted(error)}"
    return Notice(Topic.CORAL, f"The Coral is not in use: {words}.", fix.strip())


def _next_try(seconds: int | None) -> str:
    if seconds is None:
        return ""
    minutes = max(1, round(seconds / 60))
    wait = counted(minutes, "minute") if minutes < 90 else counted(round(minutes / 60), "hour")
    return f"The box tries again in {wait}."


def _quoted(error: str) -> str:
    """Return a sentence for the command line alone. The compiler's words must not steer a terminal."""
    text = "".join(each if each.isprintable() and each != "`" else " " for each in error)
    return f"The error is `{text}`." if text else ""
