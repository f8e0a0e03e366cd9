"""What to do when an origin's certificate is not believed, or the origin wants one from the device."""

import asyncio
import re
import ssl
import warnings
from collections.abc import Awaitable, Callable
from contextlib import suppress
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives.serialization import pkcs7
from yarl import URL

from hearthgate.http.bodies import collect
from hearthgate.http.messages import Destination, RequestFailure, Response
from hearthgate.http.stream import Stream
from hearthgate.policy.interception_failures import InterceptionFailure
from hearthgate.proxy.upstream.dialer import Dialer, certificate_demand
from hearthgate.proxy.upstream.trust import (
    Trust,
    covers,
    is_current,
    issuer_url,
    names_of,
    probe_context,
    served_chain,
)
from hearthgate.system.lan import is_on_link

MAX_DOWNLOADS = 4
MAX_SERVED_CERTIFICATES = 16
SEARCH_SECONDS = 10.0
MAX_COMPLAINT_BYTES = 2**13

# These are OpenSSL's X509_V_ERR_ codes. The first four say that the chain leads to no known root.
_UNKNOWN_ISSUER = (2, 19, 20, 21)
_SELF_SIGNED = 18
_WEAK_KEY = 66  # OpenSSL reports this before it has looked for a root.
_OUT_OF_DATE = (9, 10)
# nginx, IIS and others complete the handshake, and then say so in a page of their own.
_CERTIFICATE_REQUIRED = re.compile(rb"(?:SSL|TLS|client) certificate", re.IGNORECASE)

Download = Callable[[str, URL], Awaitable[bytes]]
"""Fetches a small file for a client, or raises `RequestFailure` or `ValueError`."""


class Verifier:
    """Opens verified TLS connections, and looks as hard as a browser does for a path to a root.

    OpenSSL follows one path and downloads nothing. So when it fails, the intermediates of a good path are
    added to `Trust`, where OpenSSL looks first, and it is asked again. Only OpenSSL ever accepts a chain.
    """

    def __init__(self, dialer: Dialer, trust: Trust, download: Download) -> None:
        self._dialer = dialer
        self._trust = trust
        self._download = download

    async def connect(self, client: str, destination: Destination) -> Stream:
        """Raises `RequestFailure`."""
        context = self._trust.context
        served: list[x509.Certificate] = []
        try:
            return await self._dialer.connect(client, destination, context)
        except ssl.SSLCertVerificationError as error:
            code, cause = error.verify_code, error.verify_message
        if code in _UNKNOWN_ISSUER or code in _OUT_OF_DATE:
            try:
                async with asyncio.timeout(SEARCH_SECONDS):
                    served = await self._probe(client, destination)
                    has_path = await self._find_path(client, served)
            except (RequestFailure, ValueError, TimeoutError):
                has_path = False
            try:
                if has_path:
                    return await self._dialer.connect(client, destination, context)
            except ssl.SSLCertVerificationError as error:
                code, cause = error.verify_code, error.verify_message
        host = destination.name
        if await self._is_private(client, destination, code, served):
            raise RequestFailure(
                502,
                "Hearthgate cannot check who this is",
                f"{host} has a private certificate, as printers, routers and some schools do ({cause}). "
                "If you know it, a parent can let it through under “What broke?”.",
                InterceptionFailure.PRIVATE_CERTIFICATE,
            )
        detail = f"The certificate of {host} cannot be trusted: {cause}"
        raise RequestFailure(502, "The site's certificate is not valid", detail)

    async def _probe(self, client: str, destination: Destination) -> list[x509.Certificate]:
        probe = await self._dialer.connect(client, destination, probe_context())
        try:
            assert probe.tls
            return served_chain(probe.tls.ssl)[:MAX_SERVED_CERTIFICATES]
        finally:
            probe.abort()

    async def _find_path(self, client: str, served: list[x509.Certificate]) -> bool:
        """Look among what the origin sent, and then download the issuers that those name (AIA)."""
        leaf, *candidates = served
        if not is_current(leaf):
            return False
        urls = _issuer_urls(served)
        downloads = 0
        while not self._trust.adopt_path(leaf, candidates):
            if not urls or downloads == MAX_DOWNLOADS:
                return False
            downloads += 1
            with suppress(RequestFailure, ValueError):
                file = await self._download(client, URL(urls.pop(0)))
                issuers = _certificates_in(file)[:MAX_SERVED_CERTIFICATES]
                candidates += issuers
                urls = _issuer_urls(issuers) + urls
        return True

    async def _is_private(
        self, client: str, destination: Destination, code: int, served: list[x509.Certificate]
    ) -> bool:
        """Tell whether the device may well accept a certificate that the box cannot.

        People click past the warning for a device in their home, whatever its certificate's name and dates.
        Elsewhere, the certificate must be sound but for its root, which a school may have installed.
        """
        is_sound = served and is_current(served[0]) and covers(names_of(served[0]), destination.name)
        if code in _UNKNOWN_ISSUER and is_sound:
            return True
        if code not in (*_UNKNOWN_ISSUER, _SELF_SIGNED, _WEAK_KEY):
            return False
        addresses = await self._dialer.permitted_addresses(client, destination.address)
        return all(not ip_address(address).is_global or is_on_link(address) for address in addresses)


async def check_not_turned_away(stream: Stream, host: str, response: Response) -> None:
    """Raise `RequestFailure` if the response is the origin's complaint that it got no client certificate."""
    demand = certificate_demand(stream, host) if response.status in (400, 403, 496) else None
    if not demand:
        return
    if not isinstance(response.body, bytes):
        if not 0 < int(response.headers.get("Content-Length", 0)) <= MAX_COMPLAINT_BYTES:
            return
        response.body = await collect(response.body, MAX_COMPLAINT_BYTES) or b""
    if _CERTIFICATE_REQUIRED.search(response.body):
        raise demand


def _issuer_urls(certificates: list[x509.Certificate]) -> list[str]:
    return [url for url in map(issuer_url, certificates) if url]


def _certificates_in(file: bytes) -> list[x509.Certificate]:
    """Read a certificate or a PKCS #7 bundle (RFC 5280, 4.2.2.1), or PEM. Raises `ValueError`."""
    with warnings.catch_warnings(action="ignore"):
        if b"-----BEGIN CERTIFICATE" in file:
            return x509.load_pem_x509_certificates(file)
        try:
            return [x509.load_der_x509_certificate(file)]
        except (ValueError, x509.InvalidVersion):
            return pkcs7.load_der_pkcs7_certificates(file)
