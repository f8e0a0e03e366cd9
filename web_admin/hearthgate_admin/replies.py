"""The replies to a request that was not carried out: a problem, a wait or a question.

Each is JSON for the API and for `site.js`, and otherwise a page.
"""

import errno
import logging
import sqlite3
from http import HTTPStatus
from typing import Any

from aiohttp import web
from multidict import MultiMapping

from hearthgate.policy.words import without_commands
from hearthgate_admin.forms import Question
from hearthgate_admin.rendering import render
from hearthgate_admin.throttle import ASK_AGAIN_SECONDS, NotYourTurn

log = logging.getLogger(__name__)


def wants_json(request: web.Request) -> bool:
    """Whether the request is for the API, or is a form that `site.js` has sent."""
    return _is_for_program(request) or request.headers.get("Accept") == "application/json"


def _is_for_program(request: web.Request) -> bool:
    return request.path.startswith(("/api/", "/metrics"))


def problem(request: web.Request, status: int, message: str) -> web.Response:
    if not _is_for_program(request):
        message = without_commands(message) or message.replace("`", "")
    if wants_json(request):
        return web.json_response({"error": message}, status=status)
    return web.Response(status=status, text=render("problem.html", problem=message), content_type="text/html")


def settings_lost(request: web.Request, error: Exception) -> web.Response:
    status = HTTPStatus.SERVICE_UNAVAILABLE
    if _is_for_program(request):
        return problem(request, status, str(error))
    if wants_json(request):
        return problem(request, status, "The box has lost its settings. Reload this page to see what to do.")
    return web.Response(status=status, text=render("settings_lost.html"), content_type="text/html")


def storage_problem(request: web.Request, error: Exception) -> web.Response:
    """Say what a parent can do about a failure to read or write. The system log gets the error itself."""
    log.warning("The admin site could not use the box's storage: %s", error)
    if _is_for_program(request):
        message = f"The box could not use its storage: {error}."
    elif _is_disk_full(error) or _is_disk_full(error.__cause__):
        message = "The box's SD card is full. Clearing the history in Settings makes room."
    else:
        message = "The box could not use its SD card. Try again, and see what Home says if this goes on."
    return problem(request, HTTPStatus.INSUFFICIENT_STORAGE, f"{message} Nothing was changed.")


def _is_disk_full(error: BaseException | None) -> bool:
    if isinstance(error, OSError):
        return error.errno == errno.ENOSPC
    return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL


def wait_in_line(request: web.Request, error: NotYourTurn) -> web.Response:
    """Tell a caller how to keep its place. `site.js` sends the form again by itself."""
    if wants_json(request):
        advice = "Keep this page open, and it will go on trying for you."
    else:
        advice = "To keep your place, reload this page every few seconds and let it send the form again."
    if request.path == "/login":
        advice += " A browser or device that has signed in before does not have to wait."
    response = problem(request, HTTPStatus.TOO_MANY_REQUESTS, f"{error} {advice}")
    response.headers["Retry-After"] = str(ASK_AGAIN_SECONDS)
    return response


def ask_first(request: web.Request, question: Question, fields: MultiMapping[Any]) -> web.Response:
    """Put a question. Each of its choices sends the same fields again, with its own and without `ask`."""
    if wants_json(request):
        choices = [choice._asdict() for choice in question.choices]
        return web.json_response({"question": question.lines, "choices": choices}, status=HTTPStatus.CONFLICT)
    kept = [(name, value) for name, value in fields.items() if name != "ask"]
    page = render(
        "question.html",
        question=question,
        action=request.path,
        fields=kept,
        back=page_of_form(request, fields),
    )
    return web.Response(status=HTTPStatus.CONFLICT, text=page, content_type="text/html")


def page_of_form(request: web.Request, fields: MultiMapping[Any]) -> str:
    """Return the path and query of the page that a form was on. The result can only lead to this site."""
    after_scheme = request.headers.get("Referer", "").partition("//")[2]
    # A question's own page passes on where the form came from.
    path = str(fields.get("came-from", after_scheme.partition("/")[2]))
    # A browser takes `//host` for another site, reads a backslash as a slash, and ignores a tab.
    return "/" + "".join(filter(str.isprintable, path)).lstrip("/\\")
