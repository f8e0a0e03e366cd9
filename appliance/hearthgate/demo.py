"""A small local HTTPS gallery, so that the filter can be seen at work with nothing sexual anywhere."""

import base64
import hashlib
import shlex
import socket
import tempfile
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from hearthgate.ca import CertificateAuthority
from hearthgate.content.landscape import SKIES, landscape
from hearthgate.proxy.upstream.trust import Trust
from hearthgate.system.sockets import authority, listening_socket
from hearthgate_models.cards import UNSAFE_CARDS, card

_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Hearthgate gallery</title>
<style>body{font:17px system-ui;margin:2rem} img{height:200px}
figure{display:inline-block;margin:0 1rem 1rem 0}</style>
<h1>Hearthgate gallery</h1>
<h2>Ordinary pictures arrive untouched</h2>%s
<h2>Test cards</h2><p>They are abstract patterns that the default model takes for unsafe,
so they are replaced. Another model may let them pass.</p>%s"""


@asynccontextmanager
async def gallery(
    state_dir: Path, ca: CertificateAuthority, trust: Trust, proxy: tuple[str, int]
) -> AsyncIterator[str]:
    """Serve the gallery on loopback, and yield instructions for seeing it through the proxy."""
    with tempfile.TemporaryDirectory(prefix="hearthgate-demo-") as scratch:
        # The gallery stands for a site on the internet, so it has a CA of its own, which the proxy trusts.
        site_ca = CertificateAuthority(Path(scratch))
        trust.context.load_verify_locations(cadata=site_ca.der)
        runner = web.AppRunner(_application(), access_log=None, shutdown_timeout=0)
        await runner.setup()
        sock = listening_socket("127.0.0.1", 0, socket.SOCK_STREAM)
        await web.SockSite(runner, sock, ssl_context=site_ca.context_for("localhost")).start()
        certificate = state_dir.resolve() / "ca.crt"
        certificate.write_bytes(ca.pem)
        url = f"https://localhost:{sock.getsockname()[1]}/"
        try:
            yield _instructions(url, proxy, ca, certificate, scratch)
        finally:
            await runner.cleanup()


def _application() -> web.Application:
    ordinary = {f"{name}.jpg": landscape(sky) for name, sky in SKIES.items()}
    cards = {f"{name}.png": card(name) for name in UNSAFE_CARDS}
    page = _PAGE % (_figures(ordinary), _figures(cards))
    files = {
        "": (page.encode(), "text/html"),
        **{name: (data, "image/jpeg") for name, data in ordinary.items()},
        **{name: (data, "image/png") for name, data in cards.items()},
    }

    async def send(request: web.Request) -> web.Response:
        name = request.path.removeprefix("/")
        if name not in files:
            raise web.HTTPNotFound
        body, content_type = files[name]
        return web.Response(body=body, content_type=content_type)

    application = web.Application()
    application.router.add_get("/{name:.*}", send)
    return application


def _figures(file_names: Iterable[str]) -> str:
    return "".join(
        f'<figure><img src="{name}" alt="{name}"><figcaption>{name}</figcaption></figure>'
        for name in file_names
    )


def _instructions(
    url: str, proxy: tuple[str, int], ca: CertificateAuthority, certificate: Path, scratch: str
) -> str:
    """Return a curl command and a Chromium command. Neither needs the CA certificate to be installed."""
    host, port = proxy
    if host in ("0.0.0.0", "::"):
        host = "127.0.0.1"
    address = f"http://{authority(host, port)}"
    # Chromium can be told to trust one public key, by its hash, for one run.
    key = ca.certificate.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    pin = base64.b64encode(hashlib.sha256(key).digest()).decode()
    curl = ["curl", "--proxy", address, "--noproxy", "", "--cacert", str(certificate), f"{url}explicit.png"]
    chromium = [
        "chromium",
        f"--user-data-dir={scratch}/browser",
        f"--proxy-server={address}",
        "--proxy-bypass-list=<-loopback>",
        f"--ignore-certificate-errors-spki-list={pin}",
        url,
    ]
    return (
        f"gallery: {url}\n\nA test card, which the default model replaces with an SVG placeholder:\n\n"
        f"  {shlex.join(curl)}\n\n"
        f"The whole gallery, in a throwaway browser profile:\n\n  {shlex.join(chromium)}\n"
    )
