"""Pictures that a parent has said were fine. Each passes at once by its hash, and becomes an example."""

import re
import time
from contextlib import suppress

from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.policy.domains import MAX_NAME_LENGTH
from hearthgate.store.database import settings_change, state_dir_of
from hearthgate.store.learning.categories import teach
from hearthgate.store.learning.embeddings import embeddings_of

CATEGORY_PREFIX = "Fine on "


def add_fine_picture(db: Database, picture_id: str) -> None:
    """Let a picture through, and add it to its site's allow category if its embedding was stored."""
    _check_id(picture_id)
    with settings_change(db):
        db.execute("REPLACE INTO fine_pictures VALUES (?, ?)", [picture_id, time.time()])
    for example in embeddings_of(state_dir_of(db), picture_id):
        name = f"{CATEGORY_PREFIX}{example.site}"[:MAX_NAME_LENGTH]
        # A picture that may not be taught, such as a surely explicit one, still passes by its hash.
        with suppress(UserError):
            teach(db, name, [example], unwanted=False, everywhere=False)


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
