"""What every request passes on its way to a view, and what becomes of the view's result."""

import asyncio
import hmac
import socket
import sqlite3
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from aiohttp import web
from aiohttp.http import HttpProcessingError
from cachetools import TTLCache
from multidict import MultiDict, MultiMapping
from yarl import URL

from hearthgate.ca import CertificateAuthority
from hearthgate.errors import TooOften, UserError
from hearthgate.policy.domains import BOX_DOMAIN, CHECK_DOMAIN, canonical_ip, host_of, split_authority
from hearthgate.store.database import open_settings
from hearthgate.store.household import credentials
from hearthgate.store.live import LiveHousehold
from hearthgate.system.lan import is_loopback
from hearthgate_admin import views  # noqa: F401 (declares the routes)
from hearthgate_admin.rendering import render
from hearthgate_admin.routes import ROUTES, Access, Download, Page, Redirect, RequestContext, Result, Route
from hearthgate_admin.throttle import Throttle
from hearthgate_models.errors import ModelError

COOKIE = "hearthgate_session"
MAX_FORM_BYTES = 2**16
HTTPS_PORT = 443

_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' {others}; "
    "connect-src 'self' {others}; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

T = TypeVar("T")


def is_our_host(host: str) -> bool:
    """Any other name that leads here is someone else's, rebound to the box."""
    names = (
        BOX_DOMAIN,
        CHECK_DOMAIN,
        "localhost",
        "hearthgate.local",
        f"{socket.gethostname().lower()}.local",
    )
    return host in names or canonical_ip(host) is not None


def csrf_token(session: str) -> str:
    return hmac.new(session.encode(errors="replace"), b"form", "sha256").hexdigest()


