"""The box's certificate authority (CA), and the leaf certificates that it issues for TLS interception."""

import os
import secrets
import ssl
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cachetools import LRUCache
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from hearthgate.errors import UserError
from hearthgate.policy.domains import CHECK_DOMAIN, canonical_ip
from hearthgate.system.openssl import preferred_ciphers
from hearthgate_models.files import atomic_write

CA_FILE = "ca.pem"
# This empty file says that the box has had a CA. Devices trust that one, so another is never made unasked.
_HAS_HAD_CA = "ca.made"
# A clock that reads earlier than this has not been set.
EARLIEST = datetime(2026, 1, 1, tzinfo=UTC)
CA_LIFETIME = timedelta(days=3650)
LEAF_LIFETIME = timedelta(days=45)
BACKDATE = timedelta(days=2)  # Some devices' clocks run behind.
RENEW_AFTER = timedelta(days=30)
# A device that resumes sees no certificate, so it would not notice that it has stopped trusting the CA.
RESUME_FOR = timedelta(hours=1)
CACHED_LEAVES = 512
MAX_COMMON_NAME = 63
# A temporary file in memory neither wears the SD card nor fails when the SD card is full.
_MEMORY_FOLDER = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
_HTTP1 = ("http/1.1",)
# Old televisions have only these cipher suites, which use CBC.
_OLD_CIPHERS = "ECDHE+AES+SHA256:ECDHE+AES+SHA384:ECDHE+AES+SHA1"

_ContextKey = tuple[str, tuple[str, ...]]
"""A host, and the protocols to accept by ALPN."""


def _utc_now() -> datetime:
    return datetime.now(UTC)


class CertificateAuthority:
    """The CA that filtered devices trust. Its key and certificate are in `ca.pem`, made on first use.

    All leaves share one key, which is made anew for each instance and is never the CA's own.
    """

    def __init__(self, state_dir: Path, clock: Callable[[], datetime] = _utc_now) -> None:
        self.path = state_dir / CA_FILE
        self._clock = clock
        self._leaf_key = ec.generate_private_key(ec.SECP256R1())
        self._leaf_key_pem = _key_pem(self._leaf_key)
        self._leaves: LRUCache[str, tuple[datetime, bytes]] = LRUCache(CACHED_LEAVES)
        self._contexts: LRUCache[_ContextKey, tuple[datetime, ssl.SSLContext]] = LRUCache(CACHED_LEAVES)
        self._loaded: bytes | None = None
        self.refresh()
        with suppress(OSError):
            self.path.with_name(_HAS_HAD_CA).touch(mode=0o600, exist_ok=False)

    def refresh(self) -> None:
        """Load the CA again if it was rotated or restored. Raises `UserError` if the file is unusable."""
        with _as_user_error(self.path):
            if (self._loaded or has_had_ca(self.path.parent)) and not self.path.exists():
                raise ValueError("it is missing. `hearthgate restore` or `hearthgate ca rotate` replaces it")
            if not self.path.exists():
                # If several processes get here at once, all of them use the CA that is written first.
                atomic_write(self.path, _new_ca(self._clock()), overwrite=False)
            pem = self.path.read_bytes()
            if pem != self._loaded:
                self.certificate, self._key = _parse(pem)
                self._loaded = pem
                self._leaves.clear()
                self._contexts.clear()

    def write_back(self) -> None:
        """Replace an unusable file with the CA in memory, which devices still trust. A copy is kept."""
        assert self._loaded
        with suppress(FileNotFoundError):
            if damaged := self.path.read_bytes():
                atomic_write(self.path.with_suffix(".damaged"), damaged)
        atomic_write(self.path, self._loaded)

    @property
    def fingerprint(self) -> str:
        return self.certificate.fingerprint(hashes.SHA256()).hex(" ").upper()

    @property
    def pem(self) -> bytes:
        """The CA's certificate, without its key."""
        return self.certificate.public_bytes(Encoding.PEM)

    @property
    def der(self) -> bytes:
        return self.certificate.public_bytes(Encoding.DER)

    @property
    def revocation_path(self) -> str:
        """The revocation list's URL path. Each CA has its own, since Windows caches a list by its URL."""
        return f"/hearthgate-{self.certificate.serial_number:x}.crl"

    def revocation_list(self) -> bytes:
        """Return an empty, signed CRL. Windows' Schannel refuses a certificate whose CRL it cannot fetch."""
        start = self._clock() - BACKDATE
        return (
            x509.CertificateRevocationListBuilder()
            .issuer_name(self.certificate.subject)
            .last_update(start)
            .next_update(start + LEAF_LIFETIME)
            .add_extension(self._key_identifier(), critical=False)
            .add_extension(x509.CRLNumber(int(start.timestamp())), critical=False)
            .sign(self._key, hashes.SHA256())
            .public_bytes(Encoding.DER)
        )

    def context_for(self, host: str, protocols: tuple[str, ...] = _HTTP1) -> ssl.SSLContext:
        """Return a TLS server context for a domain or an IP address, which accepts `protocols` by ALPN.

        A session can be resumed only with the context that made it. So none reaches another host, or outlives
        the CA or `RESUME_FOR`.
        """
        now = self._clock()
        if cached := self._contexts.get((host, protocols)):
            made, context = cached
            if made <= now < made + RESUME_FOR:
                return context
        context = self.new_context(host, protocols)
        self._contexts[host, protocols] = now, context
        return context

    def new_context(self, host: str, protocols: tuple[str, ...] = _HTTP1) -> ssl.SSLContext:
        """Like `context_for`, but it resumes no earlier session, so a client must accept the certificate."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(protocols)
        context.set_ciphers(f"{preferred_ciphers()}:{_OLD_CIPHERS}")
        # `ssl` reads keys only from files. This one has no name, so a kill cannot leave it behind.
        with tempfile.TemporaryFile(dir=_MEMORY_FOLDER) as chain:
            chain.write(self._leaf_key_pem + self._leaf_pem(host) + self.pem)
            chain.seek(0)
            context.load_cert_chain(f"/dev/fd/{chain.fileno()}")
        return context

    def _leaf_pem(self, host: str) -> bytes:
        """A cached leaf is replaced after `RENEW_AFTER`, or if the clock is set back to before its issue."""
        now = self._clock()
        if cached := self._leaves.get(host):
            issued, pem = cached
            if issued <= now < issued + RENEW_AFTER:
                return pem
        pem = self.issue(host).public_bytes(Encoding.PEM)
        self._leaves[host] = now, pem
        return pem

    def issue(self, host: str) -> x509.Certificate:
        """Return a new leaf certificate for a domain or an IP address."""
        alternative = x509.IPAddress(ip_address(host)) if canonical_ip(host) else x509.DNSName(host)
        crl_url = x509.UniformResourceIdentifier(f"http://{CHECK_DOMAIN}{self.revocation_path}")
        revocations = x509.DistributionPoint([crl_url], relative_name=None, reasons=None, crl_issuer=None)
        subject = _subject(host if len(host) <= MAX_COMMON_NAME else None)
        return (
            _builder(subject, self._leaf_key, self._clock(), LEAF_LIFETIME, is_ca=False)
            .issuer_name(self.certificate.subject)
            .add_extension(x509.SubjectAlternativeName([alternative]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(self._key_identifier(), critical=False)
            .add_extension(x509.CRLDistributionPoints([revocations]), critical=False)
            .sign(self._key, hashes.SHA256())
        )

    def _key_identifier(self) -> x509.AuthorityKeyIdentifier:
        own = self.certificate.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value
        return x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(own)


def has_had_ca(state_dir: Path) -> bool:
    return (state_dir / _HAS_HAD_CA).exists() or (state_dir / CA_FILE).exists()


def rotate_ca(state_dir: Path) -> None:
    """Replace the CA with a new one, which every device must then be told to trust."""
    atomic_write(state_dir / CA_FILE, _new_ca(_utc_now()))


def read_certificate(path: Path) -> bytes:
    """Return the certificate in a CA's file as DER, or raise `UserError`. A missing file is not made."""
    with _as_user_error(path):
        certificate, _ = _parse(path.read_bytes())
    return certificate.public_bytes(Encoding.DER)


