"""The updater's own entry, for the install script and the units. People use `hearthgate update`."""

import argparse
import signal
from contextlib import suppress
from pathlib import Path

from hearthgate.errors import UserError
from hearthgate.updates import updater
from hearthgate.updates.commands import UpdateError, run
from hearthgate.updates.layout import Layout
from hearthgate.updates.releases import NO_REPOSITORY, public_address
from hearthgate.updates.state_copy import Loss
from hearthgate.updates.status import read_status
from hearthgate_models.files import atomic_write


def main(layout: Layout | None = None, arguments: list[str] | None = None) -> None:
    layout = layout or Layout()
    options = _parser().parse_args(arguments)
    # An SSH session that drops must not stop the install script half way.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with updater.sole_updater(layout):
            _act(layout, options)
    except updater.Busy as busy:
        if options.action == "serve":
            # The path unit would start the service again for as long as a flag was there.
            updater.lower_flags(layout)
        elif options.action != "recover":
            raise SystemExit(str(busy)) from None
    except (UserError, OSError) as error:
        raise SystemExit(str(error)) from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hearthgate.updates", description=__doc__)
    actions = parser.add_subparsers(dest="action", required=True)
    install = actions.add_parser("install", help="install from a checkout, or from a prepared folder")
    install.add_argument("checkout", type=Path)
    install.add_argument("--prepared", default="")
    install.add_argument("--repository", default="")
    actions.add_parser("uninstall", help="remove the units and other files").add_argument(
        "checkout", type=Path
    )
    actions.add_parser("serve", help="do what has been asked for")
    actions.add_parser("recover", help="end an update that was cut short")
    rollback = actions.add_parser("rollback", help="go back, if the `hearthgate` command is broken")
    rollback.add_argument("--lose", type=Loss, choices=list(Loss), default=Loss.NOTHING)
    return parser


def _act(layout: Layout, options: argparse.Namespace) -> None:
    """Taking the lock has done all that `recover` asks."""
    match options.action:
        case "install":
            _note_repository(layout, options.checkout, options.repository)
            updater.install(layout, options.prepared or str(options.checkout))
            _report(layout)
        case "uninstall":
            updater.uninstall(layout, options.checkout / "systemd")
        case "serve":
            updater.serve(layout)
        case "rollback":
            updater.roll_back(layout, options.lose)
            _report(layout)


def _note_repository(layout: Layout, checkout: Path, given: str) -> None:
    """Record where releases come from: the address given, or the one on record, or the checkout's origin."""
    address = public_address(given) if given else ""
    if not address and layout.repository.exists():
        return
    with suppress(UpdateError):
        git = ("git", "-c", f"safe.directory={checkout}", "-C", checkout)
        origin = public_address(run(*git, "config", "--local", "remote.origin.url", problem=""))
        # A folder that the checkout was cloned from may be another user's, or on another machine.
        if not address and not origin.startswith("/"):
            address = origin
    if address:
        atomic_write(layout.repository, f"{address}\n".encode(), private=False)
        print(f"Updates will come from {address}.", flush=True)
    else:
        print(f"{NO_REPOSITORY} To change that, write its address in {layout.repository}.", flush=True)


def _report(layout: Layout) -> None:
    status = read_status(layout)
    if status.succeeded:
        print(status.outcome)
    elif status.outcome:
        raise UpdateError(status.outcome, status.detail)


if __name__ == "__main__":
    main()
