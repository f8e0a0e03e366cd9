"""Which site categories are blocked, for a profile or for everyone.

A *switch* is True for blocked and False for allowed. A profile with none is the same as everyone. The switch
for ways round the filter is the treatment of the service `vpn`, so that the two cannot disagree.
"""

from sqlite_utils import Database

from hearthgate.policy.catalogue import VPNS
from hearthgate.policy.site_categories import BLOCKED_BY_DEFAULT, BYPASS
from hearthgate.store.database import settings_change


def own_switches(db: Database, profile_id: int | None) -> dict[str, bool]:
    """Return the switches that have been set for just this profile, or for everyone, by category."""
    query = """SELECT category, blocked FROM site_categories WHERE profile_id IS :id
        UNION ALL SELECT :bypass, treatment = 'block' FROM services
        WHERE profile_id IS :id AND service = :vpns"""
    rows = db.execute(query, {"id": profile_id, "bypass": BYPASS, "vpns": VPNS.name})
    return {name: bool(blocked) for name, blocked in rows}


def blocked_categories(db: Database, profile_id: int | None) -> frozenset[str]:
    switches = dict.fromkeys(BLOCKED_BY_DEFAULT, True) | own_switches(db, None) | own_switches(db, profile_id)
    return frozenset(name for name, blocked in switches.items() if blocked)


def store_switch(db: Database, profile_id: int | None, name: str, blocked: bool | None) -> None:
    """Set a switch other than that for ways round the filter. None takes it away."""
    with settings_change(db):
        was_blocked = replaces_block(db, profile_id, name)
        db.execute("DELETE FROM site_categories WHERE profile_id IS ? AND category = ?", [profile_id, name])
        if blocked is not None:
            db.execute(
                "INSERT INTO site_categories VALUES (?, ?, ?, ?)", [profile_id, name, blocked, was_blocked]
            )


def replaces_block(db: Database, profile_id: int | None, name: str) -> bool:
    """Whether a category is blocked in just this scope, or was until it was allowed."""
    query = """SELECT 1 FROM site_categories
        WHERE profile_id IS ? AND category = ? AND (blocked OR replaces_block)"""
    return db.execute(query, [profile_id, name]).fetchone() is not None


def categories_in_use(db: Database) -> frozenset[str]:
    """Return the names of the categories that some setting depends on. Only their lists are fetched."""
    filtered = db.execute(
        """SELECT id FROM profiles
        WHERE filtered OR id IN (SELECT profile_id FROM devices WHERE mode != 'unfiltered')"""
    )
    blocked = (blocked_categories(db, profile_id) for (profile_id,) in filtered)
    timed = (name for (name,) in db.execute("SELECT name FROM budgets WHERE kind = 'category'"))
    for_adults = db.execute("SELECT name FROM adult_blocks WHERE kind = 'category' AND blocked")
    return blocked_categories(db, None).union(*blocked, timed, (name for (name,) in for_adults))
