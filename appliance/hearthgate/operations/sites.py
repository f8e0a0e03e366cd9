"""Site scores as a parent sees and resets them."""

import time
from pathlib import Path
from typing import Any

from hearthgate.control.client import ProxyControl
from hearthgate.policy.domains import domain_from_input, site_of
from hearthgate.policy.household import Policy
from hearthgate.policy.site_scores import DISAGREEMENT, Evidence, SiteVerdict, is_platform
from hearthgate.store.activity.site_evidence import delete_evidence, search_evidence
from hearthgate.store.database import Database, state_dir_of
from hearthgate.store.household.site_verdicts import save_verdict


def describe_sites(state_dir: Path, policy: Policy, limit: int, text: str = "") -> list[dict[str, Any]]:
    """Return a row for each site whose domain holds `text`.

    Sites whose words and pictures disagree come first, since one of the two is wrong there. Every site
    with a verdict in force is given, even past the limit.
    """
    ProxyControl(state_dir).save_sites()
    now = time.time()
    judged = [site for site, verdict in policy.sites.items() if text in site and now < verdict.doubtful_until]
    sites = search_evidence(state_dir, text, limit, also=judged)
    for site in judged:
        # A verdict can outlast the history that it came from.
        sites.setdefault(site, Evidence())
    return [
        _describe(site, evidence, policy.sites.get(site, SiteVerdict()), now)
        for site, evidence in sites.items()
    ]


def forget_site(db: Database, address: str) -> str:
    """Drop the verdict and the evidence of the site that an address is on, and return that site."""
    site = site_of(domain_from_input(address))
    state_dir = state_dir_of(db)
    ProxyControl(state_dir).forget_site(site)
    delete_evidence(state_dir, site)
    save_verdict(db, site, SiteVerdict())
    return site


def _describe(site: str, evidence: Evidence, verdict: SiteVerdict, now: float) -> dict[str, Any]:
    worst_page = max(evidence.pages.values(), key=lambda page: page.score, default=None)
    return {
        "site": site,
        "verdict": "shared platform" if is_platform(site) else verdict.rating(now),
        "score": evidence.score(now),
        "text": evidence.text_score(now),
        "pages": len(evidence.pages),
        "phrases": worst_page.phrases if worst_page else (),
        "picture_score": evidence.picture_score(now),
        "pictures": len(evidence.pictures),
        "disagree": evidence.disagreement(now) >= DISAGREEMENT,
    }
