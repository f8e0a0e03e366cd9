"""Choosing how the box sits in the network. A choice that nobody confirms is rolled back.

Applying takes seconds, in which a parent may choose again. So each report of the one-shot names the choice
that it is about, and is dropped if that is no longer the latest.
"""

import time
from dataclasses import replace
from pathlib import Path

import msgspec
from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.policy.away import check_fit
from hearthgate.policy.network import (
    Network,
    NetworkFields,
    NetworkProblem,
    NetworkStage,
    NetworkState,
    NetworkTrial,
)
from hearthgate.store.database import settings_change, state_dir_of
from hearthgate.store.household.away import load_away
from hearthgate.store.household.settings import store_value, stored_values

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
    fields = network.as_fields() if network else None
    with settings_change(db):
        if load_away(db).host:
            check_fit(network)
        before = load_network(db)
        # After several tries in a row, a rollback returns to the last network that was confirmed.
        confirmed = before.trial.previous if before.trial else before.fields
        state = NetworkState(
            fields=fields,
            trial=NetworkTrial(confirmed, time.time()) if rollback and fields != confirmed else None,
            unapplied=fields != before.fields or before.stage in (NetworkStage.APPLYING, NetworkStage.FAILED),
        )
        save_network(db, state)
    announce_change(state_dir_of(db))


def confirm_network(db: Database, trial_name: str | None = None) -> None:
    """Keep the change that is on trial. Raises `UserError` unless it is applied, and is the one named.

    With no name, confirming a network that is settled already is no error.
    """
    with settings_change(db):
        state = load_network(db)
        if state.was_taken_back:
            raise UserError("Nothing was kept, because the change is already undone.")
        if trial_name is not None and not state.trial:
            raise UserError("That change is no longer waiting to be confirmed.")
        if state.trial and trial_name not in (None, state.trial.name):
            raise UserError("Nothing was kept, because the network has been changed again since.")
        if state.stage in (NetworkStage.APPLYING, NetworkStage.FAILED):
            raise UserError("Nothing was kept, because the change has not been applied yet.")
        save_network(db, replace(state, trial=None))


def roll_back(db: Database, trial: NetworkTrial, why: str) -> None:
    """Return to the last confirmed network, if this change is still on trial."""
    with settings_change(db):
        state = load_network(db)
        if state.trial == trial:
            text = f"The network change was taken back. {why}"
            problem = NetworkProblem(text, lasting=True, tried=state.fields)
            save_network(db, NetworkState(trial.previous, problem=problem, unapplied=True))


def forget_rollback(db: Database) -> None:
    """Drop the explanation of a rollback, once a parent has read it."""
    with settings_change(db):
        state = load_network(db)
        if state.was_taken_back:
            save_network(db, replace(state, problem=None))


def note_result(db: Database, fields: NetworkFields | None, failure: str | None = None) -> None:
    """Record that a network works, or why it does not. Nothing is written if that is known already."""

    def noted(state: NetworkState) -> NetworkState:
        if state.fields != fields:
            return state
        if failure:
            return replace(state, problem=NetworkProblem(failure, lasting=False))
        return replace(state, problem=state.problem if state.was_taken_back else None, unapplied=False)

    known = load_network(db)
    if noted(known) != known:
        with settings_change(db):
            save_network(db, noted(load_network(db)))


def announce_change(state_dir: Path) -> None:
    """Touch the file that systemd watches in order to run `network apply` as root.

    The file stays empty, so that this works on a full disk.
    """
    (state_dir / "network.changed").write_bytes(b"")
