"""Access requests: a child asks for a site, a document or more time, and a parent says yes or no.

What is asked for is fixed when it is asked, so a request never turns into another while it waits.
"""

import json
import time
from enum import StrEnum
from typing import Any, NamedTuple

from sqlite_utils import Database

from hearthgate.errors import TooOften, UserError
from hearthgate.policy.admission import admit, cut_off
from hearthgate.policy.catalogue import service_of
from hearthgate.policy.decisions import Action, Cause
from hearthgate.policy.domains import BOX_DOMAIN, is_public_suffix
from hearthgate.policy.household import Policy
from hearthgate.policy.people import Device
from hearthgate.policy.rules import Rule, RuleKind
from hearthgate.policy.screen_time import ONLINE, Subject, SubjectKind
from hearthgate.policy.time_left import balances_of, next_midnight, spent_on
from hearthgate.policy.time_limits import limit_ends
from hearthgate.policy.typed_sites import domain_of_row, host_meant
from hearthgate.store.database import settings_change, write_transaction
from hearthgate.store.household.passed_documents import add_passed_document
from hearthgate.store.household.pauses import DeviceGroup, grant_extra_time, raise_budgets
from hearthgate.store.household.rules import rule_for_device, store_rule
from hearthgate.store.household.snapshot import load_policy

# The first limit is for each device, and the second for the whole household.
MAX_AN_HOUR = 5
MAX_WAITING = 100
MAX_NOTE_LENGTH = 200
KEPT_SECONDS = 7 * 86400
# A request that a pause or a window caused lapses with that limit, and after this long at most.
MAX_TIMELY_SECONDS = 12 * 3600
_HOUR_SECONDS = 3600


class Wanted(StrEnum):
    """What a yes gives. The values are stored, and printed."""

    TIME = "time"
    """The device is paused or at bedtime, and gets extra time."""
    SITE = "site"
    SERVICE = "service"
    """The host is part of a blocked service, which would not work with that host alone."""
    HOMEWORK_BREAK = "homework-break"
    """Homework hours block the host's service. That one service opens for a while."""
    BUDGET = "budget"
    """Some of the day's budgets grow. Bedtime and homework hours stay as they are."""
    DOCUMENT = "document"
    """One document that was refused is let through."""

    @property
    def can_be_for_good(self) -> bool:
        return self in (Wanted.SITE, Wanted.SERVICE, Wanted.DOCUMENT)


class Answer(StrEnum):
    """How a request stands. `YES` and `NO` are stored."""

    WAITING = "waiting"
    YES = "yes"
    NO = "no"
    LAPSED = "lapsed"
    """The time limit that it was about has ended."""


class AccessRequest(NamedTuple):
    """One request, as it was made."""

    id: int
    device: Device
    host: str
    note: str
    time: float
    reason: str
    """Why the host was blocked, such as "it is bedtime"."""
    wanted: Wanted
    answer: Answer
    subjects: tuple[Subject, ...] = ()
    """The budgets that a yes would add to."""
    document_id: str = ""
    document_name: str = ""

    @property
    def is_for_every_site(self) -> bool:
        return self.wanted is Wanted.TIME or self.subjects == (ONLINE,)

    @property
    def names_site(self) -> bool:
        """A request from the child's own page of time left was not made at any site."""
        return self.host != BOX_DOMAIN

    @property
    def rule(self) -> Rule | None:
        """The rule that a yes would make, without its times. A yes to time or to a document makes none."""
        if self.wanted in (Wanted.TIME, Wanted.BUDGET, Wanted.DOCUMENT):
            return None
        service = service_of(self.host)
        if service and self.wanted is not Wanted.SITE:
            return rule_for_device(RuleKind.ALLOW_SERVICE, service.name, self.device, granted=True)
        return rule_for_device(RuleKind.ALLOW, domain_of_row(self.host), self.device, granted=True)


class AskedDocument(NamedTuple):
    """A refused document, as a request describes it."""

    id: str
    name: str
    host: str
    reason: str


