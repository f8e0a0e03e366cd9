"""Choosing how the box sits in the network. A choice that nobody confirms is taken back."""

import time
from pathlib import Path

from sqlite_utils import Database

from hearthgate.policy.network import Network
from hearthgate.store.database import change, state_dir_of
from hearthgate.store.household.settings import load_settings, store_setting

CONFIRM_SECONDS = 600


def choose_network(db: Database, network: Network | None, *, rollback: bool = True) -> None:
    with change(db):
        settings = load_settings(db)
        # After several tries in a row, what is returned to is the last that was confirmed.
        confirmed = trial["previous"] if (trial := settings.get("network-trial")) else settings.get("network")
        store_setting(db, "network", network and network.as_fields())
        store_setting(
            db, "network-trial", {"previous": confirmed, "since": time.time()} if rollback else None
        )
        store_setting(db, "network-problem", None)
        store_setting(db, "network-unapplied", network is not None or bool(settings.get("network")))
    announce_change(state_dir_of(db))


def confirm_network(db: Database) -> None:
    with change(db):
        store_setting(db, "network-trial", None)
        store_setting(db, "network-problem", None)


def roll_back(db: Database, why: str) -> None:
    with change(db):
        if trial := load_settings(db).get("network-trial"):
            store_setting(db, "network", trial["previous"])
            store_setting(db, "network-trial", None)
            store_setting(
                db, "network-problem", {"text": f"The network change was taken back. {why}", "lasting": True}
            )


def note_problem(db: Database, text: str | None) -> None:
    """Why the network is not as chosen. The reason for a rollback stays until the next choice."""
    problem = load_settings(db).get("network-problem") or {}
    if text != problem.get("text") and (text or not problem.get("lasting")):
        with change(db):
            store_setting(db, "network-problem", text and {"text": text, "lasting": False})


def note_applied(db: Database) -> None:
    note_problem(db, None)
    if load_settings(db).get("network-unapplied"):
        with change(db):
            store_setting(db, "network-unapplied", False)


def announce_change(state_dir: Path) -> None:
    """systemd watches this file, and runs `network apply` as root. It stays empty, for a full disk's sake."""
    (state_dir / "network.changed").write_bytes(b"")
