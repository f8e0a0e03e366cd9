"""Reading, checking and changing the settings of the whole household.

The `settings` table has a JSON value for each name. Besides the fields of `Settings`, it holds some of
the box's own state: the id and the report of the last restore, and what `network.py`,
`calling_gateways.py`, `away.py`, `adult_blocks.py` and `alerts.py` write.
"""

import json
import secrets
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from zoneinfo import available_timezones

import msgspec
from sqlite_utils import Database

from hearthgate.config import parse_upstream
from hearthgate.errors import UserError
from hearthgate.policy.domains import domain_from_input
from hearthgate.policy.settings import Settings, WhenDown
from hearthgate.store.database import settings_change, state_dir_of, write_transaction
from hearthgate.store.household.upstreams import check_upstream

MAX_RETENTION_DAYS = 365
_RESTORE_ID = "restored"
_RESTORE_REPORT = "restore-report"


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
    if text.lower() == "none":
        return []
    return [domain_from_input(word) for word in text.replace(",", " ").split()]


def _days(text: str) -> int:
    if not (text.isdecimal() and len(text) <= 3 and int(text) <= MAX_RETENTION_DAYS):
        raise UserError(f"{text!r} is not a number of days from 0 to {MAX_RETENTION_DAYS}.")
    return int(text)


def _yes_no_or_auto(text: str) -> bool | None:
    try:
        return {"yes": True, "no": False, "auto": None}[text.lower()]
    except KeyError:
        raise UserError(f"{text!r} is not yes, no or auto.") from None


def _yes_or_no(text: str) -> bool:
    if text.lower() not in ("yes", "no"):
        raise UserError(f"{text!r} is neither yes nor no.")
    return text.lower() == "yes"


def _when_down(text: str) -> WhenDown:
    try:
        return WhenDown(text.lower())
    except ValueError:
        raise UserError(f"{text!r} is neither block nor allow.") from None


class Setting(NamedTuple):
    """How one field of `Settings` is typed and explained."""

    parse: Callable[[str], object]
    """Turns what a person typed into the value, or raises `UserError`."""
    meaning: str


SETTINGS = {
    "time-zone": Setting(_time_zone, "For schedules, such as Europe/London, or system"),
    "upstream-dns": Setting(_upstreams, "Servers to ask, in order, or system"),
    "retention-days": Setting(_days, "How long activity is kept; 0 keeps only hourly counts"),
    "unreadable-video": Setting(_domains, "Domains whose video may pass unread, or none"),
    "when-down": Setting(_when_down, "Block or allow filtered devices while the filter is down"),
    "set-up-finished": Setting(_yes_no_or_auto, "Whether new devices are held; auto: once a child has one"),
    "open-house": Setting(_yes_or_no, "Whether new devices join an imported household with no child"),
}


def load_settings(db: Database) -> Settings:
    fields = {_field_of(name): value for name, value in stored_values(db).items() if name in SETTINGS}
    return msgspec.convert(fields, Settings)


def describe_settings(settings: Settings) -> list[dict[str, Any]]:
    return [
        {"name": name, "value": getattr(settings, _field_of(name)), "meaning": setting.meaning}
        for name, setting in SETTINGS.items()
    ]


def change_settings(db: Database, texts: Mapping[str, str]) -> None:
    """Check what a person typed for each named setting, and store all of it or none."""
    values = {name: SETTINGS[name].parse(text.strip()) for name, text in texts.items()}
    for server in _upstreams(texts.get("upstream-dns", "").strip()):
        check_upstream(state_dir_of(db), server)
    with settings_change(db):
        for name, value in values.items():
            store_value(db, name, value)


def load_restore_id(db: Database) -> str | None:
    return stored_values(db).get(_RESTORE_ID)


def renew_restore_id(db: Database) -> None:
    """Mark settings as restored from a backup, so that running services drop the zones that they hold."""
    store_value(db, _RESTORE_ID, secrets.token_hex(4))


def keep_restore_report(db: Database, report: str) -> None:
    """Keep what a restore brought back for the next parent to sign in, since a restore ends every session."""
    with write_transaction(db):
        store_value(db, _RESTORE_REPORT, report)


def has_restore_report(db: Database) -> bool:
    return _RESTORE_REPORT in stored_values(db)


def take_restore_report(db: Database) -> str:
    """Return the report once, and after that an empty string."""
    with write_transaction(db):
        report: str = stored_values(db).get(_RESTORE_REPORT, "")
        db.execute("DELETE FROM settings WHERE name = ?", [_RESTORE_REPORT])
    return report


def stored_values(db: Database) -> dict[str, Any]:
    return {name: json.loads(value) for name, value in db.execute("SELECT name, value FROM settings")}


def store_value(db: Database, name: str, value: object) -> None:
    db.execute("REPLACE INTO settings VALUES (?, ?)", [name, json.dumps(value)])


def _field_of(name: str) -> str:
    return name.replace("-", "_")
