"""Verdicts on whole sites. DNS acts on them, so they are settings, and outlast the history."""

import time

from sqlite_utils import Database

from hearthgate.policy.site_scores import SiteVerdict
from hearthgate.store.database import settings_change


def save_verdict(db: Database, site: str, verdict: SiteVerdict) -> None:
    """Store a verdict, and drop those that have run out."""
    with settings_change(db):
        db.execute("REPLACE INTO site_verdicts VALUES (?, ?, ?)", [site, *verdict])
        db.execute("DELETE FROM site_verdicts WHERE doubtful_until < ?", [time.time()])
