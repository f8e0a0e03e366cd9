"""How each subscribed list stands, and what adding or removing one reaches, in a parent's words."""

from datetime import datetime

from hearthgate.operations.outcomes import Note, Outcome
from hearthgate.policy.household import Policy
from hearthgate.policy.loosenings import WHOLE_HOUSE, exception_lists_in_words, exempt_lists_in_words
from hearthgate.policy.people import Profile
from hearthgate.policy.words import counted, length_in_words, listed
from hearthgate.store.database import Database
from hearthgate.store.household.lists import (
    RETRY_SECONDS,
    ListKind,
    Subscription,
    all_subscriptions,
    find_subscription,
    is_remote,
)
from hearthgate.store.household.snapshot import load_policy

NO_BLOCKLIST = "No block list is in force, so most adult sites are not blocked by name."
STARTED_OFFLINE = "The box was started with orders to download no lists, so it does not fetch them by itself."
REACH_OF_EXCEPTIONS = (
    "It cannot lift your rules, SafeSearch, the Adult sites category or any other. "
    "But it can open an adult site that only a list of your own blocks."
)

_PAGE = "/lists"
_THE_FILTERED = "everyone who is filtered"


def failure_in_words(subscription: Subscription) -> str:
    verb = "update" if subscription.loaded else "load"
    return f"The list “{subscription.title}” did not {verb}: {subscription.error}."


def what_still_applies(policy: Policy, subscription: Subscription) -> str:
    """Say what is in force after a failed update."""
    if subscription.loaded and subscription.updated:
        fetched = datetime.fromtimestamp(subscription.updated, policy.time_zone)
        return f"The old copy, from {fetched.day} {fetched:%B}, still applies."
    if subscription.updated:
        return "The box no longer has its old copy, so it does nothing for now."
    return "It has never loaded, so it does nothing yet."


def next_try(subscription: Subscription, is_offline: bool) -> str:
    """Say when a list whose update has failed is tried again. A box that is offline still reads files."""
    if is_offline and is_remote(subscription.source):
        return STARTED_OFFLINE
    return f"The box tries again every {length_in_words(RETRY_SECONDS // 60)}."


def skipped_in_words(subscription: Subscription) -> str:
    """Say how much of a list was skipped, and how much of that can be shown."""
    loaded = subscription.loaded
    if not loaded:
        return "The list has not loaded yet."
    total = sum(loaded.skipped.values())
    if not total:
        return "Nothing was skipped."
    kinds = ", ".join(f"{kind} ({count:,})" for kind, count in loaded.skipped.items())
    if not loaded.skipped_lines:
        return f"Skipped: {kinds}. The lines will show after the list's next update."
    return f"Skipped: {kinds}." + (
        " The first few of each kind are shown." if len(loaded.skipped_lines) < total else ""
    )


def whom_it_covers(policy: Policy, subscription: Subscription) -> str:
    def is_on(blocks: Profile | None) -> bool:
        if blocks and subscription.category:
            return subscription.category in blocks.blocked_categories
        return blocks is not None and subscription.id not in blocks.lists_off

    if subscription.kind is ListKind.EXCEPTIONS:
        without = [each.name for each in policy.profiles.values() if subscription.id in each.lists_off]
        return f"everyone, except {listed(without)}" if without else "everyone"
    is_blocklist = subscription.kind is ListKind.BLOCK
    people = policy.profiles.values()
    adults = [adult for adult in people if is_blocklist and not adult.filtered]
    left_out = [child.name for child in people if child.filtered and subscription.id in child.lists_off]
    if is_blocklist and is_on(policy.no_profile.when_unfiltered):
        whom = WHOLE_HOUSE
        left_out += (adult.name for adult in adults if not is_on(adult.when_unfiltered))
    else:
        whom = listed([*(adult.name for adult in adults if is_on(adult.when_unfiltered)), _THE_FILTERED])
    return f"{whom}, except {listed(left_out)}" if left_out else whom


def list_outcome(db: Database, list_id: int) -> Outcome:
    """Say what a list does, and for whom, now that it has been added or switched."""
    subscription = find_subscription(db, str(list_id))
    whom = whom_it_covers(load_policy(db), subscription)
    title = f"“{subscription.title}”"
    blocks = subscription.kind is ListKind.BLOCK
    if subscription.kind is ListKind.EXCEPTIONS:
        when = "For" if subscription.loaded else "Once the box has fetched it, for"
        what = exception_lists_in_words([title])
        return [Note(f"{when} {whom}: {what}.", _PAGE), Note(REACH_OF_EXCEPTIONS)]
    if not subscription.loaded:
        effect = "its sites are blocked" if blocks else "pictures and video on its sites are not checked"
        return [Note(f"{title} does nothing until the box has fetched it. Then {effect} for {whom}.", _PAGE)]
    sites = counted(subscription.loaded.names, "site")
    if blocks and subscription.loaded.patterns:
        sites = f"{sites}, and follows {counted(len(subscription.loaded.patterns), 'pattern')},"
    effect = f"blocks {sites}" if blocks else f"leaves pictures and video unchecked on {sites}"
    return [Note(f"{title} {effect} for {whom}.", _PAGE)]


def removal_outcome(db: Database, removed: Subscription) -> Outcome:
    """Say which lists of the same kind are still in force."""
    notes = [Note(f"“{removed.title}” is removed.")]
    others = [
        f"“{other.title}”" for other in all_subscriptions(db) if other.kind is removed.kind and other.loaded
    ]
    if others:
        notes.append(Note(f"Still in force: {listed(others)}.", _PAGE))
    elif removed.kind is ListKind.BLOCK:
        notes.append(Note(NO_BLOCKLIST, _PAGE))
    elif removed.kind is ListKind.EXCEPTIONS:
        notes.append(Note("The block lists apply to its sites again."))
    elif removed.loaded:
        notes.append(Note("Pictures on its sites are checked again, unless a rule or the box exempts them."))
    return notes


def reach_of_adding(policy: Policy, subscription: Subscription) -> list[str]:
    """Say what a list will loosen once it has loaded. `loosenings` sees only the lists that have."""
    if subscription.kind is ListKind.BLOCK or subscription.loaded:
        return []
    whom = whom_it_covers(policy, subscription)
    keeper = "Whoever keeps the list can add sites to it at any time."
    if subscription.kind is ListKind.EXCEPTIONS:
        return [
            f"For {whom}: {exception_lists_in_words([subscription.title])}, for good.",
            REACH_OF_EXCEPTIONS,
            keeper,
        ]
    return [f"For {whom}: {exempt_lists_in_words([subscription.title])}, for good.", keeper]


def reach_of_removing(policy: Policy, subscription: Subscription) -> list[str]:
    """Say what removing a list does, where `loosenings` would say nothing."""
    title = subscription.title
    if subscription.kind is ListKind.NEVER_INTERCEPT:
        return [
            f"The sites on {title} will be checked like any other. Some apps, such as a bank's, may stop."
        ]
    if subscription.loaded or subscription.kind is ListKind.EXCEPTIONS:
        return []
    return [
        f"For {whom_it_covers(policy, subscription)}: the sites on {title} will not be blocked, for good."
    ]
