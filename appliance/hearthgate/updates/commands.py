"""Running other programs, as root or as the services' user."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from hearthgate.errors import UserError
from hearthgate.updates.layout import Layout

# This is room for pip to fetch every dependency over a slow line.
LONGEST_SECONDS = 3600
QUESTION_SECONDS = 180
MAX_DETAIL_CHARACTERS = 1000
AS_USER = ("setpriv", "--reuid=hearthgate", "--regid=hearthgate", "--clear-groups", "--no-new-privs")
WITHOUT_NETWORK = ("unshare", "--net")


class UpdateError(UserError):
    """A step has failed. `problem` is a sentence for a parent, and `detail` is what a program printed."""

    def __init__(self, problem: str, detail: str = "") -> None:
        self.problem = problem
        self.detail = detail.strip()[-MAX_DETAIL_CHARACTERS:]
        super().__init__(f"{problem}\n{self.detail}".strip())


def run(
    *command: str | Path,
    problem: str,
    seconds: float = LONGEST_SECONDS,
    env: Mapping[str, str] = {},
    stdin: IO[bytes] | int = subprocess.DEVNULL,
    stdout: IO[bytes] | int = subprocess.PIPE,
) -> str:
    """Return what a command prints, or raise `UpdateError` with `problem`."""
    # The install script's PYTHONPATH would make every version run the checkout's code.
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    try:
        result = subprocess.run(
            command,
            stdin=stdin,
            stdout=stdout,
            stderr=subprocess.PIPE,
            env={**inherited, **env},
            cwd="/",
            timeout=seconds,
            errors="replace",
            # The services' user must not reach root's terminal.
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UpdateError(problem, str(error)) from error
    if result.returncode:
        raise UpdateError(problem, result.stderr or result.stdout or "")
    return result.stdout or ""


def run_hearthgate(
    layout: Layout,
    version: Path,
    *arguments: str | Path,
    problem: str,
    seconds: float = QUESTION_SECONDS,
    is_offline: bool = False,
) -> str:
    """Run one version's `hearthgate` command as the services' user, whichever version is in use."""
    env = {"HEARTHGATE_STATE_DIR": layout.state, "HOME": layout.state, "XDG_CACHE_HOME": layout.cache.parent}
    return run(
        *(WITHOUT_NETWORK if is_offline else ()),
        *AS_USER,
        version / "bin/python",
        version / "bin/hearthgate",
        *arguments,
        problem=problem,
        seconds=seconds,
        env={name: str(path) for name, path in env.items()},
    )


def flush(*folders: Path) -> None:
    """Wait until all that has been written to these folders' file systems is on the SD card."""
    run("sync", "--file-system", *folders, problem="The SD card could not be written to.")
