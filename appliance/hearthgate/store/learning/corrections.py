"""Pictures that a parent has said were fine. Each passes at once by its hash, and becomes an example."""

import re
import time

from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.policy.domains import MAX_NAME_LENGTH
from hearthgate.policy.site_scores import SiteRating
from hearthgate.store.database import settings_change, state_dir_of
from hearthgate.store.learning.categories import teach
from hearthgate.store.learning.embeddings import embeddings_of

CATEGORY_PREFIX = "Fine on "


def add_fine_picture(db: Database, picture_id: str) -> str:
    """Let a picture through, add it to its site's allow category if that may be, and say what it teaches.

    A picture that may not be taught still passes by its hash.
    """
    _check_id(picture_id)
    with settings_change(db):
        db.execute("REPLACE INTO fine_pictures VALUES (?, ?)", [picture_id, time.time()])
    lesson = "It teaches nothing, because the box kept nothing of it to learn from."
    for example in embeddings_of(state_dir_of(db), picture_id):
        if example.protected:
            return "It teaches nothing, because the filter is too sure of it."
        if example.text == SiteRating.ADULT:
            return "It teaches nothing, because it came from an adult site."
        name = f"{CATEGORY_PREFIX}{example.site}"[:MAX_NAME_LENGTH]
        try:
            teach(db, name, [example], unwanted=False, everywhere=False)
        except UserError as error:
            return f"It teaches nothing. {error}"
        lesson = f"It is also an example in “{name}”. Train on the Learn page to pass others like it."
    return lesson


def remove_fine_picture(db: Database, picture_id: str) -> None:
    """Undo `add_fine_picture`, and drop any category that is left without examples."""
    _check_id(picture_id)
    with settings_change(db):
        db.execute("DELETE FROM fine_pictures WHERE id = ?", [picture_id])
        db.execute(
            "DELETE FROM examples WHERE picture = ? AND category LIKE ?", [picture_id, f"{CATEGORY_PREFIX}%"]
        )
        db.execute("DELETE FROM categories WHERE name NOT IN (SELECT category FROM examples)")


def _check_id(picture_id: str) -> None:
    if not re.fullmatch("[0-9a-f]{32}", picture_id):
        raise UserError(f"{picture_id!r} is not a picture's id. `hearthgate review list` shows them.")
