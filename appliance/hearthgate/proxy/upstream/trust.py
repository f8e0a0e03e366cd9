"""Which origins' certificates are believed."""

import ssl
import warnings
from functools import cache, cached_property
from pathlib import Path

import certifi
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import AuthorityInformationAccessOID

from hearthgate.errors import UserError


class Trust:
    """Mozilla's roots, the owner's own, and intermediates that are proven to descend from them.

    `context` is the TLS client context that verifies origins against all of these.
    """

    def __init__(self, extra_roots: Path | None = None) -> None:
        self._files = [Path(certifi.where())]
        if extra_roots:
            self._files.append(extra_roots)
        self._intermediates: list[x509.Certificate] = []
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.context.set_alpn_protocols(["http/1.1"])
        for file in self._files:
            try:
                self.context.load_verify_locations(file)
            except OSError as error:
                raise UserError(f"{file} holds no PEM certificate: {error}") from error

    def adopt(self, chain: list[x509.Certificate]) -> bool:
        """Add fetched intermediates, each issued by the next, if the last was issued by a known one.

        Return whether the chain was accepted. It is checked before anything is added, because OpenSSL would
        take any self-signed certificate in its store for a root.
        """
        if not any(_issued_by(chain[-1], issuer) for issuer in (*self._roots, *self._intermediates)):
            return False
        if not all(map(_issued_by, chain, chain[1:])):
            return False
        for certificate in chain:
            if certificate not in self._intermediates and _is_ca(certificate):
                self._intermediates.append(certificate)
                self.context.load_verify_locations(cadata=certificate.public_bytes(Encoding.DER))
        return True

    @cached_property
    def _roots(self) -> list[x509.Certificate]:
        with warnings.catch_warnings(action="ignore"):  # Some old roots have a serial number of zero.
            return [
                root for file in self._files for root in x509.load_pem_x509_certificates(file.read_bytes())
            ]


@cache
def probe_context(protocol: str) -> ssl.SSLContext:
    """Return a context for probes. It verifies nothing, so no request may ever be sent over it."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols([protocol])
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def issuer_url(certificate: x509.Certificate) -> str | None:
    """Return the HTTP URL of the issuer's certificate, if this one gives it (AIA, RFC 5280, 4.2.2.1)."""
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.AuthorityInformationAccess):
            for access in extension.value:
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
        isinstance(extension.value, x509.BasicConstraints) and extension.value.ca
        for extension in certificate.extensions
    )