def _parse(pem: bytes) -> tuple[x509.Certificate, ec.EllipticCurvePrivateKey]:
    try:
        certificate = x509.load_pem_x509_certificate(pem)
        certificate.extensions.get_extension_for_class(x509.SubjectKeyIdentifier)
        key = load_pem_private_key(pem, None)
        is_pair = key.public_key() == certificate.public_key()
    except (ValueError, TypeError, UnsupportedAlgorithm, x509.ExtensionNotFound, x509.InvalidVersion):
        raise ValueError("the file is damaged" if pem else "the file is empty") from None
    if not (is_pair and isinstance(key, ec.EllipticCurvePrivateKey)):
        raise ValueError("its key is not the certificate's own elliptic-curve key")
    return certificate, key


@contextmanager
def _as_user_error(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot use the certificate authority in {path}: {error}") from error


def _new_ca(now: datetime) -> bytes:
    """Return a new key and its self-signed certificate, as the contents of `ca.pem`."""
    # A Pi has no clock battery. A CA that was made before the clock is set could prove to have expired.
    if now < EARLIEST:
        raise UserError(
            f"The clock says {now:%Y-%m-%d}. It must be set before a certificate authority is made."
        )
    key = ec.generate_private_key(ec.SECP256R1())
    subject = _subject(f"Hearthgate CA {secrets.token_hex(3)}")
    certificate = _builder(subject, key, now, CA_LIFETIME, is_ca=True).issuer_name(subject)
    return _key_pem(key) + certificate.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM)


def _builder(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, now: datetime, lifetime: timedelta, *, is_ca: bool
) -> x509.CertificateBuilder:
    """Begin a certificate with what the CA's and the leaves' have in common."""
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_ca,
        crl_sign=is_ca,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - BACKDATE)
        .not_valid_after(now - BACKDATE + lifetime)
        .add_extension(x509.BasicConstraints(ca=is_ca, path_length=0 if is_ca else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _subject(common_name: str | None) -> x509.Name:
    parts = [(NameOID.ORGANIZATION_NAME, "Hearthgate"), (NameOID.COMMON_NAME, common_name)]
    return x509.Name([x509.NameAttribute(oid, value) for oid, value in parts if value])


def _key_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
