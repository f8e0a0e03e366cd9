"""The Coral's page: how far it is from being in use, trying again, and uploading a compiled model."""

from aiohttp import web

from hearthgate.control.client import ProxyControl
from hearthgate.control.messages import CoralStage
from hearthgate.errors import UserError
from hearthgate.operations.coral import add_compiled, compiled_file, remove_compiled
from hearthgate.scan.coral.wording import STEPS, coral_notice
from hearthgate_admin.routes import Page, Redirect, RequestContext, get, post
from hearthgate_models.edgetpu.device import MAX_COMPILED_BYTES


@get("/coral")
def coral(context: RequestContext) -> Page:
    proxy = ProxyControl(context.state_dir).status()
    state = proxy.scanner.coral_state if proxy else None
    values = {
        "state": state,
        "notice": coral_notice(state) if state else None,
        "steps": list(STEPS),
        "has_file": compiled_file(context.state_dir) is not None,
        "CoralStage": CoralStage,
    }
    return Page("coral.html", values)


@post("/coral/retry")
def retry(context: RequestContext) -> Redirect:
    ProxyControl(context.state_dir).retry_coral()
    return Redirect(go_to="/coral")


@post("/coral/upload", max_upload=MAX_COMPILED_BYTES)
def upload(context: RequestContext) -> Redirect:
    file = context.fields.get("compiled")
    if not isinstance(file, web.FileField):
        raise UserError("Choose a file.")
    return Redirect(add_compiled(context.state_dir, file.file), "/coral")


@post("/coral/remove")
def remove(context: RequestContext) -> Redirect:
    remove_compiled(context.state_dir)
    return Redirect("The prepared model is removed.", "/coral")