def add_access_request(db: Database, device: Device, site: str, note: str) -> str:
    """Store a request, and return its host. Raises `TooOften` at a limit.

    Asking again for what is still waiting only changes the note.
    """
    host = host_meant(site)
    # Granting a public suffix, such as co.uk, would open every site under it.
    if is_public_suffix(host):
        raise UserError(f"{host} is not one site. Ask for the whole name.")
    with write_transaction(db):
        policy = load_policy(db)
        device = _stored(policy, device)
        _add(db, policy, device, host, note, _what_is_wanted(policy, device, host, time.time()))
    return host


def add_budget_request(db: Database, device: Device, subject: Subject, note: str) -> None:
    """Store a request for more of one of today's budgets, which need not have run out yet."""
    now = time.time()
    with write_transaction(db):
        policy = load_policy(db)
        device = _stored(policy, device)
        if subject not in balances_of(policy, device, now):
            raise UserError("There is no such limit today.")
        lapses = next_midnight(now, policy.time_zone)
        _add(db, policy, device, BOX_DOMAIN, note, _Want(Wanted.BUDGET, "", lapses, (subject,)))


def add_document_request(db: Database, device: Device, document: AskedDocument, note: str) -> None:
    want = _Want(Wanted.DOCUMENT, document.reason, document_id=document.id, document_name=document.name)
    with write_transaction(db):
        policy = load_policy(db)
        _add(db, policy, _stored(policy, device), document.host, note, want)


def access_requests(db: Database, policy: Policy) -> list[AccessRequest]:
    """Return the week's requests, answered or not, with the oldest first."""
    now = time.time()
    rows = db.query(
        "SELECT * FROM wishes WHERE time > ? AND (answer NOT NULL OR NOT answered)", [now - KEPT_SECONDS]
    )
    return [
        _from_row(policy, row, device, now)
        for row in rows
        if (device := policy.devices.get(row["device_id"]))
    ]


def waiting_access_requests(db: Database, policy: Policy) -> list[AccessRequest]:
    return [request for request in access_requests(db, policy) if request.answer is Answer.WAITING]


def grant_access_request(
    db: Database, request_id: int, seconds: float | None
) -> tuple[AccessRequest, Rule | None]:
    """Give what was asked for, and return the request with any rule that was made. None means for good."""
    with settings_change(db):
        request = _answer(db, request_id, Answer.YES)
        if not (seconds or request.wanted.can_be_for_good):
            raise UserError(
                "More time cannot be granted for good. Change the schedule or the budget instead."
            )
        if request.wanted is Wanted.DOCUMENT:
            if seconds:
                raise UserError("A document is let through until you undo that in Review. Give no time.")
            add_passed_document(
                db, request.document_id, request.host, request.device.owner_or_name, request.document_name
            )
        if rule := request.rule:
            return request, store_rule(db, rule, seconds)
        who = DeviceGroup(request.device.name, [request.device.id])
        if request.wanted is Wanted.TIME:
            grant_extra_time(db, who, seconds or 0)
        for subject in request.subjects:
            raise_budgets(db, who, subject, seconds or 0)
    return request, None


def decline_access_request(db: Database, request_id: int) -> AccessRequest:
    with write_transaction(db):
        return _answer(db, request_id, Answer.NO)


def delete_old_requests(db: Database, now: float) -> None:
    with write_transaction(db):
        db.execute("DELETE FROM wishes WHERE time < ?", [now - KEPT_SECONDS])


class _Want(NamedTuple):
    wanted: Wanted
    reason: str
    lapses: float | None = None
    subjects: tuple[Subject, ...] = ()
    document_id: str = ""
    document_name: str = ""


def _stored(policy: Policy, device: Device) -> Device:
    if device.id not in policy.devices:
        raise UserError("The box cannot take a request from this device. Talk to a parent.")
    return policy.devices[device.id]


