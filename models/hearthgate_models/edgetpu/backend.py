"""Opens the Edge TPU. A USB error aborts the process that has it open, so that process does nothing else."""

import ctypes
import fcntl
import os
from pathlib import Path

from hearthgate_models.backend import Backend
from hearthgate_models.edgetpu.device import AUTO, CUSTOM_OPERATOR, NO_LIBRARY
from hearthgate_models.errors import ModelError
from hearthgate_models.manifest import Input
from hearthgate_models.runtime import coral_runtime

LIBRARY = "libedgetpu.so.1"


class EdgeTpuBackend(Backend):
    """A compiled network on the chip. Raises `ModelError`, with a cause for the parent, if it cannot open."""

    def __init__(self, compiled: bytes, spec: Input, device: str) -> None:
        if CUSTOM_OPERATOR not in compiled:
            raise ModelError("the model was not compiled for the Coral")
        _lock_until_exit()
        options = {} if device == AUTO else {"device": device}
        try:
            delegate = coral_runtime().load_delegate(LIBRARY, options)
        except ValueError:
            raise ModelError(
                "the box could not connect to it: it is missing, busy, or not permitted to this user"
            ) from None
        try:
            super().__init__(compiled, spec, coral_runtime(), [delegate])
        except ModelError as error:
            cause = error.__cause__ if error.__cause__ else error
            raise ModelError(f"the compiled model cannot be loaded: {cause}") from error


def load_library() -> None:
    """Load libedgetpu, which opens no device. Raises `ModelError`."""
    try:
        ctypes.CDLL(LIBRARY)
    except OSError as error:
        raise ModelError(f"{NO_LIBRARY}: {error}") from error


def _lock_until_exit() -> None:
    """Claim the chip for this process, because a second process that opens the USB stick crashes the first.

    The lock is on libedgetpu itself: the one file that every such process can open, whatever its user or its
    systemd unit's restrictions.
    """
    load_library()
    # The last column of the memory map is the path at which the loader found each library.
    mapped = (Path(line.split(maxsplit=5)[-1]) for line in Path("/proc/self/maps").read_text().splitlines())
    library = next(path for path in mapped if path.name.startswith("libedgetpu"))
    try:
        fcntl.flock(os.open(library, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise ModelError("another Hearthgate is using it") from None
