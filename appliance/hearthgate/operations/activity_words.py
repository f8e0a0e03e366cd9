"""A line of the activity log in a parent's words. What is stored cannot be reworded, so it is translated."""

import re
from collections.abc import Mapping
from datetime import datetime, tzinfo
from enum import StrEnum
from functools import lru_cache

from hearthgate.policy.catalogue import service_title
from hearthgate.policy.decisions import Action, Cause
from hearthgate.policy.words import readable_host, sentence
from hearthgate.store.activity.kinds import ActivityKind, Source
from hearthgate.store.activity.queries import Row

COLUMNS = (
    "Time",
    "Device",
    "Site",
    "What happened",
    "Why",
    "Times",
    "Score",
    "Type",
    "Answer",
    "Answered by",
    "Ms",
)
UNKNOWN_DEVICE = "Unknown device"

_PUNYCODE_LABEL = re.compile(r"\bxn--[a-z0-9-]+")
_JUDGED = (ActivityKind.PICTURE, ActivityKind.VIDEO, ActivityKind.DOCUMENT)
# A line outlives the rule behind it, so it speaks of the past.
_UNCHECKED = "pictures there were not checked"
# Reasons that start with one of these keys are written for engineers.
_PLAINER = {
    "the TLS hello is not valid": "the device did not open a proper secure connection",
    "no upstream DNS server answered": "the name could not be looked up; the internet may have been down",
    "exempt from interception": _UNCHECKED,
}
_PLAIN_ANSWERS = {"NXDOMAIN": "no such name", "NODATA": "no record", "SERVFAIL": "no answer"}
_PLAIN_SOURCES = {
    Source.CACHE.value: "remembered",
    Source.STALE.value: "an old answer, as no server gave a new one",
    Source.LOCAL.value: "from the box",
    Source.BLOCKED.value: "blocked",
}


class Happening(StrEnum):
    """What became of something that a device asked for."""

    ALLOWED = "Allowed"
    BLOCKED = "Blocked"
    PICTURE_HIDDEN = "Picture hidden"
    VIDEO_STOPPED = "Video stopped"
    DOCUMENT_REFUSED = "Document refused"
    FAILED = "Did not load"


def happening_of(line: Row) -> Happening:
    match line["action"]:
        case Action.REFUSE:
            return Happening.BLOCKED
        case Action.REPLACE if line["kind"] == ActivityKind.DOCUMENT:
            return Happening.DOCUMENT_REFUSED
        case Action.REPLACE if line["kind"] == ActivityKind.PICTURE:
            return Happening.PICTURE_HIDDEN
        case Action.REPLACE:
            # A request's line has this action too, when a stopped video had no room for a notice.
            return Happening.VIDEO_STOPPED
        case Action.FAIL:
            return Happening.FAILED
        case _:
            return Happening.ALLOWED


def is_passed_picture(line: Row) -> bool:
    is_passed = line["kind"] in _JUDGED and happening_of(line) is Happening.ALLOWED
    return is_passed and not is_notable_document(line)


def is_notable_document(line: Row) -> bool:
    """Whether it is about a document that was refused, or that passed unchecked."""
    is_notable = line["action"] == Action.REPLACE or "passed unchecked" in line["reason"]
    return line["kind"] == ActivityKind.DOCUMENT and is_notable


def why_of(line: Row) -> str:
    """Return a sentence on why it happened, or nothing if it was allowed in the ordinary way."""
    return why_it_was(line["action"], line["reason"], line["rule"], is_judged=line["kind"] in _JUDGED)


@lru_cache(maxsize=1024)
def why_it_was(action: str, reason: str, label: str, *, is_judged: bool = False) -> str:
    """Put a past decision into words. A time limit may have ended since, so it is told in the past tense."""
    if Cause.of_label(label).is_time_limit:
        reason = reason.replace(" is ", " was ").replace("today's", "the day's")
    return why_in_words(action, reason, label, is_judged=is_judged)


@lru_cache(maxsize=1024)
def why_in_words(action: str, reason: str, label: str, *, is_judged: bool = False) -> str:
    """Put a decision into words. `is_judged` says that it was about one picture, video or document."""
    cause = Cause.of_label(label)
    detail = label.removeprefix(cause).strip()
    reason = next((plain for start, plain in _PLAINER.items() if reason.startswith(start)), reason)
    if action == Action.FAIL:
        # What follows the colon can quote a library's error. `log --json` has it.
        words = reason.partition(": ")[0]
    elif action in (Action.REFUSE, Action.REPLACE) or is_judged:
        setting = _setting(cause, detail)
        words = f"{reason} ({setting})" if setting else reason
    else:
        words = _why_allowed(cause, detail) or (reason if action == Action.TUNNEL else "")
    words = _PUNYCODE_LABEL.sub(lambda label: readable_host(label[0]), words)
    return f"{sentence(words).rstrip('.')}." if words else ""


def lookup_in_words(line: Row) -> str:
    """Say what a lookup was answered, by whom and how soon, such as "A: 192.0.2.7 (from 9.9.9.9, 12 ms)"."""
    upstream = line["upstream"]
    details = [] if upstream == Source.NONE else [_PLAIN_SOURCES.get(upstream, f"from {upstream}")]
    if line["ms"] or upstream not in _PLAIN_SOURCES:
        details.append(f"{line['ms']:,} ms")
    return f"{line['type']}: {_PLAIN_ANSWERS.get(line['answer'], line['answer'])} ({', '.join(details)})"


def in_words(line: Row, names: Mapping[int, str], time_zone: tzinfo | None) -> Row:
    """Return a line as a row of `COLUMNS`."""
    values = (
        datetime.fromtimestamp(line["time"], time_zone).strftime("%Y-%m-%d %H:%M:%S"),
        names.get(line["device_id"], UNKNOWN_DEVICE),
        readable_host(line["host"]),
        happening_of(line).value,
        why_of(line),
        line["count"],
        None if line["score"] is None else round(line["score"], 2),
        line["type"],
        line["answer"],
        line["upstream"],
        line["ms"],
    )
    return dict(zip(COLUMNS, values, strict=True))


def _setting(cause: Cause, detail: str) -> str:
    """Name the setting behind a refusal or a verdict, where the reason does not."""
    match cause:
        case Cause.RULE if detail:
            return f"the rule for {detail.split(' ', 2)[-1]}"
        case Cause.LIST:
            return detail
        case Cause.SITE_SCORE if detail:
            return f"stricter because of the score {detail}"
        case _:
            return ""


def _why_allowed(cause: Cause, detail: str) -> str:
    match cause:
        case Cause.RULE if ": rewrite " in detail:
            return f"a parent has sent this site to another server ({_setting(cause, detail)})"
        case Cause.RULE if "never-intercept " in detail:
            return f"{_UNCHECKED} ({_setting(cause, detail)})"
        case Cause.RULE:
            return f"a parent has allowed this site ({_setting(cause, detail)})"
        case Cause.SERVICE:
            return f"{_UNCHECKED} ({service_title(detail)})"
        case Cause.LIST | Cause.CATALOGUE:
            return f"{_UNCHECKED} ({detail})"
        case Cause.SAFE_SEARCH:
            return "its safe mode was forced on"
        case _:
            return ""
