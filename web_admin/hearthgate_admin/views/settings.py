from datetime import date
from functools import partial

from aiohttp import web

from hearthgate.errors import UserError
from hearthgate.maintenance.backup import MAX_BACKUP_BYTES, make_backup, restore_backup
from hearthgate.store.activity.queries import clear_history
from hearthgate.store.household import credentials
from hearthgate.store.household.settings import SETTINGS, change_settings
from hearthgate_admin.routes import Done, Download, Page, Visit, get, post
from hearthgate_admin.views.sign_in import new_password, time_zones


def _insist_on_password(visit: Visit) -> None:
    """A phone left signed in must not be enough to take the box, or its key."""
    if not visit.throttle.attempt(
        visit.caller, partial(credentials.is_password, visit.db, visit.text("current"))
    ):
        raise UserError("That is not the current password.")


@get("/settings")
def settings(visit: Visit) -> Page:
    return Page("settings.html", {"time_zones": time_zones(), "tokens": credentials.all_tokens(visit.db)})


@post("/settings")
def save(visit: Visit) -> Done:
    change_settings(visit.db, {name: visit.text(name) for name in SETTINGS if name in visit.fields})
    return Done("Saved.")


@post("/settings/clear-history")
def clear(visit: Visit) -> Done:
    clear_history(visit.state_dir)
    return Done("The history is cleared.")


@post("/settings/password")
def change_password(visit: Visit) -> Done:
    _insist_on_password(visit)
    credentials.set_password(visit.db, new_password(visit))
    return Done(
        "The password is changed, and other devices are signed out.",
        session=credentials.start_session(visit.db),
    )


@post("/settings/backup")
def backup(visit: Visit) -> Download:
    _insist_on_password(visit)
    content = make_backup(visit.db, visit.text("passphrase"))
    return Download(f"home-{date.today()}.hearthgate", "application/octet-stream", iter([content]))


@post("/settings/restore", max_upload=MAX_BACKUP_BYTES)
def restore(visit: Visit) -> Done:
    _insist_on_password(visit)
    upload = visit.fields.get("backup")
    if not isinstance(upload, web.FileField):
        raise UserError("Choose a backup file.")
    restore_backup(visit.db, upload.file.read(), visit.text("passphrase"))
    return Done(go_to="/login", session="")


@post("/settings/tokens")
def create_token(visit: Visit) -> Done:
    _insist_on_password(visit)
    token = credentials.create_token(visit.db, visit.text("name"))
    return Done(f"Copy this token now; it is not shown again: {token}")


@post("/settings/tokens/revoke")
def revoke_token(visit: Visit) -> Done:
    credentials.revoke_token(visit.db, visit.text("name"))
    return Done("The token is revoked.")
