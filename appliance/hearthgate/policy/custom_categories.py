"""What the household's own categories make of a scored picture."""

from collections.abc import Mapping
from dataclasses import replace

from hearthgate.policy.scans import UNWANTED, Scored


def apply_allow_categories(scan: Scored, site: str, thresholds: Mapping[str, float]) -> Scored:
    """After the fine categories that act on this site: how likely it still is to be sexual."""
    scores = [
        match.score
        for match in scan.matches
        if not match.unwanted and (match.sites is None or site in match.sites)
    ]
    if not scores:
        return scan
    score = min(scores)
    return replace(scan, score=score, grade="safe" if score < thresholds["untrusted"] else scan.grade)


def apply_block_categories(scan: Scored) -> Scored:
    """After the unwanted categories, which beat the fine ones."""
    score = max((match.score for match in scan.matches if match.unwanted), default=0)
    return replace(scan, score=score, grade=UNWANTED) if score > scan.score else scan
