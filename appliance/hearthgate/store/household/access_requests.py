"""What children have asked a parent for."""

import time
from typing import NamedTuple

from sqlite_utils import Database

from hearthgate.errors import TooOften, UserError
from hearthgate.policy.admission import admit
from hearthgate.policy.domains import domain_from_input, is_public_suffix
from hearthgate.policy.household import Device, Policy, RuleKind
from hearthgate.store.database import change, write_transaction
from hearthgate.store.household.pauses import Who, grant_extra_time
from hearthgate.store.household.rules import add_rule
from hearthgate.store.household.snapshot import load_policy

MAX_AN_HOUR = 5
MAX_WAITING = 100
MAX_NOTE_LENGTH = 200
KEPT_SECONDS = 7 * 86400


class AccessRequest(NamedTuple):
    id: int
    device: Device
    host: str
    note: str
    time: float
    reason: str
    for_time: bool
    """What stands in the way is the clock, not the site."""


def add_access_request(db: Database, device_id: int, site: str, note: str) -> None:
    host, now = domain_from_input(site), time.time()
    if is_public_suffix(host):  # a yes would open every site under it
        raise UserError(f"{host} is not one site. Ask for the whole name.")
    with write_transaction(db):
        db.execute("DELETE FROM wishes WHERE time < ?", [now - KEPT_SECONDS])
        query = "SELECT total(device_id = ? AND time > ?), total(NOT answered) FROM wishes"
        recent, waiting = db.execute(query, [device_id, now - 3600]).fetchone()
        if recent >= MAX_AN_HOUR or waiting >= MAX_WAITING:
            raise TooOften("That is a lot of requests. Talk to a parent, or try again in an hour.")
        db.execute("UPDATE wishes SET answered = 1 WHERE device_id = ? AND host = ?", [device_id, host])
        db.execute(
            "INSERT INTO wishes SELECT NULL, id, ?, ?, ?, 0 FROM devices WHERE id = ?",
            [host, " ".join(note.split())[:MAX_NOTE_LENGTH], now, device_id],
        )


def waiting_access_requests(db: Database, policy: Policy) -> list[AccessRequest]:
    access_requests, now = [], time.time()
    for row in db.query("SELECT * FROM wishes WHERE NOT answered AND time > ?", [now - KEPT_SECONDS]):
        if device := policy.devices.get(row["device_id"]):
            decision = admit(policy, device, row["host"], now)
            for_time = decision.cause.is_time_limit
            access_requests.append(
                AccessRequest(
                    row["id"], device, row["host"], row["note"], row["time"], decision.reason, for_time
                )
            )
    return access_requests


def grant_access_request(
    db: Database, request_id: int, seconds: float | None, shown_for_time: bool | None = None
) -> AccessRequest:
    """Allow the site for the device's profile, or give the device more time if that is what it lacks.

    Which of the two it is changes with the clock, so a page says which one the parent was shown.
    """
    with change(db):
        access_request = _answer(db, request_id)
        if shown_for_time not in (None, access_request.for_time):
            wanted = "more time" if access_request.for_time else access_request.host
            raise UserError(f"That is now a request for {wanted}. Reload the page to answer it.")
        if not access_request.for_time:
            add_rule(db, RuleKind.ALLOW, access_request.host, access_request.device.profile.name, seconds)
        elif seconds:
            grant_extra_time(db, Who(access_request.device.name, [access_request.device.id]), seconds)
        else:
            raise UserError("More time cannot be granted for good. Change the schedule instead.")
    return access_request


def decline_access_request(db: Database, request_id: int) -> None:
    with write_transaction(db):
        _answer(db, request_id)


def _answer(db: Database, request_id: int) -> AccessRequest:
    for access_request in waiting_access_requests(db, load_policy(db)):
        if access_request.id == request_id:
            db.execute("UPDATE wishes SET answered = 1 WHERE id = ?", [request_id])
            return access_request
    raise UserError(f"No request {request_id} is waiting.")
