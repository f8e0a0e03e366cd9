"""What every request passes on its way to a view, and what becomes of the view's result."""

import asyncio
import hashlib
import hmac
import socket
import sqlite3
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

from aiohttp import web
from aiohttp.http import HttpProcessingError
from cachetools import TTLCache
from multidict import MultiDict, MultiMapping
from yarl import URL

from hearthgate.ca import CertificateAuthority
from hearthgate.errors import TooOften, UserError
from hearthgate.operations.outcomes import Note, Outcome
from hearthgate.policy.domains import (
    BOX_DOMAIN,
    CHECK_DOMAIN,
    MDNS_DOMAIN,
    canonical_ip,
    host_of,
    split_authority,
)
from hearthgate.store.database import SettingsLost, SettingsUnavailable, open_settings
from hearthgate.store.household import credentials
from hearthgate.store.household.snapshot import reusing_policy
from hearthgate.store.live import LiveHousehold
from hearthgate.system.lan import is_loopback
from hearthgate_admin import views  # noqa: F401 (importing the views declares their routes)
from hearthgate_admin.forms import Question
from hearthgate_admin.rendering import render
from hearthgate_admin.replies import (
    ask_first,
    page_of_form,
    problem,
    settings_lost,
    storage_problem,
    wait_in_line,
    wants_json,
)
from hearthgate_admin.routes import (
    ROUTES,
    Access,
    Deferred,
    Download,
    Page,
    Redirect,
    RequestContext,
    Result,
    Route,
)
from hearthgate_admin.throttle import NotYourTurn, Throttle
from hearthgate_models.errors import ModelError

COOKIE = "hearthgate_session"
BROWSER_COOKIE = "hearthgate_browser"
# Browsers keep no cookie for longer.
BROWSER_COOKIE_SECONDS = 400 * 86400
MAX_FORM_BYTES = 64 * 2**10
HTTPS_PORT = 443
# A redirect's message waits for the session's next page, and a form is known again, within these limits.
MAX_MESSAGES = 64
MESSAGE_SECONDS = 60

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' {others}; "
    "connect-src 'self' {others}; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

# How the session's cookie is checked, for each access that needs one.
_PROOFS = {Access.PARENT: credentials.is_session, Access.CLAIMANT: credentials.is_claimant}

T = TypeVar("T")


def is_our_host(host: str) -> bool:
    """Whether a host is an IP address or one of the box's own domains.

    Any other domain that leads here is someone else's, and may be a DNS rebinding attack.
    """
    domains = (
        BOX_DOMAIN,
        CHECK_DOMAIN,
        "localhost",
        MDNS_DOMAIN,
        f"{socket.gethostname().lower()}.local",
    )
    return host in domains or canonical_ip(host) is not None


def csrf_token(session: str) -> str:
    """Return the token that a session's forms must carry. It is derived, so it need not be stored."""
    return hmac.new(session.encode(errors="replace"), b"form", "sha256").hexdigest()


