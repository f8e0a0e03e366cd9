"""What is blocked on unfiltered devices: for one adult, or for the whole house.

These are kept apart from everyone else's settings. So "everyone" never reaches an adult by accident, and a
child whose filter is switched off keeps none of their blocks.
"""

import time
from enum import StrEnum

from sqlite_utils import Database

from hearthgate.policy.grants import NO_GRANT, Grant
from hearthgate.store.database import settings_change
from hearthgate.store.household.settings import store_value, stored_values

_SWITCHED_OFF = "adult-blocks-off"


class BlockKind(StrEnum):
    """What a block names. The values are stored."""

    CATEGORY = "category"
    SERVICE = "service"
    LIST = "list"
    """A blocklist, by its id."""


def is_adult(db: Database, profile_id: int | None) -> bool:
    return (
        db.execute("SELECT 1 FROM profiles WHERE id = ? AND NOT filtered", [profile_id]).fetchone()
        is not None
    )


def own_adult_blocks(db: Database, profile_id: int | None, kind: BlockKind) -> dict[str, bool]:
    """Return what is blocked or allowed for just this adult, or with None for the whole house, by name."""
    query = "SELECT name, blocked FROM adult_blocks WHERE profile_id IS ? AND kind = ?"
    return {name: bool(blocked) for name, blocked in db.execute(query, [profile_id, kind])}


def adult_blocks(db: Database, profile_id: int | None, kind: BlockKind) -> dict[str, bool]:
    """An adult's own word overrides the whole house's."""
    return own_adult_blocks(db, None, kind) | own_adult_blocks(db, profile_id, kind)


def set_adult_block(
    db: Database, profile_id: int | None, kind: BlockKind, name: str, *, blocked: bool | None
) -> None:
    """None makes an adult's the same as the whole house's, and ends the whole house's."""
    key = [profile_id, kind, name]
    with settings_change(db):
        db.execute("DELETE FROM adult_blocks WHERE profile_id IS ? AND kind = ? AND name = ?", key)
        if blocked is not None:
            db.execute("INSERT INTO adult_blocks VALUES (?, ?, ?, ?)", [*key, blocked])


def follow_setting(
    db: Database,
    profile_id: int | None,
    kind: BlockKind,
    name: str,
    *,
    blocked: bool | None,
    whole_house: bool,
) -> None:
    """Carry a setting over to unfiltered devices, if it is an adult's own or is for the whole house.

    What is no longer blocked for everyone is not blocked for adults either. An allow only lifts the whole
    house's block, so that Undo can bring it back. A new block for everyone does not.
    """
    if is_adult(db, profile_id):
        set_adult_block(db, profile_id, kind, name, blocked=blocked)
    elif profile_id is None:
        was_blocked = own_adult_blocks(db, None, kind).get(name)
        if blocked and (whole_house or was_blocked):
            set_adult_block(db, None, kind, name, blocked=True)
        elif blocked is False and was_blocked is not None:
            set_adult_block(db, None, kind, name, blocked=False)
        else:
            set_adult_block(db, None, kind, name, blocked=None)


def is_lifted_for_house(db: Database, kind: BlockKind, name: str) -> bool:
    """Whether an allow for everyone has taken the place of a block for the whole house."""
    return own_adult_blocks(db, None, kind).get(name) is False


def switch_off(db: Database, seconds: float) -> None:
    """Lift all these blocks for a while. With no seconds, they hold again."""
    now = time.time()
    with settings_change(db):
        store_value(db, _SWITCHED_OFF, Grant(now, now + seconds) if seconds else NO_GRANT)


def load_switched_off(db: Database) -> Grant:
    return Grant(*stored_values(db).get(_SWITCHED_OFF, ()))
