"""Why compiling can fail, and which systems can run the compiler. This module loads on any system."""

import platform
import shutil
from enum import StrEnum

from hearthgate_models.errors import ModelError

# Debian's qemu-user has the first name, and qemu-user-static the second.
EMULATORS = ("qemu-x86_64", "qemu-x86_64-static")
_SYSTEM_NAMES = {"Darwin": "macOS"}


class Obstacle(StrEnum):
    """What keeps a model from the Coral."""

    NO_RUNTIME = "no runtime"
    NO_UNIT = "no compiler unit"
    NO_EMULATOR = "no emulator"
    OFFLINE = "offline"
    DOWNLOAD = "download failed"
    STORAGE = "storage failed"
    TOO_SLOW = "compiler too slow"
    NO_MEMORY = "compiler killed"
    UNSUITABLE = "model unsuitable"
    COMPILER = "compiler failed"


class CompileError(ModelError):
    """A model was not compiled. The message is for the command line, and the obstacle picks the site's."""

    def __init__(self, obstacle: Obstacle, message: str) -> None:
        super().__init__(message)
        self.obstacle = obstacle


def emulator() -> list[str]:
    """Return what goes before a command to run an x86-64 Linux program, or raise `CompileError`."""
    system = platform.system()
    if system != "Linux":
        raise CompileError(
            Obstacle.NO_EMULATOR,
            f"the compiler is a Linux program, and this is {_SYSTEM_NAMES.get(system, system)}. "
            "Plug the Coral into the box, which compiles the model itself, or run this on Linux",
        )
    if platform.machine() == "x86_64":
        return []
    if program := next(filter(None, map(shutil.which, EMULATORS)), None):
        return [program]
    raise CompileError(
        Obstacle.NO_EMULATOR, "the compiler is an x86-64 program. Install qemu-user, which runs it here"
    )