class AdminApp:
    """Serves every declared route. A view runs only once its route's `Access` has been checked.

    `ports` are those that the site listens on. `callers` is the server's live map from each connection's
    protocol object to its caller.
    """

    def __init__(
        self,
        state_dir: Path,
        household: LiveHousehold,
        ca: CertificateAuthority,
        ports: tuple[int, ...],
        callers: Mapping[Any, str],
    ) -> None:
        self._household = household
        self._ca = ca
        self._ports = ports
        self._callers = callers
        self._db = open_settings(state_dir)
        self._thread = ThreadPoolExecutor(1, "admin")
        self._throttle = Throttle(lambda: max(household.policy.devices, default=0))
        # Messages are keyed by session. The caches are not thread-safe, so only the views' thread uses them.
        self._messages: TTLCache[str, Outcome] = TTLCache(MAX_MESSAGES, MESSAGE_SECONDS)
        self._done: TTLCache[bytes, Redirect] = TTLCache(MAX_MESSAGES, MESSAGE_SECONDS)

    def application(self) -> web.Application:
        application = web.Application(client_max_size=MAX_FORM_BYTES, middlewares=[self._guard])
        application.on_response_prepare.append(self._add_headers)
        application.router.add_static("/static", Path(__file__).with_name("static"))
        application.add_routes(
            [web.route(route.method, route.path, partial(self._serve, route)) for route in ROUTES]
        )
        return application

    @web.middleware
    async def _guard(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        """Refuse requests for or from other sites, and turn each expected error into a page or JSON."""
        try:
            host = _host(request)
            if not is_our_host(host):
                raise web.HTTPMisdirectedRequest(reason=f"Use {BOX_DOMAIN}, or the address of the box")
            # The set-up page calls its own host over HTTPS, so the scheme may differ.
            origin = request.headers.get("Origin")
            if request.method == "POST" and origin and host_of(origin) != host:
                raise web.HTTPForbidden(reason="That request came from another site")
            return await handler(request)
        except NotYourTurn as error:
            return wait_in_line(request, error)
        except TooOften as error:
            return problem(request, HTTPStatus.TOO_MANY_REQUESTS, str(error))
        except SettingsLost as error:
            return settings_lost(request, error)
        except (sqlite3.Error, OSError, SettingsUnavailable) as error:
            return storage_problem(request, error)
        except (UserError, ModelError) as error:
            return problem(request, HTTPStatus.BAD_REQUEST, str(error))
        except UnicodeError:
            return problem(request, HTTPStatus.BAD_REQUEST, "The request holds something that is not text.")
        except web.HTTPError as error:
            return problem(request, error.status, f"{error.reason}.")

    async def _serve(self, route: Route, request: web.Request) -> web.StreamResponse:
        # The server notes a connection's caller just after its first bytes are read, so let it run first.
        await asyncio.sleep(0)
        caller = self._callers[request.protocol]
        session = request.cookies.get(COOKIE, "")
        # Access is checked before the body is read, so that a stranger cannot upload a large file.
        await self._in_view_thread(partial(self._authorise, route.access, request, caller, session))
        device = self._household.recognise(caller)
        if route.access is Access.PUBLIC:
            device = await self._household.identify(caller)
        context = RequestContext(
            db=self._db,
            ca=self._ca,
            throttle=self._throttle,
            url=request.url,
            secure_url=self._secure_url(request),
            caller=caller,
            device=device,
            headers=request.headers,
            path=request.match_info,
            fields=await _fields(request, route),
            session=session,
            browser=request.cookies.get(BROWSER_COOKIE, ""),
        )
        if route.method == "POST" and route.access in _PROOFS:
            _check_csrf_token(context)
        try:
            result = await self._in_view_thread(partial(self._run_view, route, context))
        except Question as question:
            return ask_first(request, question, context.fields)
        if isinstance(result, Deferred):
            result = await result.work()
        if route.method == "POST":
            # Services in this process then have the change before the browser is told of it.
            await self._household.refresh()
        if isinstance(result, Redirect):
            return self._redirect(request, result, context)
        if isinstance(result, Download):
            return await self._download(request, result)
        return result

    def _authorise(self, access: Access, request: web.Request, caller: str, session: str) -> None:
        """Raise a refusal, or a redirect to the step that is missing, unless the caller has this access."""
        self._db.follow()
        if access is Access.PUBLIC:
            return
        if not (request.secure or is_loopback(caller)):
            if access is Access.TOKEN:
                raise web.HTTPForbidden(reason="Use HTTPS")
            # A browser cannot use HTTPS until the set-up page has installed the certificate.
            raise web.HTTPSeeOther("/setup")
        if access is Access.TOKEN:
            token = request.headers.get("Authorization", "").removeprefix("Bearer ")
            if not credentials.is_token(self._db, token):
                raise web.HTTPUnauthorized(reason="A valid bearer token is needed")
        elif access in _PROOFS and not _PROOFS[access](self._db, session):
            raise web.HTTPSeeOther("/login" if credentials.is_claimed(self._db) else "/start")

    def _run_view(
        self, route: Route, context: RequestContext
    ) -> Redirect | Download | Deferred | web.Response:
        """Run a view, and render its result if that is a `Page`."""
        with reusing_policy(self._db):
            result = self._run_once(route, context)
        if not isinstance(result, Page):
            return result
        shared: dict[str, Any] = {"url": context.url}
        if route.access in _PROOFS:
            shared["csrf"] = csrf_token(context.session)
        if route.access is Access.PARENT:
            # Nobody sees a page that a script fetches to follow it, and an outcome is shown only once.
            is_seen = "X-Following" not in context.headers
            shared["outcome"] = self._messages.pop(context.session, ()) if is_seen else ()
            shared["policy"] = context.policy
        return web.Response(text=render(result.template, **shared, **result.values), content_type="text/html")

    def _run_once(self, route: Route, context: RequestContext) -> Result:
        """Run a view, unless this very form has just been carried out. Then repeat what became of it."""
        if route.method != "POST" or "once" not in context.fields:
            return route.view(context)
        sent = [(name, context.text(name)) for name in context.fields]
        key = hashlib.sha256(ascii((context.url.path, sent)).encode()).digest()
        result = self._done.get(key) or route.view(context)
        if isinstance(result, Redirect):
            self._done[key] = result
        return result

    def _redirect(self, request: web.Request, redirect: Redirect, context: RequestContext) -> web.Response:
        if wants_json(request):
            response = web.json_response({"go_to": redirect.go_to})
        else:
            location = redirect.go_to or page_of_form(request, context.fields)
            response = web.Response(status=HTTPStatus.SEE_OTHER, headers={"Location": location})
        if redirect.message:
            outcome = [Note(redirect.message)] if isinstance(redirect.message, str) else redirect.message
            self._thread.submit(self._messages.__setitem__, redirect.session or context.session, outcome)
        set_cookie = partial(response.set_cookie, secure=request.secure, httponly=True, samesite="Strict")
        if redirect.session is not None:
            set_cookie(
                COOKIE, redirect.session, max_age=credentials.SESSION_SECONDS if redirect.session else 0
            )
        if redirect.browser:
            set_cookie(BROWSER_COOKIE, redirect.browser, max_age=BROWSER_COOKIE_SECONDS)
        return response

    async def _download(self, request: web.Request, download: Download) -> web.StreamResponse:
        """Stream a file. Its pieces are made on the views' thread, where other requests can run between."""
        headers = {
            "Content-Type": download.content_type,
            "Content-Disposition": f'attachment; filename="{download.name}"',
        }
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        try:
            while piece := await self._in_view_thread(lambda: next(download.pieces, b"")):
                await response.write(piece)
        except (sqlite3.Error, OSError):
            # It is too late for an error page, and a clean end would pass half a file off as whole.
            request.protocol.force_close()
        return response

    async def _add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        """Add the security headers. Only the set-up page may load anything from another origin."""
        others = ""
        if request.path == "/setup" and response.status == HTTPStatus.OK:
            secure_url = self._secure_url(request)
            # A Content-Security-Policy cannot name an IPv6 address, so the scheme alone stands for one.
            is_ipv6 = ":" in (secure_url.raw_host or "")
            secure_source = "https:" if is_ipv6 else secure_url.origin()
            others = f"{secure_source} https://{CHECK_DOMAIN}"
        response.headers.update(
            {
                "Content-Security-Policy": _CONTENT_SECURITY_POLICY.format(others=others),
                "X-Content-Type-Options": "nosniff",
                "Referrer-Policy": "strict-origin" if others else "same-origin",
                "Cache-Control": "no-cache" if request.path.startswith("/static/") else "no-store",
                "Server": "Hearthgate",
            }
        )

    def _secure_url(self, request: web.Request) -> URL:
        """Return the root of this site over HTTPS, at the host that the request named."""
        # A request that names no port came to port 80 or through the proxy, and then 443 leads here too.
        port = None if HTTPS_PORT in self._ports else request.url.explicit_port
        return URL.build(scheme="https", host=_host(request), port=port, path="/")

    async def _in_view_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)


