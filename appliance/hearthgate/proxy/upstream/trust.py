"""Which origins' certificates are believed."""

import ssl
import warnings
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import certifi
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import AuthorityInformationAccessOID

from hearthgate.errors import UserError
from hearthgate.policy.domains import canonical_ip
from hearthgate.system.openssl import preferred_ciphers

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

# These follow `preferred_ciphers` in Chromium's list for TLS 1.2. Like Chromium, the first security level
# takes RSA keys from 1,024 bits, which no public CA signs, and refuses SHA-1 signatures.
_OLD_CIPHERS = (
    "ECDHE-RSA-AES128-SHA:ECDHE-RSA-AES256-SHA:"
    "AES128-GCM-SHA256:AES256-GCM-SHA384:AES128-SHA:AES256-SHA:@SECLEVEL=1"
)
# This allows origins without RFC 5746's extension. Python names it from 3.12 on.
_OP_LEGACY_SERVER_CONNECT = 0x4
# cryptography parses a certificate's fields when they are first read, and reports bad ones with all of these.
_MALFORMED = (ValueError, x509.InvalidVersion, x509.DuplicateExtension, x509.UnsupportedGeneralNameType)


class Trust:
    """Mozilla's roots, the owner's own, and intermediates that are proven to descend from them.

    `context` is the TLS client context that verifies origins against all of these. It leaves the host to
    `covers`, which `Dialer` applies to every connection that it verifies.
    """

    def __init__(self, extra_roots: Path | None = None) -> None:
        self._files = [Path(certifi.where())]
        if extra_roots:
            self._files.append(extra_roots)
        self._intermediates: list[x509.Certificate] = []
        self.context = _client_context()
        for file in self._files:
            try:
                self.context.load_verify_locations(file)
            except OSError as error:
                raise UserError(f"{file} holds no PEM certificate: {error}") from error

    def adopt_path(self, leaf: x509.Certificate, candidates: list[x509.Certificate]) -> bool:
        """Add the candidates that lead from a leaf to a known certificate, and return whether any path does.

        A path is checked before any of it is added, because OpenSSL would take any self-signed certificate in
        its store for a root.
        """
        known = [*self._roots, *self._intermediates]
        unused = [
            certificate for certificate in candidates if _is_ca(certificate) and is_current(certificate)
        ]
        paths = [[leaf]]
        for path in paths:  # The list grows as it is read, so the shortest path is found first.
            if any(_issued_by(path[-1], issuer) and is_current(issuer) for issuer in known):
                for certificate in path[1:]:
                    self._add(certificate)
                return True
            issuers = [issuer for issuer in unused if _issued_by(path[-1], issuer)]
            unused = [certificate for certificate in unused if certificate not in issuers]
            paths += [[*path, issuer] for issuer in issuers]
        return False

    def _add(self, intermediate: x509.Certificate) -> None:
        self._intermediates.append(intermediate)
        self.context.load_verify_locations(cadata=intermediate.public_bytes(Encoding.DER))

    @cached_property
    def _roots(self) -> list[x509.Certificate]:
        with warnings.catch_warnings(action="ignore"):  # Some old roots have a serial number of zero.
            return [
                root for file in self._files for root in x509.load_pem_x509_certificates(file.read_bytes())
            ]


def _client_context() -> ssl.SSLContext:
    """Return a context that shakes hands with the origins that Chromium does."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers(f"{preferred_ciphers()}:{_OLD_CIPHERS}")
    context.options |= _OP_LEGACY_SERVER_CONNECT
    context.check_hostname = False
    return context


@cache
def probe_context() -> ssl.SSLContext:
    """Return a context for probes. It verifies nothing, so no request may ever be sent over it."""
    context = _client_context()
    context.verify_mode = ssl.CERT_NONE
    return context


def covers(names: Iterable[tuple[str, str]], host: str) -> bool:
    """Tell whether a certificate's alternative names, as `getpeercert` gives them, cover a host.

    These are Chromium's rules. OpenSSL's own let no wildcard stand for a label with an underscore, and take
    a common name, a partial wildcard and `*.co.uk`.
    """
    if address := canonical_ip(host):
        return any(kind == "IP Address" and canonical_ip(name) == address for kind, name in names)
    hosts = {name.lower().removesuffix(".") for kind, name in names if kind == "DNS"}
    if host in hosts:
        return True
    _, _, superdomain = host.partition(".")
    return f"*.{superdomain}" in hosts and _registries().privatesuffix(superdomain) is not None


@cache
def _registries() -> "PublicSuffixList":
    """The public suffixes without those of hosting services, which do own wildcards for theirs."""
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList(only_icann=True)


def served_chain(connection: ssl.SSLObject) -> list[x509.Certificate]:
    """Return what an origin sent, its own certificate first, less any other that cannot be parsed.

    Raises `ValueError` if its own cannot.
    """
    chain = []
    # The method is public from Python 3.13 on.
    for served in connection._sslobj.get_unverified_chain():  # type: ignore[attr-defined]
        try:
            with warnings.catch_warnings(action="ignore"):
                chain.append(x509.load_pem_x509_certificate(served.public_bytes().encode()))
        except _MALFORMED as error:
            if not chain:
                raise ValueError("the certificate is malformed") from error
    return chain


def chain_expiry(connection: ssl.SSLObject) -> float:
    """Return when the first certificate expires, of those that a full handshake has verified."""
    chain = connection._sslobj.get_verified_chain()  # type: ignore[attr-defined]
    return min(ssl.cert_time_to_seconds(certificate.get_info()["notAfter"]) for certificate in chain)


def names_of(certificate: x509.Certificate) -> list[tuple[str, str]]:
    """Return a certificate's alternative names, in the form that `covers` takes."""
    kinds: dict[type, str] = {x509.DNSName: "DNS", x509.IPAddress: "IP Address"}
    return [
        (kinds.get(type(name), ""), str(name.value))
        for extension in _extensions(certificate)
        if isinstance(extension, x509.SubjectAlternativeName)
        for name in extension
    ]


def is_current(certificate: x509.Certificate) -> bool:
    return certificate.not_valid_before_utc <= datetime.now(UTC) <= certificate.not_valid_after_utc


def issuer_url(certificate: x509.Certificate) -> str | None:
    """Return the HTTP URL of the issuer's certificate, if this one gives it (AIA, RFC 5280, 4.2.2.1)."""
    for extension in _extensions(certificate):
        if isinstance(extension, x509.AuthorityInformationAccess):
            for access in extension:
                url = str(access.access_location.value)
                is_issuer = access.access_method == AuthorityInformationAccessOID.CA_ISSUERS
                if is_issuer and url.startswith("http://"):
                    return url
    return None


def _issued_by(certificate: x509.Certificate, issuer: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def _is_ca(certificate: x509.Certificate) -> bool:
    return any(
        isinstance(extension, x509.BasicConstraints) and extension.ca
        for extension in _extensions(certificate)
    )


def _extensions(certificate: x509.Certificate) -> list[x509.ExtensionType]:
    with suppress(*_MALFORMED):
        return [extension.value for extension in certificate.extensions]
    return []
