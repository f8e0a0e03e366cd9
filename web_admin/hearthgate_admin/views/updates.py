"""The Updates panel of the Settings page. It can only ask: root chooses what is installed."""

from hearthgate.operations.updates import ask_for
from hearthgate.updates.status import Flag
from hearthgate_admin.routes import Redirect, RequestContext, post


@post("/settings/updates/check")
def check(context: RequestContext) -> Redirect:
    ask_for(context.state_dir, Flag.CHECK)
    return Redirect()


@post("/settings/updates/apply")
def apply(context: RequestContext) -> Redirect:
    ask_for(context.state_dir, Flag.APPLY)
    return Redirect()