def _host(request: web.Request) -> str:
    """Return the Host header without its port, or an empty string if the header is malformed."""
    try:
        return split_authority(request.headers.get("Host", ""))[0]
    except ValueError:
        return ""


async def _fields(request: web.Request, route: Route) -> MultiMapping[Any]:
    """Return the query of a GET, or the form or JSON object of a POST."""
    if route.method == "GET":
        return request.query
    limit = MAX_FORM_BYTES + route.max_upload
    # The declared length is checked here, since aiohttp would read the body before refusing it.
    if (request.content_length or 0) > limit:
        allowed = f"{route.max_upload // 2**20} MB" if route.max_upload else f"{limit // 2**10} KB"
        raise web.HTTPRequestEntityTooLarge(limit, reason=f"That is over the limit of {allowed}")
    try:
        if route.access is Access.TOKEN:
            return MultiDict(await request.json() if request.can_read_body else {})
        return await request.clone(client_max_size=limit).post()
    except (ValueError, TypeError, LookupError, RuntimeError, HttpProcessingError, web.RequestPayloadError):
        raise UserError("The request's body is not a valid form or JSON object.") from None


def _check_csrf_token(context: RequestContext) -> None:
    if not hmac.compare_digest(context.text("csrf").encode(), csrf_token(context.session).encode()):
        raise web.HTTPForbidden(reason="The page is out of date. Reload it and try again")
