"""TLS sessions with origins, kept so that a device's next connection needs no certificate (RFC 8446, 2.2)."""

import ssl
import time
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from hearthgate.http.tls import TlsSession
from hearthgate.proxy.upstream.trust import chain_expiry

MAX_SESSIONS = 512
# A resumed handshake rests on the certificates of a full one, so they are verified again after this long.
RESUME_SECONDS = 3600
# A session holds the origin's certificates. One whose handshake was larger than this is not kept.
MAX_HANDSHAKE_BYTES = 2**14


class SessionKey(NamedTuple):
    """Who may resume a session. An origin can recognise its ticket, so no two devices ever share one."""

    device_id: int
    client: str
    host: str
    port: int


class _Kept(NamedTuple):
    session: ssl.SSLSession
    verified_at: float
    expires: float


class OriginSessions:
    """Keeps a session from each full, verified handshake, until it is too old or a certificate expires."""

    def __init__(self) -> None:
        self._kept: LRUCache[SessionKey, _Kept] = LRUCache(MAX_SESSIONS)
        self._awaited: WeakKeyDictionary[TlsSession, tuple[SessionKey, float]] = WeakKeyDictionary()

    def find(self, key: SessionKey) -> ssl.SSLSession | None:
        kept = self._kept.get(key)
        return kept.session if kept and kept.verified_at <= time.time() < kept.expires else None

    def forget(self, key: SessionKey) -> None:
        self._kept.pop(key, None)

    def note_verified(self, key: SessionKey, tls: TlsSession) -> None:
        """Note a handshake whose certificate has been accepted for the key's host."""
        if not tls.ssl.session_reused:
            self.forget(key)
            self._awaited[tls] = key, time.time()

    def keep(self, tls: TlsSession) -> None:
        """Call this once the origin has answered, since TLS 1.3 sends its tickets after the handshake."""
        if tls not in self._awaited:
            return
        key, verified_at = self._awaited.pop(tls)
        # A resumed handshake would not show that the origin wants a client certificate.
        if tls.was_asked_for_certificate or tls.handshake_bytes > MAX_HANDSHAKE_BYTES:
            return
        with suppress(ValueError, ssl.SSLError):  # Python refuses a huge ticket, and some odd certificates.
            if session := tls.ssl.session:
                expires = min(verified_at + RESUME_SECONDS, chain_expiry(tls.ssl))
                self._kept[key] = _Kept(session, verified_at, expires)
