"""The "What broke?" page: the apps and sites that interception has broken, and their mends."""

from hearthgate.errors import UserError
from hearthgate.operations.broken import MAX_APPS, broken_apps, mend_app
from hearthgate.operations.device_status import describe_devices
from hearthgate.policy.interception_failures import Mend
from hearthgate.store.household.profiles import update_profile
from hearthgate_admin.routes import Page, Redirect, RequestContext, get, post


@get("/broken")
def broken(context: RequestContext) -> Page:
    states = {row["id"]: row["state"] for row in describe_devices(context.db, context.policy)}
    apps = broken_apps(context.state_dir, context.policy)
    return Page("broken.html", {"apps": apps[:MAX_APPS], "has_more": len(apps) > MAX_APPS, "states": states})


@post("/broken/{id}")
def mend(context: RequestContext) -> Redirect:
    """Mend one app on the device in the path. Only the hosts that the page showed are touched."""
    wanted = (context.device_in_path().id, context.text("app"), context.text("mend"))
    shown = context.text("hosts").split()
    for app in broken_apps(context.state_dir, context.policy):
        app.hosts = [host for host in app.hosts if host in shown]
        if (app.device.id, app.name, app.mend) == wanted and (app.hosts or app.exempts_service):
            mend_app(context.db, context.policy, app)
            if app.mend is Mend.PASS_VIDEO:
                return Redirect(f"Video from {app.name} that cannot be checked now plays, for everyone.")
            exempt = app.name if app.exempts_service else ", ".join(app.hosts)
            return Redirect(f"{exempt} is exempt for {app.device.owner_or_name}. Open it again.")
    raise UserError("That is no longer listed as broken. Reload the page.")


@post("/profiles/{id}/pass-apps")
def pass_apps(context: RequestContext) -> Redirect:
    name = context.profile_in_path().name
    update_profile(context.db, name, {"pass_apps": True})
    return Redirect(f"{name}'s apps that reject the certificate are let through, filtered by name.")
