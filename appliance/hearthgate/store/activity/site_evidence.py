"""Site scores. Verdicts are settings, since DNS acts on them. The evidence is history, and goes with it."""

import json
import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from sqlite_utils import Database

from hearthgate.control.transport import ask
from hearthgate.policy.domains import domain_from_input, site_of
from hearthgate.policy.household import Policy
from hearthgate.policy.site_scores import Evidence, NavigationSource, Observation, SiteVerdict, is_platform
from hearthgate.store.database import change, open_activity, state_dir_of, write_transaction

MAX_SITES = 5000
DISAGREEMENT = 0.4


def save_verdict(db: Database, site: str, verdict: SiteVerdict) -> None:
    with change(db):
        db.execute("REPLACE INTO site_verdicts VALUES (?, ?, ?)", [site, *verdict])
        db.execute("DELETE FROM site_verdicts WHERE doubtful_until < ?", [time.time()])


def forget_site(db: Database, address: str) -> str:
    site, state_dir = site_of(domain_from_input(address)), state_dir_of(db)
    ask(state_dir, "proxy", "forget_site", site=site)
    with closing(open_activity(state_dir)) as activity:
        activity.execute("DELETE FROM sites WHERE site = ?", [site])
    save_verdict(db, site, SiteVerdict())
    return site


def load_evidence(state_dir: Path, site: str) -> Evidence:
    with closing(open_activity(state_dir)) as db:
        row = db.execute("SELECT evidence FROM sites WHERE site = ?", [site]).fetchone()
    return _decode(row[0]) if row else Evidence()


def save_evidence(state_dir: Path, sites: Mapping[str, Evidence], kept_seconds: float) -> None:
    now = time.time()
    with closing(open_activity(state_dir)) as db, write_transaction(db):
        for site, evidence in sites.items():
            gap = _gap(evidence.text_score(now), evidence.picture_score(now))
            rank = evidence.score(now) + (1 + gap) * (gap >= DISAGREEMENT)
            db.execute(
                "REPLACE INTO sites VALUES (?, ?, ?, ?)",
                [site, now, rank, json.dumps([evidence.pages, evidence.pictures])],
            )
        db.execute(
            """DELETE FROM sites WHERE time <= ?
            OR site IN (SELECT site FROM sites ORDER BY time DESC LIMIT -1 OFFSET ?)""",
            [now - kept_seconds, MAX_SITES],
        )


def describe_sites(state_dir: Path, policy: Policy, limit: int, text: str = "") -> list[dict[str, Any]]:
    """Those whose text and pictures disagree come first, since one of the two is wrong there.

    Every site with a verdict in force is given, even past the limit.
    """
    ask(state_dir, "proxy", "save_sites")
    now = time.time()
    judged = [site for site, verdict in policy.sites.items() if text in site and now < verdict.doubtful_until]
    with closing(open_activity(state_dir)) as db:
        query = """SELECT site, evidence FROM sites WHERE site IN (SELECT value FROM json_each(?))
            OR site IN (SELECT site FROM sites WHERE instr(site, ?) ORDER BY rank DESC LIMIT ?)
            ORDER BY rank DESC"""
        sites = {
            site: _decode(stored) for site, stored in db.execute(query, [json.dumps(judged), text, limit])
        }
    # A verdict can outlast the history that it came from.
    sites |= {site: Evidence() for site in judged if site not in sites}
    return [
        _describe(site, evidence, policy.sites.get(site, SiteVerdict()), now)
        for site, evidence in sites.items()
    ]


def _describe(site: str, evidence: Evidence, verdict: SiteVerdict, now: float) -> dict[str, Any]:
    text, pictures = evidence.text_score(now), evidence.picture_score(now)
    pages = sorted(evidence.pages.values(), key=lambda page: -page.score)
    return {
        "site": site,
        "verdict": "shared platform" if is_platform(site) else verdict.at(now),
        "score": evidence.score(now),
        "text": text,
        "pages": len(pages),
        "phrases": pages[0].phrases if pages else (),
        "picture_score": pictures,
        "pictures": len(evidence.pictures),
        "disagree": _gap(text, pictures) >= DISAGREEMENT,
    }


def _gap(text: float | None, pictures: float | None) -> float:
    return 0 if text is None or pictures is None else abs(text - pictures)


def _decode(stored: str) -> Evidence:
    def observation(
        score: float, weight: float, seen: float, arrival: str | None, phrases: list[str]
    ) -> Observation:
        return Observation(
            score, weight, seen, NavigationSource(arrival) if arrival else None, tuple(phrases)
        )

    return Evidence(*({key: observation(*row) for key, row in rows.items()} for rows in json.loads(stored)))
