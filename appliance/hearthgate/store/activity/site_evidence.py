"""The observations behind each site's score. They are history, and are cleared with it."""

import json
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

import msgspec

from hearthgate.policy.site_scores import DISAGREEMENT, Evidence, Observation
from hearthgate.store.database import open_activity, write_transaction

MAX_SITES = 5000

_Observations = dict[str, Observation]


def load_evidence(state_dir: Path, site: str) -> Evidence:
    with closing(open_activity(state_dir)) as db:
        row = db.execute("SELECT evidence FROM sites WHERE site = ?", [site]).fetchone()
    return _decode(row[0]) if row else Evidence()


def search_evidence(state_dir: Path, text: str, limit: int, also: Sequence[str]) -> dict[str, Evidence]:
    """Return the highest-ranking sites whose domain holds `text`, and those in `also`, in order of rank."""
    query = """SELECT site, evidence FROM sites WHERE site IN (SELECT value FROM json_each(?))
        OR site IN (SELECT site FROM sites WHERE instr(site, ?) ORDER BY rank DESC LIMIT ?)
        ORDER BY rank DESC"""
    with closing(open_activity(state_dir)) as db:
        return {site: _decode(stored) for site, stored in db.execute(query, [json.dumps(also), text, limit])}


def save_evidence(state_dir: Path, sites: Mapping[str, Evidence], kept_seconds: float) -> None:
    """Store a batch, and drop the sites that are too old or too many."""
    now = time.time()
    with closing(open_activity(state_dir)) as db, write_transaction(db):
        for site, evidence in sites.items():
            stored = json.dumps([evidence.pages, evidence.pictures])
            db.execute("REPLACE INTO sites VALUES (?, ?, ?, ?)", [site, now, _rank(evidence, now), stored])
        db.execute(
            """DELETE FROM sites WHERE time <= ?
            OR site IN (SELECT site FROM sites ORDER BY time DESC LIMIT -1 OFFSET ?)""",
            [now - kept_seconds, MAX_SITES],
        )


def delete_evidence(state_dir: Path, site: str | None) -> None:
    """Delete the evidence of one site, or of all."""
    with closing(open_activity(state_dir)) as db:
        db.execute("DELETE FROM sites WHERE ?1 IS NULL OR site = ?1", [site])


def _rank(evidence: Evidence, now: float) -> float:
    """Rank sites by their score, but put those whose words and pictures disagree above all others."""
    disagreement = evidence.disagreement(now)
    if disagreement >= DISAGREEMENT:
        return evidence.score(now) + 1 + disagreement
    return evidence.score(now)


def _decode(stored: str) -> Evidence:
    pages, pictures = msgspec.json.decode(stored, type=tuple[_Observations, _Observations])
    return Evidence(pages, pictures)
