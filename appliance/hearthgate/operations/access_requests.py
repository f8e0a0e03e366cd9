"""Saying what an access request is for and what a yes will do, and then what the answer did."""

import time
from dataclasses import replace

from hearthgate.operations.outcomes import Note, Outcome, rule_outcome
from hearthgate.operations.review import document_outcome
from hearthgate.operations.time_status import time_outcome
from hearthgate.policy.budget_words import subject_title
from hearthgate.policy.catalogue import service_title
from hearthgate.policy.document_passes import new_copies_in_words, pass_in_words
from hearthgate.policy.household import Policy
from hearthgate.policy.loosenings import rule_in_words, side_effects
from hearthgate.policy.rules import RuleKind
from hearthgate.policy.words import listed, readable_host
from hearthgate.store.database import Database
from hearthgate.store.household.access_requests import (
    AccessRequest,
    Wanted,
    decline_access_request,
    grant_access_request,
)
from hearthgate.store.household.pauses import DeviceGroup
from hearthgate.store.household.snapshot import load_policy


def asked_for(request: AccessRequest) -> str:
    rule = request.rule
    if request.wanted is Wanted.DOCUMENT:
        return f"the document “{request.document_name}”" if request.document_name else "a document"
    if request.subjects and not request.is_for_every_site:
        return f"more time for {listed(map(subject_title, request.subjects))}"
    if rule is None:
        return "more time"
    return service_title(rule.domain) if rule.kind is RuleKind.ALLOW_SERVICE else readable_host(rule.domain)


def what_yes_does(policy: Policy, request: AccessRequest) -> str:
    rule = request.rule
    if request.wanted is Wanted.DOCUMENT:
        effect = pass_in_words(request.document_id, request.device.owner_or_name)
        new_copies = new_copies_in_words(request.document_id)
        return " ".join([f"With a yes, {effect}.", *new_copies, "You can undo that in Review."])
    if request.wanted is Wanted.BUDGET:
        subjects = listed(map(subject_title, request.subjects))
        return (
            f"A yes adds that long to {request.device.owner_or_name}'s time for {subjects}, for today only. "
            "Bedtime and every other limit stay."
        )
    if rule is None:
        return (
            f"A yes puts {request.device.name} online for that long, with no pause, bedtime or homework "
            "hours. Its blocks and its picture filter stay."
        )
    effect = f"With a yes, {rule_in_words(rule)} for {request.device.owner_or_name}"
    if request.wanted is Wanted.HOMEWORK_BREAK:
        return f"{effect}. Homework hours still block everything else."
    timed = side_effects(policy, replace(rule, expires=time.time()))
    lasting = side_effects(policy, rule)
    if timed != lasting:
        return f"{effect}. If it is for good, homework hours still block it."
    return f"{effect}. {lasting}".strip()


def grant(db: Database, request_id: int, seconds: float | None) -> Outcome:
    request, rule = grant_access_request(db, request_id, seconds)
    if request.wanted is Wanted.DOCUMENT:
        return document_outcome(load_policy(db), request.document_id)
    if rule:
        return rule_outcome(load_policy(db), rule)
    return time_outcome(db, DeviceGroup(request.device.name, [request.device.id]))


def decline(db: Database, request_id: int) -> Outcome:
    request = decline_access_request(db, request_id)
    return [Note(f"{request.device.owner_or_name} will see that the answer to {asked_for(request)} is no.")]
