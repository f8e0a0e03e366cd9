"""The `hearthgate` command. A command parses its arguments, calls the code that does the work, and prints.

Each module holds the command of its name, or those in brackets:

    running the box    serve, status (status, doctor), network, ca, setting, first_boot, upkeep, completion,
                       backup (backup, restore, start-over), credentials (setup-code, password, token), notify
    names, addresses   dns, local_names (dns record, dns forward, dns names), dns_status (dns status),
                       blocking (dns off, dns on), dhcp, away
    its software       update
    moving in          moving_in (import)
    who gets what      device, profile, rule, services (service), category, lists (list), explain,
                       pauses (pause, resume, extra-time), access_requests (request), allowances (exception),
                       openings (stay-open, allow-only)
    what has happened  activity (log, broken, clear-history), report, review, site
    the model          scan, model, model_import (model import), audit, learn

`common` has the options and the printing that they share, and `calibration` what two of them print.

To add a command:

1. Write a click command in a module here, and add it to `_COMMANDS` below.
2. Write its docstring for a user, and end it with an `Example:` line. The docstring is its `--help`.
3. Import what it needs inside the function. `--help` and completion load every module here, so a heavy
   import at the top of one would slow them.
4. Raise `UserError` for bad input. It is printed as a plain message, and the exit status is 1.
5. Run `python -m tests.cli.test_reference`, which writes docs/cli.md.
6. Add a use of it to tests/benchmarks/commands.py.
"""

import atexit
import gc
import os
import pkgutil
import sqlite3
from collections import UserDict
from functools import partial
from pathlib import Path
from typing import Any

import click

from hearthgate.cli.common import default_state_dir
from hearthgate.errors import UserError
from hearthgate_models.errors import ModelError

# Imports make many objects and little garbage, so a command collects less often than Python would.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
# Each command's module in this package, and its name there.
_COMMANDS = {
    "allow-only": "openings:allow_only",
    "audit": "audit:audit",
    "away": "away:away",
    "backup": "backup:backup",
    "broken": "activity:broken",
    "ca": "ca:ca",
    "category": "category:category",
    "clear-history": "activity:clear_history",
    "completion": "completion:completion",
    "device": "device:device",
    "dhcp": "dhcp:dhcp",
    "dns": "dns:dns",
    "doctor": "status:doctor",
    "exception": "allowances:exception",
    "explain": "explain:explain",
    "extra-time": "pauses:extra_time",
    "first-boot": "first_boot:first_boot",
    "import": "moving_in:import_settings",
    "learn": "learn:learn",
    "list": "lists:lists",
    "log": "activity:log",
    "model": "model:model",
    "network": "network:network",
    "notify": "notify:notify",
    "password": "credentials:password",
    "pause": "pauses:pause",
    "profile": "profile:profile",
    "report": "report:report",
    "request": "access_requests:request",
    "restore": "backup:restore",
    "resume": "pauses:resume",
    "review": "review:review",
    "rule": "rule:rule",
    "scan": "scan:scan",
    "serve": "serve:serve",
    "service": "services:service",
    "setting": "setting:setting",
    "setup-code": "credentials:setup_code",
    "site": "site:site",
    "start-over": "backup:start_over",
    "status": "status:status",
    "stay-open": "openings:stay_open",
    "token": "credentials:token",
    "update": "update:update",
    "upkeep": "upkeep:upkeep",
}


class _LazyCommands(UserDict[str, Any]):
    """Imports a command's module only when that command is asked for."""

    def __getitem__(self, name: str) -> Any:
        return pkgutil.resolve_name(f"{__name__}.{self.data[name]}")


class _PlainErrors(click.Group):
    """A group that reports the expected failures of its commands in one line, with no traceback."""

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except (UserError, ModelError) as error:
            raise click.ClickException(str(error)) from error
        except sqlite3.Error as error:
            raise click.ClickException(f"The database in {context.obj} cannot be used: {error}") from error
        except UnicodeEncodeError as error:
            raise click.ClickException(f"{error.object!a} is not valid {error.encoding} text.") from error
        except BrokenPipeError:
            # Click exits quietly when a reader such as `head` closes the pipe.
            raise
        except OSError as error:
            raise click.ClickException(str(error)) from error


@click.group(
    cls=_PlainErrors,
    commands=_LazyCommands(_COMMANDS),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.option(
    "--state-dir",
    envvar="HEARTHGATE_STATE_DIR",
    show_envvar=True,
    type=click.Path(file_okay=False, path_type=Path),
    default=default_state_dir,
    help="Folder for settings, activity and the certificate authority.",
)
@click.version_option(package_name="hearthgate")
@click.pass_context
def main(context: click.Context, state_dir: Path) -> None:
    """Keep sexual pictures and adult sites off a family's devices.

    Example: hearthgate serve --demo
    """
    # Each process uses one core, and NumPy's idle threads would spin on the others.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Freezing skips the garbage collection at exit, which would take a tenth of a short command's time.
    atexit.register(gc.freeze)
    if context.invoked_subcommand != "serve":
        context.call_on_close(partial(gc.set_threshold, *gc.get_threshold()))
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    context.obj = state_dir
    # This cannot wait for the command itself, since reading its options starts OpenSSL.
    if context.invoked_subcommand == "serve":
        from hearthgate.system.openssl import configure_openssl

        configure_openssl()