def _add(db: Database, policy: Policy, device: Device, host: str, note: str, want: _Want) -> None:
    note = " ".join(note.split())[:MAX_NOTE_LENGTH]
    now = time.time()
    for earlier in waiting_access_requests(db, policy):
        is_same_want = (earlier.wanted, earlier.subjects) == (want.wanted, want.subjects)
        is_same_place = earlier.host == host or want.wanted in (Wanted.TIME, Wanted.BUDGET)
        is_same_document = earlier.document_id == want.document_id
        if earlier.device.id == device.id and is_same_want and is_same_place and is_same_document:
            db.table("wishes").update(
                earlier.id, {"host": host, "reason": want.reason, "note": note or earlier.note}
            )
            return
    _make_room(db, device, now)
    values = {"device_id": device.id, "host": host, "note": note, "time": now, "answered": False}
    db.table("wishes").insert(want._asdict() | values)


def _what_is_wanted(policy: Policy, device: Device, host: str, now: float) -> _Want:
    decision = admit(policy, device, host, now)
    reason = decision.reason if decision.action is Action.REFUSE else ""
    if reason and decision.cause is Cause.LIST:
        reason = f"it is on the block list “{decision.detail}”"
    if not decision.cause.is_time_limit:
        is_service = decision.action is Action.REFUSE and decision.cause is Cause.SERVICE
        if decision.cause is Cause.ALLOW_ONLY:
            is_service = service_of(host) is not None
        if decision.cause is Cause.CATEGORY and (service := service_of(host)):
            is_service = decision.detail in service.categories
        return _Want(Wanted.SERVICE if is_service else Wanted.SITE, reason)
    if decision.cause is Cause.BUDGET:
        lapses = next_midnight(now, policy.time_zone)
        return _Want(Wanted.BUDGET, reason, lapses, tuple(spent_on(policy, device, host, now)))
    latest = now + MAX_TIMELY_SECONDS
    wanted = Wanted.TIME if cut_off(policy, device, now) else Wanted.HOMEWORK_BREAK
    return _Want(wanted, reason, min(limit_ends(policy, device, host, now) or latest, latest))


def _make_room(db: Database, device: Device, now: float) -> None:
    delete_old_requests(db, now)
    query = """SELECT total(device_id = :device AND time > :hour_ago),
        total(NOT answered AND coalesce(lapses > :now, 1)) FROM wishes"""
    values = {"device": device.id, "hour_ago": now - _HOUR_SECONDS, "now": now}
    recent, waiting = db.execute(query, values).fetchone()
    if recent >= MAX_AN_HOUR or waiting >= MAX_WAITING:
        raise TooOften("That is a lot of requests. Talk to a parent, or try again in an hour.")


def _from_row(policy: Policy, row: dict[str, Any], device: Device, now: float) -> AccessRequest:
    answer = Answer(row["answer"] or Answer.WAITING)
    subjects = tuple(Subject(SubjectKind(kind), name) for kind, name in json.loads(row["subjects"]))
    if answer is Answer.WAITING and row["lapses"]:
        if row["host"] == BOX_DOMAIN:
            is_still_limited = not balances_of(policy, device, now).keys().isdisjoint(subjects)
        else:
            is_still_limited = admit(policy, device, row["host"], now).cause.is_time_limit
        if now >= row["lapses"] or not is_still_limited:
            answer = Answer.LAPSED
    wanted = Wanted(row["wanted"])
    return AccessRequest(
        row["id"],
        device,
        row["host"],
        row["note"],
        row["time"],
        row["reason"],
        wanted,
        answer,
        subjects,
        row["document_id"],
        row["document_name"],
    )


def _answer(db: Database, request_id: int, answer: Answer) -> AccessRequest:
    """Mark a waiting request as answered, and return it."""
    for request in access_requests(db, load_policy(db)):
        if request.id != request_id:
            continue
        if request.answer is Answer.LAPSED:
            raise UserError("That request has lapsed, because the time limit that it was about has ended.")
        if request.answer is not Answer.WAITING:
            raise UserError(f"That request has been answered already. The answer was {request.answer}.")
        db.table("wishes").update(request_id, {"answered": True, "answer": answer})
        return request
    raise UserError(f"No request {request_id} is waiting.")
