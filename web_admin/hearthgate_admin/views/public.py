"""What anyone at home can open: setting a device up, and asking a parent."""

import plistlib
import time
import uuid
from functools import cache

import segno
from aiohttp import web
from yarl import URL

from hearthgate.control.transport import ask
from hearthgate.errors import UserError
from hearthgate.policy.decisions import Action, admit
from hearthgate.policy.domains import BOX_NAME, CHECK_NAME, domain_from_input
from hearthgate.policy.household import Mode
from hearthgate.store.household.access_requests import add_wish
from hearthgate.store.household.credentials import is_claimed
from hearthgate.store.household.devices import enrol_device
from hearthgate.system.lan import is_loopback, own_addresses
from hearthgate.system.sockets import authority
from hearthgate_admin.routes import Access, Done, Page, Visit, get, post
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
        outward[0] if outward and url.host in ("localhost", "127.0.0.1", "::1") else url.raw_host or BOX_NAME
    )
    return URL.build(scheme="http", host=host, port=url.explicit_port, path="/setup")


@get("/setup", Access.PUBLIC)
def setup(visit: Visit) -> Page:
    agent, proxy = visit.headers.get("User-Agent", ""), ask(visit.state_dir, "proxy", "status")
    local_only = proxy and proxy["local_only"]
    address = visit.url.with_scheme("http").with_path("/setup") if local_only else _shareable(visit.url)
    detected = next(name for name, (_, *signs) in PLATFORMS.items() if any(sign in agent for sign in signs))
    return Page(
        "setup.html",
        {
            "platforms": {name: titles[0] for name, titles in PLATFORMS.items()},
            "platform": visit.text("platform") if visit.text("platform") in PLATFORMS else detected,
            "address": address,
            "code": segno.make(str(address), micro=False).svg_inline(
                omitsize=True, light="#fff", title="QR code"
            ),
            "secure_url": visit.secure_url,
            "check_url": f"https://{CHECK_NAME}/setup",
            "fingerprint": visit.ca.fingerprint,
            "claimed": is_claimed(visit.db),
            "local_only": local_only,
            "proxy_port": proxy and proxy["port"],
        },
    )


@post("/setup/enrol", Access.PUBLIC)
def enrol(visit: Visit) -> web.Response:
    """That this arrives over HTTPS is the proof that the device trusts the box. It can only get stricter."""
    assert visit.device
    if visit.url.scheme != "https":
        raise UserError("The device has not shown that it trusts the certificate.")
    mode = visit.policy.devices.get(visit.device.id, visit.device).mode
    mode = Mode.PICTURES if mode is Mode.NAMES_ONLY else mode
    if visit.device.id and (mode is not visit.device.mode or not visit.device.enrolled):
        enrol_device(visit.db, visit.device.id)
    return web.json_response({"mode": mode}, headers={"Access-Control-Allow-Origin": "*"})


@get("/setup/{name:card|photo}", Access.PUBLIC)
def test_picture(visit: Visit) -> web.Response:
    body, kind = (card("explicit"), "image/png") if visit.path["name"] == "card" else (_photo(), "image/jpeg")
    return web.Response(body=body, content_type=kind, headers={"Access-Control-Allow-Origin": "*"})


@cache
def _photo() -> bytes:
    from hearthgate.demo import SKIES, landscape

    return landscape(SKIES["noon"])


@get("/setup/hearthgate.{form:crt|pem|mobileconfig}", Access.PUBLIC)
def certificate(visit: Visit) -> web.Response:
    body, kind = {
        "crt": (visit.ca.der, "application/x-x509-ca-cert"),
        "pem": (visit.ca.pem, "application/x-pem-file"),
        "mobileconfig": (_apple_profile(visit.ca.der), "application/x-apple-aspen-config"),
    }[visit.path["form"]]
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
def auto_config(visit: Visit) -> web.Response:
    proxy = ask(visit.state_dir, "proxy", "status")
    if not proxy:
        raise web.HTTPServiceUnavailable(reason="The proxy is not running")
    # With no DIRECT to fall back on: a filter that is down must not mean an unfiltered device.
    address = authority(visit.url.raw_host or BOX_NAME, proxy["port"])
    script = f'function FindProxyForURL(url, host) {{ return "PROXY {address}"; }}\n'
    return web.Response(text=script, content_type="application/x-ns-proxy-autoconfig")


@get("/ask", Access.PUBLIC)
def ask_form(visit: Visit) -> Page:
    assert visit.device
    host = domain_from_input(visit.text("site"))
    decision = admit(visit.policy, visit.device, host, time.time())
    reason = decision.reason if decision.action is Action.REFUSE else None
    return Page("ask.html", {"host": host, "reason": reason, "sent": "sent" in visit.fields})


@post("/ask", Access.PUBLIC)
def ask_parent(visit: Visit) -> Done:
    assert visit.device
    add_wish(visit.db, visit.device.id, visit.text("site"), visit.text("note"))
    return Done(go_to=str(URL("/ask").with_query(site=visit.text("site"), sent="1")))
