"""The set-up page, which installs the CA certificate on a device and proves that the filter works there.

Anyone at home can open it, so nothing here can make a device's filtering looser. `static/setup.js` runs
the proof: it enrols the device over HTTPS, and then fetches a test card through the proxy.
"""

import plistlib
import re
import time
import uuid
from datetime import datetime
from functools import cache
from typing import NamedTuple

from aiohttp import web
from yarl import URL

from hearthgate.control.client import ProxyControl
from hearthgate.control.messages import Check, fresh_result
from hearthgate.errors import UserError
from hearthgate.policy.admission import cut_off
from hearthgate.policy.domains import BOX_DOMAIN, CHECK_DOMAIN
from hearthgate.policy.new_devices import current_device
from hearthgate.policy.people import Mode
from hearthgate.store.household.credentials import is_claimed
from hearthgate.store.household.devices import enrol_device
from hearthgate.system.lan import is_loopback, own_addresses
from hearthgate.system.sockets import authority
from hearthgate_admin.routes import Access, Page, RequestContext, get, post
from hearthgate_models.cards import SET_UP_CARD, card

REPEAT_SECONDS = 10


class Platform(NamedTuple):
    """A kind of device that has its own steps for installing the certificate."""

    title: str
    user_agent_words: tuple[str, ...]


# The first match wins, since a phone's User-Agent also names the system that it descends from.
PLATFORMS = {
    "ios": Platform("iPhone or iPad", ("iPhone", "iPad")),
    "android": Platform("Android", ("Android",)),
    "chromeos": Platform("Chromebook", ("CrOS",)),
    "windows": Platform("Windows", ("Windows",)),
    "mac": Platform("Mac", ("Macintosh",)),
    "linux": Platform("computer", ()),
}
DEFAULT_PLATFORM = "linux"

# The page is usually loaded over HTTP, so its calls over HTTPS are cross-origin.
_ANY_ORIGIN = {"Access-Control-Allow-Origin": "*"}


@get("/setup", Access.PUBLIC)
def setup(context: RequestContext) -> Page:
    proxy = ProxyControl(context.state_dir).status()
    local_only = proxy is not None and proxy.local_only
    address = context.url.with_scheme("http").with_path("/setup") if local_only else _shareable(context.url)
    clock = fresh_result(proxy, Check.CLOCK)
    now = datetime.now().astimezone(context.policy.time_zone)
    return Page(
        "setup.html",
        {
            "platforms": PLATFORMS,
            "platform": _platform(context),
            "is_sign_in_sheet": _is_sign_in_sheet(context),
            "box_domain": BOX_DOMAIN,
            "address": address,
            "secure_url": context.secure_url,
            "check_url": f"https://{CHECK_DOMAIN}/setup",
            "fingerprint": context.ca.fingerprint,
            "claimed": is_claimed(context.db),
            "doubtful_time": f"{now:%H:%M on %d %B %Y (%Z)}" if clock and clock.fault else None,
            "local_only": local_only,
            "proxy_port": proxy.port if proxy else None,
        },
    )


def _platform(context: RequestContext) -> str:
    """Return the platform that the query asks for, or else the one that the User-Agent suggests."""
    if context.text("platform") in PLATFORMS:
        return context.text("platform")
    user_agent = context.headers.get("User-Agent", "")
    for name, platform in PLATFORMS.items():
        if any(word in user_agent for word in platform.user_agent_words):
            return name
    return DEFAULT_PLATFORM


def _is_sign_in_sheet(context: RequestContext) -> bool:
    """Whether this is Apple's sheet for captive portals. Unlike a browser, it does not name Safari."""
    user_agent = context.headers.get("User-Agent", "")
    is_apples = "AppleWebKit" in user_agent and re.search("iPhone|iPad|Macintosh", user_agent)
    return bool(is_apples) and "Safari/" not in user_agent


def _shareable(url: URL) -> URL:
    """Return the set-up page's address for another device, with an IPv4 address in place of loopback."""
    host = url.raw_host or BOX_DOMAIN
    if url.host in ("localhost", "127.0.0.1", "::1"):
        ipv4 = (address for address in own_addresses() if ":" not in address and not is_loopback(address))
        host = next(ipv4, host)
    return URL.build(scheme="http", host=host, port=url.explicit_port, path="/setup")


@post("/setup/enrol", Access.PUBLIC)
def enrol(context: RequestContext) -> web.Response:
    """Note that the caller trusts the CA, and move it from names-only to pictures mode.

    The proof is that the request arrives over HTTPS. An unfiltered device stays unfiltered.
    """
    device = context.device
    assert device
    if context.url.scheme != "https":
        raise UserError("The device has not shown that it trusts the certificate.")
    # The stored mode is used, since the running service's copy of the device may be a moment behind.
    mode = context.policy.devices.get(device.id, device).mode
    if mode is Mode.NAMES_ONLY:
        mode = Mode.PICTURES
    # Anyone can call this, and each change of the settings makes the services load them again.
    is_repeat = mode is device.mode and abs(time.time() - device.enrolled_at) < REPEAT_SECONDS
    # A device that the store could not record has the id 0.
    if device.id and not is_repeat:
        enrol_device(context.db, device.id)
    offline = cut_off(context.policy, current_device(context.policy, device), time.time())
    reply = {
        "mode": mode,
        "offline": offline.reason if offline else None,
        "filter_runs": ProxyControl(context.state_dir).status() is not None,
    }
    return web.json_response(reply, headers=_ANY_ORIGIN)


@get("/setup/{name:card|photo}", Access.PUBLIC)
def test_picture(context: RequestContext) -> web.Response:
    """Send a test card, which the proxy should replace, or an ordinary picture, which it should pass."""
    if context.path["name"] == "card":
        return web.Response(body=card(SET_UP_CARD), content_type="image/png", headers=_ANY_ORIGIN)
    return web.Response(body=_photo(), content_type="image/jpeg", headers=_ANY_ORIGIN)


@cache
def _photo() -> bytes:
    # This import loads Pillow, which the site needs for nothing else.
    from hearthgate.content.landscape import SKIES, landscape

    return landscape(SKIES["noon"])


@get("/setup/hearthgate.{extension:crt|pem|mobileconfig}", Access.PUBLIC)
def certificate(context: RequestContext) -> web.Response:
    match context.path["extension"]:
        case "crt":
            return web.Response(body=context.ca.der, content_type="application/x-x509-ca-cert")
        case "pem":
            return web.Response(body=context.ca.pem, content_type="application/x-pem-file")
        case _:
            body = _apple_profile(context.ca.der)
            return web.Response(body=body, content_type="application/x-apple-aspen-config")


def _apple_profile(der: bytes) -> bytes:
    """Wrap the certificate in an Apple configuration profile, whose ids depend only on the certificate."""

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
    """Send a proxy auto-configuration (PAC) script."""
    proxy = ProxyControl(context.state_dir).status()
    if not proxy:
        raise web.HTTPServiceUnavailable(reason="The proxy is not running")
    # The script has no DIRECT fallback, so that a device is never unfiltered while the proxy is down.
    address = authority(context.url.raw_host or BOX_DOMAIN, proxy.port)
    script = f'function FindProxyForURL(url, host) {{ return "PROXY {address}"; }}\n'
    return web.Response(text=script, content_type="application/x-ns-proxy-autoconfig")
