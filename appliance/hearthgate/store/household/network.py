"""Choosing how the box sits in the network. A choice that nobody confirms is rolled back."""

import time
from dataclasses import replace
from pathlib import Path

import msgspec
from sqlite_utils import Database

from hearthgate.policy.network import Network, NetworkProblem, NetworkState, NetworkTrial
from hearthgate.store.database import settings_change, state_dir_of
from hearthgate.store.household.settings import store_value, stored_values

CONFIRM_SECONDS = 600

# Each field of `NetworkState` is stored in the `settings` table under this name.
_STORED_AS = {
    "fields": "network",
    "trial": "network-trial",
    "problem": "network-problem",
    "unapplied": "network-unapplied",
}


def load_network(db: Database) -> NetworkState:
    stored = stored_values(db)
    fields = {field: stored[name] for field, name in _STORED_AS.items() if stored.get(name)}
    return msgspec.convert(fields, NetworkState)


def save_network(db: Database, state: NetworkState) -> None:
    values = msgspec.to_builtins(state)
    with settings_change(db):
        for field, name in _STORED_AS.items():
            store_value(db, name, values[field])


def choose_network(db: Database, network: Network | None, *, rollback: bool = True) -> None:
    """Store a choice for root to apply. None takes the box out of the path."""
    with settings_change(db):
        before = load_network(db)
        # After several tries in a row, a rollback returns to the last network that was confirmed.
        confirmed = before.trial.previous if before.trial else before.fields
        state = NetworkState(
            fields=network.as_fields() if network else None,
            trial=NetworkTrial(confirmed, time.time()) if rollback else None,
            unapplied=bool(network or before.fields),
        )
        save_network(db, state)
    announce_change(state_dir_of(db))


def confirm_network(db: Database) -> None:
    with settings_change(db):
        save_network(db, replace(load_network(db), trial=None, problem=None))


def roll_back(db: Database, why: str) -> None:
    """Return to the last confirmed network, if a change is on trial."""
    with settings_change(db):
        state = load_network(db)
        if state.trial:
            problem = NetworkProblem(f"The network change was taken back. {why}", lasting=True)
            save_network(db, replace(state, fields=state.trial.previous, trial=None, problem=problem))


def note_problem(db: Database, text: str) -> None:
    """Record why the chosen network could not be applied. Nothing is written if that is known already."""
    problem = load_network(db).problem
    if not (problem and problem.text == text):
        with settings_change(db):
            save_network(db, replace(load_network(db), problem=NetworkProblem(text, lasting=False)))


def note_applied(db: Database) -> None:
    """Record that the chosen network works. Nothing is written if that is known already."""
    state = load_network(db)
    if _once_applied(state) != state:
        with settings_change(db):
            save_network(db, _once_applied(load_network(db)))


def announce_change(state_dir: Path) -> None:
    """Touch the file that systemd watches in order to run `network apply` as root.

    The file stays empty, so that this works on a full disk.
    """
    (state_dir / "network.changed").write_bytes(b"")


def _once_applied(state: NetworkState) -> NetworkState:
    is_lasting = state.problem and state.problem.lasting
    return replace(state, problem=state.problem if is_lasting else None, unapplied=False)