class AdminApp:
    def __init__(
        self,
        state_dir: Path,
        household: LiveHousehold,
        ca: CertificateAuthority,
        ports: tuple[int, ...],
        callers: Mapping[Any, str],
    ) -> None:
        self._household, self._ca, self._ports, self._callers = household, ca, ports, callers
        self._db, self._thread, self._throttle = (
            open_settings(state_dir),
            ThreadPoolExecutor(1, "admin"),
            Throttle(),
        )
        self._messages: TTLCache[str, str] = TTLCache(64, 60)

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
        try:
            host = _host(request)
            if not is_our_host(host):
                raise web.HTTPMisdirectedRequest(reason=f"Use {BOX_DOMAIN}, or the address of the box")
            # The set-up page calls its own host over HTTPS, so the scheme may differ.
            origin = request.headers.get("Origin")
            if request.method == "POST" and origin and host_of(origin) != host:
                raise web.HTTPForbidden(reason="That request came from another site")
            return await handler(request)
        except (UserError, ModelError) as error:
            return _problem(request, 429 if isinstance(error, TooOften) else 400, str(error))
        except UnicodeError:
            return _problem(request, 400, "The request holds something that is not text.")
        except (sqlite3.Error, OSError) as error:
            return _problem(request, 507, f"The box could not use its storage: {error}. Nothing was changed.")
        except web.HTTPError as error:
            return _problem(request, error.status, f"{error.reason}.")

    async def _serve(self, route: Route, request: web.Request) -> web.StreamResponse:
        await asyncio.sleep(0)  # the connection's caller is noted just after its first bytes are read
        caller, session = self._callers[request.protocol], request.cookies.get(COOKIE, "")
        await self._off_loop(partial(self._authorise, route.access, request, caller, session))
        context = RequestContext(
            *(self._db, self._ca, self._throttle, request.url, self._secure_url(request), caller),
            device=await self._household.identify(caller) if route.access is Access.PUBLIC else None,
            headers=request.headers,
            path=request.match_info,
            fields=await _fields(request, route),
            session=session,
        )
        needs_token = route.method == "POST" and route.access is Access.PARENT
        if needs_token and not hmac.compare_digest(
            context.text("csrf").encode(), csrf_token(session).encode()
        ):
            raise web.HTTPForbidden(reason="The page is out of date. Reload it and try again")
        result = await self._off_loop(partial(self._run, route, context))
        if route.method == "POST":
            await self._household.refresh()
        if isinstance(result, Redirect):
            return self._finish(request, result, session)
        if isinstance(result, Download):
            return await self._download(request, result)
        return result

    def _authorise(self, access: Access, request: web.Request, caller: str, session: str) -> None:
        if access is Access.PUBLIC:
            return
        if not (request.secure or is_loopback(caller)):
            if access is Access.TOKEN:
                raise web.HTTPForbidden(reason="Use HTTPS")
            raise web.HTTPSeeOther("/setup")  # which installs the certificate first
        if access is Access.TOKEN:
            if not credentials.is_token(
                self._db, request.headers.get("Authorization", "").removeprefix("Bearer ")
            ):
                raise web.HTTPUnauthorized(reason="A valid bearer token is needed")
        elif access is Access.PARENT and not credentials.is_session(self._db, session):
            raise web.HTTPSeeOther("/login" if credentials.is_claimed(self._db) else "/start")

    def _run(self, route: Route, context: RequestContext) -> Redirect | Download | web.Response:
        result: Result = route.view(context)
        if not isinstance(result, Page):
            return result
        shared: dict[str, Any] = {"url": context.url}
        if route.access is Access.PARENT:
            message = self._messages.pop(context.session, "")
            shared |= {"csrf": csrf_token(context.session), "message": message, "policy": context.policy}
        return web.Response(text=render(result.template, **shared, **result.values), content_type="text/html")

    def _finish(self, request: web.Request, done: Redirect, session: str) -> web.Response:
        back = request.headers.get("Referer", "").partition("//")[2].partition("/")[2]
        target = done.go_to or "/" + back.lstrip("/\\\t")
        response = web.Response(status=303, headers={"Location": target})
        if _wants_json(request):
            response = web.json_response({"go_to": done.go_to})
        if done.message:
            self._thread.submit(self._messages.__setitem__, done.session or session, done.message)
        if done.session is not None:
            lifetime = credentials.SESSION_SECONDS if done.session else 0
            response.set_cookie(
                COOKIE,
                done.session,
                max_age=lifetime,
                secure=request.secure,
                httponly=True,
                samesite="Strict",
            )
        return response

    async def _download(self, request: web.Request, download: Download) -> web.StreamResponse:
        headers = {
            "Content-Type": download.content_type,
            "Content-Disposition": f'attachment; filename="{download.name}"',
        }
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        try:
            while piece := await self._off_loop(lambda: next(download.pieces, b"")):
                await response.write(piece)
        except (sqlite3.Error, OSError):
            # It is too late for an error page, and a clean end would pass half a file off as whole.
            request.protocol.force_close()
        return response

    async def _add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        others = ""
        if request.path == "/setup" and response.status == 200:
            secure = self._secure_url(request)
            # A policy cannot name an IPv6 address.
            others = (
                f"{'https:' if ':' in (secure.raw_host or '') else secure.origin()} https://{CHECK_DOMAIN}"
            )
        response.headers.update(
            {
                "Content-Security-Policy": _POLICY.format(others=others),
                "X-Content-Type-Options": "nosniff",
                "Referrer-Policy": "strict-origin" if others else "same-origin",
                "Cache-Control": "no-cache" if request.path.startswith("/static/") else "no-store",
                "Server": "Hearthgate",
            }
        )

    def _secure_url(self, request: web.Request) -> URL:
        # With no port named, the request came to port 80 or by way of the proxy, and 443 leads here too.
        port = None if HTTPS_PORT in self._ports else request.url.explicit_port
        return URL.build(scheme="https", host=_host(request), port=port, path="/")

    async def _off_loop(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)


def _host(request: web.Request) -> str:
    try:
        return split_authority(request.headers.get("Host", ""))[0]
    except ValueError:
        return ""


async def _fields(request: web.Request, route: Route) -> MultiMapping[Any]:
    if route.method == "GET":
        return request.query
    limit = MAX_FORM_BYTES + route.max_upload
    if (request.content_length or 0) > limit:  # aiohttp would read it all first
        allowed = f"{route.max_upload >> 20} MB" if route.max_upload else f"{limit >> 10} KB"
        raise web.HTTPRequestEntityTooLarge(limit, reason=f"That is over the limit of {allowed}")
    try:
        if route.access is Access.TOKEN:
            return MultiDict(await request.json() if request.can_read_body else {})
        return await request.clone(client_max_size=limit).post()
    except (ValueError, TypeError, LookupError, RuntimeError, HttpProcessingError, web.RequestPayloadError):
        raise UserError("The request's body is not a valid form or JSON object.") from None


def _wants_json(request: web.Request) -> bool:
    return (
        request.path.startswith(("/api/", "/metrics")) or request.headers.get("Accept") == "application/json"
    )


def _problem(request: web.Request, status: int, message: str) -> web.Response:
    if _wants_json(request):
        return web.json_response({"error": message}, status=status)
    return web.Response(status=status, text=render("problem.html", problem=message), content_type="text/html")
