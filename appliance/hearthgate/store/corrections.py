"""Pictures that a parent has said were fine, known by the hash of their bytes."""

import re
import time

from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.store.database import change


def mark_fine(db: Database, picture_id: str, fine: bool = True) -> None:
    if not re.fullmatch("[0-9a-f]{32}", picture_id):
        raise UserError(f"{picture_id!r} is not a picture's id. `hearthgate review list` shows them.")
    with change(db):
        db.execute("DELETE FROM fine_pictures WHERE id = ?", [picture_id])
        if fine:
            db.execute("INSERT INTO fine_pictures VALUES (?, ?)", [picture_id, time.time()])
