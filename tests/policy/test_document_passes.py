"""Whom a personal pass is for, as people and devices come, go and are renamed."""

import pytest

from hearthgate.policy.document_passes import document_id, personal_id
from hearthgate.store.household.access_requests import (
    AskedDocument,
    add_document_request,
    waiting_access_requests,
)
from hearthgate.store.household.devices import name_from_lease, observe_device
from hearthgate.store.household.passed_documents import add_passed_document
from hearthgate.store.household.snapshot import load_policy
from tests.policy.family import SAM, STRANGER

BOOK = document_id("book")


def id_for(db, address):
    policy = load_policy(db)
    return personal_id(policy.devices[policy.device_ids[address]], BOOK)


def let_through(db, address):
    policy = load_policy(db)
    owner = policy.devices[policy.device_ids[address]].owner_or_name
    add_passed_document(db, id_for(db, address), "books.test", owner, "book.pdf")


def owners(db):
    return {passed.owner for passed in load_policy(db).passed_documents.values()}


def test_a_yes_to_one_new_device_reaches_no_other(db):
    for address in (STRANGER, "10.0.0.4"):
        observe_device(db, address, None)
    assert id_for(db, STRANGER) != id_for(db, "10.0.0.4")


def test_a_pass_follows_a_rename(run, db):
    observe_device(db, STRANGER, None)
    let_through(db, SAM)
    let_through(db, STRANGER)
    name_from_lease(db, STRANGER, "02:00:00:00:00:03", "kindle")
    assert owners(db) == {"Sam", "kindle"}
    run("profile set sam --name Samuel")
    run("device set kindle --name Reader")
    assert owners(db) == {"Samuel", "Reader"}


def test_a_device_with_a_persons_name_takes_none_of_their_passes(run, db):
    let_through(db, SAM)
    run(f"device set {SAM} --name Sam")
    run("device set Sam --name Tablet")
    run("device set Tablet --name Sam")
    run("device forget Sam")
    assert owners(db) == {"Sam"}


def test_a_persons_passes_go_with_them_but_for_those_that_are_everyones(run, db):
    let_through(db, SAM)
    add_passed_document(db, BOOK, "books.test", "Sam", "book.pdf")
    run(f"device forget {SAM}")
    run("profile remove Sam")
    assert list(load_policy(db).passed_documents) == [BOOK]


@pytest.mark.parametrize(
    "command", [f"forget {STRANGER}", f"set {STRANGER} --profile Sam", f"merge {STRANGER} {SAM}"]
)
def test_a_devices_own_passes_end_when_they_can_open_nothing(run, db, command):
    observe_device(db, STRANGER, None)
    let_through(db, STRANGER)
    run(f"device {command}")
    assert not owners(db)


def test_a_request_goes_when_a_yes_could_no_longer_reach_its_device(run, db):
    observe_device(db, STRANGER, None)
    policy = load_policy(db)
    for some_id in (id_for(db, STRANGER), BOOK):
        document = AskedDocument(some_id, "book.pdf", "books.test", "it is blocked")
        add_document_request(db, policy.devices[policy.device_ids[STRANGER]], document, "")
    run(f"device set {STRANGER} --profile Sam")
    assert [request.document_id for request in waiting_access_requests(db, load_policy(db))] == [BOOK]
