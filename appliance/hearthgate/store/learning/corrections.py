"""Pictures that a parent has said were fine: at once by their hash, and as examples to train on."""

import re
import time
from contextlib import suppress

from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.policy.domains import MAX_NAME_LENGTH
from hearthgate.store.database import change, state_dir_of
from hearthgate.store.learning.categories import teach
from hearthgate.store.learning.embeddings import embeddings_of

CATEGORY_PREFIX = "Fine on "


def mark_fine(db: Database, picture_id: str, fine: bool = True) -> None:
    if not re.fullmatch("[0-9a-f]{32}", picture_id):
        raise UserError(f"{picture_id!r} is not a picture's id. `hearthgate review list` shows them.")
    with change(db):
        db.execute("DELETE FROM fine_pictures WHERE id = ?", [picture_id])
        if fine:
            db.execute("INSERT INTO fine_pictures VALUES (?, ?)", [picture_id, time.time()])
        else:
            _forget_example(db, picture_id)
    if fine:
        for kept in embeddings_of(state_dir_of(db), picture_id):
            name = f"{CATEGORY_PREFIX}{kept.site}"[:MAX_NAME_LENGTH]
            with suppress(UserError):  # one that may not be taught still passes by its hash
                teach(db, name, [kept], unwanted=False, everywhere=False)


def _forget_example(db: Database, picture_id: str) -> None:
    db.execute(
        "DELETE FROM examples WHERE picture = ? AND category LIKE ?", [picture_id, f"{CATEGORY_PREFIX}%"]
    )
    db.execute("DELETE FROM categories WHERE name NOT IN (SELECT category FROM examples)")
