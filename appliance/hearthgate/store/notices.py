"""What needs a parent's attention."""

import time
from typing import NamedTuple

from sqlite_utils import Database

from hearthgate.store.subscriptions import REFRESH_SECONDS, all_subscriptions

STALE_LIST_SECONDS = 3 * REFRESH_SECONDS


class Notice(NamedTuple):
    topic: str
    problem: str
    fix: str
    is_fault: bool = True


def list_notices(db: Database) -> list[Notice]:
    subscriptions, notices = all_subscriptions(db), []
    if not any(each.loaded for each in subscriptions if each.kind == "block"):
        problem = "No block list has loaded yet, so adult sites are not blocked by name."
        notices.append(
            Notice("lists", problem, "Check the box's internet connection, then update the lists.")
        )
    for each in subscriptions:
        fix = "Check its address, then update the lists."
        if each.error and not each.loaded:
            notices.append(
                Notice(
                    "lists", f"The list {each.title} has not loaded: {each.error}.", fix, each.kind == "block"
                )
            )
        elif each.error and time.time() - (each.updated or 0) > STALE_LIST_SECONDS:
            notices.append(
                Notice("lists", f"The list {each.title} is out of date: {each.error}.", fix, False)
            )
    return notices
