"""The steps of learning that need the pictures which are still in the proxy's memory."""

from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import Any

from hearthgate.control.client import ProxyControl
from hearthgate.policy.site_scores import SiteRating
from hearthgate.store.database import Database, state_dir_of
from hearthgate.store.learning.corrections import add_fine_picture, remove_fine_picture
from hearthgate.store.learning.embeddings import load_clusters

THUMBNAILS_SHOWN = 8


def mark_fine(db: Database, picture_id: str, fine: bool = True) -> str:
    """Let one picture through on every device and make it an example, or undo that. Say what follows."""
    if not fine:
        remove_fine_picture(db, picture_id)
        return "That picture is judged by its score again."
    ProxyControl(state_dir_of(db)).save_embeddings()
    lesson = add_fine_picture(db, picture_id)
    return f"That picture passes from now on. {lesson}"


def describe_clusters(state_dir: Path) -> list[dict[str, Any]]:
    """Return a row for each cluster, with the ids of its most typical pictures that have a thumbnail."""
    in_memory = ProxyControl(state_dir).thumbnail_ids()
    rows = []
    for number, members in load_clusters(state_dir).items():
        sites = Counter(member.site for member in members)
        scores = [member.score for member in members]
        thumbnails = [member.picture for member in members if member.picture in in_memory]
        rows.append(
            {
                "cluster": number,
                "pictures": len(members),
                "sites": [site for site, _ in sites.most_common()],
                "from_adult_sites": [member.text for member in members].count(SiteRating.ADULT),
                "mean_score": fmean(scores),
                "top_score": max(scores),
                "thumbnails": thumbnails[:THUMBNAILS_SHOWN],
            }
        )
    return rows
