"""Settings of the whole household, each with its default and its check."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple
from zoneinfo import available_timezones

from sqlite_utils import Database

from hearthgate.config import parse_upstream
from hearthgate.errors import UserError
from hearthgate.policy.domains import domain_from_input
from hearthgate.policy.video import UNREADABLE_ALLOWED
from hearthgate.store.database import change


def _time_zone(text: str) -> str | None:
    if text.lower() in ("", "system"):
        return None
    for name in available_timezones():
        if name.lower() == text.lower().replace(" ", "_"):
            return name
    raise UserError(f"{text!r} is not a time zone. Write it like Europe/London.")


def _upstreams(text: str) -> list[str]:
    servers = [] if text.lower() == "system" else text.replace(",", " ").split()
    for server in servers:
        parse_upstream(server)
    return servers


def _domains(text: str) -> list[str]:
    return [] if text.lower() == "none" else [*map(domain_from_input, text.replace(",", " ").split())]


def _days(text: str) -> int:
    if not (text.isdecimal() and len(text) <= 3 and int(text) <= 365):
        raise UserError(f"{text!r} is not a number of days from 0 to 365.")
    return int(text)


def _yes_or_no(text: str) -> bool:
    if text.lower() not in ("yes", "no"):
        raise UserError(f"{text!r} is neither yes nor no.")
    return text.lower() == "yes"


def _block_or_allow(text: str) -> str:
    if text.lower() not in ("block", "allow"):
        raise UserError(f"{text!r} is neither block nor allow.")
    return text.lower()


class Setting(NamedTuple):
    default: Any
    parse: Callable[[str], Any]
    meaning: str


SETTINGS = {
    "time-zone": Setting(None, _time_zone, "For schedules, such as Europe/London, or system"),
    "upstream-dns": Setting([], _upstreams, "Servers to ask, in order, or system"),
    "retention-days": Setting(7, _days, "How long activity is kept; 0 keeps only totals"),
    "unreadable-video": Setting(UNREADABLE_ALLOWED, _domains, "Domains whose video may pass unread, or none"),
    "when-down": Setting(
        "block", _block_or_allow, "Block or allow filtered devices while the filter is down"
    ),
    "set-up-finished": Setting(False, _yes_or_no, "Whether the household's own devices have been named"),
}


def load_settings(db: Database) -> dict[str, Any]:
    stored = {name: json.loads(value) for name, value in db.execute("SELECT name, value FROM settings")}
    return {name: setting.default for name, setting in SETTINGS.items()} | stored


def change_settings(db: Database, texts: dict[str, str]) -> None:
    values = {name: SETTINGS[name].parse(text.strip()) for name, text in texts.items()}
    with change(db):
        for name, value in values.items():
            store_setting(db, name, value)


def store_setting(db: Database, name: str, value: object) -> None:
    db.execute("REPLACE INTO settings VALUES (?, ?)", [name, json.dumps(value)])
