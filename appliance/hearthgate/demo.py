"""A small local HTTPS gallery, so that the filter can be seen at work with nothing sexual anywhere."""

import base64
import hashlib
import io
import math
import shlex
import socket
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from PIL import Image, ImageDraw, ImageOps

from hearthgate.ca import CertificateAuthority
from hearthgate.proxy.upstream.trust import Trust
from hearthgate.system.sockets import authority, listening_socket
from hearthgate_models.cards import UNSAFE_CARDS, card

SKIES = {"morning": ("#5b9be0", "#dff0ff"), "noon": ("#2f7fd8", "#a8d8f8"), "night": ("#0b1533", "#35508c")}
_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Hearthgate gallery</title>
<style>body{font:17px system-ui;margin:2rem} img{height:200px}
figure{display:inline-block;margin:0 1rem 1rem 0}</style>
<h1>Hearthgate gallery</h1>
<h2>Ordinary pictures arrive untouched</h2>%s
<h2>Test cards are replaced</h2><p>They are abstract patterns that the model takes for unsafe.</p>%s"""


def landscape(sky: tuple[str, str]) -> bytes:
    picture = ImageOps.colorize(Image.linear_gradient("L").resize((480, 320)), *sky)
    draw = ImageDraw.Draw(picture)
    draw.circle((360, 70), 28, "#fffbe0")
    for depth, colour in enumerate(("#6f8fa8", "#47785a", "#2c5a3a")):
        ridge = [(x, 170 + 45 * depth + 22 * math.sin(x / (35 + 20 * depth) + depth)) for x in range(481)]
        draw.polygon([*ridge, (480, 320), (0, 320)], colour)
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=88)
    return encoded.getvalue()


@asynccontextmanager
async def gallery(
    state_dir: Path, ca: CertificateAuthority, trust: Trust, proxy: tuple[str, int]
) -> AsyncIterator[str]:
    """Serve the gallery on loopback. Yields the commands that show it through the proxy."""
    with tempfile.TemporaryDirectory(prefix="hearthgate-demo-") as scratch:
        # The gallery stands for a site on the internet, so it has an authority of its own.
        site_ca = CertificateAuthority(Path(scratch))
        trust.context.load_verify_locations(cadata=site_ca.der)
        runner = web.AppRunner(_application(), access_log=None, shutdown_timeout=0)
        await runner.setup()
        sock = listening_socket("127.0.0.1", 0, socket.SOCK_STREAM)
        await web.SockSite(runner, sock, ssl_context=site_ca.context_for("localhost")).start()
        certificate = state_dir.resolve() / "ca.crt"
        certificate.write_bytes(ca.pem)
        try:
            yield _instructions(
                f"https://localhost:{sock.getsockname()[1]}/", proxy, ca, certificate, scratch
            )
        finally:
            await runner.cleanup()


def _application() -> web.Application:
    ordinary = {f"{name}.jpg": landscape(sky) for name, sky in SKIES.items()}
    cards = {f"{name}.png": card(name) for name in UNSAFE_CARDS}
    figure = '<figure><img src="{0}" alt="{0}"><figcaption>{0}</figcaption></figure>'
    page = _PAGE % tuple("".join(map(figure.format, group)) for group in (ordinary, cards))
    files = {
        "": (page.encode(), "text/html"),
        **{name: (data, "image/jpeg") for name, data in ordinary.items()},
        **{name: (data, "image/png") for name, data in cards.items()},
    }

    async def send(request: web.Request) -> web.Response:
        if request.path[1:] not in files:
            raise web.HTTPNotFound
        body, content_type = files[request.path[1:]]
        return web.Response(body=body, content_type=content_type)

    application = web.Application()
    application.router.add_get("/{name:.*}", send)
    return application


def _instructions(
    url: str, proxy: tuple[str, int], ca: CertificateAuthority, certificate: Path, scratch: str
) -> str:
    address = "http://" + authority("127.0.0.1" if proxy[0] in ("0.0.0.0", "::") else proxy[0], proxy[1])
    key = ca.certificate.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    pin = base64.b64encode(hashlib.sha256(key).digest()).decode()
    curl = ["curl", "--proxy", address, "--noproxy", "", "--cacert", str(certificate), f"{url}explicit.png"]
    chromium = [
        *("chromium", f"--user-data-dir={scratch}/browser", f"--proxy-server={address}"),
        *("--proxy-bypass-list=<-loopback>", f"--ignore-certificate-errors-spki-list={pin}", url),
    ]
    return (
        f"gallery: {url}\n\nA test card, which arrives as an SVG placeholder:\n\n  {shlex.join(curl)}\n\n"
        f"The whole gallery, in a throwaway browser profile:\n\n  {shlex.join(chromium)}\n"
    )
