"""The Settings page: the household's settings, the password, backups and API tokens."""

import time
from datetime import datetime

from hearthgate.errors import UserError
from hearthgate.maintenance.backup import MAX_BACKUP_BYTES, make_backup
from hearthgate.maintenance.health import check_health
from hearthgate.operations.history import clear_history
from hearthgate.operations.outcomes import Note
from hearthgate.operations.settings import as_typed, consequences, settings_outcome, upstream_override
from hearthgate.operations.updates import update_view
from hearthgate.store.household import credentials
from hearthgate.store.household.settings import change_settings
from hearthgate.store.household.snapshot import load_policy
from hearthgate_admin.forms import changes, reviewed_change
from hearthgate_admin.routes import Download, Page, Redirect, RequestContext, get, post
from hearthgate_admin.views.sign_in import (
    is_right_password,
    new_password,
    restore_upload,
    signed_in,
    time_zones,
)

_LABELS = {
    "time-zone": "the time zone",
    "upstream-dns": "the DNS servers",
    "retention-days": "how long activity is kept",
    "unreadable-video": "the video that may pass unchecked",
    "when-down": "what happens if the filter stops",
}


def _require_password(context: RequestContext) -> None:
    """Raise `UserError` unless the form has the current password.

    A phone that was left signed in must not be enough to take over the box, or to copy the CA's key.
    """
    if not is_right_password(context, "current"):
        raise UserError("That is not the current password.")


@get("/settings")
def settings(context: RequestContext) -> Page:
    health = check_health(context.db, context.policy)
    return Page(
        "settings.html",
        {
            "typed": as_typed(context.policy.settings),
            "time_zones": time_zones(),
            "tokens": credentials.all_tokens(context.db),
            "notices": health.notices,
            "updates": update_view(context.state_dir),
            "upstream_override": upstream_override(health.dns),
        },
    )


@post("/settings")
def save(context: RequestContext) -> Redirect:
    """Save the settings that the parent has changed. The Network page posts one here too."""
    before = context.policy
    changed = changes(context, as_typed(before.settings), _LABELS)
    doubts: list[str] = []
    with reviewed_change(context, doubts):
        change_settings(context.db, changed)
        after = load_policy(context.db)
        doubts += consequences(before, after, time.time())
    return Redirect(settings_outcome(context.state_dir, after, changed, time.time()))


@post("/settings/clear-history")
def clear(context: RequestContext) -> Redirect:
    clear_history(context.state_dir)
    return Redirect("The history is cleared.")


@post("/settings/password")
def change_password(context: RequestContext) -> Redirect:
    _require_password(context)
    credentials.set_password(context.db, new_password(context))
    return signed_in(context, "The password is changed, and other devices are signed out.")


@post("/settings/backup")
def backup(context: RequestContext) -> Download:
    _require_password(context)
    if context.text("passphrase") != context.text("again"):
        raise UserError("The two passphrases differ.")
    content = make_backup(context.db, context.text("passphrase"))
    today = datetime.now(context.policy.time_zone).date()
    return Download(f"home-{today}.hearthgate", "application/octet-stream", iter([content]))


@post("/settings/restore", max_upload=MAX_BACKUP_BYTES)
def restore(context: RequestContext) -> Redirect:
    _require_password(context)
    return restore_upload(context)


@post("/settings/tokens")
def create_token(context: RequestContext) -> Redirect:
    _require_password(context)
    token = credentials.create_token(context.db, context.text("name"))
    return Redirect([Note("Copy this token now. It is not shown again.", to_copy=token)])


@post("/settings/tokens/revoke")
def revoke_token(context: RequestContext) -> Redirect:
    credentials.revoke_token(context.db, context.text("name"))
    return Redirect(f"The token {context.text('name')} is revoked, so whatever used it is shut out.")
