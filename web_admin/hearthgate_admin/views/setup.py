"""What anyone at home can open: setting a device up, and asking a parent."""

import plistlib
import time
import uuid
from functools import cache

import segno
from aiohttp import web
from yarl import URL

from hearthgate.control.client import ProxyControl
from hearthgate.errors import UserError
from hearthgate.policy.admission import admit
from hearthgate.policy.decisions import Action
from hearthgate.policy.domains import BOX_DOMAIN, CHECK_DOMAIN, domain_from_input
from hearthgate.policy.household import Mode
from hearthgate.store.household.access_requests import add_access_request
from hearthgate.store.household.credentials import is_claimed
from hearthgate.store.household.devices import enrol_device
from hearthgate.system.lan import is_loopback, own_addresses
from hearthgate.system.sockets import authority
from hearthgate_admin.routes import Access, Page, Redirect, RequestContext, get, post
from hearthgate_models.cards import card

# In the order in which they are looked for: phones also name the systems that they descend from.
PLATFORMS = {
    "ios": ("iPhone or iPad", "iPhone", "iPad"),
    "android": ("Android", "Android"),
    "chromeos": ("Chromebook", "CrOS"),
    "windows": ("Windows", "Windows"),
    "mac": ("Mac", "Macintosh"),
    "linux": ("computer", ""),
}


def _shareable(url: URL) -> URL:
    """The set-up page's address as another device would need it."""
    outward = [each for each in own_addresses() if ":" not in each and not is_loopback(each)]
    host = (
        outward[0]
        if outward and url.host in ("localhost", "127.0.0.1", "::1")
        else url.raw_host or BOX_DOMAIN
    )
    return URL.build(scheme="http", host=host, port=url.explicit_port, path="/setup")


@get("/setup", Access.PUBLIC)
def setup(context: RequestContext) -> Page:
    agent, proxy = context.headers.get("User-Agent", ""), ProxyControl(context.state_dir).status()
    local_only = proxy and proxy.local_only
    address = context.url.with_scheme("http").with_path("/setup") if local_only else _shareable(context.url)
    detected = next(name for name, (_, *signs) in PLATFORMS.items() if any(sign in agent for sign in signs))
    return Page(
        "setup.html",
        {
            "platforms": {name: titles[0] for name, titles in PLATFORMS.items()},
            "platform": context.text("platform") if context.text("platform") in PLATFORMS else detected,
            "address": address,
            "code": segno.make(str(address), micro=False).svg_inline(
                omitsize=True, light="#fff", title="QR code"
            ),
            "secure_url": context.secure_url,
            "check_url": f"https://{CHECK_DOMAIN}/setup",
            "fingerprint": context.ca.fingerprint,
            "claimed": is_claimed(context.db),
            "local_only": local_only,
            "proxy_port": proxy and proxy.port,
        },
    )


@post("/setup/enrol", Access.PUBLIC)
def enrol(context: RequestContext) -> web.Response:
    """That this arrives over HTTPS is the proof that the device trusts the box. It can only get stricter."""
    assert context.device
    if context.url.scheme != "https":
        raise UserError("The device has not shown that it trusts the certificate.")
    mode = context.policy.devices.get(context.device.id, context.device).mode
    mode = Mode.PICTURES if mode is Mode.NAMES_ONLY else mode
    if context.device.id and (mode is not context.device.mode or not context.device.enrolled):
        enrol_device(context.db, context.device.id)
    return web.json_response({"mode": mode}, headers={"Access-Control-Allow-Origin": "*"})


@get("/setup/{name:card|photo}", Access.PUBLIC)
def test_picture(context: RequestContext) -> web.Response:
    body, kind = (
        (card("explicit"), "image/png") if context.path["name"] == "card" else (_photo(), "image/jpeg")
    )
    return web.Response(body=body, content_type=kind, headers={"Access-Control-Allow-Origin": "*"})


@cache
def _photo() -> bytes:
    from hearthgate.demo import SKIES, landscape

    return landscape(SKIES["noon"])


@get("/setup/hearthgate.{form:crt|pem|mobileconfig}", Access.PUBLIC)
def certificate(context: RequestContext) -> web.Response:
    body, kind = {
        "crt": (context.ca.der, "application/x-x509-ca-cert"),
        "pem": (context.ca.pem, "application/x-pem-file"),
        "mobileconfig": (_apple_profile(context.ca.der), "application/x-apple-aspen-config"),
    }[context.path["form"]]
    return web.Response(body=body, content_type=kind)


def _apple_profile(der: bytes) -> bytes:
    def payload(kind: str, content: object) -> dict[str, object]:
        identity = str(uuid.uuid5(uuid.NAMESPACE_OID, kind + der.hex()))
        return {
            "PayloadType": kind,
            "PayloadContent": content,
            "PayloadDisplayName": "Hearthgate",
            "PayloadIdentifier": f"arpa.home.hearthgate.{identity}",
            "PayloadUUID": identity,
            "PayloadVersion": 1,
        }

    return plistlib.dumps(payload("Configuration", [payload("com.apple.security.root", der)]))


@get("/proxy.pac", Access.PUBLIC)
def auto_config(context: RequestContext) -> web.Response:
    proxy = ProxyControl(context.state_dir).status()
    if not proxy:
        raise web.HTTPServiceUnavailable(reason="The proxy is not running")
    # With no DIRECT to fall back on: a filter that is down must not mean an unfiltered device.
    address = authority(context.url.raw_host or BOX_DOMAIN, proxy.port)
    script = f'function FindProxyForURL(url, host) {{ return "PROXY {address}"; }}\n'
    return web.Response(text=script, content_type="application/x-ns-proxy-autoconfig")


@get("/ask", Access.PUBLIC)
def ask_form(context: RequestContext) -> Page:
    assert context.device
    host = domain_from_input(context.text("site"))
    decision = admit(context.policy, context.device, host, time.time())
    reason = decision.reason if decision.action is Action.REFUSE else None
    return Page("ask.html", {"host": host, "reason": reason, "sent": "sent" in context.fields})


@post("/ask", Access.PUBLIC)
def ask_parent(context: RequestContext) -> Redirect:
    assert context.device
    add_access_request(context.db, context.device.id, context.text("site"), context.text("note"))
    return Redirect(go_to=str(URL("/ask").with_query(site=context.text("site"), sent="1")))
