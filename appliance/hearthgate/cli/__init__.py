"""The `hearthgate` command. A command parses its arguments, calls the code that does the work, and prints.

Each module holds the command of its name, or those in brackets:

    running the box    serve, status (status, doctor), network, ca, setting, first_boot, upkeep, completion,
                       backup (backup, restore, start-over), credentials (setup-code, password, token), notify
    names, addresses   dns, local_names (dns record, dns forward, dns names), dhcp, away
    its software       update
    moving in          moving_in (import)
    who gets what      device, profile, rule, services (service), category, lists (list), explain,
                       pauses (pause, resume, extra-time), access_requests (request), allowances (exception),
                       openings (stay-open, allow-only)
    what has happened  activity (log, broken, clear-history), review, site
    the model          scan, model, model_import (model import), audit, learn

`common` has the options and the printing that they share, and `calibration` what two of them print.

To add a command:

1. Write a click command in a module here, and add it to `_COMMANDS` below.
2. Write its docstring for a user, and end it with an `Example:` line. The docstring is its `--help`.
3. Import what it needs inside the function. Every module here is loaded for every command, so a heavy
   import at the top of one would slow them all.
4. Raise `UserError` for bad input. It is printed as a plain message, and the exit status is 1.
5. Run `python -m tests.cli.test_reference`, which writes docs/cli.md.
"""

import atexit
import gc
import os
import sqlite3
from pathlib import Path
from typing import Any

import click

from hearthgate.cli.access_requests import request
from hearthgate.cli.activity import broken, clear_history, log
from hearthgate.cli.allowances import exception
from hearthgate.cli.audit import audit
from hearthgate.cli.away import away
from hearthgate.cli.backup import backup, restore, start_over
from hearthgate.cli.ca import ca
from hearthgate.cli.category import category
from hearthgate.cli.common import default_state_dir
from hearthgate.cli.completion import completion
from hearthgate.cli.credentials import password, setup_code, token
from hearthgate.cli.device import device
from hearthgate.cli.dhcp import dhcp
from hearthgate.cli.dns import dns
from hearthgate.cli.explain import explain
from hearthgate.cli.first_boot import first_boot
from hearthgate.cli.learn import learn
from hearthgate.cli.lists import lists
from hearthgate.cli.model import model
from hearthgate.cli.moving_in import import_settings
from hearthgate.cli.network import network
from hearthgate.cli.notify import notify
from hearthgate.cli.openings import allow_only, stay_open
from hearthgate.cli.pauses import extra_time, pause, resume
from hearthgate.cli.profile import profile
from hearthgate.cli.report import report
from hearthgate.cli.review import review
from hearthgate.cli.rule import rule
from hearthgate.cli.scan import scan
from hearthgate.cli.serve import serve
from hearthgate.cli.services import service
from hearthgate.cli.setting import setting
from hearthgate.cli.site import site
from hearthgate.cli.status import doctor, status
from hearthgate.cli.update import update
from hearthgate.cli.upkeep import upkeep
from hearthgate.errors import UserError
from hearthgate_models.errors import ModelError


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


@click.group(cls=_PlainErrors, context_settings={"help_option_names": ["-h", "--help"]})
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
    context.obj = state_dir


_COMMANDS = (
    allow_only,
    audit,
    away,
    backup,
    broken,
    ca,
    category,
    clear_history,
    completion,
    device,
    dhcp,
    dns,
    doctor,
    exception,
    explain,
    extra_time,
    first_boot,
    import_settings,
    learn,
    lists,
    log,
    model,
    network,
    notify,
    password,
    pause,
    profile,
    report,
    request,
    restore,
    resume,
    review,
    rule,
    scan,
    serve,
    service,
    setting,
    setup_code,
    site,
    start_over,
    status,
    stay_open,
    token,
    update,
    upkeep,
)
for command in _COMMANDS:
    main.add_command(command)
