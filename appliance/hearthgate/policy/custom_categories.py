"""How the custom categories that a parent has taught change a picture's score.

Allow categories are applied first and block categories second, so a picture that is in both is blocked.
"""

from collections.abc import Mapping
from dataclasses import replace

from hearthgate.policy.grades import Grade
from hearthgate.policy.scans import Scored
from hearthgate.policy.zones import Zone

BLOCK_CATEGORY_GRADE = "unwanted"


def apply_allow_categories(scan: Scored, site: str, thresholds: Mapping[str, float]) -> Scored:
    """Lower the score by the allow categories that act on this site."""
    scores = [
        match.score
        for match in scan.matches
        if not match.unwanted and (match.sites is None or site in match.sites)
    ]
    if not scores:
        return scan
    score = min(scores)
    grade = Grade.SAFE if score < thresholds[Zone.UNTRUSTED] else scan.grade
    return replace(scan, score=score, grade=grade)


def apply_block_categories(scan: Scored) -> Scored:
    """Raise the score by the block categories, which act on every site."""
    score = max((match.score for match in scan.matches if match.unwanted), default=0)
    if score <= scan.score:
        return scan
    return replace(scan, score=score, grade=BLOCK_CATEGORY_GRADE)
